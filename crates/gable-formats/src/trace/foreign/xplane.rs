//! The XPlane files of JAX and TensorFlow: a plane for each device and host, with a line for each
//! stream or thread.

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use gable_model::timeline::{
    Activity, Identity, Kernel, Origin, Placement, Region, RegionKind, Shape,
};
use prost::Message;
use prost::bytes::Bytes;

use super::builder::{self, Builder, Halt, Span, architecture, on, transfer};
use super::source::{Foreign, Reader};
use crate::delimited::Input;
use crate::trace::TraceError;

/// Protobuf's own limit.
const MOST_BYTES: u64 = 2 << 30;
const DEVICE: &str = "/device:";

/// Nested messages stay bytes, which share the file's, until they are needed.
#[derive(Message)]
struct Space {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    planes: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    hostnames: Vec<Bytes>,
}

#[derive(Message)]
struct Plane {
    #[prost(bytes = "bytes", tag = "2")]
    name: Bytes,
    #[prost(bytes = "bytes", repeated, tag = "3")]
    lines: Vec<Bytes>,
    #[prost(message, repeated, tag = "4")]
    event_names: Vec<Entry>,
    #[prost(message, repeated, tag = "5")]
    stat_names: Vec<Entry>,
    #[prost(message, repeated, tag = "6")]
    stats: Vec<Stat>,
}

#[derive(Message)]
struct Entry {
    #[prost(int64, tag = "1")]
    id: i64,
    #[prost(message, required, tag = "2")]
    metadata: Metadata,
}

#[derive(Message)]
struct Metadata {
    #[prost(bytes = "bytes", tag = "2")]
    name: Bytes,
}

#[derive(Message)]
struct Line {
    #[prost(int64, tag = "1")]
    id: i64,
    #[prost(bytes = "bytes", tag = "2")]
    name: Bytes,
    #[prost(int64, tag = "3")]
    start_ns: i64,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    events: Vec<Bytes>,
}

#[derive(Message)]
struct Event {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(int64, tag = "2")]
    offset_ps: i64,
    #[prost(int64, tag = "3")]
    duration_ps: i64,
    #[prost(message, repeated, tag = "4")]
    stats: Vec<Stat>,
}

#[derive(Message)]
struct Stat {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(uint64, optional, tag = "3")]
    unsigned: Option<u64>,
    #[prost(uint64, optional, tag = "4")]
    signed: Option<u64>,
    #[prost(bytes = "bytes", optional, tag = "5")]
    text: Option<Bytes>,
    /// Its text is the name of another stat.
    #[prost(int64, optional, tag = "7")]
    reference: Option<i64>,
}

struct Names<'a> {
    events: HashMap<i64, Cow<'a, str>>,
    stats: HashMap<i64, Cow<'a, str>>,
}

impl<'a> Names<'a> {
    fn of(plane: &'a Plane) -> Self {
        let names = |entries: &'a [Entry]| {
            entries.iter().map(|it| (it.id, String::from_utf8_lossy(&it.metadata.name))).collect()
        };
        Self { events: names(&plane.event_names), stats: names(&plane.stat_names) }
    }

    fn stat<'s>(&self, stats: &'s [Stat], name: &str) -> Option<&'s Stat> {
        stats.iter().find(|stat| self.stats.get(&stat.name).is_some_and(|it| it == name))
    }

    fn number(&self, stats: &[Stat], name: &str) -> Option<u64> {
        self.stat(stats, name).and_then(|stat| stat.unsigned.or(stat.signed))
    }

    fn text<'s>(&'s self, stats: &'s [Stat], name: &str) -> Option<Cow<'s, str>> {
        let stat = self.stat(stats, name)?;
        let referred = || self.stats.get(&stat.reference?).map(|it| Cow::from(&**it));
        stat.text.as_deref().map(String::from_utf8_lossy).or_else(referred)
    }
}

/// The value of `key` in details such as `grid:16,1,1 block:512,1,1`.
fn detail<'a>(details: &'a str, key: &str) -> Option<&'a str> {
    details.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix(':'))
}

fn sizes(details: &str, key: &str) -> Option<[u32; 3]> {
    let sizes: Option<Vec<_>> =
        detail(details, key)?.split(',').map(|it| it.parse().ok()).collect();
    sizes?.try_into().ok()
}

/// Its first field is a plane, which names itself within a few bytes.
pub fn is_xplane(start: &[u8]) -> bool {
    let names = [DEVICE, "/host:", "Task Environment"];
    let head = &start[..start.len().min(40)];
    start.starts_with(b"\n")
        && names.iter().any(|it| memchr::memmem::find(head, it.as_bytes()).is_some())
}

fn read_space(path: &Path) -> Result<(Space, Result<(), Halt>), std::io::Error> {
    let mut bytes = Vec::new();
    let read = Input::open(path)?.text.take(MOST_BYTES).read_to_end(&mut bytes);
    let mut space = Space::default();
    let decoded = space.merge(Bytes::from(bytes)).map_err(Halt::from);
    Ok((space, read.map_err(Halt::from).and(decoded)))
}

struct XPlane(PathBuf);

pub fn open(path: &Path) -> Result<Vec<Foreign>, TraceError> {
    let (space, _) = read_space(path).map_err(|cause| TraceError::read(path, cause))?;
    let hostname = space.hostnames.first().map(|it| String::from_utf8_lossy(it).into_owned());
    let identity = Identity { hostname: hostname.unwrap_or_default(), ..Identity::default() };
    Foreign::all(path, vec![identity], XPlane(path.to_owned()))
}

fn work(
    names: &Names<'_>,
    event: &Event,
    name: &str,
    placement: Placement,
    builder: &mut Builder<'_>,
) -> Activity {
    let copy =
        ["memcpy_details", "memset_details"].iter().find_map(|it| names.text(&event.stats, it));
    if let Some(details) = copy {
        let bytes = detail(&details, "size")
            .or(detail(&details, "num_bytes"))
            .and_then(|it| it.parse().ok());
        return Activity::Transfer(transfer(builder::direction(name), placement, bytes));
    }
    let details = names.text(&event.stats, "kernel_details").unwrap_or_default();
    let shape = sizes(&details, "grid").zip(sizes(&details, "block")).and_then(|(grid, block)| {
        Shape::new([0, 1, 2].map(|axis| u64::from(grid[axis]) * u64::from(block[axis])), block)
    });
    let registers = detail(&details, "regs").and_then(|it| it.parse().ok());
    Activity::Kernel(Kernel { shape, ..builder.kernel(name, registers, placement) })
}

fn of_host(
    names: &Names<'_>,
    event: &Event,
    name: &str,
    span: Span,
    builder: &mut Builder<'_>,
) -> Result<(), Halt> {
    if span.correlation == 0 {
        let region = match (name.strip_prefix('$'), names.number(&event.stats, "step_num")) {
            (Some(function), _) => builder.region(RegionKind::Function, function),
            (_, Some(number)) => builder.region(RegionKind::NestedRange, &format!("step {number}")),
            _ if event.duration_ps == 0 => builder.region(RegionKind::Mark, name),
            _ => builder.region(RegionKind::NestedRange, name),
        };
        return builder.emit(span, region);
    }
    // A launch names the operator that it is for, after the functions and scopes around that.
    let path = names.text(&event.stats, "name").filter(|path| path.contains('/'));
    if let Some(path) = path.or_else(|| names.text(&event.stats, "hlo_op")) {
        let process = &mut builder.process;
        let (scope, operator) = path.rsplit_once('/').unzip();
        let module = scope.map(|scope| process.strings.intern(scope));
        let kind =
            RegionKind::Operator(process.origins.intern(Origin { module, ..Origin::default() }));
        let operator = Region { kind, name: process.strings.intern(operator.unwrap_or(&path)) };
        builder.emit(Span { correlation: 0, ..span }, Activity::Region(operator))?;
    }
    let call = builder.call(name, "xla");
    builder.emit(span, call)
}

fn read_plane(plane: &Plane, builder: &mut Builder<'_>) -> Result<(), Halt> {
    let names = Names::of(plane);
    let title = String::from_utf8_lossy(&plane.name);
    let device =
        title.strip_prefix(DEVICE).and_then(|it| it.split([':', ' ']).nth(1)?.parse().ok());
    if let Some(number) = device {
        let agent = builder.describe(builder::gpu(number), number);
        agent.vendor = names.text(&plane.stats, "device_vendor").unwrap_or_default().into_owned();
        let version = names
            .number(&plane.stats, "compute_cap_major")
            .zip(names.number(&plane.stats, "compute_cap_minor"));
        agent.name = version
            .map(|(major, minor)| architecture(agent.vendor == "AMD", major, minor))
            .unwrap_or_default();
        let sizes = [("cu_count", "core_count"), ("local_mem_size", "memory_size")];
        let sizes = sizes
            .into_iter()
            .filter_map(|(name, it)| Some((name.to_owned(), names.number(&plane.stats, it)?)));
        agent.properties.extend(sizes);
    }
    for line in &plane.lines {
        let line = Line::decode(line.clone())?;
        let line_name = String::from_utf8_lossy(&line.name);
        // The other lines of a device are worked out from these.
        let has_work =
            line_name.starts_with("Stream") || !title.contains("GPU") && line_name == "XLA Ops";
        if device.is_some() && !has_work {
            continue;
        }
        let thread = if device.is_some() { 0 } else { line.id as u32 };
        builder
            .process
            .thread_names
            .extend(device.is_none().then(|| (thread, line_name.into_owned())));
        for event in &line.events {
            let event = Event::decode(event.clone())?;
            let name = names.events.get(&event.name).map_or("[unnamed]", |name| name);
            let start_ns = line.start_ns.saturating_add(event.offset_ps / 1000);
            let end_ns = start_ns.saturating_add(event.duration_ps.saturating_add(500) / 1000);
            let correlation = names.number(&event.stats, "correlation_id").unwrap_or(0);
            let span = Span { start_ns, end_ns, thread, correlation };
            match device {
                Some(number) => {
                    let work = work(
                        &names,
                        &event,
                        name,
                        on(builder::gpu(number), line.id as u64),
                        builder,
                    );
                    builder.emit(span, work)?;
                }
                None => of_host(&names, &event, name, span, builder)?,
            }
        }
    }
    Ok(())
}

impl Reader for XPlane {
    fn read(&self, _: usize, builder: &mut Builder<'_>) -> Result<(), Halt> {
        let (space, outcome) = read_space(&self.0)?;
        space
            .planes
            .into_iter()
            .try_for_each(|plane| read_plane(&Plane::decode(plane)?, builder))?;
        outcome
    }
}
