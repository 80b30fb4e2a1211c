//! Fills in what a multiplexed run did not measure of a launch, from others of its kind.

use std::collections::HashMap;

use super::run::{Counts, Launch, Values};

/// How many timed launches stand in for one that was counted instead.
const TIMED_NEIGHBOURS: usize = 16;
/// Launches are unlike if the slow tenth takes this many times as long as the quick tenth,
const UNLIKE_RATIO: u64 = 2;
/// and the difference is more than short kernels vary by themselves.
const UNLIKE_NS: u64 = 10_000;

/// A launch is like the counted ones if its time is within this part of theirs, or within this.
const TYPICAL_DIVISOR: u64 = 5;
const TYPICAL_NS: u64 = 2000;

/// The positions of the launches that take turns with each other, among the `chosen`.
pub(super) fn kinds(launches: &[Launch], chosen: impl Fn(usize) -> bool) -> Vec<Vec<usize>> {
    let mut kinds: HashMap<_, Vec<_>> = HashMap::new();
    for (position, launch) in launches.iter().enumerate() {
        if launch.thread.is_some() && chosen(position) {
            kinds.entry((launch.process, launch.kind)).or_default().push(position);
        }
    }
    kinds.into_values().collect()
}

/// Gives each launch that was counted instead of being timed the mean duration of the next timed ones of its kind,
/// and lets it begin when the launch before it ended.
pub(super) fn fill_times(launches: &mut [Launch]) {
    let mut durations_ns = HashMap::new();
    for mut kind in kinds(launches, |_| true) {
        let counted = Vec::from_iter(kind.extract_if(.., |at| {
            launches[*at].counts.is_some() && launches[*at].span_ns.is_none()
        }));
        kind.retain(|&at| launches[at].span_ns.is_some());
        for position in counted.into_iter().filter(|_| !kind.is_empty()) {
            let next = kind.partition_point(|&at| at < position).min(kind.len() - 1);
            let near = &kind[next..kind.len().min(next + TIMED_NEIGHBOURS)];
            let total_ns: u64 = near.iter().filter_map(|&at| launches[at].duration_ns()).sum();
            durations_ns.insert(position, total_ns / near.len() as u64);
            let resources = launches[near[0]].resources;
            launches[position].resources.learn(resources);
            launches[position].sampled = launches[near[0]].sampled.clone();
        }
    }
    let mut end_ns = 0;
    for (position, launch) in launches.iter_mut().enumerate() {
        if let Some(duration_ns) = durations_ns.get(&position) {
            launch.span_ns = Some((end_ns, end_ns + duration_ns));
        }
        end_ns = launch.span_ns.map_or(end_ns, |(_, end_ns)| end_ns);
    }
}

/// The values of `pass` for each launch of `kind`: its own, or else the mean of the latest round to
/// have begun. Nothing, if no launch was counted in that pass.
pub(super) fn values(launches: &[Launch], kind: &[usize], pass: usize) -> Vec<Values> {
    let counts = |position: usize| launches[position].counts.as_ref();
    let counted = kind.iter().filter_map(|&position| Some((position, counts(position)?)));
    let counted = Vec::from_iter(counted.filter(|(_, counts)| counts.pass == pass));
    let rounds = counted.chunk_by(|(_, first), (_, second)| first.round == second.round);
    let rounds = Vec::from_iter(rounds.map(|round| (round[0].0, mean(round))));
    let estimate = |&position: &usize| {
        let own = counts(position).filter(|own| own.pass == pass).map(|own| &own.values);
        let latest = rounds.partition_point(|&(first, _)| first <= position).saturating_sub(1);
        own.or(rounds.get(latest).map(|(_, mean)| mean)).cloned()
    };
    kind.iter().map_while(estimate).collect()
}

/// Taken over differences, so that equal values keep every digit.
fn mean(round: &[(usize, &Counts)]) -> Values {
    let mean = |(index, &first): (usize, &f64)| {
        let value = |counts: &Counts| counts.values.get(index).copied().unwrap_or(f64::NAN);
        let excess: f64 = round.iter().map(|(_, counts)| value(counts) - first).sum();
        first + excess / round.len() as f64
    };
    round[0].1.values.iter().enumerate().map(mean).collect()
}

/// Whether the launches of a kind take so different times that a few cannot stand for all.
pub(super) fn are_unlike(launches: &[Launch], kind: &[usize]) -> bool {
    // The first often finds the caches cold.
    let timed = kind.iter().skip(1).map(|&at| &launches[at]).filter(|it| it.counts.is_none());
    let mut durations_ns = Vec::from_iter(timed.filter_map(Launch::duration_ns));
    durations_ns.sort_unstable();
    let tenth = durations_ns.len() / 10;
    let ends = durations_ns.get(tenth).zip(durations_ns.iter().nth_back(tenth));
    ends.is_some_and(|(&quick, &slow)| slow > UNLIKE_RATIO * quick && slow > quick + UNLIKE_NS)
}

/// Whether samples tell more of a kind than its counted launches do, since those are not typical.
pub(super) fn is_better_sampled(launches: &[Launch], kind: &[usize]) -> bool {
    let all = || kind.iter().map(|&position| &launches[position]);
    let durations_ns = |chosen: fn(&Launch) -> bool| {
        Vec::from_iter(all().filter(|it| chosen(it)).filter_map(Launch::duration_ns))
    };
    // A counted launch has the time of those that followed it.
    let mut counted_ns = durations_ns(|it| it.counts.is_some());
    counted_ns.sort_unstable();
    let Some(&usual_ns) = counted_ns.get(counted_ns.len() / 2) else { return false };
    let total_ns: u64 = durations_ns(|_| true).iter().sum();
    let sampled_ns: u64 = durations_ns(|it| it.sampled.is_some()).iter().sum();
    let is_like = |ns: &u64| ns.abs_diff(usual_ns) <= (usual_ns / TYPICAL_DIVISOR).max(TYPICAL_NS);
    let like_ns: u64 = durations_ns(|_| true).into_iter().filter(is_like).sum();
    sampled_ns > like_ns && 4 * like_ns < 3 * total_ns
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timed(start_ns: u64, end_ns: u64) -> Launch {
        Launch { thread: Some(0), span_ns: Some((start_ns, end_ns)), ..Launch::default() }
    }

    fn counted(pass: usize, round: u32, value: f64) -> Launch {
        let counts = Some(Counts { pass, round, values: [value].into() });
        Launch { thread: Some(0), counts, ..Launch::default() }
    }

    #[test]
    fn a_launch_keeps_its_own_values_and_borrows_from_its_round() {
        let mut launches = [
            timed(100, 190),
            counted(0, 0, 1.0),
            counted(1, 0, 7.0),
            timed(500, 510),
            counted(0, 1, 2.0),
            counted(0, 1, 4.0),
            timed(900, 930),
        ];
        let kind = Vec::from_iter(0..7);
        let pass = |pass| Vec::from_iter(values(&launches, &kind, pass).iter().map(|it| it[0]));
        assert_eq!(pass(0), [1.0, 1.0, 1.0, 1.0, 2.0, 4.0, 3.0]);
        assert_eq!((pass(1), pass(2)), (vec![7.0; 7], vec![]));

        fill_times(&mut launches);
        let spans =
            [(100, 190), (190, 210), (210, 230), (500, 510), (510, 540), (540, 570), (900, 930)];
        assert_eq!(launches.map(|launch| launch.span_ns.unwrap()), spans);
    }
}
