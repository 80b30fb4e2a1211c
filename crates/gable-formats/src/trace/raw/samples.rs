//! The call stacks and gauges that the launcher has sampled.

use std::io;

use gable_model::timeline::{self, Activity, ContextId, Event, Gauge, GaugeKind, Sample};
use gable_wire::records::sampling::{PythonFrame, SensorValue, StackFrame, StackSample, Usage};
use gable_wire::{Frame, Record};

use super::output::Output;
use super::streams::Halt;

/// Reads the samples of one process image, which are all in one stream.
#[derive(Default)]
pub(super) struct Samples {
    stacks: Vec<ContextId>,
}

impl Samples {
    pub fn read(&mut self, frame: &Frame<'_>, output: &mut Output<'_>) -> Result<(), Halt> {
        match frame.kind {
            StackFrame::KIND => Ok(self.define(frame, output)?),
            PythonFrame::KIND => Ok(self.define_python(frame, output)?),
            StackSample::KIND => {
                let StackSample { end_ns, period_ns, tid, stack, waiting } = frame.decode()?;
                let activity = Activity::Sample(Sample { stack: self.stack(stack)?, waiting });
                let start_ns = end_ns.saturating_sub(period_ns.into());
                output.emit(Event { start_ns, end_ns, thread: tid, correlation: 0, activity })
            }
            Usage::KIND => {
                let Usage { start_ns, end_ns, cpu_ns, resident_bytes, virtual_bytes } =
                    frame.decode()?;
                let load = cpu_ns as f64 / end_ns.saturating_sub(start_ns).max(1) as f64;
                let readings = [
                    (GaugeKind::ResidentMemory, resident_bytes as f64),
                    (GaugeKind::VirtualMemory, virtual_bytes as f64),
                    (GaugeKind::CpuLoad, load),
                ];
                readings.into_iter().try_for_each(|(kind, value)| {
                    let activity = Activity::Gauge(Gauge { kind, value });
                    output.emit(Event { start_ns, end_ns, thread: 0, correlation: 0, activity })
                })
            }
            SensorValue::KIND => {
                let SensorValue { time_ns, name, unit, thousandths } = frame.decode()?;
                let name = output.process.strings.intern(frame.string(name)?);
                let unit = output.process.strings.intern(frame.string(unit)?);
                let kind = GaugeKind::Sensor { name, unit };
                let value = thousandths as f64 / 1e3;
                let start_ns = time_ns;
                let end_ns = time_ns;
                let activity = Activity::Gauge(Gauge { kind, value });
                output.emit(Event { start_ns, end_ns, thread: 0, correlation: 0, activity })
            }
            _ => Ok(()),
        }
    }

    fn stack(&self, number: u32) -> io::Result<ContextId> {
        let found = self.stacks.get((number as usize).wrapping_sub(1));
        found.copied().ok_or_else(|| io::Error::other("a call stack is missing"))
    }

    fn define_python(&mut self, frame: &Frame<'_>, output: &mut Output<'_>) -> io::Result<()> {
        let PythonFrame { caller, function, file, first_line, line } = frame.decode()?;
        let caller = (caller != 0).then(|| self.stack(caller)).transpose()?;
        let strings = &mut output.process.strings;
        let function = strings.intern(frame.string(function)?);
        let file =
            Some(frame.string(file)?).filter(|it| !it.is_empty()).map(|it| strings.intern(it));
        let innermost = timeline::Frame::python(function, file, first_line, line);
        self.stacks.push(output.process.contexts.intern(caller, innermost));
        Ok(())
    }

    fn define(&mut self, frame: &Frame<'_>, output: &mut Output<'_>) -> io::Result<()> {
        let StackFrame { caller, function, module, file, line, inlined } = frame.decode()?;
        let caller = (caller != 0).then(|| self.stack(caller)).transpose()?;
        let strings = &mut output.process.strings;
        let function = strings.intern(frame.string(function)?);
        let mut if_known = |text: &str| (!text.is_empty()).then(|| strings.intern(text));
        let module = if_known(frame.string(module)?);
        let file = if_known(frame.string(file)?);
        let line = (line != 0).then_some(line);
        let innermost = timeline::Frame {
            kind: timeline::FrameKind::Native,
            function,
            module,
            file,
            line,
            inlined,
        };
        self.stacks.push(output.process.contexts.intern(caller, innermost));
        Ok(())
    }
}
