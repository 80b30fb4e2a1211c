//! The launcher's window of short samples, for a graph whose kernels would share long ones.

use gable_wire::records::Wish;

use super::durations::Durations;
use super::windows::Work;

/// A graph needs one if its kernels are shorter than this on average.
const SHORT_KERNEL_NS: u64 = 10_000;
/// It keeps the counters from PC samples for no more launches than this.
const MOST_LAUNCHES: u64 = 32;

#[derive(Clone, Copy)]
pub(super) struct FineWindow {
    graph: Work,
    /// How many launches the graph has had when the window is full.
    full_at: u64,
}

impl FineWindow {
    /// The one that begins after so many launches of a graph, of which one had these kernels.
    pub(super) fn plan(
        graph: Work,
        launches: u64,
        (durations, kernels): (Durations, u64),
    ) -> Option<Self> {
        let Durations { span_ns: [start_ns, end_ns], total_ns, .. } = durations;
        let window_ns = (Wish::FINE_INTERVAL * Wish::FINE_SAMPLES).as_nanos() as u64;
        let needed = window_ns.div_ceil((end_ns - start_ns).max(1)).min(MOST_LAUNCHES);
        (total_ns < SHORT_KERNEL_NS * kernels).then_some(Self { graph, full_at: launches + needed })
    }

    /// Whether it wants the next launch of a graph that has had so many.
    pub(super) fn wants(self, graph: Work, launches: u64) -> bool {
        self.graph == graph && launches < self.full_at
    }
}
