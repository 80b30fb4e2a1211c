//! The numbered tables: kernels (0.1), dispatches (0.2), the system (1.1) and the metrics.

use gable_metrics::Value;
use gable_metrics::analysis::{Analysis, Chart, Kernel, Metric, MetricPanel, MetricTable};

use super::Display;
use crate::ColumnKind::{Name, Number, Text};
use crate::memory_chart::MemoryChart;
use crate::names::{at_level, shortened};
use crate::{Block, Cell, Document, Style, Table};

pub(super) const KERNELS: (&str, &str) = ("0.1", "Top Kernels");
pub(super) const DISPATCHES: (&str, &str) = ("0.2", "Dispatch List");
pub(super) const SYSTEM: (&str, &str) = ("1.1", "System Info");

/// Every table that the analysis has.
pub fn tables(analysis: &Analysis, display: &Display) -> Document {
    let mut document = listings(analysis, display, display.listed);
    titled(&mut document, SYSTEM, system_table(analysis));

    let has_own = |number: u32| {
        analysis
            .selected()
            .any(|(_, results)| results.panels.iter().any(|panel| panel.number == number))
    };
    let selected = analysis.selected().count();
    // For one kernel the pooled tables are its own; for several, pooled rates say little beside theirs.
    for panel in analysis
        .panels
        .iter()
        .filter(|panel| selected == 1 || display.plain_tables || !has_own(panel.number))
    {
        add_panel(&mut document, panel, &analysis.charts, "", display);
    }
    if selected > 1 {
        let kernels: Vec<_> = analysis.selected().take(display.listed).collect();
        let names: Vec<_> =
            kernels.iter().map(|(kernel, _)| at_level(&kernel.name, display.name_level)).collect();
        let names =
            shortened(&names.iter().map(|name| &**name).collect::<Vec<_>>(), display.width / 2);
        for ((kernel, results), name) in kernels.iter().zip(names) {
            for panel in &results.panels {
                add_panel(
                    &mut document,
                    panel,
                    &analysis.charts,
                    &format!(" of kernel {}, {name}", kernel.rank),
                    display,
                );
            }
        }
        if selected > kernels.len() && kernels.iter().any(|(_, results)| !results.panels.is_empty())
        {
            document.paragraph(
                Style::Faint,
                format!(
                    "{} more kernels have tables of their own: see --max-stat-num.",
                    selected - kernels.len()
                ),
            );
        }
    }
    document
}

/// Every kernel and every dispatch.
pub fn statistics(analysis: &Analysis, display: &Display) -> Document {
    listings(analysis, display, usize::MAX)
}

/// Every kernel, with its times.
pub fn kernel_list(analysis: &Analysis, display: &Display) -> Document {
    let mut document = Document::default();
    titled(&mut document, KERNELS, kernel_table(analysis, display, usize::MAX));
    document
}

fn listings(analysis: &Analysis, display: &Display, limit: usize) -> Document {
    let mut document = Document::default();
    titled(&mut document, KERNELS, kernel_table(analysis, display, limit));
    titled(&mut document, DISPATCHES, dispatch_table(analysis, display, limit));
    document
}

pub(super) fn titled(document: &mut Document, (id, title): (&str, &str), table: Table) {
    document.heading(2, format!("{id} {title}"));
    document.blocks.push(Block::Table(table));
}

fn add_panel(
    document: &mut Document,
    panel: &MetricPanel,
    charts: &[Chart],
    whose: &str,
    display: &Display,
) {
    document.heading(1, format!("{}. {}{whose}", panel.number, panel.title));
    let needs_tables = display.plain_tables || display.descriptions;
    if let Some(chart) = MemoryChart::of(panel, charts).filter(|_| !needs_tables) {
        return chart.draw(document, display.width);
    }
    for table in &panel.tables {
        let cells = || table.metrics.iter().flat_map(|metric| metric.cells.iter().flatten());
        match cells().next().map(|cell| &cell.value) {
            Some(Err(reason)) if cells().all(|cell| cell.value.is_err()) => {
                document.heading(2, format!("{} {}", table.info.id, table.info.title));
                document.paragraph(
                    Style::Faint,
                    format!("All {}; the first because: {reason}", Cell::UNKNOWN),
                );
            }
            _ => {
                titled(document, (&table.info.id, &table.info.title), metric_table(table, display))
            }
        }
    }
}

/// The titles and values of a kernel's row in table 0.1.
pub(super) fn kernel_statistics(kernel: &Kernel, display: &Display) -> [(String, Value); 5] {
    let (unit, ns) = display.time_unit.symbol_and_ns();
    let time = |title: &str, value: &Value| {
        (format!("{title}({unit})"), value.clone().map(|value| value / ns))
    };
    let timing = &kernel.timing;
    [
        ("Count".to_owned(), timing.known_calls()),
        time("Sum", &timing.total_ns),
        time("Mean", &timing.mean_ns),
        time("Median", &timing.median_ns),
        ("Percent".to_owned(), timing.percent.clone()),
    ]
}

pub(crate) fn kernel_table(analysis: &Analysis, display: &Display, limit: usize) -> Table {
    timing_table(&analysis.kernels, |kernel| kernel.results.is_some(), display, limit)
}

pub(super) fn timing_table(
    kernels: &[Kernel],
    is_selected: impl Fn(&Kernel) -> bool,
    display: &Display,
    limit: usize,
) -> Table {
    let is_filtered = !kernels.iter().all(&is_selected);
    let mut columns = vec![Number.titled("#"), Name.titled("Kernel_Name")];
    columns.extend(
        kernels
            .iter()
            .take(1)
            .flat_map(|kernel| kernel_statistics(kernel, display))
            .map(|(title, _)| Number.titled(title)),
    );
    columns.extend(is_filtered.then(|| Text.titled("Selected")));
    let rows = kernels.iter().take(limit).map(|kernel| {
        let mut row = vec![
            Cell::text(kernel.rank),
            Cell::text(at_level(&kernel.name, display.name_level)),
            // A count is saved without decimals.
            Cell { number: None, ..Cell::value(&kernel.timing.known_calls(), |it| it.to_string()) },
        ];
        row.extend(
            kernel_statistics(kernel, display)[1..]
                .iter()
                .map(|(_, value)| Cell::value(value, |number| fixed(number, display))),
        );
        row.extend(is_filtered.then(|| Cell::text(if is_selected(kernel) { "*" } else { "" })));
        row
    });
    Table { columns, rows: rows.collect() }
}

pub(super) fn dispatch_table(analysis: &Analysis, display: &Display, limit: usize) -> Table {
    let rows = analysis.dispatches.iter().take(limit).map(|(dispatch, _)| {
        vec![
            Cell::text(dispatch.id),
            Cell::text(at_level(&dispatch.kernel, display.name_level)),
            Cell::text(dispatch.gpu),
        ]
    });
    Table {
        columns: vec![
            Number.titled("Dispatch_ID"),
            Name.titled("Kernel_Name"),
            Number.titled("GPU_ID"),
        ],
        rows: rows.collect(),
    }
}

/// The recorded details, and the specifications that were used, which corrections may have changed.
pub(crate) fn system_table(analysis: &Analysis) -> Table {
    let specs = &analysis.device.specs;
    let details = analysis.details.iter().filter(|(name, _)| !specs.contains_key(name));
    let details = details.map(|(name, text)| vec![Cell::text(name), Cell::text(text)]);
    let rows = details
        .chain(specs.iter().map(|(name, number)| vec![Cell::text(name), Cell::text(number)]));
    Table { columns: vec![Text.titled("Field"), Text.titled("Info")], rows: rows.collect() }
}

/// The id, the name, the values, and the unit: after the first value if peaks follow it, else last.
pub(crate) fn metric_table(table: &MetricTable, display: &Display) -> Table {
    let info = &table.info;
    let values = &info.columns;
    let unit_place = 2 + values.iter().position(|column| column.is_peak).unwrap_or(values.len());
    let has_units =
        !info.per_channel && table.metrics.iter().any(|metric| !metric.info.unit.is_empty());

    let mut columns = vec![
        Text.titled("Metric_ID"),
        Text.titled(if info.per_channel { "Channel" } else { "Metric" }),
    ];
    columns.extend(values.iter().map(|column| Number.titled(&column.title)));
    columns.splice(unit_place..unit_place, has_units.then(|| Text.titled("Unit")));
    columns.extend(display.descriptions.then(|| Text.titled("Description")));
    let row = |metric: &Metric| {
        let mut row =
            vec![Cell::text(&metric.info.id).styled(Style::Faint), Cell::text(&metric.info.title)];
        row.extend(metric.cells.iter().map(|cell| match cell {
            Some(cell) => {
                Cell::value(&cell.value, |number| fixed(number, display)).doubted(cell.doubt)
            }
            None => Cell::default(),
        }));
        row.splice(unit_place..unit_place, has_units.then(|| Cell::text(&metric.info.unit)));
        row.extend(display.descriptions.then(|| Cell::text(&metric.info.description)));
        chosen(row, display)
    };
    Table { columns: chosen(columns, display), rows: table.metrics.iter().map(row).collect() }
}

/// The id always stays, and is not counted.
fn chosen<T>(row: Vec<T>, display: &Display) -> Vec<T> {
    let is_kept = |index: usize| {
        index == 0 || display.columns.is_empty() || display.columns.contains(&(index - 1))
    };
    row.into_iter().enumerate().filter(|(index, _)| is_kept(*index)).map(|(_, cell)| cell).collect()
}

pub(crate) fn fixed(number: f64, display: &Display) -> String {
    // Adding zero turns a negative zero into a plain one.
    format!("{:.*}", display.decimals, number + 0.0)
}
