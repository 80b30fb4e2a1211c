//! Quantities, and the panels, tables and rows that show them.

use crate::formula::{Formula, Statistic};

#[derive(Debug)]
pub(crate) struct Quantity {
    pub formula: Formula,
    pub attributes: Attributes,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Attributes {
    pub unit: Option<String>,
    pub peak: Option<Formula>,
    pub description: Option<String>,
    /// Means the same on every device, and is computed for every kernel.
    pub shared: bool,
    /// Serves recordings that lack better counters, so none is collected for it.
    pub fallback: bool,
}

impl Attributes {
    pub(super) fn inherit(&mut self, parent: &Self) {
        self.unit = self.unit.take().or_else(|| parent.unit.clone());
        self.peak = self.peak.take().or_else(|| parent.peak.clone());
        self.description = self.description.take().or_else(|| parent.description.clone());
    }
}

/// The tables about one part of the hardware.
#[derive(Debug)]
pub struct Panel {
    /// The first part of its metrics' ids.
    pub number: u32,
    /// A word that selects it.
    pub alias: String,
    /// Its heading.
    pub title: String,
    /// Whether its counters, which cost many passes, are collected only when it is named.
    pub is_optional: bool,
    /// In order of their numbers.
    pub tables: Vec<Table>,
}

/// Metrics that share their columns.
#[derive(Debug)]
pub struct Table {
    /// The second part of its metrics' ids.
    pub number: u32,
    /// Its heading.
    pub title: String,
    /// Whether its one row is repeated for each L2 channel.
    pub per_channel: bool,
    /// The third part of a metric's id is its position here.
    pub rows: Vec<Row>,
    pub(crate) per_kernel: bool,
    pub(crate) columns: Vec<Column>,
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub title: String,
    pub measure: Measure,
}

/// What a column shows of a formula.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Measure {
    Overall,
    Spread(Statistic),
    Peak,
    PercentOfPeak,
}

/// One metric.
#[derive(Debug)]
pub struct Row {
    /// Its name.
    pub title: String,
    /// One for all columns, or one for each.
    pub(crate) formulas: Vec<Formula>,
    pub(crate) attributes: Attributes,
}

impl Row {
    /// What the metric means, in one line.
    pub fn description(&self) -> &str {
        self.attributes.description.as_deref().unwrap_or_default()
    }

    pub(super) fn formulas_and_peak(&self) -> impl Iterator<Item = &Formula> {
        self.formulas.iter().chain(&self.attributes.peak)
    }
}
