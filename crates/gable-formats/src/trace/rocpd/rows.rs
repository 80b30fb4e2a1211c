//! Inserting many rows with each statement, which is where SQLite's time goes.

use std::rc::Rc;

use rusqlite::types::Assign;
use rusqlite::{Connection, ToSql, params_from_iter};

use super::schema::{quoted, table};

const ROWS_PER_STATEMENT: usize = 64;

/// A value of a column.
#[derive(Clone)]
pub enum Cell {
    Null,
    Integer(i64),
    Real(f64),
    Text(Rc<str>),
}

impl ToSql for Cell {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => place.assign_null(),
            Self::Integer(number) => place.assign_int(*number),
            Self::Real(number) => place.assign_real(*number),
            Self::Text(text) => place.assign_transient_text(text),
        }
    }
}

impl From<u64> for Cell {
    /// SQLite's integers are signed, so an address in the upper half is stored negative.
    fn from(number: u64) -> Self {
        Self::Integer(number as i64)
    }
}

impl From<u32> for Cell {
    fn from(number: u32) -> Self {
        Self::Integer(number.into())
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// An array of [`Cell`]s from values of several types.
macro_rules! cells {
    ($($value:expr),* $(,)?) => { [$($crate::trace::rocpd::rows::Cell::from($value)),*] };
}
pub(super) use cells;

/// The tables of one process.
#[derive(Clone, Copy)]
pub struct TableSet<'a> {
    pub database: &'a Connection,
    pub suffix: &'a str,
    pub pid: u32,
}

impl<'a> TableSet<'a> {
    /// Prepares to insert into the named columns of a table. `nid` and `pid` are filled in, and
    /// `COLUMN=VALUE` gives a column the same value in every row.
    pub fn rows(self, name: &str, columns: &str) -> Rows<'a> {
        let pid = self.pid.to_string();
        let (names, values): (Vec<_>, Vec<_>) = (columns.split_whitespace())
            .map(|column| match column {
                "nid" => (quoted(column), "0"),
                "pid" => (quoted(column), pid.as_str()),
                _ => column
                    .split_once('=')
                    .map_or((quoted(column), "?"), |(name, value)| (quoted(name), value)),
            })
            .unzip();
        Rows {
            database: self.database,
            // Without a rollback to prepare for, SQLite keeps no journal of the statement.
            head: format!(
                "INSERT OR FAIL INTO {} ({}) VALUES ",
                table(name, self.suffix),
                names.join(",")
            ),
            tuple: format!("({})", values.join(",")),
            full_batch: None,
            cells: Vec::new(),
            pending: 0,
        }
    }

    /// Inserts one row now.
    pub fn insert<const N: usize>(
        self,
        name: &str,
        columns: &str,
        row: [Cell; N],
    ) -> rusqlite::Result<()> {
        let rows = self.rows(name, columns);
        self.database.prepare_cached(&rows.sql(1))?.execute(params_from_iter(row)).map(drop)
    }
}

/// Rows on their way into one table.
pub struct Rows<'a> {
    database: &'a Connection,
    head: String,
    tuple: String,
    full_batch: Option<rusqlite::Statement<'a>>,
    cells: Vec<Cell>,
    pending: usize,
}

impl Rows<'_> {
    pub fn push(&mut self, row: impl IntoIterator<Item = Cell>) -> rusqlite::Result<()> {
        self.cells.extend(row);
        self.pending += 1;
        if self.pending == ROWS_PER_STATEMENT {
            let mut statement = match self.full_batch.take() {
                Some(statement) => statement,
                None => self.database.prepare(&self.sql(ROWS_PER_STATEMENT))?,
            };
            statement.execute(params_from_iter(&self.cells))?;
            self.cells.clear();
            self.full_batch = Some(statement);
            self.pending = 0;
        }
        Ok(())
    }

    /// Inserts the rows that are waiting for a full batch.
    pub fn flush(&mut self) -> rusqlite::Result<()> {
        if self.pending > 0 {
            let rows = std::mem::take(&mut self.pending);
            let sql = self.sql(rows);
            self.database.prepare_cached(&sql)?.execute(params_from_iter(self.cells.drain(..)))?;
        }
        Ok(())
    }

    fn sql(&self, rows: usize) -> String {
        self.head.clone() + &vec![self.tuple.as_str(); rows].join(",")
    }
}
