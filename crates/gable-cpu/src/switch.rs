//! Switching the program between the [two copies](crate::duplication) of its functions.

use std::fs::File;
use std::hash::BuildHasher;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use foldhash::quality::FixedState;
use gable_wire::now_ns;
use gable_wire::records::counting::WARMING;

use crate::intervals::Intervals;

/// The model has a burst in each round. For half of that it only fills its caches.
const ROUND: Duration = Duration::from_micros(53_300);
const MODELS_PART: Duration = Duration::from_millis(10);
/// Short bursts meet every kernel of a brief program, and long ones fill large caches. So they double
/// while a run has had so many rounds, up to so many times their first length.
const FEWEST_ROUNDS: u32 = 20;
const MOST_GROWTH: u32 = 16;
/// What a kernel that streams brings into a cache while the shortest burst warms it. A larger cache
/// would keep lines from the burst before, which the program has long since pushed out.
const WARMED_BYTES: usize = 32 << 20;
/// A program that is over this soon would have no time left in the light copy.
const QUIET_START: Duration = Duration::from_millis(15);
const COUNTING: u8 = WARMING + 1;

/// The byte that probes test. The bursts go by the date, so that all ranks are slowed at once.
pub struct Switch {
    file: File,
    least_growth: u32,
    value: u8,
    on_since_ns: u64,
    bursts: Intervals,
}

impl Switch {
    /// `cache_bytes` is the size of the model's last cache.
    pub fn create(path: &Path, cache_bytes: usize) -> io::Result<Self> {
        let file = File::create(path)?;
        file.write_all_at(&[0], 0)?;
        let least_growth = cache_bytes.div_ceil(WARMED_BYTES).next_power_of_two() as u32;
        Ok(Self { file, least_growth, value: 0, on_since_ns: 0, bursts: Intervals::default() })
    }

    /// Sets it as it should be in a program that has worked for so long, and gives the time until that changes.
    pub fn update(&mut self, elapsed: Duration) -> Duration {
        let rounds = elapsed.div_duration_f64(FEWEST_ROUNDS * ROUND) as u32;
        let growth = self.least_growth.max(1 << rounds.clamp(1, MOST_GROWTH).ilog2());
        let date = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let (value, left) = match elapsed < QUIET_START && self.value == 0 {
            true => (0, QUIET_START - elapsed),
            false => schedule(date, growth),
        };
        self.set(value);
        left
    }

    fn set(&mut self, value: u8) {
        if value != self.value && self.file.write_all_at(&[value], 0).is_ok() {
            match (std::mem::replace(&mut self.value, value), value) {
                (0, _) => self.on_since_ns = now_ns(),
                (_, 0) => self.bursts.push(self.on_since_ns..now_ns()),
                _ => {}
            }
        }
    }

    /// The model's bursts.
    pub fn finish(mut self) -> Intervals {
        self.set(0);
        self.bursts
    }
}

/// The switch's value at a date, and for how long at least it keeps that. Each burst has another
/// place in its round, or a program whose steps last a round would show only one of its kernels.
fn schedule(date: Duration, growth: u32) -> (u8, Duration) {
    let round = growth * ROUND;
    let burst = growth * MODELS_PART;
    let number = (date.as_nanos() / round.as_nanos()) as u64;
    let now = Duration::from_nanos((date.as_nanos() % round.as_nanos()) as u64);
    let place = FixedState::default().hash_one(number) as f64 / u64::MAX as f64;
    let start = (round - burst).mul_f64(place);
    let parts = [(0, start), (WARMING, start + burst / 2), (COUNTING, start + burst)];
    let (value, end) = parts.into_iter().find(|(_, end)| now < *end).unwrap_or((0, round));
    (value, end - now)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bursts_meet_every_part_of_a_step_that_lasts_a_round() {
        let first = 1_000_000_000 * ROUND;
        let mut date = first;
        let mut counted = Duration::ZERO;
        let mut met = [false; 5];
        while date < first + 40 * ROUND {
            let (value, left) = schedule(date, 1);
            if value == COUNTING {
                counted += left;
                let steps = (date - first + left).div_duration_f64(ROUND);
                met[(5.0 * steps.fract()) as usize] = true;
            }
            date += left;
        }
        assert_eq!((counted, met), (20 * MODELS_PART, [true; 5]));
    }
}
