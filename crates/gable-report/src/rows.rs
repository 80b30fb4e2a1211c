//! The result of a query, in the formats that people and scripts read.

use std::collections::HashSet;
use std::io::{self, Write};

use serde_json::Value;

use crate::csv_writer::{Field, write_record_with_breaks};
use crate::numbers::significant;
use crate::{Cell, ColumnKind, Document, Style, markdown};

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
        let mut writer = Self { out, format, columns: keys(columns), rows: 0 };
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
        let fields = values.iter().map(|value| match value {
            Value::Null => Field::Empty,
            Value::String(text) => Field::Text(text),
            number => Field::Number(number.to_string()),
        });
        self.rows += 1;
        match self.format {
            RowFormat::Csv => write_record_with_breaks(&mut self.out, fields),
            RowFormat::Markdown => {
                let cells: Vec<_> = fields.map(|field| field.written(markdown::escaped)).collect();
                writeln!(self.out, "| {} |", cells.join(" | "))
            }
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

/// A reader of JSON keeps one value of a key, so a second `name` becomes `name:1`, as in SQLite.
fn keys(columns: Vec<String>) -> Vec<String> {
    let mut taken = HashSet::new();
    let key = |column: String| {
        let numbered = (1..).map(|number| format!("{column}:{number}"));
        [column.clone()].into_iter().chain(numbered).find(|key| taken.insert(key.clone()))
    };
    columns.into_iter().filter_map(key).collect()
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
        (_, Some(real)) if value.is_f64() && real.abs() >= 0.01 => {
            Cell::number(real, format!("{real:.3}"))
        }
        (_, Some(real)) if value.is_f64() => Cell::number(real, significant(real)),
        (_, Some(whole)) => Cell::number(whole, value.to_string()),
        _ => Cell::text("NULL").styled(Style::Faint),
    };
    let columns: Vec<_> = columns.iter().enumerate().map(column).collect();
    document.table(columns, rows.iter().map(|row| row.iter().map(cell).collect()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_of_markdown_holds_no_link_and_no_formula() {
        let mut out = Vec::new();
        let name = "$x$ https://a.test".to_owned();
        RowWriter::begin(&mut out, RowFormat::Markdown, vec![name]).unwrap();
        assert_eq!(out, b"| \\$x\\$ https\\://a.test |\n|---|\n");
    }

    #[test]
    fn columns_of_one_name_all_reach_a_reader_of_json() {
        let mut out = Vec::new();
        let columns = vec!["name".to_owned(); 2];
        let mut writer = RowWriter::begin(&mut out, RowFormat::Json, columns).unwrap();
        writer.row(&[1.into(), 2.into()]).and_then(|()| writer.finish()).unwrap();
        let rows: Value = serde_json::from_slice(&out).unwrap();
        assert_eq!(rows, serde_json::json!([{"name": 1, "name:1": 2}]));
    }

    #[test]
    fn a_share_just_under_one_is_not_shown_as_one() {
        let mut document = Document::default();
        add_table(&mut document, &["share".into()], &[vec![0.996.into()]]);
        assert_eq!(crate::text::render(&document, 80).lines().last(), Some("0.996"));
    }
}
