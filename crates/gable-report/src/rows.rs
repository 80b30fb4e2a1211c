//! The result of a query, in the formats that people and scripts read.

use std::io::{self, Write};

use serde_json::Value;

use crate::names::{for_spreadsheet, printable};
use crate::numbers::significant;
use crate::{Cell, ColumnKind, Document, Style};

/// A format that is written a row at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowFormat {
    /// With a header. NULL is an empty field.
    Csv,
    /// An array of objects.
    Json,
    /// A Markdown table.
    Markdown,
}

/// Writes rows as they come.
pub struct RowWriter<W: Write> {
    out: W,
    format: RowFormat,
    columns: Vec<String>,
    rows: u64,
}

impl<W: Write> RowWriter<W> {
    /// Writes the header.
    pub fn begin(out: W, format: RowFormat, columns: Vec<String>) -> io::Result<Self> {
        let titles: Vec<Value> = columns.iter().map(|title| title.as_str().into()).collect();
        let mut writer = Self { out, format, columns, rows: 0 };
        match format {
            RowFormat::Json => write!(writer.out, "[")?,
            RowFormat::Csv => writer.row(&titles)?,
            RowFormat::Markdown => {
                writer.row(&titles)?;
                writeln!(writer.out, "|{}", "---|".repeat(titles.len()))?;
            }
        }
        Ok(writer)
    }

    /// Writes a row, which has a value for each column.
    pub fn row(&mut self, values: &[Value]) -> io::Result<()> {
        let joined = |escape: fn(&str) -> String, separator| {
            let field = |value: &Value| match value {
                Value::Null => String::new(),
                Value::String(text) => escape(text),
                number => number.to_string(),
            };
            values.iter().map(field).collect::<Vec<_>>().join(separator)
        };
        self.rows += 1;
        match self.format {
            RowFormat::Csv => writeln!(self.out, "{}", joined(csv_field, ",")),
            RowFormat::Markdown => writeln!(self.out, "| {} |", joined(markdown_field, " | ")),
            RowFormat::Json => {
                let pair = |(column, value): (&String, _)| {
                    format!("{}: {value}", Value::from(column.as_str()))
                };
                let pairs: Vec<_> = self.columns.iter().zip(values).map(pair).collect();
                write!(
                    self.out,
                    "{}\n{{{}}}",
                    if self.rows > 1 { "," } else { "" },
                    pairs.join(", ")
                )
            }
        }
    }

    /// Ends the output.
    pub fn finish(mut self) -> io::Result<()> {
        if self.format == RowFormat::Json {
            writeln!(self.out, "\n]")?;
        }
        self.out.flush()
    }
}

fn csv_field(text: &str) -> String {
    // Line breaks are safe inside quotes, and a name must come back as it was.
    let lines: Vec<_> = text
        .split('\n')
        .enumerate()
        .map(|(at, line)| if at == 0 { for_spreadsheet(line) } else { printable(line) })
        .collect();
    let text = lines.join("\n");
    if text.contains([',', '"', '\n', ';']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text
    }
}

fn markdown_field(text: &str) -> String {
    let escaped = |c: char| ["\\`*_[]<>|&~".contains(c).then_some('\\'), Some(c)];
    printable(text).chars().flat_map(escaped).flatten().collect()
}

/// Adds rows to a document as a table.
pub fn add_table(document: &mut Document, columns: &[String], rows: &[Vec<Value>]) {
    let column = |(at, title): (usize, &String)| {
        let is_name = title.to_ascii_lowercase().ends_with("name");
        match rows.iter().any(|row| row[at].is_string()) {
            true if is_name => ColumnKind::Name.titled(title),
            true => ColumnKind::Text.titled(title),
            false => ColumnKind::Number.titled(title),
        }
    };
    let cell = |value: &Value| match (value, value.as_f64()) {
        (Value::String(text), _) => Cell::text(text),
        (_, Some(real)) if value.is_f64() && real.abs() >= 1.0 => {
            Cell::number(real, format!("{real:.3}"))
        }
        (_, Some(real)) if value.is_f64() => Cell::number(real, significant(real)),
        (_, Some(whole)) => Cell::number(whole, value.to_string()),
        _ => Cell::text("NULL").styled(Style::Faint),
    };
    let columns: Vec<_> = columns.iter().enumerate().map(column).collect();
    document.table(columns, rows.iter().map(|row| row.iter().map(cell).collect()));
}
