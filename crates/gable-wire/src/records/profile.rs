//! A pass of `gable profile` on an NVIDIA GPU. Correlation ids and ordinals hold within a process.

use crate::{StringId, record};

/// The setting that makes a recording a pass of a profile: its counters, with spaces between.
pub const PROFILE_SETTING: &str = "profile.counters";
/// The chip that the counters are for. The pass that takes times has none.
pub const CHIP_SETTING: &str = "profile.chip";
/// The name of the pass's [`Pace`].
pub const PACE_SETTING: &str = "profile.pace";

/// When a process saves what it has counted. Each is slower than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// After a batch of launches, and at exit.
    Batches,
    /// After each launch, for a process that ends without running its exit handlers.
    EachLaunch,
    /// After each launch, and it then leaves the counters to other processes, or waits for them.
    TakingTurns,
}

impl Pace {
    /// Its value in [`PACE_SETTING`].
    pub fn name(self) -> &'static str {
        match self {
            Self::Batches => "batches",
            Self::EachLaunch => "each-launch",
            Self::TakingTurns => "taking-turns",
        }
    }

    /// The reverse of [`Self::name`].
    pub fn named(name: &str) -> Option<Self> {
        [Self::Batches, Self::EachLaunch, Self::TakingTurns]
            .into_iter()
            .find(|it| it.name() == name)
    }
}

record! {
    /// The CUPTI that the process uses.
    CuptiLibrary = 32 {
        /// Its file.
        path: Vec<u8>,
        /// What `cuptiGetVersion` gave.
        version: u32,
    }

    /// A call of CUPTI or the driver failed.
    CuptiFailure = 33 {
        /// NVIDIA's result code; 0 if no function was reached.
        code: u32,
        /// The function and the cause.
        message: StringId,
    }

    /// A device that the process uses.
    CudaDevice = 34 {
        /// Its number in the process.
        ordinal: u32,
        /// Its identity in every process.
        uuid: [u8; 16],
    }

    /// The thread launched a kernel, outside any graph.
    KernelLaunch = 35 {
        /// Ties times and counters to the launch.
        correlation: u32,
        /// The device's ordinal.
        device: u32,
        /// Mangled.
        name: StringId,
        /// Blocks in each dimension.
        grid: [u32; 3],
        /// Threads of a block in each dimension.
        block: [u32; 3],
        /// For each block.
        dynamic_shared_bytes: u32,
    }

    /// A kernel ran.
    KernelTimes = 36 {
        /// The kernels of a graph share the correlation id of the graph's launch.
        launch: KernelLaunch,
        /// On CUPTI's clock; 0 if it is not known.
        start_ns: u64,
        /// Likewise.
        end_ns: u64,
        /// For each block.
        static_shared_bytes: u32,
        /// As compiled.
        registers_per_thread: u16,
        /// Whether a graph launched it.
        in_graph: bool,
    }

    /// What was counted for one launch.
    KernelCounters = 37 {
        /// The launch's.
        correlation: u32,
        /// In the order of [`PROFILE_SETTING`]; NaN where CUPTI had no value.
        values: Vec<f64>,
    }

    /// The local memory of a launch's kernel.
    KernelLocalMemory = 39 {
        /// The launch's.
        correlation: u32,
        /// Stack and spilled registers.
        bytes_per_thread: u32,
    }

    /// The process ran its exit handlers, so it saved everything.
    ProfileFinished = 38 {
        /// Its id.
        pid: u32,
    }
}
