//! The runtime inside a CUDA program. The driver loads it because `CUDA_INJECTION64_PATH` names it.

mod choice;
mod counters;
mod profile;
mod rotation;
mod second_client;
mod timeline;
pub(crate) mod trace;

use std::ffi::c_int;
use std::sync::Once;

use gable_cupti::Error;
use gable_wire::records::CuptiFailure;
use gable_wire::records::timeline::TRACE_SETTING;

use crate::host::guard;
use crate::recorder::{recording, with_stream};

/// Called by the driver from within `cuInit`. It gives 1, so that the program runs whatever happens.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> c_int {
    static ONCE: Once = Once::new();
    guard((), || ONCE.call_once(start));
    1
}

fn start() {
    let Some(recording) = recording() else { return };
    if let Some(order) = crate::scope::order() {
        report(profile::start(order));
    } else if recording.setting(TRACE_SETTING).is_some() {
        trace::start(recording);
    }
}

/// Passes a failure on to the launcher.
fn report<T>(result: Result<T, Error>) -> Option<T> {
    let write = |error: &Error| {
        with_stream(|stream| {
            let message = stream.intern(error.message.as_bytes());
            stream.write(&CuptiFailure { code: error.code, message });
        });
    };
    result.inspect_err(write).ok()
}
