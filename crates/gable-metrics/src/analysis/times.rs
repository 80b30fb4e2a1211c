//! The kernels of a trace that has no counters: how long they ran, and what their operators' shapes tell.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::timeline::{Activity, AgentId, Event, Process, Source, StringId, TimedCalls};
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
    let mut pool = TimePool::new(filter);
    let mut has_shapes = false;
    let mut warnings = WarningSum::default();
    let threads = rayon::current_num_threads();
    for (some, first) in sources.chunks(threads).zip((0..).step_by(threads)) {
        let read: Vec<_> = some.par_iter().map(|source| read(source.as_ref())).collect();
        for (outcome, place) in read.into_iter().zip(first..) {
            let (process, launches) = outcome.map_err(AnalysisError::Scan)?;
            launches.iter().for_each(|launch| pool.add(place, &process, launch));
            has_shapes |= process.origins.has_shapes();
            warnings.add(&process.identity, process.warnings);
        }
    }
    let summary = (has_shapes && pool.takes_shapes()).then(|| Summary::of(sources, &|| ()));
    let summary = summary.transpose().map_err(AnalysisError::Scan)?.unwrap_or_default();
    Ok(Times { warnings: warnings.finish(), ..pool.finish(&summary)? })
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

impl TimedLaunch {
    fn of(process: &Process, event: &Event) -> Option<Self> {
        let Activity::Kernel(kernel) = &event.activity else { return None };
        Some(Self {
            name: process.kernel_name(kernel),
            agent: kernel.placement.agent,
            id: kernel.dispatch.saturating_sub(1),
            duration_ns: event.total_ns(),
            calls: kernel.calls,
        })
    }
}

/// The launches are held to the end of the scan, since only then are the GPUs' numbers known.
fn read(source: &dyn Source) -> Result<(Process, Vec<TimedLaunch>), ScanError> {
    let mut launches = Vec::new();
    let process = source.scan(&mut |process, event| {
        launches.extend(TimedLaunch::of(process, event));
        Ok(())
    })?;
    Ok((process, launches))
}

/// Gathers [`Times`] for one who reads the events anyway.
pub struct TimePool<'a> {
    filter: &'a Filter,
    kernels: Vec<(Arc<str>, Durations)>,
    /// In `kernels`.
    places: HashMap<Arc<str>, usize>,
    devices: BTreeSet<String>,
    /// The first dispatch on each GPU and in each range of the filter, to show that it chose some.
    examples: Vec<Dispatch>,
    unmet_ranges: Vec<&'a RangeInclusive<u64>>,
    /// The place of the process that is being read, and what is known of its agents and names.
    current: (usize, BTreeSet<AgentId>, HashMap<StringId, usize>),
}

impl<'a> TimePool<'a> {
    /// One that has seen nothing.
    pub fn new(filter: &'a Filter) -> Self {
        Self {
            filter,
            kernels: Vec::new(),
            places: HashMap::default(),
            devices: BTreeSet::new(),
            examples: Vec::new(),
            unmet_ranges: Vec::from_iter(&filter.dispatches.0),
            current: Default::default(),
        }
    }

    /// Takes any event of the process at `place`, which has been read to its end.
    pub fn see(&mut self, place: usize, process: &Process, event: &Event) {
        TimedLaunch::of(process, event).inspect(|launch| self.add(place, process, launch));
    }

    fn add(&mut self, place: usize, process: &Process, launch: &TimedLaunch) {
        if self.current.0 != place {
            self.current = (place, BTreeSet::new(), HashMap::default());
        }
        let agent = process.agents.get(&launch.agent);
        let gpu = agent.map_or(launch.agent.0, |agent| agent.index_in_kind).into();
        if !self.filter.lists(gpu, launch.id) {
            return;
        }
        let (_, agents, names) = &mut self.current;
        let kernel = *names.entry(launch.name).or_insert_with(|| {
            *self.places.entry(process.strings[launch.name].into()).or_insert_with_key(|name| {
                self.kernels.push((Arc::clone(name), Durations::default()));
                self.kernels.len() - 1
            })
        });
        let (name, durations) = &mut self.kernels[kernel];
        durations.add(launch.duration_ns as f64, launch.calls as usize);
        let unmet_before = self.unmet_ranges.len();
        self.unmet_ranges.retain(|range| !range.contains(&launch.id));
        if agents.insert(launch.agent) || self.unmet_ranges.len() < unmet_before {
            self.devices.insert(process.agent_title(launch.agent));
            self.examples.push(Dispatch { id: launch.id, kernel: Arc::clone(name), gpu });
        }
    }

    /// The shapes in a summary are those of all launches.
    fn takes_shapes(&self) -> bool {
        !self.kernels.is_empty() && self.filter.gpus.is_empty() && self.filter.dispatches.is_empty()
    }

    /// As [`of_times`] gives them, but without the warnings, which the trace's `summary` has.
    pub fn finish(self, summary: &Summary) -> Result<Times, AnalysisError> {
        let shapes = self.takes_shapes().then(|| kernel_shapes(&summary.operators.shapes));
        let Self { filter, kernels, devices, examples, .. } = self;
        let ranked = rank_durations(kernels);
        let is_filtered =
            !filter.kernels.is_empty() || !filter.gpus.is_empty() || !filter.dispatches.is_empty();
        if is_filtered {
            filter.check_matches(examples.iter(), &ranked)?;
        }
        let kernels = without_results(ranked);
        let mut shapes = shapes.unwrap_or_default();
        let typical = kernels.iter().filter_map(|kernel| {
            let (name, found) = shapes.remove_entry(&kernel.name)?;
            (found.gpu_ns as f64 >= kernel.timing.total_ns.clone().ok()? / 2.0)
                .then_some((name, found))
        });
        let is_selected = |kernel: &&Kernel| {
            filter.kernels.is_empty()
                || filter.kernels.iter().any(|choice| choice.matches(&kernel.name, kernel.rank))
        };
        Ok(Times {
            devices: devices.into_iter().collect(),
            selected_ranks: kernels.iter().filter(is_selected).map(|kernel| kernel.rank).collect(),
            shapes: typical.collect(),
            kernels,
            warnings: Vec::new(),
        })
    }
}
