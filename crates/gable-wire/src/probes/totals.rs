//! Totals for each probe, in memory that does not grow with the number of calls.

use super::{Event, Open, Stack};

/// The durations of one probe, in ticks.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[expect(missing_docs)]
pub struct Total {
    /// Its low bits are [`Self::calls`], and the others count the calls that are open.
    pub counts: u64,
    /// A call inside another of the same probe adds nothing.
    pub sum: u64,
    /// The part of the sum that was in no other probe.
    pub own: u64,
    pub least: u64,
    pub most: u64,
    pub squares: f64,
}

/// In [`Total::counts`]: a call has been inside another.
const IS_RECURSIVE: u64 = 1 << 42;
const OPEN_CALL: u64 = IS_RECURSIVE << 1;

impl Total {
    /// How many calls have ended.
    pub fn calls(&self) -> u64 {
        self.counts % IS_RECURSIVE
    }

    /// Whether one has been inside another.
    pub fn is_recursive(&self) -> bool {
        self.counts & IS_RECURSIVE != 0
    }
}

/// Two lists side by side, so that one mapping grows for both.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Row {
    /// Of the probe that has the row's number.
    pub total: Total,
    /// The open call at that depth.
    pub open: Open,
}

impl Row {
    /// The rows in some bytes of a file.
    pub fn all_in(bytes: &[u8]) -> Vec<Self> {
        let rows = bytes.as_chunks::<{ size_of::<Self>() }>().0.iter().map(|row| {
            let word = |index: usize| u64::from_le_bytes(row.as_chunks().0[index]);
            let [counts, sum, own, least, most] = std::array::from_fn(word);
            let event = Event::all_in(&row[48..64]).next().unwrap_or_default();
            Self {
                total: Total { counts, sum, own, least, most, squares: f64::from_bits(word(5)) },
                open: Open { event, inner_ticks: word(8), is_first: word(9) },
            }
        });
        rows.collect()
    }
}

/// Adds events to rows. It ignores those for which the rows are too few.
pub struct Tally<'a> {
    /// The rows.
    pub rows: &'a mut [Row],
    /// How many of them hold an open call.
    pub depth: usize,
    /// The latest time.
    pub now: u64,
}

impl Tally<'_> {
    /// Takes the next event.
    #[inline(always)]
    pub fn add(&mut self, event: Event) {
        self.now = self.now.max(event.ticks);
        self.follow(Event { ticks: self.now, ..event });
    }
}

impl Stack for Tally<'_> {
    #[inline(always)]
    fn depth(&self) -> usize {
        self.depth
    }

    #[inline(always)]
    fn get(&self, index: usize) -> &Open {
        &self.rows[index].open
    }

    #[inline(always)]
    fn push(&mut self, open: Open) {
        if let Some(row) = self.rows.get_mut(self.depth) {
            row.open = open;
            self.depth += 1;
            if let Some(Row { total, .. }) = self.rows.get_mut(open.event.probe() as usize) {
                total.counts = total.counts.wrapping_add(OPEN_CALL);
            }
        }
    }

    #[inline(always)]
    fn pop(&mut self, ticks: u64) {
        self.depth -= 1;
        let open = self.rows[self.depth].open;
        let duration = ticks.saturating_sub(open.event.ticks);
        if let Some(Row { open: outer, .. }) = self.rows[..self.depth].last_mut() {
            outer.inner_ticks = outer.inner_ticks.saturating_add(duration);
        }
        if let Some(Row { total, .. }) = self.rows.get_mut(open.event.probe() as usize) {
            total.least = if total.calls() == 0 { duration } else { total.least.min(duration) };
            total.most = total.most.max(duration);
            total.counts =
                total.counts.checked_sub(OPEN_CALL).unwrap_or(total.counts).wrapping_add(1);
            match total.counts < OPEN_CALL {
                true => total.sum = total.sum.saturating_add(duration),
                false => total.counts |= IS_RECURSIVE,
            }
            total.own = total.own.saturating_add(duration.saturating_sub(open.inner_ticks));
            total.squares += (duration as f64).powi(2);
        }
    }
}
