//! Whatever is done to a file, it is read or refused.

use std::fs;
use std::path::Path;

use gable_model::timeline::{Activity, Api, Call, Event};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::trace::Trace;

const KINETO: &str = r#"{"schemaVersion": 1, "deviceProperties": [{"id": 0, "name": "GPU", "numSms": 4}],
"distributedInfo": {"rank": 1, "world_size": 2}, "traceEvents": [
{"ph": "X", "cat": "python_function", "name": "a.py(3): f", "pid": 1, "tid": 1, "ts": 1, "dur": 90},
{"ph": "X", "cat": "cpu_op", "name": "aten::mm", "pid": 1, "tid": 1, "ts": 2.5, "dur": 9.125,
 "args": {"Input Dims": [[2, 3], [3, 4]], "Input type": ["float", "float"], "Sequence number": 4}},
{"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 1, "tid": 1, "ts": 3, "dur": 1,
 "args": {"correlation": 5}},
{"ph": "X", "cat": "kernel", "name": "k\u00e9\"}", "pid": 0, "tid": 7, "ts": 20, "dur": 1e1,
 "args": {"correlation": 5, "device": 0, "grid": [1, 2, 3], "block": [32, 1, 1]}}]}"#;
const CHROME: &str = r#"[{"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "p"}},
{"ph": "B", "name": "outer", "pid": 1, "tid": "main", "ts": 1},
{"ph": "X", "name": "inner", "pid": 1, "tid": "main", "ts": 2, "dur": 3},
{"ph": "C", "name": "queue", "pid": 1, "ts": 4, "args": {"length": 2}},
{"ph": "E", "pid": 1, "tid": "main", "ts": 9}]"#;
const NSIGHT_COMPUTE: &str = r#""ID","Process ID","Host Name","Kernel Name","CC","gpu__time_duration.sum"
"","","","","","us"
"0","7","host","k(int, int)","9.0","1,234.50"
"#;
const REAL: [&str; 5] = [
    "perfetto/rocprofv3.pftrace",
    "perfetto/omnitrace.proto",
    "xplane/jax-conv-mi300x.xplane.pb",
    "rpd/matmul.rpd",
    "ncu-csv/matmul-full-details.csv",
];

/// A kernel, its launch, a range, two messages, a wait for both, and two samples.
const NSIGHT_SYSTEMS: [(&str, &str, &str); 10] = [
    (
        "StringIds",
        "id, value",
        "1, 'k'), (2, 'cudaLaunchKernel_v7000'), (3, 'MPI_Send'), (4, 'MPI_Waitall'",
    ),
    (
        "CUPTI_ACTIVITY_KIND_KERNEL",
        "start, end, globalPid, correlationId, deviceId, demangledName, gridX, blockX, staticSharedMemory, dynamicSharedMemory",
        "50, 60, 16777216, 4, 0, 1, 8, 32, 0, 0",
    ),
    (
        "CUPTI_ACTIVITY_KIND_RUNTIME",
        "start, end, globalTid, correlationId, nameId",
        "20, 30, 16777217, 4, 2",
    ),
    (
        "NVTX_EVENTS",
        "start, end, globalTid, eventType, domainId, text",
        "10, 40, 16777217, 59, 0, 'aten::mm, seq = 1, sizes = [[2, 3]]'",
    ),
    (
        "MPI_P2P_EVENTS",
        "start, end, globalTid, textId, size, commHandle, remoteRank",
        "70, 80, 16777217, 3, 64, 91, 2), (81, 85, 16777217, 3, 8, 92, 0",
    ),
    (
        "MPI_COMMUNICATORS",
        "rank, localRank, size, commHandle, parentHandle",
        "1, 1, 3, 91, 0), (1, 1, 2, 92, 91",
    ),
    (
        "MPI_START_WAIT_EVENTS",
        "start, end, globalTid, textId, requestHandle",
        "86, 90, 16777217, 4, 1), (86, 90, 16777217, 4, 2",
    ),
    (
        "COMPOSITE_EVENTS",
        "id, start, globalTid, cpuCycles",
        "1, 15, 16777217, 1), (2, 25, 16777217, 1",
    ),
    ("SAMPLING_CALLCHAINS", "id, symbol, stackDepth", "1, 1, 0), (2, 1, 0"),
    ("TARGET_INFO_GPU", "id, name, computeMajor, computeMinor, smCount", "0, 'GPU', 9, 0, 132"),
];

/// That export, after each of these cells' columns has been given another value.
fn nsight_systems(changes: &[(Index, Index, &str)]) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let database = rusqlite::Connection::open(file.path()).unwrap();
    let tables = NSIGHT_SYSTEMS.iter().map(|(table, columns, rows)| {
        format!("CREATE TABLE {table} ({columns}); INSERT INTO {table} VALUES ({rows});")
    });
    let changes = changes.iter().map(|(table, column, value)| {
        let (table, columns, _) = table.get(&NSIGHT_SYSTEMS);
        let column = *column.get(&Vec::from_iter(columns.split(',')));
        format!("UPDATE {table} SET {column} = {value};")
    });
    let statements = String::from_iter(tables.chain(changes));
    database
        .execute_batch(&format!("PRAGMA synchronous = OFF; BEGIN; {statements} COMMIT"))
        .unwrap();
    fs::read(file.path()).unwrap()
}

/// How many events a file with these bytes gives; `None` if it is refused.
fn events(name: &str, bytes: &[u8]) -> Option<u64> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(Path::new(name).file_name().unwrap());
    fs::write(&path, bytes).unwrap();
    let trace = Trace::open(&[path]).ok()?;
    trace.sources.iter().map(|source| Some(source.ordered().ok()?.census.events)).sum()
}

fn damaged(whole: &[u8], changes: &[(Index, u8)], cut: Option<Index>) -> Vec<u8> {
    let mut bytes = whole.to_vec();
    changes.iter().for_each(|(at, byte)| bytes[at.index(whole.len())] = *byte);
    bytes.truncate(cut.map_or(whole.len(), |at| at.index(whole.len())));
    bytes
}

#[test]
fn the_examples_are_whole() {
    let found = [KINETO, CHROME, NSIGHT_COMPUTE].map(|text| events("a", text.as_bytes()));
    assert_eq!(found, [Some(4), Some(3), Some(1)]);
    assert_eq!(events("a", &nsight_systems(&[])), Some(8));
}

#[test]
fn a_wait_is_one_call_and_only_the_world_has_peers() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(file.path(), nsight_systems(&[])).unwrap();
    let trace = Trace::open(&[file.path().to_owned()]).unwrap().sources[0].ordered().unwrap();
    let mut calls = Vec::new();
    let add = |event: &Event| {
        if let Activity::Call(Call { api: Api::Mpi, bytes, peer, .. }) = event.activity {
            calls.push((bytes, peer));
        }
    };
    trace.for_each(add).unwrap();
    assert_eq!(calls, [(Some(64), Some(2)), (Some(8), None), (None, None)]);
}

proptest! {
    #![proptest_config(gable_testkit::seeded(192))]

    #[test]
    fn a_damaged_export_gains_no_events(
        values in prop::collection::vec(
            (any::<Index>(), any::<Index>(), prop::sample::select(&["NULL", "-1", "0", "9223372036854775807", "-9223372036854775807", "1e300", "'text'", "x'ff'"][..])),
            0..4,
        ),
        changes in prop::collection::vec(any::<(Index, u8)>(), 0..8),
        cut in any::<Option<Index>>(),
    ) {
        prop_assert!(events("a", &damaged(&nsight_systems(&values), &changes, cut)) <= Some(9));
    }

    #[test]
    fn damaged_text_gains_no_events(
        text in prop::sample::select(&[KINETO, CHROME, NSIGHT_COMPUTE][..]),
        changes in prop::collection::vec((any::<Index>(), prop::sample::select(&b"09-e.,:\"\\{}[] \n\xff"[..])), 0..3),
        cut in any::<Option<Index>>(),
    ) {
        prop_assert!(events("a", &damaged(text.as_bytes(), &changes, cut)) <= events("a", text.as_bytes()));
    }
}

proptest! {
    #![proptest_config(gable_testkit::seeded(40))]

    #[test]
    fn a_damaged_real_file_is_read_or_refused(
        name in prop::sample::select(&REAL[..]),
        changes in prop::collection::vec(any::<(Index, u8)>(), 0..24),
        cut in any::<Option<Index>>(),
    ) {
        if let Some(path) = gable_testkit::shared(&format!("corpus/foreign/{name}")) {
            let whole = fs::read(path).unwrap();
            let found = events(name, &damaged(&whole, &changes, cut));
            prop_assert!(found < Some(whole.len() as u64));
        }
    }
}
