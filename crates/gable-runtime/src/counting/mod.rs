//! The runtime's part in a profile of the CPU: it gives each thread counters, harvests them at the
//! ends of kernels, and says which thread works for which. In any other recording it does nothing.

mod area;
mod caches;
mod calls;
mod levels;

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Once;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, fence};

use gable_wire::Ticks;
use gable_wire::records::counting::{Helper, PASS_SETTING, PROBES};
use gable_wire::records::regions::{Leave, NO_BYTES, SURPLUS, Subject};

use crate::helper;
use crate::host::{atexit, guard};
use crate::recorder::{
    notice, pthread_atfork, pthread_key_create, pthread_setspecific, recording, thread_id,
    with_stream,
};
use area::{AREA, Area, Reader, Routines};

/// More than a nanosecond, and less than any harvest takes.
const TICKS_APART: u64 = 16;

static IS_PROFILE: AtomicBool = AtomicBool::new(false);
static HAS_PROBES: AtomicBool = AtomicBool::new(false);
static PROCESS: AtomicU32 = AtomicU32::new(0);
/// Its destructor runs when a thread ends.
static THREAD_KEY: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// The leader of the OpenMP team that this thread last worked in; 0 for none.
    static TEAM: Cell<u32> = const { Cell::new(0) };
}

/// Where a kernel begins or ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Edge {
    /// Of a kernel that the program names. The threads that help this one count towards it.
    Named,
    /// Of a range that another thread may have begun.
    Anywhere,
    /// The beginning of a parallel region, or of a member's part in it.
    Fork,
    /// Its end.
    Join,
    /// Either end of an MPI call, which interrupts the kernel on this thread alone.
    Call,
}

/// Must run before any probe does. Libraries may start threads before the runtime's own turn.
pub(crate) fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let Some(pass) = recording().and_then(|recording| recording.setting(PASS_SETTING)) else {
            return;
        };
        IS_PROFILE.store(true, Relaxed);
        PROCESS.store(std::process::id(), Relaxed);
        pthread_atfork(None, None, Some(begin_forked_child));
        atexit(finish);
        if pass == PROBES {
            crate::vector_registers::prepare();
            let mut key = 0;
            pthread_key_create(&mut key, end_thread);
            THREAD_KEY.store(key, Relaxed);
            HAS_PROBES.store(take_area(), Relaxed);
        }
    });
}

/// Whether a file that is being loaded is to get no probes in a profile: they have nowhere to count,
/// or it is MPI's own. Nothing of MPI is counted, and its plug-ins bring many large libraries.
pub(crate) fn spares_new_file() -> bool {
    IS_PROFILE.load(Relaxed) && (crate::mpi_state::is_in_mpi() || !HAS_PROBES.load(Relaxed))
}

/// Gives whether there was room for one.
fn take_area() -> bool {
    // Opened now, so that the work is not taken for a kernel's.
    with_stream(|_| ());
    let routines = Routines {
        call: calls::routine(),
        line: caches::line_routine(),
        string: caches::string_routine(),
    };
    AREA.set(Area::take(thread_id(), routines));
    pthread_setspecific(THREAD_KEY.load(Relaxed), NonNull::dangling().as_ptr());
    if AREA.get().is_none() {
        recording().inspect(|recording| recording.count_lost(1));
        notice(&format!(
            "some threads were not counted, since each needs {} MiB of address space for that; raise `ulimit -v`",
            Area::size() >> 20
        ));
    }
    AREA.get().is_some()
}

/// Has the probes that the runtime's own thread meets count for nobody.
pub(crate) fn leave_out() {
    Area::discard_from_now();
}

/// Records what every thread has counted since its last harvest, in case the process is killed.
pub(crate) fn checkpoint() {
    harvest_all(Reader::Checkpoint);
}

fn harvest_all(reader: Reader) {
    with_stream(|stream| {
        Area::in_use().for_each(|area| area.harvest(reader, stream.ticks(), stream));
    });
}

/// Drops what this thread has counted, as the runtime's own work.
#[inline(always)]
pub(crate) fn forget() {
    if HAS_PROBES.load(Relaxed) {
        // As in a harvest, the stream keeps a signal handler from waiting for the area's lock.
        with_stream(|_| AREA.get().into_iter().for_each(Area::forget));
    }
}

/// Call it before the edge itself is recorded. If it harvests, it gives the time at which a kernel
/// that ends here did so, which leaves the harvest out.
#[inline(always)]
pub(crate) fn cross(edge: Edge) -> Option<Ticks> {
    if HAS_PROBES.load(Relaxed) { harvest_at(edge) } else { None }
}

#[cold]
fn harvest_at(edge: Edge) -> Option<Ticks> {
    let own = AREA.get()?;
    let is_members_part = TEAM.get() != 0 && matches!(edge, Edge::Fork | Edge::Join);
    with_stream(|stream| {
        let time = stream.ticks();
        // A harvest belongs to a kernel only if it comes before its end, in nanoseconds too.
        let end = Ticks(time.0 + TICKS_APART);
        own.harvest(Reader::Owner, time, stream);
        if is_members_part || edge == Edge::Call {
            return end;
        }
        own.has_kernels.store(true, Relaxed);
        // Members may run tasks after their parts have ended.
        let others = Area::in_use().filter(|area| edge != Edge::Fork && !std::ptr::eq(*area, own));
        others
            .filter(|area| edge == Edge::Anywhere || !area.has_kernels.load(Relaxed))
            .for_each(|area| area.harvest(Reader::Other, time, stream));
        end
    })
}

/// Says that this thread is about to work in the OpenMP team of `leader`.
pub(crate) fn join_team(leader: u32) {
    if IS_PROFILE.load(Relaxed) && TEAM.replace(leader) != leader {
        guard(None, || with_stream(|stream| stream.write(&Helper { leader, is_in_team: true })));
    }
}

struct NewThread {
    function: usize,
    argument: usize,
    leader: u32,
}

/// The function and argument to start a thread with, in place of the program's.
pub(crate) fn adopt(function: usize, argument: usize) -> (usize, usize) {
    guard((function, argument), || {
        start();
        if !IS_PROFILE.load(Relaxed) {
            return (function, argument);
        }
        let thread = Box::new(NewThread { function, argument, leader: thread_id() });
        (begin_thread as *const () as usize, Box::into_raw(thread) as usize)
    })
}

unsafe extern "C-unwind" fn begin_thread(thread: *mut NewThread) -> usize {
    // It has inherited its creator's area, and would race with it there.
    if HAS_PROBES.load(Relaxed) {
        Area::discard_from_now();
    }
    // SAFETY: `adopt` made it for this thread alone.
    let NewThread { function, argument, leader } = *unsafe { Box::from_raw(thread) };
    guard((), || {
        with_stream(|stream| stream.write(&Helper { leader, is_in_team: false }));
        if HAS_PROBES.load(Relaxed) {
            take_area();
        }
    });
    // SAFETY: this is the call that the C library would have made.
    unsafe {
        std::mem::transmute::<usize, unsafe extern "C-unwind" fn(usize) -> usize>(function)(
            argument,
        )
    }
}

extern "C" fn end_thread(_: *mut c_void) {
    guard((), || {
        if let Some(area) = AREA.take() {
            Area::discard_from_now();
            with_stream(|stream| area.harvest(Reader::Owner, stream.ticks(), stream));
            area.give_back();
        }
        // Of two threads that end together, one at least must see that none is left.
        fence(SeqCst);
        if Area::in_use().next().is_none() {
            helper::stop();
        }
    });
}

/// Harvests all that is left, as the process ends.
pub(crate) extern "C" fn finish() {
    // The child of `vfork` shares its parent's memory.
    if IS_PROFILE.load(Relaxed) && PROCESS.load(Relaxed) == std::process::id() {
        guard((), || {
            harvest_all(Reader::Other);
            with_stream(|stream| {
                // Ranges that were never closed end at the last record, which must follow the harvest.
                let subject = Subject::Program as u8;
                stream.write(&Leave {
                    time: stream.ticks(),
                    subject,
                    depth: SURPLUS,
                    bytes: NO_BYTES,
                });
            });
        });
    }
}

/// What has been counted so far is the parent's.
extern "C" fn begin_forked_child() {
    guard((), || {
        PROCESS.store(std::process::id(), Relaxed);
        TEAM.set(0);
        if HAS_PROBES.load(Relaxed) {
            Area::in_use().for_each(Area::abandon);
            take_area();
        }
    });
}
