//! Marks and ranges, behind the two interfaces that programs use for them.

mod nvtx;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod opening;
mod roctx;
mod selected;

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use gable_wire::records::markers::{Mark, Pop, Push, Start, Stop, ThreadName};

use crate::counting::{Edge, cross, forget};
use crate::pause::is_thread_collecting;
use crate::recorder::{notice, with_stream};
use crate::scope::{self, Nest};
use selected::Range;

/// A thread's pushed ranges. Their names and times are in the stream alone.
#[derive(Clone, Copy)]
struct Stack {
    depth: i32,
    /// No range above this depth was recorded, so its end need not be.
    recorded_depth: i32,
}

thread_local! {
    static STACK: Cell<Stack> = const { Cell::new(Stack { depth: 0, recorded_depth: 0 }) };
}

pub(crate) fn mark(name: &[u8]) {
    if is_thread_collecting() {
        with_stream(|stream| {
            let name = stream.intern(name);
            stream.write(&Mark { time: stream.ticks(), name });
        });
    }
}

/// Gives the depth of the new range, from 0.
#[inline(always)]
pub(crate) fn push(name: &[u8]) -> i32 {
    cross(Edge::Named);
    let Stack { depth, recorded_depth } = STACK.get();
    selected::begin(Range::Pushed(depth), name);
    let collecting = is_thread_collecting();
    let deeper = depth.saturating_add(1);
    STACK.set(Stack {
        depth: deeper,
        recorded_depth: if collecting { deeper } else { recorded_depth },
    });
    if collecting {
        with_stream(|stream| {
            let name = stream.intern(name);
            stream.write(&Push { time: stream.ticks(), name, depth: depth as u16 });
        });
    }
    if scope::has_range() {
        scope::push(Nest::Markers, name);
    }
    forget();
    depth
}

/// Gives the depth of the range that ended, or -1 if there was none.
#[inline(always)]
pub(crate) fn pop() -> i32 {
    let end = cross(Edge::Named);
    let Stack { depth, recorded_depth } = STACK.get();
    let depth = depth - 1;
    if depth < 0 {
        report_surplus_pop();
        return depth;
    }
    STACK.set(Stack { depth, recorded_depth: recorded_depth.min(depth) });
    if depth < recorded_depth {
        with_stream(|stream| {
            let time = end.unwrap_or_else(|| stream.ticks());
            stream.write(&Pop { time, depth: depth as u16 });
        });
    }
    selected::end(Range::Pushed(depth));
    if scope::has_range() {
        scope::pop(Nest::Markers);
    }
    depth
}

#[cold]
fn report_surplus_pop() {
    static REPORTED: AtomicBool = AtomicBool::new(false);
    if !REPORTED.swap(true, Relaxed) {
        notice(
            "the program popped a range on a thread that had none open, so ranges may end early",
        );
    }
}

/// Gives an id that is never 0, and is odd if the range is recorded.
pub(crate) fn start(name: &[u8]) -> u64 {
    static NEXT_ID: AtomicU64 = AtomicU64::new(2);
    cross(Edge::Named);
    let number = NEXT_ID.fetch_add(2, Relaxed);
    selected::begin(Range::Started(number), name);
    let collecting = is_thread_collecting();
    let id = number | u64::from(collecting);
    if collecting {
        with_stream(|stream| {
            let name = stream.intern(name);
            stream.write(&Start { time: stream.ticks(), name, id });
        });
    }
    scope::start(id, name);
    forget();
    id
}

pub(crate) fn stop(id: u64) {
    let end = cross(Edge::Anywhere);
    if id % 2 == 1 {
        with_stream(|stream| {
            stream.write(&Stop { time: end.unwrap_or_else(|| stream.ticks()), id })
        });
    }
    selected::end(Range::Started(id & !1));
    scope::stop(id);
}

fn name_thread(tid: u32, name: &[u8]) {
    with_stream(|stream| {
        let name = stream.intern(name);
        stream.write(&ThreadName { tid, name });
    });
}
