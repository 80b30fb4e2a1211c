//! What a reader can select on the page.

use gable_metrics::analysis::{MetricPanel, Quantities};

/// What can be selected: a kernel or, without a rank, all kernels together.
pub(super) struct Choice<'a> {
    pub rank: Option<usize>,
    pub quantities: &'a Quantities,
    /// `None` if the page has no room for them.
    pub panels: Option<&'a [MetricPanel]>,
}

impl Choice<'_> {
    /// What scripts find its data by.
    pub fn key(&self) -> String {
        self.rank.map_or_else(|| "all".to_owned(), |rank| rank.to_string())
    }
}
