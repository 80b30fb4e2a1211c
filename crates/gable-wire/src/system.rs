//! The few system calls that `std` lacks.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;

#[cfg(not(all(target_os = "linux", target_pointer_width = "64", target_endian = "little")))]
compile_error!("gable records on 64-bit little-endian Linux only");

const CLOCK_BOOTTIME: c_int = 7;
const PROT_READ_WRITE: c_int = 3;
const MAP_SHARED: c_int = 1;
const PTHREAD_CANCEL_DISABLE: c_int = 1;
const RLIMIT_FSIZE: c_int = 1;

unsafe extern "C" {
    safe fn clock_gettime(clock: c_int, time: &mut [i64; 2]) -> c_int;
    safe fn getrlimit(resource: c_int, limits: &mut [u64; 2]) -> c_int;
    fn mmap(
        at: *mut c_void,
        size: usize,
        prot: c_int,
        flags: c_int,
        fd: c_int,
        offset: i64,
    ) -> *mut c_void;
    safe fn pthread_setcancelstate(state: c_int, before: &mut c_int) -> c_int;
    fn munmap(at: *mut c_void, size: usize) -> c_int;
}

/// Nanoseconds on `CLOCK_BOOTTIME`, the clock of every timeline.
#[inline]
pub fn now_ns() -> u64 {
    let mut time = [0; 2];
    clock_gettime(CLOCK_BOOTTIME, &mut time);
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

/// Runs code that uses files on one of the program's threads. If the program has cancelled that
/// thread, the C library would otherwise unwind it from inside the recorder.
pub fn without_cancellation<T>(body: impl FnOnce() -> T) -> T {
    let mut before = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut before);
    let result = body();
    pthread_setcancelstate(before, &mut 0);
    result
}

/// Fails if a file may not grow to `size`. Trying it would end the process with `SIGXFSZ`.
pub fn check_size_limit(size: u64) -> io::Result<()> {
    let mut limits = [u64::MAX; 2];
    getrlimit(RLIMIT_FSIZE, &mut limits);
    if size > limits[0] { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
}

/// Writes all of `bytes` at `offset`, or fails without a signal.
pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    check_size_limit(offset + bytes.len() as u64)?;
    file.write_all_at(bytes, offset)
}

/// The start of a file, mapped so that stores reach the file without a system call.
pub struct Mapping {
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: a shared reference gives access to atomics only.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// The first `size` bytes of `file` must have been written, so that a full disk cannot turn a
    /// store into `SIGBUS`.
    pub fn new(file: &File, size: usize) -> io::Result<Self> {
        // SAFETY: a new mapping at an address of the kernel's choice affects no other memory.
        let start = unsafe {
            mmap(std::ptr::null_mut(), size, PROT_READ_WRITE, MAP_SHARED, file.as_raw_fd(), 0)
        };
        match NonNull::new(start.cast()) {
            Some(pointer) if start as isize != -1 => Ok(Self { start: pointer, size }),
            _ => Err(io::Error::last_os_error()),
        }
    }

    #[inline]
    pub fn counter(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8) && offset + 8 <= self.size);
        // SAFETY: in bounds, and aligned because the mapping starts on a page.
        unsafe { self.start.add(offset).cast().as_ref() }
    }

    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the mapping is `size` bytes long and borrowed exclusively. Only streams use
        // this, and a stream has one writer.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.size) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `new`, and nothing borrows from it any more.
        unsafe { munmap(self.start.as_ptr().cast(), self.size) };
    }
}

/// The unit of [`process_birth`], which counts from the same moment as [`now_ns`].
pub const BIRTH_TICK_NS: u64 = 10_000_000;

/// When the kernel started the process `pid`; `None` once it has ended.
pub fn process_birth(pid: u32) -> Option<u64> {
    let status = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name, in brackets, may hold anything. The state follows it, and the start time is 19 on.
    let after_name = status.rsplit(|&byte| byte == b')').next()?;
    let mut fields = std::str::from_utf8(after_name).ok()?.split_ascii_whitespace();
    fields.next().filter(|&state| state != "Z")?;
    fields.nth(18)?.parse().ok()
}
