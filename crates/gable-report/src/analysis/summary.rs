//! The default view: on one screen, where the time goes and what limits the costliest kernels.

use gable_metrics::analysis::{
    Analysis, Basis, Finding, Kernel, KernelResults, Measurement, Quantities, Variant, Verdict,
};
use gable_metrics::{Limiter, Unknown};

use gable_model::Vendor;

use super::Display;
use crate::ColumnKind::{Name, Number, Text};
use crate::names::{at_level, shortened};
use crate::numbers::{counted, duration, percent, significant, with_unit};
use crate::{Block, Cell, Column, Document, Span, Style, text};

/// The memory levels: their labels, and the stems of their shared quantities.
const LEVELS: [(&str, &str); 5] =
    [("DRAM", "dram"), ("L3", "l3"), ("L2", "l2"), ("L1", "l1"), ("LDS", "lds")];
/// A narrower terminal gets the kernel table without its speed of light.
const WIDTH_FOR_ALL_COLUMNS: usize = 100;
/// The tables of a job share the screen with the verdicts.
const JOB_ROWS: usize = 5;

/// The summary, with as many verdicts as fit in `max_lines`, and at least one.
pub fn summary(analysis: &Analysis, display: &Display, max_lines: usize) -> Document {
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

    let with_verdicts = |count: usize| {
        let mut document = Document::default();
        document.blocks.push(Block::Paragraph(headline(analysis)));
        add_kernel_table(&mut document, &kernels, display);
        document.blocks.extend(job.iter().flat_map(|job| job.blocks.clone()));
        for ((kernel, results), name) in kernels.iter().zip(&names).take(count) {
            document.heading(2, format!("{}  {name}", kernel.rank));
            document.blocks.push(Block::Fields(verdict_fields(kernel, results)));
        }
        let rest = analysis.selected().count() - count;
        let more = if rest == 0 {
            String::new()
        } else {
            format!("{}: -k NUMBER. ", counted(rest, "more verdict", "more verdicts"))
        };
        document.paragraph(
            Style::Faint,
            format!("{more}Tables: -b sol, or --all. A page to explore: --html FILE."),
        );
        document
    };
    let fits = |count: &usize| {
        text::render(&with_verdicts(*count), display.width).lines().count() <= max_lines
    };
    with_verdicts((2..=kernels.len()).take_while(fits).last().unwrap_or(kernels.len().min(1)))
}

pub(super) fn headline(analysis: &Analysis) -> Vec<Span> {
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
pub(super) fn totals(kernels: &[Kernel]) -> String {
    let known = kernels.iter().filter_map(|kernel| kernel.timing.total_ns.clone().ok());
    let calls = kernels.iter().map(|kernel| kernel.timing.calls);
    format!(
        "{}, {}, {}",
        counted(kernels.len(), "kernel", "kernels"),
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
        Cell::text(kernel.timing.calls),
        Cell::value(&kernel.timing.total_ns, duration),
        Cell::value(&kernel.timing.percent, percent),
    ]
}

pub(super) fn add_kernel_table(
    document: &mut Document,
    kernels: &[(&Kernel, &KernelResults)],
    display: &Display,
) {
    let uses = LEVELS.map(|(label, stem)| (label, format!("{stem}_use")));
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

fn limiter_style(limiter: Limiter) -> Style {
    if limiter == Limiter::Unknown { Style::Faint } else { Style::Accent }
}

/// Such as `memory-bound: DRAM bandwidth`.
pub fn verdict_title(verdict: &Verdict) -> String {
    verdict.cause.as_ref().map_or_else(
        |_| "unknown".to_owned(),
        |cause| format!("{}-bound: {}", verdict.limiter, cause.title),
    )
}

/// A kernel's verdict, as labels and sentences.
pub fn verdict_fields(kernel: &Kernel, results: &KernelResults) -> Vec<(Span, String)> {
    let verdict = &results.verdict;
    let label = |text: &str| Style::Faint.span(text);
    let share = kernel
        .timing
        .percent
        .as_ref()
        .map(|share| format!(" ({} of kernel time)", percent(*share)))
        .unwrap_or_default();
    let mut fields =
        vec![(limiter_style(verdict.limiter).span("Verdict"), verdict_title(verdict) + &share)];
    let leading = results.variants.first();
    fields.extend(leading.map(|variant| (label("For"), launches(variant))));
    fields.push((
        label("Because"),
        verdict.cause.as_ref().map_or_else(what_would_tell, evidence_text),
    ));
    fields.extend(verdict.basis.as_ref().and_then(sampling).map(|text| (label("Basis"), text)));
    let place = verdict.cause.as_ref().ok().and_then(|cause| cause.place.clone());
    fields.extend(place.map(|place| (label("Where"), place)));
    let quantities = leading.map_or(&results.quantities, |variant| &variant.quantities);
    fields.extend(work(quantities).map(|work| (label("A call"), work)));
    if let (Ok(speedup), Ok(run_speedup)) = (&verdict.speedup, &verdict.run_speedup) {
        let gain = format!(
            "up to {}× faster, and all kernels together {}×",
            significant(*speedup),
            significant(*run_speedup)
        );
        fields.push((
            label("At roof"),
            if *speedup < 1.005 { "it is there already".to_owned() } else { gain },
        ));
    }
    fields.extend(
        verdict
            .cause
            .iter()
            .filter(|cause| !cause.advice.is_empty())
            .map(|cause| (label("Try"), cause.advice.clone())),
    );
    for finding in &verdict.findings {
        let Finding { title, place, advice, .. } = finding;
        let place = place.as_ref().map(|place| format!(", at {place}")).unwrap_or_default();
        let evidence = evidence_text(finding);
        let colon = if evidence.is_empty() { "" } else { ": " };
        fields.push((
            Style::Warning.span("Also"),
            format!("{title}{place}{colon}{evidence}. {advice}"),
        ));
    }
    for variant @ Variant { verdict, .. } in results.variants.iter().skip(1) {
        let because = verdict.cause.as_ref().map_or_else(what_would_tell, evidence_text);
        let text = format!("{}, {}; {because}", launches(variant), verdict_title(verdict));
        fields.push((limiter_style(verdict.limiter).span("Others"), text));
    }
    fields
}

/// Such as `60 calls of 1024 work-items (360 µs)`.
fn launches(Variant { grid, is_cold, timing, .. }: &Variant) -> String {
    let calls =
        if *is_cold { "the first call".to_owned() } else { counted(timing.calls, "call", "calls") };
    let size = grid.map(|grid| format!(" of {grid} work-items")).unwrap_or_default();
    let time = timing.total_ns.as_ref().map(|&ns| format!(" ({})", duration(ns)));
    format!("{calls}{size}{}", time.unwrap_or_default())
}

/// How far off sampled values may be. Counted ones need no remark.
fn sampling(basis: &Basis) -> Option<String> {
    let Basis::Sampled { count_error, share_error } = basis else { return None };
    // An error is itself uncertain, so it is rounded up.
    let rounded = |error: &f64| ((error * 10.0).ceil() / 10.0).max(0.1);
    let counts = count_error.as_ref().map(|it| format!(", with counts ±{}%", rounded(it)));
    let shares = share_error.as_ref().map(|it| format!(", with shares ±{} points", rounded(it)));
    Some(format!("sampled{}{}", counts.unwrap_or_default(), shares.unwrap_or_default()))
}

fn what_would_tell(reason: &Unknown) -> String {
    const NAMED: usize = 12;
    match reason {
        Unknown::Counters(names) => {
            let more = if names.len() > NAMED {
                format!(" and {} more", names.len() - NAMED)
            } else {
                String::new()
            };
            format!(
                "a verdict needs these counters too: {}{more}",
                names[..names.len().min(NAMED)].join(", ")
            )
        }
        other => other.to_string(),
    }
}

/// The FLOPs and the bytes at each level, as far as they are known.
fn work(quantities: &Quantities) -> Option<String> {
    let known = |name: &str| {
        quantities.measurement(name).filter(|one| one.value.is_ok()).map(measurement_text)
    };
    let bytes = LEVELS
        .iter()
        .filter_map(|(label, stem)| Some(format!("{label} {}", known(&format!("{stem}_bytes"))?)));
    let parts: Vec<_> = known("duration").into_iter().chain(known("flops")).chain(bytes).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// The numbers behind a finding, as one sentence without its full stop.
pub fn evidence_text(finding: &Finding) -> String {
    let sentences = finding.evidence.iter().map(|evidence| {
        let values = evidence.measurements.iter().map(measurement_text).chain([String::new()]);
        evidence
            .texts
            .iter()
            .zip(values)
            .map(|(text, value)| format!("{text}{value}"))
            .collect::<String>()
    });
    sentences.collect::<Vec<_>>().join("; ")
}

fn measurement_text(measurement: &Measurement) -> String {
    Cell::value(&measurement.value, |number| with_unit(number, &measurement.info.unit))
        .doubted(measurement.doubt)
        .text
}
