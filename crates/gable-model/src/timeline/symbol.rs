//! The code that kernels run.

use serde::{Deserialize, Serialize};

use super::strings::StringId;

/// A [`Symbol`] of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SymbolId(pub(super) u32);

impl SymbolId {
    /// Its place in [`Process::symbols`](super::Process::symbols).
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The code of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Symbol {
    /// The name to show, usually demangled.
    pub name: StringId,
    /// The name in the binary.
    pub mangled_name: StringId,
    /// Vector registers of each work-item: on NVIDIA, registers of each thread.
    pub vector_registers: Option<u32>,
    /// Accumulation registers of each work-item.
    pub accumulation_registers: Option<u32>,
    /// Scalar registers of each wave.
    pub scalar_registers: Option<u32>,
}

impl Symbol {
    /// A symbol of which only the name is known.
    pub fn named(name: StringId) -> Self {
        Self {
            name,
            mangled_name: name,
            vector_registers: None,
            accumulation_registers: None,
            scalar_registers: None,
        }
    }
}
