//! A patch as an ELF file: together with the original, or by itself.

mod file;
mod sections;

use gable_wire::Field;
use gable_wire::patch::{DATA_SEGMENT, EDITS_SEGMENT, Edits, TRAPS_SEGMENT};
use object::elf::{self, FileHeader64, ProgramType};
use object::read::elf::ProgramHeader;
use object::{LittleEndian as LE, pod};

use crate::discovery::CodeFile;
use crate::error::Refusal;
use crate::link::{PAGE, Patch, Placed};
use crate::unwind::{move_entries, search_table};
use file::{Output, Segment};
use sections::Sections;

/// Linux before 5.18 looks for the program headers at the first segment's distance between address
/// and offset. Keeping that distance takes as many zeros as the file has zeroed data.
const MOST_FILLER: u64 = 64 << 20;

impl Patch {
    /// The file with the patch applied. It runs by itself, and keeps all it had at its place.
    pub fn rewritten_file(&self, file: &CodeFile<'_>) -> Result<Vec<u8>, Refusal> {
        let elf = file.binary().elf();
        let original = file.binary().bytes();
        let old = elf.elf_program_headers();
        let is_loaded = |at: &Segment| at.p_type(LE) == elf::PT_LOAD;
        let first = old
            .iter()
            .find(|at| is_loaded(at))
            .map(|at| at.p_vaddr(LE).wrapping_sub(at.p_offset(LE)));
        let size = (original.len() as u64).next_multiple_of(PAGE);
        let is_cheap = |&shift: &u64| {
            shift.is_multiple_of(PAGE)
                && (size..size + MOST_FILLER).contains(&self.base.wrapping_sub(shift))
        };
        let mut output = Output {
            bytes: original.to_vec(),
            shift: first.filter(is_cheap).unwrap_or(self.base - size),
        };
        for edit in &self.edits {
            // The old bytes are a slice of the file.
            let old = file.image.bytes(edit.address..edit.address + edit.new.len() as u64);
            let offset = old.as_ptr().addr() - original.as_ptr().addr();
            output.bytes[offset..][..edit.new.len()].copy_from_slice(&edit.new);
        }
        let mut sections = Sections::of(file)?;
        let (frames, index) = move_entries(&file.frames, self.frames.end())?;
        let added = self.write(file, &mut output, &mut sections, &frames, index);

        let mut segments = old.to_vec();
        segments.retain(|segment| segment.p_type(LE) != elf::PT_GNU_EH_FRAME);
        let after_loaded = segments.iter().rposition(is_loaded).map_or(0, |last| last + 1);
        segments.splice(after_loaded..after_loaded, added);
        let size = size_of_val(&segments[..]) as u64;
        if size > PAGE {
            return Err(Refusal::Damaged("it has too many program headers"));
        }
        for segment in segments.iter_mut().filter(|segment| segment.p_type(LE) == elf::PT_PHDR) {
            *segment = output.segment(elf::PT_PHDR, elf::PF_R, self.base, self.base + size);
        }
        let at = output.offset(self.base);
        Ok(output.finish(*elf.elf_header(), &segments, at, sections))
    }

    /// The patch alone, for the runtime to map near the loaded file. Its symbols and unwind table
    /// serve the sampler.
    pub fn add_on(&self, file: &CodeFile<'_>) -> Vec<u8> {
        let mut output = Output { bytes: Vec::new(), shift: self.base };
        let mut sections = Sections::default();
        let mut segments = self.write(file, &mut output, &mut sections, &[], Vec::new());
        let edits = Edits { outward: self.outward.clone(), edits: self.edits.clone() };
        let mut bytes = vec![0; edits.size()];
        edits.encode(&mut &mut bytes[..]);
        let start = self.base + output.append(&bytes);
        segments.push(output.segment(
            ProgramType(EDITS_SEGMENT),
            elf::PF_R,
            start,
            start + bytes.len() as u64,
        ));
        let mut header = *file.binary().elf().elf_header();
        header.e_entry.set(LE, 0);
        output.finish(header, &segments, size_of_val(&header) as u64, sections)
    }

    /// Writes the new contents, with `old_frames` after the new ones, and gives their segments.
    fn write(
        &self,
        file: &CodeFile<'_>,
        output: &mut Output,
        sections: &mut Sections,
        old_frames: &[u8],
        mut index: Vec<(u64, u64)>,
    ) -> Vec<Segment> {
        let bytes = [&self.frames.bytes, old_frames, &[0; 4]].concat();
        let frames = Placed { address: self.frames.address, bytes };
        index.extend(&self.frame_index);
        let address = frames.end().next_multiple_of(8);
        let search = Placed { address, bytes: search_table(address, frames.address, index) };
        let read = elf::SHF_ALLOC;
        let write = elf::SHF_ALLOC | elf::SHF_WRITE;
        let run = elf::SHF_ALLOC | elf::SHF_EXECINSTR;
        let contents = [
            (".gable.data", write, &self.data),
            (".gable.text", run, &self.code),
            (".gable.rodata", read, &self.tables),
            (".eh_frame", read, &frames),
            (".eh_frame_hdr", read, &search),
        ];
        let [_, text, ..] = contents.map(|(name, flags, placed)| {
            output.place(placed);
            sections.add_loaded(name, flags, placed, output.offset(placed.address))
        });
        for (address, copy) in &self.copies {
            let symbol = file.function_at(*address).and_then(|function| function.symbol.as_deref());
            let name =
                symbol.map_or_else(|| file.binary().unnamed_function(*address), String::from);
            sections.add_symbol(
                &format!("{}.gable", name.split('@').next().unwrap_or_default()),
                text,
                copy,
            );
        }
        let writable = elf::PF_R | elf::PF_W;
        let mut segments = vec![
            output.segment(elf::PT_LOAD, elf::PF_R, self.base, self.base + PAGE),
            output.segment(elf::PT_LOAD, writable, self.data.address, self.data.end()),
            output.segment(elf::PT_LOAD, elf::PF_R | elf::PF_X, self.code.address, self.code.end()),
            output.segment(elf::PT_LOAD, elf::PF_R, self.tables.address, search.end()),
            output.segment(elf::PT_GNU_EH_FRAME, elf::PF_R, search.address, search.end()),
            output.segment(ProgramType(DATA_SEGMENT), writable, self.data.address, self.data.end()),
        ];
        if !self.trapped.is_empty() {
            let start = self.tables.address;
            let end = self.tables.address + self.traps_size();
            segments.push(output.segment(ProgramType(TRAPS_SEGMENT), elf::PF_R, start, end));
        }
        segments
    }
}

impl Output {
    fn finish(
        mut self,
        mut header: FileHeader64<LE>,
        segments: &[Segment],
        at: u64,
        sections: Sections,
    ) -> Vec<u8> {
        let table = pod::bytes_of_slice(segments);
        self.bytes[at as usize..][..table.len()].copy_from_slice(table);
        header.e_phoff.set(LE, at);
        header.e_phnum.set(LE, segments.len() as u16);
        sections.write(&mut self, &mut header);
        self.bytes[..size_of_val(&header)].copy_from_slice(pod::bytes_of(&header));
        self.bytes
    }
}
