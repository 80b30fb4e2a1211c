//! What the loader makes of a file: where its code is, and what its pointers hold.

use std::ops::Range;

use foldhash::HashMap;
use gable_binary::Binary;
use gable_wire::patch::DATA_SEGMENT;
use iced_x86::{Code, Decoder, DecoderOptions, Instruction};
use object::read::elf::ProgramHeader;
use object::{
    Architecture, LittleEndian as LE, Object, ObjectKind, ObjectSection, ObjectSymbol,
    ObjectSymbolTable, RelocationFlags, RelocationTarget, SectionKind, elf,
};

use crate::error::Refusal;

/// Sections that tie a file to the addresses of its code, and what they hold.
const ADDRESS_BOUND: [(&str, &str); 5] = [
    (".gopclntab", "Go's stack maps"),
    (".go.buildinfo", "Go's stack maps"),
    (".llvm_stackmaps", "a garbage collector's stack maps"),
    ("__rseq_cs", "restartable sequences"),
    ("xray_instr_map", "XRay's patch points"),
];

/// The most that a file and what is added to it may span.
pub const REACH: u64 = i32::MAX as u64;

/// Where a call or a jump leads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Callee<'a> {
    /// Its address, if it is in this file.
    pub address: Option<u64>,
    /// Its symbol, if the loader binds it.
    pub import: Option<&'a str>,
}

pub struct Image<'a> {
    pub binary: &'a Binary,
    /// From the first loaded byte to the last.
    pub span: Range<u64>,
    /// The sections of code, without the stubs of imports. Sorted.
    pub code: Vec<Range<u64>>,
    stubs: Vec<Range<u64>>,
    pub is_fixed: bool,
    /// What the loader stores at an address.
    pub pointers: HashMap<u64, Callee<'a>>,
}

/// The data that was given to [`link`](crate::link), if the file is a rewritten one.
pub fn patch_data(binary: &Binary) -> Option<&[u8]> {
    let headers = binary.elf().elf_program_headers();
    let header = headers.iter().find(|header| header.p_type(LE).0 == DATA_SEGMENT)?;
    header.data(LE, binary.bytes()).ok()
}

/// Finds, quickly, most of the reasons for which a file would be refused.
pub fn check(binary: &Binary) -> Result<(), Refusal> {
    Image::new(binary).map(drop)
}

impl<'a> Image<'a> {
    pub fn new(binary: &'a Binary) -> Result<Self, Refusal> {
        check_kind(binary)?;
        let elf = binary.elf();
        let span = span(binary)?;
        let mut code = Vec::new();
        let mut stubs = Vec::new();
        for section in elf.sections().filter(|section| section.kind() == SectionKind::Text) {
            let loaded = binary.bytes_at(section.address()).unwrap_or_default();
            if section.size() > loaded.len() as u64 {
                return Err(Refusal::Damaged("a section of code is outside its segment"));
            }
            let is_stubs = section.name().is_ok_and(|name| name.contains("plt"));
            let list = if is_stubs { &mut stubs } else { &mut code };
            list.push(section.address()..section.address() + section.size());
        }
        code.retain(|section| !section.is_empty());
        code.sort_unstable_by_key(|section| section.start);
        if code.is_empty() {
            return Err(Refusal::NoCode);
        } else if code.windows(2).any(|pair| pair[0].end > pair[1].start) {
            return Err(Refusal::Damaged("its sections overlap"));
        }
        let is_fixed = elf.kind() == ObjectKind::Executable;
        let image = Self { binary, span, code, stubs, is_fixed, pointers: pointers(binary) };
        match image.pointers.keys().any(|&address| image.is_code(address)) {
            true => Err(Refusal::TextRelocations),
            false => Ok(image),
        }
    }

    pub fn section_of(&self, address: u64) -> Option<&Range<u64>> {
        let after = self.code.partition_point(|section| section.start <= address);
        self.code[..after].last().filter(|section| address < section.end)
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.section_of(address).is_some()
    }

    /// As many of these bytes as the file has.
    pub fn bytes(&self, addresses: Range<u64>) -> &'a [u8] {
        let bytes = self.binary.bytes_at(addresses.start).unwrap_or_default();
        &bytes[..bytes.len().min(addresses.end.saturating_sub(addresses.start) as usize)]
    }

    pub fn decoder(&self, addresses: Range<u64>) -> Decoder<'a> {
        Decoder::with_ip(64, self.bytes(addresses.clone()), addresses.start, DecoderOptions::NONE)
    }

    /// The address in this file that the pointer at `address` holds.
    pub fn pointer(&self, address: u64) -> Option<u64> {
        match self.pointers.get(&address) {
            Some(pointer) => pointer.address,
            None => Some(u64::from_le_bytes(*self.binary.bytes_at(address)?.first_chunk()?)),
        }
    }

    /// Where a call or a jump leads, through any stub.
    pub fn callee(&self, instruction: &Instruction) -> Callee<'a> {
        let through_slot = |instruction: &Instruction| {
            let slot =
                instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address());
            slot.and_then(|slot| self.pointers.get(&slot).copied()).unwrap_or_default()
        };
        match instruction.near_branch_target() {
            0 => through_slot(instruction),
            target if self.stubs.iter().any(|stubs| stubs.contains(&target)) => {
                let mut stub = self.decoder(target..target + 16).into_iter();
                let jump = stub.find(|instruction| instruction.code() != Code::Endbr64);
                jump.as_ref().map(through_slot).unwrap_or_default()
            }
            target => Callee { address: Some(target), import: None },
        }
    }
}

fn check_kind(binary: &Binary) -> Result<(), Refusal> {
    let elf = binary.elf();
    let has_section = |name| elf.section_by_name(name).is_some();
    let sections = elf.elf_section_table();
    let dynamic =
        elf.elf_program_headers().iter().find_map(|at| at.dynamic(LE, elf.data()).ok()?);
    let is_program_flag = |entry: &elf::Dyn64<LE>| {
        entry.d_tag.get(LE) == elf::DT_FLAGS_1 && entry.d_val.get(LE) & elf::DF_1_PIE.0 != 0
    };
    let is_program = dynamic.is_none_or(|entries| entries.iter().any(is_program_flag));
    if elf.architecture() != Architecture::X86_64 {
        Err(Refusal::OtherProcessor)
    } else if !matches!(elf.kind(), ObjectKind::Executable | ObjectKind::Dynamic) {
        Err(Refusal::NotLinked)
    } else if patch_data(binary).is_some() {
        Err(Refusal::AlreadyInstrumented)
    } else if sections.is_empty() {
        Err(Refusal::NoCode)
    } else if is_program && binary.is_static() {
        Err(Refusal::Static)
    } else if let Some((_, what)) = ADDRESS_BOUND.iter().find(|(name, _)| has_section(name)) {
        Err(Refusal::AddressBound(what))
    } else if elf
        .symbols()
        .chain(elf.dynamic_symbols())
        .any(|symbol| symbol.name() == Ok("caml_frametable"))
    {
        Err(Refusal::AddressBound("OCaml's stack maps"))
    } else {
        Ok(())
    }
}

fn span(binary: &Binary) -> Result<Range<u64>, Refusal> {
    let elf = binary.elf();
    let mut start = u64::MAX;
    let mut end = 0;
    for header in elf.elf_program_headers().iter().filter(|at| at.p_type(LE) == elf::PT_LOAD) {
        let last = header.p_vaddr(LE).checked_add(header.p_memsz(LE)).filter(|end| end >> 47 == 0);
        let is_whole =
            header.data(LE, binary.bytes()).is_ok() && header.p_filesz(LE) <= header.p_memsz(LE);
        let last =
            last.filter(|_| is_whole).ok_or(Refusal::Damaged("a segment is outside the file"))?;
        start = start.min(header.p_vaddr(LE));
        end = end.max(last);
    }
    match end.checked_sub(start) {
        None => Err(Refusal::Damaged("it has no segment to load")),
        Some(REACH..) => Err(Refusal::TooLarge),
        Some(_) => Ok(start..end),
    }
}

fn pointers(binary: &Binary) -> HashMap<u64, Callee<'_>> {
    let elf = binary.elf();
    let symbols = elf.dynamic_symbol_table();
    let relocations = elf.dynamic_relocations().into_iter().flatten();
    let pointers = relocations.map(|(address, relocation)| {
        let addend = relocation.addend() as u64;
        let callee = match (relocation.flags(), relocation.target()) {
            (RelocationFlags::Elf { r_type: elf::R_X86_64_RELATIVE }, _)
                if !relocation.has_implicit_addend() =>
            {
                Callee { address: Some(addend), import: None }
            }
            (_, RelocationTarget::Symbol(index)) => {
                let symbol = symbols.as_ref().and_then(|table| table.symbol_by_index(index).ok());
                let own = symbol.as_ref().filter(|symbol| symbol.is_definition());
                let address = own.map(|symbol| symbol.address().wrapping_add(addend));
                Callee { address, import: symbol.and_then(|symbol| symbol.name().ok()) }
            }
            _ => Callee::default(),
        };
        (address, callee)
    });
    pointers.collect()
}
