//! What an AMD machine can lack, and the fix for it.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

/// Why nothing could be collected.
#[derive(Debug, thiserror::Error)]
pub enum AmdError {
    /// PC samples were asked for that cannot be had.
    #[error("cannot take PC samples: {0}")]
    NoPcSamples(String),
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
    #[error("{} has no --pmc; counters need ROCm 6.3 or later", .0.display())]
    OldTool(PathBuf),
    /// gable has no counter slots for the GPU, but only for those that are listed.
    #[error("gable cannot plan counters for {0}; it can for {1}")]
    UnknownArchitecture(String, String),
    /// Neither the driver nor rocprofv3 describes the GPU that ran the kernels.
    #[error("the kernels ran on agent {0}, which is no GPU that the driver or rocprofv3 describes")]
    UnknownAgent(u32),
    /// Counting could hang the program, for this reason.
    #[error(
        "{0}; counting runs one kernel at a time, which can hang kernels that wait for each other. \
         Add --serialize to count all the same"
    )]
    Communicates(String),
    /// A counted rerun took longer than this, which the variable would change.
    #[error(
        "a pass had not ended after {:.0} s and was killed, since kernels that wait for each other \
         hang while they are counted; if it is only slow, set {} to more seconds",
        .0.as_secs_f64(), .1
    )]
    Stalled(Duration, &'static str),
    /// That variable has another value.
    #[error("{0} is {1:?}; give it a number of seconds above 0, or unset it")]
    BadTimeout(&'static str, OsString),
    /// The driver describes no GPU.
    #[error(
        "one run needs the GPU's kind beforehand, and the driver lists none; add --rerun for counters"
    )]
    NoTopology,
}
