//! The default view: on one screen, where the time goes and what limits the costliest kernels.

use gable_metrics::analysis::{Analysis, Kernel, KernelResults};
use gable_metrics::roofline::LEVELS;
use gable_metrics::timeline::Operators;
use gable_metrics::{Terms, Unknown};

use gable_model::Vendor;

use super::Display;
use super::origin::origin;
use super::verdict::{limiter_style, verdict_fields};
use crate::ColumnKind::{Name, Number, Text};
use crate::names::{at_level, shortened};
use crate::numbers::{counted, duration, percent};
use crate::{Block, Cell, Column, Document, Span, Style, text};

/// A narrower terminal gets the kernel table without its speed of light.
const WIDTH_FOR_ALL_COLUMNS: usize = 100;
/// The tables of a job share the screen with the verdicts.
const JOB_ROWS: usize = 5;

/// The summary, with as many verdicts as fit in `max_lines`, and at least one. With the `operators`
/// of the recording's timeline, a verdict says which of them its kernel runs for.
pub fn summary(
    analysis: &Analysis,
    operators: Option<&Operators>,
    display: &Display,
    max_lines: usize,
) -> Document {
    let kernels: Vec<_> = analysis.selected().take(display.listed).collect();
    let names: Vec<_> =
        kernels.iter().map(|(kernel, _)| at_level(&kernel.name, display.name_level)).collect();
    let names = shortened(
        &names.iter().map(|name| &**name).collect::<Vec<_>>(),
        display.width.saturating_sub(6).max(12),
    );

    // Any other number of rows was asked for.
    let job_rows = Some(display.listed).filter(|&rows| rows != Display::default().listed);
    let job =
        analysis.job.as_ref().map(|job| crate::job::document(job, job_rows.unwrap_or(JOB_ROWS)));

    let terms = Terms::of(&analysis.device.arch);
    let origins = Vec::from_iter(kernels.iter().map(|(kernel, _)| origin(kernel, operators?)));
    let with_verdicts = |count: usize| {
        let mut document = Document::default();
        document.blocks.push(Block::Paragraph(headline(analysis)));
        add_kernel_table(&mut document, &kernels, display, terms);
        document.blocks.extend(job.iter().flat_map(|job| job.blocks.clone()));
        let verdicts = kernels.iter().zip(&names).zip(&origins).take(count);
        for (((kernel, results), name), origin) in verdicts {
            document.heading(2, format!("{}  {name}", kernel.rank));
            let origin = origin.clone().map(|origin| (Style::Faint.span("From"), origin));
            let fields = origin.into_iter().chain(verdict_fields(kernel, results, terms));
            document.blocks.push(Block::Fields(fields.collect()));
        }
        let rest = analysis.selected().count() - count;
        let more = if rest == 0 {
            String::new()
        } else {
            format!("{}: -k NUMBER. ", counted(rest, "more verdict", "more verdicts"))
        };
        let source = if kernels.iter().any(|(kernel, _)| kernel.lines.is_some()) {
            "Lines: --source. "
        } else {
            ""
        };
        let page = if display.has_page { "" } else { " A page to explore: --html FILE." };
        document.paragraph(Style::Faint, format!("{more}{source}Tables: -b sol, or --all.{page}"));
        document
    };
    let fits = |count: &usize| {
        text::render(&with_verdicts(*count), display.width).lines().count() <= max_lines
    };
    with_verdicts((2..=kernels.len()).take_while(fits).last().unwrap_or(kernels.len().min(1)))
}

pub(crate) fn headline(analysis: &Analysis) -> Vec<Span> {
    let roofs = match (analysis.device.vendor, analysis.ceilings.is_empty()) {
        (Vendor::Cpu, true) => "not measured",
        (Vendor::Cpu, false) => "measured ceilings; traffic beyond L1 is an estimate",
        (_, true) => "data-sheet peaks",
        (_, false) => "measured ceilings",
    };
    let ranks = analysis.details.iter().find(|(name, _)| name == gable_model::job::POOLED_DETAIL);
    let ranks = ranks.map(|(_, ranks)| format!("{ranks}, ")).unwrap_or_default();
    let facts = format!(": {ranks}{}. Roofs are {roofs}.", totals(&analysis.kernels));
    vec![
        Style::Strong.span(format!("{} ({})", analysis.device.model, analysis.device.arch)),
        Style::Plain.span(facts),
    ]
}

/// Such as `3 kernels, 30 dispatches, 16.2 ms of kernel time`.
pub(crate) fn totals(kernels: &[Kernel]) -> String {
    let known = kernels.iter().filter_map(|kernel| kernel.timing.total_ns.clone().ok());
    let calls = kernels.iter().map(|kernel| kernel.timing.calls);
    let is_partial = kernels.iter().any(|kernel| kernel.timing.known_calls().is_err());
    format!(
        "{}, {}{}, {}",
        counted(kernels.len(), "kernel", "kernels"),
        if is_partial { "at least " } else { "" },
        counted(calls.fold(0, usize::saturating_add), "dispatch", "dispatches"),
        known.reduce(|a, b| a + b).map_or_else(
            || "no usable times".to_owned(),
            |ns| format!("{} of kernel time", duration(ns))
        ),
    )
}

/// The first columns of the kernel table, which need no counters.
pub(super) fn timing_columns() -> Vec<Column> {
    vec![
        Number.titled("#"),
        Name.titled("Kernel"),
        Number.titled("Calls"),
        Number.titled("Time"),
        Number.titled("Share"),
    ]
}

pub(super) fn timing_cells(kernel: &Kernel, display: &Display) -> Vec<Cell> {
    vec![
        Cell::text(kernel.rank),
        Cell::text(at_level(&kernel.name, display.name_level)),
        Cell::value(&kernel.timing.known_calls(), |calls| calls.to_string()),
        Cell::value(&kernel.timing.total_ns, duration),
        Cell::value(&kernel.timing.percent, percent),
    ]
}

pub(crate) fn add_kernel_table(
    document: &mut Document,
    kernels: &[(&Kernel, &KernelResults)],
    display: &Display,
    terms: &Terms,
) {
    let uses =
        terms.counted_levels().map(|(at, label)| (label, format!("{}_use", LEVELS[at].stem)));
    let mut uses: Vec<_> =
        [("Compute", "compute_use".to_owned())].into_iter().chain(uses).collect();
    uses.retain(|(_, name)| {
        display.width >= WIDTH_FOR_ALL_COLUMNS
            && kernels.iter().any(|(_, results)| results.quantities.get(name).is_ok())
    });

    let mut columns = timing_columns();
    columns.push(Text.titled("Limiter"));
    columns.extend(uses.iter().map(|(label, _)| Number.titled(*label)));
    let rows = kernels.iter().map(|(kernel, results)| {
        let limiter = results.verdict.limiter;
        let mut row = timing_cells(kernel, display);
        row.push(Cell::text(limiter).styled(limiter_style(limiter)));
        let measurements = uses.iter().filter_map(|(_, name)| results.quantities.measurement(name));
        // Why a kernel has no counters at all says more than the names of those that it lacks.
        let lack =
            results.verdict.cause.as_ref().err().filter(|it| matches!(it, Unknown::Stated(_)));
        row.extend(measurements.map(|one| {
            let value = one.value.clone().map_err(|own| lack.cloned().unwrap_or(own));
            Cell::value(&value, percent).doubted(one.doubt)
        }));
        row
    });
    document.table(columns, rows);
}
