//! A host launches ahead of its GPU, so a step is over only when the GPU has done its work.

use gable_model::ScanError;
use gable_model::timeline::{Activity, Ordered};

/// For each of the host's sorted times, when the GPU had finished what was launched before it.
pub(super) fn caught_up(trace: &Ordered, times_ns: &[u64]) -> Result<Vec<u64>, ScanError> {
    // For each time that has passed, the last call before it. Their ids rise.
    let mut last_calls = Vec::new();
    let mut last_call = 0;
    // The work that began last, and not that which ended last: a kernel may outlive many steps.
    let mut ends_ns = vec![0; times_ns.len()];
    trace.for_each(|event| {
        while times_ns.get(last_calls.len()).is_some_and(|&ns| ns <= event.start_ns) {
            last_calls.push(last_call);
        }
        match event.activity {
            Activity::Call(_) | Activity::GraphLaunch(_) => {
                last_call = event.correlation.max(last_call)
            }
            Activity::Kernel(_) | Activity::Transfer(_)
                if (1..=last_call).contains(&event.correlation) =>
            {
                let place = last_calls.partition_point(|&call| call < event.correlation);
                ends_ns.get_mut(place).into_iter().for_each(|end_ns| *end_ns = event.end_ns);
            }
            _ => {}
        }
    })?;
    let latest = times_ns.iter().zip(ends_ns).scan(0, |latest_ns, (&time_ns, end_ns)| {
        *latest_ns = time_ns.max(end_ns).max(*latest_ns);
        Some(*latest_ns)
    });
    Ok(latest.collect())
}
