//! How long launches took on the GPU, for those that the turns of PC samples ask about.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::windows::Work;

/// The kernels of one launch.
#[derive(Clone, Copy)]
pub(super) struct Durations {
    pub total_ns: u64,
    pub shortest_ns: u64,
}

impl Durations {
    pub(super) fn of_kernel(ns: u64) -> Self {
        Self { total_ns: ns, shortest_ns: ns }
    }
}

/// By correlation id.
type Watched = BTreeMap<u32, (Work, Option<Durations>)>;

fn watched() -> MutexGuard<'static, Watched> {
    static WATCHED: Mutex<Watched> = Mutex::new(BTreeMap::new());
    WATCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn watch(correlation: u32, work: Work) {
    watched().insert(correlation, (work, None));
}

pub(super) fn add_kernel(correlation: u32, ns: u64) {
    if let Some((_, durations)) = watched().get_mut(&correlation) {
        *durations = Some(durations.map_or(Durations::of_kernel(ns), |it| Durations {
            total_ns: it.total_ns + ns,
            shortest_ns: it.shortest_ns.min(ns),
        }));
    }
}

/// Those whose records have come. The rest are forgotten.
pub(super) fn take() -> impl Iterator<Item = (Work, Durations)> {
    std::mem::take(&mut *watched()).into_values().filter_map(|(work, it)| Some((work, it?)))
}
