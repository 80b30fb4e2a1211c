//! `gable trace` and the name `rocprofv3`, on programs that are compiled here.

mod amd;
mod files;
mod gpu;
mod markers;
mod survival;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use gable_formats::trace::Trace;
use gable_model::timeline::{Activity, Event, Loaded};
use tempfile::TempDir;

use crate::{gable, stderr_of, stdout_of};

/// Where `gable shims` has installed, and where the programs are built.
static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("trace");
    stdout_of(gable().args(["shims", "--overwrite"]).arg(&prefix));
    prefix
});

static MARKERS: LazyLock<PathBuf> = LazyLock::new(|| compile("markers.c", "markers", &[]));

/// Builds one of the programs, or with `-shared` a library, under [`PREFIX`].
fn compile(source: &str, output: &str, flags: &[&str]) -> PathBuf {
    let name = if source.ends_with(".c") { "cc" } else { "c++" };
    let mut compiler = crate::compiler(name, &format!("trace_programs/{source}"));
    compiler.args(["-pthread", "-Iinclude", "-Llib", "-o", output]);
    compiler.args(flags).args(["-lrocprofiler-sdk-roctx", "-ldl"]).current_dir(&*PREFIX);
    crate::build_once(&mut compiler, PREFIX.join(output))
}

/// A directory to run in. Traces go to `out` inside it.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    fn prepare(&self, mut command: Command, flags: &str) -> Command {
        command.current_dir(self.0.path()).env("XDG_CACHE_HOME", PREFIX.join("cache"));
        command.args(flags.split_whitespace());
        command
    }

    /// `gable trace` with the runtime, ready for the program's arguments.
    fn trace(&self, flags: &str, program: &Path) -> Command {
        let mut command =
            self.prepare(gable(), &format!("trace --backend builtin -d out {flags} --"));
        command.arg(program);
        command
    }

    /// The old name, ready for `--` and a program.
    fn rocprofv3(&self, flags: &str) -> Command {
        self.prepare(Command::new(PREFIX.join("bin/rocprofv3")), flags)
    }

    /// Traces one of the programs in `markers.c`, and gives what gable said.
    #[track_caller]
    fn trace_markers(&self, flags: &str, program: &str, status: i32) -> String {
        stderr_of(self.trace(flags, &MARKERS).args(program.split(' ')), status)
    }

    /// The processes in `out`, by when they began.
    fn processes(&self) -> Vec<Loaded> {
        load(&self.path("out"))
    }

    #[track_caller]
    fn only_process(&self) -> Loaded {
        let [process] = self.processes().try_into().unwrap();
        process
    }

    fn names_in(&self, directory: &str) -> Vec<String> {
        let entries = self.path(directory).read_dir().unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

fn load(path: &Path) -> Vec<Loaded> {
    let sources = Trace::open(&[path]).unwrap().sources;
    let mut processes: Vec<_> =
        sources.iter().map(|source| Loaded::read(&**source).unwrap()).collect();
    processes.iter_mut().for_each(|trace| trace.events.sort_by_key(|event| event.start_ns));
    processes.sort_by_key(|trace| trace.events.first().map(|event| event.start_ns));
    processes
}

/// The name of a region or a kernel.
fn name<'a>(trace: &'a Loaded, event: &Event) -> Option<&'a str> {
    match &event.activity {
        Activity::Region(region) => Some(&trace.process.strings[region.name]),
        Activity::Kernel(kernel) => Some(&trace.process.strings[trace.process.kernel_name(kernel)]),
        _ => None,
    }
}

/// How many regions and kernels have each name, in the order of the names.
fn census(trace: &Loaded) -> Vec<(&str, usize)> {
    let mut counts = BTreeMap::new();
    for name in trace.events.iter().filter_map(|event| name(trace, event)) {
        *counts.entry(name).or_default() += 1;
    }
    counts.into_iter().collect()
}

#[track_caller]
fn named(trace: &Loaded, wanted: &str) -> Event {
    *trace.events.iter().find(|event| name(trace, event) == Some(wanted)).unwrap()
}
