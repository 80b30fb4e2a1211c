//! Turns tracks and the ends of slices into packets. Each name is written once and then numbered.

use std::path::PathBuf;

use foldhash::HashMap;
use gable_model::ScanError;
use gable_model::timeline::{Activity, Call, Event, Process, Region, RegionKind, StringId};
use prost::Message;

use super::arguments::Arguments;
use super::flows::Flows;
use super::messages::{
    INSTANT, InternedData, InternedName, NEEDS_STATE, Packet, SLICE_BEGIN, SLICE_END,
    STATE_CLEARED, Trace, TrackDescriptor, TrackEvent,
};
use crate::trace::vocabulary::{ALLOCATIONS, DIRECTIONS, GRAPH_LAUNCH_NAME};
use crate::trace::{Section, TraceError};
use crate::whole_file::Staged;

#[derive(PartialEq, Eq, Hash)]
enum Name {
    Interned(StringId),
    Fixed(&'static str),
}

pub(super) struct Packets {
    file: Staged,
    /// One for each process, as its names are.
    sequence: u32,
    last_track: u64,
    names: HashMap<Name, u64>,
    /// Kept between packets, so that writing one allocates nothing.
    spare_event: TrackEvent,
    encoded: Vec<u8>,
}

impl Packets {
    pub fn create(path: PathBuf) -> Result<Self, TraceError> {
        Ok(Self {
            file: Staged::create(path)?,
            sequence: 0,
            last_track: 0,
            names: HashMap::default(),
            spare_event: TrackEvent::default(),
            encoded: Vec::new(),
        })
    }

    /// Whether [`Packets::begin`] writes all of `event`, with no end to follow.
    pub fn is_instant(event: &Event) -> bool {
        matches!(event.activity, Activity::Region(Region { kind: RegionKind::Mark, .. }))
    }

    pub fn begin_process(&mut self, arguments: &Arguments<'_>) -> Result<(), TraceError> {
        self.sequence += 1;
        self.names.clear();
        let numbered = |names: &[&str]| {
            (1..).zip(names).map(|(id, name)| InternedName { id, name: name.to_string() }).collect()
        };
        let interned = Some(InternedData {
            categories: numbered(&Section::ALL.map(Section::key)),
            annotation_names: numbered(&arguments.names()),
            ..InternedData::default()
        });
        self.write(Packet { interned, flags: STATE_CLEARED, ..Packet::default() }).map(drop)
    }

    /// Declares a track, and returns its id.
    pub fn track(&mut self, descriptor: TrackDescriptor) -> Result<u64, TraceError> {
        self.last_track += 1;
        let track = Some(Box::new(TrackDescriptor { uuid: self.last_track, ..descriptor }));
        self.write(Packet { track, ..Packet::default() })?;
        Ok(self.last_track)
    }

    pub fn begin(
        &mut self,
        track: u64,
        process: &Process,
        event: &Event,
        flows: &mut Flows,
        arguments: &mut Arguments<'_>,
    ) -> Result<(), ScanError> {
        let mut slice = std::mem::take(&mut self.spare_event);
        let (name, mut interned) = self.name(process, event);
        slice.kind = if Self::is_instant(event) { INSTANT } else { SLICE_BEGIN };
        slice.track = track;
        slice.name = name;
        slice.category = Section::of(event) as u64 + 1;
        slice.flows.clear();
        slice.flows.extend(flows.beginning_at(event));
        slice.ending_flow = flows.ending_at(event);
        slice.annotations.clear();
        arguments.add(event, &mut slice.annotations, &mut interned)?;
        let timestamp = Some(event.start_ns);
        let event = Some(slice);
        let flags = NEEDS_STATE;
        let written =
            self.write(Packet { timestamp, event, interned, flags, ..Packet::default() })?;
        self.spare_event = written.event.unwrap_or_default();
        Ok(())
    }

    pub fn end(&mut self, track: u64, end_ns: u64) -> Result<(), TraceError> {
        let event = Some(TrackEvent { kind: SLICE_END, track, ..TrackEvent::default() });
        self.write(Packet { timestamp: Some(end_ns), event, ..Packet::default() }).map(drop)
    }

    pub fn finish(self) -> Result<PathBuf, TraceError> {
        Ok(self.file.finish()?)
    }

    /// The number of an event's name, and its definition if this is its first use.
    fn name(&mut self, process: &Process, event: &Event) -> (u64, Option<InternedData>) {
        let name = match &event.activity {
            Activity::Kernel(kernel) => Name::Interned(process.kernel_name(kernel)),
            Activity::Call(Call { name, .. }) | Activity::Region(Region { name, .. }) => {
                Name::Interned(*name)
            }
            Activity::Counter(counter) => Name::Interned(counter.name),
            Activity::Transfer(transfer) => Name::Fixed(DIRECTIONS.text(transfer.direction)),
            Activity::Allocation(at) => Name::Fixed(ALLOCATIONS.text((at.kind, at.level))),
            Activity::GraphLaunch(_) => Name::Fixed(GRAPH_LAUNCH_NAME),
            Activity::Sample(sample) => {
                Name::Interned(process.contexts.frame(sample.stack).function)
            }
            Activity::Gauge(_) => Name::Fixed(Section::Sampled.key()),
        };
        if let Some(&id) = self.names.get(&name) {
            return (id, None);
        }
        let id = self.names.len() as u64 + 1;
        let text = match name {
            Name::Interned(id) => &process.strings[id],
            Name::Fixed(text) => text,
        };
        self.names.insert(name, id);
        let event_names = vec![InternedName { id, name: text.to_owned() }];
        (id, Some(InternedData { event_names, ..InternedData::default() }))
    }

    pub fn write(&mut self, packet: Packet) -> Result<Packet, TraceError> {
        let trace = Trace { packet: Packet { sequence: self.sequence, ..packet } };
        self.encoded.clear();
        trace.encode_raw(&mut self.encoded);
        self.file.write(&self.encoded)?;
        Ok(trace.packet)
    }
}
