//! Gives each moment of a program's steps to one part.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use gable_cpython::is_compiled_region;
use gable_model::timeline::{
    Activity, Api, Direction, Event, HostMemory, OWN_NAME, Ordered, OriginId, Region, RegionKind,
    SourceLine, StringId,
};
use gable_model::{ScanError, is_communication};

use super::boundaries::{DATA_LOADER, GARBAGE_COLLECTION};
use super::parts::Part;
use super::queue::Queue;
use super::spans::Spans;
use crate::timeline::communication::GLOO_RANGE;
use crate::timeline::devices::LONG_GAP_NS;
use crate::timeline::sources::Doings;

/// In the name of a data loader's range, if it has worker processes.
const WORKERS: &str = "MultiProcessing";

/// A moment goes to the first of these parts that was under way.
const PRECEDENCE: [Part; 11] = [
    Part::Kernels,
    Part::Communication,
    Part::Copies,
    Part::Gable,
    Part::Compilation,
    Part::GarbageCollection,
    Part::DataLoader,
    Part::PageableCopies,
    Part::Allocation,
    Part::Synchronization,
    Part::Operators,
];

/// Something that was under way, and the line behind it.
#[derive(Clone)]
pub(super) struct Cause {
    pub span: Range<u64>,
    pub line: Option<SourceLine>,
    /// The operator that it was in, or else the call itself.
    pub name: Option<StringId>,
}

/// The moments of each part, with what they are owed to.
#[derive(Default)]
pub(super) struct Division {
    pub moments: BTreeMap<Part, Spans>,
    /// In time order. Those of synchronising and of pageable copies include catching up.
    pub causes: BTreeMap<Part, Vec<Cause>>,
    /// All the time that the host waited for data, whether or not the GPU did too.
    pub loading: Spans,
    /// All the time that it waited for the GPU. Those calls are recorded between windows too.
    pub waiting: Spans,
    pub has_workers: bool,
    /// The waits for the GPU that a lack of idle time after them kept from being all charged.
    pub uncharged: Vec<Cause>,
    /// The samples of the steps' thread.
    pub samples: Vec<Cause>,
    pub has_gpu: bool,
    pub launcher: Launcher,
}

/// What makes most of a program's launches, which decides how they can be made cheaper.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Launcher {
    /// The program itself, or a library other than PyTorch.
    #[default]
    Program,
    /// PyTorch's operators.
    Operators,
    /// Code that `torch.compile` has made.
    Compiled,
    /// Graphs.
    Graphs,
}

/// A call of the GPU's runtime or driver that holds the host up.
#[derive(Clone, Copy, PartialEq)]
enum Blocking {
    Wait,
    Copy,
    Allocation,
    Own,
}

impl Blocking {
    fn of(name: &str) -> Option<Self> {
        let has = |part: &&str| name.contains(part);
        match name {
            OWN_NAME => Some(Self::Own),
            _ if name.contains("Synchronize") => Some(Self::Wait),
            _ if name.contains("Memcpy") => Some(Self::Copy),
            _ => ["Malloc", "Alloc", "Free"].iter().any(has).then_some(Self::Allocation),
        }
    }
}

struct Gatherer<'a> {
    trace: &'a Ordered,
    thread: u32,
    division: Division,
    gpu_work: Vec<Range<u64>>,
    queue: Queue,
    kernel_parts: HashMap<StringId, Part>,
    launches: BTreeMap<Launcher, u64>,
    blockings: HashMap<StringId, Option<Blocking>>,
    /// The waits and the calls that copy, with the correlation id of the copy that each is for.
    blocked: Vec<(Cause, Blocking, u64)>,
    /// The copy of each thread's latest call.
    latest_copies: HashMap<u32, u64>,
    pageable_copies: HashMap<u64, Direction>,
    /// Collectives on the CPU, which run beside the steps' thread.
    collectives: Vec<Cause>,
}

impl Gatherer<'_> {
    fn cause(&self, event: &Event, origin: Option<OriginId>, name: Option<StringId>) -> Cause {
        let line = origin.and_then(|origin| self.trace.process.origins[origin].source);
        Cause { span: event.start_ns..event.end_ns, line, name }
    }

    fn cause_in_operator(&self, event: &Event) -> Cause {
        let operator = self.trace.operator_of(event);
        self.cause(event, operator.and_then(|it| it.kind.origin()), operator.map(|it| it.name))
    }

    fn note(&mut self, part: Part, cause: Cause) {
        self.division.causes.entry(part).or_default().push(cause);
    }

    fn add(&mut self, event: &Event) {
        let process = &self.trace.process;
        match event.activity {
            Activity::Kernel(kernel) if !process.is_cpu(kernel.placement.agent) => {
                let name = process.symbol(kernel.symbol).name;
                let part = || {
                    if is_communication(&process.strings[name]) {
                        Part::Communication
                    } else {
                        Part::Kernels
                    }
                };
                let part = *self.kernel_parts.entry(name).or_insert_with(part);
                self.add_work(part, event);
                let is_in_graph = kernel.placement.graph.is_some();
                let launcher = if is_in_graph { Launcher::Graphs } else { self.launcher(event) };
                *self.launches.entry(launcher).or_default() += 1;
            }
            Activity::Transfer(transfer) => {
                let is_pageable = transfer.host_memory == Some(HostMemory::Pageable);
                self.pageable_copies
                    .extend(is_pageable.then_some((event.correlation, transfer.direction)));
                let is_staged = is_pageable && transfer.direction == Direction::HostToDevice;
                self.add_work(if is_staged { Part::PageableCopies } else { Part::Copies }, event);
            }
            Activity::Call(call) if !matches!(call.api, Api::Mpi | Api::Threads) => {
                self.add_call(event, call.name)
            }
            Activity::Region(region) => self.add_region(event, region),
            _ => {}
        }
    }

    fn launcher(&self, kernel: &Event) -> Launcher {
        let of_operator = |operator: Region| match &self.trace.process.strings[operator.name] {
            name if is_compiled_region(name.as_bytes()) => Launcher::Compiled,
            name if name.starts_with("aten::") => Launcher::Operators,
            _ => Launcher::Program,
        };
        self.trace.operators_of(kernel).map(of_operator).max().unwrap_or_default()
    }

    fn add_work(&mut self, part: Part, event: &Event) {
        self.gpu_work.push(event.start_ns..event.end_ns);
        self.queue.run(event);
        self.note(part, self.cause_in_operator(event));
    }

    fn add_call(&mut self, event: &Event, name: StringId) {
        let text = &self.trace.process.strings[name];
        let Some(blocking) = *self.blockings.entry(name).or_insert_with(|| Blocking::of(text))
        else {
            if text.contains("Launch") {
                self.latest_copies.remove(&event.thread);
                self.queue.launch(event);
            }
            return;
        };
        let cause = self.cause_in_operator(event);
        let cause = Cause { name: cause.name.or(Some(name)), ..cause };
        match blocking {
            Blocking::Own => self.note(Part::Gable, cause),
            Blocking::Allocation => self.note(Part::Allocation, cause),
            Blocking::Copy => {
                self.latest_copies.insert(event.thread, event.correlation);
                self.blocked.push((cause, blocking, event.correlation));
            }
            // PyTorch follows a blocking copy with a wait.
            Blocking::Wait => {
                let copy = self.latest_copies.remove(&event.thread).unwrap_or(0);
                self.blocked.push((cause, blocking, copy));
            }
        }
    }

    fn add_region(&mut self, event: &Event, Region { kind, name }: Region) {
        let text = &self.trace.process.strings[name];
        let part = match kind {
            RegionKind::Annotation(_) if text == GARBAGE_COLLECTION => Part::GarbageCollection,
            RegionKind::Annotation(_) if text.starts_with(GLOO_RANGE) => {
                return self.collectives.push(self.cause(event, None, Some(name)));
            }
            _ if event.thread != self.thread => return,
            RegionKind::Annotation(_) if text.starts_with(DATA_LOADER) => {
                self.division.has_workers |= text.contains(WORKERS);
                Part::DataLoader
            }
            RegionKind::Operator(_) if self.trace.census.transfers == 0 => Part::Operators,
            _ => return,
        };
        self.note(part, self.cause(event, kind.origin(), Some(name)));
    }
}

fn spans_of(causes: Option<&Vec<Cause>>) -> Spans {
    causes.into_iter().flatten().map(|cause| cause.span.clone()).collect()
}

impl Division {
    /// That of `whole`, whose steps run on `thread` and take about `step_ns` each.
    pub fn of(
        trace: &Ordered,
        doings: &Doings,
        thread: u32,
        (whole, step_ns): (Range<u64>, u64),
        mut also_visit: impl FnMut(&Event),
    ) -> Result<Self, ScanError> {
        let (division, gpu_work, kernel_parts, blockings, blocked, latest_copies, pageable_copies) =
            Default::default();
        let mut all = Gatherer {
            trace,
            thread,
            division,
            gpu_work,
            queue: Queue::default(),
            kernel_parts,
            launches: BTreeMap::new(),
            blockings,
            blocked,
            latest_copies,
            pageable_copies,
            collectives: Vec::new(),
        };
        trace.for_each(|event| {
            all.add(event);
            also_visit(event);
        })?;
        trace.try_for_each_sampled(|event| {
            if let Activity::Sample(sample) = event.activity {
                let doing = doings.at(sample.stack);
                let cause =
                    Cause { span: event.start_ns..event.end_ns, line: doing.line(), name: None };
                if doing.is_compiling {
                    all.note(Part::Compilation, cause);
                } else if event.thread == thread {
                    all.division.samples.push(cause);
                }
            }
            Ok(())
        })?;
        let Gatherer {
            mut division,
            gpu_work,
            queue,
            blocked,
            pageable_copies,
            launches,
            collectives,
            ..
        } = all;
        division.launcher = launches.into_iter().max_by_key(|it| it.1).unwrap_or_default().0;
        let gpu_work = Spans::from_iter(gpu_work);
        division.has_gpu = !gpu_work.is_empty();
        if division.has_gpu {
            division.causes.remove(&Part::Operators);
        }
        // Any other copy returns at once.
        let waits = blocked.into_iter().filter_map(|(cause, blocking, copy)| match pageable_copies
            .get(&copy)
        {
            Some(Direction::HostToDevice) => Some((Part::PageableCopies, cause)),
            None if blocking == Blocking::Copy => None,
            _ => Some((Part::Synchronization, cause)),
        });
        let waits = Vec::from_iter(waits);
        for (part, cause) in &waits {
            division.causes.entry(*part).or_default().push(cause.clone());
        }
        division.loading = spans_of(division.causes.get(&Part::DataLoader));
        division.waiting = spans_of(division.causes.get(&Part::Synchronization));

        let mut rest = Spans::from_iter([whole]);
        let mut queued = Spans::default();
        for part in PRECEDENCE {
            if part == Part::Synchronization {
                queued = rest.take(&queue.gaps());
            }
            division.moments.insert(part, rest.take(&spans_of(division.causes.get(&part))));
        }
        division.charge(Part::Communication, collectives, &mut rest);
        division.charge_catching_up(&waits, &gpu_work, &mut rest, step_ns);
        let mut rest = Spans::from_iter(rest.iter().chain(queued.iter()));
        let is_long = |gap: &Range<u64>| !division.has_gpu || gap.end - gap.start >= LONG_GAP_NS;
        let long_gaps = Spans::from_iter(rest.iter().filter(is_long));
        division.moments.insert(Part::Host, rest.take(&long_gaps));
        division.moments.insert(Part::Launching, rest);
        Ok(division)
    }

    /// A host that had not waited would have been that much further ahead, and kept the GPU busy
    /// through as much of the idle time that follows.
    fn charge_catching_up(
        &mut self,
        waits: &[(Part, Cause)],
        gpu_work: &Spans,
        idle: &mut Spans,
        step_ns: u64,
    ) {
        let mut charged_until_ns = 0;
        let mut charged = BTreeMap::<Part, Vec<Cause>>::new();
        for (part, wait) in waits {
            let mut lead_ns = gpu_work.ns_within(wait.span.clone());
            let ahead = wait.span.end.max(charged_until_ns)..wait.span.end.saturating_add(step_ns);
            for gap in idle.within(ahead) {
                if lead_ns == 0 {
                    break;
                }
                charged_until_ns = gap.end.min(gap.start.saturating_add(lead_ns));
                lead_ns -= charged_until_ns - gap.start;
                charged
                    .entry(*part)
                    .or_default()
                    .push(Cause { span: gap.start..charged_until_ns, ..*wait });
            }
            let span = wait.span.end - lead_ns..wait.span.end;
            self.uncharged
                .extend((*part == Part::Synchronization).then_some(Cause { span, ..*wait }));
        }
        charged.into_iter().for_each(|(part, causes)| self.charge(part, causes, idle));
        self.causes.values_mut().for_each(|causes| causes.sort_by_key(|cause| cause.span.start));
    }

    /// Gives a part those moments of its `causes` that no part has yet.
    fn charge(&mut self, part: Part, causes: Vec<Cause>, idle: &mut Spans) {
        let taken = idle.take(&spans_of(Some(&causes)));
        let moments = self.moments.entry(part).or_default();
        *moments = moments.iter().chain(taken.iter()).collect();
        self.causes.entry(part).or_default().extend(causes);
    }
}
