//! `gable doctor`: what can be collected on this machine, and how to enable the rest.

use std::io::{self, Write};
use std::process::ExitCode;

use gable::doctor::{self, Check, State};

use crate::output;

#[derive(clap::Args)]
pub struct Flags {
    /// Profile a kernel whose work is known instead, and check its counts
    #[arg(long)]
    self_test: bool,

    /// The GPU to test [default: the one that a program would take]
    #[arg(long, value_name = "N", requires = "self_test")]
    device: Option<u32>,
}

/// Prints one line for each check.
pub fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let mut printed = Ok(());
    let mut print = |Check { state, subject, finding }| {
        let state = match state {
            State::Ok => "ok",
            State::Missing => "missing",
            State::Skipped => "skipped",
            State::Failed => "FAILED",
        };
        if printed.is_ok() {
            printed = writeln!(io::stdout(), "{state:<8} {subject:<15} {finding}");
        }
    };
    if flags.self_test {
        doctor::self_test(flags.device, &mut print, &output::progress())?;
    } else {
        doctor::check_machine(&mut print);
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}
