//! What the first version of each format holds still opens. Each archive's README says how it was
//! made; `said/` has what gable printed of it then.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

use crate::recordings::assert_verbs_agree;
use crate::{gable, stdout_of};

static VERSION_1: LazyLock<PathBuf> = LazyLock::new(|| unpack("version-1"));
static RELEASE: LazyLock<PathBuf> = LazyLock::new(|| unpack("version-1-release"));

/// Sentences, and what the catalogues' panels and rules make of the numbers. These may improve.
const NOT_STORED: [&str; 6] = ["message", "warnings", "unknown", "tables", "verdict", "roofline"];

fn unpack(name: &str) -> PathBuf {
    let archive = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/stored/{name}.tar.gz"));
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR"));
    stdout_of(Command::new("tar").arg("-xzf").arg(archive).current_dir(directory));
    directory.join(name)
}

fn json_of(line: &str) -> Value {
    let text = stdout_of(gable().args(line.split(' ')).current_dir(&*VERSION_1));
    serde_json::from_str(&text).unwrap()
}

/// The rows of these lists that are inside MPI or gable's runtime may have been joined into one.
const FOLDED: [&str; 2] = [".hot_functions", ".spread"];
const OF_THE_PROGRAM: [&str; 3] = ["halve", "step", "main ["];

/// Fields may have been added, and none changed or removed.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (key, then) in then {
                let now = now.get(key).unwrap_or_else(|| panic!("{place} lacks {key}"));
                assert_keeps(now, then, &format!("{place}.{key}"));
            }
        }
        (Value::Array(now), Value::Array(then)) if FOLDED.iter().any(|it| place.ends_with(it)) => {
            let of_the_program = |rows: &[Value]| {
                let name = |row: &Value| row["name"].as_str().unwrap().to_owned();
                let is_kept =
                    |row: &&Value| OF_THE_PROGRAM.iter().any(|it| name(row).starts_with(it));
                Value::from_iter(rows.iter().filter(is_kept).cloned())
            };
            assert_keeps(&of_the_program(now), &of_the_program(then), &format!("{place}[]"));
        }
        (Value::Array(now), Value::Array(then)) => {
            assert_eq!(now.len(), then.len(), "{place}");
            now.iter().zip(then).for_each(|(now, then)| assert_keeps(now, then, place));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

fn open(verb: &str, name: &str) -> Value {
    let now = json_of(&format!("{verb} --format json {name}"));
    let then = std::fs::read(VERSION_1.join(format!("said/{name}.json"))).unwrap();
    assert_keeps(&now, &serde_json::from_slice(&then).unwrap(), name);
    now
}

#[track_caller]
fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let is_it = |entry: &&Value| entry["name"].as_str().unwrap().starts_with(name);
    list.as_array().unwrap().iter().find(is_it).expect(name)
}

fn drop_what_is_not_stored(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, _| !NOT_STORED.contains(&key.as_str()));
            fields.values_mut().for_each(drop_what_is_not_stored);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_what_is_not_stored),
        _ => {}
    }
}

/// Checks what a verb says now against the file `said/{said}.json` of an archive.
#[track_caller]
fn assert_says_the_same(archive: &Path, words: &[&str], said: &str) -> Value {
    let text = stdout_of(gable().args(words).args(["--format", "json"]).current_dir(archive));
    let now: Value = serde_json::from_str(&text).unwrap();
    let then = std::fs::read(archive.join(format!("said/{said}.json"))).unwrap();
    let mut then: Value = serde_json::from_slice(&then).unwrap();
    let warnings = |said: &Value| said["warnings"].as_array().map(Vec::len);
    assert_eq!(warnings(&now), warnings(&then), "{said}: {}", now["warnings"]);
    drop_what_is_not_stored(&mut then);
    assert_keeps(&now, &then, said);
    now
}

#[test]
fn the_first_releases_profiles_open_whole() {
    const FLOPS: u64 = 30 * 2 * 400_000;
    for (name, kernel, calls, flops) in [
        ("profile", "step", 3, FLOPS),
        ("profile-functions", "halve", 30, FLOPS),
        ("profile-ranks", "step", 6, 3 * FLOPS),
    ] {
        let analysis = assert_says_the_same(&RELEASE, &["analyze", name], name);
        let kernel = named(&analysis["kernels"], kernel);
        assert_eq!([&kernel["calls"], &kernel["flops"]], [calls, flops], "{name}");
        assert_verbs_agree(&RELEASE.join(name));
    }
}

#[test]
fn the_first_releases_traces_open_whole() {
    let rows = std::fs::read_to_string(RELEASE.join("source/rows.sql")).unwrap();
    let check = |name: &str, list: &str, entry: &str, calls: Option<u64>| {
        let report = assert_says_the_same(&RELEASE, &["report", name], name);
        assert_eq!(named(&report[list], entry)["calls"].as_u64(), calls, "{name}");
        assert_says_the_same(&RELEASE, &["query", name, &rows], &format!("{name}.rows"));
    };
    for form in ["", "-raw"] {
        check(&format!("trace{form}"), "regions", "step", Some(3));
        check(&format!("sample{form}"), "hot_functions", "halve", None);
        check(&format!("instrument{form}"), "regions", "halve", Some(30));
        check(&format!("trace-ranks{form}"), "api_calls", "MPI_Barrier", Some(6));
    }
    check("killed", "regions", "hang", Some(1));
}

#[test]
fn the_first_releases_recordings_of_an_h100_open_whole() {
    let archive = unpack("version-1-h100");
    for (verb, name) in [
        ("analyze", "profile"),
        ("analyze", "multiplexed"),
        ("analyze", "interrupted"),
        ("report", "trace"),
    ] {
        let said = assert_says_the_same(&archive, &[verb, name], name);
        assert!(named(&said["kernels"], "stream_triad")["calls"].as_u64() > Some(0), "{name}");
        assert_verbs_agree(&archive.join(name));
    }
}

#[test]
fn workloads_open() {
    for (name, kernel, calls, flops) in [
        ("h100", "stream_triad", 10, 10 * 2 * (1u64 << 27)),
        ("cpu", "halve", 30, 30 * 2 * 200_000),
        ("cpu-ranks", "halve", 60, 60 * 2 * 200_000),
        ("cpu-dead-rank", "halve", 60, 60 * 2 * 200_000),
    ] {
        let analysis = open("analyze", name);
        let kernel = named(&analysis["kernels"], kernel);
        assert_eq!([&kernel["calls"], &kernel["flops"]], [calls, flops], "{name}");
    }
}

#[test]
fn traces_open() {
    for (name, ranks) in [("raw", 2), ("rocpd", 2), ("json", 2), ("csv", 2), ("totals", 1)] {
        let report = open("report", name);
        assert_eq!(named(&report["regions"], "halve")["calls"], 30 * ranks, "{name}");
        assert_eq!(named(&report["api_calls"], "MPI_Barrier")["calls"], 3 * ranks, "{name}");
    }
    let launches = ["gpu-raw", "gpu-rocpd", "gpu-json", "gpu-csv"]
        .map(|name| open("report", name)["graph_launches"].as_u64().unwrap());
    assert!(launches[0] > 0 && launches.iter().all(|&count| count == launches[0]), "{launches:?}");
}

#[test]
fn a_users_panel_and_rule_still_apply() {
    let line = "analyze --config-dir panels -b mine -k 0 --format csv cpu";
    let cells = stdout_of(gable().args(line.split(' ')).current_dir(&*VERSION_1));
    assert!(cells.contains("40.1.0,Halvings,Avg,200000,"), "{cells}");
    let analysis = json_of("analyze --config-dir panels --format json cpu");
    assert!(named(&analysis["kernels"], "halve").to_string().contains("Halves a lot"));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_instrumented_file_still_records() {
    let scratch = tempfile::tempdir().unwrap();
    let program = scratch.path().join("caller");
    let trace = scratch.path().join("trace");
    let mut compiler = Command::new("cc");
    compiler.args(["source/caller.c", "lib/libhalve.so", "-o"]).arg(&program);
    stdout_of(compiler.current_dir(&*VERSION_1));
    let mut record = gable();
    stdout_of(
        record.args(["trace", "-d"]).arg(&trace).arg("--").arg(program).current_dir(&*VERSION_1),
    );
    let report = stdout_of(gable().args(["report", "--format", "json"]).arg(trace));
    let regions = &serde_json::from_str::<Value>(&report).unwrap()["regions"];
    assert_eq!(
        ["halve", "one_byte"].map(|name| named(regions, name)["calls"].as_u64()),
        [Some(7); 2]
    );
}
