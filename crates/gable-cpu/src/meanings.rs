//! Turning the slots that have counted into work. Most never do, so they are decoded on demand.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use gable_binary::{Binary, SourceFrame, Symbolizer, is_rust};
use gable_model::code::SourceLine;
use gable_model::timeline::{StringId, Strings};
use gable_rewrite::iced_x86::{
    Decoder, FastFormatter, Instruction, InstructionInfoFactory, Mnemonic,
};
use object::{Object, ObjectSection};

use crate::places;
use crate::slots::{Meaning, ProbedFile, Slot, Slots};
use crate::work::{Measure, Work};

/// The name that a sample at the start of a function would have.
pub fn name_at(binary: &Binary, symbols: &Symbolizer, address: u64) -> String {
    match symbols.symbol(binary, address) {
        Some((symbol, _)) => symbols.source_name(symbol, address),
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

/// An instruction that ran.
pub struct CountedInstruction {
    pub binary: PathBuf,
    pub address: u64,
    pub text: String,
    pub chain: Vec<SourceLine>,
    pub executed: u64,
}

/// What advice on a kernel's flags must know.
#[derive(Clone, Copy)]
pub struct Build {
    pub is_rust: bool,
    /// Whether it is known to be built with less than `-O3`.
    pub is_below_o3: bool,
}

/// GCC notes its flags in the debug information of each source file.
fn is_below_o3(binary: &Binary) -> bool {
    let elf = binary.elf();
    let texts = elf.section_by_name(".debug_str").and_then(|it| it.uncompressed_data().ok());
    let texts = texts.unwrap_or_default();
    let producers = texts.split(|&byte| byte == 0).filter(|text| text.starts_with(b"GNU "));
    let flags = Vec::from_iter(producers.flat_map(|text| text.split(|&byte| byte == b' ')));
    flags.iter().any(|flag| flag.starts_with(b"-g"))
        && !flags.iter().any(|flag| matches!(*flag, b"-O3" | b"-Ofast"))
}

struct File {
    binary: Binary,
    symbols: Symbolizer,
    /// The stubs through which calls to other libraries pass.
    stubs: Vec<Range<u64>>,
    stays_below_o3: OnceCell<bool>,
}

impl File {
    fn open(file: &ProbedFile) -> Option<Self> {
        let binary = Binary::reopen(&file.path, file.version).ok()?;
        let elf = binary.elf();
        let stubs =
            elf.sections().filter(|at| at.name().is_ok_and(|name| name.starts_with(".plt")));
        let stubs = stubs.map(|at| at.address()..at.address() + at.size()).collect();
        Some(Self {
            symbols: Symbolizer::new(&binary),
            binary,
            stubs,
            stays_below_o3: OnceCell::new(),
        })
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
    /// For each slot, its place in `decoded` plus 1, or 0 until it is asked for.
    places: Vec<u32>,
    decoded: Vec<Option<Decoded>>,
    factory: InstructionInfoFactory,
}

impl Meanings {
    pub fn new(slots: Arc<Slots>) -> Self {
        let (files, functions, decoded) = Default::default();
        let places = vec![0; slots.slots.len()];
        Self { slots, files, functions, places, decoded, factory: InstructionInfoFactory::new() }
    }

    /// `None` if it stands for no work, or if its file has gone or changed since.
    pub fn of(&mut self, slot: u32, names: &mut Strings) -> Option<&Decoded> {
        let mut decode = || {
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
        let place = self.places.get_mut(slot as usize)?;
        if *place == 0 {
            self.decoded.push(decode());
            *place = self.decoded.len() as u32;
        }
        self.decoded[*place as usize - 1].as_ref()
    }

    /// How the file of a decoded slot was compiled.
    pub fn build(&self, slot: u32) -> Option<Build> {
        let Slot { file, function, .. } = self.slots.slots[slot as usize];
        let File { binary, symbols, stays_below_o3, .. } = self.files.get(&file)?.as_ref()?;
        Some(Build {
            is_rust: symbols.symbol(binary, function).is_some_and(|(symbol, _)| is_rust(symbol)),
            is_below_o3: *stays_below_o3.get_or_init(|| is_below_o3(binary)),
        })
    }

    /// The line of the first instruction of a decoded slot that `measure` finds some of its subject in.
    pub fn place(&mut self, slot: u32, measure: Measure) -> Option<String> {
        let Slot { file, address, meaning, .. } = self.slots.slots[slot as usize];
        let file = self.files.get(&file)?.as_ref()?;
        let block =
            if let Meaning::Block(size) = meaning { file.block(address, size) } else { Vec::new() };
        let each = Work::of_each(&block, &mut self.factory);
        let first = block.iter().zip(each).find(|(_, work)| measure(work) > 0).map(|it| it.0);
        let frames = file.symbols.frames(&file.binary, first.map_or(address, Instruction::ip));
        Some(places::describe(outwards(&frames)))
    }

    /// The instructions of a decoded slot that is a block, each of which has run `executed` times.
    pub fn instructions(&self, slot: u32, executed: u64) -> Vec<CountedInstruction> {
        let Slot { file, address, meaning, .. } = self.slots.slots[slot as usize];
        let (Some(Some(file)), Meaning::Block(size)) = (self.files.get(&file), meaning) else {
            return Vec::new();
        };
        let mut formatter = FastFormatter::new();
        let counted = |instruction: Instruction| {
            let mut text = String::new();
            formatter.format(&instruction, &mut text);
            let address = instruction.ip();
            let chain = places::chain(outwards(&file.symbols.frames(&file.binary, address)));
            CountedInstruction { binary: file.binary.path().into(), address, text, chain, executed }
        };
        file.instructions(address)
            .take_while(|at| at.ip() < address + u64::from(size))
            .map(counted)
            .collect()
    }
}

fn outwards(frames: &[SourceFrame]) -> impl Iterator<Item = places::Frame<'_>> + Clone {
    frames.iter().rev().map(|frame| places::Frame {
        function: &frame.function,
        line: frame.file.as_deref().zip(frame.line),
    })
}
