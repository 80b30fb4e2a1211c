//! Which region each region is inside, worked out from their times.

use foldhash::HashMap;

use super::{Activity, Api, Call, Event, NodeId, Region, RegionKind, StringId};

/// Follows the open regions of each thread through events in time order.
#[derive(Debug)]
pub struct Nesting {
    /// By thread: the end of each open region, and its node, outermost first.
    open: HashMap<u32, Vec<(u64, NodeId)>>,
    max_depth: usize,
    /// How many regions were too deep to be given a node.
    pub too_deep: u64,
}

/// Where a region is in a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nested {
    /// Its node.
    pub node: NodeId,
    /// The node whose own time it takes from. A range that may overlap others takes from none.
    pub charged_to: Option<NodeId>,
}

impl Nesting {
    /// Depths count from 0, and those past `max_depth` are left out.
    pub fn new(max_depth: usize) -> Self {
        Self { open: HashMap::default(), max_depth, too_deep: 0 }
    }

    /// The name of an event that belongs in a tree of regions: a region, or a call of MPI or of
    /// the threads library.
    pub fn name_of(event: &Event) -> Option<StringId> {
        match event.activity {
            Activity::Region(Region { name, .. })
            | Activity::Call(Call { api: Api::Mpi | Api::Threads, name, .. }) => Some(name),
            _ => None,
        }
    }

    /// Takes the next event. `child` gives its node from that of the innermost region that holds
    /// all of it.
    pub fn place(
        &mut self,
        event: &Event,
        child: impl FnOnce(Option<NodeId>) -> NodeId,
    ) -> Option<Nested> {
        let open = self.open.entry(event.thread).or_default();
        // A region that a crash cut off at its very start is still inside those that end with it.
        while open.pop_if(|top| top.0 <= event.start_ns && top.0 < event.end_ns).is_some() {}
        let depth = open.partition_point(|&(end_ns, _)| end_ns >= event.end_ns);
        if depth > self.max_depth {
            self.too_deep += 1;
            return None;
        }
        let parent = open[..depth].last().map(|top| top.1);
        let node = child(parent);
        if matches!(event.activity, Activity::Region(Region { kind: RegionKind::FreeRange, .. })) {
            return Some(Nested { node, charged_to: None });
        }
        open.truncate(depth);
        open.extend((event.start_ns < event.end_ns).then_some((event.end_ns, node)));
        Some(Nested { node, charged_to: parent })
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
