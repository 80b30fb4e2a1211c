//! The `results.db` and `results.json` of rocprof v1, which hold the same rows.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use gable_model::ScanError;
use gable_model::timeline::{
    Activity, AgentId, Api, Call, Direction, Event, EventVisitor, Identity, Kernel, Placement,
    Process, Region, RegionKind, Shape, Source, StringId, Symbol, SymbolId, Transfer,
};
use serde::Deserialize;
use serde::de::MapAccess;
use serde_json::{Map, Value};

use super::TraceError;
use super::error::{LeftOut, checked_times, cut_short};
use super::rocpd::{quoted, table_names};
use super::vocabulary::Spellings;
use crate::json_walk::{Walker, each_while, skip, walk};
use crate::sqlite::{json_value, open_database};

/// The tables that hold events. The kernels of `KERN` are also in `OPS` if that has any.
const TABLES: [&str; 6] = ["HIP", "HSA", "rocTX", "COPY", "OPS", "KERN"];

const TRANSFERS: Spellings<Direction> = Spellings(&[
    (Direction::HostToDevice, "CopyHostToDevice"),
    (Direction::DeviceToHost, "CopyDeviceToHost"),
    (Direction::DeviceToDevice, "CopyDeviceToDevice"),
    (Direction::HostToHost, "CopyHostToHost"),
    (Direction::Fill, "FillBuffer"),
    (Direction::Unknown, "async-copy"),
]);

/// The columns of a row of the database, or the `args` of an event of the JSON.
type Row = Map<String, Value>;

/// Receives each row, and says whether to go on.
type RowVisitor<'a> = &'a mut dyn FnMut(&Row) -> bool;

type RowReader = fn(&Path, RowVisitor<'_>) -> Result<(), ScanError>;

pub(super) struct LegacySource {
    path: PathBuf,
    rows: RowReader,
    identity: Identity,
}

impl LegacySource {
    pub fn database(path: &Path) -> Result<Self, TraceError> {
        Self::open(path, database_rows)
    }

    pub fn json(path: &Path) -> Result<Self, TraceError> {
        Self::open(path, |path, visit| Ok(walk(path, &mut ChromeEvents(visit), ())?))
    }

    fn open(path: &Path, rows: RowReader) -> Result<Self, TraceError> {
        let mut first = None;
        // Damage after the first row is reported when the rows are read.
        let _ = rows(path, &mut |row| {
            first = Some(number(row, &["pid"]).unwrap_or(0));
            false
        });
        let pid = first.ok_or_else(|| TraceError::unknown_format(path))?;
        Ok(Self { path: path.to_owned(), rows, identity: Identity { pid, ..Identity::default() } })
    }
}

impl Source for LegacySource {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn scan(&self, visit: EventVisitor<'_>) -> Result<Process, ScanError> {
        let mut gpus = BTreeSet::new();
        // Damage is reported below.
        let _ = (self.rows)(&self.path, &mut |row| {
            gpus.extend(gpu_of(row));
            gpus.len() < 2
        });
        let only_gpu = gpus.pop_first().filter(|_| gpus.is_empty());
        let process = Process::new(self.identity.clone());
        let mut decoder = Decoder { process, only_gpu, ..Decoder::default() };
        let mut left_out = LeftOut::default();
        let mut failure = None;
        let outcome = (self.rows)(&self.path, &mut |row| {
            match decoder.event(row) {
                Ok(event) => failure = visit(&decoder.process, &event).err(),
                Err(reason) => left_out.add(|| reason),
            }
            failure.is_none()
        });
        let mut process = decoder.process;
        process.warnings.extend(left_out.warning(&self.path));
        process.warnings.extend(outcome.err().map(|cause| cut_short(&self.path, cause)));
        failure.map_or(Ok(process), Err)
    }
}

fn database_rows(path: &Path, visit: RowVisitor<'_>) -> Result<(), ScanError> {
    let database = open_database(path)?;
    let present = table_names(&database, "*")?;
    let mut has_operations = false;
    for table in TABLES.into_iter().filter(|table| present.iter().any(|name| name == table)) {
        let mut statement = database.prepare(&format!("SELECT * FROM {}", quoted(table)))?;
        let columns: Vec<String> = statement.column_names().map(Into::into).collect();
        if !columns.iter().any(|name| name == "BeginNs") || (table == "KERN" && has_operations) {
            continue;
        }
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            has_operations |= table == "OPS";
            let values = (0..).map_while(|column| row.get_ref(column).ok()).map(json_value);
            if !visit(&columns.iter().cloned().zip(values).collect()) {
                return Ok(());
            }
        }
    }
    Ok(())
}

struct ChromeEvents<'a>(RowVisitor<'a>);

#[derive(Deserialize)]
struct ChromeEvent {
    #[serde(default)]
    args: Row,
}

impl Walker for ChromeEvents<'_> {
    type Place = ();

    fn key<'de, A: MapAccess<'de>>(
        &mut self,
        (): (),
        key: &str,
        object: &mut A,
    ) -> Result<(), A::Error> {
        // The events' own times are in microseconds; `args` has the nanoseconds.
        let visit = |ChromeEvent { args }| !args.contains_key("BeginNs") || (self.0)(&args);
        if key == "traceEvents" { each_while(object, visit) } else { skip(object) }
    }
}

/// The first of the named columns that the row has. The JSON has numbers as text.
fn number<T: TryFrom<u64>>(row: &Row, names: &[&str]) -> Option<T> {
    let value = names.iter().find_map(|&name| row.get(name))?;
    value.as_u64().or_else(|| value.as_str()?.parse().ok())?.try_into().ok()
}

fn gpu_of(row: &Row) -> Option<AgentId> {
    number(row, &["dev-id", "gpu-id"]).map(AgentId)
}

#[derive(Default)]
struct Decoder {
    process: Process,
    symbols: HashMap<StringId, SymbolId>,
    kernels: u64,
    /// Copies do not name their GPU.
    only_gpu: Option<AgentId>,
}

impl Decoder {
    fn event(&mut self, row: &Row) -> Result<Event, String> {
        let times = number(row, &["BeginNs"]).zip(number(row, &["EndNs"]));
        let (start_ns, end_ns) = times.ok_or("it has no BeginNs or no EndNs")?;
        checked_times(start_ns, end_ns)?;
        let text = ["KernelName", "Name"].iter().find_map(|&name| row.get(name)?.as_str());
        let text = text.ok_or("it has no name")?;
        // The table of kernels is filled from a CSV file, quotes and all.
        let unquoted = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let text = unquoted.filter(|_| row.contains_key("KernelName")).unwrap_or(text);
        let name = self.process.strings.intern(text);
        let agent = gpu_of(row);
        let placement = Placement {
            agent: agent.or(self.only_gpu).unwrap_or(AgentId(0)),
            queue: number(row, &["queue-id"]).unwrap_or(0),
            stream: number(row, &["stream-id"]).unwrap_or(0),
            graph: None,
        };
        let call = |api| Activity::Call(Call::new(api, name));
        let is_call = row.contains_key("args");
        let activity = match TRANSFERS.parse(text.trim_end_matches(|at: char| at.is_ascii_digit()))
        {
            Some(direction) => Activity::Transfer(transfer(direction, placement)),
            None if agent.is_some() => Activity::Kernel(self.kernel(row, name, placement)),
            None if is_call && text.starts_with("hsa_") => call(Api::HsaCore),
            None if is_call && text.starts_with("__hip") => call(Api::HipCompiler),
            None if is_call => call(Api::HipRuntime),
            None => Activity::Region(Region { kind: RegionKind::NestedRange, name }),
        };
        // The `Index` of calls and of their work is shared; that of `KERN` counts dispatches.
        let correlation = number(row, &["Index"]).filter(|_| !row.contains_key("KernelName"));
        let thread = number(row, &["tid"]).unwrap_or(0);
        Ok(Event { start_ns, end_ns, thread, correlation: correlation.unwrap_or(0), activity })
    }

    fn kernel(&mut self, row: &Row, name: StringId, placement: Placement) -> Kernel {
        let add = || self.process.add_symbol(Symbol::named(name));
        let sizes = number(row, &["grd"]).zip(number(row, &["wgr"]));
        self.kernels += 1;
        Kernel {
            context: None,
            calls: 1,
            is_example: false,
            symbol: *self.symbols.entry(name).or_insert_with(add),
            label: None,
            placement,
            dispatch: self.kernels,
            shape: sizes.and_then(|(grid, workgroup)| Shape::new([grid, 1, 1], [workgroup, 1, 1])),
            shared_bytes: number(row, &["lds"]),
            scratch_bytes: number(row, &["scr"]),
        }
    }
}

fn transfer(direction: Direction, placement: Placement) -> Transfer {
    let side = |is_host| if is_host { AgentId(0) } else { placement.agent };
    let source = side(matches!(direction, Direction::HostToDevice | Direction::HostToHost));
    let destination = side(matches!(direction, Direction::DeviceToHost | Direction::HostToHost));
    Transfer { direction, placement, source, destination, bytes: None, host_memory: None }
}
