//! Runs a program under the installed rocprofv3.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use gable_formats::manifest::Manifest;
use gable_formats::trace::raw::TOOL_DIRECTORY;
use gable_wire::records::regions::Subject;

use super::error::AmdError;
use super::filter::Filter;
use super::hardware::{Columns, Hardware, is_per_channel, level};
use super::machine::{Gpu, Machine};
use super::run::{self, Wanted};
use super::tool::{Task, Tool};
use super::{rotation, sysinfo};
use crate::launch::Outcome;
use crate::profile::backend::{
    Capabilities, CounterBackend, Finished, NameTest, NumberedGpu, Planned, SideTable,
    record_timeline,
};
use crate::profile::pairing::{self, Partner};
use crate::profile::run::Run;
use crate::profile::{Collected, Counters, Job, ProfileError, Step, driver};
use crate::session::{Console, Hooks, Output, Session, SessionError, Startup};

/// What a level's own file calls its running sum.
const ACCUMULATOR: &str = "SQ_ACCUM_PREV_HIRES";
const COUNTED_NOTHING: &str = "rocprofv3 counted nothing; see its messages above. Counting may need \
    the capability CAP_PERFMON, and `gable doctor --self-test` tries it on a kernel of its own";

/// Profiles a program on AMD GPUs.
pub fn collect(machine: &Machine, job: &Job<'_>) -> Result<Collected, ProfileError> {
    let request = job.request;
    let backend = || {
        let rocprofv3 = machine.tool.as_ref().ok_or(AmdError::NoTool)?;
        let tool = Tool::new(rocprofv3)?;
        let likely = machine.likely_gpu(request.selection.gpu());
        likely.map(|gpu| Hardware::of(&gpu.device.arch)).transpose()?;
        Ok::<_, AmdError>(AmdBackend {
            machine,
            job,
            tool,
            host: sysinfo::host(rocprofv3.path()),
            gpus: machine.gpus.iter().map(|gpu| (gpu.agent, gpu.clone())).collect(),
            planned: None,
            filter: None,
        })
    };
    let mut backend = backend().map_err(ProfileError::backend)?;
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
    /// Made for the first pass, and widened if that lets too few launches through.
    filter: Option<Filter>,
}

impl AmdBackend<'_> {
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
        run::read(files, root_pid, wanted, &mut self.gpus)
            .map_err(|cause| ProfileError::Unreadable("rocprofv3", cause))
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
        let run = self.read_after(&files, outcome, passes)?;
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
        let is_one_run = self.job.request.multiplexing.is_some();
        let mut counters = counters.clone();
        let mut caveats = Vec::new();
        // The definitions of all channels at once would not fit in rocprofv3's environment.
        if is_one_run && counters.all().iter().any(|name| is_per_channel(name)) {
            counters.groups.iter_mut().for_each(|group| group.retain(|it| !is_per_channel(it)));
            caveats.push("a multiplexed run has no counters for each L2 channel".to_owned());
        }
        let mut plan = hardware.plan(&counters);
        if is_one_run && !self.tool.has_groups() && plan.passes.len() > 1 {
            plan.passes.truncate(1);
            let caveat = "this rocprofv3 counts only one pass in a run, so most counters are \
                missing; use ROCm 7.0 or later, or choose fewer blocks with -b";
            caveats.push(caveat.to_owned());
        }
        let columns = |pass: &Vec<String>| (pass.clone(), hardware.columns(pass, &gpu.device));
        self.planned = Some(plan.passes.iter().map(columns).collect());
        Ok(Planned { plan, matrix_activity: None, caveats })
    }

    fn columns(&self, counters: &[String]) -> Vec<String> {
        self.pass_columns(counters).names
    }

    /// Kokkos's labels would rename the timeline's kernels, and the reruns know no labels.
    fn hooks(&self) -> Hooks {
        let subjects = [&[Subject::OpenMp, Subject::Mpi], Subject::THREADS].concat();
        Hooks { subjects, ..Hooks::default() }
    }

    fn time(&mut self, session: &Session, console: Console) -> Result<Finished, ProfileError> {
        self.first_run(session, console, Task::Times, &[])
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
        let columns = self.pass_columns(counters);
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
            let ended = startup.run_unrecorded(None)?;
            let outcome = ended.outcome;
            let mut run = self.read_after(&files, outcome, &[&columns])?;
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
        let turns = Vec::from_iter(rotation::of(groups.len()).into_iter().map(|at| &groups[at]));
        let mut finished =
            self.first_run(session, console, Task::Rotation(&turns), &Vec::from_iter(&groups))?;
        if !finished.run.launches.is_empty() && !finished.run.counted_any() {
            finished.run.refusals.insert(COUNTED_NOTHING.into());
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
