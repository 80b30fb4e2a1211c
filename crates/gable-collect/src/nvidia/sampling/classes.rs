//! Sorts the work of a GPU into classes, whose members are taken to work at the same rates.

use std::collections::HashMap;

use gable_model::timeline::Direction;

use super::window::Span;
use crate::profile::run::{Launch, fingerprint};

/// Launches of one kernel and shape are of two classes if no duration lies between theirs, and one
/// is longer by this factor and by more than short kernels vary.
const APART: f64 = 1.2;
const APART_NS: f64 = 1000.0;

/// A copy or a fill.
pub(in crate::nvidia) struct Transfer {
    pub gpu: Option<u32>,
    pub direction: Direction,
    pub span_ns: (u64, u64),
}

#[derive(Default)]
pub(super) struct Class {
    /// The positions of its launches; none for transfers.
    pub launches: Vec<usize>,
    pub members: usize,
    pub total_ns: f64,
    /// How much of that other work ran too.
    pub shared_ns: f64,
}

/// The classes of a GPU's work, and all that work in the order of its starts.
pub(super) fn sort(
    gpu: u32,
    launches: &[Launch],
    transfers: &[Transfer],
) -> (Vec<Class>, Vec<Span>) {
    // Of each member: its duration, its start, and its position if it is a launch.
    let mut kinds = HashMap::<u64, Vec<_>>::new();
    // Launches share their names, so each is read once.
    let mut names = HashMap::new();
    let mut add = |kind, (start_ns, end_ns): (u64, u64), position| {
        if start_ns < end_ns {
            kinds.entry(kind).or_default().push((end_ns - start_ns, start_ns, position));
        }
    };
    for (position, launch) in launches.iter().enumerate().filter(|(_, it)| it.gpu == Some(gpu)) {
        let name = *names.entry(launch.name.as_ptr()).or_insert_with(|| fingerprint(&launch.name));
        let kind = fingerprint((name, launch.sizes, launch.resources.shared_bytes));
        launch.span_ns.inspect(|&span_ns| add(kind, span_ns, Some(position)));
    }
    for transfer in transfers.iter().filter(|it| it.gpu == Some(gpu)) {
        add(fingerprint(transfer.direction), transfer.span_ns, None);
    }
    let mut kinds = Vec::from_iter(kinds);
    kinds.sort_unstable_by_key(|&(kind, _)| kind);

    let mut classes = Vec::new();
    let mut spans = Vec::new();
    for (_, mut members) in kinds {
        members.sort_unstable();
        for alike in members.chunk_by(|a, b| b.0 as f64 <= a.0 as f64 * APART + APART_NS) {
            let class = classes.len();
            spans.extend(alike.iter().map(|&(ns, start_ns, _)| Span {
                start_ns,
                end_ns: start_ns + ns,
                class,
            }));
            classes.push(Class {
                launches: alike.iter().filter_map(|&(.., position)| position).collect(),
                members: alike.len(),
                total_ns: alike.iter().map(|&(ns, ..)| ns as f64).sum(),
                shared_ns: 0.0,
            });
        }
    }
    spans.sort_unstable_by_key(|span| (span.start_ns, span.class));
    note_sharing(&mut classes, &spans);
    (classes, spans)
}

fn note_sharing(classes: &mut [Class], spans: &[Span]) {
    // The stretches in which two or more ran, which do not overlap each other.
    let mut shared: Vec<(u64, u64)> = Vec::new();
    let mut busy_until_ns = 0;
    for span in spans {
        let start_ns = span.start_ns.max(shared.last().map_or(0, |&(_, end_ns)| end_ns));
        let end_ns = span.end_ns.min(busy_until_ns);
        shared.extend((start_ns < end_ns).then_some((start_ns, end_ns)));
        busy_until_ns = busy_until_ns.max(span.end_ns);
    }
    let mut total_ns = 0;
    let before_ns = Vec::from_iter(shared.iter().map(|(start_ns, end_ns)| {
        total_ns += end_ns - start_ns;
        total_ns - (end_ns - start_ns)
    }));
    let until = |time_ns: u64| {
        let last = shared.partition_point(|&(start_ns, _)| start_ns < time_ns).checked_sub(1);
        last.map_or(0, |last| before_ns[last] + time_ns.min(shared[last].1) - shared[last].0)
    };
    for span in spans {
        classes[span.class].shared_ns += (until(span.end_ns) - until(span.start_ns)) as f64;
    }
}
