//! The `*_stats.csv` files, digit for digit as rocprofv3 writes them.

use std::path::{Path, PathBuf};

use gable_model::timeline::Statistics;

use super::scientific::scientific;
use crate::trace::write::with_prefix;
use crate::trace::{Section, Totals, TraceError};
use crate::whole_file::Staged;
use gable_model::CsvRow;

const BY_DOMAIN: &str = "domain_stats.csv";

fn file_name(section: Section) -> String {
    format!("{}_stats.csv", section.file_stem())
}

/// The names of all the files that [`write_statistics`] can write.
pub fn statistics_names() -> Vec<String> {
    Section::ALL.into_iter().map(file_name).chain([BY_DOMAIN.to_owned()]).collect()
}

pub fn write_statistics(totals: &Totals, prefix: &Path) -> Result<Vec<PathBuf>, TraceError> {
    let sections = totals.sections();
    let mut files = Vec::new();
    for (section, _) in &sections {
        files.push(write_file(with_prefix(prefix, &file_name(*section)), &totals.names(*section))?);
    }
    if !sections.is_empty() {
        let rows: Vec<_> = sections.iter().map(|(section, all)| (section.domain(), *all)).collect();
        files.push(write_file(with_prefix(prefix, BY_DOMAIN), &rows)?);
    }
    Ok(files)
}

fn write_file(
    path: PathBuf,
    rows: &[(impl AsRef<str>, Statistics)],
) -> Result<PathBuf, TraceError> {
    let mut file = Staged::create(path)?;
    let mut line = CsvRow::default();
    line.header("Name,Calls,TotalDurationNs,AverageNs,Percentage,MinNs,MaxNs,StdDev");
    line.emit(|bytes| file.write(bytes))?;
    let whole_ns: f64 = rows.iter().map(|(_, row)| row.total_ns as f64).sum();
    for (name, row) in rows {
        line.text(name.as_ref()).number(row.calls).number(row.total_ns).bare(&real(row.mean_ns()));
        line.bare(&percentage(row.total_ns as f64 / whole_ns.max(1.0) * 100.0));
        line.number(row.min_ns).number(row.max_ns).bare(&real(row.deviation_ns()));
        line.emit(|bytes| file.write(bytes))?;
    }
    Ok(file.finish()?)
}

fn real(value: f64) -> String {
    if value > 0.01 { format!("{value:.6}") } else { scientific(value, 8) }
}

fn percentage(value: f64) -> String {
    match value {
        1.0.. => format!("{value:.2}"),
        _ if value > 0.01 => format!("{value:.4}"),
        _ => scientific(value, 3),
    }
}
