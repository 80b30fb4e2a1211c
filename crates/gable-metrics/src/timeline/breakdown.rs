//! A run's time by step, by operator and by module. Their names outlast those of kernels, so two
//! GPUs or two releases can be compared by them.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::timeline::{
    Activity, MAX_REGION_DEPTH, Nesting, Ordered, Region, Source, StringId, TimedCalls,
};
use gable_model::{ScanError, module_pattern};
use rayon::prelude::*;

use super::devices::recording_switches;
use super::sources::Doings;
use super::steps::{self, Part, Parts, Step};

/// Times by name.
pub type NamedTimes = BTreeMap<Arc<str>, Vec<TimedCalls>>;

/// What one time of an operator or a module is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A step.
    Step,
    /// The mean call of an operator. Those of modules are not counted, so they have their totals.
    Call,
    /// The whole run.
    Run,
}

/// The time of one operator or module: that of its kernels or, with no GPU, its own.
#[derive(Clone, Debug, Default)]
struct Times {
    total_ns: u64,
    /// By the number of a step, among those of all processes.
    by_step: BTreeMap<usize, u64>,
    calls: u64,
}

/// The steps, operators and modules of a run's processes, in the order of their ranks.
#[derive(Clone, Debug, Default)]
pub struct Breakdown {
    /// Those steps that show the program's own pace, without the cost of recording.
    pub steps: Vec<Parts>,
    /// How many steady steps had their operators recorded.
    recorded_steps: usize,
    /// Whether graphs or windows hide some calls of operators.
    has_hidden_calls: bool,
    /// Whether the operators' times are those of their kernels.
    pub has_gpu: bool,
    operators: BTreeMap<Arc<str>, Times>,
    modules: BTreeMap<Arc<str>, Times>,
}

impl Times {
    /// `weight` is how many events of the whole run this one stands for.
    fn add(&mut self, step: Option<usize>, ns: i64, weight: u64) {
        self.total_ns =
            self.total_ns.saturating_add_signed(ns.saturating_mul(weight.cast_signed()));
        if let Some(total_ns) = step.map(|step| self.by_step.entry(step).or_default()) {
            *total_ns = total_ns.saturating_add_signed(ns);
        }
    }

    fn merge(&mut self, other: &Self, first_step: usize) {
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.calls += other.calls;
        for (step, &ns) in &other.by_step {
            let total_ns = self.by_step.entry(first_step + step).or_default();
            *total_ns = total_ns.saturating_add(ns);
        }
    }
}

/// A time for each of `steps`. A time of zero would pass for a lost one, so if some steps lack it,
/// all are pooled.
pub fn each_step(times_ns: impl Iterator<Item = u64>, steps: usize) -> Vec<TimedCalls> {
    let times_ns = Vec::from_iter(times_ns.filter(|&ns| ns > 0));
    match times_ns.len() {
        0 => Vec::new(),
        all if all == steps => {
            times_ns.into_iter().map(|total_ns| TimedCalls { total_ns, calls: 1 }).collect()
        }
        _ => {
            let total_ns = times_ns.into_iter().fold(0, u64::saturating_add);
            vec![TimedCalls { total_ns, calls: steps as u64 }]
        }
    }
}

impl Breakdown {
    /// Reads the sources, several at a time.
    pub fn of(sources: &[Box<dyn Source>]) -> Result<Self, ScanError> {
        let mut sources = Vec::from_iter(sources);
        sources.sort_by_key(|source| source.identity().rank);
        let mut all = Self::default();
        for some in sources.chunks(rayon::current_num_threads()) {
            let parts: Vec<_> =
                some.par_iter().map(|it| Self::of_process(&it.ordered()?)).collect();
            parts.into_iter().try_for_each(|part| part.map(|part| all.merge(part)))?;
        }
        Ok(all)
    }

    fn merge(&mut self, other: Self) {
        // Beside a process on a GPU, the others only feed it.
        if other.has_gpu && !self.has_gpu {
            *self = other;
        } else if other.has_gpu == self.has_gpu {
            let lists =
                [(&mut self.operators, other.operators), (&mut self.modules, other.modules)];
            for (all, more) in lists {
                for (name, times) in more {
                    all.entry(name).or_default().merge(&times, self.recorded_steps);
                }
            }
            self.steps.extend(other.steps);
            self.recorded_steps += other.recorded_steps;
            self.has_hidden_calls |= other.has_hidden_calls;
        }
    }

    fn of_process(trace: &Ordered) -> Result<Self, ScanError> {
        let process = &trace.process;
        let doings = Doings::of(process);
        let is_python = trace.census.operators > 0 || doings.has_python();
        let switches = recording_switches(trace)?;
        let found = steps::find(trace, (&doings, is_python), &switches)?.map(|(steps, _)| steps);
        let steady = || found.iter().flat_map(|steps| &steps.all).filter(|step| step.is_steady());
        let recorded = Vec::from_iter(steady().filter(|step| !step.is_estimated).map(Step::span));
        let step_at = |time_ns| {
            let begun = recorded.partition_point(|span| span.start <= time_ns);
            begun.checked_sub(1).filter(|&step| time_ns < recorded[step].end)
        };

        let mut on_gpu = HashMap::<Region, Times>::default();
        let mut on_cpu = HashMap::<Region, Times>::default();
        let mut calls = HashMap::<StringId, u64>::default();
        let mut nesting = Nesting::new(MAX_REGION_DEPTH);
        let mut has_gpu = false;
        let mut has_hidden_calls = !switches.is_empty();
        trace.for_each(|event| {
            let step = step_at(event.start_ns);
            let ns = event.duration_ns().cast_signed();
            match &event.activity {
                Activity::Kernel(kernel) if !process.is_cpu(kernel.placement.agent) => {
                    has_gpu = true;
                    let Some(operator) = trace.operator_of(event) else { return };
                    has_hidden_calls |= kernel.placement.graph.is_some();
                    on_gpu.entry(operator).or_default().add(step, ns, event.weight());
                }
                &Activity::Region(operator) if operator.kind.is_operator() => {
                    *calls.entry(operator.name).or_default() += 1;
                    if !has_gpu {
                        on_cpu.entry(operator).or_default().add(step, ns, 1);
                        let outer = nesting.place(event, |_| operator).and_then(|it| it.charged_to);
                        if let Some(outer) = outer {
                            on_cpu.entry(outer).or_default().add(step, -ns, 1);
                        }
                    }
                }
                _ => {}
            }
        })?;

        let mut all =
            Self { recorded_steps: recorded.len(), has_gpu, has_hidden_calls, ..Self::default() };
        for (operator, times) in if has_gpu { on_gpu } else { on_cpu } {
            // The first of an operator's origins takes the calls of all.
            let counted =
                Times { calls: calls.remove(&operator.name).unwrap_or(0), ..times.clone() };
            all.operators
                .entry(process.strings[operator.name].into())
                .or_default()
                .merge(&counted, 0);
            if let Some(module) = operator.kind.origin().and_then(|id| process.origins[id].module) {
                let name = module_pattern(&process.strings[module]).into();
                all.modules.entry(name).or_default().merge(&times, 0);
            }
        }
        let is_estimated = found.as_ref().is_some_and(|steps| steps.is_estimated);
        let paced = steady().filter(|step| step.is_estimated == is_estimated);
        all.steps.extend(paced.map(|step| step.parts));
        all.steps.iter_mut().for_each(|parts| parts[Part::Gable] = 0);
        Ok(all)
    }

    /// The best unit that this run and `other` both have.
    pub fn unit(&self, other: &Self) -> Unit {
        if self.recorded_steps > 0 && other.recorded_steps > 0 {
            Unit::Step
        } else if self.has_hidden_calls || other.has_hidden_calls {
            Unit::Run
        } else {
            Unit::Call
        }
    }

    /// The operators, and the modules.
    pub fn times(&self, unit: Unit) -> [NamedTimes; 2] {
        let timed = |(name, times): (&Arc<str>, &Times)| {
            let calls = match unit {
                Unit::Step => each_step(times.by_step.values().copied(), self.recorded_steps),
                Unit::Call => vec![TimedCalls { total_ns: times.total_ns, calls: times.calls }],
                Unit::Run => vec![TimedCalls { total_ns: times.total_ns, calls: 0 }],
            };
            calls.iter().any(|it| it.total_ns > 0).then(|| (Arc::clone(name), calls))
        };
        [&self.operators, &self.modules].map(|all| all.iter().filter_map(timed).collect())
    }
}
