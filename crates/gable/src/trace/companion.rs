//! gable's side of a Kokkos program that has loaded the runtime with no launcher.

use std::ffi::OsString;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use anyhow::Context;
use gable_collect::trace::machine_settings;
use gable_model::timeline::Identity;
use gable_wire::Recording;

use super::result::{Contents, Saved};
use super::settings::{Output, Settings};
use super::timemory::Saver;
use crate::error::{Result, invalid};
use crate::progress::Progress;

/// Records the process `pid`, whose runtime has asked for that through `socket`. It sends the path
/// of a new recording there, waits until the process is done or dead, and writes the output, which
/// must be [`Output::Timemory`].
pub fn accompany(
    pid: u32,
    mut socket: impl Read + Write,
    settings: &Settings,
    progress: &Progress,
) -> Result<Saved> {
    let Output::Timemory(output) = &settings.output else {
        return Err(invalid("a program with no launcher is saved only in timemory's files"));
    };
    let resolved = settings.resolve(false)?;
    let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let words = line.strip_suffix(b"\0").unwrap_or(&line).split(|&byte| byte == 0);
    let command: Vec<_> = words.map(|word| OsString::from_vec(word.into())).collect();
    let saver =
        Saver::new(output, &resolved.selection, &command, settings.files.overwrite, progress);

    let directory = saver.directory(&Identity { pid, ..Identity::default() });
    let mut entries = resolved.hooks.settings();
    entries.extend(machine_settings());
    let entries: Vec<_> = entries.iter().map(|(key, value)| (*key, value.as_str())).collect();
    let create = || {
        fs::create_dir_all(&directory)?;
        let raw = tempfile::Builder::new().prefix("gable-raw-").tempdir_in(&directory)?;
        Recording::create(&raw.keep(), &entries)
    };
    let recording = create().with_context(|| format!("cannot write to {}", directory.display()))?;
    let raw = recording.directory();

    socket.write_all(&[raw.as_os_str().as_bytes(), b"\0"].concat())?;
    // However it ends, the program has finished.
    let _ = socket.read_to_end(&mut Vec::new());
    let _ = recording.compare_clocks();

    let written = saver.write(raw, pid, &[])?;
    let contents = Contents::Timemory { files: written.files };
    Ok(Saved { path: written.directory, job_directory: None, contents })
}
