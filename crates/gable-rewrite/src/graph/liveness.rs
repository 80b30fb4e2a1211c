//! Which flags and general registers hold something that may still be read.
//!
//! Every register counts as read by a call and by a return: compilers let a caller keep values in
//! those that they know its callee to leave alone.

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
    RflagsBits,
};

use super::blocks::{BlockId, Ending, Graph};

const STATUS: u32 = RflagsBits::OF
    | RflagsBits::SF
    | RflagsBits::ZF
    | RflagsBits::AF
    | RflagsBits::CF
    | RflagsBits::PF;
const REGISTERS: u32 = 0xffff << 16;
const STACK_POINTER: u32 = 0x0010 << 16;
/// rbx, rbp and r12 to r15.
const KEPT_BY_CALLEES: u32 = 0xf028 << 16;
const ALL: u32 = REGISTERS | STATUS;

/// What is live at one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Live(u32);

impl Live {
    /// Whether any of the six arithmetic flags is.
    pub fn flags(self) -> bool {
        self.0 & STATUS != 0
    }

    /// Whether this general register is, in any width.
    pub fn register(self, register: Register) -> bool {
        self.0 & bit(register) != 0
    }

    /// The 64-bit registers that inserted code may overwrite.
    pub fn free_registers(self) -> impl Iterator<Item = Register> {
        (0..16u32).map(|number| Register::RAX + number).filter(move |&at| !self.register(at))
    }
}

fn bit(register: Register) -> u32 {
    if register.is_gpr() { 1 << (16 + register.full_register().number()) } else { 0 }
}

#[derive(Clone, Copy)]
struct Effect {
    read: u32,
    overwritten: u32,
}

impl Effect {
    fn of(instruction: &Instruction, factory: &mut InstructionInfoFactory) -> Self {
        if instruction.is_call_near() || instruction.is_call_near_indirect() {
            return Self { read: REGISTERS, overwritten: STATUS };
        }
        if matches!(instruction.flow_control(), FlowControl::Call | FlowControl::Interrupt) {
            return Self { read: ALL, overwritten: 0 };
        }
        // With a count of zero these leave the flags as they were.
        let has_count = |operand| {
            instruction.op_kind(operand) == OpKind::Register
                && instruction.op_register(operand) == Register::CL
        };
        let is_shift = {
            use Mnemonic::*;
            matches!(
                instruction.mnemonic(),
                Shl | Sal | Shr | Sar | Rol | Ror | Rcl | Rcr | Shld | Shrd
            )
        };
        let may_keep = instruction.is_string_instruction()
            || (is_shift && has_count(instruction.op_count() - 1));
        let overwritten = if may_keep { 0 } else { instruction.rflags_modified() & STATUS };
        let mut effect = Self { read: instruction.rflags_read() & STATUS, overwritten };
        for used in factory.info(instruction).used_registers() {
            match used.access() {
                OpAccess::Write if used.register().size() >= 4 => {
                    effect.overwritten |= bit(used.register())
                }
                _ => effect.read |= bit(used.register()),
            }
        }
        effect
    }

    fn before(self, after: u32) -> u32 {
        after & !self.overwritten | self.read
    }
}

/// What is live throughout one function.
pub struct Liveness {
    at_start: Vec<u32>,
    at_end: Vec<u32>,
    /// For each block, the effect of each of its instructions.
    effects: Vec<Vec<Effect>>,
    always: u32,
}

impl Liveness {
    /// Works it out.
    pub fn new(graph: &Graph<'_>) -> Self {
        let blocks = 0..graph.blocks.len();
        let mut factory = InstructionInfoFactory::new();
        let effects = blocks.clone().map(|block| {
            graph.instructions(block).iter().map(|at| Effect::of(at, &mut factory)).collect()
        });
        let effects: Vec<Vec<_>> = effects.collect();
        // Any instruction may throw, under -fnon-call-exceptions.
        let may_catch = graph.unwinding.iter().flatten().any(|part| part.exceptions.is_some());
        let always = STACK_POINTER | if may_catch { KEPT_BY_CALLEES } else { 0 };
        let mut at_end: Vec<_> = blocks.clone().map(|block| live_outside(graph, block)).collect();
        let mut at_start = vec![0; blocks.len()];
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for block in blocks.clone().rev() {
                if at_end[block] != ALL {
                    at_end[block] |= graph.blocks[block]
                        .successors
                        .iter()
                        .fold(0, |live, &next| live | at_start[next]);
                }
                let live = effects[block].iter().rfold(at_end[block], |live, at| at.before(live));
                has_changed |= std::mem::replace(&mut at_start[block], live) != live;
            }
        }
        Self { at_start, at_end, effects, always }
    }

    /// What is live at the start of a block.
    pub fn at(&self, block: BlockId) -> Live {
        Live(self.at_start[block] | self.always)
    }

    /// What is live before each instruction of a block.
    pub fn before_each(&self, block: BlockId) -> Vec<Live> {
        let backwards =
            self.effects[block].iter().rev().scan(self.at_end[block], |live, effect| {
                *live = effect.before(*live);
                Some(Live(*live | self.always))
            });
        let mut each: Vec<_> = backwards.collect();
        each.reverse();
        each
    }
}

/// What code outside the graph may read after a block.
fn live_outside(graph: &Graph<'_>, block: BlockId) -> u32 {
    let to = |target: u64| match graph.function.contains(target) {
        true => 0,
        false if graph.file.called.contains(&target) => REGISTERS,
        false => ALL,
    };
    let next = graph.blocks[block].addresses.end;
    match graph.blocks[block].ending {
        Ending::Jump(_) | Ending::Indirect if graph.import(block).is_some() => REGISTERS,
        Ending::Return if graph.file.flag_results.contains(&graph.function.address) => ALL,
        Ending::Return | Ending::Call => REGISTERS,
        Ending::Indirect | Ending::Stop => ALL,
        Ending::Next => to(next),
        Ending::Jump(target) => to(target),
        Ending::Branch(target) => to(target) | to(next),
    }
}
