//! Runs the program once for times, which counters would distort, and then once for each pass.

use std::time::{Duration, Instant};

use gable_cupti::Cupti;
use gable_wire::records::{Pace, ProfileOrder};

use super::profile::{Profile, choose};
use super::profiler::{Planned, blame};
use super::runner::{Finished, Runner};
use super::unfinished::{self, Unfinished};
use super::{NvidiaError, Profiled, Profiler, Step, join, workload};
use crate::launch::Outcome;
use crate::profile::{PROGRAM_CHANGED, is_workload_file};

/// Between passes the workload is written again, unless that would take over a tenth of the time.
const WORK_PER_WRITE: u32 = 10;
const NEGLIGIBLE: Duration = Duration::from_millis(200);

const GO_ON: &str = "`gable profile --resume`, with the same flags and command, goes on from there";

/// Why passes are missing, as a warning.
struct Shortfall(String);

struct Replay<'a, 'p> {
    profiler: &'a Profiler<'a>,
    runner: &'a mut Runner<'p>,
    profile: Profile,
    saved: Unfinished,
    /// Set by a pass that gave nothing, after which the others still run.
    shortfall: Option<Shortfall>,
    next_write: Instant,
}

pub(super) fn run(
    profiler: &Profiler<'_>,
    runner: &mut Runner<'_>,
    cupti: &Cupti,
) -> Result<Profiled, NvidiaError> {
    let Profiler { request, directory, .. } = *profiler;
    let mut resumed = None;
    if request.resume {
        match Unfinished::open(directory, &profiler.identity())? {
            Some(saved) => resumed = resume(profiler, saved)?,
            None if holds_workload(profiler) => return already_complete(profiler),
            None => {}
        }
    }
    let (profile, saved) = resumed.map_or_else(|| begin(profiler, runner, cupti), Ok)?;
    if let Some(end) = profile.outcome.early_end() {
        let status = format!("the program {end}, so only the times of that run were recorded");
        return profiler.conclude(&profile, Some(&status));
    }

    let shortfall = None;
    let next_write = Instant::now();
    let mut replay = Replay { profiler, runner, profile, saved, shortfall, next_write };
    let shortfall = replay.count(cupti)?.or(replay.shortfall);
    let profiled = profiler.conclude(&replay.profile, shortfall.as_ref().map(|it| &*it.0))?;
    if shortfall.is_none() {
        unfinished::remove(directory).map_err(|error| profiler.unwritable(error))?;
    }
    Ok(profiled)
}

fn begin(
    profiler: &Profiler<'_>,
    runner: &mut Runner<'_>,
    cupti: &Cupti,
) -> Result<(Profile, Unfinished), NvidiaError> {
    let Finished { run, outcome, raw, .. } = profiler.time(runner, cupti)?;
    let choices = choose(&profiler.request.selection, &profiler.machine.gpus, &run);
    let choices = choices.map_err(|error| blame(error, outcome))?;
    let profile = profiler.profile((run, outcome), choices)?;
    profiler.clear()?;
    let mut saved =
        Unfinished::new(profiler.directory, profiler.identity(), profiler.program.path());
    let kept = match outcome.early_end() {
        None => saved.add(&[], raw.path(), outcome),
        Some(_) => saved.save(),
    };
    kept.map_err(|error| profiler.unwritable(error))?;
    Ok((profile, saved))
}

/// `None` if not even the run for times was finished.
fn resume(
    profiler: &Profiler<'_>,
    saved: Unfinished,
) -> Result<Option<(Profile, Unfinished)>, NvidiaError> {
    let Some((run, outcome)) = saved.load(&[])? else { return Ok(None) };
    let refuse = |reason: &str| NvidiaError::CannotResume(profiler.directory.into(), reason.into());
    if run.launches.is_empty() {
        return Err(refuse("the records of its first run are gone"));
    }
    let profile = choose(&profiler.request.selection, &profiler.machine.gpus, &run)
        .and_then(|choices| profiler.profile((run, outcome), choices));
    let mut profile = profile.map_err(|_| refuse("it was begun on another GPU"))?;
    if saved.program_has_changed(profiler.program.path()) {
        profile.warn(PROGRAM_CHANGED.into());
    }
    (profiler.progress)(Step::Resuming(1 + saved.passes().count()));
    Ok(Some((profile, saved)))
}

fn holds_workload(profiler: &Profiler<'_>) -> bool {
    let mut entries = profiler.directory.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_str().is_some_and(is_workload_file))
}

/// Lets a job that is started again after its end succeed.
fn already_complete(profiler: &Profiler<'_>) -> Result<Profiled, NvidiaError> {
    let refuse = |reason: String| NvidiaError::CannotResume(profiler.directory.into(), reason);
    let device = profiler.identity().recognise(profiler.directory).map_err(refuse)?.device;
    let gpu = profiler.machine.gpus.iter().find(|gpu| gpu.device == device);
    let gpu = gpu.ok_or_else(|| refuse("it was begun on another GPU".into()))?.ordinal;
    (profiler.progress)(Step::AlreadyComplete);
    Ok(Profiled { outcome: Outcome::success(0, Duration::ZERO), gpu, mpi: None })
}

impl Replay<'_, '_> {
    /// Runs the passes that are still missing, and says why if it stops before their end.
    fn count(&mut self, fallback: &Cupti) -> Result<Option<Shortfall>, NvidiaError> {
        let wanted = self.profile.wanted();
        if !wanted.contains(&true) {
            return Ok(None);
        }
        // The program's own CUPTI is best, unless it is too old to see this driver's launches.
        let own = self.profile.timed.cupti.as_deref().and_then(|path| Cupti::open(path).ok());
        let own = own.filter(|own| own.cuda_major() >= fallback.cuda_major());
        let cupti = own.as_ref().unwrap_or(fallback);
        let mut planned = match self.profiler.plan(cupti, &self.profile.gpus[0]) {
            Ok(planned) => planned,
            // The workload must not lose the passes that it has.
            Err(error) if self.saved.passes().next().is_some() => return Err(error),
            Err(error) => return Ok(Some(Shortfall(format!("only times were recorded: {error}")))),
        };
        planned.warn_of_unavailable(&mut self.profile);
        if self.profile.timed.ended_abruptly {
            planned.order.pace = Pace::EachLaunch;
        }
        self.run_plan(cupti, planned, &wanted)
    }

    fn run_plan(
        &mut self,
        cupti: &Cupti,
        Planned { plan, mut order }: Planned,
        wanted: &[bool],
    ) -> Result<Option<Shortfall>, NvidiaError> {
        let is_planned = |pass| plan.passes.contains(pass) || plan.matrix_passes.contains(pass);
        if !self.saved.passes().all(is_planned) {
            let reason = "it has another plan, with other counters in its passes".into();
            return Err(NvidiaError::CannotResume(self.profiler.directory.into(), reason));
        }
        let mut of = 1 + plan.passes.len();
        order.listed = join::list(&self.profile.timed, |position| wanted[position]);
        for (number, counters) in (2..).zip(&plan.passes) {
            order.passes = vec![counters.clone()];
            if let Some(stop) = self.pass(cupti, &mut order, wanted, [number, of], false)? {
                return Ok(Some(stop));
            }
        }

        let wanted = Vec::from_iter(self.profile.tensor_use().iter().map(|it| *it == Some(true)));
        if plan.matrix_passes.is_empty() || !wanted.contains(&true) {
            plan.matrix_passes.iter().for_each(|counters| self.profile.begin_matrix_pass(counters));
            return Ok(None);
        }
        (self.profiler.progress)(Step::Note(
            "kernels use tensor cores, whose operations take more passes",
        ));
        order.listed = join::list(&self.profile.timed, |position| wanted[position]);
        let first = of + 1;
        of += plan.matrix_passes.len();
        for (number, counters) in (first..).zip(&plan.matrix_passes) {
            order.passes = vec![counters.clone()];
            if let Some(stop) = self.pass(cupti, &mut order, &wanted, [number, of], true)? {
                return Ok(Some(stop));
            }
        }
        Ok(None)
    }

    /// Adds the one pass of `order`, from what is saved or from a rerun.
    fn pass(
        &mut self,
        cupti: &Cupti,
        order: &mut ProfileOrder,
        wanted: &[bool],
        [number, of]: [usize; 2],
        is_matrix: bool,
    ) -> Result<Option<Shortfall>, NvidiaError> {
        let counters = &order.passes[0].clone();
        let (run, outcome) = if let Some(saved) = self.saved.load(counters)? {
            saved
        } else {
            self.write_so_far(number, of)?;
            (self.profiler.progress)(Step::Pass { number, of, counters: counters.len() });
            let Finished { run, outcome, raw, .. } = self.rerun(cupti, order)?;
            self.profile.outcome = outcome;
            if let Some(end) = outcome.early_end() {
                let kept = "the passes before it are kept";
                let text =
                    format!("the program {end} in pass {number} of {of}; {kept}, and {GO_ON}");
                return Ok(Some(Shortfall(text)));
            }
            if let Some(failure) = run.failures.first().filter(|_| !run.counted_any()) {
                if self.profile.passes.is_empty() {
                    return Ok(Some(Shortfall(format!("only times were recorded: {failure}"))));
                }
                let text = format!("pass {number} of {of} counted nothing: {failure}; {GO_ON}");
                self.shortfall.get_or_insert(Shortfall(text));
                return Ok(None);
            }
            let kept = self.saved.add(counters, raw.path(), outcome);
            kept.map_err(|error| self.profiler.unwritable(error))?;
            (run, outcome)
        };
        if is_matrix {
            self.profile.begin_matrix_pass(counters);
        } else {
            self.profile.begin_pass(counters);
        }
        self.profile.add_rerun(wanted, &run, outcome.elapsed.as_secs_f64());
        Ok(None)
    }

    fn rerun(&mut self, cupti: &Cupti, order: &mut ProfileOrder) -> Result<Finished, NvidiaError> {
        let mut finished = self.runner.run(order, cupti.path(), None)?;
        if finished.run.busy.is_some()
            && finished.run.threads.len() > 1
            && !finished.outcome.interrupted
            && std::mem::replace(&mut order.pace, Pace::TakingTurns) != Pace::TakingTurns
        {
            (self.profiler.progress)(Step::Note(
                "processes share a GPU, so they take turns at its counters",
            ));
            finished = self.runner.run(order, cupti.path(), None)?;
        }
        if let Some(output) = &finished.failed_output {
            (self.profiler.progress)(Step::FailedOutput(output));
        }
        Ok(finished)
    }

    /// Leaves a workload that can be read even if gable is killed.
    fn write_so_far(&mut self, number: usize, of: usize) -> Result<(), NvidiaError> {
        let started = Instant::now();
        if started >= self.next_write {
            let status =
                format!("the profile was stopped before the end of pass {number} of {of}; {GO_ON}");
            workload::write(&self.profile, self.profiler.directory, Some(&status), false)
                .map_err(|error| self.profiler.unwritable(error))?;
            let took = started.elapsed().saturating_sub(NEGLIGIBLE);
            self.next_write = started + took * WORK_PER_WRITE;
        }
        Ok(())
    }
}
