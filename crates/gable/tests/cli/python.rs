//! Python's stacks, and PyTorch's operators, steps and findings, with the real ones.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gable_testkit::{prerequisite, program, project_root};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::nvidia::StandIn;
use crate::{gable, stdout_of, undisturbed};

/// Starts the command that follows twice, as a launcher of PyTorch does.
const TWO_WORKERS: [&str; 4] =
    ["sh", "-c", r#"for n in 0 1; do RANK=$n LOCAL_RANK=$n WORLD_SIZE=2 "$@" & done; wait"#, "sh"];

pub fn script(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/python_programs").join(name)
}

/// The number of the line that ends with this comment.
fn line_in(text: &str, comment: &str) -> usize {
    1 + text.lines().position(|line| line.ends_with(&format!("# {comment}"))).unwrap()
}

fn line_of(comment: &str) -> usize {
    line_in(&fs::read_to_string(script("train.py")).unwrap(), comment)
}

/// The interpreters that a variable lists, as in a `PATH`.
fn pythons(variable: &str) -> Vec<PathBuf> {
    let list = prerequisite(variable, std::env::var_os(variable));
    list.iter().flat_map(std::env::split_paths).collect()
}

pub fn with_pytorch() -> Option<PathBuf> {
    pythons("GABLE_TEST_PYTORCH").pop()
}

struct Run {
    directory: TempDir,
    stdout: String,
    report: Value,
}

impl Run {
    /// `words` are the script and its arguments.
    fn of(verb: &str, python: &Path, words: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let mut words = words.split(' ');
        let mut command = gable();
        command.current_dir(&directory).env("OMP_NUM_THREADS", "1");
        command.args(verb.split(' ')).args(["--output-directory", "run", "--"]).arg(python);
        let stdout = stdout_of(command.arg(script(words.next().unwrap())).args(words));
        let mut run = Self { directory, stdout, report: Value::Null };
        run.report = serde_json::from_str(&run.read("report run -f json")).unwrap();
        run
    }

    fn read(&self, line: &str) -> String {
        stdout_of(gable().current_dir(&self.directory).args(line.split(' ')))
    }

    fn list(&self, name: &str) -> &[Value] {
        self.report[name].as_array().unwrap()
    }

    #[track_caller]
    fn named(&self, list: &str, name: &str) -> &Value {
        let found = self.list(list).iter().find(|entry| entry["name"] == name);
        found.unwrap_or_else(|| panic!("no {name} in {}", self.report[list]))
    }

    /// Whether enough of Python's stacks were read too late to move a share by a point.
    fn missed_frames(&self) -> bool {
        let is_missed = |it: &&Value| it["name"] == "[Python frames missed]";
        let missed = self.list("hot_functions").iter().find(is_missed);
        missed.is_some_and(|it| it["total_samples"].as_u64() > Some(8))
    }

    /// The samples of split.py's two functions.
    fn split(&self) -> [f64; 2] {
        let samples = |name| self.named("hot_functions", name)["total_samples"].as_f64().unwrap();
        ["heavy", "légère"].map(samples)
    }
}

#[test]
fn each_python_has_its_functions_in_their_true_shares() {
    for python in pythons("GABLE_TEST_PYTHONS") {
        let run = undisturbed(|| Run::of("sample", &python, "split.py 0.8"), Run::missed_frames);
        let [heavy, light] = run.split();
        assert!((heavy / (heavy + light) - 0.75).abs() < 0.03, "{python:?}: {heavy} to {light}");
        let source = &run.named("hot_functions", "heavy")["source"];
        assert_eq!(source["file"], script("split.py").to_str().unwrap());
        assert!((15..=19).contains(&source["line"].as_u64().unwrap()), "{python:?}: {source}");
    }
}

#[test]
fn threads_and_workers_have_their_functions_and_their_waits() {
    let Some(python) = program("python3") else { return };
    for method in ["auto", "timer"] {
        let verb = format!("sample --clock wall --sample-method {method}");
        let run = Run::of(&verb, &python, "split.py 0.3 threads");
        let threads = |process: &Value| process["python_threads"].as_array().unwrap().clone();
        let threads = Vec::from_iter(run.list("processes").iter().flat_map(threads));
        let count = |what| threads.iter().filter(|it| it[what].as_u64() > Some(30_000_000)).count();
        assert!(count("running_ns") >= 4, "{threads:?}");
        // The first thread may wait for the GIL too, as it starts the second.
        let has_threads = |it: &&Value| it["python_threads"].as_array().unwrap().len() == 3;
        let first = &run.list("processes").iter().find(has_threads).unwrap()["pid"];
        let others = threads.iter().filter(|it| it["tid"] != *first);
        let contenders = others.filter(|it| it["gil_waiting_ns"].as_u64() > Some(30_000_000));
        assert_eq!(contenders.count(), 2, "{threads:?}");
        assert!(count("queue_waiting_ns") >= 1, "{threads:?}");
        let folded = run.read("convert run -f folded");
        let folded = folded.lines().map(|path| run.directory.path().join(path));
        let folded = String::from_iter(folded.map(|path| fs::read_to_string(path).unwrap()));
        for start in ["_launch", "spawn_main", "after_exec", "_bootstrap_inner"] {
            let works = |line: &str| line.contains(start) && line.contains("heavy");
            assert!(folded.lines().any(works), "{method}: no work under {start}");
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn one_run_leaves_the_interpreter_as_it_is_and_says_so() {
    let Some(python) = program("python3") else { return };
    let run = Run::of("profile --device cpu --no-roof", &python, "split.py 0.8");
    let analysis: Value = serde_json::from_str(&run.read("analyze run -f json")).unwrap();
    let kernels = analysis["kernels"].as_array().unwrap().iter();
    let own = Vec::from_iter(kernels.filter(|it| it["name"].as_str().unwrap().contains("Py")));
    assert!(!own.is_empty() && own.iter().all(|it| it["quantities"]["instructions"].is_null()));
    assert!(analysis["warnings"].to_string().contains("it is Python's interpreter"), "{analysis}");
    let screen = run.read("analyze run");
    let is_hottest = |line: &str| line.starts_with("heavy ") && line.contains("split.py:");
    assert!(screen.lines().any(is_hottest) && screen.contains(", at least "), "{screen}");
    let reason = own[0]["verdict"]["unknown_because"].as_str().unwrap();
    assert!(reason.contains("could not be counted"), "{reason}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_function_of_two_ranks_is_not_charged_to_the_first() {
    let Some(python) = program("python3") else { return };
    let directory = TempDir::new().unwrap();
    let mut command = gable();
    command.current_dir(&directory).args("profile --device cpu --no-roof -p run --".split(' '));
    stdout_of(command.args(TWO_WORKERS).arg(python).arg(script("split.py")).arg("0.3"));
    let sql = "SELECT pid FROM launches WHERE name = '_PyEval_EvalFrameDefault'";
    let pids = stdout_of(gable().current_dir(&directory).args(["query", "run", "-f", "csv", sql]));
    assert_eq!(pids, "pid\n\n");
}

#[test]
fn operators_are_those_of_pytorchs_own_profiler() {
    let Some(python) = with_pytorch() else { return };
    let run = Run::of("trace", &python, "train.py 5 peer");
    let mut theirs: BTreeMap<String, u64> = serde_json::from_str(&run.stdout).unwrap();
    for range in run.list("regions") {
        theirs.remove(range["name"].as_str().unwrap());
    }
    let counted = |it: &Value| Some((it["name"].as_str()?.to_owned(), it["calls"].as_u64()?));
    assert_eq!(BTreeMap::from_iter(run.list("operators").iter().filter_map(counted)), theirs);
    assert_eq!(theirs["aten::addmm"], 10);
    assert_eq!(run.named("regions", "forward")["calls"], 5);

    let product = &run.named("operators", "aten::addmm")["shapes"][0];
    assert_eq!(product["dims"], json!([[64], [8, 64], [64, 64], [], []]));
    assert_eq!(product["types"][1], "float32");
    let callers = run.named("operators", "aten::native_layer_norm_backward")["callers"].clone();
    let mut modules = Vec::new();
    for caller in callers.as_array().unwrap() {
        assert_eq!(caller["source"]["line"], line_of("norm"));
        assert_eq!(caller["is_backward"], true);
        modules.push(caller["module"].as_str().unwrap());
    }
    modules.sort_unstable();
    assert_eq!(modules, ["blocks.0.norm", "blocks.1.norm"]);
}

#[test]
fn a_modules_path_is_the_same_inside_compiles_wrappers_and_after_a_collection() {
    let Some(python) = with_pytorch() else { return };
    let run = Run::of("trace", &python, "modules.py");
    let module = |name| run.named("operators", name)["callers"][0]["module"].clone();
    let modules = ["aten::exp", "aten::sin", "aten::cos", "aten::tanh"].map(module);
    assert_eq!(modules, ["Model", "first", "second", "second.squash"]);
}

#[test]
fn a_slow_loader_and_garbage_are_found_at_their_lines() {
    let Some(python) = with_pytorch() else { return };
    let run = Run::of("sample --clock wall -F 200", &python, "train.py 12 slow");
    let finding = &run.list("findings")[0];
    assert_eq!(finding["kind"], "data_loader");
    assert_eq!(finding["source"]["line"], line_of("load"));
    assert_eq!(finding["slow_in"]["function"], "tokenize");
    assert_eq!(run.list("steps").len(), 12);
    for step in run.list("steps") {
        let parts = step["parts"].as_object().unwrap().values();
        assert_eq!(step["duration_ns"], parts.map(|ns| ns.as_u64().unwrap()).sum::<u64>());
    }
    assert!(run.read("report run").contains(&format!("train.py:{}", line_of("load"))));

    let run = Run::of("trace", &python, "train.py 6 garbage");
    let found = run.list("findings").iter().map(|it| json!([it["kind"], it["source"]["line"]]));
    assert_eq!(Vec::from_iter(found), [json!(["garbage_collection", line_of("collect")])]);
}

#[test]
fn compiling_again_is_found_at_its_line() {
    let Some(python) = with_pytorch() else { return };
    let run = Run::of("sample -F 100", &python, "train.py 18 compile");
    let finding = &run.list("findings")[0];
    assert_eq!(finding["kind"], "recompilation");
    assert_eq!(finding["source"]["line"], line_of("compile"));
}

#[test]
fn the_late_worker_of_a_job_is_named() {
    let Some(python) = with_pytorch() else { return };
    let directory = TempDir::new().unwrap();
    let mut command = gable();
    command.current_dir(&directory).envs([("OMP_NUM_THREADS", "1"), ("GLOO_SOCKET_IFNAME", "lo")]);
    command.args(["trace", "-d", "run", "--"]).args(TWO_WORKERS);
    stdout_of(command.arg(python).arg(script("data_parallel.py")));
    let report = stdout_of(gable().current_dir(&directory).args(["report", "run", "-f", "json"]));
    let report: Value = report.parse().unwrap();
    let job = &report["job"];
    // One more compares the ranks' parameters at the start.
    assert_eq!(job["lateness"]["collectives"], 6 + 1, "{job}");
    // It is a mean over both ranks, and a busy machine moves it.
    let is_late = |it: &&Value| it["rank"] == 1 && it["waiting_ns"].as_u64() > Some(50_000_000);
    assert!(
        job["lateness"]["steps"].as_array().unwrap().iter().filter(is_late).count() >= 4,
        "{job}"
    );
    let process = |rank: usize| job["ranks"][rank]["process"].as_u64().unwrap() as usize;
    let waiting_ns = |rank| {
        report["processes"][process(rank)]["typical_step"]["parts"]["communication"].as_u64()
    };
    assert!(waiting_ns(0) > Some(100_000_000).max(waiting_ns(1)), "{}", report["processes"]);
}

#[test]
fn compiled_kernels_have_their_lines_also_from_the_cache_after_an_edit() {
    let Some(python) = with_pytorch() else { return };
    let machine = StandIn::new();
    let source = fs::read_to_string(script("compiled.py")).unwrap();
    let runs = [
        ("new", source.clone(), "trace -d"),
        ("cached", format!("\n\n{source}"), "profile --no-roof --device 0 -p"),
    ];
    for (run, source, verb) in runs {
        fs::write(machine.path("model.py"), &source).unwrap();
        let mut command = machine.gable();
        command.env("TORCHINDUCTOR_CACHE_DIR", machine.path("cache")).env("OMP_NUM_THREADS", "1");
        stdout_of(command.args(verb.split(' ')).args([run, "--"]).arg(&python).arg("model.py"));
        let sql = "SELECT operator, module, line, backward, count(*) AS n FROM launches \
                   GROUP BY 1, 2, 3, 4 ORDER BY 3, 4";
        let found = stdout_of(machine.gable().args(["query", run, "-f", "csv", sql]));
        let [whole, first, second] = ["whole", "first", "second"].map(|it| line_in(&source, it));
        // A graph's first launch cannot wait for the GIL to read its lines.
        let expected = [
            (whole, 0, 1),
            (whole, 1, 1),
            (first, 0, 2),
            (first, 1, 3),
            (second, 0, 3),
            (second, 1, 5),
        ];
        let expected = expected
            .map(|(line, backward, n)| format!("[compiled kernel],Model,{line},{backward},{n}"));
        let direct = format!("[launch from Python],,{},0,1", line_in(&source, "direct"));
        assert_eq!(
            Vec::from_iter(found.lines().skip(1)),
            [&expected[..], &[direct]].concat(),
            "{run}"
        );
    }
    let screen =
        |flags: &[&str]| stdout_of(machine.gable().args(["analyze", "cached"]).args(flags));
    let origin = format!(
        "[compiled kernel] (94% of its time); 50% of its time is for model.py:{}",
        2 + line_in(&source, "second")
    );
    assert!(screen(&[]).contains(&origin), "{}", screen(&[]));
    assert!(!screen(&["-d", "3"]).contains("From"));
}

/// Traces of `bench/nvidia` on an H200, with a GPT of one layer: `faulty_training.py 8 32 loader
/// item`, and `gpt.py 40 graph`, which timed a step at 75.1 µs.
#[test]
fn a_gpus_recordings_lead_to_lines_and_modules() {
    let directory = TempDir::new().unwrap();
    let archive =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/trace_recordings/pytorch-h200.tar.gz");
    stdout_of(Command::new("tar").arg("-xzf").arg(archive).current_dir(&directory));
    let read = |words: &[&str]| -> Value {
        let json = stdout_of(gable().current_dir(&directory).args(words).args(["-f", "json"]));
        serde_json::from_str(&json).unwrap()
    };
    let training = read(&["report", "training"]);
    let line = |kind: &str| {
        let mut findings = training["findings"].as_array().unwrap().iter();
        findings.find(|it| it["kind"] == kind).unwrap()["source"]["line"].clone()
    };
    assert_eq!([line("data_loader"), line("synchronization")], [45, 53]);
    assert!(training["findings"].to_string().contains("Use a CUDA graph, torch.compile or"));
    assert_eq!(training["steps"].as_array().unwrap().len(), 8);
    let sql = "SELECT module, line, count(*) AS n FROM launches WHERE operator = 'aten::gelu_backward' AND backward";
    assert_eq!(
        read(&["query", "training", sql]),
        json!([{"module": "1.feed.2", "line": 46, "n": 8}])
    );

    let step = &read(&["report", "graph"])["processes"][0]["typical_step"];
    assert!((65_000..85_000).contains(&step["median_ns"].as_u64().unwrap()), "{step}");
    let sql = "SELECT module, count(*) AS n FROM launches WHERE operator = 'aten::gelu'";
    assert_eq!(read(&["query", "graph", sql]), json!([{"module": "1.feed.2", "n": 42}]));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_unknown_pytorch_gets_one_warning_from_each_verb_and_runs_on() {
    let directory = TempDir::new().unwrap();
    let package = directory.path().join("torch");
    fs::create_dir(&package).unwrap();
    fs::write(package.join("version.py"), "__version__ = '3.1.0'\n").unwrap();
    crate::compile_in(&package, "int answer;", "-shared -fPIC -o _C.cpython-3.so");
    let source = r#"#include <dlfcn.h>
        int main(void) {
            for (volatile int round = 0; round < 50000000; round++);
            return !dlopen("./torch/_C.cpython-3.so", RTLD_NOW);
        }"#;
    crate::compile_in(directory.path(), source, "-ldl -o app");
    for verb in ["trace", "profile --device cpu --no-roof"] {
        let mut command = gable();
        command.current_dir(&directory).args(verb.split(' ')).args(["--", "./app"]);
        let said = crate::stderr_of(&mut command, 0);
        assert_eq!(said.matches("PyTorch 3.1.0").count(), 1, "{verb}: {said}");
    }
}

#[test]
fn the_offsets_are_those_of_pytorchs_headers() {
    let Some(python) = with_pytorch() else { return };
    let code = "import importlib.util as it; print(it.find_spec('torch').origin, end='')";
    let package = PathBuf::from(stdout_of(Command::new(&python).args(["-c", code])));
    // pip keeps them in the package, and conda beside `bin`.
    let mut places = [package.with_file_name("include"), python.with_file_name("../include")];
    places.sort_by_key(|place| !place.join("ATen").exists());
    let [headers, _] = places;
    let mut compiler = Command::new("c++");
    compiler.args(["-std=c++20", "-fsyntax-only", "-fno-access-control", "-w"]);
    compiler.arg("-I").arg(&headers).arg("-I").arg(headers.join("torch/csrc/api/include"));
    stdout_of(compiler.arg(script("layout.cpp")));
}

#[test]
fn the_package_records_each_block_and_nothing_else() {
    let Some(python) = with_pytorch() else { return };
    let directory = TempDir::new().unwrap();
    let mut command = Command::new(python);
    command.arg(script("package.py")).current_dir(&directory).env("OMP_NUM_THREADS", "1");
    command.env("PYTHONPATH", project_root().join("python")).env("PYTHONDONTWRITEBYTECODE", "1");
    command.env("PATH", Path::new(env!("CARGO_BIN_EXE_gable")).parent().unwrap());
    let answer: Value = serde_json::from_str(&stdout_of(&mut command)).unwrap();
    assert_eq!(answer["calls"], json!([300, 200]));
    assert_eq!(answer["sql"], json!([{"n": 200}]));
    assert_eq!(answer["function"]["source.file"], script("package.py").to_str().unwrap());
    assert!(answer["notebook"].as_str().unwrap().contains("aten::addmm"));
    assert!(answer["refusal"].as_str().unwrap().contains("absent"));
    assert_eq!(answer["kept_environment"], true);
}
