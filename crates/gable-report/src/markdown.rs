//! Lays a document out as GitHub's Markdown, for pull requests and job summaries.

use std::fmt::Write;

use crate::names::{printable, shortened};
use crate::{Block, Cell, ColumnKind, Document, Span, Style, Table};

/// A browser scrolls a table with longer names out of view.
const NAME_WIDTH: usize = 80;

/// The document as Markdown, in which no text can become markup.
pub fn render(document: &Document) -> String {
    let block = |block: &Block| match block {
        Block::Heading { level, text } => {
            format!("{} {}\n", "#".repeat(usize::from(*level) + 1), escaped(text))
        }
        Block::Paragraph(spans) => paragraph(spans),
        Block::Fields(rows) => rows.iter().fold(String::new(), |mut list, (label, text)| {
            // Writing to a string cannot fail.
            let _ = writeln!(list, "- {} {}", strong(&escaped(&label.text)), escaped(text));
            list
        }),
        // Indented code has no fence that its text could close.
        Block::Drawing(lines) => lines.iter().fold(String::new(), |drawing, line| {
            let text: String = line.iter().map(|span| printable(&span.text)).collect();
            drawing + "    " + text.trim_end() + "\n"
        }),
        Block::Table(rows) => table(rows),
    };
    document.blocks.iter().map(block).collect::<Vec<_>>().join("\n")
}

pub(crate) fn escaped(text: &str) -> String {
    let mut out = String::new();
    for c in printable(text).chars() {
        match c {
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '&' => out.push_str("&amp;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '@' => {
                out.extend(['\\', c])
            }
            _ => out.push(c),
        }
    }
    // Bare addresses would become links.
    out.replace("://", "\\://").replace("www.", "www\\.")
}

/// Emphasis must not begin or end with a space.
fn strong(text: &str) -> String {
    match text.trim() {
        "" => text.to_owned(),
        words => text.replacen(words, &format!("**{words}**"), 1),
    }
}

fn styled(style: Style, text: String) -> String {
    if matches!(style, Style::Strong | Style::Accent | Style::Bad) { strong(&text) } else { text }
}

fn paragraph(spans: &[Span]) -> String {
    let text: String = spans.iter().map(|span| styled(span.style, escaped(&span.text))).collect();
    let mut text = text.trim().to_owned();
    // At the start of a line, these would begin a list.
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let markers: &[&str] = if digits == 0 { &["-", "+"] } else { &[". ", ") "] };
    if markers.iter().any(|marker| text[digits..].starts_with(marker)) {
        text.insert(digits, '\\');
    }
    text + "\n"
}

fn table(table: &Table) -> String {
    let column = |(index, column): (usize, &crate::Column)| -> Vec<String> {
        let cells = || table.rows.iter().map(|row| row.get(index));
        let texts: Vec<_> = cells().map(|cell| cell.map_or("", |cell| &cell.text)).collect();
        let texts = match column.kind {
            ColumnKind::Name => shortened(&texts, NAME_WIDTH),
            _ => texts.into_iter().map(str::to_owned).collect(),
        };
        let style = |cell: Option<&Cell>| cell.map_or(Style::Plain, |cell| cell.style);
        let body = cells().zip(texts).map(|(cell, text)| styled(style(cell), escaped(&text)));
        let rule = if column.kind == ColumnKind::Number { "--:" } else { "---" };
        [escaped(&column.title), rule.to_owned()].into_iter().chain(body).collect()
    };
    let columns: Vec<_> = table.columns.iter().enumerate().map(column).collect();
    let mut out = String::new();
    for line in 0..table.rows.len() + 2 {
        let cells: Vec<_> = columns.iter().map(|column| column[line].as_str()).collect();
        let _ = writeln!(out, "| {} |", cells.join(" | "));
    }
    let mut notes: Vec<_> =
        table.rows.iter().flatten().filter_map(|cell| cell.note.as_deref()).collect();
    notes.sort_unstable();
    notes.dedup();
    for note in notes {
        out += &format!("\n{}", paragraph(&[Style::Faint.span(note)]));
    }
    out
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;

    proptest! {
        #![proptest_config(gable_testkit::seeded(500))]

        #[test]
        fn names_stay_text(name in r"[-+<>&\\`*_\[\]()|~#$@!:/;=.a1][ -~]{0,20}[!-~]") {
            let mut document = Document::default();
            document.heading(1, &name);
            document.paragraph(Style::Plain, &name);
            document.table([ColumnKind::Text.titled("Kernel")], [vec![Cell::text(&name)]]);
            let markdown = render(&document);
            let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH;
            let mut texts = Vec::new();
            for event in Parser::new_ext(&markdown, options) {
                match event {
                    Event::Start(Tag::Heading { .. } | Tag::Paragraph | Tag::TableCell) => texts.push(String::new()),
                    Event::Text(text) => texts.last_mut().unwrap().push_str(&text),
                    Event::Start(Tag::Table(_) | Tag::TableHead | Tag::TableRow) | Event::End(_) => {}
                    other => prop_assert!(false, "{other:?} in {markdown}"),
                }
            }
            prop_assert_eq!(texts, [&name, &name, "Kernel", &name]);
        }
    }
}
