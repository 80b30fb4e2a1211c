//! The structures and constants of NVIDIA's headers that gable uses, under NVIDIA's names.
//!
//! A structure is declared only as far as its last field that CUDA 12.6 has: later releases
//! append. The macros also list each offset, size and value, which a test checks against the
//! headers themselves.
#![allow(non_snake_case, non_upper_case_globals, missing_docs, reason = "the names are NVIDIA's")]

use std::ffi::{CStr, c_char, c_void};
use std::mem::offset_of;

/// A pointer that only NVIDIA's libraries look behind.
pub type Handle = *mut c_void;

/// A field of a C structure, as gable declares it.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub name: &'static str,
    pub offset: usize,
    pub size: usize,
}

/// A C structure, as gable declares it.
#[derive(Clone, Copy, Debug)]
pub struct Structure {
    /// Its name in C. A final `#` stands for the version number of an activity record.
    pub name: &'static str,
    pub fields: &'static [Field],
}

/// The fields that a CUPTI function takes after the two that all of them begin with.
pub(crate) trait Call {
    const FUNCTION: &'static CStr;
    const FIELDS: &'static [Field];
}

#[repr(C)]
pub(crate) struct Parameters<T> {
    structSize: usize,
    pPriv: Handle,
    pub(crate) fields: T,
}

const HEADER: usize = size_of::<Parameters<()>>();

impl<T: Call> Parameters<T> {
    pub(crate) fn new(fields: T) -> Self {
        // CUPTI tells versions apart by this size, which leaves out trailing padding, and by an
        // oversight of its header one field.
        let last = T::FIELDS.iter().rfind(|field| field.name != "pMetricsData");
        let structSize = last.map_or(HEADER, |last| last.offset + last.size);
        Self { structSize, pPriv: Handle::default(), fields }
    }
}

macro_rules! fields {
    ($rust:ident + $base:expr, $($field:ident: $type:ty),*) => {
        &[$(Field {
            name: stringify!($field),
            offset: $base + offset_of!($rust, $field),
            size: size_of::<$type>(),
        }),*]
    };
}

macro_rules! calls {
    ($($rust:ident = $function:literal($c:literal) { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[repr(C)]
            #[derive(Default)]
            pub(crate) struct $rust { $(pub(crate) $field: $type),* }

            impl Call for $rust {
                const FUNCTION: &'static CStr = $function;
                const FIELDS: &'static [Field] = fields!($rust + HEADER, $($field: $type),*);
            }
        )*
        /// The structures that gable passes to CUPTI.
        pub const PARAMETERS: &[Structure] = &[$(Structure { name: $c, fields: $rust::FIELDS }),*];
    };
}

macro_rules! records {
    ($($rust:ident = $c:literal { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy, Debug, Default)]
            pub struct $rust { $(pub $field: $type),* }
        )*
        /// The structures that CUPTI passes to gable.
        pub const RECORDS: &[Structure] =
            &[$(Structure { name: $c, fields: fields!($rust + 0, $($field: $type),*) }),*];
    };
}

macro_rules! constants {
    ($($name:ident = $value:literal),* $(,)?) => {
        $(pub const $name: u32 = $value;)*
        /// Every constant, by its name in C.
        pub const CONSTANTS: &[(&str, u32)] = &[$((stringify!($name), $value)),*];
    };
}

calls! {
    ProfilerInitialize = c"cuptiProfilerInitialize"("CUpti_Profiler_Initialize_Params") {}
    GetChipName = c"cuptiDeviceGetChipName"("CUpti_Device_GetChipName_Params") {
        deviceIndex: usize, pChipName: *const c_char,
    }

    HostInitialize = c"cuptiProfilerHostInitialize"("CUpti_Profiler_Host_Initialize_Params") {
        profilerType: u32, pChipName: *const c_char, pCounterAvailabilityImage: *const u8,
        pHostObject: Handle,
    }
    HostDeinitialize = c"cuptiProfilerHostDeinitialize"("CUpti_Profiler_Host_Deinitialize_Params") {
        pHostObject: Handle,
    }
    AddMetrics = c"cuptiProfilerHostConfigAddMetrics"("CUpti_Profiler_Host_ConfigAddMetrics_Params") {
        pHostObject: Handle, ppMetricNames: *const *const c_char, numMetrics: usize,
    }
    GetConfigImageSize = c"cuptiProfilerHostGetConfigImageSize"("CUpti_Profiler_Host_GetConfigImageSize_Params") {
        pHostObject: Handle, configImageSize: usize,
    }
    GetConfigImage = c"cuptiProfilerHostGetConfigImage"("CUpti_Profiler_Host_GetConfigImage_Params") {
        pHostObject: Handle, configImageSize: usize, pConfigImage: *mut u8,
    }
    GetNumOfPasses = c"cuptiProfilerHostGetNumOfPasses"("CUpti_Profiler_Host_GetNumOfPasses_Params") {
        configImageSize: usize, pConfigImage: *const u8, numOfPasses: usize,
    }
    Evaluate = c"cuptiProfilerHostEvaluateToGpuValues"("CUpti_Profiler_Host_EvaluateToGpuValues_Params") {
        pHostObject: Handle, pCounterDataImage: *const u8, counterDataImageSize: usize,
        rangeIndex: usize, ppMetricNames: *const *const c_char, numMetrics: usize,
        pMetricValues: *mut f64,
    }

    Enable = c"cuptiRangeProfilerEnable"("CUpti_RangeProfiler_Enable_Params") {
        ctx: Handle, pRangeProfilerObject: Handle,
    }
    Disable = c"cuptiRangeProfilerDisable"("CUpti_RangeProfiler_Disable_Params") {
        pRangeProfilerObject: Handle,
    }
    GetCounterDataSize = c"cuptiRangeProfilerGetCounterDataSize"("CUpti_RangeProfiler_GetCounterDataSize_Params") {
        pRangeProfilerObject: Handle, pMetricNames: *const *const c_char, numMetrics: usize,
        maxNumOfRanges: usize, maxNumRangeTreeNodes: u32, counterDataSize: usize,
    }
    InitializeCounterData = c"cuptiRangeProfilerCounterDataImageInitialize"("CUpti_RangeProfiler_CounterDataImage_Initialize_Params") {
        pRangeProfilerObject: Handle, counterDataSize: usize, pCounterData: *mut u8,
    }
    SetConfig = c"cuptiRangeProfilerSetConfig"("CUpti_RangeProfiler_SetConfig_Params") {
        pRangeProfilerObject: Handle, configSize: usize, pConfig: *const u8,
        counterDataImageSize: usize, pCounterDataImage: *mut u8, range: u32, replayMode: u32,
        maxRangesPerPass: usize, numNestingLevels: u16, minNestingLevel: u16, passIndex: usize,
        targetNestingLevel: u16,
    }
    Start = c"cuptiRangeProfilerStart"("CUpti_RangeProfiler_Start_Params") {
        pRangeProfilerObject: Handle,
    }
    Stop = c"cuptiRangeProfilerStop"("CUpti_RangeProfiler_Stop_Params") {
        pRangeProfilerObject: Handle, passIndex: usize, targetNestingLevel: usize,
        isAllPassSubmitted: u8,
    }
    DecodeData = c"cuptiRangeProfilerDecodeData"("CUpti_RangeProfiler_DecodeData_Params") {
        pRangeProfilerObject: Handle, numOfRangeDropped: usize,
    }
    GetCounterDataInfo = c"cuptiRangeProfilerGetCounterDataInfo"("CUpti_RangeProfiler_GetCounterDataInfo_Params") {
        pCounterDataImage: *const u8, counterDataImageSize: usize, numTotalRanges: usize,
    }

    SamplerEnable = c"cuptiPmSamplingEnable"("CUpti_PmSampling_Enable_Params") {
        deviceIndex: usize, pPmSamplingObject: Handle,
    }
    SamplerDisable = c"cuptiPmSamplingDisable"("CUpti_PmSampling_Disable_Params") {
        pPmSamplingObject: Handle,
    }
    SamplerSetConfig = c"cuptiPmSamplingSetConfig"("CUpti_PmSampling_SetConfig_Params") {
        pPmSamplingObject: Handle, configSize: usize, pConfig: *const u8, hardwareBufferSize: usize,
        samplingInterval: u64, triggerMode: u32,
    }
    SamplerStart = c"cuptiPmSamplingStart"("CUpti_PmSampling_Start_Params") {
        pPmSamplingObject: Handle,
    }
    SamplerStop = c"cuptiPmSamplingStop"("CUpti_PmSampling_Stop_Params") {
        pPmSamplingObject: Handle,
    }
    SamplerGetDataSize = c"cuptiPmSamplingGetCounterDataSize"("CUpti_PmSampling_GetCounterDataSize_Params") {
        pPmSamplingObject: Handle, pMetricNames: *const *const c_char, numMetrics: usize,
        maxSamples: u32, counterDataSize: usize,
    }
    SamplerInitializeData = c"cuptiPmSamplingCounterDataImageInitialize"("CUpti_PmSampling_CounterDataImage_Initialize_Params") {
        pPmSamplingObject: Handle, counterDataSize: usize, pCounterData: *mut u8,
    }
    SamplerDecodeData = c"cuptiPmSamplingDecodeData"("CUpti_PmSampling_DecodeData_Params") {
        pPmSamplingObject: Handle, pCounterDataImage: *mut u8, counterDataImageSize: usize,
        decodeStopReason: u32, overflow: u8,
    }
    SamplerGetDataInfo = c"cuptiPmSamplingGetCounterDataInfo"("CUpti_PmSampling_GetCounterDataInfo_Params") {
        pCounterDataImage: *const u8, counterDataImageSize: usize, numTotalSamples: usize,
        numPopulatedSamples: usize, numCompletedSamples: usize,
    }
    SamplerGetSampleInfo = c"cuptiPmSamplingCounterDataGetSampleInfo"("CUpti_PmSampling_CounterData_GetSampleInfo_Params") {
        pPmSamplingObject: Handle, pCounterDataImage: *const u8, counterDataImageSize: usize,
        sampleIndex: usize, startTimestamp: u64, endTimestamp: u64,
    }

    PcEnable = c"cuptiPCSamplingEnable"("CUpti_PCSamplingEnableParams") { ctx: Handle }
    PcDisable = c"cuptiPCSamplingDisable"("CUpti_PCSamplingDisableParams") { ctx: Handle }
    PcStart = c"cuptiPCSamplingStart"("CUpti_PCSamplingStartParams") { ctx: Handle }
    PcStop = c"cuptiPCSamplingStop"("CUpti_PCSamplingStopParams") { ctx: Handle }
    PcConfigure = c"cuptiPCSamplingSetConfigurationAttribute"("CUpti_PCSamplingConfigurationInfoParams") {
        ctx: Handle, numAttributes: usize, pPCSamplingConfigurationInfo: *mut PcAttribute,
    }
    PcCountReasons = c"cuptiPCSamplingGetNumStallReasons"("CUpti_PCSamplingGetNumStallReasonsParams") {
        ctx: Handle, numStallReasons: *mut usize,
    }
    PcListReasons = c"cuptiPCSamplingGetStallReasons"("CUpti_PCSamplingGetStallReasonsParams") {
        ctx: Handle, numStallReasons: usize, stallReasonIndex: *mut u32,
        stallReasons: *mut *mut c_char,
    }
    PcGetData = c"cuptiPCSamplingGetData"("CUpti_PCSamplingGetDataParams") {
        ctx: Handle, pcSamplingData: Handle,
    }

    SassDescribe = c"cuptiSassMetricsGetProperties"("CUpti_SassMetrics_GetProperties_Params") {
        pChipName: *const c_char, pMetricName: *const c_char, metric: SassDetails,
    }
    SassConfigure = c"cuptiSassMetricsSetConfig"("CUpti_SassMetricsSetConfig_Params") {
        numOfMetricConfig: usize, pConfigs: *mut SassConfig, deviceIndex: u32,
    }
    SassEnable = c"cuptiSassMetricsEnable"("CUpti_SassMetricsEnable_Params") {
        ctx: Handle, enableLazyPatching: u8,
    }
    SassGetSizes = c"cuptiSassMetricsGetDataProperties"("CUpti_SassMetricsGetDataProperties_Params") {
        ctx: Handle, numOfPatchedInstructionRecords: usize, numOfInstances: usize,
    }
    SassFlush = c"cuptiSassMetricsFlushData"("CUpti_SassMetricsFlushData_Params") {
        ctx: Handle, numOfPatchedInstructionRecords: usize, numOfInstances: usize,
        pMetricsData: *mut SassData,
    }
}

records! {
    Kernel = "CUpti_ActivityKernel#" {
        kind: u32, cacheConfig: u8, sharedMemoryConfig: u8, registersPerThread: u16,
        partitionedGlobalCacheRequested: u32, partitionedGlobalCacheExecuted: u32,
        start: u64, end: u64, completed: u64, deviceId: u32, contextId: u32, streamId: u32,
        gridX: u32, gridY: u32, gridZ: u32, blockX: u32, blockY: u32, blockZ: u32,
        staticSharedMemory: u32, dynamicSharedMemory: u32, localMemoryPerThread: u32,
        localMemoryTotal: u32, correlationId: u32, gridId: i64, name: *const c_char,
        reserved0: Handle, queued: u64, submitted: u64, launchType: u8,
        isSharedMemoryCarveoutRequested: u8, sharedMemoryCarveoutRequested: u8, padding: u8,
        sharedMemoryExecuted: u32, graphNodeId: u64, shmemLimitConfig: u32, graphId: u32,
    }
    Memcpy = "CUpti_ActivityMemcpy#" {
        kind: u32, copyKind: u8, srcKind: u8, dstKind: u8, flags: u8, bytes: u64, start: u64,
        end: u64, deviceId: u32, contextId: u32, streamId: u32, correlationId: u32,
        runtimeCorrelationId: u32, pad: u32, reserved0: Handle, graphNodeId: u64, graphId: u32,
    }
    PeerMemcpy = "CUpti_ActivityMemcpyPtoP#" {
        kind: u32, copyKind: u8, srcKind: u8, dstKind: u8, flags: u8, bytes: u64, start: u64,
        end: u64, deviceId: u32, contextId: u32, streamId: u32, srcDeviceId: u32,
        srcContextId: u32, dstDeviceId: u32, dstContextId: u32, correlationId: u32,
        reserved0: Handle, graphNodeId: u64, graphId: u32,
    }
    Memset = "CUpti_ActivityMemset#" {
        kind: u32, value: u32, bytes: u64, start: u64, end: u64, deviceId: u32, contextId: u32,
        streamId: u32, correlationId: u32, flags: u16, memoryKind: u16, pad: u32,
        reserved0: Handle, graphNodeId: u64, graphId: u32,
    }
    Memory = "CUpti_ActivityMemory#" {
        kind: u32, memoryOperationType: u32, memoryKind: u32, correlationId: u32, address: u64,
        bytes: u64, timestamp: u64, PC: u64, processId: u32, deviceId: u32,
    }
    Api = "CUpti_ActivityAPI" {
        kind: u32, cbid: u32, start: u64, end: u64, processId: u32, threadId: u32,
        correlationId: u32,
    }
    Device = "CUpti_ActivityDevice#" {
        kind: u32, flags: u32, globalMemoryBandwidth: u64, globalMemorySize: u64,
        constantMemorySize: u32, l2CacheSize: u32, numThreadsPerWarp: u32, coreClockRate: u32,
        numMemcpyEngines: u32, numMultiprocessors: u32, maxIPC: u32,
        maxWarpsPerMultiprocessor: u32, maxBlocksPerMultiprocessor: u32,
        maxSharedMemoryPerMultiprocessor: u32, maxRegistersPerMultiprocessor: u32,
        maxRegistersPerBlock: u32, maxSharedMemoryPerBlock: u32, maxThreadsPerBlock: u32,
        maxBlockDimX: u32, maxBlockDimY: u32, maxBlockDimZ: u32, maxGridDimX: u32,
        maxGridDimY: u32, maxGridDimZ: u32, computeCapabilityMajor: u32,
        computeCapabilityMinor: u32, id: u32, eccEnabled: u32, uuid: [u8; 16],
        name: *const c_char, isCudaVisible: u8,
    }
    ContextRecord = "CUpti_ActivityContext#" {
        kind: u32, contextId: u32, deviceId: u32, computeApiKind: u16, nullStreamId: u16,
    }
    GraphLaunch = "cuGraphLaunch_params" { hGraph: Handle }
    GraphInstantiate = "cuGraphInstantiateWithFlags_params" { phGraphExec: *const Handle, hGraph: Handle }
    CallbackData = "CUpti_CallbackData" {
        callbackSite: u32, functionName: *const c_char, functionParams: *const c_void,
        functionReturnValue: *const u32, symbolName: *const c_char, context: Handle,
        contextUid: u32, correlationData: *mut u64, correlationId: u32,
    }
    LaunchKernel = "cuLaunchKernel_params" {
        f: Handle, gridDimX: u32, gridDimY: u32, gridDimZ: u32, blockDimX: u32, blockDimY: u32,
        blockDimZ: u32, sharedMemBytes: u32, hStream: Handle,
    }
    LaunchCooperativeKernel = "cuLaunchCooperativeKernel_params" {
        f: Handle, gridDimX: u32, gridDimY: u32, gridDimZ: u32, blockDimX: u32, blockDimY: u32,
        blockDimZ: u32, sharedMemBytes: u32, hStream: Handle,
    }
    LaunchKernelEx = "cuLaunchKernelEx_params" { config: *const LaunchConfig, f: Handle }
    LaunchConfig = "CUlaunchConfig" {
        gridDimX: u32, gridDimY: u32, gridDimZ: u32, blockDimX: u32, blockDimY: u32,
        blockDimZ: u32, sharedMemBytes: u32, hStream: Handle,
    }

    ResourceData = "CUpti_ResourceData" {
        context: Handle, resourceHandle: Handle, resourceDescriptor: Handle,
    }
    ModuleData = "CUpti_ModuleResourceData" { moduleId: u32, cubinSize: usize, pCubin: *const c_char }
    CubinCrc = "CUpti_GetCubinCrcParams" {
        size: usize, cubinSize: usize, cubin: *const c_void, cubinCrc: u64,
    }
    PcAttribute = "CUpti_PCSamplingConfigurationInfo" {
        attributeType: u32, attributeStatus: u32, attributeData: [u64; 3],
    }
    PcSamples = "CUpti_PCSamplingData" {
        size: usize, collectNumPcs: usize, totalSamples: u64, droppedSamples: u64,
        totalNumPcs: usize, remainingNumPcs: usize, rangeId: u64, pPcData: *mut PcData,
        nonUsrKernelsTotalSamples: u64, hardwareBufferFull: u8,
    }
    PcData = "CUpti_PCSamplingPCData" {
        size: usize, cubinCrc: u64, pcOffset: u64, functionIndex: u32, pad: u32,
        functionName: *const c_char, stallReasonCount: usize, stallReason: *mut StallCount,
        correlationId: u32,
    }
    StallCount = "CUpti_PCSamplingStallReason" { pcSamplingStallReasonIndex: u32, samples: u32 }
    SassDetails = "CUpti_SassMetrics_MetricDetails" {
        metricId: u64, pMetricName: *const c_char, pMetricDescription: *const c_char,
    }
    SassConfig = "CUpti_SassMetrics_Config" { metricId: u64, outputGranularity: u8 }
    SassValue = "CUpti_SassMetrics_InstanceValue" { metricId: u64, value: u64 }
    SassData = "CUpti_SassMetrics_Data" {
        structSize: usize, pPriv: Handle, cubinCrc: u32, functionIndex: u32,
        functionName: *const c_char, pcOffset: u32, pInstanceValues: *mut SassValue,
    }
}

constants! {
    CUPTI_ERROR_OUT_OF_MEMORY = 8,
    CUPTI_ERROR_HARDWARE_BUSY = 26,
    CUPTI_ERROR_INSUFFICIENT_PRIVILEGES = 35,
    CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = 39,
    CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES = 40,
    CUPTI_ACTIVITY_KIND_MEMCPY = 1,
    CUPTI_ACTIVITY_KIND_MEMSET = 2,
    CUPTI_ACTIVITY_KIND_DRIVER = 4,
    CUPTI_ACTIVITY_KIND_RUNTIME = 5,
    CUPTI_ACTIVITY_KIND_DEVICE = 8,
    CUPTI_ACTIVITY_KIND_CONTEXT = 9,
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL = 10,
    CUPTI_ACTIVITY_KIND_MEMCPY2 = 22,
    CUPTI_ACTIVITY_KIND_MEMORY2 = 49,
    CUPTI_ACTIVITY_MEMCPY_KIND_HTOD = 1,
    CUPTI_ACTIVITY_MEMCPY_KIND_DTOH = 2,
    CUPTI_ACTIVITY_MEMCPY_KIND_HTOA = 3,
    CUPTI_ACTIVITY_MEMCPY_KIND_ATOH = 4,
    CUPTI_ACTIVITY_MEMCPY_KIND_HTOH = 9,
    CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE = 1,
    CUPTI_ACTIVITY_MEMORY_KIND_PINNED = 2,
    CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE = 2,
    CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM = 1,
    CUPTI_ACTIVITY_FLAG_FLUSH_FORCED = 1,
    CUPTI_API_ENTER = 0,
    CUPTI_CB_DOMAIN_DRIVER_API = 1,
    CUPTI_CB_DOMAIN_RUNTIME_API = 2,
    CUPTI_CB_DOMAIN_RESOURCE = 3,
    CUPTI_CBID_RESOURCE_MODULE_LOADED = 6,
    CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING = 7,
    CUPTI_STALL_REASON_STRING_SIZE = 128,
    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD = 1,
    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE = 4,
    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_ENABLE_START_STOP_CONTROL = 6,
    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER = 8,
    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_WORKER_THREAD_PERIODIC_SLEEP_SPAN = 9,
    CUPTI_PROFILER_TYPE_RANGE_PROFILER = 0,
    CUPTI_PROFILER_TYPE_PM_SAMPLING = 1,
    CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL = 0,
    CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL = 1,
    CU_STREAM_CAPTURE_STATUS_NONE = 0,
    CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES = 3,
    CU_DEVICE_ATTRIBUTE_WARP_SIZE = 10,
    CU_DEVICE_ATTRIBUTE_CLOCK_RATE = 13,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE = 36,
    CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH = 37,
    CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE = 38,
    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR = 39,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR = 81,
    CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR = 82,
    CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO = 87,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR = 106,
    CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK = 111,
    CUPTI_AutoRange = 1,
    CUPTI_UserReplay = 3,
}
