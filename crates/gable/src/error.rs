//! The errors that a caller may want to tell from the rest.

use std::fmt;

use gable_collect::launch::Outcome;

/// Any failure. With `{:#}` it displays as a sentence that names the file, the cause and the fix.
/// `downcast_ref` finds an [`InvalidSettings`] or a [`ProgramFailed`] in it.
pub type Error = anyhow::Error;

/// A value, or an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// The settings contradict each other, or ask for what cannot be had.
#[derive(Debug)]
pub struct InvalidSettings(pub String);

impl fmt::Display for InvalidSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for InvalidSettings {}

pub(crate) fn invalid(message: impl fmt::Display) -> Error {
    InvalidSettings(message.to_string()).into()
}

/// The program failed, and left nothing that could be saved. One that fails later still gives a
/// recording, and no error.
#[derive(Debug)]
pub struct ProgramFailed {
    /// How it ended.
    pub outcome: Outcome,
    pub(crate) message: String,
}

impl fmt::Display for ProgramFailed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for ProgramFailed {}
