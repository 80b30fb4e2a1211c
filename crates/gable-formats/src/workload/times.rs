//! One duration for each dispatch, from the times of its passes.

use std::collections::HashMap;

use gable_model::{Warning, WarningCode};

use super::findings::excerpt;
use super::index::{Index, Pass, Sighting};
use super::sighted::Time;
use super::source::Joined;

/// Passes disagree widely when the slowest took this many times as long as the fastest,
const WIDE_RATIO: f64 = 2.0;
/// and longer by more than the jitter of a launch.
const JITTER_NS: f64 = 5_000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    Median,
    /// As rocprof-compute does for long files.
    FirstPass,
    /// As it does for wide ones: the mean end less the mean start.
    MeanOfTimestamps,
}

impl Rule {
    /// NaN if there are no times.
    pub fn duration(self, times: &[Time]) -> f64 {
        let mean = |of: fn(&Time) -> f64| times.iter().map(of).sum::<f64>() / times.len() as f64;
        match (self, times) {
            (_, []) => f64::NAN,
            (_, [first]) | (Self::FirstPass, [first, ..]) => first.duration,
            (Self::MeanOfTimestamps, _) => mean(|t| t.start + t.duration) - mean(|t| t.start),
            (Self::Median, _) => {
                let mut sorted: Vec<_> = times.iter().map(|time| time.duration).collect();
                sorted.sort_unstable_by(f64::total_cmp);
                sorted[sorted.len() / 2].midpoint(sorted[(sorted.len() - 1) / 2])
            }
        }
    }
}

/// The shortest and longest of a dispatch's times, if they are far apart.
pub(super) fn wide_spread(times: &[Time]) -> Option<(f64, f64)> {
    let durations = times.iter().map(|time| time.duration);
    let least = durations.clone().reduce(f64::min)?;
    let most = durations.reduce(f64::max)?;
    (most > WIDE_RATIO * least && most - least > JITTER_NS).then_some((least, most))
}

/// Says which dispatches have no time, or times that disagree.
pub(super) fn warnings(dispatches: &[Joined], index: &Index, rule: Rule) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let total = dispatches.len();
    let mut lost = dispatches.iter().filter(|dispatch| dispatch.duration_ns.is_nan());
    if let Some(first) = lost.next() {
        let message = format!(
            "{} of {total} dispatches have no usable timestamps, from {} line {}: they are \
             absent, equal, reversed, or rounded by a spreadsheet. Their times and rates are unknown",
            1 + lost.count(),
            index.layout(first.origin.layout).path.display(),
            first.origin.line
        );
        warnings.push(Warning::of(WarningCode::UntimedLaunches, message));
    }
    let spreads = dispatches.iter().filter_map(|dispatch| Some((dispatch, dispatch.spread?)));
    let worst = spreads.clone().max_by(|(_, a), (_, b)| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
    if let Some((dispatch, (least, most))) = worst {
        let used = match rule {
            Rule::Median => "The median",
            Rule::FirstPass => "The first pass's time",
            Rule::MeanOfTimestamps => "The mean",
        };
        let message = format!(
            "passes disagree on the time of {} of {total} dispatches: dispatch {} of {} took from \
             {least:.0} to {most:.0} ns. {used} is used",
            spreads.count(),
            dispatch.id,
            excerpt(&dispatch.shape.kernel)
        );
        warnings.push(Warning::of(WarningCode::UnsteadyWork, message));
    }
    warnings
}

/// The time of each dispatch of `pass` in `timed`, found by id, if the kernels there agree.
pub(super) fn by_id(pass: &Pass, timed: &Pass) -> Option<Vec<Option<Time>>> {
    let launches = timed.sightings.iter().map(|sighting| &sighting.launch);
    let launches: HashMap<_, _> = launches.map(|launch| (launch.id, launch)).collect();
    let time = |Sighting { launch, .. }: &Sighting| {
        let found = launches.get(&launch.id)?;
        (found.shape.function == launch.shape.function).then_some(found.time)
    };
    pass.sightings.iter().map(time).collect()
}

/// Omniperf 1.x timed every dispatch, then copied the times over the filtered rows by position.
/// Returns the right times if `merged` shows that defect.
pub(super) fn unshifted(merged: &Pass, timed: &Pass) -> Option<Vec<Option<Time>>> {
    /// The copy went through doubles, which round large timestamps.
    const ROUNDING_NS: f64 = 16.0;
    let rows =
        || merged.sightings.iter().zip(&timed.sightings).map(|(a, b)| (&a.launch, &b.launch));
    let is_copy = rows().all(|(ours, theirs)| match (ours.time, theirs.time) {
        (Some(ours), Some(theirs)) => (ours.start - theirs.start).abs() <= ROUNDING_NS,
        _ => true,
    });
    let is_filtered = merged.sightings.len() < timed.sightings.len();
    let is_shifted = rows().any(|(ours, theirs)| ours.id != theirs.id);
    (is_copy && is_filtered && is_shifted).then(|| by_id(merged, timed))?
}
