//! The `gable` command: picks the verb, runs it, and turns its result into an exit status.

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Tells what limits each kernel of a GPU or HPC program.
#[derive(Parser)]
#[command(name = "gable", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {}

fn run() -> anyhow::Result<ExitCode> {
    match Cli::try_parse()?.verb {}
}

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        if let Some(usage) = error.downcast_ref::<clap::Error>() {
            usage.exit();
        }
        if is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

/// `gable … | head` is not a failure.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut io_errors = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    io_errors.any(|cause| cause.kind() == ErrorKind::BrokenPipe)
}
