//! The counters that probes add to, and what each stands for.

use gable_model::libraries;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use foldhash::HashSet;
use gable_binary::FileVersion;

/// What one count in a slot stands for.
#[derive(Clone, Copy, Debug)]
pub enum Meaning {
    /// A call of the function.
    Entry,
    /// A run of this many bytes of instructions.
    Block(u32),
    /// A unit of the instruction's [`Extent`](crate::work::Extent).
    Extent,
    /// One of the [`MODEL_SLOTS`](gable_wire::records::counting::MODEL_SLOTS).
    Line(u8),
    /// A thread leaves the light copy for the heavy one, or comes back.
    Crossing,
}

#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// A place in [`Slots::files`].
    pub file: u32,
    pub function: u64,
    pub address: u64,
    pub meaning: Meaning,
    /// Whether its copy models the caches.
    pub is_modelled: bool,
    /// Which stretch of the function it is in. In a duplicated function, each loop begins another.
    pub stretch: u32,
    /// How many instructions of probes run for each count, in a copy that only counts.
    pub cost: u8,
    /// How many slots on from this one are those of its [`Arc::upwards`](crate::flow::Arc::upwards).
    pub upwards: [Option<i32>; 2],
}

impl Slot {
    /// The slot that leads upwards from its tail, 0, or its head, 1. `number` is its own.
    pub fn upwards_from(&self, number: u32, end: usize) -> Option<u32> {
        number.checked_add_signed(self.upwards[end]?)
    }
}

/// A file as it was when it got its probes.
#[derive(Debug, PartialEq)]
pub struct ProbedFile {
    pub path: PathBuf,
    pub version: Option<FileVersion>,
}

/// The slots of one pass, over all its processes.
#[derive(Debug, Default)]
pub struct Slots {
    pub files: Vec<ProbedFile>,
    pub slots: Vec<Slot>,
    /// The files that have no probes, or too few, and why.
    pub refusals: Vec<(PathBuf, String)>,
    /// The files whose functions get probes only [once they are hot](crate::late).
    pub deferred: HashSet<PathBuf>,
    /// Whether a function found no slots left.
    pub have_run_out: bool,
}

impl Slots {
    /// Whether a deferred file may do arithmetic.
    pub fn defers_arithmetic(&self) -> bool {
        self.deferred.iter().any(|file| !libraries::is_standard(file))
    }
}

/// Hands out slots to the functions of one file, which are copied on many threads.
#[derive(Clone, Copy)]
pub struct SlotAllocator<'a> {
    pub slots: &'a Mutex<Slots>,
    /// A place in [`Slots::files`].
    pub file: u32,
    /// How many a thread has room for.
    pub capacity: u32,
}

impl SlotAllocator<'_> {
    /// Gives the first of these slots, unless they have run out.
    pub fn reserve(self, new: &[Slot]) -> Option<u32> {
        let mut all = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        let first = all.slots.len();
        if first + new.len() > self.capacity as usize {
            all.have_run_out = true;
            return None;
        }
        all.slots.extend(new);
        Some(first as u32)
    }
}
