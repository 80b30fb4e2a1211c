//! The metric tables: which node gives each cell, and the cells once they have values.

use std::sync::Arc;

use super::{Doubt, Settings};
use crate::catalogue::{Measure, Panel, Row, Table};
use crate::engine::{Binder, NodeId, Totals};
use crate::formula::Operator;
use crate::{Aggregate, Unknown, Value};

/// The tables about one part of the hardware.
#[derive(Debug)]
pub struct MetricPanel {
    /// Its id.
    pub number: u32,
    /// Its heading.
    pub title: String,
    /// Those that were chosen.
    pub tables: Vec<MetricTable>,
}

/// Metrics that share their columns.
#[derive(Debug)]
pub struct MetricTable {
    /// What it is.
    pub info: Arc<TableInfo>,
    /// Those that were chosen.
    pub metrics: Vec<Metric>,
}

/// What a table is.
#[derive(Debug)]
pub struct TableInfo {
    /// Such as `17.2`.
    pub id: String,
    /// Its heading.
    pub title: String,
    /// Whether its rows are L2 channels.
    pub per_channel: bool,
    /// Its columns of numbers.
    pub columns: Vec<ColumnInfo>,
}

/// What a column is.
#[derive(Debug)]
pub struct ColumnInfo {
    /// Its heading.
    pub title: String,
    /// Whether it shows the device's peak, which is the same for every kernel.
    pub is_peak: bool,
    /// Whether it shows a percentage of that peak, and so is not in the metric's unit.
    pub is_percent_of_peak: bool,
}

/// One row of a table.
#[derive(Debug)]
pub struct Metric {
    /// What it is.
    pub info: Arc<MetricInfo>,
    /// One for each column; `None` where the column does not apply to this metric.
    pub cells: Vec<Option<Cell>>,
}

/// What a metric is.
#[derive(Debug)]
pub struct MetricInfo {
    /// Such as `17.2.3`.
    pub id: String,
    /// Its name, or the number of its channel.
    pub title: String,
    /// Its unit, with the normalisation if it has one.
    pub unit: String,
    /// What it means, in one line.
    pub description: String,
}

/// One number of a table.
#[derive(Clone, Debug)]
pub struct Cell {
    /// The number, or why there is none.
    pub value: Value,
    /// What is impossible about it, if anything.
    pub doubt: Option<Doubt>,
}

pub(super) struct PlannedMetric {
    pub info: Arc<MetricInfo>,
    cells: Vec<Option<(Measure, NodeId)>>,
    peak: Option<NodeId>,
    clamped_shares: Vec<NodeId>,
}

struct PlannedTable {
    info: Arc<TableInfo>,
    per_kernel: bool,
    metrics: Vec<PlannedMetric>,
}

pub(super) struct TablePlan<'a> {
    panels: Vec<(&'a Panel, Vec<PlannedTable>)>,
}

impl<'a> TablePlan<'a> {
    pub fn new(binder: &mut Binder<'a>, settings: &Settings) -> Self {
        let catalogue = binder.catalogue;
        let panels = catalogue.panels.iter().map(|panel| {
            let chosen = panel
                .tables
                .iter()
                .filter(|table| settings.blocks.has_table(panel.number, table.number));
            (panel, chosen.map(|table| plan_table(binder, settings, panel, table)).collect())
        });
        Self { panels: panels.collect() }
    }

    fn metrics(&self, for_kernel: bool) -> impl Iterator<Item = &PlannedMetric> {
        let tables = self.panels.iter().flat_map(|(_, tables)| tables);
        tables.filter(move |table| table.per_kernel || !for_kernel).flat_map(|table| &table.metrics)
    }

    pub fn nodes(&self, for_kernel: bool) -> impl Iterator<Item = NodeId> {
        self.metrics(for_kernel).flat_map(PlannedMetric::nodes)
    }

    pub fn clamp_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.metrics(false).flat_map(|metric| &metric.clamped_shares).copied()
    }

    /// Each metric that clamps a difference, with the largest share that it cut off.
    pub fn clamped(&self, totals: &Totals) -> impl Iterator<Item = (&MetricInfo, f64)> {
        self.metrics(false).filter_map(|metric| {
            let shares = metric.clamped_shares.iter().filter_map(|node| totals.get(*node).ok());
            Some((&*metric.info, shares.reduce(f64::max)?))
        })
    }

    pub fn fill(&self, totals: &Totals, for_kernel: bool) -> Vec<MetricPanel> {
        let panels = self.panels.iter().map(|(panel, tables)| {
            let tables =
                tables.iter().filter(|table| table.per_kernel || !for_kernel).map(|table| {
                    MetricTable {
                        info: Arc::clone(&table.info),
                        metrics: table.metrics.iter().map(|metric| metric.fill(totals)).collect(),
                    }
                });
            MetricPanel {
                number: panel.number,
                title: panel.title.clone(),
                tables: tables.collect(),
            }
        });
        panels.filter(|panel| !panel.tables.is_empty()).collect()
    }
}

fn plan_table<'a>(
    binder: &mut Binder<'a>,
    settings: &Settings,
    panel: &Panel,
    table: &'a Table,
) -> PlannedTable {
    let id = format!("{}.{}", panel.number, table.number);
    // With no count of channels, one row shows why the table is unknown or gives channel 0.
    let count = if table.per_channel { binder.channels().unwrap_or(1) } else { table.rows.len() };
    let chosen =
        (0..count).filter(|index| settings.blocks.has_row(panel.number, table.number, *index));
    let metrics = chosen
        .map(|index| PlannedMetric::new(binder, settings.aggregate, &id, table, index))
        .collect();
    let columns = table.columns.iter().map(|column| ColumnInfo {
        title: column.title.clone(),
        is_peak: column.measure == Measure::Peak,
        is_percent_of_peak: column.measure == Measure::PercentOfPeak,
    });
    let info = TableInfo {
        id,
        title: table.title.clone(),
        per_channel: table.per_channel,
        columns: columns.collect(),
    };
    PlannedTable {
        info: Arc::new(info),
        per_kernel: table.per_kernel || settings.per_kernel,
        metrics,
    }
}

impl PlannedMetric {
    pub fn new<'a>(
        binder: &mut Binder<'a>,
        aggregate: Aggregate,
        table_id: &str,
        table: &'a Table,
        index: usize,
    ) -> Self {
        let channel = table.per_channel.then_some(index);
        let row = &table.rows[if table.per_channel { 0 } else { index }];
        let info = MetricInfo {
            id: format!("{table_id}.{index}"),
            title: channel.map_or_else(|| row.title.clone(), |channel| channel.to_string()),
            unit: unit(binder, row),
            description: row.description().to_owned(),
        };
        let values: Vec<_> =
            row.formulas.iter().map(|formula| binder.formula(formula, channel)).collect();
        let peak = row.attributes.peak.as_ref().map(|formula| binder.formula(formula, channel));

        let graph = &mut binder.graph;
        let peak = peak.map(|peak| graph.overall(peak, aggregate));
        let cells = table.columns.iter().enumerate().map(|(index, column)| {
            let value = *values.get(index).unwrap_or(&values[0]);
            let node = match column.measure {
                Measure::Overall => graph.overall(value, aggregate),
                Measure::Spread(statistic) => graph.statistic(statistic, value),
                Measure::Peak => peak?,
                Measure::PercentOfPeak => {
                    let peak = peak.filter(|_| info.unit != Doubt::PERCENT)?;
                    let factors = [graph.overall(values[0], aggregate), graph.constant(Ok(100.0))];
                    let scaled = graph.apply(Operator::Multiply, &factors);
                    graph.apply(Operator::Divide, &[scaled, peak])
                }
            };
            Some((column.measure, node))
        });
        let cells = cells.collect();
        Self { info: Arc::new(info), cells, peak, clamped_shares: graph.clamped_shares(values[0]) }
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.cells.iter().flatten().map(|(_, node)| *node).chain(self.peak)
    }

    pub fn fill(&self, totals: &Totals) -> Metric {
        let peak = self.peak.and_then(|peak| totals.get(peak).ok());
        let cell = |(measure, node): (Measure, NodeId)| {
            let value: Result<f64, Unknown> = totals.get(node);
            let doubt = match measure {
                Measure::Peak => None,
                Measure::PercentOfPeak => Doubt::about(&value, "", Some(100.0)),
                _ => Doubt::about(&value, &self.info.unit, peak),
            };
            Cell { value, doubt }
        };
        Metric {
            info: Arc::clone(&self.info),
            cells: self.cells.iter().map(|planned| planned.map(cell)).collect(),
        }
    }
}

fn unit(binder: &Binder<'_>, row: &Row) -> String {
    let unit = row.attributes.unit.clone().unwrap_or_default();
    if unit.is_empty() || !binder.catalogue.is_normalised(row) {
        return unit;
    }
    format!("{unit} {}", binder.normal_unit.quantity().replace('_', " "))
}
