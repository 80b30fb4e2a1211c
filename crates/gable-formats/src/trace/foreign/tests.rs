//! Whatever is done to a file, it is read or refused.

use std::fs;
use std::path::Path;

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
}

proptest! {
    #![proptest_config(gable_testkit::seeded(192))]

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
