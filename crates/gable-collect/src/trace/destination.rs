//! Where the files of a trace go.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gable_formats::trace::{WriteOptions, check_free};
use gable_model::timeline::Identity;
use gable_wire::job;

use super::keys::{Keys, hostname};
use super::{RecordError, Settings};
use crate::launch::Program;
use crate::output_directory::{self, OutputError};

const RAW_PREFIX: &str = "gable-raw-";
const FILE_ENDINGS: [&str; 7] = [
    "_results.db",
    "_results.json",
    "_results.pftrace",
    "_trace.csv",
    "_stats.csv",
    "_agent_info.csv",
    "_counter_collection.csv",
];

pub(super) struct Destination {
    keys: Keys,
    directory: PathBuf,
    prefix: PathBuf,
    /// The part of the directory that is the same for every process.
    home: PathBuf,
    raw: PathBuf,
}

impl Destination {
    /// Makes the directories, and refuses now what would otherwise fail after a long run.
    pub fn prepare(program: &Program, settings: &Settings) -> Result<Self, RecordError> {
        let keys = Keys::new(program.words());
        // What two made-up processes have in common does not depend on the process.
        let [one, other] = [1, 2].map(|id| {
            let rank = job::rank().or(Some(id));
            Identity { pid: id, parent_pid: Some(id), rank, ..Identity::default() }
        });
        let both = |template| [&one, &other].map(|process| keys.expand(template, process));
        let ([directory, other_directory], [prefix, other_prefix]) =
            (both(&settings.directory), both(&settings.prefix));
        let shared = directory.iter().zip(&other_directory).take_while(|(a, b)| a == b);
        let mut home: PathBuf = shared.map(|(name, _)| name).collect();
        if home.as_os_str().is_empty() {
            home.push(".");
        }

        // The ranks of a job share a directory, and none may clear it under the others.
        let alone = job::rank().and(job::size()).is_none_or(|size| size == 1);
        if settings.exclusive && alone && directory == other_directory {
            let (prefix, other) = (prefix.to_string_lossy(), other_prefix.to_string_lossy());
            let stem: String = prefix
                .chars()
                .zip(other.chars())
                .take_while(|(a, b)| a == b)
                .map(|pair| pair.0)
                .collect();
            output_directory::prepare(&home, settings.files.overwrite, |name| {
                let is_output = FILE_ENDINGS.iter().any(|ending| name.ends_with(ending));
                name.starts_with(RAW_PREFIX) || (is_output && name.starts_with(&stem))
            })?;
        }
        if (&directory, &prefix) == (&other_directory, &other_prefix) {
            check_free(&directory.join(prefix), &settings.files)?;
        }
        let unwritable = |error| OutputError::Unwritable(home.clone(), error);
        std::fs::create_dir_all(&home).map_err(unwritable)?;
        let name = format!("{RAW_PREFIX}{}-", hostname());
        let raw =
            tempfile::Builder::new().prefix(&name).tempdir_in(&home).map_err(unwritable)?.keep();
        let raw = home.join(raw.file_name().unwrap_or_default());
        Ok(Self {
            keys,
            directory: settings.directory.clone(),
            prefix: settings.prefix.clone(),
            home,
            raw,
        })
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    pub fn raw(&self) -> &Path {
        &self.raw
    }

    /// The prefix of each process's files. Where several would share one, the program itself
    /// keeps it, or else the first of them, and the others add their process id.
    pub fn prefixes(
        &self,
        processes: &[&Identity],
        program_pid: u32,
        files: &WriteOptions,
    ) -> Vec<PathBuf> {
        let mut order: Vec<usize> = (0..processes.len()).collect();
        order.sort_by_key(|&index| processes[index].pid != program_pid);
        let mut taken = BTreeSet::new();
        let mut prefixes = vec![PathBuf::new(); processes.len()];
        for index in order {
            let process = processes[index];
            let mut prefix = self
                .keys
                .expand(&self.directory, process)
                .join(self.keys.expand(&self.prefix, process));
            while check_free(&prefix, files).is_err() || !taken.insert(prefix.clone()) {
                prefix.as_mut_os_string().push(format!("_{}", process.pid));
            }
            prefixes[index] = prefix;
        }
        prefixes
    }
}
