//! Whether a thread is inside MPI, which both regions and counting need to know.

use std::cell::Cell;

thread_local! {
    /// Where on the stack the open call is; 0 for none. An exception may leave it behind.
    pub(crate) static OPEN_AT: Cell<usize> = const { Cell::new(0) };
}

/// Whether this thread is in a call that is recorded.
#[cfg(target_arch = "x86_64")]
pub(crate) fn is_in_mpi() -> bool {
    OPEN_AT.get() != 0
}
