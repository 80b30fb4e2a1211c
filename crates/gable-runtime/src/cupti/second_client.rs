//! Noticing a profiler that asks for CUPTI after gable has it.
//!
//! CUPTI refuses it, and torch.profiler then goes on without GPU events. When the runtime is
//! preloaded these functions take the place of CUPTI's, so that the user can be told why. They
//! always pass the call on.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use gable_cupti::layout::CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;

use crate::host::guard;
use crate::loader::{self, Object};
use crate::recorder::notice;

const CUPTI_ERROR_NOT_INITIALIZED: u32 = 15;

type Pointer = *mut c_void;

#[unsafe(no_mangle)]
unsafe extern "C" fn cuptiSubscribe(subscriber: Pointer, callback: Pointer, data: Pointer) -> u32 {
    // SAFETY: the arguments are the caller's, for this very function.
    unsafe { pass_on(c"cuptiSubscribe", [subscriber, callback, data, null_mut()]) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuptiSubscribe_v2(
    subscriber: Pointer,
    callback: Pointer,
    data: Pointer,
    options: Pointer,
) -> u32 {
    // SAFETY: the arguments are the caller's, for this very function.
    unsafe { pass_on(c"cuptiSubscribe_v2", [subscriber, callback, data, options]) }
}

/// # Safety
/// The function takes these arguments, or the first three of them.
unsafe fn pass_on(name: &CStr, [a, b, c, d]: [Pointer; 4]) -> u32 {
    guard(CUPTI_ERROR_NOT_INITIALIZED, || {
        let Some(function) = cuptis_own(name) else { return CUPTI_ERROR_NOT_INITIALIZED };
        // SAFETY: the caller's promise. A fourth argument travels in a register that is ignored.
        let result = unsafe {
            std::mem::transmute::<usize, extern "C" fn(Pointer, Pointer, Pointer, Pointer) -> u32>(
                function,
            )(a, b, c, d)
        };
        if result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED && super::tracer::is_active() {
            notice(
                "another profiler in the process, such as torch.profiler, asked for CUPTI, which \
                 serves one client; gable kept it, so that profiler's results lack GPU work",
            );
        }
        result
    })
}

/// Python loads its extensions privately, so the loader's own search may not find their CUPTI. Of
/// two, the caller's is the later, since gable loads one only where there is none.
fn cuptis_own(name: &CStr) -> Option<usize> {
    let is_cupti = |library: &&Object| {
        let file = library.path.to_bytes().rsplit(|&byte| byte == b'/').next();
        file.is_some_and(|file| file.starts_with(b"libcupti"))
    };
    let private =
        || loader::objects().iter().rev().filter(is_cupti).find_map(|it| it.function(name));
    loader::next(name).or_else(private)
}
