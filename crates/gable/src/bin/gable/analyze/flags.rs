//! The flags of `analyze`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use gable::analysis::{Kernel, views};
use gable::document::Document;

use super::comparison::LimitFlags;
use super::display::DisplayFlags;
use super::files::FileFlags;
use super::input::InputFlags;
use super::pc_sampling::PcSamplingFlags;
use super::roofline::RooflineFlags;
use crate::errors::usage_error;

#[derive(Args)]
pub struct Flags {
    /// The recording: a profile, a trace, the directory of a whole job, a workload of Omniperf or
    /// rocprof-compute, or rocprofv3's counter file
    #[arg(value_name = "DIR")]
    pub directory: Option<PathBuf>,

    /// The same as DIR. Given again, the later recordings are compared with the first
    #[arg(short, long = "path", value_name = "DIR")]
    pub paths: Vec<PathBuf>,

    /// Show every table instead of the verdicts
    #[arg(long)]
    pub all: bool,

    /// Show the tables for each kernel, not for all pooled
    #[arg(long)]
    pub per_kernel: bool,

    /// Show the source of the costliest kernel, or of those that -k names, with the cost of each line
    #[arg(long, conflicts_with_all = ["all", "per_kernel", "list_stats", "explain"])]
    pub source: bool,

    /// The same, with the cost of each instruction too
    #[arg(long, conflicts_with_all = ["all", "per_kernel", "list_stats", "explain"])]
    pub instructions: bool,

    /// What to write to standard output
    #[arg(short, long, value_enum, ignore_case = true, default_value_t)]
    pub format: Format,

    /// Show what a metric means, its formula and its inputs
    #[arg(long, value_name = "ID", help_heading = "Listings")]
    pub explain: Option<String>,

    /// List every kernel and dispatch
    #[arg(long, alias = "list-kernels", help_heading = "Listings")]
    pub list_stats: bool,

    /// List the metrics of an architecture, or of the workload's
    #[arg(long, alias = "list-available-metrics", value_name = "ARCH", help_heading = "Listings")]
    pub list_metrics: Option<Option<String>>,

    /// List the panels of an architecture, or of the workload's
    #[arg(long, value_name = "ARCH", help_heading = "Listings")]
    pub list_blocks: Option<Option<String>>,

    #[command(flatten)]
    pub input: InputFlags,

    #[command(flatten)]
    pub display: DisplayFlags,

    #[command(flatten)]
    pub samples: PcSamplingFlags,

    #[command(flatten)]
    pub limits: LimitFlags,

    #[command(flatten)]
    pub files: FileFlags,

    #[command(flatten)]
    pub pictures: PictureFlags,

    /// Print no warnings
    #[arg(short, long, help_heading = None)]
    pub quiet: bool,
}

impl Flags {
    /// How many kernels' source is to be shown.
    pub fn annotated_kernels(&self) -> usize {
        match self.source || self.instructions {
            true if self.input.kernels.is_empty() => 1,
            true => self.display.resolve().listed,
            false => 0,
        }
    }

    /// That of the `selected` kernels, if it was asked for. Without -k, it is of the first that has lines.
    pub fn annotated<'a>(&self, selected: impl Iterator<Item = &'a Kernel>) -> Option<Document> {
        let count = Some(self.annotated_kernels()).filter(|&count| count > 0)?;
        let mut kernels = Vec::from_iter(selected);
        if self.input.kernels.is_empty() {
            kernels.sort_by_key(|kernel| kernel.lines.is_none());
        }
        kernels.truncate(count);
        Some(views::annotated(&kernels, self.instructions, &self.display.resolve()))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// For people
    #[default]
    Text,
    /// A row for each cell of every table
    Csv,
    /// The kernels, their verdicts and every table
    Json,
    /// The text, for a pull request or a job's summary
    #[value(alias = "md")]
    Markdown,
}

#[derive(Args)]
pub struct PictureFlags {
    /// Write a page with the verdicts, the roofline, the memory chart and every table
    #[arg(long, value_name = "FILE", help_heading = "Files")]
    pub html: Option<PathBuf>,

    /// Write the roofline as a PDF
    #[arg(long, value_name = "FILE", help_heading = "Files")]
    pub pdf: Option<PathBuf>,

    #[command(flatten)]
    pub roofline: RooflineFlags,
}

impl PictureFlags {
    /// Finds mistakes before the analysis, which may take long.
    pub fn check(&self, overwrite: bool) -> anyhow::Result<()> {
        self.roofline.settings()?;
        if self.roofline.kernel_names && self.pdf.is_none() {
            return Err(usage_error("--kernel-names adds a legend to a PDF; add --pdf FILE"));
        }
        if self.html.is_some() && self.html == self.pdf {
            return Err(usage_error("--html and --pdf name the same file"));
        }
        self.html
            .iter()
            .chain(&self.pdf)
            .try_for_each(|path| gable::files::check_free(path, overwrite))
    }
}

/// What is shown when no flag asks for it.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    /// Every table that was recorded, in place of the verdicts.
    pub tables: bool,
    /// The roofs of FP32, in place of those of the types that the kernels use.
    pub fp32_roofs: bool,
    /// The roofline as pages in the recording too, if it is shown.
    pub roofline_pages: bool,
}
