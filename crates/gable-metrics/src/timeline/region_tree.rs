//! The regions of a trace, summed by call path over threads and processes.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::timeline::{
    Activity, CallTree, Event, Kernel, MAX_REGION_DEPTH, Nesting, NodeId, Ordered, RegionKind,
    RegionTotal, StringId,
};

#[derive(Clone, Copy, Default)]
struct Cost {
    calls: u64,
    total_ns: u64,
    in_children_ns: u64,
    launched: Launched,
    /// Whether it is a call into a library. Those are no part of a context.
    is_call: bool,
}

/// The kernels that were launched inside a region, at any depth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Launched {
    /// How many calls, on a GPU or on the CPU.
    pub kernels: u64,
    /// Their time, whether or not the region had ended by then.
    pub total_ns: u64,
    /// That of those that ran on a GPU.
    pub gpu_ns: u64,
}

impl Launched {
    /// The event of one kernel.
    pub fn of(event: &Event, kernel: &Kernel, is_on_cpu: bool) -> Self {
        let total_ns = event.total_ns();
        Self {
            kernels: kernel.calls.max(1),
            total_ns,
            gpu_ns: if is_on_cpu { 0 } else { total_ns },
        }
    }

    /// Adds others.
    pub fn merge(&mut self, other: Self) {
        self.kernels = self.kernels.saturating_add(other.kernels);
        self.total_ns = self.total_ns.saturating_add(other.total_ns);
        self.gpu_ns = self.gpu_ns.saturating_add(other.gpu_ns);
    }
}

/// Of how many kernels it is known which regions launched them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attribution {
    /// Whether it is known of any. If not, nothing is known of what a region [`Launched`].
    pub has_kernels: bool,
    /// Whether it is known of any that ran on a GPU.
    pub has_gpu_kernels: bool,
    /// How many count in no region, because the trace lacks the calls that launched them.
    pub unknown_kernels: u64,
}

impl Attribution {
    pub(super) fn merge(&mut self, other: Self) {
        self.has_kernels |= other.has_kernels;
        self.has_gpu_kernels |= other.has_gpu_kernels;
        self.unknown_kernels += other.unknown_kernels;
    }
}

/// One call path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegionPath {
    /// How many regions enclose it.
    pub depth: usize,
    /// The name of its innermost region.
    pub name: Arc<str>,
    /// How often it was entered.
    pub calls: u64,
    /// The time inside it.
    pub total_ns: u64,
    /// The part of that which was inside no deeper region.
    pub self_ns: u64,
    /// The kernels that it launched.
    pub launched: Launched,
}

/// Builds the tree of one process from its events in time order.
pub(super) struct RegionWatch<'a> {
    trace: &'a Ordered,
    nesting: Nesting,
    tree: CallTree<StringId, Cost>,
    /// By context: the kernels whose own it is.
    launched: Vec<Launched>,
    pub attribution: Attribution,
}

impl<'a> RegionWatch<'a> {
    pub fn new(trace: &'a Ordered) -> Self {
        Self {
            trace,
            nesting: Nesting::new(MAX_REGION_DEPTH),
            tree: CallTree::default(),
            launched: Vec::new(),
            attribution: Attribution::default(),
        }
    }

    pub fn add_kernel(&mut self, event: &Event, kernel: &Kernel, is_on_cpu: bool) {
        let kernels = kernel.calls.max(1);
        if !self.trace.knows_context_of(event) {
            self.attribution.unknown_kernels += kernels;
            return;
        }
        self.attribution.has_kernels = true;
        self.attribution.has_gpu_kernels |= !is_on_cpu;
        if let Some(context) = kernel.context {
            self.launched.resize(self.trace.process.contexts.ids().len(), Launched::default());
            self.launched[context.index()].merge(Launched::of(event, kernel, is_on_cpu));
        }
    }

    pub fn add(&mut self, event: &Event) {
        let Some(name) = Nesting::name_of(event) else { return };
        let Some(at) = self.nesting.place(event, |parent| self.tree.child(parent, name)) else {
            return;
        };
        let ns = event.duration_ns();
        self.tree[at.node].calls += 1;
        self.tree[at.node].is_call = matches!(event.activity, Activity::Call(_));
        self.tree[at.node].total_ns = self.tree[at.node].total_ns.saturating_add(ns);
        if let Some(parent) = at.charged_to {
            self.tree[parent].in_children_ns = self.tree[parent].in_children_ns.saturating_add(ns);
        }
    }

    /// Its callers are not known, so it is a root.
    pub fn add_total(&mut self, RegionTotal { name, statistics, self_ns }: &RegionTotal) {
        let node = self.tree.child(None, *name);
        let cost = &mut self.tree[node];
        cost.calls += statistics.calls;
        cost.total_ns = cost.total_ns.saturating_add(statistics.total_ns);
        cost.in_children_ns = cost.in_children_ns.saturating_add(statistics.total_ns - self_ns);
    }

    /// The node of each region by its name and the region around it, with calls left out.
    fn regions_by_place(&self) -> HashMap<(Option<NodeId>, StringId), NodeId> {
        let mut places = HashMap::default();
        // By node: the node that stands for it as the holder of other regions.
        let mut holders: Vec<Option<NodeId>> = Vec::new();
        for node in self.tree.nodes() {
            let around = self.tree.parent(node).and_then(|parent| holders[parent.index()]);
            holders.push(match self.tree[node].is_call {
                true => around,
                false => Some(*places.entry((around, *self.tree.key(node))).or_insert(node)),
            });
        }
        places
    }

    /// Gives each region the kernels of every context that it is a frame of.
    fn share_out_kernels(&mut self) {
        let contexts = &self.trace.process.contexts;
        let mut launched = std::mem::take(&mut self.launched);
        for context in contexts.ids().rev() {
            let inner = launched[context.index()];
            contexts.caller(context).inspect(|caller| launched[caller.index()].merge(inner));
        }
        let places = self.regions_by_place();
        // By context: the node that holds its further regions.
        let mut holders: Vec<Option<NodeId>> = Vec::new();
        for context in contexts.ids() {
            let around = contexts.caller(context).and_then(|caller| holders[caller.index()]);
            let region = contexts.frame(context).region();
            // A started range may outlast the regions it began in, and then stands further out.
            let outwards = std::iter::successors(around, |&node| self.tree.parent(node));
            let node = region.and_then(|region| {
                let mut candidates = outwards.map(Some).chain([None]);
                candidates.find_map(|holder| places.get(&(holder, region.name)).copied())
            });
            node.inspect(|&node| self.tree[node].launched.merge(launched[context.index()]));
            let holds_others = region.is_some_and(|region| region.kind != RegionKind::FreeRange);
            holders.push(node.filter(|_| holds_others).or(around));
        }
    }

    pub fn finish(mut self) -> Vec<RegionPath> {
        if !self.launched.is_empty() {
            self.share_out_kernels();
        }
        let process = &self.trace.process;
        let mut names = HashMap::<StringId, Arc<str>>::default();
        paths(&self.tree, |&id| {
            names.entry(id).or_insert_with(|| process.strings[id].into()).clone()
        })
    }
}

/// Depth first, and the longest of siblings first.
fn paths<K>(tree: &CallTree<K, Cost>, mut name: impl FnMut(&K) -> Arc<str>) -> Vec<RegionPath> {
    let path = |(depth, node)| {
        let Cost { calls, total_ns, in_children_ns, launched, .. } = tree[node];
        let self_ns = total_ns.saturating_sub(in_children_ns);
        RegionPath { depth, name: name(tree.key(node)), calls, total_ns, self_ns, launched }
    };
    tree.depth_first(|node| Reverse(tree[node].total_ns)).into_iter().map(path).collect()
}

/// Sums the trees of any number of processes.
#[derive(Default)]
pub(super) struct RegionSum(CallTree<Arc<str>, Cost>);

impl RegionSum {
    pub fn add(&mut self, paths: Vec<RegionPath>) {
        let mut open: Vec<NodeId> = Vec::new();
        for path in paths {
            open.truncate(path.depth);
            let node = self.0.child(open.last().copied(), path.name);
            let cost = &mut self.0[node];
            cost.calls += path.calls;
            cost.total_ns = cost.total_ns.saturating_add(path.total_ns);
            cost.in_children_ns = cost.in_children_ns.saturating_add(path.total_ns - path.self_ns);
            cost.launched.merge(path.launched);
            open.push(node);
        }
    }

    pub fn finish(self) -> Vec<RegionPath> {
        paths(&self.0, Arc::clone)
    }
}
