//! Runs a program with gable's runtime inside, which times and counts through CUPTI.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::SystemTime;

use gable_cupti::Cupti;
use gable_model::code::SampledCode;
use gable_model::{Ranges, Warning, WarningKind};
use gable_wire::records::timeline::TRACE_SETTING;
use gable_wire::records::{CodeTask, ListedLaunches, Pace, ProfileOrder, Rotation, Wish};

use super::code::{Findings, shortest_period};
use super::error::{NvidiaError, explain};
use super::libraries::{find_cupti, find_cupti_12, read_clock};
use super::machine::Machine;
use super::questions::{self, Asked};
use super::run::{self, CudaUse, shown_name};
use super::sampling::Station;
use super::{plan, waiting, watching};
use crate::profile::backend::{
    Capabilities, CounterBackend, Finished, NameTest, NumberedGpu, Planned, record_timeline,
    stack_sampling,
};
use crate::profile::run::Run;
use crate::profile::{
    AmdSampling, Collected, Counters, Job, PcSampling, ProfileError, Step, driver, pairing,
};
use crate::session::{
    Console, Cuda, Ended, Hooks, Observers, RawDirectory, Session, SessionError, Startup,
};
use crate::trace::Attachment;

/// How long gable may hold the program up in its one run, unless the request lifts that.
const BUDGET_MS: u64 = 1500;
/// How long that run waits for a kernel to end alone. Samples settle any longer one.
const ROTATION_PATIENCE_MS: u64 = 250;
const NO_COUNTS: &str = "lines lack excess sectors and bank conflicts, since CUPTI 13.0 counts the \
    instructions of one kernel only; `pip install nvidia-cuda-cupti-cu12` gives gable one that counts all";

/// Profiles a program on NVIDIA GPUs.
pub fn collect(machine: &Machine, job: &Job<'_>) -> Result<Collected, ProfileError> {
    if matches!(job.request.pc_sampling, PcSampling::Asked(how) if how != AmdSampling::default()) {
        let why =
            "--pc-sampling-method and --pc-sampling-interval are for AMD GPUs; leave them out";
        return Err(ProfileError::Backend(why.into()));
    }
    let cupti = find_cupti(machine.cuda_version.0, Some(job.program.path()));
    let order = ProfileOrder {
        range: job.request.selection.marker.clone(),
        by_shape: job.request.tells_shapes_apart(),
        full_launches: job.request.full_launches,
        ..ProfileOrder::default()
    };
    let cupti = cupti.map_err(ProfileError::backend)?;
    // Samples must be on the timeline's clock, which CUPTI takes only before its other work.
    cupti.use_system_ids_and_clock(read_clock).map_err(ProfileError::backend)?;
    let mut backend = NvidiaBackend {
        machine,
        job,
        cupti,
        cuda: CudaUse::default(),
        order,
        waiting: None,
        findings: Findings::default(),
        start: SystemTime::now(),
    };
    driver::collect(&mut backend, job)
}

struct NvidiaBackend<'a> {
    machine: &'a Machine,
    job: &'a Job<'a>,
    /// For a program that brings none, and for the passes.
    cupti: Cupti,
    /// As the run for times showed it.
    cuda: CudaUse,
    /// What the orders of all runs have in common.
    order: ProfileOrder,
    /// The kinds of launch that reruns have found to wait; `None` before the first.
    waiting: Option<BTreeSet<u64>>,
    findings: Findings,
    start: SystemTime,
}

impl NvidiaBackend<'_> {
    fn startup(&self, console: Console) -> Startup<'_> {
        let cuda = Cuda::Followed(Some(self.cupti.path().into()));
        Startup { cuda, console, ..Startup::new(self.job.program) }
    }

    fn read(&mut self, directory: &Path, root_pid: u32) -> Result<(Run, CudaUse), ProfileError> {
        let (run, mut cuda) = run::read(directory, root_pid, &self.machine.gpus)
            .map_err(|cause| ProfileError::Unreadable("the run", cause))?;
        self.findings.take(std::mem::take(&mut cuda.code), directory);
        Ok((run, cuda))
    }

    fn samples_code(&self) -> bool {
        self.job.request.pc_sampling != PcSampling::Never
            && self.cupti.has_pc_sampler()
            && self.machine.check_can_count(&self.cupti).is_ok()
    }

    /// Reruns the program for one task, and gives what went wrong.
    fn code_run(
        &mut self,
        timed: &Run,
        code: CodeTask,
        what: &str,
    ) -> Result<Vec<String>, ProfileError> {
        let mut cupti = self.cupti.path().to_owned();
        if code == CodeTask::Count && self.cupti.counts_one_kernel() {
            let Some(older) = find_cupti_12(self.job.program.path()) else {
                return Ok(vec![NO_COUNTS.to_owned()]);
            };
            cupti = older;
        }
        (self.job.progress)(Step::Note(&format!("one more run: {what}")));
        let order = ProfileOrder {
            code,
            pc_period: Some(shortest_period(&timed.launches)),
            patience_ms: waiting::patience_ms(timed),
            ..self.order.clone()
        };
        let Finished { run, outcome, failed_output } = self.rerun_with(&order, cupti)?;
        failed_output.inspect(|output| (self.job.progress)(Step::FailedOutput(output)));
        let ending = outcome.early_end().map(|end| format!("the program {end}"));
        let troubles = ending.into_iter().chain(run.refusals);
        Ok(troubles.map(|trouble| format!("{what} may be missing: {trouble}")).collect())
    }

    /// Records the timeline, and meanwhile samples the GPUs and answers the runtime.
    fn first_run(
        &mut self,
        session: &Session,
        console: Console,
        order: ProfileOrder,
        names: Option<NameTest<'_>>,
    ) -> Result<Finished, ProfileError> {
        let recording = session.recording();
        let directory = recording.directory();
        let is_sampled = self.machine.check_can_count(&self.cupti).is_ok();
        if let Some(attachment) = self.job.attachment {
            return self.attached_run(session, attachment, is_sampled);
        }
        let record = |socket: &Path| {
            let socket = Some(socket.as_os_str().as_bytes().into());
            let order = ProfileOrder { socket, is_sampled, ..order };
            order.write(recording).map_err(ProfileError::writing(directory))?;
            record_timeline(session, self.startup(console))
        };
        let cupti = &self.cupti;
        let (ended, losses) = std::thread::scope(|scope| {
            let start = |gpu| {
                let (questions, asked) = mpsc::channel();
                let station = scope.spawn(move || Station::serve(cupti, gpu, recording, asked));
                ((gpu.uuid, questions), station)
            };
            let gpus = self.machine.gpus.iter().filter(|_| is_sampled);
            let (desks, stations): (BTreeMap<_, _>, Vec<_>) = gpus.map(start).unzip();
            let take = move |asked: Asked| match asked.question.wish {
                Wish::Count => asked.answer(may_count(&asked, names)),
                _ => drop(desks.get(&asked.question.gpu).map(|desk| desk.send(asked))),
            };
            let ended = questions::taking(take, record);
            (ended, Vec::from_iter(stations.into_iter().flat_map(|station| station.join())))
        });
        let ended = ended.map_err(SessionError::Scratch)??;
        let mut run = self.read_timed(directory, ended.outcome.pid)?;
        for losses in losses {
            let (overflow, refusal) =
                losses.map_or_else(|it| (None, Some(it)), |it| (it.overflow, it.refusal));
            run.warnings.extend(overflow);
            run.unsampled = run.unsampled.or(refusal.as_ref().map(explain));
        }
        Ok(finished(run, ended))
    }

    /// The runtime of a process that was running only traces, and so has no questions.
    fn attached_run(
        &mut self,
        session: &Session,
        attachment: &Attachment,
        is_sampled: bool,
    ) -> Result<Finished, ProfileError> {
        let recording = session.recording();
        let gpus = if is_sampled { &self.machine.gpus[..] } else { &[] };
        let asker = (attachment.pid(), Wish::SampleKernel);
        let fill = || attachment.fill(session, Some(&stack_sampling()));
        let (filled, unsampled) = watching::sampling((&self.cupti, gpus), asker, recording, fill);
        let (ended, missing) = filled?;
        let mut run = self.read_timed(recording.directory(), attachment.pid())?;
        run.warnings.extend(unsampled.into_iter().chain(missing));
        Ok(finished(run, ended))
    }

    /// Finds the kinds that wait, among the `wanted` launches that ran beside others.
    fn try_alone(
        &mut self,
        timed: &Run,
        wanted: &[bool],
        order: &ProfileOrder,
    ) -> Result<Option<Finished>, ProfileError> {
        let overlapping = waiting::overlapping(timed).into_iter().zip(wanted);
        let suspects =
            Vec::from_iter(overlapping.map(|(overlaps, &is_wanted)| overlaps && is_wanted));
        if !suspects.contains(&true) {
            return Ok(None);
        }
        (self.job.progress)(Step::Note(
            "kernels ran side by side, so one more run finds those that wait for each other",
        ));
        self.rerun(&ProfileOrder {
            is_trial: true,
            listed: list(timed, &suspects),
            ..order.clone()
        })
        .map(Some)
    }

    /// Runs one pass, and again for as long as that finds another way to get through it.
    fn count_what_can_be(
        &mut self,
        timed: &Run,
        wanted: &[bool],
        mut order: ProfileOrder,
    ) -> Result<Finished, ProfileError> {
        loop {
            let waiting = self.waiting.get_or_insert_default();
            let wanted = timed.launches.iter().zip(wanted);
            let wanted =
                wanted.map(|(launch, &is_wanted)| is_wanted && !waiting.contains(&launch.kind));
            order.listed = list(timed, &Vec::from_iter(wanted));
            let known = waiting.clone();
            let mut finished = self.rerun(&order)?;
            let run = &mut finished.run;
            self.waiting = Some(&known | &run.waiting);
            let news = match run.busy.is_some() && run.threads.len() > 1 {
                _ if finished.outcome.interrupted => None,
                _ if run.has_stalled && !run.waiting.is_subset(&known) => Some(
                    "a counted kernel waited for other work, so that run was ended; this pass runs \
                     again, and leaves the kernel alone",
                ),
                true if order.pace != Pace::TakingTurns => {
                    self.order.pace = Pace::TakingTurns;
                    order.pace = Pace::TakingTurns;
                    Some(
                        "processes share a GPU, so they take turns at its counters; this pass runs again",
                    )
                }
                _ => None,
            };
            let Some(news) = news else {
                run.launches.iter_mut().for_each(|it| it.waits |= known.contains(&it.kind));
                return Ok(finished);
            };
            (self.job.progress)(Step::Note(news));
        }
    }

    fn rerun(&mut self, order: &ProfileOrder) -> Result<Finished, ProfileError> {
        self.rerun_with(order, self.cupti.path().into())
    }

    fn rerun_with(
        &mut self,
        order: &ProfileOrder,
        cupti: PathBuf,
    ) -> Result<Finished, ProfileError> {
        let directory = RawDirectory::temporary().map_err(SessionError::Scratch)?;
        let session = Session::new(directory, Hooks { load_in_kokkos: true, ..Hooks::default() })?;
        // Markers then only tell where launches are, and leave no records.
        session.recording().set_suspended(true);
        order.write(session.recording()).map_err(SessionError::Scratch)?;
        let startup =
            Startup { cuda: Cuda::Followed(Some(cupti)), ..self.startup(Console::Hidden) };
        let ended = session.run(startup, Observers::default())?;
        let (run, _) = self.read(session.recording().directory(), ended.outcome.pid)?;
        Ok(finished(run, ended))
    }
}

fn may_count(Asked { question, .. }: &Asked, names: Option<NameTest<'_>>) -> bool {
    let [label, symbol] = [&question.label, &question.symbol].map(|it| String::from_utf8_lossy(it));
    !gable_model::is_communication(&symbol)
        && names.is_none_or(|names| names(&shown_name(&label, &symbol)))
}

fn finished(run: Run, ended: Ended) -> Finished {
    Finished { run, outcome: ended.outcome, failed_output: ended.failed_output() }
}

impl CounterBackend for NvidiaBackend<'_> {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            tool: "CUPTI",
            toolkit: "CUDA",
            has_more_registers: false,
            pairs_other_shapes: false,
            times_while_counting: false,
        }
    }

    fn details(&self) -> Vec<(String, String)> {
        let (major, minor) = self.machine.cuda_version;
        vec![("driver_cuda_version".into(), format!("{major}.{minor}"))]
    }

    fn gpus(&self) -> Vec<NumberedGpu> {
        let gpus = self.machine.gpus.iter();
        gpus.map(|gpu| NumberedGpu { number: gpu.ordinal, device: gpu.device.clone() }).collect()
    }

    fn likely_gpu(&self) -> Result<NumberedGpu, ProfileError> {
        let number = self.job.request.selection.gpu().unwrap_or(0);
        self.gpus().into_iter().find(|gpu| gpu.number == number).ok_or(ProfileError::HiddenDevice)
    }

    fn why_no_kernel(&self) -> &'static str {
        match self.cuda.cupti {
            _ if self.job.attachment.is_some() => "the process launched no kernel meanwhile",
            Some(_) => "the program started CUDA but launched no kernel",
            None => {
                "the program launched no kernel: it never started CUDA, or did so in a process that \
                 does not inherit its environment, as under sudo, ssh or docker"
            }
        }
    }

    fn plan(&mut self, gpu: &NumberedGpu, counters: &Counters) -> Result<Planned, ProfileError> {
        // The driver serves one CUPTI in a process, so the program's own cannot plan after sampling.
        let planned = || {
            self.machine.check_can_count(&self.cupti)?;
            let chip = self.cupti.chip_name(gpu.number)?;
            Ok::<_, NvidiaError>((plan::cached(&self.cupti, &chip, counters)?, chip))
        };
        let (mut plan, chip) = planned().map_err(ProfileError::backend)?;
        // CUPTI puts that pass last in a schedule of several, and a stall is found soonest before it.
        plan.passes.sort_by_key(|pass| plan::is_instrumented(pass));
        self.order.chip = chip.to_string_lossy().into_owned();
        self.order.cuda_major = self.cupti.cuda_major();
        if self.cuda.ended_abruptly {
            self.order.pace = Pace::EachLaunch;
        }
        let lacking = (!plan.unavailable.is_empty())
            .then(|| format!("{} cannot count {}", self.order.chip, plan.unavailable.join(", ")));
        let matrix_activity =
            plan.passes.iter().flatten().find(|name| plan::is_tensor_activity(name)).cloned();
        Ok(Planned { plan, matrix_activity, caveats: Vec::from_iter(lacking) })
    }

    fn hooks(&self) -> Hooks {
        match self.job.attachment {
            Some(_) => Attachment::hooks(),
            None => Hooks { more: vec![(TRACE_SETTING, String::new())], ..Hooks::all() },
        }
    }

    fn time(&mut self, session: &Session, console: Console) -> Result<Finished, ProfileError> {
        // Any CUPTI that the program brings can take times, whichever one the plan was made with.
        self.first_run(session, console, ProfileOrder { cuda_major: 0, ..self.order.clone() }, None)
    }

    fn read_timed(&mut self, timeline: &Path, root_pid: u32) -> Result<Run, ProfileError> {
        let (run, cuda) = self.read(timeline, root_pid)?;
        self.cuda = cuda;
        Ok(run)
    }

    fn count(
        &mut self,
        timed: &Run,
        wanted: &[bool],
        counters: &[String],
    ) -> Result<Finished, ProfileError> {
        let counted = timed.launches.iter().zip(wanted).filter(|(_, is_wanted)| **is_wanted);
        let longest_ns = counted.filter_map(|(launch, _)| launch.duration_ns()).max().unwrap_or(0);
        let order = ProfileOrder {
            passes: vec![counters.to_vec()],
            patience_ms: waiting::patience_ms(timed),
            stall_ms: waiting::stall_ms(longest_ns, plan::is_instrumented(counters)),
            ..self.order.clone()
        };
        if self.waiting.is_none()
            && let Some(trial) = self.try_alone(timed, wanted, &order)?
        {
            if trial.outcome.early_end().is_some() {
                return Ok(trial);
            }
            self.waiting = Some(trial.run.waiting);
        }
        self.count_what_can_be(timed, wanted, order)
    }

    fn multiplex(
        &mut self,
        session: &Session,
        console: Console,
        planned: &Planned,
        names: Option<NameTest<'_>>,
    ) -> Result<Finished, ProfileError> {
        let selection = &self.job.request.selection;
        let ends = |ranges: &Ranges| ranges.0.iter().map(|it| [*it.start(), *it.end()]).collect();
        let chosen_gpu = self.machine.gpus.iter().find(|gpu| Some(gpu.ordinal) == selection.gpu());
        let rotation = Rotation {
            budget_ms: (!self.job.request.is_thorough).then_some(BUDGET_MS),
            dispatches: ends(&selection.filter.dispatches),
            iterations: ends(&selection.filter.iterations),
            gpu: chosen_gpu.map(|gpu| gpu.uuid),
            common_passes: planned.plan.passes.len() as u32,
            matrix_activity: planned.matrix_activity.clone().unwrap_or_default(),
        };
        let order = ProfileOrder {
            passes: [&planned.plan.passes[..], &planned.plan.matrix_passes].concat(),
            rotation: Some(rotation),
            patience_ms: ROTATION_PATIENCE_MS,
            stall_ms: waiting::stall_ms(0, true),
            code: match self.job.request.pc_sampling {
                _ if !self.samples_code() => CodeTask::None,
                PcSampling::Asked(_) => CodeTask::Sample,
                _ => CodeTask::SampleBriefly,
            },
            ..self.order.clone()
        };
        self.first_run(session, console, order, names)
    }

    fn code_runs(&self) -> usize {
        if self.samples_code() { 2 } else { 0 }
    }

    fn code(&mut self, timed: &Run) -> Result<(SampledCode, Vec<Warning>), ProfileError> {
        let keeps_source = !self.job.request.omits_source;
        let mut troubles = Vec::new();
        if self.job.request.multiplexing.is_none() {
            troubles = self.code_run(timed, CodeTask::SampleAll, "PC samples")?;
            // Whether added code lets kernels wait for each other is not known.
            let may_wait = timed.launches.iter().any(|launch| launch.waits)
                || self.waiting.as_ref().is_some_and(|kinds| !kinds.is_empty());
            if troubles.is_empty() && !may_wait && self.findings.has_lines() {
                troubles = self.code_run(timed, CodeTask::Count, "counts of instructions")?;
            }
        }
        let (code, mut warnings) = self.findings.code(&timed.launches, self.start, keeps_source);
        warnings.extend(troubles.into_iter().map(|it| Warning::new(WarningKind::MissingData, it)));
        Ok((code, warnings))
    }
}

/// Tells a rerun where the `wanted` launches will come. Its threads do not know which they are, so
/// each counts the places that are wanted of any.
fn list(timed: &Run, wanted: &[bool]) -> Vec<ListedLaunches> {
    let mut kinds: BTreeMap<u64, BTreeSet<u64>> = BTreeMap::new();
    for ((.., kind), positions) in pairing::positions(timed, |launch| launch.kind) {
        for (place, _) in (0..).zip(positions).filter(|&(_, position)| wanted[position]) {
            kinds.entry(kind).or_default().insert(place);
        }
    }
    let listed = kinds.into_iter().map(|(kind, places)| {
        let places = Vec::from_iter(places);
        let stretches = places.chunk_by(|before, after| before + 1 == *after);
        ListedLaunches { kind, places: stretches.map(|it| [it[0], it[it.len() - 1]]).collect() }
    });
    listed.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_has_the_places_that_any_thread_needs() {
        let wanted = Vec::from_iter((0..8).map(|position| [0, 4, 6].contains(&position)));
        let listed = list(&pairing::tests::run("11211,111", true), &wanted);
        assert_eq!(listed, [ListedLaunches { kind: b'1'.into(), places: vec![[0, 1], [3, 3]] }]);
    }
}
