//! Keeps the two variables that name Kokkos's tool fit for the Kokkos in this process.
//!
//! They cannot simply both be set. Old Kokkos reads only the old one, while new Kokkos prints a
//! warning if that is set and aborts if the two differ.

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gable_wire::records::regions::{KOKKOS_VARIABLES, LIBRARY_NAMES};

use super::loader;

/// Call it before `main`. With `load`, the launcher has offered the runtime under the new name.
pub(super) fn mend(load: bool) {
    let [new, old] = KOKKOS_VARIABLES;
    let Some(own) = loader::own_object().map(|object| object.path) else { return };
    let is_own = |value: &OsStr| value.as_bytes() == own.as_bytes();
    for variable in KOKKOS_VARIABLES {
        // A second copy of the runtime would know nothing of the first one's pauses and threads.
        let names_copy = |value: &OsStr| {
            !is_own(value) && LIBRARY_NAMES.iter().any(|name| Path::new(value).ends_with(name))
        };
        if std::env::var_os(variable).is_some_and(|value| names_copy(&value)) {
            set(variable, &own);
        }
    }
    if !std::env::var_os(new).is_some_and(|value| is_own(&value)) {
        return;
    }
    match std::env::var_os(old) {
        Some(tool) if load && !is_own(&tool) => {
            set(new, &CString::new(tool.as_bytes()).unwrap_or_default());
        }
        None if has_old_kokkos() => set(old, &own),
        _ => {}
    }
}

fn has_old_kokkos() -> bool {
    let [new, old] = KOKKOS_VARIABLES;
    loader::objects().iter().any(|object| {
        let path = object.path.to_string_lossy();
        (path.is_empty() || path.contains("kokkos"))
            && object.mentions(old)
            && !object.mentions(new)
    })
}

/// Through the C library: bash has a `setenv` of its own, which is not ready before `main`.
fn set(variable: &str, value: &CStr) {
    type Setenv = unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> c_int;
    if let (Some(setenv), Ok(variable)) = (loader::next(c"setenv"), CString::new(variable)) {
        // SAFETY: that is its type, and before `main` no thread of the program reads variables.
        unsafe {
            std::mem::transmute::<usize, Setenv>(setenv)(variable.as_ptr(), value.as_ptr(), 1)
        };
    }
}
