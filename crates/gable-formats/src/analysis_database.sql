-- The tables and views of rocprof-compute's analysis database, schema 1.4.0.
-- `duration_ns` is an addition, for a dispatch whose start is unknown.

CREATE TABLE compute_metadata (
  id INTEGER PRIMARY KEY, compute_version VARCHAR, git_version VARCHAR, schema_version VARCHAR);

CREATE TABLE compute_workload (
  workload_id INTEGER PRIMARY KEY, name VARCHAR, sub_name VARCHAR,
  sys_info_extdata JSON, roofline_bench_extdata JSON, profiling_config_extdata JSON);

CREATE TABLE compute_kernel (
  kernel_uuid INTEGER PRIMARY KEY, workload_id INTEGER NOT NULL REFERENCES compute_workload,
  kernel_name VARCHAR);

CREATE TABLE compute_dispatch (
  dispatch_uuid INTEGER PRIMARY KEY, kernel_uuid INTEGER NOT NULL REFERENCES compute_kernel,
  dispatch_id INTEGER, gpu_id INTEGER, start_timestamp INTEGER, end_timestamp INTEGER,
  duration_ns INTEGER);

CREATE TABLE compute_metric_definition (
  metric_uuid INTEGER PRIMARY KEY, workload_id INTEGER NOT NULL REFERENCES compute_workload,
  name VARCHAR, metric_id VARCHAR, description TEXT, table_name VARCHAR, sub_table_name VARCHAR,
  unit VARCHAR);

CREATE TABLE compute_kernel_metric_value (
  value_uuid INTEGER PRIMARY KEY, metric_uuid INTEGER NOT NULL REFERENCES compute_metric_definition,
  kernel_uuid INTEGER NOT NULL REFERENCES compute_kernel, value_name VARCHAR, value FLOAT);

CREATE TABLE compute_workload_metric_value (
  value_uuid INTEGER PRIMARY KEY, metric_uuid INTEGER NOT NULL REFERENCES compute_metric_definition,
  workload_id INTEGER NOT NULL REFERENCES compute_workload, value_name VARCHAR, value FLOAT);

CREATE TABLE compute_kernel_roofline_data (
  roofline_uuid INTEGER PRIMARY KEY, kernel_uuid INTEGER NOT NULL REFERENCES compute_kernel,
  total_flops FLOAT, l0_cache_data FLOAT, l1_cache_data FLOAT, l2_cache_data FLOAT,
  hbm_cache_data FLOAT, lds_cache_data FLOAT);

CREATE TABLE compute_workload_roofline_data (
  roofline_uuid INTEGER PRIMARY KEY, workload_id INTEGER NOT NULL REFERENCES compute_workload,
  total_flops FLOAT, l0_cache_data FLOAT, l1_cache_data FLOAT, l2_cache_data FLOAT,
  hbm_cache_data FLOAT, lds_cache_data FLOAT);

CREATE TABLE compute_pcsampling (
  pc_sampling_uuid INTEGER PRIMARY KEY, kernel_uuid INTEGER NOT NULL REFERENCES compute_kernel,
  source VARCHAR, instruction VARCHAR, count INTEGER, "offset" INTEGER, count_issue INTEGER,
  count_stall INTEGER, stall_reason JSON);

-- A dispatch whose time was lost is counted, but has no place among the durations.
CREATE VIEW compute_kernel_view AS
WITH durations AS (
  SELECT kernel_uuid, duration_ns AS ns FROM compute_dispatch
), placed AS (
  SELECT *, row_number() OVER (PARTITION BY kernel_uuid ORDER BY ns NULLS LAST) AS place,
         count(ns) OVER (PARTITION BY kernel_uuid) AS timed
  FROM durations
)
SELECT kernel_uuid, workload_id, w.name AS workload_name, kernel_name, count(*) AS dispatch_count,
       sum(ns) AS duration_ns_sum, min(ns) AS duration_ns_min, max(ns) AS duration_ns_max,
       avg(CASE WHEN 2 * place BETWEEN timed AND timed + 2 THEN ns END) AS duration_ns_median,
       avg(ns) AS duration_ns_mean
FROM placed JOIN compute_kernel USING (kernel_uuid) JOIN compute_workload w USING (workload_id)
GROUP BY kernel_uuid;

CREATE VIEW compute_kernel_metric_view AS
SELECT workload_id, w.name AS workload_name, kernel_uuid, kernel_name, metric_uuid,
       m.name AS metric_name, metric_id, description, table_name, sub_table_name, unit,
       value_uuid, value_name, value
FROM compute_kernel_metric_value
JOIN compute_kernel USING (kernel_uuid)
JOIN compute_workload w USING (workload_id)
JOIN compute_metric_definition m USING (metric_uuid, workload_id);

CREATE VIEW compute_workload_metric_view AS
SELECT workload_id, w.name AS workload_name, metric_uuid, m.name AS metric_name, metric_id,
       description, table_name, sub_table_name, unit, value_uuid, value_name, value
FROM compute_workload_metric_value
JOIN compute_workload w USING (workload_id)
JOIN compute_metric_definition m USING (metric_uuid, workload_id);
