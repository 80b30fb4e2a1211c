//! Putting processes of several machines on one clock. Each machine counts from its own start.

use foldhash::HashMap;
use gable_model::ScanError;
use gable_model::timeline::{Event, EventVisitor, Identity, Process, Source};

use super::Trace;

/// Epochs of one machine that are closer than this are the same start, read at different times.
const SAME_START_NS: u64 = 1_000_000_000;

impl Trace {
    /// Moves each process that knows its epoch to the clock of the machine that started first.
    /// Those of one machine move together, so the times between them stay exact.
    pub(super) fn on_one_clock(mut self) -> Self {
        let mut machines = HashMap::<&str, u64>::default();
        let epochs: Vec<_> = (self.sources.iter().map(|source| source.identity()))
            .map(|identity| {
                let own_ns = identity.epoch_ns?;
                let shared_ns = *machines.entry(&identity.hostname).or_insert(own_ns);
                Some(if own_ns.abs_diff(shared_ns) < SAME_START_NS { shared_ns } else { own_ns })
            })
            .collect();
        let first_ns = epochs.iter().flatten().min().copied();
        let all = std::mem::take(&mut self.sources).into_iter().zip(epochs);
        for ((mut source, epoch_ns), database) in all.zip(&mut self.databases) {
            if let Some(by_ns @ 1..) = epoch_ns.zip(first_ns).map(|(own, first)| own - first) {
                let identity = Identity { epoch_ns: first_ns, ..source.identity().clone() };
                source = Box::new(Shifted { source, identity, by_ns });
                *database = None;
            }
            self.sources.push(source);
        }
        self
    }
}

struct Shifted {
    source: Box<dyn Source>,
    identity: Identity,
    by_ns: u64,
}

impl Source for Shifted {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn scan(&self, visit: EventVisitor<'_>) -> Result<Process, ScanError> {
        let later = |ns: u64| ns.saturating_add(self.by_ns).min(i64::MAX as u64);
        let mut process = self.source.scan(&mut |process, event| {
            let start_ns = later(event.start_ns);
            let end_ns = later(event.end_ns);
            visit(process, &Event { start_ns, end_ns, ..*event })
        })?;
        process.identity.epoch_ns = self.identity.epoch_ns;
        process.start_ns = process.start_ns.map(later);
        process.end_ns = process.end_ns.map(later);
        Ok(process)
    }
}
