//! The processes of a trace as the ranks of a job.

use std::collections::{BTreeMap, BTreeSet};

use gable_model::job::gaps;

use super::lateness::Lateness;
use super::summary::{Finding, Problem, ProcessSummary, Summary};
use crate::job::Subject::{Call, Function, Kernel, Region};
use crate::job::{Job, Load, Rank, SpreadSum};

/// Takes the summary of one process.
pub(super) fn add(spreads: &mut SpreadSum, part: &Summary) {
    let Some(rank) = part.processes.first().and_then(|at| at.identity.rank) else { return };
    let mut add = |subject, name: &str, ns| spreads.add(rank, subject, name, Some(ns));
    for (subject, rows) in [(Kernel, &part.kernels), (Region, &part.regions), (Call, &part.calls)] {
        rows.iter().for_each(|row| add(subject, &row.name, row.statistics.total_ns));
    }
    for hot in part.sampled.hot_functions() {
        add(Function, &part.sampled.strings[hot.function.name], hot.cost.own.ns);
    }
}

/// `None` unless the processes are of a job of several ranks.
pub(super) fn job(
    spreads: SpreadSum,
    lateness: Option<Lateness>,
    processes: &[ProcessSummary],
) -> Option<Job> {
    let ranks = ranks_of(processes);
    let sizes: BTreeSet<_> = processes.iter().filter_map(|at| at.identity.job_size).collect();
    let size = sizes.last().copied().unwrap_or(0).max(ranks.last()?.rank.saturating_add(1));
    (size > 1).then(|| Job {
        size,
        is_mixed: sizes.len() > 1,
        missing: gaps(&Vec::from_iter(ranks.iter().map(|at| at.rank)), size),
        spreads: spreads.finish(ranks.len()),
        loads: &[Load::Work],
        lateness,
        ranks,
    })
}

/// Its straggler, and its late ranks if they tell more.
pub(super) fn findings(job: &Job) -> impl Iterator<Item = Finding> {
    let straggler = job.straggler();
    let named = straggler.as_ref().map(|it| it.rank.rank);
    let tells_more =
        |it: &&Lateness| named.is_none() || it.culprit() != named || !it.steps.is_empty();
    let late = job.lateness.as_ref().filter(|it| it.is_notable()).filter(tells_more).map(|it| {
        let first =
            job.ranks.iter().find(|rank| Some(rank.rank) == it.ranks.first().map(|it| it.rank));
        (first.and_then(|rank| rank.process), it.waiting_ns, Problem::Late(Box::new(it.clone())))
    });
    let straggler =
        straggler.map(|it| (it.rank.process, it.excess_ns, Problem::Straggler(Box::new(it))));
    straggler.into_iter().chain(late).map(|(process, cost_ns, problem)| Finding {
        problem,
        process: process.unwrap_or(0),
        cost_ns,
        others: 0,
    })
}

fn ranks_of(processes: &[ProcessSummary]) -> Vec<Rank> {
    let mut by_rank = BTreeMap::<u32, Vec<(usize, &ProcessSummary)>>::new();
    for (place, process) in processes.iter().enumerate() {
        process
            .identity
            .rank
            .inspect(|&rank| by_rank.entry(rank).or_default().push((place, process)));
    }
    let describe = |(rank, all): (u32, Vec<(usize, &ProcessSummary)>)| {
        let &(process, main) =
            all.iter().max_by_key(|(_, at)| (at.mpi.is_some(), at.duration_ns))?;
        Some(Rank {
            rank,
            process: Some(process),
            machine: Some(main.identity.hostname.clone()).filter(|name| !name.is_empty()),
            duration_ns: Some(main.mpi.map_or(main.duration_ns, |mpi| mpi.duration_ns)),
            waiting_ns: main.mpi.map(|mpi| mpi.waiting_ns),
            kernel_ns: all.iter().filter_map(|(_, at)| at.kernel_ns).reduce(u64::saturating_add),
            failure: all.iter().find_map(|(_, at)| at.failure.clone()),
        })
    };
    by_rank.into_iter().filter_map(describe).collect()
}
