//! Counter recordings: the directories of Omniperf and rocprof-compute, and rocprofv3's files.
//!
//! Opening one reads every file once, to learn which dispatches each pass saw and where their
//! counters lie (`wide`, `long`), and joins the passes (`passes`). A scan then fetches only the
//! counters that it wants (`source`).

mod agent;
mod chips;
mod columns;
mod config;
mod dead_pass;
mod description;
mod error;
mod findings;
mod index;
mod job;
mod join;
mod launch;
mod layout;
mod lock;
mod long;
mod multiplex;
mod native;
mod nsight;
mod options;
mod passes;
mod pc_sampling;
mod pooled;
mod ranks;
mod recognise;
mod rocpd;
mod rocprofv3;
mod roofline;
mod sighted;
mod single;
mod source;
mod specs;
mod sysinfo;
#[cfg(test)]
mod tests;
mod times;
mod warning_sum;
mod wide;

use std::path::Path;

use gable_model::Workload;

pub use config::recorded_options;
pub use error::Error;
pub use join::pair_by_occurrence;
pub use layout::is_workload;
pub(crate) use native::{check_timeline, lost_timeline, open_undescribed};
pub use options::{JoinType, OpenOptions};
pub(crate) use pc_sampling::{REASON_PREFIX, pc_sample_file, pc_sample_files, read_samples};
pub use ranks::{RankDirectory, rank_directories};
pub(crate) use recognise::{holds_counters, is_profile, is_table};
pub(crate) use single::open_one;
pub use specs::describe_amd_gpu;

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
