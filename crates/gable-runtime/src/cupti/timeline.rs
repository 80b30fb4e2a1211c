//! Turns CUPTI's activity records into the records of a trace.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use gable_cupti::timeline::Activity;
use gable_cupti::{Cupti, layout};
use gable_wire::records::timeline::{
    ApiCall, DefaultStream, Gpu, HOST, KernelRun, MemoryChange, MemoryCopy, MemoryFill, Work,
};

use crate::recorder::Stream;

/// The fields that the records of kernels, copies and fills all have.
macro_rules! work {
    ($record:expr) => {
        Work {
            start_ns: $record.start,
            end_ns: $record.end,
            correlation: $record.correlationId,
            device: $record.deviceId,
            stream: $record.streamId,
            graph: $record.graphId,
            node: $record.graphNodeId,
        }
    };
}

/// When an event began and ended.
pub(super) fn span(activity: &Activity<'_>) -> Option<[u64; 2]> {
    match activity {
        Activity::Kernel(kernel, _) => Some([kernel.start, kernel.end]),
        Activity::Copy(copy) => Some([copy.start, copy.end]),
        Activity::PeerCopy(copy) => Some([copy.start, copy.end]),
        Activity::Fill(fill) => Some([fill.start, fill.end]),
        Activity::Call(call) => Some([call.start, call.end]),
        Activity::Memory(memory) => Some([memory.timestamp; 2]),
        Activity::Device(..) | Activity::Context(_) => None,
    }
}

pub(super) fn write(cupti: &Cupti, stream: &mut Stream, activity: &Activity<'_>) {
    match *activity {
        Activity::Kernel(kernel, name) => {
            let name = stream.intern(name.to_bytes());
            stream.write(&KernelRun {
                work: work!(kernel),
                name,
                grid: [kernel.gridX, kernel.gridY, kernel.gridZ],
                block: [kernel.blockX, kernel.blockY, kernel.blockZ],
                shared_bytes: kernel.staticSharedMemory.saturating_add(kernel.dynamicSharedMemory),
                local_bytes: kernel.localMemoryPerThread,
                registers: kernel.registersPerThread,
            });
        }
        Activity::Copy(copy) => stream.write(&memory_copy(copy)),
        Activity::PeerCopy(copy) => stream.write(&MemoryCopy {
            work: work!(copy),
            bytes: copy.bytes,
            source: copy.srcDeviceId,
            destination: copy.dstDeviceId,
            ..MemoryCopy::default()
        }),
        Activity::Fill(fill) => stream.write(&MemoryFill { work: work!(fill), bytes: fill.bytes }),
        Activity::Memory(memory) => stream.write(&memory_change(memory)),
        Activity::Call(call) => {
            let name = stream.intern(function_name(cupti, call).as_bytes());
            stream.write(&ApiCall {
                start_ns: call.start,
                end_ns: call.end,
                correlation: call.correlationId,
                tid: call.threadId,
                name,
                driver: call.kind == layout::CUPTI_ACTIVITY_KIND_DRIVER,
            });
        }
        Activity::Device(device, _) if device.isCudaVisible == 0 => {}
        Activity::Device(device, name) => {
            let name = stream.intern(name.to_bytes());
            stream.write(&Gpu {
                device: device.id,
                name,
                capability: [device.computeCapabilityMajor, device.computeCapabilityMinor],
                multiprocessors: device.numMultiprocessors,
                warp_size: device.numThreadsPerWarp,
                max_warps: device.maxWarpsPerMultiprocessor,
                memory_bytes: device.globalMemorySize,
            });
        }
        Activity::Context(context) => {
            stream.write(&DefaultStream { stream: context.nullStreamId.into() })
        }
    }
}

fn memory_copy(copy: &layout::Memcpy) -> MemoryCopy {
    let device = copy.deviceId;
    let (source, destination) = match copy.copyKind.into() {
        layout::CUPTI_ACTIVITY_MEMCPY_KIND_HTOD | layout::CUPTI_ACTIVITY_MEMCPY_KIND_HTOA => {
            (HOST, device)
        }
        layout::CUPTI_ACTIVITY_MEMCPY_KIND_DTOH | layout::CUPTI_ACTIVITY_MEMCPY_KIND_ATOH => {
            (device, HOST)
        }
        layout::CUPTI_ACTIVITY_MEMCPY_KIND_HTOH => (HOST, HOST),
        _ => (device, device),
    };
    let kinds = [copy.srcKind, copy.dstKind].map(u32::from);
    MemoryCopy {
        work: work!(copy),
        bytes: copy.bytes,
        source,
        destination,
        pageable: kinds.contains(&layout::CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE),
        pinned: kinds.contains(&layout::CUPTI_ACTIVITY_MEMORY_KIND_PINNED),
    }
}

fn memory_change(memory: &layout::Memory) -> MemoryChange {
    let on_host = matches!(
        memory.memoryKind,
        layout::CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE | layout::CUPTI_ACTIVITY_MEMORY_KIND_PINNED
    );
    MemoryChange {
        time_ns: memory.timestamp,
        correlation: memory.correlationId,
        device: if on_host { HOST } else { memory.deviceId },
        address: memory.address,
        bytes: memory.bytes,
        freed: memory.memoryOperationType == layout::CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE,
    }
}

fn function_name(cupti: &Cupti, call: &layout::Api) -> &'static str {
    static NAMES: Mutex<BTreeMap<(u32, u32), &str>> = Mutex::new(BTreeMap::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    names.entry((call.kind, call.cbid)).or_insert_with(|| cupti.function_name(call))
}
