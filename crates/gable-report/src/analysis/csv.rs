//! An analysis as CSV: one long list of cells, or one file for each table.

use std::io::{self, Write};

use gable_metrics::Value;
use gable_metrics::analysis::{Analysis, Doubt, Kernel, MetricPanel};

use super::Display;
use super::tables::{self, DISPATCHES, KERNELS, SYSTEM};
use crate::csv_writer::{Field, write_record};
use crate::names::at_level;
use crate::{ColumnKind, Table};

/// Which cell a value is.
struct Address<'a> {
    id: &'a str,
    metric: &'a str,
    column: &'a str,
    unit: &'a str,
}

pub(super) struct CellWriter<W: Write>(io::BufWriter<W>);

impl<W: Write> CellWriter<W> {
    pub fn begin(out: W) -> io::Result<Self> {
        let mut out = io::BufWriter::new(out);
        write_record(
            &mut out,
            ["id", "metric", "column", "value", "unit", "note"].map(Field::Text),
        )?;
        Ok(Self(out))
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }

    fn write(
        &mut self,
        address: Address<'_>,
        value: &Value,
        doubt: Option<Doubt>,
    ) -> io::Result<()> {
        use Field::{Empty, Number, Text};
        let Address { id, metric, column, unit } = address;
        let number = value.as_ref().map_or(Empty, |number| Number((number + 0.0).to_string()));
        let note = match value {
            Ok(_) => doubt.map(|doubt| doubt.to_string()).unwrap_or_default(),
            Err(reason) => reason.to_string(),
        };
        write_record(
            &mut self.0,
            [Text(id), Text(metric), Text(column), number, Text(unit), Text(&note)],
        )
    }

    /// The cells of a kernel's row in table 0.1.
    pub fn write_kernel(&mut self, kernel: &Kernel, display: &Display) -> io::Result<()> {
        let id = &format!("{}.{}", KERNELS.0, kernel.rank);
        let metric = &at_level(&kernel.name, display.name_level);
        for (column, value) in &tables::kernel_statistics(kernel, display) {
            self.write(Address { id, metric, column, unit: "" }, value, None)?;
        }
        Ok(())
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
                            Address {
                                id: &metric.info.id,
                                metric: &metric.info.title,
                                column: title,
                                unit,
                            },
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

/// Writes one row for each cell, at full precision.
pub fn write_cells(out: impl Write, analysis: &Analysis, display: &Display) -> io::Result<()> {
    let mut writer = CellWriter::begin(out)?;
    for kernel in analysis.kernels.iter().take(display.listed) {
        writer.write_kernel(kernel, display)?;
    }
    for (row, (dispatch, _)) in analysis.dispatches.iter().take(display.listed).enumerate() {
        let id = format!("{}.{row}", DISPATCHES.0);
        let name = at_level(&dispatch.kernel, display.name_level);
        for (title, number) in [("Dispatch_ID", dispatch.id), ("GPU_ID", dispatch.gpu)] {
            writer.write(
                Address { id: &id, metric: &name, column: title, unit: "" },
                &Ok(number as f64),
                None,
            )?;
        }
    }
    writer.write_panels(&analysis.panels, None)?;
    for (kernel, results) in analysis.selected() {
        writer.write_panels(&results.panels, Some(kernel.rank))?;
    }
    writer.finish()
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
    let mut bytes = Vec::new();
    let columns = &table.columns[first_column..];
    write_record(&mut bytes, columns.iter().map(|column| Field::Text(&column.title)))?;
    for row in &table.rows {
        let cells = row[first_column..].iter().zip(columns);
        let fields = cells.map(|(cell, column)| match cell.number {
            Some(number) => Field::Number(tables::fixed(number, display)),
            None if column.kind == ColumnKind::Number && cell.note.is_some() => Field::Empty,
            None => Field::Text(&cell.text),
        });
        write_record(&mut bytes, fields)?;
    }
    Ok(bytes)
}
