//! What gable gives each release of rocprofv3, and what it leaves to that tool.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::Value;

use super::{MI210, Machine};
use crate::{stderr_of, stdout_of};

/// These need definitions: of an event, of a level, and for each channel.
const BLOCKS: &str = "--no-roof -b 2.1.14 13.3 18.2";

/// Writes a table that has every event of [`BLOCKS`] but `without`, and also a level's sum.
fn write_table(machine: &Machine, release: &str, without: &str) {
    let plan =
        stdout_of(&mut machine.tool("gable", &format!("profile --plan gfx90a -f json {BLOCKS}")));
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let names = plan.split(|c| !is_name(c)).filter(|word| word.starts_with(char::is_uppercase));
    let names = names.map(|name| name.trim_end_matches("_ACCUM").replace("EA0", "EA"));
    let mut names = BTreeSet::from_iter(names.flat_map(|name| [name.replace("_sum", ""), name]));
    names.retain(|name| !name.starts_with(without) && !name.contains("INFLIGHT"));
    names.insert("SQ_LEVEL_WAVES_ACCUM".into());
    let table: String = match release < "7" {
        true => names
            .iter()
            .map(|name| format!("\n{name}:\n  architectures:\n    gfx908/gfx90a:\n      event: 1"))
            .collect(),
        false => {
            let entry = |name| {
                format!("  - name: {name}\n    definitions:\n    - architectures: [gfx90a]\n")
            };
            format!("rocprofiler-sdk:\n  counters:\n{}", String::from_iter(names.iter().map(entry)))
        }
    };
    fs::write(
        machine.path(if release < "7.13" { "counter_defs.yaml" } else { "config.yaml" }),
        table,
    )
    .unwrap();
}

fn on(machine: &Machine, release: &str, mut command: Command) -> Command {
    command.env("STAND_IN_RELEASE", release).env("ROCPROFILER_METRICS_PATH", machine.path("."));
    command
}

#[test]
fn each_release_gets_definitions_in_its_own_form_and_none_that_it_would_abort_at() {
    for release in ["6.4", "7.0", "7.13"] {
        let machine = Machine::with(&[MI210]);
        write_table(&machine, release, "TCC_MISS");
        let said =
            stderr_of(&mut on(&machine, release, machine.profile("gable", BLOCKS, "k 5 a")), 0);
        assert!(
            said.contains("does not define TCC_MISS") && !said.contains("bug report"),
            "{said}"
        );
        let row = &machine.rows("pmc_perf.csv")[0];
        assert_eq!(row["TCC_HIT[3]"], machine.value("TCC_HIT[3]", 5), "{release}");
        assert!(row.contains_key("SQ_LEVEL_WAVES_ACCUM") && !row.contains_key("TCC_MISS[3]"));
    }
}

#[test]
fn each_release_traces_and_all_but_the_first_count_in_one_run() {
    for release in ["6.2", "6.3", "6.4", "7.0", "7.13"] {
        let machine = Machine::with(&[MI210]);
        write_table(&machine, release, "none");
        let mut profile =
            on(&machine, release, machine.tool("gable", "profile -p out --no-roof -b 2.1.14"));
        let said = stderr_of(
            profile.args(["--", "sh", "app", "k 5 a; k 5 a"]),
            i32::from(release == "6.2"),
        );
        match release {
            "6.2" => assert!(said.contains("counters need ROCm 6.3"), "{said}"),
            _ => assert!(
                machine.rows("pmc_perf.csv")[0].contains_key("SQ_LEVEL_WAVES_ACCUM"),
                "{release}"
            ),
        }
        let mut trace = on(&machine, release, machine.tool("gable", "trace -d traced -- sh app"));
        trace.arg("k 5 a");
        assert!(!stderr_of(&mut trace, 0).contains("stand-in"), "{release}");
    }
}

#[test]
fn a_pass_that_aborts_is_tried_without_definitions_and_spares_the_others() {
    let machine = Machine::with(&[MI210]);
    let mut command = machine.profile("gable", BLOCKS, "k 5 a");
    let said = stderr_of(command.env("STAND_IN_FAULT", "definitions"), 0);
    assert!(said.contains("For a bug report: gable") && said.contains("gfx90a, --pmc"), "{said}");
    let row = &machine.rows("pmc_perf.csv")[0];
    assert!(row.contains_key("GRBM_GUI_ACTIVE") && !row.contains_key("TCC_HIT[3]"));

    let machine = Machine::with(&[MI210]);
    let mut command = machine.profile("gable", "--no-roof -b 10", "k 5 a");
    let said = command.env("STAND_IN_ABORTS_AT", "SQ_INSTS_BRANCH").output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&said).contains("For a bug report"));
    let row = &machine.rows("pmc_perf.csv")[0];
    assert!(!row.contains_key("SQ_INSTS_BRANCH") && super::counters(row).len() > 16, "{row:?}");
}

#[test]
fn counting_under_the_name_rocprofv3_is_left_to_rocms_tool() {
    let machine = Machine::with(&[MI210]);
    write_table(&machine, "7.0", "none");
    let tool = |flags: &str| {
        let mut command =
            on(&machine, "7.0", machine.tool("rocprofv3", &format!("{flags} -d out -o %pid%")));
        command.args(["--", "sh", "app", "k 5 a"]);
        command
    };
    let said = stderr_of(&mut tool("--pmc GRBM_GUI_ACTIV"), 2);
    assert!(said.contains("no counter GRBM_GUI_ACTIV; the nearest are GRBM_GUI_ACTIVE"), "{said}");
    assert!(machine.lines("runs").is_empty());
    stdout_of(&mut tool("--pmc GRBM_GUI_ACTIVE"));
    assert!(machine.files().iter().any(|name| name.ends_with("_counter_collection.csv")));
    assert!(
        stderr_of(&mut tool("--att-target-cu 1"), 70).contains("stand-in: no flag --att-target-cu")
    );
}

#[test]
fn a_radeon_and_an_unknown_gpu_show_what_their_counters_give() {
    let Some(radeon) = gable_testkit::shared("corpus/faults/radeon") else { return };
    let unknown = tempfile::tempdir().unwrap();
    for name in ["run_agent_info.csv", "run_counter_collection.csv"] {
        let text = fs::read_to_string(radeon.join("gfx1201").join(name)).unwrap();
        fs::write(unknown.path().join(name), text.replace("gfx1201", "gfx1399")).unwrap();
    }
    for (path, row) in [
        (radeon.join("gfx1100"), "Wavefronts"),
        (radeon.join("gfx1201"), "Wavefronts"),
        (unknown.path().into(), "SQ_WAVES"),
    ] {
        let found: Value =
            stdout_of(crate::gable().args(["analyze", "-f", "json"]).arg(path)).parse().unwrap();
        assert_eq!([&found["kernels"][0]["calls"], &found["kernels"][0]["total_ns"]], [3, 750_000]);
        let metrics = found["tables"][0]["metrics"].as_array().unwrap();
        let waves = metrics.iter().find(|it| it["name"] == row).unwrap();
        assert_eq!(waves["values"].as_object().unwrap().values().next().unwrap(), 524_288);
    }
}

#[test]
fn a_radeon_gets_a_verdict() {
    let chip = super::Chip {
        properties: "gfx_target_version 110000\nsimd_count 192\narray_count 12\nnum_xcc 1",
        banks: 1,
    };
    let machine = Machine::with(&[chip]);
    let mut command = machine.profile("gable", "--no-roof", "k 1000 a");
    // 192 SIMDs begin an instruction in 80% of 1.7 million cycles.
    stdout_of(
        command
            .env("STAND_IN_VALUES", "GRBM_GUI_ACTIVE=1700000 SQ_INSTS_VALU=261120000 SQ_WAVES=4"),
    );
    let found: Value =
        stdout_of(&mut machine.tool("gable", "analyze out -f json")).parse().unwrap();
    let kernel = &found["kernels"][0];
    assert_eq!(
        (&kernel["verdict"]["limiter"], &kernel["quantities"]["vector_busy"]),
        (&"compute".into(), &80.into())
    );
}
