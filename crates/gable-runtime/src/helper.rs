//! A thread of the runtime's own, for work that cannot wait until the program calls it.
//!
//! The program must not come to harm by it. It takes no signal and shares no descriptors, and it
//! ends before the program's last thread does, or before a call that needs a process of one thread.

use std::ffi::{c_int, c_long, c_uint, c_void};
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use gable_wire::without_cancellation;

use crate::host::{guard, syscall, with_signals_blocked};
use crate::loader::Function;
use crate::recorder::{pthread_atfork, thread_id};

const SYS_EXIT: c_long = 60;
const SYS_PRCTL: c_long = 157;
const SYS_TGKILL: c_long = 234;
const SYS_UNSHARE: c_long = 272;
const SYS_SETNS: c_long = 308;
const SYS_CLOSE_RANGE: c_long = 436;
const PR_SET_NAME: c_long = 15;
const CLOSE_RANGE_UNSHARE: c_long = 2;

const INTERVAL: Duration = Duration::from_millis(8);
/// The thread that waits for it to end may hold a lock that it needs.
const PATIENCE: Duration = Duration::from_secs(2);
const STARTING: u32 = u32::MAX;

/// The runtime's own export would give the thread counters.
static CREATE: Function = Function::named("pthread_create\0");
static WORK: OnceLock<fn()> = OnceLock::new();
/// Its id, or 0 if there is none.
static THREAD: AtomicU32 = AtomicU32::new(0);
static IS_STOPPED: AtomicBool = AtomicBool::new(false);

/// Looks up what cannot be while a library is being loaded.
pub fn prepare() {
    CREATE.next_address();
}

/// Has `work` done there, and in each forked child. It repeats for as long as [`rests`] holds.
pub fn start(work: fn()) -> io::Result<()> {
    if WORK.set(work).is_err() {
        return Ok(());
    }
    pthread_atfork(None, None, Some(begin_forked_child));
    spawn()
}

/// Sleeps for a moment, and gives whether to go on.
pub fn rests() -> bool {
    std::thread::sleep(INTERVAL);
    !IS_STOPPED.load(SeqCst)
}

/// Ends the calling thread if the program's last has gone without telling the C library.
pub fn exit_if_alone() {
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap_or_default();
    let fields = Vec::from_iter(stat.rsplit(')').next().unwrap_or_default().split_whitespace());
    // The first thread stays among the threads once it has ended, and field 52 is its status.
    if let (Some(&"Z"), Some(&"2"), Some(status)) = (fields.first(), fields.get(17), fields.get(49))
    {
        // SAFETY: nothing is left that could depend on this thread.
        unsafe { syscall(SYS_EXIT, status.parse::<c_long>().unwrap_or(0) >> 8) };
    }
}

/// Ends it for good, and waits until it has gone.
pub fn stop() {
    IS_STOPPED.store(true, SeqCst);
    let exists = || match THREAD.load(SeqCst) {
        0 => false,
        STARTING => true,
        // SAFETY: signal 0 is not sent.
        id => unsafe {
            syscall(SYS_TGKILL, c_long::from(std::process::id()), c_long::from(id), 0 as c_long)
                == 0
        },
    };
    let start = Instant::now();
    while exists() && start.elapsed() < PATIENCE {
        without_cancellation(|| std::thread::sleep(INTERVAL / 8));
    }
}

fn spawn() -> io::Result<()> {
    type Body = extern "C" fn(*mut c_void) -> *mut c_void;
    type Create = unsafe extern "C" fn(&mut usize, usize, Body, usize) -> c_int;
    if IS_STOPPED.load(SeqCst) {
        return Ok(());
    }
    let create = CREATE.next_address().ok_or(io::ErrorKind::Unsupported)?;
    THREAD.store(STARTING, SeqCst);
    // SAFETY: that is the function's type, and it takes null for the attributes.
    let create = || unsafe { std::mem::transmute::<usize, Create>(create)(&mut 0, 0, run, 0) };
    match with_signals_blocked(create) {
        0 => Ok(()),
        error => {
            THREAD.store(0, SeqCst);
            Err(io::Error::from_raw_os_error(error))
        }
    }
}

extern "C" fn run(_: *mut c_void) -> *mut c_void {
    guard((), || {
        THREAD.store(thread_id(), SeqCst);
        // SAFETY: both affect only this thread. A file that it opened in the program's table could
        // take the number that the program expects for its next.
        unsafe {
            syscall(SYS_PRCTL, PR_SET_NAME, c"gable".as_ptr());
            syscall(SYS_CLOSE_RANGE, 0 as c_long, c_long::from(c_uint::MAX), CLOSE_RANGE_UNSHARE);
        }
        WORK.get().inspect(|work| work());
    });
    std::ptr::null_mut()
}

extern "C" fn begin_forked_child() {
    THREAD.store(0, SeqCst);
    // Without it the child's large files are not counted, which the samples then show.
    guard((), || drop(spawn()));
}

#[unsafe(no_mangle)]
extern "C" fn unshare(flags: c_int) -> c_int {
    guard((), stop);
    // SAFETY: this is all that the C library's does.
    unsafe { syscall(SYS_UNSHARE, c_long::from(flags)) as c_int }
}

#[unsafe(no_mangle)]
extern "C" fn setns(descriptor: c_int, kind: c_int) -> c_int {
    guard((), stop);
    // SAFETY: this is all that the C library's does.
    unsafe { syscall(SYS_SETNS, c_long::from(descriptor), c_long::from(kind)) as c_int }
}
