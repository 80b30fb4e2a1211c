//! The table sets of many processes as one, whose rows their `guid` tells apart.
//!
//! With a set for each, making the tables and planning a query both take time by the square of
//! their number.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gable_model::ScanError;
use rusqlite::{Connection, params_from_iter};

use super::schema::{self, quoted};
use crate::sqlite::create_database;

const SUFFIX: &str = "_all";

pub struct Pool<'a> {
    database: &'a Connection,
    /// The columns of each of its tables.
    tables: BTreeMap<String, BTreeSet<String>>,
}

impl<'a> Pool<'a> {
    pub fn new(database: &'a Connection) -> Self {
        Self { database, tables: BTreeMap::new() }
    }

    /// Adds the sets that `write` puts into an empty database.
    pub fn add_written(
        &mut self,
        write: impl FnOnce(&Connection) -> Result<(), ScanError>,
    ) -> Result<(), ScanError> {
        let scratch = create_database(Path::new(""))?;
        write(&scratch)?;
        self.add(&scratch)
    }

    /// Adds every set of `input`.
    pub fn add(&mut self, input: &Connection) -> Result<(), ScanError> {
        let suffixes = BTreeSet::from_iter(schema::suffixes(input)?);
        let transaction = self.database.unchecked_transaction()?;
        for name in schema::table_names(input, "rocpd_*")? {
            let mut cuts = name.match_indices('_').map(|(at, _)| name.split_at(at));
            let kind =
                cuts.find(|(_, suffix)| suffixes.contains(*suffix)).map_or(&*name, |it| it.0);
            self.copy(input, &name, &format!("{kind}{SUFFIX}"))?;
        }
        Ok(transaction.commit()?)
    }

    fn copy(&mut self, input: &Connection, from: &str, to: &str) -> rusqlite::Result<()> {
        let mut select = input.prepare(&format!("SELECT * FROM {}", quoted(from)))?;
        let columns = Vec::from_iter(select.column_names().map(quoted));
        let known = self.tables.entry(quoted(to)).or_default();
        // Files of different versions may be mixed.
        if !columns.iter().all(|column| known.contains(column)) {
            let mut types = input.prepare("SELECT name, type FROM pragma_table_info(?1)")?;
            for column in types.query_map([from], |row| <(String, String)>::try_from(row))? {
                let (name, declared_type) = column?;
                let default = if name.starts_with("graph_") { " DEFAULT 0" } else { "" };
                let definition = format!("{} {}{default}", quoted(&name), quoted(&declared_type));
                let change = match known.is_empty() {
                    true => format!("CREATE TABLE {} ({definition})", quoted(to)),
                    false => format!("ALTER TABLE {} ADD {definition}", quoted(to)),
                };
                if known.insert(quoted(&name)) {
                    self.database.execute(&change, [])?;
                }
            }
        }
        let places = vec!["?"; columns.len()].join(",");
        let insert =
            format!("INSERT INTO {} ({}) VALUES ({places})", quoted(to), columns.join(","));
        self.database.set_prepared_statement_cache_capacity(2 * self.tables.len());
        let mut insert = self.database.prepare_cached(&insert)?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            insert.execute(params_from_iter((0..).map_while(|at| row.get_ref(at).ok())))?;
        }
        Ok(())
    }

    /// Makes the indexes that the views' joins need.
    pub fn finish(self) -> rusqlite::Result<()> {
        let is_keyed =
            |columns: &BTreeSet<_>| ["id", "guid"].iter().all(|it| columns.contains(&quoted(it)));
        let keyed = self.tables.iter().filter(|(_, columns)| is_keyed(columns));
        for (number, (table, _)) in keyed.enumerate() {
            self.database
                .execute(&format!("CREATE UNIQUE INDEX key_{number} ON {table} (guid, id)"), [])?;
        }
        Ok(())
    }
}
