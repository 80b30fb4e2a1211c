//! Noticing a profiler that asks for CUPTI after gable has it.
//!
//! CUPTI refuses it, and torch.profiler then goes on without GPU events. When the runtime is
//! preloaded these functions take the place of CUPTI's, so that the user can be told why. They
//! always pass the call on.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;

use gable_cupti::layout::CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;

use crate::host::guard;
use crate::recorder::notice;

const RTLD_NEXT: *mut c_void = -1isize as _;
const RTLD_LAZY_NOLOAD: c_int = 5;
const CUPTI_ERROR_NOT_INITIALIZED: u32 = 15;

type Pointer = *mut c_void;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> Pointer;
    fn dlsym(library: Pointer, name: *const c_char) -> Pointer;
}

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
            std::mem::transmute::<Pointer, extern "C" fn(Pointer, Pointer, Pointer, Pointer) -> u32>(
                function,
            )(a, b, c, d)
        };
        if result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED && super::trace::is_active() {
            notice(
                "another profiler in the process, such as torch.profiler, asked for CUPTI, which \
                 serves one client; gable kept it, so that profiler's results lack GPU work",
            );
        }
        result
    })
}

/// Python loads its extensions privately, so the loader's own search may not find their CUPTI.
fn cuptis_own(name: &CStr) -> Option<Pointer> {
    // SAFETY: each handle is the loader's, and the name is a C string.
    let find =
        |library| Some(unsafe { dlsym(library, name.as_ptr()) }).filter(|found| !found.is_null());
    find(RTLD_NEXT).or_else(|| {
        let maps = std::fs::read("/proc/self/maps").ok()?;
        let lines = maps.split(|&byte| byte == b'\n');
        let paths =
            lines.filter_map(|line| Some(&line[line.iter().position(|&byte| byte == b'/')?..]));
        let is_cupti = |path: &&[u8]| {
            path.rsplit(|&byte| byte == b'/')
                .next()
                .is_some_and(|file| file.starts_with(b"libcupti"))
        };
        paths.filter(is_cupti).find_map(|path| {
            // SAFETY: the path is a C string, and nothing new is loaded.
            let library = unsafe { dlopen(CString::new(path).ok()?.as_ptr(), RTLD_LAZY_NOLOAD) };
            if library.is_null() { None } else { find(library) }
        })
    })
}
