//! Pairs the launches of two runs. Counters on the wrong launch are worse than none.
//!
//! Each run lists all its launches, counted or not. A launch is the n-th of its kind on its thread
//! of its process, and is paired only if the runs agree on how many there are of each of these.

use gable_formats::workload::pair_by_occurrence;

use super::run::Run;
use crate::profile::JoinType;

/// For each launch of `timed`, the position of the same launch in `counted`.
pub(super) fn pair(timed: &Run, counted: &Run, join: JoinType) -> Vec<Option<usize>> {
    let keys = |run| keys(run, join);
    pair_by_occurrence(keys(timed), keys(counted))
}

fn keys(run: &Run, join: JoinType) -> impl ExactSizeIterator<Item = impl Eq + std::hash::Hash> {
    run.launches.iter().map(move |launch| {
        let sizes = launch.sizes.filter(|_| join == JoinType::Grid);
        (launch.process, run.process_count, launch.thread, launch.gpu, &launch.kernel, sizes)
    })
}
