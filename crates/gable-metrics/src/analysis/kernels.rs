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
    /// Whether some calls were not counted, so that this is only the least.
    pub has_uncounted: bool,
    /// How many of those calls have a time.
    pub timed_calls: usize,
    /// The durations that are known, in order of launch. Calls that were timed together give their
    /// mean, once.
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

fn uncounted() -> Unknown {
    Unknown::stated("its calls were not counted")
}

impl Timing {
    /// How often it was launched, if that is known.
    pub fn known_calls(&self) -> Value {
        if self.has_uncounted { Err(uncounted()) } else { Ok(self.calls as f64) }
    }

    /// Whether every call has a time.
    pub fn is_whole(&self) -> bool {
        self.timed_calls == self.calls
    }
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
    let all_ns = total_ns(seen);
    let kernels = by_name.into_iter().map(|(name, calls)| RankedKernel {
        name: Arc::clone(name),
        timing: timing(calls.iter().map(|call| (call.duration_ns, call.calls)), all_ns),
        group: calls[0].group,
    });
    ranked(kernels.collect())
}

pub(super) fn total_ns(seen: &[Seen]) -> f64 {
    seen.iter().map(|one| one.duration_ns).filter(is_usable).sum()
}

/// The durations of one kernel's calls.
#[derive(Default)]
pub(super) struct Durations {
    each_ns: Vec<f64>,
    /// For calls that were timed together: their time, and how many they are.
    together: Vec<(f64, usize)>,
}

impl Durations {
    pub fn add(&mut self, duration_ns: f64, calls: usize) {
        match calls {
            1 => self.each_ns.push(duration_ns),
            _ => self.together.push((duration_ns, calls)),
        }
    }

    fn rows(&self) -> impl Iterator<Item = (f64, usize)> + Clone {
        self.each_ns.iter().map(|&ns| (ns, 1)).chain(self.together.iter().copied())
    }
}

/// Longest total first, and by name among equals.
pub(super) fn rank_durations(kernels: Vec<(Arc<str>, Durations)>) -> Vec<RankedKernel> {
    let rows = kernels.iter().flat_map(|(_, durations)| durations.rows());
    let all_ns = rows.map(|(ns, _)| ns).filter(is_usable).sum();
    let timed = |(name, durations): (_, Durations)| RankedKernel {
        name,
        timing: timing(durations.rows(), all_ns),
        group: None,
    };
    ranked(kernels.into_iter().map(timed).collect())
}

fn ranked(mut kernels: Vec<RankedKernel>) -> Vec<RankedKernel> {
    let total = |kernel: &RankedKernel| kernel.timing.total_ns.clone().unwrap_or(-1.0);
    kernels.sort_by(|a, b| total(b).total_cmp(&total(a)).then_with(|| a.name.cmp(&b.name)));
    kernels
}

/// Equal timestamps are lost ones.
fn is_usable(duration_ns: &f64) -> bool {
    duration_ns.is_finite() && *duration_ns > 0.0
}

/// Each row is a time, and how many calls took it, or 0 if that is unknown.
pub(super) fn timing(rows: impl Iterator<Item = (f64, usize)> + Clone, all_ns: f64) -> Timing {
    let has_uncounted = rows.clone().any(|(_, calls)| calls == 0);
    let rows = rows.map(|(ns, calls)| (ns, calls.max(1)));
    let add_calls = |sum: usize, (_, calls)| sum.saturating_add(calls);
    let timed = rows.clone().filter(|(ns, _)| is_usable(ns));
    let calls = rows.fold(0, add_calls);
    let timed_calls = timed.clone().fold(0, add_calls);
    let durations_ns: Vec<_> = timed.clone().map(|(ns, calls)| ns / calls as f64).collect();
    let total_ns = if durations_ns.is_empty() {
        Err(Unknown::stated("the recording has no usable times"))
    } else {
        Ok(timed.map(|(ns, _)| ns).sum::<f64>())
    };
    let of_known_calls = if has_uncounted { Err(uncounted()) } else { total_ns.clone() };
    Timing {
        calls,
        has_uncounted,
        timed_calls,
        mean_ns: of_known_calls.clone().map(|total| total / timed_calls as f64),
        median_ns: of_known_calls.and_then(|_| quantile(&durations_ns, 0.5)),
        percent: total_ns.clone().and_then(|total| {
            if all_ns > 0.0 { Ok(100.0 * total / all_ns) } else { Err(Unknown::ZeroDivisor) }
        }),
        total_ns,
        durations_ns,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::Kernel;
    use crate::compare::{Comparison, whole_total_ns};

    fn kernel(rows: &[(f64, usize)]) -> Kernel {
        let timing = timing(rows.iter().copied(), 1.0);
        Kernel::timed("k".into(), 0, timing)
    }

    #[test]
    fn calls_that_share_a_row_are_not_lost() {
        let base = kernel(&[(300.0, 3); 4]);
        let new = kernel(&[(1200.0, 6); 2]);
        let pair = &Comparison::of_pair(&base, &new).pairs[0];
        assert_eq!((base.timing.timed_calls, pair.total_change_ns()), (12, Ok(1200.0)));
        assert_eq!(pair.change.as_ref().map(|change| change.percent()), Ok(100.0));
        assert!(whole_total_ns(&kernel(&[(300.0, 3), (f64::NAN, 3)])).is_err());
    }
}
