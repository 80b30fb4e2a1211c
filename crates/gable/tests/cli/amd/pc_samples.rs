//! PC samples through the stand-in, and in each of the forms that rocprofv3 writes.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{MI100, MI210, MI355, Machine};
use crate::{stderr_of, stdout_of};

const SOURCE: &str =
    "__global__ void scale(float *x) {\n    float y = x[at];\n    x[at] = 2 * y;\n}\n";
const PROGRAM: &str = "k 39 scale; k 5 other";

fn machine(chip: super::Chip) -> Machine {
    let machine = Machine::with(&[chip]);
    fs::write(machine.path("kernel.hip"), SOURCE).unwrap();
    machine
}

fn profile(machine: &Machine, tool: &str, flags: &str) -> Command {
    let mut command = machine.profile(tool, flags, PROGRAM);
    command.env("PWD", machine.path(""));
    command
}

/// Of the first kernel's lines: the number, the samples that it is blamed for, and those on it.
fn lines(machine: &Machine, recording: &str) -> Vec<[u64; 3]> {
    let text = stdout_of(&mut machine.tool("gable", &format!("analyze {recording} -f json")));
    let lines = &serde_json::from_str::<Value>(&text).unwrap()["kernels"][0]["lines"];
    let numbers = |line: &Value| {
        [&line["source"]["line"], &line["samples"], &line["samples_here"]]
            .map(|it| it.as_u64().unwrap())
    };
    lines.as_array().unwrap().iter().map(numbers).collect()
}

#[test]
fn the_load_is_blamed_with_either_method_and_the_source_travels() {
    for (chip, term) in [(MI210, "s_waitcnt vmcnt"), (MI355, "WAITCNT vmcnt")] {
        let machine = machine(chip);
        stdout_of(&mut profile(&machine, "gable", "--no-roof -b 2.1.14 --pc-sampling"));
        fs::remove_file(machine.path("kernel.hip")).unwrap();
        assert_eq!(lines(&machine, "out"), [[2, 40, 1], [3, 0, 39]]);
        let view =
            stdout_of(machine.tool("gable", "analyze out --instructions").env("COLUMNS", "200"));
        for text in ["float y = x[at];", "global_load_dword v1", &format!("global memory ({term})")]
        {
            assert!(view.contains(text), "{text}\n{view}");
        }
    }
}

#[test]
fn the_old_names_ask_for_samples_by_flag_or_by_panel() {
    for flags in
        ["-b 21", "--pc-sampling --pc-sampling-method host_trap --pc-sampling-interval 100"]
    {
        let machine = machine(MI355);
        stdout_of(&mut profile(&machine, "rocprof-compute", &format!("--no-roof {flags}")));
        let panel = stdout_of(&mut machine.tool("rocprof-compute", "analyze -p out -b 21 -k 0"));
        let row = panel.lines().find(|line| line.contains("s_waitcnt")).unwrap();
        assert!(row.contains("kernel.hip:3") && row.contains(" 39 "), "{panel}");
    }
}

#[test]
fn no_source_keeps_the_numbers_of_lines_and_none_of_their_text() {
    let machine = machine(MI210);
    stdout_of(&mut profile(&machine, "gable", "--no-roof -b 21 --no-source"));
    assert_eq!(lines(&machine, "out")[0], [2, 40, 1]);
    assert!(!fs::read_to_string(machine.path("out/lines.json")).unwrap().contains("x[at]"));
    let view = stdout_of(&mut machine.tool("gable", "analyze out --source"));
    assert!(view.contains("left out") && !view.contains("x[at]"), "{view}");
}

#[test]
fn what_a_gpu_or_a_release_cannot_sample_is_refused_before_the_program_runs() {
    for (chip, release, flags, cause) in [
        (MI100, "7.0", "", "begin with the MI200"),
        (MI210, "6.3", "", "ROCm 6.4"),
        (MI210, "7.0", "--pc-sampling-method stochastic", "MI300"),
        (MI355, "6.4", "--pc-sampling-method stochastic", "ROCm 7.0"),
        (MI355, "7.0", "--pc-sampling-interval 1000", "power of two"),
    ] {
        let machine = machine(chip);
        let mut command = profile(&machine, "gable", &format!("--no-roof --pc-sampling {flags}"));
        let said = stderr_of(command.env("STAND_IN_RELEASE", release), 1);
        assert!(said.contains(cause), "{said}");
        assert!(machine.lines("runs").is_empty());
    }
}

const KERNEL_TRACE: &str = "Kind,Agent_Id,Queue_Id,Dispatch_Id,Kernel_Name,Correlation_Id,\
    Start_Timestamp,End_Timestamp\nKERNEL_DISPATCH,1,1,7,scale,1,100,900\n";

#[test]
fn tables_of_both_methods_give_lines_and_a_newer_source_is_not_annotated() {
    let stochastic = (
        ",Wave_Issued_Instruction,Stall_Reason",
        ",0,ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT",
    );
    for (method, (titles, cells)) in [("host_trap", ("", "")), ("stochastic", stochastic)] {
        let machine = machine(MI210);
        let source = machine.path("kernel.hip");
        let row = |line| format!("1,7,\"s_waitcnt vmcnt(0)\",{}:{line}{cells}\n", source.display());
        let header =
            format!("Sample_Timestamp,Dispatch_Id,Instruction,Instruction_Comment{titles}\n");
        fs::create_dir(machine.path("out")).unwrap();
        fs::write(machine.path("out/5_kernel_trace.csv"), KERNEL_TRACE).unwrap();
        let table = header + &row(3).repeat(3) + &row(2);
        fs::write(machine.path(&format!("out/5_pc_sampling_{method}.csv")), table).unwrap();
        assert_eq!(lines(&machine, "out"), [[3, 3, 3], [2, 1, 1]]);
        let view = || stdout_of(&mut machine.tool("gable", "analyze out --source"));
        assert!(view().contains("2 * y"));
        let later = std::time::SystemTime::now() + std::time::Duration::from_secs(60);
        fs::File::open(source).unwrap().set_modified(later).unwrap();
        assert!(view().contains("was written after") && !view().contains("2 * y"));
    }
}

#[test]
fn a_database_gives_the_same_lines() {
    let machine = machine(MI210);
    fs::create_dir(machine.path("csv")).unwrap();
    fs::write(machine.path("csv/5_kernel_trace.csv"), KERNEL_TRACE).unwrap();
    stdout_of(&mut machine.tool("gable", "convert csv -f rocpd -d . -o 5"));
    let database = rusqlite::Connection::open(machine.path("5_results.db")).unwrap();
    let comment = |line| json!(format!("{}:{line}", machine.path("kernel.hip").display()));
    let tables = format!(
        "CREATE TABLE rocpd_gpu_pc_sample AS
           SELECT guid, dispatch_id, 1 AS code_object_id, value AS code_object_offset,
                  value = 256 AS wave_issued, 3 AS stall_reason
           FROM kernels, json_each('[256, 264, 264]');
         CREATE TABLE rocpd_disassembly_data AS
           SELECT guid, 1 AS code_object_id, value ->> 0 AS code_object_offset,
                  value ->> 1 AS instruction, value ->> 2 AS comment
           FROM kernels, json_each('{}')",
        json!([[256, "global_load_dword v1", comment(2)], [264, "s_waitcnt vmcnt(0)", comment(3)]])
    );
    database.execute_batch(&tables).unwrap();
    assert_eq!(lines(&machine, "5_results.db"), [[2, 3, 1], [3, 0, 2]]);
}
