//! Stacking overlapping events into rows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Gives each event the first lane that is free when it starts. Events come in time order.
#[derive(Debug, Default)]
pub struct Lanes {
    busy_until: BinaryHeap<Reverse<(u64, usize)>>,
    free: BinaryHeap<Reverse<usize>>,
}

impl Lanes {
    /// The lane of the next event. A new lane is always the next number.
    pub fn place(&mut self, start_ns: u64, end_ns: u64) -> usize {
        while let Some(&Reverse((_, lane))) =
            self.busy_until.peek().filter(|Reverse((until_ns, _))| *until_ns <= start_ns)
        {
            self.busy_until.pop();
            self.free.push(Reverse(lane));
        }
        let lane = self.free.pop().map_or(self.busy_until.len(), |Reverse(lane)| lane);
        self.busy_until.push(Reverse((end_ns, lane)));
        lane
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn lowest_free_lane_is_reused() {
        let mut lanes = super::Lanes::default();
        let spans = [(0, 10), (1, 4), (2, 3), (4, 20), (10, 12), (11, 12)];
        assert_eq!(spans.map(|(start, end)| lanes.place(start, end)), [0, 1, 2, 1, 0, 2]);
    }
}
