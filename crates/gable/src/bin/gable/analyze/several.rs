//! `analyze` with several recordings, which is a comparison.

use std::path::PathBuf;
use std::process::ExitCode;

use gable::Counters;
use gable::analysis::{Tables, views};
use gable::document::Document;

use super::comparison::{self, Request};
use super::flags::{Flags, Format, Layout};
use super::times;
use crate::errors::usage_error;
use crate::output;

pub fn run(flags: &Flags, layout: Layout, paths: &[PathBuf]) -> anyhow::Result<ExitCode> {
    if flags.explain.is_some() {
        return Err(usage_error("--explain takes one workload"));
    }
    if flags.pictures.pdf.is_some() {
        return Err(usage_error("--pdf draws the roofline of one workload; name one"));
    }
    if flags.pictures.roofline.shapes_plot() && !flags.quiet {
        let message = "a comparison has no roofline, so -R, --mem-level and --sort do nothing";
        output::warn_that(message);
    }
    if flags.list_stats {
        return list_each(flags, paths);
    }
    let format = match flags.format {
        Format::Text => comparison::Format::Text,
        Format::Json => comparison::Format::Json,
        Format::Markdown => comparison::Format::Markdown,
        Format::Csv => {
            return Err(usage_error(
                "--format csv takes one workload; for several, use --format json, --save-dfs DIR \
                 or --output-format csv",
            ));
        }
    };
    let request = Request {
        paths,
        input: &flags.input,
        limits: flags.limits,
        all: flags.all,
        per_kernel: flags.per_kernel,
        always_tables: layout.tables,
        format,
        html: flags.pictures.html.as_deref(),
        display: flags.display.resolve(),
        files: &flags.files,
        quiet: flags.quiet,
    };
    request.run()
}

fn list_each(flags: &Flags, paths: &[PathBuf]) -> anyhow::Result<ExitCode> {
    flags.limits.refuse_gate()?;
    if flags.format != Format::Text || flags.files.wants_tables() {
        return Err(usage_error("--list-stats of several workloads is only text"));
    }
    let mut document = Document::default();
    for (run, path) in paths.iter().enumerate() {
        let input = flags.input.of_run(run, paths.len())?;
        let recording = input.open(path)?;
        let display = flags.display.resolve();
        let (list, warnings) = match recording.counters()? {
            Counters::Present(analyzer) => {
                let analysis = analyzer.analyze(&input.settings(Tables::None))?;
                (views::statistics(&analysis, &display), analysis.warnings)
            }
            Counters::Absent { why, timeline } => {
                let times = times::read(&timeline, &input, why)?;
                (views::times_list(&times, &display), times.warnings)
            }
        };
        output::warn(if flags.quiet { &[] } else { &warnings });
        document.heading(1, path.display().to_string());
        document.blocks.extend(list.blocks);
    }
    flags.files.print(&document)?;
    Ok(ExitCode::SUCCESS)
}
