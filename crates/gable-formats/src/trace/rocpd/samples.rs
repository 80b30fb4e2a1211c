//! Call stacks and gauges, in three tables that gable adds to those of rocpd. rocpd's own way, a
//! region for each frame of each sample, is some fifty times larger.

use foldhash::HashMap;
use gable_model::ScanError;
use gable_model::timeline::{
    Activity, ContextId, Event, EventVisitor, Frame, FrameKind, Gauge, GaugeKind, Ordered, Process,
    Sample, Strings,
};
use rusqlite::{Connection, Row};

use super::descriptions::Descriptions;
use super::rows::{Cell, TableSet, cells};
use super::schema::{column_names, table};
use crate::trace::error::checked_times;

const TABLES: [(&str, &str); 3] = [
    (
        "call_stack",
        "id INTEGER PRIMARY KEY, caller_id INTEGER, function_id INTEGER NOT NULL, \
         module_id INTEGER, file_id INTEGER, line INTEGER, inlined INTEGER NOT NULL, \
         python_first_line INTEGER",
    ),
    (
        "stack_sample",
        "tid INTEGER NOT NULL, start BIGINT NOT NULL, \"end\" BIGINT NOT NULL, \
         call_stack_id INTEGER NOT NULL, waiting INTEGER NOT NULL",
    ),
    (
        "gauge",
        "name TEXT NOT NULL, start BIGINT NOT NULL, \"end\" BIGINT NOT NULL, value REAL NOT NULL, \
         unit TEXT NOT NULL",
    ),
];

/// Makes the tables, if the process was sampled. Their `guid` joins them across processes.
pub fn create_tables(database: &Connection, suffix: &str, trace: &Ordered) -> rusqlite::Result<()> {
    let guid = suffix.trim_start_matches('_').replace('_', "-");
    TABLES.iter().filter(|_| trace.is_sampled()).try_for_each(|(name, columns)| {
        let guid = format!("guid TEXT DEFAULT '{guid}' NOT NULL");
        database.execute_batch(&format!("CREATE TABLE {} ({columns}, {guid})", table(name, suffix)))
    })
}

pub fn write(
    tables: TableSet<'_>,
    ids: &mut Descriptions<'_>,
    trace: &Ordered,
) -> Result<(), ScanError> {
    if !trace.is_sampled() {
        return Ok(());
    }
    let stacks = &trace.process.contexts;
    let key = |stack: ContextId| stack.index() as u64 + 1;
    let mut rows = tables.rows(
        "call_stack",
        "id caller_id function_id module_id file_id line inlined python_first_line",
    );
    for stack in stacks.ids() {
        let frame @ &Frame { function, module, file, line, inlined, .. } = stacks.frame(stack);
        let function = ids.string(function)?;
        let [module, file] = [module, file].map(|name| name.map(|at| ids.string(at)).transpose());
        let caller = stacks.caller(stack).map(key);
        let row = cells![key(stack), caller, function, module?, file?, line, u32::from(inlined)];
        rows.push(row.into_iter().chain(cells![frame.first_python_line()]))?;
    }
    let mut samples = tables.rows("stack_sample", "tid start end call_stack_id waiting");
    let mut gauges = tables.rows("gauge", "name start end value unit");
    trace.try_for_each_sampled(|&Event { start_ns, end_ns, thread, activity, .. }| {
        match activity {
            Activity::Sample(Sample { stack, waiting }) => {
                let thread = ids.thread(thread)?;
                samples.push(cells![thread, start_ns, end_ns, key(stack), u32::from(waiting)])?;
            }
            Activity::Gauge(Gauge { kind, value }) if kind.is_curve() => {
                gauges.push(cells![
                    kind.title(&trace.process.strings),
                    start_ns,
                    end_ns,
                    Cell::Real(value),
                    kind.unit(&trace.process.strings)
                ])?;
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok([rows, samples, gauges].iter_mut().try_for_each(|rows| rows.flush())?)
}

/// Visits the samples and gauges. The inner error is damage, after which the rest is unread.
pub fn read(
    database: &Connection,
    (suffix, process_row): (&str, i64),
    process: &mut Process,
    visit: EventVisitor<'_>,
) -> Result<Result<(), ScanError>, ScanError> {
    let mut refusal = None;
    let mut pass_on = |process: &Process, event| {
        refusal = visit(process, &event).err();
        refusal.is_none()
    };
    let damage = read_until_refused(database, (suffix, process_row), process, &mut pass_on);
    refusal.map_or(Ok(damage), Err)
}

fn read_until_refused(
    database: &Connection,
    (suffix, process_row): (&str, i64),
    process: &mut Process,
    pass_on: &mut dyn FnMut(&Process, Event) -> bool,
) -> Result<(), ScanError> {
    let is_ours = !column_names(database, &format!("rocpd_call_stack{suffix}"))?.is_empty();
    let stacks = if is_ours { read_stacks(database, suffix, process)? } else { HashMap::default() };
    let sample = |_: &mut Strings, row: &Row<'_>| {
        let stack = *stacks.get(&row.get(3)?).ok_or("a sample has no call stack")?;
        Ok(Activity::Sample(Sample { stack, waiting: row.get(4)? }))
    };
    let gauge = |strings: &mut Strings, row: &Row<'_>| {
        let name = row.get_ref(3)?.as_str()?;
        let unit = row.get_ref(5)?.as_str()?;
        let known = GaugeKind::ALL.into_iter().find(|kind| kind.title(strings) == name);
        let sensor =
            || GaugeKind::Sensor { name: strings.intern(name), unit: strings.intern(unit) };
        Ok(Activity::Gauge(Gauge { kind: known.unwrap_or_else(sensor), value: row.get(4)? }))
    };
    type Decode<'a> = &'a dyn Fn(&mut Strings, &Row<'_>) -> Result<Activity, ScanError>;
    let select =
        |name, columns| format!("SELECT start, \"end\", {columns} FROM {}", table(name, suffix));
    let mut queries: Vec<(_, Decode<'_>)> = Vec::new();
    // The long query takes a twentieth of the time of reading a small file.
    if database.prepare(&format!("SELECT 1 FROM {}", table("pmc_event", suffix)))?.exists([])? {
        queries.push((readings(suffix, process_row), &gauge));
    }
    if is_ours {
        queries.push((select("stack_sample", "tid, call_stack_id, waiting"), &sample));
        queries.push((select("gauge", "0, name, value, unit"), &gauge));
    }
    for (sql, decode) in queries {
        let mut statement = database.prepare(&sql)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let (start_ns, end_ns) =
                checked_times(row.get::<_, i64>(0)? as u64, row.get::<_, i64>(1)? as u64)?;
            let thread = row.get(2)?;
            let activity = decode(&mut process.strings, row)?;
            if !pass_on(process, Event { start_ns, end_ns, thread, correlation: 0, activity }) {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// rocprof-sys's readings of sensors, as gauges. Those that were taken together share an event, with
/// a sample on the track of each.
fn readings(suffix: &str, process_row: i64) -> String {
    let [samples, tracks, readings, counters, agents] =
        ["sample", "track", "pmc_event", "info_pmc", "info_agent"].map(|name| table(name, suffix));
    format!(
        "SELECT s.time, s.time, 0, iif(a.type = 'GPU', 'GPU ' || coalesce(a.type_index, a.id) || ' ', '') || c.name,
             r.value, coalesce(c.units, '')
         FROM (SELECT x.event_id, min(x.timestamp) AS time FROM {samples} x JOIN {tracks} t ON t.id = x.track_id
             WHERE t.pid = {process_row} GROUP BY x.event_id) s
         CROSS JOIN {readings} r ON r.event_id = s.event_id JOIN {counters} c ON c.id = r.pmc_id
         LEFT JOIN {agents} a ON a.id = c.agent_id WHERE r.value NOT NULL"
    )
}

fn read_stacks(
    database: &Connection,
    suffix: &str,
    process: &mut Process,
) -> Result<HashMap<i64, ContextId>, ScanError> {
    let text =
        |column| format!("(SELECT string FROM {} WHERE id = s.{column})", table("string", suffix));
    let texts = ["function_id", "module_id", "file_id"].map(text).join(", ");
    let from = table("call_stack", suffix);
    let columns = column_names(database, &format!("rocpd_call_stack{suffix}"))?;
    let python = columns.iter().find(|it| *it == "python_first_line").map_or("NULL", |it| it);
    let sql =
        format!("SELECT id, caller_id, {texts}, line, inlined, {python} FROM {from} s ORDER BY id");
    let mut statement = database.prepare(&sql)?;
    let mut stacks = HashMap::default();
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let caller = row.get::<_, Option<i64>>(1)?;
        let caller =
            caller.map(|key| stacks.get(&key).copied().ok_or("a call stack has no caller"));
        let mut name = |column: usize| -> Result<_, ScanError> {
            Ok(row.get_ref(column)?.as_str_or_null()?.map(|text| process.strings.intern(text)))
        };
        let function = name(2)?.ok_or("a frame has no name")?;
        let module = name(3)?;
        let file = name(4)?;
        let first_line: Option<u32> = row.get(7)?;
        let frame = Frame {
            kind: first_line
                .map_or(FrameKind::Native, |first_line| FrameKind::Python { first_line }),
            function,
            module,
            file,
            line: row.get(5)?,
            inlined: row.get(6)?,
        };
        stacks.insert(row.get(0)?, process.contexts.intern(caller.transpose()?, frame));
    }
    Ok(stacks)
}
