//! AMD's benchmarks, as HIP source that the installed ROCm compiles. None has run on hardware.

use super::KNOWN_KERNEL;
use super::benchmark::{ACCESS_BYTES, Benchmark, Shape, THREADS, TILE_BYTES};

pub(super) const KERNELS: &str = include_str!("kernels.hip");

/// Instructions in one repeat, beside which those of the loop do not count.
const VECTOR_STEPS: u64 = 128;
const MATRIX_STEPS: u64 = 16;
const SHARED_STEPS: u64 = 16;

/// A ceiling, how the names of its chips start, the type of `x` and `a`, a step, and its operations.
/// FP16 and FP32 are pairs, because the packed instructions are twice as fast.
#[rustfmt::skip]
const VECTOR: [(&str, &str, &str, &str, u64); 7] = [
    ("FP16Flops", "gfx", "Vector<_Float16, 2>", "x * x + a", 4),
    ("FP32Flops", "gfx", "Vector<float, 2>", "x * x + a", 4),
    ("FP64Flops", "gfx", "double", "x * x + a", 2),
    ("I8Ops", "gfx9", "int", "__builtin_amdgcn_sdot4(a, a, x, false)", 8),
    ("I8Ops", "gfx11", "int", "__builtin_amdgcn_sudot4(true, a, true, a, x, false)", 8),
    ("I32Ops", "gfx", "unsigned", "x * x + a", 2),
    ("I64Ops", "gfx", "unsigned long", "x * x + a", 2),
];

/// A matrix instruction of a wave.
struct Matrix {
    ceiling: &'static str,
    /// How the names of the chips start on which it is the fastest way.
    chips: &'static [&'static str],
    /// The types of the result `x` and of the factor `a`.
    types: [&'static str; 2],
    /// Its builtin's name after `__builtin_amdgcn_`, with its arguments.
    call: &'static str,
    shape: [u64; 3],
}

const CDNA: &[&str] = &["gfx908", "gfx90a", "gfx94", "gfx95"];
const FLOATS: &str = "Vector<float, 16>";
const INTS: &str = "Vector<int, 16>";

/// The fourth and fifth arguments of `f8f6f4` choose the factors' type.
#[rustfmt::skip]
const MATRIX: [Matrix; 18] = [
    Matrix { ceiling: "MFMAF4Flops", chips: &["gfx95"], types: [FLOATS, "Vector<int, 8>"], call: "mfma_scale_f32_32x32x64_f8f6f4(a, a, x, 4, 4, 0, 0, 0, 0)", shape: [32, 32, 64] },
    Matrix { ceiling: "MFMAF6Flops", chips: &["gfx95"], types: [FLOATS, "Vector<int, 8>"], call: "mfma_scale_f32_32x32x64_f8f6f4(a, a, x, 2, 2, 0, 0, 0, 0)", shape: [32, 32, 64] },
    Matrix { ceiling: "MFMAF8Flops", chips: &["gfx95"], types: [FLOATS, "Vector<int, 8>"], call: "mfma_scale_f32_32x32x64_f8f6f4(a, a, x, 0, 0, 0, 0, 0, 0)", shape: [32, 32, 64] },
    Matrix { ceiling: "MFMAF8Flops", chips: &["gfx94"], types: [FLOATS, "long"], call: "mfma_f32_32x32x16_fp8_fp8(a, a, x, 0, 0, 0)", shape: [32, 32, 16] },
    Matrix { ceiling: "MFMAF16Flops", chips: &["gfx95"], types: [FLOATS, "Vector<_Float16, 8>"], call: "mfma_f32_32x32x16_f16(a, a, x, 0, 0, 0)", shape: [32, 32, 16] },
    Matrix { ceiling: "MFMAF16Flops", chips: &["gfx908", "gfx90a", "gfx94"], types: [FLOATS, "Vector<_Float16, 4>"], call: "mfma_f32_32x32x8f16(a, a, x, 0, 0, 0)", shape: [32, 32, 8] },
    Matrix { ceiling: "MFMABF16Flops", chips: &["gfx95"], types: [FLOATS, "Vector<__bf16, 8>"], call: "mfma_f32_32x32x16_bf16(a, a, x, 0, 0, 0)", shape: [32, 32, 16] },
    Matrix { ceiling: "MFMABF16Flops", chips: &["gfx90a", "gfx94"], types: [FLOATS, "Vector<short, 4>"], call: "mfma_f32_32x32x8bf16_1k(a, a, x, 0, 0, 0)", shape: [32, 32, 8] },
    Matrix { ceiling: "MFMABF16Flops", chips: &["gfx908"], types: [FLOATS, "Vector<short, 2>"], call: "mfma_f32_32x32x4bf16(a, a, x, 0, 0, 0)", shape: [32, 32, 4] },
    Matrix { ceiling: "MFMATF32Flops", chips: &["gfx94"], types: [FLOATS, "Vector<float, 2>"], call: "mfma_f32_32x32x4_xf32(a, a, x, 0, 0, 0)", shape: [32, 32, 4] },
    Matrix { ceiling: "MFMAF32Flops", chips: CDNA, types: [FLOATS, "float"], call: "mfma_f32_32x32x2f32(a, a, x, 0, 0, 0)", shape: [32, 32, 2] },
    Matrix { ceiling: "MFMAF64Flops", chips: &["gfx90a", "gfx94", "gfx95"], types: ["Vector<double, 4>", "double"], call: "mfma_f64_16x16x4f64(a, a, x, 0, 0, 0)", shape: [16, 16, 4] },
    Matrix { ceiling: "MFMAI8Ops", chips: &["gfx95"], types: [INTS, "Vector<int, 4>"], call: "mfma_i32_32x32x32_i8(a, a, x, 0, 0, 0)", shape: [32, 32, 32] },
    Matrix { ceiling: "MFMAI8Ops", chips: &["gfx94"], types: [INTS, "long"], call: "mfma_i32_32x32x16_i8(a, a, x, 0, 0, 0)", shape: [32, 32, 16] },
    Matrix { ceiling: "MFMAI8Ops", chips: &["gfx908", "gfx90a"], types: [INTS, "int"], call: "mfma_i32_32x32x8i8(a, a, x, 0, 0, 0)", shape: [32, 32, 8] },
    Matrix { ceiling: "WMMAF16Flops", chips: &["gfx11"], types: ["Vector<float, 8>", "Vector<_Float16, 16>"], call: "wmma_f32_16x16x16_f16_w32(a, a, x)", shape: [16, 16, 16] },
    Matrix { ceiling: "WMMABF16Flops", chips: &["gfx11"], types: ["Vector<float, 8>", "Vector<short, 16>"], call: "wmma_f32_16x16x16_bf16_w32(a, a, x)", shape: [16, 16, 16] },
    Matrix { ceiling: "WMMAI8Ops", chips: &["gfx11"], types: ["Vector<int, 8>", "Vector<int, 4>"], call: "wmma_i32_16x16x16_iu8_w32(true, a, true, a, x, false)", shape: [16, 16, 16] },
];

/// The benchmarks that `arch` can run. Those of one ceiling are neighbours.
pub(super) fn benchmarks(arch: &str, l2_bytes: u64) -> Vec<Benchmark> {
    // RDNA calls its nearest cache L0, and has another level before L2.
    let (nearest, wave) = if arch.starts_with("gfx9") { ("L1Bw", 64) } else { ("L0Bw", 32) };
    let sweep = |ceiling, shape| Benchmark {
        shape,
        ..kernel(ceiling, "", "sweep(buffer, extent, repeats)", TILE_BYTES / u64::from(THREADS))
    };
    let shared = format!("shared<{SHARED_STEPS}>(buffer, repeats)");
    let mut list = vec![
        stream(4, 0),
        stream(1, 1),
        stream(0, 1),
        // No part of a die's L2 repeats another, so the region can take half, and dwarf L1.
        sweep("L2Bw", Shape::within_l2(2 * l2_bytes)),
        sweep(nearest, Shape::Sweep { bytes: TILE_BYTES }),
        kernel("LDSBw", "", &shared, SHARED_STEPS * ACCESS_BYTES),
    ];
    for (ceiling, _, of, step, operations) in VECTOR.into_iter().filter(|it| arch.starts_with(it.1))
    {
        list.push(arithmetic(ceiling, [of, of], (8, VECTOR_STEPS), step, operations));
    }
    for matrix in MATRIX.iter().filter(|it| it.chips.iter().any(|chip| arch.starts_with(chip))) {
        let step = format!("__builtin_amdgcn_{}", matrix.call);
        let operations = 2 * matrix.shape.iter().product::<u64>() / wave;
        list.push(arithmetic(matrix.ceiling, matrix.types, (2, MATRIX_STEPS), &step, operations));
    }
    list
}

/// The benchmarks of `arch` and [`KNOWN_KERNEL`], as one program.
pub(super) fn source(arch: &str) -> String {
    let name = KNOWN_KERNEL.name;
    let steps = KNOWN_KERNEL.flops / KNOWN_KERNEL.work_items / 2;
    let lines = String::from_iter(benchmarks(arch, 0).into_iter().map(|it| it.source));
    format!("{KERNELS}{lines}KERNEL({name}, gable::known<{steps}>(buffer, extent))\n")
}

fn kernel(ceiling: &'static str, variant: &str, call: &str, work: u64) -> Benchmark {
    let kernel = format!("ceiling_{ceiling}{variant}");
    let source = format!("KERNEL({kernel}, gable::{call})\n");
    Benchmark { ceiling, kernel, source, shape: Shape::OnChip, threads: THREADS, work }
}

fn stream(reads: u64, writes: u64) -> Benchmark {
    let arrays = reads + writes;
    let call = format!("stream<{reads}, {writes}>(buffer, extent)");
    let variant = format!("_{reads}_reads_{writes}_writes");
    let shape = Shape::Stream { arrays };
    Benchmark { shape, ..kernel("HBMBw", &variant, &call, arrays * ACCESS_BYTES) }
}

fn arithmetic(
    ceiling: &'static str,
    [x, a]: [&str; 2],
    (chains, steps): (u64, u64),
    step: &str,
    operations: u64,
) -> Benchmark {
    let step = format!("[] __attribute__((device)) ({x} x, {a} a) {{ return {step}; }}");
    let call = format!("arithmetic<{x}, {a}, {chains}, {steps}>(buffer, repeats, {step})");
    kernel(ceiling, "", &call, steps * operations)
}
