//! The analysis of one workload: its kernels, their verdicts, and its metric tables.

mod explain;
mod filter;
mod kernels;
mod quantities;
mod tables;
mod times;
mod trust;
mod verdict;

use std::sync::Arc;

use gable_model::{Ceilings, Device, Dispatch, ScanError, Vendor, Warning, Workload};

pub use explain::{Explanation, Ingredient, explain};
pub use filter::{Filter, KernelChoice};
pub use kernels::{Timing, timed_kernels};
pub use quantities::{Measurement, Quantities, QuantityInfo};
pub use tables::{Cell, ColumnInfo, Metric, MetricInfo, MetricPanel, MetricTable, TableInfo};
pub use times::{Times, of_times};
pub use trust::Doubt;
pub use verdict::{Evidence, Finding, Verdict};

use crate::engine::{self, Binder, Grouping, Request, Role};
use crate::job::Job;
use crate::{Aggregate, Blocks, Catalogue, NormalUnit};
use quantities::QuantityPlan;
use tables::TablePlan;
use verdict::VerdictPlan;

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

/// Why an analysis failed.
#[derive(Debug, thiserror::Error)]
pub enum AnalysisError {
    /// The recording could not be read.
    #[error("{0}")]
    Scan(ScanError),
    /// A filter or id names something that the recording lacks.
    #[error("{0}")]
    NoMatch(String),
}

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
}

/// What the counters say of one kernel.
#[derive(Debug)]
pub struct KernelResults {
    /// The quantities that mean the same on every device; counts are means per dispatch.
    pub quantities: Quantities,
    /// What limits it.
    pub verdict: Verdict,
    /// Its own tables.
    pub panels: Vec<MetricPanel>,
}

impl Analysis {
    /// The kernels that the filter selected, longest total first.
    pub fn selected(&self) -> impl Iterator<Item = (&Kernel, &KernelResults)> {
        self.kernels.iter().filter_map(|kernel| Some((kernel, kernel.results.as_ref()?)))
    }
}

/// Analyzes a workload in one pass, after a quick one over its times if kernels are chosen by rank.
pub fn analyze(
    workload: &Workload,
    catalogue: &Catalogue,
    settings: &Settings,
) -> Result<Analysis, AnalysisError> {
    let selector = settings.filter.resolve(workload)?;
    let mut binder = Binder::new(catalogue, workload, settings.normal_unit);
    let tables = TablePlan::new(&mut binder, settings);
    // A verdict must not change with the way that tables are averaged.
    let quantities = QuantityPlan::new(&mut binder);
    let verdicts = VerdictPlan::new(&mut binder);

    let pooled: Vec<_> =
        tables.nodes(false).chain(tables.clamp_nodes()).chain(quantities.nodes()).collect();
    let grouped: Vec<_> =
        tables.nodes(true).chain(quantities.nodes()).chain(verdicts.nodes()).collect();
    let role = |dispatch: &Dispatch| selector.role(dispatch);
    let request =
        Request { pooled: &pooled, grouped: &grouped, grouping: Grouping::Kernel, role: &role };
    let scanned =
        engine::scan(&binder.graph, &*workload.source, &request).map_err(AnalysisError::Scan)?;

    let ranked = kernels::rank(&scanned.seen);
    settings.filter.check_matches(scanned.seen.iter().map(|seen| &seen.dispatch), &ranked)?;
    let kernels = ranked.into_iter().enumerate().map(|(rank, kernel)| {
        let results =
            kernel.group.map(|group| &scanned.groups[group]).map(|totals| KernelResults {
                quantities: quantities.fill(totals),
                verdict: verdicts.decide(
                    totals,
                    &kernel.timing,
                    workload.places.get(&*kernel.name),
                ),
                panels: tables.fill(totals, true),
            });
        Kernel { name: kernel.name, rank, timing: kernel.timing, results }
    });
    let kernels: Vec<_> = kernels.collect();

    let panels = tables.fill(&scanned.pooled, false);
    let mut warnings = [workload.warnings.clone(), scanned.warnings].concat();
    warnings.extend(trust::warnings(&panels, &kernels));
    warnings.extend(trust::clamp_warning(tables.clamped(&scanned.pooled)));
    let is_cpu = workload.device.vendor == Vendor::Cpu;
    let job = workload.ranks.as_ref();
    Ok(Analysis {
        job: job.map(|ranks| Job::of_workloads(ranks, is_cpu, |name| selector.selects(name))),
        device: workload.device.clone(),
        ceilings: workload.ceilings.clone(),
        details: workload.details.clone(),
        kernels,
        dispatches: scanned
            .seen
            .into_iter()
            .map(|seen| (seen.dispatch, Some(seen.duration_ns).filter(|ns| ns.is_finite())))
            .collect(),
        quantities: quantities.fill(&scanned.pooled),
        panels,
        warnings,
    })
}

/// The shared quantities of each of the `count` longest dispatches that `analysis` selected,
/// longest first.
pub fn longest_dispatches(
    workload: &Workload,
    catalogue: &Catalogue,
    analysis: &Analysis,
    count: usize,
) -> Result<Vec<(Dispatch, Quantities)>, AnalysisError> {
    let names: std::collections::HashSet<_> =
        analysis.selected().map(|(kernel, _)| &kernel.name).collect();
    let mut longest: Vec<_> = analysis
        .dispatches
        .iter()
        .filter(|(dispatch, _)| names.contains(&dispatch.kernel))
        .collect();
    longest.sort_by(|(_, a), (_, b)| b.unwrap_or(0.0).total_cmp(&a.unwrap_or(0.0)));
    // The ranks of a job use the same ids, and their dispatches of one id and kernel are pooled.
    let mut places = std::collections::HashMap::new();
    for (dispatch, _) in longest {
        let next = places.len();
        if next < count {
            places.entry((dispatch.id, &dispatch.kernel)).or_insert(next);
        }
    }
    let place = |dispatch: &Dispatch| places.get(&(dispatch.id, &dispatch.kernel)).copied();

    let mut binder = Binder::new(catalogue, workload, NormalUnit::default());
    let quantities = QuantityPlan::new(&mut binder);
    let role = |dispatch: &Dispatch| {
        if place(dispatch).is_some() { Role::Selected } else { Role::Ignored }
    };
    let request = Request {
        pooled: &[],
        grouped: &quantities.nodes().collect::<Vec<_>>(),
        grouping: Grouping::Dispatch,
        role: &role,
    };
    let mut scanned =
        engine::scan(&binder.graph, &*workload.source, &request).map_err(AnalysisError::Scan)?;
    scanned.seen.sort_by_key(|seen| place(&seen.dispatch));
    scanned.seen.dedup_by_key(|seen| seen.group);
    Ok(scanned
        .seen
        .into_iter()
        .filter_map(|seen| Some((seen.dispatch, quantities.fill(&scanned.groups[seen.group?]))))
        .collect())
}
