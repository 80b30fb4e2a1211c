//! The first view: where the time goes, and the fixes.

use gable_metrics::timeline::{Part, Step, Steps};
use gable_model::WarningKind;
use maud::{Markup, html};

use super::evidence::on_axis;
use super::fixes::Fixes;
use super::kernel;
use super::site::Site;
use crate::analysis::summary::headline;
use crate::html::{address, blocks, prose};
use crate::names::{printable, short};
use crate::numbers::{counted, duration, percent};
use crate::trace::summary::{Trees, introduction, tables};
use crate::trace::{part_name, steps};
use crate::{Block, Document, Link};

/// How many rows each table has here, and how many parts a bar.
const ROWS: usize = 6;
const JOB_ROWS: usize = 2000;
/// With more steps, each column stands for several and shows the slowest.
const STEP_COLUMNS: usize = 100;

/// A part of a bar.
struct Share {
    name: String,
    ns: f64,
    address: Option<String>,
}

pub(super) fn view(site: &Site<'_>, fixes: &Fixes) -> Markup {
    let Site { contents, summary, targets } = site;
    let analysis = contents.kernels.analysis();
    let stepped = steps::leading(summary);
    let job = analysis.and_then(|analysis| analysis.job.as_ref()).filter(|job| job.ranks.len() > 1);
    html! {
        div .introduction {
            @match analysis {
                Some(analysis) => (blocks(&Document { blocks: vec![Block::Paragraph(headline(analysis))] })),
                None => (blocks(&introduction(summary))),
            }
        }
        (warnings(site))
        div #time .card {
            @if let Some((process, steps)) = stepped {
                h2 { (printable(&steps::title(summary, process))) ": where the time goes" }
                p { (steps::headline(steps)) }
                (bar(parts(steps), steps.typical.total_ns() as f64, usize::MAX))
            } @else if let Some(gpu) = busiest_gpu(site) {
                (gpu)
            } @else {
                (costliest(site))
            }
            (fixes.all(site))
        }
        @if let Some((_, steps)) = stepped { (each_step(site, steps)) }
        @if let Some(job) = job {
            div #ranks { (targets.blocks(crate::job::document(job, JOB_ROWS))) }
        }
        (targets.blocks(telling_tables(site, job.is_some())))
        @if !targets.kernels.is_empty() {
            h3 { (crate::cells::cut_title("Kernels", ROWS, targets.kernels.len())) }
            (blocks(&kernel::list(site, ROWS)))
        }
    }
}

fn warnings(site: &Site<'_>) -> Markup {
    let warnings = site.contents.warnings;
    let is_damaged = warnings.iter().any(|warning| warning.kind == WarningKind::DamagedInput);
    html! {
        @if site.contents.is_filtered {
            p .warning { "The command chose some kernels or launches. The steps, the timeline and its tables are of all." }
        }
        @if !warnings.is_empty() {
            details #warnings open[is_damaged] {
                summary .warning { (counted(warnings.len(), "warning", "warnings")) " about these numbers" }
                ul { @for warning in warnings { li { (prose(&warning.message)) } } }
            }
        }
    }
}

fn parts(steps: &Steps) -> Vec<Share> {
    let share =
        |(part, ns)| Share { name: part_name(part).to_owned(), ns: ns as f64, address: None };
    steps::notable_parts(&steps.typical).map(share).collect()
}

/// With no steps, findings about the run are of the GPU's time, which kernels may be little of.
fn busiest_gpu(site: &Site<'_>) -> Option<Markup> {
    (!site.summary.findings.is_empty() && site.contents.knows_idle_time()).then_some(())?;
    let processes = &site.summary.processes;
    let all =
        processes.iter().flat_map(|process| process.devices.iter().map(move |it| (process, it)));
    let (process, gpu) =
        all.max_by_key(|(_, gpu)| gpu.busy_ns).filter(|(_, gpu)| gpu.span_ns > 0)?;
    let unhidden_ns = gpu.exposed_communication_ns.min(gpu.busy_ns);
    let kernels_ns = gpu.compute_ns.min(gpu.busy_ns - unhidden_ns);
    let parts = [
        (part_name(Part::Kernels), kernels_ns),
        (part_name(Part::Communication), unhidden_ns),
        (part_name(Part::Copies), gpu.busy_ns - unhidden_ns - kernels_ns),
        ("idle", gpu.span_ns.saturating_sub(gpu.busy_ns)),
    ];
    let shares =
        parts.map(|(name, ns)| Share { name: name.to_owned(), ns: ns as f64, address: None });
    Some(html! {
        h2 { "Where the time goes" }
        p {
            (printable(&gpu.name))
            @if processes.len() > 1 { " of " (printable(&process.identity.title())) ", the busiest," }
            " from its first work to its last: " (duration(gpu.span_ns as f64)) "."
        }
        (bar(shares.into(), gpu.span_ns as f64, usize::MAX))
    })
}

/// With no steps, the time is divided among kernels, or else functions, or else regions.
fn costliest(site: &Site<'_>) -> Markup {
    let Site { summary, targets, .. } = site;
    let sampled = &summary.sampled;
    let mut all = Vec::<(&str, f64)>::new();
    let mut what = if site.contents.is_filtered {
        "The time of the chosen kernels"
    } else {
        "The time of the kernels"
    };
    all.extend(
        targets.kernels.iter().filter_map(|it| Some((&*it.name, it.timing.total_ns.clone().ok()?))),
    );
    if all.is_empty() {
        what = "The sampled time, by the innermost function";
        let functions = sampled.hot_functions().into_iter();
        all.extend(functions.map(|it| (&sampled.strings[it.function.name], it.cost.own.ns as f64)));
    }
    if all.is_empty() {
        what = "The time in regions, without that of the regions inside them";
        let mut by_name = std::collections::BTreeMap::<&str, f64>::new();
        summary
            .region_tree
            .iter()
            .for_each(|it| *by_name.entry(&it.name).or_default() += it.self_ns as f64);
        all.extend(by_name);
    }
    all.retain(|&(_, ns)| ns > 0.0);
    all.sort_by(|a, b| b.1.total_cmp(&a.1));
    let whole_ns: f64 = all.iter().map(|(_, ns)| ns).sum();
    let rest = all.split_off(ROWS.min(all.len()));
    let mut shares = Vec::from_iter(all.into_iter().map(|(name, ns)| Share {
        name: short(name),
        ns,
        address: targets.address(&Link::Named(name.to_owned())),
    }));
    shares.extend((!rest.is_empty()).then(|| Share {
        name: counted(rest.len(), "other", "others"),
        ns: rest.iter().map(|(_, ns)| ns).sum(),
        address: None,
    }));
    html! {
        @if !shares.is_empty() {
            h2 { "Where the time goes" }
            p { (what) ": " (duration(whole_ns)) " in all." }
            (bar(shares, whole_ns, ROWS))
        }
    }
}

/// The part at the place `rest`, if there is one, stands for many.
fn bar(shares: Vec<Share>, whole_ns: f64, rest: usize) -> Markup {
    let shares = Vec::from_iter(shares.into_iter().filter(|share| share.ns > 0.0).enumerate());
    html! {
        div .parts aria-hidden="true" {
            @for (place, share) in &shares {
                span .rest[*place == rest] style={ "--place:" (place) ";width:" (format!("{:.2}%", 100.0 * share.ns / whole_ns)) }
                    title=(share.name) {}
            }
        }
        ul .legend {
            @for (place, Share { name, ns, address }) in &shares {
                li .rest[*place == rest] style={ "--place:" (place) } {
                    @if let Some(address) = address { a href=(address) { (name) } } @else { (name) }
                    " " b { (duration(*ns)) } " " span .faint { (percent(100.0 * ns / whole_ns)) }
                }
            }
        }
    }
}

fn each_step(site: &Site<'_>, steps: &Steps) -> Markup {
    let each = steps.all.len().div_ceil(STEP_COLUMNS).max(1);
    let ns = |step: &&Step| step.parts.total_ns();
    let shown = steps.all.chunks(each).filter_map(|some| some.iter().max_by_key(ns));
    let tallest_ns = steps.all.iter().filter(|step| step.is_steady()).map(|it| ns(&it)).max();
    html! {
        h3 { "Each step" span .faint {
            " · click one to see it on the timeline; grey ones are not in the mean, and may be cut off"
            @if each > 1 { "; a column is the slowest of " (each) }
        } }
        div #steps {
            @for step in shown {
                @let height = 100.0 * ns(&step) as f64 / tallest_ns.unwrap_or(0).max(1) as f64;
                @let label = format!("{}: {}", printable(&step.name), duration(ns(&step) as f64));
                @if let Some(zoom) = on_axis(site.summary, step.span()) {
                    a href=(address("timeline", &[("zoom", &zoom)])) title=(label) aria-label=(label)
                        .steady[step.is_steady() && step.is_estimated == steps.is_estimated]
                        style=(format!("--height:{:.1}%", height.min(100.0))) {}
                }
            }
        }
    }
}

/// Those of the summary's tables that tell where the time goes.
fn telling_tables(site: &Site<'_>, has_ranks: bool) -> Document {
    let mut is_kept = false;
    let mut document = tables(site.summary, ROWS, Trees::LeftOut);
    document.blocks.retain(|block| {
        if let Block::Heading { text, .. } = block {
            let title = text.split(" (").next().unwrap_or_default();
            is_kept = match title {
                "Ranks" => !has_ranks,
                // Start-up is in these figures, and the steps tell the same without it.
                "GPUs" => site.contents.knows_idle_time() && steps::leading(site.summary).is_none(),
                _ => ["Lines of Python", "Hot functions", "Regions"].contains(&title),
            };
        }
        is_kept && matches!(block, Block::Heading { .. } | Block::Table(_))
    });
    document
}
