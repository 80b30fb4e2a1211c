//! `gable compare`: what changed from one run to another.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use crate::analyze::comparison::{Format, LimitFlags, Request};
use crate::analyze::display::DisplayFlags;
use crate::analyze::files::FileFlags;
use crate::analyze::input::InputFlags;

#[derive(Args)]
pub struct Flags {
    /// The profile or trace to compare with
    base: PathBuf,

    /// The profiles or traces to set against it
    #[arg(required = true)]
    new: Vec<PathBuf>,

    #[command(flatten)]
    limits: LimitFlags,

    /// Add every metric table, side by side
    #[arg(long, help_heading = None)]
    all: bool,

    /// Show the tables for each kernel, not for all pooled
    #[arg(long, help_heading = None)]
    per_kernel: bool,

    /// What to write to standard output
    #[arg(short, long, value_enum, ignore_case = true, default_value_t, help_heading = None)]
    format: Format,

    /// Also write the comparison as one page that works offline
    #[arg(long, value_name = "FILE", help_heading = None)]
    html: Option<PathBuf>,

    /// Print no warnings but those of --fail-above
    #[arg(short, long, help_heading = None)]
    quiet: bool,

    #[command(flatten)]
    input: InputFlags,

    #[command(flatten)]
    display: DisplayFlags,

    #[command(flatten)]
    files: FileFlags,
}

pub fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    flags.files.check()?;
    flags.html.iter().try_for_each(|page| gable::files::check_free(page, flags.files.overwrite))?;
    let paths = [vec![flags.base], flags.new].concat();
    let request = Request {
        paths: &paths,
        input: &flags.input,
        limits: flags.limits,
        all: flags.all,
        per_kernel: flags.per_kernel,
        always_tables: false,
        format: flags.format,
        html: flags.html.as_deref(),
        display: flags.display.resolve(),
        files: &flags.files,
        quiet: flags.quiet,
    };
    request.run()
}
