//! The probes of a program that runs only once, and so must be timed while it is counted.
//!
//! Each function has two copies. The light one has [as few counters](crate::flow) as give every
//! block's count, and the heavy one also feeds the model of the caches. At entries and at the heads
//! of loops, a thread goes over to the copy that the [switch](crate::switch) names.

use gable_rewrite::iced_x86::InstructionInfoFactory;
use gable_rewrite::{BlockId, Ending, Graph, Liveness, Relocated, Site, Snippet, relocate};

use crate::borrowing::{Borrowed, ROUNDS, borrow, stashable};
use crate::counter::{BlockNotes, Counter, Layout, first_without_flags};
use crate::flow::Passage;
use crate::probes;
use crate::slots::{Meaning, SlotAllocator};
use crate::work::Extent;

const JUMP: &[u8] = &[0xe9];
const JUMP_IF_ZERO: &[u8] = &[0x0f, 0x84];
const JUMP_IF_NOT_ZERO: &[u8] = &[0x0f, 0x85];

/// The instructions that it takes to test the switch, to count the lanes of a mask, and to look up
/// where an indirect jump leads.
const CROSSING_COST: usize = 2;
const EXTENT_COST: usize = 12;
const DISPATCH_COST: usize = 24;

#[derive(Clone, Copy)]
enum Label {
    /// Where the light copy goes on after a crossing.
    Light,
    /// Where the heavy copy does.
    Heavy,
    /// The way out of the light copy, which a loop also takes when its register has run out.
    Leave,
    /// The way back into it.
    Rejoin,
    /// Where the original comes in.
    Door,
    /// Where it goes if the model of the caches has its turn.
    HeavyDoor,
    /// Where each copy goes on from there.
    LightInside,
    HeavyInside,
}

const HEAVY_ENTRY: u32 = u32::MAX;

impl Label {
    fn of(self, block: BlockId) -> u32 {
        8 * block as u32 + self as u32
    }
}

/// The head of a loop.
#[derive(Clone, Copy)]
struct Crossing {
    /// The instruction before which the copies meet.
    index: usize,
    register: Option<Borrowed>,
}

/// Both copies, joined. With `has_doors` they can be entered while the original runs.
pub fn copy(
    graph: &Graph<'_>,
    liveness: &Liveness,
    slots: SlotAllocator<'_>,
    has_doors: bool,
) -> Option<Relocated> {
    let crossings = crossings(graph, liveness);
    let doors = match has_doors {
        true => gable_rewrite::doors(graph),
        false => vec![None; crossings.len()],
    };
    let stretches = crossings.iter().scan(0, |stretch, crossing| {
        *stretch += u32::from(crossing.is_some());
        Some(*stretch)
    });
    let stretches = Vec::from_iter(stretches);
    let describe = |block: BlockId| {
        let extents = graph.instructions(block).iter().filter_map(Extent::of).count();
        let tests = crossings[block].is_some_and(|crossing| crossing.register.is_none());
        let cost = CROSSING_COST * usize::from(tests)
            + EXTENT_COST * extents
            + DISPATCH_COST * usize::from(dispatches(graph, block));
        BlockNotes { stretch: stretches[block], cost: cost.min(u8::MAX.into()) as u8 }
    };
    let mut passages = Vec::new();
    let mut first_passages = Vec::new();
    for (block, (crossing, door)) in crossings.iter().zip(&doors).enumerate() {
        first_passages.push(passages.len());
        let both_ways = [Passage::OutOf(block), Passage::Into(block)];
        passages.extend(crossing.iter().flat_map(|_| both_ways).map(|at| (at, Meaning::Crossing)));
        passages.extend(door.map(|_| (Passage::Into(block), Meaning::Entry)));
    }
    let mut light = Counter::new(graph, liveness, slots, Layout::Sparse(&passages), describe)?;
    let mut heavy = Counter::new(graph, liveness, slots, Layout::Modelled, describe)?;
    for (needs_mark, crossing) in heavy.needs_mark.iter_mut().zip(&crossings) {
        *needs_mark |= crossing.is_some();
    }
    let copies = Copies { liveness, crossings, doors, first_passages };
    let first = relocate(graph, |site, code| copies.in_light(&mut light, site, code)).ok()?;
    let second = relocate(graph, |site, code| {
        copies.write_door(site, &light, &heavy, code);
        copies.write_crossing(site, &light, code);
        heavy.insert(site, code);
    });
    let doors = copies.doors.iter().enumerate().filter_map(|(block, index)| {
        Some((graph.instructions(block)[(*index)?].ip(), Label::Door.of(block)))
    });
    Some(first.with_duplicate(second.ok()?).with_doors(doors))
}

/// Whether a block ends with a jump through a table, which the copy must look up.
pub fn dispatches(graph: &Graph<'_>, block: BlockId) -> bool {
    let block = &graph.blocks()[block];
    block.ending == Ending::Indirect && !block.successors.is_empty()
}

/// The ways between the copies are written into the heavy one, where they cost least.
struct Copies<'a> {
    liveness: &'a Liveness,
    /// For each block.
    crossings: Vec<Option<Crossing>>,
    doors: Vec<Option<usize>>,
    /// For each block, where its passages begin: the two of its crossing, and then its door.
    first_passages: Vec<usize>,
}

impl Copies<'_> {
    fn crossing_at(&self, site: Site) -> Option<(BlockId, Crossing)> {
        let Site::Instruction(block, index) = site else { return None };
        Some((block, self.crossings[block].filter(|crossing| crossing.index == index)?))
    }

    fn door_at(&self, site: Site) -> Option<(BlockId, usize)> {
        let Site::Instruction(block, index) = site else { return None };
        (self.doors[block] == Some(index)).then_some((block, index))
    }

    fn register_of(&self, block: BlockId) -> Option<Borrowed> {
        self.crossings[block]?.register
    }

    fn in_light(&self, counter: &mut Counter<'_, '_>, site: Site, code: &mut Snippet) {
        self.door_at(site).inspect(|&(block, _)| code.label(Label::LightInside.of(block)));
        match (site, self.crossing_at(site)) {
            (Site::Entry, _) if !self.liveness.at(0).flags() => {
                probes::test_switch(code);
                code.jump(JUMP_IF_NOT_ZERO, HEAVY_ENTRY);
            }
            (Site::Edge(from, to), _) if from != to => {
                if let Some(borrowed) = self.register_of(from) {
                    let slot = counter.block_slots[from];
                    probes::count_from(code, slot, borrowed.register, ROUNDS, self.liveness.at(to));
                    borrowed.give_back(code);
                }
                if let Some(borrowed) = self.register_of(to) {
                    if counter.needs_mark[to] {
                        counter.mark(to, code);
                    }
                    borrowed.take(code);
                }
            }
            (_, Some((block, Crossing { register: Some(Borrowed { register, .. }), .. }))) => {
                code.label(Label::Light.of(block));
                probes::increment(code, register);
                return code.jump(JUMP_IF_ZERO, Label::Leave.of(block));
            }
            (_, Some((block, _))) => {
                probes::test_switch(code);
                code.jump(JUMP_IF_NOT_ZERO, Label::Leave.of(block));
                code.label(Label::Light.of(block));
            }
            _ => {}
        }
        counter.insert(site, code);
    }

    fn write_crossing(&self, site: Site, light: &Counter<'_, '_>, code: &mut Snippet) {
        if site == Site::Entry {
            code.label(HEAVY_ENTRY);
        }
        let Some((block, Crossing { register, index })) = self.crossing_at(site) else { return };
        let live = self.liveness.before_each(block)[index];
        let leaving = self.first_passages[block];
        probes::test_switch(code);
        code.jump(JUMP_IF_NOT_ZERO, Label::Heavy.of(block));

        code.label(Label::Rejoin.of(block));
        light.count_passage(leaving + 1, live, code);
        light.mark(block, code);
        register.inspect(|borrowed| borrowed.take(code));
        code.jump(JUMP, Label::Light.of(block));

        code.label(Label::Leave.of(block));
        if let Some(borrowed) = register {
            // The round that has just begun is counted anew.
            probes::count_from(code, light.block_slots[block], borrowed.register, ROUNDS - 1, live);
            borrowed.give_back(code);
        }
        light.count_passage(leaving, live, code);
        probes::test_switch(code);
        code.jump(JUMP_IF_ZERO, Label::Rejoin.of(block));
        code.label(Label::Heavy.of(block));
    }

    /// Each call passes one door, so that is where it is counted.
    fn write_door(
        &self,
        site: Site,
        light: &Counter<'_, '_>,
        heavy: &Counter<'_, '_>,
        code: &mut Snippet,
    ) {
        let Some((block, index)) = self.door_at(site) else { return };
        let live = self.liveness.before_each(block)[index];
        code.jump(JUMP, Label::HeavyInside.of(block));

        code.label(Label::Door.of(block));
        if !live.flags() {
            probes::test_switch(code);
            code.jump(JUMP_IF_NOT_ZERO, Label::HeavyDoor.of(block));
        }
        let passage = self.first_passages[block] + 2 * usize::from(self.crossings[block].is_some());
        light.count_passage(passage, live, code);
        light.catch_up(block, index, code);
        self.register_of(block).inspect(|borrowed| borrowed.take(code));
        code.jump(JUMP, Label::LightInside.of(block));

        code.label(Label::HeavyDoor.of(block));
        heavy.count_call(live, code);
        heavy.catch_up(block, index, code);
        code.label(Label::HeavyInside.of(block));
    }
}

/// For each block, its crossing if it is the head of a loop and the flags are free somewhere in it.
fn crossings(graph: &Graph<'_>, liveness: &Liveness) -> Vec<Option<Crossing>> {
    let count = graph.blocks().len();
    let mut is_head = vec![false; count];
    let mut is_entered = vec![false; count];
    // Whether every way to it is an edge, on which a register can be taken.
    let mut is_guarded = vec![!graph.function().overlaps; count];
    is_guarded[0] = false;
    for (from, block) in graph.blocks().iter().enumerate() {
        for &to in &block.successors {
            is_head[to] |= to <= from;
            is_entered[to] |= to != from;
            is_guarded[to] &= block.ending != Ending::Indirect;
        }
        block.landing_pad.into_iter().for_each(|pad| is_guarded[pad] = false);
    }
    let stashable = stashable(graph);
    let mut factory = InstructionInfoFactory::new();
    let crossing = |block: BlockId| {
        let index = first_without_flags(&is_head[block].then(|| liveness.before_each(block))?)?;
        let may_borrow = index == 0 && is_entered[block] && is_guarded[block];
        let register = may_borrow.then(|| borrow(graph, liveness, block, &stashable, &mut factory));
        Some(Crossing { index, register: register.flatten() })
    };
    (0..count).map(crossing).collect()
}
