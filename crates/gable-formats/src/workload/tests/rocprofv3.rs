//! Files that rocprofv3 wrote by itself.

use super::*;

const AGENTS: &str = "\
Node_Id,Logical_Node_Id,Agent_Type,Cu_Count,Num_Xcc,Device_Id,Name
0,0,CPU,128,1,0,EPYC
1,1,GPU,104,1,29711,gfx90a
2,2,GPU,304,8,29857,gfx942
";

fn without_sysinfo(files: &[(&str, &str)]) -> TempDir {
    let directory = directory(files);
    std::fs::remove_file(directory.path().join("sysinfo.csv")).unwrap();
    directory
}

#[test]
fn the_processes_of_a_run_follow_each_other_and_their_passes_are_joined() {
    let file = |start: u64, counter: &str| {
        format!(
            "Dispatch_Id,Agent_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,\
             End_Timestamp\n1,Agent 2,k,{counter},{start},{}\n",
            start + 5
        )
    };
    let files = without_sysinfo(&[
        ("pass_1/host/999_counter_collection.csv", &file(10, "A,1")),
        ("pass_1/host/1000_counter_collection.csv", &file(20, "A,2")),
        ("pass_1/host/999_agent_info.csv", AGENTS),
        ("pass_2/host/1001_counter_collection.csv", &file(30, "B,10")),
        ("pass_2/host/1002_counter_collection.csv", &file(40, "B,20")),
    ]);
    let scanned = scan_path(files.path(), &OpenOptions::default());
    assert_eq!([scanned.show("A"), scanned.show("B")], ["1 2", "10 20"]);
    assert_eq!(scanned.workload.device.model, "MI300X");
}

#[test]
fn early_releases_give_times_in_the_kernel_trace() {
    let files = without_sysinfo(&[
        ("1_counter_collection.csv", "Dispatch_Id,Kernel_Name,Counter_Name,Counter_Value\n2,k,A,1"),
        ("1_kernel_trace.csv", &format!("{LAUNCH}\n1,other,1,0,5\n2,k,1,10,17\n")),
        ("1_agent_info.csv", AGENTS),
    ]);
    let file = files.path().join("1_counter_collection.csv");
    assert_eq!(scan_path(&file, &OpenOptions::default()).show("duration_ns"), "7");
}

#[test]
fn a_database_gives_counters_and_its_device() {
    let files = without_sysinfo(&[]);
    let path = files.path().join("1_results.db");
    let tables = r#"
        CREATE TABLE rocpd_info_agent (id, type, name, extdata);
        INSERT INTO rocpd_info_agent VALUES (0, 'CPU', 'EPYC', '{}'),
            (2, 'GPU', 'gfx942', '{"cu_count": 228, "device_id": 29856, "num_xcc": 6}');
        CREATE TABLE counts (guid, dispatch_id, counter_name, value);
        CREATE VIEW counters_collection AS SELECT *, 2 AS agent_id, 'k' AS kernel_name,
            100 * dispatch_id AS start, 107 * dispatch_id AS "end", 256 AS grid_size,
            64 AS workgroup_size, 0 AS lds_block_size, 0 AS scratch_size, 8 AS vgpr_count,
            NULL AS accum_vgpr_count, 16 AS sgpr_count FROM counts;"#;
    let database = rusqlite::Connection::open(&path).unwrap();
    database.execute_batch(tables).unwrap();
    assert!(refusal(&path, &OpenOptions::default()).contains("holds no counters"));

    let rows = "('p', 1, 'A', 1.0), ('p', 2, 'A', 2.0), ('p', 1, 'B', 3.0), ('p', 2, 'B', 4.0), \
                ('q', 1, 'A', 5.0), ('q', 1, 'B', 6.0)";
    database.execute(&format!("INSERT INTO counts VALUES {rows}"), []).unwrap();
    let scanned = scan_path(files.path(), &OpenOptions::default());
    let shown = ["A", "B", "duration_ns", "vector_registers"].map(|name| scanned.show(name));
    assert_eq!(shown, ["1 2 5", "3 4 6", "7 14 7", "8 8 8"]);
    assert_eq!(scanned.workload.device.model, "MI300A");
    assert_eq!(scanned.workload.device.specs["total_l2_chan"], 96.0);
}
