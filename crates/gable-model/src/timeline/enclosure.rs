//! The regions around a call, a sample or a kernel of the CPU.
//!
//! A region encloses a stretch of its thread's time if it holds the middle, and is no shorter.
//! Calls and regions may be timed by different clocks, and the middle is safe from small errors in
//! translating one to the other.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::event::{Activity, Event};
use super::nesting::{MAX_REGION_DEPTH, Nesting, Open};
use super::region::Region;
use super::strings::StringId;

/// What a region must cover to enclose something.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    middle_ns: u64,
    duration_ns: u64,
    /// A region of this name that starts with the event is the event itself, and does not count.
    pub own_name: Option<StringId>,
    /// Whether it stands for calls that share their regions, but may be in different operators.
    pub is_merged: bool,
    /// The thread that the work is done for, whose regions lie around those of its own thread.
    pub on_behalf_of: Option<u32>,
}

impl Extent {
    pub fn of(event: &Event) -> Self {
        let middle_ns = event.start_ns.midpoint(event.end_ns);
        Self { duration_ns: event.duration_ns(), ..Self::instant(middle_ns) }
    }

    pub fn instant(middle_ns: u64) -> Self {
        Self { middle_ns, duration_ns: 0, own_name: None, is_merged: false, on_behalf_of: None }
    }
}

struct Question<Token> {
    thread: u32,
    start_ns: u64,
    extent: Extent,
    token: Token,
}

impl<Token> Question<Token> {
    fn is_inside(&self, open: &Open<Region>) -> bool {
        let Extent { middle_ns, duration_ns, own_name, is_merged, .. } = self.extent;
        // Their ends may differ, by rounding or because the kernel has the time of another pass.
        let is_itself = own_name == Some(open.node.name) && open.start_ns == self.start_ns;
        // The operator that stands for a launch from Python covers only the driver's part of the call.
        let fits = match open.node.kind.is_operator() {
            true => !is_merged,
            false => duration_ns <= open.end_ns - open.start_ns,
        };
        middle_ns < open.end_ns && fits && !is_itself
    }
}

impl<Token> Ord for Question<Token> {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.extent.middle_ns.cmp(&other.extent.middle_ns)
    }
}

impl<Token> PartialOrd for Question<Token> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl<Token> PartialEq for Question<Token> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<Token> Eq for Question<Token> {}

/// Takes regions and questions in time order. It answers each question, with its token and the
/// regions outermost first, once no further region can enclose it.
pub(super) struct Enclosure<Token> {
    nesting: Nesting<Region>,
    waiting: BinaryHeap<Reverse<Question<Token>>>,
    regions: Vec<Region>,
}

impl<Token> Default for Enclosure<Token> {
    fn default() -> Self {
        let nesting = Nesting::new(MAX_REGION_DEPTH);
        Self { nesting, waiting: BinaryHeap::new(), regions: Vec::new() }
    }
}

impl<Token> Enclosure<Token> {
    /// Takes an event of any kind.
    pub fn add(&mut self, event: &Event, answer: &mut impl FnMut(Token, &[Region])) {
        if let Activity::Region(region) = event.activity {
            self.answer_before(Some(event.start_ns), answer);
            self.nesting.place(event, |_| region);
        }
    }

    /// Asks about `extent`, which is within `event` and on its thread.
    pub fn ask(
        &mut self,
        event: &Event,
        extent: Extent,
        token: Token,
        answer: &mut impl FnMut(Token, &[Region]),
    ) {
        let &Event { thread, start_ns, .. } = event;
        self.answer_before(Some(start_ns), answer);
        self.waiting.push(Reverse(Question { thread, start_ns, extent, token }));
    }

    pub fn finish(mut self, answer: &mut impl FnMut(Token, &[Region])) {
        self.answer_before(None, answer);
    }

    fn answer_before(&mut self, now_ns: Option<u64>, answer: &mut impl FnMut(Token, &[Region])) {
        let is_due = |Reverse(question): &Reverse<Question<Token>>| {
            now_ns.is_none_or(|now_ns| question.extent.middle_ns < now_ns)
        };
        while self.waiting.peek().is_some_and(is_due)
            && let Some(Reverse(question)) = self.waiting.pop()
        {
            let threads = question.extent.on_behalf_of.into_iter().chain([question.thread]);
            let open = threads.flat_map(|thread| self.nesting.open(thread));
            let around = open.filter(|open| question.is_inside(open));
            self.regions.clear();
            self.regions.extend(around.map(|open| open.node));
            answer(question.token, &self.regions);
        }
    }
}
