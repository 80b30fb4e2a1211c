//! Sorts the launches of one kernel into classes that may behave differently.

use crate::engine::Seen;

/// Launches of one grid are of two classes if one takes this many times as long as the other, and
/// longer by more than short kernels vary, with none in between.
const APART: f64 = 2.0;
const APART_NS: f64 = 5000.0;
/// A class with less of the kernel's time joins the one that is most like it.
const LEAST_SHARE: f64 = 0.05;
/// With more classes than this, only durations tell them apart, in powers of [`ROUGH_BASE`].
const MOST_CLASSES: usize = 16;
const ROUGH_BASE: u64 = 4;

/// Launches, by their places among those of their kernel.
pub(super) type Class = Vec<usize>;

/// The classes of a kernel's `launches`, with the most time first; none if they are all alike. On a
/// CPU, other programs make times vary, so only a slow first call is set apart.
pub(super) fn sort(launches: &[&Seen], is_cpu: bool) -> Vec<Class> {
    let each_ns = |place: usize| launches[place].duration_ns / launches[place].calls.max(1) as f64;
    let total_ns = |class: &Class| class.iter().map(|&at| launches[at].duration_ns).sum::<f64>();
    let (mut timed, untimed): (Class, Class) =
        (0..launches.len()).partition(|&at| each_ns(at) > 0.0);
    timed.sort_by(|&a, &b| {
        launches[a].grid.cmp(&launches[b].grid).then(each_ns(a).total_cmp(&each_ns(b)))
    });
    let are_alike = |&a: &usize, &b: &usize| {
        let is_near = each_ns(b) <= APART * each_ns(a) + APART_NS;
        launches[a].grid == launches[b].grid
            && (is_near || is_cpu && !(b == 0 && timed.last() == Some(&0)))
    };
    let mut classes = Vec::from_iter(timed.chunk_by(are_alike).map(Vec::from));
    if classes.len() > MOST_CLASSES {
        let rough = |&place: &usize| (each_ns(place) as u64).max(1).ilog(ROUGH_BASE);
        timed.sort_by_key(rough);
        classes = timed.chunk_by(|a, b| rough(a) == rough(b)).map(Vec::from).collect();
    }

    let least_ns = LEAST_SHARE * total_ns(&timed);
    // Beside a slow first call, the others may hold little of the time.
    let has_cold_start = |classes: &[Class]| classes.iter().any(|class| is_cold(class, launches));
    let least_ns = if has_cold_start(&classes) {
        LEAST_SHARE * (total_ns(&timed) - launches[0].duration_ns)
    } else {
        least_ns
    };
    let (mut large, small): (Vec<_>, Vec<_>) =
        classes.into_iter().partition(|it| total_ns(it) >= least_ns);
    if large.len() < 2 {
        return Vec::new();
    }
    let mean_ns =
        |class: &Class| class.iter().map(|&at| each_ns(at)).sum::<f64>() / class.len() as f64;
    let means_ns = Vec::from_iter(large.iter().map(mean_ns));
    for class in small {
        let distance = |&place: &usize| (means_ns[place] / mean_ns(&class)).ln().abs();
        let nearest = (0..large.len()).min_by(|a, b| distance(a).total_cmp(&distance(b)));
        large[nearest.unwrap_or_default()].extend(class);
    }
    large.sort_by(|a, b| total_ns(b).total_cmp(&total_ns(a)));
    large[0].extend(untimed);
    large
}

/// Whether a class is only the first launch, which took longer than later ones of its size.
pub(super) fn is_cold(class: &[usize], launches: &[&Seen]) -> bool {
    let [first, later @ ..] = launches else { return false };
    let mut alike = later.iter().filter(|launch| launch.grid == first.grid).peekable();
    class == [0]
        && first.calls == 1
        && alike.peek().is_some()
        && !alike.any(|launch| launch.duration_ns / launch.calls as f64 >= first.duration_ns)
}

#[cfg(test)]
mod tests {
    use gable_model::Dispatch;

    use super::*;

    fn classes(launches: &[(u64, f64)], is_cpu: bool) -> Vec<Class> {
        let seen = |&(grid, us): &(u64, f64)| Seen {
            dispatch: Dispatch { id: 0, kernel: "".into(), gpu: 0 },
            duration_ns: us * 1e3,
            calls: 1,
            grid: Some(grid),
            group: None,
        };
        let launches = Vec::from_iter(launches.iter().map(seen));
        let mut classes = sort(&Vec::from_iter(&launches), is_cpu);
        classes.iter_mut().for_each(|class| class.sort_unstable());
        classes
    }

    #[test]
    fn grids_and_gaps_in_time_part_launches_and_a_small_class_joins_its_like() {
        let launches = [(1, 100.0), (2, 90.0), (1, 900.0), (1, 120.0), (3, 30.0), (1, f64::NAN)];
        assert_eq!(classes(&launches, false), [vec![2, 5], vec![0, 3], vec![1, 4]]);
        assert!(classes(&[(1, 2.0), (1, 6.0), (1, 16.0)], false).is_empty());
    }

    #[test]
    fn on_a_cpu_only_a_slow_first_call_is_apart_however_slow() {
        assert_eq!(classes(&[(1, 9000.0), (1, 10.0), (1, 90.0)], true), [vec![0], vec![1, 2]]);
        assert!(classes(&[(1, 10.0), (1, 900.0), (1, 10.0)], true).is_empty());
    }

    #[test]
    fn many_grids_give_few_classes_that_hold_every_launch() {
        let launches = Vec::from_iter((1..=3000).map(|grid| (grid, grid as f64)));
        let classes = classes(&launches, false);
        assert_eq!((classes.len(), classes.concat().len()), (2, 3000));
    }
}
