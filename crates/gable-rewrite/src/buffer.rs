//! Bytes that refer to places whose addresses are not known yet.

use gimli::leb128::write::Leb128;

/// What a 32-bit relative field points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// An address of the file as it was.
    Original(u64),
    /// The copy of the code at an address, if there is one; else the original.
    Moved(u64),
    /// An offset in the caller's data.
    Data(u32),
    /// An offset in this function's new code.
    Code(u32),
    /// An offset in this function's new tables.
    Table(u32),
    /// A place that inserted code has named, until the two copies are joined.
    Label(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    /// The offset of the field.
    pub at: u32,
    /// How far after the field's start the distance is measured from.
    pub from: u8,
    pub target: Target,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Buffer {
    pub bytes: Vec<u8>,
    pub references: Vec<Reference>,
}

impl Buffer {
    pub fn position(&self) -> u32 {
        self.bytes.len() as u32
    }

    pub fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn put_u32(&mut self, value: u32) {
        self.put(&value.to_le_bytes());
    }

    pub fn set_u32(&mut self, at: u32, value: u32) {
        self.bytes[at as usize..][..4].copy_from_slice(&value.to_le_bytes());
    }

    pub fn put_unsigned(&mut self, value: u64) {
        self.put(Leb128::unsigned(value).bytes());
    }

    pub fn put_signed(&mut self, value: i64) {
        self.put(Leb128::signed(value).bytes());
    }

    /// A pointer that is relative to itself, as in unwind tables.
    pub fn put_pointer(&mut self, target: Target) {
        self.references.push(Reference { at: self.position(), from: 0, target });
        self.put_u32(0);
    }

    /// An instruction with a field that is relative to its end.
    pub fn put_relative(&mut self, before: &[u8], target: Target, after: &[u8]) {
        self.put(before);
        let from = 4 + after.len() as u8;
        self.references.push(Reference { at: self.position(), from, target });
        self.put_u32(0);
        self.put(after);
    }

    pub fn append(&mut self, other: &Self) {
        let start = self.position();
        let moved = other.references.iter().map(|old| Reference { at: old.at + start, ..*old });
        self.references.extend(moved);
        self.put(&other.bytes);
    }

    pub fn align(&mut self, alignment: usize, filler: u8) {
        self.bytes.resize(self.bytes.len().next_multiple_of(alignment), filler);
    }
}
