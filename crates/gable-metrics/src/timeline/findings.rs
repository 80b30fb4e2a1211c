//! What stands out in a trace.

use std::cmp::Reverse;
use std::mem::discriminant;

use gable_model::timeline::Statistics;

use super::{Named, ProcessSummary, Transfers};
use crate::job::Straggler;

/// A problem is worth naming if it costs this share of the time.
const NOTABLE_SHARE: f64 = 0.05;
/// Fewer allocations than this are taken for setting up.
const MANY_ALLOCATIONS: u64 = 100;

/// A way in which a program loses time.
#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    /// A device had nothing to do for a millisecond or more at a time.
    LongGaps {
        /// Its place among the devices of the process.
        device: usize,
    },
    /// A device ran short work and waited for each launch.
    LaunchBound {
        /// Its place among the devices of the process.
        device: usize,
    },
    /// The host waited in calls that copy. They are given longest first.
    SynchronousCopies(Vec<Named>),
    /// These copies went through the driver's staging buffer.
    PageableCopies(Transfers),
    /// The host spent its time in calls that allocate and free. They are given longest first.
    Allocations(Vec<Named>),
    /// One rank has more work than the others.
    Straggler(Box<Straggler>),
}

/// A problem of one process.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// What it is.
    pub problem: Problem,
    /// The place of the process in the summary.
    pub process: usize,
    /// The time that it takes, which is the most that mending it can save.
    pub cost_ns: u64,
    /// How many other processes or devices have the same problem, at a lower cost.
    pub others: usize,
}

/// The part of a runtime's function after `hip` or `cuda`. A driver's are left out, as the
/// runtime's calls hold them.
fn runtime_function(name: &str) -> Option<&str> {
    name.strip_prefix("hip").or_else(|| name.strip_prefix("cuda"))
}

fn is_blocking_copy(function: &str) -> bool {
    function.starts_with("Memcpy") && !function.contains("Async")
}

fn is_blocking_allocation(function: &str) -> bool {
    let stems = ["Malloc", "Free", "HostAlloc", "HostMalloc", "HostFree"];
    stems.iter().any(|stem| function.starts_with(stem)) && !function.contains("Async")
}

pub(super) fn find(process: &ProcessSummary, calls: &[Named], pageable: Transfers) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut consider = |problem, cost_ns: u64, whole_ns: u64| {
        if cost_ns > 0 && cost_ns as f64 >= NOTABLE_SHARE * whole_ns as f64 {
            findings.push(Finding { problem, process: 0, cost_ns, others: 0 });
        }
    };
    for (device, summary) in process.devices.iter().enumerate() {
        consider(Problem::LongGaps { device }, summary.long_gaps_ns, summary.span_ns);
        // Judged apart from the long gaps, so that a slow start does not hide it.
        let working_ns = summary.span_ns - summary.long_gaps_ns;
        consider(Problem::LaunchBound { device }, summary.launch_bound.idle_ns, working_ns);
    }
    let matching = |is_wanted: fn(&str) -> bool| {
        let wanted =
            calls.iter().filter(|call| runtime_function(&call.name).is_some_and(is_wanted));
        let mut wanted: Vec<_> = wanted.cloned().collect();
        wanted.sort_by_key(|call| (Reverse(call.statistics.total_ns), call.name.clone()));
        let mut all = Statistics::default();
        wanted.iter().for_each(|call| all.merge(&call.statistics));
        (wanted, all)
    };
    let (copies, all) = matching(is_blocking_copy);
    consider(Problem::SynchronousCopies(copies), all.total_ns, process.duration_ns);
    let busy_ns = process.devices.iter().map(|device| device.busy_ns).max().unwrap_or(0);
    consider(Problem::PageableCopies(pageable), pageable.statistics.total_ns, busy_ns);
    let (allocations, all) = matching(is_blocking_allocation);
    if all.calls >= MANY_ALLOCATIONS {
        consider(Problem::Allocations(allocations), all.total_ns, process.duration_ns);
    }
    findings
}

pub(super) fn worst_of_each_kind(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|finding| Reverse(finding.cost_ns));
    let mut worst: Vec<Finding> = Vec::new();
    for finding in findings {
        let kind = discriminant(&finding.problem);
        match worst.iter_mut().find(|known| discriminant(&known.problem) == kind) {
            Some(known) => known.others += 1,
            None => worst.push(finding),
        }
    }
    worst
}
