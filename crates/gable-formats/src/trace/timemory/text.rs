//! A profile as a boxed table.

use std::io::{self, Write};

use super::component::Dimension;
use super::profile::{Row, Table};

const HEADINGS: [&str; 12] = [
    "LABEL", "COUNT", "DEPTH", "METRIC", "UNITS", "SUM", "MEAN", "MIN", "MAX", "VAR", "STDDEV",
    "% SELF",
];
/// The columns that hold words, and so are aligned to the left.
const WORDS: [usize; 3] = [0, 3, 4];
const UNKNOWN: &str = "n/a";

impl Table<'_> {
    /// Writes it as text.
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut widths = HEADINGS.map(str::len);
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(self.cells(row)) {
                *width = cell.chars().count().max(*width);
            }
        }
        let inner = widths.iter().sum::<usize>() + 3 * widths.len() - 1;
        let rule = format!("|{}|", "-".repeat(inner));
        let divider = widths.map(|width| "-".repeat(width + 2)).join("|");
        let centred = |text: &str, width: usize| {
            let spare = width.saturating_sub(text.len());
            format!("{}{text}{}", " ".repeat(spare / 2), " ".repeat(spare - spare / 2))
        };
        writeln!(
            out,
            "{rule}\n|{}|\n{rule}",
            centred(&self.component.title.to_uppercase(), inner)
        )?;
        let headings = HEADINGS.iter().zip(widths).map(|(text, width)| centred(text, width));
        writeln!(out, "| {} |\n|{divider}|", headings.collect::<Vec<_>>().join(" | "))?;
        for (index, row) in self.rows.iter().enumerate() {
            if index > 0 && self.rows[index - 1].thread != row.thread {
                writeln!(out, "|{divider}|")?;
            }
            for (column, (cell, width)) in self.cells(row).iter().zip(widths).enumerate() {
                let gap = " ".repeat(width - cell.chars().count());
                match WORDS.contains(&column) {
                    true => write!(out, "| {cell}{gap} ")?,
                    false => write!(out, "| {gap}{cell} ")?,
                }
            }
            writeln!(out, "|")?;
        }
        writeln!(out, "{rule}")
    }

    fn cells(&self, row: &Row<'_>) -> [String; 12] {
        let values = &row.values;
        let (unit, scale) = self.unit;
        let is_count = self.component.dimension() == Dimension::Count;
        let decimals = self.layout.precision;
        let fraction = |value: f64| format!("{:.decimals$}", value / scale);
        let whole = |value: f64| if is_count { format!("{value:.0}") } else { fraction(value) };
        let [min, max, variance, deviation] = match values.spread {
            Some(of) => {
                let variance = of.variance / scale;
                let deviation = of.variance.sqrt();
                [whole(of.min), whole(of.max), fraction(variance), fraction(deviation)]
            }
            None => [UNKNOWN; 4].map(String::from),
        };
        let own = if values.sum > 0.0 { 100.0 * values.own / values.sum } else { 100.0 };
        [
            self.fitted_label(row),
            values.count.to_string(),
            row.depth.to_string(),
            self.component.name.to_owned(),
            unit.to_owned(),
            whole(values.sum),
            fraction(values.mean),
            min,
            max,
            variance,
            deviation,
            format!("{own:.1}"),
        ]
    }

    /// On one line, harmless to a terminal, and never cut so far that no name is left.
    fn fitted_label(&self, row: &Row<'_>) -> String {
        const SHORTEST_NAME: usize = 24;
        let label = self.label(row);
        let width = self.layout.max_width.max(label.len() - row.name.len() + SHORTEST_NAME);
        let shown = label.chars().map(|c| if c.is_control() { '?' } else { c });
        if label.chars().count() <= width {
            shown.collect()
        } else {
            shown.take(width - 3).chain("...".chars()).collect()
        }
    }
}
