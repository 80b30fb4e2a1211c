//! `gable compare`, and `analyze` with several workloads: what changed from one run to another.

pub mod repeats;
mod runs;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use gable_metrics::compare::Gate;
use gable_model::Warning;
use gable_report::analysis::Display;
use gable_report::compare::{self as views, Candidate, Report, SideBySide};
use gable_report::html::Page;
use gable_report::{Document, Style, markdown};

use crate::analyze::files::FileFlags;
use crate::analyze::flags::DisplayFlags;
use crate::analyze::input::InputFlags;
use crate::{is_closed_pipe, output, usage_error};
use runs::{Runs, Tables};

const GATE_FAILED: u8 = 3;

#[derive(Args)]
pub struct Flags {
    /// The workload or trace to compare with
    base: PathBuf,

    /// The workloads or traces to set against it
    #[arg(required = true)]
    new: Vec<PathBuf>,

    #[command(flatten)]
    limits: Limits,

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

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// For people
    #[default]
    Text,
    /// Every kernel with its quantities, and the chosen tables
    Json,
    /// For a pull request or a job's summary
    #[value(alias = "md")]
    Markdown,
    /// One page that works offline
    Html,
}

#[derive(Args, Clone, Copy)]
pub struct Limits {
    /// Exit with 3 if a kernel's calls got slower by more than this, and by more than their noise
    #[arg(long, value_name = "PCT", value_parser = percentage, help_heading = "Comparison")]
    fail_above: Option<f64>,

    /// Point out the values that differ by more than this
    #[arg(long, value_name = "PCT", value_parser = percentage, num_args = 0..=1, default_missing_value = "0", help_heading = "Comparison")]
    report_diff: Option<f64>,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    number
        .filter(|number| number.is_finite() && *number >= 0.0)
        .ok_or("expected a percentage such as 5 or 2.5")
}

impl Limits {
    /// A gate with nothing to compare must not look as if it passed.
    pub fn refuse_gate(self) -> anyhow::Result<()> {
        match self.fail_above {
            Some(_) => {
                Err(usage_error("--fail-above needs two runs to compare: gable compare BASE NEW"))
            }
            None => Ok(()),
        }
    }
}

/// A comparison to make, whichever verb asked for it.
pub struct Request<'a> {
    /// The base first.
    pub paths: &'a [PathBuf],
    pub input: &'a InputFlags,
    pub limits: Limits,
    pub all: bool,
    pub per_kernel: bool,
    /// Whether tables are shown unasked, as the old tools do.
    pub always_tables: bool,
    pub format: Format,
    pub html: Option<&'a std::path::Path>,
    pub display: Display,
    pub files: &'a FileFlags,
    pub quiet: bool,
}

pub fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    flags.files.check()?;
    if let Some(page) = flags.html.as_ref().filter(|page| page.exists() && !flags.files.overwrite) {
        return Err(output::already_exists(page));
    }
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

impl Request<'_> {
    pub fn run(&self) -> anyhow::Result<ExitCode> {
        let mut runs = Runs::load(self.paths, self.input, self.tables())?;
        if self.files.wants_database() {
            runs.export(self.files)?;
        }
        let comparisons = runs.comparisons();
        let regions = runs.region_comparisons();
        let both = comparisons.iter().zip(&regions);
        let candidates = runs.views().skip(1).zip(both).map(|(run, (comparison, regions))| {
            let gate = self.limits.fail_above.map(|limit| Gate::new(comparison, limit));
            Candidate { run, comparison, regions, gate }
        });
        let base = runs.base();
        let threshold = self.limits.report_diff;
        let report = Report { base, candidates: candidates.collect(), threshold };
        let tables = SideBySide::new(&report, self.per_kernel);

        let gates = || report.candidates.iter().filter_map(|candidate| candidate.gate.as_ref());
        let doubts: Vec<_> = gates().flat_map(views::doubts).collect();
        let warnings = [
            runs.warnings(self.files.wants_database()),
            Vec::from_iter(tables.warning()),
            doubts.clone(),
        ]
        .concat();
        output::warn(if self.quiet { &doubts } else { &warnings });
        match self.write(&report, &tables, &warnings) {
            // `| head` must not turn a failed gate into a success.
            Err(error) if !is_closed_pipe(&error) => return Err(error),
            _ => {}
        }

        for gate in gates().filter(|gate| !gate.has_passed()) {
            eprintln!("{}", views::gate_sentence(gate));
        }
        Ok(if gates().any(|gate| !gate.failed.is_empty()) {
            ExitCode::from(GATE_FAILED)
        } else if gates().all(Gate::has_passed) {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }

    fn shows_tables(&self) -> bool {
        self.all || self.per_kernel || self.always_tables || !self.input.blocks.is_empty()
    }

    fn tables(&self) -> Tables {
        Tables {
            are_wanted: self.shows_tables() || self.files.wants_tables(),
            all: self.all,
            per_kernel: self.per_kernel || self.files.wants_database(),
        }
    }

    fn write(
        &self,
        report: &Report<'_>,
        tables: &SideBySide<'_>,
        warnings: &[Warning],
    ) -> anyhow::Result<()> {
        self.files.save_tables(|| tables.saved(&self.display))?;
        if let Some(path) = self.html {
            let page = self.page(report, tables, warnings);
            output::write_file(path, page.as_bytes(), self.files.overwrite)?;
        }
        let text = match self.format {
            _ if self.files.wants_database() => return Ok(()),
            Format::Json => return self.files.emit(|out| views::write_json(out, tables, warnings)),
            Format::Text => {
                return self.files.print(&self.document(report, tables, &[], &self.display));
            }
            Format::Markdown => {
                let display = Display { width: Display::default().width, ..self.display.clone() };
                markdown::render(&self.document(report, tables, warnings, &display))
            }
            Format::Html => self.page(report, tables, warnings),
        };
        self.files.emit(|out| out.write_all(text.as_bytes()))
    }

    /// A page can be sorted and searched, so it lists every kernel.
    fn page(&self, report: &Report<'_>, tables: &SideBySide<'_>, warnings: &[Warning]) -> String {
        let width = Display::default().width;
        let display = Display { listed: usize::MAX, width, ..self.display.clone() };
        let paths: Vec<_> = self.paths.iter().map(|path| path.display().to_string()).collect();
        Page::of(paths.join(" → "), &self.document(report, tables, warnings, &display)).render()
    }

    /// A document that is read away from standard error carries its own warnings.
    fn document(
        &self,
        report: &Report<'_>,
        tables: &SideBySide<'_>,
        warnings: &[Warning],
        display: &Display,
    ) -> Document {
        let mut document = views::summary(report, display);
        if !warnings.is_empty() {
            document.heading(2, "Warnings");
        }
        warnings.iter().for_each(|warning| document.paragraph(Style::Warning, &warning.message));
        if self.shows_tables() {
            document.blocks.extend(tables.document(display).blocks);
        }
        document
    }
}
