//! A recording that is suspended until someone attaches to its processes.
//!
//! Whoever attaches keeps a file in the recording's directory, which only its owner can enter. The
//! file's name says whose it is, so one that a killed gable has left behind counts for nothing.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use gable_wire::{Recording, process_birth};
use rustix::process::geteuid;

use crate::sampling::descendants;

/// The setting, with any value, of a recording on standby.
pub(super) const STANDBY_SETTING: &str = "standby";
const LEASE_PREFIX: &str = "attached-";
/// How soon a recording is suspended after the gable that was attached has been killed.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

fn lease_name(pid: u32) -> Option<String> {
    Some(format!("{LEASE_PREFIX}{pid}-{}", process_birth(pid)?))
}

fn is_live_lease(name: &OsStr) -> bool {
    let pid = name.to_str().and_then(|name| name.strip_prefix(LEASE_PREFIX)?.split_once('-'));
    pid.and_then(|(pid, _)| lease_name(pid.parse().ok()?)).is_some_and(|live| *live == *name)
}

/// Suspends a recording unless someone is attached. It gives the time after which to call it again.
pub(super) fn follow(recording: &Recording) -> Duration {
    let mut entries = recording.directory().read_dir().into_iter().flatten().flatten();
    recording.set_suspended(!entries.any(|entry| is_live_lease(&entry.file_name())));
    POLL_INTERVAL
}

/// While it lasts, a recording on standby records.
pub(super) struct Lease {
    recording: Recording,
    file: PathBuf,
    lost_before: u64,
}

impl Lease {
    /// One for each of this user's recordings on standby that a process or its descendants have joined.
    pub fn take_all(pid: u32) -> Vec<Self> {
        let mut directories = BTreeSet::new();
        for pid in descendants(pid) {
            let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
            let files = maps.split(|&byte| byte == b'\n').filter_map(|line| {
                Some(Path::new(OsStr::from_bytes(&line[line.iter().position(|&it| it == b'/')?..])))
            });
            let controls = files.filter(|file| file.extension() == Some("gable".as_ref()));
            directories.extend(controls.filter_map(Path::parent).map(Path::to_owned));
        }
        directories.iter().filter_map(|directory| Self::take(directory)).collect()
    }

    fn take(directory: &Path) -> Option<Self> {
        (directory.metadata().ok()?.uid() == geteuid().as_raw()).then_some(())?;
        let recording = Recording::join(directory).ok()?;
        recording.setting(STANDBY_SETTING)?;
        let file = directory.join(lease_name(std::process::id())?);
        fs::File::create(&file).ok()?;
        Some(Self { lost_before: recording.lost(), recording, file })
    }

    /// Call it often: another gable may have left just as this one came.
    pub fn renew(&self) {
        self.recording.set_suspended(false);
    }

    /// Suspends the recording again, unless someone else is attached.
    pub fn end(&self) {
        let _ = fs::remove_file(&self.file);
        follow(&self.recording);
    }

    /// Adds all that the processes have recorded so far to another recording.
    pub fn copy_into(&self, other: &Recording) -> io::Result<()> {
        other.count_lost(self.recording.lost().saturating_sub(self.lost_before));
        self.recording.stream_paths()?.iter().try_for_each(|stream| {
            fs::copy(stream, other.directory().join(stream.file_name().unwrap_or_default()))
                .map(drop)
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.end();
    }
}
