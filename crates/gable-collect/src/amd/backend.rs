//! Runs a program under the installed rocprofv3.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use gable_formats::manifest::{Manifest, TIMELINE_DIRECTORY};
use gable_formats::trace::raw::TOOL_DIRECTORY;
use gable_model::code::SampledCode;
use gable_model::{Warning, WarningKind};
use gable_wire::records::regions::Subject;

use super::communication::Sign;
use super::error::AmdError;
use super::filter::Filter;
use super::hardware::{Columns, Hardware, is_per_channel, level};
use super::machine::{Gpu, Machine};
use super::run::{self, Wanted};
use super::telling::Ranked;
use super::tool::{Task, Tool};
use super::{patience, pc_sampling, rotation, sysinfo};
use crate::installations::children;
use crate::launch::Outcome;
use crate::profile::backend::{
    Capabilities, CounterBackend, Finished, NameTest, NumberedGpu, Planned, SideTable,
    record_timeline,
};
use crate::profile::pairing::{self, Partner};
use crate::profile::run::Run;
use crate::profile::{Collected, Counters, Job, PcSampling, Plan, ProfileError, Step, driver};
use crate::session::{Console, Hooks, Output, Session, SessionError, Startup};

/// What a level's own file calls its running sum.
const ACCUMULATOR: &str = "SQ_ACCUM_PREV_HIRES";
const COUNTED_NOTHING: &str = "rocprofv3 counted nothing; see its messages above. Counting may need \
    the capability CAP_PERFMON, and `gable doctor --self-test` tries it on a kernel of its own";
const NAMED_DEFINITIONS: usize = 8;
/// The signals on which rocprofv3 still writes its files.
const SURVIVED_SIGNALS: [i32; 4] = [libc::SIGINT, libc::SIGQUIT, libc::SIGABRT, libc::SIGTERM];

/// Profiles a program on AMD GPUs.
pub fn collect(machine: &Machine, job: &Job<'_>) -> Result<Collected, ProfileError> {
    let request = job.request;
    let backend = || {
        let rocprofv3 = machine.tool.as_ref().ok_or(AmdError::NoTool)?;
        let tool = Tool::new(rocprofv3)?;
        let likely = machine.likely_gpu(request.selection.gpu());
        likely.map(|gpu| Hardware::of(&gpu.device.arch)).transpose()?;
        let sampling = match request.pc_sampling {
            PcSampling::Asked(_) if !tool.has(pc_sampling::FLAG) => {
                return Err(AmdError::NoPcSamples("they need ROCm 6.4 or later".into()));
            }
            PcSampling::Asked(how) => {
                let arch = likely.map_or("", |gpu| &gpu.device.arch);
                Some(pc_sampling::flags(how, arch, tool.has_groups())?)
            }
            PcSampling::Usual | PcSampling::Never => None,
        };
        Ok::<_, AmdError>(AmdBackend {
            sampling,
            machine,
            job,
            tool,
            host: sysinfo::host(rocprofv3.path()),
            gpus: machine.gpus.iter().map(|gpu| (gpu.agent, gpu.clone())).collect(),
            planned: None,
            telling: 0,
            filter: None,
            communication: None,
            pass_limit: patience::chosen()?,
        })
    };
    let mut backend = backend().map_err(ProfileError::backend)?;
    if !request.may_serialize {
        // Before any rerun, the run for times shows what the kernels are.
        let is_decisive = |sign: &Sign| request.multiplexing.is_some() || !sign.is_guess();
        backend.communication = Sign::before_run(job.program, machine).filter(is_decisive);
    }
    if let Err(reason) = backend.check_may_count() {
        (job.progress)(Step::Note(&format!("note: nothing will be counted: {reason}")));
    }
    driver::collect(&mut backend, job)
}

struct AmdBackend<'a> {
    machine: &'a Machine,
    job: &'a Job<'a>,
    tool: Tool<'a>,
    host: Vec<(String, String)>,
    /// By agent.
    gpus: BTreeMap<u32, Gpu>,
    /// The columns of each pass, by its counters.
    planned: Option<BTreeMap<Vec<String>, Columns>>,
    /// How many of the passes of one run are for verdicts. They come first.
    telling: usize,
    /// Made for the first pass, and widened if that lets too few launches through.
    filter: Option<Filter>,
    /// Why counting could hang the program.
    communication: Option<Sign>,
    /// How long the user lets a pass take.
    pass_limit: Option<Duration>,
    /// rocprofv3's flags for PC samples, if they were asked for.
    sampling: Option<Vec<String>>,
}

impl AmdBackend<'_> {
    fn check_may_count(&self) -> Result<(), AmdError> {
        match self.communication.as_ref().filter(|_| !self.job.request.may_serialize) {
            Some(sign) => Err(AmdError::Communicates(sign.to_string())),
            None => Ok(()),
        }
    }

    /// The passes that take turns in one run. It adds what they lack to `caveats`.
    fn plan_one_run(
        &mut self,
        hardware: Hardware,
        counters: &Counters,
        caveats: &mut Vec<String>,
    ) -> Plan {
        let mut counters = counters.clone();
        // The definitions of all channels at once would not fit in rocprofv3's environment.
        if counters.all().iter().any(|name| is_per_channel(name)) {
            counters.groups.iter_mut().for_each(|group| group.retain(|it| !is_per_channel(it)));
            caveats.push("one run has no counters for each L2 channel; --rerun has".to_owned());
        }
        let Ranked { mut plan, telling } = hardware.ranked_plan(&counters);
        self.telling = telling;
        if !self.tool.has_groups() && plan.passes.len() > 1 {
            plan.passes = vec![hardware.most_telling_pass(&counters)];
            plan.passes.retain(|pass| !pass.is_empty());
            let caveat = "this rocprofv3 counts one pass in a run, so only the most telling counters \
                are known, and a kernel that seems to wait may be limited by a unit that they leave \
                out; for the others, add --rerun or use ROCm 7.0 or later";
            caveats.push(caveat.to_owned());
        }
        plan
    }

    /// How long a rerun of the program that made `timed` may take.
    fn pass_limit(&self, timed: &Run) -> Duration {
        // The profile is saved before each pass, and may have been begun by an earlier gable.
        let saved = Manifest::read(self.job.directory).ok().flatten();
        let seconds = saved.and_then(|saved| Some(saved.passes.first()?.seconds));
        let uncounted = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let usual = patience::usual(timed.launches.len(), uncounted.unwrap_or(Duration::MAX));
        self.pass_limit.unwrap_or(usual)
    }

    /// What it takes to find out why a pass failed.
    fn bug_report(&self, columns: &Columns, outcome: Outcome) -> String {
        let release = self.host.iter().find(|(name, _)| name == "rocm_version");
        let architectures = BTreeSet::from_iter(self.gpus.values().map(|gpu| &*gpu.device.arch));
        let defined =
            Vec::from_iter(columns.definitions.iter().map(|it| &*it.name).take(NAMED_DEFINITIONS));
        format!(
            "under rocprofv3 the program {}. For a bug report: gable {}, {} of ROCm {}, table of counters {:?}, \
             {}, --pmc {}, {} definitions ({})",
            outcome.early_end().unwrap_or_default(),
            env!("CARGO_PKG_VERSION"),
            self.tool.path().display(),
            release.map_or("unknown", |(_, version)| version),
            self.tool.table.as_ref().map(|table| table.schema),
            Vec::from_iter(architectures).join(" "),
            Vec::from_iter(
                columns
                    .names
                    .iter()
                    .map(String::as_str)
                    .filter(|it| !it.ends_with(']') || it.ends_with("[0]"))
            )
            .join(" "),
            columns.definitions.len(),
            defined.join(" "),
        )
    }

    fn pass_columns(&self, counters: &[String]) -> Columns {
        self.planned.as_ref().and_then(|planned| planned.get(counters)).cloned().unwrap_or_default()
    }

    /// rocprofv3 writes into `files`. The directory holds what it is given.
    fn startup(
        &self,
        task: Task<'_>,
        files: &Path,
        console: Console,
    ) -> Result<(Startup<'_>, tempfile::TempDir), ProfileError> {
        let inputs = tempfile::tempdir().map_err(SessionError::Scratch)?;
        let tool = self.tool.command(task, inputs.path(), files).map_err(SessionError::Scratch)?;
        Ok((Startup { tool: Some(tool), console, ..Startup::new(self.job.program) }, inputs))
    }

    fn read(
        &mut self,
        files: &Path,
        root_pid: u32,
        passes: &[&Columns],
    ) -> Result<Run, ProfileError> {
        let request = self.job.request;
        let wanted = Wanted {
            passes,
            range: request.selection.marker.as_deref(),
            by_shape: request.tells_shapes_apart(),
            is_multiplexed: request.multiplexing.is_some(),
        };
        let run = run::read(files, root_pid, wanted, &mut self.gpus)
            .map_err(|cause| ProfileError::Unreadable("rocprofv3", cause))?;
        self.communication = Sign::in_run(&run).or(self.communication.take());
        Ok(run)
    }

    /// The files of a run that ended early may be cut anywhere.
    fn read_after(
        &mut self,
        files: &Path,
        outcome: Outcome,
        passes: &[&Columns],
    ) -> Result<Run, ProfileError> {
        match self.read(files, outcome.pid, passes) {
            Err(_) if outcome.early_end().is_some() => Ok(Run::default()),
            run => run,
        }
    }

    fn first_run(
        &mut self,
        session: &Session,
        console: Console,
        task: Task<'_>,
        passes: &[&Columns],
    ) -> Result<Finished, ProfileError> {
        let files = session.recording().directory().join(TOOL_DIRECTORY);
        let (startup, _inputs) = self.startup(task, &files, console)?;
        let outcome = record_timeline(session, startup)?.outcome;
        // The JSON has the same samples.
        let tables = children(&files, "")
            .into_iter()
            .filter(|it| it.to_string_lossy().contains("_pc_sampling_"));
        tables.for_each(|table| drop(fs::remove_file(table)));
        let mut run = self.read_after(&files, outcome, passes)?;
        if outcome.status.signal().is_some_and(|signal| !SURVIVED_SIGNALS.contains(&signal)) {
            let loss = "rocprofv3 could not save the kernels of the process that the signal ended";
            run.warnings.push(Warning::new(WarningKind::MissingData, loss));
        }
        Ok(Finished { run, outcome, failed_output: None })
    }
}

impl CounterBackend for AmdBackend<'_> {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            tool: "rocprofv3",
            toolkit: "ROCm",
            has_more_registers: true,
            pairs_other_shapes: true,
            times_while_counting: true,
        }
    }

    fn details(&self) -> Vec<(String, String)> {
        self.host.clone()
    }

    fn gpus(&self) -> Vec<NumberedGpu> {
        self.gpus.values().map(numbered).collect()
    }

    fn likely_gpu(&self) -> Result<NumberedGpu, ProfileError> {
        let gpu = self.machine.likely_gpu(self.job.request.selection.gpu());
        gpu.map(numbered).ok_or_else(|| ProfileError::backend(AmdError::NoTopology))
    }

    fn why_no_kernel(&self) -> &'static str {
        "the program launched no kernel: it never used an AMD GPU, or did so in a process that \
         does not inherit its environment, as under sudo, ssh or docker"
    }

    fn plan(&mut self, gpu: &NumberedGpu, counters: &Counters) -> Result<Planned, ProfileError> {
        let hardware = Hardware::of(&gpu.device.arch).map_err(ProfileError::backend)?;
        self.check_may_count().map_err(ProfileError::backend)?;
        if self.sampling.is_some() && self.job.request.multiplexing.is_some() {
            let why = "one run takes either PC samples or counters; --rerun takes both";
            return Err(ProfileError::Backend(why.into()));
        }
        let mut caveats = Vec::new();
        let mut counters = counters.clone();
        let mut undefined = counters.all();
        let table = self.tool.table.as_ref();
        undefined.retain(|name| table.is_some_and(|table| !hardware.is_definable(name, table)));
        counters.groups.iter_mut().for_each(|group| group.retain(|name| !undefined.contains(name)));
        let left = counters.all();
        // A counter that has two spellings needs only one.
        undefined
            .retain(|name| hardware.can_count(name) && !left.contains(&hardware.spelling(name)));
        if !undefined.is_empty() {
            caveats.push(format!("the installed ROCm does not define {}", undefined.join(", ")));
        }
        let mut plan = match self.job.request.multiplexing {
            Some(_) => self.plan_one_run(hardware, &counters, &mut caveats),
            None => hardware.plan(&counters),
        };
        plan.unavailable.extend(undefined);
        let table = self.tool.table.as_ref();
        let columns =
            |pass: &Vec<String>| (pass.clone(), hardware.columns(pass, &gpu.device, table));
        self.planned = Some(plan.passes.iter().map(columns).collect());
        Ok(Planned { plan, matrix_activity: None, caveats })
    }

    fn columns(&self, counters: &[String]) -> Vec<String> {
        self.pass_columns(counters).names
    }

    /// Kokkos's labels rename the timeline's kernels and not those of the table, so they must be asked for.
    fn hooks(&self) -> Hooks {
        if self.job.request.follows_frameworks {
            return Hooks::all();
        }
        let subjects = [Subject::TEAMS, &[Subject::Mpi], Subject::THREADS].concat();
        Hooks { subjects, ..Hooks::default() }
    }

    fn time(&mut self, session: &Session, console: Console) -> Result<Finished, ProfileError> {
        let sampling = self.sampling.clone().filter(|_| self.job.request.multiplexing.is_some());
        self.first_run(
            session,
            console,
            sampling.as_deref().map_or(Task::Times, Task::Samples),
            &[],
        )
    }

    fn code_runs(&self) -> usize {
        self.sampling.is_some().into()
    }

    fn code(&mut self, timed: &Run) -> Result<(SampledCode, Vec<Warning>), ProfileError> {
        let Job { directory, request, progress, .. } = *self.job;
        let Some(flags) = &self.sampling else { return Ok(Default::default()) };
        let scratch = tempfile::tempdir().map_err(SessionError::Scratch)?;
        let mut files = directory.join(TIMELINE_DIRECTORY).join(TOOL_DIRECTORY);
        let mut ending = None;
        if request.multiplexing.is_none() {
            progress(Step::Note("one more run: PC samples"));
            files = scratch.path().join("out");
            let (startup, _inputs) = self.startup(Task::Samples(flags), &files, Console::Hidden)?;
            ending = match startup.rerun_within(self.pass_limit(timed))? {
                Some(ended) => {
                    let outcome = ended.outcome;
                    ended.failed_output().inspect(|output| progress(Step::FailedOutput(output)));
                    outcome.early_end()
                }
                None => Some("did not end in time".to_owned()),
            };
        }
        let (code, mut warnings) = pc_sampling::keep(&files, directory, !request.omits_source)
            .map_err(ProfileError::writing(directory))?;
        let message = ending.map(|end| format!("the program {end} in the run for PC samples"));
        warnings.extend(message.map(|message| Warning::new(WarningKind::MissingData, message)));
        Ok((code, warnings))
    }

    fn read_timed(&mut self, timeline: &Path, root_pid: u32) -> Result<Run, ProfileError> {
        self.read(&timeline.join(TOOL_DIRECTORY), root_pid, &[])
    }

    fn count(
        &mut self,
        timed: &Run,
        wanted: &[bool],
        counters: &[String],
    ) -> Result<Finished, ProfileError> {
        let mut columns = self.pass_columns(counters);
        let limit = self.pass_limit(timed);
        let is_first = self.filter.is_none();
        let mut filter = self
            .filter
            .take()
            .unwrap_or_else(|| Filter::new(timed.launches.iter().zip(wanted.iter().copied())));
        let finished = loop {
            let scratch = tempfile::tempdir().map_err(SessionError::Scratch)?;
            let files = scratch.path().join("out");
            let (startup, _inputs) =
                self.startup(Task::Pass(&columns, &filter), &files, Console::Hidden)?;
            let stalled = || AmdError::Stalled(limit, patience::VARIABLE).into();
            let ended =
                startup.rerun_within(limit)?.ok_or_else(|| ProfileError::Stalled(stalled()))?;
            let outcome = ended.outcome;
            let mut run = self.read_after(&files, outcome, &[&columns])?;
            // The program ran well for its times, and rocprofv3 aborts it before its first kernel.
            let is_refused = outcome.failure().is_some()
                && !outcome.interrupted
                && !run.counted_any()
                && (outcome.status.signal() == Some(libc::SIGABRT) || run.launches.is_empty());
            if is_refused && !columns.definitions.is_empty() {
                (self.job.progress)(Step::Note(&self.bug_report(&columns, outcome)));
                (self.job.progress)(Step::Note(
                    "this pass runs again without gable's definitions of counters",
                ));
                columns.definitions.clear();
                continue;
            } else if is_refused && outcome.status.signal() == Some(libc::SIGABRT) {
                run.has_own_refusal = true;
                run.refusals.insert(self.bug_report(&columns, outcome));
                run.launches.clear();
                let outcome = Outcome::success(outcome.pid, outcome.elapsed);
                break Finished { run, outcome, failed_output: ended.output.map(Output::tail) };
            }
            let partners = pairing::pair(timed, &run);
            let is_uncounted = |position: usize| match partners[position] {
                Partner::At(at) | Partner::InOtherShape(at) => run.launches[at].counts.is_none(),
                Partner::Missing | Partner::Reshaped => false,
            };
            let mut chosen = (0..wanted.len()).filter(|&position| wanted[position]);
            if outcome.early_end().is_none() && chosen.clone().any(is_uncounted) && filter.widen() {
                (self.job.progress)(Step::Note(
                    "two kernels have one name, so this pass runs again with a wider filter",
                ));
                continue;
            }
            // Later, this only means that this ROCm knows none of one pass's counters.
            if is_first && chosen.all(|at| is_uncounted(at) && !timed.launches[at].in_graph) {
                run.refusals.insert(COUNTED_NOTHING.into());
            }
            let has_failed =
                outcome.failure().is_some() || run.launches.is_empty() || run.refusal().is_some();
            let output = ended.output.filter(|_| has_failed && !outcome.interrupted);
            break Finished { run, outcome, failed_output: output.map(Output::tail) };
        };
        self.filter = Some(filter);
        Ok(finished)
    }

    fn multiplex(
        &mut self,
        session: &Session,
        console: Console,
        planned: &Planned,
        _: Option<NameTest<'_>>,
    ) -> Result<Finished, ProfileError> {
        let groups = Vec::from_iter(planned.plan.passes.iter().map(|pass| self.pass_columns(pass)));
        let turns = rotation::of(groups.len(), self.telling);
        let turns = Vec::from_iter(turns.into_iter().map(|at| &groups[at]));
        let filter = Filter::of_patterns(&self.job.request.selection.filter.kernels);
        let mut finished = self.first_run(
            session,
            console,
            Task::Rotation(&turns, &filter),
            &Vec::from_iter(&groups),
        )?;
        let run = &mut finished.run;
        if !run.launches.is_empty() && !groups.is_empty() && !run.counted_any() {
            run.refusals.insert(COUNTED_NOTHING.into());
        } else if let Some(sign) = &self.communication {
            let doubt = format!("{sign}, and ran one at a time, which changes how long it waits");
            run.warnings.push(Warning::new(WarningKind::ImplausibleValue, doubt));
        }
        // The profile's table has the counters, so its timeline must not have them as events too.
        let directory = session.recording().directory();
        let files = directory.join(TOOL_DIRECTORY);
        let mut counter_files = run::counter_files(&files);
        counter_files.try_for_each(fs::remove_file).map_err(ProfileError::writing(directory))?;
        Ok(finished)
    }

    fn describe(&self, directory: &Path, manifest: &Manifest, gpu: u32) -> io::Result<()> {
        let gpu = self.gpus.values().find(|it| it.ordinal == gpu);
        sysinfo::write(directory, manifest, gpu.map_or(&[], |gpu| &gpu.fields))
    }

    /// Omniperf has the times in a file of their own, and so each level of the SQ block.
    fn side_tables(&self, columns: &[String]) -> Vec<SideTable> {
        let levels = columns.iter().enumerate().filter_map(|(position, column)| {
            let level = level(column).filter(|level| level.starts_with("SQ_"))?;
            Some(SideTable { file: format!("{level}.csv"), counter: Some((position, ACCUMULATOR)) })
        });
        levels.chain([SideTable { file: "timestamps.csv".into(), counter: None }]).collect()
    }
}

fn numbered(gpu: &Gpu) -> NumberedGpu {
    NumberedGpu { number: gpu.ordinal, device: gpu.device.clone() }
}
