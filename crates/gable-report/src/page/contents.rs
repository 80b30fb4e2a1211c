//! What a page is given.

use gable_metrics::analysis::{Analysis, Kernel, Times};
use gable_metrics::timeline::Summary;
use gable_model::Warning;
use gable_model::timeline::Source;

use crate::analysis::{Counted, Display};

/// The parts of a recording.
pub struct Contents<'a> {
    /// What it is called.
    pub title: &'a str,
    /// Its kernels.
    pub kernels: Kernels<'a>,
    /// Whether those are only some of its launches. The timeline has all.
    pub is_filtered: bool,
    /// Its timeline, if that can be read.
    pub traced: Option<Traced<'a>>,
    /// Reasons to trust it less.
    pub warnings: &'a [Warning],
    /// How numbers and names are shown.
    pub display: &'a Display,
    /// The most rows in a table of the timeline's summary.
    pub rows: usize,
}

impl Contents<'_> {
    /// Whether the recording has counters that the page does not show. A warning says why.
    pub(super) fn omits_counters(&self) -> bool {
        self.kernels.analysis().is_none() && self.traced.is_some_and(|it| it.has_counters)
    }

    /// A timeline that has only the rows of a counter table does not show where counting held the
    /// program up, so its gaps may not be the program's.
    pub(super) fn knows_idle_time(&self) -> bool {
        self.traced.is_some_and(|it| !it.has_counters || !it.summary.calls.is_empty())
    }
}

/// A timeline.
#[derive(Clone, Copy)]
pub struct Traced<'a> {
    /// Its processes.
    pub sources: &'a [Box<dyn Source>],
    /// Whether its launches have counters, even if the page does not show those.
    pub has_counters: bool,
    /// What they come to.
    pub summary: &'a Summary,
}

/// What is known of a recording's kernels.
#[derive(Clone, Copy)]
pub enum Kernels<'a> {
    /// Their counters.
    Counted(Counted<'a>),
    /// Only their times.
    Timed(&'a Times),
    /// It has none.
    None,
}

impl<'a> Kernels<'a> {
    pub(super) fn analysis(self) -> Option<&'a Analysis> {
        match self {
            Self::Counted(counted) => Some(counted.analysis),
            _ => None,
        }
    }

    /// The longest first.
    pub fn selected(self) -> Vec<&'a Kernel> {
        match self {
            Self::Counted(counted) => {
                counted.analysis.selected().map(|(kernel, _)| kernel).collect()
            }
            Self::Timed(times) => times.selected().collect(),
            Self::None => Vec::new(),
        }
    }
}
