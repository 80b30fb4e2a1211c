//! How rocprofv3 spells things, in all of its formats.

use gable_model::timeline::{
    Activity, AgentKind, Allocation, AllocationKind, Api, Call, Direction, Event, HostMemory,
    MemoryLevel, OriginId, Process, Region, RegionKind, StringId, Strings,
};

/// A group of events that has its own file, array and statistics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[expect(missing_docs)]
pub enum Section {
    Kernel,
    MemoryCopy,
    MemoryAllocation,
    ScratchMemory,
    /// The HIP and CUDA runtimes.
    HipApi,
    /// HSA and the CUDA driver.
    HsaApi,
    /// Marks and regions of every kind.
    MarkerApi,
    RcclApi,
    RocDecodeApi,
    RocJpegApi,
    MpiApi,
    OtherApi,
    GraphLaunch,
    Counter,
    /// Call stacks and gauges.
    Sampled,
}

impl Section {
    /// Every section.
    pub const ALL: [Self; 15] = [
        Self::Kernel,
        Self::MemoryCopy,
        Self::MemoryAllocation,
        Self::ScratchMemory,
        Self::HipApi,
        Self::HsaApi,
        Self::MarkerApi,
        Self::RcclApi,
        Self::RocDecodeApi,
        Self::RocJpegApi,
        Self::MpiApi,
        Self::OtherApi,
        Self::GraphLaunch,
        Self::Counter,
        Self::Sampled,
    ];

    /// The section that an event belongs to.
    pub fn of(event: &Event) -> Self {
        match event.activity {
            Activity::Kernel(_) => Self::Kernel,
            Activity::Transfer(_) => Self::MemoryCopy,
            Activity::Allocation(Allocation { level: MemoryLevel::Scratch, .. }) => {
                Self::ScratchMemory
            }
            Activity::Allocation(_) => Self::MemoryAllocation,
            Activity::Region(_) => Self::MarkerApi,
            Activity::GraphLaunch(_) => Self::GraphLaunch,
            Activity::Counter(_) => Self::Counter,
            Activity::Sample(_) | Activity::Gauge(_) => Self::Sampled,
            Activity::Call(call) => match call.api {
                Api::HipRuntime | Api::HipCompiler | Api::CudaRuntime => Self::HipApi,
                Api::HsaCore | Api::HsaAmd | Api::HsaImage | Api::HsaFinalizer => Self::HsaApi,
                Api::CudaDriver => Self::HsaApi,
                Api::MarkerControl => Self::MarkerApi,
                Api::Rccl => Self::RcclApi,
                Api::RocDecode => Self::RocDecodeApi,
                Api::RocJpeg => Self::RocJpegApi,
                Api::Mpi => Self::MpiApi,
                Api::Threads | Api::Other(_) => Self::OtherApi,
            },
        }
    }

    /// Its name as a JSON array and as a Perfetto category. In capitals it is a `domain`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Kernel => "kernel_dispatch",
            Self::MemoryCopy => "memory_copy",
            Self::MemoryAllocation => "memory_allocation",
            Self::ScratchMemory => "scratch_memory",
            Self::HipApi => "hip_api",
            Self::HsaApi => "hsa_api",
            Self::MarkerApi => "marker_api",
            Self::RcclApi => "rccl_api",
            Self::RocDecodeApi => "rocdecode_api",
            Self::RocJpegApi => "rocjpeg_api",
            Self::MpiApi => "mpi_api",
            Self::OtherApi => "other_api",
            Self::GraphLaunch => "graph_launch",
            Self::Counter => "counter_collection",
            Self::Sampled => "timer_sampling",
        }
    }

    /// Its name in statistics, such as `KERNEL_DISPATCH`.
    pub fn domain(self) -> String {
        self.key().to_ascii_uppercase()
    }

    /// The `X` of `X_trace.csv` and `X_stats.csv`.
    pub(super) fn file_stem(self) -> &'static str {
        if self == Self::Kernel { "kernel" } else { self.key() }
    }
}

/// Values and their spellings. The first spelling of a value is the one written.
pub(super) struct Spellings<T: 'static>(pub &'static [(T, &'static str)]);

impl<T: Copy + PartialEq> Spellings<T> {
    pub fn text(&self, value: T) -> &'static str {
        self.0.iter().find(|(known, _)| *known == value).map_or("", |(_, text)| text)
    }

    pub fn parse(&self, text: &str) -> Option<T> {
        self.0.iter().find(|(_, known)| known.eq_ignore_ascii_case(text)).map(|(value, _)| *value)
    }
}

pub(super) const MARKER_DOMAIN: &str = "MARKER_CORE_RANGE_API";
pub(super) const GRAPH_DOMAIN: &str = "HIP_GRAPH";
pub(super) const GRAPH_LAUNCH_NAME: &str = "Graph Execution";

const APIS: Spellings<Api> = Spellings(&[
    (Api::HipRuntime, "HIP_RUNTIME_API_EXT"),
    (Api::HipRuntime, "HIP_RUNTIME_API"),
    (Api::HipRuntime, "rocm_hip_api"),
    (Api::CudaRuntime, "CUDA_RUNTIME_API"),
    (Api::CudaDriver, "CUDA_DRIVER_API"),
    (Api::HipCompiler, "HIP_COMPILER_API_EXT"),
    (Api::HipCompiler, "HIP_COMPILER_API"),
    (Api::HsaCore, "HSA_CORE_API"),
    (Api::HsaCore, "rocm_hsa_api"),
    (Api::HsaAmd, "HSA_AMD_EXT_API"),
    (Api::HsaImage, "HSA_IMAGE_EXT_API"),
    (Api::HsaFinalizer, "HSA_FINALIZE_EXT_API"),
    (Api::Rccl, "RCCL_API"),
    (Api::RocDecode, "ROCDECODE_API_EXT"),
    (Api::RocDecode, "ROCDECODE_API"),
    (Api::RocJpeg, "ROCJPEG_API"),
    (Api::MarkerControl, "MARKER_CONTROL_API"),
    (Api::MarkerControl, "MARKER_NAME_API"),
    (Api::Mpi, "mpi"),
    (Api::Threads, "pthread"),
]);

/// The lower-case names are the categories of rocprof-sys.
const REGION_DOMAINS: Spellings<RegionKind> = Spellings(&[
    (RegionKind::NestedRange, MARKER_DOMAIN),
    (RegionKind::NestedRange, "MARKER_CORE_API"),
    (RegionKind::NestedRange, "rocm_marker_api"),
    (RegionKind::Mark, MARKER_DOMAIN),
    (RegionKind::FreeRange, MARKER_DOMAIN),
    (RegionKind::Kokkos, "kokkos"),
    (RegionKind::OpenMp, "ompt"),
    (RegionKind::Function, "host"),
    (RegionKind::Loop, "loop"),
    (RegionKind::Operator(OriginId::UNKNOWN), "operator"),
    (RegionKind::Annotation(OriginId::UNKNOWN), "annotation"),
]);

/// The ROCTx calls that stand for a marker, whose text is kept beside the record.
pub(super) const MARKER_OPERATIONS: Spellings<RegionKind> = Spellings(&[
    (RegionKind::Mark, "roctxMarkA"),
    (RegionKind::NestedRange, "roctxThreadRangeA"),
    (RegionKind::FreeRange, "roctxProcessRangeA"),
    (RegionKind::NestedRange, "roctxRangePushA"),
    (RegionKind::FreeRange, "roctxRangeStartA"),
]);

pub(super) const DIRECTIONS: Spellings<Direction> = Spellings(&[
    (Direction::Unknown, "MEMORY_COPY_NONE"),
    (Direction::HostToHost, "MEMORY_COPY_HOST_TO_HOST"),
    (Direction::HostToDevice, "MEMORY_COPY_HOST_TO_DEVICE"),
    (Direction::DeviceToHost, "MEMORY_COPY_DEVICE_TO_HOST"),
    (Direction::DeviceToDevice, "MEMORY_COPY_DEVICE_TO_DEVICE"),
    (Direction::Fill, "MEMORY_SET"),
    (Direction::HostToHost, "HOST_TO_HOST"),
    (Direction::HostToDevice, "HOST_TO_DEVICE"),
    (Direction::DeviceToHost, "DEVICE_TO_HOST"),
    (Direction::DeviceToDevice, "DEVICE_TO_DEVICE"),
]);

pub(super) const ALLOCATIONS: Spellings<(AllocationKind, MemoryLevel)> = Spellings(&[
    ((AllocationKind::Allocate, MemoryLevel::Real), "MEMORY_ALLOCATION_ALLOCATE"),
    ((AllocationKind::Allocate, MemoryLevel::Virtual), "MEMORY_ALLOCATION_VMEM_ALLOCATE"),
    ((AllocationKind::Free, MemoryLevel::Real), "MEMORY_ALLOCATION_FREE"),
    ((AllocationKind::Free, MemoryLevel::Virtual), "MEMORY_ALLOCATION_VMEM_FREE"),
    ((AllocationKind::Reclaim, MemoryLevel::Real), "MEMORY_ALLOCATION_RECLAIM"),
    ((AllocationKind::Reclaim, MemoryLevel::Virtual), "MEMORY_ALLOCATION_VMEM_RECLAIM"),
    ((AllocationKind::Allocate, MemoryLevel::Scratch), "SCRATCH_MEMORY_ALLOC"),
    ((AllocationKind::Free, MemoryLevel::Scratch), "SCRATCH_MEMORY_FREE"),
    ((AllocationKind::Reclaim, MemoryLevel::Scratch), "SCRATCH_MEMORY_ASYNC_RECLAIM"),
    ((AllocationKind::Allocate, MemoryLevel::Scratch), "SCRATCH_MEMORY_ALLOCATE"),
    ((AllocationKind::Reclaim, MemoryLevel::Scratch), "SCRATCH_MEMORY_RECLAIM"),
]);

pub(super) const AGENT_KINDS: Spellings<AgentKind> =
    Spellings(&[(AgentKind::Cpu, "CPU"), (AgentKind::Gpu, "GPU")]);

pub(super) const HOST_MEMORIES: Spellings<HostMemory> =
    Spellings(&[(HostMemory::Pageable, "pageable"), (HostMemory::Pinned, "pinned")]);

/// The `Domain` of CSV, the `kind` of JSON and the `category` of rocpd.
pub(super) fn domain<'a>(strings: &'a Strings, activity: &Activity) -> &'a str {
    match *activity {
        Activity::Kernel(_) | Activity::Counter(_) => "KERNEL_DISPATCH",
        Activity::Transfer(_) => "MEMORY_COPY",
        Activity::Allocation(Allocation { level: MemoryLevel::Scratch, .. }) => "SCRATCH_MEMORY",
        Activity::Allocation(_) => "MEMORY_ALLOCATION",
        Activity::Call(Call { api: Api::Other(name), .. }) => &strings[name],
        Activity::Call(call) => APIS.text(call.api),
        Activity::Region(region) => REGION_DOMAINS.text(region.kind.with_origin(OriginId::UNKNOWN)),
        Activity::GraphLaunch(_) => GRAPH_DOMAIN,
        Activity::Sample(_) | Activity::Gauge(_) => Section::Sampled.key(),
    }
}

/// The name of an event in statistics and on a timeline.
pub(super) fn event_name<'a>(process: &'a Process, activity: &Activity) -> &'a str {
    match activity {
        Activity::Kernel(kernel) => &process.strings[process.kernel_name(kernel)],
        Activity::Transfer(transfer) => DIRECTIONS.text(transfer.direction),
        Activity::Allocation(allocation) => ALLOCATIONS.text((allocation.kind, allocation.level)),
        Activity::Call(Call { name, .. }) | Activity::Region(Region { name, .. }) => {
            &process.strings[*name]
        }
        Activity::GraphLaunch(_) => GRAPH_LAUNCH_NAME,
        Activity::Counter(counter) => &process.strings[counter.name],
        Activity::Sample(sample) => &process.strings[process.contexts.frame(sample.stack).function],
        Activity::Gauge(gauge) => gauge.kind.title(&process.strings),
    }
}

/// What the events of a domain on the host are.
#[derive(Clone, Copy)]
pub(super) enum HostDomain {
    Calls(Api),
    Regions(RegionKind),
}

impl HostDomain {
    pub fn parse(domain: &str, strings: &mut Strings) -> Self {
        match REGION_DOMAINS.parse(domain) {
            Some(kind) => Self::Regions(kind),
            None => Self::Calls(
                APIS.parse(domain).unwrap_or_else(|| Api::Other(strings.intern(domain))),
            ),
        }
    }

    /// `marker` is what the record's operation says, where the format has one.
    pub fn activity(self, name: StringId, marker: Option<RegionKind>, instant: bool) -> Activity {
        match self {
            Self::Calls(api) => Activity::Call(Call::new(api, name)),
            Self::Regions(RegionKind::NestedRange) => {
                let by_length = if instant { RegionKind::Mark } else { RegionKind::NestedRange };
                Activity::Region(Region { kind: marker.unwrap_or(by_length), name })
            }
            Self::Regions(kind) => Activity::Region(Region { kind, name }),
        }
    }
}

/// The activity with the size of its data and its peer, if it is a call.
pub(super) fn with_message(activity: Activity, bytes: Option<u64>, peer: Option<u32>) -> Activity {
    match activity {
        Activity::Call(call) => Activity::Call(Call { bytes, peer, ..call }),
        other => other,
    }
}

/// The numeric columns of `agent_info.csv`, in order.
pub(super) const AGENT_PROPERTIES: &str = "Cpu_Cores_Count,Simd_Count,Cpu_Core_Id_Base,\
    Simd_Id_Base,Max_Waves_Per_Simd,Lds_Size_In_Kb,Gds_Size_In_Kb,Num_Gws,Wave_Front_Size,Num_Xcc,\
    Cu_Count,Array_Count,Num_Shader_Banks,Simd_Arrays_Per_Engine,Cu_Per_Simd_Array,Simd_Per_Cu,\
    Max_Slots_Scratch_Cu,Gfx_Target_Version,Vendor_Id,Device_Id,Location_Id,Domain,\
    Drm_Render_Minor,Num_Sdma_Engines,Num_Sdma_Xgmi_Engines,Num_Sdma_Queues_Per_Engine,\
    Num_Cp_Queues,Max_Engine_Clk_Ccompute,Max_Engine_Clk_Fcompute,Sdma_Fw_Version,Fw_Version,\
    Capability,Cu_Per_Engine,Max_Waves_Per_Cu,Family_Id,Workgroup_Max_Size,Grid_Max_Size,\
    Local_Mem_Size,Hive_Id,Gpu_Id,Workgroup_Max_Dim_X,Workgroup_Max_Dim_Y,Workgroup_Max_Dim_Z,\
    Grid_Max_Dim_X,Grid_Max_Dim_Y,Grid_Max_Dim_Z";

/// An address written in hexadecimal.
pub(super) fn parse_address(text: &str) -> Option<u64> {
    let text = text.trim();
    u64::from_str_radix(text.strip_prefix("0x").or(text.strip_prefix("0X"))?, 16).ok()
}
