//! What a page has a view of, and the address of each.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use gable_metrics::analysis::Kernel;
use gable_metrics::timeline::{OperatorGroup, OperatorUse, Operators, Problem, Source, Summary};
use gable_model::demangled;
use indexmap::IndexMap;
use maud::Markup;

use super::contents::Kernels;
use crate::html::{address, blocks};
use crate::names::{printable, tensor_dims};
use crate::trace::operators::place;
use crate::trace::timeline::Tracks;
use crate::{Block, ColumnKind, Document, Link, OperatorKey, Table};

/// Only so many lines and operators, the costliest, have views of their own.
const MOST_VIEWS: usize = 2000;

type LineKey = (Arc<str>, u32);

/// A line of Python, and the operators that it called.
pub(super) struct Line<'a> {
    pub source: &'a Source,
    pub group: Option<OperatorGroup<'a, LineKey>>,
}

pub(super) struct Targets<'a> {
    /// The costliest first, as in the other lists.
    pub kernels: Vec<&'a Kernel>,
    pub lines: IndexMap<LineKey, Line<'a>>,
    pub operators: IndexMap<OperatorKey, OperatorGroup<'a, OperatorKey>>,
    /// The program's operators, or the regions that stand in for them.
    pub all_operators: &'a Operators,
    pub are_regions: bool,
    pub tracks: &'a Tracks,
    summary: &'a Summary,
    /// By each name as it is recorded and as it is read.
    ranks: HashMap<String, usize>,
    /// The place of the costliest shape of each name.
    operator_names: HashMap<Arc<str>, usize>,
    functions: HashSet<&'a str>,
}

pub(super) fn line_key(source: &Source) -> LineKey {
    (Arc::clone(&source.file), source.line)
}

pub(super) fn operator_key(one: &OperatorUse) -> OperatorKey {
    OperatorKey { name: Arc::clone(&one.name), dims: one.dims.clone(), types: one.types.clone() }
}

/// Such as `aten::mm [16, 512] [512, 64]`.
pub(super) fn operator_title(key: &OperatorKey) -> String {
    let dims = key.dims.as_deref().and_then(tensor_dims);
    dims.map_or_else(|| key.name.to_string(), |dims| format!("{} {dims}", key.name))
}

pub(super) fn kernel_address(rank: usize) -> String {
    address("kernel", &[("kernel", &rank)])
}

fn lines<'a>(summary: &'a Summary, operators: &'a Operators) -> IndexMap<LineKey, Line<'a>> {
    let placed = operators.uses.iter().filter(|(one, _)| one.source.is_some());
    let groups =
        OperatorGroup::all(placed, |it| it.source.as_ref().map(line_key).unwrap_or_default());
    let mut lines = IndexMap::new();
    for group in groups.into_iter().take(MOST_VIEWS) {
        if let Some(source) = group.uses.iter().filter_map(|(one, _)| one.source.as_ref()).min() {
            lines.insert(line_key(source), Line { source, group: Some(group) });
        }
    }
    for finding in &summary.findings {
        if let Problem::InSteps(loss) = &finding.problem
            && let Some(source) = &loss.source
        {
            lines.entry(line_key(source)).or_insert(Line { source, group: None });
        }
    }
    lines
}

impl<'a> Targets<'a> {
    pub fn new(
        kernels: Kernels<'a>,
        summary: &'a Summary,
        regions: Option<&'a Operators>,
        tracks: &'a Tracks,
    ) -> Self {
        let kernels = kernels.selected();
        let readable = kernels.iter().rev().map(|it| (demangled(&it.name).into_owned(), it.rank));
        let recorded = kernels.iter().map(|it| (it.name.to_string(), it.rank));
        let all_operators = regions.unwrap_or(&summary.operators);
        let groups =
            OperatorGroup::all(&all_operators.uses, operator_key).into_iter().take(MOST_VIEWS);
        let operators: IndexMap<_, _> = groups.map(|group| (group.key.clone(), group)).collect();
        let names = operators.keys().enumerate().rev().map(|(at, key)| (Arc::clone(&key.name), at));
        let sampled = &summary.sampled;
        Self {
            ranks: readable.chain(recorded).collect(),
            kernels,
            lines: lines(summary, all_operators),
            operator_names: names.collect(),
            operators,
            all_operators,
            are_regions: regions.is_some(),
            tracks,
            summary,
            functions: sampled
                .tree
                .nodes()
                .map(|at| &sampled.strings[sampled.tree.key(at).name])
                .collect(),
        }
    }

    pub fn kernel_rank(&self, name: &str) -> Option<usize> {
        self.ranks.get(name).or_else(|| self.ranks.get(&*demangled(name))).copied()
    }

    /// That of the timeline, with the events of this name picked out.
    pub fn events_address(&self, name: &str) -> Option<String> {
        let names = &self.tracks.names;
        let place = names.get_index_of(name).or_else(|| names.get_index_of(&*demangled(name)))?;
        Some(address("timeline", &[("name", &place)]))
    }

    pub fn function_address(&self, name: &str) -> Option<String> {
        self.functions.contains(name).then(|| address("flame", &[("functions", &printable(name))]))
    }

    pub fn address(&self, link: &Link) -> Option<String> {
        let operator = |place: usize| address("operator", &[("operator", &place)]);
        match link {
            Link::Line(source) => {
                Some(address("line", &[("line", &self.lines.get_index_of(&line_key(source))?)]))
            }
            Link::Operator(key) => self.operators.get_index_of(key).map(operator),
            Link::Process(place) => {
                Some(address("timeline", &[("top", &self.tracks.first_group(*place)?)]))
            }
            Link::Rank(rank) => {
                let mut processes = self.summary.processes.iter();
                self.address(&Link::Process(
                    processes.position(|it| it.identity.rank == Some(*rank))?,
                ))
            }
            Link::Named(name) => (self.kernel_rank(name).map(kernel_address))
                .or_else(|| self.operator_names.get(name.as_str()).copied().map(operator))
                .or_else(|| self.function_address(name))
                .or_else(|| self.events_address(name)),
            Link::Address(address) => Some(address.clone()),
        }
    }

    /// The text and the address of a link to a line, an operator or a kernel.
    pub fn anchor(&self, link: &Link) -> Option<(String, String)> {
        let text = match link {
            Link::Line(source) => place(source),
            Link::Operator(key) => operator_title(key),
            Link::Named(name) => format!("Kernel {}", self.kernel_rank(name)?),
            _ => return None,
        };
        Some((printable(&text).into_owned(), self.address(link)?))
    }

    /// Gives an address to each cell that leads somewhere.
    pub fn link_table(&self, Table { columns, rows }: &mut Table) {
        for (cell, column) in rows.iter_mut().flat_map(|row| row.iter_mut().zip(&*columns)) {
            let named =
                || (column.kind == ColumnKind::Name).then(|| Link::Named(cell.text.clone()));
            let link = cell.link.take().or_else(named);
            cell.link = link.and_then(|link| self.address(&link)).map(Link::Address);
        }
    }

    /// A document, with its links.
    pub fn blocks(&self, mut document: Document) -> Markup {
        for block in &mut document.blocks {
            if let Block::Table(table) = block {
                self.link_table(table);
            }
        }
        blocks(&document)
    }
}
