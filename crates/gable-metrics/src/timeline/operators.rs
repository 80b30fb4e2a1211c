//! The time of a framework's operators, and of the kernels that they launched.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::timeline::{
    Activity, Event, MAX_REGION_DEPTH, Nesting, Ordered, Region, StringId,
};

use super::region_tree::Launched;
use super::shapes::{Shape, ShapeCost, ShapeWatch};
use super::sources::{Source, Texts};

/// An operator as it was called from one place with one set of shapes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OperatorUse {
    /// Such as `aten::mm`.
    pub name: Arc<str>,
    /// The sizes of each argument, as a JSON array.
    pub dims: Option<Arc<str>>,
    /// The type of each argument's elements, between commas.
    pub types: Option<Arc<str>>,
    /// The path of the `nn.Module` that called it.
    pub module: Option<Arc<str>>,
    /// The line that called it.
    pub source: Option<Source>,
    /// Whether it is of a backward pass. Its module and line are then those of the forward one.
    pub is_backward: bool,
}

/// What some calls of operators came to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OperatorCost {
    /// How many they are.
    pub calls: u64,
    /// Their time on the CPU. One inside another of its name adds none.
    pub cpu_ns: u64,
    /// The part of it that was in no other operator.
    pub self_cpu_ns: u64,
    /// By name, the kernels whose innermost operator they are.
    pub kernels: BTreeMap<Arc<str>, Launched>,
}

impl OperatorCost {
    /// All its kernels together.
    pub fn launched(&self) -> Launched {
        let mut all = Launched::default();
        self.kernels.values().for_each(|launched| all.merge(*launched));
        all
    }

    fn merge(&mut self, other: &Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.cpu_ns = self.cpu_ns.saturating_add(other.cpu_ns);
        self.self_cpu_ns = self.self_cpu_ns.saturating_add(other.self_cpu_ns);
        for (name, launched) in &other.kernels {
            self.kernels.entry(Arc::clone(name)).or_default().merge(*launched);
        }
    }
}

/// Some uses of operators, and what they came to together.
pub struct OperatorGroup<'a, Key> {
    /// What they have in common.
    pub key: Key,
    /// Their sum.
    pub cost: OperatorCost,
    /// Each of them.
    pub uses: Vec<(&'a OperatorUse, &'a OperatorCost)>,
}

impl<'a, Key: Ord> OperatorGroup<'a, Key> {
    /// Groups `uses` by a key: those with the most time on a GPU first, and then on the CPU.
    pub fn all(
        uses: impl IntoIterator<Item = (&'a OperatorUse, &'a OperatorCost)>,
        key: impl Fn(&'a OperatorUse) -> Key,
    ) -> Vec<Self> {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        uses.into_iter().for_each(|one| by_key.entry(key(one.0)).or_default().push(one));
        let groups = by_key.into_iter().map(|(key, uses): (_, Vec<(_, &OperatorCost)>)| {
            let mut cost = OperatorCost::default();
            uses.iter().for_each(|(_, own)| cost.merge(own));
            Self { key, cost, uses }
        });
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_cached_key(|it| Reverse((it.cost.launched().gpu_ns, it.cost.self_cpu_ns)));
        groups
    }
}

/// The operators of a trace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Operators {
    /// In no order.
    pub uses: HashMap<OperatorUse, OperatorCost>,
    /// Those whose work follows from their shapes.
    pub shapes: BTreeMap<Shape, ShapeCost>,
    /// Whether they were recorded only in windows. Their kernels stand for the whole run, but their
    /// calls and their times on the CPU do not.
    pub are_partial: bool,
}

impl Operators {
    pub(super) fn merge(&mut self, other: Self) {
        self.are_partial |= other.are_partial;
        for (shape, cost) in other.shapes {
            self.shapes.entry(shape).or_default().merge(cost);
        }
        other
            .uses
            .into_iter()
            .for_each(|(one, cost)| self.uses.entry(one).or_default().merge(&cost));
    }
}

#[derive(Default)]
struct Tally {
    calls: u64,
    cpu_ns: u64,
    all_ns: u64,
    in_others_ns: u64,
    kernels: HashMap<StringId, Launched>,
}

/// Follows the operators of one process through its events in time order.
pub(super) struct OperatorWatch<'a> {
    trace: &'a Ordered,
    nesting: Nesting<Region>,
    /// By name and thread, the end of the latest that is inside no other of its name.
    until_ns: HashMap<(StringId, u32), u64>,
    tallies: HashMap<Region, Tally>,
    shapes: ShapeWatch<'a>,
}

impl<'a> OperatorWatch<'a> {
    pub fn new(trace: &'a Ordered) -> Self {
        let nesting = Nesting::new(MAX_REGION_DEPTH);
        Self {
            trace,
            nesting,
            shapes: ShapeWatch::new(trace),
            until_ns: HashMap::default(),
            tallies: HashMap::default(),
        }
    }

    pub fn add_operator(&mut self, event: &Event, operator: Region) {
        self.shapes.add(event);
        let ns = event.duration_ns();
        let grow = |total_ns: &mut u64| *total_ns = total_ns.saturating_add(ns);
        let until_ns = self.until_ns.entry((operator.name, event.thread)).or_default();
        let tally = self.tallies.entry(operator).or_default();
        tally.calls += 1;
        grow(&mut tally.all_ns);
        if event.end_ns > *until_ns {
            *until_ns = event.end_ns;
            grow(&mut tally.cpu_ns);
        }
        if let Some(outer) = self.nesting.place(event, |_| operator).and_then(|it| it.charged_to) {
            grow(&mut self.tallies.entry(outer).or_default().in_others_ns);
        }
    }

    pub fn add_kernel(&mut self, event: &Event, is_on_cpu: bool) {
        if let (Some(operator), Activity::Kernel(kernel)) =
            (self.trace.operator_of(event), &event.activity)
        {
            self.shapes.add(event);
            let kernels = &mut self.tallies.entry(operator).or_default().kernels;
            let launched = kernels.entry(self.trace.process.kernel_name(kernel)).or_default();
            launched.merge(Launched::of(event, kernel, is_on_cpu));
        }
    }

    pub fn finish(self, has_pauses: bool) -> Operators {
        let process = &self.trace.process;
        let mut texts = Texts::of(process);
        let uses = self.tallies.into_iter().filter_map(|(operator, tally)| {
            let origin = process.origins[operator.kind.origin()?];
            let [dims, types, module] =
                [origin.dims, origin.types, origin.module].map(|id| id.map(|id| texts.text(id)));
            let source = origin.source.map(|line| texts.source(line));
            let name = texts.text(operator.name);
            let Tally { calls, cpu_ns, all_ns, in_others_ns, kernels } = tally;
            let kernels = kernels.into_iter().map(|(name, all)| (texts.text(name), all)).collect();
            let self_cpu_ns = all_ns.saturating_sub(in_others_ns);
            Some((
                OperatorUse { name, dims, types, module, source, is_backward: origin.is_backward },
                OperatorCost { calls, cpu_ns, self_cpu_ns, kernels },
            ))
        });
        let uses: HashMap<_, _> = uses.collect();
        Operators {
            are_partial: has_pauses && !uses.is_empty(),
            uses,
            shapes: self.shapes.finish(),
        }
    }
}
