//! rocprof-compute's analysis database, which users' queries are written against.

use std::path::Path;

use rusqlite::Connection;
use rusqlite::backup::Backup;
use rusqlite::types::ValueRef;
pub use rusqlite::{Error, ToSql};

use crate::sqlite::create_database;

const SCHEMA_VERSION: &str = "1.4.0";
/// Running a statement costs more than adding a row.
const VALUES_AT_ONCE: usize = 128;

/// The views, without `compute_` and `_view`.
pub const VIEWS: [&str; 3] = ["kernel", "kernel_metric", "workload_metric"];

/// A field of a view.
#[derive(Clone, Copy, Debug)]
pub enum Field<'a> {
    /// An unknown value.
    Null,
    /// An id, a count or a time.
    Integer(i64),
    /// A measurement.
    Real(f64),
    /// A name or a description.
    Text(&'a str),
}

/// A database being filled. It lives in a temporary file of SQLite's own.
pub struct AnalysisDatabase(Connection);

impl AnalysisDatabase {
    /// An empty one, which says that this `version` of gable wrote it.
    pub fn new(version: &str) -> Result<Self, Error> {
        let database = Self(Connection::open("")?);
        // Every key comes from this connection, and checking them takes longer than adding the rows.
        database.0.execute_batch("PRAGMA foreign_keys = OFF; PRAGMA journal_mode = OFF")?;
        database.0.execute_batch(concat!("BEGIN;", include_str!("analysis_database.sql")))?;
        let writer = format!("gable {version}");
        database.insert("metadata", &[&writer, &None::<&str>, &SCHEMA_VERSION])?;
        Ok(database)
    }

    /// Adds a row to `compute_<table>`, given all its columns but the key. Returns the key.
    pub fn insert(&self, table: &'static str, fields: &[&dyn ToSql]) -> Result<i64, Error> {
        let sql = format!("INSERT INTO compute_{table} VALUES (NULL{})", ",?".repeat(fields.len()));
        self.0.prepare_cached(&sql)?.insert(fields)
    }

    /// Adds the values of one kernel or workload: each with its metric's key and its name.
    pub fn insert_values(
        &self,
        table: &'static str,
        owner: i64,
        values: &[(i64, &str, Option<f64>)],
    ) -> Result<(), Error> {
        for batch in values.chunks(VALUES_AT_ONCE) {
            let rows = vec!["(NULL,?,?,?,?)"; batch.len()].join(",");
            let sql = format!("INSERT INTO compute_{table} VALUES {rows}");
            let fields = batch.iter().flat_map(|(metric, name, value)| -> [&dyn ToSql; 4] {
                [metric, &owner, name, value]
            });
            self.0.prepare_cached(&sql)?.execute(rusqlite::params_from_iter(fields))?;
        }
        Ok(())
    }

    /// Copies it to a file that is empty or absent.
    pub fn save(self, path: &Path) -> Result<(), Error> {
        self.0.execute_batch("COMMIT")?;
        const ALL_PAGES: i32 = -1;
        Backup::new(&self.0, &mut create_database(path)?)?.step(ALL_PAGES).map(drop)
    }

    /// Visits the header of one of the [`VIEWS`], and then each row.
    pub fn read_view<E: From<Error>>(
        &self,
        view: &'static str,
        mut visit: impl FnMut(&[Field<'_>]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut statement = self.0.prepare(&format!("SELECT * FROM compute_{view}_view"))?;
        let columns = statement.column_count();
        visit(&statement.column_names().map(Field::Text).collect::<Vec<_>>())?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let field = |column| {
                Ok(match row.get_ref(column)? {
                    ValueRef::Integer(number) => Field::Integer(number),
                    ValueRef::Real(number) => Field::Real(number),
                    other => other.as_str().map_or(Field::Null, Field::Text),
                })
            };
            visit(&(0..columns).map(field).collect::<Result<Vec<_>, Error>>()?)?;
        }
        Ok(())
    }
}
