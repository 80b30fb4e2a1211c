//! The names `rocprof-sys-*`. Their flags and configuration files become variables, and the variables
//! become the settings of a trace.

mod categories;
mod companion;
mod config_file;
mod flags;
mod instrument;
mod sampling;
mod settings;
mod variables;

use std::ffi::OsString;
use std::process::ExitCode;

use gable::runtime::COMPANION_FLAG;

use crate::{output, trace};
pub use flags::Tool;
pub use instrument::run as instrument;

/// Runs `rocprof-sys-run` or `rocprof-sys-sample`, given its whole command line.
pub fn run(words: Vec<OsString>, tool: Tool) -> anyhow::Result<ExitCode> {
    if words.get(1).is_some_and(|word| word == COMPANION_FLAG) {
        return companion::run(&words[2..]);
    }
    let given = flags::parse(words, tool)?;
    let program = gable::program(given.command)?;
    let settings = settings::for_launch(&program, given.variables, given.overwrite)?;
    let traced = gable::trace(&program, &settings, &output::progress());
    let traced = traced.map_err(settings::with_own_advice)?;
    trace::tell(&traced, &settings);
    Ok(traced.outcome.exit_code())
}
