//! What the probes in functions and loops record.
//!
//! A probe may run inside a signal handler or the program's own allocator, so it cannot use a
//! stream. Each thread has a file of another kind, in the recording's [`DIRECTORY`]:
//!
//! ```text
//! | Header | buffer of Events, mapped | earlier events, packed; or Rows of totals |
//! ```

mod names;
mod packing;
mod pairing;
#[cfg(target_arch = "x86_64")]
mod runs;
mod totals;

pub use names::{Name, Names, Table};
pub use packing::{MOST_PACKED_BYTES, Packing};
pub use pairing::{Open, Stack};
pub use totals::{Row, Tally, Total};

use crate::record;

/// The directory of a recording that holds these files.
pub const DIRECTORY: &str = "probes";
/// What their names end with.
pub const EXTENSION: &str = "calls";
/// The setting, with any value, under which threads keep totals instead of events.
pub const TOTALS_SETTING: &str = "probe-totals";
/// The setting, with any value, under which probes record nothing.
pub const OFF_SETTING: &str = "probes-off";
/// What begins each file, and the data of each patch of probes. Its end is a version.
pub const MAGIC: [u8; 8] = *b"GABLEPR1";

/// Where a patch's data holds the function that probes call, or 0.
pub const HANDLER: usize = 8;
/// Where it holds what to add to each [`Kind::word`].
pub const FIRST_WORD: usize = 16;
/// Where its [`Table`] begins.
pub const TABLE: usize = 24;

/// The room for a [`Header`].
pub const HEADER_SIZE: usize = 128;
/// The header and the buffer.
pub const MAPPED_SIZE: usize = 128 << 10;
/// How many events the buffer holds.
pub const BUFFER_EVENTS: usize = (MAPPED_SIZE - HEADER_SIZE) / size_of::<Event>();

record! {
    /// The start of a thread's file. It passes to a new thread when its thread ends.
    Header = 0xff10 {
        /// [`MAGIC`].
        magic: [u8; 8],
        /// The process.
        pid: u32,
        /// Its parent.
        parent_pid: u32,
        /// When the file was made.
        start_ns: u64,
        /// What one event costs, in ticks of the processor's counter.
        event_ticks: f64,
        /// How many events have left the buffer.
        drained_events: u64,
        /// The ticks spent on that.
        drain_ticks: u64,
        /// How many bytes follow the buffer.
        length: u64,
        /// How many of the rows hold an open call.
        depth: u64,
        /// The time of the last event that is in the totals.
        now: u64,
        /// How many events were dropped, because the file could not grow.
        lost: u64,
        /// Whether the buffer is being emptied, so that its events may be after it already.
        is_draining: bool,
    }
}

/// What happens at a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A function returns, or ends with a jump.
    Exit,
    /// A loop is left.
    ExitLoop,
    /// An exception or a `longjmp` has come back to this function or loop.
    Resume,
    /// Whatever is open ends. The events that follow are of the thread in [`Event::stack`].
    Thread,
    /// A function is called.
    Enter,
    /// A loop is entered.
    EnterLoop,
}

impl Kind {
    /// The bit of a word that the kinds which begin something have.
    pub const BEGINS: u32 = 4;
    /// Probes are numbered from 1 up to this.
    pub const MOST_PROBES: u32 = 1 << 24;

    /// This kind at the function or loop that has this number.
    pub fn word(self, probe: u32) -> u32 {
        probe << 3 | self as u32
    }
}

/// One pass of a probe. A free place in the buffer is all zeros.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Event {
    /// A [`Kind::word`].
    pub word: u32,
    /// The low bits of the stack pointer, in units of 8 bytes.
    pub stack: u32,
    /// The processor's counter. A signal that interrupts the probe can leave it too early.
    pub ticks: u64,
}

impl Event {
    /// The events in the bytes of a buffer.
    pub fn all_in(buffer: &[u8]) -> impl Iterator<Item = Self> {
        let events = buffer.as_chunks().0.iter().map(|bytes| u128::from_le_bytes(*bytes));
        let events = events.map(|all| Self {
            word: all as u32,
            stack: (all >> 32) as u32,
            ticks: (all >> 64) as u64,
        });
        events.filter(|event| event.word != 0)
    }

    /// The number of its function or loop.
    #[inline]
    pub fn probe(&self) -> u32 {
        self.word >> 3
    }

    /// `None` if it is damaged.
    #[inline]
    pub fn kind(&self) -> Option<Kind> {
        use Kind::*;
        [Exit, ExitLoop, Resume, Thread, Enter, EnterLoop].get(self.word as usize % 8).copied()
    }
}
