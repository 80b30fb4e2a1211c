//! Instrumented programs behave as before, and their calls are counted exactly.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use gable_testkit::program;

use super::{MODES, Mode, Scratch, calls, compile, paths, said};
use crate::stdout_of;

const ALL: &str = "-i 0 -l";

fn control_flow(compiler: &str, flags: &str) -> PathBuf {
    let name = format!("control_flow-{compiler}{}", flags.replace(' ', ""));
    compile(compiler, "control_flow.cpp", &name, &format!("{flags} -pthread"))
}

/// The calls that callgrind sees to each function of the program itself.
fn callgrind(scratch: &Scratch, target: &Path) -> Option<BTreeMap<String, u64>> {
    let mut valgrind = Command::new(program("valgrind")?);
    valgrind.args(["--tool=callgrind", "--callgrind-out-file=calls", "--compress-strings=no"]);
    stdout_of(valgrind.arg("--separate-recs=1").arg(target).current_dir(scratch.path("")));
    let mut counts = BTreeMap::new();
    let mut callee = "";
    for line in std::fs::read_to_string(scratch.path("calls")).unwrap().lines() {
        match line.split_once('=') {
            Some(("cfn", name)) => callee = name,
            Some(("calls", rest)) => {
                let count: u64 = rest.split(' ').next().unwrap().parse().unwrap();
                *counts.entry(callee.to_owned()).or_default() += count;
            }
            _ => {}
        }
    }
    Some(counts)
}

/// Checks one build in both modes.
fn check(compiler: &str, flags: &str) {
    let target = control_flow(compiler, flags);
    let expected = stdout_of(&mut Command::new(&target));
    let counted = callgrind(&Scratch::new(), &target);
    for mode in MODES {
        let scratch = Scratch::new();
        assert_eq!(
            said(&mut scratch.instrumented(mode, ALL, "--raw", &target), Some(0)).out,
            expected
        );
        if let Mode::Rewrite = mode {
            assert_eq!(stdout_of(&mut Command::new(scratch.path("copy"))), expected);
        }
        let report = scratch.report();
        let calls = calls(&report);
        let mut paths = paths(&report);
        let known = [
            ("choose", 40),
            ("is_even", 51),
            ("thrower", 12),
            ("on_signal", 2),
            ("tiny", 1),
            ("count_down", 1),
            ("compare", 2),
            ("worker", 4),
        ];
        assert_eq!(known.map(|(name, _)| (name, calls[name])), known, "{mode:?}");
        // Callgrind sees no call of a signal handler.
        let source = include_str!("../../../instrumented/control_flow.cpp");
        let is_own = |name: &str| source.contains(&format!("{name}(")) && name != "on_signal";
        let functions = calls.iter().filter(|(name, _)| is_own(name));
        assert!(functions.clone().count() >= 20, "{calls:?}");
        for ((name, count), counted) in functions.filter_map(|at| Some((at, counted.as_ref()?))) {
            assert_eq!(counted.get(*name), Some(count), "{name} in {mode:?}");
        }
        // What follows an exception, a `longjmp` or a signal is in the right caller.
        paths.retain(|path, _| path.ends_with("/leaf"));
        for path in ["catcher", "jump_back", "take_signals"] {
            assert_eq!(paths.get(&format!("main/{path}/leaf")), Some(&1), "{path}: {paths:#?}");
        }
    }
}

#[test]
fn gcc_without_optimisation() {
    check("c++", "-O0");
}

#[test]
fn gcc_at_fixed_addresses_with_its_own_unwinder() {
    check("c++", "-O2 -no-pie -fno-pie -static-libgcc -static-libstdc++");
}

#[test]
fn gcc_with_cet_markers() {
    check("c++", "-O3 -fcf-protection=full");
}

#[test]
fn clang() {
    program("clang++").inspect(|_| check("clang++", "-O2"));
}

#[test]
fn stripped_code_fibers_and_forks_give_the_same_counts() {
    let [named, stripped] = ["-Os", "-Os -s"].map(|flags| control_flow("c++", flags));
    let expected = stdout_of(Command::new(&named).arg("more"));
    let counts = [(Mode::Launch, named), (Mode::Rewrite, stripped)].map(|(mode, target)| {
        let scratch = Scratch::new();
        let run = said(scratch.instrumented(mode, "-i 4", "--raw", &target).arg("more"), Some(0));
        assert_eq!(run.out, expected);
        let report = scratch.report();
        assert_eq!(report["processes"].as_array().unwrap().len(), 2);
        // The child makes four of these calls.
        assert_eq!(
            calls(&report).get("is_odd").is_some_and(|&calls| calls == 55),
            matches!(mode, Mode::Launch)
        );
        super::super::sorted(calls(&report).into_values().filter(|&calls| calls > 1).collect())
    });
    assert_eq!(counts[0], counts[1]);
}

#[test]
fn traps_count_functions_too_small_for_a_jump() {
    let target = compile("cc", "traps.c", "traps", "-O1 -pthread");
    let expected = stdout_of(&mut Command::new(&target));
    assert_eq!(expected, "was default: 1\nis its own: 1\n20 7 5\n");
    for (flags, counts) in [("-i 0", [None; 2]), ("-i 0 --traps", [Some(105), Some(104)])] {
        for mode in MODES {
            let scratch = Scratch::new();
            let run = said(&mut scratch.instrumented(mode, flags, "--raw", &target), Some(0));
            assert_eq!(run.out, expected);
            if let Mode::Rewrite = mode {
                assert_eq!(stdout_of(&mut Command::new(scratch.path("copy"))), expected);
            }
            let report = scratch.report();
            let calls = calls(&report);
            assert_eq!(["one_byte", "marked"].map(|name| calls.get(name).copied()), counts);
        }
    }
}

#[test]
fn rust_panics_pass_through() {
    let scratch = Scratch::new();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/instrumented/panics.rs");
    let target = scratch.path("panics");
    stdout_of(Command::new("rustc").args(["-O", "--edition=2024", "-o"]).args([&target, &source]));
    let expected = stdout_of(&mut Command::new(&target));
    for mode in MODES {
        let scratch = Scratch::new();
        assert_eq!(
            said(&mut scratch.instrumented(mode, "-i 0", "--raw", &target), Some(0)).out,
            expected
        );
        assert_eq!(calls(&scratch.report())["panics::choose"], 7);
    }
}

#[test]
fn gdb_unwinds_from_every_instruction_of_a_copy() {
    let Some(gdb) = program("gdb") else { return };
    let scratch = Scratch::new();
    let copy = scratch.rewrite(ALL, &control_flow("c++", "-O2"));
    let script = "break 'interpret.gable'\nrun\nset $left = 150\nwhile $left--\nbt\nstepi\nend\n";
    std::fs::write(scratch.path("script"), script).unwrap();
    let mut gdb = scratch.command(&gdb, "");
    let text = stdout_of(gdb.args(["-batch", "-nx", "-x", "script"]).arg(copy));
    let is_frame = |line: &&str, name| line.starts_with('#') && line.contains(name);
    let count = |name| text.lines().filter(|line| is_frame(line, name)).count();
    assert_eq!((count(" in interpret"), count(" in main"), count("??")), (150, 150, 0), "{text}");
}

#[test]
fn gdb_unwinds_through_what_was_patched_at_launch() {
    let Some(gdb) = program("gdb") else { return };
    let scratch = Scratch::new();
    let script = "set breakpoint pending on\nbreak 'interpret.gable'\nrun\nset $left = 150\n\
                  while $left--\nbt\nstepi\nend\n";
    std::fs::write(scratch.path("script"), script).unwrap();
    let mut launch = scratch.gable(&format!("instrument {ALL} -MR control_flow -d out --raw --"));
    launch.arg(gdb).args(["-batch", "-nx", "-x", "script"]).arg(control_flow("c++", "-O2"));
    let text = stdout_of(&mut launch);
    let frames =
        |name| text.lines().filter(|line| line.starts_with('#') && line.contains(name)).count();
    // The probes' handler, which is stepped through too, has no symbol.
    let unnamed = frames("??") - frames("libgable_runtime.so");
    assert_eq!((frames(" in interpret"), frames(" in main"), unnamed), (150, 150, 0), "{text}");
}
