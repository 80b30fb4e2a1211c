//! The counters of a job's ranks: collected through the NVIDIA stand-in, analyzed and compared.

use std::fs;
use std::path::Path;
use std::process::Command;

use gable_formats::manifest::Manifest;
use gable_model::job::RankRecord;
use gable_testkit::{Browser, shared};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::exports::{analyze, column};
use crate::nvidia::{StandIn, example, manifest, rows};
use crate::regions::WAITS_IN_MPI;
use crate::{gable, stderr_of, stdout_of};

const MS: u64 = 1_000_000;

/// Makes a command the task of this rank, in this step of a Slurm job.
pub fn as_task(command: &mut Command, [rank, size, step]: [u32; 3]) -> &mut Command {
    let numbers = [("PROCID", rank), ("NTASKS", size), ("JOB_ID", 7), ("STEP_ID", step)];
    command.envs(numbers.map(|(name, number)| (format!("SLURM_{name}"), number.to_string())))
}

pub fn analysis(workload: &Path, flags: &str) -> Value {
    let mut command = gable();
    command.args(["analyze", "--format", "json", "-b", "17.2"]).args(flags.split_whitespace());
    stdout_of(command.arg("-p").arg(workload)).parse().unwrap()
}

/// Profiles a script into `out`, and notes each run of it.
fn task(machine: &StandIn, place: [u32; 3], flags: &str, script: &str) -> Command {
    let mut command = machine.gable();
    command.args(["profile", "-p", "out"]).args(flags.split_whitespace());
    command.args(["--", "sh", "-c", &format!("echo >> runs; {script}")]);
    as_task(&mut command, place).env("XDG_CACHE_HOME", machine.path("cache"));
    command
}

fn runs(machine: &StandIn) -> usize {
    fs::read(machine.path("runs")).unwrap_or_default().len()
}

#[test]
fn ranks_on_a_gpu_run_once_and_measure_it_once() {
    let machine = StandIn::new();
    let script = |launches| format!("./app {}; {}", "0 ".repeat(launches), WAITS_IN_MPI.display());
    let first = stderr_of(&mut task(&machine, [0, 3, 0], "", &script(20)), 0);
    assert!(first.contains("gable analyze out"), "{first}");
    assert!(first.find("measuring 16 ceilings") < first.find("one run:"), "{first}");
    let second = task(&machine, [1, 3, 0], "", &script(60)).output().unwrap();
    assert_eq!(
        (second.status.code(), &*second.stdout, &*second.stderr),
        (Some(0), &[][..], &[][..])
    );
    // A rank with nothing for the GPU neither runs again on the CPU, nor ends the job.
    let idle = stderr_of(&mut task(&machine, [2, 3, 0], "", "true"), 0);
    assert!(idle.contains("rank 2: the program launched no kernel"), "{idle}");
    assert_eq!(runs(&machine), 3);

    let record = manifest(&machine.path("out/1")).job.unwrap();
    assert!((record.rank, record.size) == (1, Some(3)) && record.machine.is_some());
    assert!(record.waiting_ns >= Some(50 * MS), "{record:?}");
    assert!(machine.path("out/1/roofline.csv").exists());
    let whole = analysis(&machine.path("out"), "");
    let kernel = &whole["kernels"][0];
    let job = &whole["job"];
    assert_eq!(
        json!([kernel["calls"], kernel["flops"], kernel["verdict"]["limiter"]]),
        json!([80, 80_u64 << 28, "memory"])
    );
    assert_eq!(json!([job["straggler"], job["missing"]]), json!([1, [2]]));
    assert!(
        whole["warnings"]
            .to_string()
            .contains("rank 2: it was not profiled: the program launched no")
    );
}

#[test]
fn all_ranks_refuse_alike_or_else_run_their_programs() {
    let machine = StandIn::new();
    let run = |place, flags: &str, code| {
        stderr_of(
            &mut task(&machine, place, &format!("--no-roof -b 17.2 {flags}"), "./app 0 0 0"),
            code,
        )
    };
    for flags in ["--join-type kernel", "--resume", "--html page.html"] {
        run([1, 2, 0], flags, 2);
    }
    assert_eq!(runs(&machine), 0);
    // Rank 1 of the first job never started, and its successor must refuse all the same.
    for rank in [0, 2, 10] {
        run([rank, 11, 0], "", 0);
    }
    assert!(run([1, 11, 1], "", 1).contains("--overwrite"));
    for rank in [1, 0] {
        run([rank, 2, 1], "--overwrite", 0);
    }
    assert_eq!((runs(&machine), machine.path("out").read_dir().unwrap().count()), (5, 2));

    let said = stderr_of(&mut task(&machine, [1, 2, 2], "--overwrite --device 9", "exit 7"), 7);
    assert!(
        said.contains("rank 1: its program runs without gable") && runs(&machine) == 6,
        "{said}"
    );
}

/// Starts two workers of a job of four, with the variables that `torchrun` gives them.
const TORCHRUN: &str = "for LOCAL_RANK in 0 1; do
    export LOCAL_RANK RANK=$((2 * ${SLURM_PROCID:-0} + LOCAL_RANK)) WORLD_SIZE=4 TORCHELASTIC_RUN_ID=none
    $INSIDE ./app $LOCAL_RANK
done";

#[test]
fn the_workers_of_torchrun_are_the_ranks_wherever_gable_stands() {
    let machine = StandIn::new();
    fs::write(machine.path("torchrun"), TORCHRUN).unwrap();
    let inside = format!("{} sample -d inside --", gable().get_program().display());
    for _overwriting in 0..2 {
        for node in 0..2 {
            let mut command = machine.gable();
            command.args(["sample", "--overwrite", "-d", "outside", "--", "sh", "torchrun"]);
            stdout_of(as_task(&mut command, [node, 2, 1]));
        }
    }
    for node in 0..2 {
        let mut command = Command::new("sh");
        let variables = machine.gable();
        command.envs(variables.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.current_dir(machine.path("")).arg("torchrun").env("INSIDE", &inside);
        stdout_of(as_task(&mut command, [node, 2, 1]));
    }
    stdout_of(machine.gable().args(["sample", "-d", "alone", "--", "sh", "torchrun"]));

    for (run, found, missing) in
        [("outside", 4, json!([])), ("inside", 4, json!([])), ("alone", 2, json!([2, 3]))]
    {
        let report: Value =
            stdout_of(machine.gable().args(["report", run, "-f", "json"])).parse().unwrap();
        assert_eq!([&report["job"]["size"], &report["job"]["missing"]], [&json!(4), &missing]);
        let processes = report["processes"].as_array().unwrap().iter();
        let ranked = processes.filter_map(|it| Some((it["rank"].as_u64()?, &it["command"])));
        let mut ranked = Vec::from_iter(ranked.map(|(rank, command)| (rank, command.clone())));
        ranked.sort_by_key(|(rank, _)| *rank);
        let expected = (0..found).map(|rank| (rank, json!(["./app", (rank % 2).to_string()])));
        assert_eq!(ranked, Vec::from_iter(expected), "{run}");
    }
}

#[test]
fn a_helper_with_a_job_of_its_own_stays_with_its_rank() {
    let machine = StandIn::new();
    let script = "./app 0; PMI_RANK=0 PMI_SIZE=1 ./app 1";
    let mut command = machine.gable();
    stdout_of(as_task(command.args(["trace", "-d", "run", "--", "sh", "-c", script]), [2, 3, 1]));
    let report: Value =
        stdout_of(machine.gable().args(["report", "run", "-f", "json"])).parse().unwrap();
    let ranks = report["processes"].as_array().unwrap().iter().map(|it| it["rank"].clone());
    assert_eq!(Vec::from_iter(ranks), [2, 2]);
}

#[test]
fn independent_tasks_may_rerun() {
    let machine = StandIn::new();
    stdout_of(&mut task(&machine, [1, 2, 0], "--rerun --no-roof -b 17.2 --top 1", "./app 0"));
    let manifest = manifest(&machine.path("out/1"));
    assert_eq!((runs(&machine), manifest.warnings, manifest.job.unwrap().rank), (2, Vec::new(), 1));
}

/// A job of copies of the H100's recording, in which each rank's kernels take so many times as long.
fn job(size: u32, ranks: &[(u32, u64)]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for &(rank, factor) in ranks {
        let path = directory.path().join(rank.to_string());
        let mut rows = rows(&example());
        fs::create_dir(&path).unwrap();
        let mut table = csv::Writer::from_path(path.join("pmc_perf.csv")).unwrap();
        table.write_record(rows[0].keys()).unwrap();
        for row in &mut rows {
            let start: u64 = row["Start_Timestamp"].parse().unwrap();
            row.insert("End_Timestamp".into(), (start + factor * MS).to_string());
            table.write_record(row.values()).unwrap();
        }
        let duration_ns = Some(200 * MS);
        let waiting_ns = Some((200 - 30 * factor) * MS);
        let machine = Some(format!("node{rank}"));
        let record = RankRecord {
            rank,
            size: Some(size),
            machine,
            duration_ns,
            waiting_ns,
            ..RankRecord::default()
        };
        Manifest { job: Some(record), ..manifest(&example()) }.write(&path).unwrap();
    }
    directory
}

#[test]
fn a_jobs_dispatches_are_exported_with_their_durations_and_no_start() {
    let directory = job(2, &[(0, 1), (1, 3)]);
    let out = tempfile::tempdir().unwrap();
    stdout_of(&mut analyze(&directory, &out, "-b 17.2 --output-format db --output-name run"));
    let sql = "SELECT json_array(count(*), count(start_timestamp), count(end_timestamp), \
               sum(duration_ns)) FROM compute_dispatch";
    assert_eq!(column::<String>(&out, sql), [json!([60, 0, 0, 120 * MS]).to_string()]);
    let total = "SELECT sum(duration_ns_sum) FROM compute_kernel_view";
    assert_eq!(column::<i64>(&out, total), [120_000_000]);
}

#[test]
fn spreads_are_exact_and_lost_ranks_are_named() {
    let directory = job(6, &[(0, 1), (1, 2), (2, 6), (3, 1), (5, 1)]);
    fs::write(directory.path().join("3/pmc_perf.csv"), "nonsense").unwrap();
    fs::write(directory.path().join("5/gable.json"), "{").unwrap();
    let whole = analysis(directory.path(), "-k triad");
    let spread = json!([{
        "name": whole["kernels"][0]["name"], "kind": "kernel", "ranks": 3, "min_ns": 10 * MS,
        "mean_ns": 30e6, "max_ns": 60 * MS, "slowest_rank": 2, "imbalance": 1.0,
    }]);
    let rank = json!({
        "rank": 1, "process": null, "machine": "node1", "duration_ns": 200 * MS, "work_ns": 60 * MS,
        "waiting_ns": 140 * MS, "kernel_ns": 60 * MS, "failure": null,
    });
    let job = &whole["job"];
    assert_eq!(
        json!([job["spread"], job["ranks"][1], job["missing"], job["straggler"]]),
        json!([spread, rank, [3, 4, 5], 2])
    );
    assert_eq!(
        json!([whole["kernels"][0]["calls"], whole["kernels"][0]["total_ns"]]),
        json!([30, 90 * MS])
    );
    let warnings = whole["warnings"].to_string();
    for cause in [
        "no workload of ranks 3-5 of the job's 6",
        "3/pmc_perf.csv: line 1",
        "5/gable.json is damaged",
    ] {
        assert!(warnings.contains(cause), "{warnings}");
    }
    assert_eq!(analysis(directory.path(), "--ranks 0,4")["job"]["missing"], json!([4]));

    let page = directory.path().join("page.html");
    let text = stdout_of(gable().arg("analyze").arg(directory.path()).arg("--html").arg(&page));
    assert!(text.contains("Straggler  Rank 2, on node2, ran kernels for 180 ms"), "{text}");
    let Some(mut browser) = Browser::open(&page) else { return };
    let shown = browser.eval("document.querySelector('#ranks').innerText").to_string();
    assert!(shown.contains("Rank 2, on node2") && shown.contains("Spread over ranks"), "{shown}");
}

#[test]
fn a_rank_without_times_shows_no_balance() {
    let job = job(2, &[(0, 1), (1, 1)]);
    let mut rows = rows(&job.path().join("1"));
    let mut table = csv::Writer::from_path(job.path().join("1/pmc_perf.csv")).unwrap();
    table.write_record(rows[0].keys()).unwrap();
    for row in &mut rows {
        row.insert("End_Timestamp".into(), String::new());
        table.write_record(row.values()).unwrap();
    }
    table.flush().unwrap();
    let spread = &analysis(job.path(), "")["job"]["spread"][0];
    assert!(spread["max_ns"].as_u64() > Some(0) && spread["imbalance"].is_null(), "{spread}");
}

#[test]
fn another_kind_of_device_is_not_pooled() {
    let directory = job(3, &[(0, 4), (1, 1), (2, 1)]);
    let mut other = manifest(&directory.path().join("0"));
    other.device.model = "H100 PCIe".into();
    other.write(&directory.path().join("0")).unwrap();
    let whole = analysis(directory.path(), "");
    assert_eq!(
        json!([whole["kernels"][0]["total_ns"], whole["job"]["straggler"]]),
        json!([20 * MS, 0])
    );
    assert!(
        whole["warnings"]
            .to_string()
            .contains("rank 0 ran on a device with other roofs, H100 PCIe")
    );
    assert_eq!(analysis(directory.path(), "--ranks 0")["device"]["model"], "H100 PCIe");
}

#[test]
fn rocprof_computes_ranks_are_known_by_their_names_and_other_numbers_are_not_ranks() {
    let Some(workload) = shared("corpus/formats/1.x-rocblas_gemm4096-mi200") else { return };
    let [job, sizes] = [["0", "1"], ["128", "256"]].map(|names| {
        let directory = tempfile::tempdir().unwrap();
        names.iter().for_each(|name| {
            std::os::unix::fs::symlink(&workload, directory.path().join(name)).unwrap()
        });
        directory
    });
    let one = analysis(&workload, "");
    let both = analysis(job.path(), "");
    let calls = |analysis: &Value| analysis["kernels"][0]["calls"].as_u64().unwrap();
    assert_eq!(
        (calls(&both), &both["kernels"][0]["verdict"]["limiter"]),
        (2 * calls(&one), &one["kernels"][0]["verdict"]["limiter"])
    );
    assert_eq!(
        json!([
            both["job"]["size"],
            both["job"]["straggler"],
            both["job"]["ranks"][0]["waiting_ns"]
        ]),
        json!([2, null, null])
    );
    assert!(stderr_of(gable().arg("analyze").arg(sizes.path()), 1).contains("is not a workload"));
}

#[test]
fn jobs_are_compared_whole() {
    let base = job(2, &[(0, 1), (1, 1)]);
    let new = job(3, &[(0, 2), (1, 2), (2, 6)]);
    let compare = |flags: &str| {
        let mut command = gable();
        command.arg("compare").args([base.path(), new.path()]).args(flags.split(' '));
        command
    };
    let warnings = stderr_of(&mut compare("--fail-above 5"), 3);
    assert!(warnings.contains("has 2 ranks and") && warnings.contains("has 3"), "{warnings}");
    let text = stdout_of(&mut compare("-q"));
    assert!(text.contains("none → rank 2") && text.contains("On the slowest rank"), "{text}");
    let json: Value = stdout_of(&mut compare("--format json")).parse().unwrap();
    let comparison = &json["comparisons"][0];
    assert_eq!(
        json!([
            json["base"]["job"]["size"],
            comparison["new"]["job"]["straggler"],
            comparison["kernels"][0]["result"]
        ]),
        json!([2, 2, "slower"])
    );
}
