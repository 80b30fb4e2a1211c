//! The roofline: its numbers, its flags, and the files that it is drawn in.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use gable_testkit::{program, shared};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{gable, stderr_of, stdout_of};

pub const HOSTILE: &str = "</script><svg onload=\"alert(1)\">\\) Tj (&amp;";
const SYSINFO: &str = "gpu_arch,gpu_model,cu_per_gpu,simd_per_cu,se_per_gpu,wave_size,max_waves_per_cu,\
    max_sclk,max_mclk,total_l2_chan,lds_banks_per_cu,sqc_per_gpu,pipes_per_gpu,num_xcd,num_memory_channels\n\
    gfx90a,MI210,104,4,8,64,32,1700,1600,32,32,56,4,1,32\n";
const CEILINGS: &str = "device,HBMBw,L2Bw,L1Bw,LDSBw,FP32Flops,FP64Flops,BF16Flops,MFMAF16Flops,\
    MFMABF16Flops,MFMAF32Flops,MFMAF64Flops,MFMAI8Ops\n\
    0,1000,5000,9000,18000,20000,19000,777,160000,170000,40000,41000,165000\n";

/// A dispatch: its kernel, its microseconds, and its FP32 and FP64 multiply-adds in thousands of
/// waves. Each moves 64 kB at HBM, 128 kB at L2, 256 kB at L1 and nothing in LDS.
pub type Launch<'a> = (&'a str, u64, u64, u64);

pub fn workload(launches: &[Launch<'_>]) -> TempDir {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("sysinfo.csv"), SYSINFO).unwrap();
    fs::write(directory.path().join("roofline.csv"), CEILINGS).unwrap();
    let given = "Dispatch_ID Kernel_Name GPU_ID Grid_Size Workgroup_Size Start_Timestamp End_Timestamp \
        SQ_INSTS_VALU_FMA_F32 SQ_INSTS_VALU_FMA_F64 TCC_EA_RDREQ_sum TCP_TCC_READ_REQ_sum TCP_TOTAL_CACHE_ACCESSES_sum";
    let others = "TCC_EA_RDREQ_32B_sum TCC_EA_WRREQ_sum TCC_EA_WRREQ_64B_sum TCP_TCC_WRITE_REQ_sum \
        TCP_TCC_ATOMIC_WITH_RET_REQ_sum TCP_TCC_ATOMIC_WITHOUT_RET_REQ_sum SQ_LDS_IDX_ACTIVE \
        SQ_LDS_BANK_CONFLICT SQ_INSTS_VALU_FMA_F16 SQ_INSTS_VALU_MFMA_MOPS_BF16";
    let kinds = ["ADD", "MUL", "TRANS", "MFMA_MOPS"];
    let arithmetic =
        kinds.map(|kind| [16, 32, 64].map(|bits| format!("SQ_INSTS_VALU_{kind}_F{bits}")));
    let zeros: Vec<_> =
        others.split(' ').chain(arithmetic.iter().flatten().map(String::as_str)).collect();

    let mut file = csv::Writer::from_path(directory.path().join("pmc_perf.csv")).unwrap();
    file.write_record(given.split(' ').chain(zeros.iter().copied())).unwrap();
    for (id, (name, us, fp32, fp64)) in (0..).zip(launches) {
        let start = 1_000_000 * (id + 1);
        let counts =
            [0, 1 << 20, 256, start, start + 1000 * us, 1000 * fp32, 1000 * fp64, 1000, 2000, 4000];
        file.serialize((id, name, counts, vec![0; zeros.len()])).unwrap();
    }
    directory
}

/// By rank: `single` (twice), `double` and `copy`.
pub fn three_kernels() -> TempDir {
    workload(&[
        ("single", 10, 4, 0),
        ("double", 16, 1, 49),
        ("single", 30, 6, 0),
        ("copy", 5, 0, 0),
    ])
}

pub fn analyze(directory: &Path, flags: &str) -> Command {
    let mut command = gable();
    command.env_remove("COLUMNS").arg("analyze").args(flags.split_whitespace()).arg(directory);
    command
}

/// As rocprof-compute's tests call it.
fn old_analyze(directory: &Path, flags: &str) -> Command {
    let mut command = gable();
    command.arg0("rocprof-compute").args(["analyze", "--path"]).arg(directory);
    command.args(flags.split_whitespace());
    command
}

fn report(directory: &Path, flags: &str) -> Value {
    serde_json::from_str(&stdout_of(&mut analyze(directory, &format!("--format json {flags}"))))
        .unwrap()
}

/// The names of the roofline files in a directory, without their common start.
fn plots(directory: &Path) -> Vec<String> {
    let names = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> =
        names.filter_map(|name| Some(name.strip_prefix("empirRoof_gpu-")?.to_owned())).collect();
    names.sort();
    names
}

fn plot(directory: &Path, name: &str) -> String {
    fs::read_to_string(directory.join(format!("empirRoof_gpu-0_{name}.html"))).unwrap()
}

/// A writable copy of a real MI200 recording.
fn mi200() -> Option<TempDir> {
    let original = shared("corpus/workloads/mem-levels-hbm-mi200")?;
    let copy = TempDir::new().unwrap();
    for entry in fs::read_dir(original).unwrap().map(Result::unwrap) {
        fs::write(copy.path().join(entry.file_name()), fs::read(entry.path()).unwrap()).unwrap();
    }
    Some(copy)
}

#[test]
fn points_are_totals_over_totals_whatever_the_type() {
    let directory = three_kernels();
    let points = report(directory.path(), "")["roofline"]["points"].take();
    // 10,000 waves do 2 × 64 FLOPs each, in 40 µs.
    assert_eq!(points[0]["gflops_per_s"], 32.0);
    assert_eq!(points[0]["intensity"], json!({ "HBM": 10.0, "L2": 5.0, "vL1D": 2.5, "LDS": null }));
    assert_eq!(points[1]["gflops_per_s"], 400.0);
    assert!(points[2]["not_plotted_because"].as_str().unwrap().contains("no floating-point work"));
    assert_eq!(report(directory.path(), "-R BF16 I8")["roofline"]["points"], points);
}

#[test]
fn the_table_of_points_sorts_rates_whatever_their_units() {
    let directory = three_kernels();
    stdout_of(&mut old_analyze(directory.path(), ""));
    assert!(plot(directory.path(), "FP32").contains(r#"data-number="400">400 GFLOP/s"#));
}

#[test]
fn points_can_be_dispatches_at_chosen_levels() {
    let flags = "--sort dispatches --max-stat-num 3 -m l2";
    let points = report(three_kernels().path(), flags)["roofline"]["points"].take();
    let places = points
        .as_array()
        .unwrap()
        .iter()
        .map(|one| json!([one["dispatch"], one["rank"], one["intensity"]]));
    assert_eq!(
        Value::from_iter(places),
        json!([[2, 0, { "L2": 6.0 }], [1, 1, { "L2": 50.0 }], [0, 0, { "L2": 4.0 }]])
    );
}

#[test]
fn the_real_gemm_is_just_under_the_matrix_roof() {
    let Some(directory) = shared("corpus/formats/1.x-rocblas_gemm4096-mi200") else { return };
    let report = report(&directory, "");
    let find = |list: &str, key: &str, text: &str| {
        let mut all = report["roofline"][list].as_array().unwrap().iter();
        all.find(|one| one[key].as_str().unwrap().contains(text)).unwrap().clone()
    };
    let gemm = find("points", "kernel", "_SB_");
    let roof = find("peaks", "label", "Peak MFMA-FP32");
    let shown = |value: &Value, digits: usize| format!("{:.digits$}", value.as_f64().unwrap());
    assert_eq!(shown(&gemm["intensity"]["HBM"], 2), "111.89");
    assert_eq!(shown(&gemm["gflops_per_s"], 0), "40294");
    assert_eq!(shown(&roof["gops_per_s"], 0), "41455");
    assert_eq!(
        report["kernels"][gemm["rank"].as_u64().unwrap() as usize]["verdict"]["limiter"],
        "compute"
    );
}

#[test]
fn the_terminal_plot_follows_the_tables_and_puts_markers_in_their_place() {
    let directory = three_kernels();
    let text = stdout_of(&mut analyze(directory.path(), "-k 1 -b 4 5 -m HBM"));
    let order = ["4.1 ", "4.2 ", "FP64 roofline of MI210", "Peak MFMA-FP64: 41.0 TFLOP/s", "5.1 "];
    assert!(order.map(|part| text.find(part).expect(part)).is_sorted(), "{text}");
    assert!(!text.contains("L2: 5.00 TB/s"));

    // The kernel is at 100 FLOPs per byte and 400 GFLOP/s.
    let lines: Vec<_> = text.lines().collect();
    let row = |part: &str| lines.iter().position(|line| line.contains(part)).unwrap();
    let column = |row: usize, part: &str| lines[row].split(part).next().unwrap().chars().count();
    assert!((row(" 1000 ┤") + 1..row(" 100 ┤")).contains(&row("●1")), "{text}");
    assert_eq!(column(row("●1"), "●"), column(row("└") + 1, " 100 ") + 2, "{text}");

    assert!(
        stdout_of(&mut analyze(directory.path(), "-b 4"))
            .contains("not plotted: it does no floating-point work")
    );
    assert!(
        !stdout_of(&mut analyze(directory.path(), "-b 4 --view table")).contains("roofline of")
    );
    assert_eq!(plots(directory.path()), [""; 0]);
}

#[test]
fn the_old_name_writes_a_page_for_each_type_and_level_and_again() {
    let Some(directory) = mi200() else { return };
    let path = directory.path();
    for types in ["FP32", "FP64", "BF16", "FP32 FP64 BF16", "FP32", "I8 FP64"] {
        stdout_of(&mut old_analyze(path, &format!("--roofline-data-type {types}")));
    }
    stdout_of(&mut old_analyze(path, "-k 0"));
    let names = ["BF16", "FP32", "FP32_0", "FP32_FP64_BF16", "FP64", "I8"];
    assert_eq!(plots(path), names.map(|name| format!("0_{name}.html")));
    let fp64 = plot(path, "FP64");
    let bf16 = plot(path, "BF16");
    assert!(
        fp64.contains("Peak VALU-FP64: 20.3 TFLOP/s")
            && fp64.contains("Peak MFMA-FP64: 41.5 TFLOP/s")
    );
    assert!(bf16.contains("Peak MFMA-BF16: 171 TFLOP/s") && !bf16.contains("Peak VALU-BF16"));

    for (level, roof) in [("vL1D", "L1: 9.23 TB/s"), ("LDS", "LDS: 17.7 TB/s")] {
        stdout_of(&mut old_analyze(path, &format!("--mem-level {level}")));
        let page = plot(path, "FP32");
        assert!(page.contains(roof) && !page.contains("HBM: 1.39 TB/s"));
    }
}

#[test]
fn a_missing_or_corrupt_file_of_ceilings_gives_labelled_peaks() {
    let Some(directory) = mi200() else { return };
    let path = directory.path();
    let ceilings = directory.path().join("roofline.csv");
    fs::write(&ceilings, "this,is,bad,csv").unwrap();
    assert!(stderr_of(&mut old_analyze(path, "-b 4"), 0).contains("uses data-sheet peaks"));
    fs::remove_file(&ceilings).unwrap();
    assert!(stderr_of(&mut old_analyze(path, ""), 0).contains("uses data-sheet peaks"));
    assert!(plot(path, "FP32").contains("Peak MFMA-FP32: 45.3 TFLOP/s (data sheet)"));
}

#[test]
fn a_read_only_workload_only_warns() {
    let copy = three_kernels();
    let writable = copy.path().metadata().unwrap().permissions();
    let mut read_only = writable.clone();
    read_only.set_readonly(true);
    fs::set_permissions(copy.path(), read_only).unwrap();
    let stderr = stderr_of(&mut old_analyze(copy.path(), ""), 0);
    fs::set_permissions(copy.path(), writable).unwrap();
    assert!(stderr.contains("is read-only; --html FILE"), "{stderr}");
    assert_eq!(plots(copy.path()), [""; 0]);
}

#[test]
fn unknown_choices_are_refused_and_lacking_types_are_skipped() {
    let directory = three_kernels();
    for flag in ["--roofline-data-type", "--mem-level"] {
        let stderr = stderr_of(&mut old_analyze(directory.path(), &format!("{flag} INVALID")), 2);
        assert!(stderr.contains(flag) && stderr.contains("invalid choice"), "{stderr}");
    }
    let stderr = stderr_of(&mut old_analyze(directory.path(), "-R FP8 BF16 FP16"), 0);
    assert!(stderr.contains("has no FP8 roof, so it is skipped"), "{stderr}");
    assert!(stderr.contains("roofline.csv lacks Peak VALU-FP16"), "{stderr}");
    assert_eq!(plots(directory.path()), ["0_BF16_FP16.html"]);
    // The file has a ceiling for it, but the GPU has no such instruction.
    assert!(!plot(directory.path(), "BF16_FP16").contains("VALU-BF16"));
}

#[test]
fn another_reader_finds_the_plot_and_the_full_names_in_the_pdf() {
    let long = format!("kernel<{}>", "λ, int, ".repeat(250));
    let directory = workload(&[(HOSTILE, 20, 4, 0), (&long, 10, 4, 0)]);
    let pdf = directory.path().join("roof.pdf");
    let write = |flags: &str, code| {
        stderr_of(analyze(directory.path(), flags).arg("--pdf").arg(&pdf), code)
    };
    write("", 0);
    assert!(write("--kernel-names", 1).contains("pass --overwrite"));
    write("--kernel-names --overwrite", 0);

    let Some(reader) = program("pdftotext") else { return };
    let output = Command::new(reader).arg("-raw").arg(&pdf).arg("-").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let text = String::from_utf8(output.stdout).unwrap();
    for part in [
        "Peak VALU-FP32: 20.0 TFLOP/s",
        "Arithmetic Intensity (FLOPs/Byte)",
        "25.6 GFLOP/s 8.00 4.00 2.00",
        HOSTILE,
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    let legend: String = text.split_once("Kernel names").unwrap().1.split_whitespace().collect();
    assert_eq!(legend.matches("&#955;,int").count(), 250);
}

#[test]
fn the_h100_example_has_a_kernel_under_each_kind_of_roof() {
    let roofline =
        report(&gable_testkit::project_root().join("examples/h100"), "")["roofline"].take();
    let find = |list: &str, key: &str, text: &str| {
        let mut all = roofline[list].as_array().unwrap().iter();
        all.find(|one| one[key].as_str().unwrap().contains(text)).unwrap()
    };
    let number = |value: &Value| value.as_f64().unwrap();
    // A triad does 2 FLOPs for 12 bytes.
    let intensity = number(&find("points", "kernel", "stream_triad")["intensity"]["HBM"]);
    assert!((intensity * 6.0 - 1.0).abs() < 0.05, "{intensity}");
    let rate = number(&find("points", "kernel", "iterate_map")["gflops_per_s"]);
    let share = rate / number(&find("peaks", "label", "Peak Vector-FP32")["gops_per_s"]);
    assert!((0.9..1.05).contains(&share), "{share}");
}
