//! The views of a comparison: one base run, and one or more runs set against it.

mod gate;
mod job;
mod json;
mod levels;
mod lines;
mod page;
mod pairs;
mod summary;
mod tables;

use gable_metrics::Unknown;
use gable_metrics::analysis::Analysis;
use gable_metrics::compare::{ComparedLevels, Comparison, Gate, Totals};
use gable_metrics::job::Job;

pub use gate::{doubts, gate_sentence};
pub use json::write_json;
pub use page::page;
pub use summary::summary;
pub use tables::SideBySide;

use crate::numbers::{percent, significant};

/// One recording.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// The path by which it was named.
    pub path: &'a str,
    /// What its counters say; `None` for a trace.
    pub analysis: Option<&'a Analysis>,
    /// How its ranks differ, if it is a whole job.
    pub job: Option<&'a Job>,
    /// False for a trace whose regions stand in for kernels.
    pub has_kernels: bool,
}

/// A run set against the base.
pub struct Candidate<'a> {
    /// The run.
    pub run: Run<'a>,
    /// Its kernels, paired with the base's.
    pub comparison: &'a Comparison<'a>,
    /// The same for the regions of traces that have kernels too.
    pub regions: &'a Comparison<'a>,
    /// The same for steps, operators and modules.
    pub levels: &'a ComparedLevels<'a>,
    /// What `--fail-above` says of it.
    pub gate: Option<Gate<'a>>,
}

/// All that was compared.
pub struct Report<'a> {
    /// What the others are set against.
    pub base: Run<'a>,
    /// The others.
    pub candidates: Vec<Candidate<'a>>,
    /// `--report-diff`: the change in percent above which a value is pointed out.
    pub threshold: Option<f64>,
}

impl Candidate<'_> {
    /// The time of all kernels in the base, and in this run. Regions nest, and so have no total.
    fn totals(&self, base: Run<'_>) -> Totals {
        let Totals { base_ns, new_ns } = self.comparison.totals();
        let of_kernels = |run: Run<'_>, ns| {
            if run.has_kernels { ns } else { Err(Unknown::Stated("it has no kernels".into())) }
        };
        Totals { base_ns: of_kernels(base, base_ns), new_ns: of_kernels(self.run, new_ns) }
    }
}

impl Report<'_> {
    /// What a candidate is called in column headings.
    fn heading(&self, candidate: usize) -> String {
        if self.candidates.len() == 1 { "New".to_owned() } else { format!("New {}", candidate + 1) }
    }
}

/// Such as `+12%`, or `×5.00` where a percentage would be hard to picture.
fn signed_percent(change: f64) -> String {
    match change {
        100.0.. => format!("×{}", significant(1.0 + change / 100.0)),
        -0.05..0.05 => "0%".to_owned(),
        -100.0..-99.0 if change > -100.0 => format!("÷{}", significant(100.0 / (100.0 + change))),
        _ => format!("{}{}", if change > 0.0 { "+" } else { "" }, percent(change)),
    }
}
