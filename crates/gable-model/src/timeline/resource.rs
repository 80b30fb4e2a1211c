//! What a region can be measured in besides time on the wall.

use serde::{Deserialize, Serialize};

/// Something that a region uses. Times are in nanoseconds and sizes in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Resource {
    /// Processor time of the whole process.
    CpuTime,
    /// The part of it outside the kernel.
    UserTime,
    /// The part of it inside the kernel.
    SystemTime,
    /// Processor time of the region's thread.
    ThreadTime,
    /// Growth of the most memory that the process has had in RAM.
    PeakResident,
    /// The thread's page faults that read no storage.
    MinorFaults,
    /// The thread's page faults that did.
    MajorFaults,
    /// How often the thread gave up the processor.
    VoluntarySwitches,
    /// How often the processor was taken from it.
    ForcedSwitches,
    /// What the thread read from storage.
    BytesRead,
    /// What the thread wrote to storage.
    BytesWritten,
    /// What Kokkos allocated or freed.
    KokkosMemory,
    /// How often the thread caused an event of the processor, by its place in [`Self::EVENTS`].
    Event(u8),
}

impl Resource {
    /// Those that the operating system counts, in the order of a recording's readings.
    pub const COUNTED: [Self; 11] = [
        Self::CpuTime,
        Self::UserTime,
        Self::SystemTime,
        Self::ThreadTime,
        Self::PeakResident,
        Self::MinorFaults,
        Self::MajorFaults,
        Self::VoluntarySwitches,
        Self::ForcedSwitches,
        Self::BytesRead,
        Self::BytesWritten,
    ];

    /// The name of each event in Linux, and in PAPI if that has one, in the order of a recording.
    pub const EVENTS: [(&str, &str); 10] = [
        ("PERF_COUNT_HW_CPU_CYCLES", "PAPI_TOT_CYC"),
        ("PERF_COUNT_HW_INSTRUCTIONS", "PAPI_TOT_INS"),
        ("PERF_COUNT_HW_CACHE_REFERENCES", "PAPI_L3_TCA"),
        ("PERF_COUNT_HW_CACHE_MISSES", "PAPI_L3_TCM"),
        ("PERF_COUNT_HW_BRANCH_INSTRUCTIONS", "PAPI_BR_INS"),
        ("PERF_COUNT_HW_BRANCH_MISSES", "PAPI_BR_MSP"),
        ("PERF_COUNT_HW_STALLED_CYCLES_FRONTEND", ""),
        ("PERF_COUNT_HW_STALLED_CYCLES_BACKEND", ""),
        ("PERF_COUNT_HW_REF_CPU_CYCLES", "PAPI_REF_CYC"),
        ("PERF_COUNT_SW_PAGE_FAULTS", ""),
    ];

    /// Its bit in a set of resources.
    pub fn bit(self) -> u32 {
        let counted = Self::COUNTED.len();
        1 << match self {
            Self::Event(index) => counted + 1 + usize::from(index),
            _ => Self::COUNTED.iter().position(|&other| other == self).unwrap_or(counted),
        }
    }
}
