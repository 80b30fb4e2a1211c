//! Opening the counter table of a profile, even if the files that describe it are lost.

use std::path::PathBuf;

use gable_model::{Warning, WarningCode, WarningKind, Workload};

use crate::workload::{self, Error, OpenOptions};

/// The table of one rank. It is not kept open, because a job has more ranks than a process has files.
pub struct CounterTable {
    pub path: PathBuf,
    pub options: OpenOptions,
    /// Whether its device is known.
    pub is_described: bool,
}

impl CounterTable {
    pub fn open(&self) -> Result<Workload, Error> {
        match self.is_described {
            true => workload::open_one(&self.path, &self.options),
            false => workload::open_undescribed(&self.path, &self.options),
        }
    }

    /// Opens it with its description or, failing that, without.
    pub fn open_somehow(&mut self) -> Result<Workload, Error> {
        let refusal = match self.open() {
            Err(error) if !error.is_fatal() => error,
            other => return other,
        };
        self.is_described = false;
        let Ok(mut workload) = self.open() else { return Err(refusal) };
        let message = format!("the device is unknown, so there are no metrics: {refusal}");
        workload.warnings.push(Warning::of(WarningCode::DamagedDescription, message));
        Ok(workload)
    }
}

/// Whether a workload's warning matters to someone who reads only its timeline.
pub fn concerns_times(warning: &Warning) -> bool {
    !matches!(warning.kind, WarningKind::MissingData | WarningKind::ImplausibleValue)
}
