//! Files that get their names only when they are whole, so that neither a kill nor a full disk
//! leaves half of one, and no other process meets one.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

/// A hidden file to fill and then `persist` as `path`. Missing directories are made.
pub fn beside(path: &Path) -> io::Result<NamedTempFile> {
    let directory = path.parent().unwrap_or(Path::new(""));
    fs::create_dir_all(directory)?;
    let as_any_new_file = Permissions::from_mode(0o666);
    tempfile::Builder::new().prefix(".gable-").permissions(as_any_new_file).tempfile_in(directory)
}

/// Creates or replaces a file.
pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = beside(path)?;
    file.write_all(contents)?;
    file.persist(path)?;
    Ok(())
}
