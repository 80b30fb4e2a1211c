//! Samples twice over: as Perfetto's own, from which it draws flame graphs, and as slices, which
//! show the stack over time. Gauges are counter tracks.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};
use gable_model::ScanError;
use gable_model::timeline::{
    Activity, ContextId, Event, Gauge, GaugeKind, Ordered, Process, Sample, StringId,
};

use super::arguments::Arguments;
use super::flows::Flows;
use super::messages::{
    COUNTER, Callstack, CounterDescriptor, InternedData, InternedName, NEEDS_STATE, Packet,
    PerfSample, StackFrame, StackMapping, ThreadDescriptor, TrackDescriptor, TrackEvent,
};
use super::packets::Packets;
use crate::trace::TraceError;

/// The slices of one thread.
struct Chart {
    track: u64,
    /// The functions whose slices are open, outermost first.
    open: Vec<StringId>,
    end_ns: u64,
}

impl Chart {
    fn close_to(&mut self, depth: usize, packets: &mut Packets) -> Result<(), TraceError> {
        self.open.drain(depth..).try_for_each(|_| packets.end(self.track, self.end_ns))
    }
}

pub(super) struct SampleTracks<'a> {
    process: &'a Process,
    arguments: Arguments<'a>,
    pid: u32,
    process_track: u64,
    packets: &'a mut Packets,
    charts: HashMap<u32, Chart>,
    gauges: HashMap<GaugeKind, u64>,
    stacks: HashSet<ContextId>,
    frames: HashMap<(StringId, Option<StringId>), u64>,
    functions: HashSet<StringId>,
    modules: HashSet<Option<StringId>>,
}

/// Adds the samples and gauges of a process whose other events have been written.
pub(super) fn write(
    trace: &Ordered,
    (pid, process_track): (u32, u64),
    packets: &mut Packets,
    flows: &mut Flows,
) -> Result<(), ScanError> {
    let (charts, gauges, stacks, frames, functions, modules) = Default::default();
    let process = &trace.process;
    let mut tracks = SampleTracks {
        process,
        arguments: Arguments::new(trace, None),
        pid,
        process_track,
        packets,
        charts,
        gauges,
        stacks,
        frames,
        functions,
        modules,
    };
    trace.try_for_each_sampled(|event| {
        match event.activity {
            Activity::Sample(sample) => {
                let mut path: Vec<_> = process.contexts.outwards(sample.stack).collect();
                path.reverse();
                tracks.slices(event, &path, flows)?;
                tracks.sample(event, &path, sample.stack)?;
            }
            Activity::Gauge(gauge) if gauge.kind.is_curve() => tracks.gauge(event, gauge)?,
            _ => {}
        }
        Ok(())
    })?;
    Ok(tracks.charts.values_mut().try_for_each(|chart| chart.close_to(0, tracks.packets))?)
}

impl SampleTracks<'_> {
    /// A slice goes on for as long as sample follows sample with its function in the same place.
    fn slices(
        &mut self,
        event: &Event,
        path: &[ContextId],
        flows: &mut Flows,
    ) -> Result<(), ScanError> {
        let chart = match self.charts.entry(event.thread) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let pid = self.pid;
                let tid = event.thread;
                let parent = Some(self.process_track);
                let name = self.process.thread_names.get(&tid).cloned();
                let title =
                    Some(format!("Samples of {} {tid}", name.as_deref().unwrap_or("thread")));
                let thread = Some(ThreadDescriptor { pid, tid, name });
                self.packets.track(TrackDescriptor { thread, parent, ..Default::default() })?;
                let track = TrackDescriptor { name: title, parent, ..Default::default() };
                entry.insert(Chart {
                    track: self.packets.track(track)?,
                    open: Vec::new(),
                    end_ns: 0,
                })
            }
        };
        if event.start_ns > chart.end_ns.saturating_add(event.duration_ns() / 2) {
            chart.close_to(0, self.packets)?;
            chart.end_ns = event.start_ns;
        }
        let function = |stack: &ContextId| self.process.contexts.frame(*stack).function;
        let same = chart.open.iter().zip(path).take_while(|(open, at)| **open == function(at));
        let kept = same.count();
        chart.close_to(kept, self.packets)?;
        for &stack in &path[kept..] {
            let activity = Activity::Sample(Sample { stack, waiting: false });
            let slice = Event { start_ns: chart.end_ns, activity, ..*event };
            self.packets.begin(chart.track, self.process, &slice, flows, &mut self.arguments)?;
            chart.open.push(function(&stack));
        }
        chart.end_ns = event.end_ns.max(chart.end_ns.saturating_add(1));
        Ok(())
    }

    fn sample(
        &mut self,
        event: &Event,
        path: &[ContextId],
        stack: ContextId,
    ) -> Result<(), TraceError> {
        let id = stack.index() as u64 + 1;
        let interned = self.stacks.insert(stack).then(|| {
            let mut interned = InternedData::default();
            let frames = path.iter().map(|&stack| self.frame(stack, &mut interned)).collect();
            InternedData { callstacks: vec![Callstack { id, frames }], ..interned }
        });
        let sample = Some(PerfSample { pid: self.pid, tid: event.thread, callstack: id });
        let timestamp = Some(event.end_ns);
        let flags = NEEDS_STATE;
        self.packets
            .write(Packet { timestamp, sample, interned, flags, ..Default::default() })
            .map(drop)
    }

    /// The number of a stack's innermost function, which is defined in `interned` if it is new.
    fn frame(&mut self, stack: ContextId, interned: &mut InternedData) -> u64 {
        let frame = self.process.contexts.frame(stack);
        let strings = &self.process.strings;
        let number = |name: Option<StringId>| name.map_or(1, |name| name.index() as u64 + 2);
        let function = number(Some(frame.function));
        let mapping = number(frame.module);
        if self.functions.insert(frame.function) {
            let name = strings[frame.function].to_owned();
            interned.function_names.push(InternedName { id: function, name });
        }
        if self.modules.insert(frame.module) {
            // Perfetto puts a slash before each part of a path.
            let name =
                frame.module.map_or("", |path| strings[path].trim_start_matches('/')).to_owned();
            interned.mapping_paths.push(InternedName { id: mapping, name });
            interned.mappings.push(StackMapping { id: mapping, path: vec![mapping] });
        }
        let id = self.frames.len() as u64 + 1;
        *self.frames.entry((frame.function, frame.module)).or_insert_with(|| {
            interned.frames.push(StackFrame { id, function, mapping });
            id
        })
    }

    fn gauge(&mut self, event: &Event, Gauge { kind, value }: Gauge) -> Result<(), TraceError> {
        let track = match self.gauges.entry(kind) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => *entry.insert(self.packets.track(TrackDescriptor {
                name: Some(kind.title(&self.process.strings).to_owned()),
                parent: Some(self.process_track),
                counter: Some(CounterDescriptor {
                    unit: kind.unit(&self.process.strings).to_owned(),
                }),
                ..Default::default()
            })?),
        };
        // A counter keeps its value until the next one.
        let timestamp =
            Some(if kind == GaugeKind::CpuLoad { event.start_ns } else { event.end_ns });
        let event =
            Some(TrackEvent { kind: COUNTER, track, value: Some(value), ..Default::default() });
        self.packets.write(Packet { timestamp, event, ..Default::default() }).map(drop)
    }
}
