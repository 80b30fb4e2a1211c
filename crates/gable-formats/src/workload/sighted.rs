//! Which dispatch a row is about, and when it ran.

use std::sync::Arc;

/// What launches of one kernel with the same resources on one GPU share.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub kernel: Arc<str>,
    /// Equal for the spellings of one kernel's name.
    pub function: u32,
    pub gpu: u64,
    /// As in [`super::columns::SIZES`]: the grid comes first.
    pub sizes: [Option<u64>; 7],
}

/// When a dispatch ran, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Time {
    pub start: f64,
    /// Above zero. Exact even where the timestamps are too large for a double.
    pub duration: f64,
}

/// What a row says of its dispatch, besides counters.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct DispatchRow {
    /// As recorded.
    pub id: u64,
    pub shape: Arc<Shape>,
    pub time: Option<Time>,
}

impl Time {
    /// Nothing if no time passed, and an error if the end is before the start.
    pub fn between(start: u64, end: u64) -> Result<Option<Self>, String> {
        Self::checked(start as f64, (i128::from(end) - i128::from(start)) as f64)
    }

    pub fn checked(start: f64, duration: f64) -> Result<Option<Self>, String> {
        if duration < 0.0 {
            return Err(format!("ends {} ns before it starts", -duration));
        }
        Ok((duration > 0.0).then_some(Self { start, duration }))
    }
}
