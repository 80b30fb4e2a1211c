//! The one page of a recording. It has the views for which the recording has something to show.

mod callers;
mod chain;
mod contents;
mod evidence;
mod fixes;
mod kernel;
mod operators;
mod overview;
mod search;
mod site;
mod targets;

use std::collections::BTreeMap;

use gable_metrics::timeline::Summary;
use gable_model::ScanError;
use gable_model::timeline::{Event, Process};
use maud::html;

use crate::analysis::system_table;
use crate::html::{Entry, Page, table, tree};
use crate::trace::summary::{Trees, tables};
use crate::trace::timeline::{self, Tracks};
use crate::trace::{flame, region_tree, sampled};

use callers::RegionLaunches;
pub use contents::{Contents, Kernels, Traced};
use evidence::Evidence;
use site::Site;
use targets::Targets;

/// What a page needs of the events themselves.
#[derive(Default)]
pub struct Events<'a> {
    tracks: Tracks,
    evidence: Vec<Evidence<'a>>,
    launches: RegionLaunches,
}

impl<'a> Events<'a> {
    /// Reads them, and shows each to `visit` too, with the place of its process.
    pub fn read(
        Traced { sources, summary, .. }: Traced<'a>,
        mut visit: impl FnMut(usize, &Process, &Event),
    ) -> Result<Self, ScanError> {
        let mut evidence =
            Vec::from_iter(summary.findings.iter().map(|it| Evidence::new(summary, it)));
        let mut launches = RegionLaunches::default();
        let tracks = Tracks::of(sources, summary, |process, trace, event| {
            evidence.iter_mut().for_each(|one| one.see(process, &trace.process, event));
            launches.see(trace, event);
            visit(process, &trace.process, event);
        })?;
        Ok(Self { tracks, evidence, launches })
    }
}

/// The whole file.
pub fn render(contents: &Contents<'_>, events: Events<'_>) -> String {
    let Events { tracks, evidence, launches } = events;
    let no_summary = Summary::default();
    let summary = contents.traced.map_or(&no_summary, |traced| traced.summary);
    let regions = launches.as_operators(summary);
    let targets = Targets::new(contents.kernels, summary, regions.as_ref(), &tracks);
    let evidence = evidence.iter().map(|one| one.address(summary, &tracks));
    let evidence: BTreeMap<_, _> =
        (0..).zip(evidence).filter_map(|(at, it)| Some((at, it?))).collect();
    let fixes = fixes::Fixes::of(contents, summary, evidence);
    let site = Site { contents, summary, targets };

    let mut page = Page { title: contents.title.to_owned(), ..Page::default() };
    page.styles.push(include_str!("page.css"));
    page.add("overview", Entry::Link("Overview"), overview::view(&site, &fixes));
    if !tracks.is_empty() {
        let body = timeline::embed(&mut page, &tracks, |link| site.targets.anchor(link));
        page.add("timeline", Entry::Link("Timeline"), body);
    }
    operators::add_views(&mut page, &site, &fixes);
    kernel::add_views(&mut page, &site);
    add_stacks(&mut page, &site);
    add_tables(&mut page, &site);
    search::add_view(&mut page, &site);
    page.render()
}

fn add_stacks(page: &mut Page, site: &Site<'_>) {
    let Site { contents, summary, targets } = site;
    let mut trees = Vec::new();
    if summary.sampled.total.samples > 0 {
        let body = flame::embed(page, &summary.sampled);
        page.add("flame", Entry::Link("Flame graph"), body);
        trees.push((
            "Call tree".to_owned(),
            sampled::call_tree(&summary.sampled, contents.rows),
            None,
        ));
    }
    let of_regions = region_tree::tree(summary, contents.rows);
    trees.extend(of_regions.map(|(title, tree)| (title, tree, region_tree::remark(summary))));
    trees.iter_mut().for_each(|(_, tree, _)| targets.link_table(&mut tree.table));
    if !trees.is_empty() {
        let body = html! {
            @for (title, rows, remark) in &trees {
                h2 { (title) }
                (tree(rows))
                @if let Some(remark) = remark { p .faint { (remark) } }
            }
        };
        page.add("tree", Entry::Link("Call tree"), body);
    }
}

fn add_tables(page: &mut Page, site: &Site<'_>) {
    let tables = tables(site.summary, site.contents.rows, Trees::LeftOut);
    if !tables.blocks.is_empty() {
        page.add("all-tables", Entry::Link("Tables"), site.targets.blocks(tables));
    }
    if let Some(analysis) = site.contents.kernels.analysis() {
        page.add("system", Entry::Link("System"), table(&system_table(analysis)));
    }
}
