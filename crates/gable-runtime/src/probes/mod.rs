//! What the probes in functions and loops call.
//!
//! A probe may run anywhere: in a signal handler, or in the program's allocator with its lock held.
//! So nothing that it reaches allocates, locks or calls a function that the program could replace.

mod file;
mod handler;
mod local;
mod system;

use std::ffi::{c_uint, c_void};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

use gable_wire::probes::{self, Names, OFF_SETTING, TOTALS_SETTING, Table};
use gable_wire::{Field, Recording};

use crate::recorder::{notice, pthread_key_create, pthread_setspecific, recording, with_stream};
use file::ThreadFile;
use local::local;

/// What all threads share.
struct Shared {
    recording: &'static Recording,
    keeps_totals: bool,
    event_ticks: f64,
    thread_key: Option<c_uint>,
}

static SHARED: OnceLock<Shared> = OnceLock::new();
/// No probe of this process has this number or a higher one.
static PROBES: AtomicU32 = AtomicU32::new(0);
/// The files of threads that have ended, so that files do not pile up as threads come and go.
static SPARE: [AtomicPtr<ThreadFile>; 256] = [const { AtomicPtr::new(null_mut()) }; _];

/// Makes a patch record, if `data` is that of a patch of probes, and gives whether it does.
pub fn arm(data: Range<usize>) -> bool {
    // SAFETY: the segment is mapped, and only this function writes to it.
    let contents = unsafe { std::slice::from_raw_parts(data.start as *const u8, data.len()) };
    let recording = recording().filter(|recording| recording.setting(OFF_SETTING).is_none());
    let Some((recording, table)) = recording.zip(Table::bytes_in(contents)) else { return false };
    let first = match Names::register(recording.directory(), table) {
        Ok(first) => first,
        Err(error) => {
            notice(&format!("a file's functions are not recorded: {error}"));
            return false;
        }
    };
    // The stream says which process this is.
    with_stream(|_| ());
    let count = u32::decode(&mut &table[size_of::<u64>()..]).unwrap_or(0);
    PROBES.fetch_max(first + count, Relaxed);
    SHARED.get_or_init(|| {
        let mut key = 0;
        let thread_key = (pthread_key_create(&mut key, end_thread) == 0).then_some(key);
        let keeps_totals = recording.setting(TOTALS_SETTING).is_some();
        Shared { recording, keeps_totals, event_ticks: handler::prepare(recording), thread_key }
    });
    // SAFETY: the segment is writable, begins on a page, and holds these two fields.
    unsafe {
        ((data.start + probes::FIRST_WORD) as *mut u32).write(probes::Kind::Exit.word(first));
        AtomicUsize::from_ptr((data.start + probes::HANDLER) as *mut usize)
            .store(handler::address(), Release);
    }
    true
}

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
extern "C" fn make_room() -> bool {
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

extern "C" fn end_thread(_: *mut c_void) {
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
