//! Driving ROCm's rocprofv3. A stand-in plays its part, so this proves only gable's side.

use std::fs;
use std::path::Path;
use std::process::Command;

use gable_model::timeline::Activity;
use gable_testkit::shared;

use super::{PREFIX, Scratch};
use crate::stderr_of;

const OLD_HELP: &str =
    "[--kernel-trace] [--marker-trace] [--hip-runtime-trace] --output-format {csv,json}";
const NEW_HELP: &str = "--kernel-trace --marker-trace --hip-graph-trace --selected-regions --kernel-rename \
    --collection-period --collection-period-unit --output-format {csv,json,rocpd}";

/// gable's own `rocprofv3`, which is on the `PATH` ahead of the stand-in.
fn drive(scratch: &Scratch, help: &str, flags: &str) -> Command {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/trace_programs/rocprofv3.sh");
    let _ = std::os::unix::fs::symlink(script, scratch.path("rocprofv3"));
    let path = [PREFIX.join("bin"), scratch.path("."), "/usr/bin".into(), "/bin".into()];
    let mut command = scratch.rocprofv3(&format!("--backend rocprofv3 -d out {flags} --"));
    command.env("PATH", std::env::join_paths(path).unwrap()).env("STAND_IN_HELP", help);
    command
}

/// The stand-in's arguments, without the output directory.
fn arguments(scratch: &Scratch) -> String {
    let arguments = fs::read_to_string(scratch.path("arguments")).unwrap();
    arguments.lines().filter(|word| !word.contains("gable-raw-")).collect::<Vec<_>>().join("|")
}

#[test]
fn an_old_rocprofv3_is_asked_for_what_it_has_and_its_result_is_imported() {
    let Some(recording) = shared("corpus/traces/v3-stats-gfx950") else { return };
    let scratch = Scratch::new();
    let mut command = drive(&scratch, OLD_HELP, "-o run");
    stderr_of(command.args(["sh", "-c", "exit 3"]).env("STAND_IN_RECORDING", recording), 3);
    assert_eq!(
        arguments(&scratch),
        "--kernel-trace|--marker-trace|--hip-runtime-trace|--output-format|json|-d|-o|%pid%|--|sh|-c|exit 3"
    );
    assert_eq!(scratch.names_in("out"), ["run_results.db"]);
    let mut kernels = scratch.only_process().events;
    kernels.retain(|event| matches!(event.activity, Activity::Kernel(_)));
    assert_eq!(
        (kernels.len(), kernels.iter().map(|event| event.duration_ns()).sum()),
        (45, 1_995_814u64)
    );
}

#[test]
fn a_new_rocprofv3_gets_the_flags_and_missing_output_is_an_error() {
    let scratch = Scratch::new();
    let flags = "--hip-graph-trace --selected-regions --kernel-rename -P 0.5:2:3";
    assert!(stderr_of(drive(&scratch, NEW_HELP, flags).arg("true"), 1).contains("wrote no trace"));
    assert_eq!(
        arguments(&scratch),
        "--marker-trace|--hip-graph-trace|--kernel-rename|--selected-regions|--collection-period-unit|nsec|\
         --collection-period|500000000:2000000000:3|--output-format|rocpd|-d|-o|%pid%|--|true"
    );
}

#[test]
fn a_flag_that_the_installed_tool_lacks_is_refused_before_the_run() {
    let scratch = Scratch::new();
    for flag in ["--selected-regions", "--rccl-trace"] {
        let said = stderr_of(drive(&scratch, OLD_HELP, flag).arg("true"), 1);
        assert!(said.contains(&format!("has no {flag}")), "{said}");
    }
    let said = stderr_of(drive(&scratch, "ImportError: no module", "").arg("true"), 1);
    assert!(said.contains("ImportError"), "{said}");
    assert!(!scratch.path("arguments").exists() && scratch.names_in("out").is_empty());
}
