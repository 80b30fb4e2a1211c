//! Perfetto's protobuf, as rocprofv3, rocprof-sys and Omnitrace write it. Slices of any other
//! category are regions.

mod packets;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use gable_model::WarningCode;
use gable_model::timeline::{
    Activity, AgentId, Direction, Identity, Kernel, Placement, RegionKind, Shape,
};

use super::builder::{self, Builder, Halt, Span, api_of, on, transfer};
use super::source::{Foreign, Reader};
use crate::trace::TraceError;
use packets::{Annotation, Clock, Name, PACKET_KEY, Packet, Track, TrackEvent};

// The types of event.
const BEGIN: u32 = 1;
const END: u32 = 2;
const INSTANT: u32 = 3;
const COUNTER: u32 = 4;
const STATE_CLEARED: u32 = 1;
const BOOT_CLOCK: u32 = 6;
/// A track's process is sought among this many of its parents.
const DEEPEST_TRACK: usize = 16;

fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

/// Its first field is a packet. A text may begin with a line break too, but has no control characters.
pub fn is_perfetto(start: &[u8]) -> bool {
    let is_binary = start.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
    start.first() == Some(&PACKET_KEY) && is_binary
}

struct Perfetto {
    path: PathBuf,
    /// A packet may use a track that a later one describes.
    tracks: HashMap<u64, Track>,
    pids: Vec<u32>,
}

pub fn open(path: &Path) -> Result<Vec<Foreign>, TraceError> {
    let mut tracks = HashMap::<u64, Track>::default();
    let mut has_events = false;
    let outcome = packets::each(path, &mut |packet| {
        has_events |= packet.event.is_some();
        if let Some(new) = packet.track {
            let old = tracks.remove(&new.uuid).unwrap_or_default();
            let name = new.name.or(new.static_name).or(old.name);
            tracks.insert(
                new.uuid,
                Track {
                    uuid: new.uuid,
                    name,
                    process: new.process.or(old.process),
                    thread: new.thread.or(old.thread),
                    parent: new.parent.or(old.parent),
                    counter: new.counter.or(old.counter),
                    static_name: None,
                },
            );
        }
        Ok(())
    });
    if let (Err(Halt::Damage(cause)), false) = (outcome, has_events) {
        return Err(TraceError::not_a_trace(
            path,
            format!("is cut short or damaged before its first event ({cause})"),
        ));
    }
    let mut commands = BTreeMap::new();
    for track in tracks.values() {
        track.thread.iter().for_each(|thread| _ = commands.entry(thread.pid).or_default());
        let command =
            |words: &[Vec<u8>]| Vec::from_iter(words.iter().map(|it| text(it).into_owned()));
        commands.extend(track.process.as_ref().map(|it| (it.pid, command(&it.command))));
    }
    if commands.is_empty() {
        commands.insert(0, Vec::new());
    }
    commands.retain(|_, _| has_events);
    let pids = commands.keys().copied().collect();
    let identities =
        commands.into_iter().map(|(pid, command)| Identity { pid, command, ..Identity::default() });
    Foreign::all(path, identities.collect(), Perfetto { path: path.to_owned(), tracks, pids })
}

/// What the packets of one writer share.
#[derive(Default)]
struct Sequence {
    categories: HashMap<u64, String>,
    events: HashMap<u64, String>,
    annotations: HashMap<u64, String>,
    track: u64,
    clock: Option<u32>,
    /// A clock that each packet moves on, and what it is behind the machine's.
    own_clock: Option<(Clock, u64)>,
}

impl Sequence {
    /// Takes a packet, and gives its time.
    fn advance(&mut self, packet: &mut Packet) -> i64 {
        if packet.flags & STATE_CLEARED != 0 {
            *self = Self::default();
        }
        if let Some(defaults) = packet.defaults.take() {
            self.track = defaults.event.and_then(|event| event.track).unwrap_or(0);
            self.clock = defaults.clock;
        }
        if let Some(interned) = packet.interned.take() {
            let names =
                |all: Vec<Name>| all.into_iter().map(|it| (it.id, text(&it.text).into_owned()));
            self.categories.extend(names(interned.categories));
            self.events.extend(names(interned.events));
            self.annotations.extend(names(interned.annotations));
        }
        let ns = |clock: &Clock| clock.timestamp.wrapping_mul(clock.unit_ns.unwrap_or(1));
        let mut time_ns = packet.timestamp.unwrap_or(0);
        if let Some(clocks) = &packet.clocks {
            let machine = clocks.all.iter().find(|clock| clock.id == BOOT_CLOCK);
            let own = clocks.all.iter().find(|clock| clock.is_incremental);
            let own =
                own.map(|own| (own.clone(), machine.map_or(0, |it| ns(it).wrapping_sub(ns(own)))));
            self.own_clock = own.or(self.own_clock.take());
        } else if let Some((clock, behind_ns)) = &mut self.own_clock
            && packet.clock.or(self.clock) == Some(clock.id)
        {
            clock.timestamp = clock.timestamp.wrapping_add(time_ns);
            time_ns = ns(clock).wrapping_add(*behind_ns);
        }
        time_ns as i64
    }

    /// The first of these that the event has.
    fn annotation<'a>(&self, event: &'a TrackEvent, names: &[&str]) -> Option<&'a Annotation> {
        let is_called = |it: &Annotation, name: &str| {
            let interned = || self.annotations.get(&it.name_id?).map(String::as_bytes);
            it.name.as_deref().or_else(interned) == Some(name.as_bytes())
        };
        names.iter().find_map(|name| event.annotations.iter().find(|it| is_called(it, name)))
    }

    fn number<T: TryFrom<u64>>(&self, event: &TrackEvent, names: &[&str]) -> Option<T> {
        let annotation = self.annotation(event, names)?;
        annotation.unsigned.or(annotation.signed)?.try_into().ok()
    }

    /// Of a size that is one number, or a text such as `(8,8,1)`.
    fn sizes(&self, event: &TrackEvent, name: &str) -> Option<[u64; 3]> {
        self.number(event, &[name]).map(|size| [size, 1, 1]).or_else(|| {
            let sizes = text(self.annotation(event, &[name])?.text.as_deref()?);
            let sizes: Option<Vec<_>> = sizes
                .trim_matches(['(', ')'])
                .split(',')
                .map(|it| it.trim().parse().ok())
                .collect();
            sizes?.try_into().ok()
        })
    }

    fn activity(&self, event: &TrackEvent, builder: &mut Builder<'_>) -> Activity {
        let interned = |names: &'_ HashMap<u64, String>, id: Option<u64>| names.get(&id?).cloned();
        let name = event
            .name
            .as_deref()
            .map(|it| text(it).into_owned())
            .or(interned(&self.events, event.name_id));
        let name = name.unwrap_or_default();
        let category = event.categories.first().map(|it| text(it).into_owned());
        let category = category.or(interned(&self.categories, event.category_ids.first().copied()));
        let category = category.unwrap_or_default().to_ascii_lowercase();
        let is_of_omnitrace = category == "device_hip";
        let placement = |agents: &[&str]| Placement {
            queue: self.number(event, &["queue"]).unwrap_or(0),
            ..on(
                AgentId(self.number(event, agents).unwrap_or(1)),
                self.number(event, &["stream_ID", "stream_id"]).unwrap_or(0),
            )
        };
        if category.contains("memory_copy")
            || is_of_omnitrace && (name.starts_with("Copy") || name == "FillBuffer")
        {
            let direction = builder::direction(&name);
            let gpu = if direction == Direction::DeviceToHost { "src_agent" } else { "dst_agent" };
            Activity::Transfer(transfer(
                direction,
                placement(&[gpu, "device"]),
                self.number(event, &["copy_bytes", "bytes"]),
            ))
        } else if category.contains("kernel_dispatch") || is_of_omnitrace {
            let sizes = self.sizes(event, "grid_size").zip(self.sizes(event, "workgroup_size"));
            Activity::Kernel(Kernel {
                shape: sizes
                    .and_then(|(grid, workgroup)| Shape::new(grid, workgroup.map(|it| it as u32))),
                shared_bytes: self.number(event, &["group_segment_size"]),
                scratch_bytes: self.number(event, &["private_segment_size"]),
                ..builder.kernel(&name, None, placement(&["agent", "node_id", "device"]))
            })
        } else if event.kind == INSTANT {
            builder.region(RegionKind::Mark, &name)
        } else if category == "numa"
            || api_of(&name).is_some()
                && !["marker", "roctx", "host", "user"].iter().any(|it| category.contains(it))
        {
            builder.call(&name, &category)
        } else {
            builder.region(RegionKind::NestedRange, &name)
        }
    }
}

impl Perfetto {
    /// The process of a track, and its thread if it is one.
    fn owner(&self, uuid: u64) -> (u32, Option<u32>) {
        let tracks =
            std::iter::successors(self.tracks.get(&uuid), |track| self.tracks.get(&track.parent?));
        let owner =
            tracks.take(DEEPEST_TRACK).find_map(|track| match (&track.thread, &track.process) {
                (Some(thread), _) => Some((thread.pid, Some(thread.tid))),
                (_, process) => Some((process.as_ref()?.pid, None)),
            });
        owner.unwrap_or((self.pids[0], None))
    }

    fn reading(
        &self,
        uuid: u64,
        time_ns: i64,
        event: &TrackEvent,
        builder: &mut Builder<'_>,
    ) -> Result<(), Halt> {
        let track = self.tracks.get(&uuid);
        let counter = track.and_then(|track| track.counter.as_ref());
        let known = counter.and_then(|it| ["", "ns", "", "bytes"].get(it.unit as usize).copied());
        let unit = counter
            .and_then(|it| it.unit_name.as_deref())
            .map_or(known.unwrap_or_default().into(), text);
        let multiplier = counter.and_then(|it| it.multiplier).unwrap_or(1) as f64;
        let value = event.value.or(event.count.map(|count| count as f64)).unwrap_or(0.0);
        let name = text(track.and_then(|track| track.name.as_deref()).unwrap_or(b"[unnamed]"));
        builder.reading(time_ns, &name, &unit, value * multiplier)
    }
}

impl Reader for Perfetto {
    fn read(&self, process: usize, builder: &mut Builder<'_>) -> Result<(), Halt> {
        let pid = self.pids[process];
        for thread in
            self.tracks.values().filter_map(|it| it.thread.as_ref()).filter(|it| it.pid == pid)
        {
            let name = thread.name.as_deref().map(|name| (thread.tid, text(name).into_owned()));
            builder.process.thread_names.extend(name);
        }
        let mut sequences = HashMap::<u32, Sequence>::default();
        let mut open = BTreeMap::<u64, Vec<(Span, Activity)>>::new();
        let mut last_ns = 0;
        let outcome = packets::each(&self.path, &mut |mut packet| {
            let sequence = sequences.entry(packet.sequence).or_default();
            let time_ns = sequence.advance(&mut packet);
            if packet.sample.is_some() && process == 0 {
                builder.skip("sampled stacks", 1);
            }
            let Some(event) = &packet.event else { return Ok(()) };
            let uuid = event.track.unwrap_or(sequence.track);
            let (owner, thread) = self.owner(uuid);
            if owner != pid {
                return Ok(());
            }
            last_ns = time_ns.max(last_ns);
            match event.kind {
                BEGIN | INSTANT => {
                    let activity = sequence.activity(event, builder);
                    let is_region = matches!(activity, Activity::Region(_));
                    // The slices of a track nest, as those of a thread do.
                    let stand_in = if is_region { uuid as u32 >> 1 } else { 0 };
                    let thread = thread
                        .or(sequence.number(event, &["tid"]).filter(|&tid| tid != 0))
                        .unwrap_or(stand_in);
                    let correlation =
                        sequence.number(event, &["corr_id"]).filter(|_| !is_region).unwrap_or(0);
                    let span = Span { start_ns: time_ns, end_ns: time_ns, thread, correlation };
                    match event.kind {
                        BEGIN => open.entry(uuid).or_default().push((span, activity)),
                        _ => builder.emit(span, activity)?,
                    }
                }
                END => match open.get_mut(&uuid).and_then(Vec::pop) {
                    Some((span, activity)) => {
                        builder.emit(Span { end_ns: time_ns, ..span }, activity)?
                    }
                    None => builder
                        .left_out
                        .add(|| format!("a slice ends at {time_ns} ns, but has no beginning")),
                },
                COUNTER => self.reading(uuid, time_ns, event, builder)?,
                _ => builder.skip("Chrome's older events", 1),
            }
            Ok(())
        });
        let unended = Vec::from_iter(open.into_values().flatten());
        let (regions, others): (Vec<_>, Vec<_>) =
            unended.into_iter().partition(|it| matches!(it.1, Activity::Region(_)));
        others.iter().for_each(|_| {
            builder.left_out.add(|| "a kernel, a copy or a call has no end".to_owned())
        });
        if !regions.is_empty() {
            let message = format!(
                "{} of its slices have no end, and are cut off at the last event",
                regions.len()
            );
            builder.warn(WarningCode::UnclosedRegion, message);
        }
        regions
            .into_iter()
            .try_for_each(|(span, it)| builder.emit(Span { end_ns: last_ns, ..span }, it))?;
        outcome
    }
}
