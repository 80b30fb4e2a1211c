//! What an analysis concludes.

use std::sync::Arc;

use gable_model::{Ceilings, Device, Dispatch, Warning};

use super::kernels::Timing;
use super::lines::Lines;
use super::quantities::Quantities;
use super::tables::MetricPanel;
use super::verdict::Verdict;
use crate::catalogue::Chart;
use crate::job::Job;

/// All that was concluded from one workload.
#[derive(Debug)]
pub struct Analysis {
    /// What it ran on.
    pub device: Device,
    /// Peaks measured on that device.
    pub ceilings: Ceilings,
    /// Facts about the run and its machine.
    pub details: Vec<(String, String)>,
    /// Every kernel that passed the GPU and dispatch filters, longest total first.
    pub kernels: Vec<Kernel>,
    /// Their dispatches in the recording's order, with durations in ns where they are known.
    pub dispatches: Vec<(Dispatch, Option<f64>)>,
    /// The shared quantities of the selected dispatches, pooled.
    pub quantities: Quantities,
    /// The chosen metrics of the selected dispatches, pooled.
    pub panels: Vec<MetricPanel>,
    /// The drawings of the panels that have one.
    pub charts: Vec<Chart>,
    /// How the ranks differ, if the workload is a whole job.
    pub job: Option<Job>,
    /// Reasons to trust the results less.
    pub warnings: Vec<Warning>,
}

/// All dispatches of one name.
#[derive(Debug)]
pub struct Kernel {
    /// Its full name, as recorded.
    pub name: Arc<str>,
    /// Its place in [`Analysis::kernels`], by which `-k` selects it.
    pub rank: usize,
    /// How long it ran.
    pub timing: Timing,
    /// What its counters say; `None` if the kernel filter left it out.
    pub results: Option<KernelResults>,
    /// Its lines and instructions, if the recording has samples or counts of them.
    pub lines: Option<Box<Lines>>,
}

impl Kernel {
    /// One that has only its times.
    pub fn timed(name: Arc<str>, rank: usize, timing: Timing) -> Self {
        Self { name, rank, timing, results: None, lines: None }
    }

    /// Gives it its lines, and each of its findings that has no place yet the line that it is about.
    pub fn set_lines(&mut self, lines: Lines) {
        if let Some(KernelResults { verdict, variants, .. }) = &mut self.results {
            let verdicts = variants.iter_mut().map(|variant| &mut variant.verdict).chain([verdict]);
            let findings = verdicts.flat_map(|it| it.cause.iter_mut().chain(&mut it.findings));
            for finding in findings.filter(|finding| finding.place.is_none()) {
                finding.place = lines.place(&finding.topic).map(|line| line.source.to_string());
            }
        }
        self.lines = Some(Box::new(lines));
    }
}

/// What the counters say of one kernel.
#[derive(Debug)]
pub struct KernelResults {
    /// The quantities that mean the same on every device; counts are means per dispatch.
    pub quantities: Quantities,
    /// What limits it or, if it has variants, the first of those.
    pub verdict: Verdict,
    /// Its launches that behave differently, with the most time first and a cold first call last.
    /// There are none if all have one limiter.
    pub variants: Vec<Variant>,
    /// Its own tables.
    pub panels: Vec<MetricPanel>,
}

/// Launches of a kernel that are like each other.
#[derive(Debug)]
pub struct Variant {
    /// Their work-items, if all have the same number.
    pub grid: Option<u64>,
    /// Whether it is only the kernel's first call, which was slower than the others of its size.
    pub is_cold: bool,
    /// How long they ran.
    pub timing: Timing,
    /// Their shared quantities.
    pub quantities: Quantities,
    /// What limits them.
    pub verdict: Verdict,
}

impl Analysis {
    /// The kernels that the filter selected, longest total first.
    pub fn selected(&self) -> impl Iterator<Item = (&Kernel, &KernelResults)> {
        self.kernels.iter().filter_map(|kernel| Some((kernel, kernel.results.as_ref()?)))
    }
}
