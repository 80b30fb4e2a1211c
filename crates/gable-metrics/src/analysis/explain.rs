//! What a metric means, how it is computed, and from which numbers.

use gable_model::{Dispatch, Workload};

use super::tables::PlannedMetric;
use super::{AnalysisError, Metric, Settings};
use crate::engine::{self, Binder, Grouping, Request};
use crate::{Catalogue, Formula, Value};

/// A metric, its formula and its inputs.
#[derive(Debug)]
pub struct Explanation {
    /// The metric and its values.
    pub metric: Metric,
    /// The title of each of those values.
    pub columns: Vec<String>,
    /// As written; one for all columns, or one for each.
    pub formulas: Vec<String>,
    /// The formula of its peak.
    pub peak: Option<String>,
    /// All that they depend on, nearest first.
    pub ingredients: Vec<Ingredient>,
}

/// A quantity, counter or specification that a metric depends on.
#[derive(Debug)]
pub struct Ingredient {
    /// Its name in formulas.
    pub name: String,
    /// Its formula, if it is a quantity.
    pub formula: Option<String>,
    /// Its value over the selected dispatches; for a count, the mean.
    pub value: Value,
}

/// Explains the metric with this id, such as `2.1.0`.
pub fn explain(
    workload: &Workload,
    catalogue: &Catalogue,
    settings: &Settings,
    id: &str,
) -> Result<Explanation, AnalysisError> {
    let find = || {
        let [panel, table, index] =
            id.split('.').map(|part| part.parse::<u32>().ok()).collect::<Option<Vec<_>>>()?[..]
        else {
            return None;
        };
        let table =
            catalogue.panel(panel)?.tables.iter().find(|candidate| candidate.number == table)?;
        let row = table.rows.get(if table.per_channel { 0 } else { index as usize })?;
        Some((format!("{panel}.{}", table.number), table, row, index as usize))
    };
    let arch = &catalogue.arch;
    let (table_id, table, row, index) = find().ok_or_else(|| {
        AnalysisError::NoMatch(format!("`{id}` is not the id of a metric of {arch}, such as 2.1.0; `--list-metrics {arch}` lists them"))
    })?;

    let channel = table.per_channel.then_some(index);
    let names = catalogue.names_under(row.formulas.iter().chain(&row.attributes.peak));
    let names: Vec<_> = names
        .iter()
        .filter(|name| *name != "channel")
        .map(|name| name.replace("[*]", &format!("[{}]", channel.unwrap_or(0))))
        .collect();
    let mut binder = Binder::new(catalogue, workload, settings.normal_unit);
    let metric = PlannedMetric::new(&mut binder, settings.aggregate, &table_id, table, index);
    let inputs = names.iter().map(|name| {
        let node = binder.name(name, channel);
        binder.graph.overall(node, settings.aggregate)
    });
    let inputs: Vec<_> = inputs.collect();

    let selector = settings.filter.resolve(workload)?;
    let pooled: Vec<_> = metric.nodes().chain(inputs.iter().copied()).collect();
    let role = |dispatch: &Dispatch| selector.role(dispatch);
    let request =
        Request { pooled: &pooled, grouped: &[], grouping: Grouping::Kernel, role: &role };
    let scanned =
        engine::scan(&binder.graph, &*workload.source, &request).map_err(AnalysisError::Scan)?;
    let dispatches = scanned.seen.iter().map(|seen| &seen.dispatch);
    settings.filter.check_matches(dispatches, &super::kernels::rank(&scanned.seen))?;

    let ingredients = names.iter().zip(inputs).map(|(name, node)| Ingredient {
        name: name.clone(),
        formula: catalogue.quantities.get(name).map(|quantity| quantity.formula.text()),
        value: scanned.pooled.get(node),
    });
    Ok(Explanation {
        metric: metric.fill(&scanned.pooled),
        columns: table.columns.iter().map(|column| column.title.clone()).collect(),
        formulas: row.formulas.iter().map(Formula::text).collect(),
        peak: row.attributes.peak.as_ref().map(Formula::text),
        ingredients: ingredients.collect(),
    })
}
