//! For a process that gets the runtime after PyTorch or CUDA may have started: a Python that loads
//! it by itself, or a process that gable makes load it.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Once;

use gable_cupti::Cupti;
use gable_cupti::driver::Driver;
use gable_wire::Recording;
use gable_wire::standby::{self, CUPTI_SETTING, INJECTED_RUNTIME, READY_FILE};

use crate::host::{atexit, guard, spawn};
use crate::recorder::{self, fork_generation, recording};
use crate::{cupti, loader, torch};

/// Follows PyTorch, if `extension` is the path of its module `_C`, and CUDA. It may be called again.
///
/// # Safety
/// `extension` is a C string, and the caller holds the GIL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gable_adopt(extension: *const c_char, has_cuda: bool) {
    static WATCHING: Once = Once::new();
    guard((), || {
        let Some(recording) = recording() else { return };
        // SAFETY: the caller's promise.
        torch::adopt(unsafe { CStr::from_ptr(extension) });
        if has_cuda {
            adopt_cuda(recording);
        }
        WATCHING.call_once(|| drop(spawn(|| watch_leases(recording, || ()))));
    });
}

fn adopt_cuda(recording: &Recording) {
    // The session tells of a failure.
    let _ = Cupti::of_process_or(recording.setting(CUPTI_SETTING).map(Path::new));
    cupti::session::InitializeInjection();
    cupti::tracer::describe_machine();
}

/// Such a recording has no launcher to suspend it when the gable that is attached gets killed.
fn watch_leases(recording: &Recording, mut while_attached: impl FnMut()) {
    loop {
        std::thread::sleep(standby::follow(recording));
        if !recording.is_suspended() {
            while_attached();
        }
    }
}

/// Gives whether gable has injected the runtime. The thread that loads it was taken from the midst
/// of the program's code, so it leaves the rest to another.
pub(crate) fn start_if_injected() -> bool {
    let Some(own) = loader::own_object() else { return false };
    let path = Path::new(OsStr::from_bytes(own.path.to_bytes()));
    let directory = path.parent().filter(|_| path.ends_with(INJECTED_RUNTIME)).map(Path::to_owned);
    directory
        .map(|directory| spawn(move || guard(None, || join(&directory)).unwrap_or(())))
        .is_some()
}

fn join(directory: &Path) -> Option<()> {
    recorder::adopt(Recording::join(directory).ok()?);
    let recording = recording()?;
    atexit(remove_recording);
    let mut has_cuda = false;
    let mut has_torch = false;
    let mut adopt_what_is_loaded = || {
        if !has_cuda && Driver::is_started() {
            has_cuda = true;
            adopt_cuda(recording);
        }
        has_torch = has_torch || torch::adopt_from_outside();
    };
    adopt_what_is_loaded();
    std::fs::File::create(directory.join(READY_FILE)).ok()?;
    watch_leases(recording, adopt_what_is_loaded);
    Some(())
}

/// A gable that is still attached needs it, and removes it.
extern "C" fn remove_recording() {
    guard((), || {
        let unwanted = recording().filter(|it| fork_generation() == 0 && !standby::is_needed(it));
        unwanted.inspect(|recording| drop(Recording::remove(recording.directory())));
    });
}
