//! Turning errors into messages and exit statuses.

use std::io::ErrorKind;
use std::process::ExitCode;

use gable::{InvalidSettings, ProgramFailed};

use crate::output;

/// A mistake in the command line that the parser cannot see. It exits with 2, as the parser's do.
pub fn usage_error(message: impl std::fmt::Display) -> anyhow::Error {
    InvalidSettings(message.to_string()).into()
}

/// Prints an error, and gives the status that goes with it.
pub fn exit_code(error: &anyhow::Error) -> ExitCode {
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        usage.exit();
    } else if let Some(InvalidSettings(message)) = error.downcast_ref() {
        let message = output::printable_lines(message);
        clap::Error::raw(clap::error::ErrorKind::ValueValidation, message).exit();
    } else if is_closed_pipe(error) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error:#}");
    error.downcast_ref::<ProgramFailed>().map_or(ExitCode::FAILURE, |it| it.outcome.exit_code())
}

/// `gable … | head` is not a failure.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut io_errors = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    io_errors.any(|cause| cause.kind() == ErrorKind::BrokenPipe)
}
