//! Real recordings of every generation.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use gable_model::WarningKind::{LostTimestamps, MissingData, Repaired};
use gable_testkit::shared;

use super::*;

fn recording(name: &str, options: &OpenOptions) -> Option<Scanned> {
    Some(scan_path(&shared(&format!("corpus/{name}"))?, options))
}

/// Each value of a `pmc_perf.csv` as the csv crate reads it: by counter, in order of dispatch.
fn oracle(path: &Path) -> std::collections::BTreeMap<String, Vec<f64>> {
    let mut reader = csv::Reader::from_path(path).unwrap();
    let header = reader.headers().unwrap().clone();
    let name_at = header.iter().position(|name| name == "Counter_Name");
    let mut counters = std::collections::BTreeMap::<_, Vec<_>>::new();
    for row in reader.records().map(Result::unwrap) {
        let cells = match name_at {
            Some(at) => vec![(&row[at], &row[at + 1])],
            None => header.iter().zip(&row).collect(),
        };
        let blocks = ["SQ", "TCC", "TCP", "CP", "GRBM"];
        for (name, value) in cells {
            if blocks.iter().any(|block| name.starts_with(block)) && !name.contains("PREV_HIRES") {
                counters.entry(name.to_owned()).or_default().push(value.parse().unwrap());
            }
        }
    }
    counters
}

#[test]
fn every_generation_gives_the_values_in_its_file() {
    let Some(formats) = shared("corpus/formats") else { return };
    let cases = [
        ("1.x-mixbench-mi100", "gfx908", 167),
        ("1.x-rocblas_gemm4096-mi200", "gfx90a", 2),
        ("1.x-roof_only_HBM-mi200", "gfx90a", 167),
        ("2.x-ipblocks_TCC-mi100", "gfx908", 3),
        ("2.x-openmp_collapse-mi300a", "gfx942", 6),
        ("2.x-path-mi300x", "gfx942", 3),
        ("../workloads/vcopy-mi200", "gfx90a", 3),
    ];
    for (name, arch, dispatches) in cases {
        let scanned = scan_path(&formats.join(name), &OpenOptions::default());
        assert_eq!((&*scanned.workload.device.arch, scanned.dispatches.len()), (arch, dispatches));
        let expected = oracle(&formats.join(name).join("pmc_perf.csv"));
        assert!(expected.len() > 20, "{name}");
        for (counter, values) in expected {
            assert_eq!(scanned.values(&counter), values, "{name}: {counter}");
        }
    }
}

#[test]
fn gzipped_files_read_the_same() {
    for name in ["2026-ipblocks_CPF-mi200", "1.x-rocblas_gemm4096-mi200"] {
        let Some(plain) = shared(&format!("corpus/formats/{name}")) else { return };
        let packed = TempDir::new().unwrap();
        for entry in plain.read_dir().unwrap().map(Result::unwrap) {
            let Ok(bytes) = std::fs::read(entry.path()) else { continue };
            let file = packed.path().join(entry.file_name()).with_added_extension("gz");
            let file = std::fs::File::create(file).unwrap();
            GzEncoder::new(file, Compression::fast()).write_all(&bytes).unwrap();
        }
        let [plain, packed] =
            [&*plain, packed.path()].map(|path| scan_path(path, &upstream_times()));
        assert_eq!((plain.dispatches, plain.columns), (packed.dispatches, packed.columns));
    }
}

#[test]
fn times_shifted_by_a_filter_are_put_back() {
    let name = "formats/1.x-K_str_valid_2-mi100";
    let Some(repaired) = recording(name, &OpenOptions::default()) else { return };
    assert_eq!(repaired.values("duration_ns")[0], 6_400.0);
    repaired.assert_warns(Repaired, "times of other dispatches");
    assert_eq!(recording(name, &upstream_times()).unwrap().values("duration_ns")[0], 324_957.0);
}

#[test]
fn lost_times_and_channels_are_reported() {
    let options = OpenOptions::default();
    let Some(rounded) = recording("formats/2.x-vcopy-mi300x", &options) else { return };
    assert_eq!(rounded.show("duration_ns"), "? ? ?");
    rounded.assert_warns(LostTimestamps, "3 of 3");
    let stretched = recording("formats/1.x-roof_only_HBM-mi200", &options).unwrap();
    stretched.assert_warns(LostTimestamps, "has kernels that start before they were submitted");
    assert!(stretched.show("duration_ns").starts_with('?'));
    let narrow = recording("formats/2.x-openmp_collapse-mi300a", &options).unwrap();
    narrow.assert_warns(MissingData, "16 of 96");
}

#[test]
fn empty_runs_are_refused() {
    for name in ["1.x-CMD_INV-mi100", "1.x-K_str_inv1-mi200", "2.x-kernel_inv_str-mi200"] {
        let Some(path) = shared(&format!("corpus/formats/{name}")) else { return };
        assert!(refusal(&path, &OpenOptions::default()).contains("holds no dispatches"), "{name}");
    }
}

#[test]
fn first_generation_specifications_get_their_current_names() {
    let name = "formats/1.x-rocblas_gemm4096-mi200";
    let Some(scanned) = recording(name, &OpenOptions::default()) else { return };
    let names = ["cu_per_gpu", "max_sclk", "total_l2_chan", "num_memory_channels", "num_xcd"];
    let specs = names.map(|name| scanned.workload.device.specs[name]);
    assert_eq!(specs, [104.0, 1700.0, 32.0, 32.0, 1.0]);
}

#[test]
fn a_blank_clock_comes_from_the_chip_unless_upstream_is_followed() {
    let name = "formats/3.x-rocpd-vcopy-mi300x";
    let Some(repaired) = recording(name, &OpenOptions::default()) else { return };
    assert_eq!(repaired.workload.device.specs["max_mclk"], 1300.0);
    repaired.assert_warns(Repaired, "max_mclk 1300");
    let followed = recording(name, &upstream_times()).unwrap();
    assert_eq!(followed.workload.device.specs["max_mclk"], 0.0);
    followed.assert_warns(MissingData, "peak reads 0");
}

#[test]
fn rocprofv3s_own_files_open() {
    let options = OpenOptions::default();
    let Some(scanned) = recording("traces/v3-counters-gfx950", &options) else { return };
    let total = |name| scanned.values(name).iter().sum::<f64>();
    assert_eq!((scanned.dispatches.len(), total("SQ_INSTS_LDS")), (362, 580.0));
    let specs = &scanned.workload.device.specs;
    assert_eq!(
        [specs["cu_per_gpu"], specs["se_per_gpu"], specs["total_l2_chan"]],
        [256.0, 32.0, 128.0]
    );

    let no_agents = shared("corpus/traces/v3-graph-gfx1151").unwrap();
    assert!(refusal(&no_agents, &options).contains("--specs-correction gpu_arch:"));
    let spec_corrections = vec![("gpu_arch".into(), "gfx1151".into())];
    let scanned = scan_path(&no_agents, &OpenOptions { spec_corrections, ..options });
    assert_eq!(scanned.values("Wavefronts").iter().sum::<f64>(), 65_225.0);
}
