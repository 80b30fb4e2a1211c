//! Spreads the passes over the repeated launches of each kind, in a single run.
//!
//! Changing the pass takes far longer than counting a launch. So all kinds share the current pass,
//! and each goes through the passes in rounds that lie ever further apart. Its other launches are
//! timed, at full speed.

use std::collections::HashMap;

/// How many launches a pass gets in the first round, the second, and each later one.
const SAMPLES: [u32; 3] = [1, 4, 16];

/// What a launch is counted for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Turn {
    pub pass: usize,
    pub round: u32,
}

pub(super) struct Rotor {
    passes: usize,
    /// The passes from this one on are only for kernels that use the matrix units.
    common_passes: usize,
    /// Whether there is only the first round.
    is_brief: bool,
    current: usize,
    changes: u64,
    kinds: HashMap<u64, Kind>,
}

struct Kind {
    launches: u64,
    /// Of each pass, in this round.
    samples: Vec<u32>,
    /// [`Rotor::changes`] at its latest launch, and how many launches it has made since that change.
    waited: (u64, u32),
}

/// The second round begins after 64 launches, and each further one after 8 times as many.
fn round(launches: u64, is_brief: bool) -> u32 {
    if is_brief { 0 } else { launches.max(8).ilog(8) - 1 }
}

impl Rotor {
    pub(super) fn new(passes: usize, common_passes: usize, is_brief: bool) -> Self {
        Self { passes, common_passes, is_brief, current: 0, changes: 0, kinds: HashMap::new() }
    }

    pub(super) fn knows(&self, kind: u64) -> bool {
        self.kinds.contains_key(&kind)
    }

    /// `None` for a launch to time, which a kind's first always is. The search for a pass begins at
    /// `due`, or else at the latest one.
    pub(super) fn turn(&self, kind: u64, uses_matrix: bool, due: Option<usize>) -> Option<Turn> {
        let kind = self.kinds.get(&kind)?;
        let round = round(kind.launches, self.is_brief);
        let wanted = SAMPLES[(round as usize).min(SAMPLES.len() - 1)];
        let first = due.unwrap_or(self.current);
        let mut passes = (first..self.passes).chain(0..first);
        let pass = passes.find(|&pass| {
            kind.samples[pass] < wanted && (uses_matrix || pass < self.common_passes)
        })?;
        // Once it has values, a kind lets the others use a new pass for a while before it asks for another.
        let may_change = round == 0 || kind.waited >= (self.changes, wanted);
        (pass == self.current || may_change).then_some(Turn { pass, round })
    }

    pub(super) fn launched(&mut self, kind: u64, counted: Option<Turn>) {
        let new = || Kind { launches: 0, samples: vec![0; self.passes], waited: (0, 0) };
        let kind = self.kinds.entry(kind).or_insert_with(new);
        if let Some(Turn { pass, .. }) = counted {
            kind.samples[pass] += 1;
            self.changes += u64::from(pass != self.current);
            self.current = pass;
        }
        let (changes, launches) = kind.waited;
        let before = if changes == self.changes { launches } else { 0 };
        kind.waited = (self.changes, before.saturating_add(1));
        kind.launches += 1;
        if round(kind.launches, self.is_brief) != round(kind.launches - 1, self.is_brief) {
            kind.samples.fill(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The kinds and passes that were counted, how many launches, and the changes of pass.
    fn rotate(kinds: impl Iterator<Item = u64>) -> (BTreeSet<(u64, usize)>, usize, u64) {
        let mut rotor = Rotor::new(7, 5, false);
        let counted: Vec<_> = kinds
            .filter_map(|kind| {
                let turn = rotor.turn(kind, kind == 0, None);
                rotor.launched(kind, turn);
                Some((kind, turn?.pass))
            })
            .collect();
        (counted.iter().copied().collect(), counted.len(), rotor.changes)
    }

    #[test]
    fn one_launch_more_than_there_are_passes_is_enough_in_any_order() {
        let every = BTreeSet::from_iter((1..=3).flat_map(|kind| (0..5).map(move |p| (kind, p))));
        assert_eq!(rotate((0..18).map(|n| 1 + n % 3)), (every.clone(), 15, 4));
        assert_eq!(rotate((0..18).map(|n| 1 + n / 6)).0, every);
        let mixed = "112311322313233122".bytes().map(|digit| u64::from(digit - b'0'));
        assert_eq!(rotate(mixed).0, every);
    }

    #[test]
    fn a_long_run_of_many_kinds_changes_the_pass_seldom() {
        // Each step launches 100 kinds once, and after each of them the same frequent one.
        let step = || (1..=100).flat_map(|kind| [kind, 0]);
        let (covered, counted, changes) = rotate((0..1000).flat_map(|_| step()));
        assert_eq!(covered.len(), 100 * 5 + 7);
        assert!(counted < 200_000 / 15 && changes < 70, "{counted} counted, {changes} changes");
    }
}
