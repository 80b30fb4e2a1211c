//! How the ranks of a job differ: in their work, their waiting, and each kernel and region.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::{ProcessSummary, Summary};

/// A straggler works this much longer than the median rank, as a share of that rank's work...
const EXCESS_OF_WORK: f64 = 0.1;
/// ...and of the longest rank's time...
const EXCESS_OF_TIME: f64 = 0.05;
/// ...and in all.
const LEAST_EXCESS_NS: u64 = 1_000_000;

/// What a [`Spread`] is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[expect(missing_docs)]
pub enum Subject {
    Kernel,
    Region,
    /// The samples in which it was innermost.
    Function,
    Call,
}

/// How the total time of one name differs between ranks. A rank without it has 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Spread {
    /// What has the name.
    pub subject: Subject,
    /// The name.
    pub name: String,
    /// How many ranks have it.
    pub ranks: u32,
    /// The least total of a rank.
    pub min_ns: u64,
    /// The mean over all ranks.
    pub mean_ns: f64,
    /// The greatest total of a rank.
    pub max_ns: u64,
    /// The rank that has that.
    pub slowest_rank: u32,
}

impl Spread {
    /// What the slowest rank would save if all had the same share.
    pub fn excess_ns(&self) -> f64 {
        self.max_ns as f64 - self.mean_ns
    }

    /// That, over the mean.
    pub fn imbalance(&self) -> f64 {
        self.excess_ns() / self.mean_ns
    }
}

/// One rank, by the process that made its MPI calls, or else its longest.
#[derive(Clone, Debug, PartialEq)]
pub struct Rank {
    /// Its number.
    pub rank: u32,
    /// The place of that process in the summary.
    pub process: usize,
    /// Its time, without `MPI_Init` and `MPI_Finalize` and what is outside them.
    pub duration_ns: u64,
    /// The part of it spent waiting in MPI, if any MPI call was recorded.
    pub waiting_ns: Option<u64>,
    /// What went wrong with it.
    pub failure: Option<String>,
}

impl Rank {
    /// Its time outside waiting.
    pub fn work_ns(&self) -> u64 {
        self.duration_ns - self.waiting_ns.unwrap_or(0)
    }
}

/// The rank that the others wait for.
#[derive(Clone, Debug, PartialEq)]
pub struct Straggler {
    /// The rank.
    pub rank: Rank,
    /// The work of the median rank.
    pub median_work_ns: u64,
    /// What it would save if all ranks had the same work.
    pub excess_ns: u64,
    /// The mean time that the other ranks wait in MPI.
    pub others_waiting_ns: Option<u64>,
    /// The kernel, region or function in which it is furthest above the mean, if that explains
    /// much of its excess.
    pub cause: Option<Spread>,
}

/// The ranks of a job.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// How many it had; if the traces do not say, up to the highest that was found.
    pub size: u32,
    /// Whether the traces give more than one size.
    pub is_mixed: bool,
    /// Those that have a trace, in order.
    pub ranks: Vec<Rank>,
    /// Those that have none.
    pub missing: Vec<RangeInclusive<u32>>,
    /// Every name that took time, the greatest excess first.
    pub spreads: Vec<Spread>,
}

impl Job {
    /// The rank with the most work, if that is clearly more than the others have.
    pub fn straggler(&self) -> Option<Straggler> {
        let mut work: Vec<_> = self.ranks.iter().map(Rank::work_ns).collect();
        work.sort_unstable();
        let slowest = self.ranks.iter().max_by_key(|rank| rank.work_ns())?;
        let longest_ns = self.ranks.iter().map(|rank| rank.duration_ns).max()?;
        let median_work_ns = work[(work.len() - 1) / 2];
        let least_ns =
            (EXCESS_OF_WORK * median_work_ns as f64).max(EXCESS_OF_TIME * longest_ns as f64);
        if slowest.work_ns() - median_work_ns < LEAST_EXCESS_NS.max(least_ns as u64) {
            return None;
        }
        let excess_ns = slowest.work_ns() - mean(work)?;
        let others = self.ranks.iter().filter(|rank| rank.rank != slowest.rank);
        let is_cause = |spread: &&Spread| {
            spread.subject != Subject::Call
                && spread.slowest_rank == slowest.rank
                && spread.excess_ns() * 4.0 >= excess_ns as f64
        };
        Some(Straggler {
            rank: slowest.clone(),
            median_work_ns,
            excess_ns,
            others_waiting_ns: mean(others.filter_map(|rank| rank.waiting_ns)),
            cause: self.spreads.iter().find(is_cause).cloned(),
        })
    }
}

fn mean(times: impl IntoIterator<Item = u64>) -> Option<u64> {
    let add = |(sum, count), ns| (sum + u128::from(ns), count + 1);
    let (sum, count): (u128, u128) = times.into_iter().fold((0, 0), add);
    sum.checked_div(count).map(|mean| mean as u64)
}

#[derive(Default)]
struct Totals {
    ranks: u32,
    sum_ns: f64,
    min_ns: u64,
    max: (u64, Reverse<u32>),
    /// The rank that is being added, and its total so far.
    open: Option<(u32, u64)>,
}

impl Totals {
    fn add(&mut self, rank: u32, ns: u64) {
        if self.open.is_some_and(|open| open.0 != rank) {
            self.close();
        }
        let (_, total_ns) = self.open.get_or_insert((rank, 0));
        *total_ns = total_ns.saturating_add(ns);
    }

    fn close(&mut self) {
        if let Some((rank, ns)) = self.open.take() {
            self.min_ns = if self.ranks == 0 { ns } else { self.min_ns.min(ns) };
            self.max = self.max.max((ns, Reverse(rank)));
            (self.ranks, self.sum_ns) = (self.ranks + 1, self.sum_ns + ns as f64);
        }
    }
}

/// Takes the summaries of single processes, those of each rank one after the other.
#[derive(Default)]
pub(super) struct JobWatch(HashMap<(Subject, String), Totals>);

impl JobWatch {
    pub fn add(&mut self, part: &Summary) {
        let Some(rank) = part.processes.first().and_then(|at| at.identity.rank) else { return };
        let mut add = |subject, name: &str, ns| {
            if ns > 0 {
                self.0.entry((subject, name.to_owned())).or_default().add(rank, ns);
            }
        };
        use Subject::{Call, Function, Kernel, Region};
        for (subject, rows) in
            [(Kernel, &part.kernels), (Region, &part.regions), (Call, &part.calls)]
        {
            rows.iter().for_each(|row| add(subject, &row.name, row.statistics.total_ns));
        }
        for hot in part.sampled.hot_functions() {
            add(Function, &part.sampled.strings[hot.function.name], hot.cost.own.ns);
        }
    }

    /// `None` unless the processes are of a job of several ranks.
    pub fn finish(self, processes: &[ProcessSummary]) -> Option<Job> {
        let ranks = ranks_of(processes);
        let sizes: BTreeSet<_> = processes.iter().filter_map(|at| at.identity.job_size).collect();
        let size = sizes.last().copied().unwrap_or(0).max(ranks.last()?.rank.saturating_add(1));
        let starts = [0].into_iter().chain(ranks.iter().map(|at| at.rank.saturating_add(1)));
        let gaps = starts.zip(ranks.iter().map(|at| at.rank).chain([size]));
        let missing = gaps.filter(|(from, to)| from < to).map(|(from, to)| from..=to - 1).collect();
        let spread = |((subject, name), mut totals): (_, Totals)| {
            totals.close();
            let Totals { sum_ns, min_ns, max: (max_ns, Reverse(slowest_rank)), .. } = totals;
            let min_ns = if totals.ranks as usize == ranks.len() { min_ns } else { 0 };
            let mean_ns = sum_ns / ranks.len() as f64;
            Spread { subject, name, ranks: totals.ranks, min_ns, mean_ns, max_ns, slowest_rank }
        };
        let mut spreads: Vec<_> = self.0.into_iter().map(spread).collect();
        spreads.sort_by(|a, b| {
            let by_name = || (a.subject, &a.name).cmp(&(b.subject, &b.name));
            b.excess_ns().total_cmp(&a.excess_ns()).then_with(by_name)
        });
        (size > 1).then_some(Job { size, is_mixed: sizes.len() > 1, ranks, missing, spreads })
    }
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
            process,
            duration_ns: main.mpi.map_or(main.duration_ns, |mpi| mpi.duration_ns),
            waiting_ns: main.mpi.map(|mpi| mpi.waiting_ns),
            failure: all.iter().find_map(|(_, at)| at.failure.clone()),
        })
    };
    by_rank.into_iter().filter_map(describe).collect()
}
