//! Running a program for a trace: under gable's runtime, under ROCm's tool, or under both.

use std::path::Path;

use gable_cupti::driver::Driver;
use gable_cupti::timeline::EVERY_CALL_SETTING;
use gable_formats::trace::raw::RENAME_SETTING;
use gable_wire::records::markers::{COUNT_RESUMES, START_PAUSED};
use gable_wire::records::timeline::{PERIODIC_SETTING, TRACE_SETTING};
use gable_wire::standby::{self, STANDBY_SETTING};

use super::error::RecordError;
use super::settings::{Backend, Regions, Settings};
use super::{periods, tool};
use crate::launch::{Outcome, Program};
use crate::nvidia::find_cupti;
use crate::runtime::Runtime;
use crate::session::{Cuda, Hooks, Observers, RawDirectory, Session, SessionError, Startup};

pub(super) fn record(
    program: &Program,
    settings: &Settings,
    raw: &Path,
) -> Result<Outcome, RecordError> {
    let mut startup = Startup { preload: &settings.preload, ..Startup::new(program) };
    match &settings.backend {
        Backend::Builtin if settings.selection.needs_gpu() => startup.cuda = cuda(program),
        Backend::Builtin => {}
        Backend::Rocprofv3(rocprofv3) => {
            startup.tool = Some(tool::command(rocprofv3, settings, raw)?)
        }
    }
    if !settings.uses_runtime() {
        return Ok(startup.run_unrecorded(None)?.outcome);
    }
    let session = Session::new(RawDirectory::lasting(raw), hooks(settings))?;
    let mut follow_periods = |elapsed| {
        if settings.paused {
            return standby::follow(session.recording());
        }
        let (collecting, until_change) = periods::state_at(&settings.periods, elapsed);
        session.recording().set_suspended(!collecting);
        until_change
    };
    let observers =
        Observers { sampling: settings.sampling.as_ref(), watch: Some(&mut follow_periods) };
    Ok(session.run(startup, observers)?.outcome)
}

/// Runs `program` without recording it, as a rank that was left out. It has ROCTx at hand, as it
/// would in a trace.
pub fn run_untraced(program: &Program, settings: &Settings) -> Result<Outcome, RecordError> {
    let runtime = matches!(settings.backend, Backend::Builtin).then(Runtime::unpack);
    let runtime = runtime.transpose().map_err(SessionError::Unpack)?;
    let startup = Startup { preload: &settings.preload, ..Startup::new(program) };
    Ok(startup.run_unrecorded(runtime.as_ref())?.outcome)
}

/// A program may bring its own CUPTI. If it does not either, the runtime says so.
pub(super) fn cuda(program: &Program) -> Cuda {
    let version = Driver::open().and_then(|driver| driver.cuda_version()).ok();
    let cupti = version.and_then(|version| find_cupti(version / 1000, Some(program.path())).ok());
    Cuda::Followed(cupti.map(|cupti| cupti.path().to_owned()))
}

pub(super) fn hooks(settings: &Settings) -> Hooks {
    // Under ROCm's tool, the program's calls to resume go to that.
    let is_alone = matches!(settings.backend, Backend::Builtin);
    let switches = [
        (TRACE_SETTING, true),
        (START_PAUSED, is_alone && settings.regions != Regions::All),
        (COUNT_RESUMES, settings.regions == Regions::SelectedAndCounted),
        (PERIODIC_SETTING, settings.paused || !settings.periods.is_empty()),
        (STANDBY_SETTING, settings.paused),
        (EVERY_CALL_SETTING, settings.selection.every_call),
        (RENAME_SETTING, settings.rename_kernels),
    ];
    let switched_on = switches.into_iter().filter(|(_, is_on)| *is_on);
    let mut hooks = settings.hooks.clone();
    hooks.more.extend(switched_on.map(|(key, _)| (key, String::new())));
    hooks
}
