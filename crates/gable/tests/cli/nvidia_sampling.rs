//! Sampled counters on NVIDIA GPUs, against the stand-in.
//!
//! Row `n` of its table is a launch of `stream_triad`, `iterate_map` or `chase_pointers`, as `n % 3`.

use std::collections::BTreeSet;
use std::process::Command;

use gable_formats::trace::raw::RawProcess;
use serde_json::Value;

use crate::nvidia::{StandIn, example, rows};
use crate::{stderr_of, stdout_of};

/// Long enough for several windows, so that a busy machine cannot keep all from the kernels.
const REPEATS: usize = 400;

pub fn profile(machine: &StandIn, flags: &str, steps: &str) -> Command {
    let mut command = machine.gable();
    command.args(["profile", "-p", "out", "--no-roof"]).args(flags.split_whitespace());
    command.args(["--", "./app"]).args(steps.split_whitespace());
    command
        .env("STAND_IN_SAMPLER", machine.path("ran"))
        .env("STAND_IN_LOG", machine.path("counted"));
    command
}

pub fn analysis(machine: &StandIn) -> Value {
    let json = stdout_of(machine.gable().args(["analyze", "out", "--format", "json"]));
    serde_json::from_str(&json).unwrap()
}

pub fn kernel<'a>(analysis: &'a Value, name: &str) -> &'a Value {
    let mut kernels = analysis["kernels"].as_array().unwrap().iter();
    kernels.find(|kernel| kernel["name"].as_str().unwrap().starts_with(name)).expect(name)
}

pub fn verdicts(analysis: &Value) -> [String; 3] {
    ["stream_triad", "iterate_map", "chase_pointers"].map(|name| {
        let verdict = &kernel(analysis, name)["verdict"];
        format!("{} {}", verdict["basis"], verdict["cause"]["rule"]).replace('"', "")
    })
}

pub const SAMPLED: [&str; 3] = ["sampled dram_bandwidth", "sampled fp32_pipe", "sampled latency"];

#[test]
fn the_kernels_of_a_graph_get_verdicts_and_bytes_from_samples() {
    for flags in ["", "--rerun -b 17.2"] {
        let machine = StandIn::new();
        let steps = format!("capture 3 4 5 end-capture {}", "graph wait ".repeat(REPEATS));
        let stderr = stderr_of(&mut profile(&machine, flags, &steps), 0);
        assert!(stderr.contains("(100.0% of kernel time) have sampled counters"), "{stderr}");
        let analysis = analysis(&machine);
        assert_eq!(verdicts(&analysis), SAMPLED, "{flags}");
        let triad = kernel(&analysis, "stream_triad");
        let counted = &rows(&example())[3];
        let bytes =
            ["read", "write"].map(|it| counted[&format!("dram__bytes_{it}.sum")].parse::<f64>());
        let bytes: f64 = bytes.into_iter().map(Result::unwrap).sum();
        let sampled = triad["quantities"]["dram_bytes"].as_f64().unwrap();
        assert!((sampled / bytes - 1.0).abs() < 0.01, "{sampled} against {bytes}");
        assert!(triad["flops"].is_null() && triad["verdict"]["share_error_points"].is_number());
    }
}

/// The times between the samples of the windows of a graph with two kernels of this duration.
fn intervals_us(kernel_ns: u64) -> BTreeSet<u64> {
    let mut rows = rows(&example());
    rows.iter_mut().for_each(|row| drop(row.insert("End_Timestamp".into(), kernel_ns.to_string())));
    let machine = StandIn::replaying(&rows);
    let steps = format!("capture 3 4 end-capture {}", "graph wait ".repeat(REPEATS));
    stdout_of(&mut profile(&machine, "", &steps));
    let processes = RawProcess::open_all(&machine.path("out/gable-timeline")).unwrap();
    let notes = processes.iter().flat_map(|process| process.launch_notes().unwrap());
    let spans = notes.flat_map(|notes| notes.windows).flat_map(|window| window.spans_ns);
    spans.map(|[start_ns, end_ns]| (end_ns - start_ns) / 1000).collect()
}

#[test]
fn only_a_graph_of_short_kernels_has_a_window_of_short_samples() {
    assert_eq!(intervals_us(3000), [5, 20].into());
    assert_eq!(intervals_us(100_000), [20].into());
}

#[test]
fn a_program_with_nothing_to_wait_on_is_counted_and_another_is_only_sampled() {
    let launches = "3 4 5 wait ".repeat(REPEATS);
    let machine = StandIn::new();
    stdout_of(&mut profile(&machine, "", &launches));
    let counted = analysis(&machine);
    assert_eq!(verdicts(&counted), SAMPLED.map(|it| it.replace("sampled", "counted")));
    assert_eq!(kernel(&counted, "stream_triad")["quantities"]["flops"], 1 << 28);

    let machine = StandIn::new();
    stdout_of(&mut profile(&machine, "", &format!("stream=1 {launches}")));
    assert_eq!(verdicts(&analysis(&machine)), SAMPLED);
    assert!(!machine.path("counted").exists());
}

#[test]
fn a_kernel_that_is_mostly_in_graphs_is_not_judged_by_its_other_launch() {
    let machine = StandIn::new();
    let steps = format!("1 capture 1 end-capture {}", "graph ".repeat(200));
    let mut command = profile(&machine, "--rerun", &steps);
    let stderr = stderr_of(command.env_remove("STAND_IN_SAMPLER"), 0);
    assert!(stderr.contains("could not be sampled: GH100 has no sampler"), "{stderr}");
    let verdict = &analysis(&machine)["kernels"][0]["verdict"];
    assert_eq!((&verdict["limiter"], &verdict["basis"]), (&"unknown".into(), &Value::Null));
    assert!(verdict["unknown_because"].as_str().unwrap().contains("most of its time is in graphs"));
}

#[test]
fn samples_and_sensors_are_tracks_of_the_timeline() {
    let machine = StandIn::new();
    stdout_of(&mut profile(&machine, "", &format!("stream=1 {}", "3 wait ".repeat(REPEATS))));
    let sql = "SELECT name, round(max(value) / 100, 1) FROM rocpd_gauge WHERE name LIKE 'GPU%' GROUP BY 1";
    let tracks = stdout_of(machine.gable().args(["query", "out", sql, "--format", "csv"]));
    for track in ["GPU 0 power,3.1", "GPU 0 throttled for power,1", "GPU 0 DRAM reads,"] {
        assert!(tracks.contains(track), "{tracks}");
    }
    assert!(!tracks.contains("temperature"), "{tracks}");
}

#[test]
fn a_full_buffer_and_a_refusal_are_named_and_the_timeline_stays() {
    for (fault, cause) in
        [("full-buffer", "counter samples was full in"), ("no-permission", "may not read")]
    {
        let machine = StandIn::new();
        let mut command = profile(&machine, "", "stream=1 3 wait 3 wait");
        let stderr = stderr_of(command.env("STAND_IN_FAULT", fault), 0);
        assert!(stderr.contains(cause), "{stderr}");
        let triad = &analysis(&machine)["kernels"][0];
        assert_eq!((&triad["calls"], &triad["verdict"]["basis"]), (&2.into(), &Value::Null));
    }
}

#[test]
fn a_second_profiler_is_named_once_by_each_verb() {
    let machine = StandIn::new();
    let said = stderr_of(&mut profile(&machine, "", "3 subscribe 3 wait"), 0);
    let again = ["analyze", "report"].map(|verb| stderr_of(machine.gable().args([verb, "out"]), 0));
    for said in [said].iter().chain(&again) {
        assert_eq!(said.matches("such as torch.profiler").count(), 1, "{said}");
    }
}
