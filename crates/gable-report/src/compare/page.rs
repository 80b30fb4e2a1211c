//! A comparison as a page, which opens on what got slower and why.

use std::collections::HashMap;

use gable_metrics::compare::{Comparison, Level, Outcome, Pair};
use gable_metrics::timeline::{Part, Unit};
use gable_model::Warning;
use maud::{Markup, html};

use super::summary::{NOTABLE, add_candidate, add_explanations, change_cell, terms};
use super::{Candidate, Report, signed_percent};
use crate::analysis::Display;
use crate::html::{Entry, Page, address, blocks, pane, prose};
use crate::names::{at_level, printable, short};
use crate::numbers::duration;
use crate::trace::part_name;
use crate::{Block, Document, Link, Span, Style};

/// How many slower kernels lead the page, and how many quantities a cause names.
const LEADING: usize = 3;

/// The whole file. `tables` are those of the metrics, if any were asked for.
pub fn page(
    title: &str,
    report: &Report<'_>,
    tables: &Document,
    warnings: &[Warning],
    display: &Display,
) -> String {
    let threshold = report.threshold.unwrap_or(NOTABLE);
    let mut regressions = Vec::new();
    let mut summaries = Vec::new();
    let mut causes = Vec::new();
    for (index, candidate) in report.candidates.iter().enumerate() {
        let mut summary = Document::default();
        let pairs = add_candidate(&mut summary, report, index, display);
        // Two kernels can have one name at a low --kernel-verbose, and then it leads nowhere.
        let mut addresses = HashMap::new();
        for pair in pairs {
            let mut cause = Document::default();
            add_explanations(&mut cause, &[pair], threshold, display, terms(candidate.run));
            let own =
                (!cause.blocks.is_empty()).then(|| address("cause", &[("cause", &causes.len())]));
            causes.extend(own.as_ref().map(|_| blocks(&cause)));
            let name = at_level(&pair.new.name, display.name_level).into_owned();
            addresses.entry(name).and_modify(|known| *known = None).or_insert(own);
        }
        let address_of = |name: &str| addresses.get(name).cloned().flatten();
        for block in &mut summary.blocks {
            let Block::Table(table) = block else { continue };
            table.rows.sort_by_key(|row| row.iter().all(|cell| cell.style != Style::Bad));
            for cell in table.rows.iter_mut().filter_map(|row| row.first_mut()) {
                cell.link = address_of(&cell.text).map(Link::Address);
            }
        }
        regressions.push(regression(report, candidate, &|name| {
            address_of(&at_level(name, display.name_level))
        }));
        summaries.push(blocks(&summary));
    }

    let mut page = Page { title: title.to_owned(), ..Page::default() };
    let body = html! {
        @for regression in regressions { (regression) }
        @for summary in summaries { (summary) }
        @if !warnings.is_empty() { h3 { "Warnings" } }
        @for warning in warnings { p .warning { (prose(&warning.message)) } }
    };
    page.add("overview", Entry::Link("Overview"), body);
    let body = html! { @for (place, cause) in causes.iter().enumerate() { (pane("cause", place, cause)) } };
    if !causes.is_empty() {
        page.add("cause", Entry::Under("overview"), body);
    }
    if !tables.blocks.is_empty() {
        page.add("tables", Entry::Link("Tables"), blocks(tables));
    }
    page.render()
}

/// Those that are slower, by what that adds to the run.
fn slower<'a>(comparison: &'a Comparison<'a>) -> Vec<&'a Pair<'a>> {
    let added_ns = |pair: &Pair<'_>| {
        let each_ns = pair.change.as_ref().map_or(0.0, |it| it.new_ns - it.base_ns);
        each_ns * pair.new.timing.calls.max(1) as f64
    };
    let mut pairs =
        Vec::from_iter(comparison.pairs.iter().filter(|it| it.outcome() == Outcome::Slower));
    pairs.sort_by(|a, b| added_ns(b).total_cmp(&added_ns(a)));
    pairs
}

/// Such as `1.00 ms → 1.50 ms (+50%)`.
fn growth(pair: &Pair<'_>) -> String {
    pair.change.as_ref().map_or_else(ToString::to_string, |change| {
        let percent = signed_percent(change.percent());
        format!("{} → {} ({percent})", duration(change.base_ns), duration(change.new_ns))
    })
}

/// The part of a step, the operator and the module that grew most.
fn grown_levels(candidate: &Candidate<'_>) -> Vec<(Span, String)> {
    let levels =
        [(Level::Parts, "Part"), (Level::Operators, "Operator"), (Level::Modules, "Module")];
    let grown = levels.into_iter().filter_map(|(level, label)| {
        let pair = *slower(candidate.levels.of(level)).first()?;
        let part =
            Part::ALL.into_iter().find(|it| level == Level::Parts && it.key() == &*pair.new.name);
        let name = part.map_or_else(|| short(&pair.new.name), |part| part_name(part).to_owned());
        let unit = match (level, candidate.levels.unit) {
            (Level::Parts, _) | (_, Unit::Step) => "a step",
            (Level::Operators, Unit::Call) => "a call",
            _ => "in all",
        };
        Some((Style::Faint.span(label), format!("{name}: {} {unit}", growth(pair))))
    });
    grown.collect()
}

fn cause(report: &Report<'_>, candidate: &Candidate<'_>, pair: &Pair<'_>) -> String {
    let threshold = report.threshold.unwrap_or(NOTABLE);
    let known = pair.shifts();
    let moved = known.iter().filter(|shift| shift.exceeds(threshold)).take(LEADING);
    let moved = moved
        .map(|it| format!("{} {}", terms(candidate.run).reword(it.label), change_cell(it).text));
    match Vec::from_iter(moved).join(", ") {
        _ if known.is_empty() => "Its cause is not known: that takes counters of it in both runs, which `gable profile` records.".to_owned(),
        text if text.is_empty() => format!("No counted quantity moved by more than {threshold}%."),
        text => format!("What moved with it: {text}."),
    }
}

fn regression(
    report: &Report<'_>,
    candidate: &Candidate<'_>,
    address_of: &dyn Fn(&str) -> Option<String>,
) -> Markup {
    let step = slower(candidate.levels.of(Level::Step)).first().copied();
    let levels = grown_levels(candidate);
    let kernels = slower(candidate.comparison);
    html! {
        @if step.is_some() || !levels.is_empty() || !kernels.is_empty() { div .card.regression {
            @if report.candidates.len() > 1 { p .faint { (printable(candidate.run.path)) } }
            h2 .bad { @match step {
                Some(step) => { "A step is slower: " (growth(step)) },
                None => "What got slower",
            } }
            @if !levels.is_empty() { (blocks(&Document { blocks: vec![Block::Fields(levels)] })) }
            @for pair in kernels.iter().take(LEADING) {
                h3 { code { (short(&pair.new.name)) } ": " (growth(pair)) " a call" }
                p {
                    (prose(&cause(report, candidate, pair)))
                    @if let Some(address) = address_of(&pair.new.name) { " " a href=(address) { "Every quantity" } }
                }
            }
            @if kernels.len() > LEADING { p .faint { (kernels.len() - LEADING) " more are slower, as the table shows." } }
        } }
    }
}
