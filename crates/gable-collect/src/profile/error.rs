//! Why there is no profile.

use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};

use super::request::Unsupported;
use super::selection::NoMatch;
use crate::launch::Outcome;
use crate::output_directory::OutputError;
use crate::session::{RawDirectory, SessionError};

/// An error of any type. Its message names the cause and the fix.
pub type Cause = Box<dyn Error + Send + Sync>;

/// A run without kernels. Its timeline is removed when this is dropped.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct TimelineOnly {
    /// How it ended.
    pub outcome: Outcome,
    /// Why it has none.
    pub cause: ProfileError,
    pub(super) timeline: RawDirectory,
}

/// Why there is no profile.
#[derive(Debug, thiserror::Error)]
pub enum ProfileError {
    /// The program succeeded and ran nothing on a GPU. The text says why that may be.
    #[error("{0}")]
    NoKernel(&'static str),
    /// The program failed before its first kernel.
    #[error("the program {} before a kernel was recorded", .0.early_end().unwrap_or_default())]
    ProgramFailed(Outcome),
    /// The program ended early, before any launch was chosen.
    #[error(
        "the program {} before a launch was selected",
        .0.early_end().unwrap_or_default()
    )]
    FailedEarly(Outcome),
    /// One of those, in the program's one run.
    #[error(transparent)]
    TimelineOnly(Box<TimelineOnly>),
    /// The vendor's tool could not follow the program.
    #[error("no kernel was recorded: {0}")]
    NothingRecorded(String),
    /// What a run recorded cannot be read.
    #[error("cannot read what {0} recorded: {1}")]
    Unreadable(&'static str, Cause),
    /// A rerun was ended, and the text says why.
    #[error(transparent)]
    Stalled(Cause),
    /// The program chose a device that gable cannot describe.
    #[error("the program used a GPU that gable cannot see; give both one CUDA_VISIBLE_DEVICES")]
    HiddenDevice,
    /// The directory's profile is not the one that is asked for.
    #[error(
        "cannot resume {}: {}; give the flags and command that began it, or pass --overwrite \
         instead to begin again",
        .0.display(), .1
    )]
    CannotResume(PathBuf, String),
    /// One run is asked for, and the directory has some of the passes of several.
    #[error(
        "cannot resume {} in one run: it holds an unfinished profile of passes; add --rerun to go \
         on with them, or pass --overwrite instead to begin again",
        .0.display()
    )]
    UnfinishedPasses(PathBuf),
    /// The selection leaves no launch.
    #[error(transparent)]
    NoMatch(#[from] NoMatch),
    /// The request asks for what the backend cannot do.
    #[error(transparent)]
    Unsupported(#[from] Unsupported),
    /// The program was not run.
    #[error(transparent)]
    Session(#[from] SessionError),
    /// The profile has no place to go.
    #[error(transparent)]
    Output(#[from] OutputError),
    /// The backend's machine lacks something, or the caller has no counters for it.
    #[error(transparent)]
    Backend(Cause),
}

impl ProfileError {
    pub(crate) fn backend(cause: impl Into<Cause>) -> Self {
        Self::Backend(cause.into())
    }

    /// Makes the error for a failure to write into `directory`.
    pub(crate) fn writing(directory: &Path) -> impl Fn(io::Error) -> Self {
        |error| OutputError::Unwritable(directory.into(), error).into()
    }
}
