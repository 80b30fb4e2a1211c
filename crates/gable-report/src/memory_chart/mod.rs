//! The memory chart: the blocks that a request passes on its way from a wave to memory, and the
//! flows between them. It lies on a grid, with levels from top to bottom and lanes side by side.
//! The catalogue has the layout.

mod drawing;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use gable_metrics::analysis::{Chart, ChartFigure, Metric, MetricPanel};

use crate::Cell;
use crate::numbers::{percent, scaled, significant, with_unit};

/// The figures of a panel, each in its place.
#[derive(Debug)]
pub struct MemoryChart<'a> {
    /// Outwards from the compute units.
    pub nodes: Vec<Node<'a>>,
    /// The flows of requests between them.
    pub edges: Vec<Edge<'a>>,
}

/// A block of the hardware.
#[derive(Debug)]
pub struct Node<'a> {
    /// Its name.
    pub title: &'a str,
    /// Its row of the grid.
    pub level: usize,
    /// Its columns of the grid.
    pub lanes: Range<usize>,
    /// What happened inside it.
    pub figures: Vec<Figure<'a>>,
}

/// Requests from a node to one on the next level.
#[derive(Debug)]
pub struct Edge<'a> {
    /// The sender's place in [`MemoryChart::nodes`].
    pub from: usize,
    /// The receiver's place in [`MemoryChart::nodes`].
    pub to: usize,
    /// Its column of the grid.
    pub lane: usize,
    /// How much flowed.
    pub figures: Vec<Figure<'a>>,
}

/// One metric in the chart.
#[derive(Debug)]
pub struct Figure<'a> {
    /// A name that is enough in its place.
    pub label: &'a str,
    /// Its id, meaning and value.
    pub metric: &'a Metric,
}

impl<'a> MemoryChart<'a> {
    /// The chart of a panel, from among `layouts`. There is none unless its layout has a place for
    /// every row, so that no row is hidden, and most of its places are filled.
    pub fn of(panel: &'a MetricPanel, layouts: &'a [Chart]) -> Option<Self> {
        let layout = layouts.iter().find(|layout| layout.panel == panel.number)?;
        let metrics = panel.tables.iter().flat_map(|table| &table.metrics);
        let by_id = metrics.map(|metric| (metric.info.id.as_str(), metric)).collect();
        let chart = Self::placed(layout, &by_id);
        let shown: HashSet<_> = chart.figures().map(|figure| &figure.metric.info.id).collect();
        let is_well_filled = 2 * chart.figures().count() > layout.figures().count();
        (shown.len() == by_id.len() && is_well_filled).then_some(chart)
    }

    fn placed(layout: &'a Chart, by_id: &HashMap<&str, &'a Metric>) -> Self {
        let figure = |place: &'a ChartFigure| {
            Some(Figure { label: &place.label, metric: by_id.get(place.metric.as_deref()?)? })
        };
        let figures = |places: &'a [ChartFigure]| places.iter().filter_map(figure).collect();
        let mut chart = Self { nodes: Vec::new(), edges: Vec::new() };
        for (to, block) in layout.blocks.iter().enumerate() {
            chart.edges.extend(block.inflows.iter().map(|flow| Edge {
                from: flow.from,
                to,
                lane: flow.lane,
                figures: figures(&flow.figures),
            }));
            chart.nodes.push(Node {
                title: &block.title,
                level: block.level,
                lanes: block.lanes.clone(),
                figures: figures(&block.figures),
            });
        }
        chart
    }

    /// The figures of all nodes and edges.
    pub fn figures(&self) -> impl Iterator<Item = &Figure<'a>> {
        let inside = self.nodes.iter().flat_map(|node| &node.figures);
        inside.chain(self.edges.iter().flat_map(|edge| &edge.figures))
    }

    /// What the chart's counts are divided by, such as `per wave`.
    pub fn normalisation(&self) -> Option<&str> {
        let mut flows = self.edges.iter().flat_map(|edge| &edge.figures);
        flows.find_map(|figure| figure.metric.info.unit.strip_prefix("Requests "))
    }
}

impl Figure<'_> {
    /// The value in a few characters, with the reason if it is unknown or in doubt.
    pub fn cell(&self) -> Cell {
        let Some(Some(cell)) = self.metric.cells.first() else { return Cell::default() };
        Cell::value(&cell.value, |number| brief(number, &self.metric.info.unit)).doubted(cell.doubt)
    }
}

/// A count goes without its unit, which its label implies.
fn brief(number: f64, unit: &str) -> String {
    let count = || scaled(number, "").replace(' ', "");
    match unit {
        "Percent" => percent(number),
        "Bytes" | "Bytes/s" | "GB/s" => with_unit(number, unit),
        "Bytes per Work-item" => scaled(number, "B"),
        "Cycles" if number < 1e4 => format!("{} cyc", significant(number)),
        _ if unit.starts_with("Cycles") => format!("{} cyc", count()),
        _ => count(),
    }
}
