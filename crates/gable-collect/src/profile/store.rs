//! A profile's directory, which can be read after every pass, and resumed until the last.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::SystemTime;
use std::{borrow::Borrow, fs};

use gable_formats::counter_table::{self, pass_file_name};
use gable_formats::whole_file;
use serde::{Deserialize, Serialize};

use super::backend::CounterBackend;
use super::error::ProfileError;
use super::files::{UNFINISHED, is_workload_file};
use super::identity::{Identity, modified};
use super::job::Job;
use super::ledger::{Ledger, Progress};
use super::tables;
use crate::output_directory;
use crate::session::RawDirectory;

const STATE_FILE: &str = "state.json";

/// All that the same gable needs to go on, besides the timeline and the passes' files.
#[derive(Serialize, Deserialize)]
pub(super) struct State<P: Borrow<Progress>> {
    identity: Identity,
    pub program_modified: Option<SystemTime>,
    /// The first process of the run for times, if that run ended well.
    pub root_pid: Option<u32>,
    pub progress: P,
}

/// `None` if the directory holds no unfinished profile.
pub(super) fn read_state(job: &Job<'_>) -> Result<Option<State<Progress>>, ProfileError> {
    let path = job.directory.join(UNFINISHED).join(STATE_FILE);
    let state = fs::read(&path).and_then(|text| Ok(serde_json::from_slice::<State<_>>(&text)?));
    let refusal = match state {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => format!("{} cannot be read ({error})", path.display()),
        Ok(state) => match state.identity.difference(&Identity::new(job.program, job.request)) {
            None => return Ok(Some(state)),
            Some(difference) => difference,
        },
    };
    Err(ProfileError::CannotResume(job.directory.into(), refusal))
}

/// Replaces what the directory holds by the timeline of the run for times.
pub(super) fn begin(
    job: &Job<'_>,
    backend: &dyn CounterBackend,
    ledger: &Ledger,
    timeline: RawDirectory,
) -> Result<(), ProfileError> {
    output_directory::prepare(job.directory, true, is_workload_file)?;
    let kept = timeline.keep_as_timeline(job.directory);
    kept.and_then(|()| backend.describe(job.directory, &ledger.manifest(None), ledger.gpu.number))
        .map_err(ProfileError::writing(job.directory))
}

/// Adds the lines and instructions of the kernels, if the backend has any.
pub(super) fn save_code(
    job: &Job<'_>,
    backend: &mut dyn CounterBackend,
    ledger: &mut Ledger,
) -> Result<(), ProfileError> {
    let (code, warnings) = backend.code(&ledger.timed)?;
    ledger.add_warnings(warnings);
    job.save_code(&code).map_err(ProfileError::writing(job.directory))
}

/// Notes how far the profile has come. `root_pid` is that of a run for times which ended well.
pub(super) fn save_state(
    job: &Job<'_>,
    ledger: &Ledger,
    root_pid: Option<u32>,
) -> Result<(), ProfileError> {
    let state = State {
        identity: Identity::new(job.program, job.request),
        program_modified: modified(job.program.path()),
        root_pid,
        progress: &ledger.progress,
    };
    let path = job.directory.join(UNFINISHED).join(STATE_FILE);
    let written = serde_json::to_vec(&state).map_err(io::Error::from);
    written
        .and_then(|text| whole_file::write(&path, &text))
        .map_err(ProfileError::writing(job.directory))
}

/// Writes the manifest and the table of all passes. `status` says why the profile is not complete.
pub(super) fn publish(
    job: &Job<'_>,
    backend: &dyn CounterBackend,
    ledger: &Ledger,
    status: Option<&str>,
) -> Result<(), ProfileError> {
    tables::merge(ledger, job.directory, backend)
        .and_then(|()| write_manifest(job.directory, ledger, status))
        .map_err(ProfileError::writing(job.directory))
}

/// Like [`publish`], but leaves it to readers to join the passes' files.
pub(super) fn publish_passes(
    job: &Job<'_>,
    ledger: &Ledger,
    status: &str,
) -> Result<(), ProfileError> {
    // An earlier table would hide the later passes.
    output_directory::prepare(job.directory, true, |name| name == counter_table::FILE_NAME)?;
    write_manifest(job.directory, ledger, Some(status))
        .map_err(ProfileError::writing(job.directory))
}

fn write_manifest(directory: &Path, ledger: &Ledger, status: Option<&str>) -> io::Result<()> {
    ledger.manifest(status).write(directory).map_err(io::Error::other)
}

/// Removes what only an unfinished profile needs.
pub(super) fn tidy(job: &Job<'_>, ledger: &Ledger) -> Result<(), ProfileError> {
    // First, so that a kill leaves no state without its files.
    output_directory::prepare(job.directory, true, |name| name == UNFINISHED)?;
    let is_pass =
        |name: &str| ledger.progress.done.iter().any(|&pass| pass_file_name(pass) == name);
    Ok(output_directory::prepare(job.directory, true, |name| {
        !job.request.keep_passes && is_pass(name)
    })?)
}
