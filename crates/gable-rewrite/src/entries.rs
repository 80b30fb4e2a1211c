//! Finding room for the jump from each original to its copy.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::discovery::{CodeFile, within};
use crate::relocate::Relocated;

const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
pub const LONG: u64 = 5;
pub const SHORT: u64 = 2;
/// The widest operand.
const WIDEST_READ: u64 = 64;

/// How a function's entry leads to its copy.
#[derive(Clone, Copy, Debug)]
pub enum Entry {
    Jump {
        /// Where a short jump to the long one goes, if that does not fit at the entry.
        short: Option<u64>,
        long: u64,
    },
    Trap(u64),
    Doors,
}

/// What may lead from an original to its copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entries {
    /// A function with no room for one is left as it is.
    Jumps,
    /// Where no jump fits, the runtime may set a breakpoint and catch its signal.
    JumpsOrTraps,
    /// Each copy's own [doors](crate::doors), which may be made while threads run the original.
    Doors,
}

struct Room<'a> {
    file: &'a CodeFile<'a>,
    /// The starts and ends of bytes that nothing runs.
    free: BTreeMap<u64, u64>,
}

/// The entry of each copy; `None` where there is no room.
pub fn place(file: &CodeFile<'_>, copies: &[Relocated], ways: Entries) -> Vec<Option<Entry>> {
    if ways == Entries::Doors {
        return vec![Some(Entry::Doors); copies.len()];
    }
    let free = file.padding.iter().map(|padding| (padding.start, padding.end)).collect();
    let mut room = Room { file, free };
    let mut entries: Vec<_> = copies.iter().map(|copy| room.long(copy, false)).collect();
    let retry = |entries: &mut [Option<Entry>],
                 way: &mut dyn FnMut(&Relocated) -> Option<Entry>| {
        let waiting = entries.iter_mut().zip(copies).filter(|(entry, _)| entry.is_none());
        waiting.for_each(|(entry, copy)| *entry = way(copy));
    };
    retry(&mut entries, &mut |copy| room.hop(copy));
    // The last resorts spoil originals that nothing can come to any more.
    retry(&mut entries, &mut |copy| room.is_closed(copy).then(|| room.long(copy, true))?);
    for (entry, copy) in entries.iter().zip(copies) {
        let rest = room.start(copy) + LONG..room.end(copy);
        if entry.is_some() && room.is_closed(copy) && !rest.is_empty() {
            room.free.insert(rest.start, rest.end);
        }
    }
    retry(&mut entries, &mut |copy| room.hop(copy));
    if ways == Entries::JumpsOrTraps {
        let trap = |copy: &Relocated| Entry::Trap(room.start(copy));
        retry(&mut entries, &mut |copy| room.fits(copy, 1, false).then(|| trap(copy)));
    }
    entries
}

impl Room<'_> {
    /// An indirect call must land on the `endbr64`, so that stays.
    fn start(&self, copy: &Relocated) -> u64 {
        let is_marked = self.file.image.bytes(copy.address..self.end(copy)).starts_with(&ENDBR64);
        copy.address + if is_marked { ENDBR64.len() as u64 } else { 0 }
    }

    fn end(&self, copy: &Relocated) -> u64 {
        self.file.function_at(copy.address).map_or(0, |function| function.parts[0].addresses.end)
    }

    fn is_closed(&self, copy: &Relocated) -> bool {
        copy.is_closed && !self.is_needed(copy.address..self.end(copy))
    }

    /// Whether other code comes to these bytes, other than to the first, or reads them.
    fn is_needed(&self, Range { start, end }: Range<u64>) -> bool {
        !within(&self.file.referred_to, start + 1..end).is_empty()
            || !within(&self.file.read, start.saturating_sub(WIDEST_READ)..end).is_empty()
    }

    /// Whether a jump of `size` bytes fits at the entry, with any padding after the function.
    fn fits(&self, copy: &Relocated, size: u64, is_closed: bool) -> bool {
        let start = self.start(copy);
        let end = self.end(copy);
        start < end
            && start + size <= self.free.get(&end).copied().unwrap_or(end)
            && !self.is_needed(start..start + size)
            && (is_closed || within(&copy.arrivals, start + 1..start + size).is_empty())
    }

    fn take(&mut self, Range { start, end }: Range<u64>) {
        let Some((&first, &last)) = self.free.range(..end).next_back().filter(|at| *at.1 > start)
        else {
            return;
        };
        self.free.remove(&first);
        self.free.extend([(first, start), (end, last)].into_iter().filter(|(from, to)| from < to));
    }

    fn long(&mut self, copy: &Relocated, is_closed: bool) -> Option<Entry> {
        let long = self.fits(copy, LONG, is_closed).then(|| self.start(copy))?;
        self.take(long..long + LONG);
        Some(Entry::Jump { short: None, long })
    }

    fn hop(&mut self, copy: &Relocated) -> Option<Entry> {
        let short = self.fits(copy, SHORT, false).then(|| self.start(copy))?;
        let from = (short + SHORT).saturating_sub(128);
        let to = short + SHORT + 127;
        let near = self.free.range(..=to).rev().take_while(|(_, end)| **end > from);
        // From the far end of each stretch, whose start a small function may need.
        let mut places = near.filter_map(|(&start, &end)| {
            Some(end.checked_sub(LONG)?.min(to)).filter(|&long| long >= start.max(from))
        });
        let is_apart = |long: u64| long + LONG <= short || short + SHORT <= long;
        let long = places.find(|&long| is_apart(long) && !self.is_needed(long - 1..long + LONG))?;
        self.take(short..short + SHORT);
        self.take(long..long + LONG);
        Some(Entry::Jump { short: Some(short), long })
    }
}
