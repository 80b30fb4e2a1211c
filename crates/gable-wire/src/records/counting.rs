//! What passes between the probes, the runtime and the launcher in a profile of the CPU.
//!
//! Each thread has an area of its own, which probes reach through the `gs` segment. A probe adds to
//! a counter, its slot, and marks the slot's chunk. At the ends of a kernel the runtime harvests what
//! the marked chunks have gained. Only the launcher knows what a slot stands for.

use crate::{Ticks, record};

/// The setting that turns a recording into a pass of a profile: [`TIMES`] or [`PROBES`].
pub const PASS_SETTING: &str = "cpu-pass";
/// The program runs as it is.
pub const TIMES: &str = "times";
/// The program has probes, which need areas.
pub const PROBES: &str = "probes";
/// The setting that gives the caches to model: how many there are of the last, and then the sets and
/// ways of each, from L1 outwards. Only the sets that a sampled line can fall in count.
pub const CACHES_SETTING: &str = "cpu-caches";
/// The setting that gives how many slots each area has room for: at most [`MAX_SLOTS`].
pub const SLOTS_SETTING: &str = "cpu-slots";
/// The setting that names a file of one page, which each area then has at [`BURST`].
pub const BURST_SETTING: &str = "cpu-turn";

/// Where an area has the address of the routine that records a [`Call`]. The word above its return
/// address is twice the function's number, plus 1 on the way out.
pub const CALL_ROUTINE: u32 = 0;
/// The routine that gives a line to the model of the caches. Above its return address are
/// `slot << 4 | access`, and then the address plus [`SAMPLE_BIAS`].
pub const LINE_ROUTINE: u32 = 8;
/// The same for a `rep movs` or `rep stos` that is about to run. Above its return address is
/// `slot << 4 | log2(element size) << 2 | is a copy`.
pub const STRING_ROUTINE: u32 = 16;
/// A byte for each timed function, which is set once the thread has timed enough calls of it.
pub const MUTED: u32 = 64;
/// A byte for each chunk, which a probe sets.
pub const MARKS: u32 = 4096;
/// Room for the counts that the model of the caches drops.
pub const DROPPED: u32 = BURST - 4096;
/// In a profile of one run, a byte that the launcher sets while it is the turn of that model: to
/// [`WARMING`], and then to another value.
pub const BURST: u32 = COUNTERS - 4096;
/// Eight bytes for each slot.
pub const COUNTERS: u32 = 1 << 20;

/// How many functions can have their calls timed.
pub const MAX_TIMED_FUNCTIONS: usize = 64;
/// How many calls of one function a thread times.
pub const MAX_TIMED_CALLS: u32 = 100_000;
/// How many slots any run can have.
pub const MAX_SLOTS: u32 = 1 << 24;
/// How many slots share a mark.
pub const CHUNK_SLOTS: u32 = 32;

/// An address is sampled if, with [`SAMPLE_BIAS`] added, it has none of these bits: one line in
/// each page. All of those lines compete for the same sets of a cache.
pub const SAMPLE_MASK: u32 = 0xfc0;
/// Keeps the sample away from the starts of pages, which programs favour.
pub const SAMPLE_BIAS: u32 = 37 * 64;
/// The bytes that one sampled line stands for.
pub const SAMPLE_BYTES: u64 = 4096;
/// The `access` of a store.
pub const WRITES: u32 = 1;
/// The model counts into this many slots from the one it is given: for each level, the lines that
/// it fetches and then those that it will write back.
pub const MODEL_SLOTS: u32 = 10;
/// The one of them with the sampled accesses that it has counted the lines of.
pub const ACCESSES_KEPT: usize = 6;
/// The one with all sampled accesses.
pub const ACCESSES_SEEN: usize = 7;
/// The one with those of the last level's fetches that were of lines which the model had never
/// fetched before. The next has the same for its writes.
pub const FIRST_MEETINGS: usize = 8;
/// The model catches up with the program, and counts no lines.
pub const WARMING: u8 = 1;

record! {
    /// What a thread's counters have gained since they were last harvested.
    Harvest = 144 {
        /// Before the end of a kernel is recorded, or before its beginning.
        time: Ticks,
        /// Whose counters.
        thread: u32,
        /// See [`Harvest::push`].
        gains: Vec<u8>,
    }

    /// The thread works for another from here on.
    Helper = 145 {
        /// The thread that started it, or that leads its team.
        leader: u32,
        /// Whether it is a member of an OpenMP team.
        is_in_team: bool,
    }

    /// A timed function is entered or left.
    Call = 146 {
        /// When.
        time: Ticks,
        /// Its number.
        function: u8,
        /// Whether it is left.
        is_return: bool,
    }

    /// What a harvest would give now, in case the process is killed before its next. Any later
    /// harvest or checkpoint of the thread has these gains again.
    Checkpoint = 147 {
        /// How many records of [`Harvest`] the thread has had.
        earlier: u32,
        /// The gains since.
        harvest: Harvest,
    }
}

impl Harvest {
    /// Adds a gain, `distance` slots after the last one or after slot 0.
    pub fn push(&mut self, distance: u32, gain: u64) {
        for mut number in [distance.into(), gain] {
            while number >= 0x80 {
                self.gains.push(number as u8 | 0x80);
                number >>= 7;
            }
            self.gains.push(number as u8);
        }
    }

    /// The slots and their gains.
    pub fn iter(&self) -> impl Iterator<Item = (u32, u64)> {
        let mut numbers = self.gains.split_inclusive(|byte| *byte < 0x80).map(|bytes| {
            bytes.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f))
        });
        let mut slot = 0_u32;
        std::iter::from_fn(move || {
            slot = slot.saturating_add(numbers.next()? as u32);
            Some((slot, numbers.next()?))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(gable_testkit::seeded(128))]

        #[test]
        fn gains_are_read_back(gains in prop::collection::btree_map(0..MAX_SLOTS, any::<u64>(), 0..20)) {
            let mut harvest = Harvest::default();
            let mut last = 0;
            for (&slot, &gain) in &gains {
                harvest.push(slot - std::mem::replace(&mut last, slot), gain);
            }
            prop_assert!(harvest.iter().eq(gains));
        }

        #[test]
        fn any_bytes_give_slots_in_order(gains: Vec<u8>) {
            let harvest = Harvest { gains, ..Harvest::default() };
            prop_assert!(harvest.iter().is_sorted_by_key(|(slot, _)| slot));
        }
    }
}
