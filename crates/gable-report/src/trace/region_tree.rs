//! The regions of a trace by call path.

use gable_metrics::timeline::{RegionPath, Summary};
use serde_json::{Value, json};

use crate::ColumnKind::{Name, Number};
use crate::cells::{count, cut_title, time};
use crate::document::{Tree, TreeNode};
use crate::names::shortened;
use crate::numbers::counted;
use crate::{Block, Cell, Document, Style};

/// The tree has at most this many rows for each row of a table.
const TREE_ROWS_PER_ROW: usize = 3;
/// The columns that a name and its indent share.
const TREE_WIDTH: usize = 66;
const NARROWEST_NAME: usize = 32;
/// The columns of a number and the space after it.
const NUMBER_WIDTH: usize = 10;
const USUAL_TITLES: [&str; 3] = ["Calls", "Total", "Self"];
/// On a page, deeper regions start folded.
const OPEN_LEVELS: usize = 2;

/// The longest paths, and how many there are in all; `None` unless some region is inside another or
/// launched a kernel.
fn longest(summary: &Summary, top: usize) -> Option<(Vec<&RegionPath>, usize)> {
    let paths = &summary.region_tree;
    let is_flat = |path: &RegionPath| path.depth == 0 && path.self_ns == path.total_ns;
    if paths.iter().all(|path| is_flat(path) && path.launched.kernels == 0) {
        return None;
    }
    // A path ranks by the shortest of itself and its ancestors, so none is shown without them.
    let mut open: Vec<u64> = Vec::new();
    let mut ranked = Vec::new();
    for (index, path) in paths.iter().enumerate() {
        open.truncate(path.depth);
        // A brief region may launch most of the work.
        let cost_ns = path.total_ns.max(path.launched.gpu_ns);
        open.push(cost_ns.min(open.last().copied().unwrap_or(u64::MAX)));
        ranked.push((std::cmp::Reverse(open[path.depth]), index));
    }
    // Instants take no time, and are in the table of regions.
    ranked.retain(|(time, _)| time.0 > 0);
    let all = ranked.len();
    ranked.sort_unstable();
    ranked.truncate(top.saturating_mul(TREE_ROWS_PER_ROW));
    ranked.sort_unstable_by_key(|&(_, index)| index);
    Some((ranked.into_iter().map(|(_, index)| &paths[index]).collect(), all))
}

/// The titles of those [`figures`] that the trace knows.
fn titles(summary: &Summary) -> Vec<&'static str> {
    let has_kernels = summary.region_tree.iter().any(|path| path.launched.kernels > 0);
    let mut titles = Vec::from(USUAL_TITLES);
    titles.extend(has_kernels.then_some("Kernels"));
    titles.extend((has_kernels && summary.attribution.has_gpu_kernels).then_some("GPU time"));
    titles
}

fn figures(path: &RegionPath) -> [Cell; 5] {
    [
        count(path.calls),
        time(path.total_ns as f64),
        time(path.self_ns as f64),
        count(path.launched.kernels),
        time(path.launched.gpu_ns as f64),
    ]
}

/// What to say of kernels that the tree lacks.
pub(crate) fn remark(summary: &Summary) -> Option<String> {
    let unknown = Some(summary.attribution.unknown_kernels).filter(|&unknown| unknown > 0)?;
    let kernels = counted(unknown as usize, "kernel counts", "kernels count");
    Some(format!(
        "{kernels} in no region, because the trace lacks the calls that launched them. \
         Trace the runtime's calls too."
    ))
}

/// Adds the longest paths, and tells whether some were left out.
pub(super) fn add_section(document: &mut Document, summary: &Summary, top: usize) -> bool {
    let Some((paths, all)) = longest(summary, top) else { return false };
    let titles = titles(summary);
    let tree_width = TREE_WIDTH - NUMBER_WIDTH * (titles.len() - USUAL_TITLES.len());
    let mut lines = vec![vec![Style::Faint.span(aligned(&titles) + "Region")]];
    for path in &paths {
        let width = tree_width.saturating_sub(2 * path.depth).max(NARROWEST_NAME);
        lines.push(vec![
            Style::Plain.span(aligned(&figures(path).map(|cell| cell.text)[..titles.len()])),
            Style::Faint.span("│ ".repeat(path.depth)),
            Style::Plain.span(shortened(&[&path.name], width).concat()),
        ]);
    }
    document.heading(2, cut_title("Region tree", paths.len(), all));
    document.blocks.push(Block::Drawing(lines));
    remark(summary).into_iter().for_each(|text| document.paragraph(Style::Faint, text));
    paths.len() < all
}

/// The same tree for a page, where it folds, with its title.
pub(crate) fn tree(summary: &Summary, top: usize) -> Option<(String, Tree)> {
    let (paths, all) = longest(summary, top)?;
    let titles = titles(summary);
    let mut tree = Tree::default();
    tree.table.columns.push(Name.titled("Region"));
    tree.table.columns.extend(titles.iter().map(|title| Number.titled(*title)));
    for path in &paths {
        let figures = figures(path).into_iter().take(titles.len());
        tree.table.rows.push([Cell::text(&path.name)].into_iter().chain(figures).collect());
        let depth = path.depth;
        tree.nodes.push(TreeNode { depth, indent: 2 * depth, is_open: depth < OPEN_LEVELS });
    }
    Some((cut_title("Region tree", paths.len(), all), tree))
}

fn aligned(numbers: &[impl std::fmt::Display]) -> String {
    let width = NUMBER_WIDTH - 1;
    numbers.iter().map(|number| format!("{number:>width$} ")).collect::<String>() + " "
}

/// The `region_tree` of the JSON report.
pub(super) fn json(summary: &Summary) -> Vec<Value> {
    let object = |path: &RegionPath| {
        json!({
            "name": &*path.name,
            "depth": path.depth,
            "calls": path.calls,
            "total_ns": path.total_ns,
            "self_ns": path.self_ns,
            "kernels": summary.attribution.has_kernels.then_some(path.launched.kernels),
            "gpu_ns": summary.attribution.has_gpu_kernels.then_some(path.launched.gpu_ns),
        })
    };
    summary.region_tree.iter().map(object).collect()
}
