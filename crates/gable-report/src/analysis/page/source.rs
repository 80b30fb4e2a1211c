//! A kernel's annotated source, in which a line unfolds into its instructions.

use gable_metrics::analysis::Lines;
use maud::{Markup, html};

use crate::Document;
use crate::analysis::lines::{
    add_instructions, costliest, files, introduction, listing, why_no_text,
};
use crate::html::{blocks, prose, spans};
use crate::names::printable;

/// Lines with this share, in percent, are shown with those around them.
const NOTABLE: f64 = 0.1;
/// An unrolled line may have thousands.
const INSTRUCTIONS: usize = 40;

pub(crate) fn source(lines: &Lines) -> Markup {
    html! {
        p { (prose(&introduction(lines))) }
        @if !lines.lines.is_empty() { p .faint { "Click a line for its instructions." } }
        @for (path, rows) in files(lines, NOTABLE) {
            h3 { (printable(path)) }
            @if let Some(why) = why_no_text(lines, path) { p .warning { (printable(&why)) } }
            @let (titles, texts) = listing(lines, &rows);
            div .listing.scroll {
                div .row { (spans(&titles)) }
                @for (row, text) in rows.iter().zip(&texts) {
                    @if row.follows_gap { hr; }
                    @match row.line.and_then(|(place, _)| instructions(lines, Some(place))) {
                        Some(table) => details { summary .row { (spans(text)) } (table) },
                        None => div .row { (spans(text)) },
                    }
                }
            }
        }
        @if let Some(table) = instructions(lines, None) {
            h3 { "Instructions that have no line" }
            (table)
        }
    }
}

/// Those of the line at a place among the kernel's.
fn instructions(lines: &Lines, line: Option<usize>) -> Option<Markup> {
    let (mut listed, all) = costliest(lines, |it| it.line == line, INSTRUCTIONS);
    listed.sort_by_key(|it| (it.function, it.offset));
    let mut document = Document::default();
    add_instructions(&mut document, lines, &listed, line.is_some());
    let markup = html! {
        (blocks(&document))
        @if all > listed.len() { p .faint { "These are the " (listed.len()) " costliest of " (all) "." } }
    };
    (all > 0).then_some(markup)
}
