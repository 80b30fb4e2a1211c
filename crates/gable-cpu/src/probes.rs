//! The code that is woven into a function. [`gable_wire::records::counting`] says what it reaches.

use gable_rewrite::iced_x86::Register::{self, RAX, RBP, RCX, RSP};
use gable_rewrite::iced_x86::{
    Code, Instruction, InstructionInfoFactory, MemoryOperand, Mnemonic, OpKind,
};
use gable_rewrite::{Live, Snippet};
use gable_wire::records::counting::{
    BURST, CALL_ROUTINE, CHUNK_SLOTS, COUNTERS, LINE_ROUTINE, MARKS, MUTED, SAMPLE_BIAS,
    SAMPLE_MASK, STRING_ROUTINE, WRITES,
};

use crate::work::{self, Extent};

const JUMP_IF_NOT_ZERO: u8 = 0x75;
/// The instructions at the entry of a light copy: a test of the switch, a mark and a count.
pub const ENTRY_COST: u8 = 4;

/// An instruction whose operand is `gs:[offset]`. `field` is its register or its opcode's rest.
fn in_area(code: &mut Snippet, opcode: &[u8], field: u8, offset: u32) {
    code.bytes(&[0x65]);
    code.bytes(opcode);
    code.bytes(&[field << 3 | 4, 0x25]);
    code.bytes(&offset.to_le_bytes());
}

/// The same for a 64-bit register and a counter.
fn with_counter(code: &mut Snippet, opcode: u8, register: Register, slot: u32) {
    let number = register.number() as u8;
    in_area(code, &[0x48 | (number >> 3) << 2, opcode], number & 7, COUNTERS + 8 * slot);
}

fn lea(code: &mut Snippet, register: Register, address: MemoryOperand) {
    code.instruction(
        &Instruction::with2(Code::Lea_r64_m, register, address).expect("lea takes these"),
    );
}

/// Runs `body` with a register to spare, other than rax, in which flags are kept.
fn with_register(code: &mut Snippet, live: Live, body: impl FnOnce(&mut Snippet, Register)) {
    match live.free_registers().find(|&register| register != RAX) {
        Some(register) => body(code, register),
        None => code.below_red_zone(|code| {
            code.push(RCX);
            body(code, RCX);
            code.pop(RCX);
        }),
    }
}

/// Runs `body` only if the zero flag is set.
fn if_zero(code: &mut Snippet, body: impl Fn(&mut Snippet)) {
    let mut trial = Snippet::default();
    trial.stack_grew(code.pushed());
    body(&mut trial);
    code.bytes(&[JUMP_IF_NOT_ZERO, trial.size() as u8]);
    body(code);
}

/// Calls a routine of the runtime, with `word` and then perhaps a register above its return address.
fn call(code: &mut Snippet, routine: u32, word: u32, register: Option<Register>) {
    code.below_red_zone(|code| {
        register.inspect(|&register| code.push(register));
        code.bytes(&[0x68]); // push
        code.bytes(&word.to_le_bytes());
        code.stack_grew(8);
        in_area(code, &[0xff], 2, routine); // call
        let pushed = if register.is_some() { 16 } else { 8 };
        code.bytes(&[0x48, 0x8d, 0x64, 0x24, pushed]); // lea rsp, [rsp + pushed]
        code.stack_grew(-i32::from(pushed));
    });
}

/// Has the slot's chunk looked at by the next harvest.
pub fn mark(code: &mut Snippet, slot: u32) {
    in_area(code, &[0xc6], 0, MARKS + slot / CHUNK_SLOTS); // mov byte
    code.bytes(&[1]);
}

/// Adds one to a slot.
pub fn count(code: &mut Snippet, slot: u32, live: Live) {
    if !live.flags() {
        return in_area(code, &[0x48, 0xff], 0, COUNTERS + 8 * slot); // inc qword
    }
    with_register(code, live, |code, register| {
        with_counter(code, 0x8b, register, slot); // load
        lea(code, register, MemoryOperand::with_base_displ(register, 1));
        with_counter(code, 0x89, register, slot); // store
    });
}

/// Adds one to a register, and sets the flags.
pub fn increment(code: &mut Snippet, register: Register) {
    let number = register.number() as u8;
    code.bytes(&[0x48 | number >> 3, 0xff, 0xc0 | number & 7]);
}

/// Adds a register and a number to a slot, and spoils that register.
pub fn count_from(code: &mut Snippet, slot: u32, register: Register, more: i32, live: Live) {
    lea(code, register, MemoryOperand::with_base_displ(register, more.into()));
    code.keeping_flags(live.flags(), |code| with_counter(code, 0x01, register, slot));
}

/// Clears the zero flag during a burst of the cache model.
pub fn test_switch(code: &mut Snippet) {
    in_area(code, &[0x80], 7, BURST); // cmp byte
    code.bytes(&[0]);
}

/// Adds the extent of the instruction that follows to a slot.
pub fn count_extent(
    code: &mut Snippet,
    slot: u32,
    live: Live,
    instruction: &Instruction,
    extent: Extent,
) {
    mark(code, slot);
    let add = |code: &mut Snippet| with_counter(code, 0x01, RCX, slot);
    let Extent::Lanes(lanes) = extent else { return code.keeping_flags(live.flags(), add) };
    code.below_red_zone(|code| {
        code.push(RCX);
        code.keeping_flags(live.flags(), |code| {
            // Only processors that have the wider masks have instructions with more lanes.
            let (kmov, to) = if lanes > 16 {
                (Code::VEX_Kmovq_r64_kr, RCX)
            } else {
                (Code::VEX_Kmovw_r32_kr, Register::ECX)
            };
            code.instruction(
                &Instruction::with2(kmov, to, instruction.op_mask()).expect("kmov takes these"),
            );
            code.bytes(&[0x48, 0xc1, 0xe1, 64 - lanes as u8]); // shl rcx
            code.bytes(&[0xf3, 0x48, 0x0f, 0xb8, 0xc9]); // popcnt rcx, rcx
            add(code);
        });
        code.pop(RCX);
    });
}

/// Records that timed function number `function` is entered or left.
pub fn time_call(code: &mut Snippet, function: u32, is_return: bool) {
    code.keeping_flags(true, |code| {
        in_area(code, &[0x80], 7, MUTED + function); // cmp byte
        code.bytes(&[0]);
        if_zero(code, |code| call(code, CALL_ROUTINE, 2 * function + u32::from(is_return), None));
    });
}

/// Gives the lines that the next instruction touches, if they are sampled, to the model of the
/// caches. Variables with a fixed place in the stack frame or in the file are taken to stay in L1.
pub fn model_access(
    code: &mut Snippet,
    slot: u32,
    live: Live,
    instruction: &Instruction,
    has_frame_pointer: bool,
    factory: &mut InstructionInfoFactory,
) {
    if Extent::of(instruction) == Some(Extent::Repeats) {
        let is_copy = instruction.op1_kind() != OpKind::Register;
        let size = instruction.memory_size().size().ilog2();
        return call(code, STRING_ROUTINE, slot << 4 | size << 2 | u32::from(is_copy), None);
    }
    let Some(operand) = instruction.op_kinds().position(|kind| kind == OpKind::Memory) else {
        return;
    };
    let base = instruction.memory_base();
    let index = instruction.memory_index();
    let is_fixed = index == Register::None
        && (!base.is_gpr64() || base == RSP || base == RBP && has_frame_pointer);
    let is_plain =
        [base, index].iter().all(|register| *register == Register::None || register.is_gpr64())
            && !matches!(instruction.segment_prefix(), Register::FS | Register::GS);
    if is_fixed
        || !is_plain
        || instruction.mnemonic() == Mnemonic::Pop
        || work::is_streaming_store(instruction)
    {
        return;
    }
    let access = factory.info(instruction).op_access(operand as u32);
    let displacement = instruction.memory_displacement64() as i64 + i64::from(SAMPLE_BIAS);
    if !(work::reads(access) || work::writes(access)) || i32::try_from(displacement + 256).is_err()
    {
        return;
    }
    let word = slot << 4 | if work::writes(access) { WRITES } else { 0 };
    with_register(code, live, |code, register| {
        let displacement = displacement + if base == RSP { code.pushed().into() } else { 0 };
        let scale = instruction.memory_index_scale();
        lea(
            code,
            register,
            MemoryOperand::with_base_index_scale_displ_size(base, index, scale, displacement, 8),
        );
        code.keeping_flags(live.flags(), |code| {
            let test = Instruction::with2(Code::Test_rm64_imm32, register, SAMPLE_MASK as i32);
            code.instruction(&test.expect("test takes these"));
            if_zero(code, |code| call(code, LINE_ROUTINE, word, Some(register)));
        });
    });
}
