//! Which parallel region a program that Clang compiled is about to begin.
//!
//! OMPT gives only a return address, and after a tail call that is in some other function. So the
//! runtime looks at the call on its way to LLVM's library. It has any number of arguments, which
//! only a jump can pass on.

use std::arch::naked_asm;
use std::ffi::c_char;

use super::ompt::ANNOUNCED;
use super::site::Site;
use crate::host::{c_text, guard};

/// `ident_t`.
#[repr(C)]
struct Location {
    _flags: [i32; 4],
    /// `;file;function;line;column;;`
    source: *const c_char,
}

/// Gives the library's own function.
extern "C" fn announce(location: Option<&Location>, _count: usize, body: usize) -> usize {
    // SAFETY: the compiler has put a string there.
    let source = || location.map(|at| unsafe { c_text(at.source) }).unwrap_or_default();
    let site = guard(None, || Some(Site::at(body, Some(c"__kmpc_fork_call"), source)));
    ANNOUNCED.set(site);
    Site::starter(site, "__kmpc_fork_call").1
}

/// The registers that hold arguments are kept over [`announce`]. All of them are words.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_fork_call() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "call {announce}",
        "mov r11, rax",
        ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "jmp r11",
        ".cfi_endproc",
        announce = sym announce,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-80]!",
        ".cfi_def_cfa_offset 80",
        ".cfi_offset x30, -72",
        "stp x0, x1, [sp, #16]",
        "stp x2, x3, [sp, #32]",
        "stp x4, x5, [sp, #48]",
        "stp x6, x7, [sp, #64]",
        "bl {announce}",
        "mov x16, x0",
        "ldp x0, x1, [sp, #16]",
        "ldp x2, x3, [sp, #32]",
        "ldp x4, x5, [sp, #48]",
        "ldp x6, x7, [sp, #64]",
        "ldp x29, x30, [sp], #80",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x30",
        "br x16",
        ".cfi_endproc",
        announce = sym announce,
    );
}
