//! Keeps times that cannot be true out of an imported trace, and names them.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use gable_model::timeline::{Activity, Event, Kernel, Ordered, Process, Sorter};
use gable_model::{ScanError, Warning, WarningCode, short_name};

/// How many kernels a warning names.
const NAMED: usize = 3;
/// How far a GPU's times may be off the host's, to whose clock they are converted.
const SKEW_NS: u64 = 20_000;
/// A clock that counts from the machine's start is past this when any program runs.
const LEAST_UPTIME_NS: u64 = 1_000_000_000;
/// How many launches may wait for their calls at once. In a trace without those calls all would.
const MOST_PENDING: usize = 1 << 16;

pub(super) fn mend(trace: Ordered) -> Result<Ordered, ScanError> {
    shorten_overlaps(leave_out_early(leave_out_untimed(trace)?)?)
}

/// The names of some launches, and how many there are.
#[derive(Default)]
struct Launches {
    count: u64,
    names: BTreeSet<String>,
}

impl Launches {
    fn add(&mut self, process: &Process, event: &Event) {
        self.count += 1;
        if self.names.len() <= NAMED {
            self.names.insert(match &event.activity {
                Activity::Kernel(kernel) => {
                    short_name(&process.strings[process.kernel_name(kernel)])
                }
                _ => "a copy".into(),
            });
        }
    }

    fn names(&self) -> String {
        let named = self.names.iter().take(NAMED).map(|name| format!("{name:?}"));
        Vec::from_iter(named.chain((self.names.len() > NAMED).then(|| "others".into()))).join(", ")
    }
}

/// A time of 0 is how CUPTI and ROCm say that they have none, and no kernel ends as it starts.
fn leave_out_untimed(trace: Ordered) -> Result<Ordered, ScanError> {
    let Some((start_ns, end_ns)) = trace.census.extent_ns else { return Ok(trace) };
    let has_empty_kernels = trace.census.has_empty_kernels && !trace.process.is_exported;
    if start_ns > 0 && !has_empty_kernels {
        return Ok(trace);
    }
    let mut first_ns = u64::MAX;
    trace.for_each(|event| {
        if event.placement().is_some() && 0 < event.start_ns && event.start_ns < event.end_ns {
            first_ns = first_ns.min(event.start_ns);
        }
    })?;
    // Otherwise the trace may count from its first event.
    let counts_uptime = first_ns >= LEAST_UPTIME_NS.max(end_ns.saturating_sub(first_ns));
    let is_untimed = |event: &Event| match event.activity {
        Activity::Kernel(_) if has_empty_kernels && event.duration_ns() == 0 => true,
        Activity::Kernel(_) | Activity::Transfer(_) | Activity::Counter(_) => {
            event.end_ns == 0 || event.start_ns == 0 && counts_uptime
        }
        _ => false,
    };
    // If no launch has a time, their calls are all that there is to show.
    if first_ns == u64::MAX {
        return Ok(trace);
    }
    let mut untimed = Launches::default();
    let mut sorter = Sorter::default();
    trace.try_for_all(|event| match (is_untimed(event), &event.activity) {
        (false, _) => sorter.push(*event),
        (true, Activity::Counter(_)) => {
            sorter.push(Event { start_ns: first_ns, end_ns: first_ns, ..*event })
        }
        (true, _) => {
            untimed.add(&trace.process, event);
            Ok(())
        }
    })?;
    let message = format!(
        "{} of its launches have no times, and are left out: those of {}",
        untimed.count,
        untimed.names()
    );
    let mut process = trace.process;
    let warning = Warning::of(WarningCode::UntimedLaunches, message).about("zero");
    process.warnings.extend((untimed.count > 0).then_some(warning));
    sorter.finish(process)
}

/// No work begins before the call that launches it.
fn leave_out_early(trace: Ordered) -> Result<Ordered, ScanError> {
    let work = trace.census.kernels + trace.census.transfers;
    let is_sound = trace.census.lead_ns.is_some_and(|ns| ns <= SKEW_NS);
    // In its own files, gable has placed the launches that it could only count.
    if work == 0 || trace.census.calls == 0 || is_sound || trace.process.is_exported {
        return Ok(trace);
    }
    // Calls get their ids as they begin, so work with a higher one than any call yet is early.
    let mut latest_call = 0;
    let mut pending = BTreeMap::<u64, Vec<Event>>::new();
    let mut calls_ns = HashMap::default();
    let mut early = Launches::default();
    let mut lead_ns = 0;
    trace.for_each(|event| match event.activity {
        Activity::Call(_) => {
            latest_call = latest_call.max(event.correlation);
            for launch in pending.remove(&event.correlation).into_iter().flatten() {
                if launch.start_ns.saturating_add(SKEW_NS) < event.start_ns {
                    calls_ns.insert(event.correlation, event.start_ns);
                    lead_ns = lead_ns.max(event.start_ns - launch.start_ns);
                    early.add(&trace.process, &launch);
                }
            }
        }
        Activity::Kernel(_) | Activity::Transfer(_) if event.correlation > latest_call => {
            pending.entry(event.correlation).or_default().push(*event);
            if pending.len() > MOST_PENDING {
                pending.pop_first();
            }
        }
        _ => {}
    })?;
    if early.count == 0 {
        return Ok(trace);
    }
    // Work that waits in a queue hides the offset of a clock, so a tenth of it is enough to show one.
    let is_offset = early.count >= (work / 10).max(8);
    let mut sorter = Sorter::default();
    trace.try_for_all(|event| {
        let is_on_gpu =
            event.placement().is_some() || matches!(event.activity, Activity::Counter(_));
        let is_early = |call_ns: &u64| event.start_ns.saturating_add(SKEW_NS) < *call_ns;
        if is_on_gpu && is_offset {
            let [start_ns, end_ns] =
                [event.start_ns, event.end_ns].map(|ns| ns.saturating_add(lead_ns));
            sorter.push(Event { start_ns, end_ns, ..*event })
        } else if event.placement().is_some()
            && calls_ns.get(&event.correlation).is_some_and(is_early)
        {
            Ok(())
        } else {
            sorter.push(*event)
        }
    })?;
    let outcome = match is_offset {
        true => {
            "so the GPU's clock is behind the host's, and all of its work is moved later by that much"
        }
        false => "and are left out",
    };
    let message = format!(
        "{} launches of {} start up to {lead_ns} ns before the calls that made them, {outcome}",
        early.count,
        early.names()
    );
    let code = if is_offset { WarningCode::RepairedTimes } else { WarningCode::UntimedLaunches };
    let mut process = trace.process;
    process.warnings.push(Warning::of(code, message).about("early"));
    sorter.finish(process)
}

/// A stream runs its kernels in order. With programmatic dependent launch one may begin before
/// the last has ended, but it does not end first. Such a pair got the end of one batch of launches.
fn shorten_overlaps(trace: Ordered) -> Result<Ordered, ScanError> {
    if !trace.census.has_unordered_streams {
        return Ok(trace);
    }
    let mut latest = HashMap::<_, (u64, Event)>::default();
    // By place among the events.
    let mut ends_ns = BTreeMap::new();
    let mut overlapping = Launches::default();
    let mut streams = BTreeSet::new();
    let mut places = 0..;
    trace.for_each(|event| {
        let place = places.next().unwrap_or_default();
        let Activity::Kernel(Kernel { placement, .. }) = event.activity else { return };
        let Some(stream) = placement.in_order_stream() else { return };
        let Some((earlier, before)) = latest.insert(stream, (place, *event)) else {
            return;
        };
        if before.start_ns < event.start_ns
            && event.start_ns < event.end_ns
            && event.end_ns <= before.end_ns
            && (event.correlation != before.correlation || event.correlation == 0)
        {
            ends_ns.insert(earlier, event.start_ns);
            overlapping.add(&trace.process, &before);
            streams.insert(placement.stream);
        }
    })?;
    if ends_ns.is_empty() {
        return Ok(trace);
    }
    let mut sorter = Sorter::default();
    let mut places = 0..;
    trace.try_for_all(|event| {
        let end_ns = places.next().and_then(|place| ends_ns.remove(&place));
        sorter.push(Event { end_ns: end_ns.unwrap_or(event.end_ns), ..*event })
    })?;
    let stream = streams.pop_first().unwrap_or_default();
    let message = format!(
        "{} launches of {} overlap all of the next one on stream {stream}{}, which runs in order, so \
         their times are unreliable; each is taken to end where the next begins",
        overlapping.count,
        overlapping.names(),
        if streams.is_empty() { "" } else { " or another" }
    );
    let mut process = trace.process;
    process.warnings.push(Warning::of(WarningCode::RepairedTimes, message).about("overlap"));
    sorter.finish(process)
}
