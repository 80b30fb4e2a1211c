//! Pairs the launches of two runs. Counters on the wrong launch are worse than none.
//!
//! A launch is the n-th with its signature on its thread of its process. If the runs disagree on
//! how many there are of any of these, nothing tells which one is missing, so none is paired.

use std::collections::HashMap;

use super::run::{Launch, Process, Signature};

/// For each launch of `timed`, in order, the same launch in `counted`.
pub(super) fn pair<'a>(timed: &[Process], counted: &'a [Process]) -> Vec<Option<&'a Launch>> {
    let mut pairs = Vec::new();
    for (process, threads) in timed.iter().enumerate() {
        let other = counted
            .get(process)
            .filter(|other| counted.len() == timed.len() && other.len() == threads.len());
        for (thread, launches) in threads.iter().enumerate() {
            pairs.extend(pair_thread(launches, other.map_or(&[], |other| &other[thread])));
        }
    }
    pairs
}

fn pair_thread<'a>(timed: &[Launch], counted: &'a [Launch]) -> Vec<Option<&'a Launch>> {
    let mut pairs = vec![None; timed.len()];
    let others = positions(counted);
    for (signature, ours) in positions(timed) {
        if let Some(theirs) = others.get(signature).filter(|theirs| theirs.len() == ours.len()) {
            ours.iter().zip(theirs).for_each(|(&our, &their)| pairs[our] = Some(&counted[their]));
        }
    }
    pairs
}

fn positions(launches: &[Launch]) -> HashMap<&Signature, Vec<usize>> {
    let mut positions: HashMap<_, Vec<_>> = HashMap::new();
    for (position, launch) in launches.iter().enumerate() {
        positions.entry(&launch.signature).or_default().push(position);
    }
    positions
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Launches of the given grid sizes, whose one value is `first` plus their position.
    fn thread(grids: &[u32], first: usize) -> Vec<Launch> {
        let launch = |(position, &grid)| Launch {
            signature: Signature { grid: [grid, 1, 1], ..Signature::default() },
            values: vec![(first + position) as f64],
            ..Launch::default()
        };
        grids.iter().enumerate().map(launch).collect()
    }

    fn paired(timed: &[Process], counted: &[Process]) -> Vec<Option<usize>> {
        pair(timed, counted).iter().map(|launch| Some((*launch)?.values[0] as usize)).collect()
    }

    #[test]
    fn different_kernels_may_change_their_order() {
        let pairs = paired(&[vec![thread(&[1, 2, 1], 0)]], &[vec![thread(&[2, 1, 1], 0)]]);
        assert_eq!(pairs, [Some(1), Some(0), Some(2)]);
    }

    #[test]
    fn a_missing_thread_or_process_does_not_shift_the_others() {
        let [a, b] = [thread(&[1], 0), thread(&[1], 1)];
        assert_eq!(paired(&[vec![a.clone(), b.clone()]], &[vec![b.clone()]]), [None, None]);
        assert_eq!(paired(&[vec![a], vec![b.clone()]], &[vec![b]]), [None, None]);
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(256))]

        #[test]
        fn missing_launches_cost_their_own_kind_and_mispair_none(
            launches in prop::collection::vec((0..6_u32, prop::bool::weighted(0.9)), 0..40)
        ) {
            let timed = thread(&launches.iter().map(|&(grid, _)| grid).collect::<Vec<_>>(), 0);
            let mut counted = timed.clone();
            counted.retain(|launch| launches[launch.values[0] as usize].1);
            for (position, found) in paired(&[vec![timed]], &[vec![counted]]).into_iter().enumerate() {
                let whole = !launches.contains(&(launches[position].0, false));
                prop_assert_eq!(found, whole.then_some(position));
            }
        }
    }
}
