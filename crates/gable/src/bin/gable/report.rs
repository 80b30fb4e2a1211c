//! `gable report`: the summary of any recording's timeline.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use clap::{Args, ValueEnum};
use gable::document::to_markdown;
use gable::page::Page;
use gable::timeline::{summary_document, write_summary_json};
use gable::{Recording, WarningKind, files};

use crate::output;
use crate::window::WindowFlags;

const TERMINAL_ROWS: usize = 10;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
}

#[derive(Args)]
pub struct Flags {
    /// Profiles, traces, or directories to search for them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// How to print the summary
    #[arg(short, long, value_enum, ignore_case = true, default_value_t = Format::Text)]
    format: Format,

    /// The most rows in each table [default: 10, and 500 in HTML]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,

    /// Also write the recording as one page, which needs no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Replace that file if it exists
    #[arg(long, requires = "html")]
    overwrite: bool,

    /// Print no warnings
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    window: WindowFlags,
}

pub fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    flags.html.iter().try_for_each(|path| files::check_free(path, flags.overwrite))?;
    let top = |default| flags.top.map_or(default, NonZeroUsize::get);
    let recording =
        Recording::open_with(&flags.paths, &flags.window.options(), &output::progress())?;
    let timeline = recording.timeline()?;
    let mut summary = timeline.summary()?;
    let is_empty = summary.processes.iter().all(|process| process.events == 0);
    summary.warnings.extend(flags.window.advice_on_emptiness().filter(|_| is_empty));
    if !flags.quiet {
        output::warn(&summary.warnings);
        if let ([path], true) = (&flags.paths[..], timeline.has_counters()) {
            let path = path.display();
            eprintln!("{path} has counters too. For its verdicts: gable analyze {path}");
        }
    }
    let is_damaged = summary.warnings.iter().any(|at| at.kind == WarningKind::DamagedInput);
    if is_damaged && is_empty {
        bail!("none of the records could be read");
    }
    if let Some(path) = &flags.html {
        let mut page = Page { summarised: Some((&timeline, &summary)), ..Page::default() };
        page.rows = top(page.rows);
        files::write(path, page.render(&recording)?.as_bytes(), flags.overwrite)?;
    }
    match flags.format {
        Format::Text => output::print(&summary_document(&summary, top(TERMINAL_ROWS))),
        Format::Markdown => {
            let text = to_markdown(&summary_document(&summary, top(TERMINAL_ROWS)));
            output::to_stdout(|out| out.write_all(text.as_bytes()))
        }
        Format::Json => output::to_stdout(|out| write_summary_json(out, &summary)),
    }?;
    Ok(ExitCode::SUCCESS)
}
