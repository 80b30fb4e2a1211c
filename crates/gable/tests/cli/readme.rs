//! The README and the guide against the product. Blocks of `sh` are run; those of `console` need a
//! GPU, or stand for a command that the guide has too.

#![cfg(target_arch = "x86_64")]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gable_testkit::{program, project_root};
use serde_json::Value;

use crate::python::with_pytorch;
use crate::{gable, stdout_of};

const SET_UP: &str = "Before you start";
const TRAINING: [&str; 3] =
    ["A training step", "Fix it, and measure the gain", "A trace of `torch.profiler`"];
const KERNEL: [&str; 4] =
    ["A kernel", "Fix it, and compare", "Follow the next verdict", "A gate in CI"];
const JOB: [&str; 1] = ["An MPI job"];
const RECORDED: [&str; 2] = ["The same on a GPU", "A trace from another machine"];

fn page(name: &str) -> String {
    fs::read_to_string(project_root().join(name)).unwrap()
}

/// The guide's headings, each with the text up to the next.
fn sections() -> Vec<(String, String)> {
    let guide = page("docs/guide.md");
    let parts = guide.split("\n##").skip(1).map(|part| part.split_once('\n').unwrap());
    parts.map(|(heading, text)| (heading.trim_matches(['#', ' ']).into(), text.into())).collect()
}

fn section(heading: &str) -> String {
    let found = sections().into_iter().find(|(name, _)| name == heading);
    found.unwrap_or_else(|| panic!("the guide has no heading {heading:?}")).1
}

/// The fenced blocks in a language. Samples of output have none.
fn blocks(text: &str, language: &str) -> Vec<String> {
    let fenced = text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    fenced.filter(|(name, _)| *name == language).map(|(_, block)| block.into()).collect()
}

#[track_caller]
fn assert_shows(output: &str, sample: &str) {
    for shown in sample.split("\n…\n") {
        assert!(output.contains(shown.trim()), "{shown}\nis not in\n{output}");
    }
}

/// For output that varies: the guide and the product both have each of these phrases.
#[track_caller]
fn assert_both_say(output: &str, phrases: &[&str]) {
    let guide = page("docs/guide.md");
    for phrase in phrases {
        assert!(guide.contains(phrase), "{phrase:?} is not in the guide");
        assert!(output.contains(phrase), "{phrase:?} is not in\n{output}");
    }
}

/// A checkout that has only the examples, in which the commands of a page are run.
struct Checkout(tempfile::TempDir);

impl Checkout {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let examples = project_root().join("examples");
        std::os::unix::fs::symlink(examples, directory.path().join("examples")).unwrap();
        Self(directory)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A shell for `script`, with the binary under test for `gable` and the checkout for a home.
    fn shell(&self, script: &str) -> Command {
        let binary = Path::new(env!("CARGO_BIN_EXE_gable")).parent().unwrap();
        let search = format!("{}:{}", binary.display(), std::env::var("PATH").unwrap());
        let home = std::env::home_dir().unwrap_or_default();
        let mut shell = Command::new("sh");
        shell.args(["-ec", &script.replace("cargo run --release --", "gable")]);
        shell.current_dir(self.0.path()).env("PATH", search).env_remove("COLUMNS");
        shell.env(
            "RUSTUP_HOME",
            std::env::var_os("RUSTUP_HOME").unwrap_or(home.join(".rustup").into()),
        );
        // These tests share their ceilings, which are measured on a busy machine, with nobody else.
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("manual-cache");
        shell.env("HOME", self.0.path()).env("XDG_CACHE_HOME", cache);
        shell
    }

    /// Runs the guide's commands under these headings, after its first ones and `prelude`.
    fn follow(&self, prelude: &str, headings: &[&str]) -> String {
        let headings = [SET_UP].iter().chain(headings);
        let commands = headings.flat_map(|heading| blocks(&section(heading), "sh"));
        stdout_of(&mut self.shell(&format!("{prelude}\n{}", String::from_iter(commands))))
    }

    /// What a reading command gives as JSON, in the directory where the guide works.
    fn json(&self, line: &str) -> Value {
        let mut command = gable();
        command.current_dir(self.path("scratch")).args(line.split(' ')).args(["-f", "json"]);
        serde_json::from_str(&stdout_of(&mut command)).unwrap()
    }
}

#[test]
fn the_samples_are_what_the_recordings_give() {
    let readme = blocks(&page("README.md"), "");
    let reference = blocks(&page("docs/analyze.md"), "");
    for (recording, sample) in [
        ("examples/cpu", &readme[1]),
        ("examples/h100", &readme[2]),
        ("examples/h100", &reference[0]),
    ] {
        let mut analyze = gable();
        analyze.args(["analyze", recording]).env_remove("COLUMNS").current_dir(project_root());
        let output = stdout_of(&mut analyze);
        assert!(output.lines().count() <= 50);
        assert_shows(&output, sample);
    }
}

#[test]
fn every_command_of_the_readme_runs() {
    let checkout = Checkout::new();
    let app = "sed 's/N 512/N 320/' examples/multiply.c | cc -O2 -g -x c - -o app";
    stdout_of(&mut checkout.shell(app));
    let scripts = blocks(&page("README.md"), "sh");
    let is_setup = |line: &&str| {
        ["cargo test", "cargo install", "pip install"].iter().any(|setup| line.starts_with(setup))
    };
    let mut outputs = Vec::new();
    for line in scripts.iter().flat_map(|script| script.lines()).filter(|line| !is_setup(line)) {
        // The reader's second run is the first one again, so no gate can fail.
        if line.starts_with("gable compare") && !checkout.path("after").exists() {
            stdout_of(&mut checkout.shell("cp -r before after"));
        }
        outputs.push(stdout_of(&mut checkout.shell(line)));
    }
    let first = &outputs[0];
    let page = checkout.path("target/kernels.html");
    let page = fs::read_to_string(page).unwrap();
    for kernel in ["stream_triad", "matrix_product", "chase_pointers", "harmonic_sum"] {
        assert!(first.contains(kernel) && page.contains(kernel), "{kernel}\n{first}");
    }
    assert!(first.contains("Roofs are measured ceilings") && first.contains("-bound: "), "{first}");
    assert!(outputs.iter().any(|output| output.contains("The gate passed")), "{outputs:?}");
}

#[test]
fn each_part_of_the_guide_that_has_commands_is_followed_by_a_test() {
    let followed = [&[SET_UP][..], &TRAINING, &KERNEL, &JOB, &RECORDED].concat();
    for (heading, text) in sections() {
        assert_eq!(followed.contains(&&*heading), !blocks(&text, "sh").is_empty(), "{heading}");
    }
    let first = blocks(&page("README.md"), "console").remove(0);
    assert_eq!(blocks(&section(TRAINING[0]), "sh")[0], first.trim_start_matches("$ "));
}

#[test]
fn the_guide_leads_from_a_slow_step_to_its_line() {
    let Some(python) = with_pytorch() else { return };
    let checkout = Checkout::new();
    let directory = python.parent().unwrap().display();
    // PyTorch's threads spin while they wait, which on a busy machine takes minutes.
    let prelude = format!("export PATH=\"{directory}:$PATH\" OMP_NUM_THREADS=1");
    let output = checkout.follow(&prelude, &TRAINING);
    let phrases = ["The step waits while its batch is made.", "train.py:43; ", "(train.py:16)"];
    assert_both_say(&output, &phrases);
    assert_both_say(&output, &["aten::mm", "Lines of Python", "Part of a step"]);

    let compared = checkout.json("compare slow fast");
    let mut parts = compared["comparisons"][0]["step_parts"].as_array().unwrap().iter();
    let waiting = parts.find(|part| part["name"] == "data_loader").unwrap();
    assert!(waiting["change_percent"].as_f64().unwrap() < -50.0, "{waiting}");
    assert_eq!(checkout.json("report torch.json")["steps"].as_array().unwrap().len(), 8);
}

#[test]
fn the_guide_makes_a_kernel_fast_and_keeps_it_so() {
    let checkout = Checkout::new();
    let output = checkout.follow("", &KERNEL);
    assert_eq!(output.matches("checksum 3211768360").count(), 3, "{output}");
    assert_both_say(&output, &["Where    multiply.c:15", "Strided access", "268 MFLOP"]);
    for sample in blocks(&section("A gate in CI"), "") {
        assert_shows(&output, &sample);
    }
    assert!(checkout.path("scratch/before.html").is_file());
    let summary = fs::read_to_string(checkout.path("scratch/summary.md")).unwrap();
    assert!(summary.contains("The gate passed"), "{summary}");

    let [before, swapped, native] = ["before", "swapped", "native"].map(|run| {
        let kernel = checkout.json(&format!("analyze {run} -k multiply"))["kernels"][0].take();
        assert_eq!(
            (&kernel["calls"], &kernel["flops"]),
            (&5.into(), &(10 * 512_u64.pow(3)).into())
        );
        ["l2_bytes", "instructions"].map(|name| kernel["quantities"][name].as_f64().unwrap())
    });
    assert!(swapped[0] < before[0] / 2.0, "traffic at L2: {before:?} {swapped:?}");
    if is_x86_feature_detected!("avx2") {
        assert!(native[1] < swapped[1] / 2.0, "instructions: {swapped:?} {native:?}");
    }
}

#[test]
fn the_guide_evens_out_a_job() {
    let Some(_) = program("mpicc.mpich").and(program("mpirun.mpich")) else { return };
    let checkout = Checkout::new();
    // MPICH, because Open MPI is not to be run by root.
    let prelude =
        r#"mpicc() { mpicc.mpich "$@"; }; mpirun() { mpirun.mpich -launcher fork "$@"; }"#;
    let output = checkout.follow(prelude, &JOB);
    assert_eq!(output.matches("total force 6826666640000").count(), 2, "{output}");
    assert_both_say(&output, &["Trace of 2 ranks", "Waiting in MPI", "Spread over ranks"]);

    // The function's samples, which depend less on other programs than the ranks' times do.
    let [uneven, even] = ["uneven", "even"].map(|run| {
        let report = checkout.json(&format!("report {run}"));
        let mut spread = report["job"]["spread"].as_array().unwrap().iter();
        spread.find(|row| row["name"] == "forces").unwrap().clone()
    });
    assert_eq!(uneven["slowest_rank"], 1);
    let [before, after] = [uneven, even].map(|row| row["imbalance"].as_f64().unwrap());
    assert!(before > 0.25 && after < 0.25, "{before} {after}");
}

#[test]
fn the_guide_shows_what_the_recordings_of_gpus_give() {
    let checkout = Checkout::new();
    let output = checkout.follow("", &RECORDED);
    for sample in RECORDED.iter().flat_map(|heading| blocks(&section(heading), "")) {
        assert_shows(&output, &sample);
    }
    for file in ["training.html", "out_results.pftrace"] {
        assert!(checkout.path("scratch").join(file).is_file(), "{file}");
    }
}
