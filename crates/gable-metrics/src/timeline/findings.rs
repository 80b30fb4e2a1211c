//! What stands out in a trace.

use std::cmp::Reverse;
use std::mem::discriminant;

use foldhash::HashMap;
use gable_model::timeline::{Activity, Call, Event, Process, StringId};

use super::named::{Named, Transfers};
use super::python::Fetching;
use super::steps::{Loss, Part};
use super::summary::{Finding, Problem, ProcessSummary};

/// A problem is worth naming if it costs this share of the time.
const NOTABLE_SHARE: f64 = 0.05;
/// Fewer allocations than this are taken for setting up.
const MANY_ALLOCATIONS: u64 = 100;

/// Calls in which the host can do nothing else.
#[derive(Clone, Copy, PartialEq)]
enum Blocking {
    Copy,
    Allocation,
}

impl Blocking {
    /// A driver's functions are left out, as the runtime's calls hold them.
    fn of(name: &str) -> Option<Self> {
        let function = name.strip_prefix("hip").or_else(|| name.strip_prefix("cuda"))?;
        let stems = ["Malloc", "Free", "HostAlloc", "HostMalloc", "HostFree"];
        match function {
            _ if function.contains("Async") => None,
            _ if function.starts_with("Memcpy") => Some(Self::Copy),
            _ => stems.iter().any(|stem| function.starts_with(stem)).then_some(Self::Allocation),
        }
    }
}

/// The time in which some thread was in each kind of [`Blocking`] call, from events in time order.
#[derive(Default)]
pub(super) struct BlockWatch {
    kinds: HashMap<StringId, Option<Blocking>>,
    in_copies: Blocked,
    in_allocations: Blocked,
}

#[derive(Default)]
struct Blocked {
    ns: u64,
    counted_until_ns: u64,
}

impl BlockWatch {
    pub fn add(&mut self, process: &Process, event: &Event) {
        let Activity::Call(Call { name, .. }) = event.activity else { return };
        let kind = *self.kinds.entry(name).or_insert_with(|| Blocking::of(&process.strings[name]));
        let blocked = match kind {
            Some(Blocking::Copy) => &mut self.in_copies,
            Some(Blocking::Allocation) => &mut self.in_allocations,
            None => return,
        };
        let from_ns = event.start_ns.max(blocked.counted_until_ns);
        blocked.ns += event.end_ns.saturating_sub(from_ns);
        blocked.counted_until_ns = from_ns.max(event.end_ns);
    }
}

pub(super) fn find(
    process: &ProcessSummary,
    calls: &[Named],
    blocks: &BlockWatch,
    pageable: Transfers,
    barriers: Vec<String>,
) -> Vec<Finding> {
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
        consider(Problem::Communication { device }, summary.exposed_communication_ns, working_ns);
    }
    let matching = |kind: Blocking| {
        let wanted = calls.iter().filter(|call| Blocking::of(&call.name) == Some(kind));
        let mut wanted: Vec<_> = wanted.cloned().collect();
        wanted.sort_by_key(|call| (Reverse(call.statistics.total_ns), call.name.clone()));
        wanted
    };
    let copies = matching(Blocking::Copy);
    consider(Problem::SynchronousCopies(copies), blocks.in_copies.ns, process.duration_ns);
    let busy_ns = process.devices.iter().map(|device| device.busy_ns).max().unwrap_or(0);
    consider(Problem::PageableCopies(pageable), pageable.statistics.total_ns, busy_ns);
    let allocations = matching(Blocking::Allocation);
    if allocations.iter().map(|call| call.statistics.calls).sum::<u64>() >= MANY_ALLOCATIONS {
        consider(Problem::Allocations(allocations), blocks.in_allocations.ns, process.duration_ns);
    }
    let waits_ns =
        process.threads.iter().filter_map(|thread| thread.barrier_ns.filter(|&ns| ns > 0));
    let mean_ns = waits_ns.clone().fold(0, u64::saturating_add) / waits_ns.count().max(1) as u64;
    consider(Problem::Barriers(barriers), mean_ns, process.duration_ns);
    findings
}

/// Puts what the steps lose in place of the findings that tell the same of the whole run, with its
/// start-up and without lines.
pub(super) fn prefer_losses(findings: &mut Vec<Finding>, losses: Vec<Loss>, steady_steps: u64) {
    findings.retain(|finding| matches!(finding.problem, Problem::Barriers(_)));
    findings.extend(losses.into_iter().map(|loss| {
        let cost_ns = loss.gain_ns.saturating_mul(steady_steps);
        Finding { problem: Problem::InSteps(Box::new(loss)), process: 0, cost_ns, others: 0 }
    }));
}

/// Workers are processes of their own, so this comes once all have been read.
pub(super) fn name_slow_fetching(findings: &mut [Finding], fetching: &Fetching) {
    for Finding { problem, cost_ns, .. } in findings {
        // Samples that missed most of the time, as of a worker that slept, would blame the wrong line.
        if let Problem::InSteps(loss) = problem
            && loss.part == Part::DataLoader
            && fetching.total_ns() >= *cost_ns / 2
        {
            loss.slow_in = fetching.slowest();
        }
    }
}

pub(super) fn worst_of_each_kind(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|finding| Reverse(finding.cost_ns));
    let mut worst: Vec<Finding> = Vec::new();
    for finding in findings {
        let is_alike = |known: &&mut Finding| match (&known.problem, &finding.problem) {
            (Problem::InSteps(a), Problem::InSteps(b)) => {
                (a.part, &a.source) == (b.part, &b.source)
            }
            (a, b) => discriminant(a) == discriminant(b),
        };
        match worst.iter_mut().find(is_alike) {
            Some(known) => known.others += 1,
            None => worst.push(finding),
        }
    }
    worst
}
