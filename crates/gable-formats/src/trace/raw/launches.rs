//! What must be known of a whole process image before its first GPU event can be given: who
//! launched each piece of work, and how graphs and their nodes are numbered.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use gable_wire::records::markers::{Pop, Push};
use gable_wire::records::regions::{Enter, Leave};
use gable_wire::records::timeline::{
    ApiCall, DefaultStream, GraphInstantiated, GraphLaunched, KernelRun, MemoryChange, MemoryCopy,
    MemoryFill, Work,
};
use gable_wire::records::{KernelLaunch, Thread};
use gable_wire::{Clock, Frame, Record};

use super::Image;

/// Correlation ids count up, so a table by id is dense. Pages keep a damaged id harmless.
const PAGE: u32 = 256;

/// What is known of one correlation id.
#[derive(Clone, Copy, Default)]
pub(super) struct Origin {
    /// The calling thread; 0 if the call's record is missing.
    pub thread: u32,
    /// One more than the index of the enclosing range's name; 0 for none.
    label: u32,
    /// How many kernels the call launched.
    pub kernels: u32,
    /// Whether a profile noted the launch. It has a number even if its kernel was not timed.
    is_noted: bool,
    /// How many kernels earlier calls launched.
    pub kernels_before: u32,
}

/// One successful launch of a graph.
#[derive(Clone, Copy)]
pub(super) struct GraphCall {
    pub graph: u32,
    pub thread: u32,
    pub time_ns: u64,
}

#[derive(Default)]
pub(super) struct Launches {
    origins: BTreeMap<u32, Box<[Origin; PAGE as usize]>>,
    labels: Vec<Arc<str>>,
    has_graph_work: bool,
    has_kokkos: bool,
    pub kernels: u64,
    /// By correlation id.
    pub graph_calls: BTreeMap<u32, GraphCall>,
    /// The number of each executable, from 1, by CUPTI's id.
    pub executables: HashMap<u32, u64>,
    /// The place of each node among the kernels, copies and fills of its executable.
    pub ordinals: HashMap<(u32, u64), u64>,
    pub default_streams: HashSet<u32>,
    /// The calls that allocated or freed memory.
    pub memory_calls: HashSet<u32>,
}

/// For each thread, the times at which its innermost range changed, and the label from then on.
type LabelChanges = HashMap<u32, Vec<(u64, u32)>>;

impl Launches {
    /// A call's label is that of the Kokkos kernel or, with `ranges`, the range that encloses it.
    pub fn read(image: &Image, clock: &Clock, ranges: bool) -> Self {
        let launches = Self::read_with(image, ranges.then_some(clock), ranges);
        let lacks_labels = !ranges && launches.has_kokkos && launches.has_calls();
        if lacks_labels { Self::read_with(image, Some(clock), false) } else { launches }
    }

    /// With a `clock`, it also finds labels.
    fn read_with(image: &Image, clock: Option<&Clock>, ranges: bool) -> Self {
        let mut launches = Self::default();
        let changes =
            clock.map(|clock| launches.read_labels(image, clock, ranges)).unwrap_or_default();
        let mut first_seen_ns = BTreeMap::new();
        // Here and below, the scan proper meets the same damage and reports it.
        let _ = image.read(|frame| Ok(launches.read_call(frame, &changes, &mut first_seen_ns)?));
        let mut nodes = BTreeSet::new();
        if launches.has_graph_work {
            let _ = image.read(|frame| {
                if let Some(work) = work_of(frame)? {
                    let graph = launches.graph_of(&work);
                    if graph != 0 {
                        first_seen_ns.entry(graph).or_insert(work.start_ns);
                        nodes.insert((graph, work.node));
                    }
                }
                Ok(())
            });
        }
        launches.number(first_seen_ns, nodes);
        launches
    }

    /// Whether the image used CUDA at all.
    pub fn has_calls(&self) -> bool {
        !self.origins.is_empty()
    }

    pub fn origin(&self, correlation: u32) -> Origin {
        let page = self.origins.get(&(correlation / PAGE));
        page.map(|page| page[(correlation % PAGE) as usize]).unwrap_or_default()
    }

    pub fn label(&self, origin: Origin) -> Option<&str> {
        Some(&*self.labels[origin.label.checked_sub(1)? as usize]).filter(|label| !label.is_empty())
    }

    /// The executable that was launched, which is the outer one for the work of a child graph.
    pub fn graph_of(&self, work: &Work) -> u32 {
        self.graph_calls.get(&work.correlation).map_or(work.graph, |call| call.graph)
    }

    fn origin_mut(&mut self, correlation: u32) -> &mut Origin {
        let page = self.origins.entry(correlation / PAGE);
        &mut page.or_insert_with(|| Box::new([Origin::default(); _]))[(correlation % PAGE) as usize]
    }

    fn read_labels(&mut self, image: &Image, clock: &Clock, ranges: bool) -> LabelChanges {
        let mut changes = LabelChanges::default();
        let mut known = HashMap::<Arc<str>, u32>::default();
        // Ranges and each of Kokkos's subjects have depths of their own.
        let mut stack: Vec<((Option<u8>, u16), u32)> = Vec::new();
        let _ = image.read(|frame| {
            let (time, place, name) = match frame.kind {
                Push::KIND if ranges => {
                    let Push { time, name, depth } = frame.decode()?;
                    (time, (None, depth), Some(name))
                }
                Pop::KIND if ranges => {
                    let Pop { time, depth } = frame.decode()?;
                    (time, (None, depth), None)
                }
                Enter::KIND if is_kokkos_kernel(frame)? => {
                    let Enter { time, name, subject, depth, .. } = frame.decode()?;
                    (time, (Some(subject), depth), Some(name))
                }
                Leave::KIND if is_kokkos_kernel(frame)? => {
                    let Leave { time, subject, depth, .. } = frame.decode()?;
                    (time, (Some(subject), depth), None)
                }
                kind => {
                    stack.retain(|_| kind != Thread::KIND);
                    return Ok(());
                }
            };
            if let Some(name) = name {
                let name = Arc::clone(frame.string(name)?);
                let label = known.entry(name).or_insert_with_key(|name| {
                    self.labels.push(Arc::clone(name));
                    self.labels.len() as u32
                });
                stack.push((place, *label));
            } else if let Some(top) = stack.iter().rposition(|open| open.0.0 == place.0)
                && stack[top].0 == place
            {
                stack.remove(top);
            }
            let innermost = stack.last().map_or(0, |top| top.1);
            changes.entry(frame.tid).or_default().push((clock.ns(time), innermost));
            Ok(())
        });
        changes.values_mut().for_each(|changes| changes.sort_by_key(|change| change.0));
        changes
    }

    fn read_call(
        &mut self,
        frame: &Frame<'_>,
        changes: &LabelChanges,
        first_seen_ns: &mut BTreeMap<u32, u64>,
    ) -> io::Result<()> {
        let mut see = |graph, time_ns: u64| {
            let first = first_seen_ns.entry(graph).or_insert(time_ns);
            *first = time_ns.min(*first);
        };
        match frame.kind {
            ApiCall::KIND => {
                let call: ApiCall = frame.decode()?;
                // The middle of the call is safe from small errors in translating ticks.
                let middle_ns = call.start_ns.midpoint(call.end_ns);
                let changes = changes.get(&call.tid).map_or(&[][..], Vec::as_slice);
                let before = &changes[..changes.partition_point(|change| change.0 <= middle_ns)];
                let origin = self.origin_mut(call.correlation);
                origin.thread = call.tid;
                origin.label = before.last().map_or(0, |change| change.1);
            }
            GraphInstantiated::KIND => {
                let GraphInstantiated { time_ns, graph } = frame.decode()?;
                see(graph, time_ns);
            }
            GraphLaunched::KIND => {
                let GraphLaunched { time_ns, correlation, graph } = frame.decode()?;
                see(graph, time_ns);
                self.graph_calls
                    .insert(correlation, GraphCall { graph, thread: frame.tid, time_ns });
            }
            KernelLaunch::KIND => {
                let origin = self.origin_mut(frame.decode::<KernelLaunch>()?.call.correlation);
                origin.is_noted = true;
                origin.thread = frame.tid;
            }
            MemoryChange::KIND => {
                self.memory_calls.insert(frame.decode::<MemoryChange>()?.correlation);
            }
            Enter::KIND => self.has_kokkos |= is_kokkos_kernel(frame)?,
            DefaultStream::KIND => {
                self.default_streams.insert(frame.decode::<DefaultStream>()?.stream);
            }
            kind => {
                if let Some(work) = work_of(frame)? {
                    self.has_graph_work |= work.graph != 0;
                    let origin = self.origin_mut(work.correlation);
                    origin.kernels = origin.kernels.wrapping_add((kind == KernelRun::KIND).into());
                }
            }
        }
        Ok(())
    }

    fn number(&mut self, first_seen_ns: BTreeMap<u32, u64>, nodes: BTreeSet<(u32, u64)>) {
        for origin in self.origins.values_mut().flat_map(|page| page.iter_mut()) {
            origin.kernels_before = self.kernels as u32;
            self.kernels += u64::from(origin.kernels.max(origin.is_noted.into()));
        }
        let mut graphs: Vec<_> = first_seen_ns.into_iter().collect();
        graphs.sort_by_key(|&(_, time_ns)| time_ns);
        self.executables = graphs.into_iter().map(|(graph, _)| graph).zip(1..).collect();
        // Node ids follow the order of creation, and unlike the order of running they never change.
        let nodes: Vec<_> = nodes.into_iter().collect();
        let by_graph = nodes.chunk_by(|a, b| a.0 == b.0);
        self.ordinals = by_graph.flat_map(|nodes| nodes.iter().copied().zip(0..)).collect();
    }
}

fn work_of(frame: &Frame<'_>) -> io::Result<Option<Work>> {
    Ok(match frame.kind {
        KernelRun::KIND => Some(frame.decode::<KernelRun>()?.work),
        MemoryCopy::KIND => Some(frame.decode::<MemoryCopy>()?.work),
        MemoryFill::KIND => Some(frame.decode::<MemoryFill>()?.work),
        _ => None,
    })
}

/// Whether a record is the beginning or the end of one.
fn is_kokkos_kernel(frame: &Frame<'_>) -> io::Result<bool> {
    let number = match frame.kind {
        Enter::KIND => frame.decode::<Enter>()?.subject,
        Leave::KIND => frame.decode::<Leave>()?.subject,
        _ => return Ok(false),
    };
    Ok(super::regions::subject(number)?.is_kernel())
}
