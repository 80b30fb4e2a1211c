//! Copying one function, with other code woven in.

mod dispatch;
mod snippet;
mod tables;
mod twin;

use std::ops::Range;

use foldhash::HashMap;
use iced_x86::{Code, Instruction, Mnemonic};

use crate::buffer::{Buffer, Target};
use crate::survey::LOADER;
use crate::{BlockId, Ending, Graph, Skip};
use dispatch::Dispatch;
pub use snippet::Snippet;

const JUMP: &[u8] = &[0xe9];
pub(crate) const ALIGNMENT: usize = 32;
pub(crate) const TRAP: u8 = 0xcc;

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

/// The copy of a function, not yet given an address.
pub struct Relocated {
    pub(crate) address: u64,
    pub(crate) code: Buffer,
    pub(crate) tables: Buffer,
    pub(crate) frames: Buffer,
    /// The offsets of each unwind entry's code, and of the entry.
    pub(crate) frame_index: Vec<(u32, u32)>,
    /// The old addresses at which other code enters it, and their offsets in the new code.
    pub(crate) entries: Vec<(u64, u32)>,
    /// Sorted: the old addresses that control may come to, if the original ever runs.
    pub(crate) arrivals: Vec<u64>,
    /// Whether nothing is known that could lead into the original, other than its entry.
    pub(crate) is_closed: bool,
    /// The offset of each label.
    labels: HashMap<u32, u32>,
}

/// From `offset` on, the new code stands for the instruction at `origin`.
#[derive(Clone, Copy)]
struct Mark {
    offset: u32,
    origin: u64,
    /// What inserted code has on the stack.
    pushed: i32,
}

#[derive(Clone, Copy)]
enum Destination {
    Block(BlockId),
    Outside(u64),
}

/// Code that runs only if a branch is taken, and so stands after the rest of its part.
struct Detour {
    /// The offset of the branch's displacement.
    field: u32,
    origin: u64,
    code: Snippet,
    to: Destination,
}

struct Relocator<'g, 'a> {
    graph: &'g Graph<'a>,
    insert: &'g mut dyn FnMut(Site, &mut Snippet),
    code: Buffer,
    tables: Buffer,
    marks: Vec<Mark>,
    /// The offset of each block that has been written.
    starts: Vec<u32>,
    /// The displacements that wait for a later block.
    forward: Vec<(u32, BlockId)>,
    detours: Vec<Detour>,
    dispatches: Vec<Dispatch>,
    /// Where the current part's exceptions land, by the old address.
    landings: HashMap<u64, u32>,
    labels: HashMap<u32, u32>,
}

/// Copies a function. `insert` is asked for the code of each site, and may leave it empty.
pub fn relocate(
    graph: &Graph<'_>,
    mut insert: impl FnMut(Site, &mut Snippet),
) -> Result<Relocated, Skip> {
    let (code, tables, marks, starts, forward, detours, dispatches, landings) = Default::default();
    let insert = &mut insert;
    let mut copy = Relocator {
        graph,
        insert,
        code,
        tables,
        marks,
        starts,
        forward,
        detours,
        dispatches,
        landings,
        labels: HashMap::default(),
    };
    let function = graph.function;
    let mut frames = Buffer::default();
    let mut frame_index = Vec::new();
    let is_loop_head = loop_heads(graph);
    for part in 0..function.parts.len() {
        let code = copy.write_part(part, &is_loop_head);
        if let Some(entry) = copy.write_unwinding(part, code.clone(), &mut frames)? {
            frame_index.push((code.start, entry));
        }
    }
    for (field, block) in std::mem::take(&mut copy.forward) {
        copy.point(field, copy.starts[block]);
    }
    let side_entries = function.side_entries.iter();
    let side_entries = side_entries.filter_map(|&at| Some((at, copy.starts[graph.block_at(at)?])));
    Ok(Relocated {
        address: function.address,
        entries: side_entries.chain([(function.address, 0)]).collect(),
        arrivals: graph.arrivals.clone(),
        is_closed: function.side_entries.is_empty() && graph.indirect_targets.is_empty(),
        code: copy.code,
        tables: copy.tables,
        frames,
        frame_index,
        labels: copy.labels,
    })
}

/// Which blocks the compiler has aligned for a jump backwards.
fn loop_heads(graph: &Graph<'_>) -> Vec<bool> {
    let mut heads = vec![false; graph.blocks().len()];
    for (from, block) in graph.blocks().iter().enumerate() {
        for &to in block.successors.iter().filter(|&&to| to <= from && to != 0) {
            heads[to] |= matches!(block.ending, Ending::Branch(_))
                && graph.blocks()[to].addresses.start.is_multiple_of(16);
        }
    }
    heads
}

impl Relocator<'_, '_> {
    fn write_part(&mut self, part: usize, is_loop_head: &[bool]) -> Range<u32> {
        let graph = self.graph;
        let start = self.code.position();
        self.marks.clear();
        self.mark(graph.function.parts[part].addresses.start, 0);
        if part == 0 {
            self.write_site(Site::Entry, graph.function.address);
        }
        while let Some(block) = graph.blocks().get(self.starts.len()).filter(|at| at.part == part) {
            let id = self.starts.len();
            self.mark(block.addresses.start, 0);
            if is_loop_head[id] {
                self.align();
            }
            self.starts.push(self.code.position());
            self.write_block(id);
        }
        for Detour { field, origin, code, to } in std::mem::take(&mut self.detours) {
            self.point(field, self.code.position());
            self.write(&code, origin);
            self.transfer(JUMP, to);
        }
        self.write_dispatch_tables();
        self.write_landings(part);
        start..self.code.position()
    }

    fn write_block(&mut self, id: BlockId) {
        let graph = self.graph;
        let block = &self.graph.blocks()[id];
        self.write_site(Site::Block(id), block.addresses.start);
        let instructions = graph.instructions(id);
        let last = graph.last(id);
        for (index, instruction) in instructions.iter().enumerate() {
            self.write_site(Site::Instruction(id, index), instruction.ip());
            let is_transfer = index + 1 == instructions.len()
                && !matches!(block.ending, Ending::Next | Ending::Stop);
            if !is_transfer && instruction.mnemonic() != Mnemonic::Nop {
                self.copy(instruction);
            }
        }
        match block.ending {
            Ending::Next | Ending::Stop => {}
            Ending::Call
                if let Some(own_return) = graph.file.own_return
                    && graph.import(id).is_some_and(|name| LOADER.contains(&name)) =>
            {
                self.call_from(own_return, last);
            }
            Ending::Call if last.is_call_near() => {
                self.transfer(&[0xe8], Destination::Outside(last.near_branch_target()));
            }
            Ending::Call => self.copy(last),
            Ending::Branch(target) => self.write_branch(id, target),
            Ending::Jump(target) => return self.go_on(id, target),
            Ending::Indirect | Ending::Return => {
                if block.ending == Ending::Indirect {
                    self.write_dispatch(id);
                }
                self.write_site(Site::Exit(id), last.ip());
                return self.copy(last);
            }
        }
        // Even after a call that is thought not to return.
        self.go_on(id, block.addresses.end);
    }

    /// The loader takes the library to search from by the return address, and knows no add-on. So
    /// the call returns to a `ret` of the original, and that one to the copy.
    fn call_from(&mut self, own_return: u64, call: &Instruction) {
        // Imports take nothing in r11, and these take nothing on the stack.
        const LEA_R11: &[u8] = &[0x4c, 0x8d, 0x1d];
        let mut code = Snippet::default();
        code.grow_stack(8);
        code.bytes(&[0xe8, 2, 0, 0, 0, 0xeb, 0]); // call past the jump that skips what follows
        let start = code.size();
        code.stack_grew(8);
        code.code.put_relative(LEA_R11, Target::Original(own_return), &[]);
        code.push(iced_x86::Register::R11);
        let (jump, target) = match call.is_call_near() {
            true => (JUMP, call.near_branch_target()),
            false => (&[0xff, 0x25][..], call.ip_rel_memory_address()),
        };
        code.code.put_relative(jump, Target::Original(target), &[]);
        code.code.bytes[start - 1] = (code.size() - start) as u8;
        code.stack_grew(-16);
        code.grow_stack(-8);
        self.write(&code, call.ip());
    }

    /// The way from a block to an address: its code, what that code stands for, and its end.
    fn way(&mut self, from: BlockId, target: u64) -> (Snippet, u64, Destination) {
        let origin = self.graph.last(from).ip();
        match (self.graph.block_at(target), self.graph.blocks()[from].ending) {
            (Some(to), _) => (self.snippet(Site::Edge(from, to)), target, Destination::Block(to)),
            (None, Ending::Call | Ending::Stop) => {
                (Snippet::default(), origin, Destination::Outside(target))
            }
            (None, _) => (self.snippet(Site::Exit(from)), origin, Destination::Outside(target)),
        }
    }

    fn go_on(&mut self, from: BlockId, target: u64) {
        let (code, origin, to) = self.way(from, target);
        let blocks = self.graph.blocks();
        self.write(&code, origin);
        if !matches!(to, Destination::Block(to) if to == from + 1 && blocks[to].part == blocks[from].part)
        {
            self.transfer(JUMP, to);
        }
    }

    fn write_branch(&mut self, from: BlockId, target: u64) {
        let branch = self.graph.last(from);
        let (code, origin, to) = self.way(from, target);
        let bytes = self.graph.file.image.bytes(branch.ip()..branch.next_ip());
        let opcode = if branch.is_jcc_short() {
            vec![0x0f, bytes[bytes.len() - 2] + 0x10]
        } else if branch.is_jcc_near() || branch.code() == Code::Xbegin_rel32 {
            bytes[bytes.len() - 6..][..2].to_vec()
        } else {
            // `loop` and `jrcxz` have no long form: they skip a jump that skips the long one.
            [&bytes[..bytes.len() - 1], &[2, 0xeb, 5], JUMP].concat()
        };
        if code.size() == 0 {
            return self.transfer(&opcode, to);
        }
        let field = self.put_open(&opcode);
        self.detours.push(Detour { field, origin, code, to });
    }

    fn transfer(&mut self, opcode: &[u8], to: Destination) {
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
    fn put_open(&mut self, opcode: &[u8]) -> u32 {
        self.code.put(opcode);
        self.code.put_u32(0);
        self.code.position() - 4
    }

    fn point(&mut self, field: u32, offset: u32) {
        self.code.set_u32(field, offset.wrapping_sub(field + 4));
    }

    fn copy(&mut self, instruction: &Instruction) {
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

    fn snippet(&mut self, site: Site) -> Snippet {
        let mut code = Snippet::default();
        (self.insert)(site, &mut code);
        assert_eq!(code.pushed(), 0, "inserted code leaves the stack as it was");
        code
    }

    fn write_site(&mut self, site: Site, origin: u64) {
        let code = self.snippet(site);
        self.write(&code, origin);
    }

    fn write(&mut self, snippet: &Snippet, origin: u64) {
        self.mark(origin, 0);
        let start = self.code.position();
        let marks =
            snippet.stack.iter().map(|&(at, pushed)| Mark { offset: start + at, origin, pushed });
        self.marks.extend(marks);
        self.labels.extend(snippet.labels.iter().map(|&(label, at)| (label, start + at)));
        self.code.append(&snippet.code);
    }

    fn mark(&mut self, origin: u64, pushed: i32) {
        self.marks.push(Mark { offset: self.code.position(), origin, pushed });
    }

    /// Pads to 16 bytes with as few instructions as can be.
    fn align(&mut self) {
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
