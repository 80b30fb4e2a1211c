//! What the runtime recorded in one run of the program.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use gable_model::demangled;
use gable_wire::records::{
    CudaDevice, CuptiFailure, CuptiLibrary, KernelCounters, KernelLaunch, KernelShape, KernelTimes,
    LaunchCall, ProfileFinished, Rank,
};
use gable_wire::{Frame, ProcessImage, Record, Recording, StreamReader};

use super::machine::explain;

/// How large a launch is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
}

/// What only the record of a kernel's times tells.
#[derive(Clone, Copy, Debug)]
pub(super) struct Resources {
    pub static_shared_bytes: u32,
    pub registers: u16,
}

/// The values of one pass's counters.
pub(super) type Values = Arc<[f64]>;

#[derive(Clone, Debug)]
pub(super) struct Sample {
    pub pass: usize,
    pub round: u32,
    pub values: Values,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Launch {
    /// Processes are numbered in order of rank, and then of creation.
    pub process: usize,
    /// Threads are numbered in order of creation. A kernel that a graph or another kernel launched
    /// has none, and no `kind`.
    pub thread: Option<usize>,
    pub kind: u64,
    pub gpu: [u8; 16],
    /// Mangled.
    pub symbol: Arc<str>,
    /// As users see it.
    pub name: Arc<str>,
    pub shape: Shape,
    pub in_range: bool,
    pub span_ns: Option<(u64, u64)>,
    pub resources: Option<Resources>,
    pub local_bytes: Option<u32>,
    pub sample: Option<Sample>,
}

impl Launch {
    pub(super) fn duration_ns(&self) -> Option<u64> {
        self.span_ns.map(|(start, end)| end - start)
    }
}

#[derive(Debug, Default)]
pub(super) struct Run {
    /// One process after another, each in the order of its calls.
    pub launches: Vec<Launch>,
    /// For each process that ran kernels, how many of its threads launched some.
    pub threads: Vec<usize>,
    /// The CUPTI of a process that used one.
    pub cupti: Option<PathBuf>,
    /// Whether a process with kernels ended without running its exit handlers.
    pub ended_abruptly: bool,
    /// The one of `failures` which says that a process found the counters in use.
    pub busy: Option<String>,
    /// What went wrong, each with its fix where one is known.
    pub failures: BTreeSet<String>,
}

/// A kernel's Kokkos label, or else its demangled name.
pub(super) fn shown_name(label: &str, symbol: &str) -> Arc<str> {
    if label.is_empty() { demangled(symbol).into() } else { label.into() }
}

/// A [`LaunchCall`], without its correlation id.
#[derive(Clone, Default)]
struct Call {
    label: Arc<str>,
    in_range: bool,
}

/// The records of one process, from all its streams.
#[derive(Default)]
struct Records {
    rank: Option<u32>,
    devices: HashMap<u32, [u8; 16]>,
    calls: HashMap<u32, Call>,
    /// With the thread and the symbol.
    launches: Vec<(KernelLaunch, u32, Arc<str>)>,
    times: Vec<(KernelTimes, Arc<str>)>,
    samples: HashMap<u32, Sample>,
    finished: bool,
}

impl Run {
    /// Reads the recording of a run whose first process was `root_pid`.
    pub(super) fn read(recording: &Recording, root_pid: u32) -> io::Result<Self> {
        let mut run = Self::default();
        let mut images: BTreeMap<_, Records> = BTreeMap::new();
        let mut lost = recording.lost();
        for path in recording.stream_paths()? {
            let read = StreamReader::open(&path).and_then(|mut stream| {
                lost += stream.lost();
                // Ids rise as processes and threads are created, and then start again from low.
                let ProcessImage { pid, start_ns } = stream.image();
                let records = images.entry((pid.wrapping_sub(root_pid), start_ns)).or_default();
                while let Some(frame) = stream.next_frame()? {
                    run.add(&frame, frame.tid.wrapping_sub(pid), records)?;
                }
                Ok(())
            });
            run.failures.extend(read.err().map(|error| format!("records are missing: {error}")));
        }
        if lost > 0 {
            let cause = recording.failure().map_or("CUPTI had no room".into(), |e| e.to_string());
            run.failures.insert(format!("{lost} records were lost: {cause}"));
        }
        let mut processes = Vec::from_iter(images.into_values());
        processes.retain(|records| !records.launches.is_empty() || !records.times.is_empty());
        processes.sort_by_key(|records| records.rank);
        processes.into_iter().for_each(|records| run.add_process(records));
        Ok(run)
    }

    fn add(&mut self, frame: &Frame<'_>, thread: u32, records: &mut Records) -> io::Result<()> {
        match frame.kind {
            CuptiLibrary::KIND => {
                self.cupti = Some(OsString::from_vec(frame.decode::<CuptiLibrary>()?.path).into());
            }
            CuptiFailure::KIND => {
                let CuptiFailure { code, message } = frame.decode()?;
                let message = frame.string(message)?.to_string();
                let failure = explain(&gable_cupti::Error { code, message });
                if code == gable_cupti::layout::CUPTI_ERROR_HARDWARE_BUSY {
                    self.busy = Some(failure.clone());
                }
                self.failures.insert(failure);
            }
            Rank::KIND => records.rank = Some(frame.decode::<Rank>()?.rank),
            CudaDevice::KIND => {
                let CudaDevice { ordinal, uuid } = frame.decode()?;
                records.devices.insert(ordinal, uuid);
            }
            LaunchCall::KIND => records.add_call(frame, &frame.decode()?)?,
            KernelLaunch::KIND => {
                let launch: KernelLaunch = frame.decode()?;
                records.add_call(frame, &launch.call)?;
                let symbol = frame.string(launch.shape.name)?.clone();
                records.launches.push((launch, thread, symbol));
            }
            KernelTimes::KIND => {
                let times: KernelTimes = frame.decode()?;
                let symbol = frame.string(times.shape.name)?.clone();
                records.times.push((times, symbol));
            }
            KernelCounters::KIND => {
                let KernelCounters { correlation, pass, round, values } = frame.decode()?;
                // CUPTI reports no error for a pass that it did not count.
                if values.iter().any(|value| value.is_finite()) {
                    let sample = Sample { pass: pass as usize, round, values: values.into() };
                    records.samples.insert(correlation, sample);
                }
            }
            ProfileFinished::KIND => records.finished = true,
            _ => {}
        }
        Ok(())
    }

    fn add_process(&mut self, records: Records) {
        let Records { devices, calls, launches, times, mut samples, finished, .. } = records;
        let threads = Vec::from_iter(BTreeSet::from_iter(launches.iter().map(|launch| launch.1)));
        let process = self.threads.len();
        let mut names = HashMap::new();
        let mut describe = |correlation, shape: &KernelShape, symbol: Arc<str>| {
            let Call { label, in_range } = calls.get(&correlation).cloned().unwrap_or_default();
            let name = names.entry((label, symbol.clone()));
            let name = name.or_insert_with_key(|(label, symbol)| shown_name(label, symbol)).clone();
            let KernelShape { device, grid, block, dynamic_shared_bytes, .. } = *shape;
            let shape = Shape { grid, block, dynamic_shared_bytes };
            let gpu = devices.get(&device).copied().unwrap_or_default();
            Launch { process, gpu, symbol, name, shape, in_range, ..Launch::default() }
        };

        let mut found = Vec::new();
        let mut places = HashMap::new();
        for (KernelLaunch { call, shape, kind, local_bytes }, thread, symbol) in launches {
            let launch = describe(call.correlation, &shape, symbol);
            let thread = threads.binary_search(&thread).ok();
            let sample = samples.remove(&call.correlation);
            places.insert(call.correlation, found.len());
            found.push((call.correlation, Launch { thread, kind, local_bytes, sample, ..launch }));
        }
        for (times, symbol) in times {
            let place = places.remove(&times.correlation).unwrap_or_else(|| {
                found.push((times.correlation, describe(times.correlation, &times.shape, symbol)));
                found.len() - 1
            });
            let KernelTimes { start_ns, end_ns, static_shared_bytes, registers_per_thread, .. } =
                times;
            let (_, launch) = &mut found[place];
            launch.span_ns = (start_ns != 0 && end_ns >= start_ns).then_some((start_ns, end_ns));
            launch.resources =
                Some(Resources { static_shared_bytes, registers: registers_per_thread });
        }
        found.sort_by_key(|(correlation, launch)| (*correlation, launch.span_ns));
        self.launches.extend(found.into_iter().map(|(_, launch)| launch));
        self.threads.push(threads.len());
        self.ended_abruptly |= !finished;
    }

    pub(super) fn counted_any(&self) -> bool {
        self.launches.iter().any(|launch| launch.sample.is_some())
    }
}

impl Records {
    fn add_call(&mut self, frame: &Frame<'_>, call: &LaunchCall) -> io::Result<()> {
        let label = frame.string(call.label)?;
        let in_range = call.in_range;
        if in_range || !label.is_empty() {
            self.calls.insert(call.correlation, Call { label: label.clone(), in_range });
        }
        Ok(())
    }
}
