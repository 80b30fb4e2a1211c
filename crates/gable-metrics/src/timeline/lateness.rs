//! Which rank the others wait for in collectives.

use std::sync::Arc;

/// One rank is to blame if it caused this share of the waiting.
const MOST_OF_IT: f64 = 2.0 / 3.0;
/// Waiting is named from this share of the run, or of one step.
const NOTABLE_SHARE: f64 = 0.05;
const NOTABLE_SHARE_OF_STEP: f64 = 0.25;
const LEAST_NS: u64 = 1_000_000;

/// The waiting that one rank caused. Like every time here, it is a mean over the ranks.
#[derive(Clone, Debug, PartialEq)]
pub struct LateRank {
    /// The rank.
    pub rank: u32,
    /// How long a rank waited for it.
    pub waiting_ns: u64,
}

/// The rank that was waited for the longest in one step.
#[derive(Clone, Debug, PartialEq)]
pub struct LateStep {
    /// The name of the step.
    pub name: Arc<str>,
    /// Its whole time on that rank.
    pub duration_ns: u64,
    /// The rank.
    pub late: LateRank,
}

/// The part of a job's collectives that is waiting for the last rank.
#[derive(Clone, Debug, PartialEq)]
pub struct Lateness {
    /// How many collectives were matched between the ranks.
    pub collectives: u64,
    /// The time in them.
    pub duration_ns: u64,
    /// The part of it before the last rank came.
    pub waiting_ns: u64,
    /// The collective that has most of that.
    pub name: Arc<str>,
    /// The time of the longest rank.
    pub whole_ns: u64,
    /// The costliest first.
    pub ranks: Vec<LateRank>,
    /// In order.
    pub steps: Vec<LateStep>,
}

impl Lateness {
    /// The step in which the wait was longest.
    pub fn worst_step(&self) -> Option<&LateStep> {
        self.steps.iter().max_by_key(|step| step.late.waiting_ns)
    }

    /// Whether it is worth a finding.
    pub fn is_notable(&self) -> bool {
        let is_over = |ns: u64, share: f64, whole_ns: u64| {
            ns >= LEAST_NS && ns as f64 >= share * whole_ns as f64
        };
        let is_slowed =
            |it: &LateStep| is_over(it.late.waiting_ns, NOTABLE_SHARE_OF_STEP, it.duration_ns);
        is_over(self.waiting_ns, NOTABLE_SHARE, self.whole_ns)
            || self.worst_step().is_some_and(is_slowed)
    }

    /// The rank that caused most of a notable wait, if one did.
    pub fn culprit(&self) -> Option<u32> {
        let first = self.ranks.first().filter(|_| self.is_notable())?;
        (first.waiting_ns as f64 >= MOST_OF_IT * self.waiting_ns as f64).then_some(first.rank)
    }
}
