//! A function as blocks of instructions.

use std::ops::Range;

use iced_x86::{Code, FlowControl, Instruction};

use crate::discovery::{CodeFile, Function};
use crate::unwind::{Row, Unwinding};

/// A place in [`Graph::blocks`]. The entry is 0.
pub type BlockId = usize;

/// How control leaves a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It runs on into what follows.
    Next,
    /// By a call, direct or not.
    Call,
    /// By a jump to this address, which may be outside the function.
    Jump(u64),
    /// Like `Jump` if a condition holds, and like `Next` if not.
    Branch(u64),
    /// By a jump to a computed address: a `switch`, or a tail call.
    Indirect,
    /// By a return.
    Return,
    /// By a fault that was asked for, such as `ud2`.
    Stop,
}

/// Instructions that run one after another. A call ends a block, since it may never return.
#[derive(Clone, Debug)]
pub struct Block {
    /// Its addresses.
    pub addresses: Range<u64>,
    /// How it ends.
    pub ending: Ending,
    /// The blocks that are known to follow it.
    pub successors: Vec<BlockId>,
    /// Where an exception from its call lands.
    pub landing_pad: Option<BlockId>,
    pub(super) instructions: Range<usize>,
    pub(crate) part: usize,
}

/// A function as blocks of instructions. Every byte of it is in one, padding too.
pub struct Graph<'a> {
    pub(crate) file: &'a CodeFile<'a>,
    pub(crate) function: &'a Function,
    /// For each part.
    pub(crate) unwinding: Vec<Option<Unwinding<'a>>>,
    /// Part by part, and by address within each.
    pub(super) instructions: Vec<Instruction>,
    pub(super) parts: Vec<Range<usize>>,
    pub(super) blocks: Vec<Block>,
    /// Sorted: where its indirect jumps may lead.
    pub(crate) indirect_targets: Vec<u64>,
    /// Sorted: the addresses that its own jumps, returns and exceptions come to.
    pub(crate) arrivals: Vec<u64>,
}

pub fn ending(instruction: &Instruction) -> Ending {
    let target = instruction.near_branch_target();
    match instruction.flow_control() {
        FlowControl::UnconditionalBranch => Ending::Jump(target),
        FlowControl::ConditionalBranch => Ending::Branch(target),
        FlowControl::XbeginXabortXend if target != 0 => Ending::Branch(target),
        FlowControl::IndirectBranch => Ending::Indirect,
        FlowControl::Return => Ending::Return,
        FlowControl::Exception => Ending::Stop,
        _ if instruction.is_call_near() || instruction.is_call_near_indirect() => Ending::Call,
        _ if instruction.code() == Code::Hlt => Ending::Stop,
        _ => Ending::Next,
    }
}

impl<'a> Graph<'a> {
    /// The function.
    pub fn function(&self) -> &'a Function {
        self.function
    }

    /// Its blocks: by address, with those of cold parts last.
    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    /// The instructions of a block; at least one.
    pub fn instructions(&self, block: BlockId) -> &[Instruction] {
        &self.instructions[self.blocks[block].instructions.clone()]
    }

    /// The last instruction of a block.
    pub fn last(&self, block: BlockId) -> &Instruction {
        &self.instructions[self.blocks[block].instructions.end - 1]
    }

    /// The block that begins at `address`.
    pub fn block_at(&self, address: u64) -> Option<BlockId> {
        let key = (self.part_of(address)?, address);
        self.blocks.binary_search_by_key(&key, |block| (block.part, block.addresses.start)).ok()
    }

    /// Whether other code or an indirect jump may come to a block.
    pub fn has_hidden_entry(&self, block: BlockId) -> bool {
        let start = self.blocks[block].addresses.start;
        self.function.side_entries.contains(&start)
            || self.indirect_targets.binary_search(&start).is_ok()
    }

    /// The symbol that a block ends by calling or jumping to, if the loader binds it. Unless
    /// the call reads the address itself, it passes through a stub that is not relocated.
    pub fn import(&self, block: BlockId) -> Option<&'a str> {
        let leaves = self.blocks[block].ending != Ending::Next;
        self.file.image.callee(self.last(block)).import.filter(|_| leaves)
    }

    /// Whether it calls through a pointer, other than to an import.
    pub fn has_indirect_call(&self) -> bool {
        self.instructions.iter().filter(|call| call.is_call_near_indirect()).any(|call| {
            let callee = self.file.image.callee(call);
            callee.import.is_none() && callee.address.is_none()
        })
    }

    pub(crate) fn part_of(&self, address: u64) -> Option<usize> {
        self.function.parts.iter().position(|part| part.addresses.contains(&address))
    }

    pub(crate) fn row(&self, address: u64) -> Option<&Row> {
        Some(self.unwinding[self.part_of(address)?].as_ref()?.row(address))
    }

    pub(super) fn index_of(&self, address: u64) -> Option<usize> {
        let part = self.parts[self.part_of(address)?].clone();
        let found = self.instructions[part.clone()].binary_search_by_key(&address, Instruction::ip);
        found.ok().map(|index| part.start + index)
    }
}
