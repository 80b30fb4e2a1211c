//! What must be known of a whole process image before its first GPU event can be given: who
//! launched each piece of work, and how graphs and their nodes are numbered.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use foldhash::{HashMap, HashSet};
use gable_wire::records::regions::Enter;
use gable_wire::records::timeline::{
    ApiCall, DefaultStream, GraphInstantiated, GraphLaunched, GraphReused, KernelRun, MemoryChange,
    MemoryCopy, MemoryFill, Work,
};
use gable_wire::records::{KernelLaunch, Unrecorded, UntimedLaunch};
use gable_wire::{Frame, Record};

use super::regions::subject;
use super::streams::Streams;
use super::windows::Windows;

/// Correlation ids count up, so a table by id is dense. Pages keep a damaged id harmless.
const PAGE: u32 = 256;

/// What is known of one correlation id.
#[derive(Clone, Copy, Default)]
pub(super) struct Origin {
    /// The calling thread; 0 if the call's record is missing.
    pub thread: u32,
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
    has_graph_work: bool,
    /// Whether Kokkos ran a kernel.
    pub has_kokkos: bool,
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
    /// For the last recorded launch of a graph, when the next one came.
    reuses_ns: HashMap<u32, u64>,
    /// Those of them whose times the next may have changed, which are left out.
    pub overwritten: HashSet<u32>,
    /// By the id of the launch that stands for them.
    pub untimed: HashMap<u32, Vec<UntimedLaunch>>,
    unrecorded: Vec<Unrecorded>,
    pub windows: Windows,
}

impl Launches {
    pub fn read(streams: &Streams) -> Self {
        let mut launches = Self::default();
        let mut first_seen_ns = BTreeMap::new();
        // Here and below, the scan proper meets the same damage and reports it.
        let _ = streams.read(|frame| Ok(launches.read_call(frame, &mut first_seen_ns)?));
        let mut nodes = BTreeSet::new();
        if launches.has_graph_work {
            let _ = streams.read(|frame| {
                if let Some(work) = work_of(frame)? {
                    let graph = launches.graph_of(&work);
                    if graph != 0 {
                        let reused_ns = launches.reuses_ns.get(&work.correlation);
                        if reused_ns.is_some_and(|&time_ns| time_ns < work.end_ns) {
                            launches.overwritten.insert(work.correlation);
                        }
                        first_seen_ns.entry(graph).or_insert(work.start_ns);
                        nodes.insert((graph, work.node));
                    }
                }
                Ok(())
            });
        }
        for correlation in launches.overwritten.clone() {
            launches.origin_mut(correlation).kernels = 0;
        }
        for untimed in launches.untimed.clone().into_values().flatten() {
            launches.origin_mut(untimed.correlation).kernels =
                launches.origin(untimed.example).kernels;
        }
        let unrecorded = std::mem::take(&mut launches.unrecorded);
        launches.windows = Windows::read(streams, &unrecorded, &launches.overwritten);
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

    /// The executable that was launched, which is the outer one for the work of a child graph.
    pub fn graph_of(&self, work: &Work) -> u32 {
        self.graph_calls.get(&work.correlation).map_or(work.graph, |call| call.graph)
    }

    fn origin_mut(&mut self, correlation: u32) -> &mut Origin {
        let page = self.origins.entry(correlation / PAGE);
        &mut page.or_insert_with(|| Box::new([Origin::default(); _]))[(correlation % PAGE) as usize]
    }

    fn read_call(
        &mut self,
        frame: &Frame<'_>,
        first_seen_ns: &mut BTreeMap<u32, u64>,
    ) -> io::Result<()> {
        let mut see = |graph, time_ns: u64| {
            let first = first_seen_ns.entry(graph).or_insert(time_ns);
            *first = time_ns.min(*first);
        };
        match frame.kind {
            ApiCall::KIND => {
                let call: ApiCall = frame.decode()?;
                self.origin_mut(call.correlation).thread = call.tid;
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
            GraphReused::KIND => {
                let GraphReused { time_ns, correlation } = frame.decode()?;
                self.reuses_ns.insert(correlation, time_ns);
            }
            KernelLaunch::KIND => {
                let origin = self.origin_mut(frame.decode::<KernelLaunch>()?.call.correlation);
                origin.is_noted = true;
                origin.thread = frame.tid;
            }
            Unrecorded::KIND => self.unrecorded.push(frame.decode()?),
            UntimedLaunch::KIND => {
                let untimed: UntimedLaunch = frame.decode()?;
                self.untimed.entry(untimed.example).or_default().push(untimed);
            }
            MemoryChange::KIND => {
                self.memory_calls.insert(frame.decode::<MemoryChange>()?.correlation);
            }
            Enter::KIND => {
                self.has_kokkos |= subject(frame.decode::<Enter>()?.subject)?.is_kernel()
            }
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
