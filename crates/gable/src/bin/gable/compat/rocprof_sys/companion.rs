//! The process that a Kokkos program starts when it has loaded the runtime with no launcher.
//! Standard input is a socket to the program.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use gable::runtime::COMPANION_FLAG;

use super::settings;
use super::variables::Variables;
use crate::errors::usage_error;
use crate::{output, trace};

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
    let settings = settings::read(Variables::load(Vec::new())?, false)?;
    let socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let saved = gable::trace::accompany(pid, socket, &settings, &output::progress())?;
    trace::tell_saved(&saved, &settings);
    Ok(())
}
