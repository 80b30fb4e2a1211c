//! Matching the ends of calls and loops to their beginnings.
//!
//! An exception or a `longjmp` passes no exit. The stack pointer tells which calls it has ended.

use super::{Event, Kind};

/// A call this far, in words, above every open one is on another stack: a signal's or a fiber's.
const OTHER_STACK: i32 = 256;

/// A call or a loop that has not ended.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Open {
    /// How it began.
    pub event: Event,
    /// The ticks of those inside it that have ended.
    pub inner_ticks: u64,
    /// Not 0 if it is the first on its stack.
    pub is_first: u64,
}

/// The open calls and loops of one thread.
pub trait Stack {
    /// How many there are.
    fn depth(&self) -> usize;
    /// One of them; 0 is the outermost.
    fn get(&self, index: usize) -> &Open;
    /// Adds one.
    fn push(&mut self, open: Open);
    /// Ends the innermost.
    fn pop(&mut self, ticks: u64);

    /// Takes the next event, whose time must not be before the last one's.
    #[inline(always)]
    fn follow(&mut self, event: Event) {
        let above = |open: &Open| event.stack.wrapping_sub(open.event.stack) as i32;
        let find = |is_match: &dyn Fn(&Open) -> bool| {
            let is_own = |open: &Open| open.event.probe() == event.probe() && is_match(open);
            (0..self.depth()).rfind(|&index| is_own(self.get(index)))
        };
        let mut is_first = self.depth() == 0;
        let kept = match event.kind() {
            Some(Kind::Exit) => find(&|open| above(open) == 0),
            Some(Kind::ExitLoop) => find(&|_| true),
            Some(Kind::Resume) => find(&|open| above(open) <= 0).map(|index| index + 1),
            Some(Kind::Thread) => Some(0),
            Some(Kind::Enter) => {
                let mut kept = self.depth();
                while kept > 0 && above(self.get(kept - 1)) >= 0 {
                    kept -= 1;
                    if self.get(kept).is_first != 0 && above(self.get(kept)) > OTHER_STACK {
                        kept = self.depth();
                        is_first = true;
                        break;
                    }
                    is_first |= self.get(kept).is_first != 0;
                }
                Some(kept)
            }
            Some(Kind::EnterLoop) | None => None,
        };
        for _ in kept.unwrap_or(self.depth())..self.depth() {
            self.pop(event.ticks);
        }
        if matches!(event.kind(), Some(Kind::Enter | Kind::EnterLoop)) {
            self.push(Open { event, inner_ticks: 0, is_first: is_first.into() });
        }
    }
}
