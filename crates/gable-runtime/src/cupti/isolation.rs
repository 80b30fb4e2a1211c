//! Finds out whether a kernel can run alone, as it must to be counted.
//!
//! One that waits for later work would wait for ever, and nothing can undo a counted launch.

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use gable_cupti::driver::{Context, Driver, Stream};
use gable_wire::records::{ProfileOrder, WaitingKind};

use super::tracer;
use crate::host::spawn;
use crate::recorder::with_stream;

/// The driver's functions that give a kernel something to wait on: another stream, or memory that
/// the host, another GPU or another process can write.
pub(super) const OPENINGS: [&str; 14] = [
    "cuStreamCreate",
    "cuStreamCreateWithPriority",
    "cuGreenCtxStreamCreate",
    "cuMemAllocHost",
    "cuMemHostAlloc",
    "cuMemHostRegister",
    "cuMemAllocManaged",
    "cuMemMap",
    "cuMemPoolSetAccess",
    "cuMemPoolImportPointer",
    "cuIpcGetMemHandle",
    "cuIpcOpenMemHandle",
    "cuCtxEnablePeerAccess",
    "cuImportExternalMemory",
];

/// It makes such calls soon after its first kernels, and getting the counters for those is wasted.
pub(super) const PYTORCH: &str = "libtorch_cuda.so";

/// How many launches must end alone before the next are counted, once there is such an opening.
/// One would not do: programs warm up their kernels with arguments that make them return at once.
const TRIALS: u32 = 3;

/// What may be done with a launch that is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Clearance {
    Count,
    /// Hold the program back for a while, to see whether the kernel ends without it.
    Try,
    Leave,
}

pub(super) struct Isolation {
    driver: &'static Driver,
    order: &'static ProfileOrder,
    is_open: bool,
    has_streams: bool,
    waiter: Option<Waiter>,
    waiting: HashSet<u64>,
    /// How many launches have ended alone, by kind, stream and round.
    passed: HashMap<(u64, Stream, u32), u32>,
}

/// A thread that waits for a context, so that the program's own can stop waiting.
struct Waiter {
    contexts: Sender<Context>,
    ends: Receiver<()>,
    is_waiting: bool,
}

impl Isolation {
    pub(super) fn new(driver: &'static Driver, order: &'static ProfileOrder) -> Self {
        let waiting = HashSet::new();
        Self {
            driver,
            order,
            is_open: gable_cupti::is_loaded(PYTORCH),
            has_streams: false,
            waiter: None,
            waiting,
            passed: HashMap::new(),
        }
    }

    /// Notes a call of one of the [`OPENINGS`].
    pub(super) fn open(&mut self, function: &str) {
        self.is_open = true;
        self.has_streams |= function.contains("Stream");
    }

    /// Lets the work before a launch end, if the launch would have to wait for all of it anyway.
    pub(super) fn catch_up(&mut self, context: Context, stream: Stream) {
        if !self.has_streams && !stream.is_per_thread() {
            self.comes_to_rest(context);
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.is_open
    }

    pub(super) fn clearance(&mut self, kind: u64, stream: Stream, round: u32) -> Clearance {
        self.is_open |= stream.is_per_thread();
        let passed = self.passed.get(&(kind, stream, round)).copied().unwrap_or(0);
        match &self.order.rotation {
            _ if self.waiting.contains(&kind) => Clearance::Leave,
            None if self.order.is_trial => Clearance::Try,
            Some(rotation) if self.is_open && rotation.budget_ms.is_some() => Clearance::Leave,
            Some(_) if self.is_open && passed < TRIALS => Clearance::Try,
            _ => Clearance::Count,
        }
    }

    /// Whether the work before a launch of this kind has ended.
    pub(super) fn makes_room(&mut self, context: Context, kind: u64) -> bool {
        let is_idle = self.comes_to_rest(context);
        // A rotation has little patience, and other launches to take instead.
        if !is_idle && self.order.rotation.is_none() {
            self.give_up(kind);
        }
        is_idle
    }

    /// Waits for a launch that is being tried.
    pub(super) fn judge(&mut self, context: Context, kind: u64, stream: Stream, round: u32) {
        match self.comes_to_rest(context) {
            true => *self.passed.entry((kind, stream, round)).or_default() += 1,
            false => self.give_up(kind),
        }
    }

    fn give_up(&mut self, kind: u64) {
        self.waiting.insert(kind);
        with_stream(|stream| stream.write(&WaitingKind { kind, has_stalled: false }));
    }

    /// Whether no earlier wait for the GPU is still under way.
    fn is_at_rest(&mut self) -> bool {
        self.waiter.as_mut().is_none_or(|waiter| {
            waiter.is_waiting = waiter.is_waiting && waiter.ends.try_recv().is_err();
            !waiter.is_waiting
        })
    }

    /// Waits for the work of a context, for as long as the order allows. Gives whether it has ended.
    pub(super) fn comes_to_rest(&mut self, context: Context) -> bool {
        if self.waiter.is_none() {
            self.waiter = Waiter::start(self.driver);
        }
        // Work that has outlasted one wait is not waited for again.
        let is_at_rest = self.is_at_rest();
        let Some(waiter) = self.waiter.as_mut().filter(|_| is_at_rest) else { return false };
        let _ = waiter.contexts.send(context);
        let end = waiter.ends.recv_timeout(Duration::from_millis(self.order.patience_ms));
        waiter.is_waiting = end == Err(RecvTimeoutError::Timeout);
        end.is_ok()
    }
}

impl Waiter {
    fn start(driver: &'static Driver) -> Option<Self> {
        let (contexts, wanted) = mpsc::channel();
        let (ended, ends) = mpsc::channel();
        let wait = move || {
            tracer::disown_thread();
            for context in wanted {
                // A fault in a kernel is the program's to report.
                let _ = driver.within(context, || driver.synchronize());
                let _ = ended.send(());
            }
        };
        spawn(wait).ok().map(|_| Self { contexts, ends, is_waiting: false })
    }
}
