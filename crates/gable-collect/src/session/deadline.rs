//! Ends a rerun that has stalled. A program's first run is never ended.

use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::launch::{self, LaunchError, Outcome};
use crate::sampling::descendants;

/// Runs a command to its end, or gives `None` if it had to be killed after `limit`.
pub(super) fn run_within(
    command: &mut Command,
    limit: Duration,
) -> Result<Option<Outcome>, LaunchError> {
    let mut is_killed = false;
    let outcome = launch::run_supervised(command, |pid, elapsed| {
        if elapsed < limit {
            return limit - elapsed;
        }
        is_killed = true;
        // Its children would go on holding the GPU.
        for pid in descendants(pid).into_iter().filter_map(|pid| Pid::from_raw(pid as i32)) {
            let _ = kill_process(pid, Signal::KILL);
        }
        Duration::MAX
    })?;
    Ok((!is_killed).then_some(outcome))
}
