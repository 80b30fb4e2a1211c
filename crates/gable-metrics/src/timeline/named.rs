//! Durations summed by name.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gable_model::timeline::{Activity, AllocationKind, Call, Event, Process, Region, Statistics};

/// The durations of everything that has one name.
#[derive(Clone, Debug, PartialEq)]
pub struct Named {
    /// The name, in full.
    pub name: String,
    /// The durations.
    pub statistics: Statistics,
}

/// The transfers in one direction.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Transfers {
    /// Their durations.
    pub statistics: Statistics,
    /// Their sizes added up, if the trace has them all.
    pub bytes: Option<u64>,
}

impl Transfers {
    pub(super) fn merge(&mut self, other: &Self) {
        let so_far = if self.statistics.calls == 0 { Some(0) } else { self.bytes };
        self.bytes = so_far.zip(other.bytes).map(|(a, b)| a.saturating_add(b));
        self.statistics.merge(&other.statistics);
    }
}

/// Sums the rows of any number of processes.
#[derive(Default)]
pub(super) struct NamedSum(BTreeMap<String, Statistics>);

impl NamedSum {
    pub fn add(&mut self, rows: Vec<Named>) {
        for Named { name, statistics } in rows {
            self.0.entry(name).or_default().merge(&statistics);
        }
    }

    /// Longest first.
    pub fn finish(self) -> Vec<Named> {
        let named = |(name, statistics)| Named { name, statistics };
        let mut rows: Vec<_> = self.0.into_iter().map(named).collect();
        rows.sort_by_key(|row| Reverse(row.statistics.total_ns));
        rows
    }
}

/// What to call an event.
pub fn event_name<'a>(process: &'a Process, event: &Event) -> &'a str {
    match &event.activity {
        Activity::Kernel(kernel) => &process.strings[process.kernel_name(kernel)],
        Activity::Transfer(transfer) => transfer.direction.name(),
        Activity::Allocation(allocation) if allocation.kind == AllocationKind::Allocate => {
            "allocate"
        }
        Activity::Allocation(_) => "free",
        Activity::Call(Call { name, .. }) | Activity::Region(Region { name, .. }) => {
            &process.strings[*name]
        }
        Activity::GraphLaunch(_) => "graph launch",
        Activity::Counter(counter) => &process.strings[counter.name],
        Activity::Sample(_) => "sample",
        Activity::Gauge(_) => "gauge",
    }
}
