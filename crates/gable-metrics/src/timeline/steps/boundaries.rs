//! Where each step of a program begins.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use foldhash::HashMap;
use gable_model::ScanError;
use gable_model::timeline::{Activity, Event, Ordered, Region, RegionKind, SourceLine, StringId};
use regex::Regex;

/// What the names of PyTorch's own ranges begin with.
const OPTIMIZER: &str = "Optimizer.step#";
const PROFILER_STEP: &str = "ProfilerStep";
pub(super) const DATA_LOADER: &str = "enumerate(DataLoader)#";
/// The name that gable's runtime gives a collection of Python's garbage.
pub(super) const GARBAGE_COLLECTION: &str = "[garbage collection]";
/// Something must happen this often to mark steps.
const FEWEST_STEPS: usize = 3;
const FEWEST_REPEATS: u64 = 5;
/// What repeats more quickly is a loop inside a step.
const SHORTEST_REPEAT_NS: u64 = 50_000;

/// Such as `step`, `train_step`, `Iteration 12` and `ProfilerStep#3`, with the part before the number.
static MARKER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)^((?:\w*[ _]|profiler|time)?(?:step|iter|iteration))[ _#:]*\d*$";
    Regex::new(pattern).expect("the pattern is sound")
});

/// What tells a program's steps apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StepBasis {
    /// Each ends with a step of PyTorch's optimizer.
    Optimizer,
    /// Each begins with a range that is named like one.
    Marker,
    /// Each begins with an operator, a graph or a kernel that recurs as often as most do.
    Repetition,
}

pub(super) struct Boundaries {
    pub basis: StepBasis,
    /// The thread that runs the steps.
    pub thread: u32,
    /// Each step, with its marker's name.
    pub steps: Vec<(Range<u64>, Option<StringId>)>,
    /// Whether their times are the host's, and not those of kernels.
    pub are_of_host: bool,
}

/// Whether a range of this name is one that marks steps.
pub(super) fn is_marker(name: &str) -> bool {
    MARKER.is_match(name)
}

/// Something that may happen once in each step.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Beat {
    Operator(StringId, Option<SourceLine>, Option<StringId>),
    Graph(u64),
    Kernel(StringId),
}

/// When a beat happens.
struct Repeats {
    count: u64,
    extent: Range<u64>,
    /// The sum of the logarithms of the times between them.
    log_gaps: f64,
}

impl Repeats {
    fn new(ns: u64) -> Self {
        Self { count: 1, extent: ns..ns, log_gaps: 0.0 }
    }

    fn add(&mut self, ns: u64) {
        self.log_gaps += (ns.saturating_sub(self.extent.end).max(1) as f64).ln();
        self.count += 1;
        self.extent.end = ns;
    }

    fn span_ns(&self) -> u64 {
        self.extent.end.saturating_sub(self.extent.start)
    }

    /// The time that they would span at their usual pace, which a few long pauses hardly change.
    fn steady_ns(&self) -> f64 {
        let gaps = (self.count - 1) as f64;
        gaps * (self.log_gaps / gaps).exp()
    }
}

impl Beat {
    fn of(trace: &Ordered, event: &Event) -> Option<Self> {
        let process = &trace.process;
        match &event.activity {
            Activity::Region(region) if &process.strings[region.name] != GARBAGE_COLLECTION => {
                let origin = process.origins[region.kind.origin()?];
                Some(Self::Operator(region.name, origin.source, origin.module))
            }
            Activity::GraphLaunch(launch) => Some(Self::Graph(launch.executable?.get())),
            Activity::Kernel(kernel)
                if trace.census.operators == 0 && kernel.placement.graph.is_none() =>
            {
                (!process.is_cpu(kernel.placement.agent))
                    .then(|| Self::Kernel(process.kernel_name(kernel)))
            }
            _ => None,
        }
    }
}

pub(super) fn find(trace: &Ordered, is_python: bool) -> Result<Option<Boundaries>, ScanError> {
    let strings = &trace.process.strings;
    let mut series_of = HashMap::default();
    let mut series = BTreeMap::<_, Vec<(Range<u64>, StringId)>>::new();
    let mut first_work_ns = None;
    let mut beats = HashMap::<Beat, Repeats>::default();
    trace.for_each(|event| {
        let span = event.start_ns..event.end_ns;
        if let Some(beat) = is_python.then(|| Beat::of(trace, event)).flatten() {
            beats
                .entry(beat)
                .and_modify(|it| it.add(span.start))
                .or_insert(Repeats::new(span.start));
        }
        let Activity::Region(Region { kind, name }) = event.activity else { return };
        let is_in_module =
            kind.origin().is_some_and(|it| trace.process.origins[it].module.is_some());
        if first_work_ns.is_none() && (is_in_module || strings[name].starts_with(DATA_LOADER)) {
            first_work_ns = Some(event.start_ns);
        }
        let classify = || match &strings[name] {
            text if text.starts_with(OPTIMIZER) => Some((StepBasis::Optimizer, text)),
            text => Some((StepBasis::Marker, MARKER.captures(text)?.get(1)?.as_str())),
        };
        let is_named =
            kind.is_marker() || matches!(kind, RegionKind::Annotation(_) | RegionKind::Kokkos);
        if let Some((basis, stem)) =
            is_named.then(|| *series_of.entry(name).or_insert_with(classify)).flatten()
        {
            let ranges = series.entry((basis, stem, event.thread)).or_default();
            // An optimizer may wrap another of its class.
            if ranges.last().is_none_or(|(last, _)| last.end <= span.start) {
                ranges.push((span, name));
            }
        }
    })?;
    // `torch.profiler` records a few whole steps, and says which they are.
    let is_foreign = trace.process.is_foreign;
    let is_declared = is_foreign && series.keys().any(|&(_, stem, _)| stem == PROFILER_STEP);
    let series = series.into_iter().filter(|&((_, stem, _), ref ranges)| {
        if is_declared { stem == PROFILER_STEP } else { ranges.len() >= FEWEST_STEPS }
    });
    // Such a trace is often of one pass, in which only the layers repeat.
    beats.retain(|_, _| !is_foreign);
    // Of a step's optimizers, the last ends it. Of nested markers, the outer ones are fewer.
    let best = series.min_by_key(|((basis, ..), ranges)| match basis {
        StepBasis::Optimizer => (*basis, usize::MAX - ranges.len(), Reverse(ranges[0].0.end)),
        _ => (*basis, ranges.len(), Reverse(0)),
    });
    let Some(((basis, _, thread), ranges)) = best else { return by_repetition(trace, &beats) };
    let steps = if basis == StepBasis::Optimizer {
        let first_ns = first_work_ns.unwrap_or(u64::MAX).min(ranges[0].0.start);
        let starts = [first_ns].into_iter().chain(ranges.iter().map(|(range, _)| range.end));
        starts.zip(&ranges).map(|(start, (range, _))| (start..range.end, None)).collect()
    } else {
        let next_starts = ranges.iter().skip(1).map(|(range, _)| Some(range.start)).chain([None]);
        let steps = ranges.iter().zip(next_starts);
        steps
            .map(|((range, name), next)| (range.start..next.unwrap_or(range.end), Some(*name)))
            .collect()
    };
    Ok(Some(Boundaries { basis, thread, steps, are_of_host: true }))
}

/// Most of what a loop does happens once each time round. What sets it up repeats too, but briefly or
/// in bursts.
fn first_of_loop(beats: &HashMap<Beat, Repeats>) -> Option<Beat> {
    let beats = beats.iter().filter(|(_, it)| {
        it.count >= FEWEST_REPEATS && it.span_ns() / it.count >= SHORTEST_REPEAT_NS
    });
    // A graph is launched once where its operators would have been many.
    let weight = |beat: &Beat| if matches!(beat, Beat::Graph(_)) { 1000 } else { 1 };
    let mut weights = BTreeMap::<u64, u128>::new();
    for (beat, repeats) in beats.clone() {
        *weights.entry(repeats.count).or_default() += repeats.steady_ns() as u128 * weight(beat);
    }
    let (commonest, _) = weights.into_iter().max_by_key(|&(_, weight)| weight)?;
    let alike = beats.filter(|(_, it)| it.count == commonest);
    let longest_ns = alike.clone().map(|(_, it)| it.steady_ns()).fold(0.0, f64::max);
    let alike = alike.filter(|(_, it)| it.steady_ns() > longest_ns / 2.0);
    Some(*alike.min_by_key(|(_, it)| (it.extent.start, it.extent.end))?.0)
}

fn by_repetition(
    trace: &Ordered,
    beats: &HashMap<Beat, Repeats>,
) -> Result<Option<Boundaries>, ScanError> {
    let Some(beat) = first_of_loop(beats) else { return Ok(None) };
    let mut starts_ns = Vec::new();
    let mut thread = 0;
    trace.for_each(|event| {
        if Beat::of(trace, event) == Some(beat) {
            starts_ns.push(event.start_ns);
            thread = event.thread;
        }
    })?;
    let steps = starts_ns.array_windows().map(|&[start, end]| (start..end, None)).collect();
    let are_of_host = !matches!(beat, Beat::Kernel(_));
    Ok(Some(Boundaries { basis: StepBasis::Repetition, thread, steps, are_of_host }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_loop_wins_over_what_its_long_start_repeats() {
        let repeats = |times_us: &[u64]| {
            let mut repeats = Repeats::new(times_us[0] * 1000);
            times_us[1..].iter().for_each(|us| repeats.add(us * 1000));
            repeats
        };
        let start = repeats(&[0, 40, 90, 3_200_000, 3_200_050, 3_600_000, 3_600_030]);
        let steps = repeats(&Vec::from_iter((0..20).map(|step| 4_000_000 + step * 5000)));
        let beats = HashMap::from_iter([(Beat::Graph(1), start), (Beat::Graph(2), steps)]);
        assert!(first_of_loop(&beats) == Some(Beat::Graph(2)));
    }
}
