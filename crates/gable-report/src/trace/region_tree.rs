//! The regions of a trace by call path.

use gable_metrics::timeline::{RegionPath, Summary};
use serde_json::{Value, json};

use crate::cells::cut_title;
use crate::names::shortened;
use crate::numbers::{counted, duration};
use crate::{Block, Document, Style};

/// The tree has at most this many rows for each row of a table.
const TREE_ROWS_PER_ROW: usize = 3;
/// The columns that a name and its indent share.
const TREE_WIDTH: usize = 66;
const NARROWEST_NAME: usize = 32;
/// The columns of a number and the space after it.
const NUMBER_WIDTH: usize = 10;

/// Adds the longest paths, if any region is inside another or launched a kernel, and tells whether
/// some were left out.
pub(super) fn add_section(document: &mut Document, summary: &Summary, top: usize) -> bool {
    let paths = &summary.region_tree;
    let has_kernels = paths.iter().any(|path| path.launched.kernels > 0);
    if !has_kernels && paths.iter().all(|path| path.depth == 0 && path.self_ns == path.total_ns) {
        return false;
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

    let mut titles = vec!["Calls", "Total", "Self"];
    let usual_columns = titles.len();
    titles.extend(has_kernels.then_some("Kernels"));
    titles.extend((has_kernels && summary.attribution.has_gpu_kernels).then_some("GPU time"));
    let tree_width = TREE_WIDTH - NUMBER_WIDTH * (titles.len() - usual_columns);
    let mut lines = vec![vec![Style::Faint.span(aligned(&titles) + "Region")]];
    for path in ranked.iter().map(|&(_, index)| &paths[index]) {
        let numbers = [
            path.calls.to_string(),
            duration(path.total_ns as f64),
            duration(path.self_ns as f64),
            path.launched.kernels.to_string(),
            duration(path.launched.gpu_ns as f64),
        ];
        let width = tree_width.saturating_sub(2 * path.depth).max(NARROWEST_NAME);
        lines.push(vec![
            Style::Plain.span(aligned(&numbers[..titles.len()])),
            Style::Faint.span("│ ".repeat(path.depth)),
            Style::Plain.span(shortened(&[&path.name], width).concat()),
        ]);
    }
    let shown = ranked.len();
    document.heading(2, cut_title("Region tree", shown, all));
    document.blocks.push(Block::Drawing(lines));
    if let unknown @ 1.. = summary.attribution.unknown_kernels {
        let kernels = counted(unknown as usize, "kernel counts", "kernels count");
        let text = format!(
            "{kernels} in no region, because the trace lacks the calls that launched them. \
             Trace the runtime's calls too."
        );
        document.paragraph(Style::Faint, text);
    }
    shown < all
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
