//! Counter recordings: the directories of Omniperf and rocprof-compute, and rocprofv3's files.
//!
//! Opening one reads every file once, to learn which dispatches each pass saw and where their
//! counters lie (`wide`, `long`), and joins the passes (`recording`). A scan then fetches only the
//! counters that it wants (`source`).

mod chips;
mod columns;
mod config;
mod error;
mod findings;
mod index;
mod job;
mod join;
mod launch;
mod layout;
mod long;
mod multiplex;
mod native;
mod pc_sampling;
mod pooled;
mod ranks;
mod recording;
mod rocpd;
mod rocprofv3;
mod roofline;
mod source;
mod specs;
mod sysinfo;
#[cfg(test)]
mod tests;
mod times;
mod wide;

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use gable_model::{Ceilings, Device, DispatchSource, Warning, WarningKind, Workload};

pub use config::recorded_options;
pub use error::Error;
pub use job::WarningSum;
pub use join::pair_by_occurrence;
use layout::Files;
pub(crate) use native::{check_timeline, lost_timeline, open_undescribed};
use pc_sampling::SampledDispatches;
pub(crate) use pc_sampling::read_samples;
pub use pc_sampling::{PcSamples, pc_sample_file};
pub use ranks::{RankDirectory, rank_directories};
pub use specs::describe_amd_gpu;

use crate::manifest::{self, Manifest};

/// What must be equal, besides their order, for launches in two passes to be one dispatch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum JoinType {
    /// The kernel's name and its grid size.
    #[default]
    Grid,
    /// The kernel's name.
    Kernel,
}

/// How to read a workload.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    /// Takes a dispatch's time as rocprof-compute does, not as the median over its passes.
    pub upstream_times: bool,
    /// How passes are joined.
    pub join: JoinType,
    /// Specifications to replace, as names and values.
    pub spec_corrections: Vec<(String, String)>,
    /// The ranks of a job to take; empty for all.
    pub ranks: Vec<RangeInclusive<u64>>,
}

impl OpenOptions {
    /// Whether [`Self::ranks`] takes what has this rank, or none.
    pub(crate) fn takes_rank(&self, rank: Option<u32>) -> bool {
        let is_listed = |rank: u32| self.ranks.iter().any(|range| range.contains(&rank.into()));
        self.ranks.is_empty() || rank.is_some_and(is_listed)
    }
}

/// Opens a workload directory, the directory of a job's ranks, or a counter file. Nothing is written
/// into it.
pub fn open(path: &Path, options: &OpenOptions) -> Result<Workload, Error> {
    match rank_directories(path) {
        ranks if !ranks.is_empty() => job::open(path, ranks, options),
        _ if options.ranks.is_empty() => open_one(path, options),
        _ => {
            open_one(path, options)?;
            Err(Error::Ranks(format!("{} is one workload, not a job's directory", path.display())))
        }
    }
}

pub(crate) fn open_one(path: &Path, options: &OpenOptions) -> Result<Workload, Error> {
    if !path.metadata().map_err(Error::io(path))?.is_dir() {
        return open_file(path, options);
    }
    let files = Files::find(path)?;
    if !files.is_empty() {
        return open_directory(path, &files, options);
    }
    if let Some(file) = pc_sample_file(path) {
        return open_samples(path, &file, options);
    }
    let mut below = layout::workloads_below(path);
    let runs = rocprofv3::runs_below(path);
    let (mut runs, others): (Vec<_>, Vec<_>) =
        runs.into_iter().partition(|(_, files)| files.iter().any(|file| has_counters(file)));
    // Where there is nothing else, opening the database tells what is wrong with it.
    if below.is_empty() && runs.is_empty() && others.len() == 1 {
        runs = others;
    }
    match &runs[..] {
        [(run, files), others @ ..] if run == path || others.is_empty() && below.is_empty() => {
            rocprofv3::open(run, run, files, options)
        }
        _ => {
            below.extend(runs.into_iter().map(|(run, _)| run));
            below.sort_unstable();
            below.dedup();
            Err(layout::not_a_workload(path, &below))
        }
    }
}

/// Whether a directory itself has the files by which gable and the old tools describe a workload.
pub fn is_workload(directory: &Path) -> bool {
    directory.join(manifest::FILE_NAME).exists()
        || ["sysinfo", "pmc_perf"].iter().any(|stem| layout::table(directory, stem).is_some())
}

/// Whether a directory is a workload or has one below it, readable or not.
pub fn holds_workload(directory: &Path) -> bool {
    is_workload(directory)
        || !rank_directories(directory).is_empty()
        || Files::find(directory).is_ok_and(|files| !files.is_empty())
        || !layout::workloads_below(directory).is_empty()
}

/// Whether a directory with these entries holds runs of one program that are read as one: a workload,
/// whole or not, or several passes of rocprofv3.
pub(crate) fn is_profile(entries: &[PathBuf]) -> bool {
    let has_counters = |pass: &Path| {
        let runs = rocprofv3::runs_below(pass);
        runs.iter().flat_map(|(_, files)| files).any(|file| has_counters(file))
    };
    entries.iter().any(|entry| match entry.file_name().and_then(|name| name.to_str()) {
        Some(manifest::FILE_NAME | manifest::TIMELINE_DIRECTORY) => true,
        Some("sysinfo.csv" | "pmc_perf.csv" | "pmc_perf.csv.gz") => true,
        Some("pass_2" | "pmc_2") => has_counters(entry),
        _ => false,
    })
}

/// Whether a path is meant to hold counters, readable or not.
pub(crate) fn holds_counters(path: &Path) -> bool {
    if !path.is_dir() {
        return is_table(path) || rocprofv3::is_counter_file(path) && has_counters(path);
    }
    let is_counted = |(_, files): &(_, Vec<PathBuf>)| files.iter().any(|file| has_counters(file));
    holds_workload(path) || rocprofv3::runs_below(path).iter().any(is_counted)
}

/// Whether a file is the table of a workload.
pub(crate) fn is_table(path: &Path) -> bool {
    layout::table_stem(path) == Some("pmc_perf")
}

/// `file` is one of rocprofv3's counter files, or a database that may be only a trace.
fn has_counters(file: &Path) -> bool {
    !rocpd::is_database(file) || rocpd::has_counters(file)
}

/// A workload that was recorded for its PC samples alone.
fn open_samples(directory: &Path, file: &Path, options: &OpenOptions) -> Result<Workload, Error> {
    let source = SampledDispatches::read(file)?;
    let source = source.ok_or_else(|| Error::EmptyRun(directory.to_owned()))?;
    let unknown_machine = (Vec::new(), &*directory.join("sysinfo.csv"));
    let workload = describe(source, Vec::new(), directory, unknown_machine, options)?;
    Ok(Workload { recorded_blocks: vec!["pc_sampling".to_owned()], ..workload })
}

/// One counter file, described by the files beside it.
fn open_file(path: &Path, options: &OpenOptions) -> Result<Workload, Error> {
    let directory = path.parent().filter(|parent| *parent != Path::new(""));
    let directory = directory.unwrap_or(Path::new("."));
    if rocprofv3::is_counter_file(path) {
        return rocprofv3::open(path, directory, &[path.to_owned()], options);
    }
    let mut files = Files::find(directory)?;
    if files.merged.as_ref().is_none_or(|merged| merged.file_name() != path.file_name()) {
        files = Files { merged: Some(path.to_owned()), ..Files::default() };
    }
    open_directory(directory, &files, options)
}

fn open_directory(
    directory: &Path,
    files: &Files,
    options: &OpenOptions,
) -> Result<Workload, Error> {
    if let Some(manifest) = Manifest::read(directory)? {
        return native::open(directory, manifest, files, options);
    }
    let mut warnings = Vec::new();
    let config = optional(config::read(directory), "its options are not used", &mut warnings);
    let (source, found) = recording::open(directory, files, config.multiplexing, options)?;
    warnings.extend(found);

    let unknown_machine = (Vec::new(), &*directory.join("sysinfo.csv"));
    let workload = describe(source, warnings, directory, unknown_machine, options)?;
    Ok(Workload { recorded_blocks: config.blocks, ..workload })
}

/// Adds what `directory` says about an AMD machine. Without a `sysinfo.csv`, `otherwise` gives its
/// fields and their origin.
fn describe(
    source: impl DispatchSource + 'static,
    mut warnings: Vec<Warning>,
    directory: &Path,
    otherwise: (Vec<(String, String)>, &Path),
    options: &OpenOptions,
) -> Result<Workload, Error> {
    let machine = match layout::table(directory, "sysinfo") {
        Some(path) => specs::resolve(sysinfo::read(&path)?, &path, options)?,
        None => specs::resolve(otherwise.0, otherwise.1, options)?,
    };
    warnings.extend(machine.warnings);
    warnings.extend(missing_channels(&source, &machine.device));
    Ok(Workload {
        device: machine.device,
        ceilings: ceilings(directory, &mut warnings),
        details: machine.details,
        recorded_blocks: Vec::new(),
        places: Default::default(),
        warnings,
        ranks: None,
        source: Box::new(source),
    })
}

/// The peaks in a directory's `roofline.csv`; none if it is missing or corrupt.
fn ceilings(directory: &Path, warnings: &mut Vec<Warning>) -> Ceilings {
    let Some(path) = layout::table(directory, "roofline") else { return Ceilings::new() };
    optional(roofline::read(&path), "the measured peaks are not used", warnings)
}

/// Turns the failure to read a file that a workload can do without into a warning.
fn optional<T: Default>(read: Result<T, Error>, loss: &str, warnings: &mut Vec<Warning>) -> T {
    read.unwrap_or_else(|error| {
        warnings.push(Warning::new(WarningKind::DamagedInput, format!("{error}; {loss}")));
        T::default()
    })
}

/// Some MI300 recordings have the channel columns of one die, each summed over all dies.
fn missing_channels(source: &impl DispatchSource, device: &Device) -> Option<Warning> {
    let channel = |name: &String| {
        name.strip_prefix("TCC_")?.strip_suffix(']')?.rsplit_once('[')?.1.parse::<u16>().ok()
    };
    let recorded = f64::from(source.columns().iter().filter_map(channel).max()?) + 1.0;
    let channels = *device.specs.get("total_l2_chan")?;
    let message =
        format!("the recording has columns for only {recorded} of {channels} L2 channels");
    (recorded < channels).then(|| Warning::new(WarningKind::MissingData, message))
}
