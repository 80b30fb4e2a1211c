//! The README and the manual against the product.

use std::fs;
#[cfg(target_arch = "x86_64")]
use std::path::{Path, PathBuf};

use gable_testkit::{anchor, project_root};

use crate::{gable, stdout_of};

/// The fenced blocks of a page, each with its language as its first line.
fn blocks(page: &str) -> Vec<String> {
    let text = fs::read_to_string(project_root().join(page)).unwrap();
    text.split("```").skip(1).step_by(2).map(String::from).collect()
}

/// The blocks of commands.
#[cfg(target_arch = "x86_64")]
fn scripts(page: &str) -> Vec<String> {
    blocks(page).iter().filter_map(|block| block.strip_prefix("sh\n")).map(String::from).collect()
}

#[test]
fn the_samples_are_what_the_recordings_give() {
    let samples = |page| Vec::from_iter(blocks(page).into_iter().filter(|it| it.starts_with('\n')));
    let readme = samples("README.md");
    let tutorial = samples("docs/tutorial.md");
    for (recording, sample) in [
        ("examples/cpu", &readme[0]),
        ("examples/h100", &readme[1]),
        ("examples/h100", tutorial.last().unwrap()),
    ] {
        let mut analyze = gable();
        analyze.args(["analyze", recording]).env_remove("COLUMNS").current_dir(project_root());
        let output = stdout_of(&mut analyze);
        assert!(output.lines().count() <= 50);
        for shown in sample.split('…') {
            assert!(output.contains(shown.trim()), "{shown}\nis not in\n{output}");
        }
    }
}

/// A checkout that has only the examples, in which the commands of a page are run.
#[cfg(target_arch = "x86_64")]
struct Checkout(tempfile::TempDir);

#[cfg(target_arch = "x86_64")]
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
    fn shell(&self, script: &str) -> std::process::Command {
        let binary = Path::new(env!("CARGO_BIN_EXE_gable")).parent().unwrap();
        let search = format!("{}:{}", binary.display(), std::env::var("PATH").unwrap());
        let home = std::env::home_dir().unwrap_or_default();
        let mut shell = std::process::Command::new("sh");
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
}

#[test]
#[cfg(target_arch = "x86_64")]
fn every_command_of_the_readme_runs() {
    let checkout = Checkout::new();
    let app = "sed 's/N 512/N 320/' examples/multiply.c | cc -O2 -g -x c - -o app";
    stdout_of(&mut checkout.shell(app));
    let scripts = scripts("README.md");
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
#[cfg(target_arch = "x86_64")]
fn the_tutorial_runs_as_it_is_written() {
    let checkout = Checkout::new();
    let output = stdout_of(&mut checkout.shell(&scripts("docs/tutorial.md").concat()));
    let page = fs::read_to_string(project_root().join("docs/tutorial.md")).unwrap();
    let checksum = page.lines().find(|line| line.starts_with("checksum ")).unwrap();
    assert_eq!(output.matches(checksum).count(), 3, "{output}");
    assert!(output.contains("Where    multiply.c:15"), "{output}");
    assert!(output.contains("The gate passed") && output.contains("H100"), "{output}");
    assert!(checkout.path("tutorial/before.html").is_file());

    let [before, swapped, native] = ["before", "swapped", "native"].map(|run| {
        let workload = checkout.path("tutorial").join(run);
        let json =
            stdout_of(gable().args(["analyze", "-f", "json", "-k", "multiply"]).arg(workload));
        let mut report: serde_json::Value = serde_json::from_str(&json).unwrap();
        let kernel = report["kernels"][0].take();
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
fn every_link_leads_to_a_file_and_its_heading() {
    let directories = ["", "docs", "docs/metrics"].map(|name| project_root().join(name));
    let files = directories.iter().flat_map(|directory| fs::read_dir(directory).unwrap());
    let pages = files.map(|entry| entry.unwrap().path());
    let mut broken = Vec::new();
    for page in pages.filter(|path| path.extension().is_some_and(|ending| ending == "md")) {
        for link in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let link = link.split(')').next().unwrap();
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = |text: String| {
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                headings.any(|line| anchor(line.trim_start_matches('#')) == heading)
            };
            let is_sound = link.contains("://")
                || heading.is_empty() && target.exists()
                || fs::read_to_string(&target).is_ok_and(has_heading);
            if !is_sound {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
