//! An ELF file in memory.

use std::ffi::{CStr, OsStr};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::elf::{PT_INTERP, ProgramHeader64};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Architecture, LittleEndian, Object, ObjectSegment, ObjectSymbol};

use crate::contents::{self, Contents, FileVersion};
use crate::frame_table::FrameTable;

/// The parsed form of a [`Binary`].
pub type Elf<'a> = ElfFile64<'a, LittleEndian>;

const HOST: Architecture =
    if cfg!(target_arch = "aarch64") { Architecture::Aarch64 } else { Architecture::X86_64 };

/// Why a file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum BinaryError {
    /// It cannot be read.
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    /// It is of another format, or damaged.
    #[error("it is not a whole 64-bit ELF file ({0})")]
    NotElf(#[from] object::Error),
    /// It cannot run here.
    #[error("it is for another kind of processor")]
    OtherProcessor,
    /// It is no longer the file that was loaded.
    #[error("it has changed since it was loaded; leave it alone while gable runs")]
    Changed,
}

struct Segment {
    address: u64,
    in_file: Range<u64>,
}

/// A program or a library for this machine's processor.
pub struct Binary {
    path: PathBuf,
    bytes: Box<dyn AsRef<[u8]> + Send + Sync>,
    version: Option<FileVersion>,
    is_mapped: bool,
    segments: Vec<Segment>,
    entry: u64,
    pub(crate) frames: FrameTable,
}

/// An ELF header and nothing else.
static EMPTY_FILE: [u64; 8] = [u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0"), 0, 0, 0, 0, 0, 0, 0];

impl Binary {
    /// Opens a file.
    pub fn open(path: &Path) -> Result<Self, BinaryError> {
        let (contents, version) = contents::read(path)?;
        let is_mapped = matches!(contents, Contents::Mapped(_));
        Ok(Self { version: Some(version), is_mapped, ..Self::new(path, contents)? })
    }

    /// Opens a file, unless it has changed since it had this version.
    pub fn reopen(path: &Path, version: Option<FileVersion>) -> Result<Self, BinaryError> {
        let binary = Self::open(path)?;
        if binary.version == version { Ok(binary) } else { Err(BinaryError::Changed) }
    }

    /// Takes the contents of a file. Source lines are still looked for at `path`.
    pub fn new(
        path: &Path,
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
    ) -> Result<Self, BinaryError> {
        let elf = Elf::parse(bytes.as_ref())?;
        if elf.architecture() != HOST {
            return Err(BinaryError::OtherProcessor);
        }
        let segments = elf.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            Segment { address: segment.address(), in_file: offset..offset.saturating_add(size) }
        });
        let segments = segments.collect();
        let entry = elf.entry();
        let frames = FrameTable::new(&elf);
        Ok(Self {
            path: path.to_owned(),
            bytes: Box::new(bytes),
            version: None,
            is_mapped: false,
            segments,
            entry,
            frames,
        })
    }

    /// Where it came from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What its path held when it was opened; none if it was made of bytes.
    pub fn version(&self) -> Option<FileVersion> {
        self.version
    }

    /// Whether what has been read of it may be of another file, or zeros. Ask after reading.
    pub fn is_overwritten(&self) -> bool {
        self.is_mapped && self.version.is_some_and(|version| version.is_overwritten(&self.path))
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }

    /// Its sections, symbols and headers; perhaps none, once it [is overwritten](Self::is_overwritten).
    pub fn elf(&self) -> Elf<'_> {
        Elf::parse(self.bytes())
            .or_else(|_| Elf::parse(object::pod::bytes_of_slice(&EMPTY_FILE)))
            .expect("the empty file parses")
    }

    /// Whether it runs without the dynamic loader, so that nothing can be preloaded into it.
    pub fn is_static(&self) -> bool {
        let is_loader = |header: &ProgramHeader64<_>| header.p_type.get(LittleEndian) == PT_INTERP;
        !self.elf().elf_program_headers().iter().any(is_loader)
    }

    /// The dynamic loader that it names.
    pub fn loader(&self) -> Option<PathBuf> {
        let named = |header: &ProgramHeader64<_>| header.interpreter(LittleEndian, self.bytes());
        let name = self.elf().elf_program_headers().iter().find_map(|it| named(it).ok()?)?;
        Some(OsStr::from_bytes(name).into())
    }

    /// The symbols that it takes from other files.
    pub fn imports(&self) -> Vec<&str> {
        let elf = self.elf();
        let imported = elf.dynamic_symbols().filter(ObjectSymbol::is_undefined);
        imported.filter_map(|symbol| symbol.name().ok()).collect()
    }

    /// The addresses of a symbol that it offers to other files.
    pub fn export(&self, name: &CStr) -> Option<Range<u64>> {
        let elf = self.elf();
        let mut defined = elf.dynamic_symbols().filter(ObjectSymbol::is_definition);
        let symbol = defined.find(|symbol| symbol.name_bytes() == Ok(name.to_bytes()))?;
        Some(symbol.address()..symbol.address().checked_add(symbol.size())?)
    }

    /// Whether it has a section of this name.
    pub fn has_section(&self, name: &str) -> bool {
        self.elf().section_by_name(name).is_some()
    }

    /// What its linker has put in it to tell it from other builds.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.elf().build_id().ok().flatten()
    }

    /// The address of its first instruction.
    pub fn entry(&self) -> u64 {
        self.entry
    }

    /// The address of the byte at `offset` in the file, if that byte is loaded.
    pub fn address_of_offset(&self, offset: u64) -> Option<u64> {
        let segment = self.segments.iter().find(|segment| segment.in_file.contains(&offset))?;
        segment.address.checked_add(offset - segment.in_file.start)
    }

    /// The reverse of that.
    pub(crate) fn offset_of_address(&self, address: u64) -> Option<u64> {
        self.segments.iter().find_map(|Segment { address: first, in_file }| {
            in_file
                .start
                .checked_add(address.checked_sub(*first)?)
                .filter(|it| in_file.contains(it))
        })
    }

    /// The bytes from `address` to the end of its segment.
    pub fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        self.segments.iter().find_map(|Segment { address: first, in_file }| {
            let offset = in_file.start.checked_add(address.checked_sub(*first)?)?;
            let bytes = self.bytes().get(offset as usize..in_file.end as usize)?;
            (!bytes.is_empty()).then_some(bytes)
        })
    }

    /// What to call the function at `start` if it has no symbol.
    pub fn unnamed_function(&self, start: u64) -> String {
        format!("{}+{start:#x}", self.path.file_name().unwrap_or_default().display())
    }

    /// The function around `address` according to the unwind tables, which survive `strip`.
    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        self.frames.function(self.bytes(), address)
    }
}
