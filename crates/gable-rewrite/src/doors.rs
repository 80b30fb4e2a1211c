//! Ways into the copy of a function that threads may be running.
//!
//! A jump over the first bytes of a function may cover several instructions, and a thread may be
//! between them. A door is a jump that replaces a single instruction, with one store, and leads to
//! that instruction's copy. The frames of the two are alike, so it may be anywhere in the function.

use iced_x86::Instruction;

use crate::entries::LONG;
use crate::graph::{BlockId, Graph};

/// A processor fetches either all of such an aligned word or none of it.
const WORD: u64 = 8;

/// For each block, the instruction that is its door, if it needs one and has one that fits.
///
/// Each way from the entry has a door, and so has each loop, for a call that is under way.
pub fn doors(graph: &Graph<'_>) -> Vec<Option<usize>> {
    let fits = |at: &Instruction| {
        // Code may jump over a `lock` prefix.
        at.len() as u64 >= LONG && at.ip() % WORD + LONG <= WORD && !at.has_lock_prefix()
    };
    let blocks = graph.blocks();
    // Bytes that nothing is known to reach may be data.
    let mut starts = vec![0];
    walk(graph, vec![0], |from| {
        starts.extend(blocks[from].successors.iter().filter(|&&to| to <= from));
        true
    });
    let mut doors = vec![None; blocks.len()];
    walk(graph, starts, |block| {
        doors[block] = graph.instructions(block).iter().position(fits);
        doors[block].is_none()
    });
    doors
}

/// Visits blocks once each, and goes on to the successors of those for which `visit` holds.
fn walk(graph: &Graph<'_>, mut waiting: Vec<BlockId>, mut visit: impl FnMut(BlockId) -> bool) {
    let mut is_seen = vec![false; graph.blocks().len()];
    while let Some(block) = waiting.pop() {
        if !std::mem::replace(&mut is_seen[block], true) && visit(block) {
            waiting.extend(&graph.blocks()[block].successors);
        }
    }
}
