//! Reads the tables of a rocpd database. Its views are not used: they differ between releases.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use gable_model::ScanError;
use gable_model::timeline::{Activity, EventVisitor, Identity, Process, Source};
use rusqlite::{Connection, Row};

use serde::Deserialize;

use super::decode::Decoder;
use super::samples;
use super::schema::{column_names, suffixes, table};
use crate::sqlite::{is_cut, open_database};
use crate::trace::TraceError;
use crate::trace::error::{LeftOut, cut_short};
use crate::trace::json::Extras;

/// Up to this size a file is read through a small cache. Of a thousand such files, each would
/// otherwise fill fresh memory with pages that are read once.
const SMALL_FILE_BYTES: u64 = 16 << 20;
const SMALL_CACHE_PAGES: i32 = 32;

/// One process of a database.
pub struct RocpdSource {
    path: PathBuf,
    /// The ending of the names of its tables.
    suffix: String,
    /// Its row of `info_process`.
    row: i64,
    /// What that row says.
    process: Process,
    /// Shared by the processes of a file that has many, since opening it reads all their tables.
    idle_connections: Option<Arc<Mutex<Vec<Connection>>>>,
}

impl RocpdSource {
    /// The processes of a database; none if it is not rocpd.
    pub fn open(path: &Path) -> Result<Vec<Self>, ScanError> {
        let database = open_database(path)?;
        let mut sources = Vec::new();
        let suffixes = suffixes(&database)?;
        let shared = (suffixes.len() > 8).then(Arc::default);
        for suffix in suffixes {
            let sql = format!(
                "SELECT p.id, p.pid, p.ppid, n.hostname, p.command, p.start, p.\"end\", p.extdata
                 FROM {} p LEFT JOIN {} n ON n.id = p.nid",
                table("info_process", &suffix),
                table("info_node", &suffix),
            );
            let source = |row: &Row<'_>| {
                let path = path.to_owned();
                let suffix = suffix.clone();
                let idle_connections = shared.clone();
                Ok(Self {
                    path,
                    suffix,
                    row: row.get(0)?,
                    process: process(row)?,
                    idle_connections,
                })
            };
            let read =
                database.prepare(&sql)?.query_map([], source)?.collect::<Result<Vec<_>, _>>();
            sources.extend(read?);
        }
        Ok(sources)
    }

    /// The ending of the names of its tables.
    pub fn suffix(&self) -> &str {
        &self.suffix
    }

    /// The queries for the events, each of whose rows begins with the columns of [`Decoder::event`].
    fn queries(&self, database: &Connection) -> rusqlite::Result<Vec<(String, Decode)>> {
        let named = |name| table(name, &self.suffix);
        let columns_of = |name| column_names(database, &format!("rocpd_{name}{}", self.suffix));
        let graph = |name| -> rusqlite::Result<&str> {
            let has_ids = columns_of(name)?.iter().any(|column| column == "graph_exec_id");
            Ok(if has_ids { "x.graph_exec_id, x.graph_node_id" } else { "0, 0" })
        };
        let events = format!("LEFT JOIN {} e ON e.id = x.event_id", named("event"));
        let select = |name, columns: &str, joins: &str| {
            format!(
                "SELECT x.start, x.\"end\", x.tid, e.stack_id, {columns} FROM {} x {events} {joins}
                 WHERE x.pid = {}",
                named(name),
                self.row
            )
        };
        let placement =
            |name| Ok::<_, rusqlite::Error>(format!("x.queue_id, x.stream_id, {}", graph(name)?));
        let kernel = format!(
            "{}, x.agent_id, x.kernel_id, x.region_name_id, x.dispatch_id, x.group_segment_size,
             x.private_segment_size, x.grid_size_x, x.grid_size_y, x.grid_size_z,
             x.workgroup_size_x, x.workgroup_size_y, x.workgroup_size_z, e.extdata",
            placement("kernel_dispatch")?
        );
        let copy = placement("memory_copy")?
            + ", x.name_id, x.src_agent_id, x.dst_agent_id, x.size, x.extdata";
        let allocation = "x.type, x.level, x.agent_id, x.address, x.size, x.extdata";
        let launch = "x.graph_exec_id, x.agent_id, x.kernel_dispatch_count";
        let readings = named("pmc_event");
        let counters = named("info_pmc");
        let counter_joins = format!(
            "JOIN {readings} r ON r.event_id = x.event_id JOIN {counters} c ON c.id = r.pmc_id"
        );
        let counter =
            select("kernel_dispatch", &format!("{kernel}, c.name, sum(r.value)"), &counter_joins);
        // A sample with a reading is a point of a curve, not an instant of the program.
        let instants = format!(
            "SELECT x.timestamp, x.timestamp, t.tid, e.stack_id, e.category_id, t.name_id, e.extdata
             FROM {} x JOIN {} t ON t.id = x.track_id {events} WHERE t.pid = {}
             AND x.event_id NOT IN (SELECT event_id FROM {readings} WHERE event_id NOT NULL)",
            named("sample"),
            named("track"),
            self.row
        );
        let mut queries: Vec<(String, Decode)> = vec![
            (select("kernel_dispatch", &kernel, ""), Decoder::kernel),
            (select("memory_copy", &copy, ""), Decoder::transfer),
            (select("memory_allocate", allocation, ""), Decoder::allocation),
            (select("region", "e.category_id, x.name_id, e.extdata", ""), Decoder::call_or_region),
            (instants, Decoder::call_or_region),
        ];
        if !columns_of("graph_launch")?.is_empty() {
            queries.push((select("graph_launch", launch, ""), Decoder::graph_launch));
        }
        if database.prepare(&format!("SELECT 1 FROM {readings}"))?.exists([]).unwrap_or(false) {
            queries.push((counter + " GROUP BY x.id, c.name", Decoder::counter));
        }
        Ok(queries)
    }
}

type Decode = fn(&mut Decoder, &Row<'_>) -> Result<Activity, ScanError>;

fn process(row: &Row<'_>) -> rusqlite::Result<Process> {
    let text = |column| row.get::<_, Option<String>>(column).map(Option::unwrap_or_default);
    let time = |column| row.get::<_, Option<i64>>(column).map(|time| time.map(|ns| ns as u64));
    let command = text(4)?;
    let mut process = Process::new(Identity {
        pid: row.get(1)?,
        parent_pid: row.get(2)?,
        hostname: text(3)?,
        command: shlex::split(&command).unwrap_or_else(|| vec![command]),
        ..Identity::default()
    });
    process.start_ns = time(5)?;
    process.end_ns = time(6)?;
    let extras = serde_json::from_str::<serde_json::Value>(&text(7)?).ok();
    let extras = extras.and_then(|json| Extras::deserialize(json.get("gable")?).ok());
    extras.unwrap_or_default().restore(&mut process);
    Ok(process)
}

impl Source for RocpdSource {
    fn identity(&self) -> &Identity {
        &self.process.identity
    }

    fn scan(&self, visit: EventVisitor<'_>) -> Result<Process, ScanError> {
        let fail = |cause| TraceError::read(&self.path, cause);
        let idle = || self.idle_connections.as_ref()?.lock().ok();
        let database = idle().and_then(|mut idle| idle.pop());
        let database = database.map_or_else(|| open_database(&self.path), Ok);
        let database = database.map_err(|cause| TraceError::read(&self.path, cause))?;
        if self.path.metadata().is_ok_and(|file| file.len() <= SMALL_FILE_BYTES) {
            database.pragma_update(None, "cache_size", SMALL_CACHE_PAGES).map_err(fail)?;
        }
        let mut decoder = Decoder::new(self.process.clone());
        let mut damage = decoder.read_tables(&database, &self.suffix, self.row).err();
        let mut left_out = LeftOut::default();
        for (sql, decode) in self.queries(&database).map_err(fail)? {
            let mut statement = database.prepare(&sql).map_err(fail)?;
            let mut rows = statement.query([]).map_err(fail)?;
            // A table that ends early does not spoil the others.
            while let Some(row) =
                rows.next().unwrap_or_else(|cause| damage.replace(cause).and(None))
            {
                let event =
                    decode(&mut decoder, row).and_then(|activity| decoder.event(row, activity));
                match event {
                    Ok(event) => visit(&decoder.process, &event)?,
                    Err(reason) => left_out.add(|| reason.to_string()),
                }
            }
        }
        let mut process = decoder.process;
        process.warnings.extend(left_out.warning(&self.path));
        let in_samples =
            samples::read(&database, (&self.suffix, self.row), &mut process, visit)?.err();
        let damage = damage.map(ScanError::from).or(in_samples).map(|cause| cause.to_string());
        let damage = damage.or(is_cut(&self.path).then(|| "its last pages are missing".to_owned()));
        process.warnings.extend(damage.map(|cause| cut_short(&self.path, cause)));
        if let Some(mut idle) = idle() {
            idle.push(database);
        }
        Ok(process)
    }
}
