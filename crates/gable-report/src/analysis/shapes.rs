//! The verdict of a kernel that has no counters, from the shapes of its operators.

use gable_metrics::analysis::{Kernel, Times};
use gable_metrics::timeline::KernelShape;
use serde_json::{Value, json};

use crate::names::tensor_dims;
use crate::numbers::{percent, significant};
use crate::{Span, Style};

fn title(found: &KernelShape) -> &'static str {
    match found.verdict.limiter {
        "compute" => "the matrix units' peak",
        "memory" if found.verdict.roof_share.is_none() => "a cache's bandwidth",
        "memory" => "DRAM bandwidth",
        "launch" => "too short to fill the GPU",
        _ => "far from both roofs",
    }
}

fn evidence(kernel: &Kernel, found: &KernelShape) -> String {
    let KernelShape { shape, verdict, gpu_ns, .. } = found;
    let dims = shape.dims.as_deref().and_then(tensor_dims).unwrap_or_default();
    let reach = verdict.roof_share.map_or_else(
        || "moves its data faster than DRAM can".to_owned(),
        |share| format!("reaches {} of its roof", percent(100.0 * share)),
    );
    let share = kernel.timing.total_ns.as_ref().map(|ns| percent(100.0 * *gpu_ns as f64 / ns));
    let share =
        share.map(|it| format!("; shapes with this limiter take {it} of the kernel's time"));
    format!("{} of {dims} {reach}{}", shape.operator, share.unwrap_or_default())
}

fn speedup(found: &KernelShape) -> Option<f64> {
    found.verdict.roof_share.map(f64::recip).filter(|speedup| speedup.is_finite())
}

fn advice(found: &KernelShape) -> String {
    let padding = found.misaligned.and_then(|(length, multiple)| {
        let padded = length.checked_next_multiple_of(multiple)?;
        Some(format!(
            "Pad {length} to {padded}, since the matrix units load multiples of {multiple}."
        ))
    });
    padding.unwrap_or_else(|| {
        match found.verdict.limiter {
            "compute" => "Use a narrower type, or do less arithmetic.",
            "memory" => {
                "Fuse it with its neighbours, as torch.compile does, or use a narrower type."
            }
            "launch" => "Give it a larger batch, or fuse it with its neighbours.",
            _ => "Try a larger batch or another layout. Counters would tell what it waits for.",
        }
        .to_owned()
    })
}

/// As labels and sentences.
pub(crate) fn fields(kernel: &Kernel, found: &KernelShape) -> Vec<(Span, String)> {
    let verdict = format!("{}-bound: {}", found.verdict.limiter, title(found));
    let gain = speedup(found).map(|it| format!("that shape up to {}× faster", significant(it)));
    let mut fields = vec![
        (Style::Accent.span("Verdict"), verdict),
        (Style::Faint.span("Because"), evidence(kernel, found)),
    ];
    fields.extend(gain.map(|gain| (Style::Faint.span("At roof"), gain)));
    fields.push((Style::Faint.span("Try"), advice(found)));
    fields
}

/// With the fields of a verdict from counters.
pub(super) fn json(kernel: &Kernel, times: &Times) -> Value {
    let Some(found) = times.shapes.get(&kernel.name) else { return Value::Null };
    json!({
        "limiter": found.verdict.limiter,
        "basis": "shapes",
        "count_error_percent": null,
        "share_error_points": null,
        "cause": {
            "rule": "shapes",
            "title": title(found),
            "evidence": evidence(kernel, found),
            "values": {"roof_share": found.verdict.roof_share},
            "advice": advice(found),
            "estimated_speedup": null,
            "most_speedup": speedup(found),
            "source": null,
        },
        "fault": null,
        "unknown_because": null,
        "missing_counters": [],
        "speedup_at_roof": null,
        "run_speedup_at_roof": null,
        "findings": [],
    })
}
