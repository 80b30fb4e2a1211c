//! The rows of a counter table as launches, with whole times and with ids that tell them apart.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::{HashMap, HashSet};
use gable_model::{Batch, DispatchSource, LaunchId, ScanError, column};

/// What a counter table says of a launch, besides its counters.
pub struct TableRow {
    /// Its place in the table.
    pub place: usize,
    /// That by which `analyze` selects it.
    pub id: u64,
    /// For a table without a timeline: process 0, and the id by which `analyze` selects it.
    pub launch: LaunchId,
    /// 0 if unknown.
    pub thread: u32,
    pub kernel: Arc<str>,
    pub gpu: u64,
    pub start_ns: u64,
    /// 0 if the time was lost. The row then starts where its neighbour ends.
    pub duration_ns: u64,
    pub calls: u64,
    /// Whether its times are those of one of the `calls`.
    pub is_example: bool,
    pub sizes: Sizes,
}

/// What a launch was given.
pub struct Sizes {
    pub grid: Option<u64>,
    pub workgroup: Option<u32>,
    pub shared_bytes: Option<u32>,
    pub scratch_bytes: Option<u32>,
    pub vector_registers: Option<u32>,
    pub accumulation_registers: Option<u32>,
    pub scalar_registers: Option<u32>,
}

/// The place among `rows`, which are in order, of the launch with this number.
pub fn find(rows: &[TableRow], dispatch: u64) -> Option<usize> {
    rows.binary_search_by_key(&dispatch, |row| row.launch.dispatch).ok()
}

/// A row before it is set among the others.
struct Unplaced {
    row: TableRow,
    start_ns: Option<u64>,
    duration_ns: Option<f64>,
}

/// Reads every row, in the table's order.
pub fn read(source: &dyn DispatchSource) -> Result<Vec<TableRow>, ScanError> {
    let names =
        column::LAUNCH.into_iter().chain(column::ORIGIN).chain([column::CALLS, column::WEIGHT]);
    let found = |name| Some((name, source.columns().iter().position(|other| other == name)?));
    let (names, wanted): (Vec<&str>, Vec<usize>) = names.filter_map(found).unzip();
    let starts_ns = source.starts_ns();
    let batches = Mutex::new(BTreeMap::new());
    source.scan(&wanted, &|batch| {
        let rows = batch.dispatches.iter().enumerate().map(|(row, dispatch)| {
            unplaced(batch, &names, row, starts_ns.get(&(dispatch.id, dispatch.gpu)).copied())
        });
        let rows: Vec<_> = rows.collect();
        batches.lock().unwrap_or_else(PoisonError::into_inner).insert(batch.index, rows);
    })?;
    let batches = batches.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(timed(batches.into_values().flatten().collect()))
}

fn unplaced(batch: &Batch, names: &[&str], row: usize, start_ns: Option<u64>) -> Unplaced {
    let value = |name| {
        let column = names.iter().position(|other| *other == name)?;
        Some(batch.column(column)[row]).filter(|value| value.is_finite() && *value >= 0.0)
    };
    let small = |name| value(name).map(|value| value as u32);
    let dispatch = &batch.dispatches[row];
    let launch = match (small(column::PID), value(column::LAUNCH_ID)) {
        (Some(pid), Some(number)) => LaunchId { pid, dispatch: number as u64 },
        _ => LaunchId { pid: 0, dispatch: dispatch.id },
    };
    let sizes = Sizes {
        grid: value(column::GRID_SIZE).map(|size| size as u64),
        workgroup: small(column::WORKGROUP_SIZE),
        shared_bytes: small(column::LDS_PER_WORKGROUP),
        scratch_bytes: small(column::SCRATCH_PER_WORKITEM),
        vector_registers: small(column::VECTOR_REGISTERS),
        accumulation_registers: small(column::ACCUMULATION_REGISTERS),
        scalar_registers: small(column::SCALAR_REGISTERS),
    };
    let weight = value(column::WEIGHT).filter(|&weight| weight > 1.0);
    let row = TableRow {
        place: 0,
        id: dispatch.id,
        launch,
        thread: small(column::TID).unwrap_or(0),
        kernel: Arc::clone(&dispatch.kernel),
        gpu: dispatch.gpu,
        start_ns: 0,
        duration_ns: 0,
        calls: match weight.or(value(column::CALLS)) {
            Some(calls) => (calls as u64).max(1),
            None => (!names.contains(&column::CALLS)).into(),
        },
        is_example: weight.is_some(),
        sizes,
    };
    Unplaced { row, start_ns, duration_ns: value(column::DURATION_NS).filter(|&ns| ns > 0.0) }
}

/// The median of several passes may end in half a nanosecond. What rounding takes from one launch
/// goes to the next of its kernel, so that the kernel's total stays that of the analysis.
fn timed(rows: Vec<Unplaced>) -> Vec<TableRow> {
    const LAST_NS: u64 = i64::MAX as u64;
    let mut remainders_ns = HashMap::<*const u8, f64>::default();
    let mut last_end_ns = rows.iter().find_map(|row| row.start_ns).unwrap_or(0);
    let time = |(place, Unplaced { row, start_ns, duration_ns }): (usize, Unplaced)| {
        let start_ns = start_ns.unwrap_or(last_end_ns).min(LAST_NS);
        let duration_ns = duration_ns.map_or(0, |exact_ns| {
            let remainder_ns = remainders_ns.entry(row.kernel.as_ptr()).or_default();
            let whole_ns = (exact_ns + *remainder_ns).round().max(1.0);
            *remainder_ns += exact_ns - whole_ns;
            (whole_ns as u64).min(LAST_NS - start_ns)
        });
        last_end_ns = start_ns + duration_ns;
        TableRow { place, start_ns, duration_ns, ..row }
    };
    rows.into_iter().enumerate().map(time).collect()
}

/// The rows of one process, as [`find`] needs them. Other tools repeat ids when a table holds
/// several processes, and the repeats get unused ones.
pub fn in_order(mut rows: Vec<TableRow>) -> Arc<[TableRow]> {
    let mut last = rows.iter().map(|row| row.launch.dispatch).max().unwrap_or(0);
    let mut taken = HashSet::default();
    for row in &mut rows {
        while !taken.insert(row.launch.dispatch) {
            last = last.wrapping_add(1);
            row.launch.dispatch = last;
        }
    }
    rows.sort_unstable_by_key(|row| row.launch.dispatch);
    rows.into()
}
