//! `gable instrument` and `rocprof-sys-instrument`.

mod control_flow;
mod kokkos;
mod recording;
mod usage;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use super::{Scratch, said};

static STRESS: LazyLock<PathBuf> = LazyLock::new(|| {
    let plugins = super::PREFIX.join("plugins");
    std::fs::create_dir_all(plugins).unwrap();
    compile("c++", "libraries.cpp", "plugins/libplugin.so", "-O2 -shared -fPIC -DPLUGIN");
    let flags = "-O2 -shared -fPIC -ldl -Wl,-rpath,$ORIGIN/plugins";
    compile("c++", "libraries.cpp", "liblinked.so", flags);
    compile("cc", "stress.c", "stress", "-g -pthread -ldl -L. -llinked -Wl,-rpath,$ORIGIN")
});

fn compile(compiler: &str, source: &str, output: &str, flags: &str) -> PathBuf {
    super::compile(compiler, &format!("../instrumented/{source}"), output, flags)
}

/// The two ways to apply probes.
#[derive(Clone, Copy, Debug)]
enum Mode {
    Rewrite,
    Launch,
}

const MODES: [Mode; 2] = [Mode::Rewrite, Mode::Launch];

impl Scratch {
    /// Writes an instrumented copy of a program.
    fn rewrite(&self, flags: &str, program: &Path) -> PathBuf {
        said(self.gable(&format!("instrument -o copy {flags} --")).arg(program), Some(0));
        self.path("copy")
    }

    /// The command that records a program into `out`, ready for its arguments.
    fn instrumented(&self, mode: Mode, flags: &str, recording: &str, program: &Path) -> Command {
        let (line, program) = match mode {
            Mode::Rewrite => ("trace".to_owned(), self.rewrite(flags, program)),
            Mode::Launch => (format!("instrument {flags}"), program.to_owned()),
        };
        let mut command = self.gable(&format!("{line} -d out {recording} --"));
        // A copy no longer finds the libraries that are beside its original.
        command.env("LD_LIBRARY_PATH", &*super::PREFIX).arg(program);
        command
    }
}

/// How often each region of a report was entered.
fn calls(report: &Value) -> BTreeMap<&str, u64> {
    let regions = report["regions"].as_array().unwrap().iter();
    regions.map(|at| (at["name"].as_str().unwrap(), at["calls"].as_u64().unwrap())).collect()
}

/// How often each call path was entered, with `/` between its names.
fn paths(report: &Value) -> BTreeMap<String, u64> {
    let mut open = Vec::new();
    let rows = report["region_tree"].as_array().unwrap().iter().map(super::json_row);
    let paths = rows.map(|(depth, name, calls)| {
        open.truncate(depth as usize);
        open.push(name);
        (open.join("/"), calls)
    });
    paths.collect()
}
