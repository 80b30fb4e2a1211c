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

/// A trouble that many processes or ranks may have, each with numbers and files of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WarningCode {
    /// The recorder had to drop records.
    LostRecords,
    /// A process outlived the program.
    StillRunning,
    /// The runtime or the sampler left a note, which is the subject.
    RecorderNote,
    /// The work of graph launches was not recorded.
    UndeliveredGraphs,
    /// Graph launches were worked out from their calls.
    RecoveredGraphs,
    /// A range or region, which is the subject, had no end.
    UnclosedRegion,
    /// Ends of regions had no beginning.
    SurplusEnds,
    /// A file could not be read to its end.
    CutFile,
    /// Records of a file could not be read.
    SkippedRecords,
    /// A profile's timeline is missing or cannot be read.
    LostTimeline,
    /// A profile's counters are missing or cannot be read.
    LostCounters,
    /// A profile's one run gave only its timeline.
    TimelineOnly,
    /// Rows of counters match no launch of the timeline.
    UnjoinedRows,
    /// A file that describes the run or its device cannot be used.
    DamagedDescription,
    /// A table of counters has a fault, of the sort that the subject names.
    DamagedTable,
    /// A table's times include more than its kernels.
    TimesTooLong,
    /// Counters are below zero.
    NegativeCounters,
    /// A table lacks values.
    MissingValues,
    /// Launches have no times.
    UntimedLaunches,
    /// A table's times were taken from another file.
    RepairedTimes,
    /// Specifications of the device were worked out from others.
    RepairedSpecifications,
    /// A clock of the device, which is the subject, is not known.
    UnknownClock,
    /// The passes hold different launches, in the way that the subject names.
    UnpairedLaunches,
    /// Launches did other work, or took another time, in another pass.
    UnsteadyWork,
    /// Launches lack counters, for the reason that is the subject.
    UncountedLaunches,
    /// A multiplexed run counted only some launches.
    EstimatedCounters,
    /// Launches have their share of sampled counters, and were not counted.
    SampledCounters,
    /// Launches between the windows of a long profile have no records, and others stand for them.
    EstimatedLaunches,
    /// Another process used the GPU while it was sampled.
    SharedGpu,
    /// The launches that estimates come from are not alike.
    RoughEstimates,
    /// Measuring distorts some kernels' values, in the way that the subject names.
    DistortedKernels,
    /// Part of the program's time is in code that has no counts.
    UncountedCode,
    /// Part of the program's time is outside its kernels.
    OutsideKernels,
    /// Recording took a notable share of a thread's time.
    CostlyRecording,
    /// Any other, and any that a later gable has named.
    #[serde(other)]
    Other,
}

impl WarningCode {
    fn kind(self) -> WarningKind {
        match self {
            Self::LostRecords
            | Self::StillRunning
            | Self::RecorderNote
            | Self::UndeliveredGraphs
            | Self::TimelineOnly
            | Self::UnjoinedRows
            | Self::MissingValues
            | Self::UnknownClock
            | Self::UncountedLaunches
            | Self::UncountedCode
            | Self::OutsideKernels
            | Self::Other => WarningKind::MissingData,
            Self::RecoveredGraphs
            | Self::UnclosedRegion
            | Self::SurplusEnds
            | Self::RepairedTimes
            | Self::RepairedSpecifications
            | Self::EstimatedCounters
            | Self::SampledCounters
            | Self::EstimatedLaunches
            | Self::RoughEstimates => WarningKind::Repaired,
            Self::CutFile
            | Self::SkippedRecords
            | Self::LostTimeline
            | Self::LostCounters
            | Self::DamagedDescription
            | Self::DamagedTable => WarningKind::DamagedInput,
            Self::TimesTooLong | Self::UntimedLaunches => WarningKind::LostTimestamps,
            Self::NegativeCounters
            | Self::CostlyRecording
            | Self::DistortedKernels
            | Self::SharedGpu => WarningKind::ImplausibleValue,
            Self::UnpairedLaunches | Self::UnsteadyWork => WarningKind::PassesDisagree,
        }
    }

    fn other() -> Self {
        Self::Other
    }

    fn is_other(&self) -> bool {
        *self == Self::Other
    }
}

/// One thing that a reader of the results should know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    /// What it is about.
    pub kind: WarningKind,
    /// Which trouble it is.
    #[serde(default = "WarningCode::other", skip_serializing_if = "WarningCode::is_other")]
    pub code: WarningCode,
    /// What tells one case of the trouble from another, such as the name of a range.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub subject: String,
    /// A sentence that names the place, the cause and the consequence.
    pub message: String,
}

/// What the warnings that are summed up as one have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Likeness {
    code: WarningCode,
    subject: String,
}

impl Warning {
    /// One that is like no other but those with the same words.
    pub fn new(kind: WarningKind, message: impl Into<String>) -> Self {
        Self { kind, code: WarningCode::Other, subject: String::new(), message: message.into() }
    }

    /// One that is like the others with its code, whatever its words.
    pub fn of(code: WarningCode, message: impl Into<String>) -> Self {
        Self { code, ..Self::new(code.kind(), message) }
    }

    /// Sets it apart from those with its code that have another subject.
    pub fn about(self, subject: impl Into<String>) -> Self {
        Self { subject: subject.into(), ..self }
    }

    /// Says whose it is, with words such as `rank 3: `.
    pub fn prefixed(self, owner: &str) -> Self {
        Self { message: format!("{owner}{}", self.message), ..self }
    }

    /// What it shares with those like it. `owner` is what it was [prefixed](Self::prefixed) with.
    pub fn likeness(&self, owner: &str) -> Likeness {
        let words = self.message.strip_prefix(owner).unwrap_or(&self.message);
        let subject = if self.code.is_other() { words } else { &self.subject };
        Likeness { code: self.code, subject: subject.to_owned() }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
