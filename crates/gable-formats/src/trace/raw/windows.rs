//! Lets the launches in the windows of a long profile stand for those between the windows.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use gable_wire::Record;
use gable_wire::records::timeline::{GraphLaunched, KernelRun};
use gable_wire::records::{KernelLaunch, Unrecorded};

use super::streams::Streams;

/// If a window has fewer launches of some work, those before it make up this number.
const FEWEST_EXAMPLES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Work {
    Kernel(u64),
    Graph(u64),
}

/// A time in which kernels ran and were not recorded.
pub(super) struct Pause {
    pub start_ns: u64,
    pub end_ns: u64,
    /// Whether a window follows it.
    pub has_sequel: bool,
}

#[derive(Default)]
pub(super) struct Windows {
    /// By correlation id: how many unrecorded calls it stands for.
    others: HashMap<u32, u64>,
    pub pauses: Vec<Pause>,
}

impl Windows {
    /// `records` are all that the `streams` have of that kind. The `overwritten` launches of graphs
    /// count as part of the next pause.
    pub fn read(streams: &Streams, records: &[Unrecorded], overwritten: &HashSet<u32>) -> Self {
        if records.is_empty() {
            return Self::default();
        }
        // By the last id before each pause: the first id of that window, and the pause's end.
        let mut windows = BTreeMap::<u32, (u32, u64)>::new();
        let mut tallies = HashMap::<(u32, Work), u64>::default();
        for &Unrecorded { window: [first, last], until_ns, ref kinds, ref graphs } in records {
            let (_, latest_ns) = windows.entry(last).or_insert((first, until_ns));
            *latest_ns = until_ns.max(*latest_ns);
            let kinds = kinds.iter().map(|&[kind, count]| (Work::Kernel(kind), count));
            let graphs = graphs.iter().map(|&[id, count]| (Work::Graph(id), count));
            for (work, count) in kinds.chain(graphs) {
                let tally = tallies.entry((last, work)).or_default();
                *tally = tally.saturating_add(count);
            }
        }

        let lasts = Vec::from_iter(windows.keys().copied());
        // When the recorded kernels between each two pauses began and ended.
        let mut extents_ns = vec![None::<(u64, u64)>; lasts.len() + 1];
        let mut recorded = HashMap::<Work, Vec<u32>>::default();
        // The scan proper meets the same damage and reports it.
        let _ = streams.read(|frame| {
            let mut note = |work, correlation| recorded.entry(work).or_default().push(correlation);
            match frame.kind {
                KernelLaunch::KIND => {
                    let launch: KernelLaunch = frame.decode()?;
                    note(Work::Kernel(launch.kind), launch.call.correlation);
                }
                GraphLaunched::KIND => {
                    let GraphLaunched { correlation, graph, .. } = frame.decode()?;
                    let work = Work::Graph(graph.into());
                    match windows.range(correlation..).next() {
                        Some((&last, _)) if overwritten.contains(&correlation) => {
                            let tally = tallies.entry((last, work)).or_default();
                            *tally = tally.saturating_add(1);
                        }
                        _ => note(work, correlation),
                    }
                }
                KernelRun::KIND => {
                    let work = frame.decode::<KernelRun>()?.work;
                    if overwritten.contains(&work.correlation) {
                        return Ok(());
                    }
                    let place = lasts.partition_point(|&last| last < work.correlation);
                    let (start_ns, end_ns) = extents_ns[place].unwrap_or((u64::MAX, 0));
                    extents_ns[place] =
                        Some((start_ns.min(work.start_ns), end_ns.max(work.end_ns)));
                }
                _ => {}
            }
            Ok(())
        });
        recorded.values_mut().for_each(|ids| ids.sort_unstable());

        let mut others = HashMap::<u32, u64>::default();
        for ((last, work), count) in tallies {
            let ids = recorded.get(&work).map_or(&[][..], Vec::as_slice);
            for (id, share) in shares(examples(ids, [windows[&last].0, last]), count) {
                let total = others.entry(id).or_default();
                *total = total.saturating_add(share);
            }
        }
        let pause = |(place, &(_, until_ns)): (usize, &(u32, u64))| {
            let next = extents_ns[place + 1];
            let (_, start_ns) = extents_ns[place]?;
            let end_ns = next.map_or(until_ns, |(next_ns, _)| next_ns);
            (start_ns < end_ns).then_some(Pause { start_ns, end_ns, has_sequel: next.is_some() })
        };
        let pauses = windows.values().enumerate().filter_map(pause).collect();
        Self { others, pauses }
    }

    /// How many calls the one with this id stands for, itself included.
    pub fn calls(&self, correlation: u32) -> u64 {
        self.others.get(&correlation).map_or(1, |others| others.saturating_add(1))
    }
}

/// Those of the ascending `ids` that stand for a pause after this window.
fn examples(ids: &[u32], [first, last]: [u32; 2]) -> &[u32] {
    let before = &ids[..ids.partition_point(|&id| id <= last)];
    let start = before.partition_point(|&id| id < first);
    &before[start.min(before.len().saturating_sub(FEWEST_EXAMPLES))..]
}

/// Divides `count` among the `ids` in whole parts, with the larger ones spread evenly.
fn shares(ids: &[u32], count: u64) -> impl Iterator<Item = (u32, u64)> {
    let until = move |place: usize| (u128::from(count) * place as u128 / ids.len() as u128) as u64;
    ids.iter().enumerate().map(move |(place, &id)| (id, until(place + 1) - until(place)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_examples_are_those_of_the_window_or_the_last_few() {
        let ids = [1, 2, 3, 10, 11, 12, 13, 14, 30];
        assert_eq!(examples(&ids, [10, 20]), [10, 11, 12, 13, 14]);
        assert_eq!(examples(&ids, [15, 20]), [11, 12, 13, 14]);
        assert_eq!(examples(&ids, [0, 0]), [0; 0]);
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(128))]

        #[test]
        fn shares_are_even_and_add_up(ids in prop::collection::vec(any::<u32>(), 1..40), count: u64) {
            let parts = Vec::from_iter(shares(&ids, count).map(|(_, share)| share));
            prop_assert_eq!(parts.iter().sum::<u64>(), count);
            prop_assert!(parts.iter().all(|part| part - count / ids.len() as u64 <= 1));
        }
    }
}
