//! The flags that say how a workload is read and which of it counts, for `analyze` and `compare`.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Args, ValueEnum};
use gable_formats::workload::{self, JoinType, OpenOptions};
use gable_metrics::analysis::{self, Analysis, Filter, KernelChoice, Settings};
use gable_metrics::{Aggregate, Blocks, Catalogue, NormalUnit};
use gable_model::{Colon, Ranges, Workload};

use super::panels;
use crate::progress;
use crate::trace::parse_ranges;

#[derive(Args, Clone, Default)]
pub struct InputFlags {
    #[command(flatten)]
    pub repeats: crate::compare::repeats::Repeats,

    /// Kernels, by number (0 has the most time) or by text or a regular expression in their name
    #[arg(short, long = "kernel", value_name = "NUMBER|PATTERN", num_args = 1.., help_heading = "Selection")]
    pub kernels: Vec<String>,

    /// Dispatches: ids, FIRST:END (without END), or '> N' for all above N
    #[arg(short, long = "dispatch", value_name = "ID", num_args = 1.., value_parser = dispatch_range, help_heading = "Selection")]
    pub dispatches: Vec<Ranges>,

    /// GPUs, by id
    #[arg(long = "gpu-id", value_name = "ID", num_args = 1.., value_delimiter = ',', help_heading = "Selection")]
    pub gpus: Vec<u64>,

    /// The ranks of a job, such as 0-3,8
    #[arg(long, value_name = "RANKS", value_parser = parse_ranges, help_heading = "Selection")]
    pub ranks: Option<Ranges>,

    /// Panels (17), tables (17.2), metrics (17.2.3) or aliases (sol) to show as tables
    #[arg(short, long = "block", alias = "metric", value_name = "ID|ALIAS", num_args = 1.., value_delimiter = ',', help_heading = "Selection")]
    pub blocks: Vec<String>,

    /// What counts are divided by [default: per_kernel]
    #[arg(short, long, value_name = "UNIT", help_heading = "Computation")]
    pub normal_unit: Option<Normalisation>,

    /// How a ratio is taken over dispatches
    #[arg(long, value_enum, default_value_t, value_name = "HOW", help_heading = "Computation")]
    aggregate: Averaging,

    /// Take a dispatch's time as rocprof-compute does, not as the median over its passes
    #[arg(long, help_heading = "Computation")]
    upstream_times: bool,

    /// What must match, besides their order, for launches in two passes to be one dispatch
    #[arg(long, value_enum, default_value_t, value_name = "KEY", help_heading = "Computation")]
    join_type: Join,

    /// Replace specifications of the device
    #[arg(long, value_name = "NAME:VALUE,...", value_delimiter = ',', value_parser = correction, help_heading = "Computation")]
    specs_correction: Vec<(String, String)>,

    /// A directory of your own panels and rules: .gable files, or rocprof-compute's YAML
    #[arg(long, value_name = "DIR", help_heading = "Computation")]
    config_dir: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Normalisation {
    #[value(name = "per_kernel")]
    Kernel,
    #[value(name = "per_wave")]
    Wave,
    #[value(name = "per_cycle")]
    Cycle,
    #[value(name = "per_second")]
    Second,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Averaging {
    /// The ratio of the totals
    #[default]
    Totals,
    /// The mean of each dispatch's ratio, as before rocprof-compute 3.7
    Mean,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Join {
    /// The kernel's name and grid size
    #[default]
    Grid,
    /// The kernel's name
    Kernel,
}

impl From<Join> for JoinType {
    fn from(join: Join) -> Self {
        match join {
            Join::Grid => Self::Grid,
            Join::Kernel => Self::Kernel,
        }
    }
}

pub fn dispatch_range(text: &str) -> Result<Ranges, String> {
    let range = Ranges::parse(text, Colon::ExcludesEnd);
    range.ok_or_else(|| "expected an id such as 3, a range such as 2:5, or '> 3'".to_owned())
}

fn correction(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once(':').ok_or("expected NAME:VALUE, such as max_sclk:2100")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

/// A workload with the catalogue for its device.
pub struct Opened {
    pub path: PathBuf,
    pub workload: Workload,
    pub catalogue: Catalogue,
}

impl InputFlags {
    pub fn open(&self, path: &Path) -> anyhow::Result<Opened> {
        let options = OpenOptions {
            upstream_times: self.upstream_times,
            join: self.join_type.into(),
            spec_corrections: self.specs_correction.clone(),
            ranks: self.ranks.clone().map(|ranks| ranks.0).unwrap_or_default(),
        };
        let opened =
            progress::shown("Opening the workload", None, || workload::open(path, &options));
        let workload = opened.map_err(|error| match error {
            workload::Error::SpecCorrection(_) | workload::Error::Ranks(_) => {
                crate::usage_error(error)
            }
            _ => error.into(),
        })?;
        let catalogue = self
            .catalogue(&workload.device.arch)
            .with_context(|| format!("cannot analyze {}", path.display()))?;
        Ok(Opened { path: path.to_owned(), workload, catalogue })
    }

    pub fn catalogue(&self, arch: &str) -> anyhow::Result<Catalogue> {
        match &self.config_dir {
            Some(directory) => panels::load(directory, arch),
            None => Ok(Catalogue::built_in(arch)?),
        }
    }

    /// `unasked` are the metrics to compute when no `-b` names any.
    pub fn settings(&self, catalogue: &Catalogue, unasked: Blocks) -> anyhow::Result<Settings> {
        let kernels = self.kernels.iter().map(|text| KernelChoice::parse(text)).collect();
        Ok(Settings {
            filter: Filter {
                kernels,
                dispatches: self.dispatches.iter().cloned().collect(),
                gpus: self.gpus.clone(),
            },
            blocks: if self.blocks.is_empty() {
                unasked
            } else {
                Blocks::parse(catalogue, &self.blocks)?
            },
            normal_unit: match self.normal_unit {
                Some(Normalisation::Kernel) | None => NormalUnit::PerKernel,
                Some(Normalisation::Wave) => NormalUnit::PerWave,
                Some(Normalisation::Cycle) => NormalUnit::PerCycle,
                Some(Normalisation::Second) => NormalUnit::PerSecond,
            },
            aggregate: match self.aggregate {
                Averaging::Totals => Aggregate::Totals,
                Averaging::Mean => Aggregate::Mean,
            },
            per_kernel: false,
        })
    }
}

impl Opened {
    pub fn analyze(&self, settings: &Settings) -> anyhow::Result<Analysis> {
        let source = &self.workload.source;
        let work = || analysis::analyze(&self.workload, &self.catalogue, settings);
        let mut analysis = progress::shown("Analyzing", Some(&|| source.progress()), work)
            .with_context(|| format!("cannot analyze {}", self.path.display()))?;
        let of_job =
            analysis.job.iter().flat_map(|job| gable_report::job::warnings(job, "workload"));
        analysis.warnings.splice(..0, of_job);
        Ok(analysis)
    }
}
