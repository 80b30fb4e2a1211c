//! `gable report`: the summary of any trace.

use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::bail;
use clap::{Args, ValueEnum};
use gable_formats::trace::Trace;
use gable_metrics::timeline::Summary;
use gable_model::WarningKind;
use gable_report::markdown;
use gable_report::trace::{self as views, Tracks};

use super::input::Selection;
use crate::{output, progress};

const TERMINAL_ROWS: usize = 10;
const PAGE_ROWS: usize = 500;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
}

#[derive(Args)]
pub struct Flags {
    /// Trace files, or directories to search for them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// How to print the summary
    #[arg(short, long, value_enum, ignore_case = true, default_value_t = Format::Text)]
    format: Format,

    /// The most rows in each table [default: 10, and 500 in HTML]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,

    /// Also write a page with a timeline, which needs no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Replace that file if it exists
    #[arg(long, requires = "html")]
    overwrite: bool,

    /// Print no warnings
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    selection: Selection,
}

pub fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    if let Some(path) = flags.html.as_ref().filter(|path| path.exists() && !flags.overwrite) {
        return Err(output::already_exists(path));
    }
    let top = |default| flags.top.map_or(default, NonZeroUsize::get);
    let trace = flags.selection.open(&flags.paths)?;
    let mut summary = summarise(&trace)?;
    summary
        .warnings
        .extend(summary.job.iter().flat_map(|job| gable_report::job::warnings(job, "trace")));
    let is_empty = summary.processes.iter().all(|process| process.events == 0);
    summary.warnings.extend(flags.selection.advice_on_emptiness().filter(|_| is_empty));
    if !flags.quiet {
        output::warn(&summary.warnings);
        tell_of_workload(&flags.paths);
    }
    let is_damaged = summary.warnings.iter().any(|at| at.kind == WarningKind::DamagedInput);
    if is_damaged && is_empty {
        bail!("none of the records could be read");
    }
    if let Some(path) = &flags.html {
        let tracks = progress::shown("Drawing", None, || Tracks::of(&trace.sources));
        let tracks = tracks.map_err(anyhow::Error::from_boxed)?;
        let names = flags.paths.iter().map(|path| path.file_name().unwrap_or(path.as_os_str()));
        let title = names.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(", ");
        let page = views::page(&title, &summary, &tracks, top(PAGE_ROWS)).render();
        output::write_file(path, page.as_bytes(), flags.overwrite)?;
    }
    match flags.format {
        Format::Text => output::print(&views::summary(&summary, top(TERMINAL_ROWS))),
        Format::Markdown => {
            let text = markdown::render(&views::summary(&summary, top(TERMINAL_ROWS)));
            output::to_stdout(|out| out.write_all(text.as_bytes()))
        }
        Format::Json => output::to_stdout(|out| views::write_json(out, &summary)),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// A workload reads as a trace of its kernels, which is seldom what was wanted of it.
fn tell_of_workload(paths: &[PathBuf]) {
    if let Some(path) = paths.iter().find(|path| path.join("pmc_perf.csv").exists()) {
        let path = path.display();
        eprintln!(
            "{path} is a workload, and these are its times. For verdicts: gable analyze {path}"
        );
    }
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
