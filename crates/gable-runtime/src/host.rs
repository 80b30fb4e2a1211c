//! Being a guest in someone else's process.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_long};
use std::panic::{AssertUnwindSafe, catch_unwind};

unsafe extern "C" {
    pub(crate) safe fn atexit(handler: extern "C" fn()) -> c_int;
    pub(crate) fn syscall(number: c_long, ...) -> c_long;
    safe fn __errno_location() -> *mut c_int;
    safe fn sigfillset(set: &mut SignalSet) -> c_int;
    safe fn pthread_sigmask(how: c_int, set: &SignalSet, old: &mut SignalSet) -> c_int;
}

thread_local! {
    /// Kept, because a call into another library is a large share of the cost of a marker.
    static ERRNO: Cell<*mut c_int> = const { Cell::new(std::ptr::null_mut()) };
}

type SignalSet = [u64; 16];
const SIG_SETMASK: c_int = 2;

/// Runs the body of a function that the host calls. The host's `errno` is kept, and a panic gives
/// `fallback` instead of unwinding into frames that are not ours.
#[inline(always)]
pub fn guard<T>(fallback: T, body: impl FnOnce() -> T) -> T {
    if ERRNO.get().is_null() {
        ERRNO.set(__errno_location());
    }
    let errno = ERRNO.get();
    // SAFETY: the C library gives each thread an `errno` that lives as long as the thread.
    let saved = unsafe { errno.read() };
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or(fallback);
    // SAFETY: as above.
    unsafe { errno.write(saved) };
    result
}

/// Runs `spawn` so that a thread it starts takes none of the signals that the host expects.
pub fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    let mut all = SignalSet::default();
    let mut before = SignalSet::default();
    sigfillset(&mut all);
    pthread_sigmask(SIG_SETMASK, &all, &mut before);
    let result = spawn();
    pthread_sigmask(SIG_SETMASK, &before, &mut all);
    result
}

/// The bytes of a C string; none for a null pointer.
///
/// # Safety
/// `text` is null, or a string that stays unchanged while the result is used.
#[inline]
pub unsafe fn c_text<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// Starts a thread of gable's own, which takes none of the program's signals.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<std::thread::JoinHandle<()>> {
    with_signals_blocked(|| std::thread::Builder::new().name("gable".into()).spawn(work))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guard_contains_a_panic_and_keeps_errno() {
        let errno = || std::io::Error::last_os_error().kind();
        std::fs::read("/").unwrap_err();
        let result = guard(7, || std::fs::read("/no/such/file").unwrap().len());
        assert_eq!((result, errno()), (7, std::io::ErrorKind::IsADirectory));
    }
}
