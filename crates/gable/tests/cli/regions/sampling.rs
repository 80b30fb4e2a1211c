//! What the variables of rocprofiler-systems can have sampled.

use gable_testkit::prerequisite;

use super::{HOST, Scratch, said};

#[test]
fn only_the_chosen_threads_are_sampled() {
    for (flags, sampled) in
        [("-t 2", [false, false, true]), ("--realtime 500 0 0-1", [true, true, false])]
    {
        let scratch = Scratch::new();
        let line = format!("rocprof-sys-sample -F -w 0 {flags}");
        said(scratch.launch(&line, "", &HOST).arg("workers"), Some(0));
        let profile = scratch.profile("sampling_percent");
        let has = |name| profile.iter().any(|row| row.1 == name);
        assert_eq!(["main", "first_worker", "second_worker"].map(has), sampled, "{flags}");
    }
}

/// The program touches 16,384 pages, and spends most of its time on other things.
#[test]
fn a_sample_can_stand_for_so_many_page_faults() {
    let scratch = Scratch::new();
    let line = "rocprof-sys-sample -F -w 0 --sample-overflow perf::PERF_COUNT_SW_PAGE_FAULTS 512";
    let run = said(scratch.launch(line, "", &HOST).arg("resources"), Some(0));
    let Some(()) = prerequisite("perf events", (!run.err.contains("instead")).then_some(())) else {
        return;
    };
    let profile = scratch.profile("sampling_percent");
    let samples = profile.iter().find(|row| row.1 == "resources").unwrap().2;
    // Each processor that the thread visits keeps a count of its own.
    assert!((24..=33).contains(&samples), "{profile:?}");
    assert!(!scratch.path("out/sampling_cpu_clock.txt").exists());
}

#[test]
fn what_the_machine_cannot_sample_gets_one_warning_and_time_is_sampled() {
    let scratch = Scratch::new();
    let line = "rocprof-sys-sample -F -w 0 --sample-overflow PAPI_L2_DCM --cpus 99999 --gpus 999";
    let err = said(scratch.launch(line, "", &HOST).arg("workers"), Some(0)).err;
    for name in ["SAMPLING_OVERFLOW:", "SAMPLING_CPUS:", "SAMPLING_GPUS:"] {
        assert_eq!(err.matches(name).count(), 1, "{err}");
    }
    assert!(scratch.sum("sampling_cpu_clock", "spin") > 0.05);
}

#[test]
fn the_frequency_of_a_cpu_is_a_counter_in_each_trace() {
    let scratch = Scratch::new();
    let line = "rocprof-sys-run --cpus 0 --output-format rocpd";
    if said(scratch.launch(line, "", &HOST).arg("resources"), Some(0)).err.contains("no frequency")
    {
        // As on most Arm machines that are virtual.
        assert!(!std::fs::read_to_string("/proc/cpuinfo").unwrap().contains("cpu MHz"));
        return;
    }
    said(&mut scratch.gable("convert out -f pftrace"), Some(0));
    let query = "SELECT name, min(value) > 100 AND max(value) < 1e4 AS plausible FROM counter c
                 JOIN counter_track t ON t.id = track_id WHERE name LIKE '%frequency' GROUP BY 1";
    if let Some(rows) = scratch.perfetto("out_results.pftrace", query) {
        assert_eq!(rows, [serde_json::json!({"name": "CPU 0 frequency", "plausible": 1})]);
    }
}
