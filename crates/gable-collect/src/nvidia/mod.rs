//! Counters from NVIDIA GPUs: the program runs once for times and once for each pass of counters.

mod estimate;
mod gaps;
mod join;
mod libraries;
mod machine;
mod multiplex;
mod packing;
mod plan;
mod profile;
mod profiler;
mod replay;
mod run;
mod runner;
mod unfinished;
mod workload;

use std::io;
use std::path::PathBuf;

pub use libraries::find_cupti;
pub use machine::{Gpu, Machine};
pub use plan::plan_for_architecture;
pub use profiler::{Profiled, Profiler};

use crate::profile::Step;

use crate::launch::{LaunchError, Outcome};
use crate::output_directory::OutputError;
use crate::profile::NoMatch;
use crate::runtime::UnpackError;

/// Why nothing could be collected.
#[derive(Debug, thiserror::Error)]
pub enum NvidiaError {
    /// `libcuda.so.1` does not load.
    #[error(
        "no NVIDIA GPU: the driver cannot be loaded ({0}); install it, or start the container \
         with `--gpus all`"
    )]
    NoDriver(String),
    /// The driver offers no device.
    #[error("no NVIDIA GPU: {0}; check `nvidia-smi` and CUDA_VISIBLE_DEVICES")]
    NoDevice(String),
    /// No CUPTI that suits the driver was found.
    #[error(
        "no usable CUPTI: {reason}; run `pip install {}`, or set GABLE_CUPTI to the \
         libcupti.so of CUDA {driver_major}",
        if *driver_major < 13 { "nvidia-cuda-cupti-cu12" } else { "nvidia-cuda-cupti" }
    )]
    NoCupti {
        /// What the search found.
        reason: String,
        /// The CUDA that the driver belongs to.
        driver_major: u32,
    },
    /// A plan was asked for without a GPU.
    #[error("cannot plan for {arch}: {reason}")]
    CannotPlan {
        /// Such as `sm_90`.
        arch: String,
        /// The cause and the fix.
        reason: String,
    },
    /// CUPTI or the driver refused.
    #[error("{}", machine::explain(.0))]
    Cupti(gable_cupti::Error),
    /// The program never reached the driver.
    #[error(
        "the program launched no kernel: it never started CUDA, or did so in a process that does \
         not inherit its environment, as under sudo, ssh or docker"
    )]
    NoCuda,
    /// The program used the driver but ran nothing.
    #[error("the program started CUDA but launched no kernel")]
    NoKernel,
    /// The program failed before its first kernel.
    #[error("the program {} before it launched a kernel", .0.failure().unwrap_or_default())]
    ProgramFailed(Outcome),
    /// The program ended early, before any launch was chosen.
    #[error(
        "the program {} before a launch was selected, so nothing was recorded",
        .0.early_end().unwrap_or_default()
    )]
    FailedEarly(Outcome),
    /// The selection leaves no launch.
    #[error(transparent)]
    NoMatch(#[from] NoMatch),
    /// The directory's profile is not the one that is asked for.
    #[error(
        "cannot resume {}: {}; give the flags and command that began it, or pass --overwrite \
         instead to begin again",
        .0.display(), .1
    )]
    CannotResume(PathBuf, String),
    /// The caller has no counters for the device.
    #[error(transparent)]
    Counters(Box<dyn std::error::Error + Send + Sync>),
    /// The workload has no place to go.
    #[error(transparent)]
    Output(#[from] OutputError),
    /// The runtime could not follow the program.
    #[error("no kernel was recorded: {0}")]
    NothingRecorded(String),
    /// The program chose a device that gable cannot describe.
    #[error("the program used a GPU that gable cannot see; give both one CUDA_VISIBLE_DEVICES")]
    HiddenDevice,
    /// The program did not start.
    #[error(transparent)]
    Launch(#[from] LaunchError),
    /// The runtime has no place to go.
    #[error(transparent)]
    Unpack(#[from] UnpackError),
    /// The records of a run have no place to go.
    #[error("cannot keep a run's records in {}: {}; set TMPDIR", std::env::temp_dir().display(), .0)]
    Scratch(io::Error),
}

impl From<gable_cupti::Error> for NvidiaError {
    fn from(error: gable_cupti::Error) -> Self {
        Self::Cupti(error)
    }
}
