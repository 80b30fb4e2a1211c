//! The things that happen on a timeline.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use super::agent::AgentId;
use super::contexts::ContextId;
use super::region::Region;
use super::sample::{Gauge, Sample};
use super::strings::StringId;
use super::symbol::SymbolId;

/// Something that took place between two times.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// When it began, on one clock for host and devices.
    pub start_ns: u64,
    /// When it ended: never before `start_ns`.
    pub end_ns: u64,
    /// The thread that it ran on or, for device work, that launched it; 0 if unknown.
    pub thread: u32,
    /// Shared by a call and the device work that it launched; 0 for none. All the work of a graph
    /// launch has the id of that launch.
    pub correlation: u64,
    /// What it was.
    pub activity: Activity,
}

impl Event {
    /// How long it took.
    pub fn duration_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.start_ns)
    }

    /// How many like it there were: 1, unless it is [an example](Kernel::is_example).
    pub fn weight(&self) -> u64 {
        match self.activity {
            Activity::Kernel(Kernel { calls, is_example: true, .. }) => calls,
            _ => 1,
        }
    }

    /// How long all that it stands for took.
    pub fn total_ns(&self) -> u64 {
        self.duration_ns().saturating_mul(self.weight())
    }

    /// Whether it comes from sampling, and so is an observation and not something the program did.
    pub fn is_sampled(&self) -> bool {
        matches!(self.activity, Activity::Sample(_) | Activity::Gauge(_))
    }

    /// Where it ran, if it is device work.
    pub fn placement(&self) -> Option<&Placement> {
        match &self.activity {
            Activity::Kernel(kernel) => Some(&kernel.placement),
            Activity::Transfer(transfer) => Some(&transfer.placement),
            _ => None,
        }
    }
}

/// What an [`Event`] was.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Activity {
    /// A kernel ran on a device.
    Kernel(Kernel),
    /// Memory was copied or filled.
    Transfer(Transfer),
    /// Memory was allocated or freed.
    Allocation(Allocation),
    /// A thread was inside a library.
    Call(Call),
    /// A thread was inside a named part of the program, or passed a mark.
    Region(Region),
    /// A graph was launched. The times are those of the call, not of the work.
    GraphLaunch(GraphLaunch),
    /// A hardware counter was read over a kernel. The times are the kernel's, which is also an
    /// event of its own.
    Counter(Counter),
    /// A thread's call stack was sampled.
    Sample(Sample),
    /// The memory use or the CPU load of the process was read.
    Gauge(Gauge),
}

/// Where a piece of device work ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// The device. For a copy it is the GPU side, and the destination if both are.
    pub agent: AgentId,
    /// The hardware queue; 0 if unknown.
    pub queue: u64,
    /// The stream; 0 is the default one.
    pub stream: u64,
    /// The part of a graph that it was, if any.
    pub graph: Option<GraphNode>,
}

/// A piece of work in a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GraphNode {
    /// The executable graph: they are numbered from 1 as they are instantiated.
    pub executable: NonZeroU64,
    /// Its place among the kernels and copies of one launch, from 0.
    pub ordinal: u64,
}

impl GraphNode {
    /// The node with these numbers; executable 0 stands for work outside any graph.
    pub fn new(executable: u64, ordinal: u64) -> Option<Self> {
        NonZeroU64::new(executable).map(|executable| Self { executable, ordinal })
    }

    /// The reverse of [`GraphNode::new`].
    pub fn numbers(node: Option<Self>) -> (u64, u64) {
        node.map_or((0, 0), |node| (node.executable.get(), node.ordinal))
    }
}

impl Placement {
    /// Its agent, queue and stream, if those are known to run their kernels in order. Stream 0 may
    /// stand for any, and the branches of a graph run side by side.
    pub fn in_order_stream(&self) -> Option<(AgentId, u64, u64)> {
        (self.stream != 0 && self.graph.is_none()).then_some((self.agent, self.queue, self.stream))
    }
}

/// One run of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kernel {
    /// Its code.
    pub symbol: SymbolId,
    /// A name to show instead of the symbol's: an enclosing range, or a Kokkos label.
    pub label: Option<StringId>,
    /// Where it ran.
    pub placement: Placement,
    /// Its number among the dispatches of the process, from 1.
    pub dispatch: u64,
    /// What enclosed the call that launched it, if anything is known to. Events that are
    /// [in order](super::Ordered) have it; those of a plain scan may not.
    pub context: Option<ContextId>,
    /// How many runs it stands for: 1, unless the recording has only their total time, or this
    /// example of them; 0 if they were not counted.
    pub calls: u64,
    /// Whether its times are those of one of the `calls`, and the others were not recorded.
    pub is_example: bool,
    /// Its size.
    pub shape: Option<Shape>,
    /// Shared memory (LDS) of each workgroup.
    pub shared_bytes: Option<u32>,
    /// Local (scratch) memory of each work-item.
    pub scratch_bytes: Option<u32>,
}

/// The size of a dispatch in x, y and z.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    /// Work-items in all: CUDA's grid times its block.
    pub grid: [u64; 3],
    /// Work-items in each workgroup: CUDA's block.
    pub workgroup: [u32; 3],
}

impl Shape {
    /// A shape, unless a size is 0, as it is in files that do not know it.
    pub fn new(grid: [u64; 3], workgroup: [u32; 3]) -> Option<Self> {
        (!grid.contains(&0) && !workgroup.contains(&0)).then_some(Self { grid, workgroup })
    }

    /// Work-items in all.
    pub fn grid_size(&self) -> u64 {
        self.grid.into_iter().fold(1, u64::saturating_mul)
    }

    /// Work-items in each workgroup.
    pub fn workgroup_size(&self) -> u64 {
        self.workgroup.into_iter().map(u64::from).fold(1, u64::saturating_mul)
    }
}

/// A copy or a fill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    /// From where to where.
    pub direction: Direction,
    /// Where it ran.
    pub placement: Placement,
    /// Whose memory was read. For a fill it is the destination.
    pub source: AgentId,
    /// Whose memory was written.
    pub destination: AgentId,
    /// How much.
    pub bytes: Option<u64>,
    /// The sort of memory on the host's side.
    pub host_memory: Option<HostMemory>,
}

/// From where to where a [`Transfer`] went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[expect(missing_docs)]
pub enum Direction {
    HostToHost,
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    /// Nothing was read: a memset.
    Fill,
    /// The trace does not say.
    Unknown,
}

impl Direction {
    /// What to call the transfers in this direction.
    pub fn name(self) -> &'static str {
        match self {
            Self::HostToHost => "host to host",
            Self::HostToDevice => "host to device",
            Self::DeviceToHost => "device to host",
            Self::DeviceToDevice => "device to device",
            Self::Fill => "memset",
            Self::Unknown => "copy",
        }
    }

    /// Of the two sides of a transfer, the one that its [`Placement`] names.
    pub fn device(self, source: AgentId, destination: AgentId) -> AgentId {
        if self == Self::DeviceToHost { source } else { destination }
    }
}

/// A sort of host memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HostMemory {
    /// Ordinary memory, which the driver must copy through a staging buffer.
    Pageable,
    /// Memory that the device reaches directly.
    Pinned,
}

/// Memory allocated or freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    /// What was done.
    pub kind: AllocationKind,
    /// To what sort of memory.
    pub level: MemoryLevel,
    /// Whose memory.
    pub agent: Option<AgentId>,
    /// Where it begins.
    pub address: Option<u64>,
    /// How much.
    pub bytes: Option<u64>,
}

/// What an [`Allocation`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs)]
pub enum AllocationKind {
    Allocate,
    Free,
    /// The runtime took back scratch memory that was not in use.
    Reclaim,
}

/// What sort of memory an [`Allocation`] is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum MemoryLevel {
    /// Ordinary memory.
    Real,
    /// Memory of the virtual memory API.
    Virtual,
    /// What the runtime sets aside for kernels' spills and stacks.
    Scratch,
}

/// A call into a library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// The library.
    pub api: Api,
    /// The function.
    pub name: StringId,
    /// The size of its data, for an MPI call that has some.
    pub bytes: Option<u64>,
    /// The rank in the whole job that this data went to or came from, if there is one.
    pub peer: Option<u32>,
}

impl Call {
    /// One that moves no data.
    pub fn new(api: Api, name: StringId) -> Self {
        Self { api, name, bytes: None, peer: None }
    }
}

/// A traced library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[expect(missing_docs)]
pub enum Api {
    HipRuntime,
    HipCompiler,
    HsaCore,
    HsaAmd,
    HsaImage,
    HsaFinalizer,
    Rccl,
    RocDecode,
    RocJpeg,
    CudaRuntime,
    CudaDriver,
    /// Pausing and resuming the trace, and naming things in it.
    MarkerControl,
    Mpi,
    /// Creating, joining and waiting for threads.
    Threads,
    /// One that gable does not know, by the name it has in the file.
    Other(StringId),
}

/// The summary of one successful launch of a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GraphLaunch {
    /// The executable graph. It is unknown for a launch recovered from a trace that has neither
    /// graph ids nor the launch's work.
    pub executable: Option<NonZeroU64>,
    /// The GPU of the stream that it was launched on.
    pub agent: Option<AgentId>,
    /// How many kernels it ran.
    pub kernels: u64,
}

/// The value of a hardware counter over one kernel, summed over the counter's instances.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counter {
    /// The kernel.
    pub kernel: Kernel,
    /// The counter.
    pub name: StringId,
    /// Its value.
    pub value: f64,
}
