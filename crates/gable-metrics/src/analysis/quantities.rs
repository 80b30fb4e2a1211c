//! The quantities that mean the same on every device, for verdicts, rooflines and comparisons.

use std::sync::Arc;

use super::Doubt;
use crate::engine::{Binder, NodeId, Totals};
use crate::{Aggregate, Unknown, Value};

/// What a quantity is.
#[derive(Debug)]
pub struct QuantityInfo {
    /// Its name in formulas.
    pub name: String,
    /// Its unit; empty if it has none.
    pub unit: String,
    /// What it means, in one line.
    pub description: String,
}

/// A quantity and its value.
#[derive(Clone, Debug)]
pub struct Measurement {
    /// What it is.
    pub info: Arc<QuantityInfo>,
    /// Its value.
    pub value: Value,
    /// What is impossible about the value, if anything.
    pub doubt: Option<Doubt>,
}

/// The shared quantities of some dispatches, in order of name.
#[derive(Clone, Debug)]
pub struct Quantities(Vec<Measurement>);

impl Quantities {
    /// The quantity of this name in `catalogue/shared.gable`.
    pub fn measurement(&self, name: &str) -> Option<&Measurement> {
        self.0
            .binary_search_by(|other| other.info.name.as_str().cmp(name))
            .ok()
            .map(|index| &self.0[index])
    }

    /// Its value.
    pub fn get(&self, name: &str) -> Value {
        self.measurement(name).map_or_else(
            || Err(Unknown::stated(&format!("`{name}` is not a shared quantity"))),
            |found| found.value.clone(),
        )
    }

    /// Every quantity.
    pub fn iter(&self) -> impl Iterator<Item = &Measurement> {
        self.0.iter()
    }
}

pub(super) struct PlannedQuantity {
    info: Arc<QuantityInfo>,
    node: NodeId,
    peak: Option<NodeId>,
}

impl PlannedQuantity {
    pub fn new<'a>(binder: &mut Binder<'a>, name: &'a str) -> Self {
        let attributes = binder.catalogue.quantities.get(name).map(|quantity| &quantity.attributes);
        let info = QuantityInfo {
            name: name.to_owned(),
            unit: attributes.and_then(|own| own.unit.clone()).unwrap_or_default(),
            description: attributes.and_then(|own| own.description.clone()).unwrap_or_default(),
        };
        let node = binder.name(name, None);
        let peak =
            attributes.and_then(|own| own.peak.as_ref()).map(|peak| binder.formula(peak, None));
        let mut overall = |node| binder.graph.overall(node, Aggregate::Totals);
        Self { info: Arc::new(info), node: overall(node), peak: peak.map(overall) }
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        [self.node].into_iter().chain(self.peak)
    }

    pub fn fill(&self, totals: &Totals) -> Measurement {
        let value = totals.get(self.node);
        let doubt =
            Doubt::about(&value, &self.info.unit, self.peak.and_then(|peak| totals.get(peak).ok()));
        Measurement { info: Arc::clone(&self.info), value, doubt }
    }
}

pub(super) struct QuantityPlan(Vec<PlannedQuantity>);

impl QuantityPlan {
    pub fn new(binder: &mut Binder<'_>) -> Self {
        let catalogue = binder.catalogue;
        Self(
            catalogue
                .shared_quantities()
                .map(|(name, _)| PlannedQuantity::new(binder, name))
                .collect(),
        )
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.0.iter().flat_map(PlannedQuantity::nodes)
    }

    pub fn fill(&self, totals: &Totals) -> Quantities {
        Quantities(self.0.iter().map(|quantity| quantity.fill(totals)).collect())
    }
}
