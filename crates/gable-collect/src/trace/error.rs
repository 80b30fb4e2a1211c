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
    #[error("process {pid} belongs to user {owner}; run gable as that user")]
    OtherUser { pid: u32, owner: u32 },
    #[error(
        "the system does not let gable look into process {0}; allow that with `sysctl \
         kernel.yama.ptrace_scope=0` or a container's `--cap-add SYS_PTRACE`, or start the program \
         with `gable trace --paused`"
    )]
    Untraceable(u32),
}
