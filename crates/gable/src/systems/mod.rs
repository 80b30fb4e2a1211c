//! The names `rocprof-sys-run` and `rocprof-sys-sample`. Their flags and configuration files become
//! variables, and the variables become the settings of a trace.

mod categories;
mod companion;
mod config_file;
mod ending;
mod files;
mod flags;
mod meeting;
mod plan;
mod sampling;
mod variables;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::anyhow;
use gable_collect::launch::Program;
use gable_collect::trace::{self, RecordError, Recorded};
use gable_wire::records::regions::COMPANION_FLAG;

use crate::{output, progress};
use ending::Ending;
use files::Files;
pub use flags::Tool;
use plan::Plan;
use variables::{PREFIX, Variables};

/// Runs one of the tools, given its whole command line.
pub fn run(words: Vec<OsString>, tool: Tool) -> anyhow::Result<ExitCode> {
    if words.get(1).is_some_and(|word| word == COMPANION_FLAG) {
        return companion::run(&words[2..]);
    }
    let given = flags::parse(words, tool)?;
    record(&Program::find(&given.command)?, given.variables, Vec::new(), given.overwrite)
}

/// Records a program. `patching` is the setting of the service that patches it as it starts.
pub fn record(
    program: &Program,
    flags: Vec<(String, String)>,
    patching: Vec<(&'static str, String)>,
    overwrite: bool,
) -> anyhow::Result<ExitCode> {
    let own = program.environment().iter();
    let own =
        own.filter_map(|(key, value)| Some((key.strip_prefix(PREFIX)?.into(), value.clone())));
    let mut variables = Variables::load(own.chain(flags).collect())?;
    let plan = Plan::read(&mut variables, true)?;
    variables.warn_of_unused();
    let mut settings = plan.trace_settings();
    settings.hooks.more.extend(patching);
    let ending = Ending::new(&plan, program.words(), overwrite);
    let recorded = trace::record(program, &settings).map_err(|error| match error {
        RecordError::BrokenTool { tool, reason } => anyhow!(
            "{} does not work: {reason}; to run without it, set ROCPROFSYS_USE_ROCM=OFF",
            tool.display()
        ),
        other => other.into(),
    })?;
    let failure = recorded.outcome.failure();
    if let Some(failure) = &failure {
        output::warn_that(&format!("the program {failure}"));
    }
    if gable_wire::job::rank().unwrap_or(0) == 0 {
        crate::instrument::tell_cost(&recorded);
    }
    match save(&recorded, ending) {
        Err(error) if failure.is_none() => return Err(error),
        Err(error) => eprintln!("error: {error:#}"),
        Ok(()) => {}
    }
    Ok(recorded.outcome.exit_code())
}

fn save(recorded: &Recorded<'_>, ending: Ending<'_>) -> anyhow::Result<()> {
    let waiting = "Waiting for processes that the program left running";
    let known = progress::shown(waiting, None, || recorded.settle())?;
    output::warn(&known);
    ending.write(recorded.raw_directory(), recorded.outcome.pid, &known)
}

/// Warns of the settings, which all ranks of a job have, on the first rank alone.
fn warn_once(message: &str) {
    if gable_wire::job::rank().unwrap_or(0) == 0 {
        output::warn_that(message);
    }
}
