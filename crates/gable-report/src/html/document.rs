//! A [`Document`] as markup.

use maud::{Markup, html};

use crate::document::Tree;
use crate::names::{printable, shortened};
use crate::{Block, Cell, ColumnKind, Document, Link, Span, Style, Table};

/// Names are shortened to this many columns; the whole name is the cell's tooltip.
const NAME_WIDTH: usize = 72;
/// A shorter table is taken in at a glance, and gets no search box.
const SEARCHED_ROWS: usize = 12;

/// The document's blocks, from the top.
pub fn blocks(document: &Document) -> Markup {
    html! {
        @for block in &document.blocks {
            @match block {
                Block::Heading { level: 1, text } => h2 { (printable(text)) },
                Block::Heading { text, .. } => h3 { (printable(text)) },
                Block::Paragraph(line) => p {
                    @for one in line { span class=[class(one.style)] { (prose(&one.text)) } }
                },
                Block::Fields(fields) => dl {
                    @for (label, text) in fields {
                        dt class=[class(label.style)] { (printable(&label.text)) }
                        dd { (prose(text)) }
                    }
                },
                Block::Drawing(lines) => pre { @for line in lines { (spans(line)) "\n" } },
                Block::Table(rows) => (table(rows)),
            }
        }
    }
}

/// One of gable's sentences, in which a command or a flag stands between backticks.
pub fn prose(text: &str) -> Markup {
    let text = printable(text);
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @if is_paired {
            @for (place, piece) in text.split('`').enumerate() {
                @if place % 2 == 1 { code { (piece) } } @else { (piece) }
            }
        } @else { (text) }
    }
}

/// Such a sentence for a tooltip, which can have no markup.
pub(crate) fn tooltip(text: &str) -> String {
    printable(text).replace('`', "")
}

/// A table whose rows fold.
pub(crate) fn tree(Tree { table, nodes }: &Tree) -> Markup {
    let names = short_names(table);
    html! {
        div .tree.scroll { table {
            thead { tr {
                @for column in &table.columns {
                    th scope="col" .number[column.kind == ColumnKind::Number] { (printable(&column.title)) }
                }
            } }
            tbody { @for (index, (row, node)) in table.rows.iter().zip(nodes).enumerate() {
                @let has_children = nodes.get(index + 1).is_some_and(|next| next.depth > node.depth);
                @let fold = html! { @if has_children {
                    button type="button" aria-label="Show what is inside" aria-expanded=(node.is_open) {}
                } };
                tr data-depth=(node.depth) style={ "--indent:" (node.indent) } {
                    @for (place, ((one, column), names)) in row.iter().zip(&table.columns).zip(&names).enumerate() {
                        (cell(one, column.kind, names.get(index), Some(&fold).filter(|_| place == 0)))
                    }
                }
            } }
        } }
    }
}

/// A table that sorts by any column and, unless it is short, has a search box. Each row has its
/// index as `data-row`.
pub fn table(table: &Table) -> Markup {
    let names = short_names(table);
    html! {
        div .table {
            @if table.rows.len() > SEARCHED_ROWS {
                div .search {
                    input type="search" placeholder="Search" aria-label="Search this table";
                    output .faint {}
                }
            }
            div .scroll tabindex="0" { table {
                thead { tr { @for column in &table.columns {
                    th scope="col" .number[column.kind == ColumnKind::Number] {
                        button type="button" { (printable(&column.title)) }
                    }
                } } }
                tbody { @for (index, row) in table.rows.iter().enumerate() {
                    tr data-row=(index) {
                        @for ((one, column), names) in row.iter().zip(&table.columns).zip(&names) {
                            (cell(one, column.kind, names.get(index), None))
                        }
                    }
                } }
            } }
        }
    }
}

/// For each column, its shortened names; none if it holds something else.
fn short_names(table: &Table) -> Vec<Vec<String>> {
    let of_column = |index: usize| {
        let texts = table.rows.iter().map(|row| row.get(index).map_or("", |cell| &cell.text));
        shortened(&texts.collect::<Vec<_>>(), NAME_WIDTH)
    };
    let columns = table.columns.iter().enumerate();
    columns
        .map(|(index, column)| match column.kind {
            ColumnKind::Name => of_column(index),
            _ => Vec::new(),
        })
        .collect()
}

fn cell(
    cell: &Cell,
    kind: ColumnKind,
    short_name: Option<&String>,
    before: Option<&Markup>,
) -> Markup {
    let kind = match kind {
        ColumnKind::Text => None,
        ColumnKind::Number => Some("number"),
        ColumnKind::Name => Some("name"),
    };
    let noted = cell.note.as_ref().map(|_| "noted");
    let classes = [kind, class(cell.style), noted].into_iter().flatten().collect::<Vec<_>>();
    let tooltip = match short_name {
        Some(_) => Some(printable(&gable_model::demangled(&cell.text)).into_owned()),
        None => cell.note.as_deref().map(tooltip),
    };
    let text = printable(short_name.unwrap_or(&cell.text));
    html! {
        td class=[(!classes.is_empty()).then(|| classes.join(" "))]
            data-number=[cell.number.filter(|number| number.is_finite())]
            title=[tooltip.filter(|tooltip| *tooltip != text)] {
            @if let Some(before) = before { (before) }
            @match &cell.link {
                Some(Link::Address(address)) => a href=(address) { (text) },
                _ => (text),
            }
        }
    }
}

pub(crate) fn spans(spans: &[Span]) -> Markup {
    html! { @for one in spans { span class=[class(one.style)] { (printable(&one.text)) } } }
}

fn class(style: Style) -> Option<&'static str> {
    Some(match style {
        Style::Plain => return None,
        Style::Strong => "strong",
        Style::Faint => "faint",
        Style::Accent => "accent",
        Style::Good => "good",
        Style::Warning => "warning",
        Style::Bad => "bad",
    })
}
