//! Sets of moments.

use std::ops::Range;

/// Stretches of time that are in order and apart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Spans(Vec<Range<u64>>);

impl FromIterator<Range<u64>> for Spans {
    fn from_iter<Ranges: IntoIterator<Item = Range<u64>>>(ranges: Ranges) -> Self {
        let mut ranges = Vec::from_iter(ranges.into_iter().filter(|range| !range.is_empty()));
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            kept.end = if touches { kept.end.max(next.end) } else { kept.end };
            touches
        });
        Self(ranges)
    }
}

impl Spans {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().cloned()
    }

    /// Their parts that lie in `range`.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let later = &self.0[self.0.partition_point(|own| own.end <= range.start)..];
        let parts = later.iter().map(move |own| own.start.max(range.start)..own.end.min(range.end));
        parts.take_while(|part| !part.is_empty())
    }

    pub fn ns_within(&self, range: Range<u64>) -> u64 {
        self.within(range).map(|part| part.end - part.start).sum()
    }

    /// Removes what it has in common with `other`, and gives that.
    pub fn take(&mut self, other: &Self) -> Self {
        let mut taken = Vec::new();
        for own in std::mem::take(&mut self.0) {
            let mut start = own.start;
            for part in other.within(own.clone()) {
                self.0.extend((start < part.start).then_some(start..part.start));
                start = part.end;
                taken.push(part);
            }
            self.0.extend((start < own.end).then_some(start..own.end));
        }
        Self(taken)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(gable_testkit::seeded(256))]

        #[test]
        fn each_moment_is_either_taken_or_left(
            lists in prop::array::uniform2(prop::collection::vec((0..40_u64, 0..40_u64), 0..8)),
        ) {
            let [mut own, other] = lists.clone().map(|list| Spans::from_iter(list.into_iter().map(|(a, b)| a..b)));
            let taken = own.take(&other);
            for ns in 0..40 {
                let [had, lost] = lists.each_ref().map(|list| list.iter().any(|&(a, b)| (a..b).contains(&ns)));
                let found = [&own, &taken].map(|spans| spans.ns_within(ns..ns + 1));
                prop_assert_eq!(found, [had && !lost, had && lost].map(u64::from));
            }
        }
    }
}
