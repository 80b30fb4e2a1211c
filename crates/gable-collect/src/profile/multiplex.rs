//! Runs the program once, with the passes spread over the repeated launches of each kernel.

use gable_model::{Warning, WarningCode};

use super::backend::{CounterBackend, NameTest, Planned};
use super::error::{ProfileError, TimelineOnly};
use super::first_run::{self, FirstRun};
use super::gaps::Gap;
use super::job::{Collected, Job, Step};
use super::ledger::{Ledger, choose};
use super::selection::Choice;
use super::{estimate, store, tables};
use crate::session::Console;

pub(super) fn run(
    backend: &mut dyn CounterBackend,
    job: &Job<'_>,
) -> Result<Collected, ProfileError> {
    let selection = &job.request.selection;
    // The plan is needed before the program has shown which GPU it uses.
    let expected = backend.likely_gpu().and_then(|gpu| {
        let counters = (job.counters)(&gpu.device.arch).map_err(ProfileError::Backend)?;
        Ok((backend.plan(&gpu, &counters)?, gpu))
    });
    let planned = expected.as_ref().ok().map(|(planned, _)| planned);

    let is_named = |name: &str| selection.filter.names(name);
    let names = (!selection.filter.kernels.is_empty()).then_some(&is_named as NameTest);
    (job.progress)(Step::Multiplexing(planned.map_or(0, |it| it.plan.passes.len())));
    let FirstRun { mut run, outcome, mpi, timeline } =
        first_run::record(backend, job, |backend, session| match planned {
            Some(planned) => backend.multiplex(session, Console::Inherited, planned, names),
            None => backend.time(session, Console::Inherited),
        })?;

    estimate::fill_times(&mut run.launches);
    let choices = match choose(selection, &run, outcome) {
        Ok(choices) => choices,
        Err(cause) => return Err(TimelineOnly::attach(cause, outcome, timeline)),
    };
    let has_values = run.counted_any() || run.launches.iter().any(|it| it.sampled.is_some());
    let refusal = (!has_values).then(|| run.refusals.pop_first()).flatten();
    // Counters that were in use are asked for again, so that matters only if launches went without.
    let busy = run.busy.take().filter(|busy| run.refusals.remove(busy));
    let mut ledger = Ledger::new(backend, job, run, outcome, choices)?;
    store::begin(job, backend, &ledger, timeline)?;
    match (expected, refusal) {
        (Err(error), _) => ledger.warn(format!("only times were recorded: {error}")),
        (_, Some(refusal)) => ledger.warn(format!("only times were recorded: {refusal}")),
        (Ok((planned, expected)), None) if ledger.gpu.device.arch == expected.device.arch => {
            add_estimates(backend, job, &mut ledger, planned)?;
        }
        (Ok((_, expected)), None) => ledger.warn(format!(
            "only times were recorded: the passes were planned for GPU {}; pass --device {}",
            expected.number, ledger.gpu.number
        )),
    }
    if let Some(busy) = busy.filter(|_| {
        [Gap::Uncounted, Gap::Unsettled]
            .iter()
            .any(|&gap| ledger.progress.gaps.contains(&Some(gap)))
    }) {
        ledger.warn(busy);
    }
    store::save_code(job, backend, &mut ledger)?;
    let status = outcome.early_end().map(|end| format!("the program {end}; what it ran is kept"));
    store::publish(job, backend, &ledger, status.as_deref())?;
    store::tidy(job, &ledger)?;
    Ok(Collected::Workload { outcome, gpu: ledger.gpu.number, mpi })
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
    // Launches beyond `--top-launches` took their turns too.
    let mut kinds =
        estimate::kinds(&ledger.timed.launches, |at| ledger.choices[at] != Choice::Skip);
    kinds.retain(|kind| kind.iter().any(|&position| wanted[position]));
    let launches = &mut ledger.timed.launches;
    for kind in &kinds {
        if estimate::is_better_sampled(launches, kind) {
            kind.iter().for_each(|&position| launches[position].counts = None);
        }
    }
    let all = [&plan.passes[..], &plan.matrix_passes].concat();
    let mut is_whole = wanted.clone();
    for (pass, counters) in all.iter().enumerate() {
        let columns = backend.columns(counters);
        let mut values = vec![None; wanted.len()];
        for kind in &kinds {
            for (&position, estimate) in
                kind.iter().zip(estimate::values(&ledger.timed.launches, kind, pass))
            {
                values[position] = wanted[position].then_some(estimate);
            }
        }
        if pass < plan.passes.len() {
            ledger.note_matrix_use(matrix_activity.as_ref(), &columns, &values);
        } else {
            ledger.fill_idle(columns.len(), &mut values);
        }
        is_whole.iter_mut().zip(&values).for_each(|(is_whole, it)| *is_whole &= it.is_some());
        if pass + 1 == plan.passes.len() {
            let counted = ledger.timed.launches.iter_mut().zip(&is_whole).filter(|(_, it)| **it);
            counted.for_each(|(launch, _)| launch.sampled = None);
        }
        if job.request.keep_passes || values.iter().any(Option::is_some) {
            tables::write_pass(ledger, job.directory, pass, &columns, &values)
                .map_err(ProfileError::writing(job.directory))?;
        }
    }
    let is_brief = !job.request.is_thorough && !ledger.capabilities.times_while_counting;
    let timed_first = usize::from(!ledger.capabilities.times_while_counting);
    for kind in &kinds {
        let needs_all = kind.iter().any(|&at| ledger.progress.matrix_use[at] == Some(true));
        // One more launch may pass before matrix activity is known.
        let needed = timed_first + if needs_all { all.len() + 1 } else { plan.passes.len() };
        let are_unlike = estimate::are_unlike(&ledger.timed.launches, kind);
        for &position in kind.iter().filter(|&&position| wanted[position]) {
            ledger.progress.gaps[position] = if is_whole[position] {
                are_unlike.then_some(Gap::Unlike)
            } else if is_brief
                && kind.iter().all(|&at| ledger.progress.matrix_use[at] != Some(true))
            {
                Some(Gap::Unsettled)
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
