//! Two real ranks on this machine, on both families of MPI.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use gable_testkit::program;
use serde_json::{Value, json};

use super::{Scratch, compile, mpi_calls, rows, said, text_rows};

const NOBODY: u32 = 65534;

/// The name, the calls and the bytes, over both ranks.
const CALLS: [(&str, u64, Option<u64>); 10] = [
    ("MPI_Allgather", 2, Some(64)),
    ("MPI_Allreduce", 2, Some(80)),
    ("MPI_Alltoallv", 2, Some(64)),
    ("MPI_Barrier", 2, None),
    ("MPI_Bcast", 2, Some(96)),
    ("MPI_Finalize", 2, None),
    ("MPI_Init", 2, None),
    ("MPI_Recv", 3, Some(240)),
    ("MPI_Send", 3, Some(240)),
    ("MPI_Sendrecv", 2, Some(112)),
];

/// An MPI, and what keeps its jobs on this machine.
#[derive(Clone, Copy)]
pub(super) struct Family(&'static str, &'static str);

pub(super) const OPEN_MPI: Family = Family("openmpi", "--oversubscribe --mca btl self,vader");
pub(super) const MPICH: Family = Family("mpich", "-launcher fork");

/// A program that is built with one MPI and is called `app`. Open MPI is not to be run by root, so
/// the job has all that it needs in its own directory.
pub(super) struct Job {
    pub scratch: Scratch,
    family: Family,
}

impl Job {
    pub fn build(family: Family, source: &str, flags: &str) -> Option<Self> {
        let language = if source.ends_with(".c") { "mpicc" } else { "mpif90" };
        let compiler = format!("{language}.{}", family.0);
        program(&compiler).and(program(&format!("mpirun.{}", family.0)))?;
        let job = Self { scratch: Scratch::new(), family };
        let home = job.scratch.path(".");
        fs::set_permissions(&home, Permissions::from_mode(0o777)).unwrap();
        compile(&compiler, source, home.join("app").to_str().unwrap(), flags);
        // In another process, so that no child of this one holds it open for writing.
        said(Command::new("cp").arg(env!("CARGO_BIN_EXE_gable")).arg(home), Some(0));
        said(&mut job.as_a_user("./gable shims .", ""), Some(0));
        Some(job)
    }

    fn as_a_user(&self, line: &str, variables: &str) -> Command {
        let scratch = &self.scratch;
        let mut words = line.split_whitespace();
        let mut command = scratch.command(words.next().unwrap().as_ref(), variables);
        command.args(words).env("XDG_CACHE_HOME", scratch.path("cache"));
        command.env_remove("LD_LIBRARY_PATH");
        if scratch.path(".").metadata().unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Runs the program under a tool on each rank.
    pub fn mpirun(&self, ranks: u32, tool: &str, variables: &str) -> Command {
        let Family(name, flags) = self.family;
        self.as_a_user(&format!("mpirun.{name} -n {ranks} {flags} {tool} -- ./app"), variables)
    }

    /// Traces two ranks, and gives what they printed.
    fn trace(&self) -> String {
        said(&mut self.mpirun(2, "./gable trace --backend builtin -d out", ""), Some(0)).out
    }
}

fn by_peer(report: &Value) -> Value {
    let all = report["messages"].as_array().unwrap().iter().filter(|it| !it["peer"].is_null());
    all.map(|it| {
        json!(["rank", "name", "peer", "most_bytes", "calls", "bytes"].map(|key| &it[key]))
    })
    .collect()
}

#[test]
fn a_peer_is_a_rank_of_the_whole_job() {
    for family in [OPEN_MPI, MPICH] {
        let Some(job) = Job::build(family, "mpi_peers.c", "") else { return };
        said(&mut job.mpirun(3, "./gable trace --backend builtin -d out", ""), Some(0));
        let expected = json!([
            [0, "MPI_Recv", 2, 4, 1, 4],
            [0, "MPI_Recv", 2, 4096, 1, 4000],
            [1, "MPI_Put", 0, 16, 1, 8],
            [1, "MPI_Recv", 2, 16, 1, 12],
            [2, "MPI_Send", 0, 4, 1, 4],
            [2, "MPI_Send", 0, 4096, 1, 4000],
            [2, "MPI_Send", 1, 16, 1, 12],
        ]);
        assert_eq!(by_peer(&job.scratch.report()), expected);
    }
}

fn check_calls(family: Family) {
    let Some(job) = Job::build(family, "mpi.c", "") else { return };
    let scratch = &job.scratch;
    assert_eq!(job.trace(), "got 6 from 0\n");
    assert_eq!(mpi_calls(&scratch.report()), CALLS);
    let expected = json!([
        [0, "MPI_Send", 1, 256, 3, 240],
        [0, "MPI_Sendrecv", 1, 64, 1, 56],
        [1, "MPI_Recv", 0, 256, 3, 240],
        [1, "MPI_Sendrecv", 0, 64, 1, 56],
    ]);
    assert_eq!(by_peer(&scratch.report()), expected);
    for flags in ["json", "csv", "csv --csv-layout rocprofv3"] {
        let directory = flags.replace(' ', "");
        said(&mut scratch.gable(&format!("convert out -d {directory} -f {flags}")), Some(0));
        let report = said(&mut scratch.gable(&format!("report {directory} -f json")), Some(0));
        assert_eq!(mpi_calls(&report.out.parse().unwrap()), CALLS, "{flags}");
    }

    assert_eq!(
        said(&mut job.mpirun(2, "bin/rocprof-sys-sample -P", ""), Some(0)).out,
        "got 6 from 0\n"
    );
    for (rank, transfer) in [(0, "MPI_Send"), (1, "MPI_Recv")] {
        let text = scratch.read(&format!("wall_clock-{rank}.txt"));
        assert!(text.contains(&format!("| |{rank}|0>>> app ")), "{text}");
        let mut found = text_rows(&text);
        found.retain(|row| !row.1.starts_with("pthread_"));
        let first = [(0, "app", 1), (1, "MPI_Init", 1), (1, transfer, 3), (1, "MPI_Bcast", 1)];
        assert_eq!((&found[..4], found.len()), (&rows(&first)[..], 10));
    }
}

#[test]
fn open_mpi_calls_have_exact_counts_and_sizes() {
    check_calls(OPEN_MPI);
}

#[test]
fn mpich_calls_have_exact_counts_and_sizes() {
    check_calls(MPICH);
}

#[test]
fn large_count_calls_have_their_sizes_and_count_as_waiting() {
    for binding in ["-Wl,-z,lazy -no-pie", "-Wl,-z,now -Wl,-z,relro", "-fno-plt"] {
        let Some(job) = Job::build(MPICH, "mpi_large.c", binding) else { return };
        assert_eq!(job.trace(), "large\n");
        let report = job.scratch.report();
        let expected = [
            ("MPI_Allreduce_c", 2, Some(80)),
            ("MPI_Alltoallv_c", 2, Some(64)),
            ("MPI_Finalize", 2, None),
            ("MPI_Init", 2, None),
            ("MPI_Irecv_c", 2, Some(10_000_000_000)),
            ("MPI_Recv_c", 1, Some(80)),
            ("MPI_Send_c", 1, Some(80)),
            ("MPI_Wait", 2, None),
        ];
        assert_eq!(mpi_calls(&report), expected, "{binding}");
        assert_eq!(report["job"]["straggler"], 0, "{binding}");
    }
}

#[test]
fn a_library_that_is_opened_late_has_its_large_count_calls_recorded() {
    let Some(job) = Job::build(MPICH, "mpi_late.c", "-ldl") else { return };
    let library = job.scratch.path("late.so");
    compile("mpicc.mpich", "mpi_late.c", library.to_str().unwrap(), "-DLIBRARY -shared -fPIC");
    job.trace();
    assert!(mpi_calls(&job.scratch.report()).contains(&("MPI_Bcast_c", 2, Some(8))));
}

#[test]
fn an_mpi_without_large_count_calls_does_not_seem_to_have_them() {
    let Some(job) = Job::build(OPEN_MPI, "mpi_large.c", "") else { return };
    assert_eq!(job.trace(), "plain\n");
}

#[test]
fn each_call_of_each_fortran_binding_counts_once() {
    for (family, binding) in
        [OPEN_MPI, MPICH].into_iter().flat_map(|at| [(at, "mpi"), (at, "mpi_f08")])
    {
        let Some(job) = Job::build(family, "mpi.F90", &format!("-DBINDING={binding}")) else {
            return;
        };
        assert_eq!(job.trace(), "2 3\n");
        let expected = [
            ("MPI_Allreduce", 2, Some(320)),
            ("MPI_Barrier", 2, None),
            ("MPI_Finalize", 2, None),
            ("MPI_Init", 2, None),
            ("MPI_Recv", 3, Some(240)),
            ("MPI_Send", 3, Some(240)),
        ];
        assert_eq!(mpi_calls(&job.scratch.report()), expected, "{} {binding}", family.0);
    }
}

#[test]
fn files_have_sizes_and_a_loop_of_polls_is_folded() {
    for family in [OPEN_MPI, MPICH] {
        let Some(job) = Job::build(family, "mpi_files.c", "") else { return };
        let polls: u64 = job.trace().trim().strip_prefix("6 ").unwrap().parse().unwrap();
        let report = job.scratch.report();
        let (polling, others): (Vec<_>, Vec<_>) = (mpi_calls(&report).into_iter())
            .partition(|call| ["MPI polling", "MPI_Test"].contains(&call.0));
        let expected = [
            ("MPI_Barrier", 2, None),
            ("MPI_File_close", 2, None),
            ("MPI_File_open", 2, None),
            ("MPI_File_read_at", 2, Some(80)),
            ("MPI_File_sync", 2, None),
            ("MPI_File_write_at_all", 2, Some(80)),
            ("MPI_Finalize", 2, None),
            ("MPI_Init", 2, None),
            ("MPI_Iprobe", 6, None),
            ("MPI_Irecv", 1, Some(4)),
            ("MPI_Send", 1, Some(4)),
        ];
        assert_eq!(others, expected, "{}", family.0);
        assert!(
            polling.len() == 2 && polling[0].1 + polling[1].1 < polls,
            "{polling:?} of {polls}"
        );
    }
}

#[test]
fn work_between_polls_is_work() {
    let Some(job) = Job::build(OPEN_MPI, "mpi_polls.c", "") else { return };
    job.trace();
    assert_eq!(job.scratch.report()["job"]["straggler"], 1);
}

#[test]
fn the_insides_of_mpi_are_one_function_and_a_log_has_no_colours() {
    // A profile reads all counters at each call of MPI, so 800,000 polls would take minutes.
    let Some(job) = Job::build(OPEN_MPI, "mpi_polls.c", "-DRARITY=200") else { return };
    let tool = "./gable profile --device cpu --no-roof -p out";
    let super::Said { out, err } = said(job.mpirun(2, tool, "").env("TERM", "xterm"), Some(0));
    assert!(out.contains("Verdict") && !(out + &err).contains('\x1b'));
    let report = job.scratch.report();
    let functions = report["hot_functions"].as_array().unwrap();
    assert!(functions.iter().any(|it| it["name"] == "[MPI]"));
    let is_inside = |it: &&Value| {
        ["opal_", "mca_", "ompi_"]
            .iter()
            .any(|start| it["name"].as_str().unwrap().starts_with(start))
    };
    assert_eq!(functions.iter().find(is_inside), None);
}

#[test]
fn ranks_can_share_their_profiles_and_their_trace() {
    let Some(job) = Job::build(OPEN_MPI, "mpi.c", "") else { return };
    let scratch = &job.scratch;
    let variables = "COLLAPSE_PROCESSES=ON DISABLE_CATEGORIES=pthread";
    said(&mut job.mpirun(2, "bin/rocprof-sys-run -P -T", variables), Some(0));
    let names =
        "metadata-0.json metadata-1.json perfetto-trace.proto wall_clock.json wall_clock.txt";
    assert_eq!(scratch.names_in("out").join(" "), names);
    let mut expected = rows(&CALLS.map(|(name, calls, _)| (1, name, calls)));
    expected.insert(0, (0, "app".into(), 2));
    assert_eq!(super::sorted(scratch.profile("wall_clock")), expected);
    if let Some(found) = scratch.perfetto_rows() {
        assert_eq!(found, expected);
    }
}

#[test]
fn ranks_that_are_late_in_turn_are_named_and_neither_is_the_straggler() {
    let Some(job) = Job::build(MPICH, "turns.c", "") else { return };
    job.trace();
    let report = job.scratch.report();
    assert!(report["job"]["straggler"].is_null(), "{}", report["job"]);
    assert_eq!(report["job"]["lateness"]["collectives"], 12);
    let message = report["findings"][0]["message"].as_str().unwrap();
    assert!(message.contains("MPI_Allreduce. The late rank changes"), "{message}");
}
