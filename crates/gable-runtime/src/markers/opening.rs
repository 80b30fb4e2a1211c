//! Answering a program that opens a ROCTx library by name, whether or not one is installed, and
//! noticing one that opens PyTorch.
//!
//! The loader resolves a name by the file that asks, so the call is passed on by a jump.

use std::arch::naked_asm;
use std::ffi::{CString, c_char};
use std::sync::OnceLock;

use crate::host::{c_text, guard};
use crate::loader::{self, Function};
use crate::recorder::recording;

/// Versions may follow.
const LIBRARIES: [&[u8]; 2] = [b"libroctx64.so", b"librocprofiler-sdk-roctx.so"];

#[repr(C)]
struct Opening {
    path: *const c_char,
    function: usize,
}

/// The library that serves the programs that link to ROCTx.
fn in_place_of(path: &[u8]) -> Option<*const c_char> {
    static SERVER: OnceLock<CString> = OnceLock::new();
    let name = path.rsplit(|&byte| byte == b'/').next()?;
    LIBRARIES.iter().find(|library| name.starts_with(library)).and_then(|_| recording())?;
    let server = loader::definer(c"roctxRangePushA").filter(|file| !file.path.is_empty())?;
    Some(SERVER.get_or_init(|| server.path).as_ptr())
}

extern "C" fn prepare(path: *const c_char) -> Opening {
    static REAL: Function = Function::named("dlopen\0");
    extern "C" fn refuse() -> usize {
        0
    }
    // SAFETY: `dlopen` takes null or a string.
    let text = unsafe { c_text(path) };
    let other = guard(None, || in_place_of(text));
    let function = guard(None, || crate::torch::opener(text)).or_else(|| REAL.next_address());
    let function = function.unwrap_or(refuse as *const () as usize);
    Opening { path: other.unwrap_or(path), function }
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlopen() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "push rsi",
        ".cfi_adjust_cfa_offset 8",
        "call {prepare}",
        "pop rsi",
        ".cfi_adjust_cfa_offset -8",
        "mov rdi, rax",
        "jmp rdx",
        ".cfi_endproc",
        prepare = sym prepare,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "stp x1, x30, [sp, #-16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x30, -8",
        "bl {prepare}",
        "mov x16, x1",
        "ldp x1, x30, [sp], #16",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x30",
        "br x16",
        ".cfi_endproc",
        prepare = sym prepare,
    );
}
