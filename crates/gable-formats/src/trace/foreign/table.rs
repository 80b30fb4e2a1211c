//! The rows of a database whose columns differ from release to release.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

use foldhash::HashMap;
use gable_model::ScanError;
use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::builder::Halt;
use crate::sqlite::open_database;
use crate::trace::rocpd::table_names;

pub struct Database {
    connection: Connection,
    pub tables: BTreeSet<String>,
}

pub struct Row<'a> {
    row: &'a rusqlite::Row<'a>,
    columns: &'a HashMap<String, usize>,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self, ScanError> {
        let connection = open_database(path)?;
        let tables = table_names(&connection, "*")?.into_iter().collect();
        Ok(Self { connection, tables })
    }

    /// Visits the rows of a query, unless the file lacks the table that it is about.
    pub fn each(
        &self,
        table: &str,
        query: &str,
        mut visit: impl FnMut(&Row<'_>) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        if !self.tables.contains(table) {
            return Ok(());
        }
        let mut statement = self.connection.prepare(query)?;
        let columns =
            statement.column_names().zip(0..).map(|(name, at)| (name.to_string(), at)).collect();
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            visit(&Row { row, columns: &columns })?;
        }
        Ok(())
    }

    /// What `read` makes of the rows of a small table. Damage ends the list.
    pub fn list<T>(
        &self,
        table: &str,
        query: &str,
        read: impl Fn(&Row<'_>) -> Option<T>,
    ) -> Vec<T> {
        let mut all = Vec::new();
        let _ = self.each(table, query, |row| {
            all.extend(read(row));
            Ok(())
        });
        all
    }
}

impl Row<'_> {
    fn value(&self, column: &str) -> Option<ValueRef<'_>> {
        self.row.get_ref(*self.columns.get(column)?).ok()
    }

    pub fn number<T: TryFrom<i64>>(&self, column: &str) -> Option<T> {
        self.value(column)?.as_i64().ok()?.try_into().ok()
    }

    pub fn text(&self, column: &str) -> Option<Cow<'_, str>> {
        match self.value(column)? {
            ValueRef::Text(bytes) => Some(String::from_utf8_lossy(bytes)),
            ValueRef::Integer(number) => Some(number.to_string().into()),
            ValueRef::Real(number) => Some(number.to_string().into()),
            _ => None,
        }
    }
}
