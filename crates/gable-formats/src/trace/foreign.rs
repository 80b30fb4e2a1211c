//! The timelines of other profilers.

mod builder;
mod chrome;
mod nsight;
mod perfetto;
mod pytorch;
mod rpd;
mod source;
mod table;
mod xplane;

use std::path::Path;

use super::TraceError;
pub(super) use chrome::open as open_chrome;
pub(super) use source::Foreign;

/// A database of Nsight Systems or of RPD; `None` for any other.
pub fn open_database(path: &Path) -> Result<Option<Vec<Foreign>>, TraceError> {
    let Ok(database) = table::Database::open(path) else { return Ok(None) };
    if nsight::is_export(&database) {
        nsight::open(path, &database, None).map(Some)
    } else if rpd::is_rpd(&database) {
        rpd::open(path, &database).map(Some)
    } else {
        Ok(None)
    }
}

/// A file that is no text and no database, by its first bytes; `None` for any other.
pub fn open_binary(path: &Path, start: &[u8]) -> Result<Option<Vec<Foreign>>, TraceError> {
    if nsight::is_report(path, start) {
        nsight::open_report(path).map(Some)
    } else if xplane::is_xplane(start) {
        xplane::open(path).map(Some)
    } else if perfetto::is_perfetto(start) {
        perfetto::open(path).map(Some)
    } else {
        Ok(None)
    }
}

#[cfg(test)]
mod tests;
