//! Gives each launch the rates that the samples show for launches like it.

use std::collections::HashMap;

use gable_model::{Warning, WarningCode, column};
use gable_wire::records::CounterWindow;

use super::alignment::{align_finely, align_roughly};
use super::classes::{self, Class, Transfer};
use super::regression::{Estimate, fit};
use super::signals::{BUSY, Readings, Role, SIGNALS, SWITCHES, Scale};
use super::window::{DRIFT_NS, Span, Window};
use crate::nvidia::machine::Gpu;
use crate::profile::run::{Run, Values};

/// An estimate with a larger standard error, as a share of a full rate, is not given.
pub(super) const LARGEST_ERROR: f64 = 0.08;
/// Nor is one from less than this share of a launch, unless it is from [`ENOUGH_NS`].
const LEAST_SEEN: f64 = 0.9;
const ENOUGH_NS: f64 = 1e6;
/// Work is looked for this far from where its record has it.
const MARGIN_NS: i64 = 10_000;
/// A window is disturbed if this share of its busy time, and this long, belongs to no known work.
const FOREIGN_SHARE: f64 = 0.1;
const FOREIGN_NS: f64 = 200_000.0;
/// With this many disturbed windows, if they are most, the others are likely disturbed unseen.
const SHARED_WINDOWS: usize = 3;
const FINE_ROUNDS: usize = 2;

/// The signals that launches get, as places in [`SIGNALS`].
fn given() -> impl Iterator<Item = usize> {
    (0..SIGNALS.len()).filter(|&signal| SIGNALS[signal].role != Role::Check)
}

/// Fills in `sampled` for the launches of a run that the `records` settle.
pub(in crate::nvidia) fn attribute(
    run: &mut Run,
    transfers: &[Transfer],
    records: &[CounterWindow],
    gpus: &[Gpu],
) {
    for gpu in gpus {
        let records = records.iter().filter(|record| record.gpu == gpu.uuid);
        let mut windows = Vec::from_iter(records.filter_map(Window::read));
        windows.sort_by_key(Window::start_ns);
        let Some(has) = windows.first().map(|first| first.has) else { continue };
        let (classes, spans) = classes::sort(gpu.ordinal, &run.launches, transfers);
        place_work(&mut windows, &spans);
        run.warnings.extend(leave_out_disturbed(&mut windows, gpu.ordinal));

        let full = SIGNALS.each_ref().map(|signal| signal.scale.full(&gpu.device));
        let mean =
            |signal| windows.iter().map(|it| it.mean(signal)).sum::<f64>() / windows.len() as f64;
        let means: Readings = std::array::from_fn(mean);
        for (class, estimate) in estimates(&mut windows, &full) {
            let Class { ref launches, members, total_ns, shared_ns } = classes[class];
            let needed_ns = ENOUGH_NS.min(LEAST_SEEN * total_ns / members as f64);
            let most = |signal: usize| match SIGNALS[signal].scale {
                Scale::Cycles => f64::INFINITY,
                _ => full[signal],
            };
            let is_possible =
                given().all(|it| estimate.rates[it] <= most(it) * (1.0 + LARGEST_ERROR));
            if estimate.seen_ns < needed_ns || estimate.error > LARGEST_ERROR || !is_possible {
                continue;
            }
            let rates = given().map(|signal| match SIGNALS[signal].role {
                _ if !has[signal] => f64::NAN,
                Role::Clock => means[signal],
                _ => estimate.rates[signal].min(most(signal)),
            });
            let notes = [estimate.error, shared_ns / total_ns].map(|share| 100.0 * share);
            // More digits would be noise, and a table has them in every row.
            let values =
                Values::from_iter(rates.chain(notes).map(|it| (it * 100.0).round() / 100.0));
            launches.iter().for_each(|&at| run.launches[at].sampled = Some(values.clone()));
        }
        let names = given().map(|signal| SIGNALS[signal].name).chain(["error", "overlap"]);
        run.sampled_columns = names.map(|name| format!("{}{name}", column::SAMPLED)).collect();
    }
}

/// Gives each window the `spans` near it, and a first offset.
fn place_work(windows: &mut [Window], spans: &[Span]) {
    let mut latest_ns = 0;
    let ends_ns = Vec::from_iter(spans.iter().map(|span| {
        latest_ns = span.end_ns.max(latest_ns);
        latest_ns
    }));
    let mut offset_ns = 0;
    for window in windows {
        let from_ns = window.start_ns().saturating_add_signed(-offset_ns - 2 * DRIFT_NS);
        let until_ns = window.end_ns().saturating_add_signed(-offset_ns + 2 * DRIFT_NS);
        let later = &spans[ends_ns.partition_point(|&end_ns| end_ns < from_ns)..];
        let near = later.iter().take_while(|span| span.start_ns < until_ns);
        window.spans = near.filter(|span| span.end_ns >= from_ns).copied().collect();
        window.offset_ns = offset_ns;
        align_roughly(window);
        offset_ns = window.offset_ns;
    }
}

/// Whether the GPU changed to another context during the program's work, or did unknown work.
fn is_disturbed(window: &Window) -> bool {
    let within = window.coverage_ns(-MARGIN_NS);
    let near = window.coverage_ns(MARGIN_NS);
    let mut busy_ns = 0.0;
    let mut foreign_ns = 0.0;
    for (place, sample) in window.samples.iter().enumerate() {
        if sample.rates[SWITCHES] > 0.0 && within[place] >= sample.duration_ns() {
            return true;
        }
        let ns = sample.rates[BUSY] / 100.0 * sample.duration_ns();
        busy_ns += ns;
        foreign_ns += (ns - near[place]).max(0.0);
    }
    foreign_ns > FOREIGN_NS.max(FOREIGN_SHARE * busy_ns)
}

fn leave_out_disturbed(windows: &mut Vec<Window>, gpu: u32) -> Option<Warning> {
    let disturbed = windows.extract_if(.., |window| is_disturbed(window)).count();
    let sound = windows.iter().filter(|window| !window.spans.is_empty()).count();
    let is_shared = disturbed >= SHARED_WINDOWS && disturbed > sound;
    let outcome = if is_shared { "so none of its samples is used" } else { "which are left out" };
    let message = format!(
        "another process used GPU {gpu} in {disturbed} of {} windows of samples, {outcome}; the \
         times of kernels may include its turns",
        disturbed + sound
    );
    if is_shared {
        windows.clear();
    }
    (disturbed > 0).then(|| Warning::of(WarningCode::SharedGpu, message))
}

/// Fits the rates and the windows' offsets in turn.
fn estimates(windows: &mut [Window], full: &Readings) -> HashMap<usize, Estimate> {
    let work = (0..SIGNALS.len()).filter(|&signal| SIGNALS[signal].role == Role::Work);
    let level = |rates: &Readings| work.clone().map(|it| rates[it] / full[it]).sum::<f64>();
    let mut estimates = fit(windows, full);
    for _ in 0..FINE_ROUNDS {
        let levels = estimates.iter().map(|(&class, estimate)| (class, level(&estimate.rates)));
        let levels = HashMap::<_, _>::from_iter(levels);
        let expected = |span: &Span| levels.get(&span.class).copied().unwrap_or(0.0);
        for window in windows.iter_mut() {
            align_finely(window, |sample| level(&sample.rates), expected);
        }
        estimates = fit(windows, full);
    }
    estimates
}
