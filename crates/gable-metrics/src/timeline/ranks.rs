//! The processes of a trace as the ranks of a job.

use std::collections::{BTreeMap, BTreeSet};

use gable_model::job::gaps;

use super::summary::{ProcessSummary, Summary};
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
pub(super) fn job(spreads: SpreadSum, processes: &[ProcessSummary]) -> Option<Job> {
    let ranks = ranks_of(processes);
    let sizes: BTreeSet<_> = processes.iter().filter_map(|at| at.identity.job_size).collect();
    let size = sizes.last().copied().unwrap_or(0).max(ranks.last()?.rank.saturating_add(1));
    (size > 1).then(|| Job {
        size,
        is_mixed: sizes.len() > 1,
        missing: gaps(&Vec::from_iter(ranks.iter().map(|at| at.rank)), size),
        spreads: spreads.finish(ranks.len()),
        loads: &[Load::Work],
        ranks,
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
