//! An analysis as one page, in which selecting a kernel selects it everywhere.

mod choice;
mod diagram;
mod metrics;

use gable_metrics::Terms;
use gable_metrics::analysis::{Analysis, Kernel, KernelResults};
use gable_metrics::roofline::{DataType, Roofline};
use maud::{Markup, html};

use super::{Display, summary, tables, verdict_fields, verdict_title};
use crate::html::{self, Page, script};
use crate::names::{at_level, printable, shortened};
use crate::numbers::{counted, percent};
use crate::roofline::{Scene, web};
use crate::{Block, Cell, ColumnKind, Document, Style};

use choice::Choice;
pub use metrics::detailed_kernels;

const NAME_WIDTH: usize = 64;
const JOB_ROWS: usize = 2000;

/// What a page is made from.
pub struct PageContents<'a> {
    /// What the workload is called.
    pub title: &'a str,
    /// Its kernels and its pooled tables.
    pub analysis: &'a Analysis,
    /// The same tables for each of the first [`detailed_kernels`], if there are several kernels.
    pub per_kernel: Option<&'a Analysis>,
    /// Its roofline.
    pub roofline: &'a Roofline,
    /// The types that the roofline starts with; if empty, that of the selected kernel.
    pub types: &'a [&'static DataType],
}

/// The whole file.
pub fn page(contents: &PageContents<'_>, display: &Display) -> String {
    let PageContents { analysis, roofline, types, .. } = *contents;
    let kernels: Vec<_> = analysis.selected().collect();
    let names: Vec<_> =
        kernels.iter().map(|(one, _)| at_level(&one.name, display.name_level)).collect();
    let short = shortened(&names.iter().map(|name| &**name).collect::<Vec<_>>(), NAME_WIDTH);
    let mut page = Page {
        title: contents.title.to_owned(),
        sections: vec![
            ("kernels", "Kernels"),
            ("roofline", "Roofline"),
            ("memory", "Memory"),
            ("metrics", "Metrics"),
            ("system", "System"),
        ],
        controls: html! {
            select #chosen aria-label="Selected kernel" {
                @for ((kernel, _), name) in kernels.iter().zip(&short) {
                    option value=(kernel.rank) { (kernel.rank) " · " (name) }
                }
                @if kernels.len() > 1 { option value="all" { "All kernels together" } }
            }
        },
        styles: vec![include_str!("page.css")],
        ..Page::default()
    };

    let job = analysis.job.as_ref().filter(|job| job.ranks.len() > 1);
    page.sections.splice(2..2, job.map(|_| ("ranks", "Ranks")));

    let choices = choices(contents);
    let scene = Scene::new(roofline, &roofline.types(), usize::MAX, display.name_level);
    let first_types = if types.is_empty() { &roofline.types_in_use(1) } else { types };
    let first_types: Vec<_> = first_types.iter().map(|one| one.name).collect();
    let plot = web::embed(&mut page, &scene, &first_types, types.is_empty());
    let memory = diagram::embed(&mut page, analysis, &choices);
    let metrics = metrics::embed(&mut page, analysis, &choices, display);
    page.scripts.push(script!("analysis/page/kernels.js"));
    page.body = html! {
        section #kernels { (overview(analysis, &kernels, display)) }
        div #roofline .pair {
            section #verdicts .card aria-label="Verdict" aria-live="polite" {
                @for (((kernel, results), name), short) in kernels.iter().zip(&names).zip(&short) {
                    (verdict(kernel, results, name, short, Terms::of(&analysis.device.arch)))
                }
                (limiters(&kernels))
            }
            section .card aria-label="Roofline" { (plot) }
        }
        @if let Some(job) = job {
            section #ranks { h2 { "The job" } (html::blocks(&crate::job::document(job, JOB_ROWS))) }
        }
        section #memory { h2 { "Memory" } (memory) }
        section #metrics { h2 { "Metrics" } (metrics) }
        section #system { h2 { "System" } (html::table(&tables::system_table(analysis))) }
    };
    page.render()
}

fn choices<'a>(contents: &PageContents<'a>) -> Vec<Choice<'a>> {
    let PageContents { analysis, per_kernel, .. } = *contents;
    let pooled = Some(&analysis.panels[..]);
    let mut choices = vec![Choice { rank: None, quantities: &analysis.quantities, panels: pooled }];
    choices.extend(analysis.selected().map(|(kernel, results)| {
        let own = |details: &'a Analysis| {
            Some(&details.kernels.get(kernel.rank)?.results.as_ref()?.panels[..])
        };
        Choice {
            rank: Some(kernel.rank),
            quantities: &results.quantities,
            panels: per_kernel.map_or(pooled, own),
        }
    }));
    choices
}

fn overview(
    analysis: &Analysis,
    kernels: &[(&Kernel, &KernelResults)],
    display: &Display,
) -> Markup {
    let headline = Document { blocks: vec![Block::Paragraph(summary::headline(analysis))] };
    let mut table = Document::default();
    summary::add_kernel_table(
        &mut table,
        kernels,
        &Display { width: usize::MAX, ..display.clone() },
        Terms::of(&analysis.device.arch),
    );
    html! {
        (html::blocks(&headline))
        @if !analysis.warnings.is_empty() {
            details #warnings {
                summary .warning { (counted(analysis.warnings.len(), "warning", "warnings")) " about these numbers" }
                ul { @for warning in &analysis.warnings { li { (printable(&warning.message)) } } }
            }
        }
        (html::blocks(&table))
    }
}

fn verdict(
    kernel: &Kernel,
    results: &KernelResults,
    name: &str,
    short: &str,
    terms: &Terms,
) -> Markup {
    // The title takes the place of the first field.
    let fields = verdict_fields(kernel, results, terms).split_off(1);
    let full = gable_model::demangled(name);
    html! {
        article data-kernel=(kernel.rank) hidden {
            p .faint {
                "Kernel " (kernel.rank)
                @if let Ok(share) = kernel.timing.percent { " · " (percent(share)) " of kernel time" }
            }
            h2 { (printable(&verdict_title(&results.verdict))) }
            @if full == short {
                p { code { (short) } }
            } @else {
                details { summary { code { (short) } } code .full { (printable(&full)) } }
            }
            (html::blocks(&Document { blocks: vec![Block::Fields(fields)] }))
        }
    }
}

/// For all kernels together: how their time divides among the verdicts.
fn limiters(kernels: &[(&Kernel, &KernelResults)]) -> Markup {
    let mut groups = std::collections::BTreeMap::<_, Vec<_>>::new();
    for (kernel, results) in kernels {
        groups.entry(verdict_title(&results.verdict)).or_default().push(&kernel.timing.percent);
    }
    let row = |(title, shares): (String, Vec<&gable_metrics::Value>)| {
        let share = shares.iter().map(|share| (*share).clone()).reduce(|a, b| match (a, b) {
            (Ok(a), Ok(b)) => Ok(a + b),
            (a, b) => a.or(b),
        });
        let share = share.map(|share| Cell::value(&share, percent)).unwrap_or_default();
        vec![Cell::text(title), Cell::text(shares.len()), share.styled(Style::Strong)]
    };
    let mut rows: Vec<_> = groups.into_iter().map(row).collect();
    rows.sort_by(|a, b| b[2].number.unwrap_or(0.0).total_cmp(&a[2].number.unwrap_or(0.0)));
    let mut document = Document::default();
    document.heading(1, "Where the time goes");
    let numbers = ["Kernels", "Share"].map(|title| ColumnKind::Number.titled(title));
    document.table([&[ColumnKind::Text.titled("Verdict")][..], &numbers].concat(), rows);
    html! { article data-kernel="all" hidden { p .faint { "All kernels together" } (html::blocks(&document)) } }
}
