//! Finds the kernels whose PC samples need a launch that is not timed, and the work that can spare one.
//!
//! CUPTI times a kernel by code that it puts before it, and samples in that code are lost. The scheduler
//! prefers old warps, so in a busy kernel the new ones spend half their life there.

use std::collections::{HashMap, HashSet};

use gable_cupti::code::Values;

use super::durations::Durations;
use super::windows::Work;

/// The reason of a warp that could have issued.
const QUEUEING: &str = "not_selected";
/// Warps queue if one in so many samples has that reason.
const QUEUEING_DIVISOR: u64 = 10;
/// A loss of less than one in so many samples moves no share much.
const LOSS_DIVISOR: u64 = 20;
/// Launches are alike if they differ by no more than this part of their time, plus this.
const ALIKE_DIVISOR: u64 = 8;
const ALIKE_NS: u64 = 1000;
/// gable waits for an untimed launch, and its patience is not much longer.
const LONGEST_NS: u64 = 150_000_000;

/// Whether timing may have taken a notable part of the `own` samples of a function.
pub(super) fn lacks_start(turn: &Values, own: &[[u64; 3]]) -> bool {
    let queueing = turn.names.iter().position(|name| name == QUEUEING).map(|it| it as u64);
    let queued = own.iter().filter(|[_, reason, _]| Some(*reason) == queueing);
    let queued: u64 = queued.map(|[.., samples]| samples).sum();
    let all: u64 = own.iter().map(|[.., samples]| samples).sum();
    queued * QUEUEING_DIVISOR >= all && turn.unplaced * LOSS_DIVISOR >= all
}

#[derive(Default)]
struct Timed {
    launches: Vec<Durations>,
    /// By their hashes.
    symbols: HashSet<u64>,
    has_been_wanted: bool,
}

#[derive(Default)]
pub(super) struct Untimed {
    timed: HashMap<Work, Timed>,
    wanted: HashSet<Work>,
}

impl Untimed {
    /// Notes how long a launch took.
    pub(super) fn time(&mut self, work: Work, durations: Durations, symbols: Vec<u64>) {
        let timed = self.timed.entry(work).or_default();
        timed.launches.push(durations);
        timed.symbols.extend(symbols);
    }

    pub(super) fn forget(&mut self, work: Work) {
        self.timed.remove(&work);
        self.wanted.remove(&work);
    }

    /// Asks once for an untimed launch of all work that has the kernel with this hash.
    pub(super) fn want(&mut self, symbol: u64) {
        for (&work, timed) in self.timed.iter_mut().filter(|(_, it)| it.symbols.contains(&symbol)) {
            if !std::mem::replace(&mut timed.has_been_wanted, true) {
                self.wanted.insert(work);
            }
        }
    }

    pub(super) fn wants(&self, work: Work) -> bool {
        self.wanted.contains(&work)
    }

    /// Notes that this work has had its launch, or will have none.
    pub(super) fn settle(&mut self, work: Work) {
        self.wanted.remove(&work);
    }

    /// Whether some work that can spare a launch is still to have one.
    pub(super) fn is_pending(&self) -> bool {
        self.wanted.iter().any(|&work| self.can_spare(work))
    }

    /// The launch whose times an untimed one is given.
    pub(super) fn example(&self, work: Work) -> Option<Durations> {
        self.timed.get(&work)?.launches.last().copied()
    }

    /// Whether its launches have been so alike that one of them can stand for the next.
    pub(super) fn can_spare(&self, work: Work) -> bool {
        let launches = self.timed.get(&work).map_or(&[][..], |it| &it.launches);
        // The first often finds the caches cold.
        let warm = launches.iter().skip((launches.len() > 2).into()).map(|it| it.total_ns);
        let ends = warm.clone().min().zip(warm.max()).filter(|_| launches.len() >= 2);
        ends.is_some_and(|(quick_ns, slow_ns)| {
            slow_ns <= LONGEST_NS.min(quick_ns + quick_ns / ALIKE_DIVISOR + ALIKE_NS)
        })
    }

    /// The shortest kernel of the work that is wanted.
    pub(super) fn shortest_ns(&self) -> Option<u64> {
        self.wanted.iter().filter_map(|&work| Some(self.example(work)?.shortest_ns)).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORK: Work = Work::Kernel(1);

    fn timed(durations_us: &[u64]) -> Untimed {
        let mut untimed = Untimed::default();
        for (correlation, us) in (0..).zip(durations_us) {
            untimed.time(WORK, Durations::of_kernel(correlation, [0, us * 1000]), vec![7]);
        }
        untimed
    }

    #[test]
    fn only_work_whose_launches_are_alike_spares_one() {
        for alike in [&[575, 580][..], &[900, 575, 580], &[2, 3]] {
            assert!(timed(alike).can_spare(WORK), "{alike:?}");
        }
        for unlike in [&[][..], &[575], &[900, 575], &[575, 575, 900, 575], &[200_000; 3]] {
            assert!(!timed(unlike).can_spare(WORK), "{unlike:?}");
        }
    }

    #[test]
    fn work_is_wanted_once_however_many_turns_lack_its_start() {
        let mut untimed = timed(&[575, 575]);
        untimed.want(8);
        assert!(!untimed.is_pending());
        untimed.want(7);
        assert!(untimed.is_pending());
        untimed.settle(WORK);
        untimed.want(7);
        assert!(!untimed.is_pending());
    }

    #[test]
    fn a_start_is_lacking_if_warps_queue_and_samples_were_lost() {
        let names = vec!["wait".to_owned(), QUEUEING.to_owned()];
        let turn = |unplaced| Values { names: names.clone(), unplaced, ..Values::default() };
        let diverging = [[0, 0, 9780], [16, 1, 5038]];
        assert!(lacks_start(&turn(20_000), &diverging));
        assert!(!lacks_start(&turn(0), &diverging));
        assert!(!lacks_start(&turn(20_000), &[[0, 0, 23_700], [16, 1, 82]]));
    }
}
