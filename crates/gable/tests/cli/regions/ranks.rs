//! The ranks of a job in one directory, and the report over them.

use std::fs;
use std::process::Command;

use gable_formats::trace::{self, Format, Trace, WriteOptions};
use gable_model::timeline::{
    Activity, Api, Call, Event, Identity, Loaded, Process, Region, RegionKind,
};
use gable_testkit::Browser;
use serde_json::{Value, json};

use super::mpi::{Job, OPEN_MPI};
use super::{HOST, Scratch, compile, mpi_calls, said};

const MS: u64 = 1_000_000;
const TRACE: &str = "./gable trace --backend builtin -d out";

pub(super) fn straggler() -> Option<Job> {
    Job::build(OPEN_MPI, "straggler.c", "-Iinclude -Llib -lrocprofiler-sdk-roctx")
}

fn warnings(report: &Value) -> Vec<&str> {
    let warnings = report["warnings"].as_array().unwrap().iter();
    warnings.map(|warning| warning["message"].as_str().unwrap()).collect()
}

#[test]
fn the_straggler_among_four_real_ranks_is_named() {
    let Some(job) = straggler() else { return };
    let scratch = &job.scratch;
    let run = said(&mut job.mpirun(4, TRACE, ""), Some(0));
    assert_eq!(run.err.matches("gable report out").count(), 1, "{}", run.err);
    assert_eq!(scratch.names_in("out"), [0, 1, 2, 3].map(|rank| format!("rank{rank}_results.db")));
    let report = scratch.report();
    let calls = [("MPI_Allreduce", 20, Some(80)), ("MPI_Finalize", 4, None), ("MPI_Init", 4, None)];
    assert_eq!(mpi_calls(&report), calls);
    assert_eq!((&report["regions"][0]["calls"], warnings(&report)), (&20.into(), vec![]));
    assert_eq!((&report["job"]["size"], &report["job"]["straggler"]), (&4.into(), &2.into()));
    let text = said(scratch.gable("report out").env("COLUMNS", "120"), Some(0)).out;
    assert!(
        text.contains("Straggler  Rank 2, on ") && text.contains("Spread over ranks"),
        "{text}"
    );
    assert!(report["findings"][0]["message"].as_str().unwrap().contains("The region solve took"));

    // No rank can leave the first reduction before the straggler has entered it.
    said(&mut scratch.gable("convert out -f pftrace"), Some(0));
    let query = "SELECT count(*) AS ranks, max(start) <= min(finish) AS together FROM (SELECT min(ts)
                 AS start, min(ts + dur) AS finish FROM slice WHERE name = 'MPI_Allreduce' GROUP BY track_id)";
    if let Some(rows) = scratch.perfetto("out_results.pftrace", query) {
        assert_eq!(rows, [json!({"ranks": 4, "together": 1})]);
    }
}

#[test]
fn a_real_rank_that_dies_is_named_and_the_rest_are_reported() {
    let Some(job) = straggler() else { return };
    assert!(!job.mpirun(4, TRACE, "").arg("die").output().unwrap().status.success());
    let report = job.scratch.report();
    assert_eq!(report["job"]["ranks"].as_array().unwrap().len(), 4);
    assert!(report["job"]["ranks"][1]["failure"].as_str().unwrap().contains("SIGKILL"), "{report}");
    assert!(warnings(&report).iter().any(|text| text.contains("1") && text.contains("SIGKILL")));
    assert!(report["regions"][0]["calls"].as_u64().unwrap() >= 12);
}

/// Runs a task as `srun` would start it.
fn task(scratch: &Scratch, rank: u32, size: u32, flags: &str) -> Command {
    let mut command = scratch.gable(&format!("trace --backend builtin -d out{flags} --"));
    command.env("SLURM_PROCID", rank.to_string()).env("SLURM_NTASKS", size.to_string());
    command.env("ENVIRONMENT", "BATCH").env("SLURM_STEP_ID", "0").arg(&*HOST).arg("threads");
    command
}

#[test]
fn tasks_keep_apart_and_two_jobs_do_not_mix() {
    let scratch = Scratch::new();
    let run =
        |rank, size, flags, code| said(&mut task(&scratch, rank, size, flags), Some(code)).err;
    for (rank, flags) in [(0, ""), (1, " --raw"), (2, ""), (10, "")] {
        run(rank, 11, flags, 7);
    }
    let report = scratch.report();
    assert_eq!(report["job"]["missing"], json!([3, 4, 5, 6, 7, 8, 9]));
    assert!(warnings(&report).contains(&"each of ranks 0-2, 10 exited with status 7"));
    for rank in [0, 1] {
        assert!(run(rank, 2, "", 1).contains("--overwrite"));
    }
    fs::remove_file(scratch.path("out/rank10_results.db")).unwrap();
    for rank in [1, 0] {
        run(rank, 2, " --overwrite", 7);
        run(rank, 2, " -o mine", 7);
    }
    let names = "mine_rank0_results.db mine_rank1_results.db rank0_results.db rank1_results.db";
    assert_eq!(scratch.names_in("out").join(" "), names);
}

#[test]
fn a_batch_script_is_no_rank() {
    let scratch = Scratch::new();
    said(task(&scratch, 0, 8, "").env_remove("SLURM_STEP_ID"), Some(7));
    assert!(scratch.report()["job"].is_null());
}

#[test]
fn no_file_is_ever_locked() {
    let scratch = Scratch::new();
    let library = compile("cc", "no_locks.c", "no_locks.so", "-shared -fPIC");
    said(task(&scratch, 0, 2, "").env("LD_PRELOAD", &library), Some(7));
    let report = said(scratch.gable("report out").env("LD_PRELOAD", &library), Some(0));
    assert!(report.out.contains("pthread_barrier_wait"));

    let without_locks =
        |line: &str, code| said(scratch.gable(line).env("LD_PRELOAD", &library), Some(code));
    let database = scratch.names_in("out").into_iter().find(|name| name.ends_with(".db")).unwrap();
    let shown = without_locks(&format!("analyze out/{database}"), 0).out;
    assert!(shown.contains("has no kernels"), "{shown}");
    let example = gable_testkit::project_root().join("examples/h100");
    std::os::unix::fs::symlink(example, scratch.path("h100")).unwrap();
    without_locks("analyze h100 --output-format db --output-name run", 0);
    let saved = rusqlite::Connection::open(scratch.path("run.db")).unwrap();
    assert_eq!(saved.query_row("SELECT count(*) FROM compute_kernel", [], |row| row.get(0)), Ok(3));
}

/// Five ranks of six, all with one process id, on machines that started a day apart. Each works from
/// 10 ms on, for as long as is given, and then waits until 110 ms; two threads wait at once.
fn write_ranks(scratch: &Scratch) {
    for (rank, work_ms) in [(0, 40), (1, 50), (2, 100), (3, 60), (5, 50)] {
        let uptime_ns = u64::from(rank) * 86_400_000 * MS;
        let mut process = Process::new(Identity {
            pid: 77,
            rank: Some(rank),
            job_size: Some(6),
            epoch_ns: Some((1 << 60) - uptime_ns),
            hostname: format!("node{rank}"),
            ..Identity::default()
        });
        let mut spans = vec![
            ("MPI_Init", 1, 0, 10),
            ("solve", 1, 10, 10 + work_ms),
            ("MPI_Isend", 1, 11, 12),
            ("MPI_Wait", 1, 10 + work_ms, 110),
            ("MPI_Recv", 2, 10 + work_ms, 110),
            ("MPI_Finalize", 1, 110, 200),
        ];
        spans.extend((rank == 0).then_some(("output", 1, 20, 25)));
        let event = |(text, thread, start_ms, end_ms): (&str, u32, u64, u64)| {
            let name = process.strings.intern(text);
            let activity = match text.starts_with("MPI_") {
                true => Activity::Call(Call::new(Api::Mpi, name)),
                false => Activity::Region(Region { kind: RegionKind::Kokkos, name }),
            };
            let [start_ns, end_ns] = [start_ms, end_ms].map(|ms| uptime_ns + ms * MS);
            Event { start_ns, end_ns, thread, correlation: 0, activity }
        };
        let events = spans.into_iter().map(event).collect();
        let formats = vec![if rank == 3 { Format::Json } else { Format::Rocpd }];
        let options = WriteOptions { formats, ..WriteOptions::default() };
        let prefix = scratch.path(&format!("out/rank{rank}"));
        trace::write(&[&Loaded { process, events }], &prefix, &options).unwrap();
    }
}

#[test]
fn spread_waiting_and_the_straggler_have_exact_values() {
    let scratch = Scratch::new();
    write_ranks(&scratch);
    let report = scratch.report();
    let job = &report["job"];
    assert_eq!(
        warnings(&report),
        ["there is no trace of rank 4 of the job's 6; the figures are of the other 5"]
    );
    let rank = json!({
        "rank": 3, "process": 3, "duration_ns": 100 * MS, "work_ns": 60 * MS, "waiting_ns": 40 * MS,
        "machine": "node3", "kernel_ns": null, "failure": null,
    });
    assert_eq!(job["ranks"][3], rank);
    let spread = |name: &str, ranks, [min_ms, mean_ms, max_ms]: [u64; 3], slowest_rank| {
        let expected = json!({
            "name": name, "kind": "region", "ranks": ranks, "min_ns": min_ms * MS,
            "mean_ns": (mean_ms * MS) as f64, "max_ns": max_ms * MS, "slowest_rank": slowest_rank,
            "imbalance": (max_ms - mean_ms) as f64 / mean_ms as f64,
        });
        assert!(job["spread"].as_array().unwrap().contains(&expected), "{expected} in {job:#}");
    };
    spread("solve", 5, [40, 60, 100], 2);
    spread("output", 1, [0, 1, 5], 0);
    let message = "Rank 2, on node2, worked for 100 ms, and the median rank for 50.0 ms. The others \
        waited in MPI for 50.0 ms on average. The region solve took 100 ms there, against a mean of \
        60.0 ms. Even shares would save up to 40.0 ms.";
    assert_eq!(report["findings"][0]["message"], message);

    let even = said(
        &mut scratch.gable("report -f json out/rank1_results.db out/rank5_results.db"),
        Some(0),
    );
    assert!(even.out.parse::<Value>().unwrap()["job"]["straggler"].is_null());
}

#[test]
fn machines_that_started_at_different_times_are_on_one_clock() {
    let scratch = Scratch::new();
    write_ranks(&scratch);
    said(&mut scratch.gable("convert out -f rocpd -d merged"), Some(0));
    for directory in ["out", "merged"] {
        let sources = Trace::open(&[scratch.path(directory)]).unwrap().sources;
        let extents: Vec<_> =
            sources.iter().map(|at| at.ordered().unwrap().census.extent_ns).collect();
        assert_eq!(extents, [extents[0]; 5]);
    }
    said(&mut scratch.gable("report out --html page.html"), Some(0));
    let Some(mut browser) = Browser::open(&scratch.path("page.html")) else { return };
    let text =
        browser.eval("new Promise(requestAnimationFrame).then(() => document.body.innerText)");
    let window = browser.eval("document.querySelector('#timeline .window').textContent");
    assert!(window.to_string().contains("200"), "{window}");
    assert!(text.to_string().contains("Rank 2, on node2"));
}

#[test]
fn traces_of_jobs_are_compared_by_their_regions() {
    let scratch = Scratch::new();
    write_ranks(&scratch);
    fs::create_dir(scratch.path("few")).unwrap();
    for name in ["rank0_results.db", "rank1_results.db"] {
        fs::copy(scratch.path("out").join(name), scratch.path("few").join(name)).unwrap();
    }
    let compared = said(&mut scratch.gable("compare few out --format json"), Some(0));
    assert!(compared.err.contains("few has 2 ranks and out has 5"), "{}", compared.err);
    let comparison = &compared.out.parse::<Value>().unwrap()["comparisons"][0];
    let solve = &comparison["kernels"][0];
    assert_eq!(
        json!([solve["name"], solve["base"]["total_ns"], solve["new"]["total_ns"]]),
        json!(["solve", 90 * MS, 300 * MS])
    );
    assert_eq!(
        json!([comparison["new"]["job"]["straggler"], comparison["new_total_ns"]]),
        json!([2, null])
    );
}
