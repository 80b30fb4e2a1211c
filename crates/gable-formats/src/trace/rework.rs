//! Sources that change the events of another.

use gable_model::ScanError;
use gable_model::timeline::{EventVisitor, Identity, Ordered, Process, Source};

/// A source whose events are those of another, in time order, after a change.
pub(super) struct Reworked<F> {
    pub source: Box<dyn Source>,
    pub change: F,
}

impl<F: Fn(Ordered) -> Result<Ordered, ScanError> + Send + Sync> Source for Reworked<F> {
    fn identity(&self) -> &Identity {
        self.source.identity()
    }

    fn scan(&self, visit: EventVisitor<'_>) -> Result<Process, ScanError> {
        let trace = self.ordered()?;
        trace.try_for_all(|event| visit(&trace.process, event))?;
        Ok(trace.process)
    }

    fn ordered(&self) -> Result<Ordered, ScanError> {
        (self.change)(self.source.ordered()?)
    }
}
