//! What happened when in a program: kernels, copies, calls and regions.
//!
//! A trace is a list of [`Source`]s, one for each process. A source streams its [`Event`]s, in no
//! particular order, so a trace need not fit in memory. Events are small and hold only numbers;
//! the names behind them are in the [`Process`] that comes with each.
//!
//! Correlation, stream, graph and string ids all mean something within one process only.

mod call_tree;
mod contexts;
mod event;
mod lanes;
mod nesting;
mod ordered;
mod process;
mod resource;
mod sampled;
mod statistics;
mod strings;
mod waiting;

pub use call_tree::{CallTree, NodeId};
pub use contexts::{ContextId, Contexts, Frame, FrameKind, Gauge, GaugeKind, Sample};
pub use event::{
    Activity, Allocation, AllocationKind, Api, Call, Counter, Direction, Event, GraphLaunch,
    GraphNode, HostMemory, Kernel, MemoryLevel, Placement, Region, RegionKind, Shape, Transfer,
};
pub use lanes::Lanes;
pub use nesting::{Nested, Nesting};
pub use ordered::{Census, Ordered, Sorter};
pub use process::{Agent, AgentId, AgentKind, Identity, Process, RegionTotal, Symbol, SymbolId};
pub use resource::Resource;
pub use sampled::{Cost, Function, HotFunction, Sampled, Weight};
pub use statistics::Statistics;
pub use strings::{StringId, Strings};
pub use waiting::{MpiTime, WaitWatch};

use crate::ScanError;

/// Receives each event of a scan. An error ends the scan and is returned by it.
///
/// The process holds at least the strings and symbols that the event refers to. Its threads,
/// agents and losses may be complete only when the scan returns.
pub type EventVisitor<'a> = &'a mut dyn FnMut(&Process, &Event) -> Result<(), ScanError>;

/// The trace of one process, opened but not yet read.
pub trait Source: Send + Sync {
    /// Which process this is.
    fn identity(&self) -> &Identity;

    /// Visits every event once, and returns all that is known about the process.
    ///
    /// A source can be scanned any number of times, and gives the same ids each time. Damage
    /// that leaves the rest readable is a warning in the result, not an error.
    fn scan(&self, visit: EventVisitor<'_>) -> Result<Process, ScanError>;

    /// Reads the events into time order, in bounded memory.
    fn ordered(&self) -> Result<Ordered, ScanError> {
        let mut sorter = Sorter::default();
        let process = self.scan(&mut |_, event| sorter.push(*event))?;
        sorter.finish(process)
    }
}

/// A trace held in memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loaded {
    /// The process.
    pub process: Process,
    /// Its events.
    pub events: Vec<Event>,
}

impl Loaded {
    /// Reads all of a source.
    pub fn read(source: &dyn Source) -> Result<Self, ScanError> {
        let mut events = Vec::new();
        let process = source.scan(&mut |_, event| {
            events.push(*event);
            Ok(())
        })?;
        Ok(Self { process, events })
    }
}

impl Source for Loaded {
    fn identity(&self) -> &Identity {
        &self.process.identity
    }

    fn scan(&self, visit: EventVisitor<'_>) -> Result<Process, ScanError> {
        self.events.iter().try_for_each(|event| visit(&self.process, event))?;
        Ok(self.process.clone())
    }
}
