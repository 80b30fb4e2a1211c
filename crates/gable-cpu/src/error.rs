//! Why there is no profile.

use gable_collect::launch::Outcome;
use gable_collect::output_directory::OutputError;
use gable_collect::profile::NoMatch;
use gable_collect::session::SessionError;
use gable_formats::manifest::ManifestError;
use gable_model::ScanError;

/// Why there is no profile.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs)]
pub enum CpuError {
    #[error(
        "counting is not available on this processor, only on x86-64; `gable sample` shows where the time goes"
    )]
    OtherProcessor,
    #[error(
        "counting is not available on this processor, which hides its caches or is too old; in a virtual \
         machine, pass the host's processor through, or use `gable sample`"
    )]
    Undescribed,
    #[error("the program {}, so nothing was profiled", .0.failure().unwrap_or_else(|| "was interrupted".into()))]
    ProgramFailed(Outcome),
    #[error(
        "the program {0} before any kernel could be found; give it more work, or mark its kernels with ROCTx or NVTX ranges"
    )]
    NoKernel(String),
    #[error("the program has no OpenMP regions; leave out --cpu-kernels")]
    NoOpenMp,
    #[error(transparent)]
    NoMatch(#[from] NoMatch),
    #[error(transparent)]
    Session(#[from] SessionError),
    #[error(transparent)]
    Output(#[from] OutputError),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error("{0}")]
    Unreadable(ScanError),
    #[error("cannot keep the recording in {}: {}; set TMPDIR to a directory with room", std::env::temp_dir().display(), .0)]
    Scratch(#[from] std::io::Error),
}
