//! What a profile needs to know of the code around a launch: the label of its Kokkos kernel, and
//! whether the chosen range is open. Outside a profile, all this does nothing.

use std::cell::{Cell, RefCell};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use gable_wire::records::ProfileOrder;

use crate::recorder::recording;

/// The sorts of range that nest on a thread, each on its own.
#[derive(Clone, Copy)]
pub(crate) enum Nest {
    Markers,
    KokkosRegions,
}

thread_local! {
    /// For each [`Nest`], how many ranges are open from the outermost chosen one inwards.
    static INSIDE: [Cell<u32>; 2] = const { [Cell::new(0), Cell::new(0)] };
    static LABELS: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// `None` unless this process is being profiled.
pub(crate) fn order() -> Option<&'static ProfileOrder> {
    static ORDER: OnceLock<Option<ProfileOrder>> = OnceLock::new();
    ORDER.get_or_init(|| ProfileOrder::read(recording()?)).as_ref()
}

fn chosen() -> Option<&'static [u8]> {
    Some(order()?.range.as_ref()?.as_bytes())
}

/// The ids of the chosen ranges that belong to no thread.
fn started() -> MutexGuard<'static, Vec<u64>> {
    static STARTED: Mutex<Vec<u64>> = Mutex::new(Vec::new());
    STARTED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether the profile is of one range. It is asked for every range of a trace, so it is quick.
#[inline(always)]
pub(crate) fn has_range() -> bool {
    static HAS_RANGE: OnceLock<bool> = OnceLock::new();
    *HAS_RANGE.get_or_init(|| chosen().is_some())
}

pub(crate) fn push(nest: Nest, name: &[u8]) {
    INSIDE.with(|inside| {
        let inside = &inside[nest as usize];
        if inside.get() > 0 || chosen() == Some(name) {
            inside.set(inside.get().saturating_add(1));
        }
    });
}

pub(crate) fn pop(nest: Nest) {
    INSIDE.with(|inside| inside[nest as usize].update(|depth| depth.saturating_sub(1)));
}

pub(crate) fn start(id: u64, name: &[u8]) {
    if chosen() == Some(name) {
        started().push(id);
    }
}

pub(crate) fn stop(id: u64) {
    if chosen().is_some() {
        started().retain(|&open| open != id);
    }
}

pub(crate) fn is_in_range() -> bool {
    INSIDE.with(|inside| inside.iter().any(|depth| depth.get() > 0))
        || (chosen().is_some() && !started().is_empty())
}

pub(crate) fn begin_kernel(label: &[u8]) {
    if order().is_some() {
        let _ = LABELS.try_with(|labels| labels.borrow_mut().push(label.to_vec()));
    }
}

pub(crate) fn end_kernel() {
    if order().is_some() {
        let _ = LABELS.try_with(|labels| labels.borrow_mut().pop());
    }
}

/// Empty outside a Kokkos kernel.
pub(crate) fn label() -> Vec<u8> {
    LABELS.try_with(|labels| labels.borrow().last().cloned()).ok().flatten().unwrap_or_default()
}
