//! The values in which gable differs from rocprofiler-compute 3.8, in the order of
//! docs/rocm-tools.md. Each is checked against a count worked out here, and against a real
//! recording where one shows it.

use std::fs;

use gable_testkit::shared;

use crate::cells::Cells;

const DURATION_NS: f64 = 1000.0;
const CDNA3: [&str; 3] = ["gfx940", "gfx941", "gfx942"];

/// The cells of two dispatches of 1 µs with these counters, on 100 CUs and 32 channels at 1 GHz.
fn analyzed<Name: AsRef<str>>(arch: &str, counters: &[(Name, [u32; 2])], flags: &[&str]) -> Cells {
    let directory = tempfile::tempdir().unwrap();
    let specs =
        "cu_per_gpu,se_per_gpu,simd_per_cu,wave_size,max_sclk,max_mclk,total_l2_chan,num_xcd";
    fs::write(
        directory.path().join("sysinfo.csv"),
        format!("gpu_arch,{specs}\n{arch},100,4,4,64,1000,1000,32,2\n"),
    )
    .unwrap();
    let mut table =
        "Dispatch_ID,Kernel_Name,GPU_ID,Grid_Size,Workgroup_Size,Start_Timestamp,End_Timestamp"
            .to_owned();
    table.extend(counters.iter().map(|(name, _)| format!(",{}", name.as_ref())));
    for id in 0..2 {
        let start = 1e6 * (id + 1) as f64;
        table += &format!("\n{id},kernel,0,256,64,{start},{}", start + DURATION_NS);
        table.extend(counters.iter().map(|(_, values)| format!(",{}", values[id])));
    }
    fs::write(directory.path().join("pmc_perf.csv"), table + "\n").unwrap();
    Cells::of(directory.path(), flags)
}

fn recorded(name: &str) -> Option<Cells> {
    Some(Cells::of(&shared(&format!("corpus/workloads/{name}"))?, &["--upstream-times"]))
}

#[test]
fn duplicate_misses_lower_the_headline_hit_rates() {
    let counters = [
        ("SQC_DCACHE_HITS", [60; 2]),
        ("SQC_DCACHE_MISSES", [10; 2]),
        ("SQC_DCACHE_MISSES_DUPLICATE", [30; 2]),
        ("SQC_ICACHE_HITS", [80; 2]),
        ("SQC_ICACHE_MISSES", [5; 2]),
        ("SQC_ICACHE_MISSES_DUPLICATE", [15; 2]),
    ];
    for (arch, scalar, code) in [("gfx90a", "2.1.25", "2.1.27"), ("gfx942", "2.1.26", "2.1.28")] {
        let cells = analyzed(arch, &counters, &[]);
        cells.assert(scalar, "Avg", 60.0);
        cells.assert(code, "Avg", 80.0);
    }
    let Some(cells) = recorded("vcopy-mi200") else { return };
    cells.assert_within("2.1.27", "Avg", 97.2, 0.05);
}

#[test]
fn cache_latencies_are_in_cycles() {
    let counters = [
        ("SQC_DCACHE_INFLIGHT_LEVEL_ACCUM", [1500; 2]),
        ("SQC_DCACHE_REQ", [10; 2]),
        ("SQC_ICACHE_INFLIGHT_LEVEL_ACCUM", [205; 2]),
        ("SQC_ICACHE_REQ", [10; 2]),
    ];
    let cells = analyzed("gfx950", &counters, &[]);
    cells.assert("3.1.33", "Value", 150.0);
    cells.assert("3.1.39", "Value", 20.5);
    let Some(cells) = recorded("vcopy-mi200") else { return };
    cells.assert_within("3.1.33", "Value", 149.0, 0.5);
}

#[test]
fn mi350_latencies_are_per_request() {
    let counters = [
        ("TCP_TCP_LATENCY_sum", [9000; 2]),
        ("TCP_TA_TCP_STATE_READ_sum", [30; 2]),
        ("TCP_TCC_READ_REQ_LATENCY_sum", [5000; 2]),
        ("TCP_TCC_READ_REQ_sum", [20; 2]),
        ("TCP_TCC_ATOMIC_WITH_RET_REQ_sum", [5; 2]),
        ("TCP_TCC_WRITE_REQ_LATENCY_sum", [1000; 2]),
        ("TCP_TCC_WRITE_REQ_sum", [8; 2]),
        ("TCP_TCC_ATOMIC_WITHOUT_RET_REQ_sum", [2; 2]),
    ];
    let cells = analyzed("gfx950", &counters, &[]);
    for (id, cycles) in [("16.3.17", 300.0), ("16.3.18", 200.0), ("16.3.19", 100.0)] {
        cells.assert(id, "Avg", cycles);
    }
}

#[test]
fn mi100_has_no_flop_counts() {
    let counters =
        ["ADD", "MUL", "FMA", "TRANS"].map(|kind| (format!("SQ_INSTS_VALU_{kind}_F32"), [10; 2]));
    analyzed("gfx90a", &counters, &[]).assert("4.1.1", "Value", 64.0 * 50.0 / DURATION_NS);
    assert_eq!(analyzed("gfx908", &counters, &[]).cell("4.1.1", "Value").value, None);
}

const FABRIC: [(&str, [u32; 2]); 5] = [
    ("TCC_EA0_RDREQ_sum", [100; 2]),
    ("TCC_EA0_RDREQ_32B_sum", [10; 2]),
    ("TCC_BUBBLE_sum", [50; 2]),
    ("TCC_EA0_WRREQ_sum", [30; 2]),
    ("TCC_EA0_WRREQ_64B_sum", [20; 2]),
];

#[test]
fn fabric_bandwidths_before_mi300_are_rates_of_32_and_64_byte_requests() {
    let read = 10.0 * 32.0 + 90.0 * 64.0;
    let written = 10.0 * 32.0 + 20.0 * 64.0;
    for arch in ["gfx908", "gfx90a"] {
        let cells = analyzed(arch, &FABRIC, &[]);
        cells.assert("17.2.0", "Avg", read / DURATION_NS);
        cells.assert("17.2.4", "Avg", written / DURATION_NS);
        cells.assert("4.1.8", "Value", (read + written) / DURATION_NS);
    }
}

#[test]
fn every_mi300_counts_128_byte_reads() {
    for arch in CDNA3 {
        let cells = analyzed(arch, &FABRIC, &[]);
        for id in ["2.1.22", "17.1.3", "17.2.0"] {
            cells.assert(id, "Avg", (10.0 * 32.0 + 40.0 * 64.0 + 50.0 * 128.0) / DURATION_NS);
        }
        cells.assert("17.6.1", "Avg", 40.0);
    }
}

#[test]
fn mi50_bandwidth_needs_both_of_its_interfaces() {
    let first = [("TCC_EA_RDREQ_sum", [100; 2]), ("TCC_EA_RDREQ_32B_sum", [0; 2])];
    let second = [("TCC_EA1_RDREQ_sum", [100; 2]), ("TCC_EA1_RDREQ_32B_sum", [50; 2])];
    assert_eq!(analyzed("gfx906", &first, &[]).cell("17.2.0", "Avg").value, None);
    analyzed("gfx906", &[first, second].concat(), &[]).assert(
        "17.2.0",
        "Avg",
        (150.0 * 64.0 + 1600.0) / DURATION_NS,
    );
}

#[test]
fn l1_reads_are_lines_and_writes_are_64_bytes() {
    let mut counters = vec![
        ("TCP_TOTAL_CACHE_ACCESSES_sum".to_owned(), [200; 2]),
        ("TCP_TCC_READ_REQ_sum".to_owned(), [100; 2]),
        ("TCP_TCC_WRITE_REQ_sum".to_owned(), [50; 2]),
        ("TCP_TCC_ATOMIC_WITH_RET_REQ_sum".to_owned(), [4; 2]),
        ("TCP_TCC_ATOMIC_WITHOUT_RET_REQ_sum".to_owned(), [6; 2]),
    ];
    for kind in ["ADD", "MUL", "FMA", "TRANS", "MFMA_MOPS"] {
        counters.extend(
            ["F16", "F32", "F64"].map(|width| (format!("SQ_INSTS_VALU_{kind}_{width}"), [0; 2])),
        );
    }
    counters.push(("SQ_INSTS_VALU_MFMA_MOPS_BF16".to_owned(), [0; 2]));
    counters.push(("SQ_INSTS_VALU_MFMA_MOPS_F8".to_owned(), [10; 2]));
    let flops = 5120.0;
    let l1_bytes = 200.0 * 128.0;
    let l2_bytes = 100.0 * 128.0 + 60.0 * 64.0;
    for arch in CDNA3 {
        let cells = analyzed(arch, &counters, &[]);
        cells.assert("4.1.10", "Value", l2_bytes / DURATION_NS);
        cells.assert("4.1.11", "Value", l1_bytes / DURATION_NS);
        cells.assert("4.2.1", "Value", flops / l2_bytes);
        cells.assert("4.2.2", "Value", flops / l1_bytes);
    }
    analyzed("gfx950", &counters, &[]).assert("4.1.11", "Value", l2_bytes / DURATION_NS);

    // The kernel reads 2^20 doubles and writes as many.
    let Some(cells) = recorded("old33-vcopy-mi300x-rocpd") else { return };
    let mean_ns = cells.cell("7.2.0", "Avg").value.unwrap();
    cells.assert_within("4.1.10", "Value", f64::from(16 << 20) / mean_ns, 1.0);
}

#[test]
fn peaks_use_the_hardware_s_widths() {
    let cells = analyzed("gfx90a", &[("TCC_REQ_sum", [16_000; 2])], &[]);
    cells.assert("2.1.20", "Peak", 128.0 * 32.0);
    cells.assert("2.1.20", "Percent of Peak", 50.0);
    cells.assert("17.1.1", "Avg", 50.0);

    let cells = analyzed("gfx950", &[("SQ_INSTS_VALU_MFMA_MOPS_F6F4", [800_000; 2])], &[]);
    for id in ["2.1.6", "11.1.6"] {
        cells.assert(id, "Peak", 16_384.0 * 100.0);
        cells.assert(id, "Percent of Peak", 25.0);
    }
}

#[test]
fn remote_traffic_is_never_negative() {
    let counters = [
        ("TCC_EA_RDREQ_sum", [100; 2]),
        ("TCC_EA_RDREQ_DRAM_sum", [101, 80]),
        ("TCC_EA_WRREQ_sum", [100; 2]),
        ("TCC_EA_WRREQ_DRAM_sum", [60, 110]),
    ];
    for arch in ["gfx908", "gfx90a"] {
        let cells = analyzed(arch, &counters, &[]);
        for (id, share) in [("17.2.2", 10.0), ("17.2.6", 20.0)] {
            cells.assert(id, "Min", 0.0);
            cells.assert(id, "Avg", share);
        }
    }
}

#[test]
fn averages_of_request_sizes_are_ratios_of_totals() {
    let counters = [
        ("SQ_WAVES", [1, 9]),
        ("TCC_EA0_RDREQ_sum", [10, 20]),
        ("TCC_EA0_RDREQ_32B_sum", [0; 2]),
        ("TCC_BUBBLE_sum", [0; 2]),
        ("TCC_EA0_WRREQ_sum", [50, 100]),
        ("TCC_EA0_WRREQ_64B_sum", [10, 10]),
    ];
    let cells = analyzed("gfx942", &counters, &["-n", "per_wave"]);
    cells.assert("17.6.1", "Avg", 3.0);
    cells.assert("17.6.6", "Avg", 13.0);
}

#[test]
fn the_maximum_of_buffer_atomics_is_the_largest() {
    analyzed("gfx90a", &[("TA_BUFFER_ATOMIC_WAVEFRONTS_sum", [3, 7])], &[])
        .assert("15.2.8", "Max", 7.0);
}

#[test]
fn the_overall_hit_rate_counts_every_channel_once() {
    let hits = (0..32).map(|channel| (format!("TCC_HIT[{channel}]"), [10; 2]));
    let misses = (0..32)
        .map(|channel| (format!("TCC_MISS[{channel}]"), [if channel == 29 { 80 } else { 0 }; 2]));
    let counters: Vec<_> = hits.chain(misses).collect();
    for arch in ["gfx908", "gfx90a", "gfx942", "gfx950"] {
        analyzed(arch, &counters, &[]).assert("18.1.0", "Avg", 80.0);
    }
}

#[test]
fn fabric_stalls_are_shares_of_every_channel_s_time() {
    let counters =
        [("GRBM_GUI_ACTIVE", [2000; 2]), ("TCC_EA0_RDREQ_DRAM_CREDIT_STALL_sum", [8000; 2])];
    let cells = analyzed("gfx950", &counters, &["-b", "30"]);
    cells.assert("30.16.0", "Avg", 25.0);
    cells.assert("30.10.6", "Avg", 25.0);
}

#[test]
fn rates_have_the_units_of_rates() {
    let cells = analyzed("gfx950", &[("SQ_WAVES", [1; 2])], &[]);
    for id in
        ["12.2.4", "12.2.7", "13.3.0", "14.3.0", "16.3.4", "16.3.9", "17.2.0", "17.3.1", "17.6.4"]
    {
        assert_eq!(cells.cell(id, "Avg").unit, "GB/s", "{id}");
    }
    assert_eq!(cells.cell("11.1.0", "Avg").unit, "GFLOP/s");
    assert_eq!(cells.cell("11.1.7", "Avg").unit, "GIOP/s");
    assert_eq!(
        analyzed("gfx941", &[("SQ_WAVES", [1; 2])], &[]).cell("11.3.7", "Avg").unit,
        "IOPs per kernel"
    );
}
