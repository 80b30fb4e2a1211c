//! What sampling observes: call stacks, and readings of the whole process.

use serde::{Deserialize, Serialize};

use super::contexts::ContextId;
use super::resource::Resource;
use super::strings::{StringId, Strings};

/// Where a thread was found. Its event spans the time that it stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    /// The call stack.
    pub stack: ContextId,
    /// Whether the thread was off the processor. Only wall-clock sampling sees that.
    pub waiting: bool,
}

/// A reading of something about the whole process.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gauge {
    /// What was read.
    pub kind: GaugeKind,
    /// Its value, in [`GaugeKind::unit`].
    pub value: f64,
}

/// What a [`Gauge`] reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum GaugeKind {
    /// Memory in RAM, at the event's end.
    ResidentMemory,
    /// Address space in use, at the event's end.
    VirtualMemory,
    /// Processor time over the event's span, divided by that span.
    CpuLoad,
    /// A sensor of the machine, at the event's end.
    #[expect(missing_docs)]
    Sensor { name: StringId, unit: StringId },
    /// What the region with this name, and the event's thread and times, used.
    Used(Resource, StringId),
}

impl GaugeKind {
    /// Every kind that is of the whole process.
    pub const ALL: [Self; 3] = [Self::ResidentMemory, Self::VirtualMemory, Self::CpuLoad];

    /// Whether its readings make a curve over time. What regions used is only for profiles.
    pub fn is_curve(self) -> bool {
        !matches!(self, Self::Used(..))
    }

    /// What to call it.
    pub fn title(self, strings: &Strings) -> &str {
        match self {
            Self::ResidentMemory => "Resident memory",
            Self::VirtualMemory => "Virtual memory",
            Self::CpuLoad => "CPU load",
            Self::Sensor { name, .. } => &strings[name],
            Self::Used(..) => "Used by a region",
        }
    }

    /// The unit of its values.
    pub fn unit(self, strings: &Strings) -> &str {
        match self {
            Self::CpuLoad => "cores",
            Self::Sensor { unit, .. } => &strings[unit],
            Self::Used(..) => "",
            _ => "bytes",
        }
    }
}
