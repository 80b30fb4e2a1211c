//! Showing a comparison, for `compare` and for `analyze` with several recordings.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use gable::Warning;
use gable::analysis::Tables;
use gable::analysis::views::Display;
use gable::compare::{self as views, Compared, Gate, Input, Limits, Report, Settings, SideBySide};
use gable::document::{Document, Style, to_markdown};

use super::files::FileFlags;
use super::input::InputFlags;
use crate::errors::{is_closed_pipe, usage_error};
use crate::output;

const GATE_FAILED: u8 = 3;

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
pub struct LimitFlags {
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

impl LimitFlags {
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
    pub limits: LimitFlags,
    pub all: bool,
    pub per_kernel: bool,
    /// Whether tables are shown unasked.
    pub always_tables: bool,
    pub format: Format,
    pub html: Option<&'a std::path::Path>,
    pub display: Display,
    pub files: &'a FileFlags,
    pub quiet: bool,
}

impl Request<'_> {
    pub fn run(&self) -> anyhow::Result<ExitCode> {
        let pairs_by_hand = self.input.repeats.pairs_kernels();
        let settings = Settings { options: self.input.options(), pairs_by_hand };
        let mut compared = Compared::open(&self.inputs()?, &settings, &output::progress())?;
        if self.files.wants_database() {
            self.files.export(compared.export()?)?;
        }
        let LimitFlags { fail_above, report_diff } = self.limits;
        let limits = Limits { fail_above, point_out_above: report_diff };
        compared.with_report(limits, |report| self.show(report, compared.warnings()))
    }

    fn show(&self, report: &Report<'_>, mut warnings: Vec<Warning>) -> anyhow::Result<ExitCode> {
        let tables = SideBySide::new(report, self.per_kernel);
        let gates = || report.candidates.iter().filter_map(|candidate| candidate.gate.as_ref());
        let doubts: Vec<_> = gates().flat_map(views::doubts).collect();
        warnings.extend(tables.warning());
        warnings.extend(doubts.clone());
        output::warn(if self.quiet { &doubts } else { &warnings });
        match self.write(report, &tables, &warnings) {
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

    fn inputs(&self) -> anyhow::Result<Vec<Input>> {
        let tables = match self.shows_tables() || self.files.wants_tables() {
            true if self.all => Tables::All,
            true => Tables::Recorded,
            false => Tables::None,
        };
        let input = |(run, path): (usize, &PathBuf)| {
            let mut settings = self.input.of_run(run, self.paths.len())?.settings(tables);
            settings.per_kernel = self.per_kernel;
            Ok(Input { path: path.clone(), settings })
        };
        self.paths.iter().enumerate().map(input).collect()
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
            gable::files::write(path, page.as_bytes(), self.files.overwrite)?;
        }
        let text = match self.format {
            _ if self.files.wants_database() => return Ok(()),
            Format::Json => return self.files.emit(|out| views::write_json(out, tables, warnings)),
            Format::Text => {
                return self.files.print(&self.document(report, tables, &[], &self.display));
            }
            Format::Markdown => {
                let display = Display { width: Display::default().width, ..self.display.clone() };
                to_markdown(&self.document(report, tables, warnings, &display))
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
        let tables =
            if self.shows_tables() { tables.document(&display) } else { Document::default() };
        views::page(&paths.join(" → "), report, &tables, warnings, &display)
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
