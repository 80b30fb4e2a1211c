//! What joins the parts of a recording.

use serde::{Deserialize, Serialize};

/// One launch of a kernel, the same in a recording's timeline, its counters and its PC samples.
///
/// It holds within the recording of one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LaunchId {
    /// The process that made it.
    pub pid: u32,
    /// Its number among the launches of that process, from 1: [`crate::timeline::Kernel::dispatch`].
    pub dispatch: u64,
}
