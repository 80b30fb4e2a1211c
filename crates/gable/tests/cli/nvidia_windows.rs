//! Long profiles on NVIDIA GPUs, which record only windows, against the stand-in.

use serde_json::Value;

use crate::nvidia::{StandIn, example, rows};
use crate::nvidia_sampling::{SAMPLED, analysis, kernel, profile, verdicts};
use crate::{stderr_of, stdout_of};

fn duration_ns(row: usize) -> u64 {
    let row = &rows(&example())[row];
    let [start, end] = ["Start", "End"].map(|it| row[&format!("{it}_Timestamp")].parse::<u64>());
    end.unwrap() - start.unwrap()
}

fn json(machine: &StandIn, verb: &str, recording: &str) -> Value {
    let text = stdout_of(machine.gable().args([verb, recording, "--format", "json"]));
    serde_json::from_str(&text).unwrap()
}

fn query(machine: &StandIn, sql: &str) -> Vec<String> {
    let table = stdout_of(machine.gable().args(["query", "out", sql, "--format", "csv"]));
    table.lines().skip(1).map(String::from).collect()
}

/// A start-up of 900 launches, then 3,000 steps of a launch and a graph, and then a new kernel.
fn long_run(flags: &str) -> (StandIn, String) {
    let machine = StandIn::new();
    let start = "3 wait ".repeat(900);
    let steps = format!("{}wait ", "push=step 3 pop graph ".repeat(30)).repeat(100);
    let program = format!("{start} capture 4 end-capture {steps} 5 wait");
    let stderr = stderr_of(&mut profile(&machine, flags, &program), 0);
    (machine, stderr)
}

#[test]
fn every_verb_gives_the_totals_of_the_whole_run_and_says_that_they_are_estimates() {
    let (machine, stderr) = long_run("--full-launches 1000");
    assert!(stderr.contains("of its launches came between windows"), "{stderr}");
    assert!(rows(&machine.path("out")).len() < 2000);
    stdout_of(machine.gable().args(["convert", "out", "-f", "rocpd", "-d", "db"]));

    let views = [("analyze", "out"), ("report", "out"), ("analyze", "db"), ("report", "db")];
    let views = views.map(|(verb, recording)| json(&machine, verb, recording));
    for (name, row, calls) in [("stream_triad", 3, 3900), ("iterate_map", 4, 3000), ("chase", 5, 1)]
    {
        let total_ns = calls * duration_ns(row);
        for view in &views {
            let kernel = kernel(view, name);
            assert_eq!((&kernel["calls"], &kernel["total_ns"]), (&calls.into(), &total_ns.into()));
        }
        let sql =
            format!("SELECT sum(calls), sum(duration) FROM launches WHERE name LIKE '{name}%'");
        assert_eq!(query(&machine, &sql), [format!("{calls},{total_ns}")]);
    }
    let top =
        query(&machine, "SELECT CAST(round(1e3 * max(total_duration)) AS INT) FROM top_kernels");
    assert_eq!(top, [(3900 * duration_ns(3)).to_string()]);
    for view in &views[..2] {
        assert_eq!(view["warnings"].to_string().matches("between windows").count(), 1);
    }
    assert_eq!(kernel(&views[0], "stream_triad")["flops"], 3900_u64 << 28);
    let in_steps =
        query(&machine, "SELECT sum(calls), sum(flops) FROM launches WHERE region = 'step'");
    assert_eq!(in_steps, [format!("3000,{}", 3000_u64 << 28)]);
}

#[test]
fn all_launches_are_recorded_on_request() {
    let (machine, stderr) = long_run("--full-launches all");
    assert!(!stderr.contains("between windows"), "{stderr}");
    assert_eq!(rows(&machine.path("out")).len(), 6901);
    let refusal = stderr_of(&mut profile(&machine, "--full-launches 1000 --rerun", "3"), 2);
    assert!(refusal.contains("leave out --full-launches"), "{refusal}");
}

#[test]
fn work_between_windows_is_neither_another_programs_nor_idle_time() {
    let machine = StandIn::new();
    let steps = format!("stream=1 {}", format!("{}wait ", "3 4 5 ".repeat(10)).repeat(150));
    let stderr = stderr_of(&mut profile(&machine, "--full-launches 1000", &steps), 0);
    assert!(!stderr.contains("another process"), "{stderr}");
    assert_eq!(verdicts(&analysis(&machine)), SAMPLED);
    let report = json(&machine, "report", "out");
    let device = &report["processes"][0]["gpus"][0];
    let busy_ns = 1500 * [3, 4, 5].map(duration_ns).iter().sum::<u64>();
    assert_eq!((&device["operations"], &device["busy_ns"]), (&4500.into(), &busy_ns.into()));
}
