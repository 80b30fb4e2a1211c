//! `gable convert` on counter workloads, which become Parquet tables.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use gable_formats::manifest::RankNote;
use gable_formats::trace::{Written, workload_paths, write_workload};
use gable_formats::workload::{
    self, OpenOptions, RankDirectory, WarningSum, is_workload, rank_directories,
};
use gable_model::job::{gaps, listed};
use gable_model::{Warning, WarningKind};
use rayon::prelude::*;

use crate::{output, progress, usage_error};

/// One workload to convert.
pub struct Part {
    path: PathBuf,
    rank: Option<u32>,
    /// That of its job, if the whole job was named.
    job_size: Option<u32>,
}

/// The workloads at `paths`, each a job's directory or one workload; `None` if any is neither.
pub fn find(paths: &[PathBuf]) -> Option<Vec<Part>> {
    let at = |path: &PathBuf| {
        if is_workload(path) {
            let noted =
                RankNote::read(path).ok().flatten().map(|note| note.job.map(|job| job.rank));
            // rocprof-compute's ranks are known by their names.
            let named = || path.file_name()?.to_str()?.parse().ok();
            return Some(vec![Part {
                path: path.clone(),
                rank: noted.unwrap_or_else(named),
                job_size: None,
            }]);
        }
        let part = |RankDirectory { path, record }| Part {
            path,
            rank: Some(record.rank),
            job_size: Some(record.size.unwrap_or(record.rank.saturating_add(1))),
        };
        Some(Vec::from_iter(rank_directories(path).into_iter().map(part)))
            .filter(|parts| !parts.is_empty())
    };
    Some(paths.iter().map(at).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}

/// Writes the tables beside `prefix`, whose name is for a workload that is no rank. A rank of a job
/// that cannot be read becomes a warning.
pub fn convert(mut parts: Vec<Part>, prefix: &Path, overwrite: bool) -> anyhow::Result<Written> {
    let prefix_of = |part: &Part| {
        part.rank.map_or(prefix.to_owned(), |rank| prefix.with_file_name(format!("rank{rank}")))
    };
    let mut taken = HashSet::new();
    for part in &parts {
        if !taken.insert(prefix_of(part)) {
            let message = format!(
                "the tables of {} would replace those of another; convert it with another -d or -o",
                part.path.display()
            );
            return Err(usage_error(message));
        } else if let Some(file) =
            workload_paths(&prefix_of(part)).iter().find(|file| file.exists() && !overwrite)
        {
            return Err(output::already_exists(file));
        }
    }
    parts.sort_by_key(|part| part.rank);
    let write = |part: &Part| {
        let workload = workload::open(&part.path, &OpenOptions::default())?;
        let written = write_workload(&*workload.source, part.rank, &prefix_of(part));
        Ok(written.map(|written| (written.files, [workload.warnings, written.warnings].concat())))
    };
    let results: Vec<Result<_, workload::Error>> =
        progress::shown("Converting", None, || parts.par_iter().map(write).collect());

    let mut all = Written::default();
    let mut warnings = WarningSum::default();
    for (part, result) in parts.iter().zip(results) {
        let (files, found) = match result {
            Ok(written) => written.map_err(|error| anyhow!(error))?,
            Err(error) if part.job_size.is_none() => return Err(error.into()),
            Err(error) => {
                (Vec::new(), vec![Warning::new(WarningKind::DamagedInput, error.to_string())])
            }
        };
        all.files.extend(files);
        warnings.add(part.rank.unwrap_or(0), found);
    }
    all.warnings = warnings.finish(parts.len());
    ensure!(!all.files.is_empty(), "no rank has a workload: {}", all.warnings[0]);
    if let Some(size) = parts.iter().filter_map(|part| part.job_size).max() {
        let missing = gaps(&Vec::from_iter(parts.iter().filter_map(|part| part.rank)), size);
        let message = format!("there is no workload of {} of the job's {size}", listed(&missing));
        all.warnings
            .extend((!missing.is_empty()).then(|| Warning::new(WarningKind::MissingData, message)));
    }
    Ok(all)
}
