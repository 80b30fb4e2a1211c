//! How the library, which prints nothing, tells its caller what it is doing.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use gable_collect::instrument::Plan;
use gable_model::{Warning, WarningKind};

use crate::job;

/// Work that ends sooner is not told of.
const QUIET: Duration = Duration::from_millis(400);
const REFRESH: Duration = Duration::from_millis(100);

/// One piece of news.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Update<'a> {
    /// A line such as `pass 2 of 5: 14 counters`. In a job only the first rank gives these.
    Status(&'a str),
    /// Something went wrong while recording, and the work goes on.
    Warning(&'a Warning),
    /// A rerun of the program failed, and this is the end of its output.
    FailedOutput(&'a str),
    /// A task is taking long. It comes ten times a second, until [`Update::Finished`].
    Working {
        /// What is being done, such as `Analyzing`.
        task: &'a str,
        /// How much of it is done, from 0 to 1, if that is known.
        fraction: Option<f64>,
    },
    /// That task has ended.
    Finished,
    /// The functions of a program or a library have been chosen for probes.
    Planned {
        /// The program or library.
        file: &'a Path,
        /// Each of its functions, and what came of it.
        plan: &'a Plan<'a>,
    },
    /// A table that [`Output::print`](crate::trace::timemory::Output::print) asked for.
    Table(&'a str),
}

type Callback = dyn Fn(Update<'_>) + Send + Sync;

/// Takes the news of a piece of work, on any thread. The default drops it.
#[derive(Clone, Default)]
pub struct Progress(Option<Arc<Callback>>);

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Progress").finish_non_exhaustive()
    }
}

impl Progress {
    /// Gives each piece of news to `callback`.
    pub fn new(callback: impl Fn(Update<'_>) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(callback)))
    }

    pub(crate) fn send(&self, update: Update<'_>) {
        if let Some(callback) = &self.0 {
            callback(update);
        }
    }

    /// A line from each of a thousand ranks would bury the program's output.
    pub(crate) fn status(&self, line: impl Display) {
        if job::is_first_rank() {
            self.send(Update::Status(&line.to_string()));
        }
    }

    pub(crate) fn warn(&self, warnings: &[Warning]) {
        warnings.iter().for_each(|warning| self.send(Update::Warning(warning)));
    }

    /// Gives a warning that no file keeps.
    pub(crate) fn warn_that(&self, message: impl Into<String>) {
        self.warn(&[Warning::new(WarningKind::MissingData, message)]);
    }

    /// Runs `work`, and tells of it if it turns out to be long.
    pub(crate) fn during<T>(&self, task: &str, work: impl FnOnce() -> T) -> T {
        self.measuring(task, &|| None, work)
    }

    /// The same for work of which `fraction` may tell how far it is.
    pub(crate) fn measuring<T>(
        &self,
        task: &str,
        fraction: &(dyn Fn() -> Option<f64> + Sync),
        work: impl FnOnce() -> T,
    ) -> T {
        if self.0.is_none() {
            return work();
        }
        let (running, ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let is_running_after =
                    |wait| ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
                if !is_running_after(QUIET) {
                    return;
                }
                while is_running_after(REFRESH) {
                    self.send(Update::Working { task, fraction: fraction() });
                }
                self.send(Update::Finished);
            });
            let result = work();
            drop(running);
            result
        })
    }
}
