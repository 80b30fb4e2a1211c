//! An analysis as CSV: one long list of cells, or one file for each table.

use std::io::{self, Write};

use gable_metrics::Value;
use gable_metrics::analysis::{Analysis, Doubt, MetricPanel};

use super::Display;
use super::tables::{self, DISPATCHES, KERNELS, SYSTEM};
use crate::names::{at_level, for_spreadsheet};
use crate::{Cell, ColumnKind, Table};

struct CellWriter<W: Write>(csv::Writer<W>);

impl<W: Write> CellWriter<W> {
    fn write(
        &mut self,
        [id, metric, column, unit]: [&str; 4],
        value: &Value,
        doubt: Option<Doubt>,
    ) -> io::Result<()> {
        let (number, note) = match value {
            Ok(number) => (
                (number + 0.0).to_string(),
                doubt.map(|doubt| doubt.to_string()).unwrap_or_default(),
            ),
            Err(reason) => (String::new(), reason.to_string()),
        };
        let [metric, column, unit, note] = [metric, column, unit, &note].map(for_spreadsheet);
        self.0.write_record([id, &metric, &column, &number, &unit, &note]).map_err(into_io)
    }

    /// A kernel's own tables leave out the peaks, which the pooled tables have.
    fn write_panels(&mut self, panels: &[MetricPanel], kernel: Option<usize>) -> io::Result<()> {
        for table in panels.iter().flat_map(|panel| &panel.tables) {
            for metric in &table.metrics {
                for (column, cell) in table.info.columns.iter().zip(&metric.cells) {
                    let title = match kernel {
                        Some(_) if column.is_peak => continue,
                        Some(rank) => &format!("{} [kernel {rank}]", column.title),
                        None => &column.title,
                    };
                    if let Some(cell) = cell {
                        let unit =
                            if column.is_percent_of_peak { "Percent" } else { &metric.info.unit };
                        self.write(
                            [&metric.info.id, &metric.info.title, title, unit],
                            &cell.value,
                            cell.doubt,
                        )?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Keeps the kind of an I/O error, so that a closed pipe is still recognised.
fn into_io(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

/// Writes one row for each cell, at full precision.
pub fn write_cells(out: impl Write, analysis: &Analysis, display: &Display) -> io::Result<()> {
    let mut writer = CellWriter(csv::Writer::from_writer(out));
    writer.0.write_record(["id", "metric", "column", "value", "unit", "note"]).map_err(into_io)?;
    for kernel in analysis.kernels.iter().take(display.listed) {
        let id = format!("{}.{}", KERNELS.0, kernel.rank);
        let name = at_level(&kernel.name, display.name_level);
        for (title, value) in tables::kernel_statistics(kernel, display) {
            writer.write([&id, &name, &title, ""], &value, None)?;
        }
    }
    for (row, (dispatch, _)) in analysis.dispatches.iter().take(display.listed).enumerate() {
        let id = format!("{}.{row}", DISPATCHES.0);
        let name = at_level(&dispatch.kernel, display.name_level);
        for (title, number) in [("Dispatch_ID", dispatch.id), ("GPU_ID", dispatch.gpu)] {
            writer.write([&id, &name, title, ""], &Ok(number as f64), None)?;
        }
    }
    writer.write_panels(&analysis.panels, None)?;
    for (kernel, results) in analysis.selected() {
        writer.write_panels(&results.panels, Some(kernel.rank))?;
    }
    writer.0.flush()
}

/// The name and contents of a file for each table, as `--save-dfs` writes them: the printed
/// columns, without ids or flags, and with every kernel and dispatch.
pub fn saved_tables(analysis: &Analysis, display: &Display) -> io::Result<Vec<(String, Vec<u8>)>> {
    let mut files = vec![
        (
            file_name(KERNELS),
            table_bytes(&tables::kernel_table(analysis, display, usize::MAX), 1, display)?,
        ),
        (
            file_name(DISPATCHES),
            table_bytes(&tables::dispatch_table(analysis, display, usize::MAX), 0, display)?,
        ),
        (format!("{}.csv", SYSTEM.0), table_bytes(&tables::system_table(analysis), 0, display)?),
    ];
    for table in analysis.panels.iter().flat_map(|panel| &panel.tables) {
        let name = (&*table.info.id, &*table.info.title);
        files.push(saved_table(name, &tables::metric_table(table, display), display)?);
    }
    Ok(files)
}

/// The file for a table of metrics, given its id and title.
pub(crate) fn saved_table(
    name: (&str, &str),
    table: &Table,
    display: &Display,
) -> io::Result<(String, Vec<u8>)> {
    Ok((file_name(name), table_bytes(table, 1, display)?))
}

fn file_name((id, title): (&str, &str)) -> String {
    format!("{id}_{}.csv", title.replace(|c: char| c == ' ' || c == '/' || c.is_control(), "_"))
}

fn table_bytes(table: &Table, first_column: usize, display: &Display) -> io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let columns = &table.columns[first_column..];
    writer
        .write_record(columns.iter().map(|column| for_spreadsheet(&column.title).into_owned()))?;
    let field = |(cell, kind): (&Cell, ColumnKind)| match cell.number {
        Some(number) => tables::fixed(number, display),
        None if kind == ColumnKind::Number && cell.note.is_some() => String::new(),
        None => for_spreadsheet(&cell.text).into_owned(),
    };
    for row in &table.rows {
        writer.write_record(
            row[first_column..].iter().zip(columns.iter().map(|column| column.kind)).map(field),
        )?;
    }
    writer.into_inner().map_err(csv::IntoInnerError::into_error)
}
