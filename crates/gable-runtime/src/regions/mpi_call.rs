//! Which of a thread's MPI calls become slices.
//!
//! A call that MPI or another tool makes inside one is left out. A loop that polls can make ten
//! million calls a second, so once it has found nothing for a while the rest of it is one slice.

use std::cell::Cell;

use gable_wire::Ticks;
use gable_wire::records::regions::{POLLING_NAME, Subject};

use super::{enter, is_wanted, leave_with};
use crate::mpi_state::OPEN_AT;
use crate::recorder::recording;

/// How many polls of a loop have slices of their own.
const SEPARATE_POLLS: u32 = 100;
/// A few microseconds. After a longer pause the program has done something else.
const LOOP_GAP_TICKS: u64 = 5000;

thread_local! {
    /// How many polls in a row have found nothing, and when the last one ended.
    static LOOP: Cell<(u32, Ticks)> = const { Cell::new((0, Ticks(0))) };
}

/// A call that is recorded.
#[derive(Clone, Copy)]
pub(super) struct Call {
    /// The polls that came before it in its loop.
    polls: u32,
}

impl Call {
    /// `frame` is an address in the wrapper's stack frame.
    pub fn begin(name: &str, is_poll: bool, frame: usize) -> Option<Self> {
        if frame < OPEN_AT.get() || !is_wanted(Subject::Mpi) {
            return None;
        }
        OPEN_AT.set(frame);
        let (mut polls, last) = LOOP.take();
        if polls > 0 && (!is_poll || recording()?.ticks().0.abs_diff(last.0) > LOOP_GAP_TICKS) {
            if polls > SEPARATE_POLLS {
                leave_with(Subject::Mpi, Some(last), || None);
            }
            polls = 0;
        }
        match polls {
            ..SEPARATE_POLLS => enter(Subject::Mpi, name.as_bytes(), 0),
            SEPARATE_POLLS => enter(Subject::Mpi, POLLING_NAME.as_bytes(), 0),
            _ => {}
        }
        Some(Self { polls })
    }

    /// `in_vain` is for a poll that found nothing.
    pub fn end(self, in_vain: bool, bytes: impl FnOnce() -> Option<u64>) {
        if self.polls < SEPARATE_POLLS || !in_vain {
            leave_with(Subject::Mpi, None, bytes);
        }
        if let Some(recording) = recording().filter(|_| in_vain) {
            LOOP.set((self.polls.saturating_add(1), recording.ticks()));
        }
        OPEN_AT.set(0);
    }
}
