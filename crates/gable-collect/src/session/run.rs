//! One recording of one target.

use std::process::Command;
use std::time::Duration;

use gable_formats::trace::raw::{JOB_SIZE_SETTING, RANK_SETTING};
use gable_wire::{RECORDING_VARIABLE, Recording, job, now_ns};

use super::directory::RawDirectory;
use super::hooks::Hooks;
use super::machine::machine_settings;
use super::target::{Ended, SessionError, Startup, Target};
use crate::launch::{self, LaunchError, Outcome, Program};
use crate::output_directory::OutputError;
use crate::runtime::Runtime;
use crate::sampling::{self, Root};

const CLOCK_INTERVAL: Duration = Duration::from_secs(1);

/// Is given the time since the start: at once, and then again within each delay that it returns.
pub type Watch<'a> = &'a mut (dyn FnMut(Duration) -> Duration + Send);

/// What the launcher does while the target runs.
#[derive(Default)]
pub struct Observers<'a> {
    /// How to sample its call stacks, if at all.
    pub sampling: Option<&'a sampling::Settings>,
    /// Whatever else is due from time to time.
    pub watch: Option<Watch<'a>>,
}

/// A raw recording, and what fills it.
pub struct Session {
    recording: Recording,
    hooks: Hooks,
    runtime: Runtime,
    directory: RawDirectory,
}

impl Session {
    /// Starts a recording that has these hooks and their settings, and says on which machine and
    /// by which rank it is made.
    pub fn new(directory: RawDirectory, hooks: Hooks) -> Result<Self, SessionError> {
        let mut settings = hooks.settings();
        settings.extend(machine_settings());
        if let Some(rank) = job::rank() {
            settings.push((RANK_SETTING, rank.to_string()));
            settings.extend(job::size().map(|size| (JOB_SIZE_SETTING, size.to_string())));
        }
        let settings = Vec::from_iter(settings.iter().map(|(key, value)| (*key, value.as_str())));
        let recording = Recording::create(directory.path(), &settings)
            .map_err(|error| OutputError::Unwritable(directory.path().into(), error))?;
        Ok(Self { recording, hooks, runtime: Runtime::unpack()?, directory })
    }

    /// What the target writes into.
    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    /// The library that records into it.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Records the target until it ends or is left.
    pub fn run<'a>(
        &self,
        target: impl Into<Target<'a>>,
        observers: Observers<'_>,
    ) -> Result<Ended, SessionError> {
        let Observers { sampling, mut watch } = observers;
        let recording = &self.recording;
        let mut watch = move |elapsed| {
            recording.compare_clocks_if_due(now_ns());
            watch.as_mut().map_or(Duration::MAX, |watch| watch(elapsed)).min(CLOCK_INTERVAL)
        };
        watch(Duration::ZERO);
        let ended = match target.into() {
            Target::Launched(startup) => {
                let program = startup.program;
                let (mut command, output) = self.command(*startup)?;
                let launch = || launch::run_watched(&mut command, watch);
                Ended { outcome: self.sampled(sampling, program, Root::Child, launch)?, output }
            }
            Target::Attached { pid, duration } => {
                let program = Program::running_as(pid).ok_or(SessionError::NoProcess(pid))?;
                let follow = || Ok(launch::follow(pid, duration, watch));
                let outcome = self.sampled(sampling, &program, Root::Process(pid), follow)?;
                Ended { outcome, output: None }
            }
        };
        // On a full disk, times follow from the earlier readings.
        let _ = recording.compare_clocks();
        recording.note_ending(ended.outcome.pid, ended.outcome.status);
        Ok(ended)
    }

    /// Ends the session, and gives what it recorded.
    pub fn finish(self) -> RawDirectory {
        self.directory
    }

    fn command(
        &self,
        startup: Startup<'_>,
    ) -> Result<(Command, Option<super::console::Output>), SessionError> {
        let (mut command, output) = startup.command(Some(&self.runtime))?;
        command.env(RECORDING_VARIABLE, self.recording.directory());
        self.hooks.offer_to_kokkos(&mut command, self.runtime.path());
        Ok((command, output))
    }

    fn sampled(
        &self,
        sampling: Option<&sampling::Settings>,
        program: &Program,
        root: Root,
        run: impl FnOnce() -> Result<Outcome, LaunchError>,
    ) -> Result<Outcome, LaunchError> {
        match sampling {
            Some(settings) => sampling::during(settings, program, root, &self.recording, run),
            None => run(),
        }
    }
}

#[cfg(test)]
mod tests {
    use gable_formats::trace::raw::RawProcess;
    use gable_model::timeline::Source;

    use super::*;

    #[test]
    fn an_attached_process_is_sampled_and_runs_on() {
        let mut busy = Command::new("sh").args(["-c", "while :; do :; done"]).spawn().unwrap();
        let session = Session::new(RawDirectory::temporary().unwrap(), Hooks::default()).unwrap();
        let settings = sampling::Settings::default();
        let observers = || Observers { sampling: Some(&settings), watch: None };
        let target = |pid| Target::Attached { pid, duration: Duration::from_secs(2) };
        let ended = session.run(target(busy.id()), observers());
        let has_ended = busy.try_wait().unwrap().is_some();
        busy.kill().unwrap();
        busy.wait().unwrap();
        assert!(ended.is_ok() && !has_ended);

        let processes = RawProcess::open_all(session.recording().directory()).unwrap();
        assert_eq!(Vec::from_iter(processes.iter().map(|it| it.identity().pid)), [busy.id()]);
        assert!(processes[0].ordered().unwrap().census.samples > 0);
        let gone = session.run(target(busy.id()), observers());
        assert!(matches!(gone, Err(SessionError::NoProcess(_))));
    }
}
