//! The memory hierarchy as blocks, with the flows on the arrows between them. A diagram is laid
//! out once, and `diagram.js` fills it with the selected kernel's figures.

use std::collections::BTreeMap;
use std::ops::Range;

use gable_metrics::Terms;
use gable_metrics::analysis::{Analysis, MetricPanel, Quantities};
use gable_metrics::roofline::LEVELS;
use gable_model::{Device, Vendor};
use maud::{Markup, html};

use super::choice::Choice;
use crate::Cell;
use crate::html::{self, Page, script};
use crate::memory_chart::{self, MemoryChart};
use crate::numbers::with_unit;

/// A label, and the shared quantity that stands beside it.
type Shown = (&'static str, &'static str);

/// The lane of each of the [`LEVELS`], and what its block shows.
const TRAFFIC_BLOCKS: [(usize, &[Shown]); 5] = [
    (0, &[("Roof", "dram_roof")]),
    (0, &[("Roof", "l3_roof"), ("Hit", "l3_hit_rate")]),
    (0, &[("Roof", "l2_roof"), ("Hit", "l2_hit_rate")]),
    (0, &[("Roof", "l1_roof"), ("Hit", "l1_hit_rate"), ("Coalescing", "coalescing")]),
    (1, &[("Roof", "lds_roof"), ("Conflicts", "lds_conflict_share")]),
];
const PROCESSOR_FIGURES: [Shown; 7] = [
    ("Rate", "flop_rate"),
    ("A call", "flops"),
    ("Vector units", "vector_use"),
    ("Matrix units", "matrix_use"),
    ("Occupancy", "occupancy"),
    ("Active lanes", "active_lanes"),
    ("Waiting for data", "memory_wait"),
];
const CORE_FIGURES: [Shown; 6] = [
    ("Rate", "flop_rate"),
    ("A call", "flops"),
    ("On", "threads"),
    ("Vectorised", "vectorised"),
    ("FP units", "vector_use"),
    ("Issue slots", "issue_use"),
];
/// The figure that sets an arrow's thickness.
const LOAD: &str = "In use";

/// A block or, without a title, the arrow that leads into the block on its level.
struct Part {
    title: Option<String>,
    level: usize,
    lanes: Range<usize>,
    figures: Vec<Figure>,
}

struct Figure {
    label: String,
    meaning: String,
    cell: Cell,
}

/// Gives the page each choice's figures, and returns the diagrams.
pub(super) fn embed(page: &mut Page, analysis: &Analysis, choices: &[Choice<'_>]) -> Markup {
    let device = &analysis.device;
    let of_choices = |parts: &dyn Fn(&Choice<'_>) -> Option<Vec<Part>>| {
        let known = choices.iter().filter_map(|one| Some((one.key(), cells(parts(one)?))));
        known.collect::<BTreeMap<_, _>>()
    };
    let figures = BTreeMap::from([
        ("traffic", of_choices(&|one| Some(traffic(device, one.quantities)))),
        ("chart", of_choices(&|one| Some(detailed(&chart_of(analysis, one.panels?)?)))),
    ]);
    page.data.push(html::data("figures", &figures));
    page.scripts.push(script!("analysis/page/diagram.js"));
    html! {
        div #traffic .card {
            h3 { "Traffic" span .faint { " · the thicker an arrow, the nearer its roof" } }
            div .diagram.across { (layout(&traffic(device, &analysis.quantities))) }
        }
        @if let Some(chart) = chart_of(analysis, &analysis.panels) {
            div #chart .card {
                h3 { "Memory chart" @if let Some(unit) = chart.normalisation() { span .faint { " · counts are " (unit) } } }
                div .wide { div .diagram { (layout(&detailed(&chart))) } }
            }
        }
    }
}

fn chart_of<'a>(analysis: &'a Analysis, panels: &'a [MetricPanel]) -> Option<MemoryChart<'a>> {
    panels.iter().find_map(|panel| MemoryChart::of(panel, &analysis.charts))
}

/// The hierarchy that every device has, from the shared quantities.
fn traffic(device: &Device, quantities: &Quantities) -> Vec<Part> {
    let terms = Terms::of(&device.arch);
    let is_cpu = device.vendor == Vendor::Cpu;
    let figure = |label: &'static str, name: &str| {
        let one = quantities.measurement(name).filter(|_| !(is_cpu && name == "coalescing"))?;
        let cell = Cell::value(&one.value, |number| with_unit(number, &one.info.unit));
        Some(Figure {
            label: label.to_owned(),
            meaning: one.info.description.clone(),
            cell: cell.doubted(one.doubt),
        })
    };
    let block = |title: &str, level, lanes, figures: &[(&'static str, &str)]| {
        let figures = figures.iter().filter_map(|(label, name)| figure(label, name)).collect();
        Part { title: Some(title.to_owned()), level, lanes, figures }
    };
    let mut parts = vec![match is_cpu {
        true => block(terms.processors, 0, 0..1, &CORE_FIGURES),
        false => block(terms.processors, 0, 0..2, &PROCESSOR_FIGURES),
    }];
    let mut depths = [0; 2];
    for (index, title) in terms.levels().rev() {
        let kind = &LEVELS[index];
        let (lane, figures) = TRAFFIC_BLOCKS[index];
        depths[lane] += 1;
        let level = depths[lane];
        let flows = [("Rate", "rate"), ("A call", "bytes"), (LOAD, "use")].into_iter();
        let flows = flows.filter_map(|(label, end)| figure(label, &format!("{}_{end}", kind.stem)));
        parts.push(Part { title: None, level, lanes: lane..lane + 1, figures: flows.collect() });
        parts.push(block(title, level, lane..lane + 1, figures));
    }
    parts
}

fn detailed(chart: &MemoryChart<'_>) -> Vec<Part> {
    let figures = |figures: &[memory_chart::Figure<'_>]| {
        let figure = |one: &memory_chart::Figure<'_>| {
            let info = &one.metric.info;
            Figure {
                label: one.label.to_owned(),
                meaning: format!("{}: {}", info.id, info.description),
                cell: one.cell(),
            }
        };
        figures.iter().map(figure).collect()
    };
    let mut parts = Vec::new();
    for (index, node) in chart.nodes.iter().enumerate() {
        let level = node.level;
        parts.extend(chart.edges.iter().filter(|edge| edge.to == index).map(|edge| Part {
            title: None,
            level,
            lanes: edge.lane..edge.lane + 1,
            figures: figures(&edge.figures),
        }));
        let title = Some(node.title.to_owned());
        let lanes = node.lanes.clone();
        parts.push(Part { title, level, lanes, figures: figures(&node.figures) });
    }
    parts
}

/// Blocks take the grid's odd tracks, and arrows the even ones.
fn layout(parts: &[Part]) -> Markup {
    html! {
        @for part in parts {
            @let track = 2 * part.level + usize::from(part.title.is_some());
            @let place = format!("--level:{track};--lanes:{}/{}", part.lanes.start + 1, part.lanes.end + 1);
            div .block[part.title.is_some()] .flow[part.title.is_none()] style=(place) {
                @if let Some(title) = &part.title { h4 { (title) } }
                dl { @for figure in &part.figures {
                    div title=(html::tooltip(&figure.meaning)) { dt { (figure.label) } dd data-load[figure.label == LOAD] {} }
                } }
            }
        }
    }
}

/// The text and note of each figure, in the order of the layout.
fn cells(parts: Vec<Part>) -> Vec<(String, Option<String>)> {
    let figures = parts.into_iter().flat_map(|part| part.figures);
    figures
        .map(|figure| (figure.cell.text, figure.cell.note.as_deref().map(html::tooltip)))
        .collect()
}
