//! Breakpoints at the entries that have no room for a jump.

use std::ops::Range;

use gable_wire::Field;
use gable_wire::patch::Trap;

use super::trap_list::{Breakpoint, Traps};
use super::{memory, trap_signal};
use crate::loader::Object;
use crate::recorder::notice;

const INT3: u8 = 0xcc;

/// Sets the traps that are listed at `table`. One thread at a time may call it.
pub fn set(object: &Object, table: Range<usize>) -> Option<&'static Traps> {
    // SAFETY: the table is in a segment that is mapped.
    let mut bytes = unsafe { std::slice::from_raw_parts(table.start as *const u8, table.len()) };
    let places = std::iter::from_fn(|| Trap::decode(&mut bytes)).map(|trap| {
        let address = object.bias.wrapping_add(trap.address as usize);
        Breakpoint { address, copy: table.start.wrapping_sub(trap.copy_before as usize) }
    });
    let mut places: Vec<_> = places.collect();
    places.sort_unstable();
    let edits: Vec<_> = places.iter().map(|place| (place.address, vec![INT3])).collect();
    let complain = |cause: &dyn std::fmt::Display| {
        let name = object.path.to_str().ok().filter(|path| !path.is_empty());
        notice(&format!(
            "{} functions of {} need a trap, and are counted only when instrumented code \
                 calls them directly: {cause}",
            edits.len(),
            name.unwrap_or("the program"),
        ));
    };
    if !trap_signal::take() {
        complain(&"a thread may have blocked SIGTRAP before it was loaded");
        return None;
    }
    let traps = Traps::add(places);
    // SAFETY: the launcher chose the places, and the handler now knows them.
    if let Err(error) = unsafe { memory::edit_code(object, &edits) } {
        complain(&error);
    }
    Some(traps)
}
