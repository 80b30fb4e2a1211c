//! Pairs the launches of two runs. Counters on the wrong launch are worse than none.
//!
//! A launch is the n-th of its kind on its thread of its process. If the runs disagree on how many
//! there are of any of these, nothing tells which one is missing, so none is paired.

use std::collections::HashMap;
use std::hash::Hash;

use super::run::{Launch, Run};

/// What a rerun made of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Partner {
    /// Its position in the rerun.
    At(usize),
    /// The same, but its shape differed.
    InOtherShape(usize),
    /// The rerun launched the kernel another number of times.
    Missing,
    /// It launched the kernel as often, but not in the same shapes.
    Reshaped,
}

/// The positions of the launches that threads made themselves, by thread and `key`.
pub(crate) fn positions<'a, K: Hash + Eq>(
    run: &'a Run,
    key: impl Fn(&'a Launch) -> K,
) -> HashMap<(usize, usize, K), Vec<usize>> {
    let mut positions: HashMap<_, Vec<_>> = HashMap::new();
    for (position, launch) in run.launches.iter().enumerate() {
        if let Some(thread) = launch.thread {
            positions.entry((launch.process, thread, key(launch))).or_default().push(position);
        }
    }
    positions
}

fn kernel(launch: &Launch) -> (&str, &str, Option<u32>) {
    (&launch.symbol, &launch.name, launch.gpu)
}

/// The partner of each launch of `timed`.
pub(crate) fn pair(timed: &Run, rerun: &Run) -> Vec<Partner> {
    // A process of graphs alone is seen only by the run for times.
    let [processes, others] = [timed, rerun].map(|run| {
        Vec::from_iter((0..run.threads.len()).filter(|&process| run.threads[process] > 0))
    });
    let counterparts: HashMap<_, _> = (processes.iter().zip(&others))
        .filter(|&(&our, &their)| {
            processes.len() == others.len() && timed.threads[our] == rerun.threads[their]
        })
        .collect();

    let mut partners = vec![Partner::Missing; timed.launches.len()];
    let kernels = positions(rerun, kernel);
    for ((process, thread, kernel), ours) in positions(timed, kernel) {
        let theirs = counterparts
            .get(&process)
            .and_then(|&&counterpart| kernels.get(&(counterpart, thread, kernel)));
        if theirs.is_some_and(|theirs| theirs.len() == ours.len()) {
            ours.iter().for_each(|&our| partners[our] = Partner::Reshaped);
        }
    }
    let kinds = positions(rerun, |launch| launch.kind);
    for ((process, thread, kind), ours) in positions(timed, |launch| launch.kind) {
        let theirs = counterparts
            .get(&process)
            .and_then(|&&counterpart| kinds.get(&(counterpart, thread, kind)));
        let theirs = theirs.filter(|theirs| theirs.len() == ours.len());
        for (&our, &their) in ours.iter().zip(theirs.into_iter().flatten()) {
            let first = &timed.launches[our];
            let second = &rerun.launches[their];
            if kernel(first) == kernel(second) {
                let is_alike = first.shape == second.shape;
                partners[our] =
                    if is_alike { Partner::At(their) } else { Partner::InOtherShape(their) };
            }
        }
    }
    partners
}

/// How many more launches `rerun` made than `timed`, summed over the kernels that had more.
pub(crate) fn surplus(timed: &Run, rerun: &Run) -> usize {
    let mut balances: HashMap<_, isize> = HashMap::new();
    for (run, step) in [(timed, -1), (rerun, 1)] {
        for launch in run.launches.iter().filter(|launch| launch.thread.is_some()) {
            *balances.entry(&launch.symbol).or_default() += step;
        }
    }
    balances.into_values().map(|balance| balance.max(0).unsigned_abs()).sum()
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;

    use super::Partner::{At, InOtherShape, Missing, Reshaped};
    use super::*;

    /// Processes apart by `;` and threads by `,`. Each digit is a launch of one kernel with that grid.
    pub(crate) fn run(text: &str, by_shape: bool) -> Run {
        let mut run = Run::default();
        for (process, threads) in text.split(';').enumerate() {
            run.threads.push(threads.split(',').count());
            for (thread, grids) in threads.split(',').enumerate() {
                run.launches.extend(grids.bytes().map(|grid| Launch {
                    process,
                    thread: Some(thread),
                    kind: if by_shape { grid.into() } else { 0 },
                    shape: grid.into(),
                    ..Launch::default()
                }));
            }
        }
        run
    }

    fn paired(timed: &str, rerun: &str, by_shape: bool) -> Vec<Partner> {
        pair(&run(timed, by_shape), &run(rerun, by_shape))
    }

    #[test]
    fn shapes_may_change_their_order_only_if_they_are_part_of_the_kind() {
        assert_eq!(paired("121", "211", true), [At(1), At(0), At(2)]);
        assert_eq!(paired("121", "211", false), [InOtherShape(0), InOtherShape(1), At(2)]);
        assert_eq!(paired("112", "122", true), [Reshaped; 3]);
        assert_eq!(paired("112", "122", false), [At(0), InOtherShape(1), At(2)]);
    }

    #[test]
    fn a_missing_thread_or_process_does_not_shift_the_others() {
        assert_eq!(paired("1,1", "1", true), [Missing; 2]);
        assert_eq!(paired("1;1", "1", true), [Missing; 2]);
        assert_eq!(paired("1,1;1", "1;1", true), [Missing, Missing, At(1)]);
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(256))]

        #[test]
        fn missing_launches_cost_their_own_kind_and_mispair_none(
            launches in prop::collection::vec((prop::char::range('1', '6'), prop::bool::weighted(0.9)), 0..40)
        ) {
            let kept = Vec::from_iter((0..launches.len()).filter(|&at| launches[at].1));
            let timed = String::from_iter(launches.iter().map(|launch| launch.0));
            let rerun = String::from_iter(kept.iter().map(|&at| launches[at].0));
            for (position, partner) in paired(&timed, &rerun, true).into_iter().enumerate() {
                let whole = !launches.contains(&(launches[position].0, false));
                let expected = kept.binary_search(&position).ok().filter(|_| whole);
                prop_assert_eq!(partner, expected.map_or(Missing, At));
            }
        }
    }
}
