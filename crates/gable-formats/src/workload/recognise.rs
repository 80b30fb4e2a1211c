//! Telling whether a path holds counters, without reading them.

use std::path::{Path, PathBuf};

use super::layout::{self, Files, is_workload};
use super::ranks::rank_directories;
use super::rocprofv3::{self, has_counters};
use crate::manifest;

/// Whether a directory is a workload or has one below it, readable or not.
fn holds_workload(directory: &Path) -> bool {
    is_workload(directory)
        || !rank_directories(directory).is_empty()
        || Files::find(directory).is_ok_and(|files| !files.is_empty())
        || !layout::workloads_below(directory).is_empty()
}

/// Whether a directory with these entries holds runs of one program that are read as one: a workload,
/// whole or not, or several passes of rocprofv3.
pub(crate) fn is_profile(entries: &[PathBuf]) -> bool {
    let is_counted = |pass: &Path| {
        let runs = rocprofv3::runs_below(pass);
        runs.iter().flat_map(|(_, files)| files).any(|file| has_counters(file))
    };
    entries.iter().any(|entry| match entry.file_name().and_then(|name| name.to_str()) {
        Some(manifest::FILE_NAME | manifest::TIMELINE_DIRECTORY) => true,
        Some("sysinfo.csv" | "pmc_perf.csv" | "pmc_perf.csv.gz") => true,
        Some("pass_2" | "pmc_2") => is_counted(entry),
        name => name.is_some_and(|name| name.starts_with(manifest::UNDER_WAY)),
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
    layout::table_stem(path) == Some("pmc_perf") || super::nsight::is_of_nsight(path)
}
