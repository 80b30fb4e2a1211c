//! The passes over a workload that make an analysis.

use gable_model::{Dispatch, Vendor, Workload};

use super::error::AnalysisError;
use super::quantities::{Quantities, QuantityPlan};
use super::results::{Analysis, Kernel, KernelResults};
use super::settings::Settings;
use super::tables::TablePlan;
use super::variants;
use super::verdict::VerdictPlan;
use super::{kernels, trust};
use crate::engine::{self, Binder, Grouping, Request, Role};
use crate::job::Job;
use crate::{Catalogue, NormalUnit};

/// Analyzes a workload in at most two passes.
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
    let judged = Vec::from_iter(quantities.nodes().chain(verdicts.nodes()));
    let (scanned, classes, of_classes) =
        variants::scan(&binder.graph, workload, &request, &judged).map_err(AnalysisError::Scan)?;

    let ranked = kernels::rank(&scanned.seen);
    settings.filter.check_matches(scanned.seen.iter().map(|seen| &seen.dispatch), &ranked)?;
    let kernels = ranked.into_iter().enumerate().map(|(rank, kernel)| {
        let results =
            kernel.group.map(|group| &scanned.groups[group]).map(|totals| KernelResults {
                quantities: quantities.fill(totals),
                verdict: verdicts.decide(&kernel.name, totals, &kernel.timing, &workload.places),
                variants: Vec::new(),
                panels: tables.fill(totals, true),
            });
        Kernel { results, ..Kernel::timed(kernel.name, rank, kernel.timing) }
    });
    let mut kernels: Vec<_> = kernels.collect();
    if let Some(of_classes) = &of_classes {
        let plans = (&quantities, &verdicts);
        classes.judge(&mut kernels, of_classes, plans, &workload.places, &scanned.seen);
    }

    let panels = tables.fill(&scanned.pooled, false);
    let mut warnings = [workload.warnings.clone(), scanned.warnings].concat();
    warnings.extend(trust::warnings(&panels, &kernels));
    warnings.extend(trust::packing_warning(&kernels));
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
        charts: catalogue.charts.clone(),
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
