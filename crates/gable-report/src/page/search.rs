//! The search in the bar, which finds every name of a recording.

use std::collections::HashSet;

use gable_model::demangled;
use maud::html;

use super::site::Site;
use super::targets::{kernel_address, operator_title};
use crate::Link;
use crate::html::{Entry, Page, data, script};
use crate::names::printable;
use crate::numbers::duration;
use crate::trace::operators::place;

pub(super) fn add_view(page: &mut Page, site: &Site<'_>) {
    let Site { summary, targets, .. } = site;
    // What each is, its name, its time with what that is of, and its address.
    let mut entries = Vec::new();
    let mut add =
        |kind: &'static str, name: &str, time: Option<(f64, &str)>, address: Option<String>| {
            let time = time.map(|(ns, of)| format!("{} {of}", duration(ns))).unwrap_or_default();
            let name = printable(&demangled(name)).into_owned();
            entries.extend(address.map(|address| (kind, name, time, address)));
        };
    let mut listed = HashSet::<&str>::new();
    for kernel in &targets.kernels {
        let time = kernel.timing.total_ns.clone().ok().map(|ns| (ns, "in all"));
        add("Kernel", &kernel.name, time, Some(kernel_address(kernel.rank)));
    }
    for (key, group) in &targets.operators {
        let time = Some(group.cost.launched().gpu_ns as f64).filter(|&ns| ns > 0.0);
        let address = targets.address(&Link::Operator(key.clone()));
        let kind = if targets.are_regions { "Region" } else { "Operator" };
        add(kind, &operator_title(key), time.map(|ns| (ns, "on the GPU")), address);
        listed.insert(&key.name);
    }
    for line in targets.lines.values() {
        add("Line", &place(line.source), None, targets.address(&Link::Line(line.source.clone())));
    }
    let sampled = &summary.sampled;
    for hot in sampled.hot_functions() {
        let name = &sampled.strings[hot.function.name];
        let time = (hot.cost.total.ns as f64, "with callees");
        add("Function", name, Some(time), targets.function_address(name));
    }
    for name in &targets.tracks.names {
        if !listed.contains(name.as_str()) && targets.kernel_rank(name).is_none() {
            add("Events", name, None, targets.events_address(name));
        }
    }
    // Those that have only totals are in no picture.
    for region in summary.regions.iter().filter(|it| !targets.tracks.names.contains(&it.name)) {
        let time = (region.statistics.total_ns as f64, "in all");
        add("Region", &region.name, Some(time), Some(crate::html::address("all-tables", &[])));
    }
    page.data.push(data("names", &entries));
    page.scripts.push(script!("page/search.js"));
    page.controls = html! { input #find type="search" placeholder="Search ( / )" aria-label="Search every name"; };
    let body = html! { p .faint aria-live="polite" {} table { tbody {} } };
    page.add("search", Entry::Under("search"), body);
}
