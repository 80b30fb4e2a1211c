//! Instrumenting a program and its libraries as they are loaded.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::mpsc;

use anyhow::Context;
use gable_binary::Binary;
use gable_collect::launch::Program;
use gable_collect::patching::Service;
use gable_rewrite::{Applier, Refusal};
use gable_wire::patch::TRAPS_SETTING;

use super::flags::Flags;
use super::{Planner, open};

/// `record` runs the program, with more settings for its recording.
pub fn run(
    flags: &Flags,
    planner: Planner,
    record: impl FnOnce(&Program, Vec<(&'static str, String)>) -> anyhow::Result<ExitCode>,
) -> anyhow::Result<ExitCode> {
    let variables = flags.env.iter().filter_map(|entry| entry.split_once('='));
    let variables = variables.map(|(key, value)| (key.to_owned(), value.to_owned()));
    let program = Program::find(&flags.command)?.with_environment(variables.collect());
    let binary = open(program.path())?;
    if binary.is_static() {
        return Err(Refusal::Static).context(super::refusal(program.path()));
    }
    let exe_only = flags.choice.exe_only;
    let is_wanted = move |planner: &Planner, binary: &Binary| {
        // Some libraries can also be run, so the rules are asked about every file.
        planner.settings.rules.wants_library(binary.path()) && !(exe_only && binary.is_static())
    };
    if flags.simulate {
        let libraries =
            linked_libraries(&program)?.into_iter().filter_map(|at| Binary::open(&at).ok());
        for binary in [binary].into_iter().chain(libraries).filter(|at| is_wanted(&planner, at)) {
            add_on(&planner, &binary, 0)?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    // A plan that is found in the cache says nothing.
    let is_silent =
        planner.verbosity <= 0 && planner.listings.is_empty() && !planner.warnings_are_errors;
    let key = is_silent.then(|| format!("probes {exe_only} {:?}", planner.settings));
    let (failed, failures) = mpsc::channel();
    let service = Service::start(key, move |binary| {
        let planned = is_wanted(&planner, binary).then(|| add_on(&planner, binary, 1))?;
        planned.map_err(|error| failed.send(error)).ok()?
    });
    let service = service
        .context("cannot open a socket in the temporary directory; set TMPDIR to a short path")?;
    let traps = flags.choice.traps.then(|| (TRAPS_SETTING, "1".to_owned()));
    let status = record(&program, [service.setting()].into_iter().chain(traps).collect())?;
    failures.try_recv().map_or(Ok(status), Err)
}

/// A file that cannot be instrumented is only a warning, since the others still can be.
fn add_on(planner: &Planner, binary: &Binary, level: i32) -> anyhow::Result<Option<Vec<u8>>> {
    match planner.plan(binary, Applier::Launch, level) {
        Ok(plan) => Ok(plan.add_on()),
        Err(error) => match error.downcast_ref() {
            // One has its probes, and the other holds only data.
            Some(Refusal::AlreadyInstrumented | Refusal::NoCode) => Ok(None),
            Some(_) => planner.warn(format!("{error:#}")).map(|()| None),
            None => Err(error),
        },
    }
}

/// With this variable, the loader lists what it would load and runs none of it.
fn linked_libraries(program: &Program) -> anyhow::Result<Vec<PathBuf>> {
    let listed = program.command().env("LD_TRACE_LOADED_OBJECTS", "1").output();
    let listed = listed
        .with_context(|| format!("cannot list the libraries of {}", program.path().display()))?;
    let text = String::from_utf8_lossy(&listed.stdout);
    let paths = text.lines().filter_map(|line| line.split_once(" => ")?.1.rsplit_once(" (0x"));
    Ok(paths.filter_map(|(path, _)| std::fs::canonicalize(path).ok()).collect())
}
