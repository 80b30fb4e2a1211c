//! The tables and views of schema 3.0.2.

use std::collections::BTreeMap;

use foldhash::HashSet;
use gable_model::column::QUANTITIES;
use gable_model::timeline::{AllocationKind, MemoryLevel};
use indexmap::IndexSet;
use rusqlite::Connection;
use uuid::Uuid;

use crate::trace::vocabulary::Spellings;

/// The tag, in the metadata of a table set, which says that its kernels have their regions.
pub const HAS_REGIONS: &str = "gable_launches";

pub const VERSION: [u32; 3] = [3, 0, 2];

pub const ALLOCATION_TYPES: Spellings<AllocationKind> = Spellings(&[
    (AllocationKind::Allocate, "ALLOC"),
    (AllocationKind::Allocate, "REALLOC"),
    (AllocationKind::Free, "FREE"),
    (AllocationKind::Reclaim, "RECLAIM"),
]);

pub const LEVELS: Spellings<MemoryLevel> = Spellings(&[
    (MemoryLevel::Real, "REAL"),
    (MemoryLevel::Virtual, "VIRTUAL"),
    (MemoryLevel::Scratch, "SCRATCH"),
]);

/// Each table and its columns after `id` and `guid`. A column is a name, then its type if that
/// is not `INTEGER`; `!` forbids NULL, `>TABLE` is a foreign key and `=A|B` lists the texts allowed.
const TABLES: [(&str, &str); 20] = [
    ("string", "string! TEXT UNIQUE"),
    (
        "info_node",
        "hash! BIGINT UNIQUE, machine_id! TEXT UNIQUE, system_name TEXT, hostname TEXT, \
         release TEXT, version TEXT, hardware_name TEXT, domain_name TEXT",
    ),
    (
        "info_process",
        "nid!>info_node, ppid, pid!, init BIGINT, fini BIGINT, start BIGINT, end BIGINT, \
         command TEXT, environment! JSONB DEFAULT '{}', EXTRA",
    ),
    (
        "info_thread",
        "nid!>info_node, ppid, pid!>info_process, tid!, name TEXT, start BIGINT, end BIGINT, EXTRA",
    ),
    (
        "info_agent",
        "OWNER, type=CPU|GPU|NIC, absolute_index, logical_index, type_index, uuid, name TEXT, \
         model_name TEXT, vendor_name TEXT, product_name TEXT, user_name TEXT, EXTRA",
    ),
    ("info_queue", "OWNER, name TEXT, EXTRA"),
    ("info_stream", "OWNER, name TEXT, EXTRA"),
    (
        "info_pmc",
        "OWNER, agent_id>info_agent, target_arch=CPU|GPU|NIC, event_code INT, instance_id, \
         name! TEXT, symbol! TEXT, description TEXT, long_description TEXT DEFAULT '', \
         component TEXT, units TEXT DEFAULT '', value_type=ABS|ACCUM|RELATIVE, block TEXT, \
         expression TEXT, is_constant, is_derived, EXTRA",
    ),
    (
        "info_code_object",
        "OWNER, agent_id>info_agent, uri TEXT, load_base BIGINT, load_size BIGINT, \
         load_delta BIGINT, storage_type=FILE|MEMORY, EXTRA",
    ),
    (
        "info_kernel_symbol",
        "OWNER, code_object_id!>info_code_object, kernel_name TEXT, display_name TEXT, \
         kernel_object, kernarg_segment_size, kernarg_segment_alignment, group_segment_size, \
         private_segment_size, sgpr_count, arch_vgpr_count, accum_vgpr_count, EXTRA",
    ),
    ("track", "nid!>info_node, pid>info_process, tid>info_thread, name_id>string, EXTRA"),
    (
        "event",
        "category_id>string, stack_id, parent_stack_id, correlation_id, \
         call_stack! JSONB DEFAULT '{}', line_info! JSONB DEFAULT '{}', EXTRA",
    ),
    ("arg", "event_id!>event, position!, type! TEXT, name! TEXT, value TEXT, EXTRA"),
    (
        "pmc_event",
        "event_id>event, pmc_id!>info_pmc, value REAL DEFAULT 0.0, extdata JSONB DEFAULT '{}'",
    ),
    ("region", "OWNER, tid!>info_thread, TIMES, name_id!>string, event_id>event, EXTRA"),
    ("sample", "track_id!>track, timestamp! BIGINT, event_id>event, EXTRA"),
    (
        "kernel_dispatch",
        "OWNER, tid>info_thread, agent_id!>info_agent, kernel_id!>info_kernel_symbol, \
         dispatch_id!, queue_id!>info_queue, stream_id!>info_stream, TIMES, private_segment_size, \
         group_segment_size, workgroup_size_x!, workgroup_size_y!, workgroup_size_z!, \
         grid_size_x!, grid_size_y!, grid_size_z!, GRAPH, region_name_id>string, event_id>event, \
         EXTRA",
    ),
    (
        "memory_copy",
        "OWNER, tid>info_thread, TIMES, name_id!>string, dst_agent_id>info_agent, dst_address, \
         src_agent_id>info_agent, src_address, size!, queue_id>info_queue, stream_id>info_stream, \
         GRAPH, region_name_id>string, event_id>event, EXTRA",
    ),
    (
        "memory_allocate",
        "OWNER, tid>info_thread, agent_id>info_agent, type=ALLOC|FREE|REALLOC|RECLAIM, \
         level=REAL|VIRTUAL|SCRATCH, TIMES, address, size!, queue_id>info_queue, \
         stream_id>info_stream, event_id>event, EXTRA",
    ),
    (
        "graph_launch",
        "OWNER, tid>info_thread, agent_id>info_agent, queue_id>info_queue, TIMES, graph_exec_id!, \
         kernel_dispatch_count!, event_id>event, EXTRA",
    ),
];

/// Groups of columns that many tables have.
const SHORTHANDS: [(&str, &str); 4] = [
    ("OWNER", "nid!>info_node, pid!>info_process"),
    ("TIMES", "start! BIGINT, end! BIGINT"),
    ("GRAPH", "graph_exec_id! INTEGER DEFAULT 0, graph_node_id! INTEGER DEFAULT 0"),
    ("EXTRA", "extdata! JSONB DEFAULT '{}'"),
];

const KEY: &str = "id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT";

/// SQLite takes at most 500 terms in one `UNION ALL`.
const UNION_TERMS: usize = 400;

/// A name as SQL spells it.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The name of a table in the set with `suffix`, as SQL spells it.
pub fn table(name: &str, suffix: &str) -> String {
    quoted(&format!("rocpd_{name}{suffix}"))
}

fn column_definition(column: &str, suffix: &str) -> String {
    let (head, declared_type) = column.split_once(' ').unwrap_or((column, "INTEGER"));
    if let Some((name, texts)) = head.split_once('=') {
        let texts = texts.replace('|', "', '");
        return format!("\"{name}\" TEXT CHECK (\"{name}\" IN ('{texts}'))");
    }
    let (name, target) = head.split_once('>').map_or((head, None), |(name, to)| (name, Some(to)));
    let required = if name.ends_with('!') { " NOT NULL" } else { "" };
    let key = target.map(|to| format!(" REFERENCES {} (id) ON UPDATE CASCADE", table(to, suffix)));
    let name = name.trim_end_matches('!');
    format!("\"{name}\" {declared_type}{required}{}", key.unwrap_or_default())
}

/// Makes the empty tables of one process, and returns the ending of their names.
pub fn create_tables(database: &Connection, guid: Uuid) -> rusqlite::Result<String> {
    let suffix = format!("_{}", guid.to_string().replace('-', "_"));
    for (name, columns) in TABLES {
        let expand = |text: String, (short, long): &(&str, &str)| text.replace(short, long);
        let columns = SHORTHANDS.iter().fold(columns.to_owned(), expand);
        let columns: Vec<_> =
            columns.split(", ").map(|at| column_definition(at, &suffix)).collect();
        let name = table(name, &suffix);
        let columns = columns.join(", ");
        let guid = format!("guid TEXT DEFAULT '{guid}' NOT NULL");
        database.execute_batch(&format!("CREATE TABLE {name} ({KEY}, {guid}, {columns})"))?;
    }
    let metadata = table("metadata", &suffix);
    let [major, minor, patch] = VERSION;
    database.execute_batch(&format!(
        "CREATE TABLE {metadata} ({KEY}, tag TEXT NOT NULL, value TEXT NOT NULL);
         INSERT INTO {metadata} (tag, value) VALUES
             ('schema_version', '{major}.{minor}.{patch}'), ('schema_version_major', '{major}'),
             ('schema_version_minor', '{minor}'), ('schema_version_patch', '{patch}'),
             ('schema_creation_time', CURRENT_TIMESTAMP), ('uuid', '{suffix}'), ('guid', '{guid}'),
             ('{HAS_REGIONS}', '1')"
    ))?;
    Ok(suffix)
}

/// The first column of each row of a query with one parameter.
fn texts(database: &Connection, sql: &str, parameter: &str) -> rusqlite::Result<Vec<String>> {
    database.prepare_cached(sql)?.query_map([parameter], |row| row.get(0))?.collect()
}

/// The names of the tables that match a `GLOB` pattern.
pub fn table_names(database: &Connection, pattern: &str) -> rusqlite::Result<Vec<String>> {
    texts(database, "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB ?1", pattern)
}

/// The columns of a table; none if there is no such table.
pub fn column_names(database: &Connection, table: &str) -> rusqlite::Result<Vec<String>> {
    texts(database, "SELECT name FROM pragma_table_info(?1)", table)
}

/// The endings of the names of the table sets.
pub fn suffixes(database: &Connection) -> rusqlite::Result<Vec<String>> {
    let prefix = "rocpd_info_process";
    let tables = table_names(database, &format!("{prefix}*"))?;
    Ok(tables.into_iter().map(|name| name[prefix.len()..].to_owned()).collect())
}

/// Makes the views anew, over all the table sets. Sets of different versions may be mixed: a column
/// that one lacks reads as NULL, or as 0 if it is a graph id.
pub fn create_views(database: &Connection) -> rusqlite::Result<()> {
    for view in texts(database, "SELECT name FROM sqlite_master WHERE type = ?1", "view")? {
        database.execute_batch(&format!("DROP VIEW {}", quoted(&view)))?;
    }
    let suffixes: HashSet<String> = suffixes(database)?.into_iter().collect();
    let mut sets = BTreeMap::<String, Vec<(String, Vec<String>)>>::new();
    for name in table_names(database, "rocpd_*")? {
        let mut cuts = name.match_indices('_').map(|(at, _)| name.split_at(at));
        if let Some((view, _)) = cuts.find(|(_, suffix)| suffixes.contains(*suffix)) {
            let columns = column_names(database, &name)?;
            sets.entry(view.to_owned()).or_default().push((name.clone(), columns));
        }
    }
    for (view, tables) in sets {
        let all: IndexSet<&String> = tables.iter().flat_map(|(_, columns)| columns).collect();
        let select = |(name, columns): &(String, Vec<String>)| {
            let column = |&column: &&String| match columns.contains(column) {
                true => quoted(column),
                false if column.starts_with("graph_") => format!("0 AS {}", quoted(column)),
                false => format!("NULL AS {}", quoted(column)),
            };
            let list = if all.iter().copied().eq(columns) {
                vec!["*".to_owned()]
            } else {
                all.iter().map(column).collect()
            };
            format!("SELECT {} FROM {}", list.join(", "), quoted(name))
        };
        let mut terms: Vec<String> = tables.iter().map(select).collect();
        if terms.len() > UNION_TERMS {
            let nested =
                |terms: &[String]| format!("SELECT * FROM ({})", terms.join(" UNION ALL "));
            terms = terms.chunks(UNION_TERMS).map(nested).collect();
        }
        let union = terms.join(" UNION ALL ");
        database.execute_batch(&format!("CREATE VIEW {} AS {union}", quoted(&view)))?;
    }
    database.execute_batch(include_str!("views.sql"))?;
    database.execute_batch(&format!("CREATE VIEW launches AS {}", launches(false)))?;
    database.execute_batch(&format!("CREATE VIEW markers AS {MARKERS}"))
}

/// gable's own view: marks and ranges under their text, which `regions` has only inside JSON.
pub const MARKERS: &str = "
    SELECT id, guid, pid, tid, coalesce(json_extract(extdata, '$.message'), name) AS name,
        start, \"end\", duration, stack_id
    FROM regions_and_samples WHERE category LIKE 'MARKER_CORE%'";

/// gable's own view: a row for each kernel, with NULL for what is unknown. `with_found_regions` also
/// takes regions from `temp.found_regions`, for table sets that another tool wrote.
pub fn launches(with_found_regions: bool) -> String {
    let quantities =
        QUANTITIES.map(|name| format!("json_extract(e.extdata, '$.{name}') AS {name}"));
    let quantities = quantities.join(", ");
    let origin = ["module", "file", "line", "function", "dims", "types", "backward"];
    let origin = origin.map(|name| format!("json_extract(origin.string, '$.{name}') AS {name}"));
    let origin = origin.join(", ");
    let mut regions = "region.string AS region, path.string AS region_path";
    let mut found = "";
    if with_found_regions {
        regions = "coalesce(region.string, found.region) AS region,
                   coalesce(path.string, found.region_path) AS region_path";
        found = "LEFT JOIN temp.found_regions found
                 ON found.guid = x.guid AND found.pid = p.pid AND found.dispatch_id = x.dispatch_id";
    }
    format!(
        "SELECT x.id, x.guid, json_extract(p.extdata, '$.gable.rank') AS rank,
            nullif(p.pid, 0) AS pid, nullif(t.tid, 0) AS tid, x.dispatch_id,
            coalesce(nullif(label.string, ''), symbol.display_name) AS name,
            iif(x.\"end\" > x.start, x.start, NULL) AS start,
            nullif(x.\"end\" - x.start, 0) * coalesce(json_extract(e.extdata, '$.weight'), 1) AS duration,
            nullif(coalesce(json_extract(e.extdata, '$.calls'), 1), 0) AS calls, {regions}, {quantities},
            operator.string AS operator, {origin}
        FROM rocpd_kernel_dispatch x
        JOIN rocpd_info_process p ON p.id = x.pid AND p.guid = x.guid
        JOIN rocpd_event e ON e.id = x.event_id AND e.guid = x.guid
        JOIN rocpd_info_kernel_symbol symbol ON symbol.id = x.kernel_id AND symbol.guid = x.guid
        LEFT JOIN rocpd_info_thread t ON t.id = x.tid AND t.guid = x.guid
        LEFT JOIN rocpd_string label ON label.id = x.region_name_id AND label.guid = x.guid
        LEFT JOIN rocpd_string region
            ON region.id = json_extract(e.extdata, '$.region') AND region.guid = x.guid
        LEFT JOIN rocpd_string path
            ON path.id = json_extract(e.extdata, '$.path') AND path.guid = x.guid
        LEFT JOIN rocpd_string operator
            ON operator.id = json_extract(e.extdata, '$.operator') AND operator.guid = x.guid
        LEFT JOIN rocpd_string origin
            ON origin.id = json_extract(e.extdata, '$.origin') AND origin.guid = x.guid
        {found}"
    )
}
