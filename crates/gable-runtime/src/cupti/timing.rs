//! Turns CUPTI's timing of kernels off and on.

use gable_cupti::Cupti;
use gable_cupti::layout::CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL as KERNEL_TIMES;
use gable_wire::records::ProfileOrder;

use super::failure::report;

pub(super) struct Timing {
    cupti: &'static Cupti,
    is_wanted: bool,
    is_on: bool,
}

impl Timing {
    pub(super) fn new(cupti: &'static Cupti, order: &ProfileOrder) -> Self {
        Self { cupti, is_wanted: order.takes_times(), is_on: order.takes_times() }
    }

    /// Gives whether that changed anything. CUPTI refuses to turn it on while a sampler of program
    /// counters is enabled.
    pub(super) fn switch(&mut self, on: bool) -> bool {
        let changes = self.is_wanted && on != self.is_on;
        if changes && report(self.cupti.switch_activity(KERNEL_TIMES, on)).is_some() {
            self.is_on = on;
        }
        changes
    }
}
