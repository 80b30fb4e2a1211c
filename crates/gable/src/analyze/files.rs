//! The files that `analyze` writes on request, as the old tools name and lay them out.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use gable_metrics::analysis::Analysis;
use gable_report::analysis::{self as views, Display};

use crate::output;

#[derive(Args)]
#[command(next_help_heading = "Files")]
pub struct FileFlags {
    /// Write each table to a CSV file in this directory
    #[arg(long, value_name = "DIR")]
    pub save_dfs: Option<PathBuf>,

    /// Replace files that exist
    #[arg(long)]
    pub overwrite: bool,
}

impl FileFlags {
    pub fn wants_tables(&self) -> bool {
        self.save_dfs.is_some()
    }

    pub fn write(&self, analysis: &Analysis, display: &Display) -> anyhow::Result<()> {
        if let Some(directory) = &self.save_dfs {
            self.write_directory(directory, &views::saved_tables(analysis, display)?)?;
        }
        Ok(())
    }

    /// Writes all of the files or, if one is in the way, none. A file that already has the same
    /// contents is not in the way.
    fn write_directory(&self, directory: &Path, files: &[(String, Vec<u8>)]) -> anyhow::Result<()> {
        fs::create_dir_all(directory)
            .with_context(|| format!("cannot create {}", directory.display()))?;
        let differs = |(name, contents): &&(String, Vec<u8>)| {
            !fs::read(directory.join(name)).is_ok_and(|old| old == *contents)
        };
        let changed: Vec<_> = files
            .iter()
            .filter(differs)
            .map(|(name, contents)| (directory.join(name), contents))
            .collect();
        if let Some((path, _)) = changed.iter().find(|(path, _)| !self.overwrite && path.exists()) {
            return Err(output::already_exists(path));
        }
        changed
            .iter()
            .try_for_each(|(path, contents)| output::write_file(path, contents, self.overwrite))
    }
}
