//! Where the samples of a trace fell: its hot functions and its call tree.

use std::path::Path;

use gable_model::timeline::{HotFunction, NodeId, Sampled, StringId, Weight};
use serde_json::{Value, json};

use crate::ColumnKind::{Name, Number, Text};
use crate::cells::{cut_title, numbers, time};
use crate::document::{Tree, TreeNode};
use crate::names::shortened;
use crate::numbers::{counted, duration, percent, scaled, significant};
use crate::{Block, Cell, Document, Span, Style};

/// The call tree has this many rows for each row of a table, and the callers that lead to them.
const TREE_ROWS_PER_ROW: usize = 2;
/// Nor does it show paths below this share of the time, divided by the rows of a table.
const SMALLEST_SHARE: f64 = 0.1;
/// The columns that a name and its guide lines share.
const TREE_WIDTH: usize = 80;
const NARROWEST_NAME: usize = 32;
/// On a page, a path with less of the time starts folded.
const OPEN_PERCENT: f64 = 10.0;

/// The roots of stacks that are not whole, and what to say of them.
const BROKEN_ROOTS: [(&str, &str); 2] = [
    ("[stack cut]", "were too deep and lost their outer callers"),
    ("[unknown callers]", "pass through code without usable unwind tables"),
];

/// Adds the sections on samples, and tells whether rows were left out.
pub(super) fn add_sections(document: &mut Document, sampled: &Sampled, top: usize) -> bool {
    add_sensors(document, sampled);
    let overview = overview(sampled);
    if overview.is_empty() {
        return false;
    }
    document.heading(2, "CPU");
    document.paragraph(Style::Plain, overview);
    if sampled.total.samples == 0 {
        return false;
    }
    for node in sampled.tree.nodes().filter(|&node| sampled.tree.parent(node).is_none()) {
        let name = &sampled.strings[sampled.tree.key(node).name];
        if let Some((_, reason)) = BROKEN_ROOTS.iter().find(|(root, _)| *root == name) {
            let share = share(sampled, sampled.tree[node].total);
            let style = if share < 5.0 { Style::Faint } else { Style::Warning };
            let text = format!("{} of the stacks {reason}; they are under {name}.", percent(share));
            document.paragraph(style, text);
        }
    }
    hot_functions(document, sampled, top)
}

fn add_sensors(document: &mut Document, sampled: &Sampled) {
    let rows = sampled.sensors.iter().map(|([name, unit], values)| {
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let [lowest, highest] =
            [f64::min, f64::max].map(|pick| values.iter().copied().fold(mean, pick));
        let figures = [mean, lowest, highest].map(|it| Cell::text(significant(it)));
        [Cell::text(name), Cell::text(values.len())]
            .into_iter()
            .chain(figures)
            .chain([Cell::text(unit)])
            .collect()
    });
    if !sampled.sensors.is_empty() {
        let figures = ["Readings", "Mean", "Lowest", "Highest"].map(|title| Number.titled(title));
        document.heading(2, "Sensors and counters");
        document.table(
            Vec::from_iter(
                [Text.titled("Name")].into_iter().chain(figures).chain([Text.titled("Unit")]),
            ),
            rows,
        );
    }
}

fn overview(sampled: &Sampled) -> String {
    let Weight { samples, ns, waiting_ns } = sampled.total;
    let time = match waiting_ns {
        0 => format!("{} of processor time", duration(ns as f64)),
        _ => format!(
            "{} running and {} waiting, over all threads",
            duration((ns - waiting_ns) as f64),
            duration(waiting_ns as f64)
        ),
    };
    let count = counted(samples as usize, "sample stands", "samples stand");
    let load = sampled.peak_cpu_load.map(|cores| format!("{} cores", significant(cores)));
    let memory =
        sampled.peak_resident_bytes.map(|it| format!("{} resident", scaled(it as f64, "B")));
    let peaks = Vec::from_iter(load.into_iter().chain(memory)).join(" and ");
    let sentences = [
        (samples > 0).then(|| format!("{count} for {time}.")),
        (!peaks.is_empty()).then(|| format!("The highest readings of one process: {peaks}.")),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn share(sampled: &Sampled, weight: Weight) -> f64 {
    100.0 * weight.ns as f64 / sampled.total.ns.max(1) as f64
}

fn file_name(sampled: &Sampled, path: StringId) -> String {
    Path::new(&sampled.strings[path]).file_name().unwrap_or_default().display().to_string()
}

/// The few hottest functions, for the first screen of a program whose kernels are its interpreter's.
pub fn hottest(sampled: &Sampled) -> Document {
    const ROWS: usize = 5;
    let mut document = Document::default();
    if sampled.total.samples > 0 {
        hot_functions(&mut document, sampled, ROWS);
    }
    document
}

fn hot_functions(document: &mut Document, sampled: &Sampled, top: usize) -> bool {
    let mut functions = sampled.hot_functions();
    functions.retain(|hot| hot.cost.own.samples > 0);
    let all = functions.len();
    let has_waiting = sampled.total.waiting_ns > 0;
    document.heading(2, cut_title("Hot functions", top, all));
    let mut columns = vec![Name.titled("Function")];
    columns.extend(["Self", "Self time"].map(|title| Number.titled(title)));
    columns.extend(has_waiting.then(|| Number.titled("Of it waiting")));
    columns.extend([Number.titled("With callees"), Text.titled("Hottest line")]);
    let row = |HotFunction { function, cost, hottest_line }: HotFunction| {
        let part = |weight| Cell::number(share(sampled, weight), percent(share(sampled, weight)));
        let mut cells = vec![
            Cell::text(&sampled.strings[function.name]),
            part(cost.own),
            time(cost.own.ns as f64),
        ];
        cells.extend(has_waiting.then(|| time(cost.own.waiting_ns as f64)));
        let place = match hottest_line {
            Some((file, line)) => Cell::text(format!("{}:{line}", file_name(sampled, file))),
            None => {
                let module = function.module.map(|path| format!("in {}", file_name(sampled, path)));
                Cell::text(module.unwrap_or_default()).styled(Style::Faint)
            }
        };
        cells.extend([part(cost.total), place]);
        cells
    };
    document.table(columns, functions.into_iter().take(top).map(row));
    all > top
}

/// The costliest paths, depth first, each with its depth among them.
fn shown_paths(sampled: &Sampled, top: usize) -> (Vec<(usize, NodeId)>, bool) {
    let tree = &sampled.tree;
    let paths = sampled.paths();
    let least_ns = (sampled.total.ns as f64 * SMALLEST_SHARE / top as f64) as u64;
    // The rows of callers that only pass their time on are not counted, or a deep stack would
    // leave no room for the function at its end.
    let mut heaviest_callee = vec![0; paths.len()];
    for (node, parent) in tree.nodes().filter_map(|node| Some((node, tree.parent(node)?))) {
        heaviest_callee[parent.index()] = tree[node].total.ns.max(heaviest_callee[parent.index()]);
    }
    let is_relay =
        |node: NodeId| tree[node].total.ns - heaviest_callee[node.index()] < least_ns.max(1);
    let mut times: Vec<_> =
        tree.nodes().filter(|&at| !is_relay(at)).map(|at| tree[at].total.ns).collect();
    times.sort_unstable_by(|a, b| b.cmp(a));
    let first_left_out = times.get(top.saturating_mul(TREE_ROWS_PER_ROW));
    let floor_ns = first_left_out
        .map_or(0, |ns| ns + 1)
        .max(least_ns)
        .min(times.first().copied().unwrap_or(0));
    let all = paths.len();
    let shown: Vec<_> =
        paths.into_iter().filter(|&(_, at)| tree[at].total.ns >= floor_ns).collect();
    let is_cut = shown.len() < all;
    (shown, is_cut)
}

/// The lines that lead to each path. A callee stands under its caller, and is indented only where
/// the tree branches.
fn guides(sampled: &Sampled, paths: &[(usize, NodeId)]) -> Vec<String> {
    let tree = &sampled.tree;
    // For each parent, how many of its children are shown, and how many are still to come.
    let slot = |node| tree.parent(node).map_or(0, |parent: NodeId| parent.index() + 1);
    let mut children = vec![(0, 0); tree.nodes().len() + 1];
    for &(_, node) in paths {
        children[slot(node)] = (children[slot(node)].0 + 1, children[slot(node)].1 + 1);
    }
    let mut lines = Vec::new();
    let mut guides = vec![String::new()];
    for &(depth, node) in paths {
        guides.truncate(depth + 1);
        let (all, left) = &mut children[slot(node)];
        *left -= 1;
        let (branch, below) = match (*all, *left) {
            (1, _) => ("", ""),
            (_, 0) => ("└ ", "  "),
            _ => ("├ ", "│ "),
        };
        lines.push(format!("{}{branch}", guides[depth]));
        guides.push(format!("{}{below}", guides[depth]));
    }
    lines
}

/// Adds the tree if there are samples, and tells whether paths were left out.
pub(super) fn add_call_tree(document: &mut Document, sampled: &Sampled, top: usize) -> bool {
    if sampled.total.samples == 0 {
        return false;
    }
    let sampled = &sampled.without_direct_recursion();
    let (paths, is_cut) = shown_paths(sampled, top);
    let rows = paths.iter().zip(guides(sampled, &paths));
    let rows = rows.map(|(&(_, node), guide)| tree_row(sampled, node, guide));
    let titles = vec![Style::Faint.span("With callees    Self  Function")];
    document.heading(2, "Call tree");
    document.blocks.push(Block::Drawing([titles].into_iter().chain(rows).collect()));
    is_cut
}

/// The same tree for a page, where it folds.
pub(crate) fn call_tree(sampled: &Sampled, top: usize) -> Tree {
    let sampled = &sampled.without_direct_recursion();
    let (paths, _) = shown_paths(sampled, top);
    let part = |weight| Cell::number(share(sampled, weight), percent(share(sampled, weight)));
    let mut tree = Tree::default();
    tree.table.columns.push(Name.titled("Function"));
    tree.table.columns.extend(numbers(["With callees", "Time", "Self"]));
    for (&(depth, node), guide) in paths.iter().zip(guides(sampled, &paths)) {
        let cost = sampled.tree[node];
        let name = Cell::text(&sampled.strings[sampled.tree.key(node).name]);
        let own = if cost.own.samples == 0 { Cell::default() } else { part(cost.own) };
        tree.table.rows.push(vec![name, part(cost.total), time(cost.total.ns as f64), own]);
        let is_open = share(sampled, cost.total) >= OPEN_PERCENT;
        // A branch stands out a little from the callees that follow it.
        let indent =
            guide.chars().count() - usize::from(guide.ends_with("├ ") || guide.ends_with("└ "));
        tree.nodes.push(TreeNode { depth, indent, is_open });
    }
    tree
}

fn tree_row(sampled: &Sampled, node: NodeId, guide: String) -> Vec<Span> {
    let cost = sampled.tree[node];
    let own = if cost.own.samples == 0 { String::new() } else { percent(share(sampled, cost.own)) };
    let width = TREE_WIDTH.saturating_sub(guide.chars().count()).max(NARROWEST_NAME);
    let name = shortened(&[&sampled.strings[sampled.tree.key(node).name]], width).concat();
    let style = if share(sampled, cost.own) >= 5.0 { Style::Strong } else { Style::Plain };
    vec![
        Style::Plain.span(format!("{:>12}  {own:>6}  ", percent(share(sampled, cost.total)))),
        Style::Faint.span(guide),
        style.span(name),
    ]
}

/// The `hot_functions` of the JSON report.
pub(super) fn hot_functions_json(sampled: &Sampled) -> Vec<Value> {
    let text = |id| &sampled.strings[id];
    let object = |HotFunction { function, cost, hottest_line }: HotFunction| {
        // A Python function that only calls others has no hottest line.
        let first_line = function.module.zip(function.first_python_line);
        let source = hottest_line.or(first_line).map(|(file, line)| {
            json!({"file": text(file), "line": line, "function": text(function.name)})
        });
        json!({
            "name": text(function.name),
            "source": source,
            "self_samples": cost.own.samples,
            "total_samples": cost.total.samples,
            "self_ns": cost.own.ns,
            "total_ns": cost.total.ns,
            "waiting_ns": cost.total.waiting_ns,
            "module": function.module.map(text),
            "file": hottest_line.map(|(file, _)| text(file)),
            "line": hottest_line.map(|(_, line)| line),
        })
    };
    sampled.hot_functions().into_iter().map(object).collect()
}

/// The `sampling` of the JSON report.
pub(super) fn totals_json(sampled: &Sampled) -> Value {
    json!({
        "samples": sampled.total.samples,
        "total_ns": sampled.total.ns,
        "waiting_ns": sampled.total.waiting_ns,
        "peak_resident_bytes": sampled.peak_resident_bytes,
        "peak_cpu_load": sampled.peak_cpu_load,
    })
}
