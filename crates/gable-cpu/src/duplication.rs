//! The probes of a program that runs only once, and so must be timed while it is counted.
//!
//! Each function has two copies, and both count every block. The light one does so as cheaply as it
//! can, and the heavy one also feeds the model of the caches. At entries and at the heads of loops,
//! a thread goes over to the copy that the [switch](crate::switch) names.

use gable_rewrite::iced_x86::Register::{
    self, R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP,
};
use gable_rewrite::iced_x86::{
    Code, FlowControl, Instruction, InstructionInfoFactory, MemoryOperand, Mnemonic, OpKind,
};
use gable_rewrite::{BlockId, Ending, Graph, Liveness, Relocated, Site, Snippet, relocate};

use crate::counter::{BlockNotes, Counter, first_without_flags, sets_frame_pointer};
use crate::probes;
use crate::slots::SlotAllocator;
use crate::work::Extent;

const JUMP: &[u8] = &[0xe9];
const JUMP_IF_ZERO: &[u8] = &[0x0f, 0x84];
const JUMP_IF_NOT_ZERO: &[u8] = &[0x0f, 0x85];

/// A loop that counts in a register looks at the switch after this many rounds.
const ROUNDS: i32 = 2048;
/// Those that no unwinder expects to find as the function left them.
const KEPT_BY_NONE: [Register; 8] = [R11, R10, R9, R8, RDI, RSI, RDX, RCX];
/// It looks for these on the stack, if the function has pushed them.
const KEPT_BY_CALLEES: [Register; 5] = [R15, R14, R13, R12, RBX];
/// The far end of the red zone.
const STASH: i64 = -128;
/// The instructions that counting the lanes of a mask takes.
const EXTENT_COST: usize = 12;

#[derive(Clone, Copy)]
enum Label {
    /// Where the light copy goes on.
    Light,
    /// Where the heavy copy does.
    Heavy,
    /// Where the heavy copy looks at the switch.
    Test,
    /// Where a loop comes whose register has run out.
    Spent,
}

const HEAVY_ENTRY: u32 = u32::MAX;

impl Label {
    fn of(self, block: BlockId) -> u32 {
        4 * block as u32 + self as u32
    }
}

/// The head of a loop.
#[derive(Clone, Copy)]
struct Crossing {
    /// The instruction before which the copies meet.
    index: usize,
    register: Option<Borrowed>,
}

/// The register in which a loop of one block counts. A counter in memory would make each round wait
/// for the store of the last, which is several times as long as many such loops take.
#[derive(Clone, Copy)]
struct Borrowed {
    register: Register,
    /// Whether it holds something, which is stashed meanwhile.
    is_live: bool,
}

/// Both copies, joined.
pub fn copy(graph: &Graph<'_>, liveness: &Liveness, slots: SlotAllocator<'_>) -> Option<Relocated> {
    let crossings = crossings(graph, liveness);
    let stretches = crossings.iter().scan(0, |stretch, crossing| {
        *stretch += u32::from(crossing.is_some());
        Some(*stretch)
    });
    let stretches = Vec::from_iter(stretches);
    let describe = |block: BlockId| {
        let extents = graph.instructions(block).iter().filter_map(Extent::of).count();
        let counting = match crossings[block] {
            Some(Crossing { register: Some(_), .. }) | None => 1,
            Some(_) => 3,
        };
        let cost = (counting + EXTENT_COST * extents).min(u8::MAX.into()) as u8;
        BlockNotes { stretch: stretches[block], cost }
    };
    let mut light = Counter::new(graph, liveness, slots, false, describe)?;
    let mut heavy = Counter::new(graph, liveness, slots, true, describe)?;
    for (needs_mark, crossing) in heavy.needs_mark.iter_mut().zip(&crossings) {
        *needs_mark |= crossing.is_some();
    }
    let copies = Copies { liveness, crossings, light_slots: light.block_slots.clone() };
    let first = relocate(graph, |site, code| copies.in_light(&mut light, site, code)).ok()?;
    let second = relocate(graph, |site, code| {
        copies.in_heavy(site, code);
        heavy.insert(site, code);
    });
    Some(first.with_duplicate(second.ok()?))
}

struct Copies<'a> {
    liveness: &'a Liveness,
    /// For each block.
    crossings: Vec<Option<Crossing>>,
    light_slots: Vec<u32>,
}

impl Copies<'_> {
    fn crossing_at(&self, site: Site) -> Option<(BlockId, Crossing)> {
        let Site::Instruction(block, index) = site else { return None };
        Some((block, self.crossings[block].filter(|crossing| crossing.index == index)?))
    }

    fn register_of(&self, block: BlockId) -> Option<Borrowed> {
        self.crossings[block]?.register
    }

    fn in_light(&self, counter: &mut Counter<'_, '_>, site: Site, code: &mut Snippet) {
        match (site, self.crossing_at(site)) {
            (Site::Entry, _) if !self.liveness.at(0).flags() => {
                probes::test_switch(code);
                code.jump(JUMP_IF_NOT_ZERO, HEAVY_ENTRY);
            }
            (Site::Edge(from, to), _) if from != to => {
                if let Some(borrowed) = self.register_of(from) {
                    probes::count_from(
                        code,
                        self.light_slots[from],
                        borrowed.register,
                        ROUNDS,
                        self.liveness.at(to),
                    );
                    borrowed.give_back(code);
                }
                if let Some(borrowed) = self.register_of(to) {
                    if counter.needs_mark[to] {
                        probes::mark(code, self.light_slots[to]);
                    }
                    borrowed.take(code);
                }
            }
            (_, Some((block, Crossing { register: Some(Borrowed { register, .. }), .. }))) => {
                code.label(Label::Light.of(block));
                code.instruction(
                    &Instruction::with1(Code::Inc_rm64, register).expect("inc takes it"),
                );
                return code.jump(JUMP_IF_ZERO, Label::Spent.of(block));
            }
            (_, Some((block, _))) => {
                probes::test_switch(code);
                code.jump(JUMP_IF_NOT_ZERO, Label::Heavy.of(block));
                code.label(Label::Light.of(block));
            }
            _ => {}
        }
        counter.insert(site, code);
    }

    fn in_heavy(&self, site: Site, code: &mut Snippet) {
        if site == Site::Entry {
            code.label(HEAVY_ENTRY);
        }
        let Some((block, Crossing { register, .. })) = self.crossing_at(site) else { return };
        let slot = self.light_slots[block];
        if let Some(borrowed) = register {
            code.jump(JUMP, Label::Test.of(block));
            code.label(Label::Spent.of(block));
            // The round that has just begun is counted anew.
            probes::count_from(code, slot, borrowed.register, ROUNDS - 1, self.liveness.at(block));
            borrowed.give_back(code);
            code.label(Label::Test.of(block));
        }
        probes::test_switch(code);
        code.jump(JUMP_IF_NOT_ZERO, Label::Heavy.of(block));
        probes::mark(code, slot);
        register.inspect(|borrowed| borrowed.take(code));
        code.jump(JUMP, Label::Light.of(block));
        code.label(Label::Heavy.of(block));
    }
}

impl Borrowed {
    fn take(self, code: &mut Snippet) {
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

    fn give_back(self, code: &mut Snippet) {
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

/// For each block, its crossing if it is the head of a loop and the flags are free somewhere in it.
fn crossings(graph: &Graph<'_>, liveness: &Liveness) -> Vec<Option<Crossing>> {
    let count = graph.blocks().len();
    let mut is_head = vec![false; count];
    let mut is_entered = vec![false; count];
    // Whether every way to it is an edge, on which a register can be taken.
    let mut is_guarded = vec![!graph.function().overlaps; count];
    is_guarded[0] = false;
    for (from, block) in graph.blocks().iter().enumerate() {
        for &to in &block.successors {
            is_head[to] |= to <= from;
            is_entered[to] |= to != from;
            is_guarded[to] &= block.ending != Ending::Indirect;
        }
        block.landing_pad.into_iter().for_each(|pad| is_guarded[pad] = false);
    }
    let stashable = stashable(graph);
    let mut factory = InstructionInfoFactory::new();
    let crossing = |block: BlockId| {
        let index = first_without_flags(&is_head[block].then(|| liveness.before_each(block))?)?;
        let may_borrow = index == 0 && is_entered[block] && is_guarded[block];
        let register = may_borrow.then(|| borrow(graph, liveness, block, &stashable, &mut factory));
        Some(Crossing { index, register: register.flatten() })
    };
    (0..count).map(crossing).collect()
}

/// A register that a loop of this one block leaves alone.
fn borrow(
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
            !registers.iter().any(|at| at.register() == RSP && crate::work::writes(at.access()));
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
fn stashable(graph: &Graph<'_>) -> Vec<Register> {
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
