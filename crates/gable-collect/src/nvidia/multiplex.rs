//! Runs the program once, with the passes spread over the repeated launches of each kernel.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use gable_cupti::Cupti;
use gable_wire::records::{ProfileOrder, Rotation};

use super::gaps::Gap;
use super::plan::is_tensor_activity;
use super::profile::choose;
use super::profiler::{Planned, blame, check_has_kernels};
use super::runner::{Finished, NameTest, Runner};
use super::{NvidiaError, Profiled, Profiler, Step, estimate, unfinished};
use crate::profile::{Choice, Selection};

pub(super) fn run(
    profiler: &Profiler<'_>,
    runner: &mut Runner<'_>,
    cupti: &Cupti,
) -> Result<Profiled, NvidiaError> {
    let selection = &profiler.request.selection;
    let gpus = &profiler.machine.gpus;
    // The plan is needed before the program has shown which GPU it uses.
    let chosen_gpu = gpus.iter().find(|gpu| Some(gpu.ordinal) == selection.gpu());
    let expected = chosen_gpu.unwrap_or(&gpus[0]);
    let planned = profiler.plan(cupti, expected);
    let costliest = selection.top.map(|_| costliest(profiler, runner, cupti)).transpose()?;
    let is_named = |name: &str| match &costliest {
        Some(names) => names.contains(name),
        None => selection.filter.names(name),
    };
    let asks_names = costliest.is_some() || !selection.filter.kernels.is_empty();
    let order = match &planned {
        Ok(planned) => order(planned, selection, chosen_gpu.map(|gpu| gpu.uuid), asks_names),
        Err(_) => profiler.order(),
    };

    (profiler.progress)(Step::Multiplexing(planned.as_ref().map_or(0, |it| it.plan.passes.len())));
    let finished = runner.run(&order, cupti.path(), asks_names.then_some(&is_named as NameTest))?;
    finished.failed_output.iter().for_each(|it| (profiler.progress)(Step::FailedOutput(it)));
    check_has_kernels(&finished)?;
    let Finished { mut run, outcome, mpi, .. } = finished;
    estimate::fill_times(&mut run.launches);
    let choices = choose(&Selection { top: None, ..selection.clone() }, gpus, &run);
    let mut choices = choices.map_err(|error| blame(error, outcome))?;
    for (choice, launch) in choices.iter_mut().zip(&run.launches) {
        if *choice == Choice::Count && costliest.is_some() && !is_named(&launch.name) {
            *choice = Choice::Time;
        }
    }

    let refusal = (!run.counted_any()).then(|| run.failures.pop_first()).flatten();
    // Counters that were in use are asked for again, so that matters only if launches went without.
    let busy = run.busy.take().filter(|busy| run.failures.remove(busy));
    let mut profile = profiler.profile((run, outcome), choices)?;
    let is_expected = profile.gpus[0].device.arch == expected.device.arch;
    match (planned, refusal) {
        (Err(error), _) => profile.warn(format!("only times were recorded: {error}")),
        (_, Some(failure)) => profile.warn(format!("only times were recorded: {failure}")),
        (Ok(planned), None) if is_expected => {
            planned.warn_of_unavailable(&mut profile);
            profile.add_estimates(&planned.plan);
        }
        _ => profile.warn(format!(
            "only times were recorded: the passes were planned for GPU {}; pass --device {}",
            expected.ordinal, profile.gpus[0].ordinal
        )),
    }
    if let Some(busy) = busy.filter(|_| profile.gaps.contains(&Some(Gap::Uncounted))) {
        profile.warn(busy);
    }
    let status = outcome.early_end().map(|end| format!("the program {end}; what it ran is kept"));
    profiler.clear()?;
    let profiled = profiler.conclude(&profile, status.as_deref())?;
    unfinished::remove(profiler.directory).map_err(|error| profiler.unwritable(error))?;
    Ok(Profiled { mpi, ..profiled })
}

/// Only times tell which kernels these are, so they take a run of their own.
fn costliest(
    profiler: &Profiler<'_>,
    runner: &mut Runner<'_>,
    cupti: &Cupti,
) -> Result<HashSet<Arc<str>>, NvidiaError> {
    let Finished { run, outcome, .. } = profiler.time(runner, cupti)?;
    if outcome.early_end().is_some() {
        return Err(NvidiaError::FailedEarly(outcome));
    }
    let choices = choose(&profiler.request.selection, &profiler.machine.gpus, &run)?;
    let counted = run.launches.into_iter().zip(choices).filter(|(_, it)| *it == Choice::Count);
    Ok(counted.map(|(launch, _)| launch.name).collect())
}

fn order(
    Planned { plan, order }: &Planned,
    selection: &Selection,
    gpu: Option<[u8; 16]>,
    asks_names: bool,
) -> ProfileOrder {
    let ends = |ranges: &[RangeInclusive<u64>]| {
        ranges.iter().map(|range| [*range.start(), *range.end()]).collect()
    };
    let activity = plan.passes.iter().flatten().find(|name| is_tensor_activity(name));
    let rotation = Rotation {
        asks_names,
        dispatches: ends(&selection.filter.dispatches.0),
        iterations: ends(&selection.filter.iterations.0),
        gpu,
        common_passes: plan.passes.len() as u32,
        matrix_activity: activity.cloned().unwrap_or_default(),
    };
    let passes = [&plan.passes[..], &plan.matrix_passes].concat();
    ProfileOrder { passes, rotation: Some(rotation), ..order.clone() }
}
