//! The failures of an analysis.

use gable_model::ScanError;

/// Why an analysis failed.
#[derive(Debug, thiserror::Error)]
pub enum AnalysisError {
    /// The recording could not be read.
    #[error("{0}")]
    Scan(ScanError),
    /// A filter or id names something that the recording lacks.
    #[error("{0}")]
    NoMatch(String),
}
