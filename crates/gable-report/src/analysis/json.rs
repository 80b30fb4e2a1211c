//! An analysis as JSON. Scripts rely on these fields: add to them, and change none.

use std::io::{self, Write};

use gable_metrics::Value;
use gable_metrics::analysis::{
    Analysis, Basis, Finding, Kernel, KernelResults, MetricPanel, Quantities, Variant, Verdict,
};
use gable_metrics::roofline::Roofline;
use serde_json::{Map, Value as Json, json};

use super::evidence_text;

/// Writes the selected kernels, their roofline, the chosen tables and the warnings.
pub fn write_json(mut out: impl Write, analysis: &Analysis, roofline: &Roofline) -> io::Result<()> {
    // One kernel at a time, since thousands of them as one tree would take a lot of memory.
    struct Kernels<'a>(&'a Analysis);
    impl serde::Serialize for Kernels<'_> {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq(self.0.selected().map(|(one, results)| kernel(one, results)))
        }
    }
    #[derive(serde::Serialize)]
    struct Report<'a> {
        device: &'a gable_model::Device,
        warnings: Vec<&'a str>,
        warning_details: &'a [gable_model::Warning],
        job: Option<Json>,
        kernels: Kernels<'a>,
        roofline: Json,
        tables: Vec<Json>,
    }
    let report = Report {
        device: &analysis.device,
        warnings: analysis.warnings.iter().map(|warning| warning.message.as_str()).collect(),
        warning_details: &analysis.warnings,
        job: analysis.job.as_ref().map(crate::job::json),
        kernels: Kernels(analysis),
        roofline: crate::roofline::to_json(roofline),
        tables: tables(&analysis.panels),
    };
    serde_json::to_writer_pretty(&mut out, &report)?;
    writeln!(out)
}

/// A whole number has no fraction, so that typed readers can take it as an integer.
pub(crate) fn number(value: &Value) -> Json {
    match *value {
        Ok(number) if number.fract() == 0.0 && number.abs() < i64::MAX as f64 => {
            (number as i64).into()
        }
        Ok(number) => number.into(),
        Err(_) => Json::Null,
    }
}

/// The fields of a kernel, with null for all that takes counters.
pub(super) fn timed_kernel(kernel: &Kernel) -> Json {
    let timing = &kernel.timing;
    let mut fields = json!({
        "name": &*kernel.name,
        "rank": kernel.rank,
        "calls": number(&timing.known_calls()),
        "total_ns": number(&timing.total_ns),
        "mean_ns": number(&timing.mean_ns),
        "median_ns": number(&timing.median_ns),
        "percent": number(&timing.percent),
        "flops": null,
        "verdict": null,
        "variants": [],
        "quantities": null,
        "unknown": {},
        "tables": [],
    });
    super::lines::add_json(&mut fields, kernel.lines.as_deref());
    fields
}

fn kernel(kernel: &Kernel, results: &KernelResults) -> Json {
    let quantities = &results.quantities;
    let mut fields = timed_kernel(kernel);
    fields["flops"] = number(&quantities.get("total_flops"));
    fields["verdict"] = verdict(&results.verdict);
    fields["verdict"]["waits_for"] = json!(super::verdict::waits_for(kernel, &results.verdict));
    let advised = super::verdict::advised(&results.verdict);
    fields["verdict"]["where"] = json!(super::verdict::place(advised, kernel.lines.as_deref()));
    fields["variants"] = results.variants.iter().map(variant).collect();
    fields["quantities"] =
        quantities.iter().map(|one| (one.info.name.clone(), number(&one.value))).collect();
    fields["unknown"] = unknown(quantities).into();
    fields["tables"] = tables(&results.panels).into();
    fields
}

fn variant(variant: &Variant) -> Json {
    json!({
        "grid": variant.grid,
        "calls": variant.timing.calls,
        "total_ns": number(&variant.timing.total_ns),
        "is_first_call": variant.is_cold,
        "verdict": verdict(&variant.verdict),
    })
}

fn unknown(quantities: &Quantities) -> Map<String, Json> {
    quantities
        .iter()
        .filter_map(|one| {
            Some((one.info.name.clone(), one.value.as_ref().err()?.to_string().into()))
        })
        .collect()
}

fn verdict(verdict: &Verdict) -> Json {
    let missing_counters = match &verdict.cause {
        Err(gable_metrics::Unknown::Counters(names)) => &names[..],
        _ => &[],
    };
    let errors = match &verdict.basis {
        Some(Basis::Sampled { count_error, share_error }) => [count_error, share_error].map(number),
        _ => Default::default(),
    };
    json!({
        "limiter": verdict.limiter.name(),
        "basis": verdict.basis.as_ref().map(Basis::name),
        "count_error_percent": errors[0],
        "share_error_points": errors[1],
        "cause": verdict.cause.as_ref().ok().map(finding),
        "fault": verdict.fault().map(finding),
        "unknown_because": verdict.cause.as_ref().err().map(ToString::to_string),
        "missing_counters": missing_counters,
        "speedup_at_roof": number(&verdict.speedup),
        "run_speedup_at_roof": number(&verdict.run_speedup),
        "findings": verdict.findings.iter().map(finding).collect::<Vec<_>>(),
    })
}

fn finding(finding: &Finding) -> Json {
    let measurements = finding.evidence.iter().flat_map(|evidence| &evidence.measurements);
    json!({
        "rule": finding.rule,
        "title": finding.title,
        "evidence": evidence_text(finding),
        "values": measurements.map(|one| (one.info.name.clone(), number(&one.value))).collect::<Map<_, _>>(),
        "advice": finding.advice,
        "estimated_speedup": finding.gain,
        "most_speedup": finding.speedup,
        "source": finding.place,
    })
}

fn tables(panels: &[MetricPanel]) -> Vec<Json> {
    let tables = panels.iter().flat_map(|panel| &panel.tables).map(|table| {
        let metrics = table.metrics.iter().map(|metric| {
            let cells = || table.info.columns.iter().zip(&metric.cells).filter_map(|(column, cell)| Some((column.title.clone(), cell.as_ref()?)));
            let notes = cells().filter_map(|(title, cell)| {
                let note = cell.value.as_ref().err().map(ToString::to_string).or(cell.doubt.map(|doubt| doubt.to_string()));
                Some((title, note?.into()))
            });
            json!({
                "id": metric.info.id,
                "name": metric.info.title,
                "unit": metric.info.unit,
                "values": cells().map(|(title, cell)| (title, number(&cell.value))).collect::<Map<_, _>>(),
                "notes": notes.collect::<Map<_, _>>(),
            })
        });
        json!({ "id": table.info.id, "title": table.info.title, "metrics": metrics.collect::<Vec<_>>() })
    });
    tables.collect()
}
