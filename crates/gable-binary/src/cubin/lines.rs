//! The line table of a module.
//!
//! It is DWARF's, but a module built with `-lineinfo` has nothing else of DWARF, so two opcodes of
//! NVIDIA's own tell what was inlined. General readers lose those, and every function begins at 0.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use foldhash::HashMap;
use gable_model::code::SourceLine;
use gimli::{
    AttributeValue, DebugLine, DebugLineOffset, EndianSlice, LineInstruction, LineProgramHeader,
    LineRow, LittleEndian, Reader as _,
};
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex};

use super::error::CubinError;
use crate::binary::Elf;
use crate::symbols::function_name;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// Names the row of the call that later rows were inlined at, from 1, and their function.
const INLINED_CALL: u8 = 0x90;
/// Names their function alone.
const FUNCTION_NAME: u8 = 0x91;
/// The opcode, the length and the extended opcode of an instruction that sets the address.
const SET_ADDRESS: [u8; 3] = [0, 9, 2];
const MOST_INLINED: usize = 64;

/// What a source file was like when it was compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileStamp {
    /// When it was last written, in seconds since 1970.
    pub modified: u64,
    /// Its size in bytes.
    pub size: u64,
}

struct Row {
    offset: u64,
    /// `None` past the end of a function.
    file: Option<usize>,
    line: u32,
    /// A place among the rows of its sequence.
    call: Option<usize>,
    function: Option<usize>,
}

#[derive(Default)]
pub(super) struct LineTable {
    files: Vec<(String, FileStamp)>,
    functions: Vec<String>,
    /// The sequences of each section of code, each with its function.
    sequences: HashMap<SectionIndex, Vec<(String, Vec<Row>)>>,
    /// The functions that only one kernel calls. They lie in its section, and may be in its sequence.
    callees: HashMap<SectionIndex, Vec<(Range<u64>, String)>>,
}

/// The function that a sequence of rows is of.
struct Start {
    section: SectionIndex,
    offset: u64,
    name: String,
}

impl LineTable {
    pub(super) fn read(elf: &Elf<'_>) -> Result<Self, CubinError> {
        let mut table = Self::default();
        let Some(section) = elf.section_by_name(".debug_line") else { return Ok(table) };
        let bytes = section.data()?;
        let strings = elf.section_by_name(".debug_str").map(|it| it.data()).transpose()?;
        let mut starts = BTreeMap::new();
        for (place, relocation) in section.relocations() {
            let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
            let symbol = elf.symbol_by_index(symbol)?;
            let offset = symbol.address().wrapping_add_signed(relocation.addend());
            // A function that only one kernel calls is named `$kernel$function`.
            let name = function_name(symbol.name()?.rsplit('$').next().unwrap_or_default());
            let start = symbol.section_index().map(|section| Start { section, offset, name });
            starts.insert(place as usize, start);
        }
        for symbol in elf.symbols() {
            let callee = symbol.name()?.strip_prefix('$').and_then(|name| name.rsplit_once('$'));
            if let Some((section, (_, name))) = symbol.section_index().zip(callee) {
                let span = symbol.address()..symbol.address().saturating_add(symbol.size());
                table.callees.entry(section).or_default().push((span, function_name(name)));
            }
        }
        let before = |place: usize| bytes.get(place.checked_sub(SET_ADDRESS.len())?..place);
        starts.retain(|&place, _| before(place) == Some(&SET_ADDRESS));
        let mut starts = starts.into_values();
        let mut unit = 0;
        while unit < bytes.len() {
            let program = DebugLine::new(bytes, LittleEndian).program(
                DebugLineOffset(unit),
                8,
                None,
                None,
            )?;
            unit += program.header().unit_length() + 4;
            let first_name = strings_offset(bytes, program.header()).unwrap_or(0);
            let names = strings.and_then(|strings| strings.get(first_name..)).unwrap_or_default();
            table.read_unit(program, names, &mut starts)?;
        }
        // Otherwise rows would have gone to the wrong functions.
        starts.next().map_or(Ok(table), |_| Err(gimli::Error::UnsupportedOffset.into()))
    }

    fn read_unit(
        &mut self,
        mut program: gimli::IncompleteLineProgram<Reader<'_>>,
        strings: &[u8],
        starts: &mut impl Iterator<Item = Option<Start>>,
    ) -> gimli::Result<()> {
        let header = program.header().clone();
        let first_file = self.files.len();
        self.files.extend(header.file_names().iter().map(|file| {
            let stamp = FileStamp { modified: file.timestamp(), size: file.size() };
            (path(&header, file), stamp)
        }));
        let mut names = HashMap::default();
        let mut name_at = |offset: u64, functions: &mut Vec<String>| {
            let symbol = strings.get(offset as usize..)?.split(|&byte| byte == 0).next()?;
            Some(*names.entry(offset).or_insert_with(|| {
                functions.push(function_name(&String::from_utf8_lossy(symbol)));
                functions.len() - 1
            }))
        };
        let mut state = LineRow::new(&header);
        let mut instructions = header.instructions();
        let mut start = None;
        let mut rows = Vec::new();
        let mut call = None;
        let mut function = None;
        while let Some(instruction) = instructions.next_instruction(&header)? {
            match instruction {
                LineInstruction::SetAddress(_) => {
                    start = starts.next().ok_or(gimli::Error::UnsupportedOffset)?;
                }
                LineInstruction::UnknownExtended(gimli::DwLne(INLINED_CALL), mut operands) => {
                    call = (operands.read_uleb128()? as usize).checked_sub(1);
                    function = name_at(operands.read_uleb128()?, &mut self.functions);
                }
                LineInstruction::UnknownExtended(gimli::DwLne(FUNCTION_NAME), mut operands) => {
                    function = name_at(operands.read_uleb128()?, &mut self.functions);
                }
                _ => {}
            }
            if !state.execute(instruction, &mut program)? {
                continue;
            }
            let file = state.file_index().checked_sub((header.version() < 5).into());
            let file = file.map(|it| first_file.saturating_add(it as usize));
            rows.push(Row {
                offset: state.address().wrapping_add(start.as_ref().map_or(0, |it| it.offset)),
                file: file.filter(|&file| !state.end_sequence() && file < self.files.len()),
                line: state.line().map_or(0, |line| line.get() as u32),
                call: call.filter(|&call| call < rows.len()),
                function,
            });
            if state.end_sequence() {
                let rows = std::mem::take(&mut rows);
                if let Some(Start { section, name, .. }) = start.take() {
                    self.sequences.entry(section).or_default().push((name, rows));
                }
                call = None;
            }
            state.reset(&header);
        }
        Ok(())
    }

    pub(super) fn of(&self, section: SectionIndex) -> BTreeMap<u64, Vec<SourceLine>> {
        let mut chains = BTreeMap::new();
        for (name, rows) in self.sequences.get(&section).into_iter().flatten() {
            let line = |row: &Row| {
                let inlined = row.call.map(|_| Some(self.functions[row.function?].clone()));
                let mut callees = self.callees.get(&section).into_iter().flatten();
                let callee = callees.find(|(span, _)| span.contains(&row.offset));
                let function =
                    inlined.unwrap_or_else(|| Some(callee.map_or(name, |it| &it.1).clone()));
                let file = self.files[row.file?].0.clone();
                (row.line > 0).then_some(SourceLine { file, line: row.line, function })
            };
            // Of the rows of one offset, the last is the innermost.
            for row in rows.chunk_by(|a, b| a.offset == b.offset).filter_map(<[Row]>::last) {
                let outwards = std::iter::successors(Some(row), |row| rows.get(row.call?));
                let chain = Vec::from_iter(outwards.take(MOST_INLINED).filter_map(line));
                match row.file {
                    Some(_) => drop(chains.insert(row.offset, chain)),
                    None => drop(chains.entry(row.offset).or_default()),
                }
            }
        }
        chains
    }

    pub(super) fn stamps(&self) -> impl Iterator<Item = (&str, FileStamp)> {
        self.files.iter().map(|(path, stamp)| (path.as_str(), *stamp))
    }
}

/// Where the names of the unit's functions begin among the strings. If the header says, it is in
/// the four bytes between its list of files, which ends with a zero, and the program.
fn strings_offset(bytes: &[u8], header: &LineProgramHeader<Reader<'_>>) -> Option<usize> {
    let whole = Reader::new(bytes, LittleEndian);
    let AttributeValue::String(last) = header.file_names().last()?.path_name() else { return None };
    let mut rest = whole.range_from(last.offset_from(whole) + last.len() + 1..);
    (0..3).try_for_each(|_| rest.skip_leb128()).and_then(|()| rest.skip(1)).ok()?;
    let is_there = rest.offset_from(whole) + 4 == header.raw_program_buf().offset_from(whole);
    Some(rest.read_u32().ok().filter(|_| is_there)? as usize)
}

/// Without `.` and `..`, which build systems leave in. A link before a `..` is rare in such a path.
fn path(header: &LineProgramHeader<Reader<'_>>, file: &gimli::FileEntry<Reader<'_>>) -> String {
    let text = |value| match value {
        AttributeValue::String(text) => Reader::to_string_lossy(&text).into_owned(),
        _ => String::new(),
    };
    let directory = file.directory(header).map(text).unwrap_or_default();
    let mut path = PathBuf::new();
    for part in Path::new(&directory).join(text(file.path_name())).components() {
        match part {
            Component::ParentDir if path.file_name().is_some() => drop(path.pop()),
            Component::CurDir => {}
            part => path.push(part),
        }
    }
    path.to_string_lossy().into_owned()
}
