//! The processors that a process gives work to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The number by which users know a processor: the 2 of `Agent 2`. CPUs and GPUs share the
/// numbering, CPUs first, so with one CPU agent the first GPU is 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AgentId(pub u32);

/// What sort of processor an [`Agent`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AgentKind {
    /// A CPU, which stands for host memory in copies.
    Cpu,
    /// A GPU.
    #[default]
    Gpu,
}

/// A processor.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Agent {
    /// What sort it is.
    pub kind: AgentKind,
    /// Its number in the whole machine, which in a container may differ from its [`AgentId`].
    pub node: u32,
    /// Its number among the agents of its kind: the device number of a GPU.
    pub index_in_kind: u32,
    /// Its architecture, such as `gfx942` or `sm_90`.
    pub name: String,
    /// Who made it.
    pub vendor: String,
    /// The product name.
    pub product: String,
    /// The chip's name, if it has one.
    pub model: String,
    /// What is known of its size, by the lower-case name of the column of `agent_info.csv`:
    /// `cu_count`, `wave_front_size` and so on.
    pub properties: BTreeMap<String, u64>,
}
