//! What is made of the files of other profilers, real and faulty.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::facts::{for_each_file, list};
use super::{convert, query, report, sum};
use crate::{gable, stdout_of};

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
        let logged = "the program's own line\n".repeat(500);
        fs::write(
            &saved,
            format!("{logged}==PROF== Connected\n{logged}{logged}{text}==PROF== Done\n"),
        )
        .unwrap();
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
    let converted = report([convert(&path, "-f rocpd").path()]);
    for key in ["steps", "collectives"] {
        assert_eq!(converted[key], direct[key]);
    }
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
    let mut command = Command::new(&python);
    let script = crate::python::script("flops.py");
    let counted = stdout_of(command.arg(&script).current_dir(&directory));
    let counted: Value = serde_json::from_str(&counted).unwrap();
    let found = report([directory.path().join("trace.json")]);
    assert_eq!(counted.as_object().unwrap().len(), 7, "{counted}");
    let mut tracing = gable();
    tracing.current_dir(&directory).args(["trace", "-d", "own", "--"]).arg(python).arg(script);
    stdout_of(tracing.arg("once"));
    let own = report([directory.path().join("own")]);
    for (name, flops) in counted.as_object().unwrap() {
        let [theirs, ours] = [&found, &own]
            .map(|all| list(&all["operators"]).iter().find(|it| it["name"] == **name).unwrap());
        assert_eq!([&theirs["flops"], &ours["flops"]], [flops; 2], "{name}");
        assert_eq!(ours["bytes"].as_u64().unwrap(), theirs["bytes"], "{name}");
    }
    let causal = query(
        &directory.path().join("own"),
        "SELECT DISTINCT extdata ->> 'settings' AS sizes FROM regions WHERE name LIKE '%flash_attention%' ORDER BY 1",
    );
    assert_eq!(causal, json!([{"sizes": r#"{"scored":0.5}"#}, {"sizes": r#"{"scored":1}"#}]));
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

        let kernels = &analysis(path)["kernels"];
        let verdict =
            &list(kernels).iter().find(|it| it["total_ns"] == head["gpu_ns"]).unwrap()["verdict"];
        assert_eq!([&verdict["basis"], &verdict["limiter"]], ["shapes", "latency"]);
        assert!(verdict["cause"]["advice"].as_str().unwrap().starts_with("Pad 30522 to 30528"));
        let gather = list(kernels).iter().find(|it| it["name"].to_string().contains("indexSelect"));
        assert_eq!(gather.unwrap()["verdict"], Value::Null);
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
         2,1,h,chase,9.0,50,9,4,9,3\n3,1,h,tiny,9.0,2,1,1,1,1\n\
         4,1,h,ncclDevKernel_Generic,9.0,60,9,4,9,3\n",
        metrics.join(",")
    );
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("kernels.csv");
    fs::write(&path, text).unwrap();
    let found = analysis(&path);
    let limiters = list(&found["kernels"]).iter().map(|it| it["verdict"]["limiter"].clone());
    assert_eq!(
        limiters.collect::<Value>(),
        json!(["compute", "memory", "unknown", "latency", "launch"])
    );
    assert!(
        found["kernels"][2]["verdict"]["unknown_because"].to_string().contains("it communicates")
    );
}

#[test]
fn an_undescribed_collective_has_the_size_of_its_operators_arguments() {
    for_each_file(&["kineto-amd/mi300x-resnet"], |path, _| {
        let directory = TempDir::new().unwrap();
        let bare = directory.path().join("bare.json");
        let text = stdout_of(Command::new("gzip").arg("-dc").arg(path));
        fs::write(&bare, text.replace("Collective name", "Unheard of")).unwrap();
        let sized = |path: &Path| {
            let all = report([path])["collectives"].clone();
            let sized = list(&all).iter().filter(|it| !it["bytes"].is_null());
            Vec::from_iter(
                sized.map(|it| json!([it["name"], it["bytes"], it["calls"], it["total_ns"]])),
            )
        };
        let described = sized(path);
        assert!(described.len() > 1);
        assert_eq!(sized(&bare), described);
    });
}

fn comparison(base: &Path, new: &Path) -> (Value, Option<i32>) {
    let mut command = gable();
    let output = command.args(["compare", "-f", "json", "--fail-above", "5"]).args([base, new]);
    let output = output.output().unwrap();
    let found: Value = serde_json::from_slice(&output.stdout).unwrap();
    (found["comparisons"][0].clone(), output.status.code())
}

/// Each step has a product in a module `Linear_0`, and a sum of 2 ms in a module `Norm_0`.
fn write_steps(path: &Path, (steps, is_marked): (u64, bool), vendor: &str, product_us: u64) {
    let mut events = Vec::new();
    for step in 0..steps {
        let start = 1_000_000 + step * (product_us + 2200);
        let mut add = |category: &str, name: &str, after: u64, duration: u64, correlation: u64| {
            events.push(json!({
                "ph": "X", "cat": category, "name": name, "pid": 9, "tid": 7, "ts": start + after,
                "dur": duration, "args": {"correlation": correlation, "device": 0},
            }));
        };
        if is_marked {
            add("user_annotation", &format!("ProfilerStep#{step}"), 0, product_us + 2200, 0);
        }
        let layers = [
            ("Linear_0", "aten::mm", 100, product_us),
            ("Norm_0", "aten::sum", 100 + product_us, 2000),
        ];
        for (place, (module, operator, after, duration)) in (0..).zip(layers) {
            let id = 1 + 2 * step + place;
            add("python_function", &format!("nn.Module: {module}"), 10 + 40 * place, 30, 0);
            add("cpu_op", operator, 12 + 40 * place, 20, 0);
            add("cuda_runtime", "cudaLaunchKernel", 15 + 40 * place, 5, id);
            add("kernel", &format!("{vendor}_{place}"), after, duration, id);
        }
    }
    fs::write(path, json!({"schemaVersion": 1, "traceEvents": events}).to_string()).unwrap();
}

#[test]
fn runs_with_no_kernel_in_common_are_compared_by_step_operator_and_module() {
    let directory = TempDir::new().unwrap();
    let [base, new] = ["base.json", "new.json"].map(|name| directory.path().join(name));
    let rows = |all: &Value| {
        let row =
            |it: &Value| json!([it["name"], it["result"], it["base_call_ns"], it["new_call_ns"]]);
        list(all).iter().map(row).collect::<Value>()
    };
    write_steps(&base, (4, true), "ampere", 8000);
    write_steps(&new, (7, true), "Cijk", 10000);
    let (found, status) = comparison(&base, &new);
    assert_eq!(found["kernels"], json!([]));
    assert_eq!(rows(&json!([found["step"]])), json!([["step", "slower", 10.2e6, 12.2e6]]));
    assert_eq!(rows(&found["step_parts"])[0], json!(["kernels", "slower", 10e6, 12e6]));
    let expected = |[a, b]: [&str; 2]| json!([[a, "slower", 8e6, 10e6], [b, "same", 2e6, 2e6]]);
    assert_eq!(rows(&found["operators"]), expected(["aten::mm", "aten::sum"]));
    assert_eq!(rows(&found["modules"]), expected(["Linear_0", "Norm_0"]));
    assert_eq!((&found["gate"]["failed"], status), (&json!(["aten::mm"]), Some(3)));
    assert_eq!(comparison(&new, &base).1, Some(0));

    // Two calls are too few to find steps by.
    write_steps(&new, (2, false), "Cijk", 10000);
    let (found, _) = comparison(&base, &new);
    assert_eq!((&found["operator_unit"], &found["step"]), (&json!("call"), &Value::Null));
    assert_eq!(rows(&found["operators"]), expected(["aten::mm", "aten::sum"]));
}

#[test]
fn a_network_on_nvidia_is_compared_with_one_on_amd() {
    for_each_file(&["kineto-nvidia/a100-resnet"], |base, base_facts| {
        for_each_file(&["kineto-amd/mi300x-resnet"], |new, _| {
            let (found, _) = comparison(base, new);
            let pair = |name| {
                list(&found["operators"]).iter().find(|it| it["base"]["name"] == name).unwrap()
            };
            assert_eq!(pair("aten::cudnn_convolution")["name"], "aten::miopen_convolution");
            let backward = &pair("aten::convolution_backward")["base"];
            assert_eq!(backward["total_ns"], base_facts["top_operators"][1]["gpu_ns"]);
            assert_eq!(backward["calls"], base_facts["profiler_steps"]);
        });
    });
}
