use gable_metrics::analysis::{Settings, Verdict};
use gable_metrics::{Limiter, Unknown};

use crate::{analyzed, workload};

/// A kernel that uses a tenth of every roof and has nothing wrong with it.
const HEALTHY: &str = "
    let dram_bytes = 10 * duration_ns  let dram_bytes_peak = 100
    let l2_bytes = 10 * duration_ns  let l2_bytes_peak = 100
    let l1_bytes = 10 * duration_ns  let l1_bytes_peak = 100
    let lds_bytes = 10 * duration_ns  let lds_bytes_peak = 100
    let vector_flops_fp32 = 10 * duration_ns  let vector_flops_fp32_peak = 100
    let vector_flops_fp64 = 0  let vector_flops_fp64_peak = 50
    let matrix_flops_fp16 = 0  let matrix_flops_fp16_peak = 1000
    let vector_busy = 10  let occupancy = 90  let active_lanes = 100  let coalescing = 100
    let occupancy_limit_registers = 100  let occupancy_limit_lds = 100  let occupancy_limit_workgroup = 100
    let lds_conflict_share = 0  let spill_bytes = 0
    let compute_units = 10  let wave_size = 64  let wave_slots = 320
    let grid_size = 1e6  let workgroup_size = 256  let scratch_per_workitem = 0
";

/// The verdict on a kernel that takes three quarters of the time.
fn verdict(changes: &str) -> Verdict {
    let recording = workload(&["long", "short"], &[("duration_ns", &[3e6, 1e6])]);
    let analysis = analyzed(&format!("{HEALTHY}{changes}"), &recording, Settings::default());
    analysis.kernels[0].results.as_ref().unwrap().verdict.clone()
}

#[test]
fn the_busiest_unit_is_the_limiter() {
    for (changes, limiter, rule) in [
        ("", Limiter::Latency, "latency"),
        ("let duration = 3000", Limiter::Launch, "launch_overhead"),
        ("let dram_bytes_peak = 12 let vector_busy = 70", Limiter::Memory, "dram_bandwidth"),
        ("let l2_bytes_peak = 12", Limiter::Memory, "l2_bandwidth"),
        ("let l1_bytes_peak = 12", Limiter::Memory, "l1_bandwidth"),
        ("let lds_conflict_share = 87.5", Limiter::Memory, "lds_bandwidth"),
        ("let matrix_flops_fp16 = 900 * duration_ns", Limiter::Compute, "matrix_units"),
        ("let vector_flops_fp32_peak = 12 let dram_bytes_peak = 14", Limiter::Compute, "fp32_pipe"),
        ("let vector_flops_fp64 = 45 * duration_ns", Limiter::Compute, "fp64_pipe"),
        ("let vector_busy = 95", Limiter::Compute, "vector_instructions"),
    ] {
        let verdict = verdict(changes);
        assert_eq!(
            (verdict.limiter, verdict.cause.unwrap().rule.as_str()),
            (limiter, rule),
            "{changes}"
        );
    }
}

#[test]
fn the_whole_run_gains_by_the_kernels_share() {
    let verdict = verdict("let dram_bytes_peak = 20");
    assert_eq!((verdict.speedup, verdict.run_speedup), (Ok(2.0), Ok(1.6)));
}

#[test]
fn missing_counters_give_no_verdict_unless_a_roof_is_nearly_reached() {
    let lacking = verdict("let dram_bytes = DRAM_READS + DRAM_WRITES let vector_busy = 60");
    assert_eq!(lacking.limiter, Limiter::Unknown);
    assert_eq!(
        verdict("let dram_bytes = DRAM_READS").cause.unwrap_err(),
        Unknown::Counters(["DRAM_READS".to_owned()].into())
    );
    assert_eq!(lacking.cause.unwrap_err().to_string(), "not recorded: DRAM_READS, DRAM_WRITES");
    assert_eq!(
        verdict("let dram_bytes = DRAM_READS let vector_busy = 95").limiter,
        Limiter::Compute
    );
    // Few FLOPs do not show that the units are idle: the work may be on integers.
    assert_eq!(verdict("let vector_busy = BUSY").limiter, Limiter::Unknown);
}

#[test]
fn each_finding_has_its_cause_and_no_other() {
    for (changes, expected) in [
        ("", None),
        ("let grid_size = 512 let occupancy = 2", Some("small_grid")),
        ("let occupancy = 24 let occupancy_limit_registers = 25", Some("occupancy_registers")),
        (
            "let occupancy = 24 let occupancy_limit_registers = 50 let occupancy_limit_lds = 25",
            Some("occupancy_lds"),
        ),
        ("let occupancy = 45 let occupancy_limit_workgroup = 50", Some("occupancy_workgroup")),
        ("let occupancy = 10", Some("occupancy_uneven")),
        ("let occupancy = 24 let occupancy_limit_registers = 25 let dram_bytes_peak = 11", None),
        ("let coalescing = 12", Some("uncoalesced_access")),
        ("let lds_conflict_share = 50", Some("bank_conflicts")),
        ("let scratch_per_workitem = 128 let spill_bytes = l1_bytes / 2", Some("spills")),
        ("let active_lanes = 40", Some("divergence")),
        (
            "let vector_flops_fp32_peak = 11 let dram_bytes = duration_ns",
            Some("unused_matrix_units"),
        ),
        // It streams its operands, so it is no product of matrices.
        ("let vector_flops_fp32_peak = 11", None),
        // A persistent kernel: one workgroup is all that a compute unit holds.
        (
            "let grid_size = 2560 let occupancy_limit_lds = 12.5 let matrix_flops_fp16 = 400 * duration_ns",
            None,
        ),
        // A few spills beside bulk copies.
        (
            "let scratch_per_workitem = 32 let l1_bytes = l2_bytes / 50 let spill_bytes = l1_bytes",
            None,
        ),
        ("let vector_flops_fp64 = duration_ns", Some("unintended_fp64")),
    ] {
        let rules: Vec<_> =
            verdict(changes).findings.into_iter().map(|finding| finding.rule).collect();
        assert_eq!(rules, Vec::from_iter(expected), "{changes}");
    }
}

#[test]
fn users_rules_come_first_and_can_replace_ours() {
    let own = verdict(
        "limiter atomics is memory \"atomics\" when vector_busy < 20 say \"{vector_busy} and {occupancy}\" say \"{flops}\"",
    );
    let cause = own.cause.unwrap();
    assert_eq!((own.limiter, cause.title.as_str()), (Limiter::Memory, "atomics"));
    // The sentence about the unknown FLOPs is left out.
    assert_eq!(
        cause.evidence.iter().map(|sentence| sentence.measurements.len()).collect::<Vec<_>>(),
        [2]
    );
    assert!(
        verdict("let active_lanes = 40 finding divergence \"Divergence\" when 0")
            .findings
            .is_empty()
    );
}

#[test]
fn an_impossible_share_decides_nothing() {
    let beside = verdict("let vector_busy = 155 let dram_bytes_peak = 12");
    assert_eq!(beside.cause.unwrap().rule, "dram_bandwidth");
    for alone in ["let vector_busy = 155", "let dram_bytes_peak = 5"] {
        assert_eq!(verdict(alone).limiter, Limiter::Unknown, "{alone}");
    }
}

#[test]
fn a_persistent_kernel_that_fills_the_device_has_no_fault() {
    let persistent = "let grid_size = 2560 let occupancy = 12 let occupancy_limit_lds = 12.5
        let matrix_flops_fp16 = 400 * duration_ns";
    assert!(verdict(persistent).findings.is_empty());
    let half = verdict(&format!("{persistent} let grid_size = 1280"));
    assert_eq!(Vec::from_iter(half.findings.iter().map(|it| &it.rule)), ["small_grid"]);
}

#[test]
fn a_kernel_that_a_cache_limits_is_not_told_both_to_tile_more_and_to_tile_less() {
    let tiled = verdict("let l2_bytes_peak = 16 let occupancy = 23 let occupancy_limit_lds = 25");
    assert_eq!((tiled.limiter, tiled.findings.len()), (Limiter::Memory, 0));
}

#[test]
fn a_cold_first_call_is_judged_apart_and_the_gain_is_that_of_all() {
    let recording = workload(&["copy"; 4], &[("duration_ns", &[9e6, 1e6, 1e6, 1e6])]);
    let catalogue = format!(
        "{HEALTHY} let dram_bytes = 8e7 + 0 * duration_ns let l2_bytes = 0 let l1_bytes = 0
        let lds_bytes = 0 let vector_flops_fp32 = 0 let vector_busy = 0"
    );
    let analysis = analyzed(&catalogue, &recording, Settings::default());
    let results = analysis.kernels[0].results.as_ref().unwrap();
    let variants =
        results.variants.iter().map(|it| (it.timing.calls, it.is_cold, it.verdict.limiter));
    assert_eq!(
        Vec::from_iter(variants),
        [(3, false, Limiter::Memory), (1, true, Limiter::Latency)]
    );
    assert_eq!(results.verdict.limiter, Limiter::Memory);
    assert!((results.verdict.speedup.clone().unwrap() - 12.0 / 3.2).abs() < 1e-9);
}
