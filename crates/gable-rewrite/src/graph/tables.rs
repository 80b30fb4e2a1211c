//! Guessing where indirect jumps lead.
//!
//! A copy looks each target up as it runs, so a wrong guess costs no correctness: a target too many
//! splits a block, and one too few is run in the original code.

use std::collections::BTreeMap;

use iced_x86::{Code, Instruction, Mnemonic, OpKind, Register};

use super::blocks::{Ending, Graph, ending};
use crate::discovery::{sorted, within};
use crate::survey::is_padding;

const MOST_ENTRIES: u64 = 1 << 14;
/// How far before a jump its table is looked for.
const WINDOW: usize = 16;

#[derive(Default)]
pub struct Tables {
    /// The targets of the table at each address.
    tables: BTreeMap<u64, Vec<u64>>,
    /// Labels whose address is taken, and code that nothing else is known to reach.
    loose: Vec<u64>,
}

/// The address that an instruction names, which could be a table's.
fn named_address(instruction: &Instruction, is_fixed: bool) -> Option<u64> {
    if instruction.is_ip_rel_memory_operand() {
        Some(instruction.ip_rel_memory_address())
    } else if !is_fixed {
        None
    } else if instruction.memory_index() != Register::None {
        Some(instruction.memory_displacement64())
    } else {
        let is_constant = matches!(
            instruction.op1_kind(),
            OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64
        );
        (instruction.mnemonic() == Mnemonic::Mov && is_constant).then(|| instruction.immediate(1))
    }
}

impl Tables {
    /// `arrivals` are the addresses, sorted, that are reached directly.
    pub fn new(graph: &Graph<'_>, arrivals: &[u64]) -> Self {
        let image = &graph.file.image;
        let is_computed = |jump: &Instruction| {
            jump.code() == Code::Jmp_rm64 && image.callee(jump).import.is_none()
        };
        if !graph.instructions.iter().any(is_computed) {
            return Self::default();
        }
        let named = graph.instructions.iter().filter_map(|at| named_address(at, image.is_fixed));
        let named = sorted(named.filter(|address| image.span.contains(address)).collect());
        let is_label = |&at: &u64| at != graph.function.address && graph.index_of(at).is_some();
        let mut loose: Vec<_> = named.iter().copied().filter(is_label).collect();
        let labels = loose.clone();
        let mut tables = BTreeMap::new();
        for (index, &start) in named.iter().enumerate() {
            let end = named.get(index + 1).map_or(u64::MAX, |&next| next);
            let mut targets = read_table(graph, start, end, &labels);
            targets.retain(is_label);
            tables.extend((!targets.is_empty()).then(|| (start, sorted(targets))));
        }
        for part in &graph.function.parts {
            let referred_to = within(&graph.file.referred_to, part.addresses.clone()).iter();
            loose.extend(
                referred_to
                    .copied()
                    .filter(|at| is_label(at) && arrivals.binary_search(at).is_err()),
            );
        }
        loose.extend(unreached(graph, arrivals));
        let in_tables = sorted(tables.values().flatten().copied().collect());
        loose.retain(|address| in_tables.binary_search(address).is_err());
        Self { tables, loose: sorted(loose) }
    }

    pub fn all_targets(&self) -> Vec<u64> {
        sorted(self.tables.values().flatten().chain(&self.loose).copied().collect())
    }

    /// Where the jump that is the graph's instruction `index` probably leads.
    pub fn targets_of(&self, graph: &Graph<'_>, index: usize) -> Vec<u64> {
        if let Some(table) = self.table_of(graph, index) {
            return table.clone();
        }
        // A jump with the frame gone is a tail call, and leads to no code that needs the frame.
        let frame = |address| graph.row(address).map(|row| &row.frame);
        let own = frame(graph.instructions[index].ip());
        let is_tail_call = own == frame(graph.function.address);
        let mut targets = if is_tail_call { self.loose.clone() } else { self.all_targets() };
        targets.retain(|&target| frame(target) == own);
        targets
    }

    fn table_of(&self, graph: &Graph<'_>, index: usize) -> Option<&Vec<u64>> {
        let table = |instruction: &Instruction| {
            self.tables.get(&named_address(instruction, graph.file.image.is_fixed)?)
        };
        let (before, after) = graph.instructions.split_at(index);
        let straight = before
            .iter()
            .rev()
            .take_while(|at| matches!(ending(at), Ending::Next | Ending::Branch(_)));
        let mut window = after[..1].iter().chain(straight).take(WINDOW);
        window.clone().find_map(table).or_else(|| {
            // The table's address was put in a register before some loop.
            let base = window.find(|load| load.memory_index_scale() >= 4)?.memory_base();
            let sets_base = |at: &&Instruction| at.op0_register().full_register() == base;
            before.iter().rev().chain(after).filter(sets_base).find_map(table)
        })
    }
}

/// A table holds addresses, or distances from itself or from a label.
fn read_table(graph: &Graph<'_>, start: u64, end: u64, labels: &[u64]) -> Vec<u64> {
    let image = &graph.file.image;
    let is_plausible = |&target: &u64| match graph.function.contains(target) {
        true => graph.index_of(target).is_some(),
        false => image.is_code(target),
    };
    let places = |size: u64| (start..end.min(start + size * MOST_ENTRIES)).step_by(size as usize);
    let distances = |base: u64| {
        let distances = places(4).map_while(|at| image.binary.bytes_at(at)?.first_chunk().copied());
        let targets =
            distances.map(move |at| base.wrapping_add_signed(i32::from_le_bytes(at).into()));
        targets.take_while(is_plausible)
    };
    let addresses = places(8).map_while(|at| image.pointer(at)).take_while(is_plausible);
    let mut targets: Vec<_> = addresses.chain(distances(start)).collect();
    if targets.is_empty() && !image.is_code(start) {
        let from_labels =
            labels.iter().take(WINDOW).map(|&label| sorted(distances(label).collect()));
        targets.extend(from_labels.filter(|targets| targets.len() > 2).flatten());
    }
    targets
}

/// The starts of code that follows a jump or a return, and that no direct jump leads to.
fn unreached(graph: &Graph<'_>, arrivals: &[u64]) -> Vec<u64> {
    let mut starts = Vec::new();
    let mut is_reached = true;
    for instruction in &graph.instructions {
        is_reached = is_reached || arrivals.binary_search(&instruction.ip()).is_ok();
        if is_reached || !is_padding(instruction) {
            starts.extend((!is_reached).then(|| instruction.ip()));
            is_reached =
                matches!(ending(instruction), Ending::Next | Ending::Call | Ending::Branch(_));
        }
    }
    starts
}
