//! The parts of a step that a fix could win back, each with its line.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::timeline::{SourceLine, StringId};

use super::division::{Cause, Division, Launcher};
use super::parts::{Part, Parts};
use super::spans::Spans;
use crate::timeline::sources::{Source, Texts};

/// The parts that are losses, with the share of a step from which each is named. Those that a line
/// causes are cheap to mend.
const NOTABLE: [(Part, f64); 8] = [
    (Part::DataLoader, 0.05),
    (Part::Synchronization, 0.01),
    (Part::PageableCopies, 0.02),
    (Part::Allocation, 0.02),
    (Part::GarbageCollection, 0.02),
    (Part::Communication, 0.05),
    (Part::Launching, 0.1),
    (Part::Host, 0.1),
];

/// Time that a program loses in its steps.
#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    /// To what.
    pub part: Part,
    /// An estimate of what its fix would take off a step, on average.
    pub gain_ns: u64,
    /// The line that causes it or, if it is spread out, most of it.
    pub source: Option<Source>,
    /// The operator or the call there.
    pub operator: Option<Arc<str>>,
    /// Whether the data loader has worker processes.
    pub has_workers: bool,
    /// What makes most of the launches.
    pub launcher: Launcher,
    /// Where a data loader's batches take longest, and that function's share of their time.
    pub slow_in: Option<(Source, f64)>,
    /// The stretch of time that shows it best.
    pub example: Option<Range<u64>>,
}

/// A line or, for want of one, the name of a call.
type Culprit = Result<SourceLine, Option<StringId>>;

/// Time by culprit, each with the operator that it was last seen in.
#[derive(Default)]
struct Blame(HashMap<Culprit, (u64, Option<StringId>)>);

impl Blame {
    fn add(&mut self, cause: &Cause, ns: u64) {
        if ns > 0 {
            let (total_ns, name) = self.0.entry(cause.line.ok_or(cause.name)).or_default();
            *total_ns = total_ns.saturating_add(ns);
            *name = cause.name.or(*name);
        }
    }

    fn of<'a>(causes: impl IntoIterator<Item = &'a Cause>, moments: &Spans) -> Self {
        let mut blame = Self::default();
        causes
            .into_iter()
            .for_each(|cause| blame.add(cause, moments.ns_within(cause.span.clone())));
        blame
    }

    /// With the share of each, the largest first.
    fn shares(self) -> Vec<(f64, Option<SourceLine>, Option<StringId>)> {
        let whole_ns: f64 = self.0.values().map(|&(ns, _)| ns as f64).sum();
        let mut all = Vec::from_iter(self.0);
        all.sort_by_key(|&(line, (ns, _))| (Reverse(ns), line.map(|it| (it.file, it.line))));
        all.into_iter().map(|(line, (ns, name))| (ns as f64 / whole_ns, line.ok(), name)).collect()
    }
}

impl Division {
    /// The lines of a part's moments in `steps`, with their shares.
    fn blame(&self, part: Part, steps: &Spans) -> Vec<(f64, Option<SourceLine>, Option<StringId>)> {
        let moments = self.moments.get(&part).cloned().unwrap_or_default().take(steps);
        let sampled = |moments: &Spans| {
            Blame::of(self.samples.iter().filter(|it| it.line.is_some()), moments)
                .shares()
                .first()?
                .1
        };
        // A gap is owed to the launch that ends it.
        let by_next_launch = || {
            let kernels = self.causes.get(&Part::Kernels).map_or(&[][..], Vec::as_slice);
            let mut blame = Blame::default();
            for gap in moments.iter() {
                let next = kernels.get(kernels.partition_point(|it| it.span.start < gap.end));
                next.filter(|it| it.line.is_some())
                    .inspect(|it| blame.add(it, gap.end - gap.start));
            }
            blame.shares().first()?.1
        };
        match part {
            Part::Launching => vec![(1.0, by_next_launch().or_else(|| sampled(&moments)), None)],
            Part::Host => vec![(1.0, sampled(&moments).or_else(by_next_launch), None)],
            _ => {
                let causes = self.causes.get(&part).map_or(&[][..], Vec::as_slice);
                let mut shares = Blame::of(causes, &moments).shares();
                // A call outside any operator, as of `torch.cuda.synchronize`, has its line in samples.
                for (_, line, name) in shares.iter_mut().filter(|(_, line, _)| line.is_none()) {
                    let calls = causes.iter().chain(&self.uncharged);
                    let calls = calls.filter(|it| it.line.is_none() && it.name == *name);
                    *line = sampled(&Spans::from_iter(calls.map(|it| it.span.clone())).take(steps));
                }
                if !matches!(part, Part::DataLoader | Part::Synchronization | Part::PageableCopies)
                {
                    shares.truncate(1);
                    shares.iter_mut().for_each(|(share, ..)| *share = 1.0);
                }
                shares
            }
        }
    }

    /// From the first to the last of a part's moments in the worst cause on `line`, or else the
    /// longest of them in `steps`.
    fn example(&self, part: Part, line: Option<SourceLine>, steps: &Spans) -> Option<Range<u64>> {
        let moments = self.moments.get(&part)?.clone().take(steps);
        let causes = self.causes.get(&part).into_iter().flatten().filter(|it| it.line == line);
        let length = |span: &Range<u64>| span.end - span.start;
        let worst = causes.max_by_key(|cause| moments.ns_within(cause.span.clone()));
        let caused =
            worst.and_then(|it| moments.within(it.span.clone()).reduce(|a, b| a.start..b.end));
        let Range { start, end } = caused.or_else(|| moments.iter().max_by_key(length))?;
        // What a wait costs comes after it, and is to be seen with it.
        let waits =
            self.uncharged.iter().filter(|it| part == Part::Synchronization && it.line == line);
        let waited_ns = waits.map(|wait| wait.span.end).filter(|&ns| ns <= start).max();
        let is_in_wait = self.waiting.ns_within(start..end) > 0;
        Some(waited_ns.filter(|_| !is_in_wait).unwrap_or(start)..end)
    }

    pub(super) fn loss(
        &self,
        part: Part,
        gain_ns: u64,
        steps: &Spans,
        texts: &mut Texts<'_>,
    ) -> Vec<Loss> {
        let loss = |(share, line, operator): (f64, Option<SourceLine>, Option<StringId>)| Loss {
            part,
            gain_ns: (share * gain_ns as f64) as u64,
            source: line.map(|line| texts.source(line)),
            operator: operator.map(|name| texts.text(name)),
            has_workers: self.has_workers,
            launcher: self.launcher,
            slow_in: None,
            example: self.example(part, line, steps),
        };
        self.blame(part, steps).into_iter().map(loss).collect()
    }

    /// Those of a `typical` step. Their lines come from `count` recorded `steps`.
    pub(super) fn losses(
        &self,
        typical: &Parts,
        (steps, count): (&Spans, u64),
        texts: &mut Texts<'_>,
    ) -> Vec<Loss> {
        let mut losses = Vec::new();
        for (part, notable) in NOTABLE {
            // With no GPU, what is outside operators is the program's own work.
            if part == Part::Host && !self.has_gpu {
                continue;
            }
            let mut gain_ns = typical[part];
            if part == Part::Synchronization && !self.has_workers {
                // The host could also have made the next batch meanwhile.
                let uncharged = self.uncharged.iter().map(|it| steps.ns_within(it.span.clone()));
                gain_ns += typical[Part::DataLoader].min(uncharged.sum::<u64>() / count.max(1));
            }
            // A slow data loader must not hide the next thing to mend.
            let hidden_ns = if part == Part::DataLoader { 0 } else { typical[Part::DataLoader] };
            let least_ns = (notable * (typical.total_ns() - hidden_ns) as f64).max(1.0) as u64;
            if gain_ns >= least_ns {
                let found = self.loss(part, gain_ns, steps, texts);
                losses.extend(found.into_iter().filter(|loss| loss.gain_ns >= least_ns));
            }
        }
        losses
    }
}
