//! The ways in which a value cannot be true.

use std::fmt;

use crate::Value;

/// Room for rounding in the last digits, and no more.
const TOLERANCE: f64 = 1e-9;

/// What is impossible about a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// No count, rate or share is below zero.
    Negative,
    /// A share is above 100%.
    OverWhole,
    /// A rate is above the hardware's peak.
    OverPeak,
}

impl Doubt {
    /// The unit of shares.
    pub(crate) const PERCENT: &str = "Percent";

    pub(super) fn about(value: &Value, unit: &str, peak: Option<f64>) -> Option<Self> {
        let value = *value.as_ref().ok()?;
        let exceeds = |limit: f64| value > limit * (1.0 + TOLERANCE);
        if value < -TOLERANCE {
            Some(Self::Negative)
        } else if unit == Self::PERCENT && exceeds(peak.unwrap_or(100.0).max(100.0)) {
            Some(Self::OverWhole)
        } else {
            peak.filter(|peak| exceeds(*peak)).map(|_| Self::OverPeak)
        }
    }

    pub(super) fn likely_cause(self) -> &'static str {
        match self {
            Self::Negative | Self::OverWhole => {
                "counters from different passes disagree, as they do for short or irregular kernels"
            }
            Self::OverPeak => {
                "the peak is too low for this device, or the times and counters come from runs that differ"
            }
        }
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Negative => "negative",
            Self::OverWhole => "over 100%",
            Self::OverPeak => "over its peak",
        })
    }
}
