//! Estimating the work that one run did not count, from the samples that fell on it.
//!
//! A function of a large file runs for a while before it gets [its probes](crate::late), and a
//! process that is killed loses what it has counted since its last harvest.

use foldhash::HashMap;
use gable_model::libraries;
use gable_model::timeline::StringId;

use crate::bursts::{FunctionShare, Pace, Shares};
use crate::pass::RecordedPass;
use crate::rows::Rows;
use crate::samples::{Sample, State, Stints};
use crate::work::{Count, Measure, Work};

/// How much a function's pace is taken to differ between the original, early in a run, and its copy.
/// A simulation that starts from a regular state can be twice as fast there.
const DRIFT: f64 = 0.5;
/// A thread that ends runs on in the C library for less than this after its last harvest.
const WINDING_UP_NS: u64 = 2_000_000;
const FEWEST_SAMPLES: f64 = 4.0;

/// When each function and each thread was counted.
pub struct Coverage {
    /// By process and function, the first sample in a copy.
    first_copies_ns: HashMap<(Option<u32>, StringId), u64>,
    /// By thread.
    last_harvests_ns: HashMap<u32, u64>,
}

/// What one kernel did uncounted.
#[derive(Default)]
pub struct Gap {
    pub work: Work,
    /// Of the kernel itself, if that is a function.
    pub calls: u64,
    /// The standard uncertainties of its FLOPs and of its instructions.
    pub uncertainties: [f64; 2],
    /// The last sample that fell on it.
    pub until_ns: Option<u64>,
    /// Whether the kernel has too few samples to show what ran without probes.
    pub is_unseen: bool,
}

/// The samples of one function in one kernel.
#[derive(Default)]
struct Seen {
    /// In its light copy.
    light: u64,
    uncounted: Stints,
    is_standard: bool,
    until_ns: Option<u64>,
}

/// What [`Gap::uncertainties`] are of.
pub const MEASURES: [Measure; 2] = [Work::flops, |work| work[Count::Instructions]];

impl Coverage {
    pub fn new(run: &RecordedPass, last_harvests_ns: HashMap<u32, u64>) -> Self {
        let mut first_copies_ns = HashMap::<_, u64>::default();
        for sample in run.samples.all.iter().filter(|sample| run.samples.sites[sample.site].is_copy)
        {
            let first_ns = first_copies_ns.entry(key(run, sample)).or_insert(sample.ns);
            *first_ns = sample.ns.min(*first_ns);
        }
        Self { first_copies_ns, last_harvests_ns }
    }

    /// Whether a sample fell on code that has its probes by now.
    fn has_probes(&self, run: &RecordedPass, sample: &Sample) -> bool {
        let file = run.samples.sites[sample.site].file.as_ref();
        // The first instructions of a call run in the original for good.
        file.is_none_or(|file| !run.slots.deferred.contains(file))
            || self.first_copies_ns.get(&key(run, sample)).is_some_and(|&ns| ns <= sample.ns)
    }

    fn is_lost(&self, run: &RecordedPass, sample: &Sample) -> bool {
        run.samples.sites[sample.site].is_copy
            && self
                .last_harvests_ns
                .get(&sample.thread)
                .is_none_or(|&ns| ns + WINDING_UP_NS < sample.ns)
    }

    /// Drops the samples that the heavy copy has made too many. For each kernel that loses some, it
    /// gives how many periods each of the others then stands for.
    pub fn drop_slowed_samples(
        &self,
        run: &mut RecordedPass,
        paces: &HashMap<StringId, Pace>,
    ) -> HashMap<StringId, f64> {
        let mut sums = HashMap::<_, (f64, f64)>::default();
        let mut samples = std::mem::take(&mut run.samples.all);
        samples.retain(|sample| {
            let site = &run.samples.sites[sample.site];
            let kernel = run.kernel_of(sample).unwrap_or(site.functions[0]);
            let pace = paces.get(&kernel).copied().unwrap_or(Pace::AsMeasured);
            let is_slowed = pace != Pace::AsMeasured && self.has_probes(run, sample);
            if (is_slowed || site.state == State::InRuntime) && run.bursts.contains(sample.ns) {
                return false;
            } else if let Pace::Scaled(scale) = pace {
                let (periods, count) = sums.entry(kernel).or_default();
                *periods += if is_slowed { scale } else { 1.0 };
                *count += 1.0;
            }
            true
        });
        run.samples.all = samples;
        sums.into_iter().map(|(kernel, (periods, count))| (kernel, periods / count)).collect()
    }

    /// The gaps in the `rows` of each kernel.
    pub fn gaps(
        &self,
        run: &RecordedPass,
        rows: &Rows,
        shares: &HashMap<StringId, Shares>,
    ) -> HashMap<StringId, Gap> {
        let attribution = &run.attribution;
        let mut kernels = HashMap::<_, HashMap<_, Seen>>::default();
        // Any region may have done arithmetic in functions that no sample met.
        let may_hide = !attribution.invocations.is_empty() && run.slots.defers_arithmetic();
        kernels.extend(attribution.counts.keys().map(|&kernel| (kernel, HashMap::default())));
        for sample in &run.samples.all {
            let site = &run.samples.sites[sample.site];
            let Some(kernel) = run.kernel_of(sample).filter(|_| site.state == State::Running)
            else {
                continue;
            };
            let seen = kernels.entry(kernel).or_default().entry(site.functions[0]).or_default();
            let is_selected = || {
                let invocation = attribution.at(sample.thread, sample.ns);
                invocation.is_none_or(|at| rows.of(&attribution.invocations[at]).is_some())
            };
            if self.has_probes(run, sample) && !self.is_lost(run, sample) {
                seen.light += u64::from(!run.bursts.contains(sample.ns));
            } else if is_selected() {
                seen.uncounted.add(sample);
                seen.is_standard = site.file.as_deref().is_some_and(libraries::is_standard);
                seen.until_ns = seen.until_ns.max(Some(sample.ns));
            }
        }
        let gaps = kernels.into_iter().map(|(kernel, functions)| {
            let counted = shares.get(&kernel).map(|shares| &shares.functions);
            (kernel, gap(&functions, counted.unwrap_or(&HashMap::default()), may_hide))
        });
        gaps.collect()
    }
}

fn key(run: &RecordedPass, sample: &Sample) -> (Option<u32>, StringId) {
    (run.pids.get(&sample.thread).copied(), run.samples.sites[sample.site].functions[0])
}

/// Each function goes on at the pace of its light copy. Those with no known pace add no work, but
/// as much uncertainty as they would do at the pace of the whole kernel.
fn gap(
    functions: &HashMap<StringId, Seen>,
    counted: &HashMap<StringId, FunctionShare>,
    may_hide: bool,
) -> Gap {
    let mut all = Work::default();
    counted.values().for_each(|function| all.add(&function.work, 1));
    let mut gap = Gap::default();
    let mut variances = [0.0; 2];
    let mut paced_samples = 0.0;
    let mut unpaced_samples = f64::from(u8::from(may_hide));
    for (function, seen) in functions {
        let [light, missed] = [seen.light, seen.uncounted.samples].map(|samples| samples as f64);
        let counted = counted.get(function).filter(|at| light > 0.0 && at.light_share() > 0.0);
        // A stray call of the C library is no reason to doubt the kernel's arithmetic.
        if counted.is_none() && seen.is_standard && all.flops() > 0 {
            continue;
        }
        gap.until_ns = gap.until_ns.max(seen.until_ns);
        let Some(counted) = counted else {
            unpaced_samples += missed;
            continue;
        };
        let worth = light / counted.light_share();
        paced_samples += worth;
        gap.work.add(&counted.work.scaled(missed / worth), 1);
        // The call that was under way when its probes came has been counted.
        gap.calls += (counted.calls.saturating_sub(1) as f64 * missed / worth) as u64;
        let in_samples =
            seen.uncounted.count as f64 + missed.powi(2) * (1.0 / light + DRIFT.powi(2));
        for (variance, measure) in variances.iter_mut().zip(MEASURES) {
            *variance += (measure(&counted.work) as f64 / worth).powi(2) * in_samples;
        }
    }
    let unpaced_share = unpaced_samples / paced_samples.max(1.0);
    gap.uncertainties = [0, 1]
        .map(|at| variances[at].sqrt().hypot(unpaced_share * MEASURES[at](&all).max(1) as f64));
    gap.is_unseen = gap.until_ns.is_none() && paced_samples < FEWEST_SAMPLES;
    gap
}
