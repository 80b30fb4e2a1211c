//! The CSV files of a profile, as Omniperf names them. All have the same rows in the same order.
//!
//! Each pass gets a file as it ends, so only one pass is ever in memory.

use std::io;
use std::path::{Path, PathBuf};

use csv::{Reader, StringRecord};
use gable_formats::counter_table::{
    self, IDENTITY_COLUMNS, ORIGIN_COLUMNS, SHAPE_COLUMNS, TIME_COLUMNS, Writer, pass_file_name,
};
use gable_formats::whole_file;
use gable_model::column;
use tempfile::NamedTempFile;

use super::backend::CounterBackend;
use super::ledger::Ledger;
use super::run::{Launch, Values};
use super::selection::Choice;

/// What a launch has only on AMD's GPUs.
const REGISTER_COLUMNS: [&str; 2] = ["Accum_VGPR", "SGPR"];

/// A file that gets its name only when it is whole, since gable may be killed at any time.
struct Table {
    path: PathBuf,
    writer: Writer<NamedTempFile>,
    has_more_registers: bool,
}

/// The columns between a launch's identity and its counters.
fn launch_columns(ledger: &Ledger) -> Vec<&'static str> {
    let registers =
        if ledger.capabilities.has_more_registers { &REGISTER_COLUMNS[..] } else { &[] };
    [&ORIGIN_COLUMNS[..], &SHAPE_COLUMNS, registers, &TIME_COLUMNS].concat()
}

/// The launches that the profile holds, with their places among all the program's.
fn rows(ledger: &Ledger) -> impl Iterator<Item = (usize, &Launch)> {
    let launches = ledger.timed.launches.iter().enumerate();
    launches.filter(|&(position, _)| ledger.choices[position] != Choice::Skip)
}

impl Table {
    fn create(ledger: &Ledger, path: PathBuf, counters: &[impl AsRef<str>]) -> io::Result<Self> {
        let mut columns: Vec<&str> = launch_columns(ledger);
        columns.extend(counters.iter().map(AsRef::as_ref));
        let writer = Writer::new(whole_file::beside(&path)?, columns)?;
        Ok(Self { path, writer, has_more_registers: ledger.capabilities.has_more_registers })
    }

    fn add(&mut self, position: usize, launch: &Launch, values: &[f64]) -> io::Result<()> {
        let Launch { id, tid, gpu, name, sizes, resources, span_ns, .. } = launch;
        let wide = |number: Option<u32>| number.map(u64::from);
        let mut numbers = vec![
            id.map(|id| id.pid.into()),
            wide(*tid),
            id.map(|id| id.dispatch),
            sizes.map(|sizes| sizes.grid),
            sizes.map(|sizes| sizes.workgroup),
            wide(resources.shared_bytes),
            wide(resources.scratch_bytes),
            wide(resources.vector_registers),
        ];
        if self.has_more_registers {
            numbers
                .extend([resources.accumulation_registers, resources.scalar_registers].map(wide));
        }
        numbers.extend([span_ns.map(|(start, _)| start), span_ns.map(|(_, end)| end)]);
        self.writer.row((position, name, gpu.unwrap_or_default()), numbers, values)
    }

    fn finish(self) -> io::Result<()> {
        self.writer.finish()?.persist(self.path)?;
        Ok(())
    }
}

/// Writes the file of the pass at this place in the plan, and notes it as done. `values` has those
/// of each timed launch. A column that no launch has a value for is left out.
pub(super) fn write_pass(
    ledger: &mut Ledger,
    directory: &Path,
    pass: usize,
    columns: &[String],
    values: &[Option<Values>],
) -> io::Result<()> {
    let value = |position: usize, column: usize| {
        values[position].as_ref().and_then(|values| values.get(column).copied()).unwrap_or(f64::NAN)
    };
    let is_known =
        |column: &usize| rows(ledger).any(|(position, _)| !value(position, *column).is_nan());
    let has_values = values.iter().any(Option::is_some);
    let (known, missing): (Vec<_>, Vec<_>) =
        (0..columns.len()).partition(|it| has_values && is_known(it));
    let names = Vec::from_iter(known.iter().map(|&column| &columns[column]));
    let mut table = Table::create(ledger, directory.join(pass_file_name(pass)), &names)?;
    for (position, launch) in rows(ledger) {
        let own = Vec::from_iter(known.iter().map(|&column| value(position, column)));
        table.add(position, launch, &own)?;
    }
    table.finish()?;
    if values.iter().any(Option::is_some) {
        // Channels are named once.
        let family = |column: usize| columns[column].split('[').next().unwrap_or_default().into();
        ledger.progress.missing.extend(missing.into_iter().map(family));
    }
    ledger.progress.done.insert(pass);
    Ok(())
}

/// The columns that come from no pass, and that some launch has.
struct WorkedOut {
    /// Places among the sampled columns.
    sampled: Vec<usize>,
    has_graphs: bool,
    has_examples: bool,
}

impl WorkedOut {
    fn of(ledger: &Ledger) -> Self {
        let example = rows(ledger).find_map(|(_, launch)| launch.sampled.as_ref());
        let values = example.iter().flat_map(|values| values.iter().enumerate());
        Self {
            sampled: values.filter(|(_, value)| !value.is_nan()).map(|(place, _)| place).collect(),
            has_graphs: rows(ledger).any(|(_, launch)| launch.in_graph),
            has_examples: rows(ledger).any(|(_, launch)| launch.unrecorded > 0),
        }
    }

    fn names(&self, ledger: &Ledger) -> impl Iterator<Item = String> {
        let sampled = self.sampled.iter().map(|&place| ledger.timed.sampled_columns[place].clone());
        let marks = [
            self.has_graphs.then_some(column::IN_GRAPH),
            self.has_examples.then_some(column::WEIGHT),
        ];
        sampled.chain(marks.into_iter().flatten().map(String::from))
    }

    fn values(&self, launch: &Launch) -> impl Iterator<Item = f64> {
        let value = |&place: &usize| launch.sampled.as_ref().map_or(f64::NAN, |it| it[place]);
        let marks = [
            self.has_graphs.then_some(launch.in_graph.into()),
            self.has_examples.then_some(launch.unrecorded as f64 + 1.0),
        ];
        self.sampled.iter().map(value).chain(marks.into_iter().flatten())
    }
}

/// Puts the files of the passes that are done side by side in `pmc_perf.csv`, a row at a time.
pub(super) fn merge(
    ledger: &Ledger,
    directory: &Path,
    backend: &dyn CounterBackend,
) -> io::Result<()> {
    let first_counter = IDENTITY_COLUMNS.len() + launch_columns(ledger).len();
    let mut readers = Vec::new();
    let mut columns = Vec::new();
    for name in ledger.progress.done.iter().map(|&pass| pass_file_name(pass)) {
        let mut reader = Reader::from_path(directory.join(&name))
            .map_err(|error| io::Error::other(format!("{name}: {error}")))?;
        columns.extend(reader.headers()?.iter().skip(first_counter).map(String::from));
        readers.push((name, reader));
    }
    let mut sides = Vec::new();
    for side in backend.side_tables(&columns) {
        let (column, name) = side.counter.unzip();
        sides.push((column, Table::create(ledger, directory.join(side.file), name.as_slice())?));
    }
    let worked_out = WorkedOut::of(ledger);
    columns.extend(worked_out.names(ledger));
    let mut merged = Table::create(ledger, directory.join(counter_table::FILE_NAME), &columns)?;
    let mut record = StringRecord::new();
    let mut values = Vec::new();
    for (position, launch) in rows(ledger) {
        values.clear();
        for (name, reader) in &mut readers {
            let found = reader
                .read_record(&mut record)?
                .then(|| values_of(&record, position, first_counter));
            values.extend(found.flatten().ok_or_else(|| {
                io::Error::other(format!("{name} lacks the counters of dispatch {position}"))
            })?);
        }
        values.extend(worked_out.values(launch));
        merged.add(position, launch, &values)?;
        for (column, table) in &mut sides {
            table.add(position, launch, column.map(|column| values[column]).as_slice())?;
        }
    }
    sides.into_iter().try_for_each(|(_, table)| table.finish())?;
    merged.finish()
}

/// `None` if the row is damaged, or of another dispatch.
fn values_of(record: &StringRecord, position: usize, first_counter: usize) -> Option<Vec<f64>> {
    let value = |field: &str| if field.is_empty() { Some(f64::NAN) } else { field.parse().ok() };
    (record.get(0)?.parse() == Ok(position))
        .then(|| record.iter().skip(first_counter).map(value).collect())?
}
