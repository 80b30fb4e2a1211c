//! Keeping indirect jumps inside the copy.
//!
//! Jump tables and labels still hold old addresses. Before each jump, the copy looks its target up
//! in a table with an entry for each byte of the function. That leads to a stub that restores the
//! registers and goes to the new block. Any other target is a tail call.

use std::collections::BTreeMap;
use std::ops::Range;

use iced_x86::Register::{RAX, RCX, RSP};
use iced_x86::{Code, Instruction, OpKind, Register};

use super::relocator::{Destination, JUMP, JumpTable, Relocator, Site};
use super::snippet::{RED_ZONE, Snippet};
use crate::buffer::Target;
use crate::discovery::within;
use crate::graph::BlockId;

/// The red zone, rax and rcx.
const PUSHED: i32 = RED_ZONE + 16;

impl Relocator<'_, '_> {
    /// For each part that has targets, the addresses from its first to its last.
    fn spans(&self) -> Vec<Range<u64>> {
        let spans = self.graph.function.parts.iter().filter_map(|part| {
            let targets = within(&self.graph.indirect_targets, part.addresses.clone());
            Some(*targets.first()?..targets.last()? + 1)
        });
        spans.collect()
    }

    /// Runs on into the code that follows if the jump leaves the function.
    pub(super) fn write_dispatch(&mut self, from: BlockId) {
        let jump = self.graph.last(from);
        let spans = self.spans();
        if spans.is_empty() || self.graph.import(from).is_some() {
            return;
        }
        let mut table = self.table_for(from, &spans);
        let mut code = Snippet::default();
        code.grow_stack(RED_ZONE);
        code.push(RAX);
        code.push(RCX);
        load_target(&mut code, jump);
        code.flags_to_rax();
        code.push(RAX);
        let mut base = None;
        let mut misses = Vec::new();
        for span in spans {
            match base.replace(span.start) {
                None => {
                    code.code.put_relative(&[0x48, 0x8d, 0x05], Target::Original(span.start), &[]); // lea rax
                    code.bytes(&[0x48, 0x29, 0xc1]); // sub rcx, rax
                }
                Some(before) => {
                    code.bytes(&[0x48, 0x81, 0xe9]); // sub rcx
                    code.code.put_u32(span.start.wrapping_sub(before) as u32);
                }
            }
            misses.push(look_up(&mut code, (span.end - span.start) as u32, table));
            table += 4 * (span.end - span.start) as u32;
        }
        for field in misses {
            code.code.set_u32(field, code.code.position() - field - 4);
        }
        code.pop(RAX);
        code.flags_from_rax();
        restore(&mut code);
        self.write(&code, jump.ip());
    }

    fn table_for(&mut self, from: BlockId, spans: &[Range<u64>]) -> u32 {
        let successors = self.graph.blocks()[from].successors.iter();
        let edges = successors.map(|&to| (to, self.snippet(Site::Edge(from, to))));
        let edges: BTreeMap<_, _> = edges.filter(|(_, code)| code.size() > 0).collect();
        if let Some(shared) = self.jump_tables.iter().find(|other| other.edges == edges) {
            return shared.table;
        }
        self.tables.align(4, 0);
        let table = self.tables.position();
        let entries = spans.iter().map(|at| at.end - at.start);
        self.tables.bytes.resize(table as usize + 4 * entries.sum::<u64>() as usize, 0);
        self.jump_tables.push(JumpTable { edges, table });
        table
    }

    pub(super) fn write_dispatch_tables(&mut self) {
        let graph = self.graph;
        for JumpTable { edges, mut table } in std::mem::take(&mut self.jump_tables) {
            for span in self.spans() {
                for &target in within(&graph.indirect_targets, span.clone()) {
                    let Some(block) = graph.block_at(target) else { continue };
                    let at = table + 4 * (target - span.start) as u32;
                    let target_stub = Target::Code(self.code.position());
                    self.tables.references.push(crate::buffer::Reference {
                        at,
                        from: 0,
                        target: target_stub,
                    });
                    let mut stub = Snippet::default();
                    stub.stack_grew(PUSHED);
                    restore(&mut stub);
                    self.write(&stub, target);
                    edges.get(&block).into_iter().for_each(|code| self.write(code, target));
                    self.transfer(JUMP, Destination::Block(block));
                }
                table += 4 * (span.end - span.start) as u32;
            }
        }
    }
}

/// `mov rcx, <the jump's operand>`
fn load_target(code: &mut Snippet, jump: &Instruction) {
    if jump.is_ip_rel_memory_operand() {
        let slot = Target::Original(jump.ip_rel_memory_address());
        return code.code.put_relative(&[0x48, 0x8b, 0x0d], slot, &[]);
    }
    let mut load = *jump;
    load.set_code(Code::Mov_r64_rm64);
    load.set_op1_kind(jump.op0_kind());
    load.set_op1_register(jump.op0_register());
    load.set_op0_kind(OpKind::Register);
    load.set_op0_register(RCX);
    load.set_has_repne_prefix(false);
    if !matches!(jump.segment_prefix(), Register::FS | Register::GS) {
        load.set_segment_prefix(Register::None);
    }
    if let Ok(offset) = i32::try_from(jump.memory_displacement64() as i64)
        && jump.memory_base() == RSP
    {
        load.set_memory_displacement64(i64::from(offset.saturating_add(PUSHED)) as u64);
        load.set_memory_displ_size(8);
    }
    code.instruction(&load);
}

/// Jumps through entry rcx of a table of `size` entries, or runs on if there is no such entry.
/// Gives the offset of the displacement by which it leaves if the entry is empty.
fn look_up(code: &mut Snippet, size: u32, table: u32) -> u32 {
    code.bytes(&[0x48, 0x81, 0xf9]); // cmp rcx, size
    code.code.put_u32(size);
    code.bytes(&[0x73, 0]); // jae past the rest
    let start = code.size();
    code.code.put_relative(&[0x48, 0x8d, 0x05], Target::Table(table), &[]); // lea rax, table
    code.bytes(&[0x48, 0x8d, 0x04, 0x88]); // lea rax, [rax + 4 * rcx]
    code.bytes(&[0x48, 0x63, 0x08]); // movsxd rcx, [rax]
    code.bytes(&[0x85, 0xc9, 0x0f, 0x84]); // test ecx, ecx; jz
    let miss = code.code.position();
    code.code.put_u32(0);
    code.bytes(&[0x48, 0x01, 0xc1]); // add rcx, rax
    code.pop(RAX);
    code.flags_from_rax();
    code.bytes(&[0x3e, 0xff, 0xe1]); // notrack jmp rcx
    code.stack_grew(8);
    code.code.bytes[start - 1] = (code.size() - start) as u8;
    miss
}

fn restore(code: &mut Snippet) {
    code.pop(RCX);
    code.pop(RAX);
    code.grow_stack(-RED_ZONE);
}
