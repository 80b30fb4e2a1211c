//! The quantities and panels that apply to one architecture.

mod assemble;
mod blocks;
mod chart;
mod inputs;
mod panel;
#[cfg(test)]
mod reference;
mod rule;
mod syntax;
mod yaml;

use std::collections::BTreeMap;

pub use blocks::{Blocks, PC_SAMPLING_PANEL};
pub use chart::{Chart, ChartBlock, ChartFigure, ChartFlow};
pub(crate) use inputs::Input;
pub(crate) use panel::{Measure, Quantity};
pub use panel::{Panel, Row, Table};
pub use rule::Limiter;
pub(crate) use rule::{Rule, Sentence};

use crate::formula::FormulaError;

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
    /// The drawings of those that have one.
    pub charts: Vec<Chart>,
    /// Whether the values that rocprof-compute is known to get wrong are given as it gives them.
    pub as_upstream: bool,
    pub(crate) quantities: BTreeMap<String, Quantity>,
    /// In the order in which they are tried.
    pub(crate) rules: Vec<Rule>,
}

impl Catalogue {
    /// The panel with this number.
    pub fn panel(&self, number: u32) -> Option<&Panel> {
        self.panels.iter().find(|panel| panel.number == number)
    }

    pub(crate) fn shared_quantities(&self) -> impl Iterator<Item = (&String, &Quantity)> {
        self.quantities.iter().filter(|(_, quantity)| quantity.attributes.shared)
    }
}
