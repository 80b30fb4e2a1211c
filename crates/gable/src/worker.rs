//! Child processes that run gable's own code: the compiler of AMD's benchmarks, which may crash, and
//! the kernel of the self-test. Each is this executable, started again with other arguments.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::ensure;

use crate::error::Result;

static IS_ALLOWED: AtomicBool = AtomicBool::new(false);

/// Lets the library start this executable again as a worker, which it otherwise never does.
///
/// Call it first in `main`. In a worker it does the work and gives its result, with which `main`
/// must end. In any other process it gives `None`. Without it, a profile on an AMD GPU has the roofs
/// of the data sheet, and says so in a warning.
///
/// ```
/// fn main() -> gable::Result<()> {
///     if let Some(done) = gable::run_if_worker() {
///         return done;
///     }
///     // The rest of the program.
///     Ok(())
/// }
/// ```
pub fn run_if_worker() -> Option<Result<()>> {
    IS_ALLOWED.store(true, Ordering::Relaxed);
    let words = Vec::from_iter(std::env::args_os());
    gable_collect::ceilings::run_job(&words).map(|done| Ok(done?))
}

/// Refuses `work` unless this executable knows how to be a worker.
pub(crate) fn require(work: &str) -> Result<()> {
    ensure!(
        IS_ALLOWED.load(Ordering::Relaxed),
        "{work} takes a worker process; call gable::run_if_worker() first in main to allow one"
    );
    Ok(())
}
