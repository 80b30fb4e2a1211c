//! Breakpoints at the entries that have no room for a jump.

use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use gable_wire::Field;
use gable_wire::patch::Trap;

use super::{memory, trap_signal};
use crate::loader::Object;
use crate::recorder::notice;

const INT3: u8 = 0xcc;

/// Those of one file. It is never freed, since the signal's handler reads the list without a lock.
pub struct Traps {
    /// Sorted: each breakpoint's address, and that of its function's copy.
    places: Vec<(usize, usize)>,
    is_loaded: AtomicBool,
    earlier: Option<&'static Self>,
}

static LATEST: AtomicPtr<Traps> = AtomicPtr::new(null_mut());

fn latest() -> Option<&'static Traps> {
    // SAFETY: it is null or a leaked box.
    unsafe { LATEST.load(Acquire).as_ref() }
}

impl Traps {
    /// Sets the traps that are listed at `table`. One thread at a time may call it.
    pub fn set(object: &Object, table: Range<usize>) -> Option<&'static Self> {
        // SAFETY: the table is in a segment that is mapped.
        let mut bytes =
            unsafe { std::slice::from_raw_parts(table.start as *const u8, table.len()) };
        let places = std::iter::from_fn(|| Trap::decode(&mut bytes)).map(|trap| {
            let address = object.bias.wrapping_add(trap.address as usize);
            (address, table.start.wrapping_sub(trap.copy_before as usize))
        });
        let mut places: Vec<_> = places.collect();
        places.sort_unstable();
        let edits: Vec<_> = places.iter().map(|place| (place.0, vec![INT3])).collect();
        let complain = |cause: &dyn std::fmt::Display| {
            let name = object.path.to_str().ok().filter(|path| !path.is_empty());
            notice(&format!(
                "{} functions of {} need a trap, and are counted only when instrumented code \
                 calls them directly: {cause}",
                edits.len(),
                name.unwrap_or("the program"),
            ));
        };
        if !trap_signal::take() {
            complain(&"a thread may have blocked SIGTRAP before it was loaded");
            return None;
        }
        let is_loaded = AtomicBool::new(true);
        let traps = Box::leak(Box::new(Self { places, is_loaded, earlier: latest() }));
        LATEST.store(traps, Release);
        // SAFETY: the launcher chose the places, and the handler now knows them.
        if let Err(error) = unsafe { memory::edit_code(object, &edits) } {
            complain(&error);
        }
        Some(traps)
    }

    /// Call it once the file has been unloaded.
    pub fn forget(&self) {
        self.is_loaded.store(false, Release);
    }

    /// Where to go on from a breakpoint at `address`, if it is one of ours.
    pub fn copy_for(address: usize) -> Option<usize> {
        let all = std::iter::successors(latest(), |traps| traps.earlier);
        all.filter(|traps| traps.is_loaded.load(Acquire)).find_map(|traps| {
            let found = traps.places.binary_search_by_key(&address, |place| place.0);
            found.ok().map(|index| traps.places[index].1)
        })
    }
}
