//! Panel 21: the instructions at which waves were sampled.

use std::sync::Arc;

use gable_metrics::PC_SAMPLING_PANEL;
use gable_metrics::analysis::{
    self, ColumnInfo, Metric, MetricInfo, MetricPanel, MetricTable, TableInfo,
};
use gable_model::InstructionSamples;

use super::Display;
use crate::ColumnKind::{Name, Number, Text};
use crate::names::{at_level, shortened};
use crate::numbers::{counted, percent};
use crate::{Cell, Document, Style};

/// The panel for people: the first `shown` instructions, in the order given.
pub fn pc_sample_table(rows: &[InstructionSamples], shown: usize, display: &Display) -> Document {
    let (number, _, title) = PC_SAMPLING_PANEL;
    let mut document = Document::default();
    document.heading(1, format!("{number}. {title}"));
    if rows.is_empty() {
        document.paragraph(Style::Faint, "No PC samples.");
        return document;
    }
    let total: u64 = rows.iter().map(|row| row.count).sum();
    let listed = &rows[..shown.min(rows.len())];
    let kernel = |row: &InstructionSamples| {
        at_level(row.kernel.as_deref().unwrap_or(Cell::UNKNOWN), display.name_level).into_owned()
    };
    let has_sources = listed.iter().any(|row| row.source.is_some());
    let has_stalls = listed.iter().any(|row| row.issued.is_some());
    let has_kernels = rows.iter().any(|row| row.kernel != rows[0].kernel);
    let columns = [
        (Text.titled("Source"), has_sources),
        (Text.titled("Instruction"), true),
        (Number.titled("Object"), true),
        (Number.titled("Offset"), true),
        (Number.titled("Count"), true),
        (Number.titled("Share"), true),
        (Number.titled("Issued"), has_stalls),
        (Number.titled("Stalled"), has_stalls),
        (Text.titled("Stall reasons"), has_stalls),
        (Name.titled("Kernel"), has_kernels),
    ];
    let cells = |row: &InstructionSamples| {
        let cells = cells(row, total).into_iter().chain([Cell::text(kernel(row))]);
        cells.zip(&columns).filter(|(_, (_, is_kept))| *is_kept).map(|(cell, _)| cell).collect()
    };
    let whose = if has_kernels {
        String::new()
    } else {
        format!(" of {}", shortened(&[&kernel(&rows[0])], display.width / 2).remove(0))
    };
    let samples = counted(total as usize, "sample", "samples");
    document.heading(2, format!("{number}.1 {samples}{whose}"));
    let kept = columns.iter().filter(|(_, is_kept)| *is_kept).map(|(column, _)| column.clone());
    document.table(kept.collect::<Vec<_>>(), listed.iter().map(cells));
    if listed.len() < rows.len() {
        let rest = counted(rows.len() - listed.len(), "more instruction", "more instructions");
        document.paragraph(Style::Faint, format!("{rest}: --pc-sampling-rows 0 shows all."));
    }
    document
}

fn cells(row: &InstructionSamples, total: u64) -> [Cell; 9] {
    let text = |text: Option<&str>| Cell::text(text.unwrap_or(Cell::UNKNOWN));
    let count = |count: u64| Cell::number(count as f64, count.to_string());
    let share = 100.0 * row.count as f64 / total as f64;
    let reasons = row.stall_reasons.iter().map(|(reason, count)| format!("{reason} {count}"));
    [
        text(row.source.as_deref().and_then(|path| path.rsplit('/').next())),
        text(row.instruction.as_deref()),
        count(row.code_object),
        Cell::number(row.offset as f64, format!("{:#x}", row.offset)),
        count(row.count),
        Cell::number(share, percent(share)),
        row.issued.map_or_else(|| text(None), count),
        row.stalled.map_or_else(|| text(None), count),
        Cell::text(reasons.collect::<Vec<_>>().join(", ")),
    ]
}

/// The panel as metrics, for CSV and JSON: an instruction is a row, and a stall reason a column.
/// `rank` gives a kernel's row in table 0.1.
pub fn pc_sample_panel(
    rows: &[InstructionSamples],
    rank: impl Fn(&str) -> Option<usize>,
) -> MetricPanel {
    let (number, _, title) = PC_SAMPLING_PANEL;
    let reasons = rows.iter().flat_map(|row| &row.stall_reasons).map(|(reason, _)| reason.as_str());
    let reasons: std::collections::BTreeSet<_> = reasons.collect();
    let fixed = ["kernel", "code_object_id", "offset", "count", "count_issued", "count_stalled"];
    let columns = fixed.iter().chain(&reasons).map(|title| ColumnInfo {
        title: (*title).to_owned(),
        is_peak: false,
        is_percent_of_peak: false,
    });
    let metric = |(index, row): (usize, &InstructionSamples)| {
        let kernel = row.kernel.as_deref().and_then(&rank).map(|rank| rank as u64);
        let stalls = reasons.iter().map(|reason| {
            let found = row.stall_reasons.iter().find(|(other, _)| other == reason);
            row.stalled.map(|_| found.map_or(0, |(_, count)| *count))
        });
        let counts = [row.code_object, row.offset, row.count].map(Some);
        let values = [kernel].into_iter().chain(counts).chain([row.issued, row.stalled]);
        let cell = |value: u64| analysis::Cell { value: Ok(value as f64), doubt: None };
        let info = MetricInfo {
            id: format!("{number}.1.{index}"),
            title: row.instruction.clone().unwrap_or_default(),
            unit: String::new(),
            description: row.source.clone().unwrap_or_default(),
        };
        Metric {
            info: Arc::new(info),
            cells: values.chain(stalls).map(|value| value.map(cell)).collect(),
        }
    };
    let info = TableInfo {
        id: format!("{number}.1"),
        title: title.to_owned(),
        per_channel: false,
        columns: columns.collect(),
    };
    let metrics = rows.iter().enumerate().map(metric).collect();
    let tables = vec![MetricTable { info: Arc::new(info), metrics }];
    MetricPanel { number, title: title.to_owned(), tables }
}
