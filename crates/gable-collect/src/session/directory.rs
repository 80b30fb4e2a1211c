//! Where a session's raw recording is made.

use std::path::{Path, PathBuf};
use std::{fs, io};

use gable_formats::manifest::{TIMELINE_DIRECTORY, UNDER_WAY};
use gable_wire::Recording;

/// The directory of a raw recording. Unless it is to last, it is removed when it is dropped.
#[derive(Debug)]
pub struct RawDirectory {
    path: PathBuf,
    lasts: bool,
}

impl RawDirectory {
    /// A new one in the temporary directory.
    pub fn temporary() -> io::Result<Self> {
        Ok(Self { path: tempfile::TempDir::with_prefix("gable-")?.keep(), lasts: false })
    }

    /// A new one in a profile's directory, where it can be read if gable is killed.
    pub fn inside(profile: &Path) -> io::Result<Self> {
        let directory = tempfile::TempDir::with_prefix_in(UNDER_WAY, profile)?;
        Ok(Self { path: directory.keep(), lasts: false })
    }

    /// One that exists, and that the caller removes.
    pub fn lasting(path: &Path) -> Self {
        Self { path: path.into(), lasts: true }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it is from [`Self::inside`].
    pub fn is_in_profile(&self) -> bool {
        self.path
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(UNDER_WAY.as_bytes()))
    }

    /// Leaves it where it is, and gives that place.
    pub fn keep_in_place(mut self) -> PathBuf {
        self.lasts = true;
        self.path.clone()
    }

    /// Makes one from [`Self::inside`] the timeline of that profile, which must have none. What
    /// killed profiles left there goes.
    pub fn keep_as_timeline(mut self, profile: &Path) -> io::Result<()> {
        // Others may read it as they may read the profile.
        fs::set_permissions(&self.path, profile.metadata()?.permissions())?;
        fs::rename(&self.path, profile.join(TIMELINE_DIRECTORY))?;
        self.lasts = true;
        for entry in profile.read_dir()? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(UNDER_WAY.as_bytes()) {
                Recording::remove(&entry.path())?;
            }
        }
        Ok(())
    }
}

impl Drop for RawDirectory {
    fn drop(&mut self) {
        if !self.lasts {
            let _ = Recording::remove(&self.path);
        }
    }
}
