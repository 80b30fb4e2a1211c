//! Telling the CSV files apart by their columns, and the processes within each.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gable_model::ScanError;
use indexmap::IndexMap;
use tempfile::TempDir;

use super::columns::{Column, Columns, MARKS};
use crate::delimited::{self, Fields, Problem, Table, text};
use crate::trace::TraceError;

/// What the rows of a file are. Files are read in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Content {
    Agents,
    LostRecords,
    Kernels,
    Copies,
    Allocations,
    CallsAndRegions,
    GraphLaunches,
    Counters,
}

/// The rows that one file has of one process.
#[derive(Clone)]
pub struct CsvFile {
    /// The file that the user named.
    pub path: PathBuf,
    pub(super) content: Content,
    /// A copy of these rows alone, if the file has those of other processes too.
    pub(super) share: Option<(Arc<TempDir>, PathBuf)>,
    pub(super) guid: Option<String>,
    pub(super) pid: Option<u32>,
    pub(super) first_thread: Option<u32>,
}

pub(super) fn open_table(path: &Path) -> Result<(Table, Columns), delimited::Error> {
    let table = Table::open(path, &MARKS)?;
    let columns = Columns::new(table.header());
    Ok((table, columns))
}

fn content(columns: &Columns) -> Result<Content, &'static str> {
    use Column::*;
    let timed = columns.has(Start) && columns.has(End);
    let by_column = [
        (CounterName, Content::Counters),
        (KernelName, Content::Kernels),
        (Function, Content::CallsAndRegions),
        (Direction, Content::Copies),
        (Operation, Content::Allocations),
        (KernelCount, Content::GraphLaunches),
    ];
    match by_column.into_iter().find(|(column, _)| columns.has(*column)) {
        Some((_, content)) if timed => Ok(content),
        Some(_) => Err("has no Start_Timestamp and End_Timestamp columns, so it is not a trace"),
        None if columns.has(AgentType) => Ok(Content::Agents),
        None if columns.has(LostRecords) => Ok(Content::LostRecords),
        None if columns.has(TotalDuration) => {
            Err("holds statistics, not events; name the trace that they were made from")
        }
        None => Err("has no Kernel_Name, Function, Direction or Operation column"),
    }
}

impl CsvFile {
    /// Opens a file. One from `rocpd convert` may hold several processes.
    pub fn open(path: &Path) -> Result<Vec<Self>, ScanError> {
        let (table, columns) = open_table(path).map_err(|error| match error.problem {
            Problem::NoHeader(_) => TraceError::unknown_format(path).into(),
            _ => ScanError::from(error),
        })?;
        let content = content(&columns).map_err(|reason| TraceError::not_a_trace(path, reason))?;
        let empty = Self {
            path: path.into(),
            content,
            share: None,
            guid: None,
            pid: None,
            first_thread: None,
        };
        let mut by_guid = IndexMap::new();
        // Damage is reported when the rows are read.
        let _ = table.try_for_each_row(|row| {
            let Some(record) = columns.record(&row).ok().filter(|at| at.check_named().is_ok())
            else {
                return ControlFlow::Continue(());
            };
            let guid = columns.has(Column::Guid).then(|| record.text(Column::Guid).into_owned());
            by_guid.entry(guid.clone()).or_insert_with(|| Self {
                guid,
                pid: record.number(Column::Process).ok().flatten().filter(|&pid| pid != 0),
                first_thread: record.number(Column::Thread).ok().flatten(),
                ..empty.clone()
            });
            if columns.has(Column::Guid) {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        });
        if by_guid.len() > 1 {
            share_out(path, &mut by_guid).map_err(|cause| TraceError::read(path, cause))?;
        }
        Ok(if by_guid.is_empty() { vec![empty] } else { by_guid.into_values().collect() })
    }

    pub fn is_agents(&self) -> bool {
        self.content == Content::Agents
    }

    /// Whether it only describes what other files hold.
    pub(super) fn is_description(&self) -> bool {
        matches!(self.content, Content::Agents | Content::LostRecords)
    }
}

/// Copies the rows of each process to a file of their own, so that each is read only once.
fn share_out(
    path: &Path,
    by_guid: &mut IndexMap<Option<String>, CsvFile>,
) -> Result<(), ScanError> {
    let (table, columns) = open_table(path)?;
    let directory = Arc::new(TempDir::new()?);
    let header = &columns.header;
    let title = header.names.join(&char::from(header.delimiter).to_string()) + "\n";
    let share = |place: usize| directory.path().join(place.to_string());
    for (place, file) in by_guid.values_mut().enumerate() {
        std::fs::write(share(place), &title)?;
        file.share = Some((directory.clone(), share(place)));
    }
    let append = |place| File::options().append(true).open(share(place)).map(BufWriter::new);
    let guid_column = header.find(&["Guid"]).unwrap_or_default();
    let mut current = 0;
    let mut output = append(0)?;
    let mut copy = |row: &[u8]| {
        let guid =
            Fields::new(row, header.delimiter).nth(guid_column).map(|at| text(at).into_owned());
        let place = by_guid.get_index_of(&guid).unwrap_or(current);
        if place != current {
            output.flush()?;
            current = place;
            output = append(place)?;
        }
        output.write_all(row).and_then(|()| output.write_all(b"\n"))
    };
    let failure = table.try_for_each_row(|row| match copy(row.bytes) {
        Ok(()) => ControlFlow::Continue(()),
        Err(error) => ControlFlow::Break(error),
    })?;
    failure.map_or_else(|| output.flush(), Err).map_err(Into::into)
}
