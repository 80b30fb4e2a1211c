//! The one driver of passes, for every vendor's GPUs.

use super::backend::CounterBackend;
use super::error::ProfileError;
use super::job::{Collected, Job};
use super::{multiplex, passes};

/// Runs the program and writes the profile. Counters that cannot be had become warnings.
pub(crate) fn collect(
    backend: &mut dyn CounterBackend,
    job: &Job<'_>,
) -> Result<Collected, ProfileError> {
    let collected = match job.request.multiplexing {
        Some(_) => multiplex::run(backend, job),
        None => passes::run(backend, job),
    };
    collected.or_else(|error| match error {
        ProfileError::ProgramFailed(outcome) | ProfileError::FailedEarly(outcome) => {
            Ok(Collected::ProgramFailed(outcome, error.into()))
        }
        ProfileError::NoKernel(_) => Ok(Collected::NoGpuWork(error.into())),
        ProfileError::TimelineOnly(run) => Ok(Collected::TimelineOnly(run)),
        error => Err(error),
    })
}
