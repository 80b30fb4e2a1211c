//! Why no trace was recorded.

use std::path::PathBuf;

use gable_formats::trace::TraceError;

use crate::output_directory::OutputError;
use crate::session::SessionError;

/// Why no trace was recorded.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs)]
pub enum RecordError {
    #[error(transparent)]
    Session(#[from] SessionError),
    #[error(transparent)]
    Output(#[from] OutputError),
    #[error(transparent)]
    File(#[from] TraceError),
    #[error("{} has no {flag}; leave it out, or use a newer ROCm", tool.display())]
    Unsupported { tool: PathBuf, flag: String },
    #[error("{} does not work: {reason}; to trace without it, pass --backend builtin", tool.display())]
    BrokenTool { tool: PathBuf, reason: String },
    #[error(
        "rocprofv3 wrote no trace; the program may have crashed, or used neither a GPU nor ROCTx"
    )]
    NoOutput,
}
