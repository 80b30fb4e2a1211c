//! Events in time order, in bounded memory: sorted runs go to a temporary file and are merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

use super::{Activity, Event, Process};
use crate::ScanError;

/// How many events are sorted in memory at once: about 45 MB.
const RUN_EVENTS: usize = 1 << 18;
/// How many events of each run are in memory while merging.
const BLOCK_EVENTS: usize = 512;

/// Earlier first, and of two that start together the one that encloses the other.
type Key = (u64, Reverse<u64>);

fn key(event: &Event) -> Key {
    (event.start_ns, Reverse(event.end_ns))
}

/// How many events of each sort a process has, and their extent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs)]
pub struct Census {
    pub events: u64,
    pub kernels: u64,
    pub transfers: u64,
    pub calls: u64,
    pub regions: u64,
    pub graph_launches: u64,
    pub counters: u64,
    pub samples: u64,
    /// The first start and the last end.
    pub extent_ns: Option<(u64, u64)>,
    /// Ids above this one are free.
    pub last_correlation: u64,
}

impl Census {
    fn add(&mut self, event: &Event) {
        self.events += 1;
        match event.activity {
            Activity::Kernel(_) => self.kernels += 1,
            Activity::Transfer(_) => self.transfers += 1,
            Activity::Call(_) => self.calls += 1,
            Activity::Region(_) => self.regions += 1,
            Activity::GraphLaunch(_) => self.graph_launches += 1,
            Activity::Counter(_) => self.counters += 1,
            Activity::Sample(_) => self.samples += 1,
            Activity::Allocation(_) | Activity::Gauge(_) => {}
        }
        let (start_ns, end_ns) = self.extent_ns.unwrap_or((u64::MAX, 0));
        self.extent_ns = Some((start_ns.min(event.start_ns), end_ns.max(event.end_ns)));
        self.last_correlation = self.last_correlation.max(event.correlation);
    }
}

/// Where some encoded events are in the temporary file.
#[derive(Clone, Copy)]
struct Block {
    offset: u64,
    bytes: usize,
}

struct Spill {
    file: File,
    length: u64,
    runs: Vec<Vec<Block>>,
}

impl Spill {
    fn add_run(&mut self, events: &[Event]) -> Result<(), ScanError> {
        let mut blocks = Vec::new();
        let mut encoded = Vec::new();
        for block in events.chunks(BLOCK_EVENTS) {
            encoded.clear();
            encoded = postcard::to_extend(block, encoded)?;
            self.file.write_all(&encoded).map_err(no_room)?;
            blocks.push(Block { offset: self.length, bytes: encoded.len() });
            self.length += encoded.len() as u64;
        }
        self.runs.push(blocks);
        Ok(())
    }

    /// The events of a run, a block at a time.
    fn run<'a>(
        &'a self,
        blocks: &'a [Block],
    ) -> impl FnMut() -> Result<Option<Event>, ScanError> + 'a {
        let mut blocks = blocks.iter();
        let mut events = Vec::new().into_iter();
        move || {
            if events.len() == 0
                && let Some(block) = blocks.next()
            {
                let mut encoded = vec![0; block.bytes];
                self.file.read_exact_at(&mut encoded, block.offset)?;
                events = postcard::from_bytes::<Vec<Event>>(&encoded)?.into_iter();
            }
            Ok(events.next())
        }
    }
}

fn no_room(cause: std::io::Error) -> ScanError {
    let directory = std::env::temp_dir();
    let fix = "set TMPDIR to a directory with more room";
    format!("cannot sort the trace in {}: {cause}; {fix}", directory.display()).into()
}

/// Takes events in any order and makes an [`Ordered`]. Equal times keep their order.
pub struct Sorter {
    run_events: usize,
    run: Vec<Event>,
    spill: Option<Spill>,
    census: Census,
    sampled: Option<Box<Sorter>>,
}

impl Default for Sorter {
    fn default() -> Self {
        Self {
            run_events: RUN_EVENTS,
            run: Vec::new(),
            spill: None,
            census: Census::default(),
            sampled: None,
        }
    }
}

impl Sorter {
    /// Adds an event.
    pub fn push(&mut self, event: Event) -> Result<(), ScanError> {
        self.census.add(&event);
        if event.is_sampled() { self.sampled.get_or_insert_default() } else { self }.hold(event)
    }

    fn hold(&mut self, event: Event) -> Result<(), ScanError> {
        if self.run.len() == self.run_events {
            self.spill_run()?;
        }
        self.run.push(event);
        Ok(())
    }

    /// Ends the input.
    pub fn finish(mut self, process: Process) -> Result<Ordered, ScanError> {
        if self.spill.is_some() {
            self.spill_run()?;
            self.run = Vec::new();
        }
        self.run.sort_by_cached_key(key);
        let sampled = self.sampled.map(|sorter| sorter.finish(Process::default()).map(Box::new));
        let sampled = sampled.transpose()?;
        Ok(Ordered { process, census: self.census, held: self.run, spill: self.spill, sampled })
    }

    fn spill_run(&mut self) -> Result<(), ScanError> {
        self.run.sort_by_cached_key(key);
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => {
                let file = tempfile::tempfile().map_err(no_room)?;
                none.insert(Spill { file, length: 0, runs: Vec::new() })
            }
        };
        spill.add_run(&self.run)?;
        self.run.clear();
        Ok(())
    }
}

/// A process that has been read in full, and its events, which can be gone through many times.
pub struct Ordered {
    /// The process.
    pub process: Process,
    /// What its events are.
    pub census: Census,
    held: Vec<Event>,
    spill: Option<Spill>,
    sampled: Option<Box<Ordered>>,
}

impl Ordered {
    /// Visits the events by start time; of two that start together, the longer comes first.
    /// Samples and gauges, which most formats have no place for, are left out.
    pub fn try_for_each(
        &self,
        mut visit: impl FnMut(&Event) -> Result<(), ScanError>,
    ) -> Result<(), ScanError> {
        let Some(spill) = &self.spill else { return self.held.iter().try_for_each(visit) };
        let mut runs: Vec<_> = spill.runs.iter().map(|blocks| spill.run(blocks)).collect();
        let mut heads = runs.iter_mut().map(|next| next()).collect::<Result<Vec<_>, _>>()?;
        let rank = |event: &Event, run: usize| Reverse((key(event), run));
        let mut earliest: BinaryHeap<_> = (heads.iter().enumerate())
            .filter_map(|(run, head)| Some(rank(head.as_ref()?, run)))
            .collect();
        while let Some(Reverse((_, run))) = earliest.pop() {
            // Runs seldom interleave, so stay with this one for as long as it leads.
            while let Some(event) = &heads[run] {
                if earliest.peek().is_some_and(|other| *other > rank(event, run)) {
                    earliest.push(rank(event, run));
                    break;
                }
                visit(event)?;
                heads[run] = runs[run]()?;
            }
        }
        Ok(())
    }

    /// Visits the samples and gauges by start time.
    pub fn try_for_each_sampled(
        &self,
        visit: impl FnMut(&Event) -> Result<(), ScanError>,
    ) -> Result<(), ScanError> {
        self.sampled.as_ref().map_or(Ok(()), |sampled| sampled.try_for_each(visit))
    }

    /// Whether there are samples or gauges.
    pub fn is_sampled(&self) -> bool {
        self.sampled.is_some()
    }

    /// Visits what [`Self::try_for_each`] does and then what it leaves out, as a copy needs.
    pub fn try_for_all(
        &self,
        mut visit: impl FnMut(&Event) -> Result<(), ScanError>,
    ) -> Result<(), ScanError> {
        self.try_for_each(&mut visit)?;
        self.try_for_each_sampled(visit)
    }

    /// [`Self::try_for_each`], for a visitor that cannot fail.
    pub fn for_each(&self, mut visit: impl FnMut(&Event)) -> Result<(), ScanError> {
        self.try_for_each(|event| {
            visit(event);
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::timeline::GraphLaunch;

    proptest! {
        #![proptest_config(gable_testkit::seeded(48))]

        #[test]
        fn spilling_gives_the_order_of_a_stable_sort(
            spans in prop::collection::vec((0..40u64, 0..4u64), 0..1500),
            run_events in 1..1200usize,
        ) {
            let launch = GraphLaunch { executable: None, agent: None, kernels: 0 };
            let mut events: Vec<_> = spans.iter().zip(0..).map(|(&(start_ns, ns), correlation)| {
                let activity = Activity::GraphLaunch(launch);
                Event { start_ns, end_ns: start_ns + ns, thread: 1, correlation, activity }
            }).collect();
            let mut sorter = Sorter { run_events, ..Sorter::default() };
            events.iter().for_each(|event| sorter.push(*event).unwrap());
            let mut seen = Vec::new();
            sorter.finish(Process::default()).unwrap().for_each(|event| seen.push(*event)).unwrap();
            events.sort_by_key(key);
            prop_assert_eq!(seen, events);
        }
    }
}
