//! The CSV files of a workload, as Omniperf names them. All have the same rows in the same order.

use std::io;
use std::path::{Path, PathBuf};

use csv::{Reader, StringRecord};
use gable_formats::counter_table::{
    self, IDENTITY_COLUMNS, SHAPE_COLUMNS, TIME_COLUMNS, Writer, pass_file_name,
};
use gable_formats::whole_file;
use gable_model::spreadsheet::guarded;
use tempfile::NamedTempFile;

use super::hardware::level;
use super::run::Launch;

const TIMESTAMPS: &str = "timestamps.csv";
const SYSINFO: &str = "sysinfo.csv";
/// What a level's own file calls its running sum.
const ACCUMULATOR: &str = "SQ_ACCUM_PREV_HIRES";
/// What a launch has only on AMD's GPUs.
const REGISTER_COLUMNS: [&str; 2] = ["Accum_VGPR", "SGPR"];
const FIRST_COUNTER: usize =
    IDENTITY_COLUMNS.len() + SHAPE_COLUMNS.len() + REGISTER_COLUMNS.len() + TIME_COLUMNS.len();

/// A launch that the workload holds.
pub(super) struct Row<'a> {
    pub id: usize,
    pub gpu: u32,
    pub launch: &'a Launch,
}

/// A file that gets its name only when it is whole, since gable may be killed at any time.
struct Table {
    path: PathBuf,
    writer: Writer<NamedTempFile>,
}

impl Table {
    fn create(path: PathBuf, counters: &[impl AsRef<str>]) -> io::Result<Self> {
        let launch = SHAPE_COLUMNS.into_iter().chain(REGISTER_COLUMNS).chain(TIME_COLUMNS);
        let columns = launch.chain(counters.iter().map(AsRef::as_ref));
        Ok(Self { writer: Writer::new(whole_file::beside(&path)?, columns)?, path })
    }

    fn add(&mut self, row: &Row<'_>, values: &[f64]) -> io::Result<()> {
        let Launch { kernel, sizes, resources, span_ns, .. } = row.launch;
        let (grid, workgroup) = sizes.unzip();
        let resources = resources.map(|number| number.map(u64::from));
        let times = [span_ns.0, span_ns.1].map(Some);
        let numbers = [grid, workgroup].into_iter().chain(resources).chain(times);
        self.writer.row((row.id, kernel, row.gpu), numbers, values)
    }

    fn finish(self) -> io::Result<()> {
        self.writer.finish()?.persist(self.path)?;
        Ok(())
    }
}

pub(super) fn write_sysinfo(directory: &Path, fields: &[(String, String)]) -> io::Result<()> {
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(fields.iter().map(|(name, _)| name))?;
    table.write_record(fields.iter().map(|(_, value)| guarded(value).into_owned()))?;
    table.flush()?;
    whole_file::write(&directory.join(SYSINFO), table.get_ref())
}

pub(super) fn write_times(directory: &Path, rows: &[Row<'_>]) -> io::Result<()> {
    write_pass(directory, TIMESTAMPS, &[], rows.iter().map(|row| (row, Vec::new())))
}

/// A row's values may be empty, and each may be NaN, for unknown.
pub(super) fn write_pass<'a>(
    directory: &Path,
    name: &str,
    columns: &[String],
    rows: impl Iterator<Item = (&'a Row<'a>, Vec<f64>)>,
) -> io::Result<()> {
    let mut table = Table::create(directory.join(name), columns)?;
    for (row, mut values) in rows {
        values.resize(columns.len(), f64::NAN);
        table.add(row, &values)?;
    }
    table.finish()
}

/// Puts the first `passes` files side by side in `pmc_perf.csv`, a row at a time, and gives each
/// level of the SQ block its own file too.
pub(super) fn merge(directory: &Path, rows: &[Row<'_>], passes: usize) -> io::Result<()> {
    let open = |pass| Reader::from_path(directory.join(pass_file_name(pass)));
    let mut readers = (0..passes).map(open).collect::<Result<Vec<_>, _>>()?;
    let mut columns = Vec::new();
    for reader in &mut readers {
        columns.extend(reader.headers()?.iter().skip(FIRST_COUNTER).map(String::from));
    }
    let mut levels = Vec::new();
    for (position, column) in columns.iter().enumerate() {
        if let Some(level) = level(column).filter(|level| level.starts_with("SQ_")) {
            let path = directory.join(format!("{level}.csv"));
            levels.push((position, Table::create(path, &[ACCUMULATOR])?));
        }
    }
    let mut merged = Table::create(directory.join(counter_table::FILE_NAME), &columns)?;
    let mut record = StringRecord::new();
    let mut values = Vec::new();
    for row in rows {
        values.clear();
        for (pass, reader) in readers.iter_mut().enumerate() {
            let found = reader.read_record(&mut record)?.then(|| values_of(&record, row.id));
            values.extend(found.flatten().ok_or_else(|| {
                let name = pass_file_name(pass);
                io::Error::other(format!("{name} lacks the counters of dispatch {}", row.id))
            })?);
        }
        merged.add(row, &values)?;
        for (position, table) in &mut levels {
            table.add(row, &[values[*position]])?;
        }
    }
    levels.into_iter().try_for_each(|(_, table)| table.finish())?;
    merged.finish()
}

/// `None` if the row is damaged, or of another dispatch.
fn values_of(record: &StringRecord, id: usize) -> Option<Vec<f64>> {
    let value = |field: &str| if field.is_empty() { Some(f64::NAN) } else { field.parse().ok() };
    (record.get(0)?.parse() == Ok(id))
        .then(|| record.iter().skip(FIRST_COUNTER).map(value).collect())?
}
