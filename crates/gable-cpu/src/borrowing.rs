//! Finding a register in which a loop of one block can count.

use gable_rewrite::iced_x86::Register::{
    self, R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP,
};
use gable_rewrite::iced_x86::{
    Code, FlowControl, Instruction, InstructionInfoFactory, MemoryOperand, Mnemonic, OpKind,
};
use gable_rewrite::{BlockId, Ending, Graph, Liveness, Snippet};

use crate::counter::sets_frame_pointer;
use crate::work::Extent;

/// A loop that counts in a register looks at the switch after this many rounds.
pub const ROUNDS: i32 = 2048;
/// Those that no unwinder expects to find as the function left them.
const KEPT_BY_NONE: [Register; 8] = [R11, R10, R9, R8, RDI, RSI, RDX, RCX];
/// It looks for these on the stack, if the function has pushed them.
const KEPT_BY_CALLEES: [Register; 5] = [R15, R14, R13, R12, RBX];
/// The far end of the red zone.
const STASH: i64 = -128;

/// The register in which a loop of one block counts. A counter in memory would make each round wait
/// for the store of the last, which is several times as long as many such loops take.
#[derive(Clone, Copy)]
pub struct Borrowed {
    pub register: Register,
    /// Whether it holds something, which is stashed meanwhile.
    is_live: bool,
}

impl Borrowed {
    pub fn take(self, code: &mut Snippet) {
        let stash = Instruction::with2(
            Code::Mov_rm64_r64,
            MemoryOperand::with_base_displ(RSP, STASH),
            self.register,
        );
        let start = Instruction::with2(Code::Mov_rm64_imm32, self.register, -ROUNDS);
        for instruction in self.is_live.then_some(stash).into_iter().chain([start]) {
            code.instruction(&instruction.expect("mov takes these"));
        }
    }

    pub fn give_back(self, code: &mut Snippet) {
        if self.is_live {
            let load = Instruction::with2(
                Code::Mov_r64_rm64,
                self.register,
                MemoryOperand::with_base_displ(RSP, STASH),
            );
            code.instruction(&load.expect("mov takes these"));
        }
    }
}

/// A register that a loop of this one block leaves alone.
pub fn borrow(
    graph: &Graph<'_>,
    liveness: &Liveness,
    id: BlockId,
    stashable: &[Register],
    factory: &mut InstructionInfoFactory,
) -> Option<Borrowed> {
    let block = &graph.blocks()[id];
    let instructions = graph.instructions(id);
    let is_plain =
        |at: &Instruction| at.flow_control() == FlowControl::Next && Extent::of(at).is_none();
    let is_simple = block.ending == Ending::Branch(block.addresses.start)
        && block.successors.iter().any(|&next| next != id)
        && instructions[..instructions.len() - 1].iter().all(is_plain);
    is_simple.then_some(())?;
    // Probes keep the flags in rax.
    let mut used = vec![RAX];
    let mut can_stash = true;
    for instruction in instructions {
        let registers = factory.info(instruction).used_registers();
        can_stash &=
            !registers.iter().any(|at| at.register() == RSP && crate::loops::writes(at.access()));
        used.extend(registers.iter().map(|at| at.register().full_register()));
    }
    let dead =
        liveness.at(id).free_registers().map(|register| Borrowed { register, is_live: false });
    let live = stashable
        .iter()
        .copied()
        .filter(|_| can_stash)
        .map(|register| Borrowed { register, is_live: true });
    dead.chain(live).find(|borrowed| !used.contains(&borrowed.register))
}

/// The registers that may be stashed: none, unless the function leaves the end of its red zone alone.
/// It does if it calls others, or if it reaches its stack only at fixed places short of there.
pub fn stashable(graph: &Graph<'_>) -> Vec<Register> {
    let blocks = graph.blocks();
    let instructions = || (0..blocks.len()).flat_map(|block| graph.instructions(block));
    let has_frame = instructions().any(sets_frame_pointer);
    let is_stack = |register| register == RSP || register == RBP && has_frame;
    let calls = blocks.iter().any(|block| block.ending == Ending::Call);
    let may_reach = |at: &Instruction| {
        let is_on_stack =
            at.op_kinds().any(|kind| kind == OpKind::Memory) && is_stack(at.memory_base());
        let copies = (1..at.op_count()).any(|operand| is_stack(at.op_register(operand)))
            && !sets_frame_pointer(at);
        let computes =
            is_on_stack && (at.mnemonic() == Mnemonic::Lea || at.memory_index() != Register::None);
        let is_far = is_on_stack && (at.memory_displacement64() as i64) < STASH + 8;
        is_far && (!calls || at.memory_base() == RSP)
            || !calls && (copies || computes) && !is_stack(at.op0_register())
    };
    // A landing pad of its own would expect them all as they were.
    let catches = blocks.iter().any(|block| block.landing_pad.is_some());
    let is_pushed = |register: &Register| {
        !catches
            && instructions()
                .any(|at| at.mnemonic() == Mnemonic::Push && at.op0_register() == *register)
    };
    match instructions().any(may_reach) {
        true => Vec::new(),
        false => {
            KEPT_BY_NONE.into_iter().chain(KEPT_BY_CALLEES.into_iter().filter(is_pushed)).collect()
        }
    }
}
