//! Two real ranks on this machine, on both families of MPI.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use gable_testkit::program;

use super::{Scratch, compile, rows, said, text_rows};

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

/// Open MPI is not to be run by root, so the job has all that it needs in its own directory.
fn as_a_user(scratch: &Scratch, line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = scratch.command(words.next().unwrap().as_ref(), "");
    command.args(words).env("XDG_CACHE_HOME", scratch.path("cache")).env_remove("LD_LIBRARY_PATH");
    if scratch.path(".").metadata().unwrap().uid() == 0 {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn check(family: &str, flags: &str) {
    let (compiler, launcher) = (format!("mpicc.{family}"), format!("mpirun.{family}"));
    let Some(_) = program(&compiler).and(program(&launcher)) else { return };
    let scratch = Scratch::new();
    fs::set_permissions(scratch.path("."), Permissions::from_mode(0o777)).unwrap();
    // In another process, so that no child of this one holds them open for writing.
    let sources = [compile(&compiler, "mpi.c", family, ""), env!("CARGO_BIN_EXE_gable").into()];
    said(Command::new("cp").args(sources).arg(scratch.path(".")), Some(0));
    said(&mut as_a_user(&scratch, "./gable shims ."), Some(0));
    let run = |tool| {
        let line = format!("{launcher} -n 2 {flags} {tool} -- ./{family}");
        let run = said(&mut as_a_user(&scratch, &line), Some(0));
        assert_eq!(run.out, "got 6 from 0\n");
    };

    run("./gable trace --backend builtin -d out");
    let report = scratch.report();
    let calls = report["api_calls"].as_array().unwrap().iter().map(|call| {
        (call["name"].as_str().unwrap(), call["calls"].as_u64().unwrap(), call["bytes"].as_u64())
    });
    assert_eq!(super::sorted(calls.filter(|call| call.0.starts_with("MPI_")).collect()), CALLS);

    run("bin/rocprof-sys-sample -P");
    for (rank, transfer) in [(0, "MPI_Send"), (1, "MPI_Recv")] {
        let text = scratch.read(&format!("wall_clock-{rank}.txt"));
        assert!(text.contains(&format!("| |{rank}|0>>> {family} ")), "{text}");
        let mut found = text_rows(&text);
        found.retain(|row| !row.1.starts_with("pthread_"));
        let first = [(0, family, 1), (1, "MPI_Init", 1), (1, transfer, 3), (1, "MPI_Bcast", 1)];
        assert_eq!((&found[..4], found.len()), (&rows(&first)[..], 10));
    }
}

#[test]
fn open_mpi_calls_have_exact_counts_and_sizes() {
    check("openmpi", "--oversubscribe --mca btl self,vader");
}

#[test]
fn mpich_calls_have_exact_counts_and_sizes() {
    check("mpich", "-launcher fork");
}
