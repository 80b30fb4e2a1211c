//! Events in time order, in bounded memory, with the context of each launch.

use foldhash::HashMap;

use super::agent::AgentId;
use super::contexts::ContextId;
use super::enclosure::{Enclosure, Extent};
use super::event::{Activity, Event};
use super::launch_contexts::{ContextFinder, LaunchContexts};
use super::precedence::Precedence;
use super::process::Process;
use super::region::Region;
use super::spill::{Merge, Spill, key};
use crate::ScanError;

/// How many events are sorted in memory at once: about 45 MB.
const RUN_EVENTS: usize = (42 << 20) / size_of::<Event>();
/// How many events of each sort a process has, and their extent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs)]
pub struct Census {
    pub events: u64,
    pub kernels: u64,
    pub transfers: u64,
    pub calls: u64,
    pub regions: u64,
    /// Those of the regions that are operators.
    pub operators: u64,
    pub graph_launches: u64,
    pub counters: u64,
    pub samples: u64,
    /// The first start and the last end.
    pub extent_ns: Option<(u64, u64)>,
    /// Ids above this one are free.
    pub last_correlation: u64,
    /// Whether a kernel of some [stream](super::Placement::in_order_stream) was added after one that
    /// starts or ends no earlier.
    pub has_unordered_streams: bool,
    /// Whether a kernel ends as it starts.
    pub has_empty_kernels: bool,
    /// The most by which device work starts before its call and that call's neighbours. It is known
    /// only if the events are too many for memory, so that going through them is slow.
    pub lead_ns: Option<u64>,
}

impl Census {
    fn add(&mut self, event: &Event) {
        self.events += 1;
        match event.activity {
            Activity::Kernel(_) => {
                self.kernels += 1;
                self.has_empty_kernels |= event.duration_ns() == 0;
            }
            Activity::Transfer(_) => self.transfers += 1,
            Activity::Call(_) => self.calls += 1,
            Activity::Region(region) => {
                self.regions += 1;
                self.operators += u64::from(region.kind.is_operator());
            }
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

/// Takes events in any order and makes an [`Ordered`]. Equal times keep their order.
pub struct Sorter {
    run_events: usize,
    run: Vec<Event>,
    spill: Option<Spill>,
    census: Census,
    sampled: Option<Box<Sorter>>,
    /// The times of the latest kernel of each stream.
    streams: HashMap<(AgentId, u64, u64), (u64, u64)>,
    precedence: Precedence,
}

impl Default for Sorter {
    fn default() -> Self {
        Self {
            run_events: RUN_EVENTS,
            run: Vec::new(),
            spill: None,
            census: Census::default(),
            sampled: None,
            streams: HashMap::default(),
            precedence: Precedence::default(),
        }
    }
}

impl Sorter {
    #[cfg(test)]
    pub(super) fn spilling_after(run_events: usize) -> Self {
        Self { run_events, ..Self::default() }
    }

    /// Adds an event.
    pub fn push(&mut self, event: Event) -> Result<(), ScanError> {
        self.census.add(&event);
        if let Activity::Kernel(kernel) = &event.activity
            && let Some(stream) = kernel.placement.in_order_stream()
            && let Some((start_ns, end_ns)) =
                self.streams.insert(stream, (event.start_ns, event.end_ns))
        {
            self.census.has_unordered_streams |=
                event.start_ns < start_ns || event.end_ns <= end_ns;
        }
        if event.is_sampled() { self.sampled.get_or_insert_default() } else { self }.hold(event)
    }

    fn hold(&mut self, event: Event) -> Result<(), ScanError> {
        if self.run.len() == self.run_events {
            self.note_precedence();
            self.spill_run()?;
        }
        self.run.push(event);
        Ok(())
    }

    fn note_precedence(&mut self) {
        for Event { activity, correlation, start_ns, .. } in &self.run {
            match activity {
                Activity::Call(_) => self.precedence.add_call(*correlation, *start_ns),
                Activity::Kernel(_) | Activity::Transfer(_) => {
                    self.precedence.add_work(*correlation, *start_ns);
                }
                _ => {}
            }
        }
    }

    /// Ends the input, and gives each kernel that has no context the regions around its launch.
    pub fn finish(mut self, mut process: Process) -> Result<Ordered, ScanError> {
        if self.spill.is_some() {
            self.note_precedence();
            self.census.lead_ns = Some(self.precedence.lead_ns());
        }
        let census = self.census;
        let sampled = self.sampled.take().map(|sorter| sorter.sorted()).transpose()?;
        let mut events = self.sorted()?;
        let mut launches = LaunchContexts::default();
        if census.regions > 0 && census.kernels + census.counters + census.transfers > 0 {
            let mut finder = ContextFinder::new(&mut process, census.operators > 0);
            let mut reader = events.reader()?;
            while let Some(event) = reader.next_event()? {
                finder.add(event);
            }
            launches = finder.finish();
        }
        if let Sorted::Held(events) = &mut events
            && launches.has_any()
        {
            events.iter_mut().for_each(launches.assigner());
        }
        Ok(Ordered { process, census, events, sampled, launches })
    }

    fn sorted(mut self) -> Result<Sorted, ScanError> {
        match self.spill {
            Some(_) => self.spill_run()?,
            None => self.run.sort_by_cached_key(key),
        }
        Ok(self.spill.map_or(Sorted::Held(self.run), Sorted::Spilled))
    }

    fn spill_run(&mut self) -> Result<(), ScanError> {
        self.run.sort_by_cached_key(key);
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(Spill::new()?),
        };
        spill.add_run(&self.run)?;
        self.run.clear();
        Ok(())
    }
}

/// Events in order.
enum Sorted {
    Held(Vec<Event>),
    Spilled(Spill),
}

enum Reader<'a> {
    Held(&'a [Event]),
    Spilled(Merge<'a>),
}

impl Sorted {
    fn reader(&self) -> Result<Reader<'_>, ScanError> {
        Ok(match self {
            Self::Held(events) => Reader::Held(events),
            Self::Spilled(spill) => Reader::Spilled(spill.merged()?),
        })
    }
}

impl Reader<'_> {
    #[inline]
    fn next_event(&mut self) -> Result<Option<&Event>, ScanError> {
        Ok(match self {
            Self::Held(events) => events.split_off_first(),
            Self::Spilled(merge) => merge.next_event()?.map(|event| &*event),
        })
    }
}

/// A process that has been read in full, and its events, which can be gone through many times.
pub struct Ordered {
    /// The process.
    pub process: Process,
    /// What its events are.
    pub census: Census,
    events: Sorted,
    sampled: Option<Sorted>,
    launches: LaunchContexts,
}

impl Ordered {
    /// Visits the events by start time; of two that start together, the longer comes first.
    /// Samples and gauges, which most formats have no place for, are left out.
    pub fn try_for_each(
        &self,
        mut visit: impl FnMut(&Event) -> Result<(), ScanError>,
    ) -> Result<(), ScanError> {
        let mut merge = match &self.events {
            Sorted::Held(events) => return events.iter().try_for_each(visit),
            Sorted::Spilled(spill) => spill.merged()?,
        };
        // That is cheaper than writing the file again.
        let mut assign = self.launches.has_any().then(|| self.launches.assigner());
        while let Some(event) = merge.next_event()? {
            if let Some(assign) = &mut assign {
                assign(event);
            }
            visit(event)?;
        }
        Ok(())
    }

    /// Visits the samples and gauges by start time.
    pub fn try_for_each_sampled(
        &self,
        mut visit: impl FnMut(&Event) -> Result<(), ScanError>,
    ) -> Result<(), ScanError> {
        let Some(sampled) = &self.sampled else { return Ok(()) };
        let mut reader = sampled.reader()?;
        while let Some(event) = reader.next_event()? {
            visit(event)?;
        }
        Ok(())
    }

    /// What enclosed the launch of a kernel, a counted kernel or a copy.
    pub fn context_of(&self, work: &Event) -> Option<ContextId> {
        match &work.activity {
            Activity::Kernel(kernel) => kernel.context,
            Activity::Counter(counter) => counter.kernel.context,
            Activity::Transfer(_) => self.launches.of_call(work.correlation).flatten(),
            _ => None,
        }
    }

    /// The innermost operator around a call, or around the call that launched some work. For a
    /// kernel of a graph, that is the call that was captured.
    pub fn operator_of(&self, event: &Event) -> Option<Region> {
        self.operators_of(event).next()
    }

    /// That operator, and then those around it.
    pub fn operators_of(&self, event: &Event) -> impl Iterator<Item = Region> {
        let node = event.placement().and_then(|placement| placement.graph);
        let context = match event.activity {
            _ if self.census.operators == 0 => None,
            Activity::Call(_) => self.launches.of_call(event.correlation).flatten(),
            _ => node.and_then(|node| self.launches.by_node.get(&node).copied()),
        };
        let context =
            context.or_else(|| self.context_of(event).filter(|_| self.census.operators > 0));
        context.into_iter().flat_map(|context| self.process.contexts.operators_outwards(context))
    }

    /// Whether it is known which regions enclosed the launch of some device work, if only that
    /// none did. It is not if the trace has regions, but lacks the call.
    pub fn knows_context_of(&self, work: &Event) -> bool {
        let is_on_cpu = || work.placement().is_some_and(|at| self.process.is_cpu(at.agent));
        self.census.regions == 0
            || self.context_of(work).is_some()
            || self.launches.of_call(work.correlation).is_some()
            || (work.correlation == 0 && is_on_cpu())
    }

    /// Visits each sample with the regions, outermost first, that were open on its thread when it
    /// was taken. The samples come in no particular order.
    pub fn for_each_sample_in_regions(
        &self,
        mut visit: impl FnMut(&Event, &[Region]),
    ) -> Result<(), ScanError> {
        let mut enclosure = Enclosure::default();
        let mut answer = |sample: Event, regions: &[Region]| visit(&sample, regions);
        let mut events = self.events.reader()?;
        let mut next = events.next_event()?.copied();
        self.try_for_each_sampled(|sample| {
            while let Some(event) = next.filter(|event| event.start_ns <= sample.start_ns) {
                enclosure.add(&event, &mut answer);
                next = events.next_event()?.copied();
            }
            if matches!(sample.activity, Activity::Sample(_)) {
                enclosure.ask(sample, Extent::instant(sample.end_ns), *sample, &mut answer);
            }
            Ok(())
        })?;
        while let Some(event) = next {
            enclosure.add(&event, &mut answer);
            next = events.next_event()?.copied();
        }
        enclosure.finish(&mut answer);
        Ok(())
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
            let mut sorter = Sorter::spilling_after(run_events);
            events.iter().for_each(|event| sorter.push(*event).unwrap());
            let mut seen = Vec::new();
            sorter.finish(Process::default()).unwrap().for_each(|event| seen.push(*event)).unwrap();
            events.sort_by_key(key);
            prop_assert_eq!(seen, events);
        }
    }
}
