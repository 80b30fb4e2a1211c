//! What the names `rocprofv3` and `rocprof-compute` do with the counters of a stand-in NVIDIA GPU.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::nvidia::{Row, StandIn, example, rows};
use crate::{stderr_of, stdout_of};

const READ: &str = "dram__bytes_read.sum";
const REQUESTS: &str = "idc__requests.sum";

fn tool(machine: &StandIn, name: &str, words: &str) -> Command {
    let mut command = machine.gable();
    command.arg0(name).args(words.split_whitespace());
    command
}

/// The counter and the value of each row.
fn counted(machine: &StandIn, directory: &str) -> Vec<(String, f64)> {
    let path = machine.path(&format!("{directory}/run_counter_collection.csv"));
    let rows = csv::Reader::from_path(path).unwrap().into_deserialize::<Row>().map(Result::unwrap);
    rows.map(|row| (row["Counter_Name"].clone(), row["Counter_Value"].parse().unwrap())).collect()
}

fn recorded(counter: &str, launches: &[usize]) -> Vec<(String, f64)> {
    let rows = rows(&example());
    launches.iter().map(|&at| (counter.into(), rows[at][counter].parse().unwrap())).collect()
}

#[test]
fn each_launch_has_its_own_count_in_rocprofv3s_files() {
    let machine = StandIn::new();
    let flags = "-o run --output-format csv json";
    let said = stderr_of(
        &mut tool(&machine, "rocprofv3", &format!("--pmc {READ} -d one {flags} -- ./app 0 1 2")),
        0,
    );
    assert!(said.contains("the program will run 2 times"), "{said}");
    assert_eq!(counted(&machine, "one"), recorded(READ, &[0, 1, 2]));
    let file: Value =
        fs::read_to_string(machine.path("one/run_results.json")).unwrap().parse().unwrap();
    let process = &file["rocprofiler-sdk-tool"][0];
    assert_eq!(process["callback_records"]["counter_collection"].as_array().unwrap().len(), 3);
    let kernel = &process["buffer_records"]["kernel_dispatch"][0];
    assert!(
        kernel["size"].as_u64() > Some(0) && kernel["dispatch_info"]["size"].as_u64() > Some(0)
    );

    fs::write(machine.path("in.txt"), format!("pmc: {READ}\npmc: {REQUESTS}\n")).unwrap();
    let jobs =
        json!({"jobs": [{"pmc": [READ], "kernel_include_regex": "triad"}, {"pmc": [REQUESTS]}]});
    fs::write(machine.path("in.json"), jobs.to_string()).unwrap();
    let both = format!("--pmc {READ} --pmc {REQUESTS}");
    for (input, directory, launches) in [
        ("-i in.txt", "a/pmc", &[0, 1][..]),
        ("-i in.json", "b/pass", &[0]),
        (&both, "c/pass", &[0, 1]),
    ] {
        stdout_of(&mut tool(
            &machine,
            "rocprofv3",
            &format!("{input} -d {} {flags} -- ./app 0 1", &directory[..1]),
        ));
        assert_eq!(counted(&machine, &format!("{directory}_1")), recorded(READ, launches));
        assert_eq!(counted(&machine, &format!("{directory}_2")), recorded(REQUESTS, &[0, 1]));
    }
}

#[test]
fn a_run_without_counts_keeps_its_trace_and_fails() {
    let machine = StandIn::new();
    let words = format!("--pmc {READ} -d out -o run --output-format csv -- ./app 0");
    let mut command = tool(&machine, "rocprofv3", &words);
    let said = stderr_of(command.env("STAND_IN_FAULT", "no-permission"), 1);
    assert!(said.contains("no kernel was counted") && !said.contains("Wrote"), "{said}");
    assert!(machine.path("out/run_kernel_trace.csv").exists());
}

#[test]
fn counters_are_listed_and_an_unknown_one_is_refused_before_the_program_runs() {
    let machine = StandIn::new();
    for (name, words) in [("rocprofv3", "-L"), ("rocprofv3-avail", "list --pmc")] {
        assert!(stdout_of(&mut tool(&machine, name, words)).lines().any(|line| line == READ));
    }
    let said =
        stderr_of(&mut tool(&machine, "rocprofv3", "--pmc dram__bytes_red.sum -- touch ran"), 1);
    assert!(said.contains(&format!("the nearest are {READ}")), "{said}");
    assert!(!machine.path("ran").exists());
}

#[test]
fn launches_are_chosen_by_what_made_them_and_the_page_is_opened() {
    let machine = StandIn::new();
    let program = "./app 0 push=step 1 push=inner 2 pop pop 3";
    stdout_of(&mut tool(
        &machine,
        "rocprof-compute",
        &format!("profile -p out --no-roof -b 17.2 --torch-trace -- {program}"),
    ));
    let analyze =
        |flags: &str| tool(&machine, "rocprof-compute", &format!("analyze -p out {flags}"));
    let listing = stdout_of(&mut analyze("--list-operators user"));
    assert!(listing.lines().any(|line| line.starts_with("step/inner ")), "{listing}");
    for (pattern, launches) in [("user:st*", &[1, 2][..]), ("*/inner", &[2]), ("step -d 1", &[1])] {
        let found: Value =
            stdout_of(&mut analyze(&format!("-f json --operator {pattern}"))).parse().unwrap();
        let mut names = Vec::from_iter(
            found["kernels"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()),
        );
        let rows = rows(&example());
        let mut expected = Vec::from_iter(launches.iter().map(|&at| &*rows[at]["Kernel_Name"]));
        names.sort();
        expected.sort();
        assert_eq!(names, expected, "{pattern}");
    }
    assert!(stderr_of(&mut analyze("--torch-operator step"), 1).contains("--list-operators"));

    let said =
        stderr_of(analyze("--gui").env("BROWSER", "true").env("TMPDIR", machine.path(".")), 0);
    let page = said.split("The page is ").nth(1).unwrap().split(". ").next().unwrap();
    assert!(fs::read_to_string(page).unwrap().contains("stream_triad"));
}
