//! Reading a file's unwind and exception tables, and writing those of the copies.

mod exceptions;
mod frames;
mod moved;
mod write;

pub use exceptions::{CallSite, ExceptionTable};
pub use frames::{Frame, Frames, Row, Unwinding};
pub use moved::{move_entries, search_table};
pub use write::write_entry;

/// A pointer of four bytes that is relative to itself.
const RELATIVE: u8 = 0x1b;
/// Marks a pointer to the pointer that is meant.
const INDIRECT: u8 = 0x80;
const OMITTED: u8 = 0xff;

/// How many bytes a pointer of this encoding takes, if always the same.
fn pointer_size(encoding: u8) -> Option<usize> {
    match encoding & 0x0f {
        0x03 | 0x0b => Some(4),
        0x00 | 0x04 | 0x0c => Some(8),
        _ => None,
    }
}

fn is_relative(encoding: u8) -> bool {
    encoding & 0x70 == 0x10
}
