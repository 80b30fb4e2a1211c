//! The invocations of one run, and which of them a thread was working for at any time.
//!
//! Each moment belongs to the kernel that began last. So a kernel's time and counts leave out those
//! of the kernels inside it, and the shares add up. They also leave out its calls of MPI.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::timeline::StringId;
use gable_wire::records::counting::Helper;

use crate::enclosure::{Enclosure, Enclosures, Moment};
use crate::intervals::Intervals;

/// A chain of leaders is followed this far. An id that is used again could make it a circle.
const MAX_LEADERS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpanKind {
    /// A Kokkos kernel or a range. The threads that its thread has started work for it.
    Named,
    /// An OpenMP region, or a member's part in one. Inside another kernel it is none itself.
    Parallel,
    Call,
    /// A call of MPI, which is no kernel.
    Mpi,
    /// A wait at a barrier inside a parallel region.
    Barrier,
    /// A region that is not taken for a kernel.
    Enclosing,
}

impl SpanKind {
    pub fn is_region(self) -> bool {
        !matches!(self, Self::Call | Self::Mpi | Self::Barrier)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub kernel: StringId,
    pub kind: SpanKind,
    pub thread: u32,
    pub start_ns: u64,
    pub end_ns: u64,
}

/// One execution of a kernel, which the manual calls a dispatch.
#[derive(Clone, Copy, Debug)]
pub struct Invocation {
    pub span: Span,
    /// Without the invocations inside it.
    pub own_ns: u64,
    /// How many of its kernel began before it.
    pub ordinal: usize,
}

/// One thread's invocations.
#[derive(Default)]
struct Track {
    /// From each time on, the invocation that it was in.
    changes: Vec<(u64, Option<usize>)>,
    open: Vec<usize>,
    parallel_until_ns: u64,
}

/// One thread's calls of MPI.
#[derive(Default)]
struct MpiCalls {
    all: Intervals,
    /// Those outside parallel regions, during which no other thread works on for its kernel.
    pauses: Intervals,
}

#[derive(Default)]
pub struct Attribution {
    /// In the order in which they began.
    pub invocations: Vec<Invocation>,
    /// How many each kernel has.
    pub counts: HashMap<StringId, usize>,
    /// The parts that members of teams took in parallel regions.
    pub parts: Vec<Span>,
    pub barriers: Vec<Span>,
    /// Those of the run that the invocations are of.
    pub enclosures: Arc<Enclosures>,
    tracks: HashMap<u32, Track>,
    helpers: HashMap<u32, Helper>,
    mpi: HashMap<u32, MpiCalls>,
}

impl Attribution {
    pub fn new(
        mut spans: Vec<Span>,
        helpers: HashMap<u32, Helper>,
        enclosures: Arc<Enclosures>,
    ) -> Self {
        spans.sort_by_key(|span| (span.start_ns, Reverse(span.end_ns)));
        let mut attribution = Self { helpers, enclosures, ..Self::default() };
        let spans = spans.into_iter().filter(|span| span.kind != SpanKind::Enclosing);
        spans.for_each(|span| attribution.add(span));
        for track in attribution.tracks.values_mut() {
            track.close_until(u64::MAX, &attribution.invocations);
        }
        let own_ns = attribution.times_outside(&Intervals::default());
        attribution
            .invocations
            .iter_mut()
            .zip(own_ns)
            .for_each(|(invocation, ns)| invocation.own_ns = ns);
        attribution
    }

    /// The own time of each invocation, without what lies in `intervals`.
    pub fn times_outside(&self, intervals: &Intervals) -> Vec<u64> {
        let mut times_ns = vec![0; self.invocations.len()];
        let none = MpiCalls::default();
        for (thread, track) in &self.tracks {
            let pauses = &self.mpi.get(thread).unwrap_or(&none).pauses;
            for &[(start, invocation), (end, _)] in track.changes.array_windows() {
                let Some(invocation) = invocation else { continue };
                let parts = pauses.gaps(start..end).flat_map(|part| intervals.gaps(part));
                times_ns[invocation] += parts.map(|Range { start, end }| end - start).sum::<u64>();
            }
        }
        times_ns
    }

    /// The regions around the start of an invocation, itself included.
    pub fn enclosure_of(&self, Invocation { span, .. }: &Invocation) -> Enclosure {
        self.enclosures.at(Moment { thread: span.thread, ns: span.start_ns })
    }

    pub fn has_mpi(&self) -> bool {
        !self.mpi.is_empty()
    }

    pub fn is_in_mpi(&self, thread: u32, ns: u64) -> bool {
        self.mpi.get(&thread).is_some_and(|calls| calls.all.contains(ns))
    }

    fn add(&mut self, span: Span) {
        if span.kind == SpanKind::Barrier {
            return self.barriers.push(span);
        } else if span.kind == SpanKind::Mpi {
            let calls = self.mpi.entry(span.thread).or_default();
            let track = self.tracks.get(&span.thread);
            calls.all.push(span.start_ns..span.end_ns);
            if track.is_some_and(|track| track.parallel_until_ns <= span.start_ns) {
                calls.pauses.push(span.start_ns..span.end_ns);
            }
            return;
        }
        let is_member = self.helpers.get(&span.thread).is_some_and(|helper| helper.is_in_team);
        if span.kind == SpanKind::Parallel && is_member {
            return self.parts.push(span);
        }
        let track = self.tracks.entry(span.thread).or_default();
        track.close_until(span.start_ns, &self.invocations);
        if span.kind == SpanKind::Parallel {
            track.parallel_until_ns = track.parallel_until_ns.max(span.end_ns);
        }
        if span.kind != SpanKind::Parallel || track.open.is_empty() {
            let count = self.counts.entry(span.kernel).or_default();
            track.open.push(self.invocations.len());
            track.changes.push((span.start_ns, Some(self.invocations.len())));
            self.invocations.push(Invocation { span, own_ns: 0, ordinal: *count });
            *count += 1;
        }
    }

    /// The place in [`Self::invocations`] of the one that a thread was working for.
    pub fn at(&self, mut thread: u32, ns: u64) -> Option<usize> {
        let mut needs_name = false;
        for _ in 0..MAX_LEADERS {
            let track = self.tracks.get(&thread);
            if let Some(own) = track.and_then(|track| track.at(ns)) {
                return (!needs_name || self.invocations[own].span.kind == SpanKind::Named)
                    .then_some(own);
            }
            let helper = self.helpers.get(&thread).filter(|at| at.is_in_team || track.is_none())?;
            needs_name |= !helper.is_in_team;
            thread = helper.leader;
        }
        None
    }
}

impl Track {
    /// Ranges may overlap without nesting, so one can end while a later one covers it.
    fn close_until(&mut self, ns: u64, invocations: &[Invocation]) {
        while let Some(last) = self.open.pop_if(|last| invocations[*last].span.end_ns <= ns) {
            let now = self.changes.last().map_or(0, |change| change.0);
            self.changes.push((invocations[last].span.end_ns.max(now), self.open.last().copied()));
        }
    }

    fn at(&self, ns: u64) -> Option<usize> {
        self.changes[..self.changes.partition_point(|change| change.0 <= ns)].last()?.1
    }
}

#[cfg(test)]
mod tests {
    use gable_model::timeline::Strings;
    use proptest::prelude::*;

    use super::*;

    fn attribution(
        spans: &[(SpanKind, u32, u64, u64)],
        helpers: &[(u32, u32, bool)],
    ) -> Attribution {
        let kernel = Strings::default().intern("k");
        let spans = spans.iter().map(|&(kind, thread, start_ns, end_ns)| Span {
            kernel,
            kind,
            thread,
            start_ns,
            end_ns,
        });
        let helpers = helpers
            .iter()
            .map(|&(thread, leader, is_in_team)| (thread, Helper { leader, is_in_team }));
        Attribution::new(spans.collect(), helpers.collect(), Arc::default())
    }

    #[test]
    fn teams_work_for_any_kernel_and_other_threads_only_for_named_ones() {
        use SpanKind::*;
        let spans = [
            (Named, 1, 0, 100),
            (Parallel, 1, 10, 20),
            (Parallel, 2, 11, 19),
            (Parallel, 1, 200, 300),
            (Named, 4, 400, 500),
        ];
        let attribution =
            attribution(&spans, &[(2, 1, true), (3, 1, false), (4, 1, false), (5, 3, false)]);
        assert_eq!(
            attribution.invocations.iter().map(|at| at.own_ns).collect::<Vec<_>>(),
            [100; 3]
        );
        assert_eq!(
            [1, 2, 3, 4, 5].map(|thread| attribution.at(thread, 15)),
            [Some(0), Some(0), Some(0), None, Some(0)]
        );
        assert_eq!([1, 2, 3].map(|thread| attribution.at(thread, 250)), [Some(1), Some(1), None]);
    }

    #[test]
    fn a_call_of_mpi_pauses_its_kernel_unless_a_team_works_on() {
        use SpanKind::*;
        let spans = [
            (Named, 1, 0, 100),
            (Mpi, 1, 10, 40),
            (Parallel, 1, 50, 90),
            (Mpi, 1, 60, 80),
            (Mpi, 1, 110, 120),
        ];
        let attribution = attribution(&spans, &[]);
        assert_eq!(Vec::from_iter(attribution.invocations.iter().map(|at| at.own_ns)), [70]);
        assert_eq!(
            [5, 15, 70, 115].map(|ns| attribution.is_in_mpi(1, ns)),
            [false, true, true, true]
        );
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(256))]

        #[test]
        fn each_moment_belongs_to_the_range_that_began_last(ranges in prop::collection::vec((0..40_u64, 0..20_u64), 0..12)) {
            let spans: Vec<_> = ranges.iter().map(|&(start, length)| (SpanKind::Named, 1, start, start + length)).collect();
            let attribution = attribution(&spans, &[]);
            let mut own_ns = vec![0; spans.len()];
            for ns in 0..60 {
                let last = attribution.invocations.iter().rposition(|at| (at.span.start_ns..at.span.end_ns).contains(&ns));
                prop_assert_eq!(attribution.at(1, ns), last);
                last.inspect(|&at| own_ns[at] += 1);
            }
            prop_assert!(attribution.invocations.iter().map(|at| at.own_ns).eq(own_ns));
        }
    }
}
