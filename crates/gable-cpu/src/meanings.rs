//! Turning the slots that have counted into work. Most never do, so they are decoded on demand.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use gable_binary::{Binary, Symbolizer, function_name};
use gable_model::timeline::{StringId, Strings};
use gable_rewrite::iced_x86::{Decoder, Instruction, InstructionInfoFactory, Mnemonic};
use object::{Object, ObjectSection};

use crate::places;
use crate::slots::{Meaning, ProbedFile, Slot, Slots};
use crate::work::{Measure, Work};

/// The name that a sample at the start of a function would have.
pub fn name_at(binary: &Binary, symbols: &Symbolizer, address: u64) -> String {
    match symbols.symbol(binary, address) {
        Some((symbol, _)) => function_name(symbol),
        None => symbols.frames(binary, address).swap_remove(0).function,
    }
}

/// What one count in a slot adds.
pub enum Effect {
    Call,
    /// Of the part of a function that the compiler has split off. The rest may have been inlined.
    CallOfPart,
    Work(Box<Work>),
    Line(u8),
}

pub struct Decoded {
    pub function: StringId,
    pub effect: Effect,
}

struct File {
    binary: Binary,
    symbols: Symbolizer,
    /// The stubs through which calls to other libraries pass.
    stubs: Vec<Range<u64>>,
}

impl File {
    fn open(file: &ProbedFile) -> Option<Self> {
        let binary = Binary::reopen(&file.path, file.version).ok()?;
        let elf = binary.elf();
        let stubs =
            elf.sections().filter(|at| at.name().is_ok_and(|name| name.starts_with(".plt")));
        let stubs = stubs.map(|at| at.address()..at.address() + at.size()).collect();
        Some(Self { symbols: Symbolizer::new(&binary), binary, stubs })
    }

    fn instructions(&self, address: u64) -> impl Iterator<Item = Instruction> {
        Decoder::with_ip(64, self.binary.bytes_at(address).unwrap_or_default(), address, 0)
            .into_iter()
    }

    /// With those of the stub that it ends by going to, which has no probes.
    fn block(&self, start: u64, size: u32) -> Vec<Instruction> {
        let mut block: Vec<_> =
            self.instructions(start).take_while(|at| at.ip() < start + u64::from(size)).collect();
        let last = block.last().filter(|last| last.is_call_near() || last.is_jmp_short_or_near());
        let target = last.map(Instruction::near_branch_target);
        if let Some(stub) =
            target.filter(|target| self.stubs.iter().any(|stubs| stubs.contains(target)))
        {
            let marked =
                self.instructions(stub).next().is_some_and(|at| at.mnemonic() == Mnemonic::Endbr64);
            block.extend(self.instructions(stub).take(1 + usize::from(marked)));
        }
        block
    }
}

/// The slots of one pass.
pub struct Meanings {
    pub slots: Arc<Slots>,
    files: HashMap<u32, Option<File>>,
    functions: HashMap<(u32, u64), StringId>,
    decoded: HashMap<u32, Option<Decoded>>,
    factory: InstructionInfoFactory,
}

impl Meanings {
    pub fn new(slots: Arc<Slots>) -> Self {
        let (files, functions, decoded) = Default::default();
        Self { slots, files, functions, decoded, factory: InstructionInfoFactory::new() }
    }

    /// `None` if it stands for no work, or if its file has gone or changed since.
    pub fn of(&mut self, slot: u32, names: &mut Strings) -> Option<&Decoded> {
        let decode = || {
            let Slot { file: number, function, address, meaning, .. } =
                *self.slots.slots.get(slot as usize)?;
            let open = || File::open(&self.slots.files[number as usize]);
            let file = self.files.entry(number).or_insert_with(open).as_ref()?;
            let is_part = || {
                file.symbols
                    .symbol(&file.binary, function)
                    .is_some_and(|at| at.0.contains(".part."))
            };
            let effect = match meaning {
                Meaning::Entry if is_part() => Effect::CallOfPart,
                Meaning::Entry => Effect::Call,
                Meaning::Crossing => return None,
                Meaning::Line(counter) => Effect::Line(counter),
                Meaning::Extent => Effect::Work(
                    Work::of_unit(&file.instructions(address).next()?, &mut self.factory).into(),
                ),
                Meaning::Block(size) => Effect::Work(
                    Work::of_block(&file.block(address, size), &mut self.factory).into(),
                ),
            };
            let name = || names.intern(&name_at(&file.binary, &file.symbols, function));
            Some(Decoded {
                function: *self.functions.entry((number, function)).or_insert_with(name),
                effect,
            })
        };
        self.decoded.entry(slot).or_insert_with(decode).as_ref()
    }

    /// The line of the first instruction of a decoded slot that `measure` finds some of its subject in.
    pub fn place(&mut self, slot: u32, measure: Measure) -> Option<String> {
        let Slot { file, address, meaning, .. } = self.slots.slots[slot as usize];
        let file = self.files.get(&file)?.as_ref()?;
        let block =
            if let Meaning::Block(size) = meaning { file.block(address, size) } else { Vec::new() };
        let ends = Vec::from_iter(1..=block.len());
        let first = block.get(ends.partition_point(|&end| {
            measure(&Work::of_block(&block[..end], &mut self.factory)) == 0
        }));
        let frames = file.symbols.frames(&file.binary, first.map_or(address, Instruction::ip));
        Some(places::describe(frames.iter().rev().map(|frame| places::Frame {
            function: &frame.function,
            line: frame.file.as_deref().zip(frame.line),
        })))
    }
}
