//! What the runtime recorded in one run of the program.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use gable_wire::records::{
    CudaDevice, CuptiFailure, CuptiLibrary, KernelCounters, KernelLaunch, KernelLocalMemory,
    KernelTimes, ProfileFinished,
};
use gable_wire::{Frame, ProcessImage, Record, Recording, StreamReader};

use super::machine::explain;

/// All that can be seen of a launch in every run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Signature {
    pub gpu: [u8; 16],
    /// Mangled.
    pub kernel: Arc<str>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Launch {
    pub signature: Signature,
    pub times: Option<KernelTimes>,
    pub local_bytes: Option<u32>,
    /// Empty if it was not counted.
    pub values: Vec<f64>,
}

/// The launches of each thread that made any, threads in the order they were created.
pub(super) type Process = Vec<Vec<Launch>>;

#[derive(Debug, Default)]
pub(super) struct Run {
    /// Those that launched kernels, in the order they were created.
    pub processes: Vec<Process>,
    /// Kernels that ran without a launch of their own, as in a graph.
    pub indirect: Vec<Launch>,
    /// The CUPTI of a process that used one.
    pub cupti: Option<PathBuf>,
    /// Whether a process with kernels ended without running its exit handlers.
    pub ended_abruptly: bool,
    /// Whether a process found the counters in use.
    pub found_busy: bool,
    /// What went wrong, each with its fix where one is known.
    pub failures: BTreeSet<String>,
}

/// The records of one process, from all its streams.
#[derive(Default)]
struct Records {
    devices: HashMap<u32, [u8; 16]>,
    launches: BTreeMap<u32, Vec<(KernelLaunch, Arc<str>)>>,
    times: Vec<(KernelTimes, Arc<str>)>,
    values: HashMap<u32, Vec<f64>>,
    local_bytes: HashMap<u32, u32>,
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
                // Ids rise as processes and threads are created, until they wrap around.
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
        images.into_values().for_each(|records| run.add_process(records));
        Ok(run)
    }

    fn add(&mut self, frame: &Frame<'_>, thread: u32, records: &mut Records) -> io::Result<()> {
        match frame.kind {
            CuptiLibrary::KIND => {
                self.cupti = Some(OsString::from_vec(frame.decode::<CuptiLibrary>()?.path).into());
            }
            CuptiFailure::KIND => {
                let CuptiFailure { code, message } = frame.decode()?;
                self.found_busy |= code == gable_cupti::layout::CUPTI_ERROR_HARDWARE_BUSY;
                let message = frame.string(message)?.to_string();
                self.failures.insert(explain(&gable_cupti::Error { code, message }));
            }
            CudaDevice::KIND => {
                let CudaDevice { ordinal, uuid } = frame.decode()?;
                records.devices.insert(ordinal, uuid);
            }
            KernelLaunch::KIND => {
                let launch: KernelLaunch = frame.decode()?;
                let name = frame.string(launch.name)?.clone();
                records.launches.entry(thread).or_default().push((launch, name));
            }
            KernelTimes::KIND => {
                let times: KernelTimes = frame.decode()?;
                let name = frame.string(times.launch.name)?.clone();
                records.times.push((times, name));
            }
            KernelCounters::KIND => {
                let KernelCounters { correlation, values } = frame.decode()?;
                records.values.insert(correlation, values);
            }
            KernelLocalMemory::KIND => {
                let KernelLocalMemory { correlation, bytes_per_thread } = frame.decode()?;
                records.local_bytes.insert(correlation, bytes_per_thread);
            }
            ProfileFinished::KIND => records.finished = true,
            _ => {}
        }
        Ok(())
    }

    fn add_process(&mut self, records: Records) {
        let Records { devices, launches, times, mut values, local_bytes, finished } = records;
        let signature = |launch: &KernelLaunch, kernel| Signature {
            gpu: devices.get(&launch.device).copied().unwrap_or_default(),
            kernel,
            grid: launch.grid,
            block: launch.block,
            dynamic_shared_bytes: launch.dynamic_shared_bytes,
        };
        let mut places = HashMap::new();
        let mut process = Process::new();
        for (thread, launches) in launches.into_values().enumerate() {
            let launches = launches.into_iter().enumerate().map(|(position, (launch, name))| {
                places.insert(launch.correlation, (thread, position));
                let values = values.remove(&launch.correlation).unwrap_or_default();
                let local_bytes = local_bytes.get(&launch.correlation).copied();
                Launch { signature: signature(&launch, name), times: None, local_bytes, values }
            });
            process.push(launches.collect());
        }
        for (times, name) in times {
            match places.remove(&times.launch.correlation) {
                Some((thread, position)) => process[thread][position].times = Some(times),
                None => self.indirect.push(Launch {
                    signature: signature(&times.launch, name),
                    times: Some(times),
                    ..Launch::default()
                }),
            }
        }
        if !process.is_empty() {
            self.ended_abruptly |= !finished;
            self.processes.push(process);
        }
    }

    /// The launches that the program made itself.
    pub(super) fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.processes.iter().flatten().flatten()
    }
}
