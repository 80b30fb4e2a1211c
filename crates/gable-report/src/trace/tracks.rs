//! The events of a trace as rows to draw, packed small enough for a page.

use std::collections::BTreeMap;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use foldhash::HashMap;
use gable_metrics::timeline::event_name;
use gable_model::ScanError;
use gable_model::timeline::{
    Activity, AgentId, Event, GraphNode, Lanes, Ordered, Process, Region, RegionKind, Shape, Source,
};
use indexmap::IndexSet;
use serde::Serialize;

use crate::names::shortened;
use crate::numbers::{counted, scaled};

/// A page with more events would be too large to open.
const MAX_EVENTS: u64 = 5_000_000;
/// Events that nest or overlap more deeply are left out.
const MAX_LANES: usize = 64;
/// The most columns that a name takes inside its box.
const NAME_WIDTH: usize = 60;

/// What `timeline/model.js` reads.
#[derive(Default, Serialize)]
pub struct Tracks {
    /// Each name in full and shortened.
    names: Vec<(String, String)>,
    /// What events refer to: a name, and facts to show with it.
    labels: Vec<(usize, String)>,
    processes: Vec<ProcessTracks>,
    /// Every lane in order, compressed, in base64. An event is four variable-length integers: the
    /// time since the lane's last end, the duration, the label and the correlation id's change.
    events: String,
    /// How many events are not drawn, for want of room.
    #[serde(skip)]
    pub left_out: u64,
}

#[derive(Serialize)]
struct ProcessTracks {
    title: String,
    /// Its first start, counted from the first of any process.
    start_ns: u64,
    /// Each title, and the number of events in each lane.
    tracks: Vec<(String, Vec<u64>)>,
}

/// The tracks of a process, in the order in which they are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Track {
    Thread { id: u32, free_ranges: bool },
    CpuKernels { thread: u32 },
    GraphLaunches,
    Allocations,
    Stream(AgentId, u64),
}

impl Track {
    fn of(process: &Process, event: &Event) -> Option<Self> {
        Some(match (event.placement(), event.activity) {
            (Some(at), Activity::Kernel(_)) if process.is_cpu(at.agent) => {
                Self::CpuKernels { thread: event.thread }
            }
            (Some(at), _) => Self::Stream(at.agent, at.stream),
            (_, Activity::Counter(_)) => return None,
            (_, Activity::GraphLaunch(_)) => Self::GraphLaunches,
            (_, Activity::Allocation(_)) => Self::Allocations,
            (_, activity) => {
                let free_ranges = matches!(
                    activity,
                    Activity::Region(Region { kind: RegionKind::FreeRange, .. })
                );
                Self::Thread { id: event.thread, free_ranges }
            }
        })
    }

    fn title(self, process: &Process) -> String {
        let thread_title = |id: u32| {
            format!("{} {id}", process.thread_names.get(&id).map_or("Thread", String::as_str))
        };
        match self {
            Self::Thread { id, free_ranges: false } => thread_title(id),
            Self::Thread { id, free_ranges: true } => thread_title(id) + " ranges",
            Self::CpuKernels { thread } => thread_title(thread) + " kernels",
            Self::GraphLaunches => "Graph launches".to_owned(),
            Self::Allocations => "Allocations".to_owned(),
            Self::Stream(agent, stream) => {
                let agent = process.agent_title(agent);
                format!("{} stream {stream}", agent.split(" (").next().unwrap_or_default())
            }
        }
    }
}

/// What is shown of an event besides its name and times.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Facts {
    shape: Option<Shape>,
    bytes: Option<u64>,
    node: Option<GraphNode>,
    launch: Option<GraphFacts>,
    /// How many runs of a kernel it stands for, if several.
    calls: Option<u64>,
    is_example: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct GraphFacts {
    executable: u64,
    kernels: u64,
}

impl Facts {
    fn of(event: &Event) -> Self {
        let node = event.placement().and_then(|placement| placement.graph);
        let mut facts = Self { node, ..Self::default() };
        match event.activity {
            Activity::Kernel(kernel) => {
                facts.shape = kernel.shape;
                facts.is_example = kernel.is_example;
                facts.calls = Some(kernel.calls).filter(|&calls| calls > 1);
            }
            Activity::Transfer(transfer) => facts.bytes = transfer.bytes,
            Activity::Call(call) => facts.bytes = call.bytes,
            Activity::Allocation(allocation) => facts.bytes = allocation.bytes,
            Activity::GraphLaunch(launch) => {
                let kernels = launch.kernels;
                facts.launch =
                    launch.executable.map(|id| GraphFacts { executable: id.get(), kernels });
            }
            _ => {}
        }
        facts
    }

    fn text(self) -> String {
        let parts = [
            self.shape.map(|Shape { grid: [x, y, z], workgroup: [a, b, c] }| {
                format!("{x}×{y}×{z} work-items in groups of {a}×{b}×{c}")
            }),
            self.calls.map(|calls| match self.is_example {
                true => format!("stands for {calls} launches"),
                false => format!("{calls} calls, drawn end to end"),
            }),
            self.bytes.map(|bytes| scaled(bytes as f64, "B")),
            self.node.map(|node| format!("graph {}, node {}", node.executable, node.ordinal)),
            self.launch.map(|GraphFacts { executable, kernels }| {
                format!("graph {executable}, {}", counted(kernels as usize, "kernel", "kernels"))
            }),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
}

#[derive(Default)]
struct Lane {
    events: u64,
    end_ns: u64,
    correlation: u32,
    bytes: Vec<u8>,
}

impl Lane {
    fn add(&mut self, start_ns: u64, end_ns: u64, label: usize, correlation: u32) {
        let change = correlation.wrapping_sub(self.correlation).into();
        for mut number in [start_ns - self.end_ns, end_ns - start_ns, label as u64, change] {
            while number >= 0x80 {
                self.bytes.push(number as u8 | 0x80);
                number >>= 7;
            }
            self.bytes.push(number as u8);
        }
        self.events += 1;
        self.end_ns = end_ns;
        self.correlation = correlation;
    }
}

struct Packer {
    tracks: Tracks,
    names: IndexSet<String>,
    packed: ZlibEncoder<Vec<u8>>,
    /// How many more events fit.
    room: u64,
}

impl Tracks {
    /// Reads the sources. If there are too many events, each process keeps its earliest.
    pub fn of(sources: &[Box<dyn Source>]) -> Result<Self, ScanError> {
        let packed = ZlibEncoder::new(Vec::new(), Compression::new(4));
        let mut packer =
            Packer { tracks: Self::default(), names: IndexSet::new(), packed, room: MAX_EVENTS };
        for (done, source) in sources.iter().enumerate() {
            // Leave some for each process to come, but let a large one use what small ones do not.
            let reserved =
                (sources.len() - done - 1) as u64 * (MAX_EVENTS / 2 / sources.len() as u64);
            packer.add(&source.ordered()?, packer.room.saturating_sub(reserved))?;
        }
        let mut tracks = packer.tracks;
        let origin_ns = tracks.processes.iter().map(|process| process.start_ns).min().unwrap_or(0);
        tracks.processes.iter_mut().for_each(|process| process.start_ns -= origin_ns);
        let short =
            shortened(&packer.names.iter().map(String::as_str).collect::<Vec<_>>(), NAME_WIDTH);
        tracks.names = packer.names.into_iter().zip(short).collect();
        tracks.events = BASE64_STANDARD.encode(packer.packed.finish()?);
        Ok(tracks)
    }

    /// Whether there is nothing to draw.
    pub fn is_empty(&self) -> bool {
        self.processes.iter().all(|process| process.tracks.is_empty())
    }
}

impl Packer {
    fn add(&mut self, trace: &Ordered, mut allowance: u64) -> Result<(), ScanError> {
        let Some((origin_ns, _)) = trace.census.extent_ns else { return Ok(()) };
        let mut tracks = BTreeMap::<Track, (Lanes, Vec<Lane>)>::new();
        let mut labels = HashMap::default();
        trace.for_each(|event| {
            let Some(track) = Track::of(&trace.process, event) else { return };
            let (placer, lanes) = tracks.entry(track).or_default();
            let place = placer.place(event.start_ns, event.end_ns);
            if place >= MAX_LANES || allowance == 0 {
                self.tracks.left_out += 1;
                return;
            }
            allowance -= 1;
            self.room -= 1;
            let name = event_name(&trace.process, event);
            let facts = Facts::of(event);
            let label = *labels.entry((name, facts)).or_insert_with(|| {
                let (name, _) = self.names.insert_full(name.to_owned());
                self.tracks.labels.push((name, facts.text()));
                self.tracks.labels.len() - 1
            });
            lanes.resize_with(lanes.len().max(place + 1), Lane::default);
            lanes[place].add(
                event.start_ns - origin_ns,
                event.end_ns - origin_ns,
                label,
                event.correlation as u32,
            );
        })?;
        let title = trace.process.identity.title();
        let mut process = ProcessTracks { title, start_ns: origin_ns, tracks: Vec::new() };
        for (track, (_, lanes)) in tracks {
            lanes.iter().try_for_each(|lane| self.packed.write_all(&lane.bytes))?;
            process.tracks.push((
                track.title(&trace.process),
                lanes.iter().map(|lane| lane.events).collect(),
            ));
        }
        self.tracks.processes.push(process);
        Ok(())
    }
}
