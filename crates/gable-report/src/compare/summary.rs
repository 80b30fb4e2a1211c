//! The default view of a comparison: which kernels changed, and what changed in them.

use std::collections::HashSet;

use gable_metrics::Limiter;
use gable_metrics::Terms;
use gable_metrics::analysis::{Kernel, Measurement};
use gable_metrics::compare::{
    Comparison, Outcome, Pair, Shift, Totals, percent_change, roof_shifts,
};

use super::pairs::{add_base_names, add_pairs, add_rest, add_unpaired, headline, listed_pairs};
use super::{Candidate, Report, Run, gate_sentence, signed_percent};
use crate::ColumnKind::{Number, Text};
use crate::analysis::{Display, verdict_title};
use crate::names::{at_level, shortened};
use crate::numbers::{counted, duration, scaled, significant, with_unit};
use crate::{Block, Cell, Document, Style};

/// Without `--report-diff`, a quantity is shown when it moved by this many percent or points.
pub(super) const NOTABLE: f64 = 5.0;

/// For each run, its kernels beside the base's, and the quantities that moved in those that changed.
pub fn summary(report: &Report<'_>, display: &Display) -> Document {
    let mut document = Document::default();
    let threshold = report.threshold.unwrap_or(NOTABLE);
    for (index, candidate) in report.candidates.iter().enumerate() {
        let listed = add_candidate(&mut document, report, index, display);
        add_explanations(&mut document, &listed, threshold, display, terms(candidate.run));
    }
    document
}

/// Adds the tables of one run, and gives the kernels that they list.
pub(super) fn add_candidate<'a>(
    document: &mut Document,
    report: &Report<'a>,
    index: usize,
    display: &Display,
) -> Vec<&'a Pair<'a>> {
    let candidate = &report.candidates[index];
    let comparison = candidate.comparison;
    let (noun, title) = match report.base.has_kernels || candidate.run.has_kernels {
        true => ("kernel", "Kernel"),
        false => ("region", "Region"),
    };
    document
        .heading(1, super::levels::step_outcome(candidate.levels) + &headline(comparison, noun));
    let Totals { base_ns, new_ns } = candidate.totals(report.base);
    let mut fields = vec![
        (Style::Faint.span("Base"), run_text(report.base)),
        (Style::Faint.span(report.heading(index)), run_text(candidate.run)),
    ];
    fields.extend(super::levels::step_field(candidate.levels));
    if let (Ok(base), Ok(new), Ok(change)) = (&base_ns, &new_ns, percent_change(&base_ns, &new_ns))
    {
        let base = duration(*base);
        let new = duration(*new);
        let change = signed_percent(change);
        fields.push((Style::Faint.span("Kernel time"), format!("{base} → {new} ({change})")));
    }
    fields.extend(roofs(report.base, candidate.run).map(|text| (Style::Faint.span("Peaks"), text)));
    let jobs = report.base.job.zip(candidate.run.job);
    let jobs = jobs.filter(|(base, new)| base.ranks.len() + new.ranks.len() > 2);
    fields.extend(jobs.into_iter().flat_map(super::job::fields));
    document.blocks.push(Block::Fields(fields));
    if let Some(gate) = &candidate.gate {
        document.paragraph(
            if gate.has_passed() { Style::Good } else { Style::Bad },
            gate_sentence(gate),
        );
    }

    let failed = failed_ranks(candidate, false);
    if super::levels::add(document, candidate.levels, &failed_ranks(candidate, true), display)
        && !comparison.pairs.is_empty()
    {
        document.heading(2, format!("{title}s"));
    }
    let listed = listed_pairs(comparison, &failed, display);
    add_pairs(document, title, &listed, &failed, display);
    add_base_names(document, &listed, display);
    add_rest(document, comparison.pairs.len() - listed.len());
    add_unpaired(document, "Only in the new run", &comparison.added, display);
    add_unpaired(document, "Only in the base run", &comparison.vanished, display);
    add_regions(document, candidate.regions, display);
    jobs.into_iter().for_each(|jobs| super::job::add_spreads(document, jobs, display.listed));
    listed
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

fn run_text(run: Run<'_>) -> String {
    match run.analysis {
        Some(analysis) => {
            format!("{}, on {} ({})", run.path, analysis.device.model, analysis.device.arch)
        }
        None => format!("{}, a trace", run.path),
    }
}

pub(super) fn terms(run: Run<'_>) -> &'static Terms {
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

/// The ranks in the base of the kernels, or else the operators, that fail the gate.
fn failed_ranks(candidate: &Candidate<'_>, of_operators: bool) -> HashSet<usize> {
    let gate = candidate.gate.iter().filter(|gate| gate.is_of_operators == of_operators);
    gate.flat_map(|gate| &gate.failed).map(|pair| pair.base.rank).collect()
}

pub(super) fn add_explanations(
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
        super::lines::add(document, pair);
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

pub(super) fn change_cell(shift: &Shift<'_>) -> Cell {
    match shift.change() {
        Ok(points) if shift.is_share() => Cell::number(points, format!("{points:+.1} points")),
        Ok(change) => Cell::number(change, signed_percent(change)),
        Err(_) => Cell::text("from zero"),
    }
}
