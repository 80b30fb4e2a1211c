//! Real files of other profilers, against what `facts.json` and their authors say of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use gable::timeline::{Activity, Event, Process};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{query, report, sum};

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// Each real file whose path begins so, unpacked if it must be, with its facts.
pub fn for_each_file(prefixes: &[&str], check: impl Fn(&Path, &Value)) {
    let Some(root) = gable_testkit::shared("corpus/foreign") else { return };
    let Some(xz) = gable_testkit::program("xz") else { return };
    let all: Value = serde_json::from_slice(&fs::read(root.join("facts.json")).unwrap()).unwrap();
    let scratch = TempDir::new().unwrap();
    for prefix in prefixes {
        let files = all["files"].as_object().unwrap().iter();
        let files = Vec::from_iter(files.filter(|(name, _)| name.starts_with(prefix)));
        assert!(!files.is_empty(), "{prefix}");
        for (name, file) in files {
            let mut path = root.join(name);
            if name.ends_with(".xz") {
                let bytes = Command::new(&xz).arg("-dc").arg(&path).output().unwrap().stdout;
                path = scratch.path().join(path.file_stem().unwrap());
                fs::write(&path, bytes).unwrap();
            }
            let mut facts = file["facts"].clone();
            facts["published"] = file["published"].clone();
            facts["second_reader"] = file["second_reader"].clone();
            check(&path, &facts);
        }
    }
}

fn check_facts(path: &Path, facts: &Value) {
    let found = report([path]);
    let kernels = &found["kernels"];
    let (fills, copies): (Vec<_>, Vec<_>) =
        list(&found["copies"]).iter().cloned().partition(|row| row["name"] == "memset");
    let copies = Value::from(copies);
    let operators = list(&found["operators"]).iter().take(3);
    let operators = operators
        .map(|it| json!({"name": it["name"], "kernels": it["kernels"], "gpu_ns": it["gpu_ns"]}));
    let apart = |of_kernels, of_operators| {
        sum(kernels, of_kernels) - sum(&found["operators"], of_operators)
    };
    let ours = json!({
        "kernel_launches": sum(kernels, "calls"),
        "kernel_ns": sum(kernels, "total_ns"),
        "kernel_names": list(kernels).len(),
        "copies": sum(&copies, "calls"),
        "copy_ns": sum(&copies, "total_ns"),
        "copy_bytes": list(&copies).iter().map(|row| row["bytes"].as_u64()).sum::<Option<u64>>(),
        "memsets": sum(&fills.into(), "calls"),
        "profiler_steps": list(&found["steps"]).len(),
        "top_operators": operators.collect::<Value>(),
        "kernels_without_operator": {"count": apart("calls", "kernels"), "gpu_ns": apart("total_ns", "gpu_ns")},
        "rank": found["processes"][0]["rank"],
        "world_size": found["job"]["size"].as_u64().unwrap_or(1),
    });
    for (key, value) in ours.as_object().unwrap().iter().filter(|(key, _)| !facts[key].is_null()) {
        assert_eq!(value, &facts[key], "{key} of {path:?}");
    }
    let top = &facts["top_kernel"];
    let plain =
        |name: &Value| name.as_str().unwrap().replace(" [clone .kd]", "").replace(".kd", "");
    assert_eq!(
        (plain(&kernels[0]["name"]), &kernels[0]["calls"], &kernels[0]["total_ns"]),
        (plain(&top["name"]), &top["count"], &top["total_ns"])
    );
    let gpus = Vec::from_iter(list(&found["processes"]).iter().flat_map(|it| list(&it["gpus"])));
    let expected = facts["gpus"].as_array().into_iter().flatten().chain(facts.get("gpu"));
    for (place, expected) in expected.enumerate() {
        let ns = |key| gpus[place][key].as_u64().unwrap();
        let ours = [
            ("first_to_last_ns", ns("busy_ns") + ns("idle_ns")),
            ("busy_ns", ns("busy_ns")),
            ("compute_ns", ns("compute_ns")),
            ("comm_launches", ns("communication_launches")),
            ("comm_ns", ns("communication_ns")),
            ("exposed_comm_ns", ns("exposed_communication_ns")),
        ];
        ours.iter().for_each(|(key, value)| assert_eq!(expected[key], *value, "{key} of {path:?}"));
        assert_eq!(expected["kernel_busy_ns"], ns("compute_ns") + ns("exposed_communication_ns"));
    }
    check_published(&found, facts);
    check_events(path, facts);
}

/// What TraceLens and HolisticTraceAnalysis make of the file.
fn check_published(found: &Value, facts: &Value) {
    let ns = |key| found["processes"][0]["gpus"][0][key].as_f64().unwrap();
    if let Some(theirs) = facts["published"].get("gpu_timeline_ms") {
        let exposed_copies_ns = ns("busy_ns") - ns("compute_ns") - ns("exposed_communication_ns");
        let ours = [
            ("computation_time", ns("compute_ns")),
            ("exposed_comm_time", ns("exposed_communication_ns")),
            ("exposed_memcpy_time", exposed_copies_ns),
            ("busy_time", ns("busy_ns")),
            ("idle_time", ns("idle_ns")),
            ("total_time", ns("busy_ns") + ns("idle_ns")),
            ("total_comm_time", ns("communication_ns")),
            ("total_memcpy_time", sum(&found["copies"], "total_ns") as f64),
        ];
        // Its doubles hold a date in microseconds to a quarter of a nanosecond, for each of 400 kernels.
        for (key, ns) in ours {
            assert!((1e6 * theirs[key].as_f64().unwrap() - ns).abs() < 12.0, "{key}: {ns}");
        }
    }
    let operators = facts["published"]["top_operators_ms"].as_array().into_iter().flatten();
    for (theirs, ours) in operators.zip(list(&found["operators"])) {
        assert_eq!(theirs[0], ours["name"]);
        assert_eq!((1e6 * theirs[1].as_f64().unwrap()).round(), ours["gpu_ns"].as_f64().unwrap());
    }
    if let Some(theirs) = facts["second_reader"].as_object() {
        assert_eq!(theirs["idle_time(us)"], ns("idle_ns") / 1e3);
        assert_eq!(theirs["compute_time(us)"], ns("compute_ns") / 1e3);
        assert_eq!(theirs["non_compute_time(us)"], (ns("busy_ns") - ns("compute_ns")) / 1e3);
        let hidden = 1.0 - ns("exposed_communication_ns") / ns("communication_ns");
        assert_eq!(theirs["comp_comm_overlap_pctg"], (1e4 * hidden).round() / 100.0);
    }
}

/// The facts about records that no table of the report adds up.
fn check_events(path: &Path, facts: &Value) {
    let mut counts = BTreeMap::<&str, u64>::new();
    let mut readings = BTreeMap::<String, (u64, f64)>::new();
    let mut by_gpu = BTreeMap::<String, u64>::new();
    let mut by_type = BTreeMap::<&str, (u64, u64)>::new();
    let timeline = gable::Recording::open(path).unwrap().timeline().unwrap();
    let visit = |process: &Process, event: &Event| {
        let mut add_work = |kind| {
            let (count, ns) = by_type.entry(kind).or_default();
            (*count, *ns) = (*count + 1, *ns + event.duration_ns());
        };
        let kind = match &event.activity {
            Activity::Kernel(kernel) => {
                let gpu =
                    process.agents.get(&kernel.placement.agent).map_or(0, |it| it.index_in_kind);
                *by_gpu.entry(format!("/device:GPU:{gpu}")).or_default() += 1;
                add_work("KernelExecution");
                "work"
            }
            Activity::Transfer(transfer) => {
                add_work(match transfer.direction.name() {
                    "host to device" => "CopyHostToDevice",
                    "device to host" => "CopyDeviceToHost",
                    _ => "FillBuffer",
                });
                "work"
            }
            Activity::Gauge(gauge) => {
                // A reading of a GPU has that GPU before its name.
                let name = gauge.kind.title(&process.strings).rsplit(' ').next().unwrap();
                let (count, sum) = readings.entry(name.into()).or_default();
                (*count, *sum) = (*count + 1, *sum + gauge.value);
                "reading"
            }
            Activity::Call(call) if is_cuda(&process.strings[call.name]) => "cuda",
            Activity::Call(call) if format!("{:?}", call.api).starts_with("Other") => "other call",
            Activity::Call(_) | Activity::Region(_) => "slice",
            _ => return,
        };
        *counts.entry(kind).or_default() += 1;
    };
    timeline.for_each_event(visit).unwrap();
    let count = |kind| counts.get(kind).copied().unwrap_or(0);
    let of_host = count("slice") + count("other call");
    let ours = json!({
        "runtime_calls": count("cuda"),
        "api_rows": of_host,
        "regions": of_host,
        "counter_samples": count("reading"),
        "monitor_samples": count("reading"),
        "samples": count("reading"),
        "pmc_events": count("reading"),
        "events_by_plane": by_gpu,
        "ops_by_type": Value::from_iter(by_type.iter().map(|(kind, (count, _))| (*kind, *count))),
        "ns_by_type": Value::from_iter(by_type.iter().map(|(kind, (_, ns))| (*kind, *ns))),
        "pmc_by_name": Value::from_iter(readings.iter().map(|(name, (count, sum))| (name, json!({"count": count, "sum": sum})))),
    });
    for (key, value) in ours.as_object().unwrap().iter().filter(|(key, _)| !facts[key].is_null()) {
        assert_eq!(value, &facts[key], "{key} of {path:?}");
    }
    if let Some(slices) = facts["slices_by_category"].as_object() {
        assert_eq!(slices.values().filter_map(Value::as_u64).sum::<u64>(), of_host + count("work"));
    }
    if let Some(rows) = facts["nvtx_rows"].as_u64() {
        // One file has a row that names a thread, and one that names a domain.
        let names = if path.ends_with("a100-saxpy-mpi.sqlite") { 2 } else { 0 };
        assert_eq!(count("slice") + names, rows, "{path:?}");
    }
}

fn is_cuda(call: &str) -> bool {
    call.trim_start_matches("[backtrace] ").starts_with("cu")
}

/// The figures are those of `nsys stats`, which lists the backtraces apart too.
#[test]
fn a_call_with_a_backtrace_counts_once() {
    for_each_file(&["nsys-sqlite/a100"], |path, _| {
        let found = report([path]);
        let copies =
            list(&found["api_calls"]).iter().find(|call| call["name"] == "cudaMemcpy").unwrap();
        assert_eq!([&copies["calls"], &copies["total_ns"]], [15, 374_336_827]);
    });
}

#[test]
fn launches_of_nsight_compute_have_their_metrics() {
    const COLUMNS: [(&str, &str, &str); 4] = [
        (
            "nsight__compute_share",
            "Compute (SM) Throughput",
            "sm__throughput.avg.pct_of_peak_sustained_elapsed",
        ),
        (
            "nsight__dram_share",
            "DRAM Throughput",
            "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
        ),
        (
            "nsight__occupancy",
            "Achieved Occupancy",
            "sm__warps_active.avg.pct_of_peak_sustained_active",
        ),
        ("vector_registers", "Registers Per Thread", "launch__registers_per_thread"),
    ];
    for_each_file(&["ncu-csv"], |path, facts| {
        let launch = &facts["launches"][0];
        for (column, label, metric) in COLUMNS {
            let sql = format!(
                "SELECT counter_value AS value FROM pmc_events WHERE counter_name = '{column}'"
            );
            assert_eq!(
                &query(path, &sql)[0]["value"],
                launch.get(label).unwrap_or(&launch[metric][0])
            );
        }
        let found = &query(path, "SELECT * FROM launches JOIN kernels USING (id)")[0];
        let size = |key: &str| -> u64 {
            let axes = launch[key].as_str().unwrap().trim_matches(['(', ')']).split(", ");
            axes.map(|axis| axis.parse::<u64>().unwrap()).product()
        };
        assert_eq!(found["workgroup_x"], size("block"));
        assert_eq!(found["grid_x"], size("grid") * size("block"));
        let megabytes =
            ["read", "write"].map(|it| launch[format!("dram__bytes_{it}.sum")][0].as_f64());
        if let [Some(read), Some(written)] = megabytes {
            assert_eq!(found["dram_bytes"].as_f64(), Some((1e6 * (read + written)).round()));
        }
    });
}

#[test]
fn traces_of_pytorch_have_their_facts() {
    for_each_file(&["kineto"], check_facts);
}

#[test]
fn other_files_have_their_facts() {
    for_each_file(&["nsys", "rpd", "rocpd", "perfetto", "xplane", "ncu-csv"], check_facts);
}
