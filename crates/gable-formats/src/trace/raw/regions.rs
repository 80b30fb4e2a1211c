//! Pairs and names the regions of Kokkos, OpenMP, MPI and threads.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use foldhash::HashMap;
use gable_binary::{Binary, Symbolizer};
use gable_model::timeline::{
    Activity, Api, Barrier, Call, Event, Gauge, GaugeKind, Nesting, Region, RegionKind, Resource,
    StringId,
};
use gable_model::{Warning, WarningCode, WarningKind};
use gable_wire::records::Thread;
use gable_wire::records::regions::{
    self, Enter, EventCounts, KOKKOS_LENGTH_SETTING, KOKKOS_PREFIX_SETTING, KokkosMemory, Leave,
    Metadata, NO_BYTES, Peer, RESOURCES_SETTING, Reading, SURPLUS, Subject,
};
use gable_wire::{Clock, Frame, Record, Recording};

use super::output::Output;
use super::streams::Halt;
use crate::trace::base_name;

/// rocprofiler-systems shows no device whose id is higher.
const LAST_SHOWN_DEVICE: u64 = 65535;

/// How the regions of a recording are named and measured. Its processes share it.
pub(super) struct Conventions {
    /// With one, Kokkos's labels are spelled as by rocprofiler-systems.
    kokkos_prefix: Option<String>,
    /// 0 for no limit.
    kokkos_length: usize,
    resources: u32,
    /// When it was last written to. A file that is newer is not the one that ran.
    modified: Option<SystemTime>,
    files: Mutex<HashMap<Arc<str>, Option<CodeFile>>>,
}

type CodeFile = (Binary, Symbolizer);

impl Conventions {
    pub fn of(recording: &Recording) -> Self {
        let streams = recording.stream_paths().unwrap_or_default();
        Self {
            kokkos_prefix: recording.setting(KOKKOS_PREFIX_SETTING).map(String::from),
            kokkos_length: regions::number(recording, KOKKOS_LENGTH_SETTING) as usize,
            resources: regions::number(recording, RESOURCES_SETTING),
            modified: streams.iter().filter_map(|path| modified(path)).max(),
            files: Mutex::default(),
        }
    }

    /// `None` for a label that is left out.
    fn kokkos_name(&self, label: &str, suffix: &str) -> Option<String> {
        let is_native = self.kokkos_prefix.is_none();
        let label = if label.is_empty() && is_native { "(no label)" } else { label };
        let is_long = self.kokkos_length > 0 && label.len() >= self.kokkos_length;
        let parts = [self.kokkos_prefix.as_deref().unwrap_or_default(), label, suffix];
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        (!label.is_empty() && !is_long).then(|| parts.join(" "))
    }

    fn name(&self, subject: Subject, text: &Arc<str>, detail: u64) -> Option<String> {
        let construct = match subject {
            Subject::KokkosFor => "[for]",
            Subject::KokkosReduce => "[reduce]",
            Subject::KokkosScan => "[scan]",
            Subject::KokkosFence => "[fence]",
            Subject::KokkosCopy => return self.kokkos_name(text, "[deep_copy]"),
            Subject::OpenMp => return Some(self.openmp_name("[omp parallel", text, detail)),
            Subject::Task => return Some(self.openmp_name("[omp task", text, detail)),
            Subject::Target => return Some(self.openmp_name("[omp target", text, detail)),
            Subject::TeamBarrier => {
                return Some(self.openmp_name(Barrier::Inside.words(), text, detail));
            }
            Subject::TeamEnd => {
                return Some(self.openmp_name(Barrier::Closing.words(), text, detail));
            }
            Subject::FirstTask => return Some(Barrier::HasTasks.words().to_owned()),
            _ => return (!text.is_empty()).then(|| text.to_string()),
        };
        match self.kokkos_prefix {
            None if subject.is_kernel() => self.kokkos_name(text, ""),
            Some(_) if detail <= LAST_SHOWN_DEVICE => {
                self.kokkos_name(text, &format!("{construct}[dev{detail}]"))
            }
            _ => self.kokkos_name(text, construct),
        }
    }

    /// It has no `file:line`, which Hatchet would take for the whole name.
    fn openmp_name(&self, construct: &str, site: &str, address: u64) -> String {
        let last_part = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
        let at_line = |function: &str, source: &str, line: u32| {
            format!("{function} {construct}, {} line {line}]", last_part(source))
        };
        let (file, given) = site.split_once('\0').unwrap_or((site, ""));
        if let [_, source, function, line, ..] = given.split(';').collect::<Vec<_>>()[..]
            && let Ok(line @ 1..) = line.parse()
        {
            return at_line(base_name(function), source, line);
        }
        let open = || {
            let path = Path::new(file);
            let is_same = path.is_file() && modified(path) <= self.modified;
            let binary = is_same.then(|| Binary::open(path).ok())??;
            let symbolizer = Symbolizer::new(&binary);
            Some((binary, symbolizer))
        };
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        let found = files.entry(file.into()).or_insert_with(open).as_ref();
        // GCC moves the body of a region into a function such as `solve._omp_fn.0`, and
        // Clang into `solve.omp_outlined` or, before version 17, one without the `solve`.
        let function = found
            .and_then(|(binary, symbols)| {
                let symbol = symbols.symbol(binary, address)?.0.split('.').next()?;
                (!symbol.is_empty()).then(|| symbols.source_name(symbol, address))
            })
            .map_or_else(|| last_part(file), |name| base_name(&name).into());
        let frames = found.map(|(binary, symbols)| symbols.frames(binary, address));
        let frame = frames.unwrap_or_default().into_iter().next().unwrap_or_default();
        match frame.file.zip(frame.line) {
            Some((source, line)) => at_line(&function, &source, line),
            None => format!("{function} {construct}, at {address:#x}]"),
        }
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

pub(super) fn subject(number: u8) -> io::Result<Subject> {
    let subject = Subject::ALL.get(usize::from(number)).copied();
    subject.ok_or_else(|| io::Error::other("a record is damaged"))
}

struct Open {
    subject: Subject,
    depth: u16,
    /// `None` if its label is left out.
    event: Option<Event>,
    reading: Option<Reading>,
    counts: Option<Box<EventCounts>>,
}

/// The regions of one process image that have not ended yet.
pub(super) struct Regions<'a> {
    clock: &'a Clock,
    conventions: &'a Conventions,
    names: HashMap<(u8, Arc<str>, u64), Option<StringId>>,
    /// By subject, those of the thread whose records are being read.
    stacks: [Vec<Open>; Subject::ALL.len()],
    /// Those whose thread has no more records.
    abandoned: Vec<Open>,
    /// For the next region that begins or ends.
    reading: Option<Reading>,
    counts: Option<Box<EventCounts>>,
    /// For the next that ends.
    peer: Option<u32>,
    surplus_ends: u64,
    has_uncounted: bool,
}

impl<'a> Regions<'a> {
    pub fn new(clock: &'a Clock, conventions: &'a Conventions) -> Self {
        Self {
            clock,
            conventions,
            names: HashMap::default(),
            stacks: Default::default(),
            abandoned: Vec::new(),
            reading: None,
            counts: None,
            peer: None,
            surplus_ends: 0,
            has_uncounted: false,
        }
    }

    /// Takes a record of any kind.
    pub fn read(&mut self, frame: &Frame<'_>, output: &mut Output<'_>) -> Result<(), Halt> {
        match frame.kind {
            Enter::KIND => self.enter(frame, output)?,
            Leave::KIND => self.leave(&frame.decode()?, output)?,
            Reading::KIND => self.reading = Some(frame.decode()?),
            EventCounts::KIND => self.counts = Some(Box::new(frame.decode()?)),
            Peer::KIND => self.peer = Some(frame.decode::<Peer>()?.rank),
            KokkosMemory::KIND => self.memory(frame, output)?,
            Metadata::KIND => {
                let Metadata { key, value } = frame.decode()?;
                let key = frame.string(key)?;
                let value = frame.string(value)?;
                output.process.metadata.insert(key.to_string(), value.to_string());
            }
            Thread::KIND => self.abandon_stacks(),
            _ => {}
        }
        Ok(())
    }

    fn enter(&mut self, frame: &Frame<'_>, output: &mut Output<'_>) -> Result<(), Halt> {
        let Enter { time, name, subject: number, depth, detail } = frame.decode()?;
        let subject = subject(number)?;
        let text = frame.string(name)?;
        let (polls, detail) = if subject == Subject::Mpi { (detail, 0) } else { (0, detail) };
        let name = *self.names.entry((number, Arc::clone(text), detail)).or_insert_with(|| {
            let strings = &mut output.process.strings;
            let name = strings.intern(&self.conventions.name(subject, text, detail)?);
            if subject.is_kernel() {
                let label = (!text.is_empty()).then(|| strings.intern(text));
                output.kokkos_labels.add_kernel(name, label);
            } else if subject == Subject::KokkosRegion {
                output.kokkos_labels.add_region(name);
            }
            Some(name)
        });
        let ns = self.clock.ns(time);
        output.last_ns = output.last_ns.max(ns.min(i64::MAX as u64));
        let event = name.map(|name| {
            let activity = activity(subject, name);
            Event { start_ns: ns, end_ns: ns, thread: frame.tid, correlation: 0, activity }
        });
        output.cost.add_polls(frame.tid, ns, polls);
        let reading = self.reading.take();
        let counts = self.counts.take();
        self.stacks[subject as usize].push(Open { subject, depth, event, reading, counts });
        Ok(())
    }

    fn leave(&mut self, leave: &Leave, output: &mut Output<'_>) -> Result<(), Halt> {
        let subject = subject(leave.subject)?;
        let after = self.reading.take();
        let counts_after = self.counts.take();
        let peer = self.peer.take();
        // A program may exit from any of its threads.
        self.surplus_ends += u64::from(leave.depth == SURPLUS && subject != Subject::Program);
        let end_ns = self.clock.ns(leave.time);
        output.last_ns = output.last_ns.max(end_ns.min(i64::MAX as u64));
        let open = self.stacks[subject as usize].pop_if(|top| top.depth == leave.depth);
        let Some(Open { event: Some(mut event), reading, counts, .. }) = open else {
            return Ok(());
        };
        if subject == Subject::Program {
            // What is still open ends with the program, and so stays inside it.
            self.abandon_stacks();
            let is_inside = |open: &&mut Event| open.thread == event.thread;
            let open = self.abandoned.iter_mut().filter_map(|open| open.event.as_mut());
            open.filter(is_inside).for_each(|open| open.end_ns = end_ns);
        }
        event.end_ns = end_ns;
        if let Activity::Call(call) = &mut event.activity {
            call.bytes = Some(leave.bytes).filter(|&bytes| bytes != NO_BYTES);
            call.peer = peer;
        }
        output.emit(event)?;
        let Some((before, after)) = reading.zip(after) else { return Ok(()) };
        for (index, resource) in Resource::COUNTED.into_iter().enumerate() {
            let used = after.values[index].saturating_sub(before.values[index]);
            self.emit_use(event, resource, used, output)?;
        }
        let Some((before, after)) = counts.zip(counts_after) else { return Ok(()) };
        for ((before, after), index) in before.values.into_iter().zip(after.values).zip(0..) {
            if before.max(after) != u64::MAX {
                self.emit_use(event, Resource::Event(index), after.saturating_sub(before), output)?;
            } else {
                self.has_uncounted |=
                    self.conventions.resources & Resource::Event(index).bit() != 0;
            }
        }
        Ok(())
    }

    fn emit_use(
        &self,
        region: Event,
        resource: Resource,
        used: u64,
        output: &mut Output<'_>,
    ) -> Result<(), Halt> {
        let is_wanted = self.conventions.resources & resource.bit() != 0;
        let Some(name) = Nesting::name_of(&region).filter(|_| is_wanted) else { return Ok(()) };
        let gauge = Gauge { kind: GaugeKind::Used(resource, name), value: used as f64 };
        output.emit(Event { activity: Activity::Gauge(gauge), ..region })
    }

    fn memory(&self, frame: &Frame<'_>, output: &mut Output<'_>) -> Result<(), Halt> {
        let KokkosMemory { time, label, space, bytes, freed } = frame.decode()?;
        let action = if freed { "deallocate" } else { "allocate" };
        let suffix = format!("[{}][{action}]", frame.string(space)?);
        let Some(name) = self.conventions.kokkos_name(frame.string(label)?, &suffix) else {
            return Ok(());
        };
        let activity = activity(Subject::KokkosRegion, output.process.strings.intern(&name));
        let ns = self.clock.ns(time);
        let event = Event { start_ns: ns, end_ns: ns, thread: frame.tid, correlation: 0, activity };
        output.emit(event)?;
        self.emit_use(event, Resource::KokkosMemory, bytes, output)
    }

    fn abandon_stacks(&mut self) {
        self.abandoned.extend(self.stacks.iter_mut().flat_map(|stack| stack.drain(..)));
    }

    /// Ends the regions that are still open, and says how many were unbalanced.
    pub fn finish(mut self, output: &mut Output<'_>) -> Result<(), Halt> {
        self.abandon_stacks();
        // `_exit` and `exec` end a program in good order.
        let unclosed = self.abandoned.iter().filter(|open| open.subject != Subject::Program);
        let unclosed: Vec<_> = unclosed.filter_map(|open| open.event).collect();
        let innermost = unclosed.iter().max_by_key(|event| event.start_ns);
        if let Some(name) = innermost.and_then(Nesting::name_of) {
            let name = &output.process.strings[name];
            let which = match unclosed.len() {
                1 => format!("1 region, {name:?}, was never closed, and is"),
                count => format!("{count} regions, such as {name:?}, were never closed, and are"),
            };
            let message = format!("{which} cut off at the last event");
            output.warn(Warning::of(WarningCode::UnclosedRegion, message).about(name));
        }
        if self.surplus_ends > 0 {
            let count = self.surplus_ends;
            let message = format!(
                "{count} of the ends of regions had no beginning on their thread, so regions may \
                 end early"
            );
            output.warn(Warning::of(WarningCode::SurplusEnds, message));
        }
        if self.has_uncounted {
            let message = "some regions lack counts, because the processor had no counter free; \
                           ask for fewer events";
            output.warn(Warning::new(WarningKind::MissingData, message));
        }
        let last_ns = output.last_ns;
        self.abandoned.into_iter().filter_map(|open| open.event).try_for_each(|event| {
            let end_ns = if event.end_ns > event.start_ns { event.end_ns } else { last_ns };
            output.emit(Event { end_ns, ..event })
        })
    }
}

fn activity(subject: Subject, name: StringId) -> Activity {
    let call = |api| Activity::Call(Call::new(api, name));
    let region = |kind| Activity::Region(Region { kind, name });
    match subject {
        Subject::Program | Subject::User => region(RegionKind::Function),
        Subject::OpenMp | Subject::Task | Subject::Target => region(RegionKind::OpenMp),
        Subject::Mpi => call(Api::Mpi),
        Subject::Create | Subject::Join | Subject::Barrier => call(Api::Threads),
        Subject::TeamBarrier | Subject::TeamEnd | Subject::FirstTask => call(Api::Threads),
        _ if Subject::LOCKS.contains(&subject) => call(Api::Threads),
        _ => region(RegionKind::Kokkos),
    }
}
