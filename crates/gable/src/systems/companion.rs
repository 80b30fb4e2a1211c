//! gable's side of a Kokkos program that has loaded the runtime with no launcher.
//!
//! Standard input is a socket to the program. gable sends it the path of a new recording, waits
//! until the program is done or dead, and writes the output.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::Context;
use gable_collect::trace::machine_settings;
use gable_model::timeline::Identity;
use gable_wire::Recording;
use gable_wire::records::regions::COMPANION_FLAG;

use super::{Ending, Plan, Variables};
use crate::usage_error;

const DETACHED: &str = "--detached";

/// The `words` are the program's process id, and [`DETACHED`] on the second start.
pub(super) fn run(words: &[OsString]) -> anyhow::Result<ExitCode> {
    let pid = words.first().and_then(|word| word.to_str()?.parse().ok());
    let pid: u32 = pid.ok_or_else(|| usage_error(format!("{COMPANION_FLAG} is gable's own")))?;
    if words.last().is_some_and(|word| word == DETACHED) {
        accompany(pid)?;
    } else {
        // A child that lived on would hold up a program that waits for all its children.
        let mut again = Command::new(std::env::current_exe()?);
        again.arg0("rocprof-sys-run").args([COMPANION_FLAG, &pid.to_string(), DETACHED]).spawn()?;
    }
    Ok(ExitCode::SUCCESS)
}

fn accompany(pid: u32) -> anyhow::Result<()> {
    let mut variables = Variables::load(Vec::new())?;
    let plan = Plan::read(&mut variables, false)?;
    variables.warn_of_unused();
    let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let words = line.strip_suffix(b"\0").unwrap_or(&line).split(|&byte| byte == 0);
    let command: Vec<_> = words.map(|word| OsString::from_vec(word.into())).collect();
    let ending = Ending::new(&plan, &command, false);

    let directory = ending.files.directory(&Identity { pid, ..Identity::default() });
    let mut settings = plan.hooks.settings();
    settings.extend(machine_settings());
    let settings: Vec<_> = settings.iter().map(|(key, value)| (*key, value.as_str())).collect();
    let create = || {
        fs::create_dir_all(&directory)?;
        let raw = tempfile::Builder::new().prefix("gable-raw-").tempdir_in(&directory)?;
        Recording::create(&raw.keep(), &settings)
    };
    let recording = create().with_context(|| format!("cannot write to {}", directory.display()))?;
    let raw = recording.directory();

    let mut socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.write_all(&[raw.as_os_str().as_bytes(), b"\0"].concat())?;
    // However it ends, the program has finished.
    let _ = socket.read_to_end(&mut Vec::new());
    let _ = recording.compare_clocks();

    ending.write(raw, pid, &[])
}
