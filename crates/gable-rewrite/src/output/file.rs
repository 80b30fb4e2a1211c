//! The bytes of an ELF file that is being written.

use object::elf::{self, ProgramHeader64, ProgramType};
use object::{LittleEndian as LE, U32, U64};

use crate::link::{PAGE, Placed};

pub type Segment = ProgramHeader64<LE>;

/// A file being written.
pub struct Output {
    pub bytes: Vec<u8>,
    /// What to subtract from the address of something new to get its offset.
    pub shift: u64,
}

impl Output {
    /// Gives the offset at which it put `bytes`.
    pub fn append(&mut self, bytes: &[u8]) -> u64 {
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        self.bytes.extend_from_slice(bytes);
        (self.bytes.len() - bytes.len()) as u64
    }

    pub fn offset(&self, address: u64) -> u64 {
        address.wrapping_sub(self.shift)
    }

    pub fn place(&mut self, placed: &Placed) {
        self.bytes.resize(self.offset(placed.address) as usize, 0);
        self.bytes.extend_from_slice(&placed.bytes);
    }

    pub fn segment(
        &self,
        kind: ProgramType,
        flags: elf::ProgramFlags,
        start: u64,
        end: u64,
    ) -> Segment {
        let number = |value| U64::new(LE, value);
        Segment {
            p_type: U32::new(LE, kind),
            p_flags: U32::new(LE, flags),
            p_offset: number(self.offset(start)),
            p_vaddr: number(start),
            p_paddr: number(start),
            p_filesz: number(end - start),
            p_memsz: number(end - start),
            p_align: number(if kind == elf::PT_LOAD { PAGE } else { 4 }),
        }
    }
}
