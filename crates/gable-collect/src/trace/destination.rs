//! Where the files of a trace go.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use gable_formats::trace::{TraceError, WriteOptions, check_free, is_trace_file};
use gable_model::timeline::Identity;
use gable_wire::job;

use super::error::RecordError;
use super::keys::Keys;
use super::settings::Settings;
use crate::launch::Program;
use crate::output_directory::{self, OutputError};
use crate::session::hostname;

const RAW_PREFIX: &str = "gable-raw-";

fn raw_prefix(rank: u32) -> String {
    format!("{RAW_PREFIX}rank{rank}-")
}

fn made_up(pid: u32, rank: u32) -> Identity {
    Identity { pid, parent_pid: Some(pid), rank: Some(rank), ..Identity::default() }
}

fn names_in(directory: &Path) -> BTreeSet<String> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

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
        let mut destination = Self {
            keys: Keys::new(program.words()),
            directory: settings.directory.clone(),
            prefix: settings.prefix.clone(),
            home: PathBuf::new(),
            raw: PathBuf::new(),
        };
        // What two made-up processes have in common does not depend on the process.
        let [one, other] = [1, 2].map(|id| made_up(id, job::rank().unwrap_or(id)));
        destination.home = destination.keys.shared_part(&settings.directory, [&one, &other]);
        let rank = job::rank_among_peers();
        if rank.is_some() {
            destination.keep_ranks_apart(settings.exclusive);
        }
        let [first, second] = [&one, &other].map(|process| destination.prefix_of(process));
        match rank {
            Some(rank) if settings.exclusive => destination.clear_rank(rank, &settings.files)?,
            None if settings.exclusive => destination.clear([&one, &other], &settings.files)?,
            _ => {}
        }
        if first == second {
            check_free(&first, &settings.files)?;
        }
        let home = &destination.home;
        let unwritable = |error| OutputError::Unwritable(home.clone(), error);
        fs::create_dir_all(home).map_err(unwritable)?;
        let name = format!("{}{}-", rank.map_or(RAW_PREFIX.into(), raw_prefix), hostname());
        let mut builder = tempfile::Builder::new();
        if settings.paused {
            // Whoever can write there can turn the recording on.
            builder.permissions(fs::Permissions::from_mode(0o700));
        }
        let raw = builder.prefix(&name).tempdir_in(home).map_err(unwritable)?;
        destination.raw = home.join(raw.keep().file_name().unwrap_or_default());
        Ok(destination)
    }

    fn prefix_of(&self, process: &Identity) -> PathBuf {
        self.keys.expand(&self.directory, process).join(self.keys.expand(&self.prefix, process))
    }

    /// Adds the rank to names that several ranks could share. Process ids repeat between machines,
    /// but names that are rocprofv3's stay as it has them where they hold one.
    fn keep_ranks_apart(&mut self, is_own_naming: bool) {
        let [first, of_rank, of_process] =
            [made_up(1, 0), made_up(1, 1), made_up(2, 0)].map(|at| self.prefix_of(&at));
        if first == of_rank && (is_own_naming || first == of_process) {
            self.prefix.as_mut_os_string().push("_rank%rank%");
        }
    }

    /// Makes sure that the directory holds no other trace.
    fn clear(&self, processes: [&Identity; 2], files: &WriteOptions) -> Result<(), OutputError> {
        let both = |template| processes.map(|process| self.keys.expand(template, process));
        let [directory, other_directory] = both(&self.directory);
        let [prefix, other] = both(&self.prefix);
        if directory != other_directory {
            return Ok(());
        }
        let prefix = prefix.to_string_lossy();
        let other = other.to_string_lossy();
        let same = prefix.chars().zip(other.chars()).take_while(|(a, b)| a == b);
        let stem: String = same.map(|pair| pair.0).collect();
        output_directory::prepare(&self.home, files.overwrite, |name| {
            name.starts_with(RAW_PREFIX) || (is_trace_file(name) && name.starts_with(&stem))
        })
    }

    /// The ranks of a job share the directory, so each looks only for what it left in an earlier
    /// job. Rank 0 also stands for the ranks that only the earlier job had.
    fn clear_rank(&self, rank: u32, files: &WriteOptions) -> Result<(), RecordError> {
        let beyond = job::size().filter(|_| rank == 0).into_iter().flat_map(|size| size..u32::MAX);
        let mut listings = BTreeMap::new();
        for earlier in [rank].into_iter().chain(beyond) {
            let mut beginnings = vec![(self.home.join(raw_prefix(earlier)), false)];
            let [mut prefix, other] = [1, 2].map(|pid| self.prefix_of(&made_up(pid, earlier)));
            if prefix == other {
                prefix.as_mut_os_string().push("_");
                beginnings.push((prefix, true));
            }
            let mut found = Vec::new();
            for (beginning, is_file) in beginnings {
                let directory = beginning.parent().unwrap_or(&self.home).to_owned();
                let stem = beginning.file_name().unwrap_or_default().to_string_lossy().into_owned();
                let names =
                    listings.entry(directory.clone()).or_insert_with(|| names_in(&directory));
                let names = names.range(stem.clone()..).take_while(|name| name.starts_with(&stem));
                let names = names.filter(|name| is_trace_file(name) == is_file);
                found.extend(names.map(|name| (directory.join(name), is_file)));
            }
            if found.is_empty() && earlier != rank {
                break;
            }
            for (path, is_file) in found {
                if !files.overwrite {
                    return Err(TraceError::Exists(path).into());
                }
                let removed =
                    if is_file { fs::remove_file(&path) } else { fs::remove_dir_all(&path) };
                removed.map_err(|error| OutputError::Unwritable(path, error))?;
            }
        }
        Ok(())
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
            // A task's files bear its rank, even if it has started ranks of its own.
            let rank = job::rank_among_peers().or(process.rank);
            let mut prefix = self.prefix_of(&Identity { rank, ..process.clone() });
            while check_free(&prefix, files).is_err() || !taken.insert(prefix.clone()) {
                prefix.as_mut_os_string().push(format!("_{}", process.pid));
            }
            prefixes[index] = prefix;
        }
        prefixes
    }
}
