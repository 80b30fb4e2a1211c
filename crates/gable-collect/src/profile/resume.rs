//! `--resume` for a profile of one run, on any device. Such a run is whole, or is made again.

use gable_formats::manifest::{Manifest, ManifestError};
use gable_formats::workload::is_workload;

use super::error::ProfileError;
use super::files::UNFINISHED;
use super::identity::Identity;
use super::job::Job;
use crate::launch::Outcome;

/// The detail of a manifest that says how its one run was cut short.
const EARLY_END_DETAIL: &str = "early_end";

/// Whether the directory already holds all that the job asks for. It is an error if it holds
/// another profile, or passes that one run would throw away.
pub fn is_complete(job: &Job<'_>) -> Result<bool, ProfileError> {
    let directory = job.directory;
    if directory.join(UNFINISHED).exists() {
        return Err(ProfileError::UnfinishedPasses(directory.into()));
    } else if !is_workload(directory) {
        return Ok(false);
    }
    let saved = Identity::new(job.program, job.request).recognise(directory);
    let saved = saved.map_err(|reason| ProfileError::CannotResume(directory.into(), reason))?;
    Ok(saved.details.iter().all(|(name, _)| name != EARLY_END_DETAIL))
}

/// Adds what [`is_complete`] needs to the manifest of a run that ended in this way.
pub fn note_ending(job: &Job<'_>, outcome: Outcome) -> Result<(), ManifestError> {
    let directory = job.directory;
    let Some(mut manifest) = Manifest::read(directory)? else { return Ok(()) };
    let launches = Identity::new(job.program, job.request).launches_detail();
    let early_end = outcome.early_end().map(|end| (EARLY_END_DETAIL.to_owned(), end));
    let mut lacking = Vec::from_iter(launches.into_iter().chain(early_end));
    lacking.retain(|detail| !manifest.details.contains(detail));
    if lacking.is_empty() {
        return Ok(());
    }
    manifest.details.extend(lacking);
    manifest.write(directory)
}
