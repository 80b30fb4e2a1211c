//! What the two ways to profile share: `replay`, with a run for each pass, and `multiplex`.

use std::io;
use std::path::Path;

use gable_cupti::Cupti;
use gable_model::timeline::MpiTime;
use gable_wire::records::ProfileOrder;

use super::profile::Profile;
use super::run::Run;
use super::runner::{Finished, Runner};
use super::{Gpu, Machine, NvidiaError, find_cupti, multiplex, plan, replay, workload};
use crate::launch::{Outcome, Program};
use crate::output_directory;
use crate::profile::{
    Choice, CounterSource, Identity, JoinType, Multiplexing, Plan, Request, Step, is_workload_file,
};

/// What to profile, and where to put it.
#[derive(Clone, Copy)]
pub struct Profiler<'a> {
    /// What to run.
    pub program: &'a Program,
    /// What it runs on.
    pub machine: &'a Machine,
    /// How to profile it.
    pub request: &'a Request,
    /// What to count.
    pub counters: CounterSource<'a>,
    /// It exists. A workload in it stays until the first run has given one to replace it.
    pub directory: &'a Path,
    /// Takes the news.
    pub progress: &'a dyn Fn(Step<'_>),
}

/// The directory holds a workload, perhaps with passes missing.
pub struct Profiled {
    /// How the last run of the program ended.
    pub outcome: Outcome,
    /// The GPU that did most of the work.
    pub gpu: u32,
    /// Its time as a rank.
    pub mpi: Option<MpiTime>,
}

/// A plan, and the order for a run that has no passes yet.
pub(super) struct Planned {
    pub plan: Plan,
    pub order: ProfileOrder,
}

impl Profiler<'_> {
    /// Runs the program and writes the workload. Counters that cannot be had become warnings.
    pub fn run(&self) -> Result<Profiled, NvidiaError> {
        let cupti = find_cupti(self.machine.cuda_version.0, Some(self.program.path()))?;
        let mut runner = Runner::new(self.program, self.request.is_rank)?;
        match self.request.multiplexing {
            Some(_) => multiplex::run(self, &mut runner, &cupti),
            None => replay::run(self, &mut runner, &cupti),
        }
    }

    /// The order for a run that only takes times.
    pub(super) fn order(&self) -> ProfileOrder {
        let by_shape = match self.request.multiplexing {
            Some(policy) => policy == Multiplexing::LaunchShape,
            None => self.request.join == JoinType::Grid,
        };
        let range = self.request.selection.marker.clone();
        ProfileOrder { range, by_shape, ..ProfileOrder::default() }
    }

    pub(super) fn time(
        &self,
        runner: &mut Runner<'_>,
        cupti: &Cupti,
    ) -> Result<Finished, NvidiaError> {
        (self.progress)(Step::Times);
        let finished = runner.run(&self.order(), cupti.path(), None)?;
        check_has_kernels(&finished).map(|()| finished)
    }

    pub(super) fn plan(&self, cupti: &Cupti, gpu: &Gpu) -> Result<Planned, NvidiaError> {
        self.machine.check_can_count(cupti)?;
        let counters = (self.counters)(&gpu.device.arch).map_err(NvidiaError::Counters)?;
        let chip = cupti.chip_name(gpu.ordinal)?;
        let plan = plan::cached(cupti, &chip, &counters)?;
        let chip = chip.to_string_lossy().into_owned();
        let cuda_major = cupti.cuda_major();
        Ok(Planned { plan, order: ProfileOrder { chip, cuda_major, ..self.order() } })
    }

    pub(super) fn identity(&self) -> Identity {
        Identity::new(self.program, self.request)
    }

    pub(super) fn profile(
        &self,
        timed: (Run, Outcome),
        choices: Vec<Choice>,
    ) -> Result<Profile, NvidiaError> {
        let (major, minor) = self.machine.cuda_version;
        let details = vec![("driver_cuda_version".into(), format!("{major}.{minor}"))];
        let manifest = |gpu: &Gpu| self.identity().manifest(&gpu.device, details);
        Profile::new(timed, choices, &self.machine.gpus, manifest)
    }

    /// Removes the workload that the directory holds.
    pub(super) fn clear(&self) -> Result<(), NvidiaError> {
        Ok(output_directory::prepare(self.directory, true, is_workload_file)?)
    }

    pub(super) fn unwritable(&self, error: io::Error) -> NvidiaError {
        output_directory::OutputError::Unwritable(self.directory.into(), error).into()
    }

    /// Writes the workload for the last time.
    pub(super) fn conclude(
        &self,
        profile: &Profile,
        status: Option<&str>,
    ) -> Result<Profiled, NvidiaError> {
        workload::write(profile, self.directory, status, self.request.keep_passes)
            .map_err(|error| self.unwritable(error))?;
        Ok(Profiled { outcome: profile.outcome, gpu: profile.gpus[0].ordinal, mpi: None })
    }
}

impl Planned {
    pub(super) fn warn_of_unavailable(&self, profile: &mut Profile) {
        if !self.plan.unavailable.is_empty() {
            let chip = &self.order.chip;
            let names = self.plan.unavailable.join(", ");
            profile.warn(format!("{chip} cannot count {names}"));
        }
    }
}

pub(super) fn check_has_kernels(finished: &Finished) -> Result<(), NvidiaError> {
    let Finished { run, outcome, .. } = finished;
    match (run.failures.first(), outcome.failure(), &run.cupti) {
        _ if !run.launches.is_empty() => Ok(()),
        (Some(failure), ..) => Err(NvidiaError::NothingRecorded(failure.clone())),
        (_, Some(_), _) => Err(NvidiaError::ProgramFailed(*outcome)),
        (.., Some(_)) => Err(NvidiaError::NoKernel),
        (.., None) => Err(NvidiaError::NoCuda),
    }
}

/// A filter may match nothing because the program ended before it came to those launches.
pub(super) fn blame(error: NvidiaError, outcome: Outcome) -> NvidiaError {
    match error {
        NvidiaError::NoMatch(_) if outcome.failure().is_some() => NvidiaError::FailedEarly(outcome),
        error => error,
    }
}
