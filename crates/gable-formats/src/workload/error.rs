//! Why a workload cannot be opened.

use std::io;
use std::path::PathBuf;

use crate::delimited;
use crate::manifest::ManifestError;

/// Why a workload cannot be opened. Each message names the file, the cause and the fix.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file or directory cannot be read.
    #[error("cannot read {}: {cause}", path.display())]
    Io {
        /// Which one.
        path: PathBuf,
        /// Why not.
        cause: io::Error,
    },
    /// A table cannot be read.
    #[error(transparent)]
    Table(#[from] delimited::Error),
    /// `gable.json` cannot be read.
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    /// A later gable wrote the timeline.
    #[error("cannot read {}: {cause}", path.display())]
    NewerTimeline {
        /// Its directory.
        path: PathBuf,
        /// Its version, and the fix.
        cause: io::Error,
    },
    /// The path holds no counter recording.
    #[error("{} is not a workload: {advice}", path.display())]
    NotAWorkload {
        /// What the user gave.
        path: PathBuf,
        /// What it lacks, or what to give instead.
        advice: String,
    },
    /// The recording holds no dispatch.
    #[error(
        "{} holds no dispatches: the program failed, launched no kernel, or a filter matched none. \
         Profile it again",
        .0.display()
    )]
    EmptyRun(PathBuf),
    /// A database is a trace, or the export of a profile.
    #[error("{}: {problem}", path.display())]
    NoCounters {
        /// Which one.
        path: PathBuf,
        /// What it is instead, and what to give.
        problem: String,
    },
    /// A file is not what it must be.
    #[error("{}: {problem}", path.display())]
    Invalid {
        /// Which one.
        path: PathBuf,
        /// What is wrong, and the fix.
        problem: String,
    },
    /// A correction of the specifications cannot be applied. This is an error of usage.
    #[error("--specs-correction: {0}")]
    SpecCorrection(String),
    /// The ranks that were asked for are not there. This is an error of usage.
    #[error("--ranks: {0}")]
    Ranks(String),
    /// Values could not be set aside between opening and scanning.
    #[error("cannot use a temporary file: {0}; set TMPDIR to a directory with free space")]
    Temporary(io::Error),
}

impl Error {
    /// Whether it is one of usage.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::SpecCorrection(_) | Self::Ranks(_))
    }

    /// Whether it refuses the whole recording. After any other, the other parts can still be read.
    pub(crate) fn is_fatal(&self) -> bool {
        self.is_usage()
            || matches!(
                self,
                Self::NewerTimeline { .. } | Self::Manifest(ManifestError::TooNew(..))
            )
    }

    pub(super) fn io(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Io { path: path.into(), cause }
    }

    pub(crate) fn invalid(path: impl Into<PathBuf>, problem: impl Into<String>) -> Self {
        Self::Invalid { path: path.into(), problem: problem.into() }
    }
}
