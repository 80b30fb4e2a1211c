//! The flame graph of a trace's samples, for its page.

use gable_model::timeline::Sampled;
use maud::{Markup, html};
use serde_json::json;

use crate::html::{Page, data, script};
use crate::names::{printable, shortened};

/// The narrowest paths are left out beyond this many, to keep the page light.
const MAX_PATHS: usize = 100_000;
const LABEL_WIDTH: usize = 72;

/// The place of the graph, if there are samples.
pub(super) fn section(sampled: &Sampled) -> Markup {
    html! {
        @if sampled.total.samples > 0 {
            section #flame .card {
                h2 { "Flame graph" }
                div .search {
                    input type="search" placeholder="Search" aria-label="Search the functions";
                    output .faint {}
                }
                p .flame-details .faint {
                    "Callees hang under their caller, as wide as their time. Click one to zoom in."
                }
                div .flame-frames {}
            }
        }
    }
}

/// Adds what draws the graph in its [`section`].
pub(super) fn add_parts(page: &mut Page, sampled: &Sampled) {
    let tree = &sampled.tree;
    let mut paths = sampled.paths();
    if paths.is_empty() {
        return;
    }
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
    // Just before the link to the tables; a page without a timeline has no other links.
    if !page.sections.is_empty() {
        page.sections.insert(page.sections.len() - 1, ("flame", "Flame graph"));
    }
    page.data.push(data("flame-data", &graph));
    page.styles.push(include_str!("flame.css"));
    page.scripts.push(script!("trace/flame.js"));
}
