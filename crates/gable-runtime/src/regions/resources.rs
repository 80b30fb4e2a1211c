//! What the process and the thread have used so far.

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::fs::File;
use std::io::Read;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use gable_wire::records::regions::{EVENTS, EventCounts, FIRST_EVENT_BIT, Reading};
use gable_wire::without_cancellation;

use crate::perf_events;
use crate::recorder::thread_id;

const RUSAGE_SELF: c_int = 0;
const RUSAGE_THREAD: c_int = 1;
const CLOCK_PROCESS_CPUTIME_ID: c_int = 2;
const CLOCK_THREAD_CPUTIME_ID: c_int = 3;
/// The unit in which the kernel counts storage traffic.
const BLOCK_BYTES: u64 = 512;

/// `struct rusage`.
#[repr(C)]
#[derive(Default)]
struct Usage {
    user: [u64; 2],
    system: [u64; 2],
    peak_resident_kib: u64,
    _integral_sizes: [u64; 3],
    minor_faults: u64,
    major_faults: u64,
    _swaps: u64,
    blocks_in: u64,
    blocks_out: u64,
    _messages_and_signals: [u64; 3],
    voluntary_switches: u64,
    forced_switches: u64,
}

unsafe extern "C" {
    safe fn getrusage(who: c_int, usage: &mut Usage) -> c_int;
    safe fn clock_gettime(clock: c_int, time: &mut [i64; 2]) -> c_int;
}

/// The peak of `getrusage` begins at that of the launcher, which `exec` hands down. Until the
/// program has passed it, only `/proc` has the program's own.
fn peak_resident_kib(process: &Usage) -> u64 {
    static FIRST_KIB: AtomicU64 = AtomicU64::new(u64::MAX);
    thread_local! {
        /// The page faults so far, and the peak then. It cannot grow without another.
        static LAST_READ: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
    }
    let peak_kib = process.peak_resident_kib;
    let faults = process.minor_faults + process.major_faults;
    if peak_kib > FIRST_KIB.fetch_min(peak_kib, Relaxed) {
        return peak_kib;
    }
    if LAST_READ.get().0 != faults {
        let status =
            without_cancellation(|| std::fs::read("/proc/self/status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let own = status.split("\nVmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next());
        LAST_READ.set((faults, own.and_then(|kib| kib.parse().ok()).unwrap_or(peak_kib)));
    }
    LAST_READ.get().1
}

/// Makes only the system calls that the values in the mask need.
pub(super) fn read(wanted: u32) -> Reading {
    let usage = |who, values: u32| {
        let mut usage = Usage::default();
        if wanted & values != 0 {
            getrusage(who, &mut usage);
        }
        usage
    };
    let clock_ns = |clock, value: u32| {
        let mut time = [0; 2];
        if wanted & value != 0 {
            clock_gettime(clock, &mut time);
        }
        time[0] as u64 * 1_000_000_000 + time[1] as u64
    };
    let ns = |[seconds, micros]: [u64; 2]| seconds * 1_000_000_000 + micros * 1000;
    let process = usage(RUSAGE_SELF, 0b1_0110);
    let thread = usage(RUSAGE_THREAD, 0b111_1110_0000);
    Reading {
        values: [
            clock_ns(CLOCK_PROCESS_CPUTIME_ID, 0b1),
            ns(process.user),
            ns(process.system),
            clock_ns(CLOCK_THREAD_CPUTIME_ID, 0b1000),
            if wanted & 0b1_0000 == 0 { 0 } else { peak_resident_kib(&process) * 1024 },
            thread.minor_faults,
            thread.major_faults,
            thread.voluntary_switches,
            thread.forced_switches,
            thread.blocks_in * BLOCK_BYTES,
            thread.blocks_out * BLOCK_BYTES,
        ],
    }
}

/// `None` unless the mask has events.
pub(super) fn count_events(wanted: u32) -> Option<EventCounts> {
    thread_local! {
        /// With the thread that they count, which is another after a fork.
        static OPEN: RefCell<(u32, [Option<File>; EVENTS.len()])> = RefCell::default();
    }
    let wanted = Some(wanted >> FIRST_EVENT_BIT).filter(|&wanted| wanted != 0)?;
    let open = |index| (wanted >> index & 1 == 1).then(|| perf_events::open(EVENTS[index], 0))?;
    let count = |mut file: &File| {
        let mut bytes = [0; 8];
        file.read_exact(&mut bytes).ok().map(|()| u64::from_ne_bytes(bytes))
    };
    let read = |events: &RefCell<(u32, [Option<File>; _])>| {
        let (thread, files) = &mut *events.borrow_mut();
        if std::mem::replace(thread, thread_id()) != thread_id() {
            *files = std::array::from_fn(open);
        }
        files.each_ref().map(|file| file.as_ref().and_then(count).unwrap_or(u64::MAX))
    };
    Some(EventCounts { values: without_cancellation(|| OPEN.try_with(read)).ok()? })
}
