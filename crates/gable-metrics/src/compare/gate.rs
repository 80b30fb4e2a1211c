//! Whether a change passes `--fail-above`, and what a pass leaves open.

use super::comparison::{Comparison, Pair, percent_change};
use crate::analysis::Kernel;

/// The kernels of a comparison that a limit has something to say about.
#[derive(Debug, Default)]
pub struct Gate<'a> {
    /// By how many percent a call may take longer.
    pub limit_percent: f64,
    /// Slower by more than the limit, and by more than their noise if that is known.
    pub failed: Vec<&'a Pair<'a>>,
    /// Without any usable time in one of the runs.
    pub untimed: Vec<&'a Pair<'a>>,
    /// Passed on one time from each run.
    pub timed_once: Vec<&'a Pair<'a>>,
    /// Passed, but their noise could hide a slowdown above the limit.
    pub noisy: Vec<&'a Pair<'a>>,
    /// Passed, but their total is above the limit, through more calls or a few slow ones.
    pub grown: Vec<&'a Pair<'a>>,
    /// Kernels that have nothing to be compared with.
    pub added: &'a [&'a Kernel],
    /// Whether the runs have no kernel in common.
    pub is_empty: bool,
    /// Whether operators stand in for the kernels, of which the runs share none.
    pub is_of_operators: bool,
}

impl<'a> Gate<'a> {
    /// Judges every pair.
    pub fn new(comparison: &'a Comparison<'a>, limit_percent: f64) -> Self {
        let added = &comparison.added[..];
        let is_empty = comparison.pairs.is_empty();
        let mut gate = Self { limit_percent, added, is_empty, ..Self::default() };
        for pair in &comparison.pairs {
            let Ok(change) = &pair.change else {
                gate.untimed.push(pair);
                continue;
            };
            let total = percent_change(&pair.base.timing.total_ns, &pair.new.timing.total_ns);
            if change.percent() > limit_percent.max(change.noise_percent().unwrap_or(0.0)) {
                gate.failed.push(pair);
                continue;
            }
            match change.noise {
                None => gate.timed_once.push(pair),
                Some(noise) if change.ratio() * noise > 1.0 + limit_percent / 100.0 => {
                    gate.noisy.push(pair);
                    continue;
                }
                Some(_) => {}
            }
            if total.is_ok_and(|percent| percent > limit_percent) {
                gate.grown.push(pair);
            }
        }
        gate
    }

    /// Whether the recordings hold enough to say that the change passes.
    pub fn can_tell(&self) -> bool {
        !self.is_empty && self.untimed.is_empty()
    }

    /// Whether no kernel failed, and that means something.
    pub fn has_passed(&self) -> bool {
        self.failed.is_empty() && self.can_tell()
    }

    /// `failed`, `passed` or `unknown`.
    pub fn result(&self) -> &'static str {
        match (self.failed.is_empty(), self.can_tell()) {
            (false, _) => "failed",
            (true, true) => "passed",
            (true, false) => "unknown",
        }
    }
}
