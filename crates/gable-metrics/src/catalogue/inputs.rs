//! What the names in formulas stand for, and which of them a metric depends on.

use std::collections::{BTreeSet, HashMap};

use gable_model::column;

use super::panel::Attributes;
use super::{Blocks, Catalogue, CatalogueError, Quantity, Row, Rule};
use crate::formula::{Formula, FormulaError, Term};

/// The most levels that a formula may have once its quantities are written out.
const MAX_EXPANDED_DEPTH: usize = 400;

/// What a name in a formula stands for.
pub(crate) enum Input<'a> {
    Quantity(&'a Quantity),
    /// A counter, or a fact about the launch.
    Column,
    Ceiling(&'a str),
    Specification(&'a str),
    AsUpstream,
    Norm,
    Channel,
}

fn is_counter(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_uppercase()) || name.contains("__")
}

impl Catalogue {
    pub(crate) fn input<'a>(&'a self, name: &'a str) -> Option<Input<'a>> {
        if let Some(quantity) = self.quantities.get(name) {
            Some(Input::Quantity(quantity))
        } else if let Some(ceiling) = name.strip_prefix("$ceiling.") {
            Some(Input::Ceiling(ceiling))
        } else if let Some(specification) = name.strip_prefix('$') {
            Some(Input::Specification(specification))
        } else if is_counter(name) || column::LAUNCH.contains(&name) {
            Some(Input::Column)
        } else {
            match name {
                "as_upstream" => Some(Input::AsUpstream),
                "norm" => Some(Input::Norm),
                "channel" => Some(Input::Channel),
                _ => None,
            }
        }
    }

    /// Every name that the formulas depend on, through other quantities too, nearest first.
    /// The channels of a counter appear once, as `NAME[*]`.
    pub(crate) fn names_under<'a>(
        &'a self,
        formulas: impl IntoIterator<Item = &'a Formula>,
    ) -> Vec<String> {
        self.names_through(formulas, |_| true)
    }

    /// The same, without looking into the quantities that `descend` refuses.
    fn names_through<'a>(
        &'a self,
        formulas: impl IntoIterator<Item = &'a Formula>,
        descend: impl Fn(&Attributes) -> bool,
    ) -> Vec<String> {
        let mut pending: std::collections::VecDeque<_> = formulas.into_iter().collect();
        let mut names = Vec::new();
        let mut seen = BTreeSet::new();
        while let Some(formula) = pending.pop_front() {
            for expr in formula.root.walk() {
                let name = match &expr.term {
                    Term::Name(name) => name.clone(),
                    Term::Channel(counter) => format!("{counter}[*]"),
                    _ => continue,
                };
                if seen.insert(name.clone()) {
                    let quantity = self.quantities.get(&name).filter(|it| descend(&it.attributes));
                    pending.extend(quantity.map(|quantity| &quantity.formula));
                    names.push(name);
                }
            }
        }
        names
    }

    /// The counters that these panels, tables or metrics need under any normalisation. With none
    /// named, those of every shared quantity and rule, and of every panel that is not optional.
    pub fn counters(&self, blocks: &[String]) -> Result<BTreeSet<String>, CatalogueError> {
        Ok(self.counter_groups(blocks)?.into_iter().flatten().collect())
    }

    /// The same as [`Self::counters`], in a group for each metric. Shared quantities come first.
    pub fn counter_groups(
        &self,
        blocks: &[String],
    ) -> Result<Vec<BTreeSet<String>>, CatalogueError> {
        let selection = Blocks::parse(self, blocks)?;
        let mut formulas: Vec<&Formula> = Vec::new();
        if blocks.is_empty() {
            formulas.extend(self.shared_quantities().map(|(_, quantity)| &quantity.formula));
            formulas.extend(self.rules.iter().flat_map(Rule::formulas));
        }
        for panel in self.panels.iter().filter(|panel| !(panel.is_optional && blocks.is_empty())) {
            for table in &panel.tables {
                let rows = table.rows.iter().enumerate().filter(|(index, _)| {
                    selection.has_row(panel.number, table.number, *index)
                        || table.per_channel && selection.has_table(panel.number, table.number)
                });
                formulas.extend(rows.flat_map(|(_, row)| row.formulas_and_peak()));
            }
        }
        if self.names_under(formulas.iter().copied()).iter().any(|name| name == "norm") {
            let norms =
                ["per_wave", "per_cycle"].iter().filter_map(|name| self.quantities.get(*name));
            formulas.extend(norms.map(|quantity| &quantity.formula));
        }
        let mut seen = BTreeSet::new();
        let groups = formulas.into_iter().map(|formula| self.counters_under(formula));
        Ok(groups.filter(|group| !group.is_empty() && seen.insert(group.clone())).collect())
    }

    /// The counters that a quantity needs; none if there is no such quantity.
    pub fn counters_of(&self, quantity: &str) -> BTreeSet<String> {
        let found = self.quantities.get(quantity);
        found.map(|quantity| self.counters_under(&quantity.formula)).unwrap_or_default()
    }

    fn counters_under(&self, formula: &Formula) -> BTreeSet<String> {
        let is_recorded = |name: &String| {
            is_counter(name)
                && !name.starts_with('$')
                && !self.quantities.contains_key(name)
                && !column::is_worked_out(name)
        };
        self.names_through([formula], |it| !it.fallback).into_iter().filter(is_recorded).collect()
    }

    /// Refuses names that nothing defines, and quantities that depend on themselves.
    pub(super) fn check_names(&self) -> Result<(), FormulaError> {
        let quantities = self
            .quantities
            .values()
            .flat_map(|quantity| [&quantity.formula].into_iter().chain(&quantity.attributes.peak));
        let rows = self.panels.iter().flat_map(|panel| &panel.tables).flat_map(|table| &table.rows);
        let mut depths = HashMap::new();
        for formula in quantities
            .chain(rows.flat_map(Row::formulas_and_peak))
            .chain(self.rules.iter().flat_map(Rule::formulas))
        {
            self.expanded_depth(formula, 0, &mut depths)?;
        }
        Ok(())
    }

    /// `depths` holds `None` for the quantities that are being expanded.
    fn expanded_depth<'a>(
        &'a self,
        formula: &'a Formula,
        above: usize,
        depths: &mut HashMap<&'a str, Option<usize>>,
    ) -> Result<usize, FormulaError> {
        let too_deep = || {
            let message = format!(
                "with its quantities written out, this is more than {MAX_EXPANDED_DEPTH} levels deep"
            );
            formula.source.error(formula.root.span.clone(), message)
        };
        if above > MAX_EXPANDED_DEPTH {
            return Err(too_deep());
        }
        let mut below = 0;
        for expr in formula.root.walk() {
            let Term::Name(name) = &expr.term else { continue };
            let fail = |message: String| Err(formula.source.error(expr.span.clone(), message));
            match (self.input(name), depths.get(name.as_str())) {
                (None, _) => {
                    return fail(format!(
                        "`{name}` is not defined for {}; define it with `let`",
                        self.arch
                    ));
                }
                (_, Some(None)) => return fail(format!("`{name}` depends on itself")),
                (_, Some(Some(depth))) => below = below.max(*depth),
                (Some(Input::Quantity(quantity)), None) => {
                    depths.insert(name, None);
                    let depth =
                        self.expanded_depth(&quantity.formula, above + formula.root.depth, depths)?;
                    depths.insert(name, Some(depth));
                    below = below.max(depth);
                }
                _ => {}
            }
        }
        let depth = formula.root.depth + below;
        if depth > MAX_EXPANDED_DEPTH { Err(too_deep()) } else { Ok(depth) }
    }
}

impl Catalogue {
    /// Whether the row's value changes with the normalisation unit.
    pub(crate) fn is_normalised(&self, row: &Row) -> bool {
        self.names_under(&row.formulas[..1]).iter().any(|name| name == "norm")
    }
}
