//! Which regions are open on each thread, worked out from their times.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::call_tree::NodeId;
use super::event::{Activity, Api, Call, Event};
use super::region::{Region, RegionKind};
use super::strings::StringId;

/// Deeper regions are in no context and no report: they count as the one that holds them.
pub const MAX_REGION_DEPTH: usize = 512;
/// A program that never stops its ranges would make each context longer than the last. So of the
/// started ranges that are open on a thread, only this many are kept: the newest.
const MAX_STARTED: usize = 64;

/// Follows the open regions of each thread through events in time order.
#[derive(Debug)]
pub struct Nesting<Node = NodeId> {
    threads: HashMap<u32, Thread<Node>>,
    max_depth: usize,
    /// How many regions were too deep to be given a node.
    pub too_deep: u64,
}

/// What is open on a thread, oldest first. Some may have ended since the last was placed.
#[derive(Debug)]
struct Thread<Node> {
    /// Each holds all of the next.
    nested: Vec<Open<Node>>,
    /// The ranges that may overlap others.
    started: Vec<Open<Node>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Open<Node> {
    pub start_ns: u64,
    pub end_ns: u64,
    pub node: Node,
}

/// Where a region is in a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nested<Node = NodeId> {
    /// Its node.
    pub node: Node,
    /// The node whose own time it takes from. A range that may overlap others takes from none.
    pub charged_to: Option<Node>,
}

impl Nesting {
    /// The name of an event that belongs in a tree of regions: a region, or a call of MPI or of
    /// the threads library.
    pub fn name_of(event: &Event) -> Option<StringId> {
        match event.activity {
            Activity::Region(region) if region.kind.is_operator() => None,
            Activity::Region(Region { name, .. })
            | Activity::Call(Call { api: Api::Mpi | Api::Threads, name, .. }) => Some(name),
            _ => None,
        }
    }
}

impl<Node: Copy> Nesting<Node> {
    /// Depths count from 0, and those past `max_depth` are left out.
    pub fn new(max_depth: usize) -> Self {
        Self { threads: HashMap::default(), max_depth, too_deep: 0 }
    }

    /// Takes the next event. `child` gives its node from that of the innermost region that holds
    /// all of it.
    pub fn place(
        &mut self,
        event: &Event,
        child: impl FnOnce(Option<Node>) -> Node,
    ) -> Option<Nested<Node>> {
        let &Event { start_ns, end_ns, .. } = event;
        let blank = || Thread { nested: Vec::new(), started: Vec::new() };
        let Thread { nested, started } = self.threads.entry(event.thread).or_insert_with(blank);
        // A region that a crash cut off at its very start is still inside those that end with it.
        while nested.pop_if(|top| top.end_ns <= start_ns && top.end_ns < end_ns).is_some() {}
        started.retain(|range| range.end_ns > start_ns);
        let depth = nested.partition_point(|open| open.end_ns >= end_ns);
        if depth > self.max_depth {
            self.too_deep += 1;
            return None;
        }
        let parent = nested[..depth].last().map(|top| top.node);
        let node = child(parent);
        let open = (start_ns < end_ns).then_some(Open { start_ns, end_ns, node });
        if matches!(event.activity, Activity::Region(Region { kind: RegionKind::FreeRange, .. })) {
            started.extend(open);
            started.drain(..started.len().saturating_sub(MAX_STARTED));
            return Some(Nested { node, charged_to: None });
        }
        nested.truncate(depth);
        nested.extend(open);
        Some(Nested { node, charged_to: parent })
    }

    /// The regions of a thread that have not been seen to end, in the order they began.
    pub(super) fn open(&self, thread: u32) -> impl Iterator<Item = &Open<Node>> {
        let thread = self.threads.get(&thread);
        let mut nested = thread.map_or(&[][..], |thread| &thread.nested);
        let mut started = thread.map_or(&[][..], |thread| &thread.started);
        let order = |open: &Open<Node>| (open.start_ns, Reverse(open.end_ns));
        std::iter::from_fn(move || match (nested.first(), started.first()) {
            (Some(region), Some(range)) if order(range) < order(region) => {
                started.split_off_first()
            }
            (Some(_), _) => nested.split_off_first(),
            (None, _) => started.split_off_first(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timeline::{CallTree, Strings};

    #[test]
    fn regions_nest_by_time_on_their_own_thread() {
        use RegionKind::{FreeRange, Kokkos};
        let mut nesting = Nesting::new(2);
        let mut tree = CallTree::<char, ()>::default();
        let name = Strings::default().intern("");
        for (key, kind, thread, start_ns, end_ns) in [
            ('a', Kokkos, 1, 0, 100),
            ('b', Kokkos, 1, 10, 50),
            ('t', Kokkos, 2, 11, 12),
            ('f', FreeRange, 1, 15, 60),
            ('c', Kokkos, 1, 20, 30),
            ('x', Kokkos, 1, 21, 22),
            ('d', Kokkos, 1, 50, 55),
        ] {
            let activity = Activity::Region(Region { kind, name });
            let event = Event { start_ns, end_ns, thread, correlation: 0, activity };
            nesting.place(&event, |parent| tree.child(parent, key));
        }
        let rows = tree.depth_first(|node| node).into_iter();
        let rows: String = rows.map(|(depth, node)| format!("{depth}{}", tree.key(node))).collect();
        assert_eq!((&*rows, nesting.too_deep), ("0a1b2c1f1d0t", 1));
    }
}
