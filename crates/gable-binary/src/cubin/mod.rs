//! NVIDIA's modules: the machine code of their kernels, and the lines that it comes from.

mod error;
mod lines;
mod sass;

use std::collections::BTreeMap;

use foldhash::HashMap;
use gable_model::code::SourceLine;
use object::{Object, ObjectSection, ObjectSymbol, SectionIndex, SymbolKind};

use crate::binary::Elf;
pub use error::CubinError;
pub use lines::FileStamp;
use lines::LineTable;
pub use sass::{INSTRUCTION_BYTES, Sass};

const CODE_SECTION: &str = ".text.";

/// A module.
pub struct Cubin<'a> {
    elf: Elf<'a>,
    /// The section and the offset of each function.
    functions: HashMap<&'a str, (SectionIndex, u64)>,
    lines: Result<LineTable, CubinError>,
}

/// The code of one kernel, with the functions that only it calls.
pub struct Kernel<'a> {
    /// Its symbol.
    pub symbol: &'a str,
    /// Its instructions.
    pub code: &'a [u8],
    section: SectionIndex,
}

impl<'a> Cubin<'a> {
    /// Reads its symbols and its line table.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, CubinError> {
        let elf = Elf::parse(bytes)?;
        let symbols = elf.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
        let functions =
            symbols.filter_map(|it| Some((it.name().ok()?, (it.section_index()?, it.address()))));
        Ok(Self { functions: functions.collect(), lines: LineTable::read(&elf), elf })
    }

    /// Its compute capability, such as 90.
    pub fn capability(&self) -> u32 {
        let header = self.elf.elf_header();
        let flags = header.e_flags.get(object::LittleEndian).0;
        // The number moved up a byte with version 8 of NVIDIA's ABI.
        if header.e_ident.abi_version >= 8 { flags >> 8 & 0xff } else { flags & 0xff }
    }

    /// The kernel that holds a function, and where the function begins in it.
    pub fn kernel_of(&self, function: &str) -> Option<(Kernel<'a>, u64)> {
        let &(index, offset) = self.functions.get(function)?;
        let section = self.elf.section_by_index(index).ok()?;
        let symbol = section.name().ok()?.strip_prefix(CODE_SECTION)?;
        Some((Kernel { symbol, code: section.data().ok()?, section: index }, offset))
    }

    /// From each offset at which they change, the lines of a kernel: its own, and then the calls
    /// that this was inlined at. It is empty if the kernel has no line table.
    pub fn lines(
        &self,
        kernel: &Kernel<'_>,
    ) -> Result<BTreeMap<u64, Vec<SourceLine>>, &CubinError> {
        Ok(self.lines.as_ref()?.of(kernel.section))
    }

    /// What the compiler noted of each source file.
    pub fn stamps(&self) -> impl Iterator<Item = (&str, FileStamp)> {
        self.lines.iter().flat_map(LineTable::stamps)
    }
}
