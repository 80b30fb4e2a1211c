//! The metric tables of several runs, side by side.

use std::collections::{BTreeMap, HashSet};
use std::io;

use gable_metrics::analysis::{self, Analysis, Metric, MetricPanel, MetricTable};
use gable_metrics::compare::percent_change;
use gable_metrics::{Unknown, Value};
use gable_model::{Warning, WarningKind};

use super::{Report, Run};
use crate::ColumnKind::{Number, Text};
use crate::analysis::{
    Display, fixed, kernel_table, metric_table, saved_table, saved_tables, system_table,
};
use crate::names::{at_level, shortened};
use crate::{Block, Cell, Document, Style, Table};

/// The base's metric tables, each with the same metrics of the other runs.
pub struct SideBySide<'a> {
    pub(super) report: &'a Report<'a>,
    pub(super) tables: Vec<Joined<'a>>,
}

pub(super) struct Joined<'a> {
    /// The kernel that it is about, or `None` for all pooled.
    pub kernel: Option<&'a str>,
    panel: &'a MetricPanel,
    pub base: &'a MetricTable,
    /// The same table of each candidate.
    others: Vec<Option<&'a MetricTable>>,
}

impl<'a> SideBySide<'a> {
    /// The tables of the selected kernels pooled or, with `per_kernel`, of each.
    pub fn new(report: &'a Report<'a>, per_kernel: bool) -> Self {
        let candidates = &report.candidates;
        let pooled = |run: Run<'a>| run.analysis.map_or(&[][..], |analysis| &analysis.panels);
        let own = |kernel: &'a analysis::Kernel| {
            kernel.results.as_ref().map_or(&[][..], |results| &results.panels)
        };
        let tables = if per_kernel {
            let kernels = report.base.analysis.iter().flat_map(|analysis| &analysis.kernels);
            let tables_of = |kernel: &'a analysis::Kernel| {
                let others = candidates.iter().map(|candidate| {
                    let mut pairs = candidate.comparison.pairs.iter();
                    pairs
                        .find(|pair| pair.base.rank == kernel.rank)
                        .map_or(&[][..], |pair| own(pair.new))
                });
                let others: Vec<_> = others.collect();
                let is_paired = others.iter().any(|panels| !panels.is_empty());
                join(Some(&kernel.name), if is_paired { own(kernel) } else { &[] }, &others)
            };
            kernels.flat_map(tables_of).collect()
        } else {
            let others: Vec<_> = candidates.iter().map(|candidate| pooled(candidate.run)).collect();
            join(None, pooled(report.base), &others)
        };
        Self { report, tables }
    }

    /// Each run's kernels, their systems and every metric table.
    pub fn document(&self, display: &Display) -> Document {
        let mut document = Document::default();
        if self.report.base.analysis.is_none() {
            return document;
        }
        let others = self.report.candidates.iter().map(|candidate| candidate.run);
        for Run { path, analysis, .. } in [self.report.base].into_iter().chain(others) {
            let Some(analysis) = analysis else { continue };
            document.heading(2, format!("0.1 Top Kernels of {path}"));
            document.blocks.push(Block::Table(kernel_table(analysis, display, display.listed)));
        }
        document.heading(2, "1.1 System Info");
        document.blocks.push(Block::Table(self.system()));
        let mut kernels: Vec<_> = self.tables.iter().filter_map(|table| table.kernel).collect();
        kernels.dedup();
        let names: Vec<_> = kernels.iter().map(|name| at_level(name, display.name_level)).collect();
        let names =
            shortened(&names.iter().map(|name| &**name).collect::<Vec<_>>(), display.width / 2);
        let whose = names.iter().map(|name| format!(" of {name}")).chain([String::new()]);
        let by_kernel = self.tables.chunk_by(|a, b| a.kernel == b.kernel);
        for (tables, whose) in by_kernel.zip(whose).take(display.listed.max(1)) {
            for tables in tables.chunk_by(|a, b| a.panel.number == b.panel.number) {
                let panel = tables[0].panel;
                document.heading(1, format!("{}. {}{whose}", panel.number, panel.title));
                for table in tables {
                    document
                        .heading(2, format!("{} {}", table.base.info.id, table.base.info.title));
                    document.blocks.push(Block::Table(self.table(table, display)));
                }
            }
        }
        if kernels.len() > display.listed {
            document.paragraph(Style::Faint, "More kernels have tables: see --max-stat-num.");
        }
        document
    }

    /// The name and contents of a CSV file for each pooled table. The listings are the base's.
    pub fn saved(&self, display: &Display) -> io::Result<Vec<(String, Vec<u8>)>> {
        let file = |table: &Joined| {
            let info = &table.base.info;
            saved_table((&info.id, &info.title), &self.table(table, display), display)
        };
        let base = self.report.base.analysis.map(|analysis| saved_tables(analysis, display));
        let mut files = BTreeMap::from_iter(base.transpose()?.unwrap_or_default());
        let pooled = SideBySide::new(self.report, false).tables;
        files.extend(pooled.iter().map(file).collect::<io::Result<Vec<_>>>()?);
        Ok(files.into_iter().collect())
    }

    /// Names the metrics that differ by more than a `--report-diff` above zero.
    pub fn warning(&self) -> Option<Warning> {
        let threshold = self.report.threshold.filter(|threshold| *threshold > 0.0)?;
        let mut seen = HashSet::new();
        let ids = self.tables.iter().flat_map(|table| {
            let rows = (0..table.base.metrics.len()).filter(|row| table.differs(*row, threshold));
            rows.map(|row| table.base.metrics[row].info.id.as_str())
        });
        let ids: Vec<_> = ids.filter(|id| seen.insert(*id)).collect();
        let message = format!("metrics differ by more than {threshold}%: {}", ids.join(", "));
        (!ids.is_empty()).then(|| Warning::new(WarningKind::RunsDiffer, message))
    }

    fn system(&self) -> Table {
        let runs = self.report.candidates.iter().map(|candidate| candidate.run);
        let fields = |analysis: Option<&Analysis>| analysis.map(system_table).unwrap_or_default();
        let mut table = fields(self.report.base.analysis);
        table.columns = vec![Text.titled("Field"), Text.titled("Base")];
        for (index, run) in runs.enumerate() {
            table.columns.push(Text.titled(self.report.heading(index)));
            let other = fields(run.analysis);
            for row in &mut table.rows {
                let found = other.rows.iter().find(|other| other[0].text == row[0].text);
                row.push(found.map_or_else(Cell::default, |found| found[1].clone()));
            }
        }
        table
    }

    /// The base's own table, with more columns after each column of values.
    fn table(&self, joined: &Joined<'_>, display: &Display) -> Table {
        let threshold = self.report.threshold.unwrap_or(0.0);
        let mut table = metric_table(joined.base, display);
        let any_differs = (0..table.rows.len()).any(|row| joined.differs(row, threshold));
        for (column, info) in joined.base.info.columns.iter().enumerate() {
            let is_it = |other: &crate::Column| other.kind == Number && other.title == info.title;
            let Some(mut place) = table.columns.iter().position(is_it) else { continue };
            let mut insert = |title: String, cell: &dyn Fn(usize) -> Cell| {
                place += 1;
                table.columns.insert(place, Number.titled(title));
                table
                    .rows
                    .iter_mut()
                    .zip(0..)
                    .for_each(|(cells, row)| cells.insert(place, cell(row)));
            };
            // A peak that the devices share is shown once.
            let is_shown = |run: &usize| !info.is_peak || joined.has_own_values(*run, column);
            for run in (0..joined.others.len()).filter(is_shown) {
                let heading = self.report.heading(run);
                insert(format!("{heading} {}", info.title), &|row| {
                    joined.cell((run, row, column), self.report.threshold, display)
                });
                if column == 0 && any_differs {
                    let title = heading.replacen("New", "Abs Diff", 1);
                    insert(title, &|row| joined.difference((run, row, column), display));
                }
            }
        }
        table
    }
}

/// Ids are positions that move between architectures, so tables are matched by their titles.
fn join<'a>(
    kernel: Option<&'a str>,
    base: &'a [MetricPanel],
    others: &[&'a [MetricPanel]],
) -> Vec<Joined<'a>> {
    let tables = base.iter().flat_map(|panel| panel.tables.iter().map(move |table| (panel, table)));
    let joined = |(panel, base): (&'a MetricPanel, &'a MetricTable)| {
        let same = |panels: &&'a [MetricPanel]| {
            let tables = panels.iter().flat_map(|panel| &panel.tables);
            let titled =
                tables.filter(|other| other.info.title.eq_ignore_ascii_case(&base.info.title));
            titled.min_by_key(|other| other.info.id != base.info.id)
        };
        Joined { kernel, panel, base, others: others.iter().map(same).collect() }
    };
    tables.map(joined).collect()
}

/// A candidate, and a row and a column of the base's table.
type Place = (usize, usize, usize);

impl Joined<'_> {
    /// The base's value and a candidate's; `None` where the column does not apply to the metric.
    pub fn values(&self, place @ (_, row, column): Place) -> Option<(Value, analysis::Cell)> {
        let base = self.base.metrics[row].cells[column].as_ref()?.value.clone();
        let absent = || analysis::Cell {
            value: Err(Unknown::Stated("that run has no such metric".into())),
            doubt: None,
        };
        Some((base, self.other(place).cloned().unwrap_or_else(absent)))
    }

    fn other(&self, (run, row, column): Place) -> Option<&analysis::Cell> {
        let table = self.others[run]?;
        let wanted = &self.base.metrics[row].info;
        let is_alike =
            |other: &&Metric| other.info.title == wanted.title && other.info.unit == wanted.unit;
        let metric =
            table.metrics.iter().filter(is_alike).min_by_key(|other| other.info.id != wanted.id)?;
        let title = &self.base.info.columns[column].title;
        metric.cells[table.info.columns.iter().position(|other| other.title == *title)?].as_ref()
    }

    /// Whether a metric's first value differs by more than `threshold` percent in any run.
    fn differs(&self, row: usize, threshold: f64) -> bool {
        let values = (0..self.others.len()).filter_map(|run| self.values((run, row, 0)));
        !self.base.info.columns.is_empty() && { values }
            .any(|(base, new)| exceeds(&base, &new.value, threshold))
    }

    fn has_own_values(&self, run: usize, column: usize) -> bool {
        let mut values =
            (0..self.base.metrics.len()).filter_map(|row| self.values((run, row, column)));
        values.any(|(base, new)| base.ok() != new.value.ok())
    }

    /// Only the first column has room for the change.
    fn cell(&self, place: Place, threshold: Option<f64>, display: &Display) -> Cell {
        let Some((base, new)) = self.values(place) else { return Cell::default() };
        let change = match percent_change(&base, &new.value) {
            _ if place.2 > 0 => String::new(),
            Ok(change) => format!(" ({:+.*}%)", display.decimals.min(1), change),
            Err(_) if base.is_ok() => " (from 0)".to_owned(),
            Err(_) => String::new(),
        };
        let cell = Cell::value(&new.value, |number| fixed(number, display) + &change);
        let stands_out = threshold.is_some_and(|threshold| exceeds(&base, &new.value, threshold));
        if stands_out { cell.styled(Style::Accent) } else { cell }.doubted(new.doubt)
    }

    fn difference(&self, place: Place, display: &Display) -> Cell {
        match self.values(place).map(|(base, new)| (base, new.value)) {
            Some((Ok(base), Ok(new))) => {
                let difference = if exceeds(&Ok(base), &Ok(new), 0.0) { new - base } else { 0.0 };
                Cell::number(difference, fixed(difference, display))
            }
            _ => Cell::default(),
        }
    }
}

/// Anything is far from zero, and an unknown value is not a difference.
fn exceeds(base: &Value, new: &Value, threshold: f64) -> bool {
    base.is_ok()
        && new.is_ok()
        && percent_change(base, new).map_or(true, |change| change.abs() > threshold)
}
