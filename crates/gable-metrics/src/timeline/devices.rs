//! When a device was busy, and what its idle time looks like.

use gable_model::ScanError;
use gable_model::timeline::{Activity, Event, OWN_NAME, Ordered, Process, RECORDING_SENSOR};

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
    /// From the start of the first to the end of the last, less the time that it waited for gable.
    pub span_ns: u64,
    /// How much of that at least one was running.
    pub busy_ns: u64,
    /// How long at least one kernel was running that does not communicate.
    pub compute_ns: u64,
    /// How many of its kernels communicate.
    pub communication_launches: u64,
    /// How long at least one of those was running.
    pub communication_ns: u64,
    /// The part of that in which no other kernel ran.
    pub exposed_communication_ns: u64,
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

/// The time in which at least one of some kernels ran, from those in time order.
#[derive(Default)]
struct Covered {
    ns: u64,
    until_ns: u64,
}

impl Covered {
    fn add(&mut self, event: &Event) {
        let more_ns = event.end_ns.saturating_sub(self.until_ns.max(event.start_ns));
        grow(&mut self.ns, more_ns.saturating_mul(event.weight()));
        self.until_ns = self.until_ns.max(event.end_ns);
    }
}

/// Follows the work of one device in time order.
#[derive(Default)]
pub(super) struct DeviceWatch {
    summary: DeviceSummary,
    start_ns: u64,
    busy_until_ns: u64,
    in_kernels: Covered,
    computing: Covered,
    communicating: Covered,
    /// The times in which gable held the program up, as far as they may reach past `busy_until_ns`.
    holds_ns: Vec<(u64, u64)>,
    /// How long the device was idle for those.
    held_ns: u64,
    /// Whether kernels may be running that are not recorded.
    is_between_windows: bool,
    /// How many others the latest kernel stands for. So do the gaps that follow it.
    repeats: u64,
    stretch: LaunchBound,
    /// How many of the stretch's operations were recorded.
    stretch_length: u64,
    /// Whether the stretch follows one that was bound by launches, so that it counts even if short.
    continues_phase: bool,
}

impl DeviceWatch {
    /// Takes a call in which gable held the program up.
    pub fn hold(&mut self, call: &Event) {
        let start_ns = self.holds_ns.last().map_or(0, |&(_, end_ns)| end_ns).max(call.start_ns);
        self.holds_ns.push((start_ns, call.end_ns.max(start_ns)));
    }

    /// Takes the beginning or the end of a time in which kernels are not recorded.
    pub fn switch(&mut self, time_ns: u64, is_on: bool) {
        if self.is_between_windows {
            self.busy_until_ns = self.busy_until_ns.max(time_ns);
        }
        self.is_between_windows = !is_on;
        self.repeats = 0;
        self.end_stretch();
    }

    /// How long the device has been idle at `now_ns`, other than for gable.
    fn gap_until(&mut self, now_ns: u64) -> u64 {
        let since_ns = self.busy_until_ns;
        self.holds_ns.retain(|&(_, end_ns)| end_ns > since_ns);
        let held = |&(start_ns, end_ns): &(u64, u64)| {
            end_ns.min(now_ns).saturating_sub(start_ns.max(since_ns))
        };
        let held_ns: u64 = self.holds_ns.iter().map(held).sum();
        self.held_ns += held_ns;
        now_ns.saturating_sub(since_ns) - held_ns
    }

    pub fn add(&mut self, process: &Process, event: &Event, communicates: bool) {
        if self.summary.operations == 0 {
            self.start_ns = event.start_ns;
            self.busy_until_ns = event.start_ns;
        }
        if let Activity::Kernel(_) = event.activity {
            self.repeats = event.weight() - 1;
            self.in_kernels.add(event);
            if communicates {
                self.communicating.add(event);
                grow(&mut self.summary.communication_launches, event.weight());
            } else {
                self.computing.add(event);
            }
        }
        let gap_ns = if self.is_between_windows { 0 } else { self.gap_until(event.start_ns) };
        let all_gaps_ns = gap_ns.saturating_mul(self.repeats + 1);
        let busy_ns = event.end_ns.saturating_sub(self.busy_until_ns.max(event.start_ns));
        let busy_ns = busy_ns.saturating_mul(event.weight());
        if gap_ns >= LONG_GAP_NS {
            grow(&mut self.summary.long_gaps, self.repeats + 1);
            grow(&mut self.summary.long_gaps_ns, all_gaps_ns);
            self.describe_gap(gap_ns, event_name(process, event));
        }
        grow(&mut self.summary.operations, event.weight());
        grow(&mut self.summary.busy_ns, busy_ns);
        self.busy_until_ns = self.busy_until_ns.max(event.end_ns);
        // The work of a graph has no launches of its own to wait for.
        let is_in_graph = event.placement().is_some_and(|at| at.graph.is_some());
        if gap_ns > LAUNCH_GAP_NS || is_in_graph || self.is_between_windows {
            self.end_stretch();
            self.continues_phase = false;
            return;
        }
        let start_ns = event.start_ns - gap_ns;
        let operations = event.weight();
        self.stretch.add(LaunchBound { start_ns, operations, busy_ns, idle_ns: all_gaps_ns });
        self.stretch_length += 1;
        if self.stretch_length == STRETCH_OPERATIONS {
            self.end_stretch();
        }
    }

    fn describe_gap(&mut self, duration_ns: u64, before: &str) {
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
        let is_whole = std::mem::take(&mut self.stretch_length) == STRETCH_OPERATIONS;
        let [idle_ns, busy_ns] = [stretch.idle_ns, stretch.busy_ns].map(|ns| ns as f64);
        let is_idle = idle_ns > LAUNCH_BOUND_IDLE * (idle_ns + busy_ns);
        self.continues_phase = is_idle && (self.continues_phase || is_whole);
        if self.continues_phase {
            self.summary.launch_bound.add(stretch);
        }
    }

    pub fn finish(mut self, name: String) -> DeviceSummary {
        self.end_stretch();
        let span_ns = self.busy_until_ns - self.start_ns - self.held_ns;
        let mut summary = DeviceSummary { name, span_ns, ..self.summary };
        // Estimates from windows can be more than there was time for.
        let mut left_ns = span_ns;
        let idle_ns = &mut summary.launch_bound.idle_ns;
        for ns in [&mut summary.busy_ns, &mut summary.long_gaps_ns, idle_ns] {
            *ns = left_ns.min(*ns);
            left_ns -= *ns;
        }
        summary.communication_ns = self.communicating.ns.min(summary.busy_ns);
        summary.compute_ns = self.computing.ns;
        summary.exposed_communication_ns =
            self.in_kernels.ns.saturating_sub(self.computing.ns).min(summary.communication_ns);
        summary
    }
}

impl LaunchBound {
    fn add(&mut self, more: Self) {
        if self.operations == 0 {
            self.start_ns = more.start_ns;
        }
        grow(&mut self.operations, more.operations);
        grow(&mut self.busy_ns, more.busy_ns);
        grow(&mut self.idle_ns, more.idle_ns);
    }
}

fn grow(total: &mut u64, more: u64) {
    *total = total.saturating_add(more);
}

/// Whether an event stands for time in which gable held the program up.
pub(super) fn is_own_call(process: &Process, event: &Event) -> bool {
    matches!(event.activity, Activity::Call(call) if &process.strings[call.name] == OWN_NAME)
}

/// When a profile stopped and began to record kernels, in order.
pub(super) fn recording_switches(trace: &Ordered) -> Result<Vec<(u64, bool)>, ScanError> {
    let mut switches = Vec::new();
    if trace.process.strings.iter().any(|(_, text)| text == RECORDING_SENSOR) {
        trace.try_for_each_sampled(|event| {
            switches.extend(trace.process.recording_switch(event).map(|it| (event.start_ns, it)));
            Ok(())
        })?;
    }
    Ok(switches)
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
        if !matches!(event.activity, Activity::Call(_) | Activity::Region(_))
            || is_own_call(&trace.process, event)
        {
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
