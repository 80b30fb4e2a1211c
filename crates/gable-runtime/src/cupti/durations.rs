//! How long launches took on the GPU, for those that the plans for samples depend on.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use gable_wire::hash;

use super::windows::Work;

/// The kernels of one launch.
#[derive(Clone, Copy)]
pub(super) struct Durations {
    pub correlation: u32,
    /// When the first began and the last ended.
    pub span_ns: [u64; 2],
    pub total_ns: u64,
    pub shortest_ns: u64,
}

impl Durations {
    pub(super) fn of_kernel(correlation: u32, span_ns: [u64; 2]) -> Self {
        let ns = span_ns[1] - span_ns[0];
        Self { correlation, span_ns, total_ns: ns, shortest_ns: ns }
    }

    fn with(self, other: Self) -> Self {
        Self {
            span_ns: [self.span_ns[0].min(other.span_ns[0]), self.span_ns[1].max(other.span_ns[1])],
            total_ns: self.total_ns + other.total_ns,
            shortest_ns: self.shortest_ns.min(other.shortest_ns),
            ..self
        }
    }
}

struct Watched {
    work: Work,
    durations: Option<Durations>,
    symbols: Vec<u64>,
}

/// By correlation id.
fn watched() -> MutexGuard<'static, BTreeMap<u32, Watched>> {
    static WATCHED: Mutex<BTreeMap<u32, Watched>> = Mutex::new(BTreeMap::new());
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn watch(correlation: u32, work: Work) {
    watched().insert(correlation, Watched { work, durations: None, symbols: Vec::new() });
}

pub(super) fn add_kernel(correlation: u32, symbol: &[u8], span_ns: [u64; 2]) {
    if let Some(Watched { durations, symbols, .. }) = watched().get_mut(&correlation) {
        let own = Durations::of_kernel(correlation, span_ns);
        *durations = Some(durations.map_or(own, |it| it.with(own)));
        symbols.push(hash(symbol));
    }
}

/// The latest launch of this work whose records have come, and how many kernels it had.
pub(super) fn latest(work: Work) -> Option<(Durations, u64)> {
    let watched = watched();
    let mut own = watched.values().rev().filter(|it| it.work == work);
    own.find_map(|it| Some((it.durations?, it.symbols.len() as u64)))
}

/// Those whose records have come, in order and with the hashes of their kernels' symbols. The rest
/// are forgotten.
pub(super) fn take() -> impl Iterator<Item = (Work, Durations, Vec<u64>)> {
    let all = std::mem::take(&mut *watched()).into_values();
    all.filter_map(|it| Some((it.work, it.durations?, it.symbols)))
}
