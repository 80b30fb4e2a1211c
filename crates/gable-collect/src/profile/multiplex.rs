//! Runs the program once, with the passes spread over the repeated launches of each kernel.

use std::collections::HashSet;
use std::sync::Arc;

use gable_model::{Warning, WarningCode};

use super::backend::{CounterBackend, NameTest, Planned};
use super::error::ProfileError;
use super::first_run::{self, FirstRun};
use super::gaps::Gap;
use super::job::{Collected, Job, Step};
use super::ledger::{Ledger, choose};
use super::selection::{Choice, Selection};
use super::{estimate, store, tables};
use crate::session::Console;

pub(super) fn run(
    backend: &mut dyn CounterBackend,
    job: &Job<'_>,
) -> Result<Collected, ProfileError> {
    let selection = &job.request.selection;
    // The plan is needed before the program has shown which GPU it uses.
    let expected = backend.likely_gpu()?;
    let counters = (job.counters)(&expected.device.arch).map_err(ProfileError::Backend);
    let planned = counters.and_then(|counters| backend.plan(&expected, &counters));

    let costliest = selection.top.map(|_| costliest(backend, job)).transpose()?;
    let is_named = |name: &str| match &costliest {
        Some(names) => names.contains(name),
        None => selection.filter.names(name),
    };
    let names = (costliest.is_some() || !selection.filter.kernels.is_empty())
        .then_some(&is_named as NameTest);
    let console = if costliest.is_some() { Console::Hidden } else { Console::Inherited };
    (job.progress)(Step::Multiplexing(planned.as_ref().map_or(0, |it| it.plan.passes.len())));
    let FirstRun { mut run, outcome, mpi, timeline } =
        first_run::record(backend, job, |backend, session| match &planned {
            Ok(planned) => backend.multiplex(session, console, planned, names),
            Err(_) => backend.time(session, console),
        })?;

    estimate::fill_times(&mut run.launches);
    let mut choices = choose(&Selection { top: None, ..selection.clone() }, &run, outcome)?;
    for (choice, launch) in choices.iter_mut().zip(&run.launches) {
        if *choice == Choice::Count && costliest.is_some() && !is_named(&launch.name) {
            *choice = Choice::Time;
        }
    }
    let refusal = (!run.counted_any()).then(|| run.refusals.pop_first()).flatten();
    // Counters that were in use are asked for again, so that matters only if launches went without.
    let busy = run.busy.take().filter(|busy| run.refusals.remove(busy));
    let mut ledger = Ledger::new(backend, job, run, outcome, choices)?;
    store::begin(job, backend, &ledger, timeline)?;
    match (planned, refusal) {
        (Err(error), _) => ledger.warn(format!("only times were recorded: {error}")),
        (_, Some(refusal)) => ledger.warn(format!("only times were recorded: {refusal}")),
        (Ok(planned), None) if ledger.gpu.device.arch == expected.device.arch => {
            add_estimates(backend, job, &mut ledger, planned)?;
        }
        _ => ledger.warn(format!(
            "only times were recorded: the passes were planned for GPU {}; pass --device {}",
            expected.number, ledger.gpu.number
        )),
    }
    if let Some(busy) = busy.filter(|_| ledger.progress.gaps.contains(&Some(Gap::Uncounted))) {
        ledger.warn(busy);
    }
    let status = outcome.early_end().map(|end| format!("the program {end}; what it ran is kept"));
    store::publish(job, backend, &ledger, status.as_deref())?;
    store::tidy(job, &ledger)?;
    Ok(Collected::Workload { outcome, gpu: ledger.gpu.number, mpi })
}

/// Only times tell which kernels these are, so they take a run of their own.
fn costliest(
    backend: &mut dyn CounterBackend,
    job: &Job<'_>,
) -> Result<HashSet<Arc<str>>, ProfileError> {
    (job.progress)(Step::Times);
    let FirstRun { run, outcome, .. } =
        first_run::record(backend, job, |backend, session| backend.time(session, Console::Shown))?;
    if outcome.early_end().is_some() {
        return Err(ProfileError::FailedEarly(outcome));
    }
    let choices = choose(&job.request.selection, &run, outcome)?;
    let counted = run.launches.into_iter().zip(choices).filter(|(_, it)| *it == Choice::Count);
    Ok(counted.map(|(launch, _)| launch.name).collect())
}

/// Spreads the counters that the run took over the launches of their kinds.
fn add_estimates(
    backend: &dyn CounterBackend,
    job: &Job<'_>,
    ledger: &mut Ledger,
    planned: Planned,
) -> Result<(), ProfileError> {
    let Planned { plan, matrix_activity, caveats } = planned;
    caveats.into_iter().for_each(|caveat| ledger.warn(caveat));
    let wanted = ledger.wanted();
    let kinds = estimate::kinds(&ledger.timed.launches, |position| wanted[position]);
    let all = [&plan.passes[..], &plan.matrix_passes].concat();
    let mut is_whole = wanted.clone();
    for (pass, counters) in all.iter().enumerate() {
        let columns = backend.columns(counters);
        let mut values = vec![None; wanted.len()];
        for kind in &kinds {
            for (&position, estimate) in
                kind.iter().zip(estimate::values(&ledger.timed.launches, kind, pass))
            {
                values[position] = Some(estimate);
            }
        }
        if pass < plan.passes.len() {
            ledger.note_matrix_use(matrix_activity.as_ref(), &columns, &values);
        } else {
            ledger.fill_idle(columns.len(), &mut values);
        }
        is_whole.iter_mut().zip(&values).for_each(|(is_whole, it)| *is_whole &= it.is_some());
        tables::write_pass(ledger, job.directory, pass, &columns, &values)
            .map_err(ProfileError::writing(job.directory))?;
    }
    let timed_first = usize::from(!ledger.capabilities.times_while_counting);
    for kind in &kinds {
        let needs_all = kind.iter().any(|&at| ledger.progress.matrix_use[at] == Some(true));
        // One more launch may pass before matrix activity is known.
        let needed = timed_first + if needs_all { all.len() + 1 } else { plan.passes.len() };
        let are_unlike = estimate::are_unlike(&ledger.timed.launches, kind);
        for &position in kind {
            ledger.progress.gaps[position] = if is_whole[position] {
                are_unlike.then_some(Gap::Unlike)
            } else if kind.len() < needed {
                Some(Gap::TooFew { needed })
            } else if ledger.capabilities.times_while_counting {
                Some(Gap::OutOfStep)
            } else {
                Some(Gap::Uncounted)
            };
        }
    }
    label_as_estimates(ledger, &kinds, all.concat());
    Ok(())
}

fn label_as_estimates(ledger: &mut Ledger, kinds: &[Vec<usize>], counters: Vec<String>) {
    let launches = kinds.iter().flatten().map(|&position| &ledger.timed.launches[position]);
    let total = launches.clone().count();
    let counted = launches.filter(|it| it.counts.is_some()).count();
    if counted > 0 {
        ledger.progress.runs[0].counters = counters;
        let times = match ledger.capabilities.times_while_counting {
            true => "and timed with counters on",
            false => "instead of being timed",
        };
        let message = format!(
            "counters are estimates: in one run, {counted} of {total} launches were counted for \
             one pass each {times}, and what a launch lacks comes from others of its kernel"
        );
        ledger.add_warnings([Warning::of(WarningCode::EstimatedCounters, message)]);
    }
}
