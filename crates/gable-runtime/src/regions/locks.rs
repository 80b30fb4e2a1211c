//! The calls of the threads library that take and give up locks, or wait for a signal.
//!
//! They are too many to pass through the runtime unasked, so it exports none of their names.

use std::cell::Cell;
use std::ffi::c_int;

use gable_wire::records::regions::Subject;

use super::imports::{self, Files, Replacement};
use super::loader::Function;
use super::{enter, is_wanted, leave};

const ENOSYS: c_int = 38;

thread_local! {
    /// Set while a call is recorded, since that may itself take a lock.
    static IS_RECORDING: Cell<bool> = const { Cell::new(false) };
}

fn record(write: impl FnOnce()) {
    if !IS_RECORDING.replace(true) {
        write();
        IS_RECORDING.set(false);
    }
}

macro_rules! wrappers {
    ($($subject:ident: $($name:ident($($argument:ident),+))+;)+) => {
        [$((Subject::$subject, &[$({
            static REAL: Function = Function::named(concat!(stringify!($name), "\0"));
            unsafe extern "C-unwind" fn entry($($argument: usize),+) -> c_int {
                type Real = unsafe extern "C-unwind" fn($($argument: usize),+) -> c_int;
                let Some(real) = REAL.address() else { return ENOSYS };
                record(|| enter(Subject::$subject, stringify!($name).as_bytes(), 0));
                // SAFETY: each of its arguments is a word, and is passed on as it came.
                let result = unsafe { std::mem::transmute::<usize, Real>(real)($($argument),+) };
                record(|| leave(Subject::$subject));
                result
            }
            Replacement { name: stringify!($name), real: &REAL, entry: entry as *const () }
        }),+])),+]
    };
}

const WRAPPERS: [(Subject, &[Replacement]); 4] = wrappers! {
    Mutex: pthread_mutex_lock(lock) pthread_mutex_trylock(lock) pthread_mutex_unlock(lock)
        pthread_mutex_timedlock(lock, until) pthread_mutex_clocklock(lock, clock, until);
    ReadWriteLock: pthread_rwlock_rdlock(lock) pthread_rwlock_wrlock(lock)
        pthread_rwlock_tryrdlock(lock) pthread_rwlock_trywrlock(lock) pthread_rwlock_unlock(lock);
    SpinLock: pthread_spin_lock(lock) pthread_spin_trylock(lock) pthread_spin_unlock(lock);
    Condition: pthread_cond_wait(condition, lock) pthread_cond_timedwait(condition, lock, until)
        pthread_cond_clockwait(condition, lock, clock, until) pthread_cond_signal(condition)
        pthread_cond_broadcast(condition) sem_wait(semaphore) sem_timedwait(semaphore, until)
        sem_post(semaphore);
};

/// Wraps those that are wanted, for the files that are loaded and those to come.
pub(super) fn follow() {
    for (_, wrappers) in WRAPPERS.iter().filter(|(subject, _)| is_wanted(*subject)) {
        wrappers.iter().for_each(|wrapper| wrapper.real.choose_default_version());
        imports::redirect(wrappers, Files::AllButAllocator);
        imports::redefine(wrappers);
    }
}
