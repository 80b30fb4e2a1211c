//! Tests that run the real binary, one module per subject.

mod amd;
mod amd_catalogues;
mod analyze;
mod attach;
mod ceilings;
mod cells;
mod compare;
mod contexts;
#[cfg(target_arch = "x86_64")]
mod cpu;
mod differences;
mod exports;
mod installed;
mod jobs;
mod joins;
mod library;
mod lines;
mod memory_chart;
mod nvidia;
mod nvidia_catalogue;
mod nvidia_old_names;
mod nvidia_pc_sampling;
mod nvidia_requests;
mod nvidia_sampling;
mod nvidia_waiting;
mod nvidia_windows;
mod omniperf1;
mod one_run;
mod page;
mod pc_sampling;
mod profile;
mod python;
mod readme;
mod recordings;
mod regions;
mod roofline;
mod sample;
mod stored;
mod trace;
mod traces;
mod usage;
mod verdicts;
mod whole_files;
mod wrong_numbers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Arc, Mutex, OnceLock};

/// The binary under test.
fn gable() -> Command {
    Command::new(env!("CARGO_BIN_EXE_gable"))
}

/// The flags for a test of passes, which has `--rerun` unless it asks for one run.
fn with_rerun(flags: &str) -> impl Iterator<Item = &str> {
    let rerun = (!flags.contains("--iteration-multiplexing")).then_some("--rerun");
    rerun.into_iter().chain(flags.split_whitespace())
}

/// Runs again, twice at most, while a busy machine spoils the run.
fn undisturbed<T>(mut run: impl FnMut() -> T, was_disturbed: impl Fn(&T) -> bool) -> T {
    (0..2).map(|_| run()).find(|it| !was_disturbed(it)).unwrap_or_else(run)
}

/// A compiler that allows no warning, given a source file under `tests/`.
fn compiler(name: &str, source: &str) -> Command {
    let mut command = Command::new(name);
    command.args(["-Wall", "-Wextra", "-Werror"]);
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(source));
    command
}

/// Compiles a few lines of C in a directory.
fn compile_in(directory: &Path, source: &str, flags: &str) {
    std::fs::write(directory.join("source.c"), source).unwrap();
    stdout_of(Command::new("cc").current_dir(directory).arg("source.c").args(flags.split(' ')));
}

/// Runs a compiler, unless another test has made its `output` and may be using it.
fn build_once(compiler: &mut Command, output: PathBuf) -> PathBuf {
    static BUILT: Mutex<BTreeMap<PathBuf, Arc<OnceLock<String>>>> = Mutex::new(BTreeMap::new());
    let line = format!("{compiler:?}");
    let slot = BUILT.lock().unwrap().entry(output.clone()).or_default().clone();
    let first = slot.get_or_init(|| {
        stdout_of(compiler);
        line.clone()
    });
    assert_eq!(*first, line, "two programs have one name");
    output
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
fn stdout_of(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {status}\n{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// Runs a command that must exit with `code`, and returns its standard error.
#[track_caller]
fn stderr_of(command: &mut Command, code: i32) -> String {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(code), "{command:?}\n{stderr}");
    stderr
}
