//! Counters from AMD GPUs, through the `rocprofv3` that ROCm installed: the program runs once for
//! times and once for each pass of counters.

mod filter;
mod hardware;
mod join;
mod machine;
mod multiplex;
mod plan;
mod profile;
mod profiler;
mod run;
mod sysinfo;
mod tables;
mod tool;

use std::io;
use std::path::PathBuf;

pub use hardware::Hardware;
pub use machine::{Gpu, Machine, check_access, hip_ordinal};
pub use profile::Profile;
pub use profiler::Profiler;

use crate::launch::{LaunchError, Outcome};
use crate::output_directory::OutputError;
use crate::profile::{NoMatch, Unsupported};
use crate::runtime::UnpackError;

/// Why nothing could be collected.
#[derive(Debug, thiserror::Error)]
pub enum AmdError {
    /// There is a GPU but no `rocprofv3`.
    #[error(
        "ROCm's rocprofv3 is not on the PATH, under ROCM_PATH or in /opt/rocm; install the package \
         rocprofiler-sdk"
    )]
    NoTool,
    /// The driver's device file is absent or closed to this user.
    #[error(
        "/dev/kfd cannot be opened: {0}; join the groups `render` and `video`, or start the \
         container with `--device /dev/kfd --device /dev/dri`"
    )]
    NoAccess(io::Error),
    /// rocprofv3 does not start, or is something else.
    #[error("{} does not work: {}", .0.display(), .1)]
    BrokenTool(PathBuf, String),
    /// It is too old.
    #[error("{} has no {}", .0.display(), .1)]
    OldTool(PathBuf, &'static str),
    /// gable has no counter slots for the GPU.
    #[error("gable cannot plan counters for {0}; it can for {known}", known = Hardware::known())]
    UnknownArchitecture(String),
    /// The program ran no kernel on an AMD GPU.
    #[error(
        "the program launched no kernel: it never used an AMD GPU, or did so in a process that \
         does not inherit its environment, as under sudo, ssh or docker"
    )]
    NoKernel,
    /// The program, or rocprofv3, failed before the first launch that was selected.
    #[error(
        "the program {} under rocprofv3, before any launch that was to be profiled",
        .0.failure().unwrap_or_default()
    )]
    ProgramFailed(Outcome),
    /// Neither the driver nor rocprofv3 describes the GPU that ran the kernels.
    #[error("the kernels ran on agent {0}, which is no GPU that the driver or rocprofv3 describes")]
    UnknownAgent(u32),
    /// What rocprofv3 wrote cannot be read.
    #[error("cannot read what rocprofv3 recorded: {0}")]
    Unreadable(gable_model::ScanError),
    /// `--resume` has nothing to go on from.
    #[error("cannot resume {}: {}; start again with --overwrite", .0.display(), .1)]
    CannotResume(PathBuf, String),
    /// The records of a run have no place to go.
    #[error("cannot keep a run's records in {}: {}; set TMPDIR", std::env::temp_dir().display(), .0)]
    Scratch(io::Error),
    /// The filters leave no launch.
    #[error(transparent)]
    NoMatch(#[from] NoMatch),
    /// The request asks for what rocprofv3 cannot do.
    #[error(transparent)]
    Unsupported(#[from] Unsupported),
    /// The program did not start.
    #[error(transparent)]
    Launch(#[from] LaunchError),
    /// The runtime has no place to go.
    #[error(transparent)]
    Unpack(#[from] UnpackError),
    /// The workload cannot be written.
    #[error(transparent)]
    Output(#[from] OutputError),
}
