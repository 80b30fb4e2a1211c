//! One run in which launches take the passes in turn.
//!
//! rocprofv3 moves on to the next group of counters with every launch on a GPU, whatever its
//! kernel. In a loop of two kernels and with an even number of groups, each would see only half.

use std::collections::HashMap;
use std::ops::Range;

use super::run::Launch;
use crate::profile::Multiplexing;

/// Loops of fewer launches than this are common, so a rotation is never shorter.
const SHORTEST_ROTATION: usize = 7;

/// The passes, repeated up to a prime number. Every launch in a loop then meets all of them,
/// unless the loop's length is a multiple of that prime.
pub(super) fn rotation(passes: usize) -> Vec<usize> {
    let is_prime = |number: &usize| (2..*number).all(|divisor| !number.is_multiple_of(divisor));
    let length = (passes.max(SHORTEST_ROTATION)..).find(is_prime).unwrap_or(passes);
    (0..passes).cycle().take(if passes > 1 { length } else { passes }).collect()
}

/// For each launch, the nearest of its kind that counted the `columns` of one pass.
pub(super) fn lenders(
    launches: &[&Launch],
    columns: &Range<usize>,
    how: Multiplexing,
) -> Vec<Option<usize>> {
    let mut kinds = HashMap::<_, Vec<usize>>::new();
    for (position, launch) in launches.iter().enumerate() {
        let shape = (how == Multiplexing::LaunchShape).then(|| (launch.sizes, launch.resources[0]));
        kinds
            .entry((launch.process, launch.gpu, &launch.kernel, shape))
            .or_default()
            .push(position);
    }
    let has_counted = |position: usize| {
        let values = launches[position].values.get(columns.clone()).unwrap_or_default();
        values.iter().any(|value| !value.is_nan())
    };
    let mut lenders = vec![None; launches.len()];
    for kind in kinds.values() {
        let counted = Vec::from_iter((0..kind.len()).filter(|&turn| has_counted(kind[turn])));
        for (turn, &position) in kind.iter().enumerate() {
            let next = counted.partition_point(|&other| other < turn);
            let around = counted[next.saturating_sub(1)..].iter().take(2);
            lenders[position] = around.min_by_key(|other| other.abs_diff(turn)).map(|&it| kind[it]);
        }
    }
    lenders
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn each_kernel_of_a_short_loop_meets_every_pass() {
        for (passes, kernels) in (1..=17).flat_map(|a| (1..SHORTEST_ROTATION).map(move |b| (a, b)))
        {
            let rotation = rotation(passes);
            let met = rotation.iter().cycle().step_by(kernels).take(rotation.len());
            assert_eq!(BTreeSet::from_iter(met).len(), passes);
        }
    }
}
