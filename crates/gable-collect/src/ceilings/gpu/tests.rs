//! Compiles every kernel with its vendor's compiler, and checks the work that it is credited with
//! against the instructions that came out.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gable_testkit::{nvidia_packages, prerequisite, program};
use regex::bytes::{Captures, Regex};

use super::{KNOWN_KERNEL, amd, nvidia};

const L2_BYTES: u64 = 8 << 20;

/// Runs a tool that must have nothing to complain of.
fn output_of(directory: &Path, tool: &Path, arguments: &str) -> String {
    let output = Command::new(tool).current_dir(directory).args(arguments.split(' ')).output();
    let output = output.unwrap();
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && complaints.is_empty(), "{arguments}\n{complaints}");
    String::from_utf8(output.stdout).unwrap()
}

/// The work of one thread in a listing: for each instruction that matches, `each` or, if the
/// pattern captures M, N and K, that product's share of `each` threads.
fn work(listing: &str, pattern: &str, each: u64) -> u64 {
    let pattern = Regex::new(&format!("(?-u){pattern}")).unwrap();
    let of_one = |found: Captures<'_>| match found.len() {
        1 => each,
        _ => {
            let sizes = found
                .iter()
                .skip(1)
                .flatten()
                .map(|it| str::from_utf8(it.as_bytes()).unwrap().parse::<u64>().unwrap());
            2 * sizes.product::<u64>() / each
        }
    };
    pattern.captures_iter(listing.as_bytes()).map(of_one).sum()
}

/// The instructions that a ceiling of AMD's must be made of.
fn amd_instructions(ceiling: &str, arch: &str) -> (String, u64) {
    let matrix = |types: &str| format!(r"v_(?:mfma|wmma)_[fi]\d\d_(\d+)x(\d+)x(\d+)_?{types}");
    let is_rdna = arch.starts_with("gfx11");
    let wave = if is_rdna { 32 } else { 64 };
    let plain = |pattern: &str, each| (pattern.to_owned(), each);
    match ceiling {
        "HBMBw" | "L2Bw" | "L1Bw" | "L0Bw" => plain("global_(?:load|store)_(?:dwordx4|b128)", 16),
        "LDSBw" => plain("ds_(?:read|load)_b128", 16),
        "FP16Flops" => plain("v_pk_fma_f16", 4),
        "FP32Flops" if is_rdna || arch == "gfx908" => plain("v_(?:dual_)?fmac?_f32", 2),
        "FP32Flops" => plain("v_pk_fma_f32", 4),
        "FP64Flops" => plain("v_fmac?_f64", 2),
        "I8Ops" => plain("v_dot4c?_i32_iu?8", 8),
        "MFMAF4Flops" => (matrix("f8f6f4 .*cbsz:4 blgp:4"), wave),
        "MFMAF6Flops" => (matrix("f8f6f4 .*cbsz:2 blgp:2"), wave),
        "MFMAF8Flops" => (matrix(r"(?:fp8_fp8|f8f6f4 [^bz\n]*//)"), wave),
        "MFMAF16Flops" | "WMMAF16Flops" => (matrix("f16"), wave),
        "MFMABF16Flops" | "WMMABF16Flops" => (matrix("bf16"), wave),
        "MFMATF32Flops" => (matrix("xf32"), wave),
        "MFMAF32Flops" => (matrix("f32"), wave),
        "MFMAF64Flops" => (matrix("f64"), wave),
        "MFMAI8Ops" | "WMMAI8Ops" => (matrix("iu?8"), wave),
        // One whole product of the low halves in each step. Addresses take none.
        "I32Ops" => plain("v_mad_u64_u32|v_mul_lo_u32", 2),
        "I64Ops" => plain("v_mad_u64_u32", 2),
        _ => panic!("{ceiling} has no instructions"),
    }
}

#[test]
fn amd_kernels_do_the_work_that_they_are_credited_with() {
    let (Some(clang), Some(objdump)) = (program("clang-22"), program("llvm-objdump-22")) else {
        return;
    };
    let scratch = tempfile::tempdir().unwrap();
    for (arch, matrix_ceilings) in
        [("gfx908", 4), ("gfx90a", 5), ("gfx942", 7), ("gfx950", 8), ("gfx1151", 3)]
    {
        fs::write(scratch.path().join("in.hip"), amd::source(arch)).unwrap();
        let flags = format!(
            "-x hip --offload-arch={arch} --offload-device-only --no-gpu-bundle-output -nogpuinc \
             -nogpulib -O3 -std=c++17 -Wall -Werror in.hip -o out.co"
        );
        output_of(scratch.path(), &clang, &flags);
        let listing = output_of(scratch.path(), &objdump, "-d out.co");
        assert!(
            !listing.contains("scratch_") && !listing.contains("buffer_store"),
            "{arch} spills"
        );
        let kernels =
            listing.split("\n\n").filter_map(|it| it.split_once(" <")?.1.split_once(">:"));
        let kernels: HashMap<_, _> = kernels.collect();
        let benchmarks = amd::benchmarks(arch, L2_BYTES);
        for benchmark in &benchmarks {
            let (pattern, each) = amd_instructions(benchmark.ceiling, arch);
            let code = kernels[&*benchmark.kernel];
            assert_eq!(
                work(code, &pattern, each),
                benchmark.work,
                "{arch} {}{code}",
                benchmark.kernel
            );
        }
        let matrix = benchmarks.iter().filter(|it| it.ceiling.contains("MA")).count();
        assert_eq!(matrix, matrix_ceilings, "{arch}");
        let known = work(kernels[KNOWN_KERNEL.name], "v_fmac?_f64", 2);
        assert_eq!(known * KNOWN_KERNEL.work_items, KNOWN_KERNEL.flops);
    }
}

/// The instructions that a ceiling of NVIDIA's must be made of.
fn nvidia_instructions(ceiling: &str) -> (&'static str, u64) {
    match ceiling {
        "HBMBw" | "L2Bw" | "L1Bw" => (r"(?:LDG|STG)\.E\.128", 16),
        "LDSBw" => (r"LDS(?:\.U)?\.128", 16),
        "FP16Flops" => (r"HFMA2(?:\.MMA)? R\d+, R", 4),
        "FP32Flops" => ("FFMA", 2),
        "FP64Flops" => ("DFMA", 2),
        "I8Ops" => (r"IDP\.4A", 8),
        "I32Ops" => (r"IMAD R", 2),
        "I64Ops" => (r"IMAD\.WIDE\.U32", 2),
        _ => (r"[A-Z]MMA(?:\.SF)?\.(16|8)x?(8)x?(\d+)", 32),
    }
}

/// One of NVIDIA's programs, from the CUDA 13 that has it.
fn cuda_tool(name: &str) -> Option<PathBuf> {
    let files = nvidia_packages()?.into_iter().map(|it| it.join("nvidia/cu13/bin").join(name));
    prerequisite(name, files.into_iter().find(|file| file.exists()))
}

#[test]
fn nvidia_kernels_do_the_work_that_they_are_credited_with() {
    let (Some(ptxas), Some(nvdisasm)) = (cuda_tool("ptxas"), cuda_tool("nvdisasm")) else { return };
    let scratch = tempfile::tempdir().unwrap();
    let compile = |source: &str, target: &str| {
        fs::write(scratch.path().join("in.ptx"), source).unwrap();
        output_of(
            scratch.path(),
            &ptxas,
            &format!("--gpu-name {target} --warn-on-spills in.ptx -o out"),
        );
    };
    let mut checked = HashSet::new();
    for (target, matrix_kernels) in
        [("sm_75", 2), ("sm_80", 5), ("sm_89", 7), ("sm_90a", 6), ("sm_100", 1), ("sm_120a", 9)]
    {
        let benchmarks = nvidia::benchmarks(target.trim_end_matches('a'), L2_BYTES);
        let sources = benchmarks.iter().map(|it| it.source.clone()).chain([nvidia::known_kernel()]);
        // The disassembler is slow to start, so it gets one module with numbered kernels.
        let mut module = format!(".version 8.7\n.target {target}\n.address_size 64\n");
        for (number, source) in sources.enumerate() {
            module +=
                &format!(".visible .entry k{number}_{}", source.split_once(".entry ").unwrap().1);
            if checked.insert(source.clone()) {
                compile(&source, target);
            }
        }
        compile(&module, target);
        let listing = output_of(scratch.path(), &nvdisasm, "--print-code --no-dataflow out");
        let code = |number| {
            let mut kernels = listing.split("//---");
            kernels.find(|it| it.contains(&format!(".text.k{number}_"))).unwrap()
        };
        for (number, benchmark) in benchmarks.iter().enumerate() {
            let (pattern, each) = match benchmark.source.contains("wgmma") {
                true => (r"GMMA\.(\d+)x(\d+)x(\d+)", 128),
                false => nvidia_instructions(benchmark.ceiling),
            };
            let code = code(number);
            assert_eq!(work(code, pattern, each), benchmark.work, "{target} {code}");
        }
        let matrix = benchmarks.iter().filter(|it| it.ceiling.contains("MA")).count();
        assert_eq!(matrix, matrix_kernels, "{target}");
        let known = work(code(benchmarks.len()), "DFMA", 2);
        assert_eq!(known * KNOWN_KERNEL.work_items, KNOWN_KERNEL.flops);
    }
}
