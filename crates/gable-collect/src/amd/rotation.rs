//! One run in which launches take the passes in turn.
//!
//! rocprofv3 moves on to the next group of counters with every launch on a GPU, whatever its
//! kernel. In a loop of two kernels and with an even number of groups, each would see only half.

/// Loops of fewer launches than this are common, so a rotation is never shorter.
const SHORTEST_ROTATION: usize = 7;

/// The passes, repeated up to a prime number. Every launch in a loop then meets all of them,
/// unless the loop's length is a multiple of that prime.
pub(super) fn of(passes: usize) -> Vec<usize> {
    let is_prime = |number: &usize| (2..*number).all(|divisor| !number.is_multiple_of(divisor));
    let length = (passes.max(SHORTEST_ROTATION)..).find(is_prime).unwrap_or(passes);
    (0..passes).cycle().take(if passes > 1 { length } else { passes }).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn each_kernel_of_a_short_loop_meets_every_pass() {
        for (passes, kernels) in (1..=17).flat_map(|a| (1..SHORTEST_ROTATION).map(move |b| (a, b)))
        {
            let rotation = of(passes);
            let met = rotation.iter().cycle().step_by(kernels).take(rotation.len());
            assert_eq!(BTreeSet::from_iter(met).len(), passes);
        }
    }
}
