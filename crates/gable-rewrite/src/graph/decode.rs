//! Decoding a function, splitting it into blocks and connecting them.

use iced_x86::{Code, Instruction, Mnemonic};

use super::blocks::{Block, Ending, Graph, ending};
use super::tables::Tables;
use crate::discovery::{CodeFile, Function, sorted, within};
use crate::error::Skip;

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

impl<'a> Graph<'a> {
    /// Decodes a function of `file`.
    pub fn new(file: &'a CodeFile<'a>, function: &'a Function) -> Result<Self, Skip> {
        function.obstacle.map_or(Ok(()), Err)?;
        let frames = function.parts.iter().map(|part| part.frame);
        let unwinding =
            frames.map(|frame| frame.map(|at| file.frames.read(at, &file.image)).transpose());
        let unwinding = unwinding.collect::<Result<_, _>>()?;
        let mut graph = Self {
            file,
            function,
            unwinding,
            instructions: Vec::new(),
            parts: Vec::new(),
            blocks: Vec::new(),
            indirect_targets: Vec::new(),
            arrivals: Vec::new(),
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
