//! What a program says about itself through ROCTx or NVTX.

use crate::{StringId, Ticks, record};

/// The setting, with any value, under which every process begins paused.
pub const START_PAUSED: &str = "start-paused";
/// The setting, with any value, under which only the outermost resume and pause take effect.
pub const COUNT_RESUMES: &str = "count-resumes";
/// The setting that lists, apart by commas, the ranges outside which a process is paused.
pub const SELECTED_RANGES: &str = "selected-ranges";

record! {
    /// An instant.
    Mark = 16 {
        /// When.
        time: Ticks,
        /// Its message.
        name: StringId,
    }

    /// A range begins on its thread's stack.
    Push = 17 {
        /// When.
        time: Ticks,
        /// Its message.
        name: StringId,
        /// How many ranges enclose it, recorded or not. It wraps.
        depth: u16,
    }

    /// The range at `depth` ends. It has no [`Push`] if it began in a pause or before a fork.
    Pop = 18 {
        /// When.
        time: Ticks,
        /// As in its [`Push`].
        depth: u16,
    }

    /// A range begins that any thread may end.
    Start = 19 {
        /// When.
        time: Ticks,
        /// Its message.
        name: StringId,
        /// Unique in the process image.
        id: u64,
    }

    /// The range with this id ends. It has no [`Start`] if it began before a fork.
    Stop = 20 {
        /// When.
        time: Ticks,
        /// As in its [`Start`].
        id: u64,
    }

    /// The program names one of its threads.
    ThreadName = 21 {
        /// The kernel's id of the thread.
        tid: u32,
        /// Its new name.
        name: StringId,
    }

    /// The program pauses or resumes the recording.
    Control = 22 {
        /// When the call began.
        start: Ticks,
        /// When it returned.
        end: Ticks,
        /// The function that it called.
        function: StringId,
    }
}
