//! The counting probes of one copy of a function.

use gable_rewrite::iced_x86::{Code, Instruction, InstructionInfoFactory, Register};
use gable_rewrite::{Block, BlockId, Ending, Graph, Live, Liveness, Site, Snippet};
use gable_wire::records::counting::{CHUNK_SLOTS, MODEL_SLOTS};

use crate::flow::{self, Arc, Passage};
use crate::probes;
use crate::slots::{Meaning, Slot, SlotAllocator};
use crate::work::Extent;

/// A block's [`Slot::stretch`], and its [`Slot::cost`] apart from its counter.
#[derive(Clone, Copy, Default)]
pub struct BlockNotes {
    pub stretch: u32,
    pub cost: u8,
}

/// Which counters a copy has.
#[derive(Clone, Copy)]
pub enum Layout<'a> {
    /// One in each block.
    Plain,
    /// Those, and the model of the caches.
    Modelled,
    /// As [few](crate::flow) as can be, in a copy that has these passages besides its entry.
    Sparse(&'a [(Passage, Meaning)]),
}

pub struct Counter<'g, 'a> {
    graph: &'g Graph<'a>,
    liveness: &'g Liveness,
    entry_slot: u32,
    /// For each block, the first slot of its stretch's model. Empty if the caches are not modelled.
    model_slots: Vec<u32>,
    /// Each block's slot. Those of its instructions' extents follow it.
    pub block_slots: Vec<u32>,
    passage_slots: Vec<u32>,
    /// For each block, the slot whose chunk is marked while it runs: its own, if it has a counter.
    marked_slots: Vec<u32>,
    /// For each block, whether it must mark that chunk.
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
        layout: Layout<'_>,
        describe: impl Fn(BlockId) -> BlockNotes,
    ) -> Option<Self> {
        let count = graph.blocks().len();
        // The size of a matrix tile is set at run time. Its function is better uncounted than wrong.
        if (0..count).flat_map(|id| graph.instructions(id)).any(|at| at.op0_register().is_tmm()) {
            return None;
        }
        let is_modelled = matches!(layout, Layout::Modelled);
        let (passages, arcs) = match layout {
            Layout::Sparse(passages) => {
                let all = passages.iter().map(|passage| passage.0).chain([Passage::Into(0)]);
                (passages, flow::arcs(graph, &Vec::from_iter(all)))
            }
            _ => (&[][..], vec![Arc { is_counted: true, upwards: [None; 2] }; count + 1]),
        };
        let function = graph.function().address;
        let slot = |address, meaning, stretch, cost| Slot {
            file: allocator.file,
            function,
            address,
            meaning,
            is_modelled,
            stretch,
            cost,
            upwards: [None; 2],
        };
        let stretches = if is_modelled { describe(count - 1).stretch + 1 } else { 0 };
        let lines = (0..stretches).flat_map(|stretch| {
            (0..MODEL_SLOTS as u8)
                .map(move |counter| slot(function, Meaning::Line(counter), stretch, 0))
        });
        let mut slots = Vec::from_iter(lines);
        // The busy counters lie together, so that they need few marks.
        let entry = arcs.len() - 1;
        let mut order = Vec::from_iter([entry].into_iter().chain(0..entry));
        order.sort_by_key(|&arc| !arcs[arc].is_counted);
        let mut places = vec![0; arcs.len()];
        for arc in order {
            places[arc] = slots.len() as u32;
            let Some(Block { addresses, .. }) = graph.blocks().get(arc) else {
                let meaning = passages.get(arc - count).map_or(Meaning::Entry, |at| at.1);
                slots.push(slot(function, meaning, 0, probes::ENTRY_COST));
                continue;
            };
            let BlockNotes { stretch, cost } = describe(arc);
            let size = (addresses.end - addresses.start) as u32;
            let cost = cost.saturating_add(arcs[arc].is_counted.into());
            slots.push(slot(addresses.start, Meaning::Block(size), stretch, cost));
            let varying = graph.instructions(arc).iter().filter(|at| Extent::of(at).is_some());
            slots.extend(varying.map(|at| slot(at.ip(), Meaning::Extent, stretch, 0)));
        }
        for (arc, &place) in arcs.iter().zip(&places) {
            slots[place as usize].upwards =
                arc.upwards.map(|other| Some(places[other?] as i32 - place as i32));
        }
        let first = allocator.reserve(&slots)?;
        places.iter_mut().for_each(|slot| *slot += first);
        let entry_slot = places[entry];
        let marked_slots = Vec::from_iter((0..count).scan(entry_slot, |last, block| {
            *last = if arcs[block].is_counted { places[block] } else { *last };
            Some(*last)
        }));
        let modelled = (0..count).filter(|_| is_modelled);
        Some(Self {
            graph,
            liveness,
            entry_slot,
            model_slots: modelled
                .map(|block| first + MODEL_SLOTS * describe(block).stretch)
                .collect(),
            needs_mark: needs_mark(graph, entry_slot, &marked_slots),
            marked_slots,
            passage_slots: places.split_off(count),
            block_slots: places,
            has_frame_pointer: graph.instructions(0).iter().any(sets_frame_pointer),
            live: Vec::new(),
            counted_before: 0,
            factory: InstructionInfoFactory::new(),
        })
    }

    pub fn insert(&mut self, site: Site, code: &mut Snippet) {
        match site {
            Site::Entry => self.count_call(self.liveness.at(0), code),
            Site::Block(block) => {
                self.live = self.liveness.before_each(block);
                self.counted_before = first_without_flags(&self.live).unwrap_or(0);
            }
            Site::Instruction(block, index) => self.before(block, index, code),
            _ => {}
        }
    }

    pub fn count_call(&self, live: Live, code: &mut Snippet) {
        probes::mark(code, self.entry_slot);
        probes::count(code, self.entry_slot, live);
    }

    /// `passage` is a place in [`Layout::Sparse`].
    pub fn count_passage(&self, passage: usize, live: Live, code: &mut Snippet) {
        probes::mark(code, self.passage_slots[passage]);
        probes::count(code, self.passage_slots[passage], live);
    }

    pub fn mark(&self, block: BlockId, code: &mut Snippet) {
        probes::mark(code, self.marked_slots[block]);
    }

    /// Does what a thread has missed that comes into a block before its instruction `index`.
    pub fn catch_up(&self, block: BlockId, index: usize, code: &mut Snippet) {
        let live = self.liveness.before_each(block);
        self.mark(block, code);
        if index > first_without_flags(&live).unwrap_or(0) {
            self.count(block, live[index], code);
        }
    }

    fn count(&self, block: BlockId, live: Live, code: &mut Snippet) {
        if self.marked_slots[block] == self.block_slots[block] {
            probes::count(code, self.block_slots[block], live);
        }
    }

    fn before(&mut self, block: BlockId, index: usize, code: &mut Snippet) {
        let instructions = self.graph.instructions(block);
        let slot = self.block_slots[block];
        let instruction = &instructions[index];
        let live = self.live[index];
        if index == self.counted_before {
            if self.needs_mark[block] {
                self.mark(block, code);
            }
            self.count(block, live, code);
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
