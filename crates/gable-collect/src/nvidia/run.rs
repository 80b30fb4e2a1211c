//! The launches of one run: the kernels of its timeline, and what the runtime noted of their calls.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gable_cupti::layout::CUPTI_ERROR_HARDWARE_BUSY;
use gable_formats::trace::raw::{CountedLaunch, LaunchNotes, RawProcess};
use gable_model::timeline::{Activity, Event, Kernel, Process, Source};
use gable_model::{LaunchId, ScanError, demangled};
use gable_wire::records::{KernelCounters, KernelShape};

use super::error::explain;
use super::machine::Gpu;
use crate::profile::run::{Counts, Launch, Resources, Run, Sizes, fingerprint};

/// What a run shows of the program's CUDA.
#[derive(Default)]
pub(super) struct CudaUse {
    /// The CUPTI of a process that started CUDA.
    pub cupti: Option<PathBuf>,
    /// Whether a process with kernels ended without running its exit handlers.
    pub ended_abruptly: bool,
}

/// A kernel's Kokkos label, or else its demangled name.
pub(super) fn shown_name(label: &str, symbol: &str) -> Arc<str> {
    if label.is_empty() { demangled(symbol).into() } else { label.into() }
}

/// Reads the recording of a run whose first process was `root_pid`.
pub(super) fn read(
    directory: &Path,
    root_pid: u32,
    gpus: &[Gpu],
) -> Result<(Run, CudaUse), ScanError> {
    let mut reader =
        Reader { gpus, run: Run::default(), cuda: CudaUse::default(), names: HashMap::new() };
    let mut processes = RawProcess::open_all(directory)?;
    // Ids rise as processes and threads are created, and then start again from low.
    processes.sort_by_key(|it| (it.identity().rank, it.identity().pid.wrapping_sub(root_pid)));
    for source in &processes {
        reader.run.warnings.extend_from_slice(source.warnings());
        let mut programs = source.launch_notes()?;
        programs.iter_mut().for_each(|notes| reader.add_troubles(notes));
        if programs.iter().all(|notes| notes.dispatches.is_empty()) {
            continue;
        }
        let mut kernels = BTreeMap::new();
        let process = source.scan(&mut |_, event| {
            if let Activity::Kernel(kernel) = event.activity {
                kernels.insert(kernel.dispatch, (*event, kernel));
            }
            Ok(())
        })?;
        for notes in programs.into_iter().filter(|notes| !notes.dispatches.is_empty()) {
            reader.add_program(&process, &notes, &kernels);
        }
    }
    Ok((reader.run, reader.cuda))
}

struct Reader<'a> {
    gpus: &'a [Gpu],
    run: Run,
    cuda: CudaUse,
    /// By label and symbol.
    names: HashMap<(Arc<str>, Arc<str>), Arc<str>>,
}

impl Reader<'_> {
    fn add_troubles(&mut self, notes: &mut LaunchNotes) {
        self.cuda.cupti = notes.cupti.take().or(self.cuda.cupti.take());
        self.run.warnings.append(&mut notes.damage);
        for (code, message) in notes.failures.drain(..) {
            let refusal = explain(&gable_cupti::Error { code, message });
            if code == CUPTI_ERROR_HARDWARE_BUSY {
                self.run.busy = Some(refusal.clone());
            }
            self.run.refusals.insert(refusal);
        }
    }

    /// Each program that a process runs counts as a process of its own, as it does in the runtime.
    fn add_program(
        &mut self,
        process: &Process,
        notes: &LaunchNotes,
        kernels: &BTreeMap<u64, (Event, Kernel)>,
    ) {
        let pid = process.identity.pid;
        let direct = notes.launches.values().filter(|call| call.kernel.is_some());
        let threads =
            Vec::from_iter(BTreeSet::from_iter(direct.map(|call| call.thread.wrapping_sub(pid))));
        let symbols = process.symbols.iter().map(|symbol| &process.strings[symbol.mangled_name]);
        let symbols: Vec<Arc<str>> = symbols.map(Arc::from).collect();
        let unnoted = CountedLaunch::default();
        for dispatch in notes.dispatches.clone() {
            let timed = kernels.get(&dispatch);
            let own_call = notes.launches.get(&dispatch).filter(|call| call.kernel.is_some());
            // All the kernels of a graph come from one call.
            let shared_call = || {
                let (_, call) = notes.launches.range(..=dispatch).next_back()?;
                (timed?.0.correlation as u32 == call.correlation).then_some(call)
            };
            let call = own_call.or_else(shared_call).unwrap_or(&unnoted);
            let mut launch = Launch {
                id: Some(LaunchId { pid, dispatch }),
                process: self.run.threads.len(),
                in_range: call.in_range,
                ..Launch::default()
            };
            let device = match (own_call.and_then(|call| call.kernel.as_ref()), timed) {
                (Some((noted, symbol)), _) => {
                    let KernelShape { device, grid, block, dynamic_shared_bytes, .. } = noted.shape;
                    launch.tid = Some(call.thread);
                    launch.thread = threads.binary_search(&call.thread.wrapping_sub(pid)).ok();
                    launch.kind = noted.kind;
                    launch.symbol = Arc::clone(symbol);
                    launch.shape = fingerprint((grid, block, dynamic_shared_bytes));
                    launch.sizes = Some(Sizes {
                        grid: volume(grid).saturating_mul(volume(block)),
                        workgroup: volume(block),
                    });
                    launch.resources.scratch_bytes = noted.local_bytes;
                    launch.counts = call.counters.as_ref().and_then(counts);
                    device
                }
                (None, Some((event, kernel))) => {
                    launch.tid = Some(event.thread).filter(|&tid| tid != 0);
                    launch.symbol = Arc::clone(&symbols[kernel.symbol.index()]);
                    launch.sizes = kernel
                        .shape
                        .map(|it| Sizes { grid: it.grid_size(), workgroup: it.workgroup_size() });
                    // The CPU is agent 0.
                    kernel.placement.agent.0.wrapping_sub(1)
                }
                (None, None) => continue,
            };
            if let Some((event, kernel)) = timed {
                launch.span_ns = Some((event.start_ns, event.end_ns));
                launch.resources.learn(Resources::of(kernel, process.symbol(kernel.symbol)));
            }
            let uuid = notes.devices.get(&device);
            launch.gpu =
                self.gpus.iter().find(|gpu| Some(&gpu.uuid) == uuid).map(|gpu| gpu.ordinal);
            let name = self.names.entry((Arc::clone(&call.label), Arc::clone(&launch.symbol)));
            launch.name =
                name.or_insert_with_key(|(label, symbol)| shown_name(label, symbol)).clone();
            self.run.launches.push(launch);
        }
        self.run.threads.push(threads.len());
        self.cuda.ended_abruptly |= !notes.is_finished;
    }
}

fn volume(sides: [u32; 3]) -> u64 {
    sides.map(u64::from).into_iter().fold(1, u64::saturating_mul)
}

/// CUPTI reports no error for a pass that it did not count.
fn counts(KernelCounters { pass, round, values, .. }: &KernelCounters) -> Option<Counts> {
    let is_counted = values.iter().any(|value| value.is_finite());
    is_counted.then(|| Counts { pass: *pass as usize, round: *round, values: values[..].into() })
}
