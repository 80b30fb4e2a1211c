//! The flags of `gable trace` and `gable sample`, and the settings they come to.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::{Args, ValueEnum};
use gable::convert::{AgentNumbering, Format, WriteOptions};
use gable::timeline::KernelNames;
use gable::trace::{Backend, Output, Period, Regions, Rocprofv3, Settings};
use gable::{KernelPattern, LaunchFilter, Ranges};
use regex::Regex;

use super::domains::DomainFlags;
use super::sampling::SamplingFlags;
use super::summary::SummaryFlags;
use crate::errors::usage_error;
use crate::output;
use crate::values::{TimeUnit, allow_boolean, parse_duration, parse_ranges};

#[derive(Args)]
#[command(mut_args(allow_boolean), args_override_self = true)]
pub struct Flags {
    /// The program and its arguments
    #[arg(last = true, required_unless_present = "pid", value_name = "PROGRAM")]
    pub command: Vec<OsString>,

    /// Record this running process and its descendants, and leave them running
    #[arg(long, value_name = "PID")]
    #[arg(conflicts_with_all = ["command", "paused", "collection_period", "preload"])]
    pub pid: Option<u32>,

    /// With --pid, how long to record, such as 10s or 2m [default: until Ctrl-C]
    #[arg(long, value_name = "TIME", requires = "pid", conflicts_with = "command")]
    #[arg(value_parser = parse_duration)]
    pub duration: Option<Duration>,

    /// With --pid, load nothing into a process that uses CUDA or PyTorch, as `sample` never does
    #[arg(long, requires = "pid", conflicts_with = "command")]
    pub no_inject: bool,

    /// Start the program, and record it only while another gable is attached with --pid
    #[arg(long, conflicts_with = "collection_period")]
    paused: bool,

    /// Where to write [default: traces/PROGRAM]
    #[arg(short = 'd', long, value_name = "DIR")]
    output_directory: Option<PathBuf>,

    /// What each process's files begin with [default: %pid%, or rank%rank% in a job]
    #[arg(short = 'o', long, value_name = "PREFIX")]
    output_file: Option<PathBuf>,

    /// The files to write
    #[arg(short = 'f', long, visible_alias = "format", value_name = "FORMAT")]
    #[arg(num_args = 1.., value_delimiter = ',')]
    #[arg(default_value = "rocpd", ignore_case = true)]
    output_format: Vec<FileFormat>,

    /// Also write statistics, as CSV
    #[arg(long)]
    stats: bool,

    /// Keep the recording as it is, for `gable report` and `gable convert`, and write nothing else
    #[arg(long)]
    #[arg(conflicts_with_all = ["output_format", "output_file", "stats", "SummaryFlags", "KernelFlags"])]
    raw: bool,

    /// Like --raw, and keep only the totals of instrumented functions and loops
    #[arg(long)]
    #[arg(conflicts_with_all = ["output_format", "output_file", "stats", "SummaryFlags", "KernelFlags"])]
    totals: bool,

    /// Also write the recording as one page, which needs no network
    #[arg(long, value_name = "FILE", conflicts_with = "paused")]
    pub html: Option<PathBuf>,

    /// Replace an earlier trace
    #[arg(long)]
    pub overwrite: bool,

    /// Print only warnings, and not what was written
    #[arg(short, long)]
    pub quiet: bool,

    /// Record only between the program's calls to resume and to pause
    #[arg(long)]
    selected_regions: bool,

    /// Like --selected-regions, but only the outermost resume and pause count
    #[arg(long)]
    selected_regions_ref_count: bool,

    /// Wait, then record, a number of times (0 for ever); periods follow one another
    #[arg(short = 'P', long, value_name = "DELAY:LENGTH:REPEAT", num_args = 1..)]
    collection_period: Vec<String>,

    /// The unit of those times
    #[arg(long, value_name = "UNIT", default_value = "sec", ignore_case = true)]
    collection_period_unit: TimeUnit,

    /// Trace only these ranks, such as 0-3,8; the others just run
    #[arg(long, value_name = "RANKS", value_parser = parse_ranges)]
    profile_mpi_ranks: Option<Ranges>,

    /// Name each kernel after the pushed range around its launch
    #[arg(long)]
    kernel_rename: bool,

    /// How CSV files number the processors
    #[arg(short = 'A', long, value_name = "INDEX", default_value = "relative")]
    agent_index: AgentIndex,

    /// In Perfetto, a track for each hardware queue, not for each stream
    #[arg(long)]
    group_by_queue: bool,

    /// Who records [default: rocprofv3 on AMD GPUs, else builtin]
    #[arg(long)]
    backend: Option<BackendName>,

    /// The ROCm installation whose rocprofv3 records
    #[arg(long, value_name = "DIR")]
    rocm_root: Option<PathBuf>,

    /// More libraries to preload into the program
    #[arg(long, value_name = "LIBRARY", num_args = 1..)]
    preload: Vec<PathBuf>,

    #[command(flatten)]
    domains: DomainFlags,

    #[command(flatten, next_help_heading = "Sampling")]
    sampling: SamplingFlags,

    #[command(flatten, next_help_heading = "Kernels")]
    kernels: KernelFlags,

    #[command(flatten, next_help_heading = "Summary")]
    pub summary: SummaryFlags,
}

#[derive(Args)]
struct KernelFlags {
    /// Keep only kernels whose name holds a match
    #[arg(long, value_name = "REGEX")]
    kernel_include_regex: Option<Regex>,

    /// Leave out kernels whose name holds a match
    #[arg(long, value_name = "REGEX")]
    kernel_exclude_regex: Option<Regex>,

    /// Keep only these runs of each kernel, counted from 1, such as 1,5-8
    #[arg(long, value_name = "RUNS", num_args = 1.., value_parser = parse_runs)]
    kernel_iteration_range: Vec<Ranges>,

    /// Show names as they are in the binary
    #[arg(short = 'M', long)]
    mangled_kernels: bool,

    /// Show only the function's own name
    #[arg(short = 'T', long)]
    truncate_kernels: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum FileFormat {
    Csv,
    Json,
    #[value(alias = "db")]
    Rocpd,
    #[value(alias = "perfetto")]
    Pftrace,
    Otf2,
}

#[derive(Clone, Copy, ValueEnum)]
enum AgentIndex {
    Absolute,
    Relative,
    TypeRelative,
}

#[derive(Clone, Copy, ValueEnum)]
enum BackendName {
    Builtin,
    Rocprofv3,
}

fn parse_runs(text: &str) -> Result<Ranges, String> {
    let runs = parse_ranges(text)?;
    if runs.0.contains(&(0..=0)) { Err("runs count from 1".to_owned()) } else { Ok(runs) }
}

impl From<FileFormat> for Format {
    fn from(flag: FileFormat) -> Self {
        match flag {
            FileFormat::Csv => Self::Csv,
            FileFormat::Json => Self::Json,
            FileFormat::Rocpd => Self::Rocpd,
            FileFormat::Pftrace => Self::Perfetto,
            FileFormat::Otf2 => Self::Otf2,
        }
    }
}

/// What `--raw` and `--totals` choose.
pub fn output_of(raw: bool, totals: bool) -> Output {
    match (raw, totals) {
        (_, true) => Output::Totals,
        (true, _) => Output::Raw,
        _ => Output::Files,
    }
}

impl Flags {
    pub fn settings(&self) -> anyhow::Result<Settings> {
        let kernels = &self.kernels;
        let pattern =
            |regex: &Option<Regex>| Vec::from_iter(regex.clone().map(KernelPattern::regex));
        Ok(Settings {
            directory: self.output_directory.clone(),
            prefix: self.output_file.clone(),
            output: output_of(self.raw, self.totals),
            files: self.files(),
            summary: self.summary.is_on(),
            backend: self.backend()?,
            domains: self.domains.settings(),
            kernels: LaunchFilter {
                kernels: pattern(&kernels.kernel_include_regex),
                excluded: pattern(&kernels.kernel_exclude_regex),
                iterations: kernels.kernel_iteration_range.iter().cloned().collect(),
                ..LaunchFilter::default()
            },
            kernel_names: match (kernels.mangled_kernels, kernels.truncate_kernels) {
                (_, true) => Some(KernelNames::Truncated),
                (true, _) => Some(KernelNames::Mangled),
                _ => None,
            },
            rename_kernels: self.kernel_rename,
            regions: match (self.selected_regions, self.selected_regions_ref_count) {
                (_, true) => Regions::SelectedAndCounted,
                (true, _) => Regions::Selected,
                _ => Regions::All,
            },
            periods: self.periods()?,
            paused: self.paused,
            ranks: self.profile_mpi_ranks.clone().unwrap_or_default(),
            preload: self.preload.clone(),
            sampling: self.sampling.settings(),
            ..Settings::default()
        })
    }

    fn backend(&self) -> anyhow::Result<Option<Backend>> {
        match (self.backend, self.rocm_root.as_deref()) {
            (None, None) => Ok(None),
            (Some(BackendName::Builtin), None) => {
                if Rocprofv3::has_gpu() {
                    output::warn_that(
                        "work on this machine's AMD GPU is not traced; that needs --backend rocprofv3",
                    );
                }
                Ok(Some(Backend::Builtin))
            }
            (Some(BackendName::Builtin), Some(_)) => {
                Err(usage_error("--rocm-root is of no use with --backend builtin"))
            }
            (_, root) => {
                let missing = "ROCm's rocprofv3 was not found; name the directory that holds bin/rocprofv3 with --rocm-root";
                Ok(Some(Backend::Rocprofv3(Rocprofv3::find(root).context(missing)?)))
            }
        }
    }

    fn files(&self) -> WriteOptions {
        WriteOptions {
            formats: self.output_format.iter().map(|&format| format.into()).collect(),
            statistics: self.stats,
            agent_numbering: match self.agent_index {
                AgentIndex::Absolute => AgentNumbering::Absolute,
                AgentIndex::Relative => AgentNumbering::Relative,
                AgentIndex::TypeRelative => AgentNumbering::TypeRelative,
            },
            group_by_queue: self.group_by_queue,
            overwrite: self.overwrite,
            ..WriteOptions::default()
        }
    }

    fn periods(&self) -> anyhow::Result<Vec<Period>> {
        let parse = |text: &String| {
            Period::parse(text, self.collection_period_unit.duration()).ok_or_else(|| {
                usage_error(format!("--collection-period {text:?} is not DELAY:LENGTH:REPEAT with a length above 0, such as 5:1:3"))
            })
        };
        self.collection_period.iter().map(parse).collect()
    }
}
