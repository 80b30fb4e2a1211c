//! What a run of `gable profile` on an NVIDIA GPU adds to its timeline.
//!
//! Kind 36 is taken: interrupted profiles of the first release have it.
//! Correlation ids and ordinals hold within a process.

use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::pc_period::PcPeriod;
use crate::{Field, Recording, StringId, record};

const ORDER_FILE: &str = "profile.order";

/// When a process saves what it has counted. Each is slower than the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pace {
    /// After a batch of launches, and at exit.
    #[default]
    Batches,
    /// After each launch, for a process that ends without running its exit handlers.
    EachLaunch,
    /// After each launch, and it then leaves the counters to other processes, or waits for them.
    TakingTurns,
}

impl Field for Pace {
    fn size(&self) -> usize {
        1
    }

    fn encode(&self, bytes: &mut &mut [u8]) {
        (*self as u8).encode(bytes);
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        [Self::Batches, Self::EachLaunch, Self::TakingTurns]
            .get(usize::from(u8::decode(bytes)?))
            .copied()
    }
}

/// What a run finds out about the instructions of its kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CodeTask {
    /// Nothing.
    #[default]
    None,
    /// Program counters are sampled in turns with the counters, as far as that is quick.
    SampleBriefly,
    /// The same, however long it takes.
    Sample,
    /// The run is for those samples alone, and times nothing.
    SampleAll,
    /// The run is for the [`CodeValues::COUNTERS`] alone, and times nothing.
    Count,
}

impl CodeTask {
    /// Whether program counters are sampled.
    pub fn samples(self) -> bool {
        matches!(self, Self::SampleBriefly | Self::Sample | Self::SampleAll)
    }

    /// Whether the run does nothing else.
    pub fn has_whole_run(self) -> bool {
        matches!(self, Self::SampleAll | Self::Count)
    }
}

impl Field for CodeTask {
    fn size(&self) -> usize {
        1
    }

    fn encode(&self, bytes: &mut &mut [u8]) {
        (*self as u8).encode(bytes);
    }

    fn decode(bytes: &mut &[u8]) -> Option<Self> {
        [Self::None, Self::SampleBriefly, Self::Sample, Self::SampleAll, Self::Count]
            .get(usize::from(u8::decode(bytes)?))
            .copied()
    }
}

impl CodeValues {
    /// What is counted for each instruction: how often warps ran it, the sectors of global memory
    /// that it took and the fewest that would do, and the same for rounds of shared memory.
    pub const COUNTERS: [&CStr; 5] = [
        c"smsp__sass_inst_executed",
        c"smsp__sass_sectors_mem_global",
        c"smsp__sass_sectors_mem_global_ideal",
        c"smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared",
        c"smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared_ideal",
    ];

    /// What the names of modules' files have in them.
    pub const MODULE_EXTENSION: &str = ".cubin";

    /// Where a recording has the module with this checksum, until the launcher has read it.
    pub fn module_path(recording: &Path, module: u32) -> PathBuf {
        recording.join(format!("{module:08x}{}", Self::MODULE_EXTENSION))
    }
}

impl ProfileOrder {
    /// Makes `recording` a run of a profile.
    pub fn write(&self, recording: &Recording) -> io::Result<()> {
        let mut bytes = vec![0; self.size()];
        self.encode(&mut &mut bytes[..]);
        fs::write(recording.directory().join(ORDER_FILE), bytes)
    }

    /// `None` unless `recording` is a run of a profile.
    pub fn read(recording: &Recording) -> Option<Self> {
        Self::decode(&mut &fs::read(recording.directory().join(ORDER_FILE)).ok()?[..])
    }

    /// Whether kernels are timed: all of them, or in a rotation those that are not counted.
    pub fn takes_times(&self) -> bool {
        (self.passes.is_empty() || self.rotation.is_some()) && !self.code.has_whole_run()
    }
}

record! {
    /// What the launcher wants of a run. It is a file of the recording, and in no stream.
    ProfileOrder = 40 {
        /// The name of the range that [`LaunchCall::in_range`] is about.
        range: Option<String>,
        /// Whether [`KernelLaunch::kind`] depends on the launch's shape.
        by_shape: bool,
        /// The counters of each pass: none in the run for times, and one pass in a rerun.
        passes: Vec<Vec<String>>,
        /// The chip that they are for.
        chip: String,
        /// A CUPTI of an older CUDA than this would count nothing.
        cuda_major: u32,
        /// When counts are saved.
        pace: Pace,
        /// The launches that a rerun counts.
        listed: Vec<ListedLaunches>,
        /// Present if the runtime chooses launches itself, for all the passes.
        rotation: Option<Rotation>,
        /// Where the launcher takes each [`Question`](super::Question), if it does.
        socket: Option<Vec<u8>>,
        /// Whether the launcher samples the counters, and so must be asked for them.
        is_sampled: bool,
        /// How long to wait for the GPU to be idle, before its work is taken to wait for more.
        patience_ms: u64,
        /// How long a counted launch may take, before it is taken to have stalled.
        stall_ms: u64,
        /// Whether the listed launches are only tried alone, and not counted.
        is_trial: bool,
        /// After this many launches, a process records only those in windows.
        full_launches: Option<u64>,
        /// What to find out about instructions.
        code: CodeTask,
        /// That of a run that is for PC samples alone.
        pc_period: Option<PcPeriod>,
    }

    /// Launches of one kind.
    ListedLaunches = 41 {
        /// Their [`KernelLaunch::kind`].
        kind: u64,
        /// The first and last of each stretch, ascending. Each thread numbers its own from 0.
        places: Vec<[u64; 2]>,
    }

    /// Which launches may take passes in turn. An empty list of stretches allows all.
    Rotation = 42 {
        /// How long it may hold the program up, if it is to be brief. It then goes through the
        /// passes once, and counts only while the process has nothing for a kernel to wait on.
        budget_ms: Option<u64>,
        /// First and last places among the launches of the process, from 0.
        dispatches: Vec<[u64; 2]>,
        /// First and last places among the launches of the kernel, from 1.
        iterations: Vec<[u64; 2]>,
        /// The one device to count on.
        gpu: Option<[u8; 16]>,
        /// How many passes every kernel needs.
        common_passes: u32,
        /// The others are for kernels in which this counter is above zero.
        matrix_activity: String,
    }

    /// The CUPTI that the process uses.
    CuptiLibrary = 32 {
        /// Its file.
        path: Vec<u8>,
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

    /// A call that launched something. In a stream on its own, it launched a graph.
    LaunchCall = 39 {
        /// Ties times and counters to the call.
        correlation: u32,
        /// That of the Kokkos kernel around it, or empty.
        label: StringId,
        /// Whether [`ProfileOrder::range`] was open.
        in_range: bool,
    }

    /// A kernel, and where and how large it runs.
    KernelShape = 43 {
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

    /// The thread launched a kernel, outside any graph.
    KernelLaunch = 35 {
        /// How.
        call: LaunchCall,
        /// What.
        shape: KernelShape,
        /// A hash of its GPU, name, label and perhaps shape, which is the same in every run.
        kind: u64,
        /// Stack and spilled registers of a thread. Only runs that take times ask.
        local_bytes: Option<u32>,
    }

    /// What was counted for one launch.
    KernelCounters = 37 {
        /// The launch's.
        correlation: u32,
        /// Which of [`ProfileOrder::passes`].
        pass: u32,
        /// A rotation goes through the passes again in each round.
        round: u32,
        /// In the order of the pass; NaN where CUPTI had no value.
        values: Vec<f64>,
    }

    /// The GPU did not come to rest around a launch, so its kind cannot run alone.
    WaitingKind = 45 {
        /// Its [`KernelLaunch::kind`].
        kind: u64,
        /// Whether that was found only when it was counted, and did not end.
        has_stalled: bool,
    }

    /// gable held the thread up, to count a launch or to wait for the sampler.
    Hold = 47 {
        /// From when.
        start_ns: u64,
        /// Until when.
        end_ns: u64,
    }

    /// Launches between two windows, which have no records of their own. A pause has several of
    /// these, which add up.
    Unrecorded = 48 {
        /// The first and the last correlation id of the window before them.
        window: [u32; 2],
        /// About when the last of them ended.
        until_ns: u64,
        /// Each [`KernelLaunch::kind`], and how often it was launched.
        kinds: Vec<[u64; 2]>,
        /// CUPTI's id of each executable graph, and how often it was launched.
        graphs: Vec<[u64; 2]>,
    }

    /// Consecutive samples of a GPU's counters. The launcher writes these, in a stream of the
    /// process that first used the GPU.
    CounterWindow = 46 {
        /// The GPU's identity in every process.
        gpu: [u8; 16],
        /// What was sampled, in gable's words.
        signals: Vec<String>,
        /// The start and the end of each sample.
        spans_ns: Vec<[u64; 2]>,
        /// For each sample in turn, what each signal came to in a nanosecond.
        rates: Vec<f32>,
    }

    /// Samples or counts of the instructions of one function. Those of several records add up.
    CodeValues = 49 {
        /// The checksum of its module.
        module: u32,
        /// Its symbol.
        function: StringId,
        /// That of samples, whose names are reasons for stalling. Otherwise the names are counters.
        period: Option<PcPeriod>,
        /// Whether the timing of its launches took samples from its first instructions.
        lacks_start: bool,
        /// In CUPTI's words.
        names: Vec<String>,
        /// An offset in the function, a place among the names, and a value.
        values: Vec<[u64; 3]>,
    }

    /// A turn of the sampler of program counters gave nothing.
    Unsampled = 50 {
        /// The cause.
        why: StringId,
    }

    /// A launch ran without being timed, for the sake of its PC samples.
    UntimedLaunch = 51 {
        /// Its id.
        correlation: u32,
        /// That of a timed launch of the same work, which stands for it.
        example: u32,
        /// How much later than that one it began.
        later_ns: u64,
    }

    /// The process ran its exit handlers, so it saved everything.
    ProfileFinished = 38 {
        /// Its id.
        pid: u32,
    }
}
