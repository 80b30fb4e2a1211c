//! Having a [recording on standby](gable_wire::standby) record.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use gable_wire::standby::{self, ENDED_EXTENSION, INJECTED_RUNTIME, STANDBY_SETTING};
use gable_wire::{Recording, process_birth};
use rustix::process::geteuid;

/// While it lasts, a recording on standby records.
pub(super) struct Lease {
    recording: Recording,
    file: PathBuf,
    lost_before: u64,
    /// The first process that was found to have joined it.
    pid: u32,
}

/// The directories of the recordings that a process has joined.
pub(super) fn joined_by(pid: u32) -> BTreeSet<PathBuf> {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let files = maps.split(|&byte| byte == b'\n').filter_map(|line| {
        Some(Path::new(OsStr::from_bytes(&line[line.iter().position(|&it| it == b'/')?..])))
    });
    let controls = files.filter(|file| file.extension() == Some("gable".as_ref()));
    controls.filter_map(Path::parent).map(Path::to_owned).collect()
}

/// One of this user's that is on standby.
fn on_standby(directory: &Path) -> Option<Recording> {
    (directory.metadata().ok()?.uid() == geteuid().as_raw()).then_some(())?;
    Recording::join(directory).ok().filter(|it| it.setting(STANDBY_SETTING).is_some())
}

pub(super) fn is_on_standby(pid: u32) -> bool {
    joined_by(pid).iter().any(|directory| on_standby(directory).is_some())
}

impl Lease {
    /// One for each of this user's recordings on standby that these processes have joined.
    pub fn take_all(pids: &[u32]) -> Vec<Self> {
        let mut seen = BTreeSet::new();
        let joined =
            pids.iter().flat_map(|&pid| joined_by(pid).into_iter().map(move |it| (pid, it)));
        let new = joined.filter(|(_, directory)| seen.insert(directory.clone()));
        new.filter_map(|(pid, directory)| Self::take(pid, &directory)).collect()
    }

    fn take(pid: u32, directory: &Path) -> Option<Self> {
        let recording = on_standby(directory)?;
        let file = directory.join(standby::lease_name(std::process::id())?);
        fs::File::create(&file).ok()?;
        Some(Self { lost_before: recording.lost(), recording, file, pid })
    }

    /// Call it often: another gable may have left just as this one came.
    pub fn renew(&self) {
        self.recording.set_suspended(false);
    }

    /// Suspends the recording again, unless someone else is attached. Its files are still needed.
    pub fn suspend(&self) {
        let _ = fs::rename(&self.file, self.file.with_extension(ENDED_EXTENSION));
        standby::follow(&self.recording);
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
        self.suspend();
        let _ = fs::remove_file(self.file.with_extension(ENDED_EXTENSION));
        let directory = self.recording.directory();
        let is_orphan = process_birth(self.pid).is_none() && !standby::is_needed(&self.recording);
        if is_orphan && directory.join(INJECTED_RUNTIME).is_symlink() {
            let _ = Recording::remove(directory);
        }
    }
}
