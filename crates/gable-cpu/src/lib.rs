//! Profiles a program on the CPU, with or without hardware counters.
//!
//! The program runs as it is for its times, and then with probes woven into every function, for
//! exact counts and for an estimate of its traffic. One that can run only once has light and heavy
//! probes in turn. [`profile`] does all that, and [`ceilings`]
//! measures the roofs.

mod ceilings;
mod counter;
mod events;
mod intervals;
mod libraries;
mod machine;
mod meanings;
mod places;
mod plan;
mod probes;
mod profiler;
mod rows;
mod run;
mod samples;
mod table;
mod tally;
mod timeline;
mod turns;
mod twins;
mod work;
mod workload;

use gable_collect::launch::{LaunchError, Outcome};
use gable_collect::profile::NoMatch;
use gable_collect::runtime::UnpackError;
use gable_formats::manifest::ManifestError;
use gable_model::ScanError;

pub use ceilings::ceilings;
pub use machine::Machine;
pub use profiler::{Kernels, Settings, Step, passes, profile};
pub use workload::Profile;

/// The name of its catalogue.
pub const ARCH: &str = "x86_64";

/// Why there is no profile.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs)]
pub enum CpuError {
    #[error(
        "counting is not available on this processor, only on x86-64; `gable sample` shows where the time goes"
    )]
    OtherProcessor,
    #[error(
        "counting is not available on this processor, which hides its caches or is too old; in a virtual \
         machine, pass the host's processor through, or use `gable sample`"
    )]
    Undescribed,
    #[error("the program {}, so nothing was profiled", .0.failure().unwrap_or_else(|| "was interrupted".into()))]
    ProgramFailed(Outcome),
    #[error(
        "the program {0} before any kernel could be found; give it more work, or mark its kernels with ROCTx or NVTX ranges"
    )]
    NoKernel(String),
    #[error("the program has no OpenMP regions; leave out --cpu-kernels")]
    NoOpenMp,
    #[error(transparent)]
    NoMatch(#[from] NoMatch),
    #[error(transparent)]
    Launch(#[from] LaunchError),
    #[error(transparent)]
    Unpack(#[from] UnpackError),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error("{0}")]
    Unreadable(ScanError),
    #[error("cannot keep the recording in {}: {}; set TMPDIR to a directory with room", std::env::temp_dir().display(), .0)]
    Scratch(#[from] std::io::Error),
}
