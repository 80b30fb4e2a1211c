//! What stands out in a trace, in words.

use gable_metrics::timeline::{DeviceSummary, Finding, Named, Problem, Summary};

use crate::names::short;
use crate::numbers::{counted, duration, percent, scaled};

/// A finding, ready to show.
pub(crate) struct Described {
    /// What scripts know it by.
    pub kind: &'static str,
    pub title: &'static str,
    pub text: String,
}

pub(crate) fn describe(summary: &Summary, finding: &Finding) -> Described {
    let process = &summary.processes[finding.process];
    let origin_ns = summary.origin_ns();
    let cost = duration(finding.cost_ns as f64);
    let (kind, title, mut text) = match &finding.problem {
        Problem::LongGaps { device } => {
            ("long_gaps", "Long gaps", long_gaps(origin_ns, &process.devices[*device]))
        }
        Problem::LaunchBound { device } => {
            ("launch_bound", "Launch-bound", launch_bound(origin_ns, &process.devices[*device]))
        }
        Problem::Communication { device } => (
            "communication",
            "Communication",
            super::communication::exposed(&process.devices[*device]),
        ),
        Problem::Late(lateness) => {
            let mut text = super::communication::late(lateness);
            if summary.job.as_ref().is_some_and(|job| job.size as usize > job.ranks.len()) {
                text += " Some ranks have no trace, and one of those may have been later still.";
            }
            return Described { kind: "late_rank", title: "Late rank", text };
        }
        Problem::SynchronousCopies(calls) => {
            let text = format!(
                "The host waited {cost} in {}. That includes waiting for earlier work. Asynchronous \
                 copies from pinned memory let it go on.",
                calls_of(calls)
            );
            ("synchronous_copies", "Synchronous copies", text)
        }
        Problem::PageableCopies(copies) => {
            let size = copies.bytes.map(|bytes| format!(" of {}", scaled(bytes as f64, "B")));
            let text = format!(
                "{}{} took {cost} through the driver's staging buffer. Pinned host memory \
                 (cudaMallocHost, hipHostMalloc, pin_memory=True) is faster and lets them overlap.",
                counted(copies.statistics.calls as usize, "copy", "copies"),
                size.unwrap_or_default(),
            );
            ("pageable_copies", "Pageable copies", text)
        }
        Problem::Barriers(places) => {
            let named = Vec::from_iter(places.iter().take(2).map(String::as_str)).join(" and ");
            let text = format!(
                "Its threads waited for each other for {cost} on average, the longest at {named}. \
                 Divide the work before those evenly, or use fewer barriers."
            );
            ("barriers", "Waiting at barriers", text)
        }
        Problem::InSteps(loss) => {
            let (kind, title, text) = super::steps::describe(loss);
            let gain = duration(loss.gain_ns as f64);
            let whereabouts = Some(super::steps::whereabouts(loss)).filter(|text| !text.is_empty());
            let whereabouts = whereabouts.map(|text| format!(" At {text}.")).unwrap_or_default();
            (
                kind,
                title,
                format!("{text} That would gain an estimated {gain} a step.{whereabouts}"),
            )
        }
        Problem::Straggler(straggler) => {
            let text = crate::job::describe(straggler);
            return Described { kind: "straggler", title: "Straggler", text };
        }
        Problem::Allocations(calls) => {
            let advice = "Reuse buffers, or allocate from a pool.";
            (
                "allocations",
                "Allocations",
                format!("The host spent {cost} in {}. {advice}", calls_of(calls)),
            )
        }
    };
    if summary.processes.len() > 1 {
        text = format!("In {}: {text}", process.identity.title());
    }
    if finding.others > 0 {
        let others = counted(
            finding.others,
            "other process or device has",
            "other processes or devices have",
        );
        text += &format!(" {others} this too.");
    }
    Described { kind, title, text }
}

fn calls_of(calls: &[Named]) -> String {
    let count = calls.iter().map(|call| call.statistics.calls as usize).sum();
    let names: Vec<_> = calls.iter().take(2).map(|call| short(&call.name)).collect();
    let more = if calls.len() > names.len() { " and the like" } else { "" };
    format!("{} of {}{more}", counted(count, "call", "calls"), names.join(", "))
}

fn long_gaps(origin_ns: u64, device: &DeviceSummary) -> String {
    let mut text = format!(
        "{} was idle for {}, {} of its time, in {} of 1 ms or more.",
        device.name,
        duration(device.long_gaps_ns as f64),
        percent(100.0 * device.long_gaps_ns as f64 / device.span_ns as f64),
        counted(device.long_gaps as usize, "gap", "gaps"),
    );
    if let Some(gap) = device.longest_gaps.first() {
        text += &format!(
            " The longest, {}, began at {} and ended with {}",
            duration(gap.duration_ns as f64),
            duration(gap.start_ns.saturating_sub(origin_ns) as f64),
            short(&gap.before),
        );
        text += &match &gap.host {
            Some(host) => format!("; the host was in {}.", short(host)),
            None => {
                "; no traced call or region covers it. `gable sample` shows what the host does."
                    .to_owned()
            }
        };
    }
    text
}

fn launch_bound(origin_ns: u64, device: &DeviceSummary) -> String {
    let phases = &device.launch_bound;
    let each = |total_ns: u64| duration(total_ns as f64 / phases.operations as f64);
    format!(
        "{} waited {} between {} short operations, the first at {}: on average each ran for {} after \
         a wait of {}. Fuse kernels, launch them as a graph, or synchronise less often.",
        device.name,
        duration(phases.idle_ns as f64),
        phases.operations,
        duration(phases.start_ns.saturating_sub(origin_ns) as f64),
        each(phases.busy_ns),
        each(phases.idle_ns),
    )
}
