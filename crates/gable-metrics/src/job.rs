//! How the ranks of a job differ: in their work, their waiting, and each kernel and region.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use foldhash::HashMap;
use gable_model::job::{RankTimes, Ranks};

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
    /// Whether at least two ranks have a known total. The others enter none of the values.
    pub is_comparable: bool,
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
    pub fn imbalance(&self) -> Option<f64> {
        self.is_comparable.then(|| self.excess_ns() / self.mean_ns)
    }
}

/// One rank. In a trace it is the process that made its MPI calls, or else its longest.
#[derive(Clone, Debug, PartialEq)]
pub struct Rank {
    /// Its number.
    pub rank: u32,
    /// The place of that process in a trace's summary.
    pub process: Option<usize>,
    /// The name of its machine.
    pub machine: Option<String>,
    /// Its time, without `MPI_Init` and `MPI_Finalize` and what is outside them.
    pub duration_ns: Option<u64>,
    /// The part of it spent waiting in MPI, if any MPI call was recorded.
    pub waiting_ns: Option<u64>,
    /// The time of all its kernels, if it has any.
    pub kernel_ns: Option<u64>,
    /// What went wrong with it.
    pub failure: Option<String>,
}

impl Rank {
    /// Its time outside waiting, if that was recorded.
    pub fn work_ns(&self) -> Option<u64> {
        Some(self.duration_ns?.saturating_sub(self.waiting_ns?))
    }
}

/// What ranks are compared by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Load {
    /// Their work or, without MPI, their whole time.
    Work,
    /// The time of their kernels.
    Kernels,
}

impl Load {
    /// How much of it a rank has.
    pub fn of(self, rank: &Rank) -> Option<u64> {
        match self {
            Self::Work => rank.work_ns().or(rank.duration_ns),
            Self::Kernels => rank.kernel_ns,
        }
    }
}

/// The rank that the others wait for.
#[derive(Clone, Debug, PartialEq)]
pub struct Straggler {
    /// The rank.
    pub rank: Rank,
    /// What it has more of.
    pub load: Load,
    /// How much of that it has.
    pub load_ns: u64,
    /// How much the median rank has.
    pub median_ns: u64,
    /// What it would save if all ranks had as much.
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
    /// How many it had; if no recording says, up to the highest that was found.
    pub size: u32,
    /// Whether the recordings are of more than one job.
    pub is_mixed: bool,
    /// Those that have a recording, in order.
    pub ranks: Vec<Rank>,
    /// Those that have none.
    pub missing: Vec<RangeInclusive<u32>>,
    /// Every name that took time, the greatest excess first.
    pub spreads: Vec<Spread>,
    /// Who waited for whom, if a trace's collectives could be matched between the ranks.
    pub lateness: Option<crate::timeline::Lateness>,
    /// What makes a straggler, in the order in which it is tried. Never empty.
    pub loads: &'static [Load],
}

impl Job {
    /// That of a profile. `is_shown` chooses the kernels that get a spread.
    ///
    /// Counting takes time outside the kernels, and on a GPU far more on some ranks than on others.
    /// So only the work of a CPU's ranks is compared.
    pub(crate) fn of_workloads(job: &Ranks, is_cpu: bool, is_shown: impl Fn(&str) -> bool) -> Self {
        let mut spreads = SpreadSum::default();
        let rank = |RankTimes { record, kernels }: &RankTimes| {
            for (name, ns) in kernels.iter().filter(|(name, _)| is_shown(name)) {
                spreads.add(record.rank, Subject::Kernel, name, *ns);
            }
            Rank {
                rank: record.rank,
                process: None,
                machine: record.machine.clone(),
                duration_ns: record.duration_ns,
                waiting_ns: record.waiting_ns,
                kernel_ns: kernels.iter().filter_map(|at| at.1).reduce(u64::saturating_add),
                failure: record.failure.clone(),
            }
        };
        let ranks: Vec<_> = job.present.iter().map(rank).collect();
        let has_work = is_cpu && ranks.iter().all(|rank| rank.work_ns().is_some());
        Self {
            size: job.size,
            is_mixed: job.is_mixed,
            missing: job.missing.clone(),
            spreads: spreads.finish(ranks.len()),
            loads: if has_work { &[Load::Kernels, Load::Work] } else { &[Load::Kernels] },
            lateness: None,
            ranks,
        }
    }

    /// The rank with the most to do, if that is clearly more than the others have.
    pub fn straggler(&self) -> Option<Straggler> {
        self.loads.iter().find_map(|&load| self.straggler_by(load)).filter(|it| self.stands(it))
    }

    /// Totals mislead where the late rank changes, or the waits are hidden in kernels.
    fn stands(&self, straggler: &Straggler) -> bool {
        self.lateness.as_ref().is_none_or(|lateness| {
            lateness.culprit() == Some(straggler.rank.rank)
                || straggler.rank.waiting_ns.is_some()
                    && lateness.waiting_ns / 2 < straggler.excess_ns
        })
    }

    fn straggler_by(&self, load: Load) -> Option<Straggler> {
        let mut loads: Vec<_> = self.ranks.iter().filter_map(|rank| load.of(rank)).collect();
        loads.sort_unstable();
        let slowest = self.ranks.iter().max_by_key(|rank| load.of(rank))?;
        let load_ns = load.of(slowest)?;
        let longest_ns = match load {
            Load::Work => self.ranks.iter().filter_map(|rank| rank.duration_ns).max()?,
            Load::Kernels => load_ns,
        };
        let median_ns = loads[(loads.len() - 1) / 2];
        let least_ns = (EXCESS_OF_WORK * median_ns as f64).max(EXCESS_OF_TIME * longest_ns as f64);
        if load_ns - median_ns < LEAST_EXCESS_NS.max(least_ns as u64) {
            return None;
        }
        let excess_ns = load_ns - mean(loads)?;
        let others = self.ranks.iter().filter(|rank| rank.rank != slowest.rank);
        let is_cause = |spread: &&Spread| {
            spread.subject != Subject::Call
                && spread.slowest_rank == slowest.rank
                && spread.excess_ns() * 4.0 >= excess_ns as f64
        };
        Some(Straggler {
            rank: slowest.clone(),
            load,
            load_ns,
            median_ns,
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
    /// The further ranks that have it, but no time for it.
    untimed: u32,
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
            self.ranks += 1;
            self.sum_ns += ns as f64;
        }
    }
}

/// Takes the times of names, those of each rank one after the other.
#[derive(Default)]
pub(crate) struct SpreadSum(HashMap<(Subject, String), Totals>);

impl SpreadSum {
    /// A rank whose time is not known is left out of that name's spread.
    pub fn add(&mut self, rank: u32, subject: Subject, name: &str, ns: Option<u64>) {
        let totals = self.0.entry((subject, name.to_owned())).or_default();
        match ns {
            Some(0) => {}
            Some(ns) => totals.add(rank, ns),
            None => totals.untimed += 1,
        }
    }

    /// The spreads over this many ranks, the greatest excess first.
    pub fn finish(self, ranks: usize) -> Vec<Spread> {
        let spread = |((subject, name), mut totals): (_, Totals)| {
            totals.close();
            let Totals { sum_ns, min_ns, max: (max_ns, Reverse(slowest_rank)), .. } = totals;
            let known = ranks - totals.untimed as usize;
            let min_ns = if totals.ranks as usize == known { min_ns } else { 0 };
            let mean_ns = sum_ns / known as f64;
            let ranks = totals.ranks + totals.untimed;
            (max_ns > 0).then_some(Spread {
                subject,
                name,
                ranks,
                is_comparable: known > 1 || totals.untimed == 0,
                min_ns,
                mean_ns,
                max_ns,
                slowest_rank,
            })
        };
        let mut spreads: Vec<_> = self.0.into_iter().filter_map(spread).collect();
        spreads.sort_by(|a, b| {
            let by_name = || (a.subject, &a.name).cmp(&(b.subject, &b.name));
            b.excess_ns().total_cmp(&a.excess_ns()).then_with(by_name)
        });
        spreads
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spread(times: &[Option<u64>]) -> Spread {
        let mut sum = SpreadSum::default();
        times.iter().zip(0..).for_each(|(&ns, rank)| sum.add(rank, Subject::Kernel, "pair", ns));
        sum.finish(times.len()).remove(0)
    }

    #[test]
    fn a_rank_whose_time_is_unknown_enters_no_minimum_mean_or_imbalance() {
        let three = spread(&[Some(100), None, Some(300)]);
        assert_eq!((three.min_ns, three.mean_ns, three.imbalance()), (100, 200.0, Some(0.5)));
        assert_eq!(spread(&[Some(100), None]).imbalance(), None);
        assert_eq!(spread(&[Some(100), Some(0)]).imbalance(), Some(1.0));
    }
}
