//! Starting each run of a profile, with the probes and the observers that it needs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use gable_binary::Module;
use gable_collect::launch::Program;
use gable_collect::output_directory::OutputError;
use gable_collect::patching::{Plan, Service};
use gable_collect::sampling::{self, Hit};
use gable_collect::session::{Console, Hooks, Observers, RawDirectory, Session, Startup, Watch};
use gable_model::timeline::{StringId, Strings};
use gable_wire::Recording;
use gable_wire::records::counting::{
    BURST_SETTING, CACHES_SETTING, PASS_SETTING, PROBES, SLOTS_SETTING, TIMES,
};

use crate::error::CpuError;
use crate::events::{DRAIN_INTERVAL, Events};
use crate::kernels::Kernels;
use crate::late;
use crate::load::Load;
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
        let mut pass =
            self.run_for_times(session, Console::Shown, None, &mut |_| drain(&mut events))?;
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
        let session = self.session(directory, self.probe_settings(&service, &planner))?;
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
        let mut settings = self.probe_settings(&service, &planner);
        settings.push((BURST_SETTING, path.display().to_string()));
        let mut watch =
            |_| if models_caches { switch.update(planner.idle_time()) } else { Duration::MAX };
        let recording = directory.path().to_owned();
        let session = self.session(directory, settings)?;
        let list = service.late_list();
        let publish = |module: &Module, add_on: &[u8]| {
            announce_slots(&planner, &recording);
            // Without it the function is not counted, which the samples then show.
            let _ = list.publish(module.path(), add_on);
        };
        let mut pass = std::thread::scope(|scope| {
            let (send, hits) = mpsc::channel();
            scope.spawn(|| late::follow(&planner, hits, &publish));
            self.run_for_times(session, Console::Inherited, Some(send), &mut watch)
        })?;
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
        // Only the run whose timeline is kept needs them.
        let operators = directory.is_in_profile();
        Ok(Session::new(directory, Hooks { more, operators, ..self.kernels.hooks() })?)
    }

    fn probe_settings(&self, service: &Service, planner: &Planner) -> RecordingSettings {
        let caches = (CACHES_SETTING, self.machine.modelled_caches());
        let slots = (SLOTS_SETTING, planner.capacity.to_string());
        vec![(PASS_SETTING, PROBES.to_owned()), caches, slots, service.setting()]
    }

    fn run_for_times(
        &self,
        session: Session,
        console: Console,
        hits: Option<Sender<Hit>>,
        watch: Watch<'_>,
    ) -> Result<RecordedPass, CpuError> {
        let frequency = 1e9 / PERIOD_NS as f64;
        let sampling = sampling::Settings {
            frequency,
            usage_interval: None,
            hits,
            python_waits: true,
            ..Default::default()
        };
        let target = Startup { console, ..Startup::new(self.program) };
        let observers = Observers { sampling: Some(&sampling), watch: Some(watch) };
        let load = Load::now(self.machine);
        let mut pass = RecordedPass::new(session.run(target, observers)?, session);
        pass.warnings.extend(load.and_then(|load| load.warning(self.machine)));
        Ok(pass)
    }
}

/// Starts to plan the probes of a run that is recorded in `directory`.
fn serve(planner: &Arc<Planner>, directory: PathBuf) -> std::io::Result<Service> {
    let planner = Arc::clone(planner);
    Service::start(None, move |binary| {
        let plan = planner.plan(binary);
        if announce_slots(&planner, &directory) { plan } else { Plan::Nothing }
    })
}

/// Tells the runtime how many slots to harvest, and gives whether that worked.
fn announce_slots(planner: &Planner, recording: &Path) -> bool {
    // The lock is held meanwhile, so that the number never falls.
    let slots = planner.slots();
    Recording::join(recording).map(|at| at.set_slots_in_use(slots.slots.len() as u32)).is_ok()
}

fn drain(events: &mut Events) -> Duration {
    events.drain();
    DRAIN_INTERVAL
}
