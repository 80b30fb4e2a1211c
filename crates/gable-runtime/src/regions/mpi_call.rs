//! Which of a thread's MPI calls become slices.
//!
//! A call that MPI or another tool makes inside one is left out. A loop that polls can make ten
//! million calls a second, so once it has found nothing for a while its polls share slices. If it
//! does nothing else, it is one slice. Polls among work are added up into slices of their own time.

use std::cell::Cell;

use gable_wire::Ticks;
use gable_wire::records::regions::{POLLING_NAME, Subject};

use super::{Message, enter, enter_at, is_wanted, leave_with};
use crate::mpi_state::OPEN_AT;
use crate::recorder::recording;

/// How many polls of a loop have slices of their own, and how many without work make it a spin.
const SEPARATE_POLLS: u32 = 100;
/// About a tenth of a microsecond. In a longer gap between two polls the program has worked.
const SPIN_GAP_TICKS: u64 = 300;
/// A few microseconds. After a longer pause the loop is over.
const LOOP_GAP_TICKS: u64 = 5000;
/// A few milliseconds. Polls among work lie no further than this from the slice that has their time.
const STRETCH_TICKS: u64 = 1 << 23;

/// Polls in a row that have found nothing.
#[derive(Clone, Copy)]
struct Loop {
    polls: u32,
    /// When the last one ended.
    last: Ticks,
    /// How many have come with no work between them.
    spins: u32,
    /// The polls that no slice has yet: their time, their number, and when the first began.
    owed_ticks: u64,
    owed_polls: u64,
    since: Ticks,
}

thread_local! {
    static LOOP: Cell<Loop> = const { Cell::new(Loop::NONE) };
}

impl Loop {
    const NONE: Self =
        Self { polls: 0, last: Ticks(0), spins: 0, owed_ticks: 0, owed_polls: 0, since: Ticks(0) };

    /// Whether a slice is open for it.
    fn is_spinning(&self) -> bool {
        self.spins >= SEPARATE_POLLS
    }

    /// Opens a slice that will have the owed time by the end of the last poll.
    fn open_slice(&mut self) {
        let start = Ticks(self.last.0.saturating_sub(std::mem::take(&mut self.owed_ticks)));
        let polls = std::mem::take(&mut self.owed_polls);
        enter_at(Subject::Mpi, Some(start), POLLING_NAME.as_bytes(), polls);
    }

    /// Gives all polls up to the last their slices.
    fn settle(&mut self) {
        if !self.is_spinning() && self.owed_polls == 0 {
            return;
        } else if !self.is_spinning() {
            self.open_slice();
        }
        leave_with(Subject::Mpi, Some(self.last), Message::default);
        self.spins = 0;
    }

    /// Takes the beginning of a poll that gets no slice of its own.
    fn go_on(&mut self, now: Ticks) {
        let gap = now.0.abs_diff(self.last.0);
        if gap > SPIN_GAP_TICKS {
            if self.is_spinning() || now.0.abs_diff(self.since.0) > STRETCH_TICKS {
                self.settle();
            }
            self.spins = 0;
        } else if !self.is_spinning() {
            self.spins += 1;
            match self.is_spinning() {
                true => self.open_slice(),
                false => self.owed_ticks += gap,
            }
        }
        if self.owed_polls == 0 {
            self.since = now;
        }
    }
}

/// A call that is recorded.
#[derive(Clone, Copy)]
pub(super) struct Call {
    /// When it began, if it has no slice of its own.
    shared_since: Option<Ticks>,
}

fn now() -> Option<Ticks> {
    Some(recording()?.ticks())
}

impl Call {
    /// `frame` is an address in the wrapper's stack frame.
    pub fn begin(name: &str, is_poll: bool, frame: usize) -> Option<Self> {
        let mut polling = LOOP.get();
        // Read first, so that little of the runtime's own time is taken for the program's work.
        let now = if polling.polls > 0 { now() } else { None };
        if frame < OPEN_AT.get() || !is_wanted(Subject::Mpi) {
            return None;
        }
        OPEN_AT.set(frame);
        if now.is_some_and(|now| !is_poll || now.0.abs_diff(polling.last.0) > LOOP_GAP_TICKS) {
            polling.settle();
            polling = Loop::NONE;
        }
        let shared_since = now.filter(|_| polling.polls >= SEPARATE_POLLS);
        match shared_since {
            Some(now) => polling.go_on(now),
            None => enter(Subject::Mpi, name.as_bytes(), 0),
        }
        LOOP.set(polling);
        Some(Self { shared_since })
    }

    /// `in_vain` is for a poll that found nothing.
    pub fn end(self, in_vain: bool, message: impl FnOnce() -> Message) {
        let mut polling = LOOP.get();
        if self.shared_since.is_none() {
            leave_with(Subject::Mpi, None, message);
        }
        if in_vain || self.shared_since.is_some() {
            polling.polls = polling.polls.saturating_add(1);
            polling.last = now().unwrap_or_default();
        }
        if let Some(start) = self.shared_since.filter(|_| !polling.is_spinning()) {
            polling.owed_ticks += polling.last.0.saturating_sub(start.0);
            polling.owed_polls += 1;
        }
        if !in_vain {
            polling.settle();
            polling = Loop::NONE;
        }
        LOOP.set(polling);
        OPEN_AT.set(0);
    }
}
