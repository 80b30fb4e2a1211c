//! gable's raw recording, as the runtime leaves it: finished, killed or still growing.

mod cost;
mod counted;
mod driven;
mod gpu;
mod labels;
mod launches;
mod markers;
mod operators;
mod output;
mod probes;
mod regions;
mod samples;
mod streams;
mod windows;
mod xla;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use gable_model::timeline::{
    Activity, Counter, Event, EventVisitor, Identity, Process, Sorter, Source,
};
use gable_model::{ScanError, Warning, WarningCode};
use gable_wire::records::{self, JobSize, Notice, Rank, Thread};
use gable_wire::{BIRTH_TICK_NS, Clock, Frame, ProcessImage, Record, Recording, StreamReader, job};

use super::TraceError;
use super::error::cut_short;
pub use counted::{CountedLaunch, LaunchNotes};
pub use driven::TOOL_DIRECTORY;
pub(super) use driven::join;
use gpu::GpuEvents;
use labels::Labeller;
use launches::Launches;
use markers::Markers;
use operators::Operators;
use output::Output;
pub use probes::ProbeCost;
use probes::ProbeFile;
use regions::{Conventions, Regions};
use samples::Samples;
use streams::{Halt, StreamFile, Streams};

/// The setting that holds the name of the machine.
pub const HOSTNAME_SETTING: &str = "hostname";
/// The setting that holds the launcher's rank.
pub const RANK_SETTING: &str = "rank";
/// The setting that holds the number of ranks in the launcher's job.
pub const JOB_SIZE_SETTING: &str = "job-size";
/// The setting that holds when the machine started, in nanoseconds since 1970.
pub const EPOCH_SETTING: &str = "epoch-ns";
/// The setting, with any value, under which kernels are named after their enclosing range.
pub const RENAME_SETTING: &str = "kernel-rename";
/// The setting that holds when gable attached to processes, which ran on after their records were in.
/// Their streams may hold earlier attachments too.
pub const ATTACHED_SETTING: &str = "attached";
/// A word on the command line of what runs before the program: rocprofv3's script, and the shell
/// that preloads gable's runtime.
pub const WRAPPER_WORD: &str = "gable-preloads-its-runtime";

/// One process of a raw recording.
pub struct RawProcess {
    identity: Identity,
    birth: Option<u64>,
    /// Whether it recorded its rank itself, and does not just have gable's.
    knows_rank: bool,
    /// The programs that it ran, in order: `exec` begins another.
    images: Vec<Image>,
    clock: Arc<Clock>,
    conventions: Arc<Conventions>,
    rename_kernels: bool,
    reads_operators: bool,
    attached_ns: Option<u64>,
    /// What ROCm's tool recorded of the same process.
    driven: Option<Box<dyn Source>>,
    failure: Option<String>,
    lost_records: u64,
    warnings: Vec<Warning>,
}

#[derive(Default)]
struct Image {
    start_ns: u64,
    streams: Streams,
    probes: Vec<ProbeFile>,
    launches: OnceLock<Launches>,
}

impl Image {
    /// Passes every record to `read`, and gives a warning for each damaged stream.
    fn read(
        &self,
        read: impl FnMut(&Frame<'_>) -> Result<(), Halt>,
    ) -> Result<Vec<Warning>, ScanError> {
        self.streams.read(read)
    }
}

impl RawProcess {
    /// The processes of the recording in `directory`, in the order they first recorded. If none
    /// did, there is one without events, which tells of any losses.
    pub fn open_all(directory: &Path) -> Result<Vec<Self>, TraceError> {
        let unreadable = |cause| TraceError::read(directory, cause);
        let recording = Recording::open(directory).map_err(unreadable)?;
        let clock = Arc::new(recording.clock().map_err(unreadable)?);
        let conventions = Arc::new(Conventions::of(&recording));
        let blank = || Self::blank(&recording, &clock, &conventions);

        let mut images = BTreeMap::<ProcessImage, Self>::new();
        let mut warnings = Vec::new();
        for path in recording.stream_paths().map_err(unreadable)? {
            match StreamReader::open(&path) {
                Ok(stream) => images.entry(stream.image()).or_insert_with(blank).add(path, stream),
                Err(cause) => warnings.push(cut_short(&path, cause)),
            }
        }
        let is_program = |image: &Self| !image.identity.command.iter().any(|at| at == WRAPPER_WORD);
        let mut processes = join_execs(images.into_values().filter(is_program));
        for (path, file) in ProbeFile::open_all(&recording) {
            match file {
                Ok(file) => add_probes(&mut processes, file, blank),
                Err(cause) => warnings.push(cut_short(&path, cause)),
            }
        }
        if processes.is_empty() {
            processes.push(blank());
        }
        keep_inner_ranks(&mut processes, &blank().identity);
        processes[0].lost_records = processes[0].lost_records.saturating_add(recording.lost());
        processes[0].warnings.extend(warnings);
        note_failure(&mut processes, &recording);
        processes.iter_mut().for_each(|process| process.explain_losses(&recording));
        Ok(processes)
    }

    /// Has scans leave out PyTorch's operators and ranges, which are most of its events.
    pub fn skip_operators(&mut self) {
        self.reads_operators = false;
    }

    /// Whether the process is alive on this machine, and so may record more.
    pub fn is_running(&self) -> bool {
        self.birth.is_some() && self.birth == gable_wire::process_birth(self.identity.pid)
    }

    /// How many bytes of records it had written when it was opened.
    pub fn size(&self) -> u64 {
        let streams = self.images.iter().flat_map(|image| &image.streams.0);
        let probes = self.images.iter().flat_map(|image| &image.probes).map(ProbeFile::events);
        streams.map(|stream| stream.length).chain(probes).fold(0, u64::saturating_add)
    }

    /// What is known to be missing before any event is read.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    fn blank(recording: &Recording, clock: &Arc<Clock>, conventions: &Arc<Conventions>) -> Self {
        let hostname = recording.setting(HOSTNAME_SETTING).unwrap_or_default().to_owned();
        fn number<T: FromStr>(recording: &Recording, setting: &str) -> Option<T> {
            recording.setting(setting)?.parse().ok()
        }
        let identity = Identity {
            hostname,
            rank: number(recording, RANK_SETTING),
            job_size: number(recording, JOB_SIZE_SETTING),
            epoch_ns: number(recording, EPOCH_SETTING),
            ..Identity::default()
        };
        Self {
            identity,
            driven: None,
            failure: None,
            birth: None,
            knows_rank: false,
            images: Vec::new(),
            clock: Arc::clone(clock),
            conventions: Arc::clone(conventions),
            rename_kernels: recording.setting(RENAME_SETTING).is_some(),
            reads_operators: true,
            attached_ns: number(recording, ATTACHED_SETTING),
            lost_records: 0,
            warnings: Vec::new(),
        }
    }

    /// Adds a stream to a process of one image.
    fn add(&mut self, path: PathBuf, mut stream: StreamReader) {
        let ProcessImage { start_ns, pid } = stream.image();
        if self.images.is_empty() {
            self.images.push(Image { start_ns, ..Image::default() });
        }
        self.identity.pid = pid;
        self.images[0].streams.0.push(StreamFile { path, length: stream.length() });
        self.lost_records = self.lost_records.saturating_add(stream.lost());
        // A scan meets the same damage, and reports it.
        let _ = self.read_identity(&mut stream);
    }

    fn read_identity(&mut self, stream: &mut StreamReader) -> io::Result<()> {
        while let Some(frame) = stream.next_frame()? {
            match frame.kind {
                records::Process::KIND => {
                    let process: records::Process = frame.decode()?;
                    let words = process.command.iter().map(|&id| Ok(frame.string(id)?.to_string()));
                    self.identity.command = words.collect::<io::Result<_>>()?;
                    self.identity.parent_pid = Some(process.parent_pid);
                    self.birth = Some(process.birth);
                }
                Rank::KIND => {
                    self.identity.rank = Some(frame.decode::<Rank>()?.rank);
                    self.knows_rank = true;
                }
                JobSize::KIND => self.identity.job_size = Some(frame.decode::<JobSize>()?.ranks),
                _ => break,
            }
        }
        Ok(())
    }

    fn explain_losses(&mut self, recording: &Recording) {
        if self.lost_records > 0 {
            let cause = match recording.failure() {
                Some(error) => format!("the recording could not be written: {error}"),
                None => {
                    "GPU work had not finished at exit, CUPTI or the sampler had no room, or a \
                     signal handler interrupted the recorder"
                        .to_owned()
                }
            };
            let title = self.identity.title();
            let count = self.lost_records;
            let message = format!("{title}: lost {count} of its records, because {cause}");
            self.warnings.push(Warning::of(WarningCode::LostRecords, message));
        }
    }

    fn launches_of<'a>(&self, image: &'a Image) -> &'a Launches {
        image.launches.get_or_init(|| Launches::read(&image.streams))
    }

    /// Whether regions may give their names to kernels. ROCm's tool renames its own.
    fn has_labels(&self) -> bool {
        self.images.iter().map(|image| self.launches_of(image)).any(|launches| {
            let is_traced = launches.has_calls();
            (is_traced && self.rename_kernels)
                || (launches.has_kokkos && (is_traced || self.driven.is_some()))
        })
    }

    /// Visits the events as they were recorded.
    fn scan_unlabelled<'a>(&self, visit: EventVisitor<'a>) -> Result<Output<'a>, ScanError> {
        let mut without_context = |process: &Process, event: &Event| {
            let mut event = *event;
            // The tool's trace lacks the regions that gable recorded.
            if let Activity::Kernel(kernel) | Activity::Counter(Counter { kernel, .. }) =
                &mut event.activity
            {
                kernel.context = None;
            }
            visit(process, &event)
        };
        let driven = self.driven.as_ref().map(|source| source.scan(&mut without_context));
        let mut process = Process {
            identity: self.identity.clone(),
            failure: self.failure.clone(),
            ..driven.transpose()?.unwrap_or_default()
        };
        process.lost_records = process.lost_records.saturating_add(self.lost_records);
        process.warnings.extend_from_slice(&self.warnings);
        let since_ns = self.attached_ns.unwrap_or(0);
        let start_ns = self.images.first().map(|it| it.start_ns.max(since_ns).min(i64::MAX as u64));
        let last_ns = start_ns.unwrap_or_default();
        let (kokkos_labels, cost) = Default::default();
        let mut output = Output { process, visit, since_ns, last_ns, kokkos_labels, cost };
        let mut earlier = gpu::Counts::default();
        for image in &self.images {
            self.scan_image(image, &mut earlier, &mut output)?;
        }
        let warning = std::mem::take(&mut output.cost).warning(output.last_ns - last_ns);
        warning.into_iter().for_each(|warning| output.warn(warning));
        output.process.start_ns = start_ns;
        output.process.end_ns = start_ns.map(|_| output.last_ns);
        Ok(output)
    }

    fn scan_image(
        &self,
        image: &Image,
        earlier: &mut gpu::Counts,
        output: &mut Output<'_>,
    ) -> Result<(), ScanError> {
        let launches = self.launches_of(image);
        let mut samples = Samples::default();
        let mut regions = Regions::new(&self.clock, &self.conventions);
        let mut markers = Markers::new(&self.clock);
        let mut operators = Operators::new(&self.clock);
        let mut gpu = GpuEvents::new(launches, *earlier);
        let damage = image.read(|frame| {
            match frame.kind {
                Notice::KIND => output.warn(output::notice(frame)?),
                Thread::KIND => {
                    let name = frame.string(frame.decode::<Thread>()?.name)?;
                    output
                        .process
                        .thread_names
                        .entry(frame.tid)
                        .or_insert_with(|| name.to_string());
                }
                _ => {}
            }
            samples.read(frame, output)?;
            markers.read(frame, output)?;
            regions.read(frame, output)?;
            if self.reads_operators {
                operators.read(frame, output)?;
            }
            gpu.read(frame, output)
        })?;
        output.process.warnings.extend(damage);
        let finished = probes::read_all(&image.probes, output)
            .and_then(|()| gpu.finish(output, self.attached_ns.is_some()));
        let finished = finished.and_then(|()| markers.finish(output));
        let finished = finished.and_then(|()| operators.finish(output));
        if let Err(Halt::Visitor(error)) = finished.and_then(|()| regions.finish(output)) {
            return Err(error);
        }
        earlier.add(launches);
        Ok(())
    }
}

/// Where a task starts the ranks of a larger job, as `torchrun` does under `srun`, only those are
/// ranks. Any smaller job is a helper of the task.
fn keep_inner_ranks(processes: &mut [RawProcess], task: &Identity) {
    let is_outer = |it: &Identity| (it.rank, it.job_size) == (task.rank, task.job_size);
    let has_larger = processes.iter().any(|process| process.identity.job_size > task.job_size);
    for identity in processes.iter_mut().map(|process| &mut process.identity) {
        if has_larger && is_outer(identity) {
            (identity.rank, identity.job_size) = (None, None);
        } else if identity.job_size < task.job_size {
            (identity.rank, identity.job_size) = (task.rank, task.job_size);
        }
    }
}

/// Tells the program that the launcher started, or else the first process, how the run ended.
fn note_failure(processes: &mut [RawProcess], recording: &Recording) {
    let ending = recording.ending();
    let is_program = |at: &RawProcess| ending.is_some_and(|(pid, _)| pid == at.identity.pid);
    let process = &mut processes[processes.iter().position(is_program).unwrap_or(0)];
    process.failure = match ending {
        Some((_, status)) => job::failure(status),
        None => recording.setting(RANK_SETTING).map(|_| "had not ended when gable stopped".into()),
    };
}

/// Gives a file to the program that its process was running. A forked child may have no other.
fn add_probes(processes: &mut Vec<RawProcess>, file: ProbeFile, blank: impl Fn() -> RawProcess) {
    let gable_wire::probes::Header { pid, parent_pid, start_ns, lost, .. } = file.header;
    let find = |processes: &[RawProcess], pid| {
        let own = (0..processes.len()).filter(|&index| processes[index].identity.pid == pid);
        own.min_by_key(|&index| {
            processes[index].images.first().map(|at| at.start_ns.abs_diff(start_ns))
        })
    };
    let index = find(processes, pid).unwrap_or_else(|| {
        let parent = find(processes, parent_pid).map(|parent| processes[parent].identity.clone());
        let identity =
            Identity { pid, parent_pid: Some(parent_pid), ..parent.unwrap_or(blank().identity) };
        processes.push(RawProcess { identity, ..blank() });
        processes.len() - 1
    });
    let process = &mut processes[index];
    process.lost_records = process.lost_records.saturating_add(lost);
    let earlier = process.images.partition_point(|image| image.start_ns <= start_ns);
    if earlier == 0 {
        process.images.insert(0, Image { start_ns, ..Image::default() });
    }
    process.images[earlier.saturating_sub(1)].probes.push(file);
}

/// Makes processes of images that are in the order of their starts.
fn join_execs(images: impl Iterator<Item = RawProcess>) -> Vec<RawProcess> {
    let mut processes: Vec<RawProcess> = Vec::new();
    let mut holders = BTreeMap::<u32, usize>::new();
    for image in images {
        let holder = holders.get(&image.identity.pid).map(|&place| &mut processes[place]);
        match holder.filter(|process| process.goes_on_in(&image)) {
            Some(process) => process.append(image),
            None => {
                holders.insert(image.identity.pid, processes.len());
                processes.push(image);
            }
        }
    }
    processes
}

impl RawProcess {
    /// The sampler can only guess the birth of a process that has ended, so the births of its images
    /// may differ. But an heir to its id is born after it was last seen.
    fn goes_on_in(&self, image: &Self) -> bool {
        let seen = self.images.last().map_or(0, |last| last.start_ns / BIRTH_TICK_NS);
        image.birth == self.birth || image.birth.is_none_or(|birth| birth <= seen)
    }

    fn append(&mut self, image: Self) {
        // Without it, the image has lost the record that describes it.
        if image.birth.is_some() {
            // The sampler does not know the rank that a launcher inside gable's has given.
            let &Identity { rank, job_size, .. } =
                if image.knows_rank { &image.identity } else { &self.identity };
            self.identity = Identity { rank, job_size, ..image.identity };
        }
        self.birth = self.birth.or(image.birth);
        self.lost_records = self.lost_records.saturating_add(image.lost_records);
        self.images.extend(image.images);
    }
}

impl Source for RawProcess {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn scan(&self, visit: EventVisitor<'_>) -> Result<Process, ScanError> {
        if !self.has_labels() {
            return Ok(self.scan_unlabelled(visit)?.process);
        }
        // A label comes from a kernel's context, which takes the events in order.
        let mut sorter = Sorter::default();
        let mut sort = |_: &Process, event: &Event| sorter.push(*event);
        let Output { process, kokkos_labels, .. } = self.scan_unlabelled(&mut sort)?;
        let trace = sorter.finish(process)?;
        let labeller = Labeller { kokkos: kokkos_labels, ranges: self.rename_kernels };
        let process = &trace.process;
        trace.try_for_all(|event| visit(process, &labeller.labelled(process, *event)))?;
        Ok(trace.process)
    }
}

#[cfg(test)]
mod tests {
    use gable_wire::StreamWriter;

    use super::*;

    /// How many images each process gets of these of one id, each a start in ms and a birth.
    fn joined(images: &[(u64, Option<u64>)]) -> Vec<usize> {
        let directory = tempfile::tempdir().unwrap();
        let recording = Recording::create(directory.path(), &[]).unwrap();
        for &(start_ms, birth) in images {
            let image = ProcessImage { start_ns: start_ms * 1_000_000, pid: 7 };
            let mut stream = StreamWriter::create(&recording, image, 0).unwrap();
            if let Some(birth) = birth {
                stream.write(&records::Process { parent_pid: 1, birth, command: Vec::new() });
            }
        }
        let processes = RawProcess::open_all(directory.path()).unwrap();
        processes.iter().map(|process| process.images.len()).collect()
    }

    #[test]
    fn a_guessed_birth_does_not_split_a_process() {
        assert_eq!(joined(&[(1012, Some(101)), (1015, Some(100))]), [2]);
        assert_eq!(joined(&[(1015, Some(100)), (1040, Some(101)), (1045, Some(100))]), [3]);
        assert_eq!(joined(&[(1015, Some(100)), (1040, None)]), [2]);
    }

    #[test]
    fn an_heir_to_an_id_is_another_process() {
        assert_eq!(joined(&[(1012, Some(101)), (1031, Some(103)), (1035, Some(102))]), [1, 2]);
    }
}
