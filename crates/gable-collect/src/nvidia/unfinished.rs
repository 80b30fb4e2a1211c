//! The runs of a profile that has not ended, kept in its directory so that it can be resumed.
//!
//! Each is the raw recording that the runtime made. Resuming reads them and joins them again.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use gable_formats::whole_file;
use gable_wire::Recording;
use serde::{Deserialize, Serialize};

use super::NvidiaError;
use super::run::Run;
use crate::launch::Outcome;
use crate::profile::{Identity, UNFINISHED, modified};

const STATE_FILE: &str = "state.json";

#[derive(Serialize, Deserialize)]
struct State {
    identity: Identity,
    program_modified: Option<SystemTime>,
    /// Each in a directory named after its position. The first has no counters.
    runs: Vec<SavedRun>,
}

#[derive(Serialize, Deserialize)]
struct SavedRun {
    counters: Vec<String>,
    pid: u32,
    elapsed: Duration,
}

pub(super) struct Unfinished {
    workload: PathBuf,
    state: State,
}

impl Unfinished {
    /// Writes nothing yet.
    pub(super) fn new(workload: &Path, identity: Identity, program: &Path) -> Self {
        let state = State { identity, program_modified: modified(program), runs: Vec::new() };
        Self { workload: workload.into(), state }
    }

    /// `None` if the workload's directory holds no unfinished profile.
    pub(super) fn open(workload: &Path, asked: &Identity) -> Result<Option<Self>, NvidiaError> {
        let path = workload.join(UNFINISHED).join(STATE_FILE);
        let state = fs::read(&path).and_then(|text| Ok(serde_json::from_slice::<State>(&text)?));
        let refusal = match state {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => format!("{} cannot be read ({error})", path.display()),
            Ok(state) => match state.identity.difference(asked) {
                None => return Ok(Some(Self { workload: workload.into(), state })),
                Some(difference) => difference,
            },
        };
        Err(NvidiaError::CannotResume(workload.into(), refusal))
    }

    pub(super) fn program_has_changed(&self, program: &Path) -> bool {
        self.state.program_modified != modified(program)
    }

    /// The counters of each pass that has been run.
    pub(super) fn passes(&self) -> impl Iterator<Item = &Vec<String>> {
        self.state.runs.iter().skip(1).map(|run| &run.counters)
    }

    /// The run that had these counters, if it was finished.
    pub(super) fn load(&self, counters: &[String]) -> Result<Option<(Run, Outcome)>, NvidiaError> {
        let Some(number) = self.state.runs.iter().position(|run| run.counters == counters) else {
            return Ok(None);
        };
        let SavedRun { pid, elapsed, .. } = &self.state.runs[number];
        let path = self.path(number);
        match Recording::open(&path).and_then(|recording| Run::read(&recording, *pid)) {
            Ok(run) => Ok(Some((run, Outcome::success(*pid, *elapsed)))),
            Err(error) => {
                let reason = format!("{} cannot be read ({error})", path.display());
                Err(NvidiaError::CannotResume(self.workload.clone(), reason))
            }
        }
    }

    fn path(&self, name: impl ToString) -> PathBuf {
        self.workload.join(UNFINISHED).join(name.to_string())
    }

    /// Keeps a run that ended well.
    pub(super) fn add(&mut self, counters: &[String], raw: &Path, end: Outcome) -> io::Result<()> {
        let copy = self.path(self.state.runs.len());
        // A kill may have left part of an earlier copy.
        let _ = fs::remove_dir_all(&copy);
        fs::create_dir_all(&copy)?;
        for entry in fs::read_dir(raw)? {
            let entry = entry?;
            fs::copy(entry.path(), copy.join(entry.file_name()))?;
        }
        let Outcome { pid, elapsed, .. } = end;
        self.state.runs.push(SavedRun { counters: counters.to_vec(), pid, elapsed });
        self.save()
    }

    pub(super) fn save(&self) -> io::Result<()> {
        whole_file::write(&self.path(STATE_FILE), &serde_json::to_vec_pretty(&self.state)?)
    }
}

/// Removes all trace of an unfinished profile from a workload's directory.
pub(super) fn remove(workload: &Path) -> io::Result<()> {
    fs::remove_dir_all(workload.join(UNFINISHED))
}
