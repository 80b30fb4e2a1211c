//! Stretches of time that do not overlap.

use std::ops::Range;

/// In order.
#[derive(Debug, Default)]
pub struct Intervals(Vec<Range<u64>>);

impl Intervals {
    /// It must not begin before an earlier one did.
    pub fn push(&mut self, new: Range<u64>) {
        match self.0.last_mut() {
            Some(last) if new.start <= last.end => last.end = last.end.max(new.end),
            _ => self.0.push(new),
        }
    }

    fn after(&self, ns: u64) -> &[Range<u64>] {
        &self.0[self.0.partition_point(|interval| interval.end <= ns)..]
    }

    pub fn contains(&self, ns: u64) -> bool {
        self.after(ns).first().is_some_and(|interval| interval.contains(&ns))
    }

    /// The parts of `whole` that are in none of them.
    pub fn gaps(&self, Range { start, end }: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let within = self.after(start).iter().take_while(move |interval| interval.start < end);
        let starts = [start].into_iter().chain(within.clone().map(|interval| interval.end));
        let ends = within.map(|interval| interval.start).chain([end]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(gable_testkit::seeded(256))]

        #[test]
        fn gaps_are_the_moments_in_no_interval(mut all in prop::collection::vec((0..40_u64, 0..9_u64), 0..8), start in 0..50_u64, end in 0..50_u64) {
            all.sort_unstable();
            let mut intervals = Intervals::default();
            all.iter().for_each(|&(start, length)| intervals.push(start..start + length));
            let is_in = |ns: &u64| all.iter().any(|&(start, length)| (start..start + length).contains(ns));
            prop_assert!((0..50).all(|ns| intervals.contains(ns) == is_in(&ns)));
            prop_assert!(intervals.gaps(start..end).flatten().eq((start..end).filter(|ns| !is_in(ns))));
        }
    }
}
