//! Totals for each call path.

use std::hash::Hash;
use std::ops::{Index, IndexMut};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

/// A call path in a [`CallTree`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);

impl NodeId {
    /// Ids count from 0 with no gaps, and a parent's is below its children's.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A value for each path of keys. No operation recurses, so it may be of any depth.
#[derive(Clone, Debug)]
pub struct CallTree<K, V>(IndexMap<(Option<NodeId>, K), V, RandomState>);

impl<K, V> Default for CallTree<K, V> {
    fn default() -> Self {
        Self(IndexMap::default())
    }
}

impl<K: PartialEq, V: PartialEq> PartialEq for CallTree<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().eq(&other.0)
    }
}

impl<K: Hash + Eq, V: Default> CallTree<K, V> {
    /// The child of `parent` that has this key, or the root if there is no parent. It is added if
    /// it is new.
    pub fn child(&mut self, parent: Option<NodeId>, key: K) -> NodeId {
        let entry = self.0.entry((parent, key));
        let node = NodeId(entry.index() as u32);
        entry.or_default();
        node
    }
}

impl<K, V> CallTree<K, V> {
    /// Every node, in the order they were added.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeId> + DoubleEndedIterator + use<K, V> {
        (0..self.0.len() as u32).map(NodeId)
    }

    /// The last key of a node's path.
    pub fn key(&self, node: NodeId) -> &K {
        &self.place(node).1
    }

    /// The node that it is a child of.
    pub fn parent(&self, node: NodeId) -> Option<NodeId> {
        self.place(node).0
    }

    fn place(&self, node: NodeId) -> &(Option<NodeId>, K) {
        self.0.get_index(node.index()).expect("the node is of this tree").0
    }

    /// Every node with its depth from 0, each followed by its descendants. Siblings come in the
    /// order of `rank`, and of equals the older first.
    pub fn depth_first<R: Ord>(&self, mut rank: impl FnMut(NodeId) -> R) -> Vec<(usize, NodeId)> {
        let mut siblings: Vec<_> = self.nodes().collect();
        siblings.sort_by_cached_key(|&node| (self.parent(node), rank(node)));
        let children = |parent| {
            let first = siblings.partition_point(|&node| self.parent(node) < parent);
            siblings[first..].iter().take_while(move |&&node| self.parent(node) == parent)
        };
        let mut order = Vec::with_capacity(siblings.len());
        let mut open = vec![children(None)];
        while let Some(level) = open.last_mut() {
            match level.next() {
                Some(&node) => {
                    order.push((open.len() - 1, node));
                    open.push(children(Some(node)));
                }
                None => drop(open.pop()),
            }
        }
        order
    }
}

impl<K, V> Index<NodeId> for CallTree<K, V> {
    type Output = V;

    fn index(&self, node: NodeId) -> &V {
        &self.0[node.index()]
    }
}

impl<K, V> IndexMut<NodeId> for CallTree<K, V> {
    fn index_mut(&mut self, node: NodeId) -> &mut V {
        &mut self.0[node.index()]
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use super::*;

    #[test]
    fn paths_merge_and_are_listed_depth_first() {
        let mut tree = CallTree::<char, u32>::default();
        for path in ["ab", "x", "acd", "ac", "ac", "xb"] {
            path.chars().fold(None, |parent, key| {
                let node = tree.child(parent, key);
                tree[node] += 1;
                Some(node)
            });
        }
        let rows = tree.depth_first(|node| Reverse(tree[node])).into_iter();
        let rows = rows.map(|(depth, node)| format!("{depth}{}{}", tree.key(node), tree[node]));
        assert_eq!(rows.collect::<Vec<_>>(), ["0a4", "1c3", "2d1", "1b1", "0x2", "1b1"]);
    }
}
