//! The counters of one process, found by launch. They stay a table beside the timeline.

use std::collections::BTreeMap;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, PoisonError};

use gable_model::timeline::{Activity, Counter, Event, Ordered, Sorter};
use gable_model::{Batch, DispatchSource, ScanError, Warning, Workload, column};
use tempfile::SpooledTempFile;

use super::rows::{TableRow, find};
use super::table::{CounterTable, concerns_times};
use crate::workload::Error;

/// Values stay in memory up to this size, and then move to a temporary file.
const MEMORY_BYTES: usize = 32 << 20;
const VALUE_BYTES: usize = size_of::<f64>();
/// The columns that a kernel's event holds.
const OF_KERNEL: [&str; 6] = [
    column::DURATION_NS,
    column::GRID_SIZE,
    column::WORKGROUP_SIZE,
    column::CALLS,
    column::WEIGHT,
    column::IN_GRAPH,
];

/// Gives a workload's dispatches with the columns of [`column::QUANTITIES`] beside their counters.
pub type Quantify = dyn Fn(Workload) -> Box<dyn DispatchSource> + Send + Sync;

/// Where the counters of one process are.
#[derive(Clone)]
pub struct CounterRows {
    pub table: Arc<CounterTable>,
    /// In order of launch number.
    pub rows: Arc<[TableRow]>,
}

/// The counters of one process, read.
pub struct LaunchCounters {
    /// The name of each value of a launch.
    pub names: Vec<String>,
    /// What was found wrong with the counters.
    pub warnings: Vec<Warning>,
    rows: Arc<[TableRow]>,
    /// Where the values of each row of the table begin in `values`.
    offsets: Vec<u64>,
    /// Row by row, because writers take launches in the order of their times.
    values: Mutex<SpooledTempFile>,
}

struct Spool {
    file: SpooledTempFile,
    /// The offsets of the rows of each batch.
    batches: BTreeMap<usize, Vec<u64>>,
    failure: Option<std::io::Error>,
}

impl Spool {
    fn add(&mut self, batch: &Batch, bytes: &[u8]) -> std::io::Result<()> {
        let start = self.file.stream_position()?;
        let rows = batch.dispatches.len();
        let offsets = (0..rows).map(|row| start + (row * (bytes.len() / rows)) as u64);
        self.batches.insert(batch.index, offsets.collect());
        self.file.write_all(bytes)
    }
}

impl CounterRows {
    /// That by which `analyze` selects the launch with this number.
    pub fn id_of(&self, dispatch: u64) -> Option<u64> {
        Some(self.rows[super::rows::find(&self.rows, dispatch)?].id)
    }

    pub fn read(&self, quantify: Option<&Quantify>) -> Result<LaunchCounters, ScanError> {
        let mut workload = self.table.open()?;
        let mut warnings = std::mem::take(&mut workload.warnings);
        // The timeline has given those.
        warnings.retain(|warning| !concerns_times(warning));
        let source = match quantify {
            Some(quantify) if self.table.is_described => quantify(workload),
            _ => workload.source,
        };
        let is_counter = |name: &str| !OF_KERNEL.contains(&name) && !column::ORIGIN.contains(&name);
        let columns = source.columns().iter().cloned().enumerate();
        let (wanted, names): (Vec<_>, Vec<_>) =
            columns.filter(|(_, name)| is_counter(name)).unzip();

        let file = SpooledTempFile::new(MEMORY_BYTES);
        let spool = Mutex::new(Spool { file, batches: BTreeMap::new(), failure: None });
        warnings.extend(source.scan(&wanted, &|batch| {
            let mut bytes = Vec::with_capacity(batch.dispatches.len() * wanted.len() * VALUE_BYTES);
            for row in 0..batch.dispatches.len() {
                for column in 0..wanted.len() {
                    bytes.extend(batch.column(column)[row].to_ne_bytes());
                }
            }
            let mut spool = spool.lock().unwrap_or_else(PoisonError::into_inner);
            if let Err(error) = spool.add(batch, &bytes) {
                spool.failure = Some(error);
            }
        })?);
        let spool = spool.into_inner().unwrap_or_else(PoisonError::into_inner);
        if let Some(error) = spool.failure {
            return Err(Error::Temporary(error).into());
        }
        let offsets: Vec<_> = spool.batches.into_values().flatten().collect();
        if self.rows.iter().any(|row| row.place >= offsets.len()) {
            let path = self.table.path.display();
            return Err(format!("{path} changed while it was read; wait for the run to end").into());
        }
        let rows = Arc::clone(&self.rows);
        Ok(LaunchCounters { names, warnings, rows, offsets, values: Mutex::new(spool.file) })
    }
}

impl LaunchCounters {
    /// Gives each kernel of `trace` an event for each of these counters that it has.
    pub fn into_events(self, mut trace: Ordered, wanted: &[String]) -> Result<Ordered, ScanError> {
        let strings = &mut trace.process.strings;
        let names = Vec::from_iter(
            self.names.iter().map(|it| wanted.contains(it).then(|| strings.intern(it))),
        );
        let mut sorter = Sorter::default();
        trace.try_for_all(|event| {
            if let Activity::Kernel(kernel) = event.activity {
                for (column, value) in self.of(kernel.dispatch)? {
                    let Some(name) = names[column] else { continue };
                    sorter.push(Event {
                        activity: Activity::Counter(Counter { kernel, name, value }),
                        ..*event
                    })?;
                }
            }
            sorter.push(*event)
        })?;
        trace.process.warnings.extend(self.warnings);
        sorter.finish(trace.process)
    }

    /// The known values of the launch with this number, each with its place in `names`.
    pub fn of(&self, dispatch: u64) -> Result<Vec<(usize, f64)>, ScanError> {
        let Some(place) = find(&self.rows, dispatch) else { return Ok(Vec::new()) };
        let mut bytes = vec![0; self.names.len() * VALUE_BYTES];
        let mut file = self.values.lock().unwrap_or_else(PoisonError::into_inner);
        let found = file.seek(SeekFrom::Start(self.offsets[self.rows[place].place]));
        found.and_then(|_| file.read_exact(&mut bytes)).map_err(Error::Temporary)?;
        let values = bytes.as_chunks().0.iter().map(|&bytes| f64::from_ne_bytes(bytes));
        Ok(values.enumerate().filter(|(_, value)| value.is_finite()).collect())
    }
}
