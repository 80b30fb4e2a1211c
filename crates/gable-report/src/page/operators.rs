//! The views of the lines of Python, and of the operators with their shapes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gable_metrics::timeline::{OperatorCost, OperatorGroup, Shape, ShapeCost};
use maud::{Markup, html};

use super::chain::{self, Stop, Use};
use super::fixes::Fixes;
use super::site::Site;
use super::targets::{Line, line_key, operator_key, operator_title};
use crate::ColumnKind::{Name, Text};
use crate::cells::{count, cut_title, numbers, time, unknown};
use crate::html::{Entry, Page, address, pane};
use crate::names::{printable, tensor_dims};
use crate::trace::operators::{IN_WINDOWS, modules, place};
use crate::trace::shapes;
use crate::{Block, Cell, Column, Document, Link, OperatorKey};

/// The most rows in a table of one line or one operator.
const ROWS: usize = 50;
const WHOLE_RUN: &str = "Times and counts are those of the whole recording, and not of one step.";

/// Makes the tables of uses, which all have the same figures.
struct Tables<'a> {
    site: &'a Site<'a>,
    has_gpu: bool,
    noun: &'static str,
}

pub(super) fn add_views(page: &mut Page, site: &Site<'_>, fixes: &Fixes) {
    let targets = &site.targets;
    let uses = Vec::from_iter(&targets.all_operators.uses);
    let noun = if targets.are_regions { "Region" } else { "Operator" };
    let tables =
        Tables { site, has_gpu: uses.iter().any(|(_, it)| it.launched().gpu_ns > 0), noun };
    let mut lists = Document::default();
    tables.add_lines(&mut lists, "Lines of Python", &uses, site.contents.rows);
    tables.add_operators(&mut lists, &format!("{noun}s"), &uses, site.contents.rows);
    if !uses.is_empty() {
        let body = html! { (targets.blocks(lists)) p .faint { (WHOLE_RUN) } };
        page.add(
            "operators",
            Entry::Link(if targets.are_regions { "Regions" } else { "Operators" }),
            body,
        );
    }
    if !targets.lines.is_empty() {
        let lines = targets.lines.values().enumerate();
        let body =
            html! { @for (at, line) in lines { (pane("line", at, &tables.line(line, fixes))) } };
        page.add("line", Entry::Under("operators"), body);
    }
    let mut roofs = BTreeMap::<_, Vec<_>>::new();
    for (shape, cost) in shapes::costliest(site.summary) {
        roofs.entry(shapes::key(shape)).or_default().push((shape, cost));
    }
    if !targets.operators.is_empty() {
        let body = html! {
            @for (at, group) in targets.operators.values().enumerate() {
                @let roofs = roofs.get(&group.key).map_or(&[][..], Vec::as_slice);
                (pane("operator", at, &tables.operator(group, roofs)))
            }
        };
        page.add("operator", Entry::Under("operators"), body);
    }
}

/// The cells that name an operator and its shapes.
pub(super) fn operator_cells(key: OperatorKey) -> [Cell; 2] {
    let dims = key.dims.as_deref().and_then(tensor_dims).unwrap_or_default();
    [Cell::text(&key.name).linked(Link::Operator(key)), Cell::text(dims)]
}

impl Tables<'_> {
    fn columns(&self, first: Vec<Column>) -> Vec<Column> {
        let on_gpu = numbers(["On the GPU", "Kernels"]).into_iter().filter(|_| self.has_gpu);
        let on_cpu = if self.site.targets.are_regions { "On the CPU" } else { "Self on the CPU" };
        first.into_iter().chain(on_gpu).chain(numbers(["Calls", on_cpu])).collect()
    }

    fn row(&self, first: impl IntoIterator<Item = Cell>, cost: &OperatorCost) -> Vec<Cell> {
        let targets = &self.site.targets;
        let launched = cost.launched();
        let on_gpu = [time(launched.gpu_ns as f64), count(launched.kernels)];
        let cpu_ns = if targets.are_regions { cost.cpu_ns } else { cost.self_cpu_ns };
        let on_cpu = [count(cost.calls), time(cpu_ns as f64)]
            .map(|cell| if targets.all_operators.are_partial { unknown(IN_WINDOWS) } else { cell });
        first.into_iter().chain(on_gpu.into_iter().filter(|_| self.has_gpu)).chain(on_cpu).collect()
    }

    fn add_lines(&self, document: &mut Document, title: &str, uses: &[Use<'_>], top: usize) {
        let placed = uses.iter().copied().filter(|(one, _)| one.source.is_some());
        let groups = OperatorGroup::all(placed, |it| it.source.as_ref().map(line_key));
        let rows = groups.iter().take(top).filter_map(|group| {
            let source = group.uses.iter().filter_map(|(one, _)| one.source.as_ref()).min()?;
            let line = Cell::text(place(source)).linked(Link::Line(source.clone()));
            Some(self.row([line, Cell::text(&source.function)], &group.cost))
        });
        if !groups.is_empty() {
            document.heading(2, cut_title(title, top, groups.len()));
            document.table(self.columns(vec![Text.titled("Line"), Text.titled("Function")]), rows);
        }
    }

    fn add_operators(&self, document: &mut Document, title: &str, uses: &[Use<'_>], top: usize) {
        let groups = OperatorGroup::all(uses.iter().copied(), operator_key);
        let mut first = vec![Name.titled(self.noun), Text.titled("Shapes")];
        first.truncate(if groups.iter().any(|group| group.key.dims.is_some()) { 2 } else { 1 });
        let named = first.len();
        let row = |group: &OperatorGroup<'_, OperatorKey>| {
            self.row(operator_cells(group.key.clone()).into_iter().take(named), &group.cost)
        };
        if !groups.is_empty() {
            document.heading(2, cut_title(title, top, groups.len()));
            document.table(self.columns(first), groups.iter().take(top).map(row));
        }
    }

    fn add_kernels(&self, document: &mut Document, cost: &OperatorCost) {
        let mut kernels = Vec::from_iter(&cost.kernels);
        kernels.sort_by_key(|(_, launched)| Reverse(launched.total_ns));
        let rows = kernels.iter().take(ROWS).map(|(name, launched)| {
            let on_gpu = self.has_gpu.then(|| time(launched.gpu_ns as f64));
            [Cell::text(name)].into_iter().chain(on_gpu).chain([count(launched.kernels)]).collect()
        });
        if !kernels.is_empty() {
            let figures =
                numbers(["On the GPU", "Launches"]).into_iter().skip((!self.has_gpu).into());
            document.heading(2, cut_title("Its kernels", ROWS, kernels.len()));
            document
                .table(Vec::from_iter([Name.titled("Kernel")].into_iter().chain(figures)), rows);
        }
    }

    fn line(&self, Line { source, group }: &Line<'_>, fixes: &Fixes) -> Markup {
        let uses = group.as_ref().map_or(&[][..], |group| &group.uses);
        let mut document = Document::default();
        self.add_operators(&mut document, "Its operators, with their backward passes", uses, ROWS);
        html! {
            (chain::through_uses(self.site, Stop::Line, uses, Some(Link::Line((*source).clone()))))
            h2 .subject { (printable(&place(source))) }
            p .faint { "In " code { (printable(&source.function)) } " of " code { (printable(&source.file)) } }
            (fixes.at_line(self.site, source))
            (self.site.targets.blocks(document))
            p .faint { (if uses.is_empty() { "No recorded operator was called from this line." } else { WHOLE_RUN }) }
        }
    }

    fn operator(
        &self,
        group: &OperatorGroup<'_, OperatorKey>,
        roofs: &[(&Shape, &ShapeCost)],
    ) -> Markup {
        let OperatorGroup { key, cost, uses } = group;
        let mut document = Document::default();
        document.table(self.columns(Vec::new()), [self.row([], cost)]);
        self.add_kernels(&mut document, cost);
        self.add_lines(&mut document, "The lines that called it", uses, ROWS);
        if !roofs.is_empty() {
            document.heading(2, "Its roof, from its shapes and the GPU's data sheet");
            document.blocks.push(Block::Table(shapes::table(roofs)));
        }
        let mut by_module = uses.clone();
        by_module.sort_by_key(|&(one, _)| &one.module);
        let pattern = |(one, _): &Use<'_>| one.module.as_deref().map(gable_model::module_pattern);
        let has_one_pattern = uses.iter().all(|it| Some(pattern(it)) == uses.first().map(pattern));
        html! {
            (chain::through_uses(self.site, Stop::Operator, uses, None))
            h2 .subject { (printable(&operator_title(key))) }
            p .facts.faint {
                @if let Some(dims) = &key.dims { span { "Sizes " code { (printable(dims)) } } }
                @if let Some(types) = &key.types { span { "Types " code { (printable(types)) } } }
                @if let Some(module) = modules(&by_module).filter(|_| has_one_pattern) {
                    span { "Module " code { (printable(&module)) } }
                }
                @if key.dims.is_some() {
                    a href=(address("search", &[("search", &printable(&key.name))])) { "Its other shapes" }
                }
                @if let Some(address) = self.site.targets.events_address(&key.name) {
                    a href=(address) { "All of this name on the timeline" }
                }
            }
            (self.site.targets.blocks(document))
            p .faint { (WHOLE_RUN) }
        }
    }
}
