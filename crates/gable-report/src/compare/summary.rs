//! The default view of a comparison: which kernels changed, and what changed in them.

use std::collections::HashSet;

use gable_metrics::Terms;
use gable_metrics::analysis::{Kernel, Measurement};
use gable_metrics::compare::{
    Comparison, Outcome, Pair, Shift, Totals, percent_change, roof_shifts, whole_total_ns,
};
use gable_metrics::{Limiter, Unknown};
use gable_model::demangled;

use super::{Candidate, Report, Run, gate_sentence, signed_percent};
use crate::ColumnKind::{Name, Number, Text};
use crate::analysis::{Display, verdict_title};
use crate::names::{at_level, shortened};
use crate::numbers::{counted, duration, percent, scaled, significant, with_unit};
use crate::{Block, Cell, Document, Style};

/// Without `--report-diff`, a quantity is shown when it moved by this many percent or points.
const NOTABLE: f64 = 5.0;
/// A narrower terminal gets the kernel table without the calls and totals.
const WIDTH_FOR_ALL_COLUMNS: usize = 100;

/// For each run, its kernels beside the base's, and the quantities that moved in those that changed.
pub fn summary(report: &Report<'_>, display: &Display) -> Document {
    let mut document = Document::default();
    let threshold = report.threshold.unwrap_or(NOTABLE);
    for (index, candidate) in report.candidates.iter().enumerate() {
        let comparison = candidate.comparison;
        let (noun, title) = match report.base.has_kernels || candidate.run.has_kernels {
            true => ("kernel", "Kernel"),
            false => ("region", "Region"),
        };
        document.heading(1, headline(comparison, noun));
        let Totals { base_ns, new_ns } = candidate.totals(report.base);
        let mut fields = vec![
            (Style::Faint.span("Base"), run_text(report.base)),
            (Style::Faint.span(report.heading(index)), run_text(candidate.run)),
        ];
        if let (Ok(base), Ok(new), Ok(change)) =
            (&base_ns, &new_ns, percent_change(&base_ns, &new_ns))
        {
            let base = duration(*base);
            let new = duration(*new);
            let change = signed_percent(change);
            fields.push((Style::Faint.span("Kernel time"), format!("{base} → {new} ({change})")));
        }
        fields.extend(
            roofs(report.base, candidate.run).map(|text| (Style::Faint.span("Peaks"), text)),
        );
        let jobs = report.base.job.zip(candidate.run.job);
        fields.extend(jobs.into_iter().flat_map(super::job::fields));
        document.blocks.push(Block::Fields(fields));
        if let Some(gate) = &candidate.gate {
            document.paragraph(
                if gate.has_passed() { Style::Good } else { Style::Bad },
                gate_sentence(gate),
            );
        }

        let failed = failed_ranks(candidate);
        let listed = listed_pairs(comparison, &failed, display);
        add_pairs(&mut document, title, &listed, &failed, display);
        add_base_names(&mut document, &listed, display);
        add_rest(&mut document, comparison.pairs.len() - listed.len());
        add_unpaired(&mut document, "Only in the new run", &comparison.added, display);
        add_unpaired(&mut document, "Only in the base run", &comparison.vanished, display);
        add_regions(&mut document, candidate.regions, display);
        jobs.into_iter()
            .for_each(|jobs| super::job::add_spreads(&mut document, jobs, display.listed));
        add_explanations(&mut document, &listed, threshold, display, terms(candidate.run));
    }
    document
}

fn add_regions(document: &mut Document, regions: &Comparison<'_>, display: &Display) {
    let title = headline(regions, "region");
    let none = HashSet::new();
    if !title.is_empty() {
        let listed = listed_pairs(regions, &none, display);
        document.heading(2, title);
        add_pairs(document, "Region", &listed, &none, display);
        add_rest(document, regions.pairs.len() - listed.len());
    }
}

/// Such as `1 kernel slower, 4 within noise, 2 new`.
fn headline(comparison: &Comparison<'_>, noun: &str) -> String {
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

fn outcome_look(outcome: Outcome) -> (&'static str, Style) {
    match outcome {
        Outcome::Slower => ("slower", Style::Bad),
        Outcome::Faster => ("faster", Style::Good),
        Outcome::Same => ("within noise", Style::Faint),
        Outcome::Unknown => ("undecided", Style::Warning),
    }
}

fn run_text(run: Run<'_>) -> String {
    match run.analysis {
        Some(analysis) => {
            format!("{}, on {} ({})", run.path, analysis.device.model, analysis.device.arch)
        }
        None => format!("{}, a trace", run.path),
    }
}

fn terms(run: Run<'_>) -> &'static Terms {
    Terms::of(run.analysis.map_or("", |analysis| &analysis.device.arch))
}

/// How the new device's data sheet differs, which may be all that changed.
fn roofs(base: Run<'_>, new: Run<'_>) -> Option<String> {
    let shifts = roof_shifts(&base.analysis?.quantities, &new.analysis?.quantities);
    let changed = shifts.iter().filter(|shift| shift.exceeds(NOTABLE));
    let texts: Vec<_> = changed
        .map(|shift| format!("{} {}", terms(new).reword(shift.label), change_cell(shift).text))
        .collect();
    (!texts.is_empty()).then(|| texts.join(", "))
}

/// The ranks in the base of the kernels that fail the gate.
fn failed_ranks(candidate: &Candidate<'_>) -> HashSet<usize> {
    candidate.gate.iter().flat_map(|gate| &gate.failed).map(|pair| pair.base.rank).collect()
}

/// Every kernel that fails the gate, and then those that moved the total most. Greater gains do not
/// crowd out the worst slowdowns.
fn listed_pairs<'a>(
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

fn add_pairs(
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

fn pair_row(pair: &Pair<'_>, (result, style): (&str, Style), display: &Display) -> [Cell; 8] {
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
fn add_base_names(document: &mut Document, pairs: &[&Pair<'_>], display: &Display) {
    let spelling = |kernel: &Kernel| demangled(&kernel.name).replace("void ", "").replace(' ', "");
    for pair in pairs.iter().filter(|pair| spelling(pair.base) != spelling(pair.new)) {
        let names = shortened(&[&pair.new.name, &pair.base.name], display.width / 2);
        document.paragraph(Style::Faint, format!("{} is set against {}.", names[0], names[1]));
    }
}

fn add_rest(document: &mut Document, rest: usize) {
    if rest > 0 {
        document.paragraph(Style::Faint, format!("{rest} more: see --max-stat-num."));
    }
}

fn add_unpaired(document: &mut Document, title: &str, kernels: &[&Kernel], display: &Display) {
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

fn add_explanations(
    document: &mut Document,
    pairs: &[&Pair<'_>],
    threshold: f64,
    display: &Display,
    terms: &Terms,
) {
    let names: Vec<_> =
        pairs.iter().map(|pair| at_level(&pair.new.name, display.name_level)).collect();
    let names: Vec<_> = names.iter().map(|name| &**name).collect();
    for (pair, name) in pairs.iter().zip(shortened(&names, display.width * 2 / 3)) {
        let (known, Ok(change)) = (pair.shifts(), &pair.change) else { continue };
        let how_much = match pair.outcome() {
            _ if known.is_empty() => continue,
            Outcome::Slower => format!("{}× as long", significant(change.ratio())),
            Outcome::Faster => format!("{}× as fast", significant(change.ratio().recip())),
            Outcome::Same | Outcome::Unknown => continue,
        };
        document.heading(2, format!("{name}: {how_much}"));
        let moved: Vec<_> = known.iter().filter(|shift| shift.exceeds(threshold)).collect();
        let mut sentences = Vec::from_iter(verdicts(pair));
        if moved.is_empty() {
            sentences.push(format!(
                "None of the {} that both runs know moved by more than {threshold}%.",
                counted(known.len(), "quantity", "quantities")
            ));
        }
        if !sentences.is_empty() {
            document.paragraph(Style::Plain, sentences.join(" "));
        }
        if !moved.is_empty() {
            let numbers = ["Base", "New", "Change"].map(|title| Number.titled(title));
            let columns: Vec<_> = [Text.titled("A call")].into_iter().chain(numbers).collect();
            document.table(columns, moved.into_iter().map(|shift| shift_row(shift, terms)));
        }
    }
}

fn verdicts(pair: &Pair<'_>) -> Option<String> {
    let title = |kernel: &Kernel| {
        let verdict = &kernel.results.as_ref()?.verdict;
        (verdict.limiter != Limiter::Unknown).then(|| verdict_title(verdict))
    };
    Some(match (title(pair.base)?, title(pair.new)?) {
        (base, new) if base == new => format!("In both runs {base}."),
        (base, new) => format!("Was {base}. Is now {new}."),
    })
}

fn shift_row(shift: &Shift<'_>, terms: &Terms) -> Vec<Cell> {
    let cell = |one: &Measurement| {
        let text = |number| match &*one.info.unit {
            "Instructions" => scaled(number, ""),
            unit => with_unit(number, unit),
        };
        Cell::value(&one.value, text).doubted(one.doubt)
    };
    vec![
        Cell::text(terms.reword(shift.label)),
        cell(shift.base),
        cell(shift.new),
        change_cell(shift),
    ]
}

fn change_cell(shift: &Shift<'_>) -> Cell {
    match shift.change() {
        Ok(points) if shift.is_share() => Cell::number(points, format!("{points:+.1} points")),
        Ok(change) => Cell::number(change, signed_percent(change)),
        Err(_) => Cell::text("from zero"),
    }
}
