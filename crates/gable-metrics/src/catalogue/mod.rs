//! The quantities and panels that apply to one architecture.

mod assemble;
mod blocks;
mod inputs;
#[cfg(test)]
mod reference;
mod rule;
mod syntax;
mod yaml;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use blocks::{Blocks, PC_SAMPLING_PANEL};
pub(crate) use inputs::Input;
pub use rule::Limiter;
pub(crate) use rule::{Rule, Sentence};

use crate::formula::{Formula, FormulaError, Source, Statistic};

const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/catalogue.rs"));

/// Why a catalogue could not be made or used.
#[derive(Debug, thiserror::Error)]
pub enum CatalogueError {
    /// A file has a mistake.
    #[error(transparent)]
    Formula(#[from] FormulaError),
    /// No file declares the architecture.
    #[error(
        "there are no metrics for the architecture `{arch}`; gable knows {known} and NVIDIA's sm_*"
    )]
    UnknownArchitecture {
        /// What was asked for.
        arch: String,
        /// What is declared.
        known: String,
    },
    /// An id or alias names nothing.
    #[error(
        "`{block}` is no panel, table or metric of {arch}; `gable analyze --list-metrics {arch}` lists them"
    )]
    UnknownBlock {
        /// What was asked for.
        block: String,
        /// The catalogue's architecture.
        arch: String,
    },
}

/// The quantities and panels that apply to one architecture.
#[derive(Debug)]
pub struct Catalogue {
    /// The architecture.
    pub arch: String,
    /// In order of their numbers.
    pub panels: Vec<Panel>,
    pub(crate) quantities: BTreeMap<String, Quantity>,
    /// In the order in which they are tried.
    pub(crate) rules: Vec<Rule>,
}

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
}

impl Attributes {
    fn inherit(&mut self, parent: &Self) {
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

    fn formulas_and_peak(&self) -> impl Iterator<Item = &Formula> {
        self.formulas.iter().chain(&self.attributes.peak)
    }
}

impl Catalogue {
    /// gable's own definitions for an architecture.
    pub fn built_in(arch: &str) -> Result<Self, CatalogueError> {
        Self::extended(arch, &[], &[])
    }

    /// gable's definitions, then those of `files`, which may override quantities, rules and
    /// panels. Panels in rocprof-compute's YAML take the place of all built-in ones, as they do there.
    pub fn extended(
        arch: &str,
        files: &[Arc<Source>],
        yaml_panels: &[Arc<Source>],
    ) -> Result<Self, CatalogueError> {
        let built_in = BUILT_IN.iter().map(|(name, text)| Source::new(*name, *text));
        assemble::assemble(arch, &built_in.collect::<Vec<_>>(), files, yaml_panels)
    }

    /// The panel with this number.
    pub fn panel(&self, number: u32) -> Option<&Panel> {
        self.panels.iter().find(|panel| panel.number == number)
    }

    pub(crate) fn shared_quantities(&self) -> impl Iterator<Item = (&String, &Quantity)> {
        self.quantities.iter().filter(|(_, quantity)| quantity.attributes.shared)
    }
}
