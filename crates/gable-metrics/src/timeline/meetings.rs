//! Pairs the collectives of a job's ranks.
//!
//! All ranks leave a collective together, so the one that was in it most briefly came last, and the
//! others' excess is their wait. That needs no common clock.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use gable_model::timeline::Identity;

use super::communication::{Meetings, Series};
use super::lateness::{LateRank, LateStep, Lateness};
use super::steps::Step;
use super::summary::ProcessSummary;

/// If more than this share of a series never had all ranks inside, they are of separate groups.
const MOST_APART: f64 = 0.1;
/// Two processes of a machine read one clock if its zero is the same within this.
const SAME_CLOCK_NS: u64 = 1_000_000_000;

/// One collective, on the ranks so far.
struct Meeting {
    sum_ns: u128,
    /// The briefest stay, and the place of its process.
    last: (Range<u64>, usize),
    /// When all those with the first one's clock were inside.
    together: Range<u64>,
}

struct Matched {
    first: Identity,
    members: u64,
    /// `None` if the ranks differ in how many they made, so that they cannot be paired.
    meetings: Option<Vec<Meeting>>,
}

#[derive(Default)]
pub(super) struct LatenessSum(BTreeMap<Series, Matched>);

fn share_a_clock(a: &Identity, b: &Identity) -> bool {
    let apart_ns = a.epoch_ns.unwrap_or(0).abs_diff(b.epoch_ns.unwrap_or(0));
    !a.hostname.is_empty() && a.hostname == b.hostname && apart_ns < SAME_CLOCK_NS
}

fn length(span: &Range<u64>) -> u64 {
    span.end - span.start
}

impl LatenessSum {
    /// Takes the collectives of the process at `place`.
    pub fn add(&mut self, place: usize, identity: &Identity, all: Meetings) {
        for (series, spans) in all {
            let unmet = |span: &Range<u64>| Meeting {
                sum_ns: 0,
                last: (span.clone(), place),
                together: span.clone(),
            };
            let matched = self.0.entry(series).or_insert_with(|| Matched {
                first: identity.clone(),
                members: 0,
                meetings: Some(spans.iter().map(unmet).collect()),
            });
            matched.members += 1;
            matched.meetings.take_if(|meetings| meetings.len() != spans.len());
            let is_on_one_clock = share_a_clock(&matched.first, identity);
            for (meeting, span) in matched.meetings.iter_mut().flatten().zip(spans) {
                meeting.sum_ns += u128::from(length(&span));
                if is_on_one_clock {
                    let together = &meeting.together;
                    meeting.together = together.start.max(span.start)..together.end.min(span.end);
                }
                if length(&span) < length(&meeting.last.0) {
                    meeting.last = (span, place);
                }
            }
        }
    }

    /// `None` if no collective could be matched.
    pub fn finish(self, processes: &[ProcessSummary]) -> Option<Lateness> {
        let grow = |total: &mut u64, more: u64| *total = total.saturating_add(more);
        let ranked = processes.iter().filter(|process| process.identity.rank.is_some());
        let everyone = Vec::from_iter(ranked.clone().map(|it| it.identity.rank));
        let everyone = everyone.chunk_by(PartialEq::eq).count() as u128;
        let mut collectives = 0;
        let mut duration_ns = 0;
        let mut by_name = BTreeMap::<Arc<str>, u64>::new();
        let mut by_rank = BTreeMap::<u32, u64>::new();
        let mut by_step = BTreeMap::<usize, BTreeMap<u32, (u64, &Step)>>::new();
        for ((_, name), Matched { members, meetings, .. }) in self.0 {
            let Some(meetings) = meetings.filter(|_| members > 1) else { continue };
            let apart = meetings.iter().filter(|it| it.together.start > it.together.end).count();
            if apart as f64 > MOST_APART * meetings.len() as f64 {
                continue;
            }
            collectives += meetings.len() as u64;
            let of_name = by_name.entry(name).or_default();
            for Meeting { sum_ns, last: (span, place), .. } in meetings {
                let waits_ns = sum_ns - u128::from(members) * u128::from(length(&span));
                let waiting_ns = (waits_ns / everyone) as u64;
                let process = &processes[place];
                let rank = process.identity.rank?;
                grow(&mut duration_ns, (sum_ns / everyone) as u64);
                grow(of_name, waiting_ns);
                grow(by_rank.entry(rank).or_default(), waiting_ns);
                let steps = process.steps.as_ref().map_or(&[][..], |steps| &steps.all);
                let begun = steps.partition_point(|step| step.start_ns <= span.start);
                if let Some(step) = steps[..begun].last().filter(|it| span.start < it.span().end) {
                    let late = by_step.entry(begun).or_default().entry(rank).or_insert((0, step));
                    grow(&mut late.0, waiting_ns);
                }
            }
        }
        let ranks = by_rank.into_iter().map(|(rank, waiting_ns)| LateRank { rank, waiting_ns });
        let mut ranks = Vec::from_iter(ranks);
        ranks.sort_by_key(|late| Reverse(late.waiting_ns));
        let steps = by_step.into_values().filter_map(|ranks| {
            let (rank, (waiting_ns, step)) = ranks.into_iter().max_by_key(|(_, (ns, _))| *ns)?;
            let late = LateRank { rank, waiting_ns };
            Some(LateStep {
                name: Arc::clone(&step.name),
                duration_ns: step.parts.total_ns(),
                late,
            })
        });
        Some(Lateness {
            collectives,
            duration_ns,
            waiting_ns: by_name.values().copied().fold(0, u64::saturating_add),
            name: by_name.into_iter().max_by_key(|&(_, ns)| ns)?.0,
            whole_ns: ranked
                .map(|it| it.mpi.map_or(it.duration_ns, |mpi| mpi.duration_ns))
                .max()?,
            ranks,
            steps: steps.collect(),
        })
    }
}
