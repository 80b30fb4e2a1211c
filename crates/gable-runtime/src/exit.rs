//! `_exit` runs no exit handlers, and Python's forked workers end with it. When the runtime is
//! preloaded, this one takes its place and lets the trace finish first.

use std::ffi::{c_int, c_long};

use crate::host::syscall;

const SYS_EXIT_GROUP: c_long = if cfg!(target_arch = "x86_64") { 231 } else { 94 };

#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    #[cfg(target_arch = "x86_64")]
    crate::probes::end_process();
    crate::cupti::tracer::finish();
    crate::counting::finish();
    loop {
        // SAFETY: this is all that the C library's `_exit` does.
        unsafe { syscall(SYS_EXIT_GROUP, c_long::from(status)) };
    }
}
