//! Records Python's collections of garbage, as ranges.

use std::cell::Cell;

use gable_wire::records::operators::GARBAGE_COLLECTION;
use gable_wire::{Ticks, now_ns};

use super::operators::{Open, TORCH, end, torch, with_thread};
use super::python::{Object, Python};
use crate::host::guard;
use crate::pause::is_collecting;
use crate::recorder::recording;

/// The young objects are collected many times a step, and in less time than this.
const NOTABLE_NS: u64 = 200_000;
/// No object has this address.
const ID: u32 = 2;

thread_local! {
    static START: Cell<Option<(Ticks, u64)>> = const { Cell::new(None) };
}

pub fn watch(python: &Python) {
    python.add_to_collector(on_collection);
}

extern "C" fn on_collection(_: Object, arguments: Object) -> Object {
    let Some(callers) = TORCH.get().and_then(|torch| torch.callers.as_ref()) else { return 0 };
    let (is_start, none) = callers.python.answer_collector(arguments);
    let now = || Some((recording()?.ticks(), now_ns())).filter(|_| is_start && is_collecting());
    guard((), || {
        if let Some((time, start_ns)) = START.replace(now())
            && now_ns() - start_ns >= NOTABLE_NS
            && torch().is_some()
        {
            let caller = callers.current(false, None);
            let open = Open { id: ID, is_range: true, caller, ..Open::default() };
            with_thread(|thread| thread.begin(GARBAGE_COLLECTION.as_bytes(), open, Some(time)));
            end(ID);
        }
    });
    none
}
