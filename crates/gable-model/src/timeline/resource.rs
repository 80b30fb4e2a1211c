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

    /// Its bit in a set of resources.
    pub fn bit(self) -> u32 {
        1 << self as u32
    }
}
