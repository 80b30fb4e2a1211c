//! Output files that appear under their names only when they are whole.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::TraceError;
use crate::whole_file;

/// A file being written beside its final place. Dropping it removes it.
pub(super) struct Staged {
    pub path: PathBuf,
    pub temporary: TempPath,
    file: BufWriter<File>,
}

impl Staged {
    pub fn create(path: PathBuf) -> Result<Self, TraceError> {
        let created = whole_file::beside(&path).map_err(|cause| TraceError::write(&path, cause))?;
        let (file, temporary) = created.into_parts();
        Ok(Self { path, temporary, file: BufWriter::with_capacity(1 << 18, file) })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<(), TraceError> {
        self.file.write_all(bytes).map_err(|cause| TraceError::write(&self.path, cause))
    }

    /// Gives the file its name.
    pub fn finish(mut self) -> Result<PathBuf, TraceError> {
        let renamed = self.file.flush().and_then(|()| Ok(self.temporary.persist(&self.path)?));
        renamed.map_err(|cause| TraceError::write(&self.path, cause))?;
        Ok(self.path)
    }
}

/// `prefix` + `_` + `name`.
pub(super) fn with_prefix(prefix: &Path, name: &str) -> PathBuf {
    let mut path = prefix.as_os_str().to_owned();
    path.push("_");
    path.push(name);
    path.into()
}
