//! The launches of one run: the kernels of its timeline, and what the runtime noted of their calls.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gable_cupti::layout::CUPTI_ERROR_HARDWARE_BUSY;
use gable_formats::trace::raw::{CountedLaunch, LaunchNotes, RawProcess};
use gable_model::timeline::{Activity, Event, Kernel, Placement, Process, Source};
use gable_model::{LaunchId, ScanError, Warning, WarningCode, demangled};
use gable_wire::records::{CounterWindow, KernelCounters, KernelShape};

use super::code::Findings;
use super::error::explain;
use super::machine::Gpu;
use super::sampling::{self, Transfer};
use crate::profile::run::{Counts, Launch, Resources, Run, Sizes, fingerprint};

/// What a run shows of the program's CUDA.
#[derive(Default)]
pub(super) struct CudaUse {
    /// The CUPTI of a process that started CUDA.
    pub cupti: Option<PathBuf>,
    /// Whether a process with kernels ended without running its exit handlers.
    pub ended_abruptly: bool,
    pub code: Findings,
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
    let mut reader = Reader {
        gpus,
        run: Run::default(),
        cuda: CudaUse::default(),
        names: HashMap::new(),
        transfers: Vec::new(),
        windows: Vec::new(),
        pauses: Vec::new(),
    };
    let mut processes = RawProcess::open_all(directory)?;
    // Ids rise as processes and threads are created, and then start again from low.
    processes.sort_by_key(|it| (it.identity().rank, it.identity().pid.wrapping_sub(root_pid)));
    for source in &mut processes {
        source.skip_operators();
        reader.run.warnings.extend_from_slice(source.warnings());
        let mut programs = source.launch_notes()?;
        programs.iter_mut().for_each(|notes| reader.add_troubles(notes));
        if programs.iter().all(|notes| notes.dispatches.is_empty()) {
            continue;
        }
        let mut kernels = BTreeMap::new();
        let mut switches = Vec::new();
        let process = source.scan(&mut |process, event| {
            switches.extend(process.recording_switch(event).map(|is_on| (event.start_ns, is_on)));
            match event.activity {
                Activity::Kernel(kernel) => drop(kernels.insert(kernel.dispatch, (*event, kernel))),
                Activity::Transfer(transfer) => reader.transfers.push(Transfer {
                    gpu: programs
                        .iter()
                        .find_map(|it| ordinal(gpus, it, device_of(transfer.placement))),
                    direction: transfer.direction,
                    span_ns: (event.start_ns, event.end_ns),
                }),
                _ => {}
            }
            Ok(())
        })?;
        let is_estimate = |it: &&Warning| it.code == WarningCode::EstimatedLaunches;
        reader.run.warnings.extend(process.warnings.iter().filter(is_estimate).cloned());
        let used = programs.iter().flat_map(|notes| notes.devices.values());
        reader.pauses.extend(used.map(|&gpu| (gpu, switches.clone())));
        for notes in programs.into_iter().filter(|notes| !notes.dispatches.is_empty()) {
            reader.add_program(&process, &notes, &kernels);
        }
    }
    let Reader { mut run, cuda, transfers, mut windows, pauses, .. } = reader;
    for (gpu, switches) in pauses {
        windows.retain_mut(|it| it.gpu != gpu || sampling::cut_to_recorded(it, &switches));
    }
    sampling::attribute(&mut run, &transfers, &windows, gpus);
    Ok((run, cuda))
}

/// The number of a device in its process. The CPU is agent 0.
fn device_of(placement: Placement) -> u32 {
    placement.agent.0.wrapping_sub(1)
}

/// The launcher's number for that device.
fn ordinal(gpus: &[Gpu], notes: &LaunchNotes, device: u32) -> Option<u32> {
    let uuid = notes.devices.get(&device)?;
    gpus.iter().find(|gpu| gpu.uuid == *uuid).map(|gpu| gpu.ordinal)
}

type NameKey = (Arc<str>, Arc<str>);
/// When a process stopped and began to record kernels, in order.
type Switches = Vec<(u64, bool)>;

struct Reader<'a> {
    gpus: &'a [Gpu],
    run: Run,
    cuda: CudaUse,
    /// The name of each label and symbol, and whether it is that of a communication kernel.
    names: HashMap<NameKey, (Arc<str>, bool)>,
    transfers: Vec<Transfer>,
    windows: Vec<CounterWindow>,
    /// For each GPU of each process.
    pauses: Vec<([u8; 16], Switches)>,
}

impl Reader<'_> {
    fn add_troubles(&mut self, notes: &mut LaunchNotes) {
        if notes.cupti.is_some() {
            self.run.warnings.append(&mut notes.notices);
        }
        self.cuda.cupti = notes.cupti.take().or(self.cuda.cupti.take());
        self.run.warnings.append(&mut notes.damage);
        self.windows.append(&mut notes.windows);
        self.cuda.code.add(notes);
        self.run.waiting.extend(notes.waiting.iter().map(|it| it.kind));
        self.run.has_stalled |= notes.waiting.iter().any(|it| it.has_stalled);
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
                unrecorded: call.unrecorded,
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
                    launch.in_graph = kernel.placement.graph.is_some();
                    device_of(kernel.placement)
                }
                (None, None) => continue,
            };
            if let Some((event, kernel)) = timed {
                launch.span_ns = Some((event.start_ns, event.end_ns));
                launch.stream = kernel.placement.stream;
                launch.resources.learn(Resources::of(kernel, process.symbol(kernel.symbol)));
            }
            launch.gpu = ordinal(self.gpus, notes, device);
            let name = self.names.entry((Arc::clone(&call.label), Arc::clone(&launch.symbol)));
            let describe = |(label, symbol): &NameKey| {
                (shown_name(label, symbol), gable_model::is_communication(symbol))
            };
            (launch.name, launch.waits) = name.or_insert_with_key(describe).clone();
            launch.waits |= launch.thread.is_some() && self.run.waiting.contains(&launch.kind);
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

#[cfg(test)]
mod tests {
    use std::process::Command;

    use gable_model::{Device, Vendor};

    use super::*;

    const GIB: f64 = (1 << 30) as f64;

    fn read_h100(timeline: &Path) -> Run {
        let processes = RawProcess::open_all(timeline).unwrap();
        let notes = processes.iter().flat_map(|process| process.launch_notes().unwrap());
        let uuid = notes.flat_map(|notes| notes.devices.into_values()).next().unwrap();
        let specs = [
            ("cu_per_gpu", 132.0),
            ("max_sclk", 1980.0),
            ("max_mclk", 2619.0),
            ("memory_bus_bits", 5120.0),
        ];
        let device = Device {
            vendor: Vendor::Nvidia,
            arch: "sm_90".into(),
            model: String::new(),
            specs: specs.map(|(name, value)| (name.into(), value)).into(),
        };
        read(timeline, 0, &[Gpu { ordinal: 0, uuid, device }]).unwrap().0
    }

    /// The timeline is an H100's, of `bench/nvidia/known_answers.cu`, which launches each kernel once.
    #[test]
    fn real_samples_give_what_the_source_says() {
        let directory = tempfile::tempdir().unwrap();
        let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/known_answers_sampled.tar.gz");
        let unpacked =
            Command::new("tar").args(["-xzf", archive, "-C"]).arg(directory.path()).status();
        assert!(unpacked.unwrap().success());
        let run = read_h100(directory.path());
        assert!(run.launches.iter().all(|launch| launch.sampled.is_some()));
        for (kernel, signal, expected) in [
            ("plain_copy", "dram_read_rate", GIB),
            ("plain_copy", "dram_write_rate", GIB),
            ("plain_copy", "l2_sector_rate", 2.0 * GIB / 32.0),
            ("eight_in_a_bank", "shared_wavefront_rate", GIB / 2.0),
            ("eight_in_a_bank", "conflict_rate", GIB / 2.0 * 7.0 / 8.0),
            ("banks_apart", "shared_wavefront_rate", GIB / 16.0),
        ] {
            let launch = run.launches.iter().find(|launch| &*launch.name == kernel).unwrap();
            let column = run.sampled_columns.iter().position(|name| name.ends_with(signal));
            let rate = launch.sampled.as_ref().unwrap()[column.unwrap()];
            let amount = rate * launch.duration_ns().unwrap() as f64;
            assert!((amount / expected - 1.0).abs() < 0.015, "{kernel} {signal}: {amount}");
        }
    }
}
