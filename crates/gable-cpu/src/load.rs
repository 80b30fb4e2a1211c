//! How much of the machine other programs took during a run.

use gable_model::{Warning, WarningCode};

use crate::machine::Machine;

/// From this share of the processors' time, others may change what limits a kernel.
const BUSY_SHARE: f64 = 0.2;
/// The system counts in ticks of 10 ms, so fewer for each processor tell nothing.
const FEWEST_TICKS: u64 = 30;

/// The system's totals at one moment.
pub struct Load {
    /// Of the processors that the program may use.
    all_ticks: u64,
    busy_ticks: u64,
    /// Of gable, and of its children that have ended.
    own_ticks: u64,
}

impl Load {
    pub fn now(machine: &Machine) -> Option<Self> {
        let read = |path| std::fs::read_to_string(path).ok();
        Self::parse(&read("/proc/stat")?, &read("/proc/self/stat")?, &machine.whole().processors)
    }

    fn parse(system: &str, process: &str, processors: &[usize]) -> Option<Self> {
        let numbers = |text: &str, skipped, count| -> Vec<u64> {
            text.split_whitespace().skip(skipped).take(count).flat_map(str::parse).collect()
        };
        let own_ticks = numbers(process.rsplit_once(')')?.1, 11, 4).iter().sum();
        let mut load = Self { all_ticks: 0, busy_ticks: 0, own_ticks };
        for (name, times) in system.lines().filter_map(|line| line.split_once(' ')) {
            let processor = name.strip_prefix("cpu").and_then(|number| number.parse().ok());
            if processor.is_some_and(|processor| processors.contains(&processor)) {
                // The last is the time that a virtual machine's host gave to others.
                let times = numbers(times, 0, 8);
                let all: u64 = times.iter().sum();
                load.all_ticks += all;
                load.busy_ticks += all - times.get(3..5)?.iter().sum::<u64>();
            }
        }
        Some(load)
    }

    /// What to say of the time since, if others took much of it.
    pub fn warning(&self, machine: &Machine) -> Option<Warning> {
        let processors = machine.whole().processors.len() as u64;
        let ranks = machine.shared.as_ref().map_or(1, |(_, ranks)| *ranks as u64);
        let share = self.others_share(&Self::now(machine)?, processors, ranks)?;
        let doubt = "the machine was too busy to tell what limits each kernel";
        let message = format!(
            "{doubt}: other programs took {:.0}% of its processors' time, so times may be too long \
             and limiters wrong; profile again when it is idle",
            100.0 * share
        );
        (share >= BUSY_SHARE)
            .then(|| Warning::of(WarningCode::DistortedKernels, message).about(doubt))
    }

    /// The other ranks on this machine are taken to use as much as this one.
    fn others_share(&self, later: &Self, processors: u64, ranks: u64) -> Option<f64> {
        let all = later.all_ticks.checked_sub(self.all_ticks)?;
        let busy = later.busy_ticks.checked_sub(self.busy_ticks)?;
        let own = ranks * later.own_ticks.checked_sub(self.own_ticks)?;
        (all >= FEWEST_TICKS * processors).then(|| busy.saturating_sub(own) as f64 / all as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn others_are_what_the_allowed_processors_did_besides_the_job() {
        let load = |system, times| {
            let process = format!("7 (a) b) S 1 7 7 0 -1 4194304 90 0 0 0 {times} 20 0 1");
            Load::parse(system, &process, &[0, 2]).unwrap()
        };
        let before =
            load("cpu  9 9 9 9 9\ncpu0 5 0 0 5 0 0 0 0 0\ncpu2 0 0 0 10 0 0 0 0 0", "1 1 0 0");
        let system =
            "cpu0 95 0 10 5 0 0 0 0 70\ncpu1 100 0 0 0 0 0 0 0 0\ncpu2 30 0 0 50 10 0 0 20 0";
        let after = load(system, "6 1 40 5");
        assert_eq!(before.others_share(&after, 2, 1), Some(0.5));
        assert_eq!(before.others_share(&after, 2, 3), Some(0.0));
        assert_eq!(before.others_share(&before, 2, 1), None);
    }
}
