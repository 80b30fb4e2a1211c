//! The breakpoints that are set, in a list that the signal's handler reads without a lock.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Breakpoint {
    pub address: usize,
    /// The address of its function's copy.
    pub copy: usize,
}

/// Those of one file. It is never freed.
pub struct Traps {
    /// Sorted.
    breakpoints: Vec<Breakpoint>,
    is_loaded: AtomicBool,
    earlier: Option<&'static Self>,
}

static LATEST: AtomicPtr<Traps> = AtomicPtr::new(null_mut());

fn latest() -> Option<&'static Traps> {
    // SAFETY: it is null or a leaked box.
    unsafe { LATEST.load(Acquire).as_ref() }
}

impl Traps {
    /// Makes sorted breakpoints known to the handler. One thread at a time may call it.
    pub fn add(breakpoints: Vec<Breakpoint>) -> &'static Self {
        let is_loaded = AtomicBool::new(true);
        let traps = Box::leak(Box::new(Self { breakpoints, is_loaded, earlier: latest() }));
        LATEST.store(traps, Release);
        traps
    }

    /// Call it once the file has been unloaded.
    pub fn forget(&self) {
        self.is_loaded.store(false, Release);
    }

    /// Where to go on from a breakpoint at `address`, if it is one of ours.
    pub fn copy_for(address: usize) -> Option<usize> {
        let all = std::iter::successors(latest(), |traps| traps.earlier);
        all.filter(|traps| traps.is_loaded.load(Acquire)).find_map(|traps| {
            let found = traps.breakpoints.binary_search_by_key(&address, |at| at.address);
            found.ok().map(|index| traps.breakpoints[index].copy)
        })
    }
}
