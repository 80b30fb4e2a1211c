//! A copy that is being written, and appending to it.

use std::collections::BTreeMap;

use foldhash::HashMap;
use iced_x86::Instruction;

use super::snippet::Snippet;
use crate::buffer::{Buffer, Target};
use crate::graph::{BlockId, Graph};

pub const JUMP: &[u8] = &[0xe9];

/// A place where code can be inserted. Places that coincide run in the order given here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    /// Where the function is called. Its own jumps to its first block do not pass here.
    Entry,
    /// On the way from the first block to the second, other than by an exception.
    Edge(BlockId, BlockId),
    /// Where an exception lands in this block.
    Landing(BlockId),
    /// At the start of a block, however it is reached.
    Block(BlockId),
    /// Before the instruction that has this place in its block.
    Instruction(BlockId, usize),
    /// Where the block leaves the function, by a return or a jump. Everything is live here.
    Exit(BlockId),
}

/// A table that the jumps of one part share, if the same code runs on their edges.
pub struct JumpTable {
    pub edges: BTreeMap<BlockId, Snippet>,
    /// Its offset among the function's tables. It has an entry for each address of the spans.
    pub table: u32,
}

/// From `offset` on, the new code stands for the instruction at `origin`.
#[derive(Clone, Copy)]
pub struct Mark {
    pub offset: u32,
    pub origin: u64,
    /// What inserted code has on the stack.
    pub pushed: i32,
}

#[derive(Clone, Copy)]
pub enum Destination {
    Block(BlockId),
    Outside(u64),
}

/// Code that runs only if a branch is taken, and so stands after the rest of its part.
pub struct Detour {
    /// The offset of the branch's displacement.
    pub field: u32,
    pub origin: u64,
    pub code: Snippet,
    pub to: Destination,
}

pub struct Relocator<'g, 'a> {
    pub graph: &'g Graph<'a>,
    pub insert: &'g mut dyn FnMut(Site, &mut Snippet),
    pub code: Buffer,
    pub tables: Buffer,
    pub marks: Vec<Mark>,
    /// The offset of each block that has been written.
    pub starts: Vec<u32>,
    /// The displacements that wait for a later block.
    pub forward: Vec<(u32, BlockId)>,
    pub detours: Vec<Detour>,
    pub jump_tables: Vec<JumpTable>,
    /// Where the current part's exceptions land, by the old address.
    pub landings: HashMap<u64, u32>,
    pub labels: HashMap<u32, u32>,
}

impl Relocator<'_, '_> {
    pub fn transfer(&mut self, opcode: &[u8], to: Destination) {
        match to {
            Destination::Outside(target) => {
                self.code.put_relative(opcode, Target::Moved(target), &[])
            }
            Destination::Block(block) => {
                let back = self.starts.get(block).map(|&start| self.code.position() + 2 - start);
                match (opcode, back) {
                    ([0x0f, long], Some(back @ ..=128)) => {
                        self.code.put(&[long - 0x10, (back as u8).wrapping_neg()])
                    }
                    _ => {
                        let field = self.put_open(opcode);
                        self.forward.push((field, block));
                    }
                }
            }
        }
    }

    /// Writes a jump whose displacement is to be filled in, and gives the offset of that.
    pub fn put_open(&mut self, opcode: &[u8]) -> u32 {
        self.code.put(opcode);
        self.code.put_u32(0);
        self.code.position() - 4
    }

    pub fn point(&mut self, field: u32, offset: u32) {
        self.code.set_u32(field, offset.wrapping_sub(field + 4));
    }

    pub fn copy(&mut self, instruction: &Instruction) {
        let image = &self.graph.file.image;
        let addresses = instruction.ip()..instruction.next_ip();
        let bytes = image.bytes(addresses.clone());
        if !instruction.is_ip_rel_memory_operand() {
            return self.code.put(bytes);
        }
        let mut decoder = image.decoder(addresses);
        let decoded = decoder.decode();
        let field = decoder.get_constant_offsets(&decoded).displacement_offset();
        let target = Target::Original(instruction.ip_rel_memory_address());
        self.code.put_relative(&bytes[..field], target, &bytes[field + 4..]);
    }

    pub fn snippet(&mut self, site: Site) -> Snippet {
        let mut code = Snippet::default();
        (self.insert)(site, &mut code);
        assert_eq!(code.pushed(), 0, "inserted code leaves the stack as it was");
        code
    }

    pub fn write_site(&mut self, site: Site, origin: u64) {
        let code = self.snippet(site);
        self.write(&code, origin);
    }

    pub fn write(&mut self, snippet: &Snippet, origin: u64) {
        self.mark(origin, 0);
        let start = self.code.position();
        let marks =
            snippet.stack.iter().map(|&(at, pushed)| Mark { offset: start + at, origin, pushed });
        self.marks.extend(marks);
        self.labels.extend(snippet.labels.iter().map(|&(label, at)| (label, start + at)));
        self.code.append(&snippet.code);
    }

    pub fn mark(&mut self, origin: u64, pushed: i32) {
        self.marks.push(Mark { offset: self.code.position(), origin, pushed });
    }

    /// Pads to 16 bytes with as few instructions as can be.
    pub fn align(&mut self) {
        const NOPS: [&[u8]; 9] = [
            &[],
            &[0x90],
            &[0x66, 0x90],
            &[0x0f, 0x1f, 0],
            &[0x0f, 0x1f, 0x40, 0],
            &[0x0f, 0x1f, 0x44, 0, 0],
            &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
            &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
            &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
        ];
        let size = (self.code.position().wrapping_neg() % 16) as usize;
        self.code.put(NOPS[size.min(8)]);
        self.code.put(NOPS[size.saturating_sub(8)]);
    }
}
