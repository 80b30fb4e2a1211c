//! What counters add to a page: the roofline, the memory diagrams and the metric tables. All follow
//! the selected kernel.

mod choice;
mod diagram;
mod metrics;
pub(crate) mod source;

use gable_metrics::analysis::Analysis;
use gable_metrics::roofline::{DataType, Roofline};
use maud::Markup;

use super::{Display, verdict_title};
use crate::html::Page;
use crate::numbers::percent;
use crate::roofline::{Scene, web};
use crate::{Cell, ColumnKind, Document, Style};

use choice::Choice;
pub use metrics::detailed_kernels;

/// What a page has from a recording's counters.
#[derive(Clone, Copy)]
pub struct Counted<'a> {
    /// Its kernels and its pooled tables.
    pub analysis: &'a Analysis,
    /// The same tables for each of the first [`detailed_kernels`], if there are several kernels.
    pub per_kernel: Option<&'a Analysis>,
    /// Its roofline.
    pub roofline: &'a Roofline,
    /// The types that the roofline starts with; if empty, that of the selected kernel.
    pub types: &'a [&'static DataType],
}

pub(crate) struct Pictures {
    pub roofline: Markup,
    pub memory: Markup,
    pub metrics: Markup,
}

/// Gives the page the data and the scripts of the pictures.
pub(crate) fn embed(page: &mut Page, counted: &Counted<'_>, display: &Display) -> Pictures {
    let Counted { analysis, roofline, types, .. } = *counted;
    let choices = choices(counted);
    let scene = Scene::new(roofline, &roofline.types(), usize::MAX, display.name_level);
    let first_types = if types.is_empty() { &roofline.types_in_use(1) } else { types };
    let first_types: Vec<_> = first_types.iter().map(|one| one.name).collect();
    page.styles.push(include_str!("counters.css"));
    Pictures {
        roofline: web::embed(page, &scene, &first_types, types.is_empty()),
        memory: diagram::embed(page, analysis, &choices),
        metrics: metrics::embed(page, analysis, &choices, display),
    }
}

fn choices<'a>(counted: &Counted<'a>) -> Vec<Choice<'a>> {
    let Counted { analysis, per_kernel, .. } = *counted;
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

/// For all kernels together: how their time divides among the verdicts.
pub(crate) fn limiters(analysis: &Analysis) -> Document {
    let mut groups = std::collections::BTreeMap::<_, Vec<_>>::new();
    for (kernel, results) in analysis.selected() {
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
    let numbers = ["Kernels", "Share"].map(|title| ColumnKind::Number.titled(title));
    document.table([&[ColumnKind::Text.titled("Verdict")][..], &numbers].concat(), rows);
    document
}
