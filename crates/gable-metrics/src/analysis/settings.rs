//! What a user asks of an analysis.

use super::filter::Filter;
use crate::{Aggregate, Blocks, NormalUnit};

/// What to analyze, and how.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The dispatches that count.
    pub filter: Filter,
    /// The metrics to compute.
    pub blocks: Blocks,
    /// What counts are divided by.
    pub normal_unit: NormalUnit,
    /// How ratios are taken over dispatches.
    pub aggregate: Aggregate,
    /// Whether each kernel gets every table, not only those marked `per kernel`.
    pub per_kernel: bool,
}
