//! What the readers of each sort of record write to.

use std::io;

use gable_model::timeline::{Event, EventVisitor, Process};
use gable_model::{Warning, WarningCode};
use gable_wire::Frame;
use gable_wire::records::Notice;

use super::cost::OwnCost;
use super::labels::KokkosLabels;
use super::streams::Halt;

/// Where the events of a scan go.
pub(super) struct Output<'a> {
    pub process: Process,
    pub visit: EventVisitor<'a>,
    /// What ended before this is left out.
    pub since_ns: u64,
    /// The latest time seen so far.
    pub last_ns: u64,
    pub kokkos_labels: KokkosLabels,
    pub cost: OwnCost,
}

impl Output<'_> {
    pub fn emit(&mut self, mut event: Event) -> Result<(), Halt> {
        // Two processors' counters may differ by a few ticks.
        event.end_ns = event.end_ns.max(event.start_ns);
        if event.end_ns > i64::MAX as u64 {
            return Err(io::Error::other("a time is impossible").into());
        }
        if event.end_ns < self.since_ns {
            return Ok(());
        }
        self.last_ns = self.last_ns.max(event.end_ns);
        self.cost.add(&event);
        (self.visit)(&self.process, &event).map_err(Halt::Visitor)
    }

    pub fn warn(&mut self, warning: Warning) {
        let warning = warning.prefixed(&format!("{}: ", self.process.identity.title()));
        if !self.process.warnings.contains(&warning) {
            self.process.warnings.push(warning);
        }
    }
}

/// The warning in a [`Notice`].
pub(super) fn notice(frame: &Frame<'_>) -> io::Result<Warning> {
    let note = &**frame.string(frame.decode::<Notice>()?.message)?;
    Ok(Warning::of(WarningCode::RecorderNote, note).about(note))
}
