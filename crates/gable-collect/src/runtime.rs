//! The runtime library that travels inside the binary, and its copy on disk.

use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{StatVfsMountFlags, statvfs};
use tempfile::{NamedTempFile, TempDir};

/// The shared library's bytes.
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libgable_runtime.so"));

/// What its copy on disk is called.
pub const FILE_NAME: &str = "libgable_runtime.so";

/// The runtime could be put neither in the cache nor in the temporary directory.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot unpack gable's runtime library into {}: {reason}; set XDG_CACHE_HOME to a writable \
     directory that programs may run from",
    .directory.display()
)]
pub struct UnpackError {
    directory: PathBuf,
    reason: io::Error,
}

/// The runtime as a file that programs can load. Keep it until they have ended.
pub struct Runtime {
    path: PathBuf,
    _temporary: Option<TempDir>,
}

impl Runtime {
    /// Unpacks into the user's cache or, where that cannot serve, into a temporary directory.
    pub fn unpack() -> Result<Self, UnpackError> {
        if let Some(Ok(path)) = cache_directory().map(|directory| unpack_into(&directory)) {
            return Ok(Self { path, _temporary: None });
        }
        let unpacked = TempDir::with_prefix("gable-").and_then(|temporary| {
            Ok(Self { path: unpack_into(temporary.path())?, _temporary: Some(temporary) })
        });
        unpacked.map_err(|reason| UnpackError { directory: std::env::temp_dir(), reason })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The value of `LD_PRELOAD` that loads it after whatever the user preloads.
    pub fn preload_list(&self) -> OsString {
        let mut list = std::env::var_os("LD_PRELOAD").unwrap_or_default();
        if !list.is_empty() {
            list.push(":");
        }
        list.push(&self.path);
        list
    }

    /// Has a program load it, after the libraries `before`, and take it for ROCTx and NVTX.
    pub fn preload_into(&self, command: &mut Command, before: &[PathBuf]) {
        let mut preload = OsString::new();
        for library in before {
            preload.extend([library.as_os_str(), ":".as_ref()]);
        }
        preload.push(self.preload_list());
        command.env("LD_PRELOAD", preload).env("NVTX_INJECTION64_PATH", &self.path);

        // AddressSanitizer would refuse to start behind a preloaded library.
        let mut options = OsString::from("verify_asan_link_order=0:");
        options.extend(std::env::var_os("ASAN_OPTIONS"));
        command.env("ASAN_OPTIONS", options);
    }
}

/// Where gable keeps files for this user. It may not exist, or be read-only.
pub(crate) fn user_cache() -> Option<PathBuf> {
    let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = chosen
        .filter(|path| path.is_absolute())
        .or_else(|| Some(std::env::home_dir()?.join(".cache")))?;
    Some(cache.join("gable"))
}

/// Named after the contents, so that different builds of gable can share a cache.
pub(crate) fn cache_directory() -> Option<PathBuf> {
    let mut hasher = DefaultHasher::new();
    hasher.write(LIBRARY);
    Some(user_cache()?.join(format!("{:016x}", hasher.finish())))
}

fn unpack_into(directory: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(directory.join(FILE_NAME))?;
    if path.as_os_str().as_bytes().iter().any(|byte| b" :".contains(byte)) {
        return Err(io::Error::other("LD_PRELOAD cannot hold a path with a space or a colon"));
    }
    fs::create_dir_all(directory)?;
    if statvfs(directory)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("it is mounted noexec"));
    }
    let found = fs::read(&path);
    if !found.as_ref().is_ok_and(|found| found == LIBRARY) {
        // Renamed into place, because many ranks may unpack at once while others have it loaded.
        let mut file = NamedTempFile::new_in(directory)?;
        file.write_all(LIBRARY)?;
        file.as_file().set_permissions(fs::Permissions::from_mode(0o755))?;
        // On a network file system, replacing it would break it for the other machines.
        let placed =
            if found.is_ok() { file.persist(&path) } else { file.persist_noclobber(&path) };
        if let Err(refusal) = placed
            && !fs::read(&path).is_ok_and(|found| found == LIBRARY)
        {
            refusal.file.persist(&path)?;
        }
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damaged_copy_is_replaced_by_one_that_loads() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join(FILE_NAME), &LIBRARY[..100]).unwrap();
        let path = unpack_into(directory.path()).unwrap();
        let mut cat = std::process::Command::new("cat");
        let maps = cat.arg("/proc/self/maps").env("LD_PRELOAD", path).output().unwrap();
        assert!(String::from_utf8_lossy(&maps.stdout).contains(FILE_NAME));
    }

    #[test]
    fn path_that_cannot_be_preloaded_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        assert!(unpack_into(&directory.path().join("my cache")).is_err());
    }
}
