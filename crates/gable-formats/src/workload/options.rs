//! How to read a workload.

use std::ops::RangeInclusive;

/// What must be equal, besides their order, for launches in two passes to be one dispatch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum JoinType {
    /// The kernel's name and its grid size.
    #[default]
    Grid,
    /// The kernel's name.
    Kernel,
}

/// How to read a workload.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    /// Takes a dispatch's time as rocprof-compute does, not as the median over its passes.
    pub upstream_times: bool,
    /// Keep the times of kernels that start before they were submitted, as that does too.
    pub upstream_values: bool,
    /// How passes are joined.
    pub join: JoinType,
    /// Specifications to replace, as names and values.
    pub spec_corrections: Vec<(String, String)>,
    /// The ranks of a job to take; empty for all.
    pub ranks: Vec<RangeInclusive<u64>>,
}

impl OpenOptions {
    /// Whether [`Self::ranks`] takes what has this rank, or none.
    pub(crate) fn takes_rank(&self, rank: Option<u32>) -> bool {
        let is_listed = |rank: u32| self.ranks.iter().any(|range| range.contains(&rank.into()));
        self.ranks.is_empty() || rank.is_some_and(is_listed)
    }
}
