//! How long a counted rerun may take before its kernels are taken to be waiting for each other.

use std::env;
use std::time::Duration;

use super::error::AmdError;

/// The variable that gives the limit in seconds.
pub(super) const VARIABLE: &str = "GABLE_PASS_TIMEOUT";

/// For rocprofv3 to start, and to write its files.
const LEAST: Duration = Duration::from_secs(30);
/// Kernels that overlapped run one after another, and the host waits for each.
const SLOWDOWN: u32 = 20;
const FOR_EACH_LAUNCH: Duration = Duration::from_millis(20);

/// The limit that the user has set, if any.
pub(super) fn chosen() -> Result<Option<Duration>, AmdError> {
    let Some(text) = env::var_os(VARIABLE) else { return Ok(None) };
    let seconds = text.to_str().and_then(|text| text.trim().parse().ok());
    let limit = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    limit.filter(|limit| !limit.is_zero()).map(Some).ok_or(AmdError::BadTimeout(VARIABLE, text))
}

/// The limit for a program that made so many launches in so much time, without counters.
pub(super) fn usual(launches: usize, uncounted: Duration) -> Duration {
    let counting = FOR_EACH_LAUNCH.saturating_mul(launches.try_into().unwrap_or(u32::MAX));
    LEAST.saturating_add(uncounted.saturating_mul(SLOWDOWN)).saturating_add(counting)
}
