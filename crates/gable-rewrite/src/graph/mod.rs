//! The control-flow graph of one function.

mod liveness;
mod loops;
mod tables;

use std::ops::Range;

use iced_x86::{Code, FlowControl, Instruction, Mnemonic};

use crate::discovery::{sorted, within};
use crate::unwind::{Row, Unwinding};
use crate::{CodeFile, Function, Skip};
pub use liveness::{Live, Liveness};
pub use loops::Loops;
use tables::Tables;

/// Imports after which the code that follows is another path's.
const NEVER_RETURN: [&str; 25] = [
    "_Exit",
    "_Unwind_Resume",
    "_ZSt9terminatev",
    "__assert_fail",
    "__chk_fail",
    "__cxa_bad_cast",
    "__cxa_bad_typeid",
    "__cxa_call_unexpected",
    "__cxa_rethrow",
    "__cxa_throw",
    "__cxa_throw_bad_array_new_length",
    "__longjmp_chk",
    "__stack_chk_fail",
    "_exit",
    "_gfortran_os_error_at",
    "_gfortran_runtime_error",
    "_gfortran_runtime_error_at",
    "_gfortran_stop_string",
    "_longjmp",
    "abort",
    "err",
    "errx",
    "exit",
    "longjmp",
    "siglongjmp",
];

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
    instructions: Range<usize>,
    pub(crate) part: usize,
}

/// A function as blocks of instructions. Every byte of it is in one, padding too.
pub struct Graph<'a> {
    pub(crate) file: &'a CodeFile<'a>,
    pub(crate) function: &'a Function,
    /// For each part.
    pub(crate) unwinding: Vec<Option<Unwinding<'a>>>,
    /// Part by part, and by address within each.
    instructions: Vec<Instruction>,
    parts: Vec<Range<usize>>,
    blocks: Vec<Block>,
    /// Sorted: where its indirect jumps may lead.
    pub(crate) indirect_targets: Vec<u64>,
    /// Sorted: the addresses that its own jumps, returns and exceptions come to.
    pub(crate) arrivals: Vec<u64>,
}

fn ending(instruction: &Instruction) -> Ending {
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
    /// Decodes a function of `file`.
    pub fn new(file: &'a CodeFile<'a>, function: &'a Function) -> Result<Self, Skip> {
        function.obstacle.map_or(Ok(()), Err)?;
        let frames = function.parts.iter().map(|part| part.frame);
        let unwinding =
            frames.map(|frame| frame.map(|at| file.frames.read(at, &file.image)).transpose());
        let unwinding = unwinding.collect::<Result<_, _>>()?;
        let (instructions, parts, blocks, indirect_targets, arrivals) = Default::default();
        let mut graph = Self {
            file,
            function,
            unwinding,
            instructions,
            parts,
            blocks,
            indirect_targets,
            arrivals,
        };
        graph.decode()?;
        let mut arrivals = graph.direct_arrivals();
        if arrivals.iter().any(|&address| graph.index_of(address).is_none()) {
            return Err(Skip::SplitInstruction);
        }
        let tables = Tables::new(&graph, &arrivals);
        graph.indirect_targets = tables.all_targets();
        arrivals.extend(&graph.indirect_targets);
        graph.arrivals = sorted(arrivals);
        graph.split();
        graph.connect(&tables);
        Ok(graph)
    }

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

    fn index_of(&self, address: u64) -> Option<usize> {
        let part = self.parts[self.part_of(address)?].clone();
        let found = self.instructions[part.clone()].binary_search_by_key(&address, Instruction::ip);
        found.ok().map(|index| part.start + index)
    }

    fn decode(&mut self) -> Result<(), Skip> {
        let image = &self.file.image;
        self.instructions.reserve(self.function.instructions);
        for part in &self.function.parts {
            let first = self.instructions.len();
            let mut last_target = 0;
            for instruction in image.decoder(part.addresses.clone()) {
                self.check(&instruction)?;
                self.instructions.push(instruction);
                // glibc jumps over a `lock` prefix while there is one thread.
                if instruction.has_lock_prefix() && last_target == instruction.ip() + 1 {
                    let unlocked = image.decoder(last_target..instruction.next_ip()).decode();
                    self.check(&unlocked)?;
                    self.instructions.push(unlocked);
                }
                last_target = instruction.near_branch_target();
            }
            if first == self.instructions.len() {
                return Err(Skip::Undecodable);
            }
            self.parts.push(first..self.instructions.len());
        }
        Ok(())
    }

    fn check(&self, instruction: &Instruction) -> Result<(), Skip> {
        let span = &self.file.image.span;
        let target = instruction.near_branch_target();
        let is_near = |address: u64| {
            const MARGIN: u64 = 1 << 24;
            address.wrapping_sub(span.start).wrapping_add(MARGIN)
                < span.end - span.start + 2 * MARGIN
        };
        let is_known_form = match ending(instruction) {
            Ending::Jump(_) | Ending::Branch(_) => {
                is_near(target) && instruction.code() != Code::Xbegin_rel16
            }
            Ending::Indirect => instruction.code() == Code::Jmp_rm64,
            Ending::Return => instruction.mnemonic() == Mnemonic::Ret,
            Ending::Call => target == 0 || is_near(target),
            _ => !instruction.is_invalid() && !instruction.is_call_far_indirect(),
        };
        let reaches = !instruction.is_ip_rel_memory_operand()
            || (instruction.memory_base() == iced_x86::Register::RIP
                && is_near(instruction.ip_rel_memory_address()));
        if !is_known_form || !reaches {
            return Err(Skip::Undecodable);
        }
        // `__morestack` comes back to one byte after its return address.
        let callee = instruction.is_call_near().then(|| self.file.function_at(target)).flatten();
        let symbol = callee.and_then(|callee| callee.symbol.as_deref());
        let pushes_address =
            instruction.is_call_near() && target == instruction.next_ip() && callee.is_none();
        match pushes_address || symbol.is_some_and(|symbol| symbol.starts_with("__morestack")) {
            true => Err(Skip::ReadsOwnAddress),
            false => Ok(()),
        }
    }

    fn direct_arrivals(&self) -> Vec<u64> {
        let mut arrivals = self.function.side_entries.clone();
        for instruction in &self.instructions {
            match ending(instruction) {
                Ending::Jump(target) | Ending::Branch(target) => arrivals.push(target),
                Ending::Call => arrivals.push(instruction.next_ip()),
                _ => {}
            }
        }
        let tables = self.unwinding.iter().flatten().flat_map(|part| &part.exceptions);
        arrivals
            .extend(tables.flat_map(|table| &table.call_sites).flat_map(|site| site.landing_pad));
        arrivals.retain(|&address| self.function.contains(address));
        sorted(arrivals)
    }

    fn split(&mut self) {
        for (part, indices) in self.parts.iter().enumerate() {
            let mut first = indices.start;
            let mut arrivals = within(&self.arrivals, self.function.parts[part].addresses.clone());
            for index in indices.clone() {
                let last = &self.instructions[index];
                let next = self.instructions[index + 1..indices.end].first().map(Instruction::ip);
                while arrivals.first().is_some_and(|&arrival| arrival <= last.ip()) {
                    arrivals = &arrivals[1..];
                }
                let follows_overlap =
                    index > indices.start && self.instructions[index - 1].next_ip() > last.ip();
                let ending = ending(last);
                let is_joined = arrivals.first().copied() == next;
                if ending != Ending::Next
                    || next != Some(last.next_ip())
                    || is_joined
                    || follows_overlap
                {
                    let addresses = self.instructions[first].ip()..last.next_ip();
                    let instructions = first..index + 1;
                    let successors = Vec::new();
                    self.blocks.push(Block {
                        addresses,
                        ending,
                        successors,
                        landing_pad: None,
                        instructions,
                        part,
                    });
                    first = index + 1;
                }
            }
        }
    }

    fn connect(&mut self, tables: &Tables) {
        for id in 0..self.blocks.len() {
            let block = &self.blocks[id];
            let last = self.last(id);
            let next = block.addresses.end;
            let targets = match block.ending {
                Ending::Call if !self.returns(last) => Vec::new(),
                Ending::Next | Ending::Call => vec![next],
                Ending::Jump(target) => vec![target],
                Ending::Branch(target) => vec![target, next],
                Ending::Indirect => tables.targets_of(self, block.instructions.end - 1),
                Ending::Return | Ending::Stop => Vec::new(),
            };
            let successors =
                targets.into_iter().filter_map(|target| self.block_at(target)).collect();
            let table =
                self.unwinding[block.part].as_ref().and_then(|part| part.exceptions.as_ref());
            let site = table
                .filter(|_| block.ending == Ending::Call)
                .and_then(|at| at.call_site(next - 1));
            let landing_pad = site.and_then(|site| self.block_at(site.landing_pad?));
            self.blocks[id].successors = successors;
            self.blocks[id].landing_pad = landing_pad;
        }
    }

    fn returns(&self, call: &Instruction) -> bool {
        let callee = self.file.image.callee(call);
        let throws = |name: &str| name.starts_with("_ZSt") && name.contains("__throw_");
        !callee.import.is_some_and(|name| NEVER_RETURN.contains(&name) || throws(name))
            && callee
                .address
                .and_then(|at| self.file.function_at(at))
                .is_none_or(|at| at.may_return)
    }
}
