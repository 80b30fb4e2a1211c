//! What changed in a step, in each operator and in each module.

use std::collections::HashSet;

use gable_metrics::analysis::Kernel;
use gable_metrics::compare::{ComparedLevels, Level, Pair};
use gable_metrics::timeline::{Part, Unit};

use super::pairs::{add_rest, headline, listed_pairs, outcome_look, pair_row};
use super::signed_percent;
use crate::ColumnKind::{Name, Number, Text};
use crate::analysis::Display;
use crate::numbers::{counted, duration};
use crate::trace::part_name;
use crate::{Cell, Document, Span, Style};

/// Such as `A step is slower; `, to go before what is said of the kernels.
pub(super) fn step_outcome(levels: &ComparedLevels<'_>) -> String {
    let step = levels.of(Level::Step).pairs.first();
    step.map(|pair| format!("A step is {}; ", outcome_look(pair.outcome()).0)).unwrap_or_default()
}

/// Such as `41 ms → 45 ms (+9.8%), over 20 and 20 steps`.
pub(super) fn step_field(levels: &ComparedLevels<'_>) -> Option<(Span, String)> {
    let pair = levels.of(Level::Step).pairs.first()?;
    let change = pair.change.as_ref().ok()?;
    let text = format!(
        "{} → {} ({}), over {} and {}",
        duration(change.base_ns),
        duration(change.new_ns),
        signed_percent(change.percent()),
        pair.base.timing.calls,
        counted(pair.new.timing.calls, "step", "steps"),
    );
    Some((Style::Faint.span("A step"), text))
}

/// Gives whether it added anything. `failed` has the ranks of the operators that fail the gate.
pub(super) fn add(
    document: &mut Document,
    levels: &ComparedLevels<'_>,
    failed: &HashSet<usize>,
    display: &Display,
) -> bool {
    let before = document.blocks.len();
    let none = HashSet::new();
    let (per_call, per_module) = match levels.unit {
        Unit::Step => ("/step", "/step"),
        Unit::Call => ("/call", " in all"),
        Unit::Run => (" in all", " in all"),
    };
    let tables = [
        (Level::Parts, "Part of a step", "part", "/step", &none),
        (Level::Operators, "Operator", "operator", per_call, failed),
        (Level::Modules, "Module", "module", per_module, &none),
    ];
    for (level, title, noun, unit, failed) in tables {
        let comparison = levels.of(level);
        let heading = headline(comparison, noun);
        if heading.is_empty() {
            continue;
        }
        let name = |row: &Kernel| {
            let part =
                Part::ALL.into_iter().find(|it| level == Level::Parts && it.key() == &*row.name);
            Cell::text(part.map_or(&*row.name, |part| part_name(part)))
        };
        let paired = |pair: &&Pair<'_>| {
            let look = match failed.contains(&pair.base.rank) {
                true => ("over limit", Style::Bad),
                false => outcome_look(pair.outcome()),
            };
            let [_, mut base, mut new, change, noise, result, ..] = pair_row(pair, look, display);
            if pair.change.is_err() {
                [base, new] = [pair.base, pair.new].map(time);
            }
            vec![name(pair.new), base, new, change, noise, result]
        };
        let alone = |row: &&Kernel, is_new: bool| {
            let mut cells = vec![name(row)];
            cells.resize(5, Cell::text(""));
            cells[1 + usize::from(is_new)] = time(row);
            cells.push(Cell::text(if is_new { "new" } else { "vanished" }).styled(Style::Warning));
            cells
        };
        let listed = listed_pairs(comparison, failed, display);
        let unpaired = display.listed.div_ceil(2);
        let added = comparison.added.iter().take(unpaired).map(|row| alone(row, true));
        let vanished = comparison.vanished.iter().take(unpaired).map(|row| alone(row, false));
        let rows = Vec::from_iter(listed.iter().map(paired).chain(added).chain(vanished));
        let all = comparison.pairs.len() + comparison.added.len() + comparison.vanished.len();
        let rest = all - rows.len();
        let columns = [
            Name.titled(title),
            Number.titled(format!("Base{unit}")),
            Number.titled(format!("New{unit}")),
            Number.titled("Change"),
            Number.titled("Noise"),
            Text.titled("Result"),
        ];
        document.heading(2, heading);
        document.table(columns, rows);
        add_rest(document, rest);
        if level == Level::Operators && levels.has_gpu[0] != levels.has_gpu[1] {
            let text = "One run has a GPU. Its times are those of kernels, and the other's those of the CPU.";
            document.paragraph(Style::Faint, text);
        }
    }
    document.blocks.len() > before
}

/// That of a call, or of all if they were not counted.
fn time(row: &Kernel) -> Cell {
    Cell::value(&row.timing.mean_ns.clone().or_else(|_| row.timing.total_ns.clone()), duration)
}
