//! The encodings of pointers in unwind tables.

use gimli::{EndianSlice, LittleEndian};

pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// A pointer of four bytes that is relative to itself.
pub const RELATIVE: u8 = 0x1b;
/// Marks a pointer to the pointer that is meant.
pub const INDIRECT: u8 = 0x80;
pub const OMITTED: u8 = 0xff;

/// How many bytes a pointer of this encoding takes, if always the same.
pub fn pointer_size(encoding: u8) -> Option<usize> {
    match encoding & 0x0f {
        0x03 | 0x0b => Some(4),
        0x00 | 0x04 | 0x0c => Some(8),
        _ => None,
    }
}

pub fn is_relative(encoding: u8) -> bool {
    encoding & 0x70 == 0x10
}
