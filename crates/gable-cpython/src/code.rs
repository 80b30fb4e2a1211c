//! The names and the lines of a function.

use crate::layout::{self, Layout, LineTable};
use crate::lines;
use crate::memory::Memory;

/// Longer ones are taken for memory that has been used again.
const MOST_CHARACTERS: u64 = 4096;
const MOST_TABLE_BYTES: u64 = 16 << 20;

/// What tells one [`Code`] from another. Its address does not, as freed memory is soon used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeKey {
    file: u64,
    name: u64,
    lines: u64,
    first_line: i32,
}

/// A function, a class's body or a module's.
pub struct Code {
    /// Its name, without that of its class.
    pub name: String,
    /// Its source file, as Python has it.
    pub file: String,
    /// The line on which it begins.
    pub first_line: u32,
    table: Vec<u8>,
    table_kind: LineTable,
}

impl CodeKey {
    pub(crate) fn read(layout: &Layout, memory: &impl Memory, code: u64) -> Option<Self> {
        Some(Self {
            file: memory.word(code, layout.file)?,
            name: memory.word(code, layout.name)?,
            lines: memory.word(code, layout.lines)?,
            first_line: memory.int(code, layout.first_line)?,
        })
    }
}

impl Code {
    pub(crate) fn read(layout: &Layout, memory: &impl Memory, key: CodeKey) -> Option<Self> {
        let length = memory.word(key.lines, layout::LENGTH).filter(|&it| it <= MOST_TABLE_BYTES)?;
        Some(Self {
            name: string(layout, memory, key.name)?,
            file: string(layout, memory, key.file)?,
            first_line: key.first_line.try_into().ok()?,
            table: bytes(memory, key.lines.checked_add(layout::BYTES_DATA)?, length)?,
            table_kind: layout.line_table,
        })
    }

    /// That of the instruction at a [frame's offset](crate::Frame::offset). One that the compiler
    /// added has the function's first.
    pub fn line(&self, offset: u64) -> u32 {
        let step = lines::after_first(self.table_kind, &self.table, offset).unwrap_or(0);
        (i64::from(self.first_line) + step).try_into().unwrap_or(self.first_line)
    }
}

fn bytes(memory: &impl Memory, address: u64, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    memory.read(address, &mut bytes)?;
    Some(bytes)
}

fn string(layout: &Layout, memory: &impl Memory, object: u64) -> Option<String> {
    let length = memory.word(object, layout::LENGTH).filter(|&it| it <= MOST_CHARACTERS)?;
    let [state] = memory.field(object, layout::STRING_STATE)?;
    let width = Some(state >> 2 & 7).filter(|width| [1, 2, 4].contains(width))?;
    let is_compact = state & 1 << 5 != 0;
    let is_ascii = state & 1 << 6 != 0;
    if !is_compact {
        // An instance of a class that derives from `str`.
        return Some("?".to_owned());
    }
    let start = object.checked_add(layout.characters[usize::from(!is_ascii)])?;
    let bytes = bytes(memory, start, length * u64::from(width))?;
    let character = |bytes: &[u8]| {
        let number = bytes.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte));
        char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    Some(bytes.chunks(width.into()).map(character).collect())
}
