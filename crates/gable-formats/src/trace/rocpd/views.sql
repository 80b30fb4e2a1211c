-- The views that users of rocpd query. Ids repeat between processes, so each join matches guid too.

CREATE VIEW processes AS
SELECT n.id AS nid, n.machine_id, n.system_name, n.hostname, n.release AS system_release,
    n.version AS system_version, x.guid, x.ppid, x.pid, x.init, x.start, x."end", x.fini, x.command
FROM rocpd_info_process x
JOIN rocpd_info_node n ON n.id = x.nid AND n.guid = x.guid;

CREATE VIEW threads AS
SELECT n.id AS nid, n.machine_id, n.system_name, n.hostname, n.release AS system_release,
    n.version AS system_version, x.guid, p.ppid, p.pid, x.tid, x.start, x."end", x.name
FROM rocpd_info_thread x
JOIN rocpd_info_node n ON n.id = x.nid AND n.guid = x.guid
JOIN rocpd_info_process p ON p.id = x.pid AND p.guid = x.guid;

CREATE VIEW code_objects AS
SELECT x.id, x.guid, x.nid, p.pid, a.absolute_index AS agent_abs_index, x.uri, x.load_base,
    x.load_size, x.load_delta, x.storage_type AS storage_type_str,
    json_extract(x.extdata, '$.size') AS code_object_size,
    json_extract(x.extdata, '$.storage_type') AS storage_type,
    json_extract(x.extdata, '$.memory_base') AS memory_base,
    json_extract(x.extdata, '$.memory_size') AS memory_size
FROM rocpd_info_code_object x
JOIN rocpd_info_process p ON p.id = x.pid AND p.guid = x.guid
LEFT JOIN rocpd_info_agent a ON a.id = x.agent_id AND a.guid = x.guid;

CREATE VIEW kernel_symbols AS
SELECT x.id, x.guid, x.nid, p.pid, x.code_object_id, x.kernel_name, x.display_name,
    x.kernel_object, x.kernarg_segment_size, x.kernarg_segment_alignment, x.group_segment_size,
    x.private_segment_size, x.sgpr_count, x.arch_vgpr_count, x.accum_vgpr_count,
    json_extract(x.extdata, '$.size') AS kernel_symbol_size,
    json_extract(x.extdata, '$.kernel_id') AS kernel_id,
    json_extract(x.extdata, '$.kernel_code_entry_byte_offset') AS kernel_code_entry_byte_offset,
    json_extract(x.extdata, '$.formatted_kernel_name') AS formatted_kernel_name,
    json_extract(x.extdata, '$.demangled_kernel_name') AS demangled_kernel_name,
    json_extract(x.extdata, '$.truncated_kernel_name') AS truncated_kernel_name,
    json_extract(x.extdata, '$.kernel_address.handle') AS kernel_address
FROM rocpd_info_kernel_symbol x
JOIN rocpd_info_process p ON p.id = x.pid AND p.guid = x.guid;

CREATE VIEW regions AS
SELECT x.id, x.guid, category.string AS category, name.string AS name, x.nid, p.pid, t.tid,
    x.start, x."end", x."end" - x.start AS duration, x.event_id,
    e.stack_id, e.parent_stack_id, e.correlation_id AS corr_id, e.extdata, e.call_stack, e.line_info
FROM rocpd_region x
JOIN rocpd_info_process p ON p.id = x.pid AND p.guid = x.guid
JOIN rocpd_info_thread t ON t.id = x.tid AND t.guid = x.guid
JOIN rocpd_event e ON e.id = x.event_id AND e.guid = x.guid
LEFT JOIN rocpd_string category ON category.id = e.category_id AND category.guid = x.guid
JOIN rocpd_string name ON name.id = x.name_id AND name.guid = x.guid;

CREATE VIEW region_args AS
SELECT x.id, x.guid, x.nid, p.pid, arg.type, arg.name, arg.value
FROM rocpd_region x
JOIN rocpd_info_process p ON p.id = x.pid AND p.guid = x.guid
JOIN rocpd_arg arg ON arg.event_id = x.event_id AND arg.guid = x.guid;

CREATE VIEW samples AS
SELECT x.id, x.guid, category.string AS category, name.string AS name, track.nid, p.pid, t.tid,
    x.timestamp, x.event_id, e.stack_id, e.parent_stack_id, e.correlation_id AS corr_id,
    e.extdata, e.call_stack, e.line_info
FROM rocpd_sample x
JOIN rocpd_track track ON track.id = x.track_id AND track.guid = x.guid
JOIN rocpd_info_process p ON p.id = track.pid AND p.guid = x.guid
JOIN rocpd_info_thread t ON t.id = track.tid AND t.guid = x.guid
JOIN rocpd_event e ON e.id = x.event_id AND e.guid = x.guid
LEFT JOIN rocpd_string category ON category.id = e.category_id AND category.guid = x.guid
LEFT JOIN rocpd_string name ON name.id = track.name_id AND name.guid = x.guid;

CREATE VIEW sample_regions AS
SELECT id, guid, category, name, nid, pid, tid, timestamp AS start, timestamp AS "end",
    0 AS duration, event_id, stack_id, parent_stack_id, corr_id, extdata, call_stack, line_info
FROM samples;

CREATE VIEW regions_and_samples AS SELECT * FROM regions UNION ALL SELECT * FROM sample_regions;

CREATE VIEW kernels AS
SELECT x.id, x.guid, t.tid, category.string AS category, region.string AS region,
    symbol.display_name AS name, x.nid, p.pid,
    a.absolute_index AS agent_abs_index, a.logical_index AS agent_log_index,
    a.type_index AS agent_type_index, a.type AS agent_type,
    symbol.code_object_id, x.kernel_id, x.dispatch_id, x.stream_id, x.queue_id,
    x.graph_exec_id, x.graph_node_id, q.name AS queue, s.name AS stream,
    x.start, x."end", x."end" - x.start AS duration,
    x.grid_size_x AS grid_x, x.grid_size_y AS grid_y, x.grid_size_z AS grid_z,
    x.workgroup_size_x AS workgroup_x, x.workgroup_size_y AS workgroup_y,
    x.workgroup_size_z AS workgroup_z, x.group_segment_size AS lds_size,
    x.private_segment_size AS scratch_size, symbol.arch_vgpr_count AS vgpr_count,
    symbol.accum_vgpr_count, symbol.sgpr_count, symbol.group_segment_size AS static_lds_size,
    symbol.private_segment_size AS static_scratch_size, x.event_id,
    e.stack_id, e.parent_stack_id, e.correlation_id AS corr_id,
    iif(e.extdata GLOB '{"calls":*', json_extract(e.extdata, '$.calls'), 1) AS calls,
    iif(e.extdata GLOB '{"calls":*', coalesce(json_extract(e.extdata, '$.weight'), 1), 1) AS weight
FROM rocpd_kernel_dispatch x
JOIN rocpd_info_process p ON p.id = x.pid AND p.guid = x.guid
JOIN rocpd_info_thread t ON t.id = x.tid AND t.guid = x.guid
JOIN rocpd_event e ON e.id = x.event_id AND e.guid = x.guid
JOIN rocpd_info_kernel_symbol symbol ON symbol.id = x.kernel_id AND symbol.guid = x.guid
LEFT JOIN rocpd_string category ON category.id = e.category_id AND category.guid = x.guid
LEFT JOIN rocpd_info_agent a ON a.id = x.agent_id AND a.guid = x.guid
LEFT JOIN rocpd_info_queue q ON q.id = x.queue_id AND q.guid = x.guid
LEFT JOIN rocpd_info_stream s ON s.id = x.stream_id AND s.guid = x.guid
LEFT JOIN rocpd_string region ON region.id = x.region_name_id AND region.guid = x.guid;

CREATE VIEW graph_launches AS
SELECT x.id, x.guid, x.nid, p.pid, t.tid, x.agent_id,
    a.absolute_index AS agent_abs_index, a.logical_index AS agent_log_index,
    a.type_index AS agent_type_index, a.type AS agent_type,
    x.queue_id, q.name AS queue, 'Graph Execution' AS name,
    x.start, x."end", x."end" - x.start AS duration, x.graph_exec_id, x.kernel_dispatch_count,
    x.event_id, e.stack_id, e.parent_stack_id, e.correlation_id AS corr_id
FROM rocpd_graph_launch x
JOIN rocpd_info_process p ON p.id = x.pid AND p.guid = x.guid
JOIN rocpd_info_thread t ON t.id = x.tid AND t.guid = x.guid
JOIN rocpd_event e ON e.id = x.event_id AND e.guid = x.guid
LEFT JOIN rocpd_info_agent a ON a.id = x.agent_id AND a.guid = x.guid
LEFT JOIN rocpd_info_queue q ON q.id = x.queue_id AND q.guid = x.guid;

CREATE VIEW memory_copies AS
SELECT x.id, x.guid, category.string AS category, x.nid, p.pid, t.tid,
    x.start, x."end", x."end" - x.start AS duration, name.string AS name,
    region.string AS region_name, x.stream_id, x.queue_id, x.graph_exec_id, x.graph_node_id,
    s.name AS stream_name, q.name AS queue_name,
    iif(json_extract(x.extdata, '$.size_unknown'), NULL, x.size) AS size, dst.name AS dst_device,
    dst.absolute_index AS dst_agent_abs_index, dst.logical_index AS dst_agent_log_index,
    dst.type_index AS dst_agent_type_index, dst.type AS dst_agent_type, x.dst_address,
    src.name AS src_device,
    src.absolute_index AS src_agent_abs_index, src.logical_index AS src_agent_log_index,
    src.type_index AS src_agent_type_index, src.type AS src_agent_type, x.src_address,
    e.stack_id, e.parent_stack_id, e.correlation_id AS corr_id
FROM rocpd_memory_copy x
JOIN rocpd_info_process p ON p.id = x.pid AND p.guid = x.guid
JOIN rocpd_info_thread t ON t.id = x.tid AND t.guid = x.guid
JOIN rocpd_event e ON e.id = x.event_id AND e.guid = x.guid
JOIN rocpd_string name ON name.id = x.name_id AND name.guid = x.guid
LEFT JOIN rocpd_string category ON category.id = e.category_id AND category.guid = x.guid
LEFT JOIN rocpd_info_queue q ON q.id = x.queue_id AND q.guid = x.guid
LEFT JOIN rocpd_info_stream s ON s.id = x.stream_id AND s.guid = x.guid
LEFT JOIN rocpd_string region ON region.id = x.region_name_id AND region.guid = x.guid
LEFT JOIN rocpd_info_agent dst ON dst.id = x.dst_agent_id AND dst.guid = x.guid
LEFT JOIN rocpd_info_agent src ON src.id = x.src_agent_id AND src.guid = x.guid;

CREATE VIEW memory_allocations AS
SELECT x.id, x.guid, category.string AS category, x.nid, p.pid, t.tid,
    x.start, x."end", x."end" - x.start AS duration, x.type, x.level, a.name AS agent_name,
    a.absolute_index AS agent_abs_index, a.logical_index AS agent_log_index,
    a.type_index AS agent_type_index, a.type AS agent_type, x.address,
    iif(json_extract(x.extdata, '$.size_unknown'), NULL, x.size) AS size,
    x.queue_id, q.name AS queue_name, x.stream_id, s.name AS stream_name,
    e.stack_id, e.parent_stack_id, e.correlation_id AS corr_id,
    x.extdata, e.extdata AS event_extdata
FROM rocpd_memory_allocate x
JOIN rocpd_info_process p ON p.id = x.pid AND p.guid = x.guid
JOIN rocpd_info_thread t ON t.id = x.tid AND t.guid = x.guid
JOIN rocpd_event e ON e.id = x.event_id AND e.guid = x.guid
LEFT JOIN rocpd_string category ON category.id = e.category_id AND category.guid = x.guid
LEFT JOIN rocpd_info_agent a ON a.id = x.agent_id AND a.guid = x.guid
LEFT JOIN rocpd_info_queue q ON q.id = x.queue_id AND q.guid = x.guid
LEFT JOIN rocpd_info_stream s ON s.id = x.stream_id AND s.guid = x.guid;

CREATE VIEW scratch_memory AS
SELECT id, guid, nid, pid, type AS operation, agent_name, agent_abs_index, agent_log_index,
    agent_type_index, agent_type, queue_id, tid, json_extract(extdata, '$.flags') AS alloc_flags,
    start, "end", duration, size, address, corr_id AS correlation_id, stack_id, parent_stack_id,
    corr_id, category, event_extdata
FROM memory_allocations WHERE level = 'SCRATCH' ORDER BY start;

CREATE VIEW pmc_info AS
SELECT x.id, x.guid, x.nid, p.pid, a.absolute_index AS agent_abs_index, x.is_constant,
    x.is_derived, x.name, x.description, x.block, x.expression
FROM rocpd_info_pmc x
JOIN rocpd_info_process p ON p.id = x.pid AND p.guid = x.guid
LEFT JOIN rocpd_info_agent a ON a.id = x.agent_id AND a.guid = x.guid;

CREATE VIEW pmc_events AS
SELECT x.id, x.guid, x.pmc_id, x.event_id, k.category, k.name, k.nid, k.pid, k.dispatch_id,
    k.start, k."end", k.duration, pmc.name AS counter_name, x.value AS counter_value
FROM rocpd_pmc_event x
JOIN rocpd_info_pmc pmc ON pmc.id = x.pmc_id AND pmc.guid = x.guid
JOIN kernels k ON k.event_id = x.event_id AND k.guid = x.guid;

CREATE VIEW counters_collection AS
SELECT min(x.id) AS id, x.guid, k.dispatch_id, k.kernel_id, x.event_id, k.corr_id AS correlation_id,
    k.stack_id, k.parent_stack_id, k.pid, k.tid, k.agent_abs_index AS agent_id, k.agent_abs_index,
    k.agent_log_index, k.agent_type_index, k.agent_type, k.queue_id, k.grid_x AS grid_size_x,
    k.grid_y AS grid_size_y, k.grid_z AS grid_size_z, k.grid_x * k.grid_y * k.grid_z AS grid_size,
    k.name AS kernel_name, k.region AS kernel_region, k.workgroup_x AS workgroup_size_x,
    k.workgroup_y AS workgroup_size_y, k.workgroup_z AS workgroup_size_z,
    k.workgroup_x * k.workgroup_y * k.workgroup_z AS workgroup_size, k.lds_size AS lds_block_size,
    k.scratch_size, k.vgpr_count, k.accum_vgpr_count, k.sgpr_count, pmc.name AS counter_name,
    pmc.symbol AS counter_symbol, pmc.component, pmc.description, pmc.block, pmc.expression,
    pmc.value_type, pmc.id AS counter_id, sum(x.value) AS value, k.start, k."end", pmc.is_constant,
    pmc.is_derived, k.duration, k.category, k.nid, e.extdata, k.code_object_id
FROM rocpd_pmc_event x
JOIN rocpd_info_pmc pmc ON pmc.id = x.pmc_id AND pmc.guid = x.guid
JOIN rocpd_event e ON e.id = x.event_id AND e.guid = x.guid
JOIN kernels k ON k.event_id = x.event_id AND k.guid = x.guid
GROUP BY x.guid, x.event_id, pmc.name;

CREATE VIEW events_args AS
SELECT x.event_id, category.string AS category, e.stack_id, e.parent_stack_id, e.correlation_id,
    x.position AS arg_position, x.type AS arg_type, x.name AS arg_name, x.value AS arg_value,
    e.call_stack, e.line_info, x.extdata
FROM rocpd_arg x
JOIN rocpd_event e ON e.id = x.event_id AND e.guid = x.guid
LEFT JOIN rocpd_string category ON category.id = e.category_id AND category.guid = x.guid;

CREATE VIEW stream_args AS
SELECT x.id AS argument_id, x.event_id, x.position AS arg_position, x.type AS arg_type,
    x.value AS arg_value, s.id AS stream_id, s.nid, p.pid, s.name AS stream_name, s.extdata
FROM rocpd_arg x
JOIN rocpd_info_stream s ON s.id = json_extract(x.extdata, '$.stream_id') AND s.guid = x.guid
JOIN rocpd_info_process p ON p.id = s.pid AND p.guid = x.guid
WHERE x.name = 'stream';

-- Durations in the next two views are in microseconds. A kernel of no duration has lost its time.
CREATE VIEW top_kernels AS
SELECT name, sum(calls) AS total_calls, nullif(sum(duration), 0) / 1e3 AS total_duration,
    1.0 * sum(duration) / sum(iif(duration > 0, calls, 0)) / 1e3 AS average,
    1e2 * sum(duration) / sum(sum(duration)) OVER () AS percentage
FROM (SELECT name, duration * weight AS duration, calls FROM kernels)
GROUP BY name ORDER BY total_duration DESC;

CREATE VIEW top AS
SELECT name, sum(calls) AS total_calls, sum(duration) / 1e3 AS total_duration,
    1.0 * sum(duration) / sum(calls) / 1e3 AS average,
    1e2 * sum(duration) / sum(sum(duration)) OVER () AS percentage
FROM (
    SELECT name, duration * weight AS duration, calls FROM kernels
    UNION ALL SELECT name, duration, 1 FROM memory_copies
    UNION ALL SELECT name, duration, 1 FROM regions
) GROUP BY name ORDER BY total_duration DESC;

-- A plain sum, as in rocpd: work that overlaps counts twice, and a copy counts at its destination.
CREATE VIEW busy AS
WITH work AS (
    SELECT guid, agent_id, start, "end" FROM rocpd_kernel_dispatch
    UNION ALL SELECT guid, dst_agent_id, start, "end" FROM rocpd_memory_copy
), wall AS (SELECT max("end") - min(start) AS WallTime FROM work)
SELECT x.agent_id, a.type, sum(x."end" - x.start) AS GpuTime, WallTime,
    1.0 * sum(x."end" - x.start) / WallTime AS Busy
FROM work x
JOIN rocpd_info_agent a ON a.id = x.agent_id AND a.guid = x.guid
CROSS JOIN wall
GROUP BY x.guid, x.agent_id;
