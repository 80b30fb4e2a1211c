//! Where the events of a process come from.

use super::event::Event;
use super::ordered::{Ordered, Sorter};
use super::process::{Identity, Process};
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

    /// Reads the events into time order, in bounded memory, and gives each kernel its context.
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
