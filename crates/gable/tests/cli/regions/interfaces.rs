//! The rest of rocprofiler-systems: its interfaces for C and Python, presets, and its other tools.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use super::*;

const LINKING: &str = "-O2 -g -pthread -Iinclude -Llib -lrocprof-sys-user";

static USER: LazyLock<PathBuf> =
    LazyLock::new(|| compile("cc", "user_interface.c", "user_interface", LINKING));

fn tool(scratch: &Scratch, line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = scratch.command(&PREFIX.join("bin").join(words.next().unwrap()), "");
    command.args(words);
    command
}

fn calls(profile: &[Row], name: &str) -> u64 {
    profile.iter().filter(|row| row.1.contains(name)).map(|row| row.2).sum()
}

#[test]
fn regions_pauses_locks_and_events_are_counted() {
    let scratch = Scratch::new();
    let line = "rocprof-sys-run -PT -I mutex-locks rw-locks -C perf::PAGE-FAULTS";
    let said = said(&mut scratch.launch(line, "", &USER), Some(0));
    let profile = scratch.profile("wall_clock");
    let names = ["locks", "paused", "other", "last", "mutex_lock", "rwlock_rdlock", "_unlock"];
    assert_eq!(names.map(|name| calls(&profile, name)), [1, 0, 1, 1, 3, 3, 6], "{profile:?}");
    if prerequisite("perf events", (!said.err.contains("let you count")).then_some(())).is_some() {
        assert!((1000.0..1010.0).contains(&scratch.sum("PERF_COUNT_SW_PAGE_FAULTS", "touch")));
    }
    let native = Scratch::new();
    stdout_of(&mut native.trace(&USER));
    assert_eq!(["last", "mutex"].map(|name| calls(&native.region_tree(), name)), [1, 0]);
}

#[test]
fn only_selected_regions_are_recorded() {
    let scratch = Scratch::new();
    stdout_of(&mut scratch.launch("rocsys -P --selected-regions started,pushed", "", &USER));
    let names = scratch.profile("wall_clock").into_iter().map(|row| row.1).collect();
    assert_eq!(sorted(names), ["in pushed", "in started", "pushed", "started", "user_interface"]);
}

#[test]
fn each_task_and_target_region_is_counted_once() {
    let mut programs =
        vec![(compile("gcc", "tasks.c", "tasks", "-g -fopenmp -DTARGET -foffload=disable"), 2)];
    let clang = |clang: PathBuf| {
        (compile(clang.to_str().unwrap(), "tasks.c", "tasks-ompt", "-g -fopenmp"), 0)
    };
    programs.extend(program("clang").map(clang));
    for (program, targets) in programs {
        let scratch = Scratch::new();
        stdout_of(&mut scratch.launch("rocprof-sys-run -P --parallel=openmp", "", &program));
        let profile = scratch.profile("wall_clock");
        let counts = ["leaf [omp task", "[omp task", "[omp target"].map(|it| calls(&profile, it));
        assert_eq!(counts, [12, 18, targets], "{profile:?}");
    }
}

#[test]
fn pythons_calls_are_counted_with_a_launcher_and_without() {
    let Some(python) = program("python3") else { return };
    let scratch = Scratch::new();
    let script = "import threading, rocprofsys\n\
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\n\
        def skipped(): fib(2)\n\
        @rocprofsys.noprofile\ndef hidden(): fib(2)\n\
        @rocprofsys.profile()\ndef run():\n    \
            with rocprofsys.user.region('mine'): fib(5), skipped(), hidden()\n    \
            thread = threading.Thread(target=fib, args=[1]); thread.start(); thread.join()\n\
        run(), fib(1)\n";
    fs::write(scratch.path("app.py"), script).unwrap();
    let counts = |command: &mut Command| {
        let _ = fs::remove_dir_all(scratch.path("out"));
        said(command.env("ROCPROFSYS_PROFILE", "ON"), Some(0));
        let profile = scratch.profile("wall_clock");
        ["fib", "skipped", "hidden", "mine"].map(|name| calls(&profile, name))
    };
    assert_eq!(counts(&mut tool(&scratch, "rocprof-sys-python -- app.py")), [20, 1, 0, 1]);
    assert_eq!(
        counts(&mut tool(&scratch, "rocsys python -b -E ^skip --label file line -- app.py")),
        [16, 0, 0, 1]
    );
    assert!(scratch.read("wall_clock.txt").contains("[fib][app.py:2]"));
    let mut alone = scratch.command(&python, "");
    alone.arg("app.py").env("PYTHONPATH", PREFIX.join("lib/python/site-packages"));
    assert_eq!(counts(&mut alone), [19, 1, 0, 1]);
}

#[test]
fn every_listed_setting_is_honoured_and_every_preset_runs() {
    let scratch = Scratch::new();
    for file in ["all.cfg", "all.json"] {
        stdout_of(&mut tool(&scratch, &format!("rocprof-sys-avail --all -G {file}")));
        let line = format!("rocprof-sys-run --overwrite -c {file} -- true");
        assert!(!said(&mut tool(&scratch, &line), Some(0)).err.contains("warning"));
    }
    assert!(said(&mut tool(&scratch, "rocsys avail -G all.cfg"), Some(1)).err.contains("--force"));
    let listed = stdout_of(
        tool(&scratch, "rocprof-sys-avail -bv -r MAX_W").env("OMNITRACE_MAX_WIDTH", "77"),
    );
    assert!(listed.lines().last().unwrap().split_whitespace().eq(["ROCPROFSYS_MAX_WIDTH", "77"]));

    let presets = stdout_of(&mut tool(&scratch, "rocprof-sys-run --list-presets"));
    let names =
        Vec::from_iter(presets.lines().filter_map(|line| Some(line.split_once(" - ")?.0.trim())));
    assert_eq!(names.len(), 11);
    for name in names {
        let line = format!("rocprof-sys-run --overwrite --preset={name} -- true");
        let err = said(&mut tool(&scratch, &line), Some(0)).err;
        assert_eq!(err.contains("not honoured"), name == "trace-hw-counters", "{err}");
    }
    stdout_of(&mut tool(
        &scratch,
        "rocprof-sys-run --preset=profile-only --export-config=mine.json",
    ));
    fs::remove_dir_all(scratch.path("out")).unwrap();
    stdout_of(&mut scratch.launch("rocprof-sys-run --preset=mine.json", "", &USER));
    assert!(scratch.profile("wall_clock").iter().all(|row| row.0 == 0));
}

#[test]
fn omnitraces_names_and_the_filter_of_ranks_work() {
    let scratch = Scratch::new();
    let mut run =
        tool(&scratch, "omnitrace-run --rank-filter-output 1-2 --rank-filter-id MINE -- true");
    run.env_remove("ROCPROFSYS_OUTPUT_PATH").env("OMNITRACE_USE_TIMEMORY", "ON");
    stdout_of(run.env("MINE", "3"));
    assert!(!scratch.path("omnitrace-true-output/wall_clock.txt").exists());
    stdout_of(run.env("MINE", "2"));
    assert!(scratch.path("omnitrace-true-output/wall_clock.txt").exists());
}

#[test]
fn attaching_ends_at_enter() {
    let scratch = Scratch::new();
    let mut busy = Command::new("sh").args(["-c", "while :; do :; done"]).spawn().unwrap();
    let line = format!("rocprof-sys-attach -p {} -o out -F perfetto,rocpd", busy.id());
    let mut attach =
        tool(&scratch, &line).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(attach.stderr.take().unwrap()));
    lines.find(|line| line.as_ref().unwrap().contains("Recording"));
    attach.stdin.take().unwrap().write_all(b"\n").unwrap();
    let rest = Vec::from_iter(lines);
    let status = attach.wait().unwrap();
    busy.kill().unwrap();
    busy.wait().unwrap();
    assert!(status.success(), "{rest:?}");
    let directory = format!("out/{}/{}", scratch.names_in("out")[0], busy.id());
    assert!(scratch.names_in(&directory).iter().any(|name| name.ends_with(".pftrace")));
}

/// `bench/causal.py` compares the predictions with the truth.
#[test]
fn experiments_delay_the_other_threads_and_add_to_their_files() {
    let program = compile("cc", "critical_path.c", "critical_path", LINKING);
    let scratch = Scratch::new();
    let run = |flags: &str, code| {
        let mut command = scratch.launch(&format!("rocprof-sys-causal {flags}"), "", &program);
        said(command.args(["60", "50", "35", "30"]), Some(code))
    };
    run("-s 50 -F ^first$ -b timer", 0);
    let table = run("-e -m line -s 0 100 -F ^longest$", 0).out;
    assert!(table.contains("critical_path.c:") && table.contains("100%"), "{table}");
    assert!(run("-F nothing", 1).err.contains("no function or line"));
    assert!(run("-s 120", 2).err.contains("--speedups"));

    let json: Value = scratch.read("causal/experiments.json").parse().unwrap();
    let runs = json["rocprofsys"]["causal"]["records"].as_array().unwrap();
    let firsts = Vec::from_iter(runs.iter().map(|run| &run["experiments"][0]));
    assert_eq!(firsts[0]["selection"]["info"]["dfunc"], "first");
    assert_eq!(firsts[0]["progress_points"][0]["name"], "round");
    assert_eq!(Vec::from_iter(firsts.iter().map(|it| it["total_delay"] != 0)), [true, false, true]);
    let coz = scratch.read("causal/experiments.coz");
    assert!(
        coz.contains("\tselected=first\tspeedup=0.50\t") && coz.matches("startup").count() == 3
    );
}
