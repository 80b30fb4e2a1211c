//! The files of other profilers: real ones against `facts.json`, and faulty ones of our own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{convert, query, report, sum};
use crate::{gable, stdout_of};

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// Each real file whose path begins so, unpacked if it must be, with its facts.
fn for_each_file(prefixes: &[&str], check: impl Fn(&Path, &Value)) {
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
            check(&path, &file["facts"]);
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
            ("comm_launches", ns("communication_launches")),
            ("comm_ns", ns("communication_ns")),
            ("exposed_comm_ns", ns("exposed_communication_ns")),
        ];
        ours.iter().for_each(|(key, value)| assert_eq!(expected[key], *value, "{key} of {path:?}"));
    }
}

#[test]
fn traces_of_pytorch_have_their_facts() {
    for_each_file(&["kineto"], check_facts);
}

#[test]
fn other_files_have_their_facts() {
    for_each_file(&["nsys", "rpd", "rocpd", "perfetto", "xplane", "ncu-csv"], check_facts);
}

fn analysis(path: &Path) -> Value {
    serde_json::from_str(&stdout_of(gable().args(["analyze", "-f", "json"]).arg(path))).unwrap()
}

#[test]
fn nsight_compute_gives_verdicts_however_its_table_is_saved() {
    // Its own summary of this product of matrices is that L1 is the busiest unit, at 98%.
    for_each_file(&["ncu-csv"], |path, _| {
        let clean = analysis(path)["kernels"].clone();
        let verdict = clean[0]["verdict"].to_string();
        assert!(verdict.contains("reported_l1") && verdict.contains("at 98%"), "{verdict}");
        let scratch = TempDir::new().unwrap();
        let saved = scratch.path().join("saved.csv");
        let text = fs::read_to_string(path).unwrap().replace("\"528032\"", "\"528,032\"");
        let logged = "the program's own line\n".repeat(15) + &"==PROF== Profiling\n".repeat(50);
        fs::write(&saved, format!("==PROF== Connected\n{logged}{text}==PROF== Done\n")).unwrap();
        assert_eq!(analysis(&saved)["kernels"], clean);
        fs::write(&saved, text.replace("78.", "78,")).unwrap();
        let refusal = gable().arg("analyze").arg(&saved).output().unwrap().stderr;
        assert!(String::from_utf8_lossy(&refusal).contains("has decimal commas"));
    });
}

#[test]
fn a_report_without_its_tool_gives_the_command() {
    for_each_file(&["ncu-rep"], |path, _| {
        let refusal = gable().env("PATH", "").arg("analyze").arg(path).output().unwrap().stderr;
        assert!(String::from_utf8_lossy(&refusal).contains("export it with: ncu --import"));
    });
}

#[test]
fn collectives_have_their_sizes_and_what_nothing_hides_is_a_finding() {
    for_each_file(&["kineto-nvidia/a100-resnet"], |path, _| {
        let found = report([path]);
        let is_published = |it: &Value| {
            it["name"] == "allreduce" && it["bytes"] == 4 * 2049000 && it["ranks"] == 2
        };
        assert!(list(&found["collectives"]).iter().any(is_published));
        assert_eq!(sum(&found["collectives"], "calls"), 21);
    });
    let Some(path) = gable_testkit::shared("corpus/faults/rccl-heavy") else { return };
    let found = report([path]);
    let finding = &found["findings"][0];
    assert_eq!(
        (&finding["kind"], &finding["cost_ns"]),
        (&json!("communication"), &json!(28513767))
    );
    assert_eq!(found["processes"][0]["gpus"][0]["communication_ns"], 30349081);
}

/// Writes what PyTorch would of one rank's 4 steps. Each is a product and an allreduce, before which
/// the rank `late(step)` takes 8 ms longer. The clocks of the hosts are an hour apart.
fn write_rank(directory: &Path, rank: u64, late: fn(u64) -> Option<u64>) -> PathBuf {
    let mut events = Vec::new();
    let mut start = 1_000_000 + rank / 4 * 3_600_000_000;
    for step in 0..4 {
        let delay = if late(step).is_some() { 8000 } else { 0 };
        let own = if late(step) == Some(rank) { delay } else { 0 };
        let mut add = |category: &str, name: &str, after: u64, duration: u64, arguments: Value| {
            events.push(json!({
                "ph": "X", "cat": category, "name": name, "pid": 100 + rank, "tid": 7,
                "ts": start + after, "dur": duration, "args": arguments,
            }));
        };
        let [product, sum] = [1, 2].map(|number| 2 * step + number);
        add("user_annotation", &format!("ProfilerStep#{step}"), 0, 10200 + delay, json!({}));
        add("cpu_op", "aten::mm", 10, 50, json!({}));
        add("cuda_runtime", "cudaLaunchKernel", 20, 5, json!({"correlation": product}));
        add("cuda_runtime", "cudaLaunchKernel", 70, 5, json!({"correlation": sum}));
        add("kernel", "gemm", 100, 9900 + own, json!({"correlation": product, "device": 0}));
        let described = json!({
            "correlation": sum, "device": 0, "Collective name": "allreduce", "dtype": "Float",
            "In msg nelems": 1000, "Out msg nelems": 1000, "Group size": 8,
        });
        add("kernel", "ncclDevKernel_Generic", 10000 + own, 100 + delay - own, described);
        start += 10200 + delay;
    }
    let trace = json!({
        "schemaVersion": 1, "distributedInfo": {"rank": rank, "world_size": 8},
        "host_name": format!("node{}", rank / 4), "traceEvents": events,
    });
    let path = directory.join(format!("{rank}.pt.trace.json"));
    fs::write(&path, trace.to_string()).unwrap();
    path
}

fn job(late: fn(u64) -> Option<u64>) -> TempDir {
    let directory = TempDir::new().unwrap();
    (0..8).for_each(|rank| drop(write_rank(directory.path(), rank, late)));
    directory
}

fn first_screen(path: &Path) -> String {
    let text = stdout_of(gable().arg("report").arg(path));
    Vec::from_iter(text.lines().take(24).flat_map(str::split_whitespace)).join(" ")
}

#[test]
fn the_late_rank_and_its_step_are_on_the_first_screen() {
    let once = job(|step| (step == 2).then_some(5));
    let screen = first_screen(once.path());
    assert!(
        screen.contains("Rank 5 was last for 100% of that. The worst step was ProfilerStep#2"),
        "{screen}"
    );
    let found = &report([once.path()])["job"];
    assert_eq!(found["straggler"], 5);
    assert_eq!(found["lateness"]["waiting_ns"], 7_000_000);

    let changing = job(Some);
    assert!(first_screen(changing.path()).contains("The late rank changes"));
    let found = &report([changing.path()])["job"];
    let ranks = list(&found["lateness"]["steps"]).iter().map(|step| step["rank"].clone());
    assert_eq!((ranks.collect(), &found["straggler"]), (json!([0, 1, 2, 3]), &Value::Null));

    assert_eq!(report([job(|_| None).path()])["findings"], json!([]));
}

#[test]
fn the_other_verbs_agree() {
    let directory = TempDir::new().unwrap();
    let path = write_rank(directory.path(), 0, |_| None);
    let direct = report([&path]);
    for format in ["rocpd", "pftrace"] {
        let converted = report([convert(&path, &format!("-f {format}")).path()]);
        assert_eq!(converted["kernels"], direct["kernels"], "{format}");
    }
    assert_eq!(report([convert(&path, "-f rocpd").path()])["steps"], direct["steps"]);
    assert_eq!(
        query(&path, "SELECT sum(duration) AS ns FROM kernels"),
        json!([{"ns": 40_000_000}])
    );
    assert_eq!(analysis(&path)["kernels"][0]["name"], "gemm");
}

#[test]
fn a_faulty_trace_keeps_the_rest_and_names_the_fault() {
    let directory = TempDir::new().unwrap();
    let path = write_rank(directory.path(), 0, |_| None);
    let text = fs::read_to_string(&path).unwrap();
    let mut not_utf8 = text.clone().into_bytes();
    not_utf8[text.find("gemm").unwrap()] = 0xff;
    let cases: [(Vec<u8>, u64, &str); 6] = [
        (text.replacen("\"dur\":9900", "\"dur\":-5", 1).into(), 7, "negative duration"),
        (text.replacen("\"dur\":9900", "\"dur\":0.25", 1).into(), 8, "no trace of ranks 1-7"),
        (text.replacen("\"dur\":9900", "\"dur\":0", 1).into(), 8, "shorter than the file's unit"),
        (text.replacen("\"dur\":10200", "\"dur\":-1", 1).into(), 8, "has no end"),
        (text[..text.rfind("ncclDev").unwrap()].into(), 7, "cut short"),
        (not_utf8, 8, "no trace of ranks 1-7"),
    ];
    for (bytes, kernels, warning) in cases {
        fs::write(&path, bytes).unwrap();
        let found = report([&path]);
        assert_eq!(sum(&found["kernels"], "calls"), kernels, "{warning}");
        assert!(found["warnings"].to_string().contains(warning), "{}", found["warnings"]);
    }
}

#[test]
fn flops_are_those_that_pytorch_counts() {
    let Some(python) = crate::python::with_pytorch() else { return };
    let directory = TempDir::new().unwrap();
    let mut command = Command::new(python);
    let counted = stdout_of(command.arg(crate::python::script("flops.py")).current_dir(&directory));
    let counted: Value = serde_json::from_str(&counted).unwrap();
    let found = report([directory.path().join("trace.json")]);
    assert_eq!(counted.as_object().unwrap().len(), 7, "{counted}");
    for (name, flops) in counted.as_object().unwrap() {
        let ours = list(&found["operators"]).iter().find(|it| it["name"] == **name).unwrap();
        assert_eq!(&ours["flops"], flops, "{name}");
    }
}

#[test]
fn a_shape_has_its_share_of_the_roof() {
    for_each_file(&["kineto-nvidia/h100-bert"], |path, _| {
        let found = &report([path])["operator_roofline"];
        // The projection on the vocabulary is one kernel of 41.3 us. Its bytes take longer than its FLOPs.
        let head = list(&found["shapes"]).iter().find(|it| it["misaligned"] == 30522).unwrap();
        assert_eq!(head["call_flops"], 2.0 * 141.0 * 512.0 * 30522.0);
        let bytes = 2.0 * (30522.0 * (1.0 + 512.0 + 141.0) + 141.0 * 512.0);
        let share = bytes / 3352.0 / head["gpu_ns"].as_f64().unwrap();
        assert!((head["verdict"]["roof_share"].as_f64().unwrap() - share).abs() < 1e-9, "{head}");
        assert_eq!(head["verdict"]["basis"], "shapes");
    });
}

#[test]
fn nsight_computes_shares_decide_the_limiter() {
    let metrics = ["gpu__compute_memory", "sm_", "gpu__dram", "lts_"];
    let metrics =
        metrics.map(|unit| format!("{unit}_throughput.avg.pct_of_peak_sustained_elapsed"));
    // The first two are a large product and a sum on an H100, but for their shares of L2.
    let text = format!(
        "ID,Process ID,Host Name,Kernel Name,CC,gpu__time_duration.sum,{}\n,,,,,us,%,%,%,%\n\
         0,1,h,product,9.0,1530,95,94,25,60\n1,1,h,sum,9.0,85.7,87,21,87,60\n\
         2,1,h,chase,9.0,50,9,4,9,3\n3,1,h,tiny,9.0,2,1,1,1,1\n",
        metrics.join(",")
    );
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("kernels.csv");
    fs::write(&path, text).unwrap();
    let found = analysis(&path);
    let limiters = list(&found["kernels"]).iter().map(|it| it["verdict"]["limiter"].clone());
    assert_eq!(limiters.collect::<Value>(), json!(["compute", "memory", "latency", "launch"]));
}
