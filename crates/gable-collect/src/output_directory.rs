//! Making room for a recording without destroying anything by accident.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// Why a directory cannot take a recording.
#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    /// It holds files, and overwriting was not asked for.
    #[error("{} is not empty; choose another directory, or pass --overwrite", .0.display())]
    NotEmpty(PathBuf),
    /// It cannot be created or cleared.
    #[error("cannot write to {}: {}", .0.display(), .1)]
    Unwritable(PathBuf, io::Error),
}

/// Creates `directory`, or accepts it if it is empty.
///
/// With `overwrite`, it removes the entries whose names `is_ours` accepts, so that nothing of an
/// earlier recording mixes with the new one. Other files are left alone.
pub fn prepare(
    directory: &Path,
    overwrite: bool,
    is_ours: impl Fn(&str) -> bool,
) -> Result<(), OutputError> {
    let unwritable = |error| OutputError::Unwritable(directory.into(), error);
    fs::create_dir_all(directory).map_err(unwritable)?;
    for entry in fs::read_dir(directory).map_err(unwritable)? {
        if !overwrite {
            return Err(OutputError::NotEmpty(directory.into()));
        }
        let entry = entry.map_err(unwritable)?;
        if entry.file_name().to_str().is_some_and(&is_ours) {
            remove(&entry).map_err(unwritable)?;
        }
    }
    Ok(())
}

fn remove(entry: &fs::DirEntry) -> io::Result<()> {
    if entry.file_type()?.is_dir() {
        fs::remove_dir_all(entry.path())
    } else {
        fs::remove_file(entry.path())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_files_go_and_only_when_asked() {
        let root = tempfile::tempdir().unwrap();
        let directory = root.path().join("a/b");
        let is_ours = |name: &str| name.ends_with(".csv");
        prepare(&directory, false, is_ours).unwrap();
        let files = ["old.csv", "notes.txt"].map(|name| directory.join(name));
        files.iter().for_each(|file| fs::write(file, "").unwrap());

        assert!(matches!(prepare(&directory, false, is_ours), Err(OutputError::NotEmpty(_))));
        assert_eq!(files.each_ref().map(|file| file.exists()), [true, true]);
        prepare(&directory, true, is_ours).unwrap();
        assert_eq!(files.each_ref().map(|file| file.exists()), [false, true]);
    }
}
