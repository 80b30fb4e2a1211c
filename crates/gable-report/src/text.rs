//! Lays a document out for a terminal. Styles become ANSI codes, which the caller may strip.

use std::fmt::Write;

use anstyle::AnsiColor;
use unicode_width::UnicodeWidthStr;

use crate::names::{printable, shortened};
use crate::{Block, Cell, ColumnKind, Document, Span, Style, Table};

const GAP: &str = "  ";
/// Below these widths a column says nothing, so the table overflows instead.
const NARROWEST_NAME: usize = 16;
const NARROWEST_TEXT: usize = 10;
/// Keeps the sum of the widths finite when the text has no margin.
const WIDEST_NAME: usize = 1 << 24;
/// How many rows a note names.
const NAMED_ROWS: usize = 4;

/// The document as lines of at most `width` columns, wherever its numbers allow.
pub fn render(document: &Document, width: usize) -> String {
    let mut out = String::new();
    let mut previous: Option<&Block> = None;
    for block in &document.blocks {
        let follows_its_title = matches!(
            (previous, block),
            (Some(Block::Heading { .. }), _) | (Some(Block::Paragraph(_)), Block::Fields(_))
        );
        if previous.is_some() && !follows_its_title {
            out.push('\n');
        }
        match block {
            Block::Heading { level, text } => paragraph(
                &mut out,
                &[if *level == 1 { Style::Accent } else { Style::Strong }.span(text)],
                width,
            ),
            Block::Paragraph(spans) => paragraph(&mut out, spans, width),
            Block::Fields(rows) => fields(&mut out, rows, width),
            Block::Drawing(lines) => {
                for line in lines {
                    line.iter()
                        .for_each(|span| styled(&mut out, span.style, &printable(&span.text)));
                    end_line(&mut out);
                }
            }
            Block::Table(rows) => table(&mut out, rows, width),
        }
        previous = Some(block);
    }
    out
}

fn styled(out: &mut String, style: Style, text: &str) {
    let plain = anstyle::Style::new();
    let code = match style {
        _ if text.is_empty() => plain,
        Style::Plain => plain,
        Style::Strong => plain.bold(),
        Style::Faint => plain.dimmed(),
        Style::Accent => AnsiColor::Cyan.on_default().bold(),
        Style::Good => AnsiColor::Green.on_default(),
        Style::Warning => AnsiColor::Yellow.on_default(),
        Style::Bad => AnsiColor::Red.on_default().bold(),
    };
    // Writing to a string cannot fail.
    let _ = write!(out, "{code}{text}{code:#}");
}

fn end_line(out: &mut String) {
    out.truncate(out.trim_end_matches(' ').len());
    out.push('\n');
}

fn wrapped(text: &str, width: usize) -> Vec<String> {
    let text = printable(text);
    if text.width() <= width {
        return vec![text.into_owned()];
    }
    let options =
        textwrap::Options::new(width.max(1)).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&text, options).into_iter().map(String::from).collect()
}

fn paragraph(out: &mut String, spans: &[Span], width: usize) {
    let mut text = String::new();
    spans.iter().for_each(|span| styled(&mut text, span.style, &printable(&span.text)));
    let options =
        textwrap::Options::new(width.max(1)).word_splitter(textwrap::WordSplitter::NoHyphenation);
    out.push_str(&textwrap::fill(&text, options));
    end_line(out);
}

fn fields(out: &mut String, rows: &[(Span, String)], width: usize) {
    let labels: Vec<_> = rows.iter().map(|(label, _)| printable(&label.text)).collect();
    let label_width = labels.iter().map(|label| label.width()).max().unwrap_or(0);
    let text_width = width.saturating_sub(label_width + 2 * GAP.len()).max(NARROWEST_TEXT);
    for ((span, text), label) in rows.iter().zip(&labels) {
        for (index, line) in wrapped(text, text_width).iter().enumerate() {
            out.push_str(GAP);
            aligned(
                out,
                span.style,
                if index == 0 { label } else { "" },
                label_width,
                ColumnKind::Text,
            );
            out.push_str(line);
            end_line(out);
        }
    }
}

fn aligned(out: &mut String, style: Style, text: &str, width: usize, kind: ColumnKind) {
    let padding = " ".repeat(width.saturating_sub(text.width()));
    let (before, after) =
        if kind == ColumnKind::Number { (&padding[..], "") } else { ("", &padding[..]) };
    out.push_str(before);
    styled(out, style, text);
    out.push_str(after);
    out.push_str(GAP);
}

fn table(out: &mut String, table: &Table, width: usize) {
    let mut widths = column_widths(table, width);
    let mut texts: Vec<Vec<String>> = Vec::new();
    for (index, column) in table.columns.iter().enumerate() {
        let cells: Vec<_> =
            table.rows.iter().map(|row| row.get(index).map_or("", |cell| &cell.text)).collect();
        if column.kind == ColumnKind::Name {
            let names = shortened(&cells, widths[index]);
            widths[index] = names
                .iter()
                .chain([&column.title])
                .map(|name| name.width())
                .max()
                .unwrap_or(0)
                .min(widths[index]);
            texts.push(names);
        } else {
            texts.push(cells.into_iter().map(str::to_owned).collect());
        }
    }

    let mut row = |cells: &mut dyn Iterator<Item = (&str, Style)>| {
        let cells: Vec<_> = cells
            .zip(&widths)
            .map(|((text, style), width)| (wrapped(text, *width), style))
            .collect();
        for line in 0..cells.iter().map(|(lines, _)| lines.len()).max().unwrap_or(0) {
            for (((lines, style), width), column) in cells.iter().zip(&widths).zip(&table.columns) {
                aligned(
                    out,
                    *style,
                    lines.get(line).map_or("", String::as_str),
                    *width,
                    column.kind,
                );
            }
            end_line(out);
        }
    };
    row(&mut table.columns.iter().map(|column| (column.title.as_str(), Style::Faint)));
    for (index, cells) in table.rows.iter().enumerate() {
        row(&mut texts
            .iter()
            .zip(cells)
            .map(|(column, cell)| (column[index].as_str(), cell.style)));
    }
    notes(out, table, width);
}

/// Takes columns from the widest column that can spare them, until the table fits.
fn column_widths(table: &Table, width: usize) -> Vec<usize> {
    let mut widths = Vec::new();
    let mut floors = Vec::new();
    for (index, column) in table.columns.iter().enumerate() {
        let cells = table.rows.iter().filter_map(|row| row.get(index));
        let widest = cells.map(|cell| printable(&cell.text).width()).max().unwrap_or(0);
        let longest_word = column.title.split(' ').map(UnicodeWidthStr::width).max().unwrap_or(0);
        widths.push(match column.kind {
            // Demangling can make a name longer.
            ColumnKind::Name => width.min(WIDEST_NAME),
            _ => widest.max(column.title.width()).min(width),
        });
        floors.push(longest_word.max(match column.kind {
            ColumnKind::Number => widest,
            ColumnKind::Text => NARROWEST_TEXT,
            ColumnKind::Name => NARROWEST_NAME,
        }));
    }
    let total = widths.iter().sum::<usize>() + GAP.len() * widths.len().saturating_sub(1);
    for _ in width..total {
        let Some(widest) = (0..widths.len())
            .filter(|index| widths[*index] > floors[*index])
            .max_by_key(|index| widths[*index])
        else {
            break;
        };
        widths[widest] -= 1;
    }
    widths
}

/// Under a table, each reason for an unknown or doubted value once, with the rows that it is for.
fn notes(out: &mut String, table: &Table, width: usize) {
    let mut notes: Vec<(&str, Vec<&Cell>)> = Vec::new();
    for row in &table.rows {
        for note in row.iter().filter_map(|cell| cell.note.as_deref()) {
            match notes.iter_mut().find(|(other, _)| *other == note) {
                Some((_, rows)) if rows.last().is_some_and(|last| std::ptr::eq(*last, &row[0])) => {
                }
                Some((_, rows)) => rows.push(&row[0]),
                None => notes.push((note, vec![&row[0]])),
            }
        }
    }
    for (note, rows) in notes {
        let named: Vec<_> = rows.iter().take(NAMED_ROWS).map(|cell| cell.text.as_str()).collect();
        let named = if table.columns[0].kind == ColumnKind::Name {
            shortened(&named, NARROWEST_NAME).join(", ")
        } else {
            named.join(", ")
        };
        let more = rows.len().saturating_sub(NAMED_ROWS);
        let place = match more {
            _ if rows.len() == table.rows.len() => String::new(),
            0 => format!(" ({named})"),
            _ => format!(" ({named} and {more} more)"),
        };
        paragraph(out, &[Style::Faint.span(format!("{GAP}{note}{place}"))], width);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_without_a_margin_has_whole_names() {
        let mut document = Document::default();
        let name = "k".repeat(300);
        let columns = [ColumnKind::Name.titled("Name"), ColumnKind::Number.titled("Calls")];
        document.table(columns, [vec![Cell::text(&name), Cell::text(7)]]);
        assert!(render(&document, usize::MAX).ends_with(&format!("{name}      7\n")));
    }
}
