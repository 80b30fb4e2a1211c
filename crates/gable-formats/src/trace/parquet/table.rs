//! One Parquet file, filled row by row and written a group of rows at a time.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::ScanError;
use parquet::basic::Compression;
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::trace::TraceError;
use crate::whole_file::Staged;

/// Columns may be added within a version.
const SCHEMA_VERSION: &str = "1";
/// About 30 MB of memory for the widest table.
const GROUP_ROWS: usize = 1 << 17;
/// Their values hardly repeat, so a dictionary would cost time and room.
const UNIQUE_COLUMNS: [&str; 2] = ["start_ns", "correlation_id"];

/// The values of a column that are not yet written. Only those of its type are used.
#[derive(Default)]
struct Column {
    /// For each row, 1 if it has a value.
    levels: Vec<i16>,
    numbers: Vec<i64>,
    texts: Vec<ByteArray>,
    doubles: Vec<f64>,
    booleans: Vec<bool>,
}

pub(super) struct Table {
    file: Staged,
    writer: SerializedFileWriter<File>,
    columns: Vec<Column>,
    /// So that the rows of a group share the memory of equal texts.
    texts: HashMap<String, ByteArray>,
}

/// A row, which takes a value for each column in turn.
pub(super) struct Row<'a> {
    table: &'a mut Table,
    column: usize,
}

/// Reads `name`, `name?` for one that may be null, and either with `:text` or another type.
fn field(column: &str) -> String {
    let (name, kind) = column.split_once(':').unwrap_or((column, "int64"));
    let (name, presence) = name.strip_suffix('?').map_or((name, "required"), |at| (at, "optional"));
    match kind {
        "text" => format!("{presence} binary {name} (STRING);"),
        _ => format!("{presence} {kind} {name};"),
    }
}

impl Table {
    pub fn create(path: PathBuf, columns: &str) -> Result<Self, ScanError> {
        let file = Staged::create(path)?;
        let fields: Vec<_> = columns.split(' ').map(field).collect();
        let schema = parse_message_type(&format!("message gable {{ {} }}", fields.concat()))?;
        let version = KeyValue::new("gable.schema".to_owned(), SCHEMA_VERSION.to_owned());
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_key_value_metadata(Some(vec![version]));
        for column in UNIQUE_COLUMNS {
            properties = properties.set_column_dictionary_enabled(column.into(), false);
        }
        // Every page holds nearly every name, so its least and greatest would let no reader skip it.
        for text in columns.split(' ').filter_map(|column| column.strip_suffix(":text")) {
            let path = text.trim_end_matches('?').into();
            properties = properties.set_column_statistics_enabled(path, EnabledStatistics::None);
        }
        let out = File::create(&file.temporary).map_err(|e| TraceError::write(&file.path, e))?;
        let writer =
            SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties.build()))?;
        let columns = fields.iter().map(|_| Column::default()).collect();
        Ok(Self { file, writer, columns, texts: HashMap::default() })
    }

    pub fn row(&mut self) -> Row<'_> {
        Row { table: self, column: 0 }
    }

    fn write_group(&mut self) -> Result<(), ParquetError> {
        let mut group = self.writer.next_row_group()?;
        for Column { levels, numbers, texts, doubles, booleans } in
            self.columns.iter_mut().map(std::mem::take)
        {
            let Some(mut column) = group.next_column()? else { break };
            let levels = Some(&levels[..]);
            match column.untyped() {
                ColumnWriter::Int64ColumnWriter(out) => out.write_batch(&numbers, levels, None),
                ColumnWriter::ByteArrayColumnWriter(out) => out.write_batch(&texts, levels, None),
                ColumnWriter::DoubleColumnWriter(out) => out.write_batch(&doubles, levels, None),
                ColumnWriter::BoolColumnWriter(out) => out.write_batch(&booleans, levels, None),
                _ => unreachable!("no column has another type"),
            }?;
            column.close()?;
        }
        self.texts.clear();
        group.close().map(drop)
    }

    pub fn finish(mut self) -> Result<PathBuf, ScanError> {
        let last = if self.columns[0].levels.is_empty() { Ok(()) } else { self.write_group() };
        let closed = last.and_then(|()| self.writer.close());
        closed.map_err(|cause| TraceError::write(&self.file.path, cause))?;
        Ok(self.file.finish()?)
    }
}

impl Row<'_> {
    #[inline]
    fn put<T>(mut self, value: Option<T>, values: fn(&mut Column) -> &mut Vec<T>) -> Self {
        let column = &mut self.table.columns[self.column];
        column.levels.push(value.is_some().into());
        if let Some(value) = value {
            values(column).push(value);
        }
        self.column += 1;
        self
    }

    /// Spark has no unsigned numbers. Only an opaque id can be too large, and it stays distinct.
    #[inline]
    pub fn number(self, number: Option<u64>) -> Self {
        self.put(number.map(u64::cast_signed), |column| &mut column.numbers)
    }

    pub fn text(self, text: Option<&str>) -> Self {
        let texts = &mut self.table.texts;
        let text = text.map(|text| match texts.get(text) {
            Some(known) => known.clone(),
            None => texts.entry(text.to_owned()).or_insert(text.into()).clone(),
        });
        self.put(text, |column| &mut column.texts)
    }

    pub fn double(self, value: f64) -> Self {
        self.put(Some(value), |column| &mut column.doubles)
    }

    pub fn boolean(self, value: bool) -> Self {
        self.put(Some(value), |column| &mut column.booleans)
    }

    pub fn end(self) -> Result<(), ScanError> {
        let table = self.table;
        debug_assert_eq!(self.column, table.columns.len());
        if table.columns[0].levels.len() == GROUP_ROWS {
            table.write_group().map_err(|cause| TraceError::write(&table.file.path, cause))?;
        }
        Ok(())
    }
}
