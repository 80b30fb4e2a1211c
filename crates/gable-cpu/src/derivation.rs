//! Working out the gains of the blocks that have [no counter](crate::flow).

use foldhash::HashMap;

use crate::slots::Slot;

/// A slot, and how many runs of it one count elsewhere implies. That is 1 or -1.
type Term = (u32, i64);

/// Completes the harvests of one run.
pub struct Derivation<'a> {
    slots: &'a [Slot],
    terms: HashMap<u32, Vec<Term>>,
    /// By thread and slot. A thread that is harvested while it runs may be part of the way round a
    /// loop, and a later harvest makes up for that.
    debts: HashMap<(u32, u32), i64>,
    sums: Vec<(u32, i64)>,
}

impl<'a> Derivation<'a> {
    pub fn new(slots: &'a [Slot]) -> Self {
        Self { slots, terms: HashMap::default(), debts: HashMap::default(), sums: Vec::new() }
    }

    /// Turns the gains of one whole harvest into those of every slot, in order.
    pub fn complete(&mut self, thread: u32, gains: &mut Vec<(u32, u64)>) {
        self.sums.clear();
        for &(slot, gain) in gains.iter() {
            if self.slots.get(slot as usize).is_some_and(|slot| slot.upwards != [None; 2]) {
                let terms = self.terms.entry(slot).or_insert_with(|| terms(self.slots, slot));
                self.sums.extend(terms.iter().map(|&(slot, sign)| (slot, sign * gain as i64)));
            }
        }
        self.sums.sort_unstable();
        for parts in self.sums.chunk_by(|a, b| a.0 == b.0) {
            let slot = parts[0].0;
            let debt =
                if self.debts.is_empty() { None } else { self.debts.remove(&(thread, slot)) };
            let debt = debt.unwrap_or(0);
            match parts.iter().fold(debt, |sum, part| sum.saturating_add(part.1)) {
                0 => {}
                gain @ 1.. => gains.push((slot, gain as u64)),
                debt => drop(self.debts.insert((thread, slot), debt)),
            }
        }
        gains.sort_unstable();
    }
}

/// What runs along a counted arc comes back through the tree: up from its head, and down to its tail.
fn terms(slots: &[Slot], counted: u32) -> Vec<Term> {
    let [mut to_tail, mut from_head] = [(0, -1), (1, 1)].map(|(end, sign)| {
        let mut path = Vec::new();
        let mut next = slots[counted as usize].upwards_from(counted, end);
        while let Some(number) = next {
            let slot = &slots[number as usize];
            let points_up = slot.upwards_from(number, 0) == Some(number);
            path.push((number, if points_up { sign } else { -sign }));
            next = slot.upwards_from(number, usize::from(points_up));
        }
        path
    });
    while to_tail.last().zip(from_head.last()).is_some_and(|(a, b)| a.0 == b.0) {
        to_tail.pop();
        from_head.pop();
    }
    [to_tail, from_head].concat()
}
