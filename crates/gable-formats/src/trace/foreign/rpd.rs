//! The databases of rocmProfileData. Their tables are named like rocpd's, but are not those.

use std::path::{Path, PathBuf};

use gable_model::timeline::{Activity, AgentId, Identity, RegionKind};

use super::builder::{self, Builder, Halt, Span, on, transfer};
use super::pytorch;
use super::source::{Foreign, Reader};
use super::table::{Database, Row};
use crate::trace::TraceError;

const CALLS: &str = "rocpd_api";
const WORK: &str = "rocpd_op";
const MONITOR: &str = "rocpd_monitor";

struct Rpd {
    path: PathBuf,
    pids: Vec<u32>,
}

pub fn is_rpd(database: &Database) -> bool {
    [CALLS, WORK, "rocpd_api_ops"].iter().all(|table| database.tables.contains(*table))
}

pub fn open(path: &Path, database: &Database) -> Result<Vec<Foreign>, TraceError> {
    let pids = database
        .list(CALLS, "SELECT DISTINCT pid FROM rocpd_api ORDER BY 1", |row| row.number("pid"));
    let identities = pids.iter().map(|&pid| Identity { pid, ..Identity::default() }).collect();
    Foreign::all(path, identities, Rpd { path: path.to_owned(), pids })
}

fn span(row: &Row<'_>) -> Span {
    Span {
        start_ns: row.number("start").unwrap_or(-1),
        end_ns: row.number("end").unwrap_or(-1),
        thread: row.number("tid").unwrap_or(0),
        correlation: row.number("call").unwrap_or(0),
    }
}

fn call(row: &Row<'_>, builder: &mut Builder<'_>) -> Result<(), Halt> {
    let name = row.text("name").unwrap_or_default();
    if name != "UserMarker" {
        let call = builder.call(&name, "rpd");
        return builder.emit(span(row), call);
    }
    let text = row.text("arguments").unwrap_or_default();
    let region = pytorch::from_nvtx(&text, &mut builder.process).map(Activity::Region);
    let region = region.unwrap_or_else(|| builder.region(RegionKind::NestedRange, &text));
    builder.emit(Span { correlation: 0, ..span(row) }, region)
}

fn work(row: &Row<'_>, builder: &mut Builder<'_>) -> Result<(), Halt> {
    let kind = row.text("kind").unwrap_or_default();
    let placement =
        on(AgentId(row.number("gpuId").unwrap_or(0)), row.number("queueId").unwrap_or(0));
    let activity = if kind.contains("Kernel") || kind == "Task" {
        Activity::Kernel(builder.kernel(&row.text("name").unwrap_or_default(), None, placement))
    } else if ["Copy", "Memcpy", "Fill", "Memset"].iter().any(|word| kind.contains(word)) {
        Activity::Transfer(transfer(builder::direction(&kind), placement, row.number("size")))
    } else {
        builder.skip(&format!("type {kind:?}"), 1);
        return Ok(());
    };
    builder.emit(span(row), activity)
}

impl Reader for Rpd {
    fn read(&self, process: usize, builder: &mut Builder<'_>) -> Result<(), Halt> {
        let database = Database::open(&self.path).map_err(Halt::Damage)?;
        let (pid, first_pid) = (self.pids[process], self.pids[0]);
        let text = |column| format!("(SELECT string FROM rocpd_string WHERE id = {column})");
        let [name, arguments, kind, description] =
            ["apiName_id", "args_id", "opType_id", "description_id"].map(text);
        let calls = format!(
            "SELECT id AS call, tid, start, end, {name} AS name, {arguments} AS arguments FROM {CALLS} WHERE pid = {pid}"
        );
        database.each(CALLS, &calls, |row| call(row, builder))?;
        let size = match database.tables.contains("rocpd_copyapi") {
            true => "(SELECT size FROM rocpd_copyapi WHERE api_ptr_id = api_id)",
            false => "NULL",
        };
        let operations = format!(
            "SELECT api_id AS call, tid, op.start, op.end, gpuId, queueId, {kind} AS kind, {description} AS name, {size} AS size
             FROM {WORK} AS op
             LEFT JOIN (SELECT op_id, min(api_id) AS api_id FROM rocpd_api_ops GROUP BY 1) ON op_id = op.id
             LEFT JOIN {CALLS} AS api ON api.id = api_id WHERE coalesce(pid, {first_pid}) = {pid}"
        );
        database.each(WORK, &operations, |row| work(row, builder))?;
        database.each(
            MONITOR,
            &format!("SELECT * FROM {MONITOR} WHERE {pid} = {first_pid}"),
            |row| {
                let [device, number, sensor, value] =
                    ["deviceType", "deviceId", "monitorType", "value"]
                        .map(|it| row.text(it).unwrap_or_default());
                let name = format!("{} {number} {sensor}", device.to_uppercase());
                builder.reading(span(row).start_ns, &name, "", value.parse().unwrap_or(f64::NAN))
            },
        )
    }
}
