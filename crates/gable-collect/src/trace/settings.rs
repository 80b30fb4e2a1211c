//! What to trace, and where to put it.

use std::path::PathBuf;

use gable_formats::trace::WriteOptions;

use super::periods::Period;
use super::selection::Selection;
use crate::rocprofv3::Rocprofv3;
use crate::session::Hooks;

/// What to trace, and where to put it.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Who records.
    pub backend: Backend,
    /// The output directory. It may hold name keys such as `%rank%`.
    pub directory: PathBuf,
    /// What the name of each process's files begins with. It may hold keys and directories.
    pub prefix: PathBuf,
    /// Whether the directory is for this trace alone, and so must be empty.
    pub exclusive: bool,
    /// The files to write.
    pub files: WriteOptions,
    /// Which events go into them.
    pub selection: Selection,
    /// Whether processes begin paused.
    pub regions: Regions,
    /// When to record; always, if there are none.
    pub periods: Vec<Period>,
    /// Whether to record only while another gable is attached.
    pub paused: bool,
    /// Whether the GPUs' counters are sampled while gable is attached to a process.
    pub gpu_counters: bool,
    /// Whether kernels are named after the range that encloses their launch.
    pub rename_kernels: bool,
    /// Which libraries of the CPU side are followed.
    pub hooks: Hooks,
    /// More libraries to preload.
    pub preload: Vec<PathBuf>,
    /// How to sample call stacks, if at all.
    pub sampling: Option<crate::sampling::Settings>,
}

impl Settings {
    /// Whether gable records anything itself. Beside ROCm's tool it records the CPU's side.
    pub(super) fn uses_runtime(&self) -> bool {
        matches!(self.backend, Backend::Builtin)
            || self.sampling.is_some()
            || !self.hooks.subjects.is_empty()
    }
}

/// Who records.
#[derive(Clone, Debug)]
pub enum Backend {
    /// gable's runtime: markers anywhere, and NVIDIA GPUs.
    Builtin,
    /// ROCm's tool, for AMD GPUs.
    Rocprofv3(Rocprofv3),
}

/// How a program's calls to resume and pause decide what is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Regions {
    /// It begins recording.
    All,
    /// It begins paused.
    Selected,
    /// It begins paused, and only the outermost resume and pause take effect.
    SelectedAndCounted,
}
