//! The layout of a stream's file.
//!
//! ```text
//! | header | buffer: the records from `spilled` to `written` | the records before `spilled` |
//! ```
//!
//! The header and the buffer are mapped by the writer. Each record is framed by its kind and its
//! size, both `u16`; a size of [`LONG`] means that the real size follows as a `u32`.

pub const MAGIC: [u8; 8] = *b"GABLESTR";
pub const EXTENSION: &str = "stream";

// Offsets of the counters that follow the magic, the version and the process image.
pub const SPILLED: usize = 24;
pub const WRITTEN: usize = 32;
pub const LOST: usize = 40;

pub const HEADER_SIZE: usize = 64;
pub const MAPPED_SIZE: usize = 128 << 10;
pub const BUFFER_SIZE: usize = MAPPED_SIZE - HEADER_SIZE;

pub const LONG: u16 = u16::MAX;
/// Larger records are counted as lost.
pub const MAX_RECORD_SIZE: usize = 256 << 20;

/// One program in one process. `fork` and `exec` each begin a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProcessImage {
    /// When it first recorded.
    pub start_ns: u64,
    /// Its process id.
    pub pid: u32,
}
