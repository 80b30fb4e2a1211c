//! RowGroups in which successive launches of a kernel took the counter sets in turn.

use std::collections::{HashMap, HashSet};

use gable_model::{Warning, WarningCode, WarningKind};

use super::findings::excerpt;
use super::source::Joined;

/// How a run was multiplexed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Multiplexing {
    /// Whether launches took turns by kernel alone, or also by grid, workgroup and LDS size.
    pub by_kernel_only: bool,
    /// How many counter sets were planned; 0 if not known.
    pub planned_sets: usize,
}

/// Gives each dispatch the counters of its neighbours. `sets[i]` is the set of `dispatches[i]`.
pub(super) fn impute(dispatches: &mut [Joined], sets: &[usize], how: Multiplexing) -> Vec<Warning> {
    let mut groups = HashMap::<_, Vec<usize>>::new();
    for (position, Joined { shape, .. }) in dispatches.iter().enumerate() {
        let sizes = (!how.by_kernel_only).then(|| [shape.sizes[0], shape.sizes[1], shape.sizes[2]]);
        groups.entry((shape.function, sizes)).or_default().push(position);
    }
    let mut too_few = Vec::new();
    for group in groups.into_values() {
        if group.len() < how.planned_sets {
            group.iter().for_each(|&position| dispatches[position].pieces.clear());
            too_few.extend(group);
        } else {
            borrow_within(&group, dispatches, sets);
        }
    }
    let mut warnings = vec![Warning::new(
        WarningKind::Repaired,
        "the run was multiplexed: each dispatch borrows most counters from other launches of its kernel",
    )];
    warnings.extend(too_few.iter().min().map(|&first| {
        let message = format!(
            "{} dispatches, such as those of {}, have no counters: a kernel must be launched once \
             for each of the {} counter sets. Profile without --iteration-multiplexing",
            too_few.len(),
            excerpt(&dispatches[first].shape.kernel),
            how.planned_sets
        );
        Warning::of(WarningCode::UncountedLaunches, message).about("TooFew")
    }));
    warnings
}

/// A gap takes the next value in its round, or else the latest before it.
fn borrow_within(group: &[usize], dispatches: &mut [Joined], sets: &[usize]) {
    let mut seen = HashSet::new();
    let round_length = group.iter().take_while(|&&position| seen.insert(sets[position])).count();
    // The latest piece of each set, oldest first.
    let mut earlier = Vec::new();
    for round in group.chunks(round_length) {
        let own: Vec<_> = round.iter().map(|&at| (sets[at], dispatches[at].pieces[0])).collect();
        for (turn, &position) in round.iter().enumerate() {
            let ahead = &own[turn..];
            let behind = earlier.iter().filter(|(set, _)| ahead.iter().all(|next| next.0 != *set));
            let pieces = behind.chain(ahead.iter().rev()).map(|&(_, piece)| piece);
            dispatches[position].pieces = pieces.collect();
            earlier.retain(|&(set, _)| set != own[turn].0);
            earlier.push(own[turn]);
        }
    }
}
