//! Giving each thread a file, and taking it back when the thread ends.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use super::file::ThreadFile;
use super::local::local;
use super::shared::{SHARED, Shared};
use super::system;
use crate::recorder::pthread_setspecific;

/// The files of threads that have ended, so that files do not pile up as threads come and go.
static SPARE: [AtomicPtr<ThreadFile>; 256] = [const { AtomicPtr::new(null_mut()) }; _];

/// Runs `work` on the thread's file, which may be null, with no signal or probe in its way. It
/// may meet probes in a `memcpy` of the program's own; for those this gives `None`.
fn alone(work: fn(&'static Shared, &mut *mut ThreadFile) -> Option<()>) -> Option<()> {
    let shared = SHARED.get().filter(|_| !local().is_busy.get())?;
    let mask = system::set_signal_mask(u64::MAX);
    local().is_busy.set(true);
    let mut file = local().buffer.replace(null_mut()).cast();
    let result = work(shared, &mut file);
    local().buffer.set(file.cast());
    local().is_busy.set(false);
    system::set_signal_mask(mask);
    result
}

/// The handler calls it when the thread has no buffer, or a full one. False if there is no room.
pub extern "C" fn make_room() -> bool {
    let made = alone(|shared, file| {
        if file.is_null() {
            let mut spares = SPARE.iter().map(|spare| spare.swap(null_mut(), AcqRel));
            *file = spares.find(|file| !file.is_null()).or_else(ThreadFile::allocate)?;
            shared.thread_key.map(|key| pthread_setspecific(key, file.cast()));
        }
        // SAFETY: the file is this thread's alone.
        unsafe { &mut **file }.make_room(shared)
    });
    made.is_some()
}

pub extern "C" fn end_thread(_: *mut c_void) {
    alone(|shared, file| {
        let file = std::mem::take(file);
        let is_taken = |spare: &AtomicPtr<_>| {
            spare.compare_exchange(null_mut(), file, AcqRel, Relaxed).is_ok()
        };
        // SAFETY: the file was this thread's alone, and is touched no more once it is spare.
        unsafe {
            file.as_mut()?.end_thread(shared);
            (!SPARE.iter().any(is_taken)).then(|| ThreadFile::free(file))
        }
    });
}

/// Ends the calls that the process exits from.
pub extern "C" fn end_process() {
    // SAFETY: the file is this thread's alone.
    alone(|shared, file| unsafe { file.as_mut() }.map(|file| file.end_thread(shared)));
}
