//! What a CUDA program and its GPUs did, for a trace. Times are `CLOCK_BOOTTIME` nanoseconds.

use crate::{StringId, record};

/// The setting, with any value, that has the runtime trace CUDA.
pub const TRACE_SETTING: &str = "trace";
/// The setting, with any value, under which the launcher suspends and resumes the recording.
pub const PERIODIC_SETTING: &str = "periodic";

record! {
    /// When and where a piece of device work ran. It is only ever part of another record.
    Work = 64 {
        /// When it began.
        start_ns: u64,
        /// When it ended.
        end_ns: u64,
        /// The call that launched it.
        correlation: u32,
        /// The device's number in the process.
        device: u32,
        /// CUPTI's id of the stream.
        stream: u32,
        /// CUPTI's id of the executable graph; 0 outside graphs.
        graph: u32,
        /// CUPTI's id of the node in that graph.
        node: u64,
    }

    /// A kernel ran.
    KernelRun = 65 {
        /// When and where.
        work: Work,
        /// Its mangled name.
        name: StringId,
        /// Blocks in each dimension.
        grid: [u32; 3],
        /// Threads of a block in each dimension.
        block: [u32; 3],
        /// Static and dynamic shared memory of each block.
        shared_bytes: u32,
        /// Local memory of each thread.
        local_bytes: u32,
        /// Registers of each thread.
        registers: u16,
    }

    /// Memory was copied.
    MemoryCopy = 66 {
        /// When and where.
        work: Work,
        /// How much.
        bytes: u64,
        /// The device whose memory was read, or [`HOST`].
        source: u32,
        /// The device whose memory was written, or [`HOST`].
        destination: u32,
        /// Whether either side is pageable host memory.
        pageable: bool,
        /// Whether either side is pinned host memory.
        pinned: bool,
    }

    /// Memory was filled.
    MemoryFill = 67 {
        /// When and where.
        work: Work,
        /// How much.
        bytes: u64,
    }

    /// Memory was allocated or freed.
    MemoryChange = 68 {
        /// When.
        time_ns: u64,
        /// The call that did it.
        correlation: u32,
        /// The device that owns it, or [`HOST`].
        device: u32,
        /// Where it begins.
        address: u64,
        /// How much.
        bytes: u64,
        /// Whether it was freed.
        freed: bool,
    }

    /// A thread called CUDA.
    ApiCall = 69 {
        /// When the call began.
        start_ns: u64,
        /// When it returned.
        end_ns: u64,
        /// Its number, which the work that it launched carries too.
        correlation: u32,
        /// The calling thread.
        tid: u32,
        /// The function.
        name: StringId,
        /// Whether it is the driver's, not the runtime's.
        driver: bool,
    }

    /// A graph was made executable.
    GraphInstantiated = 70 {
        /// When.
        time_ns: u64,
        /// CUPTI's id of the executable.
        graph: u32,
    }

    /// A graph was launched with success.
    GraphLaunched = 71 {
        /// When the driver returned.
        time_ns: u64,
        /// The call that launched it.
        correlation: u32,
        /// CUPTI's id of the executable.
        graph: u32,
    }

    /// A graph is about to be launched with records off. Its kernels then write their ends over
    /// those of its last recorded launch, unless CUPTI has delivered that.
    GraphReused = 75 {
        /// When.
        time_ns: u64,
        /// That of the last recorded launch.
        correlation: u32,
    }

    /// A GPU that the process can use.
    Gpu = 72 {
        /// Its number in the process.
        device: u32,
        /// The product name.
        name: StringId,
        /// Its compute capability, major and minor.
        capability: [u32; 2],
        /// How many multiprocessors it has.
        multiprocessors: u32,
        /// Threads in a warp.
        warp_size: u32,
        /// The most warps on a multiprocessor.
        max_warps: u32,
        /// Its memory.
        memory_bytes: u64,
    }

    /// Names the default stream of a context.
    DefaultStream = 73 {
        /// CUPTI's id of the stream.
        stream: u32,
    }

    /// CUDA tracing began or ended. Without an end, CUPTI may have held records back.
    Tracing = 74 {
        /// When.
        time_ns: u64,
        /// Whether it ended.
        ended: bool,
    }
}

/// Stands for host memory where a record has a device's number.
pub const HOST: u32 = u32::MAX;
