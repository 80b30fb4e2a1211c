//! What is known of each process that is being sampled.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use gable_binary::{AddressSpace, Ending, Location, Mapping, Modules, Registers, Unwinder};
use gable_model::timeline::{CallTree, NodeId};
use gable_wire::records::sampling::{StackSample, Usage};
use gable_wire::{BIRTH_TICK_NS, ProcessImage};

use super::proc::{self, Schedule, Status};
use super::python::{Catalogue, NativeStack, Python};
use super::settings::{Hit, Settings};
use super::stop;
use super::streams::{Description, Message, StackStep};

/// How much of another process's stack is read: enough for most, and then for nearly all.
const STACK_READS: [usize; 2] = [16 << 10, 1 << 20];
/// How much is read at once of what lies beyond a copy.
const PAGE: u64 = 4096;
/// How often a stack that cannot be unwound may have the maps read again.
const REMAP_GAP_NS: u64 = 5_000_000;
/// A sample that is older than this when it is unwound gets no Python frames.
const FRESH_NS: u64 = 20_000_000;

/// What all the processes share.
pub struct Shared {
    pub modules: Modules,
    /// For the thread that writes the recording.
    pub outbox: Vec<Message>,
    pub period_ns: u32,
    max_depth: usize,
    threads: Vec<RangeInclusive<u64>>,
    hits: Option<Sender<Hit>>,
    unwinder: Unwinder,
    frames: Vec<Location>,
    stack: Vec<u8>,
    python: Catalogue,
}

impl Shared {
    pub fn new(settings: &Settings) -> Self {
        let period_ns = settings.period_ns();
        let max_depth = settings.max_depth;
        let threads = settings.threads.clone();
        let hits = settings.hits.clone();
        let (modules, outbox, unwinder, frames, stack, python) = Default::default();
        Self {
            modules,
            outbox,
            period_ns,
            max_depth,
            threads,
            hits,
            unwinder,
            frames,
            stack,
            python,
        }
    }
}

#[derive(Default)]
pub struct Thread {
    /// Its place in the order in which the threads of its process began.
    number: Option<u64>,
    name: String,
    name_is_recorded: bool,
    /// Where it was last seen running.
    pub ran_at: Option<NodeId>,
    /// Where it sleeps, for as long as it gets no further turn on a processor.
    pub sleeps_at: Option<(u64, NodeId)>,
    /// When it was last polled, and its totals then.
    pub polled: Option<(u64, Option<Schedule>)>,
    /// The time that no sample stands for yet.
    pub owed_running_ns: i64,
    pub owed_queued_ns: i64,
    pub owed_sleeping_ns: i64,
}

impl Thread {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn rename(&mut self, name: String) {
        self.name_is_recorded &= name == self.name;
        self.name = name;
    }
}

/// One program in one process.
pub struct Process {
    pub description: Description,
    pub space: AddressSpace,
    pub threads: BTreeMap<u32, Thread>,
    threads_numbered: u64,
    /// By this, polling notices an `exec`.
    pub auxiliary_vector: Option<Vec<u8>>,
    /// Whether the recording has a stream for it.
    pub is_recorded: bool,
    /// Its time in its own code and in the kernel, as last read.
    pub ticks: (u64, u64),
    stacks: CallTree<StackStep, ()>,
    pub python: Python,
    /// When its maps were last read.
    pub mapped_ns: u64,
    /// When its processor time was last read, and what it was.
    used: Option<(u64, u64)>,
}

impl Process {
    /// A process that began to run its program at `start_ns`. It may have ended since.
    pub fn new(pid: u32, start_ns: u64, parent_pid: u32, command: Vec<Vec<u8>>) -> Self {
        let birth = Status::of(pid).map_or(start_ns / BIRTH_TICK_NS, |status| status.birth);
        let image = ProcessImage { start_ns, pid };
        Self {
            description: Description { image, parent_pid, birth, command },
            space: AddressSpace::default(),
            threads: BTreeMap::from([(pid, Thread { number: Some(0), ..Thread::default() })]),
            threads_numbered: 1,
            auxiliary_vector: None,
            is_recorded: false,
            ticks: (0, 0),
            stacks: CallTree::default(),
            python: Python::default(),
            mapped_ns: 0,
            used: None,
        }
    }

    /// A running process, as `/proc` describes it.
    pub fn found(pid: u32, now_ns: u64, modules: &mut Modules) -> Option<Self> {
        // Read first, so that an `exec` in between is noticed later.
        let auxiliary_vector = proc::auxiliary_vector(pid);
        let mut process = Self::new(pid, now_ns, Status::of(pid)?.parent_pid, proc::command(pid)?);
        process.auxiliary_vector = auxiliary_vector;
        process.list_threads();
        process.read_maps(now_ns, modules);
        Some(process)
    }

    pub fn pid(&self) -> u32 {
        self.description.image.pid
    }

    pub fn list_threads(&mut self) {
        let pid = self.pid();
        let mut known = std::mem::take(&mut self.threads);
        for tid in proc::threads(pid) {
            let mut thread = known.remove(&tid).unwrap_or_default();
            proc::thread_name(pid, tid).into_iter().for_each(|name| thread.rename(name));
            self.threads.insert(tid, thread);
            self.number(tid);
        }
    }

    /// A thread's number, which it gets at the first call.
    pub fn number(&mut self, tid: u32) -> u64 {
        let next = || {
            self.threads_numbered += 1;
            self.threads_numbered - 1
        };
        *self.threads.entry(tid).or_default().number.get_or_insert_with(next)
    }

    /// Whether a thread is among those that are sampled.
    pub fn is_chosen(&mut self, tid: u32, shared: &Shared) -> bool {
        let number = self.number(tid);
        shared.threads.is_empty() || shared.threads.iter().any(|range| range.contains(&number))
    }

    pub fn read_maps(&mut self, now_ns: u64, modules: &mut Modules) {
        self.mapped_ns = now_ns;
        // The first thread may have ended, and then has none.
        if let Some(maps) = self.threads.keys().find_map(|&tid| proc::maps(self.pid(), tid)) {
            // Mappings replace each other, so a file deleted since it was opened stays known.
            let is_deleted = |at: &Mapping| at.path.to_string_lossy().ends_with(" (deleted)");
            for mapping in Mapping::parse_all(&maps) {
                if !is_deleted(&mapping)
                    || self.space.locate(mapping.addresses.start, modules).is_none()
                {
                    self.space.map(&mapping, modules);
                }
            }
        }
    }

    pub fn send(&mut self, message: Message, shared: &mut Shared) {
        if !std::mem::replace(&mut self.is_recorded, true) {
            shared.outbox.push(Message::Begin(Box::new(self.description.clone())));
        }
        shared.outbox.push(message);
    }

    /// The stack that is `caller` and then `step`.
    pub fn extend(
        &mut self,
        caller: Option<NodeId>,
        step: StackStep,
        shared: &mut Shared,
    ) -> NodeId {
        let known = self.stacks.nodes().len();
        let stack = self.stacks.child(caller, step);
        if stack.index() == known {
            let pid = self.pid();
            let message = if let StackStep::Python { function, line } = step {
                let function = Arc::clone(shared.python.function(function));
                Message::PythonStack { pid, caller, function, line }
            } else {
                let module = step.module().map(|id| shared.modules.get(id).clone());
                Message::Stack { pid, caller, step, module }
            };
            self.send(message, shared);
        }
        stack
    }

    /// The call stack in a copy of a thread's state; none if not even its instruction is known.
    pub fn unwind(
        &mut self,
        (tid, time_ns): (u32, u64),
        registers: Registers,
        stack: &[u8],
        shared: &mut Shared,
    ) -> Option<NodeId> {
        let Shared { unwinder, modules, max_depth, frames, .. } = shared;
        let page = RefCell::new((0, Vec::new()));
        let beyond = |address: u64| {
            let (start, bytes) = &mut *page.borrow_mut();
            if std::mem::replace(start, address / PAGE * PAGE) != *start {
                *bytes = stop::read_memory(self.pid(), *start, &mut [0; PAGE as usize]).to_vec();
            }
            Some(u64::from_le_bytes(*bytes.get((address - *start) as usize..)?.first_chunk()?))
        };
        let ending = unwinder.unwind(
            (&self.space, modules),
            registers,
            (stack, &beyond),
            *max_depth,
            frames,
        );
        self.intern_frames(tid, ending, gable_wire::now_ns() < time_ns + FRESH_NS, shared)
    }

    /// The same for a thread that is not running, whose stack is read where it is.
    pub fn unwind_in_place(
        &mut self,
        tid: u32,
        registers: Registers,
        shared: &mut Shared,
    ) -> Option<NodeId> {
        let mut reads = STACK_READS.iter();
        let now_ns = gable_wire::now_ns();
        let mut size = *reads.next()?;
        loop {
            let Shared { unwinder, modules, max_depth, frames, stack, .. } = shared;
            stack.resize(stack.len().max(size), 0);
            let stack = stop::read_memory(tid, registers.stack_pointer(), &mut stack[..size]);
            let is_whole = stack.len() < size;
            let beyond = |address| {
                let word = stop::read_memory(tid, address, &mut [0; 8]).try_into().ok()?;
                Some(u64::from_le_bytes(word))
            };
            let stack: (_, &dyn Fn(u64) -> _) =
                (stack, if reads.len() == 0 { &beyond } else { &|_| None });
            let ending =
                unwinder.unwind((&self.space, modules), registers, stack, *max_depth, frames);
            let may_go_on = !is_whole && matches!(ending, Ending::OutOfStack | Ending::Lost);
            if ending == Ending::Lost && now_ns > self.mapped_ns + REMAP_GAP_NS {
                self.read_maps(now_ns, modules);
            } else if may_go_on && let Some(&larger) = reads.next() {
                size = larger;
            } else {
                return self.intern_frames(tid, ending, true, shared);
            }
        }
    }

    fn intern_frames(
        &mut self,
        tid: u32,
        ending: Ending,
        is_fresh: bool,
        shared: &mut Shared,
    ) -> Option<NodeId> {
        let frames = std::mem::take(&mut shared.frames);
        if let Some(hits) = &shared.hits
            && let Some(&Location { module: Some(module), address }) = frames.first()
        {
            let share = |module| Arc::clone(shared.modules.get(module));
            let caller = frames.get(1).and_then(|caller| caller.module).map(share);
            // Nobody may be listening any more.
            let _ = hits.send(Hit { module: share(module), address, caller });
        }
        let mark = match ending {
            Ending::Outermost => None,
            Ending::TooDeep | Ending::OutOfStack => Some(StackStep::Cut),
            Ending::Lost => (!frames.is_empty()).then_some(StackStep::Unknown),
        };
        let native = NativeStack { tid, frames: &frames, is_whole: mark.is_none(), is_fresh };
        let steps = self.python.merge(&native, (&self.space, &shared.modules), &mut shared.python);
        if let Some(text) = self.python.refusal.take() {
            self.send(Message::Note { pid: self.pid(), text }, shared);
        }
        let steps = mark.into_iter().chain(steps);
        let stack = steps.fold(None, |caller, step| Some(self.extend(caller, step, shared)));
        shared.frames = frames;
        stack
    }

    pub fn sample(
        &mut self,
        tid: u32,
        end_ns: u64,
        stack: NodeId,
        waiting: bool,
        shared: &mut Shared,
    ) {
        let pid = self.pid();
        let thread = self.threads.entry(tid).or_default();
        if !std::mem::replace(&mut thread.name_is_recorded, true) && !thread.name.is_empty() {
            let name = thread.name.clone();
            self.send(Message::ThreadName { pid, tid, name }, shared);
        }
        let period_ns = shared.period_ns;
        let stack = stack.index() as u32;
        let sample = StackSample { end_ns, period_ns, tid, stack, waiting };
        self.send(Message::Sample { pid, sample }, shared);
    }

    /// What it has used since this was last called.
    pub fn usage(&mut self, end_ns: u64) -> Option<Usage> {
        let status = Status::of(self.pid())?;
        let total_ns = stop::cpu_time_ns(self.pid())?;
        self.ticks = (status.user_ticks, status.system_ticks);
        let (start_ns, before_ns) = self.used.replace((end_ns, total_ns))?;
        // A process that is ending has no memory left.
        (status.virtual_bytes > 0).then(|| Usage {
            start_ns,
            end_ns,
            cpu_ns: total_ns.saturating_sub(before_ns),
            resident_bytes: status.resident_pages * rustix::param::page_size() as u64,
            virtual_bytes: status.virtual_bytes,
        })
    }
}
