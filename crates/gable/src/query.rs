//! SQL on any recording, through the views of rocpd.

use std::io::Write;
use std::path::Path;

use anyhow::Context;
use gable_formats::trace;
use gable_model::Warning;
use gable_report::rows::{RowFormat, RowWriter};
pub use serde_json::Value;

use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::timeline::Timeline;

/// A timeline as an SQLite database. The files of the recording are never changed.
///
/// ```
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let recording = gable::Recording::open("examples/h100")?;
/// let database = gable::query::Database::open(&recording.timeline()?)?;
/// let table = database.table("SELECT name, sum(duration) FROM kernels GROUP BY name", 100)?;
/// assert_eq!(table.rows.len(), recording.kernels()?.kernels.len());
/// # Ok::<(), gable::Error>(())
/// ```
pub struct Database {
    database: trace::Database,
    warnings: Vec<Warning>,
    progress: Progress,
}

/// The result of a query.
#[derive(Clone, Debug)]
pub struct Table {
    /// The names of its columns.
    pub columns: Vec<String>,
    /// Its first rows.
    pub rows: Vec<Vec<Value>>,
    /// Whether there are more.
    pub is_cut: bool,
}

impl Database {
    /// Loads a timeline, with the counters of its launches.
    pub fn open(timeline: &Timeline) -> Result<Self> {
        let Timeline { trace, progress } = timeline;
        let database = progress.during("Loading", || trace::Database::open(trace));
        let database = database.map_err(Error::from_boxed)?;
        let warnings = [&trace.warnings[..], &database.warnings].concat();
        Ok(Self { database, warnings, progress: progress.clone() })
    }

    /// Writes one database that holds all of a timeline. Gives what was found wrong.
    pub fn save(timeline: &Timeline, path: &Path, overwrite: bool) -> Result<Vec<Warning>> {
        let Timeline { trace, progress } = timeline;
        let merged = progress.during("Merging", || trace::Database::merge(trace, path, overwrite));
        Ok([trace.warnings.clone(), merged.map_err(Error::from_boxed)?].concat())
    }

    /// What was found wrong in the recording.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Runs the statements in a file. Views that they make must be `TEMP`.
    pub fn run_script(&self, path: &Path) -> Result<()> {
        let sql = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        self.database.run_script(&sql).with_context(|| path.display().to_string())
    }

    /// Runs a query, and keeps up to `most_rows` of its rows.
    pub fn table(&self, sql: &str, most_rows: usize) -> Result<Table> {
        let run = || {
            let mut query = self.database.prepare(sql)?;
            let columns = query.columns();
            let rows = query.rows().take(most_rows.saturating_add(1));
            let mut rows = rows.collect::<std::result::Result<Vec<_>, _>>()?;
            let is_cut = rows.len() > most_rows;
            rows.truncate(most_rows);
            Ok(Table { columns, rows, is_cut })
        };
        self.progress.during("Querying", run)
    }

    /// Runs a query, and writes each row as it comes.
    pub fn write_rows(&self, sql: &str, format: RowFormat, out: impl Write) -> Result<()> {
        let mut query = self.database.prepare(sql)?;
        let mut writer = RowWriter::begin(out, format, query.columns())?;
        for row in query.rows() {
            writer.row(&row?)?;
        }
        Ok(writer.finish()?)
    }
}
