//! The time for which gable holds the program up.

use std::time::Duration;

use gable_wire::now_ns;
use gable_wire::records::{Hold, ProfileOrder};

use crate::recorder::with_stream;

/// Besides its budget, gable may take one part in this many of the run.
const SHARE_OF_RUN: u64 = 200;
/// The budget for waiting on the sampler, where counting has none.
const SAMPLING_MS: u64 = 1500;
/// Less than this is the ordinary cost of noting a launch.
const NOTABLE_NS: u64 = 100_000;

pub(super) struct Budget {
    is_binding: bool,
    has_timeline: bool,
    allowed_ns: u64,
    start_ns: u64,
    spent_ns: u64,
}

impl Budget {
    pub(super) fn new(order: &ProfileOrder) -> Self {
        let budget_ms = order.rotation.as_ref().and_then(|rotation| rotation.budget_ms);
        Self {
            is_binding: budget_ms.is_some(),
            has_timeline: order.takes_times(),
            allowed_ns: budget_ms.unwrap_or(SAMPLING_MS) * 1_000_000,
            start_ns: now_ns(),
            spent_ns: 0,
        }
    }

    pub(super) fn left(&self) -> Duration {
        let earned_ns = (now_ns() - self.start_ns) / SHARE_OF_RUN;
        Duration::from_nanos((self.allowed_ns + earned_ns).saturating_sub(self.spent_ns))
    }

    /// Whether there is time for a step of counting that takes about this long.
    pub(super) fn allows(&self, step: Duration) -> bool {
        !self.is_binding || self.left() > step
    }

    /// Makes sure that this much is left.
    pub(super) fn top_up(&mut self, least: Duration) {
        self.allowed_ns = self.allowed_ns.max(self.spent_ns + least.as_nanos() as u64);
    }

    /// Leaves this much of what is about to be charged out of the budget, since it has its own.
    pub(super) fn excuse(&mut self, time: Duration) {
        self.allowed_ns += time.as_nanos() as u64;
    }

    /// Charges the time since `start_ns`, and shows it in the timeline as gable's own.
    pub(super) fn charge(&mut self, start_ns: u64) {
        let end_ns = now_ns();
        if end_ns - start_ns < NOTABLE_NS || !self.has_timeline {
            return;
        }
        self.spent_ns += end_ns - start_ns;
        with_stream(|stream| stream.write(&Hold { start_ns, end_ns }));
    }
}
