//! Sharing `SIGTRAP` with the program.
//!
//! A breakpoint kills a thread that blocks the signal or has no handler for it. So once there are
//! traps, the C library's functions here keep it unblocked, and keep the program's own handler
//! behind ours. Until then they only pass their calls on.

use std::ffi::{c_int, c_void};
use std::mem::transmute;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};

use super::trap_list::Traps;
use crate::loader::Function;

const SIGTRAP: c_int = 5;
const TRAP_BIT: u64 = 1 << (SIGTRAP - 1);
const LAST_SIGNAL: c_int = 64;
const SIG_UNBLOCK: c_int = 1;
const SIG_DFL: usize = 0;
const SIG_IGN: usize = 1;
const SA_SIGINFO: c_int = 4;
const SA_RESTART: c_int = 0x1000_0000;
const SA_NODEFER: c_int = 0x4000_0000;
const SA_RESETHAND: c_int = c_int::MIN;
/// The `si_code` of an `int3`.
const SI_KERNEL: c_int = 0x80;
/// Which word of a `ucontext_t` is the instruction pointer.
const RIP: usize = 21;

type Set = [u64; 16];
type Handler = unsafe extern "C-unwind" fn(c_int, *const [c_int; 3], *mut c_void);

/// The C library's `struct sigaction`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Action {
    handler: usize,
    mask: Set,
    flags: c_int,
    restorer: usize,
}

unsafe extern "C" {
    safe fn raise(signal: c_int) -> c_int;
}

static SIGACTION: Function = Function::named("sigaction\0");
static SIGNAL: Function = Function::named("signal\0");
static SIGPROCMASK: Function = Function::named("sigprocmask\0");
static PTHREAD_SIGMASK: Function = Function::named("pthread_sigmask\0");
static SIGSUSPEND: Function = Function::named("sigsuspend\0");

static IS_TAKEN: AtomicBool = AtomicBool::new(false);
/// Whether some thread blocked the signal before it was taken.
static WAS_BLOCKED: AtomicBool = AtomicBool::new(false);
/// What the program believes the signal's action to be.
static OWN_HANDLER: AtomicUsize = AtomicUsize::new(SIG_DFL);
static OWN_FLAGS: AtomicI32 = AtomicI32::new(0);

/// Looks the real functions up, which a signal handler could not do safely.
pub fn prepare() {
    for function in [&SIGACTION, &SIGNAL, &SIGPROCMASK, &PTHREAD_SIGMASK, &SIGSUSPEND] {
        function.next_address();
    }
}

/// Installs our handler, and gives whether it is safe to set traps. One thread at a time may call it.
pub fn take() -> bool {
    if IS_TAKEN.load(SeqCst) {
        return true;
    }
    let is_alone = || std::fs::read_dir("/proc/self/task").is_ok_and(|all| all.count() == 1);
    let mut only = Set::default();
    let mut inherited = Set::default();
    only[0] = TRAP_BIT;
    // SAFETY: each pointer is null or to a value of the right type.
    unsafe {
        real_mask(&PTHREAD_SIGMASK, 0, null(), &mut inherited);
        if (WAS_BLOCKED.load(SeqCst) || inherited[0] & TRAP_BIT != 0) && !is_alone() {
            return false;
        }
        let handler = on_trap as Handler as usize;
        let flags = SA_SIGINFO | SA_RESTART | SA_NODEFER;
        let mut found = Action::default();
        if real_action(SIGTRAP, &Action { handler, flags, ..found }, &mut found) != 0 {
            return false;
        }
        keep_own(&found);
        IS_TAKEN.store(true, SeqCst);
        real_mask(&PTHREAD_SIGMASK, SIG_UNBLOCK, &only, null_mut());
        for signal in (1..=LAST_SIGNAL).filter(|&signal| signal != SIGTRAP) {
            if real_action(signal, null(), &mut found) == 0 && found.mask[0] & TRAP_BIT != 0 {
                sigaction(signal, &found, null_mut());
            }
        }
    }
    true
}

fn keep_own(action: &Action) {
    OWN_FLAGS.store(action.flags, SeqCst);
    OWN_HANDLER.store(action.handler, SeqCst);
}

unsafe extern "C-unwind" fn on_trap(signal: c_int, info: *const [c_int; 3], context: *mut c_void) {
    // SAFETY: the kernel gives a `siginfo_t` and a `ucontext_t`. A handler that takes only the
    // number ignores the other arguments.
    unsafe {
        let [_, _, code] = *info;
        let next = context.cast::<usize>().add(RIP);
        if let Some(copy) = Traps::copy_for((*next).wrapping_sub(1)).filter(|_| code == SI_KERNEL) {
            return next.write(copy);
        }
        match OWN_HANDLER.load(SeqCst) {
            // Only one that a process has sent can be ignored.
            SIG_IGN if code <= 0 => {}
            SIG_DFL | SIG_IGN => {
                real_action(SIGTRAP, &Action::default(), null_mut());
                raise(SIGTRAP);
            }
            own => {
                if OWN_FLAGS.load(SeqCst) & SA_RESETHAND != 0 {
                    OWN_HANDLER.store(SIG_DFL, SeqCst);
                }
                transmute::<usize, Handler>(own)(signal, info, context);
            }
        }
    }
}

/// A copy of a mask, without the signal, if it is ours and the mask would block it.
///
/// # Safety
/// `set` is null or a mask.
unsafe fn spared(set: *const Set) -> Option<Set> {
    // SAFETY: the caller's promise. Only the first word has signals.
    let signals = unsafe { set.cast::<u64>().as_ref() }.filter(|&word| word & TRAP_BIT != 0)?;
    let mut spared = Set::default();
    spared[0] = signals & !TRAP_BIT;
    IS_TAKEN.load(SeqCst).then_some(spared)
}

/// # Safety
/// As for `sigaction`.
unsafe fn real_action(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    type Real = unsafe extern "C" fn(c_int, *const Action, *mut Action) -> c_int;
    // SAFETY: that is the function's type.
    let call = |real| unsafe { transmute::<usize, Real>(real)(signal, new, old) };
    SIGACTION.next_address().map_or(-1, call)
}

/// # Safety
/// As for `sigprocmask`.
unsafe fn real_mask(function: &Function, how: c_int, new: *const Set, old: *mut Set) -> c_int {
    type Real = unsafe extern "C" fn(c_int, *const Set, *mut Set) -> c_int;
    // SAFETY: that is the type of both functions.
    let call = |real| unsafe { transmute::<usize, Real>(real)(how, new, old) };
    function.next_address().map_or(-1, call)
}

/// # Safety
/// As for `sigprocmask`.
unsafe fn change_mask(function: &Function, how: c_int, new: *const Set, old: *mut Set) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        if how != SIG_UNBLOCK && new.cast::<u64>().as_ref().is_some_and(|at| at & TRAP_BIT != 0) {
            WAS_BLOCKED.store(true, SeqCst);
        }
        real_mask(function, how, spared(new).as_ref().map_or(new, |set| set), old)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    // SAFETY: each pointer is null or to an action. They may be the same.
    unsafe {
        let given = new.as_ref().copied();
        if signal == SIGTRAP && IS_TAKEN.load(SeqCst) {
            let handler = OWN_HANDLER.load(SeqCst);
            let flags = OWN_FLAGS.load(SeqCst);
            if let Some(old) = old.as_mut() {
                *old = Action { handler, flags, ..Action::default() };
            }
            given.iter().for_each(keep_own);
            return 0;
        }
        let changed = given.and_then(|given| Some(Action { mask: spared(&given.mask)?, ..given }));
        real_action(signal, changed.as_ref().map_or(new, |action| action), old)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, handler: usize) -> usize {
    type Real = unsafe extern "C" fn(c_int, usize) -> usize;
    if signal == SIGTRAP && IS_TAKEN.load(SeqCst) {
        OWN_FLAGS.store(SA_RESTART, SeqCst);
        return OWN_HANDLER.swap(handler, SeqCst);
    }
    // SAFETY: that is the function's type.
    let call = |real| unsafe { transmute::<usize, Real>(real)(signal, handler) };
    SIGNAL.next_address().map_or(usize::MAX, call)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, new: *const Set, old: *mut Set) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { change_mask(&SIGPROCMASK, how, new, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(how: c_int, new: *const Set, old: *mut Set) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { change_mask(&PTHREAD_SIGMASK, how, new, old) }
}

/// A thread may be cancelled in it, which unwinds.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn sigsuspend(mask: *const Set) -> c_int {
    type Real = unsafe extern "C-unwind" fn(*const Set) -> c_int;
    let Some(real) = SIGSUSPEND.next_address() else { return -1 };
    // SAFETY: that is the function's type, and `mask` is the caller's.
    unsafe { transmute::<usize, Real>(real)(spared(mask).as_ref().map_or(mask, |set| set)) }
}
