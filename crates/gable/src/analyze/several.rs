//! `analyze` with several workloads, which is a comparison.

use std::path::PathBuf;
use std::process::ExitCode;

use gable_metrics::Blocks;
use gable_report::Document;
use gable_report::analysis as views;

use super::flags::{Flags, Format};
use crate::compare::{self, Request, repeats};
use crate::shims::Dialect;
use crate::{output, usage_error};

pub fn run(flags: &Flags, dialect: Dialect, paths: &[PathBuf]) -> anyhow::Result<ExitCode> {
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
        Format::Text => compare::Format::Text,
        Format::Json => compare::Format::Json,
        Format::Markdown => compare::Format::Markdown,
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
        always_tables: dialect != Dialect::Gable,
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
        let input = repeats::of_run(&flags.input, run, paths.len())?;
        let opened = input.open(path)?;
        let analysis = opened.analyze(&input.settings(&opened.catalogue, Blocks::none())?)?;
        output::warn(if flags.quiet { &[] } else { &analysis.warnings });
        document.heading(1, path.display().to_string());
        document.blocks.extend(views::statistics(&analysis, &flags.display.resolve()).blocks);
    }
    flags.files.print(&document)?;
    Ok(ExitCode::SUCCESS)
}
