//! The CSV files of a workload, as Omniperf names them. All have the same rows in the same order.

use std::io;
use std::path::Path;

use csv::{ByteRecord, Reader, Writer};
use gable_formats::counter_table;
use tempfile::NamedTempFile;

use super::hardware::level;
use super::run::Launch;

const TIMESTAMPS: &str = "timestamps.csv";
const SYSINFO: &str = "sysinfo.csv";
/// What a level's own file calls its running sum.
const ACCUMULATOR: &str = "SQ_ACCUM_PREV_HIRES";

const LAUNCH_COLUMNS: [&str; 12] = [
    "Dispatch_ID",
    "Kernel_Name",
    "GPU_ID",
    "Grid_Size",
    "Workgroup_Size",
    "LDS_Per_Workgroup",
    "Scratch_Per_Workitem",
    "Arch_VGPR",
    "Accum_VGPR",
    "SGPR",
    "Start_Timestamp",
    "End_Timestamp",
];

/// A launch that the workload holds.
pub(super) struct Row<'a> {
    pub id: usize,
    pub gpu: u32,
    pub launch: &'a Launch,
}

impl Row<'_> {
    fn record(&self) -> ByteRecord {
        let Launch { kernel, sizes, resources, span_ns, .. } = self.launch;
        let (grid, workgroup) = sizes.unzip();
        let numbers = [Some(self.gpu.into()), grid, workgroup].into_iter();
        let numbers = numbers.chain(resources.map(|number| number.map(u64::from)));
        let numbers = numbers.chain([Some(span_ns.0), Some(span_ns.1)]);
        let numbers = numbers.map(|number| number.map(|it| it.to_string()).unwrap_or_default());
        [self.id.to_string(), kernel.to_string()].into_iter().chain(numbers).collect()
    }
}

pub(super) fn pass_name(index: usize) -> String {
    format!("pmc_perf_{index}.csv")
}

/// A file that gets its name only when it is whole, since gable may be killed at any time.
pub(super) fn staged(directory: &Path) -> io::Result<NamedTempFile> {
    let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o666);
    tempfile::Builder::new().permissions(permissions).tempfile_in(directory)
}

fn start(directory: &Path, columns: &[impl AsRef<[u8]>]) -> io::Result<Writer<NamedTempFile>> {
    let mut table = Writer::from_writer(staged(directory)?);
    let launch = LAUNCH_COLUMNS.iter().map(|name| name.as_bytes());
    table.write_record(launch.chain(columns.iter().map(AsRef::as_ref)))?;
    Ok(table)
}

fn finish(table: Writer<NamedTempFile>, path: &Path) -> io::Result<()> {
    table.into_inner().map_err(|error| error.into_error())?.persist(path)?;
    Ok(())
}

pub(super) fn write_sysinfo(directory: &Path, fields: &[(String, String)]) -> io::Result<()> {
    let mut table = Writer::from_writer(staged(directory)?);
    table.write_record(fields.iter().map(|(name, _)| name))?;
    table.write_record(fields.iter().map(|(_, value)| value))?;
    finish(table, &directory.join(SYSINFO))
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
    let mut table = start(directory, columns)?;
    for (row, values) in rows {
        let mut record = row.record();
        for column in 0..columns.len() {
            let value = values.get(column).filter(|value| value.is_finite());
            record.push_field(value.map(f64::to_string).unwrap_or_default().as_bytes());
        }
        table.write_byte_record(&record)?;
    }
    finish(table, &directory.join(name))
}

/// Puts the first `passes` files side by side in `pmc_perf.csv`, a row at a time, and gives each
/// level of the SQ block its own file too.
pub(super) fn merge(directory: &Path, rows: &[Row<'_>], passes: usize) -> io::Result<()> {
    let counters =
        |record: &ByteRecord| ByteRecord::from_iter(record.iter().skip(LAUNCH_COLUMNS.len()));
    let open = |index| Reader::from_path(directory.join(pass_name(index)));
    let mut readers = (0..passes).map(open).collect::<Result<Vec<_>, _>>()?;
    let mut columns = Vec::new();
    for reader in &mut readers {
        columns.extend(reader.headers()?.iter().skip(LAUNCH_COLUMNS.len()).map(String::from));
    }
    let mut levels = Vec::new();
    for (position, column) in columns.iter().enumerate() {
        if let Some(level) = level(column).filter(|level| level.starts_with("SQ_")) {
            let path = directory.join(format!("{level}.csv"));
            levels.push((LAUNCH_COLUMNS.len() + position, path, start(directory, &[ACCUMULATOR])?));
        }
    }
    let (mut merged, mut part) = (start(directory, &columns)?, ByteRecord::new());
    for row in rows {
        let mut record = row.record();
        for (index, reader) in readers.iter_mut().enumerate() {
            if !reader.read_byte_record(&mut part)? || part.get(0) != record.get(0) {
                let name = pass_name(index);
                return Err(io::Error::other(format!("{name} lacks dispatch {}", row.id)));
            }
            record.extend(&counters(&part));
        }
        merged.write_byte_record(&record)?;
        for (position, _, table) in &mut levels {
            table.write_record(
                record.iter().take(LAUNCH_COLUMNS.len()).chain([&record[*position]]),
            )?;
        }
    }
    levels.into_iter().try_for_each(|(_, path, table)| finish(table, &path))?;
    finish(merged, &directory.join(counter_table::FILE_NAME))
}
