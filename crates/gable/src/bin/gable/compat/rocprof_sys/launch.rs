//! Recording a program as the variables say.

use std::process::ExitCode;

use gable::Program;

use super::config_file::Entries;
use super::settings;
use crate::{output, trace};

/// `flags` beat all other variables.
pub(super) fn run(program: &Program, flags: Entries, overwrite: bool) -> anyhow::Result<ExitCode> {
    let (settings, speaks) = settings::for_launch(program, flags, overwrite)?;
    let traced = gable::trace(program, &settings, &output::progress());
    let traced = traced.map_err(settings::with_own_advice)?;
    if speaks {
        trace::tell(&traced, &settings);
    }
    Ok(traced.outcome.exit_code())
}
