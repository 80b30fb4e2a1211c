//! Tracing a process that is already running.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use gable_formats::trace::raw::ATTACHED_SETTING;
use gable_model::{Warning, WarningKind};
use gable_wire::now_ns;
use rustix::process::geteuid;

use super::destination::Destination;
use super::lease::{self, Lease};
use super::{RecordError, Recorded, Settings, injection};
use crate::launch::Program;
use crate::nvidia::watching;
use crate::sampling;
use crate::session::{Ended, Hooks, Observers, RawDirectory, Session, SessionError, Target};

/// The timer stops the threads of a process that has other work to do than to be profiled.
const TIMER_SHARE: f64 = 0.1;
/// The runtime has CUPTI deliver its records twice in this time.
const DELIVERY_TIME: Duration = Duration::from_millis(600);

/// A running process that this user may record.
pub struct Attachment {
    pid: u32,
    program: Program,
    duration: Duration,
    /// It and its descendants.
    family: Vec<u32>,
    /// Why some of them have no runtime.
    refusals: Vec<Warning>,
    /// Is called as soon as the runtime records.
    begun: Box<dyn Fn() + Send + Sync>,
}

impl Attachment {
    /// Finds the process. It is to be recorded until `duration` is over, it ends, or the user interrupts.
    pub fn to(
        pid: u32,
        duration: Duration,
        begun: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self, RecordError> {
        let directory = Path::new("/proc").join(pid.to_string());
        let owner = directory.metadata().map_err(|_| SessionError::NoProcess(pid))?.uid();
        if owner != geteuid().as_raw() && !geteuid().is_root() {
            return Err(RecordError::OtherUser { pid, owner });
        }
        let program = Program::running_as(pid).ok_or(SessionError::NoProcess(pid))?;
        let family = sampling::descendants(pid);
        let attachment =
            Self { pid, program, duration, family, refusals: Vec::new(), begun: Box::new(begun) };
        if !attachment.has_runtime() && sampling::is_forbidden(pid) {
            return Err(RecordError::Untraceable(pid));
        }
        Ok(attachment)
    }

    /// Its id.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// What it runs.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Whether the runtime is inside. Otherwise only call stacks can be had.
    pub fn has_runtime(&self) -> bool {
        self.family.iter().any(|&pid| lease::is_on_standby(pid))
    }

    /// Whether it or a descendant has loaded CUDA.
    pub fn uses_cuda(&self) -> bool {
        self.family.iter().any(|&pid| injection::has_loaded(pid, injection::CUDA))
    }

    /// Loads the runtime into those of its processes that use CUDA or PyTorch and lack it. `settings`
    /// are those of a paused trace, and `tell` is given each process beforehand.
    pub fn inject(&mut self, settings: &Settings, tell: impl Fn(u32)) {
        for &pid in &self.family {
            if lease::is_on_standby(pid) || !injection::is_worthwhile(pid, pid == self.pid) {
                continue;
            }
            tell(pid);
            let program = Program::running_as(pid);
            if let Err(why) =
                injection::inject(pid, program.as_ref().unwrap_or(&self.program), settings)
            {
                let message = format!(
                    "process {pid} has no kernels or operators, since gable cannot load its runtime \
                     there: {why}; start it with `gable trace --paused`"
                );
                self.refusals.push(Warning::new(WarningKind::MissingData, message));
            }
        }
    }

    /// Whether some of its processes could not be given the runtime.
    pub fn has_refusals(&self) -> bool {
        !self.refusals.is_empty()
    }

    /// Those of a recording that it is to fill.
    pub(crate) fn hooks() -> Hooks {
        Hooks { more: vec![(ATTACHED_SETTING, now_ns().to_string())], ..Hooks::default() }
    }

    /// Records it as a trace.
    pub fn record<'a>(&self, settings: &'a Settings) -> Result<Recorded<'a>, RecordError> {
        let destination = Destination::prepare(&self.program, settings)?;
        let session = Session::new(RawDirectory::lasting(destination.raw()), Self::hooks())?;
        let sampling = settings.sampling.clone().or((!self.has_runtime()).then(Default::default));
        let sampling = sampling.map(|it| sampling::Settings { timer_share: TIMER_SHARE, ..it });
        let fill = || self.fill(&session, sampling.as_ref());
        let (filled, mut missing) = if settings.gpu_counters && self.uses_cuda() {
            watching::during((self.pid, &self.program), session.recording(), fill)
        } else {
            (fill(), Vec::new())
        };
        let (Ended { outcome, .. }, warnings) = filled?;
        missing.extend(warnings);
        Ok(Recorded { outcome, settings, destination, attached: Some(missing) })
    }

    /// Records it into a session that has its [hooks](Self::hooks). It gives what is known to be missing.
    pub(crate) fn fill(
        &self,
        session: &Session,
        sampling: Option<&sampling::Settings>,
    ) -> Result<(Ended, Vec<Warning>), SessionError> {
        let leases = Lease::take_all(&self.family);
        let mut begun = Some(&self.begun);
        let mut renew = |elapsed| {
            leases.iter().for_each(Lease::renew);
            // By then the runtime has noticed, and Ctrl-C is caught.
            begun.take_if(|_| elapsed > Duration::from_millis(30)).inspect(|begun| begun());
            Duration::MAX
        };
        let observers = Observers { sampling, watch: Some(&mut renew) };
        let target = Target::Attached { pid: self.pid, duration: self.duration };
        let mut ended = session.run(target, observers)?;
        // Ctrl-C is the usual end, and nothing is missing for it.
        ended.outcome.interrupted = false;
        leases.iter().for_each(Lease::suspend);
        if !leases.is_empty() {
            std::thread::sleep(DELIVERY_TIME);
        }
        let failures = leases.iter().filter_map(|it| it.copy_into(session.recording()).err());
        let failures = failures.map(|error| {
            let message = format!("its kernels and regions could not be copied: {error}");
            Warning::new(WarningKind::MissingData, message)
        });
        Ok((ended, self.refusals.iter().cloned().chain(failures).collect()))
    }
}
