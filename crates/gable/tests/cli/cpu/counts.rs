//! Counts against what the source says they must be.

use std::path::Path;

use gable_testkit::prerequisite;

use super::{CASES, COUNTS, Report, Scratch, assert_near, compile, profile};
use crate::stderr_of;

/// Neither is a multiple of any vector's length, nor of the tile's.
const LENGTH: u64 = 100_003;
const ORDER: u64 = 61;
const CALLS: u64 = 3;

/// A build that vectorises, with FMA if the processor has it.
pub const VECTORS: &str = "-O3 -march=native";
const SCALAR: &str = "-O2 -fno-tree-vectorize -ffp-contract=off";

#[track_caller]
fn analytic(compiler: &str, name: &str, flags: &str, mode: &str) -> Report {
    let program = compile(compiler, "cpu_programs/kernels.c", name, flags);
    let report = profile(COUNTS, &program, &format!("{mode} {LENGTH} {ORDER} {CALLS}"));
    for (kernel, flops) in
        [("triad", 2 * LENGTH), ("stencil", 5 * (ORDER - 2).pow(2)), ("product", 2 * ORDER.pow(3))]
    {
        assert_eq!(
            report.calls_and_flops(kernel),
            (CALLS, Some(CALLS * flops)),
            "{kernel}, {flags}"
        );
    }
    report
}

#[test]
fn scalar_code_has_its_flops_bytes_and_no_vectors() {
    let report = analytic("gcc", "scalar", SCALAR, "marked");
    assert_eq!(report.names(), ["product", "stencil", "triad"]);
    assert_eq!(report.metric("triad", "FP64 Scalar"), Some(2.0 * LENGTH as f64));
    assert_eq!(
        ["vectorised", "fused", "threads"].map(|name| report.quantity("triad", name)),
        [0.0, 0.0, 1.0]
    );
    // The marks add a few accesses of their own.
    assert_near(report.metric("triad", "Loaded").unwrap(), 16.0 * LENGTH as f64, 0.02);
    assert_near(report.metric("triad", "Stored").unwrap(), 8.0 * LENGTH as f64, 0.02);
}

#[test]
fn vectors_and_their_remainders_add_up() {
    let report = analytic("gcc", "sse", "-O3 -DREAL=float", "marked");
    let widths = ["FP32 SSE", "FP32 Scalar", "FP64 SSE"]
        .map(|name| report.metric("triad", name).unwrap() as u64);
    assert!(
        widths[0] >= 2 * (LENGTH - 3) && widths[0] + widths[1] == 2 * LENGTH && widths[2] == 0,
        "{widths:?}"
    );
}

#[test]
fn the_widest_vectors_of_this_processor_do_too() {
    let report =
        analytic("gcc", "native", &format!("{VECTORS} -mprefer-vector-width=512"), "marked");
    assert!(report.quantity("triad", "vectorised") > 99.0);
    assert_eq!(
        report.quantity("triad", "fused"),
        if is_x86_feature_detected!("fma") { 100.0 } else { 0.0 }
    );
}

#[test]
fn lanes_that_a_mask_turns_off_are_not_counted() {
    // No installation can give a machine this, so it is not a prerequisite.
    if !is_x86_feature_detected!("avx512f") {
        return eprintln!("skipped: this processor has no AVX-512");
    }
    assert_eq!(profile(COUNTS, &CASES, "masked").metric("masked", "FP64 AVX-512"), Some(2006.0));
}

#[test]
fn openmp_regions_are_kernels_with_all_their_threads() {
    for (name, flags) in [("scalar-omp", SCALAR), ("native-omp", VECTORS)] {
        let report = analytic("gcc", name, &format!("{flags} -fopenmp"), "plain");
        assert!(
            report.names()[2].starts_with("triad [omp parallel, kernels.c line "),
            "{:?}",
            report.names()
        );
        assert_eq!(report.quantity("triad", "threads").round(), 3.0);
        assert!(report.quantity("triad", "imbalance") < 10.0);
        // Two tiles leave the third thread without work.
        assert!(report.quantity("product", "imbalance") > 33.0);
    }
}

#[test]
fn a_range_takes_the_regions_inside_it_on_llvms_runtime() {
    let has_openmp = std::process::Command::new("clang")
        .args(["-fopenmp", "-E", "-include", "omp.h", "-xc", "/dev/null"])
        .output();
    let Some(()) = prerequisite(
        "clang with libomp",
        has_openmp.is_ok_and(|it| it.status.success()).then_some(()),
    ) else {
        return;
    };
    let report = analytic("clang", "llvm-omp", &format!("{VECTORS} -fopenmp"), "marked");
    assert_eq!(report.names(), ["product", "stencil", "triad"]);
    assert_eq!(report.quantity("triad", "threads").round(), 3.0);
}

#[test]
fn without_regions_the_hot_functions_are_kernels_and_their_calls_dispatches() {
    let program = compile("gcc", "cpu_programs/kernels.c", "functions", SCALAR);
    let scratch = super::Scratch::new();
    crate::stderr_of(&mut scratch.command(COUNTS, &program, "plain 1000003 201 30"), 0);
    let report = scratch.report();
    assert_eq!(report.calls_and_flops("triad"), (30, Some(30 * 2 * 1_000_003)));
    assert_eq!(report.calls_and_flops("product"), (30, Some(30 * 2 * 201_u64.pow(3))));
    let table = std::fs::read_to_string(scratch.0.path().join("out/pmc_perf.csv")).unwrap();
    assert_eq!(table.matches(",product,").count(), 30);
}

#[test]
fn calls_too_short_to_time_or_left_by_a_jump_are_counted_all_the_same() {
    let report = profile(COUNTS, &CASES, "short-calls");
    assert_eq!(report.calls_and_flops("add"), (3_000_000, Some(60_000_000)));
    assert_eq!(report.calls_and_flops("jump_out"), (4, Some(80_000_000)));
    assert_eq!(report.quantity("add", "flops"), 20.0);
    assert!(report.kernel("add")["total_ns"].is_number());
}

#[test]
fn threads_count_towards_the_range_that_they_work_for() {
    let report = profile(COUNTS, &CASES, "threads");
    for (kernel, flops, threads) in
        [("pool", 400_000, 2.0), ("fresh", 900_000, 3.0), ("lopsided", 1_000_000, 2.0)]
    {
        assert_eq!(report.calls_and_flops(kernel), (2, Some(2 * flops)), "{kernel}");
        assert_near(report.quantity(kernel, "threads"), threads, 0.001);
    }
    assert_eq!(report.calls_and_flops("tasks"), (2, Some(1_000_000)));
    // 44% by instructions. On a busy machine one of two threads may wait for longer, up to half.
    assert!((43.0..=50.0).contains(&report.quantity("lopsided", "imbalance")));
}

#[test]
fn a_kernel_has_its_libraries_but_not_the_kernels_or_processes_inside_it() {
    let report = profile(COUNTS, &CASES, "nested");
    for (kernel, flops) in
        [("outer", 1000), ("inner", 20_000), ("child", 300_000), ("never closed", 4000)]
    {
        assert_eq!(report.calls_and_flops(kernel), (1, Some(flops)), "{kernel}");
    }
    assert!(report.kernel("never closed")["total_ns"].is_number());
    let in_libm = report.calls_and_flops("libm").1.unwrap();
    assert!(in_libm.is_multiple_of(1000) && (10_000..50_000).contains(&in_libm), "{in_libm}");
}

#[test]
fn many_dispatches_share_rows_and_filters_choose_among_them() {
    assert_eq!(profile(COUNTS, &CASES, "many").calls_and_flops("many"), (25_000, Some(2_500_000)));
    let some = profile("-b flops --kernel-iteration-range 11-17", &CASES, "many");
    assert_eq!(some.calls_and_flops("many"), (7, Some(700)));
    assert_eq!(profile("-b flops -k inner", &CASES, "nested").names(), ["inner"]);
}

#[test]
fn traffic_is_estimated_at_the_level_that_feeds_it() {
    let device = gable_cpu::Machine::find().unwrap().device();
    let largest = ["l2_bytes", "l3_bytes"]
        .iter()
        .filter_map(|name| device.specs.get(*name))
        .fold(0.0, |_, size| *size);
    let size = (4.0 * largest).min(2e9);
    let report = profile("", &CASES, &format!("traffic {size}"));
    let bytes = |kernel, name| report.metric(kernel, name).unwrap();
    // A store fetches its line first, unless it replaces all of it.
    for (kernel, read, written) in
        [("write", size, size), ("read", size, 0.0), ("copy", size / 2.0, size / 2.0)]
    {
        assert_near(bytes(kernel, "DRAM Read"), read, 0.02);
        assert_near(bytes(kernel, "DRAM Write") + 1e6, written + 1e6, 0.02);
    }
    assert_near(report.quantity("copy", "l1_bytes"), size, 0.001);
    assert_near(bytes("in L2", "L2 Read"), 100.0 * 131_072.0, 0.02);
    assert!(report.quantity("in L2", "dram_bytes") < 200_000.0);
    assert!(report.quantity("in L1", "l2_bytes") < 50_000.0);
    // The one event that the system counts on any processor.
    if let Some(faults) = prerequisite("perf events", report.metric("write", "Page Faults")) {
        assert_near(faults, size / 4096.0, 0.02);
    }
}

#[test]
fn the_source_of_a_kernel_has_the_instructions_that_each_line_ran() {
    let scratch = Scratch::new();
    let source = "__attribute__((noinline)) double sum(double *x, long n) {\n\
                  double total = 0;\n\
                  while (n--) total += x[n % 1000] * 3;\n\
                  return total; }\n\
                  double x[1000];\n\
                  int main() { return sum(x, 100000000); }";
    crate::compile_in(scratch.0.path(), source, "-O1 -g -o sum");
    stderr_of(&mut scratch.command("", Path::new("./sum"), ""), 0);
    std::fs::remove_file(scratch.0.path().join("source.c")).unwrap();
    let report = scratch.report();
    let line = &report.kernel("sum")["lines"][0];
    assert_eq!(line["text"], "while (n--) total += x[n % 1000] * 3;");
    assert!(line["percent"].as_f64().unwrap() > 99.0);
    let mut view = crate::gable();
    view.args(["analyze", "out", "-k", "sum", "--instructions"]).current_dir(scratch.0.path());
    let view = crate::stdout_of(&mut view);
    assert!(view.lines().any(|row| row.contains("mulsd") && row.contains("100 M")), "{view}");
}
