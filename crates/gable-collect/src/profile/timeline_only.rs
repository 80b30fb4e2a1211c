//! What is kept of a program's one run when that gave no kernel to profile.

use std::io;
use std::path::PathBuf;

use gable_formats::counter_table;
use gable_formats::manifest::{Manifest, Pass};
use gable_model::{Device, Warning};

use super::error::{ProfileError, TimelineOnly};
use super::files::is_workload_file;
use super::identity::Identity;
use super::job::Job;
use crate::launch::Outcome;
use crate::output_directory;
use crate::session::RawDirectory;

impl TimelineOnly {
    /// Adds a run's timeline to the error that ends its profile, where that is worth keeping.
    pub(super) fn attach(
        cause: ProfileError,
        outcome: Outcome,
        timeline: RawDirectory,
    ) -> ProfileError {
        let is_empty =
            matches!(cause, ProfileError::NoKernel(_) | ProfileError::NothingRecorded(_));
        match is_empty || outcome.early_end().is_some() {
            true => ProfileError::TimelineOnly(Box::new(Self { outcome, cause, timeline })),
            false => cause,
        }
    }

    /// Removes the timeline, and gives the cause.
    pub fn discard(self) -> ProfileError {
        self.cause
    }

    /// Saves the timeline, and gives the directory that opens as it. With a `device`, that also
    /// gets a manifest, which tells readers `why` there is nothing more.
    pub fn keep(
        self,
        job: &Job<'_>,
        device: Option<&Device>,
        why: &Warning,
    ) -> Result<PathBuf, ProfileError> {
        let directory = job.directory;
        // After a success, the earlier profile would be taken for this one.
        if self.outcome.early_end().is_some() && directory.join(counter_table::FILE_NAME).exists() {
            return Ok(self.timeline.keep_in_place());
        }
        output_directory::prepare(directory, true, is_workload_file)?;
        self.timeline.keep_as_timeline(directory).map_err(ProfileError::writing(directory))?;
        if let Some(device) = device {
            let seconds = self.outcome.elapsed.as_secs_f64();
            let manifest = Manifest {
                passes: vec![Pass { counters: Vec::new(), seconds }],
                has_timeline: true,
                warnings: vec![why.clone()],
                ..Identity::new(job.program, job.request).manifest(device, Vec::new())
            };
            let written = manifest.write(directory).map_err(io::Error::other);
            written.map_err(ProfileError::writing(directory))?;
        }
        Ok(directory.into())
    }
}
