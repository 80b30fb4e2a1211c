//! Recording only while a range with one of some names is open, on any thread.

use std::sync::{Mutex, OnceLock, PoisonError};

use gable_wire::records::markers::SELECTED_RANGES;

use crate::pause;
use crate::recorder::{recording, thread_id};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Range {
    /// By its depth.
    Pushed(i32),
    /// By its id.
    Started(u64),
}

/// The selected ranges that are open, each with its thread if it was pushed.
static OPEN: Mutex<Vec<(Range, u32)>> = Mutex::new(Vec::new());

#[inline(always)]
fn names() -> Option<&'static str> {
    static NAMES: OnceLock<Option<&str>> = OnceLock::new();
    *NAMES.get_or_init(|| recording()?.setting(SELECTED_RANGES))
}

#[inline(always)]
pub(super) fn begin(range: Range, name: &[u8]) {
    if names().is_some_and(|names| names.split(',').any(|it| it.trim().as_bytes() == name)) {
        change(range, true);
    }
}

#[inline(always)]
pub(super) fn end(range: Range) {
    if names().is_some() {
        change(range, false);
    }
}

#[cold]
fn change(range: Range, is_open: bool) {
    let entry = (range, if let Range::Pushed(_) = range { thread_id() } else { 0 });
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    let was_inside = !open.is_empty();
    open.retain(|other| *other != entry);
    open.extend(is_open.then_some(entry));
    if was_inside == open.is_empty() {
        pause::set_inside_selection(!was_inside);
    }
}
