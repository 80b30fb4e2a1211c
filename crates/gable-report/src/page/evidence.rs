//! The stretch of the timeline that shows a finding best.

use std::fmt::Display;
use std::ops::Range;

use gable_metrics::timeline::{
    Finding, Named, Part, Problem, ProcessSummary, Step, Summary, event_name,
};
use gable_model::is_communication;
use gable_model::timeline::{Activity, Event, HostMemory, Process};

use crate::html::address;
use crate::trace::timeline::Tracks;

/// How many operations of a launch-bound stretch are put in view.
const SHOWN_LAUNCHES: u64 = 32;

pub(super) struct Evidence<'a> {
    problem: &'a Problem,
    /// The place of the process whose rows show it.
    process: usize,
    /// What the ruler measures.
    range: Option<Range<u64>>,
    /// What is in view, if not that with as much again on each side.
    window: Option<Range<u64>>,
    /// Whether the summary has no times for it, so that its longest event has to be found.
    is_sought: bool,
}

fn steps(process: &ProcessSummary) -> impl Iterator<Item = &Step> {
    process.steps.iter().flat_map(|steps| &steps.all)
}

impl<'a> Evidence<'a> {
    pub fn new(summary: &'a Summary, finding: &'a Finding) -> Self {
        let Finding { problem, process, .. } = finding;
        let own = &summary.processes[*process];
        let mut evidence =
            Self { problem, process: *process, range: None, window: None, is_sought: false };
        match problem {
            Problem::LongGaps { device } => {
                let gap = own.devices[*device].longest_gaps.first();
                evidence.range =
                    gap.map(|it| it.start_ns..it.start_ns.saturating_add(it.duration_ns));
            }
            Problem::LaunchBound { device } => {
                let phases = &own.devices[*device].launch_bound;
                let each_ns =
                    phases.busy_ns.saturating_add(phases.idle_ns) / phases.operations.max(1);
                let end_ns = phases.start_ns.saturating_add(each_ns.saturating_mul(SHOWN_LAUNCHES));
                evidence.window = Some(phases.start_ns..end_ns);
            }
            Problem::InSteps(loss) => {
                evidence.range.clone_from(&loss.example);
                // One wait for a launch says little, and a step full of them says it all.
                let start_ns = loss.example.as_ref().filter(|_| loss.part == Part::Launching);
                let step =
                    start_ns.and_then(|it| steps(own).find(|step| step.span().contains(&it.start)));
                evidence.window = step.map(Step::span);
            }
            Problem::Late(lateness) => {
                let worst = lateness.worst_step().and_then(|worst| {
                    let processes = summary.processes.iter().enumerate();
                    let mut late =
                        processes.filter(|(_, it)| it.identity.rank == Some(worst.late.rank));
                    late.find_map(|(place, it)| {
                        Some((place, steps(it).find(|step| step.name == worst.name)?))
                    })
                });
                evidence.process = worst.map_or(*process, |(place, _)| place);
                evidence.range = worst.map(|(_, step)| step.span());
                evidence.window.clone_from(&evidence.range);
                evidence.is_sought = worst.is_none();
            }
            _ => evidence.is_sought = true,
        }
        evidence
    }

    /// Takes each event of the process at `place`.
    pub fn see(&mut self, place: usize, process: &Process, event: &Event) {
        let longest_ns = self.range.as_ref().map_or(0, |range| range.end - range.start);
        // A late rank is seen in the waits of the others.
        let is_own = (place == self.process) != matches!(self.problem, Problem::Late(_));
        if self.is_sought
            && is_own
            && event.duration_ns() > longest_ns
            && self.is_shown_by(process, event)
        {
            self.range = Some(event.start_ns..event.end_ns);
        }
    }

    fn is_shown_by(&self, process: &Process, event: &Event) -> bool {
        let name = event_name(process, event);
        let is_among = |calls: &[Named]| calls.iter().any(|call| call.name == name);
        let communicates = || match event.activity {
            Activity::Kernel(kernel) => {
                is_communication(&process.strings[process.symbol(kernel.symbol).name])
            }
            _ => false,
        };
        match self.problem {
            Problem::Communication { .. } => communicates(),
            Problem::Late(lateness) => {
                let collective =
                    event.placement().and_then(|_| process.collectives.get(&event.correlation));
                collective.map_or(name, |it| &process.strings[it.name]) == &*lateness.name
            }
            Problem::SynchronousCopies(calls) | Problem::Allocations(calls) => is_among(calls),
            Problem::PageableCopies(_) => {
                matches!(event.activity, Activity::Transfer(it) if it.host_memory == Some(HostMemory::Pageable))
            }
            Problem::Barriers(places) => places.first().is_some_and(|place| place == name),
            Problem::Straggler(straggler) => {
                straggler.cause.as_ref().is_some_and(|it| it.name == name)
            }
            Problem::LongGaps { .. } | Problem::LaunchBound { .. } | Problem::InSteps(_) => false,
        }
    }

    /// With no stretch to show, it is that of the process's rows. `None` if there are none.
    pub fn address(&self, summary: &Summary, tracks: &Tracks) -> Option<String> {
        let top = tracks.first_group(self.process)?;
        let around = self.range.as_ref().map(|Range { start, end }| {
            start.saturating_sub(end - start)..end.saturating_add(end - start)
        });
        let zoom = self.window.clone().or(around).and_then(|span| on_axis(summary, span));
        let range = self.range.clone().and_then(|span| on_axis(summary, span));
        let is_between_ranks = match self.problem {
            Problem::InSteps(loss) => loss.part == Part::Communication,
            other => matches!(
                other,
                Problem::Communication { .. } | Problem::Late(_) | Problem::Straggler(_)
            ),
        };
        let open = tracks.host_group(self.process).filter(|_| !is_between_ranks);
        let mut keys: Vec<(&str, &dyn Display)> = vec![("top", &top)];
        keys.extend(zoom.as_ref().map(|it| ("zoom", it as _)));
        keys.extend(range.as_ref().map(|it| ("range", it as _)));
        keys.extend(open.as_ref().map(|it| ("open", it as _)));
        Some(address("timeline", &keys))
    }
}

/// A stretch of time as an address has it, unless it is empty.
pub(super) fn on_axis(summary: &Summary, span: Range<u64>) -> Option<String> {
    let origin_ns = summary.origin_ns();
    let [start_ns, end_ns] = [span.start, span.end].map(|ns| ns.saturating_sub(origin_ns));
    (start_ns < end_ns).then(|| format!("{start_ns},{end_ns}"))
}
