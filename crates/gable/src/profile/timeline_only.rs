//! The one run of a program that gave no kernel: keeping it, and saying what would give verdicts.

use std::path::PathBuf;

use gable_collect::profile::{Job, ProfileError, TimelineOnly, resume};
use gable_model::{Device, Warning, WarningCode};

use super::device::DeviceChoice;
use super::rank::Rank;
use crate::error::Result;
use crate::progress::Progress;

/// Whether the run is kept. It is an error that a GPU which was named had no work.
pub(super) fn is_kept(run: &TimelineOnly, device: DeviceChoice) -> bool {
    run.outcome.early_end().is_some() || device == DeviceChoice::Automatic
}

/// Saves the run, and gives the directory that opens as it. `device` is the one that was expected.
pub(super) fn keep(
    run: TimelineOnly,
    job: &Job<'_>,
    device: Option<&Device>,
    rank: Option<&Rank>,
    progress: &Progress,
) -> Result<PathBuf> {
    let outcome = run.outcome;
    let advice = match run.cause {
        ProfileError::NoKernel(_) if job.attachment.is_none() => {
            ", and `gable profile --device cpu --overwrite` gives verdicts on the CPU"
        }
        _ => "",
    };
    let cause = run.to_string();
    let message = format!("{cause}; `gable report` shows its timeline{advice}");
    let why = Warning::of(WarningCode::TimelineOnly, message);
    // A rank has its note in place of a manifest.
    let directory = run.keep(job, device.filter(|_| rank.is_none()), &why)?;
    if let Some(rank) = rank {
        rank.give_up(&cause);
        rank.warn([why], progress);
        return Ok(directory);
    }
    progress.warn(&[why]);
    if directory == job.directory {
        resume::note_ending(job, outcome)?;
    }
    Ok(directory)
}
