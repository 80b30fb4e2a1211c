//! One profile from start to end: its directory, its runs, its ceilings and its pictures.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use gable_collect::launch::{self, Outcome, Program};
use gable_collect::output_directory;
use gable_collect::profile::{Cause, Collected, Job, Plan, Request, Step, resume};
use gable_collect::trace::Attachment;
use gable_formats::manifest::UNDER_WAY;
use gable_formats::workload::{is_workload, rank_directories};
use gable_model::Device;
use gable_wire::job;

use super::backend::{self, Backend};
use super::ceilings::Benchmarks;
use super::counters::CounterChoice;
use super::device::DeviceChoice;
use super::rank::{self, Rank};
use super::settings::Settings;
use super::{pictures, timeline_only};
use crate::error::{Error, ProgramFailed, Result, invalid};
use crate::progress::{Progress, Update};
use crate::recording::Recording;

/// What came of a profile.
#[derive(Clone, Debug)]
pub struct Profiled {
    /// How the program's last run ended.
    pub outcome: Outcome,
    /// The recording, which has only a timeline if the program gave no kernel. Only an MPI rank may
    /// have none: if gable fails there, it warns and lets the program run, since others may wait for it.
    pub directory: Option<PathBuf>,
    /// What holds the recordings of all ranks, if this is one of several.
    pub job_directory: Option<PathBuf>,
}

impl Profiled {
    /// Opens the recording.
    pub fn open(&self) -> Result<Recording> {
        Recording::open(self.directory.as_ref().context("this rank was not profiled")?)
    }
}

/// The passes that `counters` take on an architecture such as `gfx942`, which need not be here.
pub fn plan(arch: &str, counters: &CounterChoice) -> Result<Plan> {
    let counters = counters.on(arch)?;
    let plan = backend::plan(arch, &counters)?;
    counters.check(&plan).map_err(invalid)?;
    Ok(plan)
}

/// Runs a program and saves the recording. It runs once, unless the settings say `rerun`.
///
/// ```
/// use gable::profile::{CeilingChoice, CpuKernels, Destination, DeviceChoice, Settings};
///
/// # let scratch = tempfile::tempdir()?;
/// # let directory = scratch.path().join("loop");
/// let settings = Settings {
///     destination: Destination::at(directory),
///     device: DeviceChoice::Cpu(CpuKernels::Functions),
///     ceilings: CeilingChoice::Never,
///     ..Settings::default()
/// };
/// let program = gable::program(["sh", "-c", "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done"])?;
/// # if cfg!(target_arch = "x86_64") {
/// let profiled = gable::profile(&program, &settings, &gable::Progress::default())?;
/// assert!(!profiled.open()?.verdicts()?.is_empty());
/// # }
/// # Ok::<(), gable::Error>(())
/// ```
pub fn record(program: &Program, settings: &Settings, progress: &Progress) -> Result<Profiled> {
    settings.check()?;
    let earlier = launch::latest();
    let backend = settings.device.backend(Some(program), progress);
    let profiled = backend.and_then(|backend| {
        Profiler { program, attachment: None, settings, backend, progress }.run()
    });
    match (profiled, job::rank_among_peers().filter(|_| settings.runs_as_rank())) {
        (Err(error), Some(rank)) => {
            let outcome = rank::see_through(rank, program, error, earlier, progress)?;
            Ok(Profiled { outcome, directory: None, job_directory: None })
        }
        (profiled, _) => profiled,
    }
}

/// Profiles a running process that has the runtime inside, if this machine has NVIDIA GPUs.
pub(super) fn record_attached(
    attachment: &Attachment,
    settings: &Settings,
    progress: &Progress,
) -> Option<Result<Profiled>> {
    let program = attachment.program();
    let backend = Backend::Nvidia(gable_collect::nvidia::Machine::find().ok()?);
    let backend = backend.with_tools(program).ok()?;
    Some(Profiler { program, attachment: Some(attachment), settings, backend, progress }.run())
}

/// Passes on the news of a backend.
pub(crate) fn forward(step: Step<'_>, progress: &Progress) {
    match step {
        Step::FailedOutput(output) => progress.send(Update::FailedOutput(output)),
        news => progress.status(news),
    }
}

/// Said before the run, since a gable that is killed can say nothing.
fn where_it_goes(directory: &Path, rank: Option<&Rank>, goes_on: bool) -> String {
    match rank {
        Some(rank) => format!("recording into {}", rank.home.display()),
        None if is_workload(directory) && !goes_on => format!(
            "recording into {}*, so that the earlier profile stays until this one is whole",
            directory.join(UNDER_WAY).display()
        ),
        None => format!("recording into {}", directory.display()),
    }
}

struct Profiler<'a> {
    program: &'a Program,
    attachment: Option<&'a Attachment>,
    settings: &'a Settings,
    backend: Backend,
    progress: &'a Progress,
}

impl Profiler<'_> {
    fn run(&self) -> Result<Profiled> {
        let Self { program, attachment, settings, ref backend, progress } = *self;
        let mut request = settings.request();
        let device = backend.likely(request.selection.gpu()).map(|(_, device)| device);
        // A mistyped block is better found before the first run than after it.
        device.map(|device| settings.counters.on(&device.arch)).transpose()?;
        let catalogue =
            device.map(|device| settings.counters.catalogue(&device.arch)).transpose()?;
        request.blocks = settings.counters.recorded_blocks(catalogue.as_ref());

        let directory = &self.directory(device, job::rank_among_peers());
        let new_directories = Vec::from_iter(directory.ancestors().take_while(|it| !it.exists()));
        let earlier_ranks =
            if settings.overwrite { rank_directories(directory) } else { Vec::new() };
        let rank = self.prepare(directory, device, &mut request)?;
        let benchmarks = Benchmarks { settings, backend, progress, may_run: attachment.is_none() };
        // Until the programs start, the ranks leave their devices alone.
        let early = rank.as_ref().and_then(|_| benchmarks.measure_early());
        let counters = &|arch: &str| Ok(settings.counters.on(arch)?);
        let tell = &|step: Step<'_>| forward(step, progress);
        let job =
            &Job { program, attachment, directory, request: &request, counters, progress: tell };
        let saved = |outcome, directory: &Path, gpu| {
            pictures::draw(settings, directory, gpu, progress)?;
            let job_directory = rank.as_ref().map(|rank| rank.home.clone());
            Ok(Profiled { outcome, directory: Some(directory.into()), job_directory })
        };
        if settings.resume && !settings.rerun && resume::is_complete(job)? {
            tell(Step::AlreadyComplete);
            return saved(Outcome::success(0, Duration::ZERO), directory, None);
        }
        progress.status(where_it_goes(directory, rank.as_ref(), request.resume));

        let clean_up = |cause: &str| match rank.as_ref().filter(|_| request.is_rank) {
            Some(rank) => rank.give_up(cause),
            None => new_directories.iter().for_each(|empty| drop(std::fs::remove_dir(empty))),
        };
        let (outcome, gpu, mpi) =
            match backend.collect(job).inspect_err(|error| clean_up(&format!("{error:#}")))? {
                Collected::Workload { outcome, gpu, mpi } => (outcome, gpu, mpi),
                Collected::TimelineOnly(run) if timeline_only::is_kept(&run, settings.device) => {
                    let outcome = run.outcome;
                    let kept = timeline_only::keep(*run, job, device, rank.as_ref(), progress)?;
                    return saved(outcome, &kept, None);
                }
                Collected::TimelineOnly(run) => {
                    let cause = run.discard();
                    clean_up(&cause.to_string());
                    return Err(cause.into());
                }
                Collected::ProgramFailed(outcome, cause) => {
                    clean_up(&cause.to_string());
                    let whose = job::rank_among_peers().map(|rank| format!("rank {rank}: "));
                    let message = format!("{}{cause}", whose.unwrap_or_default());
                    return Err(ProgramFailed { outcome, message }.into());
                }
                Collected::NoGpuWork(cause) => {
                    clean_up(&cause.to_string());
                    return self.rerun_on_cpu(cause);
                }
            };
        if !settings.rerun {
            resume::note_ending(job, outcome)?;
        }
        rank::remove_workloads(
            earlier_ranks.iter().filter(|it| it.path.parent() == Some(directory)),
        )?;
        let is_whole = outcome.early_end().is_none();
        let doubts = match is_whole || early.is_some() {
            true => benchmarks.complete(directory, gpu, early)?,
            false => Vec::new(),
        };
        match &rank {
            Some(rank) => rank.finish(outcome, mpi, doubts, progress)?,
            None => progress.warn(&doubts),
        }
        saved(outcome, directory, is_whole.then_some(gpu))
    }

    fn directory(&self, device: Option<&Device>, rank: Option<u32>) -> PathBuf {
        self.settings.destination.of_rank(self.program.words(), device, rank).unwrap_or_default()
    }

    /// Makes the directory ready. Gives this process as a rank, if it is one of several.
    fn prepare(
        &self,
        directory: &Path,
        device: Option<&Device>,
        request: &mut Request,
    ) -> Result<Option<Rank>> {
        let overwrite = self.settings.overwrite;
        let of_rank = |rank| self.directory(device, Some(rank));
        let rank = job::rank_among_peers().map(|rank| Rank::new(rank, of_rank));
        match &rank {
            Some(rank) if overwrite => rank.remove_strangers(of_rank)?,
            Some(rank) if !request.resume => rank.check_is_alone(of_rank)?,
            _ => {}
        }
        // A job script may always say --resume.
        request.resume &= directory.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        // An earlier workload stays until there is one to replace it.
        output_directory::prepare(directory, overwrite || self.settings.resume, |_| false)?;
        if request.is_rank {
            rank.iter().try_for_each(Rank::begin)?;
        }
        Ok(rank)
    }

    /// For a program that may run again: profiles the CPU if that may stand in, and otherwise says
    /// why there is no recording.
    fn rerun_on_cpu(&self, cause: Cause) -> Result<Profiled> {
        if self.settings.device != DeviceChoice::Automatic {
            return Err(Error::from_boxed(cause));
        }
        self.progress.status(format!("note: {cause}; `--device cpu` saves this run"));
        Profiler { backend: Backend::cpu(gable_cpu::Kernels::Regions)?, ..*self }.run()
    }
}
