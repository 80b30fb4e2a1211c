//! What the launcher knows of kernels that wait for other work, and so must not run alone.

use std::collections::HashMap;

use crate::profile::run::Run;

/// What a busy machine may add to any wait.
const LEEWAY_MS: u64 = 2000;
/// How many times longer a kernel may take while the hardware counts, and with code added to it.
const COUNTED_SLOWDOWN: u64 = 10;
const INSTRUMENTED_SLOWDOWN: u64 = 1000;
/// A gap this long ends a stretch of work, as the host has stopped running ahead.
const PAUSE_NS: u64 = 100_000;

/// The positions and the times of the launches of each process, in the order of their starts.
fn by_process(timed: &Run) -> impl Iterator<Item = Vec<((u64, u64), usize)>> {
    let mut processes = HashMap::<_, Vec<_>>::new();
    for (position, launch) in timed.launches.iter().enumerate() {
        processes.entry(launch.process).or_default().extend(launch.span_ns.zip(Some(position)));
    }
    processes.into_values().map(|mut launches| {
        launches.sort_unstable();
        launches
    })
}

/// Whether each launch ran beside one of another stream, for which it may have been waiting.
pub(super) fn overlapping(timed: &Run) -> Vec<bool> {
    let mut overlaps = vec![false; timed.launches.len()];
    let queue = |position: usize| (timed.launches[position].gpu, timed.launches[position].stream);
    for launches in by_process(timed) {
        // The latest launch of each stream, and its end.
        let mut running: Vec<(usize, u64)> = Vec::new();
        for ((start_ns, end_ns), position) in launches {
            running.retain(|&(other, end_ns)| end_ns > start_ns && queue(other) != queue(position));
            running.iter().for_each(|&(other, _)| overlaps[other] = true);
            overlaps[position] = !running.is_empty();
            running.push((position, end_ns));
        }
    }
    overlaps
}

/// How long a rerun waits for the GPU to be idle: longer than it was ever busy at a stretch.
pub(super) fn patience_ms(timed: &Run) -> u64 {
    let mut longest_ns = 0;
    for launches in by_process(timed) {
        let mut stretch = (0, 0);
        for ((start_ns, end_ns), _) in launches {
            let goes_on = start_ns < stretch.1 + PAUSE_NS;
            stretch = (if goes_on { stretch.0 } else { start_ns }, end_ns.max(stretch.1));
            longest_ns = longest_ns.max(stretch.1.saturating_sub(stretch.0));
        }
    }
    LEEWAY_MS + 2 * longest_ns / 1_000_000
}

/// How long a launch may take in a pass, if the longest took `longest_ns` without counters.
pub(super) fn stall_ms(longest_ns: u64, is_instrumented: bool) -> u64 {
    let slowdown = if is_instrumented { INSTRUMENTED_SLOWDOWN } else { COUNTED_SLOWDOWN };
    // Adding code to a large kernel takes seconds.
    let leeway_ms = if is_instrumented { 30 * LEEWAY_MS } else { 2 * LEEWAY_MS };
    leeway_ms + longest_ns.saturating_mul(slowdown) / 1_000_000
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::run::Launch;

    #[test]
    fn only_launches_of_different_streams_overlap() {
        let spans = [(1, 0, 100), (1, 90, 200), (2, 300, 900), (1, 400, 500), (1, 900, 950)];
        let launches = spans.map(|(stream, start_ns, end_ns)| Launch {
            stream,
            span_ns: Some((start_ns, end_ns)),
            ..Launch::default()
        });
        let run = Run { launches: launches.into(), ..Run::default() };
        assert_eq!(overlapping(&run), [false, false, true, true, false]);
    }
}
