//! What the probes in functions and loops call.
//!
//! A probe may run anywhere: in a signal handler, or in the program's allocator with its lock held.
//! So nothing that it reaches allocates, locks or calls a function that the program could replace.

mod file;
mod handler;
mod local;
mod shared;
mod system;
mod threads;

pub use local::set_paused;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};

use gable_wire::Field;
use gable_wire::probes::{self, Names, OFF_SETTING, TOTALS_SETTING, Table};

use crate::recorder::{notice, pthread_key_create, recording, with_stream};
use shared::{PROBES, SHARED, Shared};
pub use threads::end_process;
use threads::end_thread;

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
