//! A counter workload in the tables that a trace's kernels and counters have.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use gable_model::column::{CALLS, DURATION_NS, GRID_SIZE, WORKGROUP_SIZE};
use gable_model::{Batch, DispatchSource, ScanError};

use super::table::{Row, Table};
use super::{create, paths};
use crate::trace::Written;

/// The places of `kernels` and `counters` among the tables.
const TABLES: [usize; 2] = [0, 5];
/// The columns that go into `kernels`. All others are counters.
const OF_KERNEL: [&str; 4] = [DURATION_NS, GRID_SIZE, WORKGROUP_SIZE, CALLS];

/// The files that [`write_workload`] writes, and replaces.
pub fn workload_paths(prefix: &Path) -> [PathBuf; 2] {
    TABLES.map(|table| paths(prefix)[table].clone())
}

/// For the prefix `DIR/NAME`, writes `DIR/kernels/NAME.parquet` and `DIR/counters/NAME.parquet`.
pub fn write_workload(
    source: &dyn DispatchSource,
    rank: Option<u32>,
    prefix: &Path,
) -> Result<Written, ScanError> {
    let columns = source.columns();
    let starts_ns = source.starts_ns();
    let of_kernel = OF_KERNEL.map(|name| columns.iter().position(|column| column == name));
    let write = |batch: &Batch, [kernels, counters]: &mut [Table; 2]| {
        for (row, dispatch) in batch.dispatches.iter().enumerate() {
            let value =
                |column: usize| Some(batch.column(column)[row]).filter(|value| value.is_finite());
            let [duration_ns, grid, workgroup, calls] =
                of_kernel.map(|column| Some(value(column?)?.round() as u64));
            // Equal timestamps are lost ones.
            let duration_ns = duration_ns.filter(|&ns| ns > 0);
            let start_ns = duration_ns.and(starts_ns.get(&(dispatch.id, dispatch.gpu)).copied());
            let id = Some(dispatch.id);
            let name = Some(&*dispatch.kernel);
            let first =
                (rank, &*dispatch.kernel, [None, None, start_ns, duration_ns, Some(dispatch.gpu)]);
            let kernel =
                [None, None, None, None, id].into_iter().fold(begin(kernels, first), Row::number);
            let last = [grid, workgroup, Some(calls.unwrap_or(1).max(1))];
            last.into_iter().fold(kernel.text(name), Row::number).text(None).text(None).end()?;
            for column in (0..columns.len()).filter(|&column| {
                !of_kernel.contains(&Some(column))
                    && !gable_model::column::ORIGIN.contains(&columns[column].as_str())
            }) {
                let Some(value) = value(column) else { continue };
                begin(counters, first)
                    .number(id)
                    .text(Some(&columns[column]))
                    .double(value)
                    .end()?;
            }
        }
        Ok(())
    };
    let tables =
        Mutex::new(Ok::<_, ScanError>([create(prefix, TABLES[0])?, create(prefix, TABLES[1])?]));
    let warnings = source.scan(&Vec::from_iter(0..columns.len()), &|batch| {
        let mut tables = tables.lock().unwrap_or_else(PoisonError::into_inner);
        if let Ok(Err(error)) = tables.as_mut().map(|tables| write(batch, tables)) {
            *tables = Err(error);
        }
    })?;
    let tables = tables.into_inner().unwrap_or_else(PoisonError::into_inner)?;
    let files = tables.into_iter().map(Table::finish).collect::<Result<_, _>>()?;
    Ok(Written { files, warnings, ..Written::default() })
}

/// Both tables go on from the name with `pid`, `tid`, `start_ns`, `duration_ns` and `agent`.
fn begin<'a>(
    table: &'a mut Table,
    (rank, name, numbers): (Option<u32>, &str, [Option<u64>; 5]),
) -> Row<'a> {
    numbers.into_iter().fold(table.row().number(rank.map(u64::from)).text(Some(name)), Row::number)
}
