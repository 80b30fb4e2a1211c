//! `profile` on the CPU. Counts are checked here on live runs; verdicts, which rest on times, on a
//! recording.

mod counts;
mod one_run;
mod peers;
mod timeline;
mod trouble;
mod verdicts;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

use crate::{gable, stderr_of, stdout_of, with_rerun};

static CASES: LazyLock<PathBuf> =
    LazyLock::new(|| compile("gcc", "cpu_programs/cases.c", "cases", "-O1 -fopenmp -lm"));

fn compile(compiler: &str, source: &str, name: &str, flags: &str) -> PathBuf {
    let output = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("cpu-{name}"));
    let mut compiler = crate::compiler(compiler, source);
    compiler.args(["-g", "-fPIE", "-pie", "-o"]).arg(&output);
    crate::build_once(compiler.args(flags.split_whitespace()), output)
}

/// A directory to profile in. The workload is `out` inside it.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Without ceilings, which take seconds.
    fn command(&self, flags: &str, program: &Path, arguments: &str) -> Command {
        let mut command = gable();
        command.current_dir(self.0.path()).env("OMP_NUM_THREADS", "3");
        command
            .args(["profile", "--device", "cpu", "--no-roof", "-p", "out"])
            .args(with_rerun(flags));
        command.arg("--").arg(program).args(arguments.split_whitespace());
        command
    }

    fn report(&self) -> Report {
        Report::of(&self.0.path().join("out"))
    }
}

/// Only the counting pass.
const COUNTS: &str = "-b flops";

#[track_caller]
fn profile(flags: &str, program: &Path, arguments: &str) -> Report {
    let scratch = Scratch::new();
    stderr_of(&mut scratch.command(flags, program, arguments), 0);
    scratch.report()
}

/// The instructions that callgrind counts in the calls of a function.
fn callgrind(valgrind: &Path, function: &str, program: &Path, arguments: &str) -> f64 {
    let scratch = Scratch::new();
    let mut callgrind = Command::new(valgrind);
    callgrind
        .args(["-q", "--tool=callgrind", "--callgrind-out-file=counts"])
        .arg(format!("--toggle-collect={function}"));
    stdout_of(callgrind.arg(program).args(arguments.split(' ')).current_dir(scratch.0.path()));
    let counts = std::fs::read_to_string(scratch.0.path().join("counts")).unwrap();
    counts.lines().find_map(|line| line.strip_prefix("totals: ")).unwrap().parse().unwrap()
}

/// What `analyze --format json` says, with every table for each kernel.
struct Report(Value);

impl Report {
    fn of(workload: &Path) -> Self {
        let text =
            stdout_of(gable().args(["analyze", "--format", "json", "--per-kernel"]).arg(workload));
        Self(serde_json::from_str(&text).unwrap())
    }

    fn kernels(&self) -> impl Iterator<Item = &Value> {
        self.0["kernels"].as_array().unwrap().iter()
    }

    fn names(&self) -> Vec<&str> {
        let mut names: Vec<_> =
            self.kernels().map(|kernel| kernel["name"].as_str().unwrap()).collect();
        names.sort();
        names
    }

    /// The kernel of this name, or the OpenMP region of this function.
    #[track_caller]
    fn kernel(&self, name: &str) -> &Value {
        let is_it =
            |kernel: &&Value| kernel["name"].as_str().unwrap().split(" [omp").next() == Some(name);
        self.kernels().find(is_it).unwrap_or_else(|| panic!("{name} is not in {:?}", self.names()))
    }

    #[track_caller]
    fn calls_and_flops(&self, name: &str) -> (u64, Option<u64>) {
        (self.kernel(name)["calls"].as_u64().unwrap(), self.kernel(name)["flops"].as_u64())
    }

    /// For one call.
    #[track_caller]
    fn quantity(&self, kernel: &str, name: &str) -> f64 {
        let kernel = self.kernel(kernel);
        kernel["quantities"][name]
            .as_f64()
            .unwrap_or_else(|| panic!("{name}: {}", kernel["unknown"][name]))
    }

    /// For one call, from a table.
    #[track_caller]
    fn metric(&self, kernel: &str, name: &str) -> Option<f64> {
        let tables = self.kernel(kernel)["tables"].as_array().unwrap();
        let mut metrics = tables.iter().flat_map(|table| table["metrics"].as_array().unwrap());
        metrics.find(|metric| metric["name"] == name).unwrap()["values"]["Avg"].as_f64()
    }

    fn warnings(&self) -> String {
        self.0["warnings"].to_string()
    }
}

#[track_caller]
fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!((value - expected).abs() <= tolerance * expected, "{value} is not near {expected}");
}
