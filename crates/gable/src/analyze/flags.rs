//! The flags of `analyze`, which are also those of Omniperf's and rocprof-compute's.

use std::path::PathBuf;

use clap::{ArgAction, Args, ValueEnum};
use gable_report::analysis::{Display, TimeUnit};
use gable_report::names::AS_RECORDED;

use super::input::InputFlags;
use crate::output;

#[derive(Args)]
pub struct Flags {
    /// The workload: a directory made by `gable profile`, Omniperf or rocprof-compute, that of a
    /// whole job, or rocprofv3's counter file
    #[arg(value_name = "DIR")]
    pub directory: Option<PathBuf>,

    /// The same as DIR. Given again, the later workloads are compared with the first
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
    pub samples: super::pc_sampling::PcSamplingFlags,

    #[command(flatten)]
    pub limits: crate::compare::Limits,

    #[command(flatten)]
    pub files: super::files::FileFlags,

    #[command(flatten)]
    pub pictures: super::pictures::PictureFlags,

    /// Print no warnings
    #[arg(short, long, help_heading = None)]
    pub quiet: bool,

    #[command(flatten)]
    pub old: OldFlags,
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
#[command(next_help_heading = "Display")]
pub struct DisplayFlags {
    /// The unit of kernel times in tables
    #[arg(short, long, value_enum, default_value = "ns", value_name = "UNIT")]
    time_unit: Time,

    /// Digits after the point in tables
    #[arg(long, default_value_t = 2, value_name = "N", value_parser = clap::value_parser!(u8).range(..=30))]
    decimal: u8,

    /// How many kernels and dispatches to list
    #[arg(
        long,
        visible_alias = "top",
        alias = "max-kernel-num",
        default_value_t = 10,
        value_name = "N"
    )]
    max_stat_num: usize,

    /// The columns of metric tables to keep; 0 is the name
    #[arg(long, value_name = "INDEX", num_args = 1.., value_delimiter = ',')]
    cols: Vec<usize>,

    /// Add this column to metric tables
    #[arg(long, value_name = "COLUMN", num_args = 1.., value_parser = ["Description"], ignore_case = true)]
    include_cols: Vec<String>,

    /// How much of a kernel's name to show: 5 all, 4 to 1 fewer template arguments, 0 the function
    #[arg(long, alias = "kernelVerbose", default_value_t = AS_RECORDED, value_name = "LEVEL", value_parser = clap::value_parser!(u8).range(..=5))]
    kernel_verbose: u8,

    /// Show the memory chart and the roofline as plain tables
    #[arg(long, value_parser = ["table"])]
    view: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Time {
    #[value(alias = "nsec")]
    Ns,
    #[value(alias = "usec")]
    Us,
    #[value(alias = "msec")]
    Ms,
    #[value(alias = "sec")]
    S,
}

impl DisplayFlags {
    pub fn resolve(&self) -> Display {
        Display {
            time_unit: match self.time_unit {
                Time::Ns => TimeUnit::Ns,
                Time::Us => TimeUnit::Us,
                Time::Ms => TimeUnit::Ms,
                Time::S => TimeUnit::S,
            },
            decimals: self.decimal.into(),
            listed: self.max_stat_num,
            columns: self.cols.clone(),
            descriptions: !self.include_cols.is_empty(),
            name_level: self.kernel_verbose,
            plain_tables: self.view.is_some(),
            width: output::width(),
        }
    }
}

/// Flags of the old tools that ask for what gable does anyway, or for what it does not do.
#[derive(Args)]
pub struct OldFlags {
    #[arg(short = 'V', long, action = ArgAction::Count, hide = true)]
    verbose: u8,
    #[arg(long, hide = true)]
    experimental: bool,
    #[arg(long, hide = true)]
    membw_analysis: bool,

    #[arg(short, long, hide = true)]
    specs: bool,
    #[arg(short = 'g', hide = true)]
    print_formulas: bool,
    #[arg(long, hide = true)]
    gui: Option<Option<String>>,
    #[arg(long, hide = true)]
    random_port: bool,
    #[arg(long, hide = true)]
    tui: bool,
    #[arg(long, hide = true)]
    list_torch_operators: bool,
    #[arg(long, hide = true)]
    list_triton_operators: bool,
    #[arg(long, num_args = 1.., hide = true)]
    torch_operator: Vec<String>,
    #[arg(long, num_args = 1.., hide = true)]
    triton_operator: Vec<String>,
}

impl OldFlags {
    /// The first flag that gable cannot honour, and what to use in its place.
    pub fn refused(&self) -> Option<(&'static str, &'static str)> {
        const PAGE: &str = "--html FILE writes a page to explore";
        const BY_NAME: &str = "-k PATTERN selects kernels by name";
        let flags = [
            (self.print_formulas, "-g", "--explain ID shows a formula and its inputs"),
            (self.specs, "--specs", "`gable doctor` lists the devices"),
            (self.gui.is_some(), "--gui", PAGE),
            (self.random_port, "--random-port", PAGE),
            (self.tui, "--tui", PAGE),
            (self.list_torch_operators, "--list-torch-operators", BY_NAME),
            (self.list_triton_operators, "--list-triton-operators", BY_NAME),
            (!self.torch_operator.is_empty(), "--torch-operator", BY_NAME),
            (!self.triton_operator.is_empty(), "--triton-operator", BY_NAME),
        ];
        flags.into_iter().find(|(given, ..)| *given).map(|(_, flag, instead)| (flag, instead))
    }
}
