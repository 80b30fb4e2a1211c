//! Which probes each file gets, and what the slots that they count in stand for.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use gable_binary::{Binary, Symbolizer};
use gable_rewrite::iced_x86::{Code, Instruction, InstructionInfoFactory, Register};
use gable_rewrite::{
    Applier, Block, BlockId, CodeFile, Ending, Entries, Function, Graph, Live, Liveness, Refusal,
    Relocated, Site, Snippet, link, relocate,
};
use gable_wire::records::counting::{CHUNK_SLOTS, MAX_SLOTS, MODEL_SLOTS};
use rayon::prelude::*;

use crate::probes;
use crate::work::Extent;

/// Their threads spin while they wait, and how long they wait is no fact about a kernel.
const THREADING_LIBRARIES: [&str; 4] = ["libgomp", "libomp", "libiomp", "libnvomp"];

/// Whether this is the OpenMP library, which gets no probes.
pub fn is_threading_library(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    THREADING_LIBRARIES.iter().any(|library| name.starts_with(library.as_bytes()))
}

/// What the probes of a pass do.
#[derive(Clone, Debug, Default)]
pub struct Probes {
    /// The functions whose calls are recorded, by their number: their file and name.
    pub timed: Vec<(PathBuf, String)>,
    pub counts_blocks: bool,
    pub models_caches: bool,
}

/// What one count in a slot stands for.
#[derive(Clone, Copy, Debug)]
pub enum Meaning {
    /// A call of the function.
    Entry,
    /// A run of this many bytes of instructions.
    Block(u32),
    /// A unit of the instruction's [`Extent`].
    Extent,
    /// One of the [`MODEL_SLOTS`].
    Line(u8),
}

#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// A place in [`Slots::files`].
    pub file: u32,
    pub function: u64,
    pub address: u64,
    pub meaning: Meaning,
}

/// The slots of one pass, over all its processes.
#[derive(Debug, Default)]
pub struct Slots {
    pub files: Vec<PathBuf>,
    pub slots: Vec<Slot>,
    /// The files that have no probes, or too few, and why.
    pub refusals: Vec<(PathBuf, String)>,
}

/// Plans the files of one pass as they are loaded.
pub struct Planner {
    probes: Probes,
    slots: Mutex<Slots>,
}

impl Planner {
    pub fn new(probes: Probes) -> Self {
        Self { probes, slots: Mutex::default() }
    }

    pub fn slots(&self) -> MutexGuard<'_, Slots> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The add-on for a file, if it needs one and can have it.
    pub fn add_on(&self, binary: &Binary) -> Option<Vec<u8>> {
        let has_timed = self.probes.timed.iter().any(|(file, _)| file == binary.path());
        if is_threading_library(binary.path()) || !(has_timed || self.probes.counts_blocks) {
            return None;
        }
        let refuse = |why: String| self.slots().refusals.push((binary.path().into(), why));
        let add_on = self.patch(binary, has_timed.then(|| Symbolizer::new(binary)));
        if self.slots().slots.len() > MAX_SLOTS as usize {
            refuse(format!("the program has more than {MAX_SLOTS} basic blocks"));
        }
        if let Some(why) = add_on.as_ref().err().filter(|why| **why != Refusal::NoCode) {
            refuse(why.to_string());
        }
        add_on.ok()
    }

    fn patch(&self, binary: &Binary, symbols: Option<Symbolizer>) -> Result<Vec<u8>, Refusal> {
        let file = CodeFile::new(binary, Applier::Launch)?;
        let number = {
            let mut slots = self.slots();
            slots.files.push(binary.path().into());
            slots.files.len() as u32 - 1
        };
        let timed_as = |function: &Function| {
            let name = crate::meanings::name_at(binary, symbols.as_ref()?, function.address);
            let mut timed = self.probes.timed.iter();
            timed.position(|timed| timed.1 == name && timed.0 == binary.path()).map(|at| at as u32)
        };
        let functions: Vec<_> = file.functions().iter().map(|at| (at, timed_as(at))).collect();
        let copies = functions.into_par_iter().filter_map(|(function, timed)| {
            (self.probes.counts_blocks || timed.is_some()).then_some(())?;
            self.copy(&Graph::new(&file, function).ok()?, number, timed)
        });
        Ok(link(&file, copies.collect(), Vec::new(), Entries::Jumps)?.add_on(&file))
    }

    fn copy(&self, graph: &Graph<'_>, file: u32, timed: Option<u32>) -> Option<Relocated> {
        let mut counter = match self.probes.counts_blocks {
            true => Some(Counter::new(graph, self, file)?),
            false => None,
        };
        let insert = |site, code: &mut Snippet| {
            if let (Some(number), Site::Entry | Site::Exit(_)) = (timed, site) {
                probes::time_call(code, number, site != Site::Entry);
            }
            counter.iter_mut().for_each(|counter| counter.insert(site, code));
        };
        relocate(graph, insert).ok()
    }

    /// Gives the first of these slots, a multiple of `alignment`, unless they have run out.
    fn reserve(&self, new: &[Slot], alignment: u32) -> Option<u32> {
        let slots = &mut self.slots().slots;
        let first = slots.len().next_multiple_of(alignment as usize);
        if first > MAX_SLOTS as usize {
            return None;
        }
        slots.resize(first, new[0]);
        slots.extend(new);
        (slots.len() <= MAX_SLOTS as usize).then_some(first as u32)
    }
}

/// The counting probes of one function.
struct Counter<'g, 'a> {
    graph: &'g Graph<'a>,
    liveness: Liveness,
    entry_slot: u32,
    model_slot: Option<u32>,
    /// Each block's slot. Those of its instructions' extents follow it.
    block_slots: Vec<u32>,
    needs_mark: Vec<bool>,
    has_frame_pointer: bool,
    /// What is live before each instruction of the current block, and which of them the count precedes.
    current: (Vec<Live>, usize),
    factory: InstructionInfoFactory,
}

impl<'g, 'a> Counter<'g, 'a> {
    fn new(graph: &'g Graph<'a>, planner: &Planner, file: u32) -> Option<Self> {
        let (function, models) = (graph.function().address, planner.probes.models_caches);
        let slot = |address, meaning| Slot { file, function, address, meaning };
        let lines = (0..MODEL_SLOTS as u8).filter(|_| models).map(Meaning::Line);
        let mut slots: Vec<_> =
            lines.chain([Meaning::Entry]).map(|at| slot(function, at)).collect();
        let (entry, mut block_slots) = (slots.len() as u32 - 1, Vec::new());
        for (id, block) in graph.blocks().iter().enumerate() {
            // The size of a matrix tile is set at run time. Its function is better uncounted than wrong.
            if graph.instructions(id).iter().any(|at| at.op0_register().is_tmm()) {
                return None;
            }
            block_slots.push(slots.len() as u32);
            let size = (block.addresses.end - block.addresses.start) as u32;
            slots.push(slot(block.addresses.start, Meaning::Block(size)));
            let varying = graph.instructions(id).iter().filter(|at| Extent::of(at).is_some());
            slots.extend(varying.map(|at| slot(at.ip(), Meaning::Extent)));
        }
        let first = planner.reserve(&slots, if models { MODEL_SLOTS } else { 1 })?;
        block_slots.iter_mut().for_each(|slot| *slot += first);
        Some(Self {
            graph,
            liveness: Liveness::new(graph),
            entry_slot: first + entry,
            model_slot: models.then_some(first),
            needs_mark: needs_mark(graph, first + entry, &block_slots),
            block_slots,
            has_frame_pointer: graph.instructions(0).iter().any(sets_frame_pointer),
            current: (Vec::new(), 0),
            factory: InstructionInfoFactory::new(),
        })
    }

    fn insert(&mut self, site: Site, code: &mut Snippet) {
        match site {
            Site::Entry => {
                probes::mark(code, self.entry_slot);
                probes::count(code, self.entry_slot, self.liveness.at(0));
            }
            Site::Block(block) => {
                let live = self.liveness.before_each(block);
                let cheapest = live.iter().position(|live| !live.flags()).unwrap_or(0);
                self.current = (live, cheapest);
            }
            Site::Instruction(block, index) => self.before(block, index, code),
            _ => {}
        }
    }

    fn before(&mut self, block: BlockId, index: usize, code: &mut Snippet) {
        let (instructions, slot) = (self.graph.instructions(block), self.block_slots[block]);
        let (instruction, live) = (&instructions[index], self.current.0[index]);
        if index == self.current.1 {
            if self.needs_mark[block] {
                probes::mark(code, slot);
            }
            probes::count(code, slot, live);
        }
        if let Some(extent) = Extent::of(instruction) {
            let place = instructions[..=index].iter().filter_map(Extent::of).count() as u32;
            probes::count_extent(code, slot + place, live, instruction, extent);
        }
        if let Some(slot) = self.model_slot {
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

fn sets_frame_pointer(instruction: &Instruction) -> bool {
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
    let (mut is_reached, mut needs) =
        (vec![false; slots.len()], vec![has_unknown_ways; slots.len()]);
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
