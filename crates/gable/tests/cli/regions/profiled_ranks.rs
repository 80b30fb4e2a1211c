//! Real MPI ranks under `gable profile` on the CPU.

use serde_json::{Value, json};

use super::mpi::{Job, MPICH, OPEN_MPI};
use super::{Scratch, said};

const PROFILE: &str = "./gable profile --device cpu --no-roof -p out";
/// Those of one sweep.
const FLOPS: u64 = 2 * 20_000;

fn analysis(scratch: &Scratch, words: &str) -> Value {
    said(&mut scratch.gable(&format!("analyze --format json {words}")), Some(0))
        .out
        .parse()
        .unwrap()
}

#[test]
fn four_real_ranks_have_exact_counts_and_their_straggler_is_named() {
    let Some(job) = Job::build(OPEN_MPI, "uneven.c", "-O2 -g -fPIE -pie") else { return };
    let scratch = &job.scratch;
    let run = said(&mut job.mpirun(4, PROFILE, ""), Some(0));
    for once in ["one run, on the CPU", "gable analyze out"] {
        assert_eq!(run.err.matches(once).count(), 1, "{}", run.err);
    }
    assert_eq!(run.out.matches("Verdict").count(), 1, "{}", run.out);
    assert_eq!(scratch.names_in("out"), ["0", "1", "2", "3"]);
    let flops = [500, 500, 2500, 500].map(|sweeps| 5 * sweeps * FLOPS);
    for (rank, flops) in flops.iter().enumerate() {
        let alone = analysis(scratch, &format!("out/{rank}"));
        let kernel = &alone["kernels"][0];
        assert_eq!(
            json!([kernel["name"], kernel["calls"], kernel["flops"], alone["job"]]),
            json!(["solve", 5, flops, null])
        );
    }

    let whole = analysis(scratch, "out");
    let kernel = &whole["kernels"][0];
    let job_json = &whole["job"];
    assert_eq!(json!([kernel["calls"], kernel["flops"]]), json!([20, flops.iter().sum::<u64>()]));
    assert_eq!(
        json!([job_json["size"], job_json["straggler"], job_json["spread"][0]["slowest_rank"]]),
        json!([4, 2, 2])
    );
    // The others spend the straggler's pauses in MPI, inside their ranges, and that is not kernel time.
    let [time, waiting, kernels] = ["duration_ns", "waiting_ns", "kernel_ns"]
        .map(|field| job_json["ranks"][0][field].as_f64().unwrap());
    assert!(waiting > 0.5e9 && kernels + waiting <= time, "{job_json}");

    let by_rank = "SELECT rank, sum(value) FROM 'tables/counters/*.parquet'
                   WHERE counter LIKE 'cpu__fp64%' GROUP BY 1 ORDER BY 1";
    if let Some(found) = super::parquet::assert_workload_totals(scratch, "out".as_ref(), &[by_rank])
    {
        assert_eq!(
            found[0],
            Value::from_iter(
                flops.iter().zip(0..).map(|(&flops, rank)| json!([rank, flops as f64]))
            )
        );
    }
    let refused = job.mpirun(4, PROFILE, "").output().unwrap();
    assert!(
        !refused.status.success()
            && String::from_utf8_lossy(&refused.stderr).contains("--overwrite")
    );
}

#[test]
fn spinning_in_mpich_is_no_hot_function() {
    let Some(job) = Job::build(MPICH, "uneven.c", "-O2 -g -fPIE -pie") else { return };
    said(&mut job.mpirun(3, &format!("{PROFILE} --cpu-kernels functions"), ""), Some(0));
    let whole = analysis(&job.scratch, "out");
    let relax = &whole["kernels"][0];
    assert_eq!(
        json!([relax["name"], relax["calls"], relax["flops"]]),
        json!(["relax", 17_500, 17_500 * FLOPS])
    );
    let rank = &whole["job"]["ranks"][0];
    assert!(rank["waiting_ns"].as_f64() > rank["kernel_ns"].as_f64().or(Some(0.0)), "{rank}");
    assert_eq!(whole["job"]["straggler"], 2);
}

#[test]
fn a_real_rank_that_dies_is_named_and_ends_the_job() {
    let Some(job) = Job::build(OPEN_MPI, "uneven.c", "-O2 -fPIE -pie") else { return };
    assert!(!job.mpirun(2, PROFILE, "").arg("die").output().unwrap().status.success());
    let dead = analysis(&job.scratch, "out --ranks 1");
    assert_eq!(
        json!([dead["kernels"][0]["calls"], dead["kernels"][0]["flops"]]),
        json!([3, 3 * 500 * FLOPS])
    );
    let warnings = analysis(&job.scratch, "out")["warnings"].to_string();
    assert!(warnings.contains("rank 1 was ended by signal: 9 (SIGKILL)"), "{warnings}");
}
