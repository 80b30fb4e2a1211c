//! When a device was busy, and what its idle time looks like.

use gable_model::ScanError;
use gable_model::timeline::{Activity, Event, Ordered, Process};

use super::named::event_name;

/// A gap at least this long is no longer the cost of one launch.
pub(super) const LONG_GAP_NS: u64 = 1_000_000;
/// How many of the longest gaps are described.
const DESCRIBED_GAPS: usize = 3;
/// Launches are judged in stretches of this many, with no gap over [`LAUNCH_GAP_NS`].
const STRETCH_OPERATIONS: u64 = 32;
const LAUNCH_GAP_NS: u64 = 200_000;
/// A stretch is bound by launches if the device is idle for this share of it.
const LAUNCH_BOUND_IDLE: f64 = 0.4;

/// What one process had one device do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceSummary {
    /// The device.
    pub name: String,
    /// How many kernels and transfers it ran.
    pub operations: u64,
    /// From the start of the first to the end of the last.
    pub span_ns: u64,
    /// How much of that at least one was running.
    pub busy_ns: u64,
    /// How many gaps lasted a millisecond or more.
    pub long_gaps: u64,
    /// Their sum.
    pub long_gaps_ns: u64,
    /// The longest few of them, longest first.
    pub longest_gaps: Vec<Gap>,
    /// The stretches in which it mostly waited for the next launch.
    pub launch_bound: LaunchBound,
}

/// A time in which a device had nothing to do.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    /// When it began.
    pub start_ns: u64,
    /// How long it lasted.
    pub duration_ns: u64,
    /// The work that ended it.
    pub before: String,
    /// The shortest call or region that covers most of it.
    pub host: Option<String>,
}

/// Stretches of short work with gaps between, added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LaunchBound {
    /// When the first began.
    pub start_ns: u64,
    /// How many kernels and transfers they hold.
    pub operations: u64,
    /// How long those ran.
    pub busy_ns: u64,
    /// How long the device waited between them.
    pub idle_ns: u64,
}

/// Follows the work of one device in time order.
#[derive(Default)]
pub(super) struct DeviceWatch {
    summary: DeviceSummary,
    start_ns: u64,
    busy_until_ns: u64,
    stretch: LaunchBound,
    /// Whether the stretch follows one that was bound by launches, so that it counts even if short.
    continues_phase: bool,
}

impl DeviceWatch {
    pub fn add(&mut self, process: &Process, event: &Event) {
        if self.summary.operations == 0 {
            self.start_ns = event.start_ns;
            self.busy_until_ns = event.start_ns;
        }
        let gap_ns = event.start_ns.saturating_sub(self.busy_until_ns);
        let busy_ns = event.end_ns.saturating_sub(self.busy_until_ns.max(event.start_ns));
        if gap_ns >= LONG_GAP_NS {
            self.long_gap(gap_ns, event_name(process, event));
        }
        self.summary.operations += 1;
        self.summary.busy_ns += busy_ns;
        self.busy_until_ns = self.busy_until_ns.max(event.end_ns);
        // The work of a graph has no launches of its own to wait for.
        if gap_ns > LAUNCH_GAP_NS || event.placement().is_some_and(|at| at.graph.is_some()) {
            self.end_stretch();
            self.continues_phase = false;
            return;
        }
        if self.stretch.operations == 0 {
            self.stretch.start_ns = event.start_ns - gap_ns;
        }
        self.stretch.operations += 1;
        self.stretch.busy_ns += busy_ns;
        self.stretch.idle_ns += gap_ns;
        if self.stretch.operations == STRETCH_OPERATIONS {
            self.end_stretch();
        }
    }

    fn long_gap(&mut self, duration_ns: u64, before: &str) {
        self.summary.long_gaps += 1;
        self.summary.long_gaps_ns += duration_ns;
        let gaps = &mut self.summary.longest_gaps;
        let place = gaps.partition_point(|gap| gap.duration_ns >= duration_ns);
        if place < DESCRIBED_GAPS {
            let start_ns = self.busy_until_ns;
            let before = before.to_owned();
            gaps.insert(place, Gap { start_ns, duration_ns, before, host: None });
            gaps.truncate(DESCRIBED_GAPS);
        }
    }

    fn end_stretch(&mut self) {
        let stretch = std::mem::take(&mut self.stretch);
        let is_idle =
            stretch.idle_ns as f64 > LAUNCH_BOUND_IDLE * (stretch.idle_ns + stretch.busy_ns) as f64;
        self.continues_phase =
            is_idle && (self.continues_phase || stretch.operations == STRETCH_OPERATIONS);
        if self.continues_phase {
            let all = &mut self.summary.launch_bound;
            if all.operations == 0 {
                all.start_ns = stretch.start_ns;
            }
            all.operations += stretch.operations;
            all.busy_ns += stretch.busy_ns;
            all.idle_ns += stretch.idle_ns;
        }
    }

    pub fn finish(mut self, name: String) -> DeviceSummary {
        self.end_stretch();
        DeviceSummary { name, span_ns: self.busy_until_ns - self.start_ns, ..self.summary }
    }
}

/// Finds what the host was doing in each of the longest gaps.
pub(super) fn explain_gaps(
    trace: &Ordered,
    devices: &mut [DeviceSummary],
) -> Result<(), ScanError> {
    let gaps = devices.iter_mut().flat_map(|device| &mut device.longest_gaps);
    let mut gaps: Vec<(&mut Gap, u64)> = gaps.map(|gap| (gap, u64::MAX)).collect();
    if gaps.is_empty() || trace.census.calls + trace.census.regions == 0 {
        return Ok(());
    }
    trace.for_each(|event| {
        if !matches!(event.activity, Activity::Call(_) | Activity::Region(_)) {
            return;
        }
        for (gap, shortest_ns) in &mut gaps {
            let until_ns = event.end_ns.min(gap.start_ns + gap.duration_ns);
            let overlap_ns = until_ns.saturating_sub(event.start_ns.max(gap.start_ns));
            if overlap_ns > gap.duration_ns / 2 && event.duration_ns() < *shortest_ns {
                *shortest_ns = event.duration_ns();
                gap.host = Some(event_name(&trace.process, event).to_owned());
            }
        }
    })
}
