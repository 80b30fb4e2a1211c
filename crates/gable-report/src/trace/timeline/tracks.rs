//! The events of a trace as rows to draw, packed small enough for a page.

use std::collections::BTreeMap;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use foldhash::HashMap;
use gable_metrics::timeline::{ProcessSummary, Summary, event_name, in_summary_order};
use gable_model::ScanError;
use gable_model::timeline::{
    Activity, AgentId, Event, Lanes, Ordered, Process, Region, RegionKind, Source,
};
use indexmap::IndexSet;
use serde::Serialize;

use super::curves::{self, Curve};
use super::facts::Facts;
use crate::Link;
use crate::names::printable;
use crate::trace::steps::parts_text;

/// A page with more events would be too large to open.
const MAX_EVENTS: u64 = 5_000_000;
/// Events that nest or overlap more deeply are left out.
const MAX_LANES: usize = 64;
/// More counters than this start folded.
const OPEN_CURVES: usize = 3;

/// The rows of a timeline. Its times count from [`Summary::origin_ns`].
#[derive(Default)]
pub(crate) struct Tracks {
    pub names: IndexSet<String>,
    /// What events refer to.
    pub(super) labels: Vec<Label>,
    pub(super) links: IndexSet<Link>,
    pub(super) groups: Vec<Group>,
    /// Every lane in order, compressed, in base64. An event is four variable-length integers: the
    /// time since the lane's last end, the duration, the label and the correlation id's change.
    pub(super) events: String,
    /// How many events and readings are not drawn, for want of room.
    pub(super) left_out: u64,
}

/// A name, facts to show with it, and links.
#[derive(Serialize)]
pub(super) struct Label(usize, String, Vec<usize>);

/// What folds into one row: a process's steps, one of its GPUs or its threads, or all counters.
#[derive(Default, Serialize)]
pub(super) struct Group {
    title: String,
    /// Its place in the summary.
    process: Option<usize>,
    is_host: bool,
    is_open: bool,
    /// Each title, and the number of events in each lane.
    tracks: Vec<(String, Vec<u64>)>,
    curves: Vec<Curve>,
}

/// The tracks of a process, in the order in which they are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Track {
    Stream(AgentId, u64),
    Thread { id: u32, free_ranges: bool },
    CpuKernels { thread: u32 },
    GraphLaunches,
    Allocations,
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
            Self::Stream(_, stream) => format!("Stream {stream}"),
        }
    }

    /// The GPU that it folds into, or else the host.
    fn agent(self) -> Option<AgentId> {
        match self {
            Self::Stream(agent, _) => Some(agent),
            _ => None,
        }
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

struct Packer<'a> {
    summary: &'a Summary,
    origin_ns: u64,
    tracks: Tracks,
    curves: Vec<Curve>,
    packed: ZlibEncoder<Vec<u8>>,
    /// How many more events fit.
    room: u64,
}

impl Tracks {
    /// Reads the sources of a summary, and shows each event to `visit` with the place of its process.
    /// If there are too many events, each process keeps its earliest.
    pub fn of(
        sources: &[Box<dyn Source>],
        summary: &Summary,
        mut visit: impl FnMut(usize, &Ordered, &Event),
    ) -> Result<Self, ScanError> {
        let mut packer = Packer {
            summary,
            origin_ns: summary.origin_ns(),
            tracks: Self::default(),
            curves: Vec::new(),
            packed: ZlibEncoder::new(Vec::new(), Compression::new(4)),
            room: MAX_EVENTS,
        };
        let processes = in_summary_order(sources).into_iter().zip(&summary.processes);
        for (place, (source, process)) in processes.enumerate() {
            // Leave some for each process to come, but let a large one use what small ones do not.
            let reserved =
                (sources.len() - place - 1) as u64 * (MAX_EVENTS / 2 / sources.len() as u64);
            let trace = source.ordered()?;
            packer.add_steps(place, process)?;
            let allowance = packer.room.saturating_sub(reserved);
            packer.add_events(place, &trace, allowance, |event| visit(place, &trace, event))?;
            packer.add_curves(place, &trace)?;
        }
        let Packer { mut tracks, curves, packed, .. } = packer;
        // The threads of one rank would push the other ranks off the screen.
        let has_one_worker = summary.processes.iter().filter(|it| !it.devices.is_empty()).count()
            < 2
            && summary.job.as_ref().is_none_or(|job| job.ranks.len() < 2);
        let hosts = tracks.groups.iter_mut().filter(|group| group.is_host && has_one_worker);
        let events = |group: &Group| group.tracks.iter().flat_map(|(_, lanes)| lanes).sum::<u64>();
        hosts.max_by_key(|group| events(group)).into_iter().for_each(|host| host.is_open = true);
        if !curves.is_empty() {
            let is_open = curves.len() <= OPEN_CURVES;
            tracks
                .groups
                .insert(0, Group { title: "Counters".into(), is_open, curves, ..Group::default() });
        }
        tracks.events = BASE64_STANDARD.encode(packed.finish()?);
        Ok(tracks)
    }

    /// Whether there is nothing to draw.
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// The place of the first group of a process.
    pub fn first_group(&self, process: usize) -> Option<usize> {
        self.groups.iter().position(|group| group.process == Some(process))
    }

    /// The place of the group that has its threads.
    pub fn host_group(&self, process: usize) -> Option<usize> {
        self.groups.iter().position(|group| group.process == Some(process) && group.is_host)
    }

    fn add_label(&mut self, name: &str, facts: String, links: Vec<Link>) -> usize {
        let (name, _) = self.names.insert_full(name.to_owned());
        let links = links.into_iter().map(|link| self.links.insert_full(link).0).collect();
        self.labels.push(Label(name, facts, links));
        self.labels.len() - 1
    }
}

impl Packer<'_> {
    /// `text`, with its process if there are several.
    fn qualified(&self, place: usize, text: &str) -> String {
        let identity = &self.summary.processes[place].identity;
        let is_namesake = |it: &&ProcessSummary| it.identity.rank == identity.rank;
        let title = match identity.rank {
            _ if self.summary.processes.len() == 1 => text.to_owned(),
            Some(rank) if self.summary.processes.iter().filter(is_namesake).count() == 1 => {
                format!("rank {rank} · {text}")
            }
            // A narrow screen cuts the end off, and the rows of a process differ in their text.
            _ => format!("{text} · {}", identity.title()),
        };
        printable(&title).into_owned()
    }

    fn add_steps(&mut self, place: usize, process: &ProcessSummary) -> Result<(), ScanError> {
        let Some(steps) = &process.steps else { return Ok(()) };
        let mut lane = Lane::default();
        for step in &steps.all {
            let estimated = if step.is_estimated { "estimated: " } else { "" };
            let facts = format!("{estimated}{}", parts_text(&step.parts));
            let label = self.tracks.add_label(&step.name, facts, Vec::new());
            let span = step.span();
            let [start_ns, end_ns] =
                [span.start, span.end].map(|ns| ns.saturating_sub(self.origin_ns).max(lane.end_ns));
            lane.add(start_ns, end_ns, label, 0);
        }
        self.packed.write_all(&lane.bytes)?;
        self.tracks.groups.push(Group {
            title: self.qualified(place, "Steps"),
            process: Some(place),
            tracks: vec![(String::new(), vec![lane.events])],
            ..Group::default()
        });
        Ok(())
    }

    fn add_events(
        &mut self,
        place: usize,
        trace: &Ordered,
        mut allowance: u64,
        mut visit: impl FnMut(&Event),
    ) -> Result<(), ScanError> {
        let process = &trace.process;
        let mut tracks = BTreeMap::<Track, (Lanes, Vec<Lane>)>::new();
        let mut labels = HashMap::default();
        trace.for_each(|event| {
            visit(event);
            let Some(track) = Track::of(process, event) else { return };
            let (placer, lanes) = tracks.entry(track).or_default();
            let depth = placer.place(event.start_ns, event.end_ns);
            if depth >= MAX_LANES || allowance == 0 {
                self.tracks.left_out += 1;
                return;
            }
            allowance -= 1;
            self.room -= 1;
            let name = event_name(process, event);
            let facts = Facts::of(trace, event);
            let label = *labels.entry((name, facts)).or_insert_with(|| {
                self.tracks.add_label(name, facts.text(), facts.links(process, name))
            });
            lanes.resize_with(lanes.len().max(depth + 1), Lane::default);
            let [start_ns, end_ns] =
                [event.start_ns, event.end_ns].map(|ns| ns.saturating_sub(self.origin_ns));
            lanes[depth].add(start_ns, end_ns, label, event.correlation as u32);
        })?;
        let tracks = Vec::from_iter(tracks.into_iter().filter(|(_, (_, lanes))| !lanes.is_empty()));
        for members in tracks.chunk_by(|a, b| a.0.agent() == b.0.agent()) {
            let agent = members[0].0.agent().map(|agent| process.agent_title(agent));
            let title = agent.as_ref().and_then(|title| title.split(" (").next());
            let mut group = Group {
                title: self.qualified(place, title.unwrap_or("Threads")),
                process: Some(place),
                is_host: agent.is_none(),
                ..Group::default()
            };
            for (track, (_, lanes)) in members {
                lanes.iter().try_for_each(|lane| self.packed.write_all(&lane.bytes))?;
                let title = printable(&track.title(process)).into_owned();
                group.tracks.push((title, lanes.iter().map(|lane| lane.events).collect()));
            }
            self.tracks.groups.push(group);
        }
        Ok(())
    }

    fn add_curves(&mut self, place: usize, trace: &Ordered) -> Result<(), ScanError> {
        let processes = self.summary.processes.len();
        let (curves, left_out) = curves::of(trace, self.origin_ns, processes)?;
        self.tracks.left_out += left_out;
        for mut curve in curves {
            curve.title = self.qualified(place, &curve.title);
            self.curves.push(curve);
        }
        Ok(())
    }
}
