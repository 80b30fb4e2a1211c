//! What the views of a page are made from.

use super::contents::Contents;
use super::targets::Targets;

use gable_metrics::timeline::Summary;

/// What every view reads.
pub(super) struct Site<'a> {
    pub contents: &'a Contents<'a>,
    /// Empty if the recording has no timeline.
    pub summary: &'a Summary,
    pub targets: Targets<'a>,
}
