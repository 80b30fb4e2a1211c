//! The list of kernels, and the view of one with its tabs.

use gable_metrics::Terms;
use gable_metrics::analysis::Kernel;
use gable_model::demangled;
use maud::{Markup, html};

use super::chain::{self, Launcher};
use super::contents::{Contents, Kernels};
use super::operators::operator_cells;
use super::site::Site;
use super::targets::{kernel_address, operator_key};
use crate::ColumnKind::{Name, Text};
use crate::analysis::page::{Pictures, embed, limiters};
use crate::analysis::{self, Display, verdict_fields, verdict_title};
use crate::cells::{count, cut_title, numbers, time};
use crate::html::{Entry, Page, address, blocks, pane, script};
use crate::names::{at_level, printable, shortened};
use crate::numbers::{counted, duration, percent};
use crate::trace::operators::place;
use crate::{Block, Cell, Document, Link, Span, Style};

const NAME_WIDTH: usize = 72;
const LAUNCHER_ROWS: usize = 50;
/// The fields of a verdict that say what to do. They come first, so that a small screen has them.
const ADVICE: [&str; 2] = ["Try", "Where"];
/// The value of `kernel=` for all kernels together.
const ALL: &str = "all";

/// The table of the `top` kernels.
pub(super) fn list(site: &Site<'_>, top: usize) -> Document {
    let display = Display { width: usize::MAX, listed: top, ..site.contents.display.clone() };
    let mut document = Document::default();
    match site.contents.kernels {
        Kernels::Counted(counted) => {
            let kernels = Vec::from_iter(counted.analysis.selected().take(top));
            let terms = Terms::of(&counted.analysis.device.arch);
            analysis::summary::add_kernel_table(&mut document, &kernels, &display, terms);
        }
        Kernels::Timed(times) => analysis::times::add_kernel_table(&mut document, times, &display),
        Kernels::None => {}
    }
    if let Some(Block::Table(table)) = document.blocks.first_mut() {
        for (row, kernel) in table.rows.iter_mut().zip(&site.targets.kernels) {
            row[1].link = Some(Link::Address(kernel_address(kernel.rank)));
        }
    }
    document
}

pub(super) fn add_views(page: &mut Page, site: &Site<'_>) {
    let kernels = &site.targets.kernels;
    if kernels.is_empty() {
        return;
    }
    let Site { contents, .. } = site;
    let together = contents.kernels.analysis().filter(|_| kernels.len() > 1);
    let mut all = list(site, usize::MAX);
    if let Kernels::Timed(times) = contents.kernels
        && !contents.omits_counters()
    {
        analysis::times::add_reason(&mut all, times);
    }
    let body = html! {
        @if together.is_some() {
            p { a href=(address("kernel", &[("kernel", &ALL)])) { "All kernels together, with the roofline" } }
        }
        (blocks(&all))
    };
    page.add("kernels", Entry::Link("Kernels"), body);

    let names =
        Vec::from_iter(kernels.iter().map(|it| at_level(&it.name, contents.display.name_level)));
    let short = shortened(&Vec::from_iter(names.iter().map(|name| &**name)), NAME_WIDTH);
    let launchers = chain::launchers(site);
    let launchers = |kernel: &Kernel| launchers.get(&kernel.rank).map_or(&[][..], Vec::as_slice);
    let tabs = tabs(page, site, &|kernel| launched_by(site, launchers(kernel)));
    page.scripts.push(script!("page/kernel.js"));
    let body = html! {
        (each(site, |kernel| chain::through_kernel(site, kernel.rank, launchers(kernel))))
        div .tools {
            select #chosen autocomplete="off" aria-label="Selected kernel" {
                @for (kernel, name) in kernels.iter().zip(&short) {
                    option value=(kernel.rank) { (kernel.rank) " · " (name) }
                }
                @if together.is_some() { option value=(ALL) { "All kernels together" } }
            }
            div .tabs role="tablist" hidden[tabs.len() < 2] {
                @for (id, title, _) in &tabs { button type="button" role="tab" data-tab=(id) { (title) } }
            }
        }
        @for (id, _, body) in &tabs { (pane("tab", id, body)) }
    };
    page.add("kernel", Entry::Under("kernels"), body);
}

/// A pane for each kernel.
fn each(site: &Site<'_>, body: impl Fn(&Kernel) -> Markup) -> Markup {
    html! { @for kernel in &site.targets.kernels { (pane("kernel", kernel.rank, &body(kernel))) } }
}

/// What `tab=` calls each tab, its title and its contents.
fn tabs(
    page: &mut Page,
    site: &Site<'_>,
    launched_by: &dyn Fn(&Kernel) -> Markup,
) -> Vec<(&'static str, &'static str, Markup)> {
    let contents = site.contents;
    let together = contents.kernels.analysis().filter(|_| site.targets.kernels.len() > 1);
    let verdicts = html! {
        div #verdicts .card aria-live="polite" {
            (each(site, |kernel| verdict(site, kernel)))
            @if let Some(analysis) = together {
                (pane("kernel", ALL, &html! { h2 { "All kernels together" } (blocks(&limiters(analysis))) }))
            }
        }
    };
    let mut tabs = match &contents.kernels {
        Kernels::Counted(counted) => {
            let Pictures { roofline, memory, metrics } = embed(page, counted, contents.display);
            let first = html! {
                div .pair { (verdicts) div .card aria-label="Roofline" { (roofline) } }
                (each(site, launched_by))
            };
            vec![
                ("verdict", "Verdict and roofline", first),
                ("memory", "Memory", html! { div #memory { (memory) } }),
                ("metrics", "Metrics", html! { div #metrics { (metrics) } }),
            ]
        }
        _ => vec![("verdict", "Verdict", html! { (verdicts) (each(site, launched_by)) })],
    };
    if site.targets.kernels.iter().any(|kernel| kernel.lines.is_some()) {
        let body = html! {
            div #source {
                (each(site, source))
                @if together.is_some() { (pane("kernel", ALL, &html! { p .faint { "Choose one kernel." } })) }
            }
        };
        tabs.push(("source", "Source", body));
    }
    tabs
}

fn source(kernel: &Kernel) -> Markup {
    match &kernel.lines {
        Some(lines) => analysis::page::source::source(lines),
        None => html! { p .faint { (crate::html::prose(analysis::UNSAMPLED)) } },
    }
}

/// The title of a kernel's verdict, and its other fields.
fn judgement(contents: &Contents<'_>, kernel: &Kernel) -> (String, Vec<(Span, String)>) {
    match (contents.kernels, &kernel.results) {
        (Kernels::Counted(counted), Some(results)) => {
            let terms = Terms::of(&counted.analysis.device.arch);
            (verdict_title(&results.verdict), verdict_fields(kernel, results, terms).split_off(1))
        }
        (Kernels::Timed(times), _) if let Some(found) = times.shapes.get(&kernel.name) => {
            let mut fields = analysis::shapes::fields(kernel, found);
            let basis = "worked out from the operator's shapes and the GPU's data sheet";
            fields.push((Style::Faint.span("Basis"), basis.to_owned()));
            (fields.remove(0).1, fields)
        }
        _ => {
            let omitted = "this page leaves the recording's counters out; the warnings on its overview say why";
            let reason = if contents.omits_counters() { omitted } else { analysis::NO_COUNTERS };
            let mut fields = vec![(Style::Faint.span("Because"), reason.to_owned())];
            let place = analysis::place(None, kernel.lines.as_deref());
            fields.extend(place.map(|place| (Style::Faint.span("Where"), place)));
            ("No verdict".to_owned(), fields)
        }
    }
}

fn verdict(site: &Site<'_>, kernel: &Kernel) -> Markup {
    let (title, mut fields) = judgement(site.contents, kernel);
    fields.sort_by_key(|(label, _)| !ADVICE.contains(&label.text.as_str()));
    let name = at_level(&kernel.name, site.contents.display.name_level);
    let full = demangled(&name);
    let short = shortened(&[&name], NAME_WIDTH).concat();
    let timing = &kernel.timing;
    html! {
        p .facts.faint {
            span { "Kernel " (kernel.rank) }
            @if let Ok(calls) = timing.known_calls() { span { (counted(calls as usize, "call", "calls")) } }
            @if let Ok(ns) = timing.total_ns { span { (duration(ns)) } }
            @if let Ok(share) = timing.percent { span { (percent(share)) " of kernel time" } }
            @if let Some(address) = site.targets.events_address(&kernel.name) { a href=(address) { "Timeline" } }
        }
        h2 { (printable(&title)) }
        @if full == short {
            p { code { (short) } }
        } @else {
            details { summary { code { (short) } } code .full { (printable(&full)) } }
        }
        (blocks(&Document { blocks: vec![Block::Fields(fields)] }))
    }
}

fn launched_by(site: &Site<'_>, launchers: &[Launcher<'_>]) -> Markup {
    let noun = if site.targets.are_regions { "Region" } else { "Operator" };
    let has = |test: fn(&Launcher<'_>) -> bool| launchers.iter().any(test);
    let kept =
        [true, has(|it| it.one.dims.is_some()), has(|it| it.one.source.is_some()), true, true];
    let time_title = if has(|it| it.launched.gpu_ns > 0) { "On the GPU" } else { "Time" };
    let columns = [Name.titled(noun), Text.titled("Shapes"), Text.titled("Line")].into_iter();
    let columns = columns.chain(numbers([time_title, "Launches"])).zip(kept);
    let rows = launchers.iter().take(LAUNCHER_ROWS).map(|&Launcher { one, launched }| {
        let line =
            one.source.as_ref().map(|it| Cell::text(place(it)).linked(Link::Line(it.clone())));
        let rest =
            [line.unwrap_or_default(), time(launched.total_ns as f64), count(launched.kernels)];
        let cells = operator_cells(operator_key(one)).into_iter().chain(rest).zip(kept);
        cells.filter_map(|(cell, is_kept)| is_kept.then_some(cell)).collect()
    });
    let mut document = Document::default();
    if !launchers.is_empty() {
        document.heading(2, cut_title("What launched it", LAUNCHER_ROWS, launchers.len()));
        document
            .table(Vec::from_iter(columns.filter_map(|(it, is_kept)| is_kept.then_some(it))), rows);
    }
    html! { div .launchers { (site.targets.blocks(document)) } }
}
