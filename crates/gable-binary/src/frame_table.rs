//! Looks up, in DWARF's call frame information, how to find the caller of an instruction.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice,
    FrameDescriptionEntry, LittleEndian, Register, RegisterRule, UnwindContext, UnwindExpression,
    UnwindSection, Vendor,
};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection};

pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;

const VENDOR: Vendor =
    if cfg!(target_arch = "aarch64") { Vendor::AArch64 } else { Vendor::Default };

/// A number that follows from the registers of a frame.
#[derive(Clone, Debug)]
pub enum Value {
    Register(Register, i64),
    /// An offset from the canonical frame address: the stack pointer just before the call.
    Frame(i64),
    Expression(Box<[u8]>),
}

/// Where the caller's value of a register is.
#[derive(Clone, Debug)]
pub enum Saved {
    Nowhere,
    At(Value),
    Is(Value),
}

/// How to undo the frame that an instruction runs in.
#[derive(Clone, Debug)]
pub struct FrameRule {
    pub function: u64,
    pub frame_address: Value,
    /// The registers that differ from the caller's.
    pub saved: Vec<(Register, Saved)>,
    pub return_register: Register,
    /// The "caller" was interrupted by a signal, so its address does not follow a call.
    pub is_signal_return: bool,
}

/// The start of each function and the offset of its entry, sorted.
type Index = OnceLock<Vec<(u64, usize)>>;

pub struct FrameTable {
    bases: BaseAddresses,
    eh_frame: Range<usize>,
    eh_frame_hdr: Range<usize>,
    /// Only needed without `.eh_frame_hdr`, as in static programs.
    eh_index: Index,
    /// What `-g` leaves when unwind tables are turned off.
    debug_frame: Vec<u8>,
    debug_index: Index,
}

impl FrameTable {
    pub fn new(elf: &ElfFile64<'_, object::LittleEndian>) -> Self {
        let address = |name| elf.section_by_name(name).map_or(0, |section| section.address());
        let in_file = |name| {
            let (offset, size) = elf.section_by_name(name)?.file_range()?;
            Some(offset as usize..offset.checked_add(size)? as usize)
        };
        let debug_frame = elf.section_by_name(".debug_frame");
        let debug_frame = debug_frame.and_then(|section| section.uncompressed_data().ok());
        Self {
            bases: BaseAddresses::default()
                .set_eh_frame(address(".eh_frame"))
                .set_eh_frame_hdr(address(".eh_frame_hdr"))
                .set_text(address(".text"))
                .set_got(address(".got")),
            eh_frame: in_file(".eh_frame").unwrap_or_default(),
            eh_frame_hdr: in_file(".eh_frame_hdr").unwrap_or_default(),
            eh_index: Index::new(),
            debug_frame: debug_frame.map(Cow::into_owned).unwrap_or_default(),
            debug_index: Index::new(),
        }
    }

    pub fn function(&self, file: &[u8], address: u64) -> Option<Range<u64>> {
        let entry = self.eh_entry(file, address).or_else(|| self.debug_entry(address))?;
        Some(entry.initial_address()..entry.end_address())
    }

    pub fn rule(&self, file: &[u8], address: u64) -> Option<FrameRule> {
        match self.eh_entry(file, address) {
            Some(entry) => self.rule_of(&self.eh_frame(file), &entry, address),
            None => self.rule_of(&self.debug_frame(), &self.debug_entry(address)?, address),
        }
    }

    fn eh_frame<'a>(&self, file: &'a [u8]) -> EhFrame<Bytes<'a>> {
        let bytes = file.get(self.eh_frame.clone()).unwrap_or_default();
        let mut section = EhFrame::new(bytes, LittleEndian);
        section.set_vendor(VENDOR);
        section
    }

    fn debug_frame(&self) -> DebugFrame<Bytes<'_>> {
        let mut section = DebugFrame::new(&self.debug_frame, LittleEndian);
        section.set_vendor(VENDOR);
        section
    }

    fn eh_entry<'a>(
        &self,
        file: &'a [u8],
        address: u64,
    ) -> Option<FrameDescriptionEntry<Bytes<'a>>> {
        let section = self.eh_frame(file);
        let header = file.get(self.eh_frame_hdr.clone()).unwrap_or_default();
        let header = EhFrameHdr::new(header, LittleEndian).parse(&self.bases, 8).ok();
        match header.as_ref().and_then(|header| header.table()) {
            Some(table) => {
                table.fde_for_address(&section, &self.bases, address, EhFrame::cie_from_offset).ok()
            }
            None => self.search(&section, &self.eh_index, address),
        }
    }

    fn debug_entry(&self, address: u64) -> Option<FrameDescriptionEntry<Bytes<'_>>> {
        self.search(&self.debug_frame(), &self.debug_index, address)
    }

    fn search<'a, S: UnwindSection<Bytes<'a>>>(
        &self,
        section: &S,
        index: &Index,
        address: u64,
    ) -> Option<FrameDescriptionEntry<Bytes<'a>>> {
        let index = index.get_or_init(|| {
            let mut entries = section.entries(&self.bases);
            let mut index = Vec::new();
            while let Ok(Some(entry)) = entries.next() {
                if let CieOrFde::Fde(entry) = entry
                    && let Ok(entry) = entry.parse(S::cie_from_offset)
                {
                    index.push((entry.initial_address(), entry.offset()));
                }
            }
            index.sort_unstable();
            index
        });
        let (_, offset) = *index[..index.partition_point(|&(start, _)| start <= address)].last()?;
        let entry = section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset).ok()?;
        entry.contains(address).then_some(entry)
    }

    fn rule_of<'a>(
        &self,
        section: &impl UnwindSection<Bytes<'a>>,
        entry: &FrameDescriptionEntry<Bytes<'a>>,
        address: u64,
    ) -> Option<FrameRule> {
        let mut context = UnwindContext::new();
        let row =
            entry.unwind_info_for_address(section, &self.bases, &mut context, address).ok()?;
        let expression = |expression: &UnwindExpression<usize>| {
            Some(Value::Expression(expression.get(section).ok()?.0.slice().into()))
        };
        let saved = row.registers().filter_map(|(register, rule)| {
            let saved = match rule {
                RegisterRule::Undefined => Saved::Nowhere,
                RegisterRule::Offset(offset) => Saved::At(Value::Frame(*offset)),
                RegisterRule::ValOffset(offset) => Saved::Is(Value::Frame(*offset)),
                RegisterRule::Register(other) => Saved::Is(Value::Register(*other, 0)),
                RegisterRule::Expression(at) => Saved::At(expression(at)?),
                RegisterRule::ValExpression(is) => Saved::Is(expression(is)?),
                _ => return None,
            };
            Some((*register, saved))
        });
        Some(FrameRule {
            function: entry.initial_address(),
            frame_address: match row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => {
                    Value::Register(*register, *offset)
                }
                CfaRule::Expression(value) => expression(value)?,
            },
            saved: saved.collect(),
            return_register: entry.cie().return_address_register(),
            is_signal_return: entry.is_signal_trampoline(),
        })
    }
}
