//! The `gable` command: picks the verb, runs it, and turns its result into an exit status.

// These stand in for std's, which panic when stderr is a closed pipe, as after `2>&1 | head`.
#[macro_use(eprint)]
extern crate anstream;

/// It also keeps a name's escape codes from the terminal.
macro_rules! eprintln {
    ($($words:tt)+) => { $crate::output::tell(&format!($($words)+)) };
}

mod analyze;
mod compare;
mod doctor;
mod help;
mod instrument;
mod manual;
mod output;
mod profile;
mod progress;
mod shims;
mod slips;
mod systems;
mod trace;
mod traces;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Tells what limits each kernel of a GPU or HPC program.
#[derive(Parser)]
#[command(name = "gable", version, max_term_width = 100)]
#[command(after_help = help::WHERE_TO_START, mut_subcommands(help::guided))]
struct Cli {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Count what each kernel of a program does, on its GPU or the CPU, and say what limits it
    Profile(Box<profile::Flags>),
    /// Say what limits each kernel of a recorded workload
    Analyze(Box<analyze::Flags>),
    /// Say which kernels got slower or faster from one run to another, and why
    Compare(Box<compare::Flags>),
    /// Summarise a trace: kernels, copies, calls, regions and graphs, and what stands out
    Report(traces::report::Flags),
    /// Write a trace in other formats
    Convert(traces::convert::Flags),
    /// Run SQL on a trace, through the views of rocpd
    Query(traces::query::Flags),
    /// Check what can be collected here, and say how to enable the rest
    Doctor(doctor::Flags),
    /// Record a program's timeline: GPU work, API calls and markers
    Trace(Box<trace::Flags>),
    /// Record where a program's CPU time goes: a trace with sampled call stacks
    Sample(Box<trace::Flags>),
    /// Time every call of a program's functions and loops, with no source and no recompiling
    Instrument(Box<instrument::Flags>),
    /// Install gable under the names of the ROCm tools that it replaces
    Shims(shims::Flags),
    /// Print the script with which a shell completes gable's commands and flags
    Completions(manual::CompletionFlags),
    /// Write a man page for each command
    Man(manual::ManFlags),
}

fn run() -> anyhow::Result<ExitCode> {
    let mut words: Vec<_> = std::env::args_os().collect();
    if let Some(done) = gable_collect::ceilings::run_job(&words) {
        return Ok(done.map(|()| ExitCode::SUCCESS)?);
    }
    if let Some(tool) = words.first().and_then(|program| shims::tool_named(program.as_ref())) {
        return tool(words);
    }
    if words.get(1).is_some_and(|verb| verb == "instrument") {
        instrument::spell_out(&mut words);
    }
    match slips::parse::<Cli>(words)?.verb {
        Verb::Analyze(flags) => analyze::run(*flags, shims::Dialect::Gable),
        Verb::Compare(flags) => compare::run(*flags),
        Verb::Report(flags) => traces::report::run(flags),
        Verb::Convert(flags) => traces::convert::run(flags),
        Verb::Query(flags) => traces::query::run(flags),
        Verb::Profile(flags) => profile::run(*flags, shims::Dialect::Gable),
        Verb::Doctor(flags) => doctor::run(flags),
        Verb::Trace(flags) => trace::run(&flags),
        Verb::Sample(flags) => trace::sample(*flags),
        Verb::Instrument(flags) => instrument::run(*flags),
        Verb::Shims(flags) => shims::run(flags),
        Verb::Completions(flags) => manual::completions(&flags, Cli::command()),
        Verb::Man(flags) => manual::man(&flags, Cli::command()),
    }
}

/// A mistake in the command line that the parser cannot see. It exits with 2, as the parser's do.
fn usage_error(message: impl std::fmt::Display) -> anyhow::Error {
    let message = output::printable_lines(&message.to_string());
    clap::Error::raw(clap::error::ErrorKind::ValueValidation, message).into()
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
