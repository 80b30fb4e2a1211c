//! Runs the program: once for times, which counters would distort, and then once for each pass.

use std::path::Path;

use gable_formats::counter_table;
use gable_formats::manifest::{Manifest, Pass};
use gable_model::timeline::MpiTime;
use gable_model::{Warning, WarningKind};
use gable_wire::RECORDING_VARIABLE;
use gable_wire::records::regions::Subject;
use tempfile::TempDir;

use super::filter::Filter;
use super::hardware::{Columns, Hardware, is_per_channel};
use super::profile::{Gap, Profile, Progress};
use super::run::{Run, Wanted};
use super::tool::{Task, Tool};
use super::{AmdError, Gpu, Machine, join, multiplex, sysinfo};
use crate::launch::{self, Outcome, Program};
use crate::output_directory;
use crate::profile::{
    Counters, Feature, Identity, Multiplexing, PROGRAM_CHANGED, Request, Step, UNFINISHED,
    Unsupported, modified, mpi_time,
};
use crate::rerun::{self, Output};
use crate::runtime::Runtime;
use crate::trace::Hooks;

/// Profiles one program.
pub struct Profiler<'a> {
    program: &'a Program,
    machine: &'a Machine,
    request: &'a Request,
    directory: &'a Path,
    tool: Tool<'a>,
    host: Vec<(String, String)>,
    progress: &'a dyn Fn(Step<'_>),
}

/// A run that has ended.
struct Ended {
    run: Run,
    outcome: Outcome,
    mpi: Option<MpiTime>,
    /// Holds rocprofv3's files.
    scratch: TempDir,
    /// Unless the user saw it.
    output: Option<Output>,
}

impl<'a> Profiler<'a> {
    /// Finds all that is needed, without running the program. The workload goes into `directory`.
    pub fn new(
        program: &'a Program,
        machine: &'a Machine,
        request: &'a Request,
        directory: &'a Path,
        progress: &'a dyn Fn(Step<'_>),
    ) -> Result<Self, AmdError> {
        let rocprofv3 = machine.tool.as_ref().ok_or(AmdError::NoTool)?;
        let tool = Tool::new(rocprofv3)?;
        machine
            .likely_gpu(request.selection.gpu())
            .map(|gpu| Hardware::of(&gpu.device.arch))
            .transpose()?;
        if request.multiplexing.is_some() && !request.is_rank {
            tool.require_groups()?;
            if request.selection.top.is_some() {
                let device = "AMD GPUs together with --iteration-multiplexing";
                return Err(Unsupported { feature: Feature::Top, device }.into());
            }
        }
        let host = sysinfo::host(rocprofv3.path());
        Ok(Self { program, machine, request, directory, tool, host, progress })
    }

    fn saved(&self) -> Result<Manifest, AmdError> {
        let saved = Identity::new(self.program, self.request).recognise(self.directory);
        saved.map_err(|cause| AmdError::CannotResume(self.directory.into(), cause))
    }

    /// The manifest of the profile that is to be resumed, if nothing of it is left to run.
    pub fn finished(&self) -> Result<Option<Manifest>, AmdError> {
        let is_finished = self.request.resume && !self.directory.join(UNFINISHED).exists();
        is_finished.then(|| self.saved()).transpose()
    }

    /// Runs the program, as the user would see it, and chooses the launches. A resumed profile has
    /// that run already.
    pub fn time(&self) -> Result<Profile, AmdError> {
        if self.request.resume {
            let saved = self.saved()?;
            let (progress, files) = Progress::read(self.directory)?;
            let has_changed = progress.program_modified != modified(self.program.path());
            let timed = self.read(&files, progress.root_pid, &[], true)?;
            let mut profile = self.profile(timed, progress)?;
            if profile.gpu().device != saved.device {
                let cause = "it was begun on another GPU".into();
                return Err(AmdError::CannotResume(self.directory.into(), cause));
            }
            if has_changed {
                profile.warn(Warning::new(WarningKind::PassesDisagree, PROGRAM_CHANGED));
            }
            return Ok(profile);
        }
        (self.progress)(Step::Times);
        self.first_run(Task::Times, &[])
    }

    /// Reruns the program until it has given all `counters`, and writes the workload as it goes.
    /// What cannot be had becomes a warning.
    pub fn count(&self, mut profile: Profile, counters: &Counters) -> Result<Profile, AmdError> {
        let hardware = Hardware::of(&profile.gpu().device.arch)?;
        let plan = hardware.plan(counters);
        if let Some(timed) = profile.scratch.take() {
            profile.progress.plan = plan.passes.clone();
            profile.begin(profile.stop.is_none().then(|| timed.path()))?;
        } else if profile.progress.plan != plan.passes {
            let cause = "it was started for other counters, or by another version of gable".into();
            return Err(AmdError::CannotResume(self.directory.into(), cause));
        }
        // It would hide the passes to come, if gable were killed before it joins them.
        output_directory::prepare(self.directory, true, |name| name == counter_table::FILE_NAME)?;
        let mut filter = profile.filter();
        for counters in plan.passes.iter().skip(profile.progress.passes) {
            if profile.stop.is_some() {
                break;
            }
            let number = profile.progress.passes + 2;
            let of = plan.passes.len() + 1;
            (self.progress)(Step::Pass { number, of, counters: counters.len() });
            let columns = hardware.columns(counters, &profile.gpu().device);
            match self.run_pass(&mut profile, counters, &columns, &mut filter) {
                Err(error @ AmdError::Unreadable(_)) => profile.stop = Some(error.to_string()),
                result => result?,
            }
            profile.save()?;
        }
        profile.finish(self.request.keep_passes)?;
        Ok(profile)
    }

    fn run_pass(
        &self,
        profile: &mut Profile,
        counters: &[String],
        columns: &Columns,
        filter: &mut Filter,
    ) -> Result<(), AmdError> {
        let Ended { run, outcome, output, .. } =
            self.run(Task::Pass(columns, filter), &columns.names)?;
        profile.outcome = outcome;
        let pairs = join::pair(&profile.timed, &run, self.request.join);
        let partner = |position: usize| Some(&run.launches[pairs[position]?]);
        let is_uncounted = |position| partner(position).is_some_and(|it| it.values.is_empty());
        if outcome.early_end().is_none() && profile.counted().any(is_uncounted) && filter.widen() {
            return self.run_pass(profile, counters, columns, filter);
        }
        let number = profile.progress.passes + 2;
        // Later, this only means that this ROCm knows none of one pass's counters.
        let counts_nothing = number == 2
            && profile.counted().all(|at| is_uncounted(at) && !profile.timed.launches[at].in_graph);
        profile.stop = match outcome.early_end() {
            Some(end) => Some(format!("the program {end} in pass {number}")),
            None if run.launches.is_empty() => {
                Some(format!("the program launched no kernel in pass {number}"))
            }
            None => {
                counts_nothing.then(|| "rocprofv3 counted nothing; see its messages above".into())
            }
        };
        if profile.stop.is_some() {
            let output = output.filter(|_| !outcome.interrupted).map(Output::tail);
            (self.progress)(Step::FailedOutput(&output.unwrap_or_default()));
            return Ok(());
        }

        add_pass(profile, &run, &pairs, &columns.names)?;
        let seconds = outcome.elapsed.as_secs_f64();
        profile.progress.runs.push(Pass { counters: counters.to_vec(), seconds });
        profile.progress.passes += 1;
        Ok(())
    }

    /// Takes times and `counters` in one run on a GPU of this architecture, and writes the workload.
    pub fn multiplex(
        &self,
        how: Multiplexing,
        device: &gable_model::Device,
        counters: &Counters,
    ) -> Result<Profile, AmdError> {
        // The definitions of all channels at once would not fit in rocprofv3's environment.
        let mut counters = counters.clone();
        let has_channels = counters.all().iter().any(|name| is_per_channel(name));
        counters.groups.iter_mut().for_each(|group| group.retain(|name| !is_per_channel(name)));
        let hardware = Hardware::of(&device.arch)?;
        let mut plan = hardware.plan(&counters).passes;
        let is_cut = !self.tool.has_groups() && plan.len() > 1;
        plan.truncate(if is_cut { 1 } else { usize::MAX });
        let groups = Vec::from_iter(plan.iter().map(|pass| hardware.columns(pass, device)));
        let turns = multiplex::rotation(groups.len()).into_iter().map(|pass| &groups[pass]);
        (self.progress)(Step::Multiplexing(groups.len()));
        let mut profile = self.first_run(Task::Rotation(&Vec::from_iter(turns)), &plan.concat())?;

        let message = "the run was multiplexed: each dispatch borrows most counters from the nearest \
                       launches of its kernel, and was timed with counters on";
        profile.warn(Warning::new(WarningKind::Repaired, message));
        let is_empty = profile.timed.launches.iter().all(|launch| launch.values.is_empty());
        let plan = if is_empty { Vec::new() } else { plan };
        let lacks = [
            is_empty.then(|| "rocprofv3 counted nothing, so only times were recorded".to_owned()),
            is_cut.then(|| {
                let message = "this rocprofv3 counts only one pass in a run, so most counters are \
                               missing; use ROCm 7.0 or later, or choose fewer blocks with -b";
                message.to_owned()
            }),
            has_channels
                .then(|| "a multiplexed run has no counters for each L2 channel".to_owned()),
            profile.stop.take().map(|end| format!("{end}; the launches until then are kept")),
        ];
        for message in lacks.into_iter().flatten() {
            profile.warn(Warning::new(WarningKind::MissingData, message));
        }
        profile.progress.plan = plan.clone();
        profile.begin(None)?;
        let mut first_column = 0;
        for names in &plan {
            lend(&mut profile, names, first_column, how)?;
            first_column += names.len();
        }
        profile.finish(self.request.keep_passes)?;
        Ok(profile)
    }

    fn first_run(&self, task: Task<'_>, columns: &[String]) -> Result<Profile, AmdError> {
        let Ended { run, outcome, mpi, scratch, .. } = self.run(task, columns)?;
        if run.launches.is_empty() {
            let has_failed = outcome.failure().is_some();
            return Err(if has_failed {
                AmdError::ProgramFailed(outcome)
            } else {
                AmdError::NoKernel
            });
        }
        let progress = Progress {
            program_modified: modified(self.program.path()),
            root_pid: outcome.pid,
            runs: vec![Pass { counters: columns.to_vec(), seconds: outcome.elapsed.as_secs_f64() }],
            warnings: run.warnings.clone(),
            ..Progress::default()
        };
        let mut profile = self.profile(run, progress).map_err(|error| match error {
            // It may have ended before it came to those launches.
            AmdError::NoMatch(_) if outcome.failure().is_some() => AmdError::ProgramFailed(outcome),
            error => error,
        })?;
        profile.outcome = outcome;
        profile.mpi = mpi;
        profile.stop = outcome.early_end().map(|end| format!("the program {end}"));
        profile.scratch = Some(scratch);
        Ok(profile)
    }

    fn profile(&self, timed: Run, progress: Progress) -> Result<Profile, AmdError> {
        let identity = Identity::new(self.program, self.request);
        let manifest = |gpu: &Gpu| identity.manifest(&gpu.device, self.host.clone());
        let selection = &self.request.selection;
        Profile::new(self.directory, self.machine, (timed, progress), selection, manifest)
    }

    fn run(&self, task: Task<'_>, columns: &[String]) -> Result<Ended, AmdError> {
        let is_first = !matches!(task, Task::Pass(..));
        let with_markers = is_first && self.request.selection.marker.is_some();
        let scratch = tempfile::tempdir().map_err(AmdError::Scratch)?;
        let files = scratch.path().join("out");
        // rocprofv3 does not see MPI.
        let runtime = self.request.is_rank.then(Runtime::unpack).transpose()?;
        let program = (self.program, runtime.as_ref());
        let command = self.tool.command(program, task, with_markers, [scratch.path(), &files]);
        let mut command = command.map_err(AmdError::Scratch)?;
        let hooks = Hooks { subjects: vec![Subject::Mpi], ..Hooks::default() };
        let recording = runtime.as_ref().map(|_| hooks.record_in(scratch.path()));
        let recording = recording.transpose().map_err(AmdError::Scratch)?;
        command.envs(recording.iter().map(|it| (RECORDING_VARIABLE, it.directory())));
        let output = match is_first {
            true => rerun::connect(&mut command).map(|()| None),
            false => rerun::redirect(&mut command).map(Some),
        };
        let output = output.map_err(AmdError::Scratch)?;
        let outcome = launch::run(&mut command)?;
        let run = match self.read(&files, outcome.pid, columns, is_first) {
            // The files of a run that ended early may be cut anywhere.
            Err(_) if outcome.early_end().is_some() => Run::default(),
            run => run?,
        };
        Ok(Ended { run, outcome, mpi: recording.as_ref().and_then(mpi_time), scratch, output })
    }

    fn read(
        &self,
        files: &Path,
        root_pid: u32,
        columns: &[String],
        is_first: bool,
    ) -> Result<Run, AmdError> {
        let marker = self.request.selection.marker.as_deref().filter(|_| is_first);
        Run::read(files, root_pid, Wanted { columns, marker }).map_err(AmdError::Unreadable)
    }
}

/// Writes the values of `run`, in which each timed launch is at its place in `pairs`, and notes
/// which launches lack them.
fn add_pass(
    profile: &mut Profile,
    run: &Run,
    pairs: &[Option<usize>],
    columns: &[String],
) -> Result<(), AmdError> {
    let partner = |position: usize| Some(&run.launches[pairs[position]?]);
    let counted = Vec::from_iter(profile.counted());
    for &position in &counted {
        let launch = &mut profile.timed.launches[position];
        partner(position).into_iter().for_each(|other| launch.learn(other.resources));
        let gap = match partner(position) {
            None => Gap::Unpaired,
            Some(other) if other.values.is_empty() && launch.in_graph => Gap::UncountedInGraph,
            Some(other) if other.values.is_empty() => Gap::Uncounted,
            Some(other) if other.sizes != launch.sizes => Gap::Reshaped,
            Some(_) => continue,
        };
        profile.note(gap, position);
    }
    let values = |position| {
        let partner = counted.binary_search(&position).ok().and_then(|_| partner(position));
        partner.map_or(&[][..], |launch| &launch.values)
    };
    let missing = profile.write_pass(columns, values)?;
    if counted.iter().any(|&position| !values(position).is_empty()) {
        profile.progress.missing.extend(missing);
    }
    run.warnings.iter().for_each(|warning| profile.warn(warning.clone()));
    if run.launches.len() > profile.timed.launches.len() {
        let message =
            "a rerun made more launches than the run for times; the workload leaves them out";
        profile.warn(Warning::new(WarningKind::PassesDisagree, message));
    }
    Ok(())
}

/// Writes one pass of a multiplexed run, with each launch's values from the nearest that has them.
fn lend(
    profile: &mut Profile,
    names: &[String],
    first_column: usize,
    how: Multiplexing,
) -> Result<(), AmdError> {
    let counted = Vec::from_iter(profile.counted());
    let columns = first_column..first_column + names.len();
    let launches =
        Vec::from_iter(counted.iter().map(|&position| &profile.timed.launches[position]));
    let lenders = multiplex::lenders(&launches, &columns, how);
    let values = |position| {
        let lender = counted.binary_search(&position).ok().and_then(|index| lenders[index]);
        lender.map_or(&[][..], |lender| &launches[lender].values[columns.clone()])
    };
    let missing = profile.write_pass(names, values)?;
    if lenders.iter().any(Option::is_some) {
        profile.progress.missing.extend(missing);
    }
    for (&position, _) in counted.iter().zip(&lenders).filter(|(_, lender)| lender.is_none()) {
        profile.note(Gap::TooRare, position);
    }
    profile.progress.passes += 1;
    Ok(())
}
