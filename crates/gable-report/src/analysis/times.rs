//! What `analyze` shows of a trace that has no counters. Markdown renders the same documents.

use std::io::{self, Write};

use gable_metrics::analysis::{Kernel, Times};
use gable_model::is_communication;
use serde_json::json;

use super::Display;
use super::csv::CellWriter;
use super::json::timed_kernel;
use super::summary::{timing_cells, timing_columns, totals};
use super::tables::{KERNELS, timing_table, titled};
use super::verdict::place;
use crate::ColumnKind::{Number, Text};
use crate::names::short;
use crate::numbers::{counted, duration};
use crate::{Block, Cell, Document, Style};

/// Why a trace's kernels have no verdicts, and what gets them.
pub const NO_COUNTERS: &str = "this recording has times but no counters; \
                               `gable profile -- PROGRAM` records both";
/// A headline names this many devices, and counts any more.
const NAMED_DEVICES: usize = 2;
/// How many verdicts are spelled out.
const EXPLAINED: usize = 3;

/// The default view: the costliest of the selected kernels, and why they have no verdicts.
pub fn times_summary(times: &Times, display: &Display) -> Document {
    let mut document = Document::default();
    if times.kernels.is_empty() {
        let text = "This recording has no kernels. `gable report` shows what it has, and \
                    `gable profile -- PROGRAM` finds the kernels of a GPU or a CPU.";
        document.paragraph(Style::Plain, text);
        return document;
    }
    let devices = match times.devices.len() {
        ..=NAMED_DEVICES => times.devices.join(", "),
        count => format!("{count} devices"),
    };
    let facts = format!(": {}.", totals(&times.kernels));
    let headline = vec![Style::Strong.span(devices), Style::Plain.span(facts)];
    document.blocks.push(Block::Paragraph(headline));

    add_kernel_table(&mut document, times, display);
    if let rest @ 1.. = times.selected_ranks.len().saturating_sub(display.listed) {
        let rest = counted(rest, "more kernel", "more kernels");
        document.paragraph(Style::Faint, format!("{rest}: --list-stats."));
    }
    let judged = times.selected().filter_map(|it| Some((it, times.shapes.get(&it.name)?)));
    for (kernel, found) in judged.take(EXPLAINED) {
        document.heading(2, format!("{}  {}", kernel.rank, short(&kernel.name)));
        document.blocks.push(Block::Fields(super::shapes::fields(kernel, found)));
    }
    let placed = times.selected().filter_map(|it| Some((it, place(None, it.lines.as_deref())?)));
    let fields = placed
        .take(EXPLAINED)
        .map(|(it, place)| (Style::Faint.span(format!("Where in {}", it.rank)), place));
    let fields = Vec::from_iter(fields);
    if !fields.is_empty() {
        document.blocks.push(Block::Fields(fields));
    }
    if times.selected().any(|kernel| kernel.lines.is_some()) {
        document.paragraph(Style::Faint, "Lines: --source.");
    }
    add_reason(&mut document, times);
    document
}

pub(crate) fn add_kernel_table(document: &mut Document, times: &Times, display: &Display) {
    let mut columns = timing_columns();
    columns.extend([Number.titled("Mean"), Number.titled("Median")]);
    let has_verdicts = !times.shapes.is_empty();
    columns.extend(has_verdicts.then(|| Text.titled("Limiter")));
    let row = |kernel: &Kernel| {
        let mut row = timing_cells(kernel, display);
        row.push(Cell::value(&kernel.timing.mean_ns, duration));
        row.push(Cell::value(&kernel.timing.median_ns, duration));
        let limiter = match times.shapes.get(&kernel.name) {
            Some(found) => Cell::text(found.verdict.limiter).styled(Style::Accent),
            None if is_communication(&kernel.name) => Cell::text("communication"),
            None => Cell::text("unknown").styled(Style::Faint),
        };
        row.extend(has_verdicts.then_some(limiter));
        row
    };
    document.table(columns, times.selected().take(display.listed).map(row));
}

/// Table 0.1 with every kernel, as `--list-stats` shows it.
pub fn times_list(times: &Times, display: &Display) -> Document {
    if times.kernels.is_empty() {
        return times_summary(times, display);
    }
    let is_selected = |kernel: &Kernel| times.selected_ranks.binary_search(&kernel.rank).is_ok();
    let mut document = Document::default();
    titled(&mut document, KERNELS, timing_table(&times.kernels, is_selected, display, usize::MAX));
    add_reason(&mut document, times);
    document
}

pub(crate) fn add_reason(document: &mut Document, times: &Times) {
    let text = match times.shapes.is_empty() {
        true => format!("There are no verdicts, because {NO_COUNTERS}."),
        false => format!(
            "Verdicts come only from the shapes of operators and the GPU's data sheet, because {NO_COUNTERS}."
        ),
    };
    document.paragraph(Style::Plain, text);
}

/// Writes the cells of table 0.1, as [`write_cells`](super::write_cells) does for a workload.
pub fn write_times_cells(out: impl Write, times: &Times, display: &Display) -> io::Result<()> {
    let mut writer = CellWriter::begin(out)?;
    for kernel in times.kernels.iter().take(display.listed) {
        writer.write_kernel(kernel, display)?;
    }
    writer.finish()
}

/// Writes the fields of [`write_json`](super::write_json), with null for all that takes counters.
/// `no_verdicts_because` has the reason, and `devices` the titles of what the kernels ran on.
pub fn write_times_json(mut out: impl Write, times: &Times) -> io::Result<()> {
    let kernel = |kernel| {
        let mut fields = timed_kernel(kernel);
        fields["verdict"] = super::shapes::json(kernel, times);
        fields
    };
    let report = json!({
        "device": null,
        "devices": times.devices,
        "warnings": Vec::from_iter(times.warnings.iter().map(|warning| &warning.message)),
        "warning_details": times.warnings,
        "job": null,
        "no_verdicts_because": NO_COUNTERS,
        "kernels": Vec::from_iter(times.selected().map(kernel)),
        "roofline": null,
        "tables": [],
    });
    serde_json::to_writer_pretty(&mut out, &report)?;
    writeln!(out)
}
