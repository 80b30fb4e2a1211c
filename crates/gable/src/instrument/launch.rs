//! Instrumenting a program and its libraries as they are loaded.

use std::path::PathBuf;
use std::sync::mpsc;

use anyhow::Context;
use gable_binary::Binary;
use gable_collect::launch::Program;
use gable_collect::patching::Service;
use gable_rewrite::{Applier, Refusal};
use gable_wire::patch::TRAPS_SETTING;

use super::planner::{Planner, open, refusal};
use super::settings::Settings;
use crate::error::Result;
use crate::progress::Progress;
use crate::trace::{self, Traced};

/// Runs a program once with probes in its functions, and saves its timeline as `tracing` says.
///
/// ```
/// # let scratch = tempfile::tempdir()?;
/// # let directory = scratch.path().join("run");
/// let probes = gable::instrument::Settings { libraries: false, ..Default::default() };
/// let tracing = gable::trace::Settings { directory: Some(directory), ..Default::default() };
/// let program = gable::program(["sh", "-c", "true"])?;
/// # if cfg!(target_arch = "x86_64") {
/// let traced = gable::instrument(&program, &probes, &tracing, &gable::Progress::default())?;
/// assert!(!traced.open()?.timeline()?.summary()?.regions.is_empty());
/// # }
/// # Ok::<(), gable::Error>(())
/// ```
pub fn record(
    program: &Program,
    settings: &Settings,
    tracing: &trace::Settings,
    progress: &Progress,
) -> Result<Traced> {
    open_program(program)?;
    let planner = Planner::new(settings, Vec::new(), progress);
    let libraries = settings.libraries;
    // A plan that is found in the cache says nothing.
    let may_reuse = !settings.plans_afresh && !settings.strict;
    let key = may_reuse.then(|| format!("probes {libraries} {:?}", planner.probes));
    let (failed, failures) = mpsc::channel();
    let service = Service::start(key, move |binary| {
        let planned = is_wanted(&planner, binary, libraries).then(|| add_on(&planner, binary))?;
        planned.map_err(|error| failed.send(error)).ok()?
    });
    let service = service
        .context("cannot open a socket in the temporary directory; set TMPDIR to a short path")?;
    let mut patching = vec![service.setting()];
    patching.extend(settings.traps.then(|| (TRAPS_SETTING, "1".to_owned())));
    let traced = trace::record_patched(program, tracing, patching, progress)?;
    failures.try_recv().map_or(Ok(traced), Err)
}

/// Plans a program and the libraries that it links, and runs nothing. Each file gives an
/// [`Update::Planned`](crate::Update::Planned).
pub fn simulate(program: &Program, settings: &Settings, progress: &Progress) -> Result<()> {
    let binary = open_program(program)?;
    let planner = Planner::new(settings, Vec::new(), progress);
    let libraries = linked_libraries(program)?.into_iter().filter_map(|at| Binary::open(&at).ok());
    for binary in [binary].into_iter().chain(libraries) {
        if is_wanted(&planner, &binary, settings.libraries) {
            add_on(&planner, &binary)?;
        }
    }
    Ok(())
}

fn open_program(program: &Program) -> Result<Binary> {
    let binary = open(program.path())?;
    if binary.is_static() {
        return Err(Refusal::Static).context(refusal(program.path()));
    }
    Ok(binary)
}

/// Some libraries can also be run, so the rules are asked about every file.
fn is_wanted(planner: &Planner, binary: &Binary, libraries: bool) -> bool {
    planner.probes.rules.wants_library(binary.path()) && (libraries || !binary.is_static())
}

/// A file that cannot be instrumented is only a warning, since the others still can be.
fn add_on(planner: &Planner, binary: &Binary) -> anyhow::Result<Option<Vec<u8>>> {
    match planner.plan(binary, Applier::Launch) {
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
