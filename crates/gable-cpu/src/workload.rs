//! A finished profile, and writing it over an earlier one.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use gable_collect::launch::Outcome;
use gable_collect::output_directory::{self, OutputError};
use gable_collect::profile::is_workload_file;
use gable_collect::session::RawDirectory;
use gable_formats::counter_table::FILE_NAME;
use gable_formats::manifest::{FORMAT_VERSION, Manifest};
use gable_model::code::SampledCode;
use gable_model::timeline::MpiTime;
use gable_model::{Warning, WarningKind};

use crate::error::CpuError;
use crate::findings::Findings;
use crate::table::{self, TableRow};

/// What the table is called until the earlier profile has gone.
const NEW_TABLE: &str = "pmc_perf.new";

/// A workload, not yet written.
pub struct Profile {
    manifest: Manifest,
    rows: Vec<TableRow>,
    timeline: io::Result<RawDirectory>,
    /// The lines and instructions of its kernels.
    pub code: SampledCode,
    /// Its time as a rank.
    pub mpi: Option<MpiTime>,
    /// How the last run of the program ended.
    pub outcome: Outcome,
}

impl Profile {
    pub(crate) fn new(
        mut findings: Findings<'_>,
        mpi: Option<MpiTime>,
        keeps_source: bool,
    ) -> Result<Self, CpuError> {
        let (rows, places) = findings.join()?;
        let code = findings.code(&rows, keeps_source);
        let Findings { program, machine, first, passes, warnings, outcome, .. } = findings;
        let command = program.words().iter().map(|word| word.to_string_lossy().into_owned());
        let manifest = Manifest {
            format_version: FORMAT_VERSION,
            gable_version: env!("CARGO_PKG_VERSION").to_owned(),
            device: machine.device(),
            command: command.collect(),
            job: None,
            details: Vec::new(),
            blocks: Vec::new(),
            passes,
            has_timeline: false,
            places,
            warnings,
        };
        Ok(Self { manifest, rows, timeline: first.into_timeline(), code, mpi, outcome })
    }

    /// Writes it into the directory that it was recorded in. An earlier profile there goes only
    /// once the table is on the disk. `blocks` are the panels that were asked for.
    pub fn write(mut self, directory: &Path, blocks: &[String]) -> Result<(), CpuError> {
        let unwritable = |error| OutputError::Unwritable(directory.into(), error);
        let table = directory.join(NEW_TABLE);
        let written = File::create(&table).and_then(|file| table::write(file, &self.rows));
        written.inspect_err(|_| drop(fs::remove_file(&table))).map_err(unwritable)?;
        output_directory::prepare(directory, true, is_workload_file)?;
        fs::rename(table, directory.join(FILE_NAME)).map_err(unwritable)?;
        match self.timeline.and_then(|timeline| timeline.keep_as_timeline(directory)) {
            Ok(()) => self.manifest.has_timeline = true,
            Err(error) => {
                let message = format!(
                    "the timeline could not be kept in {}: {error}; profile into a directory with room",
                    directory.display()
                );
                self.manifest.warnings.push(Warning::new(WarningKind::MissingData, message));
            }
        }
        self.manifest.blocks = blocks.to_vec();
        Ok(self.manifest.write(directory)?)
    }
}
