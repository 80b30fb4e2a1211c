//! The lines of a kernel that changed in cost.

use gable_metrics::compare::{LineChange, Pair};
use gable_model::code::SourceLine;
use serde_json::{Value as Json, json};

use crate::ColumnKind::{Number, Text};
use crate::numbers::duration;
use crate::{Cell, Document, Style};

const LISTED: usize = 6;

/// Adds a table of them, if there are any.
pub(super) fn add(document: &mut Document, pair: &Pair<'_>) {
    let changes = pair.line_changes();
    let has_text = changes.iter().any(|change| change.text.is_some());
    let row = |change: &LineChange<'_>| {
        let [base_ns, new_ns] = change.ns;
        let time = |source: Option<&SourceLine>, ns| match source {
            Some(_) => Cell::number(ns, duration(ns)),
            None => Cell::text("absent").styled(Style::Faint),
        };
        let (sign, style) = if new_ns > base_ns { ("+", Style::Bad) } else { ("-", Style::Good) };
        let difference = format!("{sign}{}", duration((new_ns - base_ns).abs()));
        let mut row = vec![
            Cell::text(change.new.or(change.base).map(SourceLine::to_string).unwrap_or_default()),
            time(change.base, base_ns),
            time(change.new, new_ns),
            Cell::number(new_ns - base_ns, difference).styled(style),
        ];
        row.extend(has_text.then(|| Cell::text(change.text.unwrap_or_default())));
        row
    };
    let mut columns = vec![Text.titled("Line (estimated, a call)")];
    columns.extend(["Base", "New", "Change"].map(|title| Number.titled(title)));
    columns.extend(has_text.then(|| Text.titled("Source")));
    if !changes.is_empty() {
        document.table(columns, changes.iter().take(LISTED).map(row));
    }
}

pub(super) fn json(pair: &Pair<'_>) -> Json {
    let change = |LineChange { base, new, text, ns: [base_ns, new_ns] }| json!({"base_source": base, "source": new, "text": text, "base_ns": base_ns, "new_ns": new_ns});
    pair.line_changes().into_iter().map(change).collect()
}
