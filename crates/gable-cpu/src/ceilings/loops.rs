//! The benchmarks' loops. They are in assembly, so that no compiler or build profile changes them.
#![allow(unsafe_code)]

use std::arch::asm;

use super::kinds::{Arithmetic, Pattern};
use crate::machine::Vectors;

/// The loops take this much of an array at a time, at most.
const BLOCK_BYTES: usize = 512;

/// Runs `body`, in which `\i` counts through twelve registers, `rounds` times. Registers 0 to 15
/// begin as numbers near 1 of either type, and stay normal.
macro_rules! repeat {
    ($rounds:expr, $load:literal, $register:literal, $body:literal $(, $end:literal)?) => {
        // SAFETY: the caller has checked for these instructions. They read `ONES`, and change
        // only what a call may.
        unsafe {
            asm!(
                ".irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
                concat!($load, " ", $register, "\\i, [rsi]"),
                ".endr",
                ".p2align 6",
                "2:",
                ".rept 4",
                ".irp i, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11",
                $body,
                ".endr",
                ".endr",
                "dec rdi",
                "jnz 2b",
                $($end,)?
                inout("rdi") $rounds => _, inout("rsi") ONES.as_ptr() => _,
                inout("rdx") [0_u64; 16].as_mut_ptr() => _, clobber_abi("C"),
            )
        }
    };
}

/// Each half is 1 as an `f32`, and the whole is 0.0078 as an `f64`.
static ONES: [u32; 32] = [0x3f80_0000; 32];
/// How many times a round of [`repeat`] has its body.
const BODIES: u64 = 48;

/// Does `rounds` rounds, which must be some. Gives how many FLOPs or instructions that was.
pub fn compute(kind: Arithmetic, vectors: Vectors, rounds: u64) -> u64 {
    use {Arithmetic::*, Vectors::*};
    let lanes = vectors.bytes() as u64 / 8;
    // Without FMA, a body multiplies and adds into different registers where it can.
    match (kind, vectors) {
        (Fp64, Avx512) => {
            repeat!(rounds, "vmovups", "zmm", "vfmadd231pd zmm\\i, zmm14, zmm15", "vzeroupper")
        }
        (Fp32, Avx512) => {
            repeat!(rounds, "vmovups", "zmm", "vfmadd231ps zmm\\i, zmm14, zmm15", "vzeroupper")
        }
        (Fp64, AvxFma) => {
            repeat!(rounds, "vmovups", "ymm", "vfmadd231pd ymm\\i, ymm14, ymm15", "vzeroupper")
        }
        (Fp32, AvxFma) => {
            repeat!(rounds, "vmovups", "ymm", "vfmadd231ps ymm\\i, ymm14, ymm15", "vzeroupper")
        }
        (Fp64, Avx) => repeat!(
            rounds,
            "vmovups",
            "ymm",
            "vmulpd ymm12, ymm14, ymm15; vaddpd ymm\\i, ymm\\i, ymm12",
            "vzeroupper"
        ),
        (Fp32, Avx) => repeat!(
            rounds,
            "vmovups",
            "ymm",
            "vmulps ymm12, ymm14, ymm15; vaddps ymm\\i, ymm\\i, ymm12",
            "vzeroupper"
        ),
        (Fp64, Sse2) => repeat!(
            rounds,
            "movups",
            "xmm",
            "movaps xmm12, xmm14; mulpd xmm12, xmm15; addpd xmm\\i, xmm12"
        ),
        (Fp32, Sse2) => repeat!(
            rounds,
            "movups",
            "xmm",
            "movaps xmm12, xmm14; mulps xmm12, xmm15; addps xmm\\i, xmm12"
        ),
        (ScalarFp64, AvxFma | Avx512) => {
            repeat!(rounds, "vmovups", "xmm", "vfmadd231sd xmm\\i, xmm14, xmm15")
        }
        (ScalarFp32, AvxFma | Avx512) => {
            repeat!(rounds, "vmovups", "xmm", "vfmadd231ss xmm\\i, xmm14, xmm15")
        }
        (Unfused, Avx | AvxFma | Avx512) => repeat!(
            rounds,
            "vmovups",
            "xmm",
            "vmulsd xmm12, xmm14, xmm15; vaddsd xmm\\i, xmm\\i, xmm13"
        ),
        (ScalarFp64 | Unfused, _) => repeat!(
            rounds,
            "movups",
            "xmm",
            "movaps xmm12, xmm14; mulsd xmm12, xmm15; addsd xmm\\i, xmm12"
        ),
        (ScalarFp32, _) => repeat!(
            rounds,
            "movups",
            "xmm",
            "movaps xmm12, xmm14; mulss xmm12, xmm15; addss xmm\\i, xmm12"
        ),
        (Divide, _) => repeat!(rounds, "movups", "xmm", "divss xmm\\i, xmm15"),
        (Load, _) => repeat!(rounds, "movups", "xmm", "mov eax, [rsi + 8 * \\i]"),
        (Store, _) => repeat!(rounds, "movups", "xmm", "mov [rdx + 8 * \\i], esi"),
        // No one kind of unit can take all that a core can start.
        (Issue, _) => repeat!(
            rounds,
            "movups",
            "xmm",
            "mov eax, [rsi + 8 * \\i]; lea ecx, [rdi + 1]; xor r8d, r8d; xorps xmm\\i, xmm15"
        ),
    }
    let in_a_body = match kind {
        Fp64 => 2 * lanes,
        Fp32 => 4 * lanes,
        ScalarFp64 | ScalarFp32 | Unfused => 2,
        Divide | Load | Store => 1,
        Issue => 4,
    };
    rounds * BODIES * in_a_body
}

/// Runs `body`, in which `\i` counts through eight vectors, along three arrays at rdi, rsi and rdx.
macro_rules! sweep {
    ($arrays:expr, $bytes:expr, $passes:expr, $width:literal, $body:expr, $end:literal) => {
        // SAFETY: the caller has checked for these instructions. They stay within the arrays.
        unsafe {
            asm!(
                "2:",
                "mov rdi, r8",
                "mov rsi, r9",
                "mov rdx, r10",
                "lea rax, [r8 + rcx]",
                ".p2align 5",
                "3:",
                ".irp i, 0, 1, 2, 3, 4, 5, 6, 7",
                $body,
                ".endr",
                concat!("add rdi, 8 * ", $width),
                concat!("add rsi, 8 * ", $width),
                concat!("add rdx, 8 * ", $width),
                "cmp rdi, rax",
                "jb 3b",
                "dec r11",
                "jnz 2b",
                "sfence",
                $end,
                inout("r8") $arrays[0] => _, inout("r9") $arrays[1] => _, inout("r10") $arrays[2] => _,
                inout("rcx") $bytes => _, inout("r11") $passes => _, clobber_abi("C"),
            )
        }
    };
}

macro_rules! patterns {
    ($pattern:expr, $arrays:expr, $bytes:expr, $passes:expr, $v:literal, $register:literal, $width:literal, $end:literal) => {{
        macro_rules! load {
            ($array:literal) => {
                concat!($v, "movaps ", $register, "\\i, [", $array, " + \\i * ", $width, "];")
            };
        }
        macro_rules! store {
            ($how:literal, $array:literal) => {
                concat!($v, $how, " [", $array, " + \\i * ", $width, "], ", $register, "\\i;")
            };
        }
        match $pattern {
            Pattern::Read => sweep!($arrays, $bytes, $passes, $width, load!("rdi"), $end),
            Pattern::ReadThree => sweep!(
                $arrays,
                $bytes,
                $passes,
                $width,
                concat!(load!("rdi"), load!("rsi"), load!("rdx")),
                $end
            ),
            Pattern::Update => sweep!(
                $arrays,
                $bytes,
                $passes,
                $width,
                concat!(load!("rdi"), store!("movaps", "rdi")),
                $end
            ),
            Pattern::Triad => sweep!(
                $arrays,
                $bytes,
                $passes,
                $width,
                concat!(load!("rdi"), load!("rsi"), store!("movaps", "rdx")),
                $end
            ),
            Pattern::StreamingTriad => sweep!(
                $arrays,
                $bytes,
                $passes,
                $width,
                concat!(load!("rdi"), load!("rsi"), store!("movntps", "rdx")),
                $end
            ),
        }
    }};
}

/// Goes `passes` times over `memory`, which is aligned to a page. Gives the bytes of each array.
pub fn stream(pattern: Pattern, vectors: Vectors, memory: &mut [u8], passes: u64) -> usize {
    let count = if matches!(pattern, Pattern::Read | Pattern::Update) { 1 } else { 3 };
    let bytes = memory.len() / count / BLOCK_BYTES * BLOCK_BYTES;
    assert!(bytes > 0 && passes > 0 && memory.as_ptr().addr().is_multiple_of(BLOCK_BYTES));
    let start = memory.as_mut_ptr();
    let arrays = [0, 1, 2].map(|array| start.wrapping_add(array % count * bytes));
    match vectors {
        Vectors::Avx512 => patterns!(pattern, arrays, bytes, passes, "v", "zmm", 64, "vzeroupper"),
        Vectors::Avx | Vectors::AvxFma => {
            patterns!(pattern, arrays, bytes, passes, "v", "ymm", 32, "vzeroupper")
        }
        Vectors::Sse2 => patterns!(pattern, arrays, bytes, passes, "", "xmm", 16, ""),
    }
    bytes
}

/// Loads `hops` lines, each chosen by the one before, beginning with `line`. `memory` is all one odd
/// byte, so the walk comes to every line. Gives the line to go on from.
pub fn chase(memory: &[u8], mut line: u64, hops: u64) -> u64 {
    let mask = (1 << (memory.len() / 64).ilog2()) - 1_u64;
    assert!(hops > 0);
    // SAFETY: the mask keeps each load within `memory`.
    unsafe {
        asm!(
            "2:",
            "and {line}, {mask}",
            "mov {offset}, {line}",
            "shl {offset}, 6",
            "imul {line}, {line}, 1664525",
            "add {line}, [{memory} + {offset}]",
            "dec {hops}",
            "jnz 2b",
            line = inout(reg) line, offset = out(reg) _, hops = inout(reg) hops => _,
            mask = in(reg) mask, memory = in(reg) memory.as_ptr(), options(nostack, readonly),
        );
    }
    line
}
