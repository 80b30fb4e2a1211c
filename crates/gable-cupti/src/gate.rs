//! Keeps the program's other threads out of the driver for a moment.
//!
//! CUPTI deadlocks if the sampler of program counters starts or stops while another thread launches
//! a kernel, and the driver has kernels of its own for fills, copies and loading.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// How the names of the functions begin that may run or load such a kernel.
const GUARDED: [&str; 12] = [
    "cuLaunch",
    "cuGraph",
    "cuMem",
    "cuArray",
    "cuModule",
    "cuLibrary",
    "cuKernel",
    "cuFunc",
    "cuOccupancy",
    "cuStreamWaitValue",
    "cuStreamWriteValue",
    "cuStreamBatchMemOp",
];

/// For calls that began while their callbacks were off.
const GRACE: Duration = Duration::from_millis(1);
const LONGEST_CALL: Duration = Duration::from_millis(50);
/// A thread goes on after this, whatever the one that shut the gate is doing.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_micros(200);

static IS_SHUT: AtomicBool = AtomicBool::new(false);
/// In its low half, the calls under way. The high half grows when callbacks are turned off, since
/// the ends of those calls may never be told.
static UNDER_WAY: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The callback of the thread's outermost call, and that high half when it began.
    static INSIDE: Cell<Option<(u32, u64)>> = const { Cell::new(None) };
}

pub(crate) fn guards(function: &str) -> bool {
    GUARDED.iter().any(|start| function.starts_with(start))
}

/// Gives whether the calls of other threads have ended. Either way it stays shut until [`open`].
pub(crate) fn shut() -> bool {
    IS_SHUT.store(true, SeqCst);
    let start = Instant::now();
    sleep(GRACE);
    while UNDER_WAY.load(SeqCst) as u32 > 0 && start.elapsed() < LONGEST_CALL {
        sleep(POLL_INTERVAL);
    }
    UNDER_WAY.load(SeqCst) as u32 == 0
}

pub(crate) fn open() {
    forget_calls();
    IS_SHUT.store(false, SeqCst);
}

/// To be called when callbacks have been turned off.
pub(crate) fn forget_calls() {
    UNDER_WAY.update(SeqCst, SeqCst, |state| ((state >> 32) + 1) << 32);
}

/// Takes the beginning of a guarded call, and waits while the gate is shut.
pub(crate) fn enter(id: u32) {
    if INSIDE.get().is_some_and(|(_, era)| era == UNDER_WAY.load(SeqCst) >> 32) {
        return;
    }
    // Counted first, so that whoever shuts the gate now either sees it or is seen.
    let era = UNDER_WAY.fetch_add(1, SeqCst) >> 32;
    if !IS_SHUT.load(SeqCst) {
        return INSIDE.set(Some((id, era)));
    }
    // Its callback may be off when it ends, so it stays uncounted.
    uncount(era);
    let start = Instant::now();
    while IS_SHUT.load(SeqCst) && start.elapsed() < LONGEST_WAIT {
        sleep(POLL_INTERVAL);
    }
}

/// Takes the end of a guarded call.
pub(crate) fn leave(id: u32) {
    if let Some((_, era)) = INSIDE.get().filter(|&(outermost, _)| outermost == id) {
        INSIDE.set(None);
        uncount(era);
    }
}

fn uncount(era: u64) {
    let _ = UNDER_WAY.try_update(SeqCst, SeqCst, |state| (state >> 32 == era).then(|| state - 1));
}
