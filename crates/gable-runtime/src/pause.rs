//! Whether events are being recorded. The program can pause itself, and the launcher can suspend
//! every process.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};

use gable_wire::Recording;
use gable_wire::records::markers::{COUNT_RESUMES, Control, SELECTED_RANGES, START_PAUSED};

use crate::recorder::{recording, with_stream};

const UNKNOWN: i32 = -1;

/// Resumes not yet matched by a pause; at most 1 unless they are counted.
pub(crate) static RESUMES: AtomicI32 = AtomicI32::new(UNKNOWN);

static FOLLOWER: OnceLock<fn()> = OnceLock::new();
static IS_INSIDE_SELECTION: AtomicBool = AtomicBool::new(false);
/// It spares all other programs the look at their thread's variable.
static HAS_PAUSED_THREAD: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_THREAD_PAUSED: Cell<bool> = const { Cell::new(false) };
}

/// Has `follow` called whenever the program has paused or resumed.
pub(crate) fn on_change(follow: fn()) {
    FOLLOWER.get_or_init(|| follow);
}

/// Whether an event that begins now is to be recorded.
#[inline(always)]
pub fn is_collecting() -> bool {
    recording().is_some_and(|recording| resumes(recording) > 0 && !recording.is_suspended())
}

/// The same for a marker or a region, which its thread may have paused for itself.
#[inline(always)]
pub(crate) fn is_thread_collecting() -> bool {
    is_collecting() && !(HAS_PAUSED_THREAD.load(Relaxed) && IS_THREAD_PAUSED.get())
}

pub(crate) fn set_for_thread(is_paused: bool) {
    HAS_PAUSED_THREAD.fetch_or(is_paused, Relaxed);
    IS_THREAD_PAUSED.set(is_paused);
}

/// The first of the selected ranges begins, or the last ends. Either ends the program's own pause.
pub(crate) fn set_inside_selection(is_inside: bool) {
    IS_INSIDE_SELECTION.store(is_inside, Relaxed);
    RESUMES.store(is_inside.into(), Relaxed);
    FOLLOWER.get().inspect(|follow| follow());
}

#[inline]
fn resumes(recording: &Recording) -> i32 {
    if RESUMES.load(Relaxed) == UNKNOWN {
        initialize(recording);
    }
    RESUMES.load(Relaxed)
}

#[cold]
fn initialize(recording: &Recording) {
    let initial = [START_PAUSED, SELECTED_RANGES].iter().all(|it| recording.setting(it).is_none());
    let _ = RESUMES.compare_exchange(UNKNOWN, initial.into(), Relaxed, Relaxed);
}

/// Pauses the whole process, because the program called `function`.
pub fn pause(function: &str) {
    change(function, -1);
}

/// Undoes [`pause`].
pub fn resume(function: &str) {
    change(function, 1);
}

fn change(function: &str, step: i32) {
    // A profile needs the times of all the launches that its passes count.
    let Some(recording) = recording().filter(|_| crate::scope::order().is_none()) else { return };
    if recording.setting(SELECTED_RANGES).is_some() && !IS_INSIDE_SELECTION.load(Relaxed) {
        return;
    }
    let start = recording.ticks();
    let most = if recording.setting(COUNT_RESUMES).is_some() { i32::MAX } else { 1 };
    resumes(recording);
    RESUMES.update(Relaxed, Relaxed, |resumes| resumes.saturating_add(step).clamp(0, most));
    FOLLOWER.get().inspect(|follow| follow());
    if !recording.is_suspended() {
        with_stream(|stream| {
            let function = stream.intern(function.as_bytes());
            stream.write(&Control { start, end: stream.ticks(), function });
        });
    }
}
