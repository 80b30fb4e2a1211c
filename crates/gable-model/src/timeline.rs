//! What happened when in a program: kernels, copies, calls and regions.
//!
//! A trace is a list of [`Source`]s, one for each process. A source streams its [`Event`]s, in no
//! particular order, so a trace need not fit in memory. Events are small and hold only numbers;
//! the names behind them are in the [`Process`] that comes with each.
//!
//! Correlation, stream, graph and string ids all mean something within one process only.

mod agent;
mod autograd;
mod call_tree;
mod captures;
mod collective;
mod contexts;
mod enclosure;
mod event;
mod lanes;
mod launch_contexts;
mod nesting;
mod ordered;
mod origins;
mod owners;
mod precedence;
mod process;
mod python;
mod region;
mod resource;
mod sample;
mod sampled;
mod source;
mod spill;
mod statistics;
mod strings;
mod symbol;
mod waiting;

#[cfg(test)]
mod context_tests;

pub use agent::{Agent, AgentId, AgentKind};
pub use call_tree::{CallTree, NodeId};
pub use collective::Collective;
pub use contexts::{ContextId, Contexts, Frame, FrameKind};
pub use event::{
    Activity, Allocation, AllocationKind, Api, Call, Counter, Direction, Event, GraphLaunch,
    GraphNode, HostMemory, Kernel, MemoryLevel, Placement, Shape, Transfer,
};
pub use lanes::Lanes;
pub use nesting::{MAX_REGION_DEPTH, Nested, Nesting};
pub use ordered::{Census, Ordered, Sorter};
pub use origins::{Origin, OriginId, Origins, SourceLine};
pub use owners::OWN_NAME;
pub use process::{Identity, Process, RegionTotal};
pub use python::{PythonStacks, PythonWait};
pub use region::{Region, RegionKind};
pub use resource::Resource;
pub use sample::{Gauge, GaugeKind, Sample};
pub use sampled::{Cost, Function, HotFunction, Sampled, Weight};
pub use source::{EventVisitor, Loaded, Source};
pub use statistics::{RegionTimes, Statistics, TimedCalls};
pub use strings::{StringId, Strings};
pub use symbol::{Symbol, SymbolId};
pub use waiting::{Barrier, MpiTime, WaitWatch};

/// The name of the sensor that is 0 between the windows in which a profile records kernels, and
/// else 1.
pub const RECORDING_SENSOR: &str = "kernels recorded";
