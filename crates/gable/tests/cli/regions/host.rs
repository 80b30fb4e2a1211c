//! Threads, resources, and what a program must not notice.

use std::process::Command;

use super::{HOST, Scratch, compile, rows, said};

#[test]
fn threads_are_followed_and_the_program_is_undisturbed() {
    let alone = said(Command::new(&*HOST).arg("threads"), Some(7)).out;
    assert_eq!(alone, "done, errno kept: 1\ncancelled: 1, dlerror: 0\n");
    let scratch = Scratch::new();
    assert_eq!(said(scratch.trace(&HOST).arg("threads"), Some(7)).out, alone);
    let calls = [(0, "pthread_barrier_wait", 9), (0, "pthread_create", 3), (0, "pthread_join", 4)];
    assert_eq!(scratch.region_tree(), rows(&calls));

    let scratch = Scratch::new();
    let variables = "TRACE_THREAD_BARRIERS=OFF";
    let mut command = scratch.launch("rocprof-sys-sample -P", variables, &HOST);
    assert_eq!(said(command.arg("threads"), Some(7)).out, alone);
    let profile =
        [(0, "host", 1), (1, "pthread_create", 3), (1, "pthread_join", 3), (0, "pthread_join", 1)];
    assert_eq!(scratch.profile("wall_clock"), rows(&profile));
}

#[test]
fn each_component_finds_what_its_region_used() {
    let scratch = Scratch::new();
    let variables = "TIMING_UNITS=msec MEMORY_UNITS=MiB TIMEMORY_COMPONENTS=wall_clock,cpu_clock,\
        cpu_util,thread_cpu_clock,user_clock,system_clock,peak_rss,num_minor_page_faults,\
        voluntary_context_switch";
    said(scratch.launch("rocprof-sys-run -P", variables, &HOST).arg("resources"), Some(0));
    let pages = (64 << 20) as f64 / 4096.0;
    for (component, region, range) in [
        ("peak_rss", "touch", 55.0..66.0),
        ("peak_rss", "sleep", 0.0..2.0),
        ("num_minor_page_faults", "touch", pages..pages + 100.0),
        ("voluntary_context_switch", "sleep", 10.0..30.0),
        ("wall_clock", "sleep", 100.0..f64::MAX),
        ("cpu_clock", "sleep", 0.0..25.0),
        ("cpu_util", "sleep", 0.0..25.0),
        ("cpu_clock", "compute", 50.0..75.0),
        ("thread_cpu_clock", "compute", 50.0..75.0),
    ] {
        let found = scratch.sum(component, region);
        assert!(range.contains(&found), "{component} of {region}: {found}");
    }
    let parts = scratch.sum("user_clock", "compute") + scratch.sum("system_clock", "compute");
    assert!((45.0..75.0).contains(&parts), "{parts}");
}

#[test]
fn what_regions_used_is_no_curve_in_a_recording_that_is_converted() {
    // The second rank never comes, so the recording is kept.
    let scratch = Scratch::new();
    let variables = "COLLAPSE_PROCESSES=ON TIMEMORY_COMPONENTS=cpu_clock";
    let mut command = scratch.launch("rocprof-sys-run -P", variables, &HOST);
    said(command.arg("resources").envs([("PMI_RANK", "0"), ("PMI_SIZE", "2")]), Some(0));
    let query = "SELECT DISTINCT name FROM rocpd_gauge ORDER BY name";
    let names = said(scratch.gable("query -f csv out").arg(query), Some(0)).out;
    assert!(names.contains("CPU load") && !names.contains("region"), "{names}");
}

#[test]
fn a_static_program_runs_and_gets_a_note() {
    let program = compile("cc", "host.c", "static", "-static -pthread -Wl,--no-fatal-warnings");
    let scratch = Scratch::new();
    let run =
        said(scratch.launch("rocprof-sys-run -H false", "", &program).arg("threads"), Some(7));
    assert!(run.out.starts_with("done") && run.err.contains("static"), "{}", run.err);
}
