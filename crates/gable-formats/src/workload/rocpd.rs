//! The counters in a rocpd database, read through its `counters_collection` view.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};

use super::Error;
use super::agent::{Agent, Output};
use super::findings::{Topic, excerpt};
use super::index::{Index, Pass};
use super::long::{LongFile, RowGroups};
use super::sighted::{DispatchRow, Time};
use crate::sqlite;

/// Values are set aside after this many rows.
const CHUNK_ROWS: u64 = 1 << 16;

/// A merged database holds several processes, told apart by `guid`. The sizes are as in `SIZES`.
const COUNTERS: &str = "
    SELECT guid, dispatch_id, agent_id, kernel_name, start, \"end\", counter_name, value,
           grid_size, workgroup_size, lds_block_size, scratch_size,
           vgpr_count, accum_vgpr_count, sgpr_count
    FROM counters_collection";
const AGENTS: &str =
    "SELECT id, name, extdata FROM rocpd_info_agent WHERE type = 'GPU' ORDER BY id";

pub(super) fn is_database(path: &Path) -> bool {
    let mut magic = [0; 16];
    path.extension().is_some_and(|extension| extension == "db" || extension == "rocpd")
        && path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == sqlite::MAGIC
}

/// False for a trace, and for a database that cannot be read.
pub(super) fn has_counters(path: &Path) -> bool {
    let any = |database: Connection| database.prepare(COUNTERS)?.exists([]);
    let database = sqlite::open_database(path);
    database.is_ok_and(|database| {
        may_have_readings(&database) && !is_export(&database) && any(database).unwrap_or(false)
    })
}

/// This is far quicker to ask than the view of counters, which joins the tables of every process.
fn may_have_readings(database: &Connection) -> bool {
    let readings = database.prepare("SELECT 1 FROM rocpd_pmc_event");
    readings.and_then(|mut readings| readings.exists([])).unwrap_or(true)
}

/// Whether gable wrote it from a profile, whose device and ceilings it then lacks.
fn is_export(database: &Connection) -> bool {
    let tagged = database.prepare("SELECT 1 FROM rocpd_metadata WHERE tag = ?1");
    tagged.and_then(|mut tagged| tagged.exists([sqlite::PROFILE_TAG])).unwrap_or(false)
}

/// Keeps SQLite's errors apart until the file's name can be added.
enum Failure {
    Sqlite(rusqlite::Error),
    Other(Error),
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

pub(super) fn read(path: &Path, index: &Index) -> Result<Output, Error> {
    let database = sqlite::open_database(path);
    let database = database.map_err(|cause| Error::invalid(path, cause.to_string()))?;
    if is_export(&database) {
        let problem = "it is the export of a profile; give the profile's directory".to_owned();
        return Err(Error::NoCounters { path: path.into(), problem });
    }
    let read = || {
        let passes = passes(&database, path, index)?;
        Ok(Output { passes, agents: agents(&database)?, agents_path: path.to_owned() })
    };
    let advice =
        "`gable profile` and rocprofv3 --pmc record those, and `gable report` shows a trace";
    match read() {
        Ok(output) if output.passes.is_empty() => Err(Error::NoCounters {
            path: path.into(),
            problem: format!("it holds no counters; {advice}"),
        }),
        Ok(output) => Ok(output),
        Err(Failure::Other(error)) => Err(error),
        Err(Failure::Sqlite(cause)) => Err(Error::invalid(
            path,
            format!("it is not a sound rocpd database of counters ({cause}); {advice}"),
        )),
    }
}

fn passes(database: &Connection, path: &Path, index: &Index) -> Result<Vec<Pass>, Failure> {
    if !may_have_readings(database) {
        return Ok(Vec::new());
    }
    let mut statement = database.prepare(COUNTERS)?;
    let mut rows = statement.query([])?;
    let file = LongFile::new(path.into(), index);
    let mut processes: Vec<(Option<String>, RowGroups<'_>, Vec<_>)> = Vec::new();
    for line in 1.. {
        let Some(row) = rows.next()? else { break };
        let guid = row.get_ref(0)?.as_str().ok();
        let known = processes.iter().rposition(|(known, ..)| known.as_deref() == guid);
        let process = known.unwrap_or_else(|| {
            processes.push((guid.map(str::to_owned), RowGroups::new(&file), Vec::new()));
            processes.len() - 1
        });
        let (_, runs, sightings) = &mut processes[process];
        let name = row.get::<_, String>(6)?;
        let value = row.get::<_, f64>(7).ok();
        let value = value.filter(|value| value.is_finite());
        index.findings.check_value((&file.path, line), || excerpt(&name), b"", value);
        runs.turn_to(launch(row, line, &file, index)?, line)?;
        runs.push(name.as_bytes(), value.unwrap_or(f64::NAN));
        if line % CHUNK_ROWS == 0 {
            sightings.extend(std::mem::replace(runs, RowGroups::new(&file)).finish()?);
        }
    }
    let mut passes = Vec::new();
    for (_, runs, sightings) in processes {
        passes.extend(file.passes(sightings.into_iter().chain(runs.finish()?))?);
    }
    Ok(passes)
}

fn launch(
    row: &Row<'_>,
    line: u64,
    file: &LongFile<'_>,
    index: &Index,
) -> rusqlite::Result<DispatchRow> {
    let whole = |column: usize| match row.get_ref(column) {
        Ok(ValueRef::Integer(value)) => u64::try_from(value).ok(),
        _ => None,
    };
    let time = whole(4).zip(whole(5)).map_or(Ok(None), |(start, end)| Time::between(start, end));
    let time = time.unwrap_or_else(|why| {
        index
            .findings
            .note(Topic::Time, &file.path, line, || format!("{why}; that time is not used"));
        None
    });
    let sizes = std::array::from_fn(|size| whole(8 + size));
    let shape = index.shape(&row.get::<_, String>(3)?, whole(2).unwrap_or(0), sizes);
    Ok(DispatchRow { id: row.get::<_, i64>(1)? as u64, shape, time })
}

fn agents(database: &Connection) -> rusqlite::Result<Vec<Agent>> {
    let agent = |row: &Row<'_>| {
        let json = row.get::<_, Option<String>>(2)?.unwrap_or_default();
        let json: serde_json::Map<_, _> = serde_json::from_str(&json).unwrap_or_default();
        let numbers = json.into_iter().filter(|(_, value)| value.is_number());
        let name = row.get::<_, Option<String>>(1)?.map(|name| ("name".to_owned(), name));
        let properties =
            name.into_iter().chain(numbers.map(|(key, value)| (key, value.to_string())));
        Ok(Agent::new(row.get::<_, i64>(0)?.try_into().ok(), &Vec::from_iter(properties)))
    };
    database.prepare(AGENTS)?.query_map([], agent)?.collect()
}
