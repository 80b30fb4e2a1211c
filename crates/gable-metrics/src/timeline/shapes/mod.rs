//! A roofline without counters: operators' work from their shapes, over the time of their kernels.

mod kernels;
mod rules;
mod sheets;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::timeline::{Activity, AgentId, Event, Ordered, Region, StringId};

pub use kernels::{KernelShape, kernel_shapes};
use rules::Rule;
pub use rules::Work;
use sheets::Sheet;

use super::sources::Texts;

/// As in the verdicts from counters.
const BOUND_SHARE: f64 = 0.5;
const LAUNCH_BOUND_NS: f64 = 10_000.0;
/// In the names of kernels that round FP32 for the matrix units.
const TF32_WORDS: [&str; 4] = ["tf32", "tensorop", "TF32", "_S_MX_"];

/// An operator that has a rule, with one set of arguments on one kind of GPU.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    /// Such as `aten::mm`.
    pub operator: Arc<str>,
    /// The sizes of each argument, as a JSON array.
    pub dims: Option<Arc<str>>,
    /// The type of each argument's elements, between commas.
    pub types: Option<Arc<str>>,
    settings: Option<Arc<str>>,
    /// The product's name, if its kernels ran on a GPU.
    pub gpu: Option<Arc<str>>,
}

/// What the calls with one [`Shape`] came to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ShapeCost {
    /// Whether the operator is one for the matrix units.
    pub is_matrix: bool,
    /// That of one call.
    pub work: Work,
    /// How many were recorded, other than inside another operator that has a rule.
    pub calls: u64,
    /// The time of all the kernels inside those.
    pub gpu_ns: u64,
    /// Whether some are replayed by a graph, so that the calls do not tell how often they ran.
    pub is_replayed: bool,
    uses_tf32: bool,
    /// The time of each of those kernels, by its name.
    kernels: BTreeMap<Arc<str>, u64>,
}

/// What limits a [`Shape`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ShapeVerdict {
    /// `compute`, `memory`, `launch` or `latency`.
    pub limiter: &'static str,
    /// The time that it would take at the lower of its roofs, over the time that it takes. `None` if
    /// it outruns DRAM, as data in a cache can.
    pub roof_share: Option<f64>,
}

impl ShapeCost {
    pub(super) fn merge(&mut self, mut other: Self) {
        for (name, ns) in std::mem::take(&mut self.kernels) {
            let total_ns = other.kernels.entry(name).or_default();
            *total_ns = total_ns.saturating_add(ns);
        }
        *self = Self {
            calls: self.calls.saturating_add(other.calls),
            gpu_ns: self.gpu_ns.saturating_add(other.gpu_ns),
            is_replayed: self.is_replayed || other.is_replayed,
            uses_tf32: self.uses_tf32 || other.uses_tf32,
            ..other
        };
    }

    /// The mean time of a call's kernels.
    pub fn call_ns(&self) -> Option<f64> {
        let is_timed = self.calls > 0 && self.gpu_ns > 0 && !self.is_replayed;
        is_timed.then(|| self.gpu_ns as f64 / self.calls as f64)
    }

    /// The time that `flops` take at the roof of its type.
    pub fn roof_ns(&self, shape: &Shape, flops: f64) -> Option<f64> {
        Some(flops / Sheet::of(shape.gpu.as_deref()?)?.flops(self.work.width?, self.uses_tf32)?)
    }

    /// The error is the reason why there is none.
    pub fn verdict(&self, shape: &Shape) -> Result<ShapeVerdict, &'static str> {
        let ns = self.call_ns().ok_or("its kernels are in a graph, or were not recorded")?;
        let sheet =
            shape.gpu.as_deref().and_then(Sheet::of).ok_or("this GPU's peaks are not known")?;
        let unknown = "the recording lacks its shapes, or arguments such as strides and masks";
        let memory = self.work.bytes.ok_or(unknown)? / sheet.dram / ns;
        let at_roof = || self.roof_ns(shape, self.work.done_flops?);
        let compute = if self.is_matrix { at_roof().ok_or(unknown)? / ns } else { 0.0 };
        let share = memory.max(compute);
        let limiter = match share >= BOUND_SHARE {
            _ if compute > 1.0 => {
                return Err("its kernels do less arithmetic than its shapes imply");
            }
            true if compute > memory => "compute",
            true => "memory",
            false if ns < LAUNCH_BOUND_NS => "launch",
            false => "latency",
        };
        Ok(ShapeVerdict { limiter, roof_share: (share <= 1.0).then_some(share) })
    }
}

/// Follows the operators of one process through its events in time order.
pub(super) struct ShapeWatch<'a> {
    trace: &'a Ordered,
    rules: HashMap<StringId, Option<&'static Rule>>,
    /// For each thread, the end of the latest call that was counted.
    until_ns: HashMap<u32, u64>,
    costs: HashMap<Region, (ShapeCost, Option<AgentId>)>,
    rounds: HashMap<StringId, bool>,
    kernels: HashMap<(Region, StringId), u64>,
}

impl<'a> ShapeWatch<'a> {
    pub fn new(trace: &'a Ordered) -> Self {
        Self {
            trace,
            rules: HashMap::default(),
            until_ns: HashMap::default(),
            costs: HashMap::default(),
            rounds: HashMap::default(),
            kernels: HashMap::default(),
        }
    }

    fn has_rule(&mut self, operator: Region) -> bool {
        let find = || Rule::of(&self.trace.process.strings[operator.name]);
        self.rules.entry(operator.name).or_insert_with(find).is_some()
    }

    pub fn add(&mut self, event: &Event) {
        let trace = self.trace;
        match &event.activity {
            &Activity::Region(region) if region.kind.is_operator() && self.has_rule(region) => {
                let until_ns = self.until_ns.entry(event.thread).or_default();
                if event.end_ns > *until_ns {
                    *until_ns = event.end_ns;
                    self.costs.entry(region).or_default().0.calls += 1;
                }
            }
            Activity::Kernel(kernel) if !trace.process.is_cpu(kernel.placement.agent) => {
                let outermost = trace.operators_of(event).filter(|&it| self.has_rule(it)).last();
                let Some(operator) = outermost else { return };
                let name = trace.process.symbol(kernel.symbol).name;
                let rounds =
                    || TF32_WORDS.iter().any(|it| trace.process.strings[name].contains(it));
                let (cost, agent) = self.costs.entry(operator).or_default();
                // Calls are not weighted in windows, so neither is this.
                cost.gpu_ns = cost.gpu_ns.saturating_add(event.duration_ns());
                cost.is_replayed |= kernel.placement.graph.is_some();
                cost.uses_tf32 |= *self.rounds.entry(name).or_insert_with(rounds);
                *agent = Some(kernel.placement.agent);
                let own_ns =
                    self.kernels.entry((operator, trace.process.kernel_name(kernel))).or_default();
                *own_ns = own_ns.saturating_add(event.duration_ns());
            }
            _ => {}
        }
    }

    pub fn finish(mut self) -> BTreeMap<Shape, ShapeCost> {
        let process = &self.trace.process;
        let mut texts = Texts::of(process);
        let mut text = |id| texts.text(id);
        for ((operator, name), ns) in self.kernels {
            self.costs.entry(operator).or_default().0.kernels.insert(text(name), ns);
        }
        let mut all = BTreeMap::<Shape, ShapeCost>::new();
        for (operator, (cost, agent)) in self.costs {
            let Some(origin) = operator.kind.origin().map(|id| process.origins[id]) else {
                continue;
            };
            let [dims, types, settings] =
                [origin.dims, origin.types, origin.settings].map(|it| it.map(&mut text));
            let gpu = agent.map(|id| process.agents.get(&id).map_or("", |it| &it.product).into());
            let shape = Shape { operator: text(operator.name), dims, types, settings, gpu };
            all.entry(shape).or_default().merge(cost);
        }
        for (shape, cost) in &mut all {
            let Some(rule) = Rule::of(&shape.operator) else { continue };
            cost.work =
                rule.work([&shape.dims, &shape.types, &shape.settings].map(|it| it.as_deref()));
            cost.is_matrix = rule.is_matrix;
        }
        all
    }
}
