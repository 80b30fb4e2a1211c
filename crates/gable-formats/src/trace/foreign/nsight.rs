//! The SQLite export of Nsight Systems.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use gable_model::WarningCode;
use gable_model::timeline::{
    Activity, ContextId, Direction, Frame, HostMemory, Identity, Kernel, Placement, RegionKind,
    Sample, Shape, Transfer,
};
use tempfile::TempDir;

use super::builder::{self, Builder, Halt, Span, architecture, on, transfer};
use super::pytorch;
use super::source::{Foreign, Reader};
use super::table::{Database, Row};
use crate::export_tool;
use crate::trace::TraceError;
use crate::trace::vocabulary::with_message;

const STRINGS: &str = "StringIds";
const KERNELS: &str = "CUPTI_ACTIVITY_KIND_KERNEL";
const COPIES: &str = "CUPTI_ACTIVITY_KIND_MEMCPY";
const FILLS: &str = "CUPTI_ACTIVITY_KIND_MEMSET";
/// Graphs whose nodes were not traced.
const GRAPHS: &str = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE";
const RANGES: &str = "NVTX_EVENTS";
const SAMPLES: &str = "COMPOSITE_EVENTS";
const WAITS: &str = "MPI_START_WAIT_EVENTS";
const WORK: [&str; 4] = [KERNELS, COPIES, FILLS, GRAPHS];
/// With the library of each.
const CALLS: [(&str, &str); 8] = [
    ("CUPTI_ACTIVITY_KIND_RUNTIME", "cuda"),
    ("OSRT_API", "os"),
    ("CUBLAS_EVENTS", "cublas"),
    ("CUDNN_EVENTS", "cudnn"),
    ("MPI_P2P_EVENTS", "mpi"),
    ("MPI_COLLECTIVES_EVENTS", "mpi"),
    (WAITS, "mpi"),
    ("MPI_OTHER_EVENTS", "mpi"),
];
/// Tables of events that a user has asked for, and that gable does not read, by how their names begin.
const UNREAD: [&str; 7] = [
    "OPENMP_",
    "CUPTI_ACTIVITY_KIND_OPENACC",
    "GPU_METRICS",
    "CUDA_UM_",
    "VULKAN_API",
    "OPENGL_API",
    "NET_NIC_METRIC",
];

/// A global id has a thread in its lowest bits, and a process in as many above them.
const ID_BITS: u32 = 24;
const ID: i64 = (1 << ID_BITS) - 1;
/// The class of a row that repeats a call of CUDA, to give its stack.
const BACKTRACE: u32 = 67;
// The types of NVTX's events.
const MARK: u32 = 34;
const THREAD_NAME: u32 = 39;
const PUSHED: u32 = 59;
const STARTED: u32 = 60;
const DOMAIN: u32 = 75;

struct Export {
    path: PathBuf,
    /// Each process's global id, without a thread's bits.
    processes: Vec<i64>,
    _scratch: Option<TempDir>,
}

pub fn is_export(database: &Database) -> bool {
    let descriptions = ["TARGET_INFO_SYSTEM_ENV", "ANALYSIS_DETAILS", KERNELS, RANGES];
    database.tables.contains(STRINGS) && descriptions.iter().any(|it| database.tables.contains(*it))
}

pub fn is_report(path: &Path, start: &[u8]) -> bool {
    start.starts_with(b"NVIDIA Tegra Profiler Report")
        || path.extension().is_some_and(|ending| ending == "nsys-rep" || ending == "qdrep")
}

/// Has the installed tool export it.
pub fn open_report(path: &Path) -> Result<Vec<Foreign>, TraceError> {
    let unreadable = |cause| TraceError::read(path, cause);
    let scratch = TempDir::new().map_err(|cause| unreadable(cause.into()))?;
    let export = scratch.path().join("export.sqlite");
    export_tool::nsight_systems(path, &export)
        .map_err(|reason| TraceError::not_a_trace(path, reason))?;
    open(path, &Database::open(&export).map_err(unreadable)?, Some((export, scratch)))
}

/// `export` is the database, if it is not the file that the user named.
pub fn open(
    path: &Path,
    database: &Database,
    export: Option<(PathBuf, TempDir)>,
) -> Result<Vec<Foreign>, TraceError> {
    let of_threads =
        [CALLS[0].0, CALLS[4].0, CALLS[5].0, RANGES, SAMPLES].map(|table| (table, "globalTid"));
    let tables = WORK.map(|table| (table, "globalPid")).into_iter().chain(of_threads);
    let ids = tables.flat_map(|(table, column)| {
        let query = format!("SELECT DISTINCT {column} >> {ID_BITS} AS id FROM {table}");
        database.list(table, &query, |row| row.number::<i64>("id"))
    });
    let processes = Vec::from_iter(BTreeSet::from_iter(ids));
    let all = |table| format!("SELECT * FROM {table}");
    let names = database.list("PROCESSES", &all("PROCESSES"), |row| {
        Some((row.number::<i64>("globalPid")? >> ID_BITS, row.text("name")?.into_owned()))
    });
    let mut ranks = database.list("MPI_RANKS", &all("MPI_RANKS"), |row| {
        Some((row.number::<i64>("globalTid")? >> ID_BITS, row.number("rank")?))
    });
    let query = format!("SELECT globalTid, text FROM {RANGES} WHERE eventType = {THREAD_NAME}");
    ranks.extend(database.list(RANGES, &query, |row| {
        Some((
            row.number::<i64>("globalTid")? >> ID_BITS,
            row.text("text")?.strip_prefix("MPI Rank ")?.parse().ok()?,
        ))
    }));
    let table = "TARGET_INFO_SYSTEM_ENV";
    let hostname =
        database.list(table, &format!("{} WHERE name = 'Hostname'", all(table)), |row| {
            Some(row.text("value")?.into_owned())
        });
    let table = "TARGET_INFO_SESSION_START_TIME";
    let epoch_ns = database.list(table, &all(table), |row| row.number("utcEpochNs")).pop();
    let identity = |id: &i64| Identity {
        pid: (id & ID) as u32,
        rank: ranks.iter().find(|(process, _)| process == id).map(|&(_, rank)| rank),
        epoch_ns,
        hostname: hostname.first().cloned().unwrap_or_default(),
        command: names
            .iter()
            .filter(|(process, _)| process == id)
            .map(|(_, name)| name.clone())
            .take(1)
            .collect(),
        ..Identity::default()
    };
    let identities = processes.iter().map(identity).collect();
    let (file, _scratch) = export.unzip();
    Foreign::all(
        path,
        identities,
        Export { path: file.unwrap_or_else(|| path.to_owned()), processes, _scratch },
    )
}

fn span(row: &Row<'_>) -> Span {
    let start_ns = row.number("start").unwrap_or(-1);
    Span {
        start_ns,
        end_ns: row.number("end").unwrap_or(start_ns),
        thread: row.number::<i64>("globalTid").map_or(0, |id| (id & ID) as u32),
        correlation: row.number("correlationId").unwrap_or(0),
    }
}

/// The tables of one process.
struct Tables<'a> {
    database: &'a Database,
    process: i64,
    strings: HashMap<i64, String>,
    default_streams: Vec<u64>,
    /// The handles of `MPI_COMM_WORLD`. In any other communicator, the file does not tell who a peer is.
    worlds: Vec<i64>,
}

impl Tables<'_> {
    fn each(
        &self,
        table: &str,
        column: &str,
        visit: impl FnMut(&Row<'_>) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        let query = format!("SELECT * FROM {table} WHERE {column} >> {ID_BITS} = {}", self.process);
        self.database.each(table, &query, visit)
    }

    fn string(&self, row: &Row<'_>, column: &str) -> Option<&str> {
        self.strings.get(&row.number(column)?).map(String::as_str)
    }

    fn placement(&self, row: &Row<'_>, builder: &mut Builder<'_>) -> Placement {
        let device = row.number("deviceId").unwrap_or(0);
        "NVIDIA".clone_into(&mut builder.describe(builder::gpu(device), device).vendor);
        let stream = row.number("streamId").filter(|stream| !self.default_streams.contains(stream));
        on(builder::gpu(device), stream.unwrap_or(0))
    }

    fn work(&self, table: &str, row: &Row<'_>, builder: &mut Builder<'_>) -> Activity {
        let placement = self.placement(row, builder);
        if table == COPIES || table == FILLS {
            let direction = match row.number("copyKind") {
                _ if table == FILLS => Direction::Fill,
                Some(1 | 3 | 11) => Direction::HostToDevice,
                Some(2 | 4 | 12) => Direction::DeviceToHost,
                Some(5..=8 | 10 | 13) => Direction::DeviceToDevice,
                Some(9) => Direction::HostToHost,
                _ => Direction::Unknown,
            };
            let host_memory = match ["srcKind", "dstKind"].map(|it| row.number::<u32>(it)) {
                [Some(0), _] | [_, Some(0)] => Some(HostMemory::Pageable),
                [Some(1), _] | [_, Some(1)] => Some(HostMemory::Pinned),
                _ => None,
            };
            return Activity::Transfer(Transfer {
                host_memory,
                ..transfer(direction, placement, row.number("bytes"))
            });
        }
        let graph = format!("[graph {}]", row.number("graphId").unwrap_or(0));
        let name = self.string(row, "demangledName").unwrap_or(if table == GRAPHS {
            &graph
        } else {
            "[unnamed]"
        });
        let block = ["blockX", "blockY", "blockZ"].map(|it| row.number::<u32>(it).unwrap_or(0));
        let grid = ["gridX", "gridY", "gridZ"].map(|it| row.number::<u64>(it).unwrap_or(0));
        let shared = row.number::<u32>("staticSharedMemory").zip(row.number("dynamicSharedMemory"));
        Activity::Kernel(Kernel {
            shape: Shape::new(
                [0, 1, 2].map(|axis| grid[axis].saturating_mul(block[axis].into())),
                block,
            ),
            shared_bytes: shared.map(|(fixed, dynamic)| fixed.saturating_add(dynamic)),
            scratch_bytes: row.number("localMemoryPerThread").filter(|&bytes| bytes > 0),
            ..builder.kernel(name, row.number("registersPerThread"), placement)
        })
    }

    fn call(&self, library: &str, row: &Row<'_>, builder: &mut Builder<'_>) -> Activity {
        let name = self.string(row, "nameId").or(self.string(row, "textId")).unwrap_or("[unnamed]");
        // The runtime's functions end in the release that they came with.
        let is_release =
            |digits: &str| digits.len() >= 4 && digits.bytes().all(|it| it.is_ascii_digit());
        let name =
            name.rsplit_once("_v").filter(|(_, it)| is_release(it)).map_or(name, |(name, _)| name);
        let is_in_world = row.number("commHandle").is_some_and(|it| self.worlds.contains(&it));
        let peer = row.number("remoteRank").filter(|_| is_in_world);
        with_message(builder.call(name, library), row.number("size"), peer)
    }

    fn ranges(&self, builder: &mut Builder<'_>) -> Result<(), Halt> {
        let mut domains = BTreeMap::<u64, String>::new();
        let mut unended = 0;
        let last_ns =
            self.database.list(RANGES, &format!("SELECT max(end) AS ns FROM {RANGES}"), |row| {
                row.number("ns")
            });
        self.each(RANGES, "globalTid", |row| {
            let own = row.text("text");
            let text = own.as_deref().or(self.string(row, "textId")).unwrap_or_default();
            let domain = row.number("domainId").unwrap_or(0);
            let mut span = span(row);
            let kind = match row.number("eventType").unwrap_or(0) {
                MARK => RegionKind::Mark,
                PUSHED if domain == 0 => RegionKind::NestedRange,
                PUSHED | STARTED => RegionKind::FreeRange,
                other => {
                    domains.extend((other == DOMAIN).then(|| (domain, text.to_owned())));
                    return Ok(());
                }
            };
            if kind != RegionKind::Mark && row.number::<i64>("end").is_none() {
                unended += 1;
                span.end_ns = last_ns.first().copied().unwrap_or(0).max(span.start_ns);
            }
            let activity =
                match (domains.get(&domain), pytorch::from_nvtx(text, &mut builder.process)) {
                    (_, Some(region)) => Activity::Region(region),
                    _ if domain != 0 && (text.starts_with("MPI_") || text.starts_with("nccl")) => {
                        builder.call(text, "")
                    }
                    (Some(domain), _) => builder.region(kind, &format!("{domain}:{text}")),
                    (None, _) => builder.region(kind, text),
                };
            builder.emit(span, activity)
        })?;
        if unended > 0 {
            let message = format!(
                "{unended} of its ranges have no end, and are cut off at the last that has"
            );
            builder.warn(WarningCode::UnclosedRegion, message);
        }
        Ok(())
    }

    fn samples(&self, builder: &mut Builder<'_>) -> Result<(), Halt> {
        let own =
            format!("FROM {SAMPLES} WHERE globalTid >> {ID_BITS} = {} AND cpuCycles", self.process);
        // No table has the period in every release.
        let gaps = format!(
            "SELECT start - lag(start) OVER (PARTITION BY globalTid ORDER BY start) AS ns {own} LIMIT 1000"
        );
        let mut gaps_ns: Vec<i64> = self.database.list(SAMPLES, &gaps, |row| row.number("ns"));
        gaps_ns.sort_unstable();
        let Some(&period_ns) = gaps_ns.get(gaps_ns.len() / 4) else { return Ok(()) };
        let query = format!(
            "SELECT * FROM SAMPLING_CALLCHAINS JOIN (SELECT id, start, globalTid {own}) USING (id) ORDER BY id, stackDepth DESC"
        );
        let mut latest = None::<(Option<i64>, ContextId)>;
        self.database.each("SAMPLING_CALLCHAINS", &query, |row| {
            let process = &mut builder.process;
            let function =
                process.strings.intern(self.string(row, "symbol").unwrap_or("[unknown]"));
            let module = self.string(row, "module").map(|module| process.strings.intern(module));
            let id = row.number("id");
            let caller = latest.filter(|(sample, _)| *sample == id).map(|(_, caller)| caller);
            let stack = process.contexts.intern(caller, Frame::native(function, module));
            latest = Some((id, stack));
            if row.number("stackDepth") != Some(0) {
                return Ok(());
            }
            let span = span(row);
            let start_ns = span.end_ns.saturating_sub(period_ns).max(1);
            builder
                .emit(Span { start_ns, ..span }, Activity::Sample(Sample { stack, waiting: false }))
        })
    }

    fn describe(&self, builder: &mut Builder<'_>) -> Result<(), Halt> {
        self.each("ThreadNames", "globalTid", |row| {
            let name = self.string(row, "nameId").map(|name| (span(row).thread, name.to_owned()));
            builder.process.thread_names.extend(name);
            Ok(())
        })?;
        self.database.each("TARGET_INFO_GPU", "SELECT * FROM TARGET_INFO_GPU", |row| {
            let number = row.number("cuDevice").or(row.number("id")).unwrap_or(0);
            let Some(agent) = builder.process.agents.get_mut(&builder::gpu(number)) else {
                return Ok(());
            };
            agent.product = row.text("name").unwrap_or_default().into_owned();
            let version = row.number("computeMajor").zip(row.number("computeMinor"));
            agent.name =
                version.map(|(major, minor)| architecture(false, major, minor)).unwrap_or_default();
            let sizes = [
                ("cu_count", "smCount"),
                ("wave_front_size", "threadsPerWarp"),
                ("local_mem_size", "totalMemory"),
            ];
            agent.properties.extend(
                sizes.into_iter().filter_map(|(name, it)| Some((name.to_owned(), row.number(it)?))),
            );
            Ok(())
        })
    }
}

impl Reader for Export {
    fn read(&self, place: usize, builder: &mut Builder<'_>) -> Result<(), Halt> {
        let database = &Database::open(&self.path).map_err(Halt::Damage)?;
        let process = self.processes[place];
        let strings = database.list(STRINGS, &format!("SELECT id, value FROM {STRINGS}"), |row| {
            Some((row.number("id")?, row.text("value")?.into_owned()))
        });
        let table = "TARGET_INFO_CUDA_NULL_STREAM";
        let query = format!("SELECT streamId FROM {table} WHERE processId = {}", process & ID);
        let default_streams = database.list(table, &query, |row| row.number("streamId"));
        let table = "MPI_COMMUNICATORS";
        let query = format!(
            "SELECT DISTINCT commHandle FROM {table} WHERE parentHandle = 0 AND size > 1 AND localRank = rank"
        );
        let worlds = database.list(table, &query, |row| row.number("commHandle"));
        let strings = strings.into_iter().collect();
        let tables = Tables { database, process, strings, default_streams, worlds };

        // Damage to one table leaves the others readable.
        let mut outcomes = Vec::new();
        for table in WORK {
            outcomes.push(tables.each(table, "globalPid", |row| {
                let work = tables.work(table, row, builder);
                builder.emit(span(row), work)
            }));
        }
        for (table, library) in CALLS {
            let mut latest = HashMap::default();
            outcomes.push(tables.each(table, "globalTid", |row| {
                // A call such as `MPI_Waitall` has a row for each of its requests.
                let Span { start_ns, thread, .. } = span(row);
                if table == WAITS && latest.insert(thread, start_ns) == Some(start_ns) {
                    return Ok(());
                }
                if library == "cuda" && row.number("eventClass") == Some(BACKTRACE) {
                    let name = tables.string(row, "nameId").unwrap_or_default();
                    let note = builder.call(&format!("[backtrace] {name}"), library);
                    let instant = Span { start_ns, end_ns: start_ns, thread, correlation: 0 };
                    return builder.emit(instant, note);
                }
                let call = tables.call(library, row, builder);
                builder.emit(span(row), call)
            }));
        }
        outcomes.extend([
            tables.ranges(builder),
            tables.samples(builder),
            tables.describe(builder),
        ]);
        for table in database
            .tables
            .iter()
            .filter(|it| place == 0 && UNREAD.iter().any(|start| it.starts_with(start)))
        {
            let query =
                format!("SELECT count(*) AS count FROM {}", crate::trace::rocpd::quoted(table));
            let counts =
                database.list(table, &query, |row| row.number("count").filter(|&count| count > 0));
            counts.into_iter().for_each(|count| builder.skip(table, count));
        }
        outcomes.sort_by_key(|outcome| !matches!(outcome, Err(Halt::Visitor(_))));
        outcomes.into_iter().collect()
    }
}
