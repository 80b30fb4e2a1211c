//! The name `rocprof-sys-attach`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::Parser;
use rustix::process::{Pid, Signal, kill_process};

/// Records running processes until Enter or Ctrl-C, or until they end.
#[derive(Parser)]
#[command(name = "rocprof-sys-attach", version, max_term_width = 100)]
pub struct Tool {
    /// The processes
    #[arg(short, long, required = true, value_delimiter = ',')]
    pid: Vec<u32>,
    /// Where to write
    #[arg(short, long, value_name = "DIR", default_value = "rocprof-sys-output")]
    output: PathBuf,
    /// What to write
    #[arg(short = 'F', long, value_delimiter = ',', default_value = "perfetto")]
    #[arg(value_parser = ["perfetto", "rocpd"])]
    format: Vec<String>,
}

pub fn run(words: Vec<OsString>) -> anyhow::Result<ExitCode> {
    let Tool { pid, output, format } = Tool::try_parse_from(words)?;
    let time = jiff::fmt::strtime::format("%F_%H.%M.%S", &jiff::ZonedDateTime::now())?;
    let mut recorders = Vec::new();
    for pid in BTreeSet::from_iter(pid).iter().map(u32::to_string) {
        let mut recorder = Command::new(std::env::current_exe()?);
        recorder.arg0("gable").args(["trace", "--pid", &pid, "-f"]).args(&format);
        recorder.arg("-d").arg(output.join(&time).join(&pid));
        recorders.push(recorder.spawn()?);
    }
    if std::io::stdin().is_terminal() {
        eprintln!("Press Enter to stop.");
    }
    let pids = Vec::from_iter(recorders.iter().map(Pid::from_child));
    std::thread::spawn(move || {
        // With no input at all, as in a batch job, it goes on.
        if std::io::stdin().lines().next().is_some() {
            // A shell's background job ignores SIGINT.
            pids.into_iter().for_each(|pid| _ = kill_process(pid, Signal::TERM));
        }
    });
    let mut has_failed = false;
    for mut recorder in recorders {
        has_failed |= !recorder.wait()?.success();
    }
    Ok(ExitCode::from(u8::from(has_failed)))
}
