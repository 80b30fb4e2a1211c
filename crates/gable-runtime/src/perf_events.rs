//! Perf events of the calling thread.

use std::ffi::c_long;
use std::fs::File;
use std::os::fd::FromRawFd;

use crate::host::syscall;

const SYS_PERF_EVENT_OPEN: c_long = if cfg!(target_arch = "x86_64") { 298 } else { 241 };
const PERF_FLAG_FD_CLOEXEC: c_long = 8;
/// An event that has no counter then fails, where it would otherwise count only now and then.
const PINNED: u64 = 1 << 2;
const EXCLUDE_KERNEL: u64 = 1 << 5;
const EXCLUDE_HYPERVISOR: u64 = 1 << 6;

/// The first version of `perf_event_attr`.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    period: u64,
    _formats: [u64; 2],
    flags: u64,
    _rest: [u64; 2],
}

/// One that counts in user mode, and overflows at each `period` if that is not 0.
pub(crate) fn open((kind, config): (u32, u32), period: u64) -> Option<File> {
    let attributes = Attributes {
        kind,
        size: size_of::<Attributes>() as u32,
        config: config.into(),
        period,
        flags: PINNED | EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR,
        ..Attributes::default()
    };
    let this_thread: c_long = 0;
    let any: c_long = -1;
    // SAFETY: the kernel reads the attributes, and gives a new descriptor or an error.
    unsafe {
        let descriptor =
            syscall(SYS_PERF_EVENT_OPEN, &attributes, this_thread, any, any, PERF_FLAG_FD_CLOEXEC);
        (descriptor >= 0).then(|| File::from_raw_fd(descriptor as i32))
    }
}
