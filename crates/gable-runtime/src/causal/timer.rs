//! Interrupting each thread as it uses the processor.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::OnceLock;

use gable_wire::causal::PERIOD_NS;

use crate::host::guard;
use crate::perf_events;
use crate::recorder::{fork_generation, thread_id};

/// It is ignored by default, so a program that resets its handlers lives on.
const SIGURG: c_int = 23;
const SIG_UNBLOCK: c_int = 1;
const SIGEV_THREAD_ID: c_int = 4;
const CLOCK_THREAD_CPUTIME_ID: c_int = 3;
const TASK_CLOCK: (u32, u32) = (1, 1);
const F_SETFL: c_int = 4;
const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;
const O_ASYNC: c_int = 0o20000;

/// `struct sigevent`.
#[repr(C)]
#[derive(Default)]
struct Notification {
    _value: usize,
    signal: c_int,
    how: c_int,
    thread: c_int,
    _padding: [c_int; 11],
}

unsafe extern "C" {
    /// The GNU C library's restarts system calls, and keeps the handler.
    safe fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    safe fn pthread_sigmask(how: c_int, set: &[u64; 16], old: &mut [u64; 16]) -> c_int;
    safe fn clock_gettime(clock: c_int, time: &mut [i64; 2]) -> c_int;
    fn fcntl(descriptor: c_int, command: c_int, ...) -> c_int;
    fn timer_create(clock: c_int, notification: &Notification, timer: &mut *mut c_void) -> c_int;
    fn timer_settime(timer: *mut c_void, flags: c_int, times: &[u64; 4], old: usize) -> c_int;
    fn timer_delete(timer: *mut c_void) -> c_int;
}

/// What to call at each sample, and at the end of each thread.
static HANDLERS: OnceLock<(fn(), extern "C" fn())> = OnceLock::new();

enum Source {
    Event {
        _file: File,
    },
    /// It fires only at the kernel's ticks. A fork does not inherit it.
    Timer {
        id: *mut c_void,
        generation: u64,
    },
}

struct Running(Option<Source>);

impl Drop for Running {
    fn drop(&mut self) {
        HANDLERS.get().inspect(|(_, at_end)| at_end());
        if let Some(Source::Timer { id, generation }) = self.0
            && generation == fork_generation()
        {
            // SAFETY: this process made it, and nothing uses it again.
            unsafe { timer_delete(id) };
        }
    }
}

thread_local! {
    static RUNNING: RefCell<Option<Running>> = const { RefCell::new(None) };
}

pub(super) fn install(at_sample: fn(), at_end: extern "C" fn()) {
    extern "C" fn handler(_: c_int) {
        guard((), || HANDLERS.get().into_iter().for_each(|(at_sample, _)| at_sample()));
    }
    HANDLERS.get_or_init(|| (at_sample, at_end));
    signal(SIGURG, handler);
}

pub(super) fn cpu_time_ns() -> u64 {
    let mut time = [0; 2];
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &mut time);
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

/// Samples the calling thread until it ends.
pub(super) fn start(by_timer: bool) {
    let source = if by_timer { None } else { event() };
    RUNNING.set(Some(Running(source.or_else(timer))));
    let mut signals = [0; 16];
    signals[0] = 1 << (SIGURG - 1);
    pthread_sigmask(SIG_UNBLOCK, &signals, &mut [0; 16]);
}

fn event() -> Option<Source> {
    let file = perf_events::open(TASK_CLOCK, PERIOD_NS)?;
    let descriptor = file.as_raw_fd();
    let owner = [F_OWNER_TID, thread_id() as c_int];
    // SAFETY: each command gets the argument that it takes.
    let results = unsafe {
        [
            fcntl(descriptor, F_SETOWN_EX, &owner),
            fcntl(descriptor, F_SETSIG, SIGURG),
            fcntl(descriptor, F_SETFL, O_ASYNC),
        ]
    };
    (results == [0; 3]).then_some(Source::Event { _file: file })
}

fn timer() -> Option<Source> {
    let thread = thread_id() as c_int;
    let notification =
        Notification { signal: SIGURG, how: SIGEV_THREAD_ID, thread, ..Notification::default() };
    let mut id = std::ptr::null_mut();
    // SAFETY: the timer is set only once it exists.
    let is_set = unsafe {
        timer_create(CLOCK_THREAD_CPUTIME_ID, &notification, &mut id) == 0
            && timer_settime(id, 0, &[0, PERIOD_NS, 0, PERIOD_NS], 0) == 0
    };
    is_set.then(|| Source::Timer { id, generation: fork_generation() })
}
