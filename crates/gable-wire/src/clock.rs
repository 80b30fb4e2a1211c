//! Cheap timestamps, and their translation to `CLOCK_BOOTTIME`.
//!
//! Reading the processor's counter takes less than half the time of `clock_gettime`. The recording
//! keeps simultaneous readings of both, and the reader interpolates between them.

use crate::now_ns;

/// Readings closer than this would add noise and no accuracy.
pub(crate) const MIN_READING_GAP_NS: u64 = 1_000_000;

/// A time from [`Recording::ticks`](crate::Recording::ticks).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticks(pub u64);

/// Whether the kernel trusts the counter to be steady and equal on all processors.
pub(crate) fn counter_is_reliable() -> bool {
    let source = std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    cfg!(target_arch = "x86_64") && source.is_ok_and(|name| name == b"tsc\n")
}

#[inline]
#[allow(unsafe_code)]
pub(crate) fn read_counter() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    now_ns()
}

/// The counter and the clock at one moment: the tightest of a few tries, since any one may be
/// interrupted.
pub(crate) fn simultaneous_reading() -> [u64; 2] {
    let tries = [(); 4].map(|()| {
        let before = read_counter();
        let ns = now_ns();
        let after = read_counter();
        (after.abs_diff(before), [before.midpoint(after), ns])
    });
    tries.into_iter().min().unwrap_or_default().1
}

/// Translates [`Ticks`] to nanoseconds.
#[derive(Debug)]
pub struct Clock {
    /// Ticks and nanoseconds, both strictly rising; at least two.
    readings: Vec<[u64; 2]>,
}

impl Clock {
    /// For ticks that are nanoseconds already.
    pub(crate) fn identity() -> Self {
        Self { readings: vec![[0, 0], [1, 1]] }
    }

    /// `None` if the readings are too few to give a rate.
    pub(crate) fn new(mut readings: Vec<[u64; 2]>) -> Option<Self> {
        readings.sort_unstable();
        readings.dedup_by(|next, kept| {
            next[0] == kept[0] || next[1].saturating_sub(kept[1]) < MIN_READING_GAP_NS
        });
        (readings.len() >= 2).then_some(Self { readings })
    }

    /// The overall rate.
    pub fn ns_per_tick(&self) -> f64 {
        let first = self.readings[0];
        let last = self.readings[self.readings.len() - 1];
        (last[1] - first[1]) as f64 / (last[0] - first[0]) as f64
    }

    /// Nanoseconds on `CLOCK_BOOTTIME`. Beyond the readings, their overall rate continues.
    pub fn ns(&self, Ticks(ticks): Ticks) -> u64 {
        let readings = &self.readings;
        let first = readings[0];
        let last = readings[readings.len() - 1];
        let (anchor, from, to) = match readings.partition_point(|reading| reading[0] <= ticks) {
            0 => (first, first, last),
            next if next == readings.len() => (last, first, last),
            next => (readings[next - 1], readings[next - 1], readings[next]),
        };
        let span = u128::from(ticks.abs_diff(anchor[0])) * u128::from(to[1] - from[1]);
        let span_ns = u64::try_from(span / u128::from(to[0] - from[0])).unwrap_or(u64::MAX);
        if ticks < anchor[0] {
            anchor[1].saturating_sub(span_ns)
        } else {
            anchor[1].saturating_add(span_ns)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    #[test]
    fn interpolates_between_readings_and_continues_beyond_them() {
        let clock = Clock::new(vec![[500, 90 * MS], [100, 50 * MS], [200, 70 * MS]]).unwrap();
        let ms = |ticks| clock.ns(Ticks(ticks)) / MS;
        assert_eq!([0, 100, 150, 350, 500, 600].map(ms), [40, 50, 60, 80, 90, 100]);
    }

    #[test]
    fn readings_of_one_moment_give_no_rate() {
        assert!(Clock::new(vec![[100, MS], [101, MS + 1]]).is_none());
    }
}
