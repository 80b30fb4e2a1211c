//! The `gable` command. Each verb turns its flags into settings, calls the library, and prints.

// These stand in for std's, which panic when stderr is a closed pipe, as after `2>&1 | head`.
#[macro_use(eprint)]
extern crate anstream;

/// It also keeps a name's escape codes from the terminal.
macro_rules! eprintln {
    ($($words:tt)+) => { $crate::output::tell(&format!($($words)+)) };
}

mod analyze;
mod compare;
mod compat;
mod convert;
mod doctor;
mod errors;
mod help;
mod instrument;
mod manual;
mod output;
mod profile;
mod query;
mod report;
mod tips;
mod trace;
mod values;
mod window;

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
    /// Say what limits each kernel of a recording, or only its times if it has no counters
    Analyze(Box<analyze::Flags>),
    /// Say which kernels got slower or faster from one run to another, and why
    Compare(Box<compare::Flags>),
    /// Summarise the timeline of a recording: kernels, copies, calls, regions and graphs, and what stands out
    Report(report::Flags),
    /// Write a recording in other formats
    Convert(convert::Flags),
    /// Run SQL on a recording, through the views of rocpd
    Query(query::Flags),
    /// Check what can be collected here, and say how to enable the rest
    Doctor(doctor::Flags),
    /// Record a program's timeline: GPU work, API calls and markers
    Trace(Box<trace::Flags>),
    /// Record where a program's CPU time goes: a trace with sampled call stacks
    Sample(Box<trace::Flags>),
    /// Time every call of a program's functions and loops, with no source and no recompiling
    Instrument(Box<instrument::Flags>),
    /// Install gable under the names of the ROCm tools that it replaces
    Shims(compat::shims::Flags),
    /// Print the script with which a shell completes gable's commands and flags
    Completions(manual::CompletionFlags),
    /// Write a man page for each command
    Man(manual::ManFlags),
}

fn run() -> anyhow::Result<ExitCode> {
    if let Some(done) = gable::run_if_worker() {
        return done.map(|()| ExitCode::SUCCESS);
    }
    let mut words: Vec<_> = std::env::args_os().collect();
    if let Some(tool) = words.first().and_then(|program| compat::tool_named(program.as_ref())) {
        return tool(words);
    }
    if let [_, flag, directory, python] = &words[..]
        && flag == "--standby"
    {
        return trace::standby(directory, python);
    }
    if words.get(1).is_some_and(|verb| verb == "instrument") {
        instrument::spell_out(&mut words);
    }
    match tips::parse::<Cli>(words)?.verb {
        Verb::Analyze(flags) => analyze::run(*flags, analyze::Layout::default()),
        Verb::Compare(flags) => compare::run(*flags),
        Verb::Report(flags) => report::run(flags),
        Verb::Convert(flags) => convert::run(flags),
        Verb::Query(flags) => query::run(flags),
        Verb::Profile(flags) => profile::run(&flags, flags.settings()?),
        Verb::Doctor(flags) => doctor::run(flags),
        Verb::Trace(flags) => trace::run(&flags, &flags.settings()?),
        Verb::Sample(flags) => trace::sample(&flags),
        Verb::Instrument(flags) => instrument::run(&flags),
        Verb::Shims(flags) => compat::shims::run(flags),
        Verb::Completions(flags) => manual::completions(&flags, Cli::command()),
        Verb::Man(flags) => manual::man(&flags, Cli::command()),
    }
}

fn main() -> ExitCode {
    output::choose_colour();
    run().unwrap_or_else(|error| errors::exit_code(&error))
}
