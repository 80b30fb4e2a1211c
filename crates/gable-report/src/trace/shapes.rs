//! The roofline of operators, from their shapes.

use std::cmp::Reverse;

use gable_metrics::timeline::{Shape, ShapeCost, Summary};
use serde_json::{Value, json};

use crate::ColumnKind::{Name, Text};
use crate::cells::{count, numbers, time, unknown};
use crate::names::tensor_dims;
use crate::numbers::{percent, scaled};
use crate::{Cell, Link, OperatorKey, Table};

const NAMED_SHAPES: usize = 3;

/// Those that have shapes and ran on a GPU, the costliest first.
pub(crate) fn costliest(summary: &Summary) -> Vec<(&Shape, &ShapeCost)> {
    let all = summary.operators.shapes.iter();
    let mut all =
        Vec::from_iter(all.filter(|(shape, cost)| shape.dims.is_some() && cost.gpu_ns > 0));
    all.sort_by_key(|(_, cost)| Reverse(cost.gpu_ns));
    all
}

fn dims(shape: &Shape) -> String {
    shape.dims.as_deref().and_then(tensor_dims).unwrap_or_default()
}

/// The time that the products would take at their roofs, over all the GPUs' time.
pub(super) fn flop_utilisation(summary: &Summary) -> Option<f64> {
    (!summary.operators.are_partial && summary.graph_launches == 0).then_some(())?;
    let products = summary.operators.shapes.iter().filter(|(_, it)| it.is_matrix && it.gpu_ns > 0);
    let at_roof = products.map(|(shape, it)| it.roof_ns(shape, it.work.flops? * it.calls as f64));
    let devices = summary.processes.iter().flat_map(|process| &process.devices);
    Some(at_roof.reduce(|a, b| Some(a? + b?))?? / devices.map(|it| it.span_ns as f64).sum::<f64>())
}

pub(crate) fn key(shape: &Shape) -> OperatorKey {
    OperatorKey {
        name: shape.operator.clone(),
        dims: shape.dims.clone(),
        types: shape.types.clone(),
    }
}

pub(crate) fn table(shapes: &[(&Shape, &ShapeCost)]) -> Table {
    let row = |&(shape, cost): &(&Shape, &ShapeCost)| {
        let rate = |amount: Option<f64>, unit| {
            let rate = amount.zip(cost.call_ns()).map(|(amount, ns)| 1e9 * amount / ns);
            let missing = || unknown(cost.verdict(shape).err().unwrap_or("its shapes do not tell"));
            rate.map_or_else(missing, |rate| Cell::number(rate, scaled(rate, unit)))
        };
        let [share, limiter] = match cost.verdict(shape) {
            Ok(verdict) => {
                let known = |share: f64| Cell::number(100.0 * share, percent(100.0 * share));
                let cached = || unknown("it outruns DRAM, so a cache holds its data");
                [verdict.roof_share.map_or_else(cached, known), Cell::text(verdict.limiter)]
            }
            Err(reason) => [unknown(reason), unknown(reason)],
        };
        vec![
            Cell::text(&shape.operator).linked(Link::Operator(key(shape))),
            Cell::text(dims(shape)),
            count(cost.calls),
            time(cost.gpu_ns as f64),
            if cost.is_matrix { rate(cost.work.flops, "FLOP/s") } else { Cell::text("") },
            rate(cost.work.bytes, "B/s"),
            share,
            limiter,
        ]
    };
    let columns = [Name.titled("Operator"), Text.titled("Shapes")].into_iter();
    let columns = columns.chain(numbers(["Calls", "On the GPU", "Arithmetic", "Data", "Of roof"]));
    let columns = columns.chain([Text.titled("Limiter")]).collect();
    Table { columns, rows: shapes.iter().map(row).collect() }
}

/// What to say below the table.
pub(super) fn remarks(summary: &Summary) -> Vec<String> {
    let utilisation = flop_utilisation(summary).map(|share| {
        format!(
            "Products, convolutions and attention used {} of the GPU's peak FLOPs, from its first work to its last.",
            percent(100.0 * share)
        )
    });
    let wasteful = costliest(summary).into_iter().filter_map(|(shape, cost)| {
        let (length, multiple) = cost.work.misaligned?;
        Some(format!(
            "{} of {} wastes the matrix units: pad {length} to {}, a multiple of {multiple}.",
            shape.operator,
            dims(shape),
            length.checked_next_multiple_of(multiple)?,
        ))
    });
    utilisation.into_iter().chain(wasteful.take(NAMED_SHAPES)).collect()
}

/// The `operator_roofline` of the JSON report.
pub(super) fn json(summary: &Summary) -> Value {
    let shapes = costliest(summary).into_iter().map(|(shape, cost)| {
        let verdict = cost.verdict(shape);
        json!({
            "operator": *shape.operator,
            "dims": shape.dims.as_deref().and_then(|it| serde_json::from_str::<Value>(it).ok()),
            "calls": cost.calls,
            "gpu_ns": cost.gpu_ns,
            "call_flops": cost.work.flops,
            "call_bytes": cost.work.bytes,
            "misaligned": cost.work.misaligned.map(|(length, _)| length),
            "verdict": {
                "basis": verdict.ok().map(|_| "shapes"),
                "limiter": verdict.ok().map(|it| it.limiter),
                "roof_share": verdict.ok().and_then(|it| it.roof_share),
                "reason": verdict.err(),
            },
        })
    });
    json!({"flop_utilization": flop_utilisation(summary), "shapes": shapes.collect::<Value>()})
}
