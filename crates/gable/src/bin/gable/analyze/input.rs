//! The flags that say how a recording is read and which of it counts, for `analyze` and `compare`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use gable::analysis::{
    Aggregate, Catalogue, Filter, KernelChoice, NormalUnit, Settings, Tables, load_catalogue,
};
use gable::{OpenOptions, Ranges, Recording};

use super::repeats::{self, Repeats};
use crate::output;
use crate::values::{Join, dispatch_range, parse_ranges};

#[derive(Args, Clone)]
pub struct InputFlags {
    #[command(flatten)]
    pub repeats: Repeats,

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

    /// Take a dispatch's time as rocprof-compute does, and keep its values that are known to be wrong
    #[arg(long, help_heading = "Computation")]
    upstream_times: bool,

    #[arg(skip)]
    pub upstream_values: bool,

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

fn correction(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once(':').ok_or("expected NAME:VALUE, such as max_sclk:2100")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

impl InputFlags {
    pub fn options(&self) -> OpenOptions {
        OpenOptions {
            ranks: self.ranks.clone().unwrap_or_default(),
            upstream_times: self.upstream_times,
            upstream_values: self.upstream_values,
            join: self.join_type.into(),
            spec_corrections: self.specs_correction.clone(),
            config_dir: self.config_dir.clone(),
            ..OpenOptions::default()
        }
    }

    pub fn open(&self, path: &Path) -> anyhow::Result<Recording> {
        Recording::open_with(&[path], &self.options(), &output::progress())
    }

    pub fn catalogue(&self, arch: &str) -> anyhow::Result<Catalogue> {
        load_catalogue(arch, self.config_dir.as_deref())
    }

    /// The flags as they apply to one of several runs.
    pub fn of_run(&self, run: usize, runs: usize) -> anyhow::Result<Self> {
        let Repeats { kernels, dispatches, gpus } = &self.repeats;
        Ok(Self {
            kernels: repeats::of_run("-k", &self.kernels, kernels, run, runs)?.into(),
            dispatches: repeats::of_run("-d", &self.dispatches, dispatches, run, runs)?.into(),
            gpus: repeats::of_run("--gpu-id", &self.gpus, gpus, run, runs)?.into(),
            ..self.clone()
        })
    }

    /// `tables` are those to compute when no `-b` names any.
    pub fn settings(&self, tables: Tables) -> Settings {
        Settings {
            filter: Filter {
                kernels: self.kernels.iter().map(|text| KernelChoice::parse(text)).collect(),
                dispatches: self.dispatches.iter().cloned().collect(),
                gpus: self.gpus.clone(),
            },
            blocks: self.blocks.clone(),
            tables,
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
            disassembled: 0,
        }
    }
}
