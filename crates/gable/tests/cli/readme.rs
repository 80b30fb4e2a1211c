//! The README and the manual against the product.

use std::fs;

use gable_testkit::project_root;

use crate::{gable, stdout_of};

#[test]
fn the_first_command_prints_what_the_readme_shows() {
    let readme = fs::read_to_string(project_root().join("README.md")).unwrap();
    let blocks: Vec<_> = readme.split("```").skip(1).step_by(2).collect();
    let command = blocks[0].lines().find_map(|line| line.strip_prefix("cargo run --release -- "));
    let words = command.unwrap().split_whitespace().take_while(|word| *word != "#");
    let output = stdout_of(gable().args(words).env_remove("COLUMNS").current_dir(project_root()));
    assert!(output.lines().count() <= 50);
    for shown in blocks[1].split('…') {
        assert!(output.contains(shown.trim()), "{shown}\nis not in\n{output}");
    }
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
