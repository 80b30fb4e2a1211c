//! `gable report`: the summary of any trace.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use clap::{Args, ValueEnum};
use gable_formats::trace::Trace;
use gable_metrics::timeline::Summary;
use gable_report::trace as views;

use super::input::Selection;
use crate::{output, progress};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Args)]
pub struct Flags {
    /// Trace files, or directories to search for them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// How to print the summary
    #[arg(short, long, value_enum, ignore_case = true, default_value_t = Format::Text)]
    format: Format,

    /// The most rows in each table
    #[arg(long, value_name = "N", default_value = "10")]
    top: std::num::NonZeroUsize,

    #[command(flatten)]
    selection: Selection,
}

pub fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let trace = flags.selection.open(&flags.paths)?;
    let summary = summarise(&trace)?;
    output::warn(&summary.warnings);
    match flags.format {
        Format::Text => output::print(&views::summary(&summary, flags.top.get())),
        Format::Json => output::to_stdout(|out| views::write_json(out, &summary)),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// Reads a trace, showing progress. The summary has all the warnings.
pub fn summarise(trace: &Trace) -> anyhow::Result<Summary> {
    let read = AtomicUsize::new(0);
    let fraction = || read.load(Relaxed) as f64 / trace.sources.len() as f64;
    let fraction = (trace.sources.len() > 4).then_some(&fraction as &(dyn Fn() -> f64 + Sync));
    let work = || Summary::of(&trace.sources, &|| _ = read.fetch_add(1, Relaxed));
    let mut summary =
        progress::shown("Reading", fraction, work).map_err(anyhow::Error::from_boxed)?;
    summary.warnings.splice(..0, trace.warnings.iter().cloned());
    Ok(summary)
}
