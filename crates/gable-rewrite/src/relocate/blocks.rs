//! Writing the blocks of a copy, and the ways between them.

use std::ops::Range;

use foldhash::HashMap;
use iced_x86::{Code, Instruction, Mnemonic};

use super::relocated::Relocated;
use super::relocator::{Destination, Detour, JUMP, Relocator, Site};
use super::snippet::Snippet;
use crate::buffer::{Buffer, Target};
use crate::error::Skip;
use crate::graph::{BlockId, Ending, Graph};
use crate::survey::LOADER;

/// Copies a function. `insert` is asked for the code of each site, and may leave it empty.
pub fn relocate(
    graph: &Graph<'_>,
    mut insert: impl FnMut(Site, &mut Snippet),
) -> Result<Relocated, Skip> {
    let insert = &mut insert;
    let mut copy = Relocator {
        graph,
        insert,
        code: Buffer::default(),
        tables: Buffer::default(),
        marks: Vec::new(),
        starts: Vec::new(),
        forward: Vec::new(),
        detours: Vec::new(),
        jump_tables: Vec::new(),
        landings: HashMap::default(),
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
        doors: Vec::new(),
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
}
