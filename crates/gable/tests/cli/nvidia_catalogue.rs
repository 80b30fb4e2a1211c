//! NVIDIA's metrics and verdicts on an H100's recordings of programs whose answers are known.
//! `bench/nvidia/ceilings.py` records them.

use std::path::{Path, PathBuf};

use gable_testkit::nvidia_packages;
use serde_json::Value;

use crate::cells::Cells;
use crate::nvidia::example;
use crate::{gable, stdout_of};

fn recording(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/nvidia_recordings").join(name)
}

fn kernels(workload: &Path) -> Vec<Value> {
    let json = stdout_of(gable().arg("analyze").arg(workload).args(["--format", "json"]));
    let analysis: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(analysis["warnings"], Value::Array(Vec::new()));
    analysis["kernels"].as_array().unwrap().clone()
}

/// The limiter's rule, and then those of the findings.
fn rules(kernel: &Value) -> String {
    let verdict = &kernel["verdict"];
    let fired = [&verdict["cause"]].into_iter().chain(verdict["findings"].as_array().unwrap());
    Vec::from_iter(fired.map(|it| it["rule"].as_str().unwrap())).join(" ")
}

#[test]
fn each_kernel_is_told_of_its_own_fault_and_of_no_other() {
    let kernels = kernels(&recording("known_answers"));
    let mut found =
        Vec::from_iter(kernels.iter().map(|it| (it["name"].as_str().unwrap(), rules(it))));
    found.sort();
    let expected = [
        ("banks_apart", "lds_bandwidth"),
        ("divergent", "vector_instructions divergence"),
        ("eight_in_a_bank", "lds_bandwidth bank_conflicts"),
        ("integer_products", "vector_instructions"),
        ("local_array", "l2_bandwidth spills"),
        ("many_registers", "latency occupancy_registers"),
        ("much_shared_memory", "latency occupancy_lds"),
        ("naive_product", "l1_bandwidth"),
        ("one_warp_works", "latency barrier_waits"),
        ("plain_copy", "dram_bandwidth"),
        ("read_host", "latency remote_memory"),
        ("reread_l2", "l2_bandwidth"),
        ("small_blocks", "latency occupancy_workgroup"),
        ("spread_atomics", "dram_bandwidth"),
        ("stray_double", "vector_instructions unintended_fp64"),
        ("strided_copy", "dram_bandwidth uncoalesced_access"),
        ("tiled_product", "lds_bandwidth"),
        ("tiny", "launch_overhead small_grid"),
    ];
    assert_eq!(found, expected.map(|(name, rules)| (name, rules.to_owned())));
}

#[test]
fn metrics_are_what_the_source_says() {
    const MI: f64 = (1 << 20) as f64;
    // A table, a row, its value, and the share by which hardware may differ.
    type Answers<'a> = &'a [(&'a str, &'a str, f64, f64)];
    #[rustfmt::skip]
    let answers: [(&str, Answers<'_>); 10] = [
        ("plain_copy", &[("10.2", "Global Loads", 2.0 * MI, 0.0), ("16.2", "Bytes Stored", 1024.0 * MI, 0.0),
            ("16.2", "Sectors per Load", 16.0, 0.0), ("17.1", "Bytes Read", 1024.0 * MI, 0.001),
            ("17.2", "Bytes Read", 1024.0 * MI, 0.01), ("16.1", "Hit Rate", 0.0, 0.0)]),
        ("strided_copy", &[("16.2", "Load Coalescing", 12.5, 0.0), ("16.2", "Store Coalescing", 12.5, 0.0),
            ("16.2", "Sectors per Store", 32.0, 0.0)]),
        ("reread_l2", &[("17.1", "Hit Rate", 100.0, 0.02)]),
        ("eight_in_a_bank", &[("12.1", "Bank Conflicts", 87.5, 0.005), ("12.1", "Bytes Loaded", 8192.0 * MI, 0.0),
            ("12.1", "Cycles", 512.0 * MI, 0.005)]),
        ("divergent", &[("10.3", "Active Threads", 25.0, 0.02), ("10.3", "Divergent Branches", MI / 16.0, 0.0),
            ("11.2", "FP32 FLOPs", 4096.0 * MI, 0.0)]),
        ("integer_products", &[("10.1", "Integer", 8192.0 * MI, 0.05), ("11.1", "FMA (Heavy Half)", 100.0, 0.03)]),
        ("local_array", &[("16.1", "Local Memory Bytes", 2.0 * MI * 4.0 * (64.0 + 512.0 + 1.0), 0.01)]),
        ("many_registers", &[("7.4", "Registers", 12.5, 0.0), ("8.1", "Long Scoreboard", 100.0, 0.1)]),
        ("one_warp_works", &[("7.2", "Barrier Wait", 87.5, 0.02), ("8.1", "Barrier", 87.5, 0.02)]),
        ("read_host", &[("17.1", "Host Bytes", 16.0 * MI, 0.001)]),
    ];
    for (kernel, answers) in answers {
        let cells = Cells::of(&recording("known_answers"), &["-k", kernel]);
        for &(table, row, expected, share) in answers {
            let found = cells.titled(table, row, "Avg");
            let is_close = found.is_some_and(|found| (found - expected).abs() <= share * expected);
            assert!(is_close, "{kernel} {table} {row}: {found:?}, expected {expected}");
        }
    }
}

/// The recording is an H100's, of `bench/nvidia/faults.cu`.
#[test]
fn each_planted_fault_leads_its_verdict_and_its_fix_gains_no_more_than_the_bound() {
    let mut analyze = gable();
    analyze.arg("analyze").arg(recording("faults")).args(["--format", "json"]);
    let analysis: Value = serde_json::from_str(&stdout_of(&mut analyze)).unwrap();
    for (pair, rule) in [
        ("coalescing", "uncoalesced_access"),
        ("banks", "bank_conflicts"),
        ("registers", "occupancy_registers"),
        ("divergence", "divergence"),
        ("grid", "small_grid"),
        ("atomics", "contended_atomics"),
    ] {
        let [faulty, fixed] = ["fault", "fixed"].map(|twin| {
            let mut kernels = analysis["kernels"].as_array().unwrap().iter();
            kernels.find(|it| it["name"] == format!("{pair}_{twin}")).unwrap()
        });
        let verdict = &faulty["verdict"];
        assert_eq!(verdict["fault"]["rule"], rule);
        assert!(!rules(fixed).contains(rule), "{pair}");
        let number = |value: &Value| value.as_f64().unwrap();
        let gain = number(&faulty["mean_ns"]) / number(&fixed["mean_ns"]);
        assert!(1.5 < gain && gain <= number(&verdict["speedup_at_roof"]), "{pair}: {gain}");
        let estimate = number(&verdict["fault"]["estimated_speedup"]);
        assert!((0.5..2.0).contains(&(estimate / gain)), "{pair}: {estimate} for {gain}");
    }
}

#[test]
fn cublas_products_have_their_flops_and_are_bound_by_arithmetic() {
    let kernels = kernels(&recording("cublas"));
    for (unit, expected) in [
        ("matrix_flops_bf16", "matrix_units"),
        ("matrix_flops_fp16", "matrix_units"),
        ("matrix_flops_tf32", "matrix_units"),
        ("matrix_flops_fp64", "matrix_units"),
        // A fifth of this one's shared-memory cycles are conflicts, but they hold nothing up.
        ("vector_flops_fp32", "fp32_pipe unused_matrix_units"),
    ] {
        let is_near = |flops: &Value| (flops.as_f64().unwrap() / 2_f64.powi(37) - 1.0).abs() < 0.01;
        let kernel = kernels.iter().find(|it| is_near(&it["quantities"][unit])).expect(unit);
        assert!(is_near(&kernel["flops"]), "{unit}");
        // A factor in shared memory is read again for every 64 rows of the result.
        assert!(kernel["quantities"]["lds_intensity"].as_f64().unwrap() <= 128.0, "{unit}");
        assert_eq!(rules(kernel), expected, "{unit}");
    }
}

#[test]
fn no_kernel_is_above_a_measured_roof() {
    for workload in [example(), recording("known_answers"), recording("cublas")] {
        for kernel in kernels(&workload) {
            let quantities = kernel["quantities"].as_object().unwrap();
            assert_ne!(quantities["dram_roof"], quantities["dram_bytes_peak"]);
            for (name, share) in quantities.iter().filter(|(name, _)| name.ends_with("_use")) {
                assert!(share.as_f64().unwrap() <= 100.0, "{} {name} {share}", kernel["name"]);
            }
        }
    }
}

#[test]
fn the_memory_chart_shows_where_a_kernel_reads_from() {
    let mut command = gable();
    command.arg("analyze").arg(recording("known_answers")).args(["-b", "3", "-k", "read_host"]);
    let chart = stdout_of(&mut command);
    let lines = Vec::from_iter(chart.lines());
    let host = lines.iter().position(|line| line.contains("┌ Host memory ─")).expect(&chart);
    let rates = Vec::from_iter(lines[host - 2].split('│').skip(2).map(|it| it.trim_end()));
    assert!(rates[0].ends_with(" GB/s") && rates[1].ends_with(" 0 B/s"), "{chart}");
}

#[test]
fn every_generation_needs_few_passes_without_tensor_work() {
    let Some(installations) = nvidia_packages() else { return };
    // CUPTI 12.6 does not know Blackwell, and 13.5 needs a driver: 13.0 must come before it.
    let mut files = installations.iter().map(|it| it.join("nvidia/cu13/lib/libcupti.so.13"));
    let cupti = files.find(|file| file.exists()).unwrap();
    for (arch, most) in [("sm_80", 6), ("sm_89", 6), ("sm_100", 6), ("sm_120", 6)] {
        let mut command = gable();
        command.args(["profile", "--plan", arch, "--format", "json"]).env("GABLE_CUPTI", &cupti);
        let plan: Value = serde_json::from_str(&stdout_of(&mut command)).unwrap();
        assert!(plan["passes"].as_array().unwrap().len() <= most, "{plan}");
    }
}
