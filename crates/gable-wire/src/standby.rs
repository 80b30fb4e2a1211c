//! A recording that is suspended until someone attaches to its processes.
//!
//! Whoever attaches keeps a lease: a file in the recording's directory, which only its owner can
//! enter. The file's name says whose it is, so one that a killed gable has left counts for nothing.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use crate::{Recording, process_birth};

/// The setting, with any value, of a recording on standby.
pub const STANDBY_SETTING: &str = "standby";
/// The setting that names the CUPTI for a process which brings none, and has no variable to say so.
pub const CUPTI_SETTING: &str = "cupti";
/// A runtime that is loaded by this name joins the recording in the same directory.
pub const INJECTED_RUNTIME: &str = "libgable_injected.so";
/// The file that it makes there, once it follows what the process has loaded.
pub const READY_FILE: &str = "ready";
/// A lease gets this ending when its time is over.
pub const ENDED_EXTENSION: &str = "ended";

const LEASE_PREFIX: &str = "attached-";
/// How soon a recording is suspended after the gable that was attached has been killed.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// What the lease of a live process is called.
pub fn lease_name(pid: u32) -> Option<String> {
    Some(format!("{LEASE_PREFIX}{pid}-{}", process_birth(pid)?))
}

fn is_live_lease(name: &OsStr) -> bool {
    let pid = name.to_str().and_then(|name| name.strip_prefix(LEASE_PREFIX)?.split_once('-'));
    pid.and_then(|(pid, _)| lease_name(pid.parse().ok()?)).is_some_and(|live| *live == *name)
}

fn has_lease(recording: &Recording, name_of: fn(&Path) -> Option<&OsStr>) -> bool {
    let mut entries = recording.directory().read_dir().into_iter().flatten().flatten();
    entries.any(|entry| name_of(&entry.path()).is_some_and(is_live_lease))
}

/// Whether someone is attached, or has yet to copy what was recorded.
pub fn is_needed(recording: &Recording) -> bool {
    has_lease(recording, Path::file_stem)
}

/// Suspends a recording unless someone is attached. It gives the time after which to call it again.
pub fn follow(recording: &Recording) -> Duration {
    recording.set_suspended(!has_lease(recording, Path::file_name));
    POLL_INTERVAL
}
