//! Writes Perfetto's protobuf format, with an arrow from each call to the work that it launched.
//!
//! A slice is a begin and an end on a track, and Perfetto pairs them like brackets. So slices
//! share a track only if they nest; others go to lanes, which the viewer shows as one track.

mod arguments;
mod flows;
mod messages;
mod packets;
mod samples;

use std::collections::hash_map::Entry;
use std::path::PathBuf;

use foldhash::{HashMap, HashSet};
use gable_model::ScanError;
use gable_model::timeline::{Activity, AgentId, Event, Lanes, Process, Region, RegionKind};

use self::arguments::Arguments;
use self::flows::Flows;
use self::messages::{ProcessDescriptor, ThreadDescriptor, TrackDescriptor};
use self::packets::Packets;
use super::write::{Part, Writer};
use super::{TraceError, WriteOptions};

/// Linux gives no process or thread an id this high.
const FIRST_MADE_UP_ID: u32 = 1 << 23;

pub(super) struct PerfettoWriter {
    packets: Packets,
    group_by_queue: bool,
    next_flow: u64,
    pids: HashSet<u32>,
}

impl PerfettoWriter {
    pub fn create(path: PathBuf, options: &WriteOptions) -> Result<Self, TraceError> {
        let packets = Packets::create(path)?;
        let group_by_queue = options.group_by_queue;
        Ok(Self { packets, group_by_queue, next_flow: 1, pids: HashSet::default() })
    }

    /// Perfetto would take processes of different machines that have one id for one process.
    fn distinct_pid(&mut self, pid: u32) -> u32 {
        let made_up = FIRST_MADE_UP_ID + self.pids.len() as u32;
        let pid = if pid == 0 || self.pids.contains(&pid) { made_up } else { pid };
        self.pids.insert(pid);
        pid
    }
}

impl Writer for PerfettoWriter {
    fn add(&mut self, part: &Part<'_>) -> Result<(), ScanError> {
        let process = &part.trace.process;
        let pid = self.distinct_pid(process.identity.pid);
        let mut flows = Flows::new(part.trace, &mut self.next_flow)?;
        let arguments = Arguments::new(part.trace, part.counters);
        self.packets.begin_process(&arguments)?;
        let mut name = process.identity.title();
        if process.lost_records > 0 {
            name += &format!(" ({} records lost)", process.lost_records);
        }
        let descriptor = ProcessDescriptor { pid, cmdline: process.identity.command.clone(), name };
        let track = TrackDescriptor { process: Some(descriptor), ..TrackDescriptor::default() };
        let mut tracks = Tracks {
            process,
            arguments,
            pid,
            process_track: self.packets.track(track)?,
            packets: &mut self.packets,
            group_by_queue: self.group_by_queue,
            threads: HashMap::default(),
            groups: HashMap::default(),
        };
        part.trace.try_for_each(|event| tracks.add(event, &mut flows))?;
        let owner = (pid, tracks.process_track);
        tracks.finish()?;
        samples::write(part.trace, owner, &mut self.packets, &mut flows)
    }

    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>, ScanError> {
        Ok(vec![self.packets.finish()?])
    }
}

/// Events that are shown together but do not nest.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Group {
    /// A stream or a queue of a device.
    Device(AgentId, u64),
    Ranges {
        thread: u32,
    },
    GraphLaunches,
    Allocations,
}

struct Thread {
    track: u64,
    /// The ends of the slices that are open, outermost first.
    open_until_ns: Vec<u64>,
}

/// The tracks of one process.
struct Tracks<'a> {
    process: &'a Process,
    arguments: Arguments<'a>,
    pid: u32,
    process_track: u64,
    packets: &'a mut Packets,
    group_by_queue: bool,
    threads: HashMap<u32, Thread>,
    groups: HashMap<Group, (Lanes, Vec<u64>)>,
}

impl Tracks<'_> {
    fn add(&mut self, event: &Event, flows: &mut Flows) -> Result<(), ScanError> {
        let ranges = Group::Ranges { thread: event.thread };
        let group = match (event.placement(), event.activity) {
            (Some(at), _) if self.group_by_queue => Group::Device(at.agent, at.queue),
            (Some(at), _) => Group::Device(at.agent, at.stream),
            (_, Activity::Counter(_)) => return Ok(()),
            (_, Activity::GraphLaunch(_)) => Group::GraphLaunches,
            (_, Activity::Allocation(_)) => Group::Allocations,
            (_, Activity::Region(Region { kind: RegionKind::FreeRange, .. })) => ranges,
            _ => match self.nest(event)? {
                Some(track) => {
                    return self.packets.begin(
                        track,
                        self.process,
                        event,
                        flows,
                        &mut self.arguments,
                    );
                }
                None => ranges,
            },
        };
        let track = self.lane(group, event)?;
        self.packets.begin(track, self.process, event, flows, &mut self.arguments)?;
        if !Packets::is_instant(event) {
            self.packets.end(track, event.end_ns)?;
        }
        Ok(())
    }

    /// The track of the event's thread, if the event fits inside the slices open on it.
    fn nest(&mut self, event: &Event) -> Result<Option<u64>, TraceError> {
        let thread = match self.threads.entry(event.thread) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let pid = self.pid;
                let tid = event.thread;
                let name = self.process.thread_names.get(&tid).cloned();
                let thread = (tid != 0).then_some(ThreadDescriptor { pid, tid, name });
                let track = self.packets.track(TrackDescriptor {
                    name: thread.is_none().then(|| "Unknown thread".to_owned()),
                    parent: Some(self.process_track),
                    thread,
                    ..TrackDescriptor::default()
                })?;
                entry.insert(Thread { track, open_until_ns: Vec::new() })
            }
        };
        while let Some(end_ns) = thread.open_until_ns.pop_if(|end_ns| *end_ns <= event.start_ns) {
            self.packets.end(thread.track, end_ns)?;
        }
        if thread.open_until_ns.last().is_some_and(|&end_ns| end_ns < event.end_ns) {
            return Ok(None);
        }
        if !Packets::is_instant(event) {
            thread.open_until_ns.push(event.end_ns);
        }
        Ok(Some(thread.track))
    }

    fn lane(&mut self, group: Group, event: &Event) -> Result<u64, TraceError> {
        let (lanes, tracks) = self.groups.entry(group).or_default();
        let lane = lanes.place(event.start_ns, event.end_ns);
        if lane == tracks.len() {
            let name = match group {
                Group::Device(agent, number) => {
                    let what = if self.group_by_queue { "queue" } else { "stream" };
                    format!("{} {what} {number}", self.process.agent_title(agent))
                }
                Group::Ranges { thread } => format!("Ranges of thread {thread}"),
                Group::GraphLaunches => "Graph launches".to_owned(),
                Group::Allocations => "Allocations".to_owned(),
            };
            let name = Some(name);
            let parent = Some(self.process_track);
            tracks.push(self.packets.track(TrackDescriptor {
                name,
                parent,
                ..Default::default()
            })?);
        }
        Ok(tracks[lane])
    }

    fn finish(self) -> Result<(), TraceError> {
        for thread in self.threads.into_values() {
            for &end_ns in thread.open_until_ns.iter().rev() {
                self.packets.end(thread.track, end_ns)?;
            }
        }
        Ok(())
    }
}
