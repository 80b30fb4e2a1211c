//! What holds for every AMD catalogue, and the shared quantities of kernels whose work is known.

use gable_metrics::Catalogue;
use gable_testkit::shared;

use serde_json::Value;

use crate::cells::Cells;
use crate::{gable, stdout_of};

/// The shared quantities of the kernel whose name starts with `name`.
fn quantities(recording: &str, name: &str) -> Option<Value> {
    let output = stdout_of(
        gable()
            .arg("analyze")
            .arg(shared(&format!("corpus/{recording}"))?)
            .args(["--format", "json"]),
    );
    let analysis: Value = serde_json::from_str(&output).unwrap();
    let mut kernels = analysis["kernels"].as_array().unwrap().iter();
    Some(kernels.find(|kernel| kernel["name"].as_str().unwrap().starts_with(name)).unwrap()["quantities"].clone())
}

#[track_caller]
fn assert_near(quantities: &Value, expected: &[(&str, f64)], share: f64) {
    for (name, expected) in expected {
        let value = quantities[name].as_f64();
        assert!(
            value.is_some_and(|value| (value - expected).abs() <= share * expected),
            "{name}: {value:?}, not {expected}"
        );
    }
}

#[test]
fn a_matrix_product_has_its_known_work_and_limits() {
    let Some(gemm) = quantities("formats/1.x-rocblas_gemm4096-mi200", "Cijk_Ailk_Bljk_SB") else {
        return;
    };
    let work = 2.0 * 4096_f64.powi(3);
    assert_near(&gemm, &[("flops", work), ("matrix_flops_fp32", work)], 0.001);
    // 64 + 32 registers fit 5 times into 512, of a SIMD's 8 slots.
    assert_near(
        &gemm,
        &[("occupancy_limit_registers", 62.5), ("occupancy_limit_workgroup", 100.0)],
        0.0,
    );
    let limit = |name: &str| gemm[name].as_f64().unwrap();
    assert!(
        limit("occupancy") <= limit("occupancy_limit_registers").min(limit("occupancy_limit_lds")),
        "{gemm}"
    );
}

#[test]
fn a_copy_moves_its_bytes_once_and_is_coalesced() {
    // It reads 2^20 doubles and writes as many.
    let bytes = f64::from(16 << 20);
    for recording in ["formats/2.x-path-mi300x", "workloads/vcopy-multiplex-mi350"] {
        let Some(copy) = quantities(recording, "vecCopy") else { return };
        assert_near(&copy, &[("dram_bytes", bytes), ("l2_bytes", bytes)], 0.01);
        let exact =
            [("flops", 0.0), ("coalescing", 100.0), ("active_lanes", 100.0), ("spill_bytes", 0.0)];
        assert_near(&copy, &exact, 0.0);
    }
}

#[test]
fn the_profiler_s_own_cycles_do_not_lower_occupancy() {
    let Some(recording) = shared("corpus/formats/2.x-path-mi300x") else { return };
    let cells = Cells::of(&recording, &["-b", "7.2"]);
    let [ns, cycles, waves] =
        ["7.2.0", "7.2.1", "7.2.7"].map(|id| cells.cell(id, "Avg").value.unwrap());
    assert!(cycles > 2.0 * 2.1 * ns);
    let copy = quantities("formats/2.x-path-mi300x", "vecCopy").unwrap();
    assert_near(&copy, &[("occupancy", 100.0 * waves * cycles / (2.1 * ns * 304.0 * 32.0))], 1e-9);
}

#[test]
fn peaks_are_those_of_the_mi300x_data_sheet() {
    let Some(copy) = quantities("formats/2.x-path-mi300x", "vecCopy") else { return };
    let peaks = [
        ("dram_bytes_peak", 5300.0),
        ("vector_flops_fp64_peak", 81_700.0),
        ("vector_flops_fp32_peak", 163_400.0),
        ("matrix_flops_fp64_peak", 163_400.0),
        ("matrix_flops_fp16_peak", 1_307_400.0),
        ("matrix_flops_fp8_peak", 2_614_900.0),
        ("matrix_ops_int8_peak", 2_614_900.0),
    ];
    assert_near(&copy, &peaks, 0.005);
}

#[test]
fn each_architecture_has_all_its_metrics_described() {
    let counts = [
        ("gfx906", 328),
        ("gfx908", 328),
        ("gfx90a", 374),
        ("gfx940", 373),
        ("gfx941", 373),
        ("gfx942", 374),
        ("gfx950", 444 + 281),
        ("gfx1150", 195),
        ("gfx1151", 195),
        ("gfx1152", 195),
    ];
    for (arch, count) in counts {
        let catalogue = Catalogue::built_in(arch).unwrap();
        let tables = || catalogue.panels.iter().flat_map(|panel| &panel.tables);
        let rows = tables().filter(|table| !table.per_channel).flat_map(|table| &table.rows);
        assert_eq!(rows.count(), count, "{arch}");
        for row in tables().flat_map(|table| &table.rows) {
            assert!(row.description().ends_with('.'), "{arch} {}", row.title);
        }
    }
}

#[test]
fn every_metric_has_a_unit_and_its_usual_title() {
    let cases = ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx115x"]
        .map(|arch| (arch, format!("dense-{arch}"), &[][..]));
    for (arch, case, flags) in
        cases.into_iter().chain([("gfx950", "block-membw-gfx950".to_owned(), &["-b", "30"][..])])
    {
        let Some(corpus) = shared("corpus") else { return };
        let cells = Cells::of(&corpus.join(format!("workloads/dense-{arch}")), flags);
        let by_id: std::collections::HashMap<_, _> =
            cells.0.iter().map(|cell| (cell.id.as_str(), cell)).collect();
        let expected = csv::Reader::from_path(corpus.join(format!("expected/{case}.csv"))).unwrap();
        for row in
            expected.into_records().map(Result::unwrap).filter(|row| !row[0].starts_with("0."))
        {
            let cell = by_id[&row[0]];
            assert_eq!(cell.metric, &row[1], "{arch} {}", cell.id);
            assert!(!cell.unit.is_empty(), "{arch} {}", cell.id);
        }
    }
}
