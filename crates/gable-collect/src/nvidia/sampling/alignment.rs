//! Puts the work of a window at the times where its samples show it.

use super::signals::BUSY;
use super::window::{DRIFT_NS, Sample, Span, Window};

const ROUGH_STEP_NS: usize = 2000;
const FINE_REACH_NS: i64 = 6000;
const FINE_STEP_NS: usize = 250;

/// A far offset must explain this much more, as work that repeats fits at many.
const ROUGH_GAIN: f64 = 0.5;
const FINE_GAIN: f64 = 0.95;

/// Goes by whether any SM was busy, which needs no knowledge of the work.
pub(super) fn align_roughly(window: &mut Window) {
    let offsets = (-DRIFT_NS..=DRIFT_NS).step_by(ROUGH_STEP_NS);
    align(window, offsets, ROUGH_GAIN, |sample| sample.rates[BUSY] / 100.0, |_| 1.0);
}

/// Goes by some level that each sample shows, and that is known for each span.
pub(super) fn align_finely(
    window: &mut Window,
    seen: impl Fn(&Sample) -> f64,
    expected: impl Fn(&Span) -> f64,
) {
    let offsets = (-FINE_REACH_NS..=FINE_REACH_NS).step_by(FINE_STEP_NS);
    align(window, offsets, FINE_GAIN, seen, expected);
}

fn align(
    window: &mut Window,
    changes_ns: impl Iterator<Item = i64>,
    gain: f64,
    seen: impl Fn(&Sample) -> f64,
    expected: impl Fn(&Span) -> f64,
) {
    let amounts = Vec::from_iter(window.samples.iter().map(|it| seen(it) * it.duration_ns()));
    let misfit = |change_ns| {
        let mut rests = amounts.clone();
        let offset_ns = window.offset_ns + change_ns;
        window.overlaps(offset_ns, 0, |place, span, ns| rests[place] -= expected(span) * ns);
        rests.iter().map(|rest| rest * rest).sum::<f64>()
    };
    let tried = Vec::from_iter(changes_ns.map(|change_ns| (change_ns, misfit(change_ns))));
    let least = tried.iter().map(|&(_, misfit)| misfit).fold(f64::INFINITY, f64::min);
    let good = tried.into_iter().filter(|&(_, misfit)| misfit * gain <= least);
    // Of the good ones, take the best that lies beside the nearest.
    let good = Vec::from_iter(good);
    let Some(&(nearest_ns, _)) = good.iter().min_by_key(|(change_ns, _)| change_ns.abs()) else {
        return;
    };
    let beside = good.iter().filter(|(it, _)| (it - nearest_ns).abs() <= FINE_REACH_NS);
    let best = beside.min_by(|first, second| first.1.total_cmp(&second.1));
    window.offset_ns += best.filter(|_| nearest_ns != 0).map_or(0, |&(change_ns, _)| change_ns);
}
