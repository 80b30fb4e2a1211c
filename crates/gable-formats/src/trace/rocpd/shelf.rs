//! Hides finished table sets from SQLite while further ones are made.
//!
//! It reads its whole list of tables for each new one, so a file of many processes would take time
//! by the square of their number. A table's pages stay in place while its row in that list is gone.

use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};

/// SQLite's list, and the counters of its keys. Each with the rows that are of a table set.
const LISTS: [(&str, &str); 2] =
    [("sqlite_master", "tbl_name GLOB 'rocpd_*' AND type <> 'view'"), ("sqlite_sequence", "true")];

#[derive(Default)]
pub struct Shelf([Vec<Vec<Value>>; 2]);

impl Shelf {
    /// Hides the sets that `database` has now. Its views are of no use until [`Self::put_back`].
    pub fn put_away(&mut self, database: &Connection) -> rusqlite::Result<()> {
        editing(database, || {
            for ((list, condition), kept) in LISTS.iter().zip(&mut self.0) {
                if super::schema::column_names(database, list)?.is_empty() {
                    continue;
                }
                let mut select =
                    database.prepare(&format!("SELECT * FROM {list} WHERE {condition}"))?;
                let columns = select.column_count();
                for row in
                    select.query_map([], |row| (0..columns).map(|at| row.get(at)).collect())?
                {
                    kept.push(row?);
                }
                database.execute(&format!("DELETE FROM {list} WHERE {condition}"), [])?;
            }
            Ok(())
        })
    }

    pub fn put_back(self, database: &Connection) -> rusqlite::Result<()> {
        editing(database, || {
            for ((list, _), kept) in LISTS.iter().zip(self.0) {
                for row in kept {
                    let places = vec!["?"; row.len()].join(",");
                    let insert = format!("INSERT INTO {list} VALUES ({places})");
                    database.prepare_cached(&insert)?.execute(params_from_iter(row))?;
                }
            }
            Ok(())
        })
    }
}

fn editing(
    database: &Connection,
    edit: impl FnOnce() -> rusqlite::Result<()>,
) -> rusqlite::Result<()> {
    database.execute_batch("PRAGMA writable_schema = ON; BEGIN")?;
    edit()?;
    database.execute_batch("COMMIT; PRAGMA writable_schema = RESET")
}
