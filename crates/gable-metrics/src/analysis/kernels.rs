//! Dispatch times, summed by kernel name and ranked.

use std::collections::HashMap;
use std::sync::Arc;

use crate::engine::{Seen, quantile};
use crate::{Unknown, Value};

/// How long a kernel ran. Dispatches whose time was lost count only as calls.
#[derive(Clone, Debug)]
pub struct Timing {
    /// How often it was launched.
    pub calls: usize,
    /// The durations that are known, in order of launch.
    pub durations_ns: Vec<f64>,
    /// Their sum.
    pub total_ns: Value,
    /// Their mean.
    pub mean_ns: Value,
    /// Their median.
    pub median_ns: Value,
    /// The total as a percentage of that of all kernels.
    pub percent: Value,
}

pub(super) struct RankedKernel {
    pub name: Arc<str>,
    pub timing: Timing,
    /// Its group in the scan, if it was selected.
    pub group: Option<usize>,
}

/// Longest total first, and by name among equals.
pub(super) fn rank(seen: &[Seen]) -> Vec<RankedKernel> {
    let mut by_name: HashMap<&Arc<str>, Vec<&Seen>> = HashMap::new();
    for one in seen {
        by_name.entry(&one.dispatch.kernel).or_default().push(one);
    }
    let all_ns: f64 = seen.iter().map(|one| one.duration_ns).filter(|ns| ns.is_finite()).sum();
    let kernels = by_name.into_iter().map(|(name, calls)| RankedKernel {
        name: Arc::clone(name),
        timing: timing(&calls, all_ns),
        group: calls[0].group,
    });
    let mut kernels: Vec<_> = kernels.collect();
    let total = |kernel: &RankedKernel| kernel.timing.total_ns.clone().unwrap_or(-1.0);
    kernels.sort_by(|a, b| total(b).total_cmp(&total(a)).then_with(|| a.name.cmp(&b.name)));
    kernels
}

fn timing(calls: &[&Seen], all_ns: f64) -> Timing {
    let durations_ns: Vec<_> =
        calls.iter().map(|call| call.duration_ns).filter(|ns| ns.is_finite()).collect();
    let total_ns = if durations_ns.is_empty() {
        Err(Unknown::stated("the recording has no usable times"))
    } else {
        Ok(durations_ns.iter().sum::<f64>())
    };
    Timing {
        calls: calls.len(),
        mean_ns: total_ns.clone().map(|total| total / durations_ns.len() as f64),
        median_ns: total_ns.clone().and_then(|_| quantile(&durations_ns, 0.5)),
        percent: total_ns.clone().and_then(|total| {
            if all_ns > 0.0 { Ok(100.0 * total / all_ns) } else { Err(Unknown::ZeroDivisor) }
        }),
        total_ns,
        durations_ns,
    }
}
