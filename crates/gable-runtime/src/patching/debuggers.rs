//! Telling debuggers about add-ons, through GDB's interface for generated code, which LLDB reads too.

use std::ptr::null_mut;

use gable_wire::Field;

const REGISTER: u32 = 1;
const UNREGISTER: u32 = 2;

// Offsets in an ELF file's header, in a section's header and in a symbol.
const SECTION_TABLE: usize = 40;
const SECTION_COUNT: usize = 60;
const SECTION_SIZE: usize = 64;
const SECTION_ADDRESS: usize = 16;
const SYMBOL_SIZE: usize = 24;
const SYMBOL_VALUE: usize = 8;
const SHT_SYMTAB: u32 = 2;
const SHF_ALLOC: u64 = 2;

/// `struct jit_code_entry`.
#[repr(C)]
pub struct Entry {
    next: *mut Entry,
    previous: *mut Entry,
    file: *mut u8,
    size: usize,
}

/// `struct jit_descriptor`.
#[repr(C)]
struct Descriptor {
    version: u32,
    action: u32,
    subject: *mut Entry,
    first: *mut Entry,
}

#[unsafe(no_mangle)]
static mut __jit_debug_descriptor: Descriptor =
    Descriptor { version: 1, action: 0, subject: null_mut(), first: null_mut() };

/// A debugger keeps a breakpoint here.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __jit_debug_register_code() {
    // SAFETY: it does nothing, but keeps the call and the stores before it.
    unsafe { std::arch::asm!("nop", options(nostack, preserves_flags)) };
}

/// Shows debuggers `file`, an add-on that lies `distance` from the addresses that it names.
///
/// # Safety
/// One thread at a time calls this and [`hide`].
pub unsafe fn show(mut file: Vec<u8>, distance: u64) -> Option<*mut Entry> {
    shift(&mut file, distance)?;
    let size = file.len();
    let file = Box::into_raw(file.into_boxed_slice()).cast();
    // SAFETY: the caller's promise. The list holds only live entries.
    unsafe {
        let next = __jit_debug_descriptor.first;
        let entry = Box::into_raw(Box::new(Entry { next, previous: null_mut(), file, size }));
        next.as_mut().into_iter().for_each(|next| next.previous = entry);
        __jit_debug_descriptor.first = entry;
        announce(REGISTER, entry);
        Some(entry)
    }
}

/// # Safety
/// As for [`show`], which gave `entry`. It is not used again.
pub unsafe fn hide(entry: *mut Entry) {
    // SAFETY: the caller's promise.
    unsafe {
        let Entry { next, previous, file, size } = *entry;
        next.as_mut().into_iter().for_each(|next| next.previous = previous);
        match previous.as_mut() {
            Some(previous) => previous.next = next,
            None => __jit_debug_descriptor.first = next,
        }
        announce(UNREGISTER, entry);
        drop((Box::from_raw(entry), Box::from_raw(std::ptr::slice_from_raw_parts_mut(file, size))));
    }
}

/// # Safety
/// As for [`show`].
unsafe fn announce(action: u32, entry: *mut Entry) {
    // SAFETY: the caller's promise.
    unsafe { (__jit_debug_descriptor.action, __jit_debug_descriptor.subject) = (action, entry) };
    __jit_debug_register_code();
}

/// A debugger takes the addresses of such a file's sections and symbols as they stand.
fn shift(file: &mut [u8], distance: u64) -> Option<()> {
    fn read<T: Field>(file: &[u8], at: usize) -> Option<T> {
        T::decode(&mut file.get(at..)?)
    }
    let add = |file: &mut [u8], at: usize| {
        let field = file.get_mut(at..)?.first_chunk_mut()?;
        *field = u64::from_le_bytes(*field).wrapping_add(distance).to_le_bytes();
        Some(())
    };
    let table = read::<u64>(file, SECTION_TABLE)?;
    let count = read::<u16>(file, SECTION_COUNT)?;
    for header in (table as usize..).step_by(SECTION_SIZE).take(count.into()) {
        let [_name, kind] = read::<[u32; 2]>(file, header)?;
        let [flags, _address, offset, size] = read::<[u64; 4]>(file, header + 8)?;
        if flags & SHF_ALLOC != 0 {
            add(file, header + SECTION_ADDRESS)?;
        } else if kind == SHT_SYMTAB {
            let symbols =
                (offset as usize..offset.checked_add(size)? as usize).step_by(SYMBOL_SIZE);
            symbols.skip(1).try_for_each(|symbol| add(file, symbol + SYMBOL_VALUE))?;
        }
    }
    Some(())
}
