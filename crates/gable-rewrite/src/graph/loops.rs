//! The outermost loops: the strongly connected components of the graph. Unlike loops found by
//! dominators, they include those with several entries.

use super::blocks::{BlockId, Graph};

const UNSEEN: usize = usize::MAX;

/// The outermost loops of one function.
pub struct Loops {
    /// The blocks of each, both in the order of the code.
    pub members: Vec<Vec<BlockId>>,
    of_block: Vec<Option<usize>>,
}

impl Loops {
    /// Finds those that can be reached from the entry.
    pub fn new(graph: &Graph<'_>) -> Self {
        let edge = |block: BlockId, index: usize| {
            let block = &graph.blocks[block];
            block.successors.iter().chain(&block.landing_pad).nth(index).copied()
        };
        let mut members = components(graph.blocks.len(), edge);
        members.retain(|blocks| {
            blocks.len() > 1 || graph.blocks[blocks[0]].successors.contains(&blocks[0])
        });
        members.iter_mut().for_each(|blocks| blocks.sort_unstable());
        members.sort_unstable();
        let mut of_block = vec![None; graph.blocks.len()];
        for (index, blocks) in members.iter().enumerate() {
            blocks.iter().for_each(|&block| of_block[block] = Some(index));
        }
        Self { members, of_block }
    }

    /// The place in [`Self::members`] of the loop that a block is in.
    pub fn of(&self, block: BlockId) -> Option<usize> {
        self.of_block[block]
    }
}

/// Tarjan's algorithm from node 0, without recursion. `edge` gives a node's successors by number.
fn components(nodes: usize, edge: impl Fn(usize, usize) -> Option<usize>) -> Vec<Vec<usize>> {
    let mut place = vec![UNSEEN; nodes];
    let mut lowest = vec![0; nodes];
    let mut open = vec![0];
    let mut path = vec![(0, 0)];
    let mut components = Vec::new();
    place[0] = 0;
    while let Some((node, index)) = path.pop() {
        match edge(node, index) {
            Some(next) if place[next] == UNSEEN => {
                place[next] = open.len();
                lowest[next] = open.len();
                open.push(next);
                path.extend([(node, index), (next, 0)]);
            }
            Some(next) => {
                lowest[node] = lowest[node].min(lowest[next]);
                path.push((node, index + 1));
            }
            None if lowest[node] == place[node] => {
                let component = open.split_off(place[node]);
                component.iter().for_each(|&member| lowest[member] = UNSEEN);
                components.push(component);
            }
            None => {}
        }
    }
    components
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(gable_testkit::seeded(256))]

        #[test]
        fn nodes_share_a_component_when_each_reaches_the_other(
            edges in prop::collection::vec(prop::collection::vec(0..8usize, 0..3), 8),
        ) {
            let mut reaches: Vec<u8> = (0..8).map(|node| 1 << node).collect();
            for node in (0..64).map(|step| step % 8) {
                reaches[node] = edges[node].iter().fold(reaches[node], |all, &to| all | reaches[to]);
            }
            let reaches = |from: usize, to: usize| reaches[from] >> to & 1 == 1;
            let found = super::components(8, |node, index| edges[node].get(index).copied());
            for (a, b) in (0..64).map(|pair| (pair / 8, pair % 8)) {
                let together = found.iter().any(|nodes| nodes.contains(&a) && nodes.contains(&b));
                prop_assert_eq!(together, reaches(0, a) && reaches(a, b) && reaches(b, a));
            }
        }
    }
}
