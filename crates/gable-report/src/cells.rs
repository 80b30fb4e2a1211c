//! Cells and headings that the tables of traces and of jobs share.

use crate::ColumnKind::Number;
use crate::numbers::{duration, percent};
use crate::{Cell, Column, Style};

pub(crate) fn time(ns: f64) -> Cell {
    Cell::number(ns, duration(ns))
}

pub(crate) fn count(count: u64) -> Cell {
    Cell::number(count as f64, count.to_string())
}

pub(crate) fn share(part_ns: u64, whole_ns: u64) -> Cell {
    if whole_ns == 0 {
        return unknown("the whole took no time");
    }
    let share = 100.0 * part_ns as f64 / whole_ns as f64;
    Cell::number(share, percent(share))
}

pub(crate) fn unknown(reason: &str) -> Cell {
    let note = Some(format!("{}: {reason}", Cell::UNKNOWN));
    Cell { note, ..Cell::text(Cell::UNKNOWN).styled(Style::Faint) }
}

pub(crate) fn numbers<const N: usize>(titles: [&str; N]) -> [Column; N] {
    titles.map(|title| Number.titled(title))
}

/// The heading of a table that shows at most `top` of `all` rows.
pub(crate) fn cut_title(title: &str, top: usize, all: usize) -> String {
    if all > top { format!("{title} (top {top} of {all})") } else { title.to_owned() }
}
