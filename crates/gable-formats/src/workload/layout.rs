//! Which files of a directory are a workload's input.

use std::path::{Path, PathBuf};

use super::Error;
use crate::manifest;

/// How deep and how wide to look below a directory that is not itself a workload.
const SEARCH_DEPTH: usize = 3;
const SEARCH_DIRECTORIES: usize = 2_000;

/// The counter files of an Omniperf or rocprof-compute directory. Lists are in order of name.
#[derive(Debug, Default)]
pub(super) struct Files {
    /// All passes in one file.
    pub merged: Option<PathBuf>,
    pub passes: Vec<PathBuf>,
    /// Passes named after the level counter that they accumulate.
    pub levels: Vec<PathBuf>,
    /// A pass without counters.
    pub timestamps: Option<PathBuf>,
}

impl Files {
    pub fn find(directory: &Path) -> Result<Self, Error> {
        let mut files = Self::default();
        for path in entries(directory)? {
            let Some(stem) = table_stem(&path) else { continue };
            let number = stem.strip_prefix("pmc_perf_").and_then(|n| n.parse::<u32>().ok());
            match stem {
                _ if is_packed_copy(&path) || stem.ends_with("_trace") => {}
                "pmc_perf" => files.merged = Some(path),
                "timestamps" => files.timestamps = Some(path),
                _ if number.is_some() || stem.starts_with("results_") => files.passes.push(path),
                _ if is_level_counter(stem) => files.levels.push(path),
                _ => {}
            }
        }
        Ok(files)
    }

    pub fn is_empty(&self) -> bool {
        self.merged.is_none() && self.passes.is_empty() && self.levels.is_empty()
    }
}

/// The contents of a directory, in bytewise order of name.
pub(super) fn entries(directory: &Path) -> Result<Vec<PathBuf>, Error> {
    let listed =
        directory.read_dir().and_then(|list| list.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listed.map_err(Error::io(directory))?;
    paths.sort_unstable();
    Ok(paths)
}

/// The name of a `.csv` or `.csv.gz` file without that ending.
pub(super) fn table_stem(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    name.strip_suffix(".gz").unwrap_or(name).strip_suffix(".csv")
}

/// Whether this is `NAME.gz` and `NAME` lies beside it.
pub(super) fn is_packed_copy(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "gz") && path.with_extension("").exists()
}

/// The table `stem` in a directory, packed or not.
pub(super) fn table(directory: &Path, stem: &str) -> Option<PathBuf> {
    let paths = ["csv", "csv.gz"].map(|ending| directory.join(format!("{stem}.{ending}")));
    paths.into_iter().find(|path| path.exists())
}

fn is_level_counter(stem: &str) -> bool {
    let is_name = stem.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    is_name && stem.starts_with("SQ") && stem.contains("LEVEL")
}

/// The running sum that a pass is named after, such as `SQ_LEVEL_WAVES_ACCUM`.
pub(super) fn accumulated_counter(path: &Path) -> Option<String> {
    let stem = table_stem(path)?.trim_start_matches("results_").trim_start_matches("pmc_perf_");
    let level = stem.strip_suffix("_ACCUM").unwrap_or(stem);
    is_level_counter(level).then(|| format!("{level}_ACCUM"))
}

/// A directory and those a few levels below it, nearest first.
pub(super) fn directories_from(root: &Path) -> Vec<PathBuf> {
    let mut found = vec![root.to_owned()];
    let mut level = 0..1;
    for _ in 0..SEARCH_DEPTH {
        for position in level.clone() {
            let below = entries(&found[position]).unwrap_or_default().into_iter();
            let room = SEARCH_DIRECTORIES - found.len();
            found.extend(below.filter(|path| !path.is_symlink() && path.is_dir()).take(room));
        }
        level = level.end..found.len();
    }
    found
}

/// The workloads below a directory that is not one.
pub(super) fn workloads_below(root: &Path) -> Vec<PathBuf> {
    let is_workload = |path: &PathBuf| Files::find(path).is_ok_and(|files| !files.is_empty());
    directories_from(root).into_iter().skip(1).filter(is_workload).collect()
}

/// Says why `directory` cannot be opened, and points at the workloads `below` it.
pub(super) fn not_a_workload(directory: &Path, below: &[PathBuf]) -> Error {
    const LISTED: usize = 3;
    let listed: Vec<_> = below.iter().take(LISTED).map(|path| path.display().to_string()).collect();
    let is_described =
        table(directory, "sysinfo").is_some() || directory.join(manifest::FILE_NAME).exists();
    let advice = match below.len() {
        0 if is_described => return Error::EmptyRun(directory.to_owned()),
        0 => "it has no pmc_perf.csv, results_*.csv, *_counter_collection.csv or database of \
              counters. Give the directory that `profile` wrote; a trace is for `gable report`"
            .to_owned(),
        1 => format!("did you mean {}?", listed[0]),
        count => format!("give one of the {count} below it, such as {}", listed.join(", ")),
    };
    Error::NotAWorkload { path: directory.to_owned(), advice }
}

/// Whether a directory itself has the files by which gable and the old tools describe a workload.
pub fn is_workload(directory: &Path) -> bool {
    directory.join(manifest::FILE_NAME).exists()
        || ["sysinfo", "pmc_perf"].iter().any(|stem| table(directory, stem).is_some())
}
