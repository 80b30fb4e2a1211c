//! The flags of `analyze`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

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
