//! The names `rocprof-sys-run` and `rocprof-sys-sample`. Their flags and configuration files become
//! variables, and the variables become the settings of a trace.

mod companion;
mod config_file;
mod files;
mod flags;
mod plan;
mod variables;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use gable_collect::launch::Program;
use gable_collect::trace::{self, Recorded, Rocprofv3};
use gable_model::{Warning, WarningKind};
use gable_wire::records::regions::COMPANION_FLAG;

use crate::{output, progress};
use files::Files;
pub use flags::Tool;
use plan::Plan;
use variables::Variables;

/// Runs one of the tools, given its whole command line.
pub fn run(words: Vec<OsString>, tool: Tool) -> anyhow::Result<ExitCode> {
    if words.get(1).is_some_and(|word| word == COMPANION_FLAG) {
        return companion::run(&words[2..]);
    }
    let given = flags::parse(words, tool)?;
    let mut variables = Variables::load(given.variables)?;
    let plan = Plan::read(&mut variables, true)?;
    let program = Program::find(&given.command)?;
    variables.warn_of_unused();
    if Rocprofv3::has_gpu() {
        warn("work on this machine's AMD GPU is not traced; `gable trace` does that");
    }
    let settings = plan.trace_settings();
    let recorded = trace::record(&program, &settings)?;
    let failure = recorded.outcome.failure();
    if let Some(failure) = &failure {
        warn(&format!("the program {failure}"));
    }
    let files = Files::new(&plan.output, program.words(), given.overwrite);
    match save(&recorded, files) {
        Err(error) if failure.is_none() => return Err(error),
        Err(error) => eprintln!("error: {error:#}"),
        Ok(()) => {}
    }
    Ok(recorded.outcome.exit_code())
}

fn save(recorded: &Recorded<'_>, files: Files<'_>) -> anyhow::Result<()> {
    let raw = recorded.raw_directory();
    let waiting = "Waiting for processes that the program left running";
    let known = progress::shown(waiting, None, || recorded.settle())?;
    output::warn(&known);
    let (sources, left_out) = recorded.sources().map_err(|error| anyhow!(error))?;
    output::warn(&left_out);
    files.write(&sources, recorded.outcome.pid, raw, &known)?;
    if left_out.is_empty() {
        recorded.remove_raw().with_context(|| format!("cannot remove {}", raw.display()))?;
    }
    Ok(())
}

fn warn(message: &str) {
    output::warn(&[Warning::new(WarningKind::MissingData, message)]);
}
