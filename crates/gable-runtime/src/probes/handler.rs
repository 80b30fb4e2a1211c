//! The code that every probe calls.
//!
//! It takes a word in eax, may change rax and rcx, and keeps every other register and the flags.
//! It claims a place in the buffer with one instruction, so a signal handler that interrupts it,
//! even one that never returns, leaves the buffer in order.

use std::arch::x86_64::_rdtsc;
use std::arch::{asm, naked_asm};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use gable_wire::Recording;
use gable_wire::probes::{Event, Kind};

use super::file::Buffer;
use super::local::{self, local};
use super::system::set_signal_mask;
use super::threads::make_room;
use crate::pause::{RESUMES, is_collecting};
use crate::vector_registers;

/// The address of the word that is not 0 while the launcher has suspended recording.
static SUSPENDED: AtomicUsize = AtomicUsize::new(0);

pub fn address() -> usize {
    handler as *const () as usize
}

/// Makes the handler ready, and gives how many ticks it takes.
pub fn prepare(recording: &'static Recording) -> f64 {
    static NEVER: u64 = 0;
    local::prepare();
    vector_registers::prepare();
    // This gives `RESUMES` its first value.
    is_collecting();
    SUSPENDED.store(&raw const NEVER as usize, Relaxed);
    let ticks = (0..4).map(|_| measure()).fold(f64::MAX, f64::min);
    recording.suspension().inspect(|word| SUSPENDED.store(word.as_ptr().addr(), Relaxed));
    ticks
}

fn measure() -> f64 {
    const CALLS: usize = 256;
    let mut events = [Event::default(); CALLS];
    let places = events.as_mut_ptr_range();
    let mut buffer = Buffer { next: places.start, end: places.end, last_stack: 0 };
    let mask = set_signal_mask(u64::MAX);
    local().buffer.set(&raw mut buffer);
    // SAFETY: the buffer has room for all the calls, and the handler keeps what is not named.
    let ticks = unsafe {
        let start = _rdtsc();
        asm!(
            "2:", "mov eax, 8", "call {handler}", "dec {left}", "jnz 2b",
            handler = sym handler, left = inout(reg) CALLS => _, out("rax") _, out("rcx") _,
        );
        _rdtsc().wrapping_sub(start)
    };
    local().buffer.set(std::ptr::null_mut());
    set_signal_mask(mask);
    ticks as f64 / CALLS as f64
}

#[unsafe(naked)]
unsafe extern "C" fn handler() {
    naked_asm!(
        ".cfi_startproc",
        "push rdx; .cfi_adjust_cfa_offset 8",
        "push rsi; .cfi_adjust_cfa_offset 8",
        "push rdi; .cfi_adjust_cfa_offset 8",
        "push r8; .cfi_adjust_cfa_offset 8",
        "mov edx, eax",
        "lahf; seto al",
        "push rax; .cfi_adjust_cfa_offset 8",
        // rsi: the first half of the event.
        "mov rsi, rsp; shr rsi, 3; shl rsi, 32; or rsi, rdx",
        "2:",
        "mov rcx, [rip + {offset}]; mov rdi, fs:[rcx]",
        "cmp byte ptr fs:[rcx + {is_paused}], 0; jne 7f",
        "mov rcx, [rip + {suspended}]",
        "cmp qword ptr [rcx], 0; jne 7f",
        "cmp dword ptr [rip + {resumes}], 0; jle 7f",
        "test rdi, rdi; jz 6f",
        "3:",
        "rdtsc; shl rdx, 32; lea r8, [rdx + rax]",
        "mov rcx, [rdi]",
        "4:",
        "cmp rcx, [rdi + 8]; jae 6f",
        "xor eax, eax; cmpxchg [rcx], rsi",
        "lea rcx, [rcx + 16]; jne 4b",
        "mov [rcx - 8], r8; mov [rdi], rcx; mov [rdi + 16], rsp",
        "5:",
        ".cfi_remember_state",
        "pop rax; .cfi_adjust_cfa_offset -8",
        "add al, 127; sahf",
        "pop r8; .cfi_adjust_cfa_offset -8",
        "pop rdi; .cfi_adjust_cfa_offset -8",
        "pop rsi; .cfi_adjust_cfa_offset -8",
        "pop rdx; .cfi_adjust_cfa_offset -8",
        "ret",
        ".cfi_restore_state",
        "6:",
        "call {make_room}",
        "test al, al; jnz 2b; jmp 5b",
        // In a pause, only what may end a call that was recorded.
        "7:",
        "test esi, {begins}; jnz 5b",
        "test rdi, rdi; jz 5b",
        "cmp rsp, [rdi + 16]; jb 5b",
        "jmp 3b",
        ".cfi_endproc",
        offset = sym local::OFFSET,
        is_paused = const std::mem::offset_of!(local::Local, is_paused),
        suspended = sym SUSPENDED,
        resumes = sym RESUMES,
        make_room = sym make_room_keeping_registers,
        begins = const Kind::BEGINS,
    )
}

/// Keeps rsi and all that the handler has not saved.
#[unsafe(naked)]
unsafe extern "C" fn make_room_keeping_registers() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp; .cfi_adjust_cfa_offset 8; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "push rsi; push r9; push r10; push r11; pushfq; cld",
        "lea rsi, [rip + {make_room}]; call {call_keeping}",
        "popfq; pop r11; pop r10; pop r9; pop rsi",
        "pop rbp; .cfi_def_cfa rsp, 8; .cfi_restore rbp",
        "ret",
        ".cfi_endproc",
        call_keeping = sym vector_registers::call_keeping,
        make_room = sym make_room,
    )
}
