//! Wrapping a function without exporting its name, through the tables of the files that import or
//! define it.

use std::ffi::{CStr, c_int};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::host::guard;
use crate::loader::{self, Function, Object, PF_W, PF_X};

const PT_DYNAMIC: u32 = 2;
const PT_GNU_RELRO: u32 = 0x6474_e552;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;
/// The tags of the start and the size of each table: `DT_RELA` and `DT_JMPREL`.
const RELOCATIONS: [(usize, usize); 2] = [(7, 8), (23, 2)];
/// `GLOB_DAT` and `JUMP_SLOT`.
const IMPORTS: &[u32] = match () {
    _ if cfg!(target_arch = "x86_64") => &[6, 7],
    _ if cfg!(target_arch = "aarch64") => &[1025, 1026],
    _ => &[],
};
const SYMBOL_BYTES: usize = 24;
const PROT_READ: c_int = 1;
const PROT_WRITE: c_int = 2;
const PROT_EXEC: c_int = 4;

unsafe extern "C" {
    safe fn getpagesize() -> c_int;
    fn mprotect(at: usize, size: usize, protection: c_int) -> c_int;
}

/// `Elf64_Rela`, on a little-endian machine.
#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    _addend: isize,
}

/// A function, and the wrapper that has its type.
pub(super) struct Replacement {
    pub name: &'static str,
    pub real: &'static Function,
    pub entry: *const (),
}

/// Whose imports are redirected.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Files {
    All,
    /// The one that has `malloc` is bound to the real functions, since recording may call it.
    AllButAllocator,
    /// Those that would otherwise call the very function that the wrapper does.
    BoundToReal,
}

/// Makes files that are loaded now call the wrappers of those functions that exist.
pub(super) fn redirect(replacements: &[Replacement], files: Files) {
    guard((), || {
        for object in loader::objects().iter().filter(|object| !object.is_part_of_recording()) {
            // SAFETY: the object stays loaded meanwhile.
            object.while_loaded(|| unsafe { Tables::of(object)?.redirect(replacements, files) });
        }
    });
}

/// Makes the loader give the wrappers to files that come later, and to `dlsym`.
pub(super) fn redefine(replacements: &[Replacement]) {
    guard((), || {
        let objects = loader::objects();
        for replacement in replacements {
            let real = replacement.real.address();
            let object = objects.iter().find(|it| real.is_some_and(|real| it.holds(real)));
            // SAFETY: the object has the function that the wrapper calls, and so stays loaded.
            object.and_then(|object| unsafe { Tables::of(object)?.redefine(replacement) });
        }
    });
}

/// What the loader has read of a file.
struct Tables<'a> {
    object: &'a Object,
    /// Pairs of a tag and a value, up to the tag 0.
    tags: &'a [[usize; 2]],
}

impl<'a> Tables<'a> {
    /// # Safety
    /// The object stays loaded while they are in use.
    unsafe fn of(object: &'a Object) -> Option<Self> {
        let dynamic = object.segment(PT_DYNAMIC)?;
        // SAFETY: the segment holds such pairs.
        Some(Self { object, tags: unsafe { slice_at(dynamic.start, dynamic.len()) } })
    }

    fn value(&self, tag: usize) -> Option<usize> {
        Some(self.tags.iter().take_while(|at| at[0] != 0).find(|at| at[0] == tag)?[1])
    }

    /// The loader adds the bias only where the segment is writable.
    fn address(&self, tag: usize) -> Option<usize> {
        self.value(tag).map(|at| if self.object.holds(at) { at } else { self.object.bias + at })
    }

    /// The name of a symbol that one of the tables numbers, and its value.
    fn symbol(&self, number: u32) -> Option<(&'a CStr, &'a AtomicUsize)> {
        let symbol = self.address(DT_SYMTAB)? + SYMBOL_BYTES * number as usize;
        let names = self.address(DT_STRTAB)?;
        // SAFETY: a symbol begins with the place of its name, and its second word is its value.
        unsafe {
            let name = CStr::from_ptr((names + (symbol as *const u32).read() as usize) as *const _);
            Some((name, AtomicUsize::from_ptr((symbol + 8) as *mut usize)))
        }
    }

    fn redirect(&self, replacements: &[Replacement], files: Files) -> Option<()> {
        let table = |&(start, size): &_| self.address(start).zip(self.value(size));
        // SAFETY: the loader has read the same tables.
        let read = |(start, size)| unsafe { slice_at::<Relocation>(start, size) };
        let all = RELOCATIONS.iter().filter_map(table).flat_map(read);
        let is_spared = files == Files::AllButAllocator
            && loader::definer(c"malloc").is_some_and(|file| file.bias == self.object.bias);
        for import in all.filter(|relocation| IMPORTS.contains(&relocation.kind)) {
            let (name, _) = self.symbol(import.symbol)?;
            let place = self.object.bias + import.offset;
            // SAFETY: an import fills one word.
            let slot = unsafe { AtomicUsize::from_ptr(place as *mut usize) };
            // A weak import that found nothing stays empty.
            if let Some(found) =
                replacements.iter().find(|it| it.name.as_bytes() == name.to_bytes())
                && slot.load(Relaxed) != 0
                && let Some(real) = found.real.address()
                && (files != Files::BoundToReal || loader::bound_for(name, place) == Some(real))
            {
                fill(self.object, slot, if is_spared { real } else { found.entry as usize });
            }
        }
        Some(())
    }

    /// Finds the symbol as the loader does, through the GNU table of hashes.
    fn redefine(&self, Replacement { name, entry, .. }: &Replacement) -> Option<()> {
        let table = self.address(DT_GNU_HASH)? as *const u32;
        // SAFETY: every index below is one that the table's own header and chains give.
        let word = |index: u32| unsafe { table.add(index as usize).read() };
        let [buckets, first_symbol, filter_words] = [0, 1, 2].map(word);
        let first_bucket = 4 + 2 * filter_words;
        let hash =
            name.bytes().fold(5381, |all: u32, it| all.wrapping_mul(33).wrapping_add(it.into()));
        let mut number = word(first_bucket + hash.checked_rem(buckets)?);
        loop {
            let is_last = word(first_bucket + buckets + number.checked_sub(first_symbol)?) % 2 == 1;
            let (found, value) = self.symbol(number)?;
            if found.to_bytes() == name.as_bytes() {
                fill(self.object, value, (*entry as usize).wrapping_sub(self.object.bias));
            }
            if is_last {
                return Some(());
            }
            number += 1;
        }
    }
}

/// # Safety
/// The `bytes` at `start` hold such items.
unsafe fn slice_at<'a, T>(start: usize, bytes: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(start as *const T, bytes / size_of::<T>()) }
}

fn fill(object: &Object, slot: &AtomicUsize, word: usize) {
    let size = getpagesize() as usize;
    let page = slot.as_ptr() as usize / size;
    let sealed = object.segment(PT_GNU_RELRO);
    let is_sealed = sealed.is_some_and(|at| (at.start / size..at.end / size).contains(&page));
    let flags = object.flags_at(slot.as_ptr() as usize);
    let is_writable = flags & PF_W != 0 && !is_sealed;
    let usual = PROT_READ | if flags & PF_X != 0 { PROT_EXEC } else { 0 };
    // SAFETY: the page gains a right, and then gets back those that the loader gave it.
    let allow = |access| is_writable || unsafe { mprotect(page * size, size, access) } == 0;
    if allow(usual | PROT_WRITE) {
        slot.store(word, Relaxed);
        allow(usual);
    }
}
