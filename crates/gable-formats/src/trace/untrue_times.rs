//! Keeps times that cannot be true out of an imported trace, and names them.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use gable_model::timeline::{Activity, Event, Kernel, Ordered, Process, Sorter};
use gable_model::{ScanError, Warning, WarningCode, short_name};

/// How many kernels a warning names.
const NAMED: usize = 3;

pub(super) fn mend(trace: Ordered) -> Result<Ordered, ScanError> {
    shorten_overlaps(leave_out_untimed(trace)?)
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

/// A start and an end of 0 is how CUPTI and ROCm say that they have no times.
fn leave_out_untimed(trace: Ordered) -> Result<Ordered, ScanError> {
    if !matches!(trace.census.extent_ns, Some((0, 1..))) {
        return Ok(trace);
    }
    let mut untimed = Launches::default();
    let mut first_ns = u64::MAX;
    trace.for_each(|event| match (event.end_ns, event.placement()) {
        (0, Some(_)) => untimed.add(&trace.process, event),
        (_, Some(_)) => first_ns = first_ns.min(event.start_ns),
        _ => {}
    })?;
    // If no launch has a time, their calls are all that there is to show.
    if untimed.count == 0 || first_ns == u64::MAX {
        return Ok(trace);
    }
    let mut sorter = Sorter::default();
    trace.try_for_all(|event| match (event.end_ns, &event.activity) {
        (0, Activity::Kernel(_) | Activity::Transfer(_)) => Ok(()),
        (0, Activity::Counter(_)) => {
            sorter.push(Event { start_ns: first_ns, end_ns: first_ns, ..*event })
        }
        _ => sorter.push(*event),
    })?;
    let message = format!(
        "{} of its launches have no times, and are left out: those of {}",
        untimed.count,
        untimed.names()
    );
    let mut process = trace.process;
    process.warnings.push(Warning::of(WarningCode::UntimedLaunches, message).about("zero"));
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
