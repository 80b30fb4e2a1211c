//! The turns of PC samples on NVIDIA GPUs, against the stand-in and the module of `faults.cu`.
//!
//! Row 3 of its table is a launch of `coalescing_fault`, and rows 4 and 7 of `divergence_fault`.

use gable_testkit::project_root;
use serde_json::Value;

use crate::nvidia::{StandIn, build, example, rows};
use crate::nvidia_sampling::{analysis, kernel, profile};
use crate::{stderr_of, stdout_of};

/// Where `divergence_fault` begins.
const FIRST_LINE: u64 = 101;
const UNTIMED: &str = "of its launches have the times of earlier ones like them";

/// Row 7 takes three times as long as row 4.
fn machine() -> StandIn {
    let mut rows = rows(&example());
    let ns: u64 = rows[4]["End_Timestamp"].parse().unwrap();
    rows[7].insert("End_Timestamp".into(), (3 * ns).to_string());
    let machine = StandIn::replaying(&rows);
    let table = std::fs::read_to_string(machine.path("table")).unwrap();
    let table = table.replace("_Z12stream_triadP6float4PKS_S2_f", "coalescing_fault");
    let table = table.replace("_Z11iterate_mapPfff", "divergence_fault");
    std::fs::write(machine.path("table"), table).unwrap();
    machine
}

/// Gives what gable says.
fn run(machine: &StandIn, flags: &str, steps: &str) -> String {
    let module = project_root().join("crates/gable-collect/src/nvidia/code/h100/faults.cubin");
    let mut command = profile(machine, &format!("--pc-sampling {flags}"), steps);
    command.env("LD_LIBRARY_PATH", build().join("with_pc_sampler")).env("STAND_IN_MODULE", module);
    stderr_of(&mut command, 0)
}

fn share_of_first_line(kernel: &Value) -> f64 {
    let mut lines = kernel["lines"].as_array().unwrap().iter();
    let first = lines.find(|line| line["source"]["line"] == FIRST_LINE);
    let samples = first.map_or(0.0, |line| line["samples_here"].as_f64().unwrap());
    samples / kernel["samples"].as_f64().unwrap()
}

#[test]
fn a_kernel_whose_warps_queue_has_an_untimed_launch_and_keeps_its_calls_and_times() {
    let eager = format!("stream=1 {}", "3 4 wait ".repeat(300));
    let graph = format!("capture 3 4 end-capture {}", "graph wait ".repeat(300));
    for (steps, untimed) in [(eager, 1), (graph, 2)] {
        let machine = machine();
        let stderr = run(&machine, "", &steps);
        assert!(stderr.contains(&format!(": {untimed} {UNTIMED}")), "{stderr}");
        let analysis = analysis(&machine);
        let diverging = kernel(&analysis, "divergence_fault");
        assert_eq!(share_of_first_line(diverging), 0.5);
        assert_eq!(diverging["shares_are_rough"], false);

        let sql = "SELECT count(*), count(DISTINCT duration), count(DISTINCT dispatch_id), \
            sum(start < before) FROM (SELECT *, lag(end, 1, 0) OVER (ORDER BY dispatch_id) AS before \
            FROM kernels)";
        let counts = stdout_of(machine.gable().args(["query", "out", sql, "--format", "csv"]));
        assert_eq!(counts.lines().last(), Some("600,2,600,0"));
    }
}

#[test]
fn a_kernel_whose_launches_differ_is_always_timed_and_its_shares_are_called_rough() {
    let machine = machine();
    let stderr = run(&machine, "", &format!("stream=1 {}", "4 7 wait ".repeat(300)));
    assert!(!stderr.contains(UNTIMED), "{stderr}");
    assert_eq!(share_of_first_line(kernel(&analysis(&machine), "divergence_fault")), 0.0);
    let source = stdout_of(machine.gable().args(["analyze", "out", "--source"]));
    let words = Vec::from_iter(source.split_whitespace()).join(" ");
    assert!(words.contains("The shares are rough, because timing it hid the warps"), "{source}");
}

/// Timing is off for a counted launch, and cannot be turned on once the sampler is enabled.
#[test]
fn launches_keep_their_times_when_a_turn_or_a_new_graph_follows_a_counted_launch() {
    let steps = format!("capture 5 end-capture 3 3 3 {}", "graph wait ".repeat(20));
    let machine = machine();
    let stderr = run(&machine, "-k coalescing_fault -k chase_pointers", &steps);
    assert!(
        machine.path("counted").exists() && !stderr.contains("cuptiActivityEnable"),
        "{stderr}"
    );
    assert_eq!(kernel(&analysis(&machine), "chase_pointers")["calls"], 20);
}
