//! A failure of CUPTI or the driver.

use std::fmt;

/// Why CUPTI or the driver did not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// NVIDIA's result code; 0 when no function was reached.
    pub code: u32,
    /// The function or file, and the cause.
    pub message: String,
}

impl Error {
    pub(crate) fn other(message: impl Into<String>) -> Self {
        Self { code: 0, message: message.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// The result of a call into CUPTI or the driver.
pub type Result<T> = std::result::Result<T, Error>;
