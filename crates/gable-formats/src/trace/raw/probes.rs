//! The calls and loops that probes have recorded, as regions or as totals.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::timeline::{Activity, Event, Region, RegionKind, RegionTotal, Statistics};
use gable_model::{Warning, WarningKind};
use gable_wire::probes::{
    self, HEADER_SIZE, Header, Kind, MAGIC, MAPPED_SIZE, MOST_PACKED_BYTES, Names, Open, Packing,
    Row, Stack, TOTALS_SETTING, Tally, Total,
};
use gable_wire::{Clock, Field, Recording, Ticks};

use super::output::Output;
use super::streams::Halt;
use crate::trace::error::cut_short;

/// Probes that take more of a thread's time than this distort it.
const TOLERATED_SHARE: f64 = 0.1;
/// A shorter cost is of no concern, whatever its share.
const TOLERATED_NS: f64 = 5e6;

/// What the files of a recording share.
struct Context {
    names: Names,
    clock: Clock,
    keeps_totals: bool,
}

/// One thread's file, as it was when it was opened.
pub(super) struct ProbeFile {
    path: PathBuf,
    pub header: Header,
    buffered: Vec<probes::Event>,
    context: Arc<Context>,
}

/// What the probes of a recording have cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProbeCost {
    /// About how many calls and loops they have seen.
    pub calls: u64,
    /// An estimate of their own time, summed over threads.
    pub ns: f64,
}

impl ProbeCost {
    /// That of the raw recording in `directory`.
    pub fn of(directory: &Path) -> io::Result<Self> {
        let files = ProbeFile::open_all(&Recording::open(directory)?).filter_map(|at| at.1.ok());
        let add = |all: Self, one: Self| Self {
            calls: all.calls.saturating_add(one.calls),
            ns: all.ns + one.ns,
        };
        Ok(files.map(|file| file.cost()).fold(Self::default(), add))
    }
}

/// Reads the files of one program. Calls that never returned end with its last record.
pub(super) fn read_all(files: &[ProbeFile], output: &mut Output<'_>) -> Result<(), Halt> {
    let mut open = Vec::new();
    for file in files {
        match file.read(output, &mut open) {
            Err(Halt::Damage(cause)) => output.process.warnings.push(cut_short(&file.path, cause)),
            other => other?,
        }
    }
    let end_ns = output.last_ns;
    open.into_iter().try_for_each(|event| output.emit(Event { end_ns, ..event }))
}

fn damaged() -> io::Error {
    io::Error::other("a record is damaged")
}

impl ProbeFile {
    pub fn open_all(
        recording: &Recording,
    ) -> impl Iterator<Item = (PathBuf, io::Result<Self>)> + use<> {
        let entries = fs::read_dir(recording.directory().join(probes::DIRECTORY));
        let mut paths: Vec<_> =
            entries.into_iter().flatten().flatten().map(|at| at.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|found| found == probes::EXTENSION));
        paths.sort();
        let keeps_totals = recording.setting(TOTALS_SETTING).is_some();
        let context = recording.counter_clock().ok().map(|clock| {
            Arc::new(Context { names: Names::read(recording.directory()), clock, keeps_totals })
        });
        paths.into_iter().map(move |path| {
            let context =
                context.clone().ok_or_else(|| io::Error::other("the clock file is cut short"));
            (path.clone(), context.and_then(|context| Self::open(path, context)))
        })
    }

    fn open(path: PathBuf, context: Arc<Context>) -> io::Result<Self> {
        let mut bytes = vec![0; MAPPED_SIZE];
        File::open(&path)?.read_exact(&mut bytes)?;
        let header = Header::decode(&mut &bytes[..]).filter(|header| header.magic == MAGIC);
        let header = header.filter(|header| header.event_ticks >= 0.0).ok_or_else(damaged)?;
        let buffered = probes::Event::all_in(&bytes[HEADER_SIZE..]).filter(|_| !header.is_draining);
        Ok(Self { path, buffered: buffered.collect(), header, context })
    }

    pub fn events(&self) -> u64 {
        self.header.drained_events.saturating_add(self.buffered.len() as u64)
    }

    fn cost(&self) -> ProbeCost {
        let ticks = self.events() as f64 * self.header.event_ticks + self.header.drain_ticks as f64;
        let markers = self.buffered.iter().filter(|event| event.kind() == Some(Kind::Thread));
        let calls = (self.events() - markers.count() as u64).div_ceil(2);
        ProbeCost { calls, ns: ticks * self.context.clock.ns_per_tick() }
    }

    /// Adds the regions that have not ended to `open`.
    fn read(&self, output: &mut Output<'_>, open: &mut Vec<Event>) -> Result<(), Halt> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(MAPPED_SIZE as u64))?;
        let input = BufReader::with_capacity(1 << 16, file).take(self.header.length);
        let last_ns = match self.context.keeps_totals {
            true => self.read_totals(input, output)?,
            false => self.read_events(input, output, open)?,
        };
        output.last_ns = output.last_ns.max(last_ns.min(i64::MAX as u64));
        let cost = self.cost().ns;
        let span_ns = last_ns.saturating_sub(self.header.start_ns);
        if cost > TOLERATED_NS.max(TOLERATED_SHARE * span_ns as f64) {
            let message = "probes took over a tenth of a thread's time, so short functions and their \
                           callers look slower than they are; leave out the most called with -E \
                           or --min-instructions";
            output.warn(Warning::new(WarningKind::ImplausibleValue, message));
        }
        Ok(())
    }

    fn read_events(
        &self,
        mut input: io::Take<impl Read>,
        output: &mut Output<'_>,
        open: &mut Vec<Event>,
    ) -> Result<u64, Halt> {
        let mut thread = Thread {
            context: &self.context,
            regions: Default::default(),
            stack: Vec::new(),
            ended: Default::default(),
            tid: self.header.pid,
            now: 0,
        };
        let mut packing = Packing::default();
        let mut bytes = [0; MOST_PACKED_BYTES];
        let mut read = || {
            while input.limit() > 0 {
                input.read_exact(&mut bytes[..4])?;
                let size = Packing::size(bytes[0]);
                input.read_exact(&mut bytes[4..size])?;
                thread.add(packing.unpack(&bytes), output)?;
            }
            self.buffered.iter().try_for_each(|event| thread.add(*event, output))
        };
        let result = read();
        for unended in std::mem::take(&mut thread.stack) {
            open.extend(thread.region(&unended.event, thread.now, output));
        }
        result.map(|()| self.context.clock.ns(Ticks(thread.now)))
    }

    fn read_totals(&self, mut input: impl Read, output: &mut Output<'_>) -> io::Result<u64> {
        let mut bytes = Vec::new();
        input.read_to_end(&mut bytes)?;
        let mut rows = Row::all_in(&bytes);
        let depth = self.header.depth as usize;
        let is_named = |event: &&probes::Event| self.context.names.get(event.probe()).is_some();
        if (bytes.len() as u64) < self.header.length || depth > rows.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        } else if self.header.is_draining {
            let message =
                "a thread was stopped while it added to its totals, so they lack up to 4,000 calls";
            output.warn(Warning::new(WarningKind::MissingData, message));
        }
        let highest =
            self.buffered.iter().filter(is_named).map(|event| event.probe() as usize).max();
        rows.resize(
            rows.len().max(depth + self.buffered.len()).max(highest.unwrap_or(0) + 1),
            Row::default(),
        );
        let mut tally = Tally { rows: &mut rows, depth, now: self.header.now };
        self.buffered.iter().for_each(|event| tally.add(*event));
        tally.add(probes::Event { word: Kind::Thread.word(0), ..Default::default() });
        let now = tally.now;
        for (probe, row) in (0..).zip(&rows).filter(|(_, row)| row.total.calls() > 0) {
            let name = self.context.names.get(probe).ok_or_else(damaged)?;
            let name = output.process.strings.intern(&String::from_utf8_lossy(&name.text));
            let (statistics, self_ns) = in_ns(&row.total, self.context.clock.ns_per_tick());
            output.process.totals.push(RegionTotal { name, statistics, self_ns });
        }
        Ok(self.context.clock.ns(Ticks(now)))
    }
}

/// The statistics, and the time in no other probe.
fn in_ns(total: &Total, ns_per_tick: f64) -> (Statistics, u64) {
    let ticks = [total.sum, total.least, total.most, total.own.min(total.sum)];
    let [total_ns, min_ns, max_ns, self_ns] =
        ticks.map(|ticks| (ticks as f64 * ns_per_tick) as u64);
    let calls = total.calls();
    let has_pooled = total.is_recursive();
    let squares = (total.squares * ns_per_tick.powi(2)) as u128;
    (
        Statistics {
            calls,
            total_ns,
            min_ns,
            max_ns,
            squares,
            has_pooled,
            ..Statistics::default()
        },
        self_ns,
    )
}

/// The state of the thread whose events are being read.
struct Thread<'a> {
    context: &'a Context,
    regions: HashMap<u32, Option<Region>>,
    stack: Vec<Open>,
    /// What the last event has ended.
    ended: Vec<probes::Event>,
    tid: u32,
    now: u64,
}

impl Stack for Thread<'_> {
    fn depth(&self) -> usize {
        self.stack.len()
    }

    fn get(&self, index: usize) -> &Open {
        &self.stack[index]
    }

    fn push(&mut self, open: Open) {
        self.stack.push(open);
    }

    fn pop(&mut self, _: u64) {
        self.ended.extend(self.stack.pop().map(|open| open.event));
    }
}

impl Thread<'_> {
    fn add(&mut self, event: probes::Event, output: &mut Output<'_>) -> Result<(), Halt> {
        self.now = self.now.max(event.ticks);
        self.follow(probes::Event { ticks: self.now, ..event });
        // The outermost first, which is the order of regions that have the same times.
        while let Some(start) = self.ended.pop() {
            let region = self.region(&start, self.now, output).ok_or_else(damaged)?;
            output.emit(region)?;
        }
        if event.kind().ok_or_else(damaged)? == Kind::Thread {
            self.tid = event.stack;
        }
        Ok(())
    }

    fn region(
        &mut self,
        start: &probes::Event,
        end: u64,
        output: &mut Output<'_>,
    ) -> Option<Event> {
        let region = self.regions.entry(start.probe()).or_insert_with(|| {
            let name = self.context.names.get(start.probe())?;
            let kind = if name.is_loop { RegionKind::Loop } else { RegionKind::Function };
            Some(Region {
                kind,
                name: output.process.strings.intern(&String::from_utf8_lossy(&name.text)),
            })
        });
        let [start_ns, end_ns] =
            [start.ticks, end].map(|ticks| self.context.clock.ns(Ticks(ticks)));
        Some(Event {
            start_ns,
            end_ns,
            thread: self.tid,
            correlation: 0,
            activity: Activity::Region((*region)?),
        })
    }
}
