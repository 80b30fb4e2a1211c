//! ROCTx, as `roctx.h` declares it. Every string that these functions take is null or a C string.

use std::ffi::{c_char, c_int, c_void};

use crate::host::{c_text, guard};
use crate::pause;
use crate::recorder::thread_id;

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxMarkA(message: *const c_char) {
    // SAFETY: the header asks for a string.
    guard((), || super::mark(unsafe { c_text(message) }));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxRangePushA(message: *const c_char) -> c_int {
    // SAFETY: the header asks for a string.
    guard(-1, || super::push(unsafe { c_text(message) }))
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangePop() -> c_int {
    guard(-1, super::pop)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxRangeStartA(message: *const c_char) -> u64 {
    // SAFETY: the header asks for a string.
    guard(0, || super::start(unsafe { c_text(message) }))
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangeStop(id: u64) {
    guard((), || super::stop(id));
}

#[unsafe(no_mangle)]
extern "C" fn roctxProfilerPause(_thread: u64) -> c_int {
    guard((), || pause::pause("roctxProfilerPause"));
    0
}

#[unsafe(no_mangle)]
extern "C" fn roctxProfilerResume(_thread: u64) -> c_int {
    guard((), || pause::resume("roctxProfilerResume"));
    0
}

#[unsafe(no_mangle)]
extern "C" fn roctxGetThreadId(thread: Option<&mut u64>) -> c_int {
    let Some(thread) = thread else { return -1 };
    guard((), || *thread = thread_id().into());
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn roctxNameOsThread(name: *const c_char) -> c_int {
    // SAFETY: the header asks for a string.
    guard((), || super::name_thread(thread_id(), unsafe { c_text(name) }));
    0
}

// HSA and HIP objects exist only on AMD GPUs, where ROCm's own ROCTx serves. These three are here
// so that a program that calls them links.

#[unsafe(no_mangle)]
extern "C" fn roctxNameHsaAgent(_name: *const c_char, _agent: *const c_void) -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn roctxNameHipDevice(_name: *const c_char, _device: c_int) -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn roctxNameHipStream(_name: *const c_char, _stream: *const c_void) -> c_int {
    0
}

// The older library has these too, and ROCm's tracer gives up on one that lacks the last.

#[unsafe(no_mangle)]
extern "C" fn roctx_version_major() -> u32 {
    4
}

#[unsafe(no_mangle)]
extern "C" fn roctx_version_minor() -> u32 {
    1
}

#[unsafe(no_mangle)]
extern "C" fn roctxRegisterTracerCallback(_callback: *const c_void) {}
