//! `gable query`: SQL on any recording.

use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use gable::document::{Document, RowFormat, add_table};
use gable::query::Database;
use gable::timeline::Timeline;

use crate::errors::usage_error;
use crate::output;
use crate::window::WindowFlags;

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
    /// Profiles, traces or their directories, and last the query, such as "SELECT * FROM top_kernels"
    #[arg(value_name = "PATH… SQL", required = true)]
    words: Vec<PathBuf>,

    /// How to print the result
    #[arg(short, long, value_enum, ignore_case = true, default_value_t = Format::Text)]
    format: Format,

    /// Run the statements in this file first
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,

    /// Print no warnings about the recording
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    window: WindowFlags,
}

pub fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let last = flags.words.split_last().filter(|(sql, paths)| !paths.is_empty() && !sql.exists());
    let Some((sql, paths)) = last else {
        return Err(usage_error(
            r#"name the recording and then the query: gable query PATH "SELECT * FROM top_kernels""#,
        ));
    };
    let database = open(&flags.window.open(paths)?, flags.script.as_deref(), flags.quiet)?;
    let sql = sql.to_string_lossy();
    match flags.format.streamed() {
        Some(format) => database.write_rows(&sql, format, BufWriter::new(io::stdout()))?,
        None => output::print(&table(&database, &sql)?)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The timeline as a database, after the `script`.
pub fn open(timeline: &Timeline, script: Option<&Path>, quiet: bool) -> anyhow::Result<Database> {
    let database = Database::open(timeline)?;
    if !quiet {
        output::warn(database.warnings());
    }
    script.map_or(Ok(()), |path| database.run_script(path))?;
    Ok(database)
}

pub fn table(database: &Database, sql: &str) -> anyhow::Result<Document> {
    let table = database.table(sql, MAX_TABLE_ROWS)?;
    if table.is_cut {
        let message =
            format!("only the first {MAX_TABLE_ROWS} rows are shown; --format csv gives all");
        output::warn_that(&message);
    }
    let mut document = Document::default();
    add_table(&mut document, &table.columns, &table.rows);
    Ok(document)
}
