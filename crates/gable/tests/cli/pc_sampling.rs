//! Panel 21, on a workload that has only samples.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::analyze::SYSINFO;
use crate::compare::workload;
use crate::exports::{analyze, column};
use crate::{stderr_of, stdout_of};

/// Dispatches 1 and 3 are of `scale`, and 2, the longest, of `add`. The file has no dispatch 9.
fn results(method: &str) -> Value {
    let dispatch = |id: u64, kernel: u64, ns: u64| {
        let info = json!({"dispatch_id": id, "kernel_id": kernel, "agent_id": {"handle": 7}});
        json!({"start_timestamp": 1000 * id, "end_timestamp": 1000 * id + ns, "dispatch_info": info})
    };
    let sample = |(dispatch, offset, index, reason): (u64, u64, i64, &str)| {
        let pc = json!({"code_object_id": 2, "code_object_offset": offset});
        let mut record = json!({"pc": pc, "dispatch_id": dispatch});
        if method == "stochastic" {
            let prefix = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_";
            record["wave_issued"] = u8::from(reason == "NONE").into();
            record["snapshot"] = json!({"stall_reason": format!("{prefix}{reason}")});
        }
        json!({"record": record, "inst_index": index})
    };
    let samples = [
        (1, 256, 0, "WAITCNT"),
        (3, 256, 0, "WAITCNT"),
        (3, 256, 0, "NONE"),
        (2, 32, 1, "ALU_DEPENDENCY"),
        (2, 32, 1, "ALU_DEPENDENCY"),
        (9, 16, -1, "OTHER_WAIT"),
    ];
    json!({"rocprofiler-sdk-tool": [{
        "agents": [{"id": {"handle": 7}, "type": 2, "node_id": 4}],
        "kernel_symbols": [
            {"kernel_id": 1, "formatted_kernel_name": "scale"},
            {"kernel_id": 2, "formatted_kernel_name": "add"},
        ],
        "buffer_records": {
            "kernel_dispatch": [dispatch(1, 1, 10), dispatch(2, 2, 500), dispatch(3, 1, 10)],
            format!("pc_sample_{method}"): samples.map(sample),
        },
        "strings": {
            "pc_sample_instructions": ["s_waitcnt", "v_add_f32"],
            "pc_sample_comments": ["/src/scale.hip:12", ""],
        },
    }]})
}

fn sampled(text: &str) -> TempDir {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("sysinfo.csv"), SYSINFO).unwrap();
    fs::write(directory.path().join("ps_file_results.json"), text).unwrap();
    directory
}

fn rows(directory: &TempDir, flags: &str) -> Vec<String> {
    let text = stdout_of(analyze(directory, directory, flags).env_remove("COLUMNS"));
    let rows = text.lines().filter(|line| line.contains(" 0x"));
    rows.map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn the_file_may_be_named_after_its_process() {
    let directory = sampled(&results("stochastic").to_string());
    let expected = rows(&directory, "");
    let [plain, named] =
        ["", "4711_"].map(|id| directory.path().join(format!("{id}ps_file_results.json")));
    fs::rename(plain, named).unwrap();
    assert_eq!(rows(&directory, ""), expected);
}

#[test]
fn samples_are_counted_by_instruction() {
    let directory = sampled(&results("stochastic").to_string());
    let expected = [
        "scale.hip:12 s_waitcnt 2 0x100 3 50% 1 2 WAITCNT 2, NONE 1 scale",
        "n/a v_add_f32 2 0x20 2 33% 0 2 ALU_DEPENDENCY 2 add",
        "n/a n/a 2 0x10 1 17% 0 1 OTHER_WAIT 1 n/a",
    ];
    assert_eq!(rows(&directory, ""), expected);
    let by_offset =
        rows(&directory, "-b pc_sampling --pc-sampling-sorting-type offset --pc-sampling-rows 2");
    assert_eq!(by_offset, ["n/a 2 0x10 1 17% 0 1 OTHER_WAIT 1 n/a", &expected[1][4..]]);
}

#[test]
fn filters_apply_and_host_traps_have_no_stalls() {
    let directory = sampled(&results("host_trap").to_string());
    assert_eq!(rows(&directory, "-b 21 -k 0"), ["v_add_f32 2 0x20 2 100%"]);
    assert_eq!(rows(&directory, "-b 21 -d 3"), ["scale.hip:12 s_waitcnt 2 0x100 2 100%"]);
}

#[test]
fn samples_are_exported() {
    let directory = sampled(&results("stochastic").to_string());
    stdout_of(&mut analyze(&directory, &directory, "--output-format db --output-name run"));
    assert_eq!(column::<i64>(&directory, "SELECT sum(count) FROM compute_pcsampling"), [6]);
    let waits = "SELECT stall_reason ->> 'WAITCNT' FROM compute_pcsampling \
                 JOIN compute_kernel USING (kernel_uuid) WHERE kernel_name = 'scale'";
    assert_eq!(column::<i64>(&directory, waits), [2]);
    let cells = stdout_of(&mut analyze(&directory, &directory, "-b 21 --format csv"));
    assert!(cells.contains("21.1.0,s_waitcnt,count_stalled,2,"), "{cells}");
}

#[test]
fn a_workload_without_samples_says_so() {
    let directory = workload(&[("k", &[1000])]);
    assert!(
        stderr_of(&mut analyze(&directory, &directory, "-b 21"), 0).contains("has no PC samples")
    );
    assert!(!stderr_of(&mut analyze(&directory, &directory, "--all"), 0).contains("PC samples"));
}

#[test]
fn a_cut_file_is_named() {
    let text = results("stochastic").to_string();
    for length in (0..text.len()).step_by(text.len() / 8) {
        let directory = sampled(&text[..length]);
        let stderr = stderr_of(&mut analyze(&directory, &directory, "-b 21"), 1);
        assert!(stderr.contains("ps_file_results.json"), "{stderr}");
    }
}
