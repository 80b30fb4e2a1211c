//! Tracing a process that is already running.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use gable_cupti::LIBRARY_VARIABLE;
use gable_formats::trace::raw::ATTACHED_SETTING;
use gable_model::{Warning, WarningKind};
use gable_wire::{RECORDING_VARIABLE, now_ns};
use rustix::process::geteuid;

use super::destination::Destination;
use super::standby::Lease;
use super::{RecordError, Recorded, Settings, run};
use crate::launch::Program;
use crate::nvidia::watching;
use crate::sampling;
use crate::session::{Cuda, Hooks, Observers, RawDirectory, Session, SessionError, Target};

/// The timer stops the threads of a process that has other work to do than to be profiled.
const TIMER_SHARE: f64 = 0.1;
/// The runtime has CUPTI deliver its records twice in this time.
const DELIVERY_TIME: Duration = Duration::from_millis(600);

/// A running process that this user may record.
pub struct Attachment {
    pid: u32,
    program: Program,
    leases: Vec<Lease>,
}

impl Attachment {
    /// Finds the process, and the recordings on standby that it belongs to.
    pub fn to(pid: u32) -> Result<Self, RecordError> {
        let directory = Path::new("/proc").join(pid.to_string());
        let owner = directory.metadata().map_err(|_| SessionError::NoProcess(pid))?.uid();
        if owner != geteuid().as_raw() && !geteuid().is_root() {
            return Err(RecordError::OtherUser { pid, owner });
        }
        let program = Program::running_as(pid).ok_or(SessionError::NoProcess(pid))?;
        let leases = Lease::take_all(pid);
        if leases.is_empty() && sampling::is_forbidden(pid) {
            return Err(RecordError::Untraceable(pid));
        }
        Ok(Self { pid, program, leases })
    }

    /// Whether the runtime is inside. Otherwise only call stacks can be had.
    pub fn has_runtime(&self) -> bool {
        !self.leases.is_empty()
    }

    /// Records it until `duration` is over, it ends, or the user interrupts. `begun` is called as
    /// soon as the runtime records.
    pub fn record(
        self,
        duration: Duration,
        settings: &Settings,
        begun: impl FnOnce() + Send,
    ) -> Result<Recorded<'_>, RecordError> {
        let destination = Destination::prepare(&self.program, settings)?;
        let hooks = Hooks { more: vec![(ATTACHED_SETTING, String::new())], ..Hooks::default() };
        let session = Session::new(RawDirectory::lasting(destination.raw()), hooks)?;
        let sampling = settings.sampling.clone().or((!self.has_runtime()).then(Default::default));
        let sampling = sampling.map(|it| sampling::Settings { timer_share: TIMER_SHARE, ..it });
        let since_ns = now_ns();
        let mut begun = Some(begun);
        let mut renew = |elapsed| {
            self.leases.iter().for_each(Lease::renew);
            // By then the runtime has noticed, and Ctrl-C is caught.
            begun.take_if(|_| elapsed > Duration::from_millis(30)).into_iter().for_each(|it| it());
            Duration::MAX
        };
        let observers = Observers { sampling: sampling.as_ref(), watch: Some(&mut renew) };
        let run = || session.run(Target::Attached { pid: self.pid, duration }, observers);
        let (ended, mut missing) = if settings.gpu_counters {
            watching::during((self.pid, &self.program), session.recording(), run)
        } else {
            (run(), Vec::new())
        };
        let outcome = ended?.outcome;
        self.leases.iter().for_each(Lease::end);
        if self.has_runtime() {
            std::thread::sleep(DELIVERY_TIME);
        }
        let failures = self.leases.iter().filter_map(|it| it.copy_into(session.recording()).err());
        missing.extend(failures.map(|error| {
            let message = format!(
                "its kernels and regions could not be copied ({error}); they are in the trace that \
                 `gable trace --paused` writes when the program ends"
            );
            Warning::new(WarningKind::MissingData, message)
        }));
        let attached = Some((since_ns, missing));
        Ok(Recorded { outcome, settings, destination, attached })
    }
}

/// What a process needs in order to load the runtime by itself.
pub struct Standby {
    /// The library.
    pub runtime: OsString,
    /// The variables that it reads as it is loaded.
    pub environment: Vec<(&'static str, OsString)>,
    /// Whether this machine has a CUDA driver.
    pub has_cuda: bool,
}

impl Standby {
    /// Makes a recording on standby in an empty directory that only its owner can enter.
    pub fn prepare(
        directory: &Path,
        program: &Program,
        settings: &Settings,
    ) -> Result<Self, RecordError> {
        let session = Session::new(RawDirectory::lasting(directory), run::hooks(settings))?;
        session.recording().set_suspended(true);
        let mut environment = vec![(RECORDING_VARIABLE, session.recording().directory().into())];
        let cupti = if let Cuda::Followed(cupti) = run::cuda(program) { cupti } else { None };
        environment.extend(cupti.map(|path| (LIBRARY_VARIABLE, path.into())));
        let has_cuda = gable_cupti::driver::Driver::open().is_ok();
        Ok(Self { runtime: session.runtime().path().into(), environment, has_cuda })
    }
}
