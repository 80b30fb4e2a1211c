//! Calling Rust from a probe, which runs between any two instructions of the program. Compiled
//! code and the C library's `memset` may use every vector register.

use std::arch::naked_asm;
use std::arch::x86_64::{__cpuid, __cpuid_count};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// The x87, SSE, AVX and AVX-512 registers.
const VECTOR_STATE: u32 = 0xe7;
const LEGACY_STATE_SIZE: usize = 512 + 64;

static STATE_SIZE: AtomicUsize = AtomicUsize::new(LEGACY_STATE_SIZE);
static HAS_XSAVE: AtomicBool = AtomicBool::new(false);

/// Learns which registers this processor has. Call it before any probe runs.
pub fn prepare() {
    if __cpuid(1).ecx & 1 << 27 != 0 {
        let parts = (2..8).filter(|part| VECTOR_STATE >> part & 1 == 1);
        let ends = parts.map(|part| __cpuid_count(0xd, part)).map(|at| (at.eax + at.ebx) as usize);
        STATE_SIZE.fetch_max(ends.max().unwrap_or(0), Relaxed);
        HAS_XSAVE.store(true, Relaxed);
    }
}

/// Calls the function at rsi with rdi, and gives its eax. It is like any C function, but keeps the
/// vector registers and takes a stack of any alignment.
#[unsafe(naked)]
pub unsafe extern "C" fn call_keeping() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp; .cfi_adjust_cfa_offset 8; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "sub rsp, [rip + {size}]; and rsp, -64",
        "cmp byte ptr [rip + {has_xsave}], 0; je 2f",
        // `xrstor` demands zeros in the header, which `xsave` does not write.
        ".irp at, 512, 520, 528, 536, 544, 552, 560, 568",
        "mov qword ptr [rsp + \\at], 0",
        ".endr",
        "mov eax, {state}; xor edx, edx; xsave64 [rsp]",
        "call rsi; mov ecx, eax",
        "mov eax, {state}; xor edx, edx; xrstor64 [rsp]",
        "mov eax, ecx; jmp 3f",
        "2:",
        "fxsave64 [rsp]; call rsi; fxrstor64 [rsp]",
        "3:",
        "leave; .cfi_def_cfa rsp, 8; .cfi_restore rbp",
        "ret",
        ".cfi_endproc",
        size = sym STATE_SIZE,
        has_xsave = sym HAS_XSAVE,
        state = const VECTOR_STATE,
    )
}
