//! Which machine a recording is made on.

use std::time::SystemTime;

use gable_formats::trace::raw::{EPOCH_SETTING, HOSTNAME_SETTING};
use gable_wire::now_ns;

/// The name of this machine.
pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The settings of a recording that say on which machine's clock it is made.
pub fn machine_settings() -> [(&'static str, String); 2] {
    // The thread may be held up between the two clocks, so the closest of a few tries counts.
    let tries = [(); 4].map(|()| {
        let before_ns = now_ns();
        let date = SystemTime::UNIX_EPOCH.elapsed();
        let after_ns = now_ns();
        (
            after_ns - before_ns,
            (date.unwrap_or_default().as_nanos() as u64).saturating_sub(after_ns),
        )
    });
    let (_, epoch_ns) = tries.into_iter().min().unwrap_or_default();
    [(HOSTNAME_SETTING, hostname()), (EPOCH_SETTING, epoch_ns.to_string())]
}
