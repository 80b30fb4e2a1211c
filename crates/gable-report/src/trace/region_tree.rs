//! The regions of a trace by call path.

use gable_metrics::timeline::RegionPath;
use serde_json::{Value, json};

use super::summary::cut_title;
use crate::names::shortened;
use crate::numbers::duration;
use crate::{Block, Document, Style};

/// The tree has at most this many rows for each row of a table.
const TREE_ROWS_PER_ROW: usize = 3;
/// The columns that a name and its indent share.
const TREE_WIDTH: usize = 66;
const NARROWEST_NAME: usize = 32;

/// Adds the longest paths, if any region is inside another, and tells whether some were left out.
pub(super) fn add_section(document: &mut Document, paths: &[RegionPath], top: usize) -> bool {
    if paths.iter().all(|path| path.depth == 0 && path.self_ns == path.total_ns) {
        return false;
    }
    // A path ranks by the shortest of itself and its ancestors, so none is shown without them.
    let mut open: Vec<u64> = Vec::new();
    let mut ranked = Vec::new();
    for (index, path) in paths.iter().enumerate() {
        open.truncate(path.depth);
        open.push(path.total_ns.min(open.last().copied().unwrap_or(u64::MAX)));
        ranked.push((std::cmp::Reverse(open[path.depth]), index));
    }
    // Instants take no time, and are in the table of regions.
    ranked.retain(|(time, _)| time.0 > 0);
    let all = ranked.len();
    ranked.sort_unstable();
    ranked.truncate(top.saturating_mul(TREE_ROWS_PER_ROW));
    ranked.sort_unstable_by_key(|&(_, index)| index);

    let columns = |calls: &str, total: &str, own: &str| format!("{calls:>9} {total:>9} {own:>9}  ");
    let mut lines = vec![vec![Style::Faint.span(columns("Calls", "Total", "Self") + "Region")]];
    for path in ranked.iter().map(|&(_, index)| &paths[index]) {
        let indent = "│ ".repeat(path.depth);
        let width = TREE_WIDTH.saturating_sub(2 * path.depth).max(NARROWEST_NAME);
        let [total, own] = [path.total_ns, path.self_ns].map(|ns| duration(ns as f64));
        lines.push(vec![
            Style::Plain.span(columns(&path.calls.to_string(), &total, &own)),
            Style::Faint.span(indent),
            Style::Plain.span(shortened(&[&path.name], width).concat()),
        ]);
    }
    let shown = ranked.len();
    document.heading(2, cut_title("Region tree", shown, all));
    document.blocks.push(Block::Drawing(lines));
    shown < all
}

/// The `region_tree` of the JSON report.
pub(super) fn json(paths: &[RegionPath]) -> Vec<Value> {
    let object = |RegionPath { depth, name, calls, total_ns, self_ns }: &RegionPath| {
        let name: &str = name;
        json!({"name": name, "depth": depth, "calls": calls, "total_ns": total_ns, "self_ns": self_ns})
    };
    paths.iter().map(object).collect()
}
