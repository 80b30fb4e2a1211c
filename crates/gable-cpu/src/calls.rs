//! The calls of hot functions, from the records of their entries and returns.

use foldhash::{HashMap, HashSet};
use gable_model::timeline::StringId;
use gable_wire::records::counting::MAX_TIMED_CALLS;

use crate::attribution::{Span, SpanKind};

#[derive(Default)]
struct OpenCalls {
    starts: Vec<u64>,
    returned: u32,
}

/// Pairs the entries and returns of timed functions.
#[derive(Default)]
pub struct Calls {
    /// By thread and function.
    open: HashMap<(u32, StringId), OpenCalls>,
    spans: Vec<Span>,
    /// The functions whose calls were not all seen whole: there were too many, or one was left by an
    /// exception or a `longjmp`.
    broken: HashSet<StringId>,
}

impl Calls {
    pub fn add(&mut self, thread: u32, kernel: StringId, ns: u64, is_return: bool) {
        let OpenCalls { starts, returned } = self.open.entry((thread, kernel)).or_default();
        if !is_return {
            return starts.push(ns);
        }
        *returned += 1;
        match starts.pop().filter(|_| *returned < MAX_TIMED_CALLS) {
            Some(start_ns) => self.spans.push(Span {
                kernel,
                kind: SpanKind::Call,
                thread,
                start_ns,
                end_ns: ns.max(start_ns),
            }),
            None => drop(self.broken.insert(kernel)),
        }
    }

    pub fn finish(mut self) -> impl Iterator<Item = Span> {
        self.broken.extend(
            self.open.iter().filter(|(_, open)| !open.starts.is_empty()).map(|(key, _)| key.1),
        );
        self.spans.into_iter().filter(move |span| !self.broken.contains(&span.kernel))
    }
}
