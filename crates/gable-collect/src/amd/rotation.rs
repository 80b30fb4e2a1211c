//! One run in which launches take the passes in turn.
//!
//! rocprofv3 moves on to the next group of counters with every launch on a GPU, whatever its
//! kernel. In a loop of two kernels and with an even number of groups, each would see only half.

/// Loops of fewer launches than this are common, so a rotation is never shorter.
const SHORTEST_ROTATION: usize = 7;

/// The pass of each turn. The first `telling` passes get half of the turns, so that a kernel with
/// few launches is likely to meet them.
///
/// The number of turns is a prime, so every launch in a loop meets all of them unless the loop's
/// length is a multiple of it. The telling turns are the squares modulo that prime: whatever the
/// length of a loop, its launches never go long without one.
pub(super) fn of(passes: usize, telling: usize) -> Vec<usize> {
    if passes <= 1 {
        return Vec::from_iter(0..passes);
    } else if telling == 0 || telling == passes {
        return (0..passes).cycle().take(prime_from(passes)).collect();
    }
    let length = prime_from(2 * telling.max(passes - telling) + 1);
    let is_square = |turn| (0..length).any(|root| root * root % length == turn);
    let mut first = (0..telling).cycle();
    let mut others = (telling..passes).cycle();
    (0..length).filter_map(|it| if is_square(it) { first.next() } else { others.next() }).collect()
}

fn prime_from(least: usize) -> usize {
    let is_prime = |number: &usize| (2..*number).all(|divisor| !number.is_multiple_of(divisor));
    (least.max(SHORTEST_ROTATION)..).find(is_prime).unwrap_or(least)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn each_kernel_of_a_short_loop_meets_every_pass() {
        for (passes, kernels) in (1..=17).flat_map(|a| (1..SHORTEST_ROTATION).map(move |b| (a, b)))
        {
            for rotation in (0..=passes).map(|telling| of(passes, telling)) {
                let met = rotation.iter().cycle().step_by(kernels).take(rotation.len());
                assert_eq!(BTreeSet::from_iter(met).len(), passes);
            }
        }
    }

    #[test]
    fn a_few_launches_meet_the_most_telling_pass_wherever_they_are_in_a_loop() {
        for rotation in (2..=17).map(|passes| of(passes, 1)) {
            let length = rotation.len();
            for (place, kernels) in (0..length).flat_map(|a| (1..length).map(move |b| (a, b))) {
                let mut met = rotation.iter().cycle().skip(place).step_by(kernels).take(6);
                assert!(met.any(|&pass| pass == 0), "{place} of {kernels} in {rotation:?}");
            }
        }
    }
}
