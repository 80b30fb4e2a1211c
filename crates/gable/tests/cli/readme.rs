//! The README and the manual against the product.

use std::fs;

use gable_testkit::project_root;

use crate::{gable, stdout_of};

fn readme_blocks() -> Vec<String> {
    let readme = fs::read_to_string(project_root().join("README.md")).unwrap();
    readme.split("```").skip(1).step_by(2).map(String::from).collect()
}

#[test]
fn the_samples_are_what_the_recordings_give() {
    let blocks = readme_blocks();
    assert!(blocks[2].contains("cargo run --release -- analyze examples/h100"));
    for (recording, sample) in [("examples/cpu", &blocks[1]), ("examples/h100", &blocks[3])] {
        let mut analyze = gable();
        analyze.args(["analyze", recording]).env_remove("COLUMNS").current_dir(project_root());
        let output = stdout_of(&mut analyze);
        assert!(output.lines().count() <= 50);
        for shown in sample.split('…') {
            assert!(output.contains(shown.trim()), "{shown}\nis not in\n{output}");
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_first_command_profiles_its_program_and_writes_the_page() {
    let directory = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(project_root().join("examples"), directory.path().join("examples"))
        .unwrap();
    let command =
        readme_blocks()[0].lines().nth(1).unwrap().replace("cargo run --release --", "\"$0\"");
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", &command]).arg(gable().get_program()).current_dir(directory.path());
    // Ceilings that are measured beside other tests are not to be kept.
    let output = stdout_of(shell.env("XDG_CACHE_HOME", directory.path()));
    let page = fs::read_to_string(directory.path().join("target/kernels.html")).unwrap();
    for kernel in ["stream_triad", "matrix_product", "chase_pointers", "harmonic_sum"] {
        assert!(output.contains(kernel) && page.contains(kernel), "{kernel}\n{output}");
    }
    assert!(
        output.contains("Roofs are measured ceilings") && output.contains("-bound: "),
        "{output}"
    );
}

#[test]
fn every_link_leads_to_a_file() {
    let manual =
        fs::read_dir(project_root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in manual.chain([project_root().join("README.md")]).filter(|path| path.is_file()) {
        for link in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let target = link.split([')', '#']).next().unwrap();
            let exists = target.contains("://") || page.parent().unwrap().join(target).exists();
            assert!(exists, "{}: {target}", page.display());
        }
    }
}
