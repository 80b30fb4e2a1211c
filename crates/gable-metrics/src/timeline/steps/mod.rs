//! The steps of a program: where their time goes, which are unlike the rest, and what a fix would gain.

mod boundaries;
mod division;
mod lag;
mod losses;
mod overhead;
mod parts;
mod queue;
mod spans;

use std::ops::Range;
use std::sync::Arc;

use gable_model::ScanError;
use gable_model::timeline::Ordered;

use super::named::Named;
use super::sources::{Doings, Texts};
use boundaries::Boundaries;
pub use boundaries::StepBasis;
use division::Division;
pub use division::Launcher;
pub use losses::Loss;
use overhead::Overhead;
pub use parts::{Part, Parts};
use spans::Spans;

/// The first steps warm up for as long as they take this many times the upper quartile.
const WARM_UP: f64 = 1.5;
/// A slow step is above that quartile by this many times its distance from the lower one, and by
/// this share of itself.
const SLOW_SPREADS: f64 = 3.0;
const SLOW_SHARE: f64 = 0.25;
/// gable has held a step up if it took this share of it.
const HELD_UP: f64 = 0.1;
/// The last step of another profiler's trace is unfinished if it is below this share of that quartile.
const UNFINISHED: f64 = 0.1;
/// With this many steps between windows of records, those tell how long a step takes.
const ENOUGH_UNRECORDED: usize = 5;
/// Compiling again is named from this share of all steps' time.
const NOTABLE_RECOMPILATION: f64 = 0.05;

/// How a step stands among the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    /// It is the first, or one of the slow ones that follow that.
    WarmUp,
    /// Something was compiled in it.
    Compilation,
    /// gable held it up, to count a kernel or to begin sampling.
    HeldUp,
    /// The recording ended soon after it began.
    Unfinished,
    /// It is like most.
    Typical,
    /// It took far longer than most.
    Slow,
}

/// One time round a program's main loop.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// That of its marker, or else `step` and its number from 1.
    pub name: Arc<str>,
    /// When it began.
    pub start_ns: u64,
    /// Its time, in parts.
    pub parts: Parts,
    /// How it stands among the others.
    pub kind: StepKind,
    /// Whether its kernels were not all recorded, so that its parts are estimates. Their sum is exact.
    pub is_estimated: bool,
}

impl Step {
    /// From its start to its end.
    pub fn span(&self) -> Range<u64> {
        self.start_ns..self.start_ns + self.parts.total_ns()
    }

    /// Whether it shows the program's own pace.
    pub fn is_steady(&self) -> bool {
        matches!(self.kind, StepKind::Typical | StepKind::Slow)
    }
}

/// The steps of one process.
#[derive(Clone, Debug, PartialEq)]
pub struct Steps {
    /// What tells them apart.
    pub basis: StepBasis,
    /// In order.
    pub all: Vec<Step>,
    /// The time before the first.
    pub start_up_ns: u64,
    /// The mean of the steady ones or, if enough of those ran between windows of records, of those.
    pub typical: Parts,
    /// The median of the same.
    pub median_ns: u64,
    /// An estimate of what recording added to those. The mean and the median are without it.
    pub recording_ns: u64,
    /// How many they are.
    pub averaged: usize,
    /// Whether they ran between windows, at the program's own speed.
    pub is_estimated: bool,
    /// Whether a GPU worked for the process.
    pub has_gpu: bool,
}

impl Steps {
    /// How many are steady.
    pub fn steady(&self) -> usize {
        self.all.iter().filter(|step| step.is_steady()).count()
    }
}

/// Whether looking for steps is worth another pass over the events.
pub(super) fn may_have(is_python: bool, has_gpu: bool, regions: &[Named]) -> bool {
    is_python || has_gpu && regions.iter().any(|region| boundaries::is_marker(&region.name))
}

fn quantile(sorted_ns: &[u64], fraction: f64) -> f64 {
    let place = (fraction * sorted_ns.len().saturating_sub(1) as f64).round();
    sorted_ns.get(place as usize).map_or(0.0, |&ns| ns as f64)
}

fn sorted_ns<'a>(steps: impl Iterator<Item = &'a Step>) -> Vec<u64> {
    let mut all_ns = Vec::from_iter(steps.map(|step| step.parts.total_ns()));
    all_ns.sort_unstable();
    all_ns
}

/// `switches` are the times at which a profile stopped and began to record kernels.
pub(super) fn find(
    trace: &Ordered,
    (doings, is_python): (&Doings, bool),
    switches: &[(u64, bool)],
) -> Result<Option<(Steps, Vec<Loss>)>, ScanError> {
    let Some(Boundaries { basis, thread, steps, are_of_host }) =
        boundaries::find(trace, is_python)?
    else {
        return Ok(None);
    };
    let ends_ns = switches.iter().skip(1).map(|&(ns, _)| ns).chain([u64::MAX]);
    let pauses = switches.iter().zip(ends_ns).filter(|((_, is_on), _)| !is_on);
    let pauses: Spans = pauses.map(|(&(start_ns, _), end_ns)| start_ns..end_ns).collect();
    let mut times_ns = Vec::from_iter(steps.iter().flat_map(|(span, _)| [span.start, span.end]));
    if are_of_host && trace.census.kernels > 0 {
        times_ns = lag::caught_up(trace, &times_ns)?;
    }
    let mut host_starts_ns = Vec::new();
    let mut was_paused = false;
    let steps = steps.into_iter().zip(times_ns.as_chunks().0);
    let steps = steps.filter_map(|((span, name), &[start_ns, end_ns])| {
        let is_paused = pauses.ns_within(span.clone()) > 0;
        // The first after a pause waits for kernels that were not recorded.
        let is_estimated = std::mem::replace(&mut was_paused, is_paused) || is_paused;
        // What marks a repetition is not recorded in a pause.
        (basis != StepBasis::Repetition || !is_estimated).then_some(())?;
        host_starts_ns.push(span.start);
        Some((if is_estimated { span } else { start_ns..end_ns }, name, is_estimated))
    });
    let steps = Vec::from_iter(steps);
    let last_ns = steps.iter().map(|(span, ..)| span.end).max();
    let Some(whole) = steps.first().zip(last_ns).map(|((first, ..), last_ns)| first.start..last_ns)
    else {
        return Ok(None);
    };
    let mut durations_ns = Vec::from_iter(steps.iter().map(|(span, ..)| span.end - span.start));
    durations_ns.sort_unstable();
    let upper_ns = quantile(&durations_ns, 0.75);
    let mut overhead = Overhead::new(host_starts_ns.into_iter());
    let division = Division::of(trace, doings, thread, (whole.clone(), upper_ns as u64), |it| {
        overhead.add(&trace.process, it)
    })?;

    let mut texts = Texts::of(&trace.process);
    // Another profiler is switched on once the program has warmed up.
    let is_foreign = trace.process.is_foreign;
    let mut is_warm = is_foreign;
    let mut all = Vec::new();
    for ((span, name, is_estimated), number) in steps.into_iter().zip(1..) {
        let mut parts = Parts::default();
        division
            .moments
            .iter()
            .for_each(|(&part, spans)| parts[part] = spans.ns_within(span.clone()));
        let compiles = parts[Part::Compilation] > 0;
        is_warm |= number > 1 && !compiles && parts.total_ns() as f64 <= WARM_UP * upper_ns;
        let kind = match (compiles, is_warm) {
            (true, _) => StepKind::Compilation,
            _ if is_foreign
                && span.end == whole.end
                && (parts.total_ns() as f64) < UNFINISHED * upper_ns =>
            {
                StepKind::Unfinished
            }
            (_, false) => StepKind::WarmUp,
            _ if parts[Part::Gable] as f64 > HELD_UP * parts.total_ns() as f64 => StepKind::HeldUp,
            _ => StepKind::Typical,
        };
        let name = name.map_or_else(|| format!("step {number}").into(), |name| texts.text(name));
        all.push(Step { name, start_ns: span.start, parts, kind, is_estimated });
    }
    let recorded = Vec::from_iter(all.iter().filter(|step| step.is_steady() && !step.is_estimated));
    let recorded_spans = Spans::from_iter(recorded.iter().map(|step| step.span()));
    let recorded_count = recorded.len() as u64;
    if recorded.is_empty() {
        return Ok(None);
    }
    let example = Parts::mean(recorded.iter().map(|step| step.parts));
    let loading_ns =
        recorded.iter().map(|step| division.loading.ns_within(step.span())).sum::<u64>();
    let hidden_ns = (loading_ns / recorded_count).saturating_sub(example[Part::DataLoader]);
    for step in all.iter_mut().filter(|step| step.is_estimated) {
        let mut parts = example;
        parts[Part::DataLoader] = division.loading.ns_within(step.span()).saturating_sub(hidden_ns);
        for part in [Part::Compilation, Part::GarbageCollection] {
            parts[part] = step.parts[part];
        }
        step.parts = parts.fitted_to(step.parts.total_ns());
        // A host that recording does not slow waits longer, and could have filled that many more gaps.
        let waited_ns = division.waiting.ns_within(step.span());
        let more_ns = waited_ns
            .saturating_sub(step.parts[Part::Synchronization])
            .min(step.parts[Part::Launching]);
        step.parts[Part::Synchronization] += more_ns;
        step.parts[Part::Launching] -= more_ns;
    }
    for (step, ns) in all.iter_mut().zip(overhead.ns()) {
        if division.has_gpu && !step.is_estimated && !is_foreign {
            step.parts.charge_to_gable(ns);
        }
    }
    mark_slow(&mut all);

    let is_estimated =
        all.iter().filter(|it| it.is_steady() && it.is_estimated).count() >= ENOUGH_UNRECORDED;
    let averaged = all.iter().filter(|step| step.is_steady() && step.is_estimated == is_estimated);
    let mut typical = Parts::mean(averaged.clone().map(|step| step.parts));
    let recording_ns = std::mem::take(&mut typical[Part::Gable]);
    let averaged_ns = sorted_ns(averaged);
    let first_ns = trace.process.start_ns.or(trace.census.extent_ns.map(|(start_ns, _)| start_ns));
    let steps = Steps {
        basis,
        start_up_ns: whole.start.saturating_sub(first_ns.unwrap_or(u64::MAX)),
        typical,
        median_ns: (quantile(&averaged_ns, 0.5) as u64).saturating_sub(recording_ns),
        recording_ns,
        averaged: averaged_ns.len(),
        is_estimated,
        has_gpu: division.has_gpu,
        all,
    };
    let mut losses = division.losses(&typical, (&recorded_spans, recorded_count), &mut texts);
    losses.extend(recompilation(&steps, &division, &mut texts));
    Ok(Some((steps, losses)))
}

/// Recording slows a step, so each is set beside those that were treated alike.
fn mark_slow(steps: &mut [Step]) {
    for is_estimated in [false, true] {
        let is_alike = |step: &Step| step.is_steady() && step.is_estimated == is_estimated;
        let alike_ns = sorted_ns(steps.iter().filter(|step| is_alike(step)));
        let [lower_ns, upper_ns] = [0.25, 0.75].map(|fraction| quantile(&alike_ns, fraction));
        let most_ns = upper_ns + (SLOW_SPREADS * (upper_ns - lower_ns)).max(SLOW_SHARE * upper_ns);
        for step in
            steps.iter_mut().filter(|it| is_alike(it) && it.parts.total_ns() as f64 > most_ns)
        {
            step.kind = StepKind::Slow;
        }
    }
}

/// The first step that compiles has to. The cost of the others is spread over the steady steps.
fn recompilation(steps: &Steps, division: &Division, texts: &mut Texts<'_>) -> Vec<Loss> {
    let again = steps.all.iter().filter(|step| step.kind == StepKind::Compilation).skip(1);
    let lost_ns: u64 = again.clone().map(|step| step.parts[Part::Compilation]).sum();
    let whole_ns: u64 = steps.all.iter().map(|step| step.parts.total_ns()).sum();
    if lost_ns as f64 <= NOTABLE_RECOMPILATION * whole_ns as f64 {
        return Vec::new();
    }
    let gain_ns = lost_ns / steps.steady().max(1) as u64;
    division.loss(Part::Compilation, gain_ns, &again.map(Step::span).collect(), texts)
}
