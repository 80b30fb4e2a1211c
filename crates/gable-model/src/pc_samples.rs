//! Where a GPU's waves were when they were sampled.

use std::sync::Arc;

/// The samples that fell on one instruction of one kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InstructionSamples {
    /// The kernel; `None` if the recording does not have the samples' dispatch.
    pub kernel: Option<Arc<str>>,
    /// The code object that holds the instruction.
    pub code_object: u64,
    /// Its place there, in bytes.
    pub offset: u64,
    /// Its disassembly, if that was recorded.
    pub instruction: Option<String>,
    /// Its file and line, if the code has debug information.
    pub source: Option<String>,
    /// How many samples there are.
    pub count: u64,
    /// How many found the wave issuing it. Only stochastic sampling tells.
    pub issued: Option<u64>,
    /// How many found the wave stalled at it.
    pub stalled: Option<u64>,
    /// The hardware's reasons for not issuing, with their counts, the most frequent first.
    pub stall_reasons: Vec<(String, u64)>,
}
