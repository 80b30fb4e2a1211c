//! Specifications, ceilings and the options of the run.

use gable_model::WarningKind::{DamagedInput, Repaired};

use super::*;

fn with(name: &str, text: &str) -> TempDir {
    directory(&[("pmc_perf.csv", &wide("A", &["0,k,64,1,2,3"])), (name, text)])
}

fn correcting(key: &str, value: &str) -> OpenOptions {
    OpenOptions { spec_corrections: vec![(key.into(), value.into())], ..OpenOptions::default() }
}

fn specs<const N: usize>(scanned: &Scanned, names: [&str; N]) -> [Option<f64>; N] {
    names.map(|name| scanned.workload.device.specs.get(name).copied())
}

#[test]
fn a_chip_recorded_as_one_die_is_repaired_unless_it_is_partitioned() {
    let header = "gpu_arch,gpu_model,chip_id,cu_per_gpu,num_xcd,total_l2_chan,max_mclk,hbm_bw";
    let names = ["num_xcd", "total_l2_chan", "num_memory_channels"];
    let wrong = with("sysinfo.csv", &format!("{header}\ngfx942,MI300,29861,304,1,16,1500,768"));
    let scanned = scan_path(wrong.path(), &OpenOptions::default());
    assert_eq!(specs(&scanned, names), [8.0, 128.0, 128.0].map(Some));
    assert_eq!(scanned.workload.device.model, "MI325X");
    scanned.assert_warns(Repaired, "describes one die of several");

    let part = with("sysinfo.csv", &format!("{header}\ngfx942,MI300,29861,38,1,16,1500,6144"));
    let scanned = scan_path(part.path(), &OpenOptions::default());
    assert_eq!(specs(&scanned, names), [1.0, 16.0, 128.0].map(Some));
}

#[test]
fn what_the_chip_table_lacks_stays_unknown_until_it_is_corrected() {
    let files = with("sysinfo.csv", "gpu_arch,max_mclk,max_sclk\ngfx1151,0.0,fast\n");
    let scanned = scan_path(files.path(), &OpenOptions::default());
    assert_eq!(specs(&scanned, ["max_mclk", "max_sclk", "wave_size"]), [None, None, Some(32.0)]);
    scanned.assert_warns(DamagedInput, "max_sclk as \"fast\"");
    let corrected = scan_path(files.path(), &correcting("max_mclk", "1000"));
    assert_eq!(specs(&corrected, ["max_mclk"]), [Some(1000.0)]);
    assert!(corrected.workload.details.contains(&("max_mclk".into(), "1000".into())));
    assert!(
        refusal(files.path(), &correcting("clock", "1")).contains("no specification \"clock\"")
    );
    assert!(refusal(files.path(), &correcting("max_sclk", "-1")).contains("above 0"));
}

#[test]
fn a_point_that_may_group_thousands_is_not_taken_for_a_decimal_mark() {
    let files = with("sysinfo.csv", "gpu_arch;max_sclk\ngfx1151;2.799\n");
    let scanned = scan_path(files.path(), &OpenOptions::default());
    assert_eq!(specs(&scanned, ["max_sclk"]), [None]);
    scanned.assert_warns(DamagedInput, "2.799 (ambiguous)");
}

#[test]
fn only_measured_ceilings_of_a_sound_file_are_used() {
    let read = |text| scan_path(with("roofline.csv", text).path(), &OpenOptions::default());
    let sound = read("device,hbmbw,HBMBwLow,L2Bw\n0,1390.5,1,0\n1,2,2,2\n");
    assert_eq!(Vec::from_iter(sound.workload.ceilings), [("HBMBw".to_owned(), 1390.5)]);
    for text in ["this,is,bad,csv", "", "device,HBMBw\n", "device,HBMBw\n0,x\n", "device,HBMBw\n0"]
    {
        let corrupt = read(text);
        assert!(corrupt.workload.ceilings.is_empty());
        corrupt.assert_warns(DamagedInput, "roofline.csv");
    }
}

#[test]
fn recorded_blocks_are_read_as_they_were_typed() {
    let read =
        |text| scan_path(with("profiling_config.yaml", text).path(), &OpenOptions::default());
    let listed = read("filter_blocks:\n- 12\n- 17.10\n- '2.1'\n- sol\nkernel: null\n");
    assert_eq!(listed.workload.recorded_blocks, ["12", "17.10", "2.1", "sol"]);
    assert_eq!(read("filter_blocks: {'7': metric_id}").workload.recorded_blocks, ["7"]);
    assert!(read("filter_blocks: {SQ: hardware_block}").workload.recorded_blocks.is_empty());
    read("filter_blocks: [").assert_warns(DamagedInput, "profiling_config.yaml");
}

#[test]
fn gables_own_recording_is_described_by_its_manifest() {
    let manifest = r#"{"format_version": 1, "gable_version": "0", "command": ["app"], "passes": [],
        "device": {"vendor": "nvidia", "arch": "sm_90", "model": "H100", "specs": {"sms": 132}}}"#;
    let counters = wide("dram__bytes_read.sum", &["0,k,64,1,2,", "1,k,64,3,4,2.5"]);
    let files = directory(&[("gable.json", manifest), ("pmc_perf.csv", &counters)]);
    let scanned = scan_path(files.path(), &correcting("sms", "114"));
    assert_eq!(specs(&scanned, ["sms"]), [Some(114.0)]);
    assert_eq!((scanned.show("dram__bytes_read.sum"), scanned.warnings), ("? 2.5".into(), vec![]));
}
