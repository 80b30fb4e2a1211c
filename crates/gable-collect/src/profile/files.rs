//! Which files of a directory belong to its profile.

use gable_formats::manifest::TIMELINE_DIRECTORY;

/// The directory in a workload that holds what `--resume` needs, until the last pass is done.
pub const UNFINISHED: &str = "unfinished";

/// What rocprof-compute calls the PC samples of a process, after its id.
pub(crate) const PC_SAMPLES: &str = "ps_file_results.json";

/// Whether an entry of this name belongs to the workload in its directory, whichever tool and
/// device made that. Left beside a new workload, it would be taken for part of it.
pub fn is_workload_file(name: &str) -> bool {
    const NAMES: [&str; 5] = [
        "gable.json",
        gable_formats::code::FILE_NAME,
        "profiling_config.yaml",
        UNFINISHED,
        TIMELINE_DIRECTORY,
    ];
    const TABLES: [&str; 4] = ["pmc_perf", "roofline", "sysinfo", "timestamps"];
    let is_table = |stem: &str| {
        TABLES.contains(&stem)
            || stem.strip_prefix("pmc_perf_").is_some_and(|pass| pass.parse::<u32>().is_ok())
            || stem.starts_with("results_pmc_perf")
            || stem.starts_with("SQ") && stem.contains("LEVEL")
    };
    let is_plot = |stem: &str| stem.starts_with("empirRoof_gpu-") || stem == "kernelName_legend";
    NAMES.contains(&name)
        || name.ends_with(PC_SAMPLES)
        || name.trim_end_matches(".gz").strip_suffix(".csv").is_some_and(is_table)
        || name.strip_suffix(".pdf").is_some_and(is_plot)
}
