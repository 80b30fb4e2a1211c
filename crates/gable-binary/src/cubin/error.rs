//! What can be wrong with a module.

/// Why a module, or its line table, cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum CubinError {
    /// It is not a whole ELF file.
    #[error("{0}")]
    Elf(#[from] object::Error),
    /// Its line table is damaged.
    #[error("its line table is damaged: {0}")]
    Lines(#[from] gimli::Error),
}
