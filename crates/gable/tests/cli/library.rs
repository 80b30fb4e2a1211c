//! The line between the library and the command.

use std::fs;
use std::path::{Path, PathBuf};

use gable::compare::{Compared, Input, Settings};
use gable::{InvalidSettings, Progress, Recording};

use crate::usage::Desk;

fn sources(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// The lines of code, without comments, that hold one of `words`.
fn lines_with(words: &[&str], is_wanted: impl Fn(&Path) -> bool) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut files = sources(&root);
    files.retain(|path| is_wanted(path.strip_prefix(&root).unwrap()));
    assert!(files.len() > 10);
    let mut found = Vec::new();
    for path in files {
        let text = fs::read_to_string(&path).unwrap();
        let product = text.split("#[cfg(test)]").next().unwrap();
        let code = product.lines().filter(|line| !line.trim_start().starts_with("//"));
        let lines = code.filter(|line| words.iter().any(|word| line.contains(word)));
        found.extend(lines.map(|line| format!("{}: {line}", path.display())));
    }
    found
}

#[test]
fn the_command_uses_no_crate_of_gable_but_the_library() {
    assert_eq!(lines_with(&["gable_"], |path| path.starts_with("bin")), [""; 0]);
}

#[test]
fn the_library_prints_nothing_and_sees_no_flags() {
    let words = ["print!", "println!", "stdout()", "stderr()", "clap", "indicatif", "current_exe"];
    assert_eq!(lines_with(&words, |path| !path.starts_with("bin")), [""; 0]);
}

#[test]
fn a_program_that_has_not_allowed_it_is_never_started_as_a_worker() {
    let refusal = gable::doctor::self_test(None, &mut drop, &Progress::default()).unwrap_err();
    assert!(refusal.to_string().contains("run_if_worker"), "{refusal}");
}

#[test]
fn a_trace_has_kernels_and_says_why_it_has_no_verdicts() {
    let desk = Desk::new();
    let recording = Recording::open(desk.0.path().join("run")).unwrap();
    let table = recording.kernels().unwrap();
    assert_eq!(&*table.kernels[0].name, "first");
    assert_eq!(table.kernels[0].timing.calls, 4);
    assert!(table.kernels.iter().all(|kernel| kernel.results.is_none()));
    assert!(table.warnings[0].message.contains("no counters"));
    assert!(recording.verdicts().unwrap_err().to_string().contains("gable profile"));
}

#[test]
fn settings_that_no_flag_could_give_are_refused() {
    let choice = gable::profile::CounterChoice { set: Some("none".into()), ..Default::default() };
    assert!(gable::profile::plan("gfx942", &choice).unwrap_err().is::<InvalidSettings>());
    let alone = Compared::open(&[Input::new(".")], &Settings::default(), &Progress::default());
    assert!(alone.is_err_and(|error| error.is::<InvalidSettings>()));
}
