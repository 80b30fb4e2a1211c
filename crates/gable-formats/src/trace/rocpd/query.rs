//! SQL on any trace, through the views of rocpd.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gable_model::{ScanError, Warning};
use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;
use serde_json::Value;
use uuid::Uuid;

use super::found_regions;
use super::pool::Pool;
use super::schema::{self, MARKERS, quoted};
use super::shelf::Shelf;
use super::write::add_process;
use crate::sqlite::{create_database, json_value, open_database};
use crate::trace::{Trace, TraceError};
use crate::whole_file::Staged;

/// A view joins every set of one table to every set of another.
const MOST_SETS: usize = 8;
const SAME_PROCESS: &str = "another input holds the same process; name each only once";

/// A trace as a database. The files of the trace are never changed.
pub struct Database {
    connection: Connection,
    /// The rocpd files whose launches have not yet been given their regions.
    without_regions: RefCell<Vec<PathBuf>>,
    /// What was found wrong in traces that had to be converted.
    pub warnings: Vec<Warning>,
}

impl Database {
    /// Opens a lone rocpd file of few processes as it is. Anything else goes into a temporary database, with the
    /// counters of a profile and the quantities of [`Trace::with_quantities`].
    pub fn open(trace: &Trace) -> Result<Self, ScanError> {
        let origins: BTreeSet<_> = trace.databases.iter().collect();
        let mut database = match Vec::from_iter(origins.iter().copied())[..] {
            [Some(path)] if trace.sources.len() <= MOST_SETS => {
                let connection = open_database(path).map_err(|e| TraceError::read(path, e))?;
                let add_markers = format!("CREATE TEMP VIEW markers AS {MARKERS}");
                connection.execute_batch(&add_markers).map_err(|e| TraceError::read(path, e))?;
                Self { connection, without_regions: RefCell::default(), warnings: Vec::new() }
            }
            // With no name, SQLite keeps the database in a file that it removes itself.
            _ => Self::gather(trace, create_database(Path::new(""))?, trace.sources.len() > 1)?,
        };
        database.without_regions = RefCell::new(origins.into_iter().flatten().cloned().collect());
        database.add_functions()?;
        Ok(database)
    }

    /// Writes one database that holds all of a trace, and all the tables of its rocpd files.
    pub fn merge(trace: &Trace, path: &Path, overwrite: bool) -> Result<Vec<Warning>, ScanError> {
        let is_input = |input: &PathBuf| input.canonicalize().ok() == path.canonicalize().ok();
        if trace.databases.iter().flatten().any(is_input) {
            return Err(TraceError::write(path, "it is one of the inputs").into());
        }
        if path.exists() && !overwrite {
            return Err(TraceError::Exists(path.to_owned()).into());
        }
        let file = Staged::create(path.to_owned())?;
        let connection =
            create_database(&file.temporary).map_err(|e| TraceError::write(path, e))?;
        let Self { connection, warnings, .. } = Self::gather(trace, connection, false)?;
        connection.close().map_err(|(_, cause)| TraceError::write(path, cause))?;
        file.finish()?;
        Ok(warnings)
    }

    fn gather(trace: &Trace, connection: Connection, pools: bool) -> Result<Self, ScanError> {
        let mut pool = pools.then(|| Pool::new(&connection));
        let mut shelf = Shelf::default();
        let mut suffixes = BTreeSet::new();
        let mut copied = BTreeSet::new();
        let mut warnings = Vec::new();
        for (place, (source, origin)) in trace.sources.iter().zip(&trace.databases).enumerate() {
            match origin {
                Some(path) if copied.insert(path) => {
                    let copy = |input| {
                        if !schema::suffixes(&input)?.into_iter().all(|it| suffixes.insert(it)) {
                            return Err(SAME_PROCESS.into());
                        }
                        match &mut pool {
                            Some(pool) => pool.add(&input),
                            None => copy_tables(&connection, &input, &mut shelf),
                        }
                    };
                    open_database(path).and_then(copy).map_err(|e| TraceError::read(path, e))?;
                }
                Some(_) => {}
                None => {
                    let ordered = source.ordered()?;
                    let counters = trace.counters_of(place)?;
                    let add = |to: &Connection| {
                        add_process(to, &ordered, counters.as_ref(), Uuid::now_v7(), false)
                    };
                    match &mut pool {
                        Some(pool) => pool.add_written(add)?,
                        None => {
                            add(&connection)?;
                            shelf.put_away(&connection)?;
                        }
                    }
                    warnings.extend(counters.into_iter().flat_map(|counters| counters.warnings));
                    warnings.extend(ordered.process.warnings);
                }
            }
        }
        pool.map_or_else(|| shelf.put_back(&connection), Pool::finish)?;
        // The ranks of a job say the same.
        let mut said = BTreeSet::new();
        warnings.retain(|warning| said.insert(warning.message.clone()));
        schema::create_views(&connection)?;
        Ok(Self { connection, without_regions: RefCell::default(), warnings })
    }

    /// Adds the mathematics that Python's SQLite has, and that scripts for rocpd use.
    fn add_functions(&mut self) -> rusqlite::Result<()> {
        let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
        type Function = fn(f64) -> f64;
        let functions: [(_, Function); 7] = [
            ("sqrt", f64::sqrt),
            ("ln", f64::ln),
            ("log2", f64::log2),
            ("log10", f64::log10),
            ("exp", f64::exp),
            ("floor", f64::floor),
            ("ceil", f64::ceil),
        ];
        for (name, function) in functions {
            self.connection.create_scalar_function(name, 1, flags, move |call| {
                Ok(call.get::<Option<f64>>(0)?.map(function))
            })?;
        }
        self.connection.create_scalar_function("pow", 2, flags, |call| {
            let operands = call.get::<Option<f64>>(0)?.zip(call.get::<Option<f64>>(1)?);
            Ok(operands.map(|(base, exponent)| base.powf(exponent)))
        })
    }

    /// Runs statements whose results are not wanted. Views that they make must be `TEMP`.
    pub fn run_script(&self, sql: &str) -> Result<(), QueryError> {
        self.find_regions_for(sql)?;
        self.connection.execute_batch(sql).map_err(|cause| self.explain(&cause))
    }

    /// Prepares one statement.
    pub fn prepare(&self, sql: &str) -> Result<Query<'_>, QueryError> {
        self.find_regions_for(sql)?;
        let statement = self.connection.prepare(sql).map_err(|cause| self.explain(&cause))?;
        Ok(Query { database: self, statement })
    }

    fn find_regions_for(&self, sql: &str) -> Result<(), QueryError> {
        if !found_regions::are_needed_by(sql) || self.without_regions.borrow().is_empty() {
            return Ok(());
        }
        found_regions::create(&self.connection).map_err(|cause| self.explain(&cause))?;
        for path in self.without_regions.take() {
            let filled = found_regions::fill(&self.connection, &path);
            filled.map_err(|cause| QueryError(TraceError::read(&path, cause).to_string()))?;
        }
        Ok(())
    }

    fn explain(&self, cause: &rusqlite::Error) -> QueryError {
        let cause = cause.to_string();
        let views = "SELECT group_concat(name, ', ') FROM sqlite_master
                     WHERE type = 'view' AND name NOT GLOB 'rocpd_*'";
        let hint = if cause.starts_with("no such table") {
            let views = self.connection.query_row(views, [], |row| row.get::<_, String>(0));
            views.map(|views| format!("; the views are {views}")).unwrap_or_default()
        } else if cause.starts_with("no such column") {
            "; \"PRAGMA table_info(kernels)\" lists the columns of a view".to_owned()
        } else if cause.contains("readonly") {
            "; the trace is not changed, so make views and tables with CREATE TEMP".to_owned()
        } else {
            String::new()
        };
        QueryError(cause + &hint)
    }
}

/// Why SQL could not be run.
#[derive(Debug, thiserror::Error)]
#[error("the query failed: {0}")]
pub struct QueryError(String);

/// A statement that is ready to run.
pub struct Query<'a> {
    database: &'a Database,
    statement: rusqlite::Statement<'a>,
}

impl Query<'_> {
    /// The names of its columns.
    pub fn columns(&self) -> Vec<String> {
        self.statement.column_names().map(Into::into).collect()
    }

    /// Runs it, a row at a time.
    pub fn rows(&mut self) -> impl Iterator<Item = Result<Vec<Value>, QueryError>> {
        let database = self.database;
        let rows = self.statement.raw_query().mapped(|row| {
            Ok((0..).map_while(|column| row.get_ref(column).ok()).map(json_value).collect())
        });
        rows.map(|row| row.map_err(|cause| database.explain(&cause)))
    }
}

/// Copies every table of a rocpd file, with the columns that it has.
fn copy_tables(
    database: &Connection,
    input: &Connection,
    shelf: &mut Shelf,
) -> Result<(), ScanError> {
    let sql = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name GLOB 'rocpd_*'";
    let mut tables = input.prepare(sql)?;
    let tables =
        tables.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?)))?;
    for table in tables {
        let (name, definition) = table?;
        let transaction = database.unchecked_transaction()?;
        database.execute(&definition, [])?;
        let mut select = input.prepare(&format!("SELECT * FROM {}", quoted(&name)))?;
        let places = vec!["?"; select.column_count()].join(",");
        let mut insert =
            database.prepare(&format!("INSERT INTO {} VALUES ({places})", quoted(&name)))?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            insert
                .execute(rusqlite::params_from_iter((0..).map_while(|at| row.get_ref(at).ok())))?;
        }
        transaction.commit()?;
        shelf.put_away(database)?;
    }
    Ok(())
}
