//! Runs the program once for times, which counters would distort, and then once for each pass.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use gable_formats::manifest::{Pass, TIMELINE_DIRECTORY};

use super::backend::{CounterBackend, Finished, NumberedGpu, Planned};
use super::error::ProfileError;
use super::files::is_workload_file;
use super::first_run::{self, FirstRun};
use super::identity::{Identity, modified};
use super::job::{Collected, Job, Step};
use super::ledger::{Ledger, Progress, choose};
use super::request::Plan;
use super::store::{self, State};
use super::tables;
use crate::launch::Outcome;
use crate::session::Console;

/// Between passes the table is merged again, unless that would take over a tenth of the time.
const WORK_PER_MERGE: u32 = 10;
const NEGLIGIBLE: Duration = Duration::from_millis(200);

const GO_ON: &str = "`gable profile --resume`, with the same flags and command, goes on from there";
const OTHER_PLAN: &str = "it has another plan, with other counters in its passes";
const OTHER_GPU: &str = "it was begun on another GPU";
const PROGRAM_CHANGED: &str = "the program's file changed before the profile was resumed, so its \
    passes may be of different kernels";

/// Why passes are missing, as a warning.
struct Shortfall(String);

struct Passes<'a> {
    backend: &'a mut dyn CounterBackend,
    job: &'a Job<'a>,
    ledger: Ledger,
    root_pid: u32,
    /// How many runs are planned so far.
    runs: usize,
    /// Set by a pass that gave nothing, after which the others still run.
    shortfall: Option<Shortfall>,
    next_merge: Instant,
}

pub(super) fn run(
    backend: &mut dyn CounterBackend,
    job: &Job<'_>,
) -> Result<Collected, ProfileError> {
    let saved = if job.request.resume { store::read_state(job)? } else { None };
    let ledger = match saved {
        Some(state @ State { root_pid: Some(pid), .. }) => resume(backend, job, state, pid)?,
        None if job.request.resume && holds_profile(job) => return already_complete(backend, job),
        _ => begin(backend, job)?,
    };
    let root_pid = ledger.outcome.pid;
    let next_merge = Instant::now();
    let mut passes =
        Passes { backend, job, ledger, root_pid, runs: 1, shortfall: None, next_merge };
    let shortfall = match passes.ledger.outcome.early_end() {
        Some(end) => Some(Shortfall(format!(
            "the program {end}, so only the times of that run were recorded"
        ))),
        None => passes.count()?.or(passes.shortfall.take()),
    };
    if shortfall.is_none() && passes.backend.code_runs() > 0 {
        passes.publish_so_far("the runs for PC samples")?;
        store::save_code(job, passes.backend, &mut passes.ledger)?;
    }
    let Passes { backend, ledger, .. } = passes;
    store::publish(job, backend, &ledger, shortfall.as_ref().map(|it| &*it.0))?;
    if shortfall.is_none() {
        store::tidy(job, &ledger)?;
    }
    Ok(Collected::Workload { outcome: ledger.outcome, gpu: ledger.gpu.number, mpi: None })
}

fn begin(backend: &mut dyn CounterBackend, job: &Job<'_>) -> Result<Ledger, ProfileError> {
    let mut named = Ok(());
    let expected = backend.likely_gpu().and_then(|gpu| {
        let counters = (job.counters)(&gpu.device.arch).map_err(ProfileError::Backend)?;
        backend.plan(&gpu, &counters).inspect(|planned| named = counters.check(&planned.plan))
    });
    named.map_err(ProfileError::backend)?;
    (job.progress)(Step::Note(&runs_to_come(
        expected.ok().map(|planned| planned.plan),
        backend.code_runs(),
    )));
    (job.progress)(Step::Times);
    let FirstRun { run, outcome, timeline, .. } =
        first_run::record(backend, job, |backend, session| backend.time(session, Console::Shown))?;
    let choices = choose(&job.request.selection, &run, outcome)?;
    let ledger = Ledger::new(backend, job, run, outcome, choices)?;
    store::begin(job, backend, &ledger, timeline)?;
    store::save_state(job, &ledger, outcome.early_end().is_none().then_some(outcome.pid))?;
    Ok(ledger)
}

/// How often the program will run, by the plan for the GPU that it is likely to use.
fn runs_to_come(plan: Option<Plan>, code_runs: usize) -> String {
    let for_code = match code_runs {
        0 => "",
        1 => "; one more run takes PC samples",
        _ => "; up to two more sample and count its instructions",
    };
    let each = "once for times, and once for each pass of counters";
    let Some(Plan { passes, matrix_passes, .. }) = plan else {
        return format!("the program will run {each} that its GPU can give{for_code}");
    };
    if passes.is_empty() {
        return format!("the program will run once for times{for_code}");
    }
    let runs = 1 + passes.len();
    let more = match matrix_passes.len() {
        0 => String::new(),
        more => format!(", or {} if it uses tensor cores", runs + more),
    };
    format!("the program will run {runs} times{more}: {each}{for_code}")
}

fn cannot_resume(job: &Job<'_>, reason: impl Into<String>) -> ProfileError {
    ProfileError::CannotResume(job.directory.into(), reason.into())
}

fn resume(
    backend: &mut dyn CounterBackend,
    job: &Job<'_>,
    state: State<Progress>,
    root_pid: u32,
) -> Result<Ledger, ProfileError> {
    let timed = backend.read_timed(&job.directory.join(TIMELINE_DIRECTORY), root_pid);
    let timed = timed.map_err(|error| cannot_resume(job, error.to_string()))?;
    if timed.launches.len() != state.progress.gaps.len()
        || timed.launches.len() != state.progress.matrix_use.len()
    {
        return Err(cannot_resume(job, "the records of its first run have changed"));
    }
    let outcome = Outcome::success(root_pid, Duration::ZERO);
    let ledger = choose(&job.request.selection, &timed, outcome)
        .and_then(|choices| Ledger::new(backend, job, timed, outcome, choices));
    let mut ledger = ledger.map_err(|_| cannot_resume(job, OTHER_GPU))?;
    let saved = Identity::new(job.program, job.request).recognise(job.directory);
    if saved.is_ok_and(|saved| saved.device != ledger.gpu.device) {
        return Err(cannot_resume(job, OTHER_GPU));
    }
    ledger.progress = state.progress;
    if state.program_modified != modified(job.program.path()) {
        ledger.warn(PROGRAM_CHANGED.into());
    }
    (job.progress)(Step::Resuming(ledger.progress.runs.len()));
    Ok(ledger)
}

fn holds_profile(job: &Job<'_>) -> bool {
    let mut entries = job.directory.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_str().is_some_and(is_workload_file))
}

fn plan(
    backend: &mut dyn CounterBackend,
    job: &Job<'_>,
    gpu: &NumberedGpu,
) -> Result<Planned, ProfileError> {
    backend.plan(gpu, &(job.counters)(&gpu.device.arch).map_err(ProfileError::Backend)?)
}

/// Lets a job that is started again after its end succeed.
fn already_complete(
    backend: &mut dyn CounterBackend,
    job: &Job<'_>,
) -> Result<Collected, ProfileError> {
    let saved = Identity::new(job.program, job.request).recognise(job.directory);
    let saved = saved.map_err(|reason| cannot_resume(job, reason))?;
    if saved.passes.first().is_some_and(|first| !first.counters.is_empty()) {
        return Err(cannot_resume(job, "it is a profile of one run"));
    }
    let gpus = backend.gpus();
    let gpu = match gpus.iter().find(|gpu| gpu.device == saved.device) {
        Some(gpu) => gpu.clone(),
        // Only a run would tell which GPUs this machine has.
        None if gpus.is_empty() => NumberedGpu { number: 0, device: saved.device },
        None => return Err(cannot_resume(job, OTHER_GPU)),
    };
    let counted = BTreeSet::from_iter(saved.passes.iter().flat_map(|pass| &pass.counters));
    if let (false, Ok(Planned { plan, .. })) = (counted.is_empty(), plan(backend, job, &gpu)) {
        let mut planned = BTreeSet::from_iter(plan.passes.iter().flatten());
        planned.extend(plan.matrix_passes.iter().flatten().filter(|it| counted.contains(it)));
        if planned != counted {
            return Err(cannot_resume(job, OTHER_PLAN));
        }
    }
    (job.progress)(Step::AlreadyComplete);
    Ok(Collected::Workload {
        outcome: Outcome::success(0, Duration::ZERO),
        gpu: gpu.number,
        mpi: None,
    })
}

impl Passes<'_> {
    /// Runs the passes that are still missing, and says why if it stops before their end.
    fn count(&mut self) -> Result<Option<Shortfall>, ProfileError> {
        let wanted = self.ledger.wanted();
        if !wanted.contains(&true) {
            return Ok(None);
        }
        let is_begun = !self.ledger.progress.done.is_empty();
        let planned = match plan(self.backend, self.job, &self.ledger.gpu) {
            Ok(planned) => planned,
            // The profile must not lose the passes that it has.
            Err(error) if is_begun => return Err(error),
            Err(error) => return Ok(Some(Shortfall(format!("only times were recorded: {error}")))),
        };
        let all = [&planned.plan.passes[..], &planned.plan.matrix_passes].concat();
        if is_begun && all != self.ledger.progress.plan {
            return Err(cannot_resume(self.job, OTHER_PLAN));
        }
        self.ledger.progress.plan = all;
        planned.caveats.iter().for_each(|caveat| self.ledger.warn(caveat.clone()));

        let common = planned.plan.passes.len();
        self.runs += common;
        for pass in 0..common {
            if let Some(stop) = self.pass(&planned, pass, &wanted)? {
                return Ok(Some(stop));
            }
        }
        if self.shortfall.is_some() && self.ledger.progress.matrix_use.iter().all(Option::is_none) {
            // The pass that tells which launches need the others may be the one that is missing.
            return Ok(None);
        }
        let wanted =
            Vec::from_iter(self.ledger.progress.matrix_use.iter().map(|it| *it == Some(true)));
        if wanted.contains(&true) && !planned.plan.matrix_passes.is_empty() {
            (self.job.progress)(Step::Note(
                "kernels use tensor cores, whose operations take more passes",
            ));
            self.runs += planned.plan.matrix_passes.len();
        }
        for pass in common..self.ledger.progress.plan.len() {
            if let Some(stop) = self.pass(&planned, pass, &wanted)? {
                return Ok(Some(stop));
            }
        }
        Ok(None)
    }

    /// Adds the pass at this place in the plan, unless it is done. It reruns the program if any
    /// launch is `wanted`.
    fn pass(
        &mut self,
        planned: &Planned,
        pass: usize,
        wanted: &[bool],
    ) -> Result<Option<Shortfall>, ProfileError> {
        if self.ledger.progress.done.contains(&pass) {
            return Ok(None);
        }
        let counters = self.ledger.progress.plan[pass].clone();
        let columns = self.backend.columns(&counters);
        let mut values = vec![None; wanted.len()];
        if wanted.contains(&true) {
            let number = pass + 2;
            let place = format!("pass {number} of {}", self.runs);
            self.publish_so_far(&place)?;
            (self.job.progress)(Step::Pass { number, of: self.runs, counters: counters.len() });
            let finished = match self.backend.count(&self.ledger.timed, wanted, &counters) {
                Err(error @ (ProfileError::Unreadable(..) | ProfileError::Stalled(_))) => {
                    return Ok(Some(self.stopped(&error.to_string())));
                }
                finished => finished?,
            };
            let Finished { run, outcome, failed_output } = finished;
            failed_output.inspect(|output| (self.job.progress)(Step::FailedOutput(output)));
            self.ledger.outcome = outcome;
            if let Some(end) = outcome.early_end() {
                return Ok(Some(self.stopped(&format!("the program {end} in {place}"))));
            } else if let Some(refusal) = run.refusal() {
                if self.ledger.progress.done.is_empty() && !run.has_own_refusal {
                    return Ok(Some(Shortfall(format!("only times were recorded: {refusal}"))));
                }
                self.shortfall.get_or_insert(Shortfall(format!(
                    "{place} counted nothing: {refusal}; {GO_ON}"
                )));
                return Ok(None);
            } else if run.launches.is_empty() {
                return Ok(Some(
                    self.stopped(&format!("the program launched no kernel in {place}")),
                ));
            }
            values = self.ledger.values_from(&run, wanted);
            let seconds = outcome.elapsed.as_secs_f64();
            self.ledger.progress.runs.push(Pass { counters, seconds });
        }
        if pass < planned.plan.passes.len() {
            self.ledger.note_matrix_use(planned.matrix_activity.as_ref(), &columns, &values);
        } else {
            self.ledger.fill_idle(columns.len(), &mut values);
        }
        tables::write_pass(&mut self.ledger, self.job.directory, pass, &columns, &values)
            .map_err(ProfileError::writing(self.job.directory))?;
        store::save_state(self.job, &self.ledger, Some(self.root_pid)).map(|()| None)
    }

    fn stopped(&self, cause: &str) -> Shortfall {
        let kept = format!(
            "{} of {} passes of counters",
            self.ledger.progress.runs.len() - 1,
            self.runs - 1
        );
        Shortfall(format!("{cause}; the times and {kept} are kept, and {GO_ON}"))
    }

    /// Leaves a profile that can be read even if gable is killed.
    fn publish_so_far(&mut self, place: &str) -> Result<(), ProfileError> {
        let Shortfall(status) =
            self.stopped(&format!("the profile is unfinished, as it was stopped in {place}"));
        let started = Instant::now();
        if started < self.next_merge && !self.ledger.progress.done.is_empty() {
            return store::publish_passes(self.job, &self.ledger, &status);
        }
        store::publish(self.job, self.backend, &self.ledger, Some(&status))?;
        self.next_merge = started + started.elapsed().saturating_sub(NEGLIGIBLE) * WORK_PER_MERGE;
        Ok(())
    }
}
