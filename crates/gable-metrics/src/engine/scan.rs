//! One pass over a recording, which evaluates a graph pooled and for each group of dispatches.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use gable_model::{Batch, Dispatch, DispatchSource, ScanError, Warning, column};
use rayon::prelude::*;

use super::accumulate::{Accumulator, Kind};
use super::graph::{Graph, NodeId};
use super::program::{Program, Reduced};
use super::samples::{Block, SampleCollector};
use super::totals::{Finisher, Totals};

/// What the filters make of a dispatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Ignored,
    /// Its time is listed, but it adds to no metric.
    Listed,
    Selected,
}

#[derive(Clone, Copy)]
pub(crate) enum Grouping<'a> {
    Kernel,
    Dispatch,
    /// By kernel, and by a number that is found from a dispatch and its [`Seen::duration_ns`].
    Class(&'a (dyn Fn(&Dispatch, f64) -> u64 + Sync)),
}

pub(crate) struct Request<'a> {
    pub pooled: &'a [NodeId],
    pub grouped: &'a [NodeId],
    pub grouping: Grouping<'a>,
    pub role: &'a (dyn Fn(&Dispatch) -> Role + Sync),
}

/// A dispatch that was not ignored.
pub(crate) struct Seen {
    pub dispatch: Dispatch,
    /// NaN if it is not known.
    pub duration_ns: f64,
    /// How many calls that is the time of; 0 if they were not counted.
    pub calls: usize,
    /// Its work-items, if they are known.
    pub grid: Option<u64>,
    /// Its place in [`Scanned::groups`], if it was selected.
    pub group: Option<usize>,
}

pub(crate) struct Scanned {
    /// In the recording's order. A scan by class has none, since it goes with one by kernel.
    pub seen: Vec<Seen>,
    /// The place of each group in [`Self::groups`].
    pub places: HashMap<GroupKey, usize>,
    pub pooled: Totals,
    pub groups: Vec<Totals>,
    pub warnings: Vec<Warning>,
}

/// One batch's share of the result.
struct Partial {
    seen: Vec<Seen>,
    /// Which groups those of `reduced` are.
    groups: Vec<usize>,
    reduced: Option<Reduced>,
}

/// Merges batches in their own order, whichever thread finishes first, because floating-point
/// sums depend on it.
#[derive(Default)]
struct Merger {
    next: usize,
    early: BTreeMap<usize, Partial>,
    seen: Vec<Seen>,
    pooled: Vec<Accumulator>,
    groups: Vec<Vec<Accumulator>>,
}

impl Merger {
    fn add(&mut self, program: &Program, index: usize, partial: Partial) {
        self.early.insert(index, partial);
        while let Some(Partial { seen, groups, reduced }) = self.early.remove(&self.next) {
            self.next += 1;
            self.seen.extend(seen);
            let Some(reduced) = reduced else { continue };
            merge(&mut self.pooled, reduced.pooled, &program.pooled_kinds);
            for (group, accumulators) in groups.into_iter().zip(reduced.groups) {
                self.groups.resize_with(self.groups.len().max(group + 1), Vec::new);
                merge(&mut self.groups[group], accumulators, &program.group_kinds);
            }
        }
    }
}

fn merge(totals: &mut Vec<Accumulator>, more: Vec<Accumulator>, kinds: &[Kind]) {
    totals.resize(kinds.len(), Accumulator::default());
    for ((total, more), kind) in totals.iter_mut().zip(more).zip(kinds) {
        total.merge(*kind, more);
    }
}

/// A kernel, and the number of a dispatch or a class.
pub(crate) type GroupKey = (Arc<str>, Option<u64>);

struct Pass<'a> {
    request: &'a Request<'a>,
    program: &'a Program,
    /// The batch's column of durations, if the recording has any.
    duration_column: Option<usize>,
    calls_column: Option<usize>,
    weight_column: Option<usize>,
    grid_column: Option<usize>,
    group_numbers: Mutex<HashMap<GroupKey, usize>>,
    samples: SampleCollector,
    merger: Mutex<Merger>,
}

impl<'a> Pass<'a> {
    fn new(request: &'a Request<'a>, program: &'a Program, places: [Option<usize>; 4]) -> Self {
        let [duration_column, calls_column, weight_column, grid_column] = places;
        Self {
            request,
            program,
            duration_column,
            calls_column,
            weight_column,
            grid_column,
            group_numbers: Mutex::default(),
            samples: SampleCollector::new(program.series),
            merger: Mutex::default(),
        }
    }

    fn visit(&self, batch: &Batch) {
        // A weight that is damaged leaves its row to stand for itself.
        let weights = self.weight_column.map(|column| {
            let weights = batch.column(column).iter();
            Vec::from_iter(weights.map(|&it| if it.is_finite() { it.max(1.0) } else { 1.0 }))
        });
        let mut seen = Vec::new();
        let mut selected = Vec::new();
        let mut rows_by_group: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        // Readers share one allocation per name, so most rows need no hash of a long name.
        let mut numbers_by_address = HashMap::new();
        for (row, dispatch) in batch.dispatches.iter().enumerate() {
            let role = (self.request.role)(dispatch);
            if role == Role::Ignored {
                continue;
            }
            let value = |column: Option<usize>| column.map(|column| batch.column(column)[row]);
            let weight = weights.as_ref().map_or(1.0, |weights| weights[row]);
            let duration_ns = value(self.duration_column).unwrap_or(f64::NAN) * weight;
            let calls = value(self.calls_column).unwrap_or(1.0) * weight;
            let calls = if calls.is_nan() { 0 } else { (calls as usize).max(1) };
            let grid = value(self.grid_column).filter(|&it| it > 0.0).map(|it| it as u64);
            let group = (role == Role::Selected).then(|| {
                let id = match self.request.grouping {
                    Grouping::Kernel => None,
                    Grouping::Dispatch => Some(dispatch.id),
                    Grouping::Class(class_of) => Some(class_of(dispatch, duration_ns)),
                };
                let address = (dispatch.kernel.as_ptr(), id);
                *numbers_by_address
                    .entry(address)
                    .or_insert_with(|| self.group_number((Arc::clone(&dispatch.kernel), id)))
            });
            if let Some(group) = group {
                selected.push(row);
                rows_by_group.entry(group).or_default().push(row);
            }
            seen.push(Seen { dispatch: dispatch.clone(), duration_ns, calls, grid, group });
        }

        let (groups, rows): (Vec<_>, Vec<_>) = rows_by_group.into_iter().unzip();
        let mut reduced = (!selected.is_empty())
            .then(|| self.program.run(batch, &selected, &rows, weights.as_deref()));
        if let Some(reduced) = reduced.as_mut().filter(|reduced| !reduced.series.is_empty()) {
            let groups = seen.iter().filter_map(|seen| seen.group).collect();
            self.samples.add(Block { groups, values: std::mem::take(&mut reduced.series) });
        }
        if matches!(self.request.grouping, Grouping::Class(_)) {
            seen.clear();
        }
        let mut merger = self.merger.lock().unwrap_or_else(PoisonError::into_inner);
        merger.add(self.program, batch.index, Partial { seen, groups, reduced });
    }

    fn group_number(&self, key: GroupKey) -> usize {
        let mut numbers = self.group_numbers.lock().unwrap_or_else(PoisonError::into_inner);
        let next = numbers.len();
        *numbers.entry(key).or_insert(next)
    }
}

pub(crate) fn scan(
    graph: &Graph,
    source: &dyn DispatchSource,
    request: &Request<'_>,
) -> Result<Scanned, ScanError> {
    scan_both(graph, source, request, None).map(|(scanned, _)| scanned)
}

/// Serves a second request from the same batches, since reading them takes most of the time.
pub(crate) fn scan_both(
    graph: &Graph,
    source: &dyn DispatchSource,
    request: &Request<'_>,
    second: Option<&Request<'_>>,
) -> Result<(Scanned, Option<Scanned>), ScanError> {
    let compile =
        |it: &Request<'_>, columns| Program::compile(graph, it.pooled, it.grouped, columns);
    let program = compile(request, Vec::new());
    let second = second.map(|request| (request, compile(request, program.columns.clone())));
    let mut wanted = second.as_ref().map_or(&program, |(_, program)| program).columns.clone();
    let sought = [column::DURATION_NS, column::CALLS, column::WEIGHT, column::GRID_SIZE];
    let places = sought.map(|sought| {
        source.columns().iter().position(|name| name == sought).map(|position| {
            wanted.iter().position(|other| *other == position).unwrap_or_else(|| {
                wanted.push(position);
                wanted.len() - 1
            })
        })
    });
    let pass = Pass::new(request, &program, places);
    let second = second.as_ref().map(|(request, program)| Pass::new(request, program, places));
    let warnings = source.scan(&wanted, &|batch| {
        pass.visit(batch);
        second.iter().for_each(|pass| pass.visit(batch));
    })?;
    let second = second.map(|pass| finish(graph, pass, Vec::new())).transpose()?;
    Ok((finish(graph, pass, warnings)?, second))
}

fn finish(graph: &Graph, pass: Pass<'_>, warnings: Vec<Warning>) -> Result<Scanned, ScanError> {
    let Pass { request, program, .. } = pass;
    let mut merged = pass.merger.into_inner().unwrap_or_else(PoisonError::into_inner);
    merged.pooled.resize(program.pooled_kinds.len(), Accumulator::default());
    let no_room = |error| {
        let directory = std::env::temp_dir();
        format!(
            "cannot keep values for quartiles in {}: {error}; set TMPDIR to a directory with room",
            directory.display()
        )
    };
    let samples = pass.samples.finish().map_err(no_room)?;

    let finisher = Finisher::new(graph, request.pooled, &program.pooled_outputs);
    let quantiles = finisher.quantiles(&samples, None).map_err(no_room)?;
    let pooled = finisher.finish(&merged.pooled, |id| quantiles[&id][0].clone());

    let finisher = Finisher::new(graph, request.grouped, &program.group_outputs);
    let quantiles = finisher.quantiles(&samples, Some(merged.groups.len())).map_err(no_room)?;
    let finish_group = |(group, accumulators): (usize, Vec<_>)| {
        finisher.finish(&accumulators, |id| quantiles[&id][group].clone())
    };
    let groups = merged.groups.into_par_iter().enumerate().map(finish_group).collect();
    let places = pass.group_numbers.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(Scanned { seen: merged.seen, places, pooled, groups, warnings })
}
