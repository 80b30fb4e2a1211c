//! What the runtime does as it is loaded.

use std::os::unix::ffi::OsStrExt;

use gable_wire::records::regions::{LOAD_IN_KOKKOS_SETTING, Subject};

use super::{barriers, enter, is_wanted, kokkos_variables, leave, locks};
use crate::host::{atexit, guard};
use crate::recorder::recording;
use crate::{causal, counting, loader};

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    guard((), || {
        loader::note_startup();
        if crate::adoption::start_if_injected() {
            return;
        }
        #[cfg(target_arch = "x86_64")]
        crate::patching::prepare();
        let Some(recording) = recording().filter(|_| loader::is_first_copy()) else { return };
        counting::start();
        #[cfg(target_arch = "x86_64")]
        crate::patching::start();
        counting::forget();
        causal::start(recording);
        locks::follow();
        barriers::follow_targets();
        kokkos_variables::mend(recording.setting(LOAD_IN_KOKKOS_SETTING).is_some());
        if is_wanted(Subject::Program) {
            let program = std::env::args_os().next().unwrap_or_default();
            let name = program.as_bytes().rsplit(|&byte| byte == b'/').next();
            enter(Subject::Program, name.unwrap_or_default(), 0);
            atexit(on_exit);
        }
        #[cfg(target_arch = "x86_64")]
        atexit(crate::probes::end_process);
    });
}

extern "C" fn on_exit() {
    leave(Subject::Program);
}
