//! Pairs the beginnings of ranges with their ends.

use std::collections::BTreeMap;

use gable_model::timeline::{Activity, Api, Call, Event, Region, RegionKind, StringId};
use gable_model::{Warning, WarningCode};
use gable_wire::records::Thread;
use gable_wire::records::markers::{Control, Mark, Pop, Push, Start, Stop, ThreadName};
use gable_wire::{Clock, Frame, Record, Ticks};

use super::output::Output;
use super::streams::Halt;
use super::xla;

/// The ranges of one process image that have only one end so far.
pub(super) struct Markers<'a> {
    clock: &'a Clock,
    /// The pushed ranges of the thread whose records are being read, with their depths.
    stack: Vec<(u16, Event)>,
    /// Pushed ranges whose thread has no more records.
    abandoned: Vec<Event>,
    started: BTreeMap<u64, Event>,
    /// Ends that were read first, because another thread recorded them.
    stopped_ns: BTreeMap<u64, u64>,
}

impl<'a> Markers<'a> {
    pub fn new(clock: &'a Clock) -> Self {
        Self {
            clock,
            stack: Vec::new(),
            abandoned: Vec::new(),
            started: BTreeMap::new(),
            stopped_ns: BTreeMap::new(),
        }
    }

    /// Takes a record of any kind.
    pub fn read(&mut self, frame: &Frame<'_>, output: &mut Output<'_>) -> Result<(), Halt> {
        let mut begin = |kind, time, name| -> Result<Event, Halt> {
            let name = intern(frame, name, output)?;
            let event = self.instant(frame, time, Activity::Region(Region { kind, name }));
            output.last_ns = output.last_ns.max(event.start_ns.min(i64::MAX as u64));
            Ok(event)
        };
        match frame.kind {
            Push::KIND => {
                let Push { time, name, depth } = frame.decode()?;
                let range = begin(RegionKind::NestedRange, time, name)?;
                self.stack.push((depth, range));
            }
            Pop::KIND => {
                let Pop { time, depth } = frame.decode()?;
                if let Some((_, range)) = self.stack.pop_if(|top| top.0 == depth) {
                    output.emit(Event { end_ns: self.clock.ns(time), ..range })?;
                }
            }
            Mark::KIND => {
                let Mark { time, name } = frame.decode()?;
                let mark = begin(RegionKind::Mark, time, name)?;
                output.emit(mark)?;
            }
            Start::KIND => {
                let Start { time, name, id } = frame.decode()?;
                let range = begin(RegionKind::FreeRange, time, name)?;
                self.started.insert(id, range);
                self.end_if_whole(id, output)?;
            }
            Stop::KIND => {
                let Stop { time, id } = frame.decode()?;
                self.stopped_ns.insert(id, self.clock.ns(time));
                self.end_if_whole(id, output)?;
            }
            Control::KIND => {
                let Control { start, end, function } = frame.decode()?;
                let name = intern(frame, function, output)?;
                let call = Call::new(Api::MarkerControl, name);
                let call = self.instant(frame, start, Activity::Call(call));
                output.emit(Event { end_ns: self.clock.ns(end), ..call })?;
            }
            ThreadName::KIND => {
                let ThreadName { tid, name } = frame.decode()?;
                output.process.thread_names.insert(tid, frame.string(name)?.to_string());
            }
            Thread::KIND => self.abandon_stack(),
            _ => {}
        }
        Ok(())
    }

    /// Ends the ranges that are still open. After a crash or a hang they say where it happened.
    pub fn finish(mut self, output: &mut Output<'_>) -> Result<(), Halt> {
        self.abandon_stack();
        self.abandoned.extend(self.started.into_values());
        if let Some(Event { activity: Activity::Region(region), .. }) = self.abandoned.last() {
            let count = self.abandoned.len();
            let name = &output.process.strings[region.name];
            let which = match count {
                1 => format!("the range {name:?} was never closed, and is"),
                _ => format!("{count} ranges, such as {name:?}, were never closed, and are"),
            };
            let message = format!("{which} cut off at the last recorded event");
            output.warn(Warning::of(WarningCode::UnclosedRegion, message).about(name));
        }
        let end_ns = output.last_ns;
        self.abandoned.into_iter().try_for_each(|range| output.emit(Event { end_ns, ..range }))
    }

    fn instant(&self, frame: &Frame<'_>, time: Ticks, activity: Activity) -> Event {
        let ns = self.clock.ns(time);
        Event { start_ns: ns, end_ns: ns, thread: frame.tid, correlation: 0, activity }
    }

    fn end_if_whole(&mut self, id: u64, output: &mut Output<'_>) -> Result<(), Halt> {
        if let Some(&range) = self.started.get(&id)
            && let Some(end_ns) = self.stopped_ns.remove(&id)
        {
            self.started.remove(&id);
            if let Activity::Region(region) = range.activity
                && let Some(operator) = xla::operator(region, &mut output.process)
            {
                output.emit(Event { end_ns, activity: Activity::Region(operator), ..range })?;
            }
            output.emit(Event { end_ns, ..range })?;
        }
        Ok(())
    }

    fn abandon_stack(&mut self) {
        self.abandoned.extend(self.stack.drain(..).map(|(_, range)| range));
    }
}

fn intern(
    frame: &Frame<'_>,
    id: gable_wire::StringId,
    output: &mut Output<'_>,
) -> Result<StringId, Halt> {
    Ok(output.process.strings.intern(frame.string(id)?))
}
