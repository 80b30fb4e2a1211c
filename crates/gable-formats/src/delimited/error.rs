//! Why a table cannot be read, and the limits of one that can.

use std::io;
use std::path::PathBuf;

/// The most columns in a table.
pub const MAX_COLUMNS: usize = 65_536;
/// The most bytes in a row, and so in a field.
pub const MAX_ROW_BYTES: usize = 4 << 20;

/// Why a table cannot be read at all.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub problem: Problem,
}

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    /// It cannot be read or unpacked.
    #[error("{0}")]
    Io(io::Error),
    /// It holds no text.
    #[error("the file is empty: line 1 should be its header")]
    Empty,
    /// None of its first rows names the column, given here, that marks its header.
    #[error("line 1 is not a header with a {0} column; is this the right file?")]
    NoHeader(String),
    /// It has more than [`MAX_COLUMNS`].
    #[error("the header has more than {MAX_COLUMNS} columns, which is the limit")]
    TooManyColumns,
    /// The row that starts on this line is over [`MAX_ROW_BYTES`].
    #[error("line {0} is longer than {limit} MiB, the limit for a row or field", limit = MAX_ROW_BYTES >> 20)]
    RowTooLong(u64),
}
