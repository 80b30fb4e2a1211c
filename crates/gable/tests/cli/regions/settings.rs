//! The flags, variables, configuration files and output names of rocprofiler-systems.

use std::fs;

use super::{Scratch, rows, said};

fn run(scratch: &Scratch, line: &str, variables: &str, code: i32) -> String {
    said(&mut scratch.launch(line, variables, "true".as_ref()), Some(code)).err
}

#[test]
fn by_default_a_trace_goes_to_a_dated_directory_under_its_process_id() {
    let scratch = Scratch::new();
    run(&scratch, "rocprof-sys-run", "OUTPUT_PATH= TIME_OUTPUT= USE_PID=", 0);
    let [date] = scratch.names_in("rocprofsys-true-output").try_into().unwrap();
    let names = scratch.names_in(&format!("rocprofsys-true-output/{date}")).join(" ");
    let pattern = r"^\d{4}-\d\d-\d\d_\d\d\.\d\d metadata-\d+\.json perfetto-trace-\d+\.proto$";
    assert!(regex::Regex::new(pattern).unwrap().is_match(&format!("{date} {names}")), "{names}");
}

#[test]
fn flags_beat_variables_and_those_beat_files() {
    let scratch = Scratch::new();
    let text = "\u{feff}$TOOL = %tag%\r\nROCPROFSYS_OUTPUT_PREFIX = $TOOL-\r\nROCPROFSYS_PROFILE = on\r\n\
                ROCPROFSYS_JSON_OUTPUT = off\r\nROCPROFSYS_TREE_OUTPUT = off\r\nROCPROFSYS_OUTPUT_PATH = file";
    fs::write(scratch.path(".rocprof-sys.cfg"), text).unwrap();
    run(&scratch, "rocprof-sys-run", "", 0);
    assert_eq!(scratch.names_in("out"), ["true-metadata.json", "true-wall_clock.txt"]);
    run(&scratch, "rocprof-sys-run -o flag sub/ --output-format rocpd", "", 0);
    assert_eq!(scratch.names_in("flag/sub"), ["metadata.json", "rocpd.db"]);
    run(&scratch, "rocprof-sys-run --trace-file mine.pb", "CONFIG_FILE= OUTPUT_PATH=none", 0);
    assert_eq!(scratch.names_in("none"), ["metadata.json", "mine.pb"]);
}

#[test]
fn an_earlier_run_is_replaced_only_when_asked() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("out")).unwrap();
    fs::write(scratch.path("out/wall_clock.txt"), "old").unwrap();
    assert!(run(&scratch, "rocprof-sys-run -P", "", 0).contains("from an earlier run"));
    assert_eq!((&*scratch.read("wall_clock.txt"), scratch.names_in("out").len()), ("old", 4));
    run(&scratch, "rocprof-sys-run -P --overwrite", "", 0);
    assert_eq!(scratch.profile("wall_clock"), rows(&[(0, "true", 1)]));
}

#[test]
fn a_variable_that_is_not_honoured_gets_one_warning() {
    let scratch = Scratch::new();
    let variables = "ROCM_EVENTS=x USE_UCX=ON SAMPLING_GPUS=all TIMEMORY_COMPONENTS=page_rss";
    let mut command = scratch.launch("rocprof-sys-run", variables, "sh".as_ref());
    let err = said(command.args(["-c", "/bin/true; /bin/true"]), Some(0)).err;
    let warnings: Vec<_> = err.lines().filter(|line| line.starts_with("warning")).collect();
    assert_eq!(warnings.len(), 3, "{err}");
    for (warning, name) in warnings.iter().zip(["page_rss", "ROCM_EVENTS", "USE_UCX"]) {
        assert!(warning.contains(name), "{err}");
    }
}

#[test]
fn what_cannot_be_done_is_refused_by_name_before_anything_runs() {
    let scratch = Scratch::new();
    for (flags, variables, code, named) in [
        ("-C PAPI_TOT_CYCLES", "", 2, "the nearest are PAPI_TOT_CYC"),
        ("--preset hpc", "", 2, "--preset"),
        ("-I ucx", "", 2, "ucx"),
        ("--cputime 100 0 main", "", 2, "CPUTIME_TIDS"),
        ("-f fast", "", 2, "SAMPLING_FREQ"),
        ("-w -1", "", 2, "_DELAY"),
        ("-T", "PROFILE=maybe", 2, "ROCPROFSYS_PROFILE"),
        ("-c missing.cfg", "", 1, "missing.cfg"),
    ] {
        let err = run(&scratch, &format!("rocprof-sys-sample {flags}"), variables, code);
        assert!(err.contains(named), "{err}");
    }
    assert!(scratch.names_in(".").is_empty());
}

#[test]
fn regions_before_the_window_are_left_out() {
    let scratch = Scratch::new();
    said(scratch.launch("rocprof-sys-run -P -w 1000", "", &super::HOST).arg("threads"), Some(7));
    assert_eq!(scratch.profile("wall_clock"), rows(&[(0, "host", 1)]));
}

#[test]
fn categories_choose_what_is_recorded() {
    let calls = [(0, "pthread_barrier_wait", 9), (0, "pthread_create", 3), (0, "pthread_join", 4)];
    for (variables, expected, warnings) in [
        ("DISABLE_CATEGORIES=pthread,timer_sampling", &[(0, "host", 1)][..], 0),
        ("ENABLE_CATEGORIES=Pthread;numa", &calls, 1),
        ("ENABLE_CATEGORIES=host,pthread DISABLE_CATEGORIES=host", &calls, 0),
    ] {
        let scratch = Scratch::new();
        let variables = format!("{variables} COLLAPSE_THREADS=ON");
        let mut command =
            scratch.launch("rocprof-sys-sample -F -w 0 -f 10000", &variables, &super::HOST);
        let err = said(command.arg("threads"), Some(7)).err;
        assert_eq!(super::sorted(scratch.profile("wall_clock")), rows(expected));
        assert_eq!(err.matches("has no category numa").count(), warnings, "{err}");
        assert!(!scratch.path("out/sampling_percent.txt").exists());
    }
}

#[test]
fn a_program_and_its_children_can_share_their_files() {
    let scratch = Scratch::new();
    let mut command = scratch.launch("rocprof-sys-run -P", "COLLAPSE_PROCESSES=ON", "sh".as_ref());
    said(command.args(["-c", "/bin/true; /bin/true; exit"]), Some(0));
    assert_eq!(scratch.profile("wall_clock"), rows(&[(0, "sh", 1), (0, "true", 2)]));
}
