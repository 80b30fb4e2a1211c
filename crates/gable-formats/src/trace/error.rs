//! What can go wrong with a trace file.

use std::path::{Path, PathBuf};

use gable_model::{ScanError, Warning, WarningCode};

use crate::whole_file::WriteError;

pub(super) const WHAT_IS_READ: &str = "gable reads its own recordings, and those of ROCm's tools, PyTorch, JAX, Nsight \
     Systems and Nsight Compute, and Chrome's JSON";

/// Why a trace could not be opened or written.
#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    /// A file could not be read.
    #[error("cannot read {}: {cause}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// Why.
        cause: ScanError,
    },
    /// A file could not be written.
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// Why.
        cause: ScanError,
    },
    /// A file or directory is not a trace.
    #[error("{} {reason}", path.display())]
    NotATrace {
        /// The file or directory.
        path: PathBuf,
        /// What it is instead, and what to do, as the rest of a sentence.
        reason: String,
    },
    /// An output file is there already.
    #[error("{} exists; pass --overwrite to replace it, or choose another name", .0.display())]
    Exists(PathBuf),
}

impl From<WriteError> for TraceError {
    fn from(WriteError { path, cause }: WriteError) -> Self {
        Self::Write { path, cause: cause.into() }
    }
}

impl TraceError {
    pub(crate) fn read(path: &Path, cause: impl Into<ScanError>) -> Self {
        Self::Read { path: path.to_owned(), cause: cause.into() }
    }

    pub(super) fn write(path: &Path, cause: impl Into<ScanError>) -> Self {
        Self::Write { path: path.to_owned(), cause: cause.into() }
    }

    pub(super) fn not_a_trace(path: &Path, reason: impl Into<String>) -> Self {
        Self::NotATrace { path: path.to_owned(), reason: reason.into() }
    }

    pub(super) fn unknown_format(path: &Path) -> Self {
        Self::not_a_trace(path, format!("is not a trace; {WHAT_IS_READ}"))
    }
}

/// The warning for a file that could be read only in part.
pub(super) fn cut_short(path: &Path, cause: impl std::fmt::Display) -> Warning {
    let message = format!(
        "{} is cut short or damaged ({cause}); only the records before that point were read",
        path.display()
    );
    Warning::of(WarningCode::CutFile, message)
}

/// Counts the records of a file that had to be left out, and keeps the first reason.
#[derive(Default)]
pub(super) struct LeftOut {
    count: u64,
    first: String,
}

impl LeftOut {
    pub fn add(&mut self, reason: impl FnOnce() -> String) {
        if self.count == 0 {
            self.first = reason();
        }
        self.count += 1;
    }

    pub fn warning(&self, path: &Path) -> Option<Warning> {
        let path = path.display();
        let first = &self.first;
        let message = match self.count {
            0 => return None,
            1 => format!("{path}: 1 record was left out ({first})"),
            count => format!("{path}: {count} records were left out (the first: {first})"),
        };
        Some(Warning::of(WarningCode::SkippedRecords, message))
    }
}

/// Passes on times that can be those of an event. rocprofv3 leaves a time 0 when it lost it.
pub(super) fn checked_times(start_ns: u64, end_ns: u64) -> Result<(u64, u64), String> {
    if end_ns < start_ns {
        Err(format!("it ends at {end_ns}, before its start at {start_ns}"))
    } else if end_ns > i64::MAX as u64 {
        Err(format!("{end_ns} is not a time"))
    } else if start_ns == 0 && end_ns > LONGEST_FROM_ZERO_NS {
        Err("its start time was lost".to_owned())
    } else {
        Ok((start_ns, end_ns))
    }
}

/// A trace may count time from its first event, but clocks that count from boot are past this.
const LONGEST_FROM_ZERO_NS: u64 = 60_000_000_000;
