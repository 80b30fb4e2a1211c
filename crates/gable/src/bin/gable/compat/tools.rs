//! Which tool each name stands for.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use super::rocprof_sys::flags::Tool::{Run, Sample};
use super::rocprof_sys::{attach, avail, causal, instrument, python, rocsys, run_and_sample};
use super::{rocpd, rocprof_compute, rocprofv3};

/// Runs a tool, given its whole command line.
type Tool = fn(Vec<OsString>) -> anyhow::Result<ExitCode>;

pub const TOOLS: &[(&[&str], Tool)] = &[
    (&["omniperf"], rocprof_compute::omniperf),
    (&["rocprof-compute"], rocprof_compute::rocprof_compute),
    (&["rocpd"], rocpd::run),
    (&["rocprofv3"], rocprofv3::run),
    (&["rocprofv3-avail"], rocprofv3::avail::run),
    (&["rocprof-sys-attach"], attach::run),
    (&["rocprof-sys-avail", "omnitrace-avail"], avail::run),
    (&["rocprof-sys-causal", "omnitrace-causal"], causal::run),
    (&["rocprof-sys-instrument", "omnitrace-instrument", "omnitrace"], instrument::run),
    (&["rocprof-sys-python", "omnitrace-python"], python::run),
    (&["rocprof-sys-run", "omnitrace-run"], |words| run_and_sample::run(words, Run)),
    (&["rocprof-sys-sample", "omnitrace-sample"], |words| run_and_sample::run(words, Sample)),
    (&["rocsys"], rocsys::run),
];

/// The old tool that a program of this name stands for.
pub fn tool_named(program: &Path) -> Option<Tool> {
    let is_named = |names: &[&str]| names.iter().any(|name| program.ends_with(name));
    TOOLS.iter().find(|(names, _)| is_named(names)).map(|(_, tool)| *tool)
}
