//! Which code a process has at which address.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use crate::binary::{Binary, BinaryError};
use crate::contents::FileVersion;

const VDSO: &str = "[vdso]";

/// Some executable memory of a process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping<'a> {
    /// Its addresses.
    pub addresses: Range<u64>,
    /// Where it begins in its file.
    pub offset: u64,
    /// Tells the file from others that have had its path; 0 if there is no file.
    pub inode: u64,
    /// The file, or the kernel's name for the memory.
    pub path: &'a Path,
}

impl<'a> Mapping<'a> {
    /// The executable mappings in the text of `/proc/PID/maps`.
    pub fn parse_all(maps: &'a [u8]) -> impl Iterator<Item = Self> {
        maps.split(|&byte| byte == b'\n').filter_map(|line| {
            let mut fields = line.splitn(6, |&byte| byte == b' ');
            let mut text = || std::str::from_utf8(fields.next()?).ok();
            let hexadecimal = |text| u64::from_str_radix(text, 16).ok();
            let (start, end) = text()?.split_once('-')?;
            text()?.contains('x').then_some(())?;
            let offset = hexadecimal(text()?)?;
            let _device = text()?;
            let inode = text()?.parse().ok()?;
            let path = OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start());
            let addresses = hexadecimal(start)?..hexadecimal(end)?;
            Some(Self { addresses, offset, inode, path: Path::new(path) })
        })
    }
}

/// A file of code, opened when it is first needed.
pub struct Module {
    path: PathBuf,
    /// What the path held when the file was loaded.
    version: Option<FileVersion>,
    binary: OnceLock<Result<Binary, BinaryError>>,
}

impl Module {
    /// Its path, or `[vdso]` for the code that the kernel gives every process.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its contents.
    pub fn binary(&self) -> Result<&Binary, &BinaryError> {
        let open = || {
            if self.path == *VDSO { own_vdso() } else { Binary::reopen(&self.path, self.version) }
        };
        self.binary.get_or_init(open).as_ref()
    }
}

fn own_vdso() -> Result<Binary, BinaryError> {
    let maps = std::fs::read("/proc/self/maps")?;
    let found = Mapping::parse_all(&maps).find(|mapping| mapping.path == VDSO);
    let addresses = found.map(|mapping| mapping.addresses).unwrap_or_default();
    let mut bytes = vec![0; (addresses.end - addresses.start) as usize];
    File::open("/proc/self/mem")?.read_exact_at(&mut bytes, addresses.start)?;
    Binary::new(Path::new(VDSO), bytes)
}

/// A [`Module`] in [`Modules`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleId(u32);

/// A file that is overwritten keeps its path and its inode.
#[derive(PartialEq, Eq, Hash)]
struct ModuleKey {
    path: PathBuf,
    inode: u64,
    version: Option<FileVersion>,
}

/// The files that any number of processes have loaded, each once.
#[derive(Default)]
pub struct Modules {
    ids: HashMap<ModuleKey, ModuleId>,
    modules: Vec<Arc<Module>>,
}

impl Modules {
    /// The module that has this id.
    pub fn get(&self, id: ModuleId) -> &Arc<Module> {
        &self.modules[id.0 as usize]
    }

    fn id(&mut self, mapping: &Mapping<'_>) -> Option<ModuleId> {
        let path = mapping.path.to_owned();
        (mapping.inode != 0 || path == *VDSO).then(|| {
            let version = FileVersion::of(&path);
            let key = ModuleKey { path: path.clone(), inode: mapping.inode, version };
            *self.ids.entry(key).or_insert_with(|| {
                self.modules.push(Arc::new(Module { path, version, binary: OnceLock::new() }));
                ModuleId(self.modules.len() as u32 - 1)
            })
        })
    }
}

/// An instruction, wherever its file was loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// Its file; none for code that was generated while the program ran.
    pub module: Option<ModuleId>,
    /// An address within it, as the file numbers them; 0 if the file cannot be read. Generated code
    /// has its address in memory.
    pub address: u64,
}

#[derive(Clone, Copy)]
struct Region {
    end: u64,
    /// What to add to an address to get its offset in the file. It wraps.
    to_offset: u64,
    module: Option<ModuleId>,
}

/// The executable memory of one process.
#[derive(Clone, Default)]
pub struct AddressSpace(BTreeMap<u64, Region>);

impl AddressSpace {
    /// Adds a mapping, which replaces whatever it overlaps.
    pub fn map(&mut self, mapping: &Mapping<'_>, modules: &mut Modules) {
        let Range { start, end } = mapping.addresses;
        while let Some((&old_start, &old)) = self.0.range(..end).next_back()
            && old.end > start
            && start < end
        {
            self.0.remove(&old_start);
            self.0.extend((old.end > end).then_some((end, old)));
            self.0.extend((old_start < start).then_some((old_start, Region { end: start, ..old })));
        }
        let to_offset = mapping.offset.wrapping_sub(start);
        let module = modules.id(mapping);
        self.0.extend((start < end).then_some((start, Region { end, to_offset, module })));
    }

    /// Where an instruction of a file is in memory.
    pub fn address_of(&self, at: Location, modules: &Modules) -> Option<u64> {
        let offset = modules.get(at.module?).binary().ok()?.offset_of_address(at.address)?;
        let mut own = self.0.iter().filter(|(_, region)| region.module == at.module);
        own.find_map(|(&start, region)| {
            Some(offset.wrapping_sub(region.to_offset))
                .filter(|it| (start..region.end).contains(it))
        })
    }

    /// What is at `address`, if it is code.
    pub fn locate(&self, address: u64, modules: &Modules) -> Option<Location> {
        let (_, region) = self.0.range(..=address).next_back()?;
        (address < region.end).then(|| {
            let binary = region.module.and_then(|id| modules.get(id).binary().ok());
            let offset = address.wrapping_add(region.to_offset);
            let in_file = binary.and_then(|binary| binary.address_of_offset(offset)).unwrap_or(0);
            Location { module: region.module, address: region.module.map_or(address, |_| in_file) }
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn maps_keep_spaces_in_paths_and_leave_out_data() {
        let maps = b"1000-2000 r--p 00000000 fe:00 7    /a\n\
                     2000-5000 r-xp 00001000 fe:00 7    /my dir/a (deleted)\n\
                     7000-8000 rwxp 00000000 00:00 0 \n";
        let found = Mapping::parse_all(maps).map(|at| (at.addresses, at.offset, at.path));
        let expected = [
            (0x2000..0x5000, 0x1000, Path::new("/my dir/a (deleted)")),
            (0x7000..0x8000, 0, Path::new("")),
        ];
        assert_eq!(found.collect::<Vec<_>>(), expected);
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(128))]

        #[test]
        fn each_address_belongs_to_the_last_mapping_that_covers_it(
            ranges in prop::collection::vec((0..30u64, 0..30u64), 0..12),
        ) {
            let mut space = AddressSpace::default();
            let mut modules = Modules::default();
            let mut owners = [None; 32];
            for (inode, (start, end)) in (1..).zip(ranges) {
                let path = Path::new("/no/such/file");
                let mapping = Mapping { addresses: start..end, offset: 0, inode, path };
                space.map(&mapping, &mut modules);
                (start..end).for_each(|address| owners[address as usize] = modules.id(&mapping));
            }
            for (address, owner) in (0..).zip(owners) {
                prop_assert_eq!(space.locate(address, &modules).and_then(|at| at.module), owner);
            }
        }
    }
}
