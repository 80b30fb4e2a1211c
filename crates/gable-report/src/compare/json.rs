//! A comparison as JSON. Scripts rely on these fields: add to them, and change none.

use std::io::{self, Write};

use gable_metrics::analysis::Kernel;
use gable_metrics::compare::{Gate, Level, Pair, Shift, Totals, percent_change, whole_total_ns};
use gable_metrics::timeline::Unit;
use gable_model::Warning;
use serde_json::{Map, Value as Json, json};

use super::tables::Joined;
use super::{Candidate, Run, SideBySide};
use crate::analysis::json_number as number;

/// Writes every kernel, the chosen tables and the warnings.
pub fn write_json(
    mut out: impl Write,
    tables: &SideBySide<'_>,
    warnings: &[Warning],
) -> io::Result<()> {
    let report = tables.report;
    let comparison = |(index, candidate): (usize, &Candidate<'_>)| {
        let Candidate { run: new, comparison, regions, levels, gate } = candidate;
        let Totals { base_ns, new_ns } = candidate.totals(report.base);
        let [step, parts, operators, modules] =
            [Level::Step, Level::Parts, Level::Operators, Level::Modules].map(|it| levels.of(it));
        json!({
            "new": run(*new),
            "base_total_ns": number(&base_ns),
            "new_total_ns": number(&new_ns),
            "gate": gate.as_ref().map(verdict),
            "kernels": list(&comparison.pairs, pair),
            "new_kernels": list(&comparison.added, |one| kernel(one)),
            "vanished_kernels": list(&comparison.vanished, |one| kernel(one)),
            "regions": list(&regions.pairs, pair),
            "new_regions": list(&regions.added, |one| kernel(one)),
            "vanished_regions": list(&regions.vanished, |one| kernel(one)),
            "step": step.pairs.first().map(pair),
            "step_parts": list(&parts.pairs, pair),
            "new_step_parts": list(&parts.added, |one| kernel(one)),
            "vanished_step_parts": list(&parts.vanished, |one| kernel(one)),
            "operator_unit": match levels.unit {
                Unit::Step => "step",
                Unit::Call => "call",
                Unit::Run => "run",
            },
            "operators": list(&operators.pairs, pair),
            "new_operators": list(&operators.added, |one| kernel(one)),
            "vanished_operators": list(&operators.vanished, |one| kernel(one)),
            "modules": list(&modules.pairs, pair),
            "new_modules": list(&modules.added, |one| kernel(one)),
            "vanished_modules": list(&modules.vanished, |one| kernel(one)),
            "tables": list(&tables.tables, |joined| table(joined, index)),
        })
    };
    let document = json!({
        "base": run(report.base),
        "warnings": list(warnings, |warning| json!(warning.message)),
        "warning_details": warnings,
        "comparisons": report.candidates.iter().enumerate().map(comparison).collect::<Json>(),
    });
    serde_json::to_writer_pretty(&mut out, &document)?;
    writeln!(out)
}

fn list<T>(items: &[T], item: impl Fn(&T) -> Json) -> Json {
    items.iter().map(item).collect()
}

fn run(run: Run<'_>) -> Json {
    let device = run.analysis.map(|analysis| &analysis.device);
    json!({ "path": run.path, "device": device, "job": run.job.map(crate::job::json) })
}

fn verdict(gate: &Gate<'_>) -> Json {
    let names = |pairs: &[&Pair<'_>]| list(pairs, |pair| json!(&*pair.new.name));
    json!({
        "limit_percent": gate.limit_percent,
        "result": gate.result(),
        "judges": if gate.is_of_operators { "operators" } else { "kernels" },
        "failed": names(&gate.failed),
        "untimed": names(&gate.untimed),
        "timed_once": names(&gate.timed_once),
        "noisy": names(&gate.noisy),
        "grown": names(&gate.grown),
    })
}

fn kernel(kernel: &Kernel) -> Json {
    json!({
        "name": &*kernel.name,
        "calls": number(&kernel.timing.known_calls()),
        "timed_calls": kernel.timing.timed_calls,
        "total_ns": number(&whole_total_ns(kernel)),
        "mean_ns": number(&kernel.timing.mean_ns),
        "median_ns": number(&kernel.timing.median_ns),
        "limiter": kernel.results.as_ref().map(|results| results.verdict.limiter.name()),
    })
}

fn pair(pair: &Pair<'_>) -> Json {
    let change = pair.change.as_ref().ok();
    let shift = |shift: &Shift<'_>| {
        let base = &shift.base.value;
        let new = &shift.new.value;
        let values = json!({
            "unit": shift.base.info.unit,
            "base": number(base),
            "new": number(new),
            "change_percent": number(&percent_change(base, new)),
        });
        (shift.base.info.name.clone(), values)
    };
    json!({
        "name": &*pair.new.name,
        "result": pair.outcome().name(),
        "base_call_ns": change.map(|change| change.base_ns),
        "new_call_ns": change.map(|change| change.new_ns),
        "change_percent": change.map(|change| change.percent()),
        "noise_percent": change.and_then(|change| change.noise_percent()),
        "unknown_because": pair.change.as_ref().err().map(ToString::to_string),
        "lines": super::lines::json(pair),
        "base": kernel(pair.base),
        "new": kernel(pair.new),
        "quantities": pair.shifts().iter().map(shift).collect::<Map<_, _>>(),
    })
}

fn table(joined: &Joined<'_>, run: usize) -> Json {
    let info = &joined.base.info;
    let metrics = joined.base.metrics.iter().enumerate().map(|(row, metric)| {
        let values = info.columns.iter().enumerate().filter_map(|(column, info)| {
            let (base, new) = joined.values((run, row, column))?;
            let values = json!({
                "base": number(&base),
                "new": number(&new.value),
                "change_percent": number(&percent_change(&base, &new.value)),
            });
            Some((info.title.clone(), values))
        });
        json!({
            "id": metric.info.id,
            "name": metric.info.title,
            "unit": metric.info.unit,
            "values": values.collect::<Map<_, _>>(),
        })
    });
    json!({
        "id": info.id,
        "title": info.title,
        "kernel": joined.kernel,
        "metrics": metrics.collect::<Json>(),
    })
}
