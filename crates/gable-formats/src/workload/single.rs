//! Opening the workload of one run, whichever tool wrote it.

use std::path::Path;

use gable_model::Workload;

use super::description::{describe, optional};
use super::error::Error;
use super::layout::{self, Files};
use super::options::OpenOptions;
use super::pc_sampling::{SampledDispatches, pc_sample_file, unread_samples};
use super::rocprofv3::{self, has_counters};
use super::{config, native, nsight, passes};
use crate::manifest::Manifest;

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

/// A workload that was recorded for its PC samples alone.
fn open_samples(directory: &Path, file: &Path, options: &OpenOptions) -> Result<Workload, Error> {
    let source = SampledDispatches::read(file)?;
    let source = source.ok_or_else(|| Error::EmptyRun(directory.to_owned()))?;
    let unknown_machine = (Vec::new(), &*directory.join("sysinfo.csv"));
    let warnings = Vec::from_iter(unread_samples(directory));
    let workload = describe(source, warnings, directory, unknown_machine, options)?;
    Ok(Workload { recorded_blocks: vec!["pc_sampling".to_owned()], ..workload })
}

/// One counter file, described by the files beside it.
fn open_file(path: &Path, options: &OpenOptions) -> Result<Workload, Error> {
    if nsight::is_of_nsight(path) {
        return nsight::open(path);
    }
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
    let (source, found) = passes::open(directory, files, config.multiplexing, options)?;
    warnings.extend(found.into_iter().chain(unread_samples(directory)));

    let unknown_machine = (Vec::new(), &*directory.join("sysinfo.csv"));
    let workload = describe(source, warnings, directory, unknown_machine, options)?;
    Ok(Workload { recorded_blocks: config.blocks, ..workload })
}
