//! Reading a file's unwind and exception tables, and writing those of the copies.

mod encoding;
mod exceptions;
mod frames;
mod moved;
mod write;

pub use exceptions::{CallSite, ExceptionTable};
pub use frames::{Frame, Frames, Row, Unwinding};
pub use moved::{move_entries, search_table};
pub use write::write_entry;
