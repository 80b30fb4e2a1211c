//! Keeps the statements that apply to one architecture, and checks that they fit together.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::panel::{Attributes, Column, Measure, Panel, Quantity, Row, Table};
use super::syntax::{self, Kind, Statement, TableHeader};
use super::{Catalogue, CatalogueError, yaml};
use crate::formula::{Formula, FormulaError, Source};
use crate::terms::Terms;

pub(super) const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/catalogue.rs"));

/// NVIDIA's counter names carry over between chips, so a new one needs no declaration.
const NVIDIA_PREFIX: &str = "sm_";
const NVIDIA: &str = "nvidia";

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
        assemble(arch, &built_in.collect::<Vec<_>>(), files, yaml_panels)
    }
}

fn assemble(
    arch: &str,
    built_in: &[Arc<Source>],
    own: &[Arc<Source>],
    yaml_panels: &[Arc<Source>],
) -> Result<Catalogue, CatalogueError> {
    let yaml_names = (!yaml_panels.is_empty()).then(yaml::names);
    let sources: Vec<_> = built_in.iter().chain(&yaml_names).chain(own).cloned().collect();
    let files = sources.iter().map(syntax::parse).collect::<Result<Vec<_>, _>>()?;
    let architectures: BTreeMap<&str, &[String]> = (files.iter().flatten())
        .filter_map(|statement| match &statement.kind {
            Kind::Architecture { name, families } => Some((name.as_str(), families.as_slice())),
            _ => None,
        })
        .collect();
    for (source, statements) in sources.iter().zip(&files) {
        check_tags(source, statements, &architectures)?;
    }
    let tags = tags_of(arch, &architectures)?;

    let mut catalogue = Catalogue {
        arch: arch.to_owned(),
        panels: Vec::new(),
        charts: Vec::new(),
        as_upstream: false,
        quantities: BTreeMap::new(),
        rules: Vec::new(),
    };
    for (index, (source, statements)) in sources.iter().zip(files).enumerate() {
        if index == built_in.len() && !yaml_panels.is_empty() {
            catalogue.panels = yaml::panels(yaml_panels)?;
        }
        add_file(&mut catalogue, source, statements, &tags)?;
        if index + 1 == built_in.len() {
            catalogue.rules.iter_mut().for_each(|rule| rule.reword(Terms::of(arch)));
        }
    }
    catalogue.check_names()?;
    inherit_attributes(&mut catalogue);
    for panel in &mut catalogue.panels {
        panel.tables.retain(|table| !table.rows.is_empty());
        panel.tables.sort_by_key(|table| table.number);
        panel.tables.iter_mut().for_each(settle_columns);
    }
    catalogue.panels.retain(|panel| !panel.tables.is_empty());
    catalogue.panels.sort_by_key(|panel| panel.number);
    catalogue.charts.retain_mut(|chart| {
        let panel = catalogue.panels.iter().find(|panel| panel.number == chart.panel);
        panel.inspect(|panel| chart.bind(panel)).is_some()
    });
    Ok(catalogue)
}

/// The architecture and its families. A family's name stands for its first member.
fn tags_of(
    arch: &str,
    architectures: &BTreeMap<&str, &[String]>,
) -> Result<Vec<String>, CatalogueError> {
    let first_member =
        || architectures.values().find(|families| families.iter().any(|family| family == arch));
    let mut tags = vec![arch.to_owned()];
    match architectures.get(arch).or_else(first_member) {
        Some(families) => tags.extend_from_slice(families),
        None if arch.starts_with(NVIDIA_PREFIX) => tags.push(NVIDIA.to_owned()),
        None => {
            let known = architectures.keys().copied().collect::<Vec<_>>().join(", ");
            return Err(CatalogueError::UnknownArchitecture { arch: arch.to_owned(), known });
        }
    }
    Ok(tags)
}

/// A misspelt tag would drop a definition in silence.
fn check_tags(
    source: &Source,
    statements: &[Statement],
    architectures: &BTreeMap<&str, &[String]>,
) -> Result<(), FormulaError> {
    let families = architectures.values().flat_map(|families| families.iter().map(String::as_str));
    let known: BTreeSet<&str> =
        families.chain(architectures.keys().copied()).chain([NVIDIA]).collect();
    let mut tags = statements.iter().flat_map(|statement| &statement.condition.tags);
    match tags
        .find(|tag| !known.contains(tag.name.as_str()) && !tag.name.starts_with(NVIDIA_PREFIX))
    {
        Some(tag) => Err(source.error(
            tag.span.clone(),
            format!("no `architecture` statement declares `{}`", tag.name),
        )),
        None => Ok(()),
    }
}

fn add_file(
    catalogue: &mut Catalogue,
    source: &Source,
    statements: Vec<Statement>,
    tags: &[String],
) -> Result<(), FormulaError> {
    let mut file_applies = true;
    let mut new_rules = 0;
    // `None` until the file has started one.
    let mut panel_applies = None;
    let mut table_applies = None;
    for Statement { condition, start, kind } in statements {
        let misplaced = |message: &str| source.error(start..start + 1, message);
        let applies = condition.holds(tags);
        match kind {
            Kind::Architecture { .. } => {}
            Kind::For => file_applies = applies,
            Kind::Let { name, formula, attributes } => {
                if file_applies && applies {
                    define(catalogue, name, formula, attributes);
                }
            }
            Kind::Rule(rule) if file_applies && applies => {
                // A later file's new rules are tried first, so that users' own can win.
                if let Some(earlier) =
                    catalogue.rules.iter_mut().find(|earlier| earlier.name == rule.name)
                {
                    *earlier = rule;
                } else {
                    catalogue.rules.insert(new_rules, rule);
                    new_rules += 1;
                }
            }
            Kind::Chart(chart) if file_applies => {
                catalogue.charts.retain(|earlier| earlier.panel != chart.panel);
                catalogue.charts.push(chart);
            }
            Kind::Rule(_) | Kind::Chart(_) => {}
            Kind::Panel { number, alias, title, is_optional } => {
                panel_applies = Some(file_applies && applies);
                table_applies = None;
                if file_applies && applies {
                    catalogue.panels.retain(|panel| panel.number != number);
                    catalogue.panels.push(Panel {
                        number,
                        alias,
                        title,
                        is_optional,
                        tables: Vec::new(),
                    });
                }
            }
            Kind::Table(header) => {
                let applies = panel_applies
                    .ok_or_else(|| misplaced("a table needs a `panel` above it"))?
                    && file_applies
                    && applies;
                table_applies = Some(applies);
                if let Some(panel) = catalogue.panels.last_mut().filter(|_| applies) {
                    add_table(panel, header);
                }
            }
            Kind::Row { title, formula, attributes } => {
                let applies = table_applies
                    .ok_or_else(|| misplaced("a row needs a `table` above it"))?
                    && file_applies
                    && applies;
                let table = catalogue.panels.last_mut().and_then(|panel| panel.tables.last_mut());
                if let Some(table) = table.filter(|_| applies) {
                    if table.per_channel && !table.columns.is_empty() && !table.rows.is_empty() {
                        return Err(misplaced(
                            "a table with `per channel` and `columns` takes one formula",
                        ));
                    }
                    table.rows.push(Row { title, formulas: vec![formula], attributes });
                }
            }
        }
    }
    Ok(())
}

fn define(catalogue: &mut Catalogue, name: String, formula: Formula, mut attributes: Attributes) {
    if let Some(earlier) = catalogue.quantities.get(&name) {
        attributes.inherit(&earlier.attributes);
        attributes.shared |= earlier.attributes.shared;
    }
    catalogue.quantities.insert(name, Quantity { formula, attributes });
}

fn add_table(panel: &mut Panel, header: TableHeader) {
    let TableHeader { number, title, per_channel, per_kernel, columns } = header;
    panel.tables.retain(|table| table.number != number);
    panel.tables.push(Table { number, title, per_channel, per_kernel, columns, rows: Vec::new() });
}

/// A row that only names a quantity takes what it lacks from there, and from what that names.
fn inherit_attributes(catalogue: &mut Catalogue) {
    let tables = catalogue.panels.iter_mut().flat_map(|panel| &mut panel.tables);
    for row in tables.flat_map(|table| &mut table.rows) {
        let mut formula = &row.formulas[0];
        while let Some(quantity) =
            formula.shown_name().and_then(|name| catalogue.quantities.get(name))
        {
            row.attributes.inherit(&quantity.attributes);
            formula = &quantity.formula;
        }
    }
}

/// Gives a table that named no columns its own: `avg`, or per channel one for each formula.
fn settle_columns(table: &mut Table) {
    if !table.columns.is_empty() {
        return;
    }
    let overall = |title: &str| Column { title: title.to_owned(), measure: Measure::Overall };
    if table.per_channel {
        table.columns = table.rows.iter().map(|row| overall(&row.title)).collect();
        let descriptions: Vec<_> = table.rows.iter().map(Row::description).collect();
        let description = Some(descriptions.join(" "));
        let attributes = Attributes { description, ..table.rows[0].attributes.clone() };
        let formulas = table.rows.drain(..).flat_map(|row| row.formulas).collect();
        table.rows.push(Row { title: table.title.clone(), formulas, attributes });
    } else {
        table.columns.push(overall("Avg"));
    }
}
