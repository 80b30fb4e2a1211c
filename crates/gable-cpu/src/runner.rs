//! Starting each run of a profile, with the probes and the observers that it needs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use gable_collect::launch::Program;
use gable_collect::output_directory::OutputError;
use gable_collect::patching::Service;
use gable_collect::sampling;
use gable_collect::session::{Console, Hooks, Observers, RawDirectory, Session, Startup, Watch};
use gable_model::timeline::{StringId, Strings};
use gable_wire::Recording;
use gable_wire::records::counting::{
    BURST_SETTING, CACHES_SETTING, MAX_SLOTS, PASS_SETTING, PROBES, TIMES,
};

use crate::error::CpuError;
use crate::events::{DRAIN_INTERVAL, Events};
use crate::kernels::Kernels;
use crate::machine::Machine;
use crate::pass::RecordedPass;
use crate::plan::{Planner, Probes};
use crate::samples::PERIOD_NS;
use crate::switch::Switch;

type RecordingSettings = Vec<(&'static str, String)>;

/// Starts the runs of one profile.
pub struct PassRunner<'a> {
    pub program: &'a Program,
    pub machine: &'a Machine,
    /// The profile's, in which the run for times is recorded.
    pub directory: &'a Path,
    /// What the runs take for kernels.
    pub kernels: Kernels,
}

impl PassRunner<'_> {
    /// Runs the program as it is, and samples it.
    pub fn sample(&self, names: &mut Strings) -> Result<RecordedPass, CpuError> {
        let settings = vec![(PASS_SETTING, TIMES.to_owned())];
        let session = self.session(self.timeline_directory()?, settings)?;
        let mut events = Events::open(&self.machine.processors);
        let mut pass = self.run_for_times(session, Console::Shown, &mut |_| drain(&mut events))?;
        pass.events = events.finish();
        pass.read(self.kernels, &[], names)?;
        Ok(pass)
    }

    /// Runs it with probes. `timed` has the names of [`Probes::timed`].
    pub fn probe(
        &self,
        probes: Probes,
        timed: &[StringId],
        names: &mut Strings,
    ) -> Result<RecordedPass, CpuError> {
        let directory = RawDirectory::temporary()?;
        let mut events =
            Events::open(if probes.counts_blocks { &[] } else { &self.machine.processors });
        let planner = Arc::new(Planner::new(probes));
        let service = serve(&planner, directory.path().into())?;
        let session = self.session(directory, self.probe_settings(&service))?;
        let target = Startup { console: Console::Hidden, ..Startup::new(self.program) };
        let observers = Observers { sampling: None, watch: Some(&mut |_| drain(&mut events)) };
        let mut pass = RecordedPass::new(session.run(target, observers)?, session);
        drop(service);
        pass.events = events.finish();
        pass.slots = Arc::new(std::mem::take(&mut planner.slots()));
        pass.read(self.kernels, timed, names)?;
        Ok(pass)
    }

    /// Samples it and counts in one run, in which the model of the caches may run in bursts.
    pub fn once(&self, models_caches: bool, names: &mut Strings) -> Result<RecordedPass, CpuError> {
        let directory = self.timeline_directory()?;
        let probes = Probes { counts_blocks: true, is_duplicated: true, ..Probes::default() };
        let planner = Arc::new(Planner::new(probes));
        let service = serve(&planner, directory.path().into())?;
        let add_ons = Path::new(&service.setting().1).with_file_name("").canonicalize()?;
        let path = add_ons.join("switch");
        let mut switch = Switch::create(&path, self.machine.share_of_last_cache())?;
        let mut settings = self.probe_settings(&service);
        settings.push((BURST_SETTING, path.display().to_string()));
        let mut watch =
            |_| if models_caches { switch.update(planner.idle_time()) } else { Duration::MAX };
        let session = self.session(directory, settings)?;
        let mut pass = self.run_for_times(session, Console::Inherited, &mut watch)?;
        drop(service);
        pass.bursts = switch.finish();
        pass.add_ons = Some(add_ons);
        pass.slots = Arc::new(std::mem::take(&mut planner.slots()));
        pass.read(self.kernels, &[], names)?;
        Ok(pass)
    }

    fn timeline_directory(&self) -> Result<RawDirectory, OutputError> {
        RawDirectory::inside(self.directory)
            .map_err(|error| OutputError::Unwritable(self.directory.into(), error))
    }

    fn session(
        &self,
        directory: RawDirectory,
        more: RecordingSettings,
    ) -> Result<Session, CpuError> {
        Ok(Session::new(directory, Hooks { more, ..self.kernels.hooks() })?)
    }

    fn probe_settings(&self, service: &Service) -> RecordingSettings {
        let caches = (CACHES_SETTING, self.machine.modelled_caches());
        vec![(PASS_SETTING, PROBES.to_owned()), caches, service.setting()]
    }

    fn run_for_times(
        &self,
        session: Session,
        console: Console,
        watch: Watch<'_>,
    ) -> Result<RecordedPass, CpuError> {
        let frequency = 1e9 / PERIOD_NS as f64;
        let sampling = sampling::Settings { frequency, usage_interval: None, ..Default::default() };
        let target = Startup { console, ..Startup::new(self.program) };
        let observers = Observers { sampling: Some(&sampling), watch: Some(watch) };
        Ok(RecordedPass::new(session.run(target, observers)?, session))
    }
}

/// Starts to plan the probes of a run that is recorded in `directory`.
fn serve(planner: &Arc<Planner>, directory: PathBuf) -> std::io::Result<Service> {
    let planner = Arc::clone(planner);
    Service::start(None, move |binary| {
        let add_on = planner.add_on(binary);
        let slots = planner.slots().slots.len().min(MAX_SLOTS as usize);
        Recording::join(&directory).ok()?.set_slots_in_use(slots as u32);
        add_on
    })
}

fn drain(events: &mut Events) -> Duration {
    events.drain();
    DRAIN_INTERVAL
}
