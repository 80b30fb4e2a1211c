//! What one run of the program recorded.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use gable_collect::launch::Outcome;
use gable_collect::profile::mpi_time;
use gable_collect::session::{Ended, RawDirectory, Session};
use gable_formats::trace::raw::RawProcess;
use gable_model::timeline::{
    Activity, Api, Barrier, Event, MpiTime, RegionKind, Source, StringId, Strings,
};
use gable_model::{Warning, WarningCode};
use gable_wire::records::counting::{Call, Checkpoint, Harvest, Helper};
use gable_wire::{Frame, ProcessImage, Record, StreamReader};

use crate::attribution::{Attribution, Span, SpanKind};
use crate::calls::Calls;
use crate::derivation::Derivation;
use crate::enclosure::{Enclosures, Moment, Region};
use crate::error::CpuError;
use crate::events::Occurrences;
use crate::intervals::Intervals;
use crate::kernels::Kernels;
use crate::pruning::{AddOns, prune};
use crate::samples::{Sample, Samples, Site};
use crate::slots::Slots;

pub struct RecordedPass {
    pub outcome: Outcome,
    /// The end of what it printed unseen, if it failed.
    pub failed_output: Option<String>,
    pub attribution: Attribution,
    pub enclosures: Arc<Enclosures>,
    /// The process of each thread.
    pub pids: HashMap<u32, u32>,
    pub samples: Samples,
    pub events: Occurrences,
    pub slots: Arc<Slots>,
    /// When the model of the caches ran, if it ran in bursts.
    pub bursts: Intervals,
    pub warnings: Vec<Warning>,
    pub lost_records: u64,
    /// The directory of its add-ons, if it was sampled with probes.
    pub add_ons: Option<PathBuf>,
    session: Session,
}

/// What tells whether a thread was killed with counts that only a checkpoint has.
#[derive(Default)]
struct ThreadEnd {
    harvests: u32,
    /// The records of its last.
    checkpoint: Vec<Checkpoint>,
}

impl RecordedPass {
    /// It is empty until it is [read](Self::read).
    pub fn new(ended: Ended, session: Session) -> Self {
        Self {
            outcome: ended.outcome,
            failed_output: ended.failed_output(),
            attribution: Attribution::default(),
            enclosures: Arc::default(),
            pids: HashMap::default(),
            samples: Samples::default(),
            events: Occurrences::default(),
            slots: Arc::default(),
            bursts: Intervals::default(),
            warnings: Vec::new(),
            lost_records: 0,
            add_ons: None,
            session,
        }
    }

    /// Its recording, without what only counting needed.
    pub fn into_timeline(self) -> io::Result<RawDirectory> {
        if let Some(directory) = &self.add_ons {
            prune(self.session.recording(), &AddOns { directory, originals: &self.slots.files })?;
        }
        Ok(self.session.finish())
    }

    /// `timed` has the names of the functions whose calls it recorded, by their numbers.
    pub fn read(
        &mut self,
        kernels: Kernels,
        timed: &[StringId],
        names: &mut Strings,
    ) -> Result<(), CpuError> {
        let mut spans = Vec::new();
        for process in RawProcess::open_all(self.session.recording().directory())
            .map_err(|error| CpuError::Unreadable(error.into()))?
        {
            self.read_process(&process, kernels, &mut spans, names)?;
        }
        let mut helpers = HashMap::default();
        let mut calls = Calls::default();
        let clock = self.session.recording().clock()?;
        self.for_each_frame(|_, frame| {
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
        spans.sort_by_key(|span| (span.start_ns, Reverse(span.end_ns)));
        let regions = spans.iter().filter(|span| span.kind.is_region());
        self.enclosures = Arc::new(Enclosures::new(regions.map(|span| Region {
            name: span.kernel,
            thread: span.thread,
            ns: span.start_ns..span.end_ns,
        })));
        self.attribution = Attribution::new(spans, helpers, Arc::clone(&self.enclosures));
        self.samples.all.retain(|sample| !self.attribution.is_in_mpi(sample.thread, sample.ns));
        Ok(())
    }

    /// Whether records could not be written. Samples may also be lost for other reasons.
    pub fn has_gaps(&self) -> bool {
        self.session.recording().failure().is_some()
    }

    /// Its time as a rank.
    pub fn mpi_time(&self) -> Option<MpiTime> {
        self.attribution.has_mpi().then(|| mpi_time(self.session.recording()))?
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
        let mut barriers = HashMap::default();
        let mut waits = Vec::new();
        let mut last_thread = None;
        let process = source.scan(&mut |process, event| {
            let Event { thread, start_ns, end_ns, .. } = *event;
            if last_thread.replace(thread) != Some(thread) {
                self.pids.insert(thread, process.identity.pid);
            }
            match event.activity {
                Activity::Sample(sample) if !sample.waiting => {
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
                        (RegionKind::OpenMp, _) => SpanKind::Parallel,
                        (
                            RegionKind::NestedRange | RegionKind::FreeRange | RegionKind::Kokkos,
                            Kernels::Regions,
                        ) => SpanKind::Named,
                        (RegionKind::Mark | RegionKind::Operator(_), _) => return Ok(()),
                        _ => SpanKind::Enclosing,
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
                    spans.push(Span { kernel: mpi, kind: SpanKind::Mpi, thread, start_ns, end_ns });
                }
                Activity::Call(call) if call.api == Api::Threads => {
                    let barrier = barriers
                        .entry(call.name)
                        .or_insert_with(|| Barrier::of(&process.strings[call.name]));
                    let span =
                        Span { kernel: mpi, kind: SpanKind::Barrier, thread, start_ns, end_ns };
                    waits.extend((*barrier == Some(Barrier::Inside)).then_some(span));
                }
                _ => {}
            }
            Ok(())
        });
        let process = process.map_err(CpuError::Unreadable)?;
        if !barriers.values().any(|barrier| *barrier == Some(Barrier::HasTasks)) {
            spans.append(&mut waits);
        }
        self.lost_records += process.lost_records;
        // The profile has its own measure of what probes cost.
        let is_kept = |warning: &Warning| warning.code != WarningCode::CostlyRecording;
        self.warnings.extend(process.warnings.into_iter().filter(is_kept));
        Ok(())
    }

    /// The kernel that a sample is of or, in a run without invocations, its function.
    pub fn kernel_of(&self, sample: &Sample) -> Option<StringId> {
        let Attribution { invocations, .. } = &self.attribution;
        match self.attribution.at(sample.thread, sample.ns) {
            Some(at) => Some(invocations[at].span.kernel),
            None => invocations.is_empty().then(|| self.samples.sites[sample.site].functions[0]),
        }
    }

    /// Gives each harvest but those of MPI's calls: whose and when it is, and its slots and gains.
    pub fn for_each_harvest(&self, mut visit: impl FnMut(Moment, &[(u32, u64)])) -> io::Result<()> {
        let clock = self.session.recording().clock()?;
        let mut derivation = Derivation::new(&self.slots.slots);
        let mut finish = |(thread, time), gains: &mut Vec<_>| {
            let ns = clock.ns(time);
            derivation.complete(thread, gains);
            if !self.attribution.is_in_mpi(thread, ns) {
                visit(Moment { thread, ns }, gains);
            }
            gains.clear();
        };
        // A large harvest is several records.
        let mut current = None;
        let mut gains = Vec::new();
        let mut add = |harvest: &Harvest| {
            let key = (harvest.thread, harvest.time);
            if let Some(earlier) = current.replace(key).filter(|&earlier| earlier != key) {
                finish(earlier, &mut gains);
            }
            gains.extend(harvest.iter());
        };
        let mut ends = BTreeMap::<_, ThreadEnd>::new();
        self.for_each_frame(|image, frame| {
            if frame.kind == Harvest::KIND {
                let harvest: Harvest = frame.decode()?;
                let end = ends.entry((image, harvest.thread)).or_default();
                end.harvests = end.harvests.wrapping_add(1);
                add(&harvest);
            } else if frame.kind == Checkpoint::KIND {
                let part: Checkpoint = frame.decode()?;
                let parts = &mut ends.entry((image, part.harvest.thread)).or_default().checkpoint;
                parts.retain(|earlier| earlier.harvest.time == part.harvest.time);
                parts.push(part);
            }
            Ok(())
        })?;
        for ThreadEnd { harvests, checkpoint } in ends.values() {
            let unharvested = checkpoint.iter().filter(|part| part.earlier == *harvests);
            unharvested.for_each(|part| add(&part.harvest));
        }
        current.into_iter().for_each(|last| finish(last, &mut gains));
        Ok(())
    }

    fn for_each_frame(
        &self,
        mut visit: impl FnMut(ProcessImage, &Frame<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        for path in self.session.recording().stream_paths()? {
            let mut stream = StreamReader::open(&path)?;
            let image = stream.image();
            while let Some(frame) = stream.next_frame()? {
                visit(image, &frame)?;
            }
        }
        Ok(())
    }
}
