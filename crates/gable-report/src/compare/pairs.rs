//! Tables of paired kernels, and of whatever else is timed as they are.

use std::collections::HashSet;

use gable_metrics::Unknown;
use gable_metrics::analysis::Kernel;
use gable_metrics::compare::{Comparison, Outcome, Pair, whole_total_ns};
use gable_model::demangled;

use super::signed_percent;
use crate::ColumnKind::{Name, Number, Text};
use crate::analysis::Display;
use crate::names::{at_level, shortened};
use crate::numbers::{counted, duration, percent};
use crate::{Cell, Document, Style};

/// A narrower terminal gets the kernel table without the calls and totals.
const WIDTH_FOR_ALL_COLUMNS: usize = 100;

/// Such as `1 kernel slower, 4 within noise, 2 new`.
pub(super) fn headline(comparison: &Comparison<'_>, noun: &str) -> String {
    let count = |outcome| comparison.pairs.iter().filter(|pair| pair.outcome() == outcome).count();
    let counts = [Outcome::Slower, Outcome::Faster, Outcome::Same, Outcome::Unknown]
        .map(|outcome| (count(outcome), outcome_look(outcome).0))
        .into_iter()
        .chain([(comparison.added.len(), "new"), (comparison.vanished.len(), "vanished")]);
    let part = |(index, (count, what)): (usize, (usize, &str))| match index {
        0 => format!("{} {what}", counted(count, noun, &format!("{noun}s"))),
        _ => format!("{count} {what}"),
    };
    counts.filter(|(count, _)| *count > 0).enumerate().map(part).collect::<Vec<_>>().join(", ")
}

pub(super) fn outcome_look(outcome: Outcome) -> (&'static str, Style) {
    match outcome {
        Outcome::Slower => ("slower", Style::Bad),
        Outcome::Faster => ("faster", Style::Good),
        Outcome::Same => ("within noise", Style::Faint),
        Outcome::Unknown => ("undecided", Style::Warning),
    }
}

/// Every kernel that fails the gate, and then those that moved the total most. Greater gains do not
/// crowd out the worst slowdowns.
pub(super) fn listed_pairs<'a>(
    comparison: &'a Comparison<'a>,
    failed: &HashSet<usize>,
    display: &Display,
) -> Vec<&'a Pair<'a>> {
    let has_changed = |pair: &Pair| matches!(pair.outcome(), Outcome::Slower | Outcome::Faster);
    let mut pairs: Vec<_> = comparison.pairs.iter().collect();
    pairs.sort_by_key(|pair| (!failed.contains(&pair.base.rank), !has_changed(pair)));
    let rest = pairs.split_off(display.listed.max(failed.len()).min(pairs.len()));
    let is_slower = |pair: &&Pair| pair.outcome() == Outcome::Slower;
    let room = display.listed.saturating_sub(pairs.iter().copied().filter(is_slower).count());
    pairs.extend(rest.into_iter().filter(is_slower).take(room));
    pairs
}

pub(super) fn add_pairs(
    document: &mut Document,
    title: &str,
    pairs: &[&Pair<'_>],
    failed: &HashSet<usize>,
    display: &Display,
) {
    if pairs.is_empty() {
        return;
    }
    let kept = if display.width >= WIDTH_FOR_ALL_COLUMNS { 8 } else { 6 };
    let mut columns = vec![Name.titled(title)];
    columns.extend(["Base/call", "New/call", "Change", "Noise"].map(|title| Number.titled(title)));
    columns.extend([Text.titled("Result"), Number.titled("Calls"), Number.titled("Total")]);
    columns.truncate(kept);
    let rows = pairs.iter().map(|pair| {
        let has_failed = failed.contains(&pair.base.rank);
        let look =
            if has_failed { ("over limit", Style::Bad) } else { outcome_look(pair.outcome()) };
        pair_row(pair, look, display).into_iter().take(kept).collect()
    });
    document.table(columns, rows);
}

pub(super) fn pair_row(
    pair: &Pair<'_>,
    (result, style): (&str, Style),
    display: &Display,
) -> [Cell; 8] {
    let times = match &pair.change {
        Ok(change) => [Ok(change.base_ns), Ok(change.new_ns)],
        Err(_) => [pair.base, pair.new].map(|kernel| kernel.timing.mean_ns.clone()),
    };
    let noise = pair.change.clone().and_then(|change| {
        let reason = || Unknown::Stated("one time from each run has no spread".into());
        change.noise_percent().ok_or_else(reason)
    });
    let noise_text = |noise: f64| match noise {
        100.0.. => signed_percent(noise),
        _ => format!("±{}", percent(noise)),
    };
    let calls = match (pair.base.timing.known_calls(), pair.new.timing.known_calls()) {
        (Ok(base), Ok(new)) if base != new => {
            Cell::number(new, format!("{base} → {new}")).styled(Style::Warning)
        }
        (base, new) => Cell::value(&base.and(new), |calls| calls.to_string()),
    };
    let total_text = |ns: f64| format!("{}{}", if ns > 0.0 { "+" } else { "" }, duration(ns));
    [
        Cell::text(at_level(&pair.new.name, display.name_level)),
        Cell::value(&times[0], duration),
        Cell::value(&times[1], duration),
        Cell::value(&pair.change.clone().map(|change| change.percent()), signed_percent)
            .styled(style),
        Cell::value(&noise, noise_text),
        Cell::text(result).styled(style),
        calls,
        Cell::value(&pair.total_change_ns(), total_text),
    ]
}

/// The table has the new run's names, so a kernel that the base calls otherwise needs saying.
pub(super) fn add_base_names(document: &mut Document, pairs: &[&Pair<'_>], display: &Display) {
    let spelling = |kernel: &Kernel| demangled(&kernel.name).replace("void ", "").replace(' ', "");
    for pair in pairs.iter().filter(|pair| spelling(pair.base) != spelling(pair.new)) {
        let names = shortened(&[&pair.new.name, &pair.base.name], display.width / 2);
        document.paragraph(Style::Faint, format!("{} is set against {}.", names[0], names[1]));
    }
}

pub(super) fn add_rest(document: &mut Document, rest: usize) {
    if rest > 0 {
        document.paragraph(Style::Faint, format!("{rest} more: see --max-stat-num."));
    }
}

pub(super) fn add_unpaired(
    document: &mut Document,
    title: &str,
    kernels: &[&Kernel],
    display: &Display,
) {
    if kernels.is_empty() {
        return;
    }
    document.heading(2, title);
    let row = |kernel: &&Kernel| {
        vec![
            Cell::text(at_level(&kernel.name, display.name_level)),
            Cell::value(&kernel.timing.known_calls(), |calls| calls.to_string()),
            Cell::value(&whole_total_ns(kernel), duration),
            Cell::value(&kernel.timing.percent, percent),
        ]
    };
    let numbers = ["Calls", "Total", "Share"].map(|title| Number.titled(title));
    let columns: Vec<_> = [Name.titled("Kernel")].into_iter().chain(numbers).collect();
    document.table(columns, kernels.iter().take(display.listed).map(row));
    add_rest(document, kernels.len().saturating_sub(display.listed));
}
