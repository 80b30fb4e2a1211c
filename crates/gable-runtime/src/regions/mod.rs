//! Regions that libraries report or that the runtime wraps: Kokkos, OpenMP, MPI and threads.
//!
//! The wrappers hold nothing that must be dropped while the wrapped function runs, so exceptions
//! and cancellation pass through them.

mod alone;
mod barriers;
mod gomp;
mod imports;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod kmp;
mod kokkos;
mod kokkos_variables;
mod locks;
mod mpi;
mod mpi_call;
mod mpi_peers;
mod ompt;
mod resources;
mod site;
mod startup;
mod tasks;
mod threads;
mod user;

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use gable_wire::Ticks;
use gable_wire::records::regions::{
    self, Enter, Leave, NO_BYTES, Peer, RESOURCES_SETTING, SUBJECTS_SETTING, SURPLUS, Subject,
};

use crate::causal;
use crate::counting::{self, Edge};
use crate::host::guard;
use crate::loader;
use crate::pause::is_thread_collecting;
use crate::recorder::{Stream, recording, with_stream};

const UNREAD: u32 = u32::MAX;

static SUBJECTS: AtomicU32 = AtomicU32::new(UNREAD);
static RESOURCES: AtomicU32 = AtomicU32::new(UNREAD);

/// A thread's open regions of one subject. Their names and times are in the stream alone.
#[derive(Clone, Copy)]
struct Stack {
    depth: u32,
    /// No region above this depth was recorded, so its end need not be.
    recorded_depth: u32,
}

thread_local! {
    static STACKS: [Cell<Stack>; Subject::ALL.len()] =
        const { [const { Cell::new(Stack { depth: 0, recorded_depth: 0 }) }; _] };
}

#[inline]
fn mask(cache: &AtomicU32, setting: &str) -> u32 {
    if cache.load(Relaxed) == UNREAD {
        let Some(recording) = recording() else { return 0 };
        cache.store(regions::number(recording, setting), Relaxed);
    }
    cache.load(Relaxed)
}

#[inline]
fn is_wanted(subject: Subject) -> bool {
    guard(false, || mask(&SUBJECTS, SUBJECTS_SETTING) & subject.bit() != 0)
}

fn wrapped(depth: u32) -> u16 {
    (depth % u32::from(SURPLUS)) as u16
}

fn write_reading(stream: &mut Stream) {
    let wanted = mask(&RESOURCES, RESOURCES_SETTING);
    if wanted != 0 {
        stream.write(&resources::read(wanted));
        resources::count_events(wanted).inspect(|counts| stream.write(counts));
    }
}

/// As [`counting::cross`]. `parallel` is the edge if the subject is OpenMP.
fn cross(subject: Subject, parallel: Edge) -> Option<Ticks> {
    counting::cross(match subject {
        Subject::OpenMp => parallel,
        Subject::Mpi => Edge::Call,
        Subject::TeamBarrier | Subject::TeamEnd | Subject::FirstTask => return None,
        _ => Edge::Named,
    })
}

fn enter(subject: Subject, name: &[u8], detail: u64) {
    enter_at(subject, None, name, detail);
}

/// It begins now, unless an earlier time is given.
fn enter_at(subject: Subject, time: Option<Ticks>, name: &[u8], detail: u64) {
    if !is_wanted(subject) {
        return;
    }
    guard((), || {
        causal::enter(subject);
        cross(subject, Edge::Fork);
        // The whole program encloses whatever windows are collected.
        let collecting = is_thread_collecting() || subject == Subject::Program;
        let depth = STACKS.with(|stacks| {
            let Stack { depth, recorded_depth } = stacks[subject as usize].get();
            let deeper = depth.saturating_add(1);
            let recorded_depth = if collecting { deeper } else { recorded_depth };
            stacks[subject as usize].set(Stack { depth: deeper, recorded_depth });
            wrapped(depth)
        });
        if collecting {
            with_stream(|stream| {
                let name = stream.intern(name);
                let subject = subject as u8;
                write_reading(stream);
                let time = time.unwrap_or_else(|| stream.ticks());
                stream.write(&Enter { time, name, subject, depth, detail });
            });
        }
        if subject.is_kernel() {
            counting::forget();
        }
    });
}

fn leave(subject: Subject) {
    leave_with(subject, None, Message::default);
}

/// What an MPI call has moved, and to or from which rank of the job.
#[derive(Default)]
struct Message {
    bytes: Option<u64>,
    peer: Option<u32>,
}

/// It ends now, unless an earlier time is given. `message` is asked only if the region is recorded.
fn leave_with(subject: Subject, time: Option<Ticks>, message: impl FnOnce() -> Message) {
    if !is_wanted(subject) {
        return;
    }
    guard((), || {
        causal::leave(subject);
        let time = time.or(cross(subject, Edge::Join).filter(|_| subject != Subject::Mpi));
        let depth = STACKS.with(|stacks| {
            let Stack { depth, recorded_depth } = stacks[subject as usize].get();
            let Some(depth) = depth.checked_sub(1) else { return Some(SURPLUS) };
            stacks[subject as usize]
                .set(Stack { depth, recorded_depth: recorded_depth.min(depth) });
            (depth < recorded_depth).then(|| wrapped(depth))
        });
        let Some((depth, recording)) = depth.zip(recording()) else { return };
        let time = time.unwrap_or_else(|| recording.ticks());
        let Message { bytes, peer } = message();
        let bytes = bytes.unwrap_or(NO_BYTES);
        with_stream(|stream| {
            if let Some(rank) = peer {
                stream.write(&Peer { rank });
            }
            write_reading(stream);
            stream.write(&Leave { time, subject: subject as u8, depth, bytes });
        });
    });
}
