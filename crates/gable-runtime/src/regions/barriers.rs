//! The time for which the threads of an OpenMP team wait for each other.
//!
//! A process may have several copies of libgomp, and a barrier in the wrong one would be none. So
//! its functions are not exported: only the files that are bound to the first copy are redirected.

use std::arch::naked_asm;
use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use gable_wire::records::regions::Subject;

use super::imports::{self, Files, Replacement};
use super::loader::{self, Function};
use super::site::Site;
use super::{enter, is_wanted, leave, tasks};
use crate::host::guard;

thread_local! {
    /// The open wait. LLVM's runtime serves GCC's programs too, and would report it a second time.
    static WAIT: Cell<Option<Subject>> = const { Cell::new(None) };
}

pub(super) fn begin(subject: Subject, site: impl FnOnce() -> Option<&'static Site>) {
    if WAIT.get().is_none()
        && is_wanted(subject)
        && let Some(site) = guard(None, site)
    {
        WAIT.set(Some(subject));
        site.enter_as(subject);
    }
}

/// For the barrier that returns to this address.
pub(super) fn begin_before(subject: Subject, return_address: usize) {
    begin(subject, || Site::before(return_address));
}

pub(super) fn end() {
    WAIT.take().into_iter().for_each(leave);
}

pub(super) fn note_task() {
    static IS_NOTED: AtomicBool = AtomicBool::new(false);
    if !IS_NOTED.load(Relaxed) && !IS_NOTED.swap(true, Relaxed) {
        enter(Subject::FirstTask, b"", 0);
        leave(Subject::FirstTask);
    }
}

/// Redirects the files that are loaded by now, if the one that holds `code` is new.
pub(super) fn follow_libgomp(code: usize) {
    static FILES: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    let is_new = |bias| {
        let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
        let is_new = !files.contains(&bias);
        files.extend(is_new.then_some(bias));
        is_new
    };
    if (is_wanted(Subject::TeamBarrier) || is_wanted(Subject::Task))
        && loader::objects().iter().any(|object| object.holds(code) && is_new(object.bias))
    {
        imports::redirect(WRAPPERS, Files::BoundToReal);
    }
}

/// Redirects the files that a program starts with, since no parallel region need come first.
pub(super) fn follow_targets() {
    if is_wanted(Subject::Target) {
        imports::redirect(WRAPPERS, Files::BoundToReal);
    }
}

/// A function without arguments, at which a thread waits.
macro_rules! barrier {
    ($name:literal) => {{
        static REAL: Function = Function::named(concat!($name, "\0"));
        extern "C-unwind" fn wait(return_address: usize) -> usize {
            type Real = extern "C-unwind" fn() -> usize;
            // SAFETY: that is its type, but for a result that is a word or none.
            let real = REAL.address().map(|it| unsafe { std::mem::transmute::<usize, Real>(it) });
            begin_before(Subject::TeamBarrier, return_address);
            let result = real.map_or(0, |real| real());
            end();
            result
        }
        #[unsafe(naked)]
        unsafe extern "C" fn entry() {
            #[cfg(target_arch = "x86_64")]
            naked_asm!("mov rdi, [rsp]", "jmp {wait}", wait = sym wait);
            #[cfg(target_arch = "aarch64")]
            naked_asm!("mov x0, x30", "b {wait}", wait = sym wait);
        }
        Replacement { name: $name, real: &REAL, entry: entry as *const () }
    }};
}

/// A function that makes tasks. An older compiler passes fewer arguments, and says so in its flags.
macro_rules! task {
    ($name:literal, $body:ident, $($argument:ident),+) => {{
        static REAL: Function = Function::named(concat!($name, "\0"));
        unsafe extern "C-unwind" fn entry($body: usize, $($argument: usize),+) {
            type Real = unsafe extern "C-unwind" fn(usize, $($argument: usize),+);
            note_task();
            let Some(real) = REAL.address() else { return };
            let $body = tasks::timed($body);
            let was_wrapped = tasks::IS_WRAPPED.replace(true);
            // SAFETY: each of its arguments is a word, and the body calls the program's.
            unsafe { std::mem::transmute::<usize, Real>(real)($body, $($argument),+) };
            tasks::IS_WRAPPED.set(was_wrapped);
        }
        Replacement { name: $name, real: &REAL, entry: entry as *const () }
    }};
}

static TARGET: Function = Function::named("GOMP_target_ext\0");

type Word = usize;

/// The second argument is the region's code for the host.
#[rustfmt::skip]
unsafe extern "C-unwind" fn target(device: Word, body: Word, maps: Word, addresses: Word, sizes: Word, kinds: Word, flags: Word, needs: Word, more: Word) {
    type Real = unsafe extern "C-unwind" fn(Word, Word, Word, Word, Word, Word, Word, Word, Word);
    let Some(real) = TARGET.address() else { return };
    let site = guard(None, || is_wanted(Subject::Target).then(|| Site::at(body, None, || &[])));
    site.inspect(|site| site.enter_as(Subject::Target));
    // SAFETY: each of its arguments is a word, and is passed on as it came.
    unsafe { std::mem::transmute::<usize, Real>(real)(device, body, maps, addresses, sizes, kinds, flags, needs, more) };
    site.inspect(|_| leave(Subject::Target));
}

#[rustfmt::skip]
const WRAPPERS: &[Replacement] = &[
    Replacement { name: "GOMP_target_ext", real: &TARGET, entry: target as *const () },
    barrier!("GOMP_barrier"),
    barrier!("GOMP_barrier_cancel"),
    barrier!("GOMP_loop_end"),
    barrier!("GOMP_loop_end_cancel"),
    barrier!("GOMP_sections_end"),
    barrier!("GOMP_sections_end_cancel"),
    task!("GOMP_task", body, data, copy, size, alignment, is_deferred, flags, needs, priority, event),
    task!("GOMP_taskloop", body, data, copy, size, alignment, flags, tasks, priority, start, end, step),
    task!("GOMP_taskloop_ull", body, data, copy, size, alignment, flags, tasks, priority, start, end, step),
];
