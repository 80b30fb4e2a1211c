//! `gable compare`, and `analyze` with several workloads.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use gable_testkit::{project_root, shared};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::analyze::SYSINFO;
use crate::{gable, stderr_of, stdout_of};

/// A kernel's name and the duration of each call.
type Calls<'a> = (&'a str, &'a [u64]);

/// Each dispatch has a work-item for each nanosecond, and an instruction for every ten.
pub fn workload(kernels: &[Calls<'_>]) -> TempDir {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("sysinfo.csv"), SYSINFO).unwrap();
    let mut file = csv::Writer::from_path(directory.path().join("pmc_perf.csv")).unwrap();
    let header = "Dispatch_ID,Kernel_Name,Grid_Size,Workgroup_Size,Start_Timestamp,End_Timestamp,SQ_WAVES,SQ_INSTS";
    file.write_record(header.split(',')).unwrap();
    for ((name, ns), id) in calls(kernels).zip(0..) {
        let start = 1_000_000 * (id + 1);
        file.serialize((id, name, ns, 64, start, start + ns, 1, ns / 10)).unwrap();
    }
    directory
}

fn trace(kernels: &[Calls<'_>]) -> TempDir {
    let directory = TempDir::new().unwrap();
    let mut file = csv::Writer::from_path(directory.path().join("1_kernel_trace.csv")).unwrap();
    let header =
        "Kind,Agent_Id,Queue_Id,Kernel_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp";
    file.write_record(header.split(',')).unwrap();
    for ((name, ns), id) in calls(kernels).zip(1..) {
        let kernel = kernels.iter().position(|(other, _)| *other == name).unwrap() + 1;
        let start = 1_000_000 * id;
        file.serialize(("KERNEL_DISPATCH", 1, 1, kernel, name, id, start, start + ns)).unwrap();
    }
    directory
}

fn calls<'a>(kernels: &'a [Calls<'a>]) -> impl Iterator<Item = (&'a str, u64)> {
    kernels.iter().flat_map(|(name, times)| times.iter().map(|ns| (*name, *ns)))
}

fn compare(base: impl AsRef<Path>, new: impl AsRef<Path>, flags: &str) -> Command {
    let mut command = gable();
    command.env_remove("COLUMNS").arg("compare").args([base.as_ref(), new.as_ref()]);
    command.args(flags.split_whitespace());
    command
}

fn first_comparison(command: &mut Command) -> Value {
    let text = stdout_of(command.args(["--format", "json"]));
    serde_json::from_str::<Value>(&text).unwrap()["comparisons"][0].take()
}

fn results(command: &mut Command) -> Vec<String> {
    let comparison = first_comparison(command);
    let line = |kernel: &Value| {
        let text = |key: &str| kernel[key].as_str().unwrap();
        format!(
            "{} {} {:.0}",
            text("name"),
            text("result"),
            kernel["change_percent"].as_f64().unwrap()
        )
    };
    comparison["kernels"].as_array().unwrap().iter().map(line).collect()
}

const SLOW: [Calls<'_>; 2] =
    [("gemm", &[50_000, 51_000, 49_000]), ("copy", &[20_000, 21_000, 19_000])];
const FAST: [Calls<'_>; 2] =
    [("gemm", &[10_100, 10_000, 9_900]), ("copy", &[20_500, 20_000, 19_500])];

#[test]
fn swapped_ranks_blame_no_other_kernel_and_the_reverse_fails_the_gate() {
    for record in [workload, trace] {
        let slow = record(&SLOW);
        let fast = record(&FAST);
        let mut gated = compare(&slow, &fast, "--fail-above 5");
        assert_eq!(results(&mut gated), ["gemm faster -80", "copy same 0"]);
        assert_eq!(results(&mut compare(&slow, &fast, "-k 0")), ["gemm faster -80"]);
        let stderr = stderr_of(&mut compare(&fast, &slow, "--fail-above 50%"), 3);
        assert!(stderr.contains("more than 50% slower in 1 kernel (gemm)"), "{stderr}");
        stdout_of(&mut compare(&fast, &slow, "--fail-above 401"));
        stdout_of(&mut compare(&fast, &slow, "--fail-above 50 -k copy"));
    }
}

#[test]
fn a_closed_pipe_does_not_hide_a_failed_gate() {
    let slow = workload(&SLOW);
    let fast = workload(&FAST);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    stderr_of(compare(&fast, &slow, "--fail-above 5").stdout(Stdio::from(writer)), 3);
}

#[test]
fn a_gate_never_passes_in_silence_on_data_that_cannot_tell() {
    let base = workload(&[("gemm", &[1000])]);
    let cases: [(&[Calls<'_>], i32, &str); 5] = [
        (&[("gemm", &[1020])], 0, "says nothing of noise"),
        (&[("gemm", &[0])], 1, "no usable times for 1 kernel (gemm)"),
        (&[("other", &[1000])], 1, "no kernel in common"),
        (&[("gemm", &[1000, 1000])], 0, "more calls"),
        (&[("gemm", &[1000]), ("extra", &[9000])], 0, "to compare with 1 kernel (extra)"),
    ];
    for (new, code, message) in cases {
        let new = workload(new);
        let stderr = stderr_of(&mut compare(&base, &new, "--fail-above 5 -q"), code);
        assert!(stderr.contains(message), "{stderr}");
    }
    stderr_of(gable().arg("analyze").arg(base.path()).args(["--fail-above", "5"]), 2);
    for limit in ["--fail-above=-1", "--fail-above nan", "--fail-above much"] {
        assert!(stderr_of(&mut compare(&base, &base, limit), 2).contains("--fail-above"));
    }
}

#[test]
fn kernels_pair_across_spellings_and_kinds_of_recording() {
    let base = workload(&[("_Z3addPd.kd", &[1000, 1000]), ("old", &[500])]);
    let new = trace(&[("add(double*)", &[3000, 3000]), ("fresh", &[700])]);
    let comparison = first_comparison(&mut compare(&base, &new, ""));
    assert_eq!(comparison["kernels"][0]["change_percent"], 200.0);
    assert_eq!(comparison["new_kernels"][0]["name"], "fresh");
    assert_eq!(comparison["vanished_kernels"][0]["name"], "old");
    assert_eq!([&comparison["base_total_ns"], &comparison["new_total_ns"]], [2500, 6700]);
}

#[test]
fn the_quantities_that_moved_explain_a_change() {
    let fast = workload(&FAST);
    let slow = workload(&SLOW);
    let text = stdout_of(&mut compare(&fast, &slow, ""));
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("gemm: 5.00× as long"), "{text}");
    assert!(words.contains("Work-items 10000 50000 ×5.00"), "{text}");
    assert!(!words.contains("Workgroup size") && !words.contains("copy:"), "{text}");
}

#[test]
fn a_short_list_keeps_the_slowdown_behind_greater_gains() {
    let base = workload(&[("gemm", &[50_000; 2]), ("scan", &[9_000; 2]), ("tiny", &[100; 2])]);
    let new = workload(&[("gemm", &[10_000; 2]), ("scan", &[3_000; 2]), ("tiny", &[200; 2])]);
    let text = stdout_of(&mut compare(&base, &new, "--max-stat-num 1"));
    assert_eq!(["gemm", "scan", "tiny"].map(|name| text.contains(name)), [true, false, true]);
}

#[test]
fn saved_tables_have_a_column_for_each_run() {
    let slow = workload(&SLOW);
    let fast = workload(&FAST);
    let out = TempDir::new().unwrap();
    let mut command = compare(&slow, &fast, "-k gemm -b 7.2.0 --cols 0 1 --per-kernel --save-dfs");
    stdout_of(command.arg(out.path()));
    let table = fs::read_to_string(out.path().join("7.2_Wavefront_Runtime_Stats.csv")).unwrap();
    assert_eq!(table, "Metric,Avg,New Avg,Abs Diff\nKernel Time,50000.00,10000.00,-40000.00\n");
    assert!(out.path().join("0.1_Top_Kernels.csv").exists());
}

#[test]
fn repeated_filters_pair_with_the_paths() {
    let directory = workload(&SLOW);
    let analyze = |first: &str, second: &str| {
        let mut command = gable();
        command.arg("analyze");
        for flags in [first, second] {
            command.arg("-p").arg(directory.path()).args(flags.split_whitespace());
        }
        command
    };
    assert_eq!(results(&mut analyze("-k 0", "-k 1")), ["copy faster -60"]);
    assert!(stdout_of(&mut analyze("-k 0", "-k 1")).contains("copy is set against gemm."));
    assert_eq!(results(&mut analyze("-d 3", "-d 4")), ["copy unknown 5"]);
    assert_eq!(results(&mut analyze("-d 0 3", "")), ["gemm same 0", "copy same 0"]);
    assert!(stderr_of(&mut analyze("-k 0 -k 1", "-k 1"), 2).contains("3 times for 2 runs"));
    assert!(stderr_of(&mut analyze("-k nothing", ""), 1).contains("nothing"));
}

#[test]
fn tables_take_neither_unknown_for_zero_nor_zero_for_one() {
    let base = workload(&[("k", &[5])]);
    let new = workload(&[("k", &[50])]);
    let tables = &first_comparison(&mut compare(&base, &new, "-b 7.2"))["tables"];
    let metrics = tables[0]["metrics"].as_array().unwrap();
    let average =
        |name: &str| &metrics.iter().find(|one| one["name"] == name).unwrap()["values"]["Avg"];
    assert_eq!(*average("Kernel Time"), json!({"base": 5, "new": 50, "change_percent": 900}));
    assert_eq!(
        *average("Instructions per wavefront"),
        json!({"base": 0, "new": 5, "change_percent": null})
    );
    assert_eq!(*average("Wave Cycles"), json!({"base": null, "new": null, "change_percent": null}));

    let mut three = compare(&base, &new, "");
    let text = stdout_of(three.arg(base.path()).args(["-b", "7.2.0", "--cols", "0", "1"]));
    let row = text.lines().find(|line| line.starts_with("7.2.0")).unwrap();
    let row = row.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(row, "7.2.0 Kernel Time 5.00 50.00 (+900.0%) 45.00 5.00 (+0.0%) 0.00");
    for (threshold, is_reported) in [(899, true), (900, false)] {
        let flags = format!("-b 7.2.0 --report-diff {threshold}");
        assert_eq!(
            stderr_of(&mut compare(&base, &new, &flags), 0).contains("%: 7.2.0"),
            is_reported
        );
    }
}

#[test]
fn names_stay_text_in_every_format() {
    let name = "<img src=x>|[a](b)\u{1b}[2J";
    let base = workload(&[(name, &[1000])]);
    let new = workload(&[(name, &[5000])]);
    for format in ["text", "markdown", "html"] {
        let text = stdout_of(&mut compare(&base, &new, &format!("--format {format} --per-kernel")));
        assert!(text.contains("img src=x") && !text.contains('\u{1b}'), "{format}");
        assert!(format == "text" || !text.contains("<img"), "{format}");
    }
}

#[test]
fn metrics_of_two_architectures_are_matched_by_name_not_by_id() {
    let Some(corpus) = shared("corpus/workloads") else { return };
    let base = corpus.join("vcopy-mi200");
    let new = corpus.join("vcopy-mi350");
    let comparison = first_comparison(&mut compare(&base, &new, "-b 2.1.8"));
    let metric = &comparison["tables"][0]["metrics"][0];
    assert_eq!(metric["name"], "VALU Utilization");
    let alone =
        stdout_of(gable().arg("analyze").arg(&new).args(["-b", "2.1.10", "--format", "json"]));
    let alone = &serde_json::from_str::<Value>(&alone).unwrap()["tables"][0]["metrics"][0];
    assert_eq!(alone["name"], metric["name"]);
    assert_eq!(alone["values"]["Avg"].as_f64().unwrap(), metric["values"]["Avg"]["new"]);
    assert!(comparison["kernels"][0]["quantities"]["work_items"]["new"] == 1_048_576);
}

#[test]
fn an_amd_kernel_is_compared_with_its_nvidia_port() {
    let amd = workload(&[("stream_triad.kd", &[1024; 3])]);
    let comparison = first_comparison(&mut compare(&amd, project_root().join("examples/h100"), ""));
    let triad = &comparison["kernels"][0];
    assert_eq!([&triad["result"], &triad["new"]["limiter"]], ["slower", "memory"]);
    let items = &triad["quantities"]["work_items"];
    assert_eq!([&items["base"], &items["new"]], [1024, 1 << 25]);
    assert_eq!(comparison["new_kernels"].as_array().unwrap().len(), 2);
}
