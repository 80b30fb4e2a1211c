//! The code that is woven into a function. [`gable_wire::records::counting`] says what it reaches.

use gable_rewrite::iced_x86::Register::{self, RAX, RBP, RCX, RDX, RSI, RSP};
use gable_rewrite::iced_x86::{
    Code, Instruction, InstructionInfoFactory, MemoryOperand, Mnemonic, OpKind,
};
use gable_rewrite::{Live, Snippet};
use gable_wire::records::counting::{
    BURST, CALL_ROUTINE, CHUNK_SLOTS, COUNTERS, LINE_ROUTINE, MARKS, MUTED, SAMPLE_BIAS,
    SAMPLE_MASK, STRING_ROUTINE, WRITES,
};

use crate::loops::{reads, writes};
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
    let elements = work::gathered(instruction);
    let is_word = |register: Register| register == Register::None || register.is_gpr64();
    let is_plain = is_word(base)
        && (is_word(index) || elements.is_some())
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
    if !(reads(access) || writes(access)) || i32::try_from(displacement + 256).is_err() {
        return;
    }
    let word = slot << 4 | if writes(access) { WRITES } else { 0 };
    if let Some(elements) = elements {
        return model_gather(code, word, live, instruction, displacement, elements as u32);
    }
    with_register(code, live, |code, register| {
        let displacement = displacement + if base == RSP { code.pushed().into() } else { 0 };
        let scale = instruction.memory_index_scale();
        lea(
            code,
            register,
            MemoryOperand::with_base_index_scale_displ_size(base, index, scale, displacement, 8),
        );
        code.keeping_flags(live.flags(), |code| model_line(code, word, register));
    });
}

/// Gives the line at the address in a register to the model, if it is sampled.
fn model_line(code: &mut Snippet, word: u32, register: Register) {
    let test = Instruction::with2(Code::Test_rm64_imm32, register, SAMPLE_MASK as i32);
    code.instruction(&test.expect("test takes these"));
    if_zero(code, |code| call(code, LINE_ROUTINE, word, Some(register)));
}

/// Does that for each element of a gather or a scatter that its mask has on.
fn model_gather(
    code: &mut Snippet,
    word: u32,
    live: Live,
    instruction: &Instruction,
    displacement: i64,
    elements: u32,
) {
    const ROOM: i32 = 64;
    let emit =
        |code: &mut Snippet, made: Result<_, _>| code.instruction(&made.expect("it takes these"));
    let base = instruction.memory_base();
    let indexes = instruction.memory_index();
    let store = match (instruction.op_mask(), indexes.size()) {
        (Register::None, 16) => Code::VEX_Vmovups_xmmm128_xmm,
        (Register::None, _) => Code::VEX_Vmovups_ymmm256_ymm,
        (_, 16) => Code::EVEX_Vmovups_xmmm128_k1z_xmm,
        (_, 32) => Code::EVEX_Vmovups_ymmm256_k1z_ymm,
        _ => Code::EVEX_Vmovups_zmmm512_k1z_zmm,
    };
    // Before AVX-512, the mask is the signs of a vector.
    let signs = instruction.op2_register();
    let (read_mask, mask) =
        match (instruction.op_mask(), instruction.memory_size().size(), signs.is_ymm()) {
            (Register::None, 4, false) => (Code::VEX_Vmovmskps_r32_xmm, signs),
            (Register::None, 4, true) => (Code::VEX_Vmovmskps_r32_ymm, signs),
            (Register::None, _, false) => (Code::VEX_Vmovmskpd_r32_xmm, signs),
            (Register::None, _, true) => (Code::VEX_Vmovmskpd_r32_ymm, signs),
            (mask, ..) => (Code::VEX_Kmovw_r32_kr, mask),
        };
    let (load, index_bytes) = match instruction.is_vsib64() {
        true => (Code::Mov_r64_rm64, 8),
        false => (Code::Movsxd_r64_rm32, 4),
    };
    code.below_red_zone(|code| {
        [RCX, RDX, RSI].into_iter().for_each(|register| code.push(register));
        code.grow_stack(ROOM);
        let room = code.pushed();
        let displacement = displacement + if base == RSP { room.into() } else { 0 };
        lea(code, RCX, MemoryOperand::with_base_displ_size(base, displacement, 8));
        emit(code, Instruction::with2(store, MemoryOperand::with_base(RSP), indexes));
        emit(code, Instruction::with2(read_mask, Register::EDX, mask));
        code.bytes(&[0xf7, 0xd2]); // not edx
        code.keeping_flags(live.flags(), |code| {
            for element in 0..elements {
                emit(code, Instruction::with2(Code::Test_rm32_imm32, Register::EDX, 1 << element));
                if_zero(code, |code| {
                    let place = i64::from(code.pushed() - room) + i64::from(element * index_bytes);
                    emit(
                        code,
                        Instruction::with2(load, RSI, MemoryOperand::with_base_displ(RSP, place)),
                    );
                    let scale = instruction.memory_index_scale();
                    lea(code, RSI, MemoryOperand::with_base_index_scale(RCX, RSI, scale));
                    model_line(code, word, RSI);
                });
            }
        });
        code.grow_stack(-ROOM);
        [RSI, RDX, RCX].into_iter().for_each(|register| code.pop(register));
    });
}
