//! One trace from start to end: running the program, and saving what it recorded.

use std::path::Path;

use anyhow::{Context, anyhow};
use gable_collect::instrument::has_probes;
use gable_collect::launch::Program;
use gable_collect::trace::{self, Backend, Recorded, Rocprofv3};
use gable_formats::trace::Totals;
use gable_model::Warning;
use gable_model::timeline::Source;
use gable_wire::job;

use super::result::{Contents, ProbeCost, Saved, Summary, Traced};
use super::settings::{Output, Settings};
use super::timemory::Saver;
use crate::error::{Error, ProgramFailed, Result};
use crate::progress::Progress;

/// Runs a program once, and saves its timeline.
///
/// ```
/// # let scratch = tempfile::tempdir()?;
/// # let directory = scratch.path().join("run");
/// let settings = gable::trace::Settings { directory: Some(directory), ..Default::default() };
/// let program = gable::program(["sh", "-c", "exit 3"])?;
/// let traced = gable::trace(&program, &settings, &gable::Progress::default())?;
/// assert_eq!(traced.outcome.status.code(), Some(3));
/// assert!(traced.saved.is_some_and(|saved| saved.path.exists()));
/// # Ok::<(), gable::Error>(())
/// ```
pub fn record(program: &Program, settings: &Settings, progress: &Progress) -> Result<Traced> {
    run(program, settings, &settings.resolve(has_probes(program.path()))?, progress)
}

/// The same with sampled call stacks: at 1 kHz, unless the settings say how.
///
/// ```
/// # let scratch = tempfile::tempdir()?;
/// # let directory = scratch.path().join("run");
/// let settings = gable::trace::Settings { directory: Some(directory), ..Default::default() };
/// let program = gable::program(["sh", "-c", "i=0; while [ $i -lt 99999 ]; do i=$((i+1)); done"])?;
/// let recording = gable::sample(&program, &settings, &gable::Progress::default())?.open()?;
/// assert!(recording.timeline()?.summary()?.sampled.total.samples > 0);
/// # Ok::<(), gable::Error>(())
/// ```
pub fn sample(program: &Program, settings: &Settings, progress: &Progress) -> Result<Traced> {
    let sampling = Some(settings.sampling.clone().unwrap_or_default());
    record(program, &Settings { sampling, ..settings.clone() }, progress)
}

/// Traces a program that is patched as it starts, by the service that `patching` names.
pub(crate) fn record_patched(
    program: &Program,
    settings: &Settings,
    patching: Vec<(&'static str, String)>,
    progress: &Progress,
) -> Result<Traced> {
    let mut resolved = settings.resolve(true)?;
    resolved.hooks.more.extend(patching);
    run(program, settings, &resolved, progress)
}

fn run(
    program: &Program,
    settings: &Settings,
    resolved: &trace::Settings,
    progress: &Progress,
) -> Result<Traced> {
    if !settings.ranks.allows(job::rank().unwrap_or(0).into()) {
        let outcome = trace::run_untraced(program, resolved)?;
        return Ok(Traced { outcome, saved: None, probe_cost: None });
    }
    let lacks_tool = settings.backend.is_none() && matches!(resolved.backend, Backend::Builtin);
    if lacks_tool && Rocprofv3::has_gpu() {
        progress.warn_that(
            "work on this machine's AMD GPU is not traced; that needs ROCm's rocprofv3, which --rocm-root can name",
        );
    }
    let saver = match &settings.output {
        Output::Timemory(output) => {
            let overwrite = settings.files.overwrite;
            Some(Saver::new(output, &resolved.selection, program.words(), overwrite, progress))
        }
        Output::Files | Output::Raw | Output::Totals => None,
    };
    let recorded = trace::record(program, resolved)?;
    let outcome = recorded.outcome;
    let probe_cost = ProbeCost::of(recorded.raw_directory()).ok().filter(|cost| cost.calls > 0);
    if let Some(failure) = outcome.failure() {
        let who =
            job::rank_among_peers().map_or("the program".into(), |rank| format!("rank {rank}"));
        progress.warn_that(format!("{who} {failure}"));
    }
    let saved = match (saver, &settings.output) {
        (Some(saver), _) => settle(&recorded, progress).and_then(|known| {
            let written = saver.write(recorded.raw_directory(), outcome.pid, &known)?;
            let contents = Contents::Timemory { files: written.files };
            Ok(Saved { path: written.directory, job_directory: None, contents })
        }),
        (None, Output::Files) => write_files(&recorded, settings.summary, progress),
        (None, _) => Ok(saved_at(recorded.raw_directory(), &recorded, Contents::Raw)),
    };
    match saved {
        Ok(saved) => Ok(Traced { outcome, saved: Some(saved), probe_cost }),
        Err(error) if outcome.failure().is_none() => Err(error),
        Err(error) => Err(ProgramFailed { outcome, message: format!("{error:#}") }.into()),
    }
}

fn saved_at(path: &Path, recorded: &Recorded<'_>, contents: Contents) -> Saved {
    let job_directory = job::rank_among_peers().map(|_| recorded.directory().to_owned());
    Saved { path: path.to_owned(), job_directory, contents }
}

/// Gives what is already known to be missing.
fn settle(recorded: &Recorded<'_>, progress: &Progress) -> Result<Vec<Warning>> {
    let task = "Waiting for processes that the program left running";
    let known = progress.during(task, || recorded.settle())?;
    // Told first, because a disk too full to record on is too full to convert on.
    progress.warn(&known);
    Ok(known)
}

pub(super) fn write_files(
    recorded: &Recorded<'_>,
    summarize: bool,
    progress: &Progress,
) -> Result<Saved> {
    let raw = recorded.raw_directory();
    let known = settle(recorded, progress)?;
    let (sources, left_out) = recorded.sources().map_err(Error::from_boxed)?;
    progress.warn(&left_out);
    let prefixes = recorded.prefixes(&sources);
    let written = progress.during("Writing the trace", || recorded.write(&sources, &prefixes));
    let mut written = written.map_err(|error| {
        anyhow!(
            "{error}\nThe recording is kept; `gable report` and `gable convert` can read {}",
            raw.display()
        )
    })?;
    written.warnings.retain(|warning| !known.contains(warning));
    progress.warn(&written.warnings);
    let prefix = prefixes.first().filter(|_| summarize);
    let summary = prefix.map(|prefix| summary(&sources, prefix));
    // What could not be read is kept, for a tool that can.
    if left_out.is_empty() {
        recorded.remove_raw().with_context(|| format!("cannot remove {}", raw.display()))?;
    }
    let summary = summary.transpose()?;

    if written.events == 0 && !recorded.was_paused() {
        progress.warn_that(
            "the trace is empty: the program did none of what was traced, such as GPU work, markers, \
             OpenMP or MPI; `gable sample` and `gable instrument` show the functions of any program",
        );
    }
    let path = if let [file] = &written.files[..] { file } else { recorded.directory() };
    let contents = Contents::Files { events: written.events, processes: sources.len(), summary };
    Ok(saved_at(path, recorded, contents))
}

fn summary(sources: &[Box<dyn Source + '_>], prefix: &Path) -> Result<Summary> {
    let mut totals = Totals::default();
    for source in sources {
        let of_process = source.ordered().and_then(|trace| Totals::of(&trace));
        totals.merge(&of_process.map_err(Error::from_boxed)?);
    }
    Ok(Summary { totals, prefix: prefix.to_owned() })
}
