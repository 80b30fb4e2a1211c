//! Writing results to files. A file appears whole or not at all, and replaces none unless asked to.

use std::fs::{self, OpenOptions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, anyhow};
use gable_formats::whole_file;
use tempfile::NamedTempFile;

use crate::error::{Error, Result};

/// Refuses a file that is in the way, so that this is known before the work is done.
pub fn check_free(path: &Path, overwrite: bool) -> Result<()> {
    if path.exists() && !overwrite && !is_stream(path) {
        return Err(already_exists(path));
    }
    Ok(())
}

/// The refusal to replace a file.
pub fn already_exists(path: &Path) -> Error {
    anyhow!("{} exists; choose another name, or pass --overwrite", path.display())
}

/// Whether `path` is a device, a pipe or an open descriptor, which is written to and never replaced.
pub fn is_stream(path: &Path) -> bool {
    // /dev/stdout leads to a regular file after `> FILE`, which the shell still holds open.
    let is_descriptor =
        path.is_symlink() && (path.starts_with("/dev") || path.starts_with("/proc"));
    is_descriptor || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// Writes a file, and the directories that lead to it.
pub fn write(path: &Path, contents: &[u8], overwrite: bool) -> Result<()> {
    write_with(path, overwrite, |out| out.write_all(contents))
}

/// The same for contents that `fill` writes.
pub fn write_with(
    path: &Path,
    overwrite: bool,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let buffered = |file: &fs::File| {
        let mut out = BufWriter::new(file);
        fill(&mut out)?;
        out.flush()
    };
    if is_stream(path) {
        let stream = OpenOptions::new().append(true).open(path);
        return stream.and_then(|stream| buffered(&stream)).with_context(|| cannot_write(path));
    }
    create(path, overwrite, |file| Ok(buffered(file.as_file())?))
}

/// `fill` gets a hidden file, which takes the name `path` only if it succeeds.
pub(crate) fn create(
    path: &Path,
    overwrite: bool,
    fill: impl FnOnce(&NamedTempFile) -> Result<()>,
) -> Result<()> {
    // A link stays a link, to the new file.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let file = whole_file::beside(&target).with_context(|| cannot_write(path))?;
    fill(&file).with_context(|| cannot_write(path))?;
    let named = if overwrite { file.persist(&target) } else { file.persist_noclobber(&target) };
    match named.map_err(|failure| failure.error) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(already_exists(path)),
        named => named.map(drop).with_context(|| cannot_write(path)),
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
