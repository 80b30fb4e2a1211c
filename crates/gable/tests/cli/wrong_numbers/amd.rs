//! One launch of 100 µs on an AMD GPU, with counts that are worked out by hand.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{COUNTERS, files, read};
use crate::amd::plans::plan;
use crate::analyze::SYSINFO;
use crate::{gable, stdout_of};

/// Counters that are not given are 0, and those whose names end in `missing` were not recorded.
fn launch(arch: &str, missing: &str, counts: &[(&str, u64)]) -> TempDir {
    let planned = plan(arch, "").concat();
    let recorded = planned.iter().filter(|name| !name.ends_with(missing) && !name.contains('['));
    let mut columns = BTreeMap::from_iter(recorded.map(|name| (&**name, 0)));
    columns.extend([("GRBM_GUI_ACTIVE", 170_000), ("GRBM_COUNT", 170_000), ("SQ_WAVES", 65_536)]);
    columns.extend(counts.iter().copied());
    let names = Vec::from_iter(columns.keys().copied()).join(",");
    let values = Vec::from_iter(columns.values().map(u64::to_string)).join(",");
    let table = format!("{COUNTERS},{names}\n0,work,0,4194304,256,1000,101000,{values}\n");
    let machine = match arch {
        "gfx942" => SYSINFO.replace("gfx90a,MI210,104,4,8,64,32,1700,1600,32,32,56,4,1,32", MI300X),
        _ => SYSINFO.replace("gfx90a", arch),
    };
    files(&[("sysinfo.csv", &machine), ("pmc_perf.csv", &table)])
}

const MI300X: &str = "gfx942,MI300X,304,4,32,64,32,2100,1300,128,32,160,4,8,128";

fn kernel(workload: &TempDir, flags: &[&str]) -> Value {
    read("analyze", workload, flags)["kernels"][0].take()
}

/// With single spaces.
fn screen(workload: &TempDir, flags: &[&str]) -> String {
    let text = stdout_of(gable().arg("analyze").arg(workload.path()).args(flags));
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[test]
fn traffic_that_fits_the_infinity_cache_is_not_hbms() {
    // 200 MB in 100 µs, beside a roof of 1.6 TB/s.
    let workload = launch("gfx942", "none", &[("TCC_EA0_RDREQ_sum", 3_125_000)]);
    let roofs = "device,HBMBw,MALLBw\n0,1600,8000\n";
    std::fs::write(workload.path().join("roofline.csv"), roofs).unwrap();
    let screen = screen(&workload, &[]);
    assert!(screen.contains("2.00 TB/s leave L2, 25% of the Infinity Cache's"), "{screen}");
    assert!(!screen.contains("DRAM") && !screen.contains("125%"), "{screen}");
}

#[test]
fn a_missing_counter_of_fp8_matters_only_if_matrix_instructions_are_left_over() {
    let counts = [("SQ_INSTS_VALU_FMA_F64", 1_000_000), ("TCC_EA0_RDREQ_sum", 4_000_000)];
    let table = screen(&launch("gfx942", "_F8", &counts), &["-b", "4.2"]);
    assert!(table.contains("AI HBM 0.50") && table.contains("(GFLOPs) 1280.00"), "{table}");
    let counts = [counts[0], ("SQ_INSTS_MFMA", 5)];
    assert!(kernel(&launch("gfx942", "_F8", &counts), &[])["flops"].is_null());
}

#[test]
fn flops_that_may_be_packed_are_a_range_and_the_bound_is_that_of_the_vector_units() {
    let counts = [
        ("SQ_INSTS_VALU_FMA_F16", 15_000_000),
        ("SQ_ACTIVE_INST_VALU", 16_000_000),
        ("SQ_THREAD_CYCLES_VALU", 64 * 16_000_000),
        ("SQ_LDS_IDX_ACTIVE", 8_000_000),
    ];
    let workload = launch("gfx90a", "none", &counts);
    assert!(kernel(&workload, &[])["flops"].is_null());
    assert_eq!(kernel(&workload, &["--upstream-times"])["flops"], 1_920_000_000);
    let screen = screen(&workload, &[]);
    for part in ["from 19.2 TFLOP/s to 38.4 TFLOP/s", "4 times theirs", "only for the vector units"]
    {
        assert!(screen.contains(part), "{screen}");
    }
    assert!(!screen.contains("shared memory") && !screen.contains("DRAM"), "{screen}");
}

#[test]
fn packed_fp32_is_counted_where_the_gpu_can_and_bounded_elsewhere() {
    let flops = |arch, operations| {
        let counts = [("SQ_INSTS_VALU_FMA_F32", 1000), ("SQ_INSTS_VALU_FLOPS_FP32", operations)];
        let analysis = read("analyze", &launch(arch, "none", &counts), &[]);
        let quantities = &analysis["kernels"][0]["quantities"];
        let is_said = analysis["warnings"].to_string().contains("up to 2.00× in kernel 0");
        json!([quantities["flops"], quantities["most_flops"], is_said])
    };
    assert_eq!(flops("gfx950", 3000), json!([192_000, 192_000, false]));
    assert_eq!(flops("gfx90a", 0), json!([128_000, 256_000, true]));
    // No packing gives more than four operations for a multiply-add.
    assert_eq!(flops("gfx950", 9000), json!([128_000, 256_000, true]));
}

#[test]
fn a_kernel_that_is_told_to_tile_more_is_not_told_to_tile_less() {
    let counts = [
        ("TCP_TCC_READ_REQ_sum", 6_500_000),
        ("SQ_WAVE_CYCLES", 34_000_000),
        ("LDS_Per_Workgroup", 32_768),
    ];
    let screen = screen(&launch("gfx90a", "none", &counts), &[]);
    assert!(screen.contains("tile it into LDS") && !screen.contains("smaller tiles"), "{screen}");
}

#[test]
fn vector_units_that_seem_busier_than_can_be_decide_nothing() {
    // 155% of the cycles, beside 1.28 TB/s of 1.64.
    let counts = [("SQ_ACTIVE_INST_VALU", 27_404_000), ("TCC_EA_RDREQ_sum", 2_000_000)];
    assert_eq!(kernel(&launch("gfx90a", "none", &counts), &[])["verdict"]["limiter"], "memory");
}
