//! The gaps before kernels that were already launched, which a host that is further ahead cannot close.

use std::collections::BTreeMap;
use std::ops::Range;

use gable_model::timeline::Event;

use super::spans::Spans;

/// A driver makes the host wait long before so many launches are pending.
const MOST_PENDING: usize = 1 << 14;

/// Takes launches and work in time order.
#[derive(Default)]
pub(super) struct Queue {
    /// When the latest launches returned, by correlation id.
    launched_ns: BTreeMap<u64, u64>,
    busy_until_ns: u64,
    gaps: Vec<Range<u64>>,
}

impl Queue {
    pub fn launch(&mut self, call: &Event) {
        self.launched_ns.insert(call.correlation, call.end_ns);
        if self.launched_ns.len() > MOST_PENDING {
            self.launched_ns.pop_first();
        }
    }

    pub fn run(&mut self, work: &Event) {
        let gap = self.busy_until_ns..work.start_ns;
        let was_launched =
            self.launched_ns.get(&work.correlation).is_some_and(|&ns| ns <= gap.start);
        if work.correlation != 0 && was_launched && !gap.is_empty() {
            self.gaps.push(gap);
        }
        self.busy_until_ns = self.busy_until_ns.max(work.end_ns);
    }

    pub fn gaps(&self) -> Spans {
        self.gaps.iter().cloned().collect()
    }
}
