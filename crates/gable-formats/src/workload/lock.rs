//! Locking what the threads of a reader share.

use std::sync::{Mutex, MutexGuard};

pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no reader panics")
}
