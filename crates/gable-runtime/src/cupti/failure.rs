//! Telling the launcher of a profile what CUPTI refused.

use gable_cupti::Error;
use gable_wire::records::CuptiFailure;

use crate::recorder::with_stream;

/// Passes a failure on to the launcher.
pub(super) fn report<T>(result: Result<T, Error>) -> Option<T> {
    let write = |error: &Error| {
        with_stream(|stream| {
            let message = stream.intern(error.message.as_bytes());
            stream.write(&CuptiFailure { code: error.code, message });
        });
    };
    result.inspect_err(write).ok()
}
