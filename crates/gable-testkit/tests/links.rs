//! What the manual links to exists, and so does each page of it that the code names.

use std::fs;
use std::path::{Path, PathBuf};

use gable_testkit::{anchor, project_root};

/// The text files under a directory, without what is built or installed there.
fn texts(directory: &Path) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_ours = !["target", "node_modules", "scratch"].contains(&&*name);
        if !entry.file_type().unwrap().is_dir() {
            found.extend(fs::read_to_string(entry.path()).map(|text| (entry.path(), text)));
        } else if is_ours && (!name.starts_with('.') || name == ".ci") {
            found.extend(texts(&entry.path()));
        }
    }
    found
}

/// A page without its fenced blocks, whose comments look like headings.
fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

/// Whether a file exists, and has this heading if one is named.
fn exists(file: &Path, heading: &str) -> bool {
    let has_heading = |page: String| {
        let prose = prose(&page);
        let mut headings = prose.lines().filter(|line| line.starts_with('#'));
        headings.any(|line| anchor(line.trim_start_matches('#')) == heading)
    };
    heading.is_empty() && file.exists() || fs::read_to_string(file).is_ok_and(has_heading)
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let mut pages = texts(&project_root());
    pages.retain(|(path, _)| path.extension().is_some_and(|ending| ending == "md"));
    assert!(pages.iter().any(|(path, _)| path.ends_with("docs/guide.md")));
    let mut broken = Vec::new();
    for (page, text) in &pages {
        for link in prose(text).split("](").skip(1) {
            let link = link.split(')').next().unwrap();
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !link.contains("://") && !exists(&target, heading) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_that_the_code_names_exists() {
    let mut named = 0;
    let mut broken = Vec::new();
    for (file, text) in texts(&project_root()) {
        for rest in text.split("docs/").skip(1) {
            let is_of_path = |it: char| it.is_alphanumeric() || "/-_.#".contains(it);
            let name = rest.split(|it| !is_of_path(it)).next().unwrap().trim_end_matches('.');
            let (page, heading) = name.split_once('#').unwrap_or((name, ""));
            if page.ends_with(".md") {
                named += 1;
                if !exists(&project_root().join("docs").join(page), heading) {
                    broken.push(format!("{}: {name}", file.display()));
                }
            }
        }
    }
    assert!(named > 0 && broken.is_empty(), "{broken:#?}");
}
