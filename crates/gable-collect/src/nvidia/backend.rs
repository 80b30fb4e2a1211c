//! Runs a program with gable's runtime inside, which times and counts through CUPTI.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gable_cupti::Cupti;
use gable_model::Ranges;
use gable_wire::records::timeline::TRACE_SETTING;
use gable_wire::records::{ListedLaunches, Pace, ProfileOrder, Rotation};

use super::error::NvidiaError;
use super::libraries::find_cupti;
use super::machine::Machine;
use super::run::{self, CudaUse};
use super::{names, plan};
use crate::profile::backend::{
    Capabilities, CounterBackend, Finished, NameTest, NumberedGpu, Planned, record_timeline,
};
use crate::profile::run::Run;
use crate::profile::{Collected, Counters, Job, ProfileError, Step, driver, pairing};
use crate::session::{
    Console, Cuda, Ended, Hooks, Observers, RawDirectory, Session, SessionError, Startup,
};

/// Profiles a program on NVIDIA GPUs.
pub fn collect(machine: &Machine, job: &Job<'_>) -> Result<Collected, ProfileError> {
    let cupti = find_cupti(machine.cuda_version.0, Some(job.program.path()));
    let order = ProfileOrder {
        range: job.request.selection.marker.clone(),
        by_shape: job.request.tells_shapes_apart(),
        ..ProfileOrder::default()
    };
    let cupti = cupti.map_err(ProfileError::backend)?;
    driver::collect(
        &mut NvidiaBackend { machine, job, cupti, cuda: CudaUse::default(), order },
        job,
    )
}

struct NvidiaBackend<'a> {
    machine: &'a Machine,
    job: &'a Job<'a>,
    /// For a program that brings none, and for the passes.
    cupti: Cupti,
    /// As the run for times showed it.
    cuda: CudaUse,
    /// What the orders of all runs have in common.
    order: ProfileOrder,
}

impl NvidiaBackend<'_> {
    fn startup(&self, console: Console) -> Startup<'_> {
        let cuda = Cuda::Followed(Some(self.cupti.path().into()));
        Startup { cuda, console, ..Startup::new(self.job.program) }
    }

    fn read(&self, directory: &Path, root_pid: u32) -> Result<(Run, CudaUse), ProfileError> {
        run::read(directory, root_pid, &self.machine.gpus)
            .map_err(|cause| ProfileError::Unreadable("the run", cause))
    }

    fn first_run(
        &mut self,
        session: &Session,
        console: Console,
        order: &ProfileOrder,
    ) -> Result<Finished, ProfileError> {
        let directory = session.recording().directory();
        order.write(session.recording()).map_err(ProfileError::writing(directory))?;
        let ended = record_timeline(session, self.startup(console))?;
        let run = self.read_timed(directory, ended.outcome.pid)?;
        Ok(finished(run, ended))
    }

    fn rerun(&self, order: &ProfileOrder) -> Result<Finished, ProfileError> {
        let directory = RawDirectory::temporary().map_err(SessionError::Scratch)?;
        let session = Session::new(directory, Hooks { load_in_kokkos: true, ..Hooks::default() })?;
        // Markers then only tell where launches are, and leave no records.
        session.recording().set_suspended(true);
        order.write(session.recording()).map_err(SessionError::Scratch)?;
        let ended = session.run(self.startup(Console::Hidden), Observers::default())?;
        let (run, _) = self.read(session.recording().directory(), ended.outcome.pid)?;
        Ok(finished(run, ended))
    }
}

fn finished(run: Run, ended: Ended) -> Finished {
    Finished { run, outcome: ended.outcome, failed_output: ended.failed_output() }
}

impl CounterBackend for NvidiaBackend<'_> {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            tool: "CUPTI",
            toolkit: "CUDA",
            has_more_registers: false,
            pairs_other_shapes: false,
            times_while_counting: false,
        }
    }

    fn details(&self) -> Vec<(String, String)> {
        let (major, minor) = self.machine.cuda_version;
        vec![("driver_cuda_version".into(), format!("{major}.{minor}"))]
    }

    fn gpus(&self) -> Vec<NumberedGpu> {
        let gpus = self.machine.gpus.iter();
        gpus.map(|gpu| NumberedGpu { number: gpu.ordinal, device: gpu.device.clone() }).collect()
    }

    fn likely_gpu(&self) -> Result<NumberedGpu, ProfileError> {
        let number = self.job.request.selection.gpu().unwrap_or(0);
        self.gpus().into_iter().find(|gpu| gpu.number == number).ok_or(ProfileError::HiddenDevice)
    }

    fn why_no_kernel(&self) -> &'static str {
        match self.cuda.cupti {
            Some(_) => "the program started CUDA but launched no kernel",
            None => {
                "the program launched no kernel: it never started CUDA, or did so in a process that \
                 does not inherit its environment, as under sudo, ssh or docker"
            }
        }
    }

    fn plan(&mut self, gpu: &NumberedGpu, counters: &Counters) -> Result<Planned, ProfileError> {
        // The program's own CUPTI is best, unless it is too old to see this driver's launches.
        let own = self.cuda.cupti.as_deref().and_then(|path| Cupti::open(path).ok());
        if let Some(own) = own.filter(|own| own.cuda_major() >= self.cupti.cuda_major()) {
            self.cupti = own;
        }
        let planned = || {
            self.machine.check_can_count(&self.cupti)?;
            let chip = self.cupti.chip_name(gpu.number)?;
            Ok::<_, NvidiaError>((plan::cached(&self.cupti, &chip, counters)?, chip))
        };
        let (plan, chip) = planned().map_err(ProfileError::backend)?;
        self.order.chip = chip.to_string_lossy().into_owned();
        self.order.cuda_major = self.cupti.cuda_major();
        if self.cuda.ended_abruptly {
            self.order.pace = Pace::EachLaunch;
        }
        let lacking = (!plan.unavailable.is_empty())
            .then(|| format!("{} cannot count {}", self.order.chip, plan.unavailable.join(", ")));
        let matrix_activity =
            plan.passes.iter().flatten().find(|name| plan::is_tensor_activity(name)).cloned();
        Ok(Planned { plan, matrix_activity, caveats: Vec::from_iter(lacking) })
    }

    fn hooks(&self) -> Hooks {
        Hooks { more: vec![(TRACE_SETTING, String::new())], ..Hooks::all() }
    }

    fn time(&mut self, session: &Session, console: Console) -> Result<Finished, ProfileError> {
        // Any CUPTI that the program brings can take times, whichever one the plan was made with.
        self.first_run(session, console, &ProfileOrder { cuda_major: 0, ..self.order.clone() })
    }

    fn read_timed(&mut self, timeline: &Path, root_pid: u32) -> Result<Run, ProfileError> {
        let (run, cuda) = self.read(timeline, root_pid)?;
        self.cuda = cuda;
        Ok(run)
    }

    fn count(
        &mut self,
        timed: &Run,
        wanted: &[bool],
        counters: &[String],
    ) -> Result<Finished, ProfileError> {
        let passes = vec![counters.to_vec()];
        let mut order = ProfileOrder { passes, listed: list(timed, wanted), ..self.order.clone() };
        let finished = self.rerun(&order)?;
        let were_in_each_others_way = finished.run.busy.is_some() && finished.run.threads.len() > 1;
        if !were_in_each_others_way
            || finished.outcome.interrupted
            || order.pace == Pace::TakingTurns
        {
            return Ok(finished);
        }
        (self.job.progress)(Step::Note(
            "processes share a GPU, so they take turns at its counters; this pass runs again",
        ));
        self.order.pace = Pace::TakingTurns;
        order.pace = Pace::TakingTurns;
        self.rerun(&order)
    }

    fn multiplex(
        &mut self,
        session: &Session,
        console: Console,
        planned: &Planned,
        names: Option<NameTest<'_>>,
    ) -> Result<Finished, ProfileError> {
        let selection = &self.job.request.selection;
        let ends = |ranges: &Ranges| ranges.0.iter().map(|it| [*it.start(), *it.end()]).collect();
        let chosen_gpu = self.machine.gpus.iter().find(|gpu| Some(gpu.ordinal) == selection.gpu());
        let mut run = |names_socket| {
            let rotation = Rotation {
                names_socket,
                dispatches: ends(&selection.filter.dispatches),
                iterations: ends(&selection.filter.iterations),
                gpu: chosen_gpu.map(|gpu| gpu.uuid),
                common_passes: planned.plan.passes.len() as u32,
                matrix_activity: planned.matrix_activity.clone().unwrap_or_default(),
            };
            let passes = [&planned.plan.passes[..], &planned.plan.matrix_passes].concat();
            let order = ProfileOrder { passes, rotation: Some(rotation), ..self.order.clone() };
            self.first_run(session, console, &order)
        };
        match names {
            Some(names) => {
                names::answering(names, |socket| run(Some(socket.as_os_str().as_bytes().into())))
                    .map_err(SessionError::Scratch)?
            }
            None => run(None),
        }
    }
}

/// Tells a rerun where the `wanted` launches will come. Its threads do not know which they are, so
/// each counts the places that are wanted of any.
fn list(timed: &Run, wanted: &[bool]) -> Vec<ListedLaunches> {
    let mut kinds: BTreeMap<u64, BTreeSet<u64>> = BTreeMap::new();
    for ((.., kind), positions) in pairing::positions(timed, |launch| launch.kind) {
        for (place, _) in (0..).zip(positions).filter(|&(_, position)| wanted[position]) {
            kinds.entry(kind).or_default().insert(place);
        }
    }
    let listed = kinds.into_iter().map(|(kind, places)| {
        let places = Vec::from_iter(places);
        let stretches = places.chunk_by(|before, after| before + 1 == *after);
        ListedLaunches { kind, places: stretches.map(|it| [it[0], it[it.len() - 1]]).collect() }
    });
    listed.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_has_the_places_that_any_thread_needs() {
        let wanted = Vec::from_iter((0..8).map(|position| [0, 4, 6].contains(&position)));
        let listed = list(&pairing::tests::run("11211,111", true), &wanted);
        assert_eq!(listed, [ListedLaunches { kind: b'1'.into(), places: vec![[0, 1], [3, 3]] }]);
    }
}
