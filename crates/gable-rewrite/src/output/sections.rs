//! Section headers and symbols, for debuggers and samplers.

use std::ops::Range;

use object::elf::{
    self, FileHeader64, SectionFlags, SectionHeader64, SectionType, Sym64, SymbolSection,
};
use object::read::elf::SectionHeader;
use object::{LittleEndian as LE, Object, ObjectSection, U16, U32, U64, pod};

use super::file::Output;
use crate::discovery::CodeFile;
use crate::error::Refusal;
use crate::link::Placed;

/// Section numbers from here on mean something else.
const MOST_SECTIONS: usize = 0xff00 - 16;

type Header = SectionHeader64<LE>;

pub struct Sections {
    /// The old ones keep their numbers, which symbols refer to.
    headers: Vec<(String, Header)>,
    local_symbols: Vec<Sym64<LE>>,
    global_symbols: Vec<Sym64<LE>>,
    symbol_names: Vec<u8>,
}

fn header(kind: SectionType, offset: u64, size: usize) -> Header {
    let mut header = *pod::from_bytes::<Header>(&[0; 64]).expect("it has 64 bytes").0;
    header.sh_type.set(LE, kind);
    header.sh_offset.set(LE, offset);
    header.sh_size.set(LE, size as u64);
    header
}

fn add_name(names: &mut Vec<u8>, name: &str) -> U32<LE> {
    let offset = U32::new(LE, names.len() as u32);
    names.extend(name.bytes().chain([0]));
    offset
}

impl Default for Sections {
    fn default() -> Self {
        Self {
            headers: vec![(String::new(), header(elf::SHT_NULL, 0, 0))],
            local_symbols: vec![Sym64::default()],
            global_symbols: Vec::new(),
            symbol_names: vec![0],
        }
    }
}

impl Sections {
    pub fn of(file: &CodeFile<'_>) -> Result<Self, Refusal> {
        let elf = file.binary().elf();
        let mut sections = Self::default();
        let named = elf
            .sections()
            .map(|at| (at.name().unwrap_or_default().into(), *at.elf_section_header()));
        sections.headers.extend(named);
        if sections.headers.len() > MOST_SECTIONS {
            return Err(Refusal::Damaged("it has too many sections"));
        }
        let table = elf.elf_symbol_table();
        if !table.is_empty() {
            let header = |index: object::SectionIndex| sections.headers.get(index.0).map(|at| at.1);
            let names = header(table.string_section()).and_then(|at| at.data(LE, elf.data()).ok());
            let locals = header(table.section()).map(|header| header.sh_info(LE) as usize);
            let symbols = locals.and_then(|locals| table.symbols().split_at_checked(locals));
            let (names, (locals, globals)) =
                names.zip(symbols).ok_or(Refusal::Damaged("its symbols cannot be read"))?;
            sections.local_symbols = locals.to_vec();
            sections.global_symbols = globals.to_vec();
            sections.symbol_names = names.to_vec();
        }
        Ok(sections)
    }

    /// Gives its number. It takes the place of any section of the same name.
    fn set(&mut self, name: &str, header: Header) -> usize {
        let index = self.headers.iter().position(|(old, _)| old == name).unwrap_or_else(|| {
            self.headers.push((name.into(), header));
            self.headers.len() - 1
        });
        self.headers[index].1 = header;
        index
    }

    pub fn add_loaded(
        &mut self,
        name: &str,
        flags: SectionFlags,
        placed: &Placed,
        offset: u64,
    ) -> usize {
        // The original stays where it is, and in its segment.
        let old = self.headers.iter_mut().find(|(old, _)| old == name);
        old.into_iter().for_each(|(old, _)| old.insert_str(0, ".gable.old"));
        let mut header = header(elf::SHT_PROGBITS, offset, placed.bytes.len());
        header.sh_flags.set(LE, flags);
        header.sh_addr.set(LE, placed.address);
        header.sh_addralign.set(LE, 8);
        self.set(name, header)
    }

    pub fn add_symbol(&mut self, name: &str, section: usize, addresses: &Range<u64>) {
        let mut symbol = Sym64 {
            st_name: add_name(&mut self.symbol_names, name),
            st_shndx: U16::new(LE, SymbolSection(section as u16)),
            st_value: U64::new(LE, addresses.start),
            st_size: U64::new(LE, addresses.end - addresses.start),
            ..Sym64::default()
        };
        symbol.set_st_info(elf::STB_LOCAL, elf::STT_FUNC);
        self.local_symbols.push(symbol);
    }

    pub fn write(mut self, output: &mut Output, file_header: &mut FileHeader64<LE>) {
        let mut append = |kind, bytes: &[u8]| header(kind, output.append(bytes), bytes.len());
        let strings = self.set(".strtab", append(elf::SHT_STRTAB, &self.symbol_names));
        let symbols = [&self.local_symbols[..], &self.global_symbols].concat();
        let mut table = append(elf::SHT_SYMTAB, pod::bytes_of_slice(&symbols));
        table.sh_link.set(LE, strings as u32);
        table.sh_info.set(LE, self.local_symbols.len() as u32);
        table.sh_addralign.set(LE, 8);
        table.sh_entsize.set(LE, size_of::<Sym64<LE>>() as u64);
        self.set(".symtab", table);

        let own = self.set(".shstrtab", table);
        let mut names = Vec::new();
        let offsets: Vec<_> =
            self.headers.iter().map(|(name, _)| add_name(&mut names, name)).collect();
        self.headers[own].1 = append(elf::SHT_STRTAB, &names);
        let headers = self.headers.iter().zip(offsets);
        let headers: Vec<_> =
            headers.map(|((_, header), sh_name)| Header { sh_name, ..*header }).collect();
        file_header.e_shoff.set(LE, output.append(pod::bytes_of_slice(&headers)));
        file_header.e_shnum.set(LE, headers.len() as u16);
        file_header.e_shstrndx.set(LE, SymbolSection(own as u16));
    }
}
