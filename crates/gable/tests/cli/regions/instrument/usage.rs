//! Choosing and naming functions, and what is refused.

use std::fs;

use super::{MODES, Mode, STRESS, Scratch, compile, paths, said};

/// The functions, of a few, that these flags choose.
fn chosen(flags: &str) -> String {
    let line = format!("instrument --simulate --print-instrumented functions {flags} --");
    let listed = said(Scratch::new().gable(&line).arg(&*STRESS), Some(0)).out;
    let names = ["guarded", "main", "scale", "step"].into_iter();
    let names = names.filter(|name| listed.contains(&format!("[instrumented] {name}\n")));
    names.collect::<Vec<_>>().join(" ")
}

#[test]
fn flags_choose_functions() {
    for (flags, expected) in [
        ("-v 0", "main scale"),
        ("-i 0", "guarded main scale step"),
        ("-i 0 --exe-only", "main scale step"),
        ("-i 0 -ME liblinked", "main scale step"),
        ("-i 0 -E ^s", "guarded main"),
        ("-i 9999 -I ^step$", "main step"),
        ("-i 9999 --min-instructions-loop 5", "main scale"),
        ("-r 9999 --dynamic-callsites", "guarded main"),
        ("-i 9999 -MI liblinked", "guarded main"),
        ("-R ^scale$ ^step$", "scale step"),
        ("-MR stress.c$", "main scale step"),
    ] {
        assert_eq!(chosen(flags), expected, "{flags}");
    }
    let line = "instrument --simulate --print-excluded pair --";
    let listed = said(Scratch::new().gable(line).arg(&*STRESS), Some(0)).out;
    assert!(listed.contains("stress.c: step: it is too small\n"), "{listed}");
    assert!(listed.contains("liblinked.so: guarded: it is too small\n"), "{listed}");
}

#[test]
fn labels_and_loops_come_from_the_source() {
    let source = include_str!("../../../instrumented/stress.c");
    let line = |text| 1 + source.lines().position(|line| line.contains(text)).unwrap();
    let [start, first, second] = ["double scale(", "first loop", "second loop"].map(line);
    let scratch = Scratch::new();
    let flags = "-R ^scale$ -l --label file line return args";
    said(scratch.instrumented(Mode::Launch, flags, "--raw", &STRESS).arg("loops"), Some(0));
    let name = "double scale(double const*, unsigned int, double)";
    let place = format!("[stress.c:{start}]");
    let function = format!("{name} {place}");
    let inner = |from, to| format!("{function}/{name} [loop, stress.c lines {from}-{to}] {place}");
    let expected = [function.clone(), inner(first, first + 2), inner(second, second + 1)];
    assert_eq!(paths(&scratch.report()), expected.map(|path| (path, 7)).into());
}

#[test]
fn stored_variables_are_defaults_and_those_of_a_launch_are_not() {
    for (mode, when_set) in MODES.into_iter().zip(["outer\n", "stored\n"]) {
        for (outer, expected) in [(None, "stored\n"), (Some(("GREETING", "outer")), when_set)] {
            let scratch = Scratch::new();
            let mut command = scratch.instrumented(mode, "--env GREETING=stored", "--raw", &STRESS);
            assert_eq!(said(command.envs(outer).arg("environment"), Some(0)).out, expected);
        }
    }
}

#[test]
fn bad_input_is_refused_and_leaves_no_output() {
    let scratch = Scratch::new();
    let original = fs::read(&*STRESS).unwrap();
    let mut for_arm = original.clone();
    for_arm[18] = 183;
    let instrumented = fs::read(scratch.rewrite("-i 0", &STRESS)).unwrap();
    let object = fs::read(compile("cc", "stress.c", "stress.o", "-c")).unwrap();
    let alone = fs::read(compile(
        "cc",
        "stress.c",
        "alone",
        "-static -nostdlib -Wl,-e,main,--unresolved-symbols=ignore-all",
    ))
    .unwrap();
    for (contents, message) in [
        (&b"some text"[..], "not a whole 64-bit ELF file"),
        (b"#!/bin/sh\n", "it is a script"),
        (&original[..original.len() / 2], "not a whole 64-bit ELF file"),
        (&for_arm, "another kind of processor"),
        (&instrumented, "already instrumented"),
        (&object, "link it first"),
        (&alone, "linked statically"),
    ] {
        fs::write(scratch.path("copy"), contents).unwrap();
        for line in ["instrument -o new -- ./copy", "instrument -d new -- ./copy"] {
            let error = said(&mut scratch.gable(line), Some(1)).err;
            assert!(error.contains("./copy") && error.contains(message), "{error}");
            assert_eq!(scratch.names_in(""), ["copy"]);
        }
    }
}

#[test]
fn nothing_is_replaced_unasked_and_the_input_never() {
    let scratch = Scratch::new();
    fs::copy(&*STRESS, scratch.path("app")).unwrap();
    fs::hard_link(scratch.path("app"), scratch.path("same")).unwrap();
    said(&mut scratch.gable("instrument -o -- app"), Some(0));
    for (flags, code, message) in [
        ("-o -- app", 1, "app.inst exists"),
        ("-o --overwrite -- app", 0, "Wrote app.inst"),
        ("-o same --overwrite -- app", 1, "is the file to instrument"),
        ("-o new -- app argument", 2, "no arguments"),
        ("-o new -e -R nothing -- app", 1, "no function is instrumented"),
        ("-o new -I ( -- app", 2, "regex"),
        ("-o new -d out -- app", 2, "cannot be used with"),
    ] {
        let error = said(&mut scratch.gable(&format!("instrument {flags}")), Some(code)).err;
        assert!(error.contains(message), "{flags}: {error}");
    }
    assert_eq!(scratch.names_in(""), ["app", "app.inst", "same"]);
    assert!(fs::read(scratch.path("app")).unwrap() == fs::read(&*STRESS).unwrap());
}

#[test]
fn a_launch_uses_the_plans_of_the_one_before() {
    let scratch = Scratch::new();
    let launch = |flags| {
        let mut command = scratch.instrumented(Mode::Launch, flags, "--raw --overwrite", &STRESS);
        said(command.env("XDG_CACHE_HOME", scratch.path("cache")).arg("loops"), Some(0));
        let files = scratch.path("cache/gable/add-ons").read_dir().unwrap();
        let times = files.map(|file| file.unwrap().metadata().unwrap().modified().unwrap());
        (times.collect::<Vec<_>>(), paths(&scratch.report()))
    };
    let first = launch("-R ^scale$");
    assert_eq!((launch("-R ^scale$"), first.0.len()), (first, 1));
    assert_eq!(launch("-R ^scale$ -l").1.len(), 3);
}
