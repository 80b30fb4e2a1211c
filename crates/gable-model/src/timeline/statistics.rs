//! Running statistics of durations.

use std::hash::Hash;

use foldhash::HashMap;

use super::event::Event;
use super::region::RegionKind;

/// One call, or several that were timed together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimedCalls {
    /// How long they took; 0 if that was lost.
    pub total_ns: u64,
    /// How many they are.
    pub calls: u64,
}

/// The count, total, extremes and spread of some durations.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Statistics {
    /// How many there are.
    pub calls: u64,
    /// Their sum, without [`Self::nested_ns`].
    pub total_ns: u64,
    /// The sum of those that lie inside another of them.
    pub nested_ns: u64,
    /// The shortest.
    pub min_ns: u64,
    /// The longest.
    pub max_ns: u64,
    /// The sum of their squares. It is exact, so the order of additions does not matter.
    pub squares: u128,
    /// Whether some are known only by their sum. They count as equal, so the true extremes and
    /// spread are wider by an unknown amount.
    pub has_pooled: bool,
    /// Whether some are of an unknown number of calls, so that [`Self::calls`] is only the least.
    pub has_uncounted: bool,
}

impl Statistics {
    /// Adds a duration.
    pub fn add(&mut self, duration_ns: u64) {
        self.merge(&Self {
            calls: 1,
            total_ns: duration_ns,
            min_ns: duration_ns,
            max_ns: duration_ns,
            squares: u128::from(duration_ns).pow(2),
            ..Self::default()
        });
    }

    /// Adds a duration that lies inside one that it has, and so takes no more time.
    fn add_nested(&mut self, duration_ns: u64) {
        let total_ns = self.total_ns;
        self.add(duration_ns);
        self.total_ns = total_ns;
        self.nested_ns = self.nested_ns.saturating_add(duration_ns);
    }

    /// Adds `calls` durations that are known by their sum, as those of a
    /// [kernel](super::Kernel::calls) are.
    pub fn add_calls(&mut self, calls: u64, total_ns: u64) {
        if calls <= 1 {
            self.has_pooled |= calls == 0;
            self.has_uncounted |= calls == 0;
            return self.add(total_ns);
        }

        self.merge(&Self {
            calls,
            total_ns,
            min_ns: total_ns / calls,
            max_ns: total_ns.div_ceil(calls),
            squares: u128::from(total_ns).pow(2) / u128::from(calls),
            has_pooled: true,
            ..Self::default()
        });
    }

    /// Adds all the durations of `other`.
    pub fn merge(&mut self, other: &Self) {
        if other.calls == 0 {
            return;
        }
        self.min_ns = if self.calls == 0 { other.min_ns } else { self.min_ns.min(other.min_ns) };
        self.max_ns = self.max_ns.max(other.max_ns);
        self.calls += other.calls;
        self.has_pooled |= other.has_pooled;
        self.has_uncounted |= other.has_uncounted;
        self.nested_ns = self.nested_ns.saturating_add(other.nested_ns);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.squares = self.squares.saturating_add(other.squares);
    }

    /// The mean, or 0 of nothing.
    pub fn mean_ns(&self) -> f64 {
        self.total_ns.saturating_add(self.nested_ns) as f64 / self.calls.max(1) as f64
    }

    /// The sample variance, which divides by one less than the count; 0 for a single call.
    pub fn variance(&self) -> f64 {
        if self.calls < 2 {
            return 0.0;
        }
        // Subtracting in integers keeps a small spread of long durations from cancelling away.
        let calls = u128::from(self.calls);
        let total_squared = u128::from(self.total_ns.saturating_add(self.nested_ns)).pow(2);
        let whole = self.squares.saturating_sub(total_squared / calls) as f64;
        let fraction = (total_squared % calls) as f64 / calls as f64;
        (whole - fraction).max(0.0) / (self.calls - 1) as f64
    }

    /// The sample standard deviation.
    pub fn deviation_ns(&self) -> f64 {
        self.variance().sqrt()
    }
}

/// The times of one process's regions, from its events in time order. A region inside one of its
/// own name adds no time.
pub struct RegionTimes<Key> {
    /// By key and thread, with the end of the latest that is inside no other.
    all: HashMap<(Key, u32), (Statistics, u64)>,
}

impl<Key> Default for RegionTimes<Key> {
    fn default() -> Self {
        Self { all: HashMap::default() }
    }
}

impl<Key: Eq + Hash> RegionTimes<Key> {
    /// Adds a region under a key that holds its name.
    pub fn add(&mut self, key: Key, event: &Event, kind: RegionKind) {
        let (statistics, until_ns) = self.all.entry((key, event.thread)).or_default();
        // Started ranges overlap as requests do, and each takes its own time.
        if event.start_ns < *until_ns && event.end_ns <= *until_ns && kind != RegionKind::FreeRange
        {
            statistics.add_nested(event.duration_ns());
        } else {
            statistics.add(event.duration_ns());
            *until_ns = event.end_ns;
        }
    }

    /// The times of each key, over all threads.
    pub fn finish(self) -> HashMap<Key, Statistics> {
        let mut by_key = HashMap::<_, Statistics>::default();
        for ((key, _), (statistics, _)) in self.all {
            by_key.entry(key).or_default().merge(&statistics);
        }
        by_key
    }
}

#[cfg(test)]
mod tests {
    use super::Statistics;

    #[test]
    fn small_spread_of_long_durations_is_exact() {
        let hour = 3_600_000_000_000;
        let mut statistics = Statistics::default();
        [hour + 1, hour + 2, hour + 4].into_iter().for_each(|ns| statistics.add(ns));
        assert!((statistics.variance() - 7.0 / 3.0).abs() < 1e-12);
        assert_eq!((statistics.min_ns, statistics.max_ns), (hour + 1, hour + 4));
    }
}
