//! Waiting for the processes that outlive a traced program.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use gable_formats::trace::TraceError;
use gable_formats::trace::raw::RawProcess;
use gable_model::timeline::Source;
use gable_model::{Warning, WarningCode};
use gable_wire::RECORDING_VARIABLE;

/// How long a process that outlives the program may record nothing before gable stops waiting.
const QUIET_TIME: Duration = Duration::from_secs(2);
const SETTLE_POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(super) fn settle(raw: &Path, patient: bool) -> Result<Vec<Warning>, TraceError> {
    let mut size = 0;
    let mut last_growth = Instant::now();
    loop {
        // Asked first, so that whatever has ended by now is in what is read next.
        let any_left = has_participants(raw);
        let processes = RawProcess::open_all(raw)?;
        let running: Vec<_> = processes.iter().filter(|process| process.is_running()).collect();
        let size_now: u64 = processes.iter().map(RawProcess::size).sum();
        if size_now != size && patient {
            size = size_now;
            last_growth = Instant::now();
        }
        if (running.is_empty() && !any_left) || last_growth.elapsed() > QUIET_TIME {
            let titles = running.iter().map(|process| process.identity().title());
            let unseen = (running.is_empty() && any_left).then(|| "a child of the program".into());
            let unfinished = titles.chain(unseen).map(|title| {
                let message =
                    format!("{title} is still running; only --raw keeps what it does from now on");
                Warning::of(WarningCode::StillRunning, message)
            });
            let lost = processes.iter().flat_map(RawProcess::warnings).cloned();
            return Ok(lost.chain(unfinished).collect());
        }
        std::thread::sleep(SETTLE_POLL_INTERVAL);
    }
}

/// Whether any process has the recording in its environment, though it may not have used it yet.
fn has_participants(raw: &Path) -> bool {
    let Some(name) = raw.file_name() else { return false };
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    processes.map(|process| process.path()).any(|process| {
        let read = |file| fs::read(process.join(file)).ok();
        let mut environment = read("environ");
        if environment.as_ref().is_some_and(Vec::is_empty) {
            // In the middle of an `exec` it has a program and no arguments, and may be ours.
            let is_starting = read("cmdline").is_some_and(|words| words.is_empty());
            if is_starting && process.join("exe").read_link().is_ok() {
                return true;
            }
            environment = read("environ");
        }
        environment.unwrap_or_default().split(|&byte| byte == 0).any(|entry| {
            entry.starts_with(RECORDING_VARIABLE.as_bytes()) && entry.ends_with(name.as_bytes())
        })
    })
}
