//! Notices, in little memory and in any order of events, work that starts before its call.

use foldhash::HashMap;

/// With more, neighbouring groups are joined.
const MOST_GROUPS: usize = 7000;

/// The earliest starts among calls whose ids are neighbours, and among their work.
#[derive(Default)]
pub(super) struct Precedence {
    /// By the ids without so many low bits.
    groups: HashMap<u64, [u64; 2]>,
    low_bits: u32,
}

impl Precedence {
    pub fn add_call(&mut self, correlation: u64, start_ns: u64) {
        self.add(correlation, [start_ns, u64::MAX]);
    }

    pub fn add_work(&mut self, correlation: u64, start_ns: u64) {
        self.add(correlation, [u64::MAX, start_ns]);
    }

    fn add(&mut self, correlation: u64, starts_ns: [u64; 2]) {
        if correlation != 0 {
            self.join(correlation >> self.low_bits, starts_ns);
        }
        while self.groups.len() > MOST_GROUPS {
            self.low_bits += 1;
            for (group, starts_ns) in Vec::from_iter(self.groups.drain()) {
                self.join(group >> 1, starts_ns);
            }
        }
    }

    fn join(&mut self, group: u64, [call_ns, work_ns]: [u64; 2]) {
        let earliest = self.groups.entry(group).or_insert([u64::MAX; 2]);
        *earliest = [earliest[0].min(call_ns), earliest[1].min(work_ns)];
    }

    /// The most by which work starts before all the calls of its group.
    pub fn lead_ns(&self) -> u64 {
        let called = self.groups.values().filter(|[call_ns, _]| *call_ns != u64::MAX);
        called.map(|[call_ns, work_ns]| call_ns.saturating_sub(*work_ns)).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_early_launch_is_noticed_among_many_that_are_not() {
        let mut precedence = Precedence::default();
        (1..100_000).for_each(|id| precedence.add_work(id, 1000 * id + 5));
        (1..100_000).for_each(|id| precedence.add_call(id, 1000 * id));
        assert_eq!(precedence.lead_ns(), 0);
        precedence.add_work(64_000, 1_000_000);
        assert_eq!(precedence.lead_ns(), 63_000_000);
    }
}
