//! The flags of `gable trace`, which are those of `rocprofv3`, and the settings they come to.

use std::ffi::OsString;

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Args, ValueEnum};
use gable_collect::trace::{
    Backend, Domain, Hooks, Period, Regions, Rocprofv3, Selection, Settings,
};
use gable_formats::trace::{AgentNumbering, Format, KernelNames, WriteOptions};
use gable_model::{Colon, KernelPattern, LaunchFilter, Ranges};
use gable_wire::probes::TOTALS_SETTING;
use regex::Regex;

use super::Name;
use super::domains::{DomainFlags, default_domains};
use super::sampling::SamplingFlags;
use super::summary::SummaryFlags;
use crate::usage_error;

#[derive(Args)]
#[command(mut_args(allow_boolean), args_override_self = true)]
pub struct Flags {
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    pub command: Vec<OsString>,

    /// Where to write [default: traces/PROGRAM; as rocprofv3, the current directory]
    #[arg(short = 'd', long, value_name = "DIR")]
    output_directory: Option<PathBuf>,

    /// What each process's files begin with [default: %pid%, or rank%rank% in a job; as rocprofv3, %hostname%/%pid%]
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
    pub raw: bool,

    /// Like --raw, and keep only the totals of instrumented functions and loops
    #[arg(long)]
    #[arg(conflicts_with_all = ["output_format", "output_file", "stats", "SummaryFlags", "KernelFlags"])]
    pub totals: bool,

    /// Replace an earlier trace
    #[arg(long)]
    overwrite: bool,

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
    pub sampling: SamplingFlags,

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
enum FileFormat {
    Csv,
    Json,
    #[value(alias = "db")]
    Rocpd,
    #[value(alias = "perfetto")]
    Pftrace,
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

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum TimeUnit {
    Hour,
    Min,
    #[value(alias = "s")]
    Sec,
    #[value(alias = "ms")]
    Msec,
    #[value(alias = "us")]
    Usec,
    #[value(alias = "ns")]
    Nsec,
}

impl TimeUnit {
    pub fn duration(self) -> Duration {
        match self {
            Self::Hour => Duration::from_hours(1),
            Self::Min => Duration::from_mins(1),
            Self::Sec => Duration::from_secs(1),
            Self::Msec => Duration::from_millis(1),
            Self::Usec => Duration::from_micros(1),
            Self::Nsec => Duration::from_nanos(1),
        }
    }
}

pub fn parse_ranges(text: &str) -> Result<Ranges, String> {
    let ranges = Ranges::parse(text, Colon::IncludesEnd);
    ranges.ok_or_else(|| "write numbers and rising ranges, such as 1,5-8".to_owned())
}

fn parse_runs(text: &str) -> Result<Ranges, String> {
    let runs = parse_ranges(text)?;
    if runs.0.contains(&(0..=0)) { Err("runs count from 1".to_owned()) } else { Ok(runs) }
}

/// Lets a switch take a value, as rocprofv3's do: `--hsa-trace=no`.
pub fn allow_boolean(flag: Arg) -> Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    let flag = flag.action(ArgAction::Set).value_parser(BoolishValueParser::new()).num_args(0..=1);
    let flag = flag.value_name("BOOL").default_value("false").default_missing_value("true");
    flag.hide_default_value(true).hide_possible_values(true)
}

impl Flags {
    /// The flags that these words stand for after `gable trace`.
    pub fn from_words(words: impl Iterator<Item = OsString>) -> Result<Self, clap::Error> {
        let command = Self::augment_args(clap::Command::new("gable").no_binary_name(true));
        clap::FromArgMatches::from_arg_matches(&command.try_get_matches_from(words)?)
    }

    /// Whether a process of this rank is to be traced.
    pub fn traces_rank(&self, rank: u32) -> bool {
        let listed = |ranks: &Ranges| ranks.0.iter().any(|range| range.contains(&rank.into()));
        self.profile_mpi_ranks.as_ref().is_none_or(listed)
    }

    /// Whether no lower rank is traced.
    pub fn is_first_traced(&self, rank: u32) -> bool {
        !(0..rank).any(|lower| self.traces_rank(lower))
    }

    pub(super) fn settings(&self, name: Name, has_probes: bool) -> anyhow::Result<Settings> {
        let old_default =
            |variable, default: &str| std::env::var_os(variable).unwrap_or(default.into()).into();
        let in_job = gable_wire::job::rank_among_peers().is_some();
        let (directory, prefix) = match name {
            Name::Gable if in_job => ("traces/%tag%".into(), "rank%rank%".into()),
            Name::Gable => ("traces/%tag%".into(), "%pid%".into()),
            Name::Rocprofv3 => (
                old_default("ROCPROF_OUTPUT_PATH", "."),
                old_default("ROCPROF_OUTPUT_FILE_NAME", "%hostname%/%pid%"),
            ),
        };
        let backend = self.backend()?;
        // Beside ROCm's tool, gable's runtime is loaded only where the CPU's side is wanted.
        let is_named = !self.domains.named().is_disjoint(&Domain::HOST.into());
        let with_host = matches!(backend, Backend::Builtin)
            || self.sampling.is_on()
            || has_probes
            || (name == Name::Gable && (in_job || is_named));
        let selection = self.selection(&backend, with_host)?;
        let mut hooks =
            if with_host { Hooks::for_domains(&selection.domains) } else { Hooks::default() };
        hooks.more.extend(self.totals.then(|| (TOTALS_SETTING, String::new())));
        Ok(Settings {
            hooks,
            selection,
            backend,
            directory: self.output_directory.clone().unwrap_or(directory),
            prefix: self.output_file.clone().unwrap_or(prefix),
            exclusive: name == Name::Gable,
            files: self.files(),
            regions: match (self.selected_regions, self.selected_regions_ref_count) {
                (_, true) => Regions::SelectedAndCounted,
                (true, _) => Regions::Selected,
                _ => Regions::All,
            },
            periods: self.periods()?,
            rename_kernels: self.kernel_rename,
            preload: self.preload.clone(),
            sampling: self.sampling.settings(),
        })
    }

    fn backend(&self) -> anyhow::Result<Backend> {
        match (self.backend, self.rocm_root.as_deref()) {
            (Some(BackendName::Builtin), None) => Ok(Backend::Builtin),
            (Some(BackendName::Builtin), Some(_)) => Err(usage_error("--rocm-root is of no use with --backend builtin")),
            (None, None) => Ok(Rocprofv3::for_this_machine().map_or(Backend::Builtin, Backend::Rocprofv3)),
            (_, root) => Rocprofv3::find(root).map(Backend::Rocprofv3).ok_or_else(|| {
                anyhow::anyhow!("ROCm's rocprofv3 was not found; name the directory that holds bin/rocprofv3 with --rocm-root")
            }),
        }
    }

    fn selection(&self, backend: &Backend, with_host: bool) -> anyhow::Result<Selection> {
        let on_rocm = matches!(backend, Backend::Rocprofv3(_));
        let required = self.domains.named();
        if let Some(domain) = required.iter().find(|domain| !on_rocm && !domain.is_builtin()) {
            return Err(usage_error(format!(
                "--{} needs an AMD GPU and ROCm's own rocprofv3",
                domain.flag()
            )));
        }
        let mut domains = self.domains.chosen(&default_domains(on_rocm, with_host));
        domains.retain(|domain| on_rocm || domain.is_builtin());
        let kernels = &self.kernels;
        Ok(Selection {
            domains,
            required,
            every_call: !self
                .domains
                .chosen(&[])
                .is_disjoint(&[Domain::Runtime, Domain::Driver].into()),
            kernels: LaunchFilter {
                kernels: Vec::from_iter(
                    kernels.kernel_include_regex.clone().map(KernelPattern::regex),
                ),
                excluded: Vec::from_iter(
                    kernels.kernel_exclude_regex.clone().map(KernelPattern::regex),
                ),
                iterations: kernels.kernel_iteration_range.iter().cloned().collect(),
                ..LaunchFilter::default()
            },
            names: match (kernels.mangled_kernels, kernels.truncate_kernels) {
                (_, true) => Some(KernelNames::Truncated),
                (true, _) => Some(KernelNames::Mangled),
                _ => None,
            },
        })
    }

    fn files(&self) -> WriteOptions {
        let formats = self.output_format.iter().map(|format| match format {
            FileFormat::Csv => Format::Csv,
            FileFormat::Json => Format::Json,
            FileFormat::Rocpd => Format::Rocpd,
            FileFormat::Pftrace => Format::Perfetto,
        });
        WriteOptions {
            formats: formats.collect(),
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
