//! Views of the catalogue itself: its panels, its metrics, and how one is computed.

use gable_metrics::analysis::Explanation;
use gable_metrics::{Catalogue, Value};

use crate::ColumnKind::{Number, Text};
use crate::numbers::significant;
use crate::{Block, Cell, Document, Style};

/// The id, alias and title of each panel.
pub fn block_list(catalogue: &Catalogue) -> Document {
    let mut document = Document::default();
    let rows = catalogue.panel_names().map(|(number, alias, title)| {
        vec![Cell::text(number), Cell::text(alias), Cell::text(title)]
    });
    document.table([Number.titled("Id"), Text.titled("Alias"), Text.titled("Panel")], rows);
    document
}

/// Every panel, table and metric as `id -> name`.
pub fn metric_list(catalogue: &Catalogue) -> Document {
    let mut lines = Vec::new();
    for (number, _, title) in catalogue.panel_names() {
        lines.push(vec![Style::Accent.span(format!("{number} -> {title}"))]);
        for table in catalogue.panel(number).iter().flat_map(|panel| &panel.tables) {
            let id = format!("{number}.{}", table.number);
            lines.push(vec![Style::Strong.span(format!("  {id} -> {}", table.title))]);
            let rows = table.rows.iter().enumerate().filter(|_| !table.per_channel);
            lines.extend(rows.map(|(index, row)| {
                vec![Style::Plain.span(format!("    {id}.{index} -> {}", row.title))]
            }));
        }
    }
    Document { blocks: vec![Block::Drawing(lines)] }
}

/// A metric's meaning, values, formula and inputs.
pub fn explanation(explanation: &Explanation) -> Document {
    let info = &explanation.metric.info;
    let label = |text: &str| Style::Faint.span(text);
    let shown = |value: &Value| match value {
        Ok(number) if number.abs() < 0.01 => significant(*number),
        Ok(number) => format!("{}", (number * 1e4).round() / 1e4),
        Err(reason) => format!("{} ({reason})", Cell::UNKNOWN),
    };
    let mut fields =
        vec![(label("Meaning"), info.description.clone()), (label("Unit"), info.unit.clone())];
    fields.extend(explanation.formulas.iter().map(|formula| (label("Formula"), formula.clone())));
    fields.extend(explanation.peak.iter().map(|formula| (label("Peak formula"), formula.clone())));
    let cells = explanation.columns.iter().zip(&explanation.metric.cells);
    fields.extend(
        cells.filter_map(|(title, cell)| Some((label(title), shown(&cell.as_ref()?.value)))),
    );
    fields.retain(|(_, text)| !text.is_empty());

    let mut document = Document::default();
    document.heading(1, format!("{} {}", info.id, info.title));
    document.blocks.push(Block::Fields(fields));
    let inputs = explanation.ingredients.iter().map(|input| {
        vec![
            Cell::text(&input.name),
            Cell::value(&input.value, |number| shown(&Ok(number))),
            Cell::text(input.formula.as_deref().unwrap_or_default()),
        ]
    });
    document.table(
        [Text.titled("Input"), Number.titled("Per dispatch"), Text.titled("Defined as")],
        inputs,
    );
    document
}
