//! The interface of `rocprofiler-systems/user.h`, under that name and Omnitrace's, and what the
//! Python package `rocprofsys` calls. Every name that these functions take is null or a C string.

use std::cell::RefCell;
use std::ffi::{c_char, c_int};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLock};

use gable_wire::records::regions::Subject;

use super::{alone, enter, is_wanted, leave};
use crate::causal::{self, Progress};
use crate::host::{c_text, guard};
use crate::recorder::notice;
use crate::{markers, pause};

const SUCCESS: c_int = 0;
const NO_BINDING: c_int = 1;
const BAD_VALUE: c_int = 2;
const INVALID_CATEGORY: c_int = 3;
const UNION: c_int = 0;
const REPLACE: c_int = 1;
const INTERSECT: c_int = 2;

/// `rocprofsys_user_callbacks_t`: the addresses of functions, or 0.
#[repr(C)]
#[derive(Clone, Copy)]
struct Callbacks([usize; 10]);

/// `None` until the program changes them.
static CALLBACKS: RwLock<Option<Callbacks>> = RwLock::new(None);

thread_local! {
    /// The names of the open regions, outermost first.
    static OPEN: RefCell<Vec<Box<[u8]>>> = const { RefCell::new(Vec::new()) };
}

fn callbacks() -> Callbacks {
    let own: [*const (); _] = [
        start_trace as _,
        stop_trace as _,
        start_thread_trace as _,
        stop_thread_trace as _,
        push_region as _,
        pop_region as _,
        progress as _,
        // Annotations are further arguments, which these do not read.
        push_region as _,
        pop_region as _,
        progress as _,
    ];
    let changed = *CALLBACKS.read().unwrap_or_else(PoisonError::into_inner);
    changed.unwrap_or(Callbacks(own.map(|function| function as usize)))
}

fn done(work: impl FnOnce()) -> c_int {
    guard((), work);
    SUCCESS
}

extern "C" fn start_trace() -> c_int {
    done(|| pause::resume("rocprofsys_user_start_trace"))
}

extern "C" fn stop_trace() -> c_int {
    done(|| pause::pause("rocprofsys_user_stop_trace"))
}

extern "C" fn start_thread_trace() -> c_int {
    done(|| pause_thread(false))
}

extern "C" fn stop_thread_trace() -> c_int {
    done(|| pause_thread(true))
}

fn pause_thread(is_paused: bool) {
    pause::set_for_thread(is_paused);
    #[cfg(target_arch = "x86_64")]
    crate::probes::set_paused(is_paused);
}

/// Under gable's own verbs, regions are ranges like ROCTx's.
fn begin(name: &[u8]) {
    match is_wanted(Subject::User) {
        true => enter(Subject::User, name, 0),
        false => _ = markers::push(name),
    }
}

fn end() {
    match is_wanted(Subject::User) {
        true => leave(Subject::User),
        false => _ = markers::pop(),
    }
}

unsafe extern "C" fn push_region(name: *const c_char) -> c_int {
    // SAFETY: the header asks for a string.
    let name = unsafe { c_text(name) };
    done(|| {
        causal::note(Progress::Arrival, name);
        if OPEN.try_with(|open| open.borrow_mut().push(name.into())).is_ok() {
            begin(name);
        }
    })
}

unsafe extern "C" fn pop_region(name: *const c_char) -> c_int {
    static IS_TOLD: AtomicBool = AtomicBool::new(false);
    // SAFETY: the header asks for a string.
    let name = unsafe { c_text(name) };
    let pop = |open: &mut Vec<Box<[u8]>>| {
        let place = open.iter().rposition(|other| **other == *name);
        if place.is_none_or(|place| place + 1 < open.len()) && !IS_TOLD.swap(true, Relaxed) {
            notice(&format!(
                "the region {:?} was popped when it was not its thread's innermost; any inside it \
                 are split there",
                String::from_utf8_lossy(name)
            ));
        }
        let Some(place) = place else { return };
        open[place..].iter().for_each(|_| end());
        open.remove(place);
        open[place..].iter().for_each(|inner| begin(inner));
    };
    done(|| {
        causal::note(Progress::Departure, name);
        let _ = OPEN.try_with(|open| pop(&mut open.borrow_mut()));
    })
}

unsafe extern "C" fn progress(name: *const c_char) -> c_int {
    // SAFETY: the header asks for a string.
    let name = unsafe { c_text(name) };
    done(|| {
        causal::note(Progress::Visit, name);
        markers::mark(name);
    })
}

fn configure(mode: c_int, given: Callbacks, before: Option<&mut Callbacks>) -> c_int {
    let old = callbacks();
    let mut new = old;
    for (function, given) in new.0.iter_mut().zip(given.0) {
        *function = match mode {
            UNION if given == 0 => *function,
            INTERSECT if given != *function => 0,
            UNION | REPLACE | INTERSECT => given,
            _ => return INVALID_CATEGORY,
        };
    }
    *CALLBACKS.write().unwrap_or_else(PoisonError::into_inner) = Some(new);
    before.into_iter().for_each(|before| *before = old);
    SUCCESS
}

fn error_string(error: c_int) -> *const c_char {
    let text = match error {
        SUCCESS => c"no error",
        NO_BINDING => c"the function has no callback",
        BAD_VALUE => c"an argument is not valid",
        INVALID_CATEGORY => c"there is no such mode",
        _ => c"an error inside the profiler",
    };
    text.as_ptr()
}

macro_rules! export {
    ($($name:literal($($argument:ident: $type:ty),*) -> $result:ty $body:block)+) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("rocprofsys_user_", $name))]
            unsafe extern "C-unwind" fn function($($argument: $type),*) -> $result $body
            #[unsafe(export_name = concat!("omnitrace_user_", $name))]
            unsafe extern "C-unwind" fn older($($argument: $type),*) -> $result $body
        };
    )+};
}

/// Exports functions that call their places in [`Callbacks`].
macro_rules! bind {
    ($($index:literal $name:literal($($argument:ident),*))+) => {
        export! {$($name($($argument: usize),*) -> c_int {
            type Callback = unsafe extern "C-unwind" fn($($argument: usize),*) -> c_int;
            match callbacks().0[$index] {
                0 => NO_BINDING,
                // SAFETY: the header gives that place this type.
                address => unsafe { std::mem::transmute::<usize, Callback>(address)($($argument),*) },
            }
        })+}
    };
}

bind! {
    0 "start_trace"()
    1 "stop_trace"()
    2 "start_thread_trace"()
    3 "stop_thread_trace"()
    4 "push_region"(name)
    5 "pop_region"(name)
    6 "progress"(name)
    7 "push_annotated_region"(name, annotations, count)
    8 "pop_annotated_region"(name, annotations, count)
    9 "annotated_progress"(name, annotations, count)
}

export! {
    "configure"(mode: c_int, given: Callbacks, before: Option<&mut Callbacks>) -> c_int {
        configure(mode, given, before)
    }
    "get_callbacks"(found: Option<&mut Callbacks>) -> c_int {
        found.map_or(BAD_VALUE, |found| done(|| *found = callbacks()))
    }
    "error_string"(error: c_int) -> *const c_char {
        error_string(error)
    }
}

/// Starts a recording if there is no launcher.
#[unsafe(no_mangle)]
unsafe extern "C" fn gable_python_begin(script: *const c_char) {
    // SAFETY: the package gives a string.
    guard((), || alone::begin(unsafe { c_text(script) }));
}

#[unsafe(no_mangle)]
extern "C" fn gable_python_finish() {
    guard((), alone::finish);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gable_python_call(function: *const c_char) {
    // SAFETY: the package gives a string.
    guard((), || begin(unsafe { c_text(function) }));
}

#[unsafe(no_mangle)]
extern "C" fn gable_python_return() {
    guard((), end);
}
