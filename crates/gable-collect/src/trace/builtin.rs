//! Running a program under gable's own runtime, alone or beside ROCm's tool.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use gable_cupti::LIBRARY_VARIABLE;
use gable_cupti::driver::Driver;
use gable_cupti::timeline::EVERY_CALL_SETTING;
use gable_formats::trace::TraceError;
use gable_formats::trace::raw::{
    EPOCH_SETTING, HOSTNAME_SETTING, JOB_SIZE_SETTING, RANK_SETTING, RENAME_SETTING, RawProcess,
};
use gable_model::timeline::Source;
use gable_model::{Warning, WarningKind};
use gable_wire::records::markers::{COUNT_RESUMES, START_PAUSED};
use gable_wire::records::timeline::{PERIODIC_SETTING, TRACE_SETTING};
use gable_wire::{RECORDING_VARIABLE, Recording, job, now_ns};

use super::keys::hostname;
use super::{Backend, RecordError, Regions, Settings, periods};
use crate::launch::{self, Outcome, Program};
use crate::nvidia::find_cupti;
use crate::output_directory::OutputError;
use crate::runtime::Runtime;

const CLOCK_INTERVAL: Duration = Duration::from_secs(1);
/// How long a process that outlives the program may record nothing before gable stops waiting.
const QUIET_TIME: Duration = Duration::from_secs(2);
const SETTLE_POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(super) fn run(
    program: &Program,
    settings: &Settings,
    raw: &Path,
) -> Result<Outcome, RecordError> {
    let runtime = Runtime::unpack()?;
    let mut command = match &settings.backend {
        Backend::Builtin => direct_command(program, settings, &runtime),
        Backend::Rocprofv3(tool) => tool.tracing(program, settings, raw, Some(&runtime))?,
    };
    let recording = create_recording(settings, raw)?;
    command.env(RECORDING_VARIABLE, recording.directory());
    settings.hooks.offer_to_kokkos(&mut command, runtime.path());

    let follow_periods = |elapsed| {
        let (collecting, until_change) = periods::state_at(&settings.periods, elapsed);
        recording.set_suspended(!collecting);
        recording.compare_clocks_if_due(now_ns());
        until_change.min(CLOCK_INTERVAL)
    };
    follow_periods(Duration::ZERO);
    let mut launch = || launch::run_watched(&mut command, follow_periods);
    let outcome = match &settings.sampling {
        Some(sampling) => crate::sampling::during(sampling, program, &recording, launch)?,
        None => launch()?,
    };
    // On a full disk, times follow from the earlier readings.
    let _ = recording.compare_clocks();
    recording.note_ending(outcome.pid, outcome.status);
    Ok(outcome)
}

fn direct_command(program: &Program, settings: &Settings, runtime: &Runtime) -> Command {
    let mut command = program.command();
    runtime.preload_into(&mut command, &settings.preload);
    if settings.selection.needs_gpu() {
        command.env("CUDA_INJECTION64_PATH", runtime.path());
        // A program may bring its own CUPTI. If it does not either, the runtime says so.
        if let Ok(version) = Driver::open().and_then(|driver| driver.cuda_version())
            && let Ok(cupti) = find_cupti(version / 1000, Some(program.path()))
        {
            command.env(LIBRARY_VARIABLE, cupti.path());
        }
    }
    command
}

/// The settings of a recording that say on which machine's clock it is made.
pub fn machine_settings() -> [(&'static str, String); 2] {
    // The thread may be held up between the two clocks, so the closest of a few tries counts.
    let tries = [(); 4].map(|()| {
        let before_ns = now_ns();
        let date = SystemTime::UNIX_EPOCH.elapsed();
        let after_ns = now_ns();
        (
            after_ns - before_ns,
            (date.unwrap_or_default().as_nanos() as u64).saturating_sub(after_ns),
        )
    });
    let (_, epoch_ns) = tries.into_iter().min().unwrap_or_default();
    [(HOSTNAME_SETTING, hostname()), (EPOCH_SETTING, epoch_ns.to_string())]
}

fn create_recording(settings: &Settings, raw: &Path) -> Result<Recording, OutputError> {
    // Under ROCm's tool, the program's calls to resume go to that.
    let is_alone = matches!(settings.backend, Backend::Builtin);
    let switches = [
        (TRACE_SETTING, true),
        (START_PAUSED, is_alone && settings.regions != Regions::All),
        (COUNT_RESUMES, settings.regions == Regions::SelectedAndCounted),
        (PERIODIC_SETTING, !settings.periods.is_empty()),
        (EVERY_CALL_SETTING, settings.selection.every_call),
        (RENAME_SETTING, settings.rename_kernels),
    ];
    let mut texts = settings.hooks.settings();
    texts.extend(machine_settings());
    if let Some(rank) = job::rank() {
        texts.push((RANK_SETTING, rank.to_string()));
        texts.extend(job::size().map(|size| (JOB_SIZE_SETTING, size.to_string())));
    }
    let switched_on = switches.into_iter().filter(|switch| switch.1).map(|(key, _)| (key, ""));
    let texts = texts.iter().map(|(key, value)| (*key, value.as_str()));
    let pairs: Vec<_> = switched_on.chain(texts).collect();
    Recording::create(raw, &pairs).map_err(|error| OutputError::Unwritable(raw.into(), error))
}

/// Runs a program with ROCTx at hand, as it would be in a trace, but records nothing.
pub(super) fn run_idle(program: &Program, settings: &Settings) -> Result<Outcome, RecordError> {
    let runtime = Runtime::unpack()?;
    let mut command = program.command();
    runtime.preload_into(&mut command, &settings.preload);
    Ok(launch::run(command.env_remove(RECORDING_VARIABLE))?)
}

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
                Warning::new(WarningKind::MissingData, message)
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
