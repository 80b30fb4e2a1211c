//! Where the results of `analyze` and `compare` go, as the old tools name and lay out their files.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Context;
use clap::{Args, ValueEnum};
use gable::analysis::ExportDatabase;
use gable::document::{Document, to_text};
use gable::files;

use crate::errors::usage_error;
use crate::output;

#[derive(Args)]
#[command(next_help_heading = "Files")]
pub struct FileFlags {
    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["output_format", "output_name"])]
    output: Option<PathBuf>,

    /// Write the results as rocprof-compute's files
    #[arg(long, value_enum, default_value_t, value_name = "FORMAT")]
    output_format: OutputFormat,

    /// The name of those files, without an extension [default: rocprof_compute_<random>]
    #[arg(long, value_name = "NAME")]
    output_name: Option<PathBuf>,

    /// Write each table to a CSV file in this directory
    #[arg(long, value_name = "DIR")]
    pub save_dfs: Option<PathBuf>,

    /// Replace files that exist
    #[arg(long)]
    pub overwrite: bool,

    #[arg(skip)]
    random_name: OnceLock<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum OutputFormat {
    /// No file
    #[default]
    Stdout,
    /// NAME.txt, with what would be printed
    Txt,
    /// NAME/, with kernel.csv, kernel_metric.csv and workload_metric.csv
    Csv,
    /// NAME.db, an SQLite database
    Db,
}

fn random_name() -> PathBuf {
    format!("rocprof_compute_{}", uuid::Uuid::now_v7().simple()).into()
}

impl FileFlags {
    /// Puts the files of `--output-format` into a directory.
    pub fn move_into(&mut self, directory: &Path) {
        if self.output_format != OutputFormat::Stdout {
            self.output_name =
                Some(directory.join(self.output_name.take().unwrap_or_else(random_name)));
        }
    }

    pub fn wants_tables(&self) -> bool {
        self.save_dfs.is_some() || self.wants_database()
    }

    /// Whether the results go to the database, or to its views, in place of being printed.
    pub fn wants_database(&self) -> bool {
        matches!(self.output_format, OutputFormat::Csv | OutputFormat::Db)
    }

    /// Refuses what could not be written, before the work is done.
    pub fn check(&self) -> anyhow::Result<()> {
        if self.output_name.is_some() && self.output_format == OutputFormat::Stdout {
            return Err(usage_error("--output-name needs --output-format txt, csv or db"));
        }
        let targets = self.targets();
        let mut files = targets.iter().filter(|path| path.is_file());
        files.try_for_each(|path| files::check_free(path, self.overwrite))
    }

    /// The files that take the place of standard output.
    fn targets(&self) -> Vec<PathBuf> {
        let name = || {
            self.output_name.as_ref().unwrap_or_else(|| self.random_name.get_or_init(random_name))
        };
        match self.output_format {
            OutputFormat::Stdout => Vec::from_iter(self.output.clone()),
            OutputFormat::Txt => vec![name().with_added_extension("txt")],
            OutputFormat::Db => vec![name().with_added_extension("db")],
            OutputFormat::Csv => ExportDatabase::VIEWS
                .iter()
                .map(|view| name().join(format!("{view}.csv")))
                .collect(),
        }
    }

    /// Whether what is printed goes to standard output.
    fn is_stdout(&self) -> bool {
        self.targets().is_empty()
    }

    /// Prints a document, or writes it to the chosen file.
    pub fn print(&self, document: &Document) -> anyhow::Result<()> {
        if self.is_stdout() {
            return Ok(output::print(document)?);
        }
        let text = output::without_colour(&to_text(document, output::width()));
        self.emit(|out| out.write_all(text.as_bytes()))
    }

    /// Writes to standard output, or to the chosen file.
    pub fn emit(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
        if self.wants_database() {
            return Err(usage_error("a listing is only text; use --output-format txt or -o FILE"));
        }
        let Some(path) = self.targets().pop() else { return Ok(output::to_stdout(write)?) };
        files::write_with(&path, self.overwrite, write)?;
        tell_written(&path);
        Ok(())
    }

    /// Writes the database, or its views.
    pub fn export(&self, database: ExportDatabase) -> anyhow::Result<()> {
        let targets = self.targets();
        if self.output_format == OutputFormat::Db {
            database.save(&targets[0], self.overwrite)?;
        } else {
            for (path, view) in targets.iter().zip(ExportDatabase::VIEWS) {
                database.save_view(view, path, self.overwrite)?;
            }
        }
        targets.iter().for_each(|path| tell_written(path));
        Ok(())
    }

    /// For `--save-dfs`, writes all of the files or, if one is in the way, none. A file that
    /// already has the same contents is not in the way.
    pub fn save_tables(
        &self,
        files: impl FnOnce() -> io::Result<Vec<(String, Vec<u8>)>>,
    ) -> anyhow::Result<()> {
        let Some(directory) = &self.save_dfs else { return Ok(()) };
        fs::create_dir_all(directory)
            .with_context(|| format!("cannot create {}", directory.display()))?;
        let files = files()?.into_iter().map(|(name, contents)| (directory.join(name), contents));
        let changed: Vec<_> =
            files.filter(|(path, new)| !fs::read(path).is_ok_and(|old| old == *new)).collect();
        if let Some((path, _)) = changed.iter().find(|(path, _)| !self.overwrite && path.exists()) {
            return Err(files::already_exists(path));
        }
        changed.iter().try_for_each(|(path, contents)| files::write(path, contents, self.overwrite))
    }
}

fn tell_written(path: &Path) {
    if !files::is_stream(path) {
        eprintln!("Wrote {}", path.display());
    }
}
