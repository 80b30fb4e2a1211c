//! Files that get their names only when they are whole, so that neither a kill nor a full disk
//! leaves half of one, and no other process meets one.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

const BUFFER_BYTES: usize = 1 << 18;

/// Why a file could not be written.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {cause}", path.display())]
pub struct WriteError {
    /// The file.
    pub path: PathBuf,
    /// Why. Its kind is [`io::ErrorKind::AlreadyExists`] if a new file's name was taken.
    pub cause: io::Error,
}

/// A file being written beside its final place. Dropping it removes it.
pub struct Staged {
    /// The name that it will have.
    pub path: PathBuf,
    /// The name that it has until then, for a library that opens files itself.
    pub temporary: TempPath,
    file: BufWriter<File>,
}

impl Staged {
    /// Begins the file. Missing directories are made.
    pub fn create(path: PathBuf) -> Result<Self, WriteError> {
        let (file, temporary) = match beside(&path) {
            Ok(created) => created.into_parts(),
            Err(cause) => return Err(WriteError { path, cause }),
        };
        Ok(Self { path, temporary, file: BufWriter::with_capacity(BUFFER_BYTES, file) })
    }

    /// Adds to it.
    pub fn write(&mut self, bytes: &[u8]) -> Result<(), WriteError> {
        self.file.write_all(bytes).map_err(|cause| WriteError { path: self.path.clone(), cause })
    }

    /// For what takes any writer.
    pub fn writer(&mut self) -> &mut impl Write {
        &mut self.file
    }

    /// Gives the file its name, in place of any file that has it.
    pub fn finish(self) -> Result<PathBuf, WriteError> {
        self.name_with(|temporary, path| Ok(temporary.persist(path)?))
    }

    /// Gives the file its name, unless another file has it.
    pub fn finish_new(self) -> Result<PathBuf, WriteError> {
        self.name_with(|temporary, path| match temporary.persist_noclobber(path) {
            Ok(()) => Ok(()),
            Err(_) if path.symlink_metadata().is_ok() => Err(io::ErrorKind::AlreadyExists.into()),
            // Some of the file systems of clusters can neither link nor rename without replacing.
            Err(refusal) => Ok(refusal.path.persist(path)?),
        })
    }

    fn name_with(
        mut self,
        rename: impl FnOnce(TempPath, &Path) -> io::Result<()>,
    ) -> Result<PathBuf, WriteError> {
        match self.file.flush().and_then(|()| rename(self.temporary, &self.path)) {
            Ok(()) => Ok(self.path),
            Err(cause) => Err(WriteError { path: self.path, cause }),
        }
    }
}

/// A hidden file to fill and then `persist` as `path`. Missing directories are made.
pub fn beside(path: &Path) -> io::Result<NamedTempFile> {
    let directory = path.parent().unwrap_or(Path::new(""));
    fs::create_dir_all(directory)?;
    let as_any_new_file = Permissions::from_mode(0o666);
    tempfile::Builder::new().prefix(".gable-").permissions(as_any_new_file).tempfile_in(directory)
}

/// Creates or replaces a file.
pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    filled(path, contents).and_then(Staged::finish).map(drop).map_err(|error| error.cause)
}

/// Creates a file, and fails with [`io::ErrorKind::AlreadyExists`] if there is one.
pub fn write_new(path: &Path, contents: &[u8]) -> io::Result<()> {
    filled(path, contents).and_then(Staged::finish_new).map(drop).map_err(|error| error.cause)
}

fn filled(path: &Path, contents: &[u8]) -> Result<Staged, WriteError> {
    let mut file = Staged::create(path.to_owned())?;
    file.write(contents)?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_appears_whole_and_replaces_another_only_if_asked() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("below/file");
        drop(filled(&path, b"half").unwrap());
        write_new(&path, b"first").unwrap();
        assert_eq!(write_new(&path, b"second").unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        assert_eq!(fs::read(&path).unwrap(), b"first");
        write(&path, b"third").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"third");
        assert_eq!(directory.path().join("below").read_dir().unwrap().count(), 1);
    }
}
