//! Counting only some blocks of a function, and working out the others.
//!
//! Think of each block as an arc between two junctions, where the edges that meet are one junction.
//! As much flows into a junction as out of it, so the arcs of a spanning tree follow from the rest
//! (Knuth and Stevenson, 1973). The tree gets the blocks that are guessed to run most. A call leads
//! to the outside, since counts are harvested during it and it may never return.

use std::cmp::Reverse;

use gable_rewrite::iced_x86::{FlowControl, Instruction};
use gable_rewrite::{BlockId, Ending, Graph};

const OUTSIDE: usize = 0;
/// Guesses: the rounds of a loop, and how much more often a branch falls through than it is taken.
const ROUNDS: f32 = 8.0;
const FALLING_THROUGH: f32 = 1.5;

/// A way between the outside and the start of a block. It always has a counter.
#[derive(Clone, Copy)]
pub enum Passage {
    Into(BlockId),
    OutOf(BlockId),
}

/// A block or a passage.
#[derive(Clone, Copy)]
pub struct Arc {
    pub is_counted: bool,
    /// For its tail and its head, the arc of the tree that leads from there towards the root.
    pub upwards: [Option<usize>; 2],
}

/// Sets that can be joined.
struct Sets(Vec<usize>);

impl Sets {
    fn of(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    /// Gives whether they were apart. The lowest member names a set.
    fn join(&mut self, a: usize, b: usize) -> bool {
        let [a, b] = [a, b].map(|member| self.of(member));
        self.0[a.max(b)] = a.min(b);
        a != b
    }
}

fn start(block: BlockId) -> usize {
    2 * block + 1
}

fn end(block: BlockId) -> usize {
    2 * block + 2
}

/// The arcs of the blocks, and then those of `passages`.
pub fn arcs(graph: &Graph<'_>, passages: &[Passage]) -> Vec<Arc> {
    let count = graph.blocks().len();
    let mut junctions = junctions(graph);
    let blocks = (0..count).map(|block| [start(block), end(block)]);
    let passages = passages.iter().map(|passage| match *passage {
        Passage::Into(block) => [OUTSIDE, start(block)],
        Passage::OutOf(block) => [start(block), OUTSIDE],
    });
    let ends = Vec::from_iter(blocks.chain(passages).map(|ends| ends.map(|at| junctions.of(at))));

    let frequencies = frequencies(graph);
    let mut busiest = Vec::from_iter(0..count);
    busiest.sort_by_key(|&block| Reverse(frequencies[block].to_bits()));
    let mut is_counted = vec![true; ends.len()];
    let mut branches = vec![Vec::new(); junctions.0.len()];
    for block in busiest {
        let [tail, head] = ends[block];
        if junctions.join(tail, head) {
            is_counted[block] = false;
            branches[tail].push((block, head));
            branches[head].push((block, tail));
        }
    }

    let mut upwards = vec![None; branches.len()];
    let mut waiting = Vec::from_iter((0..branches.len()).filter(|&at| junctions.of(at) == at));
    while let Some(junction) = waiting.pop() {
        for &(block, below) in &branches[junction] {
            if upwards[junction] != Some(block) {
                upwards[below] = Some(block);
                waiting.push(below);
            }
        }
    }
    let arc = |(ends, is_counted): (&[usize; 2], bool)| Arc {
        is_counted,
        upwards: ends.map(|junction| upwards[junction]),
    };
    ends.iter().zip(is_counted).map(arc).collect()
}

/// Which starts and ends of blocks are one junction.
fn junctions(graph: &Graph<'_>) -> Sets {
    let mut sets = Sets((0..=2 * graph.blocks().len()).collect());
    // A thread may wait in a system call, end in it, or begin there.
    let calls_system =
        |at: &Instruction| matches!(at.flow_control(), FlowControl::Call | FlowControl::Interrupt);
    for (id, block) in graph.blocks().iter().enumerate() {
        let stays_inside = match block.ending {
            Ending::Next | Ending::Jump(_) => block.successors.len() == 1,
            Ending::Branch(_) => block.successors.len() == 2,
            Ending::Call | Ending::Indirect | Ending::Return | Ending::Stop => false,
        };
        let is_apart =
            block.ending != Ending::Call && graph.instructions(id).iter().any(calls_system);
        if !stays_inside || is_apart {
            sets.join(end(id), OUTSIDE);
        }
        if graph.has_hidden_entry(id) || is_apart {
            sets.join(start(id), OUTSIDE);
        }
        // Even a call that is thought not to return may.
        let after = graph.block_at(block.addresses.end);
        let after = after.filter(|_| matches!(block.ending, Ending::Call | Ending::Stop));
        for &next in block.successors.iter().chain(&after).chain(&block.landing_pad) {
            sets.join(end(id), start(next));
        }
    }
    sets
}

/// A guess at how often each block runs in one call.
fn frequencies(graph: &Graph<'_>) -> Vec<f32> {
    let blocks = graph.blocks();
    let mut is_seen = vec![false; blocks.len()];
    let mut finished = Vec::new();
    let mut path = vec![(0, 0)];
    is_seen[0] = true;
    while let Some((block, index)) = path.pop() {
        match blocks[block].successors.get(index) {
            Some(&next) => {
                path.push((block, index + 1));
                path.extend((!std::mem::replace(&mut is_seen[next], true)).then_some((next, 0)));
            }
            None => finished.push(block),
        }
    }
    let mut rank = vec![0; blocks.len()];
    finished.iter().enumerate().for_each(|(place, &block)| rank[block] = place);
    let is_back = |from: BlockId, to: BlockId| rank[to] >= rank[from];
    let mut is_head = vec![false; blocks.len()];
    for &from in &finished {
        blocks[from].successors.iter().for_each(|&to| is_head[to] |= is_back(from, to));
    }
    let mut frequencies = vec![0.0; blocks.len()];
    frequencies[0] = 1.0;
    for &from in finished.iter().rev() {
        frequencies[from] *= if is_head[from] { ROUNDS } else { 1.0 };
        let weight = |to: BlockId| match to {
            _ if is_back(from, to) => ROUNDS,
            _ if to == from + 1 => FALLING_THROUGH,
            _ => 1.0,
        };
        let successors = blocks[from].successors.iter().copied();
        let each = frequencies[from] / successors.clone().map(weight).sum::<f32>();
        successors
            .filter(|&to| !is_back(from, to))
            .for_each(|to| frequencies[to] += each * weight(to));
    }
    frequencies
}
