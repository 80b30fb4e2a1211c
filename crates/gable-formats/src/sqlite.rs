//! Opening SQLite's files as a cluster needs it: without locks, and even if they are cut short.

use std::ffi::CStr;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Once;

use gable_model::ScanError;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Row, ffi};
use serde_json::Value;

/// What every database begins with.
pub const MAGIC: [u8; 16] = *b"SQLite format 3\0";
/// The tag, in the metadata of a rocpd file, of a process whose counters were exported from a profile.
pub const PROFILE_TAG: &str = "gable_profile";
/// SQLite's name for using files without locking them. A cluster's file system may have no locks,
/// and nobody else knows of a file until it is whole.
const WITHOUT_LOCKS: &CStr = c"unix-none";

/// SQLite counts its memory under one lock, for which threads that read different files would queue.
#[allow(unsafe_code)]
fn stop_counting_memory() {
    static DONE: Once = Once::new();
    // SAFETY: the option takes one integer. Once SQLite is in use, the call is refused.
    DONE.call_once(|| unsafe { _ = ffi::sqlite3_config(ffi::SQLITE_CONFIG_MEMSTATUS, 0) });
}

/// Opens a database that must not change.
pub fn open_database(path: &Path) -> Result<Connection, ScanError> {
    let database = connect(path)?;
    // rusqlite panics at the name of a column that is not UTF-8. Other damage shows when a table is read.
    let has_bad_name = database.prepare("SELECT sql FROM sqlite_schema").is_ok_and(|mut schema| {
        let is_bad = |row: &Row<'_>| {
            Ok(str::from_utf8(row.get_ref(0)?.as_bytes().unwrap_or_default()).is_err())
        };
        schema
            .query_map([], is_bad)
            .is_ok_and(|rows| rows.map_while(Result::ok).any(|is_bad| is_bad))
    });
    if has_bad_name {
        return Err(
            "the description of its tables is damaged; copy or export the file again".into()
        );
    }
    Ok(database)
}

fn connect(path: &Path) -> Result<Connection, ScanError> {
    stop_counting_memory();
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let Some(whole_bytes) = whole_pages_if_cut(path) else {
        let vfs = if has_log(path) { c"unix" } else { WITHOUT_LOCKS };
        return Ok(Connection::open_with_flags_and_vfs(path, flags, vfs)?);
    };
    // SQLite would fill a cut page with zeros and read rows from it, so it gets a copy without.
    let mut copy = tempfile::NamedTempFile::new()?;
    std::io::copy(&mut File::open(path)?.take(whole_bytes), copy.as_file_mut())?;
    let database = Connection::open_with_flags(copy.path(), flags)?;
    // Without this it refuses all of a file that is shorter than its header says.
    database.pragma_update(None, "writable_schema", true)?;
    Ok(database)
}

/// Whether a database keeps a write-ahead log, which cannot be read without locks.
fn has_log(path: &Path) -> bool {
    let mut header = [0; 19];
    File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok() && header[18] == 2
}

/// Whether a database is shorter than its header says.
pub fn is_cut(path: &Path) -> bool {
    whole_pages_if_cut(path).is_some()
}

/// How many bytes of a cut database are whole pages.
fn whole_pages_if_cut(path: &Path) -> Option<u64> {
    let mut file = File::open(path).ok()?;
    let mut header = [0; 32];
    file.read_exact(&mut header).ok()?;
    // The largest page size, 65,536, is written as 1.
    let page_bytes = u64::from(header[16]) << 8 | u64::from(header[17]) << 16;
    let pages = u32::from_be_bytes([header[28], header[29], header[30], header[31]]);
    let whole_pages = file.metadata().ok()?.len().checked_div(page_bytes)?;
    (whole_pages < pages.into()).then_some(whole_pages * page_bytes)
}

/// Opens a new database for writing. It has no journal: a failure discards the whole file.
pub fn create_database(path: &Path) -> rusqlite::Result<Connection> {
    let database = Connection::open_with_flags_and_vfs(path, OpenFlags::default(), WITHOUT_LOCKS)?;
    database.execute_batch(
        "PRAGMA page_size = 8192; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
         PRAGMA foreign_keys = OFF; PRAGMA locking_mode = EXCLUSIVE",
    )?;
    Ok(database)
}

/// A value of SQLite as one of JSON. Binary data becomes hexadecimal text.
pub fn json_value(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => {
            bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into()
        }
    }
}
