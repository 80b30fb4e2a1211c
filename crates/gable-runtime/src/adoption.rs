//! For a Python that loads the runtime by itself, after PyTorch or CUDA may have started.

use std::ffi::{CStr, c_char};

use crate::host::guard;
use crate::recorder::recording;
use crate::{cupti, torch};

/// Follows PyTorch, if `extension` is the path of its module `_C`, and CUDA. It may be called again.
///
/// # Safety
/// `extension` is a C string, and the caller holds the GIL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gable_adopt(extension: *const c_char, has_cuda: bool) {
    guard((), || {
        if recording().is_some() {
            // SAFETY: the caller's promise.
            torch::adopt(unsafe { CStr::from_ptr(extension) });
        }
    });
    if has_cuda {
        cupti::session::InitializeInjection();
        guard((), cupti::tracer::describe_machine);
    }
}
