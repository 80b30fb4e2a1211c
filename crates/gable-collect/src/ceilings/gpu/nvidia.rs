//! NVIDIA's benchmarks, as PTX that the driver compiles for whatever chip it has.

use std::ops::RangeInclusive;

use super::KNOWN_KERNEL;
use super::benchmark::{ACCESS_BYTES, Benchmark, Shape, THREADS, TILE_BYTES};

const FRAME: &str = include_str!("kernel.ptx");
const WARP: u64 = 32;
/// Independent results of a thread, to hide the latency of each instruction.
const CHAINS: usize = 8;
/// Instructions in one repeat, beside which those of the loop do not count.
const VECTOR_STEPS: usize = 256;
const MATRIX_STEPS: usize = 16;
const SHARED_STEPS: usize = 16;
const WORDS: &str = "{%word0, %word1, %word2, %word3}";
/// Makes the result depend on all of [`WORDS`].
const DIGEST: &str = "lop3.b32 %word0, %word0, %word1, %word2, 0x96;
    lop3.b32 %result, %result, %word0, %word3, 0x96;\n";

/// The PTX version and target that an instruction needs.
type Dialect = (&'static str, &'static str);
const TURING: Dialect = ("7.0", "75");
const AMPERE: Dialect = ("7.0", "80");

/// A ceiling, an instruction, the bits of its operands, and its operations for each thread.
const VECTOR: [(&str, &str, u32, u64); 6] = [
    ("FP16Flops", "fma.rn.f16x2", 32, 4),
    ("FP32Flops", "fma.rn.f32", 32, 2),
    ("FP64Flops", "fma.rn.f64", 64, 2),
    ("I8Ops", "dp4a.s32.s32", 32, 8),
    ("I32Ops", "mad.lo.s32", 32, 2),
    ("I64Ops", "mad.lo.s64", 64, 2),
];

/// A matrix instruction of a warp.
struct Mma {
    ceiling: &'static str,
    /// The compute capabilities on which it is the fastest way.
    chips: &'static [RangeInclusive<u32>],
    dialect: Dialect,
    shape: [u64; 3],
    types: &'static str,
    /// Registers of the result and of the two factors.
    registers: [usize; 3],
}

/// Hopper is faster with `wgmma`. Data-centre Blackwell is several times faster with `tcgen05`,
/// for which there is no benchmark: its data sheet is nearer the truth than `mma` would be.
const SINCE_AMPERE: &[RangeInclusive<u32>] = &[80..=89, 120..=129];
const SINCE_ADA: &[RangeInclusive<u32>] = &[89..=89, 120..=129];
const SCALED_FP6: &str = "kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e3m2.e3m2.f32.ue8m0";
const SCALED_FP4: &str = "kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0";

/// GeForce cards add into FP32 at half the rate, so results are FP16 where they can be.
#[rustfmt::skip]
const MMA: [Mma; 12] = [
    Mma { ceiling: "MFMAF4Flops", chips: &[120..=120], dialect: ("8.7", "120a"), shape: [16, 8, 64], types: SCALED_FP4, registers: [4, 4, 2] },
    Mma { ceiling: "MFMAF6Flops", chips: &[120..=120], dialect: ("8.7", "120a"), shape: [16, 8, 32], types: SCALED_FP6, registers: [4, 4, 2] },
    Mma { ceiling: "MFMAF8Flops", chips: SINCE_ADA, dialect: ("8.4", "89"), shape: [16, 8, 32], types: "f32.e4m3.e4m3.f32", registers: [4, 4, 2] },
    Mma { ceiling: "MFMAF8Flops", chips: SINCE_ADA, dialect: ("8.7", "89"), shape: [16, 8, 32], types: "f16.e4m3.e4m3.f16", registers: [2, 4, 2] },
    Mma { ceiling: "MFMAF16Flops", chips: &[75..=75], dialect: TURING, shape: [16, 8, 8], types: "f16.f16.f16.f16", registers: [2, 2, 1] },
    Mma { ceiling: "MFMAF16Flops", chips: SINCE_AMPERE, dialect: AMPERE, shape: [16, 8, 16], types: "f16.f16.f16.f16", registers: [2, 4, 2] },
    Mma { ceiling: "MFMABF16Flops", chips: SINCE_AMPERE, dialect: AMPERE, shape: [16, 8, 16], types: "f32.bf16.bf16.f32", registers: [4, 4, 2] },
    Mma { ceiling: "MFMATF32Flops", chips: SINCE_AMPERE, dialect: AMPERE, shape: [16, 8, 8], types: "f32.tf32.tf32.f32", registers: [4, 4, 2] },
    Mma { ceiling: "MFMAF64Flops", chips: &[80..=89, 100..=129], dialect: AMPERE, shape: [8, 8, 4], types: "f64.f64.f64.f64", registers: [2, 1, 1] },
    Mma { ceiling: "MFMAF64Flops", chips: &[90..=90], dialect: ("7.8", "90"), shape: [16, 8, 8], types: "f64.f64.f64.f64", registers: [4, 4, 2] },
    Mma { ceiling: "MFMAI8Ops", chips: &[75..=75], dialect: TURING, shape: [8, 8, 16], types: "s32.s8.s8.s32", registers: [2, 1, 1] },
    Mma { ceiling: "MFMAI8Ops", chips: SINCE_AMPERE, dialect: AMPERE, shape: [16, 8, 32], types: "s32.s8.s8.s32", registers: [4, 4, 2] },
];

/// Hopper's instructions of four warps: a ceiling, K, the types, and the operands that scale.
const WGMMA: [(&str, u64, &str, &str); 5] = [
    ("MFMAF8Flops", 32, "f32.e4m3.e4m3", ", 1, 1"),
    ("MFMAF16Flops", 16, "f32.f16.f16", ", 1, 1, 0"),
    ("MFMABF16Flops", 16, "f32.bf16.bf16", ", 1, 1, 0"),
    ("MFMATF32Flops", 8, "f32.tf32.tf32", ", 1, 1"),
    ("MFMAI8Ops", 32, "s32.s8.s8", ""),
];

/// The benchmarks that `arch` can run. Those of one ceiling are neighbours.
pub(super) fn benchmarks(arch: &str, l2_bytes: u64) -> Vec<Benchmark> {
    let chip: u32 = arch.trim_start_matches("sm_").parse().unwrap_or(0);
    let l2 = Shape::within_l2(l2_bytes);
    let mut list = vec![stream(2, 0), stream(1, 1), stream(0, 1)];
    list.extend([sweep("L2Bw", "cg", l2, 0), sweep("L2Bw", "cg", l2, 1)]);
    list.extend([sweep("L1Bw", "ca", Shape::Sweep { bytes: TILE_BYTES }, 0), shared()]);
    list.extend(VECTOR.map(vector));
    list.extend(MMA.iter().filter(|it| it.chips.iter().any(|it| it.contains(&chip))).map(mma));
    list.extend(WGMMA.into_iter().filter(|_| chip == 90).map(wgmma));
    list
}

/// The module of [`KNOWN_KERNEL`].
pub(super) fn known_kernel() -> String {
    let steps = (KNOWN_KERNEL.flops / KNOWN_KERNEL.work_items / 2) as usize;
    let body = format!(
        ".reg .f64 %x;
        mad.lo.u64 %address, %index, 8, %buffer;
        ld.global.f64 %x, [%address];
        {}add.u64 %address, %address, %extent;
        st.global.f64 [%address], %x;\n",
        "fma.rn.f64 %x, %x, %x, %x;\n".repeat(steps)
    );
    module(KNOWN_KERNEL.name, TURING, &body)
}

fn module(kernel: &str, (version, target): Dialect, body: &str) -> String {
    let frame = FRAME.replace("@VERSION", version).replace("@TARGET", target);
    frame.replace("@NAME", kernel).replace("@BODY", body)
}

fn on_chip(ceiling: &'static str, dialect: Dialect, body: &str, work: u64) -> Benchmark {
    let kernel = format!("ceiling_{ceiling}");
    let source = module(&kernel, dialect, body);
    Benchmark { ceiling, kernel, source, shape: Shape::OnChip, threads: THREADS, work }
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

/// `{%x4, %x5}`, for a `stem` of `%x` and 2 registers from 4.
fn group(stem: &str, first: usize, count: usize) -> String {
    let names = Vec::from_iter((first..first + count).map(|number| format!("{stem}{number}")));
    format!("{{{}}}", names.join(", "))
}

fn repeated(steps: &str) -> String {
    format!(
        "again:
        .pragma \"nounroll\";
        {steps}sub.u32 %left, %left, 1;
        setp.ne.u32 %p, %left, 0;
        @%p bra again;\n"
    )
}

/// Declares registers, and loads values that the compiler cannot foresee.
fn operands(stem: &str, bits: u32, count: usize) -> String {
    let load = |n| format!("ld.volatile.global.b{bits} {stem}{n}, [%buffer];");
    format!(".reg .b{bits} {stem}<{count}>;\n{}", lines(count, load))
}

/// Makes the result depend on the first `count` of the `%x` registers.
fn digest(bits: u32, count: usize) -> String {
    lines(count, |n| match bits {
        64 => format!(
            "mov.b64 {{%word0, %word1}}, %x{n}; lop3.b32 %result, %result, %word0, %word1, 0x96;"
        ),
        _ => format!("xor.b32 %result, %result, %x{n};"),
    })
}

/// Each thread reads one element of some arrays, and writes one of others.
fn stream(reads: usize, writes: usize) -> Benchmark {
    let next = "add.u64 %address, %address, %extent;";
    let body = [
        format!("mad.lo.u64 %address, %index, {ACCESS_BYTES}, %buffer;\n"),
        lines(reads, |_| format!("ld.global.v4.b32 {WORDS}, [%address]; {next} {DIGEST}")),
        lines(writes, |_| {
            format!("st.global.v4.b32 [%address], {{%result, %left, %left, %left}}; {next}")
        }),
    ];
    let arrays = (reads + writes) as u64;
    let kernel = format!("ceiling_HBMBw_{reads}_reads_{writes}_writes");
    let source = module(&kernel, TURING, &body.concat());
    let shape = Shape::Stream { arrays };
    let work = arrays * ACCESS_BYTES;
    Benchmark { ceiling: "HBMBw", kernel, source, shape, threads: THREADS, work }
}

/// Each block goes from tile to tile, and `writes` of its four accesses to each are stores.
/// `policy` says which caches may keep what is loaded.
fn sweep(ceiling: &'static str, policy: &str, shape: Shape, writes: usize) -> Benchmark {
    let row_bytes = ACCESS_BYTES as usize * THREADS as usize;
    let rows = TILE_BYTES as usize / row_bytes;
    let access = |row| match row * row_bytes {
        at if row < rows - writes => {
            format!("ld.global.{policy}.v4.b32 {WORDS}, [%address + {at}]; {DIGEST}")
        }
        at => format!("st.global.cg.v4.b32 [%address + {at}], {{%left, %left, %left, %left}};"),
    };
    let steps = format!(
        "and.b64 %offset, %offset, %extent;
        add.u64 %address, %index, %offset;
        {}add.u64 %offset, %offset, {TILE_BYTES};\n",
        lines(rows, access)
    );
    let body = format!(
        "mad.wide.u32 %index, %thread, {ACCESS_BYTES}, %buffer;
        mul.wide.u32 %offset, %block, {TILE_BYTES};\n{}",
        repeated(&steps)
    );
    let kernel = format!("ceiling_{ceiling}_{writes}_writes");
    let source = module(&kernel, TURING, &body);
    Benchmark { ceiling, kernel, source, shape, threads: THREADS, work: rows as u64 * ACCESS_BYTES }
}

fn shared() -> Benchmark {
    let load = |_| format!("ld.volatile.shared.v4.b32 {WORDS}, [%shared]; {DIGEST}");
    let body = format!(
        "mov.u32 %shared, tile;
        mad.lo.u32 %shared, %thread, {ACCESS_BYTES}, %shared;
        st.shared.v4.b32 [%shared], {{%left, %left, %left, %left}};\n{}",
        repeated(&lines(SHARED_STEPS, load))
    );
    on_chip("LDSBw", TURING, &body, SHARED_STEPS as u64 * ACCESS_BYTES)
}

fn vector((ceiling, instruction, bits, operations): (&'static str, &str, u32, u64)) -> Benchmark {
    // Squares, because a compiler may merge a run of integer steps that are linear.
    let step = |n| format!("{instruction} %x{0}, %x{0}, %x{0}, %a0;", n % CHAINS);
    let steps = repeated(&lines(VECTOR_STEPS, step));
    let body = [operands("%x", bits, CHAINS), operands("%a", bits, 1), steps, digest(bits, CHAINS)];
    on_chip(ceiling, TURING, &body.concat(), VECTOR_STEPS as u64 * operations)
}

fn mma(&Mma { ceiling, dialect, shape: [m, n, k], types, registers, .. }: &Mma) -> Benchmark {
    const TILES: usize = 4;
    let [per_tile, in_a, in_b] = registers;
    let bits = if types.starts_with("f64") { 64 } else { 32 };
    let scales = if types.contains("block_scale") { ", %a0, {0, 0}, %a0, {0, 0}" } else { "" };
    let b = group("%a", in_a, in_b);
    let a = group("%a", 0, in_a);
    let step = |step| {
        let x = group("%x", step % TILES * per_tile, per_tile);
        format!("mma.sync.aligned.m{m}n{n}k{k}.row.col.{types} {x}, {a}, {b}, {x}{scales};")
    };
    let body = [
        operands("%x", bits, TILES * per_tile),
        operands("%a", bits, in_a + in_b),
        repeated(&lines(MATRIX_STEPS, step)),
        digest(bits, TILES * per_tile),
    ];
    on_chip(ceiling, dialect, &body.concat(), MATRIX_STEPS as u64 * 2 * m * n * k / WARP)
}

/// 64 × 256 results. The first factor is in registers, and the second fills the shared tile.
fn wgmma((ceiling, k, types, scales): (&'static str, u64, &str, &str)) -> Benchmark {
    const GROUP: u32 = 128;
    const RESULTS: usize = 64 * 256 / GROUP as usize;
    // Unswizzled blocks of 8 rows by 16 bytes, 128 bytes apart along K and 256 along N.
    const LAYOUT: u64 = (128 / 16) << 16 | (256 / 16) << 32;
    let x = group("%x", 0, RESULTS);
    let a = group("%a", 0, 4);
    let fill = |n| format!("st.shared.v4.b32 [%shared + {}], {a};", n * 16 * GROUP as usize);
    let step =
        format!("wgmma.mma_async.sync.aligned.m64n256k{k}.{types} {x}, {a}, %offset, 1{scales};\n");
    let steps = format!(
        "wgmma.fence.sync.aligned;
        {}wgmma.commit_group.sync.aligned;
        wgmma.wait_group.sync.aligned 0;\n",
        step.repeat(MATRIX_STEPS)
    );
    let body = format!(
        ".reg .b32 %x<{RESULTS}>;
        {}{}mov.u32 %shared, tile;
        bfe.u32 %word0, %shared, 4, 14;
        cvt.u64.u32 %offset, %word0;
        or.b64 %offset, %offset, {LAYOUT};
        mad.lo.u32 %shared, %thread, 16, %shared;
        {}fence.proxy.async.shared::cta;
        bar.sync 0;\n{}{}",
        lines(RESULTS, |n| format!("mov.b32 %x{n}, 0;")),
        operands("%a", 32, 4),
        lines(4, fill),
        repeated(&steps),
        digest(32, RESULTS),
    );
    let work = MATRIX_STEPS as u64 * 2 * 64 * 256 * k / u64::from(GROUP);
    Benchmark { threads: GROUP, ..on_chip(ceiling, ("8.0", "90a"), &body, work) }
}
