//! The part of a row that says which dispatch it is about.

use std::path::Path;
use std::sync::Arc;

use gable_model::spreadsheet::unguarded;

use super::columns::{END, GPU, ID, KERNEL, SIZES, START};
use super::findings::{Topic, unreadable};
use super::index::Index;
use super::sighted::{DispatchRow, Time};
use crate::delimited::{Header, Row, integer, number, text, unquote};

/// The columns read from each row: the launch's, then two of the caller's choice.
const SLOTS: usize = 14;

/// Reads the launches of one file.
pub(super) struct LaunchReader<'a> {
    path: &'a Arc<Path>,
    index: &'a Index,
    header: &'a Header,
    positions: [Option<usize>; SLOTS],
    /// Positions with their slots, ascending.
    order: Vec<(usize, usize)>,
}

impl<'a> LaunchReader<'a> {
    pub fn new(
        path: &'a Arc<Path>,
        header: &'a Header,
        extra: [&[&str]; 2],
        index: &'a Index,
    ) -> Self {
        let mut names = [KERNEL, ID, GPU, START, END].into_iter().chain(SIZES).chain(extra);
        let positions = [(); SLOTS].map(|()| header.find(names.next()?));
        let slots = positions.iter().enumerate();
        let mut order: Vec<_> = slots.filter_map(|(slot, at)| Some(((*at)?, slot))).collect();
        order.sort_unstable();
        Self { path, index, header, positions, order }
    }

    /// The row's launch and its two extra fields. Notes why if there is none.
    pub fn read<'r>(&self, row: &Row<'r>) -> Option<(DispatchRow, [&'r [u8]; 2])> {
        let mut fields: [&[u8]; SLOTS] = [&[]; SLOTS];
        let mut slots = self.order.iter();
        let selected = row.select(self.header, self.order.iter().map(|&(at, _)| at), |field| {
            if let Some(&(_, slot)) = slots.next() {
                fields[slot] = field;
            }
        });
        let parsed = selected.map_err(|damage| damage.to_string());
        match parsed.and_then(|()| self.parse(&fields, row.line)) {
            Ok(launch) => Some((launch?, [fields[SLOTS - 2], fields[SLOTS - 1]])),
            Err(why) => {
                let what = || format!("{why}; the row is left out");
                self.index.findings.note(Topic::Row, self.path, row.line, what);
                None
            }
        }
    }

    fn parse(&self, fields: &[&[u8]; SLOTS], line: u64) -> Result<Option<DispatchRow>, String> {
        let [kernel, id, gpu, start, end, ..] = *fields;
        let kernel = text(kernel);
        let kernel = unguarded(&kernel).trim();
        if kernel.is_empty() {
            // Omniperf 1.x leaves rows of bare times where a filter took the dispatch.
            let is_filtered = unquote(id).is_empty() && !unquote(start).is_empty();
            return if is_filtered { Ok(None) } else { Err("names no kernel".into()) };
        }
        let whole = |slot: usize, field: &[u8]| match self.positions[slot] {
            Some(position) if slot == 1 || !unquote(field).is_empty() => {
                let column = &self.header.names[position];
                let complain =
                    || format!("gives {column} as {}", unreadable(field, "a whole number"));
                integer(field).map(Some).ok_or_else(complain)
            }
            _ => Ok(None),
        };
        let id = whole(1, id)?;
        // rocprofv3 writes `Agent 2` or `GPU 0`.
        let gpu = whole(2, unquote(gpu).rsplit(|&byte| byte == b' ').next().unwrap_or(gpu))?;
        let mut sizes = [None; SIZES.len()];
        for (size, slot) in sizes.iter_mut().zip(5..) {
            *size = whole(slot, fields[slot])?;
        }
        let time = time(start, end, self.header.delimiter).unwrap_or_else(|why| {
            let what = || format!("{why}; that time is not used");
            self.index.findings.note(Topic::Time, self.path, line, what);
            None
        });
        let shape = self.index.shape(kernel, gpu.unwrap_or(0), sizes);
        Ok(Some(DispatchRow { id: id.unwrap_or(line), shape, time }))
    }
}

/// The time between two timestamps, or nothing if they were lost.
fn time(start: &[u8], end: &[u8], delimiter: u8) -> Result<Option<Time>, String> {
    if let (Some(start), Some(end)) = (integer(start), integer(end)) {
        return Time::between(start, end);
    }
    if [start, end].into_iter().any(is_lost) {
        return Ok(None);
    }
    let parse = |field| {
        let complain = || format!("gives a timestamp as {}", unreadable(field, "a time"));
        number(field, delimiter).filter(|&value| value >= 0.0).ok_or_else(complain)
    };
    let start = parse(start)?;
    let end = parse(end)?;
    Time::checked(start, end - start)
}

/// Whether a timestamp is absent, or was rounded by a spreadsheet to something like `8.1097E+14`.
fn is_lost(field: &[u8]) -> bool {
    const FEWEST_DIGITS: usize = 13;
    let field = unquote(field);
    let exponent = field.windows(2).position(|pair| pair.eq_ignore_ascii_case(b"e+"));
    field.is_empty() || exponent.is_some_and(|mantissa| mantissa <= FEWEST_DIGITS)
}
