//! Where traces go, what is refused, and the old name.

use std::fs;

use super::{MARKERS, Scratch, census};
use crate::{stderr_of, stdout_of};

#[test]
fn the_programs_arguments_output_and_status_pass_through() {
    let scratch = Scratch::new();
    let mut command = scratch.trace("", "sh".as_ref());
    let output = command
        .args(["-c", "printf '[%s]' \"$@\"; exit 7", "sh", "--", "a b", "-d", ""])
        .output()
        .unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(7), &b"[--][a b][-d][]"[..]));
    assert!(String::from_utf8(output.stderr).unwrap().contains("the trace is empty"));
}

#[test]
fn a_missing_program_leaves_nothing_behind() {
    let scratch = Scratch::new();
    assert!(stderr_of(&mut scratch.trace("", "./absent".as_ref()), 1).contains("\"./absent\""));
    assert!(scratch.names_in(".").is_empty());
}

#[test]
fn an_earlier_trace_is_replaced_only_when_asked() {
    let scratch = Scratch::new();
    scratch.trace_markers("-f csv json", "ranges 1", 0);
    fs::write(scratch.path("out/notes.txt"), "mine").unwrap();
    let before = scratch.names_in("out");
    assert!(scratch.trace_markers("", "ranges 2", 1).contains("--overwrite"));
    assert_eq!(scratch.names_in("out"), before);

    fs::write(scratch.path("out/7_lost_records.csv"), "Process_Id,Lost_Records\n7,3\n").unwrap();
    scratch.trace_markers("--overwrite", "ranges 3", 0);
    assert_eq!(census(&scratch.only_process()), [("range", 3)]);
    assert_eq!(scratch.names_in("out")[1..], ["notes.txt"]);
}

#[test]
fn processes_that_would_share_a_name_get_their_own() {
    let scratch = Scratch::new();
    scratch.trace_markers("-o run", "die 9", 137);
    let child = scratch.processes()[1].process.identity.pid;
    assert_eq!(
        scratch.names_in("out"),
        [format!("run_{child}_results.db"), "run_results.db".into()]
    );
}

#[test]
fn ranks_share_a_directory_and_can_be_left_out() {
    let scratch = Scratch::new();
    for rank in ["0", "1", "2"] {
        let mut command =
            scratch.trace("-o %tag%-%rank%-of-{size} --profile-mpi-ranks 0,2-3", &MARKERS);
        command.args(["ranges", "1"]).env("OMPI_COMM_WORLD_SIZE", "3");
        stderr_of(command.env("OMPI_COMM_WORLD_RANK", rank).env("SLURM_PROCID", "0"), 0);
    }
    assert_eq!(scratch.names_in("out"), ["markers-0-of-3_results.db", "markers-2-of-3_results.db"]);
    let ranks: Vec<_> =
        scratch.processes().iter().map(|trace| trace.process.identity.rank).collect();
    assert_eq!(ranks, [Some(0), Some(2)]);
}

#[test]
fn the_old_name_writes_where_rocprofv3_does() {
    let scratch = Scratch::new();
    let run = |flags: &str, status| {
        let mut command =
            scratch.rocprofv3(&format!("--backend builtin --marker-trace {flags} --"));
        stderr_of(command.arg(&*MARKERS).args(["ranges", "4"]), status)
    };
    run("", 0);
    let [host] = scratch.names_in(".").try_into().unwrap();
    assert_eq!(host, fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim());
    let pid = super::load(&scratch.path(&host))[0].process.identity.pid;
    assert_eq!(scratch.names_in(&host), [format!("{pid}_results.db")]);

    assert_eq!(run("--stats true --output-format CSV -d out -o a --log-level error", 0), "");
    run("--output-format=json,pftrace -d out -o a", 0);
    let names = scratch.names_in("out");
    for ending in
        ["marker_api_trace.csv", "marker_api_stats.csv", "results.json", "results.pftrace"]
    {
        assert!(names.contains(&format!("a_{ending}")), "{names:?}");
    }
    assert!(run("-f json -d out -o a", 1).contains("a_results.json exists"));
    assert_eq!(scratch.names_in("out"), names);
}

#[test]
fn a_summary_has_a_row_for_each_name() {
    let scratch = Scratch::new();
    let table = stdout_of(
        scratch.trace("-S -u usec --summary-output-file stdout", &MARKERS).args(["ranges", "4"]),
    );
    let row = table.lines().find(|line| line.contains("range")).unwrap();
    assert_eq!(row.split_whitespace().take(3).collect::<Vec<_>>(), ["range", "MARKER_API", "4"]);
    assert!(table.contains("usec"));
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let scratch = Scratch::new();
    for (flags, name) in [
        ("--pmc A -P 1:1:1", "--collection-period"),
        ("-i counters.txt", "counters.txt"),
        ("-E mine.yaml", "-E"),
        ("--att-target-cu=1", "--att-target-cu"),
        ("--attach 1", "--pid"),
        ("--rccl-trace", "--rccl-trace"),
        ("-P 1:0:1", "--collection-period"),
        ("--kernel-include-regex (", "--kernel-include-regex"),
        ("--no-such-flag", "--no-such-flag"),
    ] {
        let said =
            stderr_of(&mut scratch.rocprofv3(&format!("--backend builtin {flags} -- true")), 2);
        assert!(said.contains(name), "{said}");
    }
    assert!(scratch.names_in(".").is_empty());
}
