//! Where each row lies in the timeline, which is that of the run for times.
//!
//! A range or a parallel region was timed in that run. A function was not: its calls were timed in
//! a later run or not at all, so it is placed where the samples found it.

use std::collections::BTreeMap;

use foldhash::HashMap;
use gable_model::timeline::StringId;

use crate::enclosure::{Enclosure, Moment};
use crate::pass::RecordedPass;
use crate::rows::Row;
use crate::samples::PERIOD_NS;
use crate::table::Origin;
use crate::tally::Tally;

/// The times of samples in order, by thread.
type SampleTimes = BTreeMap<u32, Vec<u64>>;

/// What the run for times shows of where functions ran.
pub struct Locator<'a> {
    run: &'a RecordedPass,
    samples: HashMap<StringId, HashMap<Enclosure, SampleTimes>>,
}

impl<'a> Locator<'a> {
    pub fn new(run: &'a RecordedPass) -> Self {
        let mut samples = HashMap::<_, HashMap<_, SampleTimes>>::default();
        let is_timed = |function: &StringId| run.attribution.counts.contains_key(function);
        for sample in &run.samples.all {
            let function = run.samples.sites[sample.site].owner(is_timed);
            let enclosure = run.enclosures.at(Moment { thread: sample.thread, ns: sample.ns });
            let threads = samples.entry(function).or_default().entry(enclosure).or_default();
            threads.entry(sample.thread).or_default().push(sample.ns);
        }
        let all = samples.values_mut().flat_map(HashMap::values_mut).flat_map(BTreeMap::values_mut);
        all.for_each(|times| times.sort_unstable());
        Self { run, samples }
    }

    /// The origin of each of `rows`.
    pub fn rows(&self, rows: &[Row]) -> Vec<Origin> {
        let mut origins = Vec::from_iter(rows.iter().map(|row| self.origin(row.start)));
        let mut calls = HashMap::<_, BTreeMap<_, Vec<_>>>::default();
        for (place, row) in rows.iter().enumerate().filter(|(_, row)| row.is_from_later_run) {
            let threads = calls.entry((row.kernel, row.enclosure)).or_default();
            threads.entry(row.start.thread).or_default().push(place);
        }
        let first_moments = std::cell::LazyCell::new(|| self.run.enclosures.first_moments());
        for ((function, enclosure), threads) in calls {
            let Some(sampled) = self.samples.get(&function).and_then(|all| all.get(&enclosure))
            else {
                // No sample met these calls, but their regions may be there.
                let region = first_moments.get(&enclosure).map(|&moment| self.origin(moment));
                let origin = region.unwrap_or_else(|| self.without_thread(function));
                threads.values().flatten().for_each(|&place| origins[place] = origin);
                continue;
            };
            // The threads of the two runs correspond in the order of their ids.
            let sampled = Vec::from_iter(sampled);
            for (number, places) in threads.values().enumerate() {
                let (&thread, times) = sampled[number * sampled.len() / threads.len()];
                let durations_ns = Vec::from_iter(places.iter().map(|&at| rows[at].duration_ns));
                let is_inside = |ns| self.run.enclosures.at(Moment { thread, ns }) == enclosure;
                for (&place, ns) in places.iter().zip(starts(&durations_ns, times, is_inside)) {
                    origins[place] = self.origin(Moment { thread, ns });
                }
            }
        }
        origins
    }

    /// The origin of the one row of a function whose calls were not timed: its first sample. It has
    /// no thread if the function ran in different regions, since its counts would go to one of them.
    /// Likewise it has no process if it ran in several.
    pub fn function(&self, function: StringId, counts: Option<&Tally>) -> Origin {
        let threads = self.samples.get(&function).into_iter().flat_map(HashMap::values).flatten();
        let mut pids = threads.filter_map(|(thread, _)| self.run.pids.get(thread));
        if pids.next().is_some_and(|first| pids.any(|other| other != first)) {
            return Origin { pid: None, ..self.without_thread(function) };
        }
        let sampled = self.samples.get(&function).into_iter().flat_map(HashMap::keys);
        let counted = counts.and_then(|counts| counts.enclosures.get(&function));
        let mut enclosures = sampled.chain(counted.into_iter().flatten());
        let first = enclosures.next();
        match self.first_sample(function) {
            Some(moment) if enclosures.all(|other| Some(other) == first) => self.origin(moment),
            _ => self.without_thread(function),
        }
    }

    fn first_sample(&self, function: StringId) -> Option<Moment> {
        let threads = self.samples.get(&function)?.values().flatten();
        threads.map(|(&thread, times)| Moment { thread, ns: times[0] }).min_by_key(|at| at.ns)
    }

    fn origin(&self, Moment { thread, ns }: Moment) -> Origin {
        let pid = self.run.pids.get(&thread).copied();
        Origin { pid, thread: Some(thread), start_ns: Some(ns) }
    }

    fn without_thread(&self, function: StringId) -> Origin {
        match self.first_sample(function) {
            Some(moment) => Origin { thread: None, ..self.origin(moment) },
            None => {
                let pid = self.run.outcome.pid;
                let is_alone = self.run.pids.values().all(|&other| other == pid);
                Origin { pid: is_alone.then_some(pid), ..Origin::default() }
            }
        }
    }
}

/// Spreads calls that followed one another over the samples that were taken of such calls, of which
/// there is one at least. Each start is a time that `is_inside` holds for, as it does for the samples.
fn starts(durations_ns: &[u64], samples_ns: &[u64], is_inside: impl Fn(u64) -> bool) -> Vec<u64> {
    let samples_per_ns = samples_ns.len() as f64 / durations_ns.iter().sum::<u64>().max(1) as f64;
    let last = samples_ns.len() - 1;
    let mut before_ns = 0;
    let start = |&duration_ns: &u64| {
        // By its middle, since a start that is a little early would land in the call before.
        let position = (before_ns + duration_ns / 2) as f64 * samples_per_ns;
        before_ns += duration_ns;
        let until_sample_ns = ((1.0 - position.fract()) * PERIOD_NS as f64) as u64;
        let middle_ns = samples_ns[last.min(position as usize)].saturating_sub(until_sample_ns);
        let guess_ns = middle_ns.saturating_sub(duration_ns / 2);
        let sample_ns = samples_ns[last.min(samples_ns.partition_point(|&ns| ns < guess_ns))];
        let start_ns = guess_ns.max(sample_ns.saturating_sub(PERIOD_NS));
        if is_inside(start_ns) { start_ns } else { sample_ns }
    };
    durations_ns.iter().map(start).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_of_a_slower_run_start_where_their_samples_do() {
        let ms = |ms: u64| ms * PERIOD_NS;
        let samples_ns = Vec::from_iter((101..=110).chain(201..=230).map(ms));
        assert_eq!(starts(&[ms(12), ms(36)], &samples_ns, |_| true), [ms(100), ms(200)]);
        let is_inside = |ns| ns > ms(100);
        assert_eq!(starts(&[ms(12), ms(36)], &samples_ns, is_inside), [ms(101), ms(200)]);
    }
}
