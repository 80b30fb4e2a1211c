//! Telling unwinders about add-ons.
//!
//! They find unwind tables by asking the loader, in one of two ways. Registering the tables with
//! libgcc would miss the unwinders that are linked into programs and libraries.

use std::ffi::{c_int, c_void};

use super::add_on::AddOn;
use crate::loader::{Description, Function};

/// The start of `struct dl_find_object`.
#[repr(C)]
struct Found {
    _flags: u64,
    start: usize,
    end: usize,
    _link_map: usize,
    unwind_index: usize,
}

type Visitor = unsafe extern "C-unwind" fn(&Description, usize, *mut c_void) -> c_int;

static ITERATE: Function = Function::named("dl_iterate_phdr\0");
static FIND_OBJECT: Function = Function::named("_dl_find_object\0");

/// Looks the real functions up, which a signal handler could not do safely.
pub fn prepare() {
    FIND_OBJECT.next_address();
    ITERATE.next_address();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _dl_find_object(address: usize, found: *mut Found) -> c_int {
    type Real = unsafe extern "C" fn(usize, *mut Found) -> c_int;
    let Some(real) = FIND_OBJECT.next_address() else { return -1 };
    let add_on = AddOn::all().find(|add_on| add_on.addresses.contains(&address));
    // SAFETY: that is the function's type, and the caller gives room for the answer.
    unsafe {
        let result = std::mem::transmute::<usize, Real>(real)(
            add_on.map_or(address, |at| at.original),
            found,
        );
        if let Some(add_on) = add_on.filter(|_| result == 0) {
            (*found).start = add_on.addresses.start;
            (*found).end = add_on.addresses.end;
            (*found).unwind_index = add_on.unwind_index();
        }
        result
    }
}

/// Each add-on follows its original, under the same name.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn dl_iterate_phdr(visit: Visitor, data: *mut c_void) -> c_int {
    unsafe extern "C-unwind" fn both(
        object: &Description,
        size: usize,
        call: *mut c_void,
    ) -> c_int {
        // SAFETY: it points at the pair below, and the visitor expects such descriptions.
        unsafe {
            let (visit, data) = *call.cast::<(Visitor, *mut c_void)>();
            let mut result = visit(object, size, data);
            let mut add_ons = AddOn::of(object.bias);
            while result == 0
                && let Some(add_on) = add_ons.next()
            {
                let segments = add_on.segments.as_ptr();
                let segment_count = add_on.segments.len() as u16;
                let description = Description { segments, segment_count, tls: [0; 2], ..*object };
                result = visit(&description, size_of::<Description>(), data);
            }
            result
        }
    }
    type Real = unsafe extern "C-unwind" fn(Visitor, *mut c_void) -> c_int;
    let Some(real) = ITERATE.next_address() else { return 0 };
    // SAFETY: that is the function's type.
    unsafe {
        std::mem::transmute::<usize, Real>(real)(
            both,
            (&mut (visit, data) as *mut (Visitor, _)).cast(),
        )
    }
}
