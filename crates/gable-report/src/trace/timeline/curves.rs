//! The readings of sensors, memory and load, as the timeline's counter tracks.

use std::collections::BTreeMap;

use gable_model::ScanError;
use gable_model::timeline::{Activity, Gauge, GaugeKind, Ordered};
use serde::Serialize;

/// The most readings in a page. Each process has an equal share, and keeps its earliest.
const MAX_READINGS: usize = 500_000;

/// Values over time. Each holds from its time until the next.
#[derive(Serialize)]
pub(super) struct Curve {
    pub title: String,
    unit: String,
    times: Vec<u64>,
    values: Vec<f64>,
    /// Where the last value stops being known.
    end: u64,
}

/// The curves of one of several `processes`, and how many readings had no room.
pub(super) fn of(
    trace: &Ordered,
    origin_ns: u64,
    processes: usize,
) -> Result<(Vec<Curve>, u64), ScanError> {
    let mut room = MAX_READINGS / processes;
    let mut left_out = 0;
    let mut readings = BTreeMap::<GaugeKind, Vec<_>>::new();
    trace.try_for_each_sampled(|event| {
        let Activity::Gauge(Gauge { kind, value }) = event.activity else { return Ok(()) };
        // A load is the mean over its event, and the others are read at its end.
        let from_ns = if kind == GaugeKind::CpuLoad { event.start_ns } else { event.end_ns };
        match room {
            _ if !kind.is_curve() || !value.is_finite() => {}
            0 => left_out += 1,
            _ => {
                room -= 1;
                readings.entry(kind).or_default().push((from_ns, event.end_ns, value));
            }
        }
        Ok(())
    })?;
    let strings = &trace.process.strings;
    let curves = readings.into_iter().map(|(kind, mut readings)| {
        readings.sort_by_key(|&(from_ns, ..)| from_ns);
        let on_axis = |ns: u64| ns.saturating_sub(origin_ns);
        Curve {
            title: kind.title(strings).to_owned(),
            unit: kind.unit(strings).to_owned(),
            times: readings.iter().map(|&(from_ns, ..)| on_axis(from_ns)).collect(),
            values: readings.iter().map(|&(.., value)| value).collect(),
            end: readings.last().map_or(0, |&(_, end_ns, _)| on_axis(end_ns)),
        }
    });
    Ok((curves.collect(), left_out))
}
