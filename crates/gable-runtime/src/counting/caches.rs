//! A model of the caches, for the one line in each page that is sampled.
//!
//! Those lines meet only each other in a cache, so a model of their sets alone sees the same misses
//! as a model of all. Each set is kept in order of use. A line counts as written back from a level
//! when it first becomes changed there, so that the writer pays for it and not a later kernel.
//!
//! The routines run between any two instructions of the program. So they are in assembly, and touch
//! no vector register and no library.

use std::arch::naked_asm;
use std::mem::offset_of;

use gable_wire::records::counting::{
    ACCESSES_KEPT, ACCESSES_SEEN, BURST, CHUNK_SLOTS, COUNTERS, DROPPED, FIRST_MEETINGS, MARKS,
    MODEL_SLOTS, SAMPLE_BIAS, WARMING, WRITES,
};

use super::area::Area;
use super::levels::{KNOWN_PAGES, Levels};

/// An access that replaces the whole line, which therefore is not fetched.
const REPLACES: u32 = 2;

pub(super) fn line_routine() -> usize {
    line as *const () as usize
}

pub(super) fn string_routine() -> usize {
    string as *const () as usize
}

#[unsafe(naked)]
unsafe extern "C" fn line() {
    naked_asm!(
        "pushfq",
        "push rsi",
        "push rdi",
        "mov esi, [rsp + 32]",
        "mov rdi, [rsp + 40]",
        "shr rdi, 12",
        "call {touch}",
        "pop rdi",
        "pop rsi",
        "popfq",
        "ret",
        touch = sym touch,
    );
}

#[unsafe(naked)]
unsafe extern "C" fn string() {
    naked_asm!(
        "pushfq",
        ".irp r, rax, rcx, rdx, rsi, rdi",
        "push \\r",
        ".endr",
        "mov rdx, rcx",
        "mov ecx, [rsp + 56]",
        "shr ecx, 2",
        "and ecx, 3",
        "shl rdx, cl",
        "test rdx, rdx",
        "jz 3f",
        "mov rax, rsi",
        "mov esi, [rsp + 56]",
        "and esi, -16",
        "test byte ptr [rsp + 56], 1",
        "jz 2f",
        "call 4f",
        "2:",
        "mov rax, [rsp]",
        "or esi, {whole_write}",
        "call 4f",
        "3:",
        ".irp r, rdi, rsi, rdx, rcx, rax",
        "pop \\r",
        ".endr",
        "popfq",
        "ret",
        // Touches the sampled lines among the rdx bytes at rax.
        "4:",
        "lea rdi, [rax + {bias} + 4096 - 64]",
        "lea rax, [rax + rdx + {bias} + 4095]",
        "shr rdi, 12",
        "shr rax, 12",
        "5:",
        "cmp rdi, rax",
        "jae 6f",
        "call {touch}",
        "inc rdi",
        "jmp 5b",
        "6:",
        "ret",
        whole_write = const WRITES | REPLACES,
        bias = const SAMPLE_BIAS,
        touch = sym touch,
    );
}

/// Accesses the sampled line of page rdi as esi says. Changes only the flags.
#[unsafe(naked)]
unsafe extern "C" fn touch() {
    naked_asm!(
        ".irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11, rbx",
        "push \\r",
        ".endr",
        "mov r9, gs:[{own_address}]",
        "lea r10, [r9 + {levels}]",
        "mov eax, esi",
        "shr eax, 4",
        "mov ecx, eax",
        "shr ecx, {chunk_bits}",
        "mov byte ptr [r9 + rcx + {marks}], 1",
        "lea ecx, [rax + {model_slots} - 1]",
        "shr ecx, {chunk_bits}",
        "mov byte ptr [r9 + rcx + {marks}], 1",
        "lea rcx, [r9 + {dropped}]",
        "lea r9, [r9 + rax * 8 + {counters}]",
        "inc qword ptr [r9 + 8 * {seen}]",
        "cmp byte ptr gs:[{burst}], {warming}",
        "cmove r9, rcx",
        "inc qword ptr [r9 + 8 * {kept}]",
        "push r9",
        // Pages lie anywhere in physical memory, which chooses the set.
        "movabs r11, 0x9e3779b97f4a7c15",
        "imul r11, rdi",
        "shr r11, 32",
        "mov eax, esi",
        "and eax, {writes}",
        "lea rdi, [rax + rdi * 2]",
        // Each level: r10 is the level, r9 its two counters, rbx the set.
        "2:",
        "cmp qword ptr [r10], 0",
        "je 6f",
        "mov eax, [r10 + 8]",
        "mov ecx, [r10 + 12]",
        "imul rax, r11",
        "shr rax, 32",
        "imul rax, rcx",
        "mov rbx, [r10]",
        "lea rbx, [rbx + rax * 8]",
        "mov rax, rbx",
        "mov rdx, rdi",
        // The line goes to the front, and pushes the others back as far as its old place.
        "3:",
        "mov r8, [rax]",
        "mov [rax], rdx",
        "mov rdx, r8",
        "xor r8, rdi",
        "shr r8, 1",
        "jz 4f",
        "add rax, 8",
        "dec ecx",
        "jnz 3b",
        "test esi, {replaces}",
        "jnz 5f",
        "inc qword ptr [r9]",
        "jmp 5f",
        // A hit goes further only to tell the next level that the line is now changed.
        "4:",
        "and edx, 1",
        "or [rbx], rdx",
        "not edx",
        "and edx, esi",
        "test edx, {writes}",
        "jz 7f",
        "or esi, {replaces}",
        "5:",
        "mov eax, esi",
        "and eax, {writes}",
        "add [r9 + 8], rax",
        "add r9, 16",
        "add r10, 16",
        "jmp 2b",
        // It has gone past the last level. Bit 2 * page says that it was fetched, and the next written.
        "6:",
        "mov r9, [rsp]",
        "mov r10, gs:[{met}]",
        "and edi, {known_bits} - 2",
        "test esi, {replaces}",
        "jnz 8f",
        "bts [r10], rdi",
        "sbb qword ptr [r9 + 8 * {first}], -1",
        "8:",
        "test esi, {writes}",
        "jz 7f",
        "inc edi",
        "bts [r10], rdi",
        "sbb qword ptr [r9 + 8 * {first} + 8], -1",
        "7:",
        "pop r9",
        ".irp r, rbx, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax",
        "pop \\r",
        ".endr",
        "ret",
        own_address = const offset_of!(Area, own_address),
        levels = const offset_of!(Area, levels),
        met = const offset_of!(Area, levels) + offset_of!(Levels, met),
        known_bits = const 2 * KNOWN_PAGES,
        first = const FIRST_MEETINGS,
        model_slots = const MODEL_SLOTS,
        chunk_bits = const CHUNK_SLOTS.ilog2(),
        marks = const MARKS,
        counters = const COUNTERS,
        dropped = const DROPPED,
        seen = const ACCESSES_SEEN,
        kept = const ACCESSES_KEPT,
        burst = const BURST,
        warming = const WARMING,
        writes = const WRITES,
        replaces = const REPLACES,
    );
}
