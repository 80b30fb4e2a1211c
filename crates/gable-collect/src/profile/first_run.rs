//! The run whose times and timeline a profile keeps.

use gable_model::timeline::MpiTime;

use super::backend::{CounterBackend, Finished};
use super::error::{ProfileError, TimelineOnly};
use super::job::{Job, Step};
use super::mpi::mpi_time;
use super::run::Run;
use crate::launch::Outcome;
use crate::session::{RawDirectory, Session};

/// A run that launched kernels.
pub(super) struct FirstRun {
    pub run: Run,
    pub outcome: Outcome,
    pub mpi: Option<MpiTime>,
    pub timeline: RawDirectory,
}

/// Gives `run` a session in the profile's directory, and refuses a run without kernels.
pub(super) fn record(
    backend: &mut dyn CounterBackend,
    job: &Job<'_>,
    run: impl FnOnce(&mut dyn CounterBackend, &Session) -> Result<Finished, ProfileError>,
) -> Result<FirstRun, ProfileError> {
    let directory =
        RawDirectory::inside(job.directory).map_err(ProfileError::writing(job.directory))?;
    let session = Session::new(directory, backend.hooks())?;
    let Finished { run, outcome, failed_output } = run(backend, &session)?;
    failed_output.inspect(|output| (job.progress)(Step::FailedOutput(output)));
    if run.launches.is_empty() {
        let cause = match (run.refusals.first(), outcome.early_end()) {
            (Some(refusal), _) => ProfileError::NothingRecorded(refusal.clone()),
            (_, Some(_)) => ProfileError::ProgramFailed(outcome),
            (None, None) => match run.warnings.first() {
                Some(loss) => ProfileError::NothingRecorded(loss.message.clone()),
                None => ProfileError::NoKernel(backend.why_no_kernel()),
            },
        };
        return Err(match job.request.multiplexing {
            Some(_) => TimelineOnly::attach(cause, outcome, session.finish()),
            None => cause,
        });
    }
    let mpi = job.request.is_rank.then(|| mpi_time(session.recording())).flatten();
    Ok(FirstRun { run, outcome, mpi, timeline: session.finish() })
}
