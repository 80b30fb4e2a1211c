//! The counters that probes add to, and what each stands for.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use gable_binary::FileVersion;
use gable_wire::records::counting::MAX_SLOTS;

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
}

/// A file as it was when it got its probes.
#[derive(Debug)]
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
}

/// Hands out slots to the functions of one file, which are copied on many threads.
#[derive(Clone, Copy)]
pub struct SlotAllocator<'a> {
    pub slots: &'a Mutex<Slots>,
    /// A place in [`Slots::files`].
    pub file: u32,
}

impl SlotAllocator<'_> {
    /// Gives the first of these slots, a multiple of `alignment`, unless they have run out.
    pub fn reserve(self, new: &[Slot], alignment: u32) -> Option<u32> {
        let slots = &mut self.slots.lock().unwrap_or_else(PoisonError::into_inner).slots;
        let first = slots.len().next_multiple_of(alignment as usize);
        if first > MAX_SLOTS as usize {
            return None;
        }
        slots.resize(first, new[0]);
        slots.extend(new);
        (slots.len() <= MAX_SLOTS as usize).then_some(first as u32)
    }
}
