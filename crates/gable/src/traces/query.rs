//! `gable query`: SQL on any trace.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Args, ValueEnum};
use gable_formats::trace::{Database, Trace};
use gable_report::Document;
use gable_report::rows::{self, RowFormat, RowWriter};

use super::input::Selection;
use crate::{output, progress, usage_error};

/// A table is laid out from all its rows, so past this many they are better streamed.
const MAX_TABLE_ROWS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// A table that fits the terminal
    #[value(alias = "console")]
    Text,
    /// A header, and a line for each row
    Csv,
    /// An array of objects
    Json,
    /// A Markdown table
    #[value(alias = "md")]
    Markdown,
}

impl Format {
    /// How its rows are written, unless it is a table.
    pub fn streamed(self) -> Option<RowFormat> {
        match self {
            Self::Text => None,
            Self::Csv => Some(RowFormat::Csv),
            Self::Json => Some(RowFormat::Json),
            Self::Markdown => Some(RowFormat::Markdown),
        }
    }
}

#[derive(Args)]
pub struct Flags {
    /// Trace files or directories, and last the query, such as "SELECT * FROM top_kernels"
    #[arg(value_name = "PATH… SQL", required = true)]
    words: Vec<PathBuf>,

    /// How to print the result
    #[arg(short, long, value_enum, ignore_case = true, default_value_t = Format::Text)]
    format: Format,

    /// Run the statements in this file first
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,

    /// Print no warnings about the trace
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    selection: Selection,
}

pub fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let last = flags.words.split_last().filter(|(sql, paths)| !paths.is_empty() && !sql.exists());
    let Some((sql, paths)) = last else {
        return Err(usage_error(
            r#"name the trace and then the query: gable query PATH "SELECT * FROM top_kernels""#,
        ));
    };
    let database = open(&flags.selection.open(paths)?, flags.script.as_deref(), flags.quiet)?;
    let sql = sql.to_string_lossy();
    match flags.format.streamed() {
        Some(format) => stream(&database, &sql, format, BufWriter::new(io::stdout()))?,
        None => output::print(&table(&database, &sql)?)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The trace as a database, after the `script`.
pub fn open(trace: &Trace, script: Option<&Path>, quiet: bool) -> anyhow::Result<Database> {
    let database = progress::shown("Loading", None, || Database::open(trace));
    let database = database.map_err(anyhow::Error::from_boxed)?;
    if !quiet {
        output::warn(&trace.warnings);
        output::warn(&database.warnings);
    }
    if let Some(path) = script {
        let sql = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        let outcome = database.run_script(&sql);
        outcome.with_context(|| path.display().to_string())?;
    }
    Ok(database)
}

pub fn stream(
    database: &Database,
    sql: &str,
    format: RowFormat,
    out: impl Write,
) -> anyhow::Result<()> {
    let mut query = database.prepare(sql)?;
    let mut writer = RowWriter::begin(out, format, query.columns())?;
    for row in query.rows() {
        writer.row(&row?)?;
    }
    Ok(writer.finish()?)
}

pub fn table(database: &Database, sql: &str) -> anyhow::Result<Document> {
    let mut query = database.prepare(sql)?;
    let columns = query.columns();
    let run = || query.rows().take(MAX_TABLE_ROWS + 1).collect::<Result<Vec<_>, _>>();
    let mut found = progress::shown("Querying", None, run)?;
    if found.len() > MAX_TABLE_ROWS {
        found.pop();
        let message =
            format!("only the first {MAX_TABLE_ROWS} rows are shown; --format csv gives all");
        output::warn_that(&message);
    }
    let mut document = Document::default();
    rows::add_table(&mut document, &columns, &found);
    Ok(document)
}
