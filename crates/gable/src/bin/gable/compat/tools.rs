//! Which tool each name stands for.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use super::{rocpd, rocprof_compute, rocprof_sys, rocprofv3};

/// Runs a tool, given its whole command line.
type Tool = fn(Vec<OsString>) -> anyhow::Result<ExitCode>;

pub const TOOLS: &[(&str, Tool)] = &[
    ("omniperf", rocprof_compute::omniperf),
    ("rocprof-compute", rocprof_compute::rocprof_compute),
    ("rocpd", rocpd::run),
    ("rocprofv3", rocprofv3::run),
    ("rocprof-sys-instrument", rocprof_sys::instrument),
    ("rocprof-sys-run", |words| rocprof_sys::run(words, rocprof_sys::Tool::Run)),
    ("rocprof-sys-sample", |words| rocprof_sys::run(words, rocprof_sys::Tool::Sample)),
];

/// The old tool that a program of this name stands for.
pub fn tool_named(program: &Path) -> Option<Tool> {
    TOOLS.iter().find(|(name, _)| program.ends_with(name)).map(|(_, tool)| *tool)
}
