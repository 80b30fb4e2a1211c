//! `gable instrument`: probes in functions and loops, put into a copy of the file or into the program
//! as it starts.

mod flags;
mod listing;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use gable::instrument::{self, Rewrite, Settings};
use gable::{Program, Progress, Update};

use crate::errors::usage_error;
use crate::output;
use crate::trace::{self, FileFormat};
pub use flags::{ProbeFlags, parse_variable, spell_out};

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    probes: ProbeFlags,

    #[command(flatten, next_help_heading = "Recording")]
    tracing: TraceFlags,
}

/// The flags of `gable trace` that a launch takes.
#[derive(Args)]
#[group(conflicts_with = "output")]
struct TraceFlags {
    /// Where to write [default: traces/PROGRAM]
    #[arg(short = 'd', long, value_name = "DIR")]
    output_directory: Option<PathBuf>,

    /// The files to write [default: rocpd]
    #[arg(short = 'f', long, visible_alias = "format", value_name = "FORMAT")]
    #[arg(num_args = 1.., value_delimiter = ',', ignore_case = true, conflicts_with_all = ["raw", "totals"])]
    output_format: Vec<FileFormat>,

    /// Keep the recording as it is, for `gable report` and `gable convert`
    #[arg(long)]
    raw: bool,

    /// Keep only each function's totals, for runs with billions of calls
    #[arg(long)]
    totals: bool,

    /// Also sample call stacks
    #[arg(long)]
    sample: bool,

    /// Print only warnings, and not what was written
    #[arg(short, long)]
    quiet: bool,
}

impl TraceFlags {
    fn settings(&self, overwrite: bool) -> gable::trace::Settings {
        let mut settings = gable::trace::Settings {
            directory: self.output_directory.clone(),
            output: trace::output_of(self.raw, self.totals),
            sampling: self.sample.then(Default::default),
            ..Default::default()
        };
        settings.files.overwrite = overwrite;
        if !self.output_format.is_empty() {
            settings.files.formats =
                self.output_format.iter().map(|&format| format.into()).collect();
        }
        settings
    }
}

pub fn run(Flags { probes, tracing }: &Flags) -> anyhow::Result<ExitCode> {
    let settings = probes.settings(Settings::default());
    if probes.output.is_some() {
        return rewrite(probes, &settings, "gable trace");
    }
    launch(probes, &settings, tracing.quiet, |_| Ok(tracing.settings(probes.overwrite)))
}

/// Runs the program with probes, as `tracing` says to trace it.
pub fn launch(
    flags: &ProbeFlags,
    settings: &Settings,
    quiet: bool,
    tracing: impl FnOnce(&Program) -> anyhow::Result<gable::trace::Settings>,
) -> anyhow::Result<ExitCode> {
    let variables = flags.env.iter().filter_map(|entry| entry.split_once('='));
    let variables = variables.map(|(key, value)| (key.to_owned(), value.to_owned()));
    let program = gable::program(&flags.command)?.with_environment(variables.collect());
    if flags.simulate {
        instrument::simulate(&program, settings, &progress(flags, 0))?;
        return Ok(ExitCode::SUCCESS);
    }
    let tracing = tracing(&program)?;
    let traced = gable::instrument(&program, settings, &tracing, &progress(flags, 1))?;
    if !quiet {
        trace::tell(&traced, &tracing);
    }
    Ok(traced.outcome.exit_code())
}

/// Writes an instrumented copy. `recorder` is the command that it records under.
pub fn rewrite(
    flags: &ProbeFlags,
    settings: &Settings,
    recorder: &str,
) -> anyhow::Result<ExitCode> {
    let [file] = &flags.command[..] else {
        return Err(usage_error(
            "-o takes one file and no arguments; give those when you run the copy",
        ));
    };
    let copy = Rewrite {
        target: flags.output.clone().flatten(),
        overwrite: flags.overwrite,
        environment: flags.env.clone(),
        simulate: flags.simulate,
    };
    let written = instrument::rewrite(file.as_ref(), &copy, settings, &progress(flags, 0))?;
    let path = written.path.display();
    match written.is_library {
        _ if flags.simulate || flags.verbose < 0 => {}
        true => eprintln!("Wrote {path}. Load it in place of the original, under `{recorder}`."),
        false => {
            let command = Path::new(".").join(&written.path);
            eprintln!("Wrote {path}. To record it: {recorder} -- {}", command.display());
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints the listings of each file, and its summary if the verbosity is `level` or more.
fn progress(flags: &ProbeFlags, level: i32) -> Progress {
    let listings = flags.listings.clone();
    let verbosity = flags.verbose;
    let has_labels = flags.has_labels();
    Progress::new(move |update| {
        let Update::Planned { file, plan } = update else { return output::show(update) };
        // The probes are still wanted when nobody reads the list.
        let _ = listings.print(file, plan);
        if verbosity >= level {
            eprint!("{}", listing::summary(file, plan, verbosity));
            if has_labels && !plan.has_lines && plan.instrumented().next().is_some() {
                eprintln!("        It has no debug information for labels; compile it with -g.");
            }
        }
    })
}
