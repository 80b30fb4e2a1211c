//! What encloses a sample or a launch, stored as a tree so that common callers are stored once.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::{RegionKind, Resource, StringId, Strings};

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

/// What sort of thing a [`Frame`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameKind {
    /// A compiled function.
    Native,
    /// A Python function.
    Python,
    /// An operator of a framework, such as `aten::mm`.
    Operator,
    /// A named part of the program.
    Region(RegionKind),
}

/// One step of a context: a place in a function, an operator or a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// What sort it is.
    pub kind: FrameKind,
    /// The demangled name. A name in square brackets is a remark, such as `[stack cut]`.
    pub function: StringId,
    /// The path of the program or library.
    pub module: Option<StringId>,
    /// The source file.
    pub file: Option<StringId>,
    /// The line that was running or, in a caller, the line of the call.
    pub line: Option<u32>,
    /// Whether the compiler merged the function into its caller.
    pub inlined: bool,
}

/// A call stack in [`Contexts`]: its innermost frame and the stack of its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ContextId(u32);

impl ContextId {
    /// Ids count from 0 with no gaps, and a caller's is below its callee's.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The distinct call stacks of a process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contexts(IndexSet<(Option<ContextId>, Frame), RandomState>);

impl Contexts {
    /// The stack in which `caller` has called `frame`, which is added if it is new.
    pub fn intern(&mut self, caller: Option<ContextId>, frame: Frame) -> ContextId {
        ContextId(self.0.insert_full((caller, frame)).0 as u32)
    }

    /// The innermost frame of a stack.
    pub fn frame(&self, stack: ContextId) -> &Frame {
        &self.0[stack.index()].1
    }

    /// A stack without its innermost frame.
    pub fn caller(&self, stack: ContextId) -> Option<ContextId> {
        self.0[stack.index()].0
    }

    /// A stack, then that of its caller, and so on outwards.
    pub fn outwards(&self, stack: ContextId) -> impl Iterator<Item = ContextId> {
        std::iter::successors(Some(stack), |&stack| self.caller(stack))
    }

    /// Every stack, callers first.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = ContextId> + DoubleEndedIterator + use<> {
        (0..self.0.len() as u32).map(ContextId)
    }
}
