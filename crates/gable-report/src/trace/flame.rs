//! The flame graph of a trace's samples, for its page.

use gable_model::timeline::Sampled;
use maud::{Markup, html};
use serde_json::json;

use crate::html::{Page, data, script};
use crate::names::{printable, shortened};

/// The narrowest paths are left out beyond this many, to keep the page light.
const MAX_PATHS: usize = 100_000;
const LABEL_WIDTH: usize = 72;

/// Gives the page what draws the graph, and returns its place.
pub(crate) fn embed(page: &mut Page, sampled: &Sampled) -> Markup {
    let tree = &sampled.tree;
    let mut paths = sampled.paths();
    let mut times: Vec<_> = tree.nodes().map(|node| tree[node].total.ns).collect();
    times.sort_unstable_by(|a, b| b.cmp(a));
    paths.retain(|&(_, node)| times.get(MAX_PATHS).is_none_or(|&ns| tree[node].total.ns > ns));
    let rows = paths.iter().map(|&(depth, node)| {
        let function = tree.key(node);
        let cost = tree[node];
        let module = function.module.map(|module| module.index());
        (depth, function.name.index(), module, cost.total.ns, cost.own.ns, cost.total.waiting_ns)
    });
    let texts: Vec<_> = sampled.strings.iter().map(|(_, text)| text).collect();
    let graph = json!({
        "totalNs": sampled.total.ns,
        "texts": texts.iter().map(|text| printable(text)).collect::<Vec<_>>(),
        "labels": shortened(&texts, LABEL_WIDTH),
        "paths": rows.collect::<Vec<_>>(),
    });
    page.data.push(data("flame-data", &graph));
    page.styles.push(include_str!("flame.css"));
    page.scripts.push(script!("trace/flame.js"));
    html! {
        div .card {
            div .tools {
                h2 { "Flame graph" }
                input type="search" placeholder="Search" aria-label="Search the functions";
                output .faint {}
                label { input type="checkbox" autocomplete="off"; " Every frame" }
                button .reset type="button" { "Reset" }
            }
            div .flame-window { div .flame-frames {} }
            p .faint.help {
                "Callees hang under their caller, as wide as their time. Click one to zoom in. The "
                "arrow keys move, Enter zooms in, and Escape resets."
            }
        }
    }
}
