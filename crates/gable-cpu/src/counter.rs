//! The counting probes of one copy of a function.

use gable_rewrite::iced_x86::{Code, Instruction, InstructionInfoFactory, Register};
use gable_rewrite::{Block, BlockId, Ending, Graph, Live, Liveness, Site, Snippet};
use gable_wire::records::counting::{CHUNK_SLOTS, MODEL_SLOTS};

use crate::probes;
use crate::slots::{Meaning, Slot, SlotAllocator};
use crate::work::Extent;

/// A block's [`Slot::stretch`] and [`Slot::cost`].
#[derive(Clone, Copy, Default)]
pub struct BlockNotes {
    pub stretch: u32,
    pub cost: u8,
}

pub struct Counter<'g, 'a> {
    graph: &'g Graph<'a>,
    liveness: &'g Liveness,
    entry_slot: u32,
    /// For each block, the first slot of its stretch's model. Empty if the caches are not modelled.
    model_slots: Vec<u32>,
    /// Each block's slot. Those of its instructions' extents follow it.
    pub block_slots: Vec<u32>,
    /// For each block, whether it must mark its slot's chunk.
    pub needs_mark: Vec<bool>,
    has_frame_pointer: bool,
    /// What is live before each instruction of the current block.
    live: Vec<Live>,
    /// Which of those instructions the count precedes.
    counted_before: usize,
    factory: InstructionInfoFactory,
}

/// The first instruction of a block before which the flags are free, by what is live before each.
pub fn first_without_flags(live: &[Live]) -> Option<usize> {
    live.iter().position(|live| !live.flags())
}

impl<'g, 'a> Counter<'g, 'a> {
    pub fn new(
        graph: &'g Graph<'a>,
        liveness: &'g Liveness,
        allocator: SlotAllocator<'_>,
        is_modelled: bool,
        describe: impl Fn(BlockId) -> BlockNotes,
    ) -> Option<Self> {
        let function = graph.function().address;
        let slot = |address, meaning, stretch, cost| Slot {
            file: allocator.file,
            function,
            address,
            meaning,
            is_modelled,
            stretch,
            cost,
        };
        let stretches =
            if is_modelled { describe(graph.blocks().len() - 1).stretch + 1 } else { 0 };
        let lines = (0..stretches).flat_map(|stretch| {
            (0..MODEL_SLOTS as u8)
                .map(move |counter| slot(function, Meaning::Line(counter), stretch, 0))
        });
        let mut slots: Vec<_> =
            lines.chain([slot(function, Meaning::Entry, 0, probes::ENTRY_COST)]).collect();
        let entry = slots.len() as u32 - 1;
        let mut block_slots = Vec::new();
        for (id, block) in graph.blocks().iter().enumerate() {
            // The size of a matrix tile is set at run time. Its function is better uncounted than wrong.
            if graph.instructions(id).iter().any(|at| at.op0_register().is_tmm()) {
                return None;
            }
            block_slots.push(slots.len() as u32);
            let size = (block.addresses.end - block.addresses.start) as u32;
            let BlockNotes { stretch, cost } = describe(id);
            slots.push(slot(block.addresses.start, Meaning::Block(size), stretch, cost));
            let varying = graph.instructions(id).iter().filter(|at| Extent::of(at).is_some());
            slots.extend(varying.map(|at| slot(at.ip(), Meaning::Extent, stretch, 0)));
        }
        let first = allocator.reserve(&slots, if is_modelled { MODEL_SLOTS } else { 1 })?;
        block_slots.iter_mut().for_each(|slot| *slot += first);
        let modelled = (0..graph.blocks().len()).filter(|_| is_modelled);
        Some(Self {
            graph,
            liveness,
            entry_slot: first + entry,
            model_slots: modelled
                .map(|block| first + MODEL_SLOTS * describe(block).stretch)
                .collect(),
            needs_mark: needs_mark(graph, first + entry, &block_slots),
            block_slots,
            has_frame_pointer: graph.instructions(0).iter().any(sets_frame_pointer),
            live: Vec::new(),
            counted_before: 0,
            factory: InstructionInfoFactory::new(),
        })
    }

    pub fn insert(&mut self, site: Site, code: &mut Snippet) {
        match site {
            Site::Entry => {
                probes::mark(code, self.entry_slot);
                probes::count(code, self.entry_slot, self.liveness.at(0));
            }
            Site::Block(block) => {
                self.live = self.liveness.before_each(block);
                self.counted_before = first_without_flags(&self.live).unwrap_or(0);
            }
            Site::Instruction(block, index) => self.before(block, index, code),
            _ => {}
        }
    }

    fn before(&mut self, block: BlockId, index: usize, code: &mut Snippet) {
        let instructions = self.graph.instructions(block);
        let slot = self.block_slots[block];
        let instruction = &instructions[index];
        let live = self.live[index];
        if index == self.counted_before {
            if self.needs_mark[block] {
                probes::mark(code, slot);
            }
            probes::count(code, slot, live);
        }
        if let Some(extent) = Extent::of(instruction) {
            let place = instructions[..=index].iter().filter_map(Extent::of).count() as u32;
            probes::count_extent(code, slot + place, live, instruction, extent);
        }
        if let Some(&slot) = self.model_slots.get(block) {
            probes::model_access(
                code,
                slot,
                live,
                instruction,
                self.has_frame_pointer,
                &mut self.factory,
            );
        }
    }
}

pub fn sets_frame_pointer(instruction: &Instruction) -> bool {
    matches!(instruction.code(), Code::Mov_rm64_r64 | Code::Mov_r64_rm64)
        && (instruction.op0_register(), instruction.op1_register())
            == (Register::RBP, Register::RSP)
}

/// Marks are cleared only during a call. So a block needs none if it is reached only from blocks of
/// its own chunk, and never by a return.
fn needs_mark(graph: &Graph<'_>, entry_slot: u32, slots: &[u32]) -> Vec<bool> {
    let is_switch =
        |block: &Block| block.ending == Ending::Indirect && !block.successors.is_empty();
    let has_unknown_ways = graph.function().overlaps || graph.blocks().iter().any(is_switch);
    let mut is_reached = vec![false; slots.len()];
    let mut needs = vec![has_unknown_ways; slots.len()];
    let mut arrive = |to: BlockId, from: Option<u32>| {
        is_reached[to] = true;
        needs[to] |= from.is_none_or(|from| from / CHUNK_SLOTS != slots[to] / CHUNK_SLOTS);
    };
    arrive(0, Some(entry_slot));
    for (id, block) in graph.blocks().iter().enumerate() {
        let is_direct = matches!(block.ending, Ending::Next | Ending::Jump(_) | Ending::Branch(_));
        block.successors.iter().for_each(|&to| arrive(to, is_direct.then_some(slots[id])));
        block.landing_pad.into_iter().for_each(|to| arrive(to, None));
    }
    needs.into_iter().zip(is_reached).map(|(needs, is_reached)| needs || !is_reached).collect()
}
