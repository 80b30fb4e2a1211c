//! Why a GPU could not be measured.

/// Why a GPU could not be measured.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct GpuError(pub(super) String);
