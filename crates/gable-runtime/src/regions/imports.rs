//! Wrapping a function without exporting its name, through the tables of the files that import it.

use std::ffi::{CStr, c_int};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::host::guard;
use crate::loader::{self, Function, Object};

const PT_DYNAMIC: u32 = 2;
const PT_GNU_RELRO: u32 = 0x6474_e552;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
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

/// Makes the files that are loaded now call the wrappers of those functions that exist.
pub(super) fn redirect(replacements: &[Replacement]) {
    guard((), || {
        for object in loader::objects().iter().filter(|object| !object.is_part_of_recording()) {
            // SAFETY: the object stays loaded meanwhile.
            object.while_loaded(|| unsafe { redirect_in(object, replacements) });
        }
    });
}

/// # Safety
/// The object is loaded.
unsafe fn redirect_in(object: &Object, replacements: &[Replacement]) -> Option<()> {
    let dynamic = object.segment(PT_DYNAMIC)?;
    // SAFETY: the segment holds pairs of a tag and a value, up to the tag 0.
    let tags = unsafe { slice_at::<[usize; 2]>(dynamic.start, dynamic.len()) };
    let value = |tag| Some(tags.iter().take_while(|at| at[0] != 0).find(|at| at[0] == tag)?[1]);
    // The loader adds the bias only where the segment is writable.
    let address = |tag| value(tag).map(|at| if object.holds(at) { at } else { object.bias + at });
    let names = address(DT_STRTAB)?;
    let symbols = address(DT_SYMTAB)?;
    let tables = RELOCATIONS.iter().filter_map(|&(start, size)| address(start).zip(value(size)));
    // SAFETY: the loader has read the same tables.
    let all = tables.flat_map(|(start, size)| unsafe { slice_at::<Relocation>(start, size) });
    for import in all.filter(|relocation| IMPORTS.contains(&relocation.kind)) {
        // SAFETY: a symbol begins with the place of its name, and an import fills one word.
        let (name, slot) = unsafe {
            let symbol = (symbols + SYMBOL_BYTES * import.symbol as usize) as *const u32;
            let slot = AtomicUsize::from_ptr((object.bias + import.offset) as *mut usize);
            (CStr::from_ptr((names + symbol.read() as usize) as *const _), slot)
        };
        // A weak import that found nothing stays empty.
        if let Some(found) = replacements.iter().find(|one| one.name.as_bytes() == name.to_bytes())
            && slot.load(Relaxed) != 0
            && found.real.address().is_some()
        {
            fill(object, slot, found.entry as usize);
        }
    }
    Some(())
}

/// # Safety
/// The `bytes` at `start` hold such items.
unsafe fn slice_at<'a, T>(start: usize, bytes: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(start as *const T, bytes / size_of::<T>()) }
}

fn fill(object: &Object, slot: &AtomicUsize, entry: usize) {
    let size = getpagesize() as usize;
    let page = slot.as_ptr() as usize / size;
    let sealed = object.segment(PT_GNU_RELRO);
    let is_sealed = sealed.is_some_and(|at| (at.start / size..at.end / size).contains(&page));
    // SAFETY: the page holds data, and gets back the access that the loader gave it.
    let allow = |access| !is_sealed || unsafe { mprotect(page * size, size, access) } == 0;
    if allow(PROT_READ | PROT_WRITE) {
        slot.store(entry, Relaxed);
        allow(PROT_READ);
    }
}
