//! The regions of the launches in rocpd files that another tool, or an earlier gable, wrote.
//!
//! Finding them means reading all of a file, so it waits until a statement names `launches`.

use std::path::Path;

use gable_model::ScanError;
use gable_model::timeline::{Activity, Source};
use rusqlite::{Connection, params};

use super::read::RocpdSource;
use super::schema::{HAS_REGIONS, launches, table};
use crate::sqlite::open_database;
use crate::trace::launch_regions::LaunchRegions;

/// Whether SQL may use the view.
pub fn are_needed_by(sql: &str) -> bool {
    let mut words = sql.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.any(|word| word.eq_ignore_ascii_case("launches"))
}

/// Makes the empty table, and a view that hides any `launches` of the file itself.
pub fn create(database: &Connection) -> rusqlite::Result<()> {
    database.execute_batch(&format!(
        "CREATE TEMP TABLE found_regions (guid TEXT, pid INTEGER, dispatch_id INTEGER, region TEXT,
             region_path TEXT, PRIMARY KEY (guid, pid, dispatch_id)) WITHOUT ROWID;
         CREATE TEMP VIEW launches AS {}",
        launches(true)
    ))
}

/// Adds those of the file at `path`, whose tables `database` has.
pub fn fill(database: &Connection, path: &Path) -> Result<(), ScanError> {
    let transaction = database.unchecked_transaction()?;
    let mut insert =
        database.prepare("INSERT OR IGNORE INTO temp.found_regions VALUES (?, ?, ?, ?, ?)")?;
    let file = open_database(path)?;
    for source in RocpdSource::open(path)? {
        let tagged = format!("SELECT 1 FROM {} WHERE tag = ?1", table("metadata", source.suffix()));
        if file.prepare(&tagged).and_then(|mut sql| sql.exists([HAS_REGIONS])).unwrap_or(false) {
            continue;
        }
        let guid = format!("SELECT guid FROM {}", table("info_process", source.suffix()));
        let guid: String = file.query_row(&guid, [], |row| row.get(0))?;
        let pid = source.identity().pid;
        let trace = source.ordered()?;
        let mut regions = LaunchRegions::new(&trace.process);
        trace.try_for_each(|event| {
            if let Activity::Kernel(kernel) = &event.activity
                && let Some(found) = regions.of(kernel)
            {
                let dispatch = kernel.dispatch.cast_signed();
                insert.execute(params![guid, pid, dispatch, found.innermost, found.path])?;
            }
            Ok(())
        })?;
    }
    Ok(transaction.commit()?)
}
