//! Lines of kernels, on an H100's profiles of `bench/nvidia/faults.cu`: `one` run of a graph, a
//! `rerun`, and a run of the program compiled `bare` of lines.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{gable, stderr_of, stdout_of};

pub struct Recordings(TempDir);

impl Recordings {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let archive =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/nvidia_recordings/lines-h100.tar.gz");
        let mut tar = Command::new("tar");
        stdout_of(tar.arg("-xzf").arg(archive).arg("--strip-components=1").current_dir(&directory));
        Self(directory)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn gable(&self, words: &str) -> Command {
        let mut command = gable();
        command.args(words.split(' ')).current_dir(&self.0).env("COLUMNS", "250");
        command
    }

    fn json(&self, words: &str) -> Value {
        serde_json::from_str(&stdout_of(self.gable(words).args(["-f", "json"]))).unwrap()
    }

    fn kernel(&self, recording: &str, name: &str) -> Value {
        self.json(&format!("analyze {recording} -k {name}"))["kernels"][0].take()
    }

    pub fn edit(&self, file: &str, change: impl FnOnce(String) -> String) {
        let path = self.path().join(file);
        fs::write(&path, change(fs::read_to_string(&path).unwrap())).unwrap();
    }
}

#[test]
fn each_planted_line_is_first_or_second_and_is_named_in_the_verdict() {
    let recordings = Recordings::new();
    for recording in ["one", "rerun"] {
        for (name, planted) in [
            ("coalescing_fault", "in[8 * item()]"),
            ("banks_fault", "tile[threadIdx.x][row]"),
            ("registers_fault", "__ldcv(&in[at])"),
            ("grid_fault", "const float4 x = in[at]"),
            ("atomics_fault", "atomicAdd(total, in[item()])"),
        ] {
            let kernel = recordings.kernel(recording, name);
            let mut first = kernel["lines"].as_array().unwrap().iter().take(2);
            let line = first.find(|it| it["text"].as_str().unwrap().contains(planted)).expect(name);
            let place = kernel["verdict"]["where"].as_str().unwrap();
            assert!(place.contains(&format!("{} has", line["source"]["line"])), "{name}: {place}");
        }
    }
}

#[test]
fn a_load_is_blamed_for_the_wait_at_its_first_use() {
    let kernel = Recordings::new().kernel("one", "grid_fault");
    let load = &kernel["lines"][0];
    assert_eq!([&load["source"]["line"], &load["felt_at"]["line"]], [67, 68]);
    assert!(load["samples"].as_u64() > load["samples_here"].as_u64().map(|here| 10 * here));
    assert_eq!([&load["stall"], &load["vendor_stall"]], ["global memory", "long_scoreboard"]);
    assert!(kernel["verdict"]["waits_for"].as_str().unwrap().starts_with("global memory"));
}

#[test]
fn four_equal_paths_share_the_waits_for_the_scheduler_and_no_sample_is_lost() {
    let kernel = Recordings::new().kernel("rerun", "divergence_fault");
    let lines = kernel["lines"].as_array().unwrap();
    for line in &lines[..4] {
        assert!(line["text"].as_str().unwrap().contains("x * "), "{line}");
        assert!((18.0..27.0).contains(&line["percent"].as_f64().unwrap()), "{line}");
    }
    for field in ["samples", "samples_here"] {
        assert_eq!(
            kernel["samples"],
            lines.iter().map(|it| it[field].as_u64().unwrap()).sum::<u64>()
        );
    }
}

#[test]
fn a_rerun_counts_the_excess_that_the_source_implies_and_one_run_does_not_know_it() {
    let recordings = Recordings::new();
    // A warp's load touches 32 sectors for 4, and takes 32 rounds of shared memory for 1.
    for (name, field, number, for_each_call) in [
        ("coalescing_fault", "excess_sectors", 75, (1_u64 << 25) / 32 * 28),
        ("banks_fault", "bank_conflicts", 26, 8192 * 8192 / 32 * 31),
    ] {
        let kernel = recordings.kernel("rerun", name);
        let lines = kernel["lines"].as_array().unwrap().iter().filter(|it| it[field] != 0);
        let found =
            lines.map(|it| [&it["source"]["line"], &it[field]].map(|it| it.as_u64().unwrap()));
        assert_eq!(Vec::from_iter(found), [[number, 12 * for_each_call]]);
        assert_eq!(recordings.kernel("one", name)["lines"][0][field], Value::Null);
    }
}

#[test]
fn the_source_is_shown_from_the_recording_and_its_instructions_on_request() {
    let recordings = Recordings::new();
    let source = stdout_of(&mut recordings.gable("analyze rerun -k banks_fault --source"));
    let row = source.lines().find(|row| row.contains("tile[threadIdx.x][row]")).unwrap();
    assert!(
        row.contains("shared memory") && row.contains("780 M") && row.contains(" 26 "),
        "{source}"
    );
    assert!(!source.contains("LDS"));
    let all = stdout_of(&mut recordings.gable("analyze rerun -k banks_fault --instructions"));
    let load = all.lines().find(|row| row.contains("LDS")).unwrap();
    assert!(load.contains("780 M") && load.contains("faults.cu:26 in"), "{all}");
}

#[test]
fn a_kernel_without_a_line_table_gets_instructions_and_the_flag() {
    let recordings = Recordings::new();
    let kernel = recordings.kernel("bare", "coalescing_fault");
    assert_eq!(kernel["lines"], Value::Array(Vec::new()));
    assert!(kernel["instructions"][0]["percent"].as_f64().unwrap() > 90.0);
    let place = kernel["verdict"]["where"].as_str().unwrap();
    assert!(
        place.contains("-lineinfo") && (place.contains("load") || place.contains("LDG")),
        "{place}"
    );
}

#[test]
fn damaged_lines_are_named_and_cost_nothing_else() {
    let recordings = Recordings::new();
    let whole = recordings.kernel("rerun", "banks_fault");
    recordings.edit("rerun/lines.json", |text| text[..text.len() / 2].into());
    assert!(stderr_of(&mut recordings.gable("analyze rerun"), 0).contains("lines.json is damaged"));
    let kernel = recordings.kernel("rerun", "banks_fault");
    assert_eq!((&kernel["samples"], &kernel["quantities"]), (&Value::Null, &whole["quantities"]));
}

#[test]
fn a_comparison_gives_the_line_that_a_fix_has_made_cheaper() {
    let recordings = Recordings::new();
    stdout_of(Command::new("cp").args(["-r", "rerun", "fixed"]).current_dir(recordings.path()));
    // The twin takes the place of the kernel.
    for file in ["fixed/pmc_perf.csv", "fixed/lines.json"] {
        recordings.edit(file, |text| {
            text.replace("banks_fault", "gone").replace("banks_fixed", "banks_fault")
        });
    }
    let comparison = recordings.json("compare rerun fixed");
    for pair in comparison["comparisons"][0]["kernels"].as_array().unwrap() {
        let changes = pair["lines"].as_array().unwrap();
        assert_eq!(changes.is_empty(), pair["name"] != "banks_fault", "{pair}");
        for change in changes.iter().take(1) {
            assert_eq!(change["source"]["line"], 26);
            assert!(change["new_ns"].as_f64().unwrap() * 3.0 < change["base_ns"].as_f64().unwrap());
        }
    }
    assert!(
        stdout_of(&mut recordings.gable("compare rerun fixed")).contains("tile[threadIdx.x][row]")
    );
}
