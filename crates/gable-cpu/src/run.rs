//! One run of the program, and what it recorded.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use gable_collect::launch::{self, LaunchError, Outcome, Program};
use gable_collect::patching::Service;
use gable_collect::profile::mpi_time;
use gable_collect::rerun::{self, Output};
use gable_collect::runtime::Runtime;
use gable_collect::sampling;
use gable_collect::trace::Hooks;
use gable_formats::trace::raw::RawProcess;
use gable_model::Warning;
use gable_model::timeline::{Activity, Api, Event, MpiTime, RegionKind, Source, StringId, Strings};
use gable_wire::records::counting::{
    CACHES_SETTING, Call, Harvest, Helper, MAX_SLOTS, MAX_TIMED_CALLS, PASS_SETTING, PROBES, TIMES,
    TURN_SETTING,
};
use gable_wire::records::regions::Subject;
use gable_wire::{Frame, RECORDING_VARIABLE, Record, Recording, StreamReader};
use tempfile::TempDir;

use crate::events::{DRAIN_INTERVAL, Events, Occurrences};
use crate::intervals::Intervals;
use crate::plan::{Planner, Probes, Slots};
use crate::samples::{PERIOD_NS, Sample, Samples, Site};
use crate::timeline::{Kind, Span, Timeline};
use crate::turns::Switch;
use crate::{CpuError, Kernels, Machine};

/// Starts the runs of one profile.
pub struct Launcher<'a> {
    pub program: &'a Program,
    machine: &'a Machine,
    runtime: Runtime,
    /// What the runs take for kernels.
    pub kernels: Kernels,
}

pub struct Run {
    pub outcome: Outcome,
    /// What it printed, unless that was shown.
    pub output: Option<Output>,
    pub timeline: Timeline,
    pub samples: Samples,
    pub events: Occurrences,
    pub slots: Arc<Slots>,
    /// When the model of the caches had its turns, if it took any.
    pub turns: Intervals,
    pub warnings: Vec<Warning>,
    pub lost_records: u64,
    /// The directory of its add-ons, if it was sampled with probes.
    add_ons: Option<PathBuf>,
    recording: Recording,
    _directory: TempDir,
}

impl<'a> Launcher<'a> {
    pub fn new(
        program: &'a Program,
        machine: &'a Machine,
        kernels: Kernels,
    ) -> Result<Self, CpuError> {
        Ok(Self { program, machine, runtime: Runtime::unpack()?, kernels })
    }

    fn hooks(&self) -> Hooks {
        use Subject::{KokkosFor, KokkosReduce, KokkosScan, Mpi, OpenMp};
        let subjects = match self.kernels {
            Kernels::Regions => vec![Mpi, OpenMp, KokkosFor, KokkosReduce, KokkosScan],
            Kernels::OpenMp => vec![Mpi, OpenMp],
            Kernels::Functions => vec![Mpi],
        };
        Hooks { subjects, load_in_kokkos: self.kernels == Kernels::Regions, ..Hooks::default() }
    }

    fn prepare(
        &self,
        directory: &TempDir,
        more: Vec<(&'static str, String)>,
    ) -> io::Result<(Recording, Command)> {
        let hooks = Hooks { more, ..self.hooks() };
        let mut command = self.program.command();
        let recording = hooks.record_in(directory.path())?;
        command.env(RECORDING_VARIABLE, recording.directory());
        self.runtime.preload_into(&mut command, &[]);
        hooks.offer_to_kokkos(&mut command, self.runtime.path());
        Ok((recording, command))
    }

    fn sampled(
        &self,
        recording: &Recording,
        launch: impl FnOnce() -> Result<Outcome, LaunchError>,
    ) -> Result<Outcome, LaunchError> {
        let frequency = 1e9 / PERIOD_NS as f64;
        let settings = sampling::Settings { frequency, usage_interval: None, ..Default::default() };
        sampling::during(&settings, self.program, recording, launch)
    }

    /// Runs the program as it is, and samples it.
    pub fn sample(&self, names: &mut Strings) -> Result<Run, CpuError> {
        let directory = TempDir::with_prefix("gable-")?;
        let (recording, mut command) =
            self.prepare(&directory, vec![(PASS_SETTING, TIMES.to_owned())])?;
        rerun::connect(&mut command)?;
        let mut events = Events::open(&self.machine.processors);
        let outcome = self.sampled(&recording, || watch(command, &mut events))?;
        let mut run = Run::new(outcome, recording, directory);
        run.events = events.finish();
        run.read(self.kernels, &[], names)?;
        Ok(run)
    }

    /// Starts to plan the probes of a run that is recorded in `directory`. Also gives its settings.
    fn serve(
        &self,
        planner: &Arc<Planner>,
        directory: &Path,
    ) -> io::Result<(Service, Vec<(&'static str, String)>)> {
        let planner = Arc::clone(planner);
        let directory = directory.to_owned();
        let service = Service::start(None, move |binary| {
            let add_on = planner.add_on(binary);
            let slots = planner.slots().slots.len().min(MAX_SLOTS as usize);
            Recording::join(&directory).ok()?.set_slots_in_use(slots as u32);
            add_on
        })?;
        let caches = (CACHES_SETTING, self.machine.modelled_caches());
        let settings = vec![(PASS_SETTING, PROBES.to_owned()), caches, service.setting()];
        Ok((service, settings))
    }

    /// Runs it with probes. `timed` has the names of [`Probes::timed`].
    pub fn probe(
        &self,
        probes: Probes,
        timed: &[StringId],
        names: &mut Strings,
    ) -> Result<Run, CpuError> {
        let directory = TempDir::with_prefix("gable-")?;
        let mut events =
            Events::open(if probes.counts_blocks { &[] } else { &self.machine.processors });
        let planner = Arc::new(Planner::new(probes));
        let (service, settings) = self.serve(&planner, directory.path())?;
        let (recording, mut command) = self.prepare(&directory, settings)?;
        let output = rerun::redirect(&mut command)?;
        let mut run = Run::new(watch(command, &mut events)?, recording, directory);
        drop(service);
        run.output = Some(output);
        run.events = events.finish();
        run.slots = Arc::new(std::mem::take(&mut planner.slots()));
        run.read(self.kernels, timed, names)?;
        Ok(run)
    }

    /// Samples it and counts in one run, in which the model of the caches may take turns.
    pub fn once(&self, models_caches: bool, names: &mut Strings) -> Result<Run, CpuError> {
        let directory = TempDir::with_prefix("gable-")?;
        let probes = Probes { counts_blocks: true, takes_turns: true, ..Probes::default() };
        let planner = Arc::new(Planner::new(probes));
        let (service, mut settings) = self.serve(&planner, directory.path())?;
        let add_ons = Path::new(&service.setting().1).with_file_name("").canonicalize()?;
        let path = add_ons.join("turn");
        let mut switch = Switch::create(&path, self.machine.share_of_last_cache())?;
        settings.push((TURN_SETTING, path.display().to_string()));
        let (recording, mut command) = self.prepare(&directory, settings)?;
        rerun::connect(&mut command)?;
        let watch =
            |_| if models_caches { switch.update(planner.idle_time()) } else { Duration::MAX };
        let outcome = self.sampled(&recording, || launch::run_watched(&mut command, watch))?;
        drop((command, service));
        let mut run = Run::new(outcome, recording, directory);
        run.turns = switch.finish();
        run.add_ons = Some(add_ons);
        run.slots = Arc::new(std::mem::take(&mut planner.slots()));
        run.read(self.kernels, &[], names)?;
        Ok(run)
    }
}

fn watch(mut command: Command, events: &mut Events) -> Result<Outcome, LaunchError> {
    launch::run_watched(&mut command, |_| {
        events.drain();
        DRAIN_INTERVAL
    })
}

impl Run {
    fn new(outcome: Outcome, recording: Recording, directory: TempDir) -> Self {
        // On a full disk, times follow from the earlier readings.
        let _ = recording.compare_clocks();
        let (timeline, samples, events, slots, turns, warnings) = Default::default();
        Self {
            outcome,
            output: None,
            timeline,
            samples,
            events,
            slots,
            turns,
            warnings,
            lost_records: 0,
            add_ons: None,
            recording,
            _directory: directory,
        }
    }

    fn read(
        &mut self,
        kernels: Kernels,
        timed: &[StringId],
        names: &mut Strings,
    ) -> Result<(), CpuError> {
        let mut spans = Vec::new();
        for process in RawProcess::open_all(self.recording.directory())
            .map_err(|error| CpuError::Unreadable(error.into()))?
        {
            self.read_process(&process, kernels, &mut spans, names)?;
        }
        let mut helpers = HashMap::default();
        let mut calls = Calls::default();
        let clock = self.recording.clock()?;
        self.for_each_frame(|frame| {
            match frame.kind {
                Helper::KIND => drop(helpers.insert(frame.tid, frame.decode()?)),
                Call::KIND => {
                    let Call { time, function, is_return } = frame.decode()?;
                    timed.get(usize::from(function)).inspect(|&&kernel| {
                        calls.add(frame.tid, kernel, clock.ns(time), is_return)
                    });
                }
                _ => {}
            }
            Ok(())
        })?;
        spans.extend(calls.finish());
        if kernels == Kernels::Functions {
            helpers.clear();
        }
        self.timeline = Timeline::new(spans, helpers);
        self.samples.all.retain(|sample| !self.timeline.is_in_mpi(sample.thread, sample.ns));
        Ok(())
    }

    /// Whether records could not be written. Samples may also be lost for other reasons.
    pub fn has_gaps(&self) -> bool {
        self.recording.failure().is_some()
    }

    /// Its time as a rank.
    pub fn mpi_time(&self) -> Option<MpiTime> {
        self.timeline.has_mpi().then(|| mpi_time(&self.recording))?
    }

    fn read_process(
        &mut self,
        source: &RawProcess,
        kernels: Kernels,
        spans: &mut Vec<Span>,
        names: &mut Strings,
    ) -> Result<(), CpuError> {
        let mut sites = HashMap::default();
        let mut kernel_names = HashMap::default();
        let mpi = names.intern("MPI");
        let process = source.scan(&mut |process, event| {
            let Event { thread, start_ns, end_ns, .. } = *event;
            match event.activity {
                Activity::Sample(sample) => {
                    let site = *sites.entry(sample.stack).or_insert_with(|| {
                        self.samples.sites.push(Site::new(
                            process,
                            sample.stack,
                            self.add_ons.as_deref(),
                            names,
                        ));
                        self.samples.sites.len() - 1
                    });
                    self.samples.all.push(Sample { site, thread, ns: end_ns });
                }
                Activity::Region(region) => {
                    let kind = match (region.kind, kernels) {
                        (RegionKind::OpenMp, _) => Kind::Parallel,
                        (
                            RegionKind::NestedRange | RegionKind::FreeRange | RegionKind::Kokkos,
                            Kernels::Regions,
                        ) => Kind::Named,
                        _ => return Ok(()),
                    };
                    let kernel = *kernel_names.entry(region.name).or_insert_with(|| {
                        names.intern(
                            Some(process.strings[region.name].trim())
                                .filter(|name| !name.is_empty())
                                .unwrap_or("(no name)"),
                        )
                    });
                    spans.push(Span { kernel, kind, thread, start_ns, end_ns });
                }
                Activity::Call(call) if call.api == Api::Mpi => {
                    spans.push(Span { kernel: mpi, kind: Kind::Mpi, thread, start_ns, end_ns });
                }
                _ => {}
            }
            Ok(())
        });
        let process = process.map_err(CpuError::Unreadable)?;
        self.lost_records += process.lost_records;
        self.warnings.extend(process.warnings);
        Ok(())
    }

    /// Gives each harvest but those of MPI's calls, and its time.
    pub fn for_each_harvest(&self, mut visit: impl FnMut(&Harvest, u64)) -> io::Result<()> {
        let clock = self.recording.clock()?;
        self.for_each_frame(|frame| {
            if frame.kind == Harvest::KIND {
                let harvest: Harvest = frame.decode()?;
                let ns = clock.ns(harvest.time);
                if !self.timeline.is_in_mpi(harvest.thread, ns) {
                    visit(&harvest, ns);
                }
            }
            Ok(())
        })
    }

    fn for_each_frame(
        &self,
        mut visit: impl FnMut(&Frame<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        for path in self.recording.stream_paths()? {
            let mut stream = StreamReader::open(&path)?;
            while let Some(frame) = stream.next_frame()? {
                visit(&frame)?;
            }
        }
        Ok(())
    }
}

/// Pairs the entries and returns of timed functions.
#[derive(Default)]
struct Calls {
    /// By thread and function: the starts of the calls that are open, and how many have returned.
    open: HashMap<(u32, StringId), (Vec<u64>, u32)>,
    spans: Vec<Span>,
    /// The functions whose calls were not all seen whole: there were too many, or one was left by an
    /// exception or a `longjmp`.
    broken: HashSet<StringId>,
}

impl Calls {
    fn add(&mut self, thread: u32, kernel: StringId, ns: u64, is_return: bool) {
        let (starts, returned) = self.open.entry((thread, kernel)).or_default();
        if !is_return {
            return starts.push(ns);
        }
        *returned += 1;
        match starts.pop().filter(|_| *returned < MAX_TIMED_CALLS) {
            Some(start_ns) => self.spans.push(Span {
                kernel,
                kind: Kind::Call,
                thread,
                start_ns,
                end_ns: ns.max(start_ns),
            }),
            None => drop(self.broken.insert(kernel)),
        }
    }

    fn finish(mut self) -> impl Iterator<Item = Span> {
        self.broken.extend(
            self.open.iter().filter(|(_, (starts, _))| !starts.is_empty()).map(|(key, _)| key.1),
        );
        self.spans.into_iter().filter(move |span| !self.broken.contains(&span.kernel))
    }
}
