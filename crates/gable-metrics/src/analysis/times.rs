//! The kernels of a trace that has no counters: how long they ran, and what their operators' shapes tell.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::timeline::{Activity, AgentId, Process, Source, StringId, TimedCalls};
use gable_model::{Dispatch, ScanError, Warning};
use rayon::prelude::*;

use super::filter::Filter;
use super::kernels::{Durations, RankedKernel, rank_durations};
use super::{AnalysisError, Kernel};
use crate::timeline::warnings::WarningSum;
use crate::timeline::{KernelShape, Summary, kernel_shapes};

/// The kernel table of a trace, pooled over its processes.
#[derive(Debug)]
pub struct Times {
    /// What the kernels ran on, such as `GPU 0 (NVIDIA H100)`, each once.
    pub devices: Vec<String>,
    /// Every kernel that passed the GPU and dispatch filters, longest total first. None has
    /// [results](Kernel::results).
    pub kernels: Vec<Kernel>,
    /// The ranks of those that the kernel filter selected.
    pub selected_ranks: Vec<usize>,
    /// By name, the verdicts of those whose operators' shapes give one for most of their time.
    pub shapes: BTreeMap<Arc<str>, KernelShape>,
    /// What was found wrong while reading.
    pub warnings: Vec<Warning>,
}

impl Times {
    /// The kernels that the filter selected, longest total first.
    pub fn selected(&self) -> impl Iterator<Item = &Kernel> {
        self.selected_ranks.iter().filter_map(|&rank| self.kernels.get(rank))
    }
}

/// Ranks the kernels of a trace by their time, as [`analyze`](super::analyze) does a workload's.
///
/// To the filter, a dispatch's id is its number among the launches of its process, from 0. A GPU's
/// is the one in its title: the 0 of `GPU 0`, or the 2 of `Agent 2`.
///
/// A part of the filter that chooses nothing is an error. With no filter, a trace that has no
/// kernels gives an empty table.
pub fn of_times(sources: &[Box<dyn Source>], filter: &Filter) -> Result<Times, AnalysisError> {
    let mut pool = Pool::default();
    for some in sources.chunks(rayon::current_num_threads()) {
        let read: Vec<_> = some.par_iter().map(|source| read(source.as_ref())).collect();
        for outcome in read {
            let (process, launches) = outcome.map_err(AnalysisError::Scan)?;
            pool.add(process, &launches, filter);
        }
    }
    let ranked = rank_durations(pool.durations.into_iter().collect());
    let is_filtered =
        !filter.kernels.is_empty() || !filter.gpus.is_empty() || !filter.dispatches.is_empty();
    if is_filtered {
        filter.check_matches(pool.examples.iter(), &ranked)?;
    }
    let kernels = without_results(ranked);
    let mut shapes = BTreeMap::new();
    // The shapes are those of all launches.
    if pool.has_shapes
        && !kernels.is_empty()
        && filter.gpus.is_empty()
        && filter.dispatches.is_empty()
    {
        let summary = Summary::of(sources, &|| ()).map_err(AnalysisError::Scan)?;
        let mut all = kernel_shapes(&summary.operators.shapes);
        let typical = kernels.iter().filter_map(|kernel| {
            let (name, found) = all.remove_entry(&kernel.name)?;
            (found.gpu_ns as f64 >= kernel.timing.total_ns.clone().ok()? / 2.0)
                .then_some((name, found))
        });
        shapes.extend(typical);
    }
    let is_selected = |kernel: &&Kernel| {
        filter.kernels.is_empty()
            || filter.kernels.iter().any(|choice| choice.matches(&kernel.name, kernel.rank))
    };
    Ok(Times {
        devices: pool.devices.into_iter().collect(),
        selected_ranks: kernels.iter().filter(is_selected).map(|kernel| kernel.rank).collect(),
        kernels,
        shapes,
        warnings: pool.warnings.finish(),
    })
}

/// Kernels of which only the duration of each call is known, longest total first.
pub fn timed_kernels(
    kernels: impl IntoIterator<Item = (Arc<str>, Vec<TimedCalls>)>,
) -> Vec<Kernel> {
    let durations = |(name, timed): (_, Vec<TimedCalls>)| {
        let mut durations = Durations::default();
        timed.iter().for_each(|it| durations.add(it.total_ns as f64, it.calls as usize));
        (name, durations)
    };
    without_results(rank_durations(kernels.into_iter().map(durations).collect()))
}

fn without_results(ranked: Vec<RankedKernel>) -> Vec<Kernel> {
    let kernel = |(rank, RankedKernel { name, timing, .. })| Kernel::timed(name, rank, timing);
    ranked.into_iter().enumerate().map(kernel).collect()
}

struct TimedLaunch {
    name: StringId,
    agent: AgentId,
    id: u64,
    duration_ns: u64,
    calls: u64,
}

/// The launches are held to the end of the scan, since only then are the GPUs' numbers known.
fn read(source: &dyn Source) -> Result<(Process, Vec<TimedLaunch>), ScanError> {
    let mut launches = Vec::new();
    let process = source.scan(&mut |process, event| {
        if let Activity::Kernel(kernel) = &event.activity {
            launches.push(TimedLaunch {
                name: process.kernel_name(kernel),
                agent: kernel.placement.agent,
                id: kernel.dispatch.saturating_sub(1),
                duration_ns: event.total_ns(),
                calls: kernel.calls,
            });
        }
        Ok(())
    })?;
    Ok((process, launches))
}

#[derive(Default)]
struct Pool {
    durations: HashMap<Arc<str>, Durations>,
    devices: BTreeSet<String>,
    /// The first dispatch on each GPU and in each range of the filter, to show that it chose some.
    examples: Vec<Dispatch>,
    has_shapes: bool,
    warnings: WarningSum,
}

impl Pool {
    fn add(&mut self, process: Process, launches: &[TimedLaunch], filter: &Filter) {
        let mut by_name = BTreeMap::<StringId, Vec<&TimedLaunch>>::new();
        let mut agents = BTreeSet::new();
        let mut unmet_ranges = Vec::from_iter(&filter.dispatches.0);
        for launch in launches {
            let agent = process.agents.get(&launch.agent);
            let gpu = agent.map_or(launch.agent.0, |agent| agent.index_in_kind).into();
            if !filter.lists(gpu, launch.id) {
                continue;
            }
            by_name.entry(launch.name).or_default().push(launch);
            let unmet_before = unmet_ranges.len();
            unmet_ranges.retain(|range| !range.contains(&launch.id));
            if agents.insert(launch.agent) || unmet_ranges.len() < unmet_before {
                let kernel = process.strings[launch.name].into();
                self.examples.push(Dispatch { id: launch.id, kernel, gpu });
            }
        }
        for (name, launches) in by_name {
            let durations = self.durations.entry(process.strings[name].into()).or_default();
            for launch in launches {
                durations.add(launch.duration_ns as f64, launch.calls as usize);
            }
        }
        self.devices.extend(agents.into_iter().map(|agent| process.agent_title(agent)));
        self.has_shapes |= process.origins.has_shapes();
        self.warnings.add(&process.identity, process.warnings);
    }
}
