//! Pairs the beginnings of PyTorch's operators and ranges with their ends.

use std::io;

use gable_model::timeline::{Activity, Event, Origin, Region, RegionKind, SourceLine, StringId};
use gable_wire::records::Thread;
use gable_wire::records::operators::{OperatorBegin, OperatorEnd, OperatorSizes};
use gable_wire::{Clock, Frame, Record};

use super::output::Output;
use super::streams::Halt;

/// Further out than this, a beginning is not sought. A damaged stream could have millions open.
const MOST_OPEN: usize = 1024;

/// Those of one process image that have not ended yet.
pub(super) struct Operators<'a> {
    clock: &'a Clock,
    /// With their ids: those of the thread whose records are being read.
    open: Vec<(u32, Event)>,
    /// Those whose thread has no more records.
    abandoned: Vec<Event>,
    /// For the next that begins.
    sizes: Option<StringId>,
}

impl<'a> Operators<'a> {
    pub fn new(clock: &'a Clock) -> Self {
        Self { clock, open: Vec::new(), abandoned: Vec::new(), sizes: None }
    }

    /// Takes a record of any kind.
    pub fn read(&mut self, frame: &Frame<'_>, output: &mut Output<'_>) -> Result<(), Halt> {
        match frame.kind {
            OperatorSizes::KIND => {
                let OperatorSizes { sizes } = frame.decode()?;
                self.sizes = Some(output.process.strings.intern(frame.string(sizes)?));
            }
            OperatorBegin::KIND => {
                let begin: OperatorBegin = frame.decode()?;
                let activity = Activity::Region(region(&begin, self.sizes.take(), frame, output)?);
                let ns = self.clock.ns(begin.time);
                output.last_ns = output.last_ns.max(ns.min(i64::MAX as u64));
                let thread = frame.tid;
                let event = Event { start_ns: ns, end_ns: ns, thread, correlation: 0, activity };
                self.open.push((begin.id, event));
            }
            OperatorEnd::KIND => {
                let OperatorEnd { time, id } = frame.decode()?;
                let inside = self.open.iter().rev().take(MOST_OPEN).position(|open| open.0 == id);
                if let Some(inside) = inside {
                    let (_, event) = self.open.remove(self.open.len() - 1 - inside);
                    output.emit(Event { end_ns: self.clock.ns(time), ..event })?;
                }
            }
            Thread::KIND => self.abandoned.extend(self.open.drain(..).map(|(_, event)| event)),
            _ => {}
        }
        Ok(())
    }

    /// Ends those that are still open. After a crash or a hang they say where it happened.
    pub fn finish(self, output: &mut Output<'_>) -> Result<(), Halt> {
        let end_ns = output.last_ns;
        let mut open = self.abandoned.into_iter().chain(self.open.into_iter().map(|open| open.1));
        open.try_for_each(|event| output.emit(Event { end_ns, ..event }))
    }
}

fn region(
    begin: &OperatorBegin,
    settings: Option<StringId>,
    frame: &Frame<'_>,
    output: &mut Output<'_>,
) -> io::Result<Region> {
    let strings = &mut output.process.strings;
    let name = strings.intern(frame.string(begin.name)?);
    let mut if_known =
        |id| frame.string(id).map(|text| (!text.is_empty()).then(|| strings.intern(text)));
    let source = if_known(begin.file)?.zip(if_known(begin.function)?);
    let origin = output.process.origins.intern(Origin {
        source: source.map(|(file, function)| SourceLine { file, line: begin.line, function }),
        module: if_known(begin.module)?,
        dims: if_known(begin.dims)?,
        types: if_known(begin.types)?,
        settings,
        is_backward: begin.is_backward,
    });
    let kind = if begin.is_range { RegionKind::Annotation } else { RegionKind::Operator };
    Ok(Region { kind: kind(origin), name })
}
