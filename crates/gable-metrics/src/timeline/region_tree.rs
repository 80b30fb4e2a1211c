//! The regions of a trace, summed by call path over threads and processes.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::timeline::{CallTree, Event, Nesting, NodeId, Process, RegionTotal, StringId};

/// Deeper regions count as time of the one that holds them.
const MAX_REGION_DEPTH: usize = 512;

#[derive(Clone, Copy, Default)]
struct Cost {
    calls: u64,
    total_ns: u64,
    in_children_ns: u64,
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
}

/// Builds the tree of one process from its events in time order.
pub(super) struct RegionWatch {
    nesting: Nesting,
    tree: CallTree<StringId, Cost>,
}

impl RegionWatch {
    pub fn new() -> Self {
        Self { nesting: Nesting::new(MAX_REGION_DEPTH), tree: CallTree::default() }
    }

    pub fn add(&mut self, event: &Event) {
        let Some(name) = Nesting::name_of(event) else { return };
        let Some(at) = self.nesting.place(event, |parent| self.tree.child(parent, name)) else {
            return;
        };
        let ns = event.duration_ns();
        self.tree[at.node].calls += 1;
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

    pub fn finish(self, process: &Process) -> Vec<RegionPath> {
        let mut names = HashMap::<StringId, Arc<str>>::default();
        paths(&self.tree, |&id| {
            names.entry(id).or_insert_with(|| process.strings[id].into()).clone()
        })
    }
}

/// Depth first, and the longest of siblings first.
fn paths<K>(tree: &CallTree<K, Cost>, mut name: impl FnMut(&K) -> Arc<str>) -> Vec<RegionPath> {
    let path = |(depth, node)| {
        let Cost { calls, total_ns, in_children_ns } = tree[node];
        let self_ns = total_ns.saturating_sub(in_children_ns);
        RegionPath { depth, name: name(tree.key(node)), calls, total_ns, self_ns }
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
            open.push(node);
        }
    }

    pub fn finish(self) -> Vec<RegionPath> {
        paths(&self.0, Arc::clone)
    }
}
