//! Reasons to trust a result less, kept as data so that scripts see them too.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a [`Warning`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WarningKind {
    /// Part of the input could not be read and was left out.
    DamagedInput,
    /// Dispatches have no usable times.
    LostTimestamps,
    /// Passes of one profile hold other dispatches, or very different times.
    PassesDisagree,
    /// Something that was asked for is not in the recording.
    MissingData,
    /// A result is impossible: negative, over 100% or over its peak.
    ImplausibleValue,
    /// A known defect of the recording was corrected, or a gap was filled from other facts.
    Repaired,
    /// Compared runs differ, in their values or in how they were recorded.
    RunsDiffer,
}

/// One thing that a reader of the results should know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    /// What it is about.
    pub kind: WarningKind,
    /// A sentence that names the place, the cause and the consequence.
    pub message: String,
}

impl Warning {
    /// Makes a warning.
    pub fn new(kind: WarningKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
