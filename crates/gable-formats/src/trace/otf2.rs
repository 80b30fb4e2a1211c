//! OTF2, which Vampir reads: each call, region, kernel and copy as an Enter and a Leave.

mod archive;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use gable_model::ScanError;
use gable_model::timeline::{Activity, AgentId, Api, Event, Process, RegionKind};
use indexmap::IndexSet;
use tempfile::TempDir;

use super::vocabulary::event_name;
use super::write::{Part, Writer};
pub(super) use archive::library;
use archive::{Archive, Events, UNDEFINED};

/// Each has a file and a buffer of its own.
const MOST_LOCATIONS: usize = 20_000;
/// The numbers of a process and its threads, and of a GPU and its streams.
const ON_HOST: u8 = 1;
const ON_GPU: u8 = 2;

/// The role and the paradigm of an event's region.
fn class(process: &Process, activity: &Activity) -> Option<(u8, u8)> {
    const FUNCTION: u8 = 1;
    const CODE: u8 = 4;
    const TRANSFER: u8 = 30;
    const USER: u8 = 1;
    const OPENMP: u8 = 3;
    const MPI: u8 = 4;
    const CUDA: u8 = 5;
    const PTHREAD: u8 = 7;
    const HIP: u8 = 23;
    const KOKKOS: u8 = 24;
    let of_device = |agent| match process.agents.get(&agent) {
        _ if process.is_cpu(agent) => USER,
        Some(agent) if agent.vendor == "NVIDIA" => CUDA,
        _ => HIP,
    };
    Some(match activity {
        Activity::Kernel(kernel) => (FUNCTION, of_device(kernel.placement.agent)),
        Activity::Transfer(transfer) => (TRANSFER, of_device(transfer.placement.agent)),
        Activity::Call(call) => match call.api {
            Api::Mpi => (FUNCTION, MPI),
            Api::Threads => (FUNCTION, PTHREAD),
            Api::CudaRuntime | Api::CudaDriver => (FUNCTION, CUDA),
            Api::MarkerControl | Api::Other(_) => (FUNCTION, USER),
            _ => (FUNCTION, HIP),
        },
        Activity::Region(region) => match region.kind {
            RegionKind::OpenMp => (CODE, OPENMP),
            RegionKind::Kokkos => (CODE, KOKKOS),
            RegionKind::Function => (FUNCTION, USER),
            _ => (CODE, USER),
        },
        _ => return None,
    })
}

/// A thread, or a stream of a GPU.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Track {
    Thread(u32),
    Stream(AgentId, u64),
}

/// A location that is being written. Its regions must nest, so a track has one more for each that overlaps.
struct Lane {
    location: usize,
    events: Events,
    /// The end of each region that is open, outermost first.
    open: Vec<(u64, u32)>,
}

impl Lane {
    fn leave_until(&mut self, time_ns: u64, archive: &Archive) -> Result<(), ScanError> {
        while let Some((end_ns, region)) = self.open.pop_if(|(end_ns, _)| *end_ns <= time_ns) {
            archive.leave(&self.events, end_ns, region)?;
        }
        Ok(())
    }
}

struct Location {
    name: u32,
    kind: u8,
    events: u64,
    group: u32,
}

struct Group {
    name: u32,
    kind: u8,
    machine: u32,
    creator: u32,
}

pub struct Otf2Writer {
    archive: Archive,
    /// Without an ending.
    path: PathBuf,
    scratch: TempDir,
    strings: IndexSet<String>,
    regions: IndexSet<(u32, (u8, u8))>,
    machines: IndexSet<u32>,
    groups: Vec<Group>,
    locations: Vec<Location>,
    extent_ns: Option<(u64, u64)>,
    epoch_ns: Option<u64>,
}

fn with_ending(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

impl Otf2Writer {
    /// It makes the directory `path`, and two files whose names begin so.
    pub fn create(path: PathBuf) -> Result<Self, ScanError> {
        let directory = path.parent().unwrap_or(Path::new(""));
        fs::create_dir_all(directory)?;
        let scratch = tempfile::Builder::new().prefix(".gable-").tempdir_in(directory)?;
        Ok(Self {
            archive: Archive::create(
                scratch.path(),
                path.file_name().unwrap_or_default().as_ref(),
            )?,
            path,
            scratch,
            strings: IndexSet::new(),
            regions: IndexSet::new(),
            machines: IndexSet::new(),
            groups: Vec::new(),
            locations: Vec::new(),
            extent_ns: None,
            epoch_ns: None,
        })
    }

    fn string(&mut self, text: &str) -> u32 {
        self.strings
            .get_index_of(text)
            .unwrap_or_else(|| self.strings.insert_full(text.to_owned()).0) as u32
    }

    fn group(&mut self, name: &str, process: &Process, creator: u32) -> u32 {
        let name = self.string(name);
        let machine = self.string(&process.identity.hostname);
        // The root of the machines has the number 0.
        let machine = 1 + self.machines.insert_full(machine).0 as u32;
        let kind = if creator == UNDEFINED { ON_HOST } else { ON_GPU };
        self.groups.push(Group { name, kind, machine, creator });
        self.groups.len() as u32 - 1
    }

    fn lane(&mut self, name: &str, group: u32) -> Result<Lane, ScanError> {
        let location = self.locations.len();
        if location == MOST_LOCATIONS {
            let advice = "convert fewer ranks or a part of the time";
            return Err(format!(
                "OTF2 would have over {MOST_LOCATIONS} threads and streams; {advice}"
            )
            .into());
        }
        let name = self.string(name);
        self.locations.push(Location {
            name,
            kind: self.groups[group as usize].kind,
            events: 0,
            group,
        });
        Ok(Lane { location, events: self.archive.events(location as u64)?, open: Vec::new() })
    }

    /// The first of `lanes` in which the event nests.
    fn free_lane(&self, lanes: &mut [Lane], event: &Event) -> Result<Option<usize>, ScanError> {
        for (place, lane) in lanes.iter_mut().enumerate() {
            lane.leave_until(event.start_ns, &self.archive)?;
            // One kernel inside the time of another is no part of it.
            let holds =
                |&(end_ns, _): &(u64, u32)| end_ns >= event.end_ns && event.placement().is_none();
            if lane.open.last().is_none_or(holds) {
                return Ok(Some(place));
            }
        }
        Ok(None)
    }
}

impl Writer for Otf2Writer {
    fn add(&mut self, part: &Part<'_>) -> Result<(), ScanError> {
        let process = &part.trace.process;
        let host = self.group(&process.identity.title(), process, UNDEFINED);
        let mut gpus = BTreeMap::new();
        let mut tracks = HashMap::<Track, Vec<Lane>>::default();
        self.epoch_ns = self.epoch_ns.or(process.identity.epoch_ns);
        part.trace.try_for_each(|event| {
            let Some(class) = class(process, &event.activity) else { return Ok(()) };
            let on_gpu = event.placement().filter(|at| !process.is_cpu(at.agent));
            let track =
                on_gpu.map_or(Track::Thread(event.thread), |at| Track::Stream(at.agent, at.stream));
            let lanes = tracks.entry(track).or_default();
            let free = self.free_lane(lanes, event)?;
            if free.is_none() {
                let (name, group) = match track {
                    Track::Thread(tid) => {
                        let name = process.thread_names.get(&tid).map_or("thread", String::as_str);
                        (format!("{name} {tid}"), host)
                    }
                    Track::Stream(agent, stream) => {
                        let new = || self.group(&process.agent_title(agent), process, host);
                        (format!("stream {stream}"), *gpus.entry(agent).or_insert_with(new))
                    }
                };
                let name = if lanes.is_empty() {
                    name
                } else {
                    format!("{name}, overlap {}", lanes.len())
                };
                lanes.push(self.lane(&name, group)?);
            }
            let place = free.unwrap_or(lanes.len() - 1);
            let lane = &mut lanes[place];
            let name = self.string(event_name(process, &event.activity));
            let region = self.regions.insert_full((name, class)).0 as u32;
            lane.open.push((event.end_ns, region));
            self.locations[lane.location].events += 2;
            let (start_ns, end_ns) = self.extent_ns.unwrap_or((u64::MAX, 0));
            self.extent_ns = Some((start_ns.min(event.start_ns), end_ns.max(event.end_ns)));
            self.archive.enter(&lane.events, event.start_ns, region)
        })?;
        if tracks.is_empty() {
            // A process without a location makes the archive unreadable.
            tracks.insert(Track::Thread(0), vec![self.lane("thread", host)?]);
        }
        for mut lane in tracks.into_values().flatten() {
            lane.leave_until(u64::MAX, &self.archive)?;
            self.archive.close_events(lane.events)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<PathBuf>, ScanError> {
        let [root, node] = ["machine", "node"].map(|class| self.string(class));
        let definitions = self.archive.definitions(self.locations.len() as u64)?;
        let (start_ns, end_ns) = self.extent_ns.unwrap_or_default();
        let date_ns = self.epoch_ns.and_then(|epoch_ns| epoch_ns.checked_add(start_ns));
        definitions.clock(start_ns, end_ns - start_ns + 1, date_ns)?;
        (0..).zip(&self.strings).try_for_each(|(id, text)| definitions.string(id, text))?;
        for (id, &(name, (role, paradigm))) in (0..).zip(&self.regions) {
            definitions.region(id, name, role, paradigm)?;
        }
        definitions.node(0, root, root, UNDEFINED)?;
        (1..)
            .zip(&self.machines)
            .try_for_each(|(id, &name)| definitions.node(id, name, node, 0))?;
        for (id, &Group { name, kind, machine, creator }) in (0..).zip(&self.groups) {
            definitions.group(id, name, kind, machine, creator)?;
        }
        for (id, &Location { name, kind, events, group }) in (0..).zip(&self.locations) {
            definitions.location(id, name, kind, events, group)?;
        }
        self.archive.close()?;

        // The anchor comes last, so the archive appears whole.
        let staged = self.scratch.path().join(self.path.file_name().unwrap_or_default());
        if with_ending(&self.path, ".otf2").exists() && self.path.is_dir() {
            fs::rename(&self.path, with_ending(&staged, ".old"))?;
        }
        let mut files = Vec::new();
        for ending in ["", ".def", ".otf2"] {
            let path = with_ending(&self.path, ending);
            fs::rename(with_ending(&staged, ending), &path)
                .map_err(|cause| format!("cannot write {}: {cause}", path.display()))?;
            files.push(path);
        }
        files.reverse();
        Ok(files)
    }
}
