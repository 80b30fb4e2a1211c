//! `gable trace`: runs a program and writes its timeline.

mod domains;
mod flags;
pub mod rocprofv3;
mod sampling;
mod summary;

use std::process::ExitCode;

use anyhow::{Context, anyhow};
use gable_collect::instrument::has_probes;
use gable_collect::launch::Program;
use gable_collect::trace::{self, Backend, Recorded, Rocprofv3, Settings};
use gable_formats::trace::Format;
use gable_report::numbers::counted;
use gable_wire::job;

use crate::{output, progress};
pub use flags::{Flags, allow_boolean, parse_ranges};

/// The name that the command was run under, which decides where its files go by default.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Name {
    Gable,
    Rocprofv3,
}

pub fn run(flags: &Flags) -> anyhow::Result<ExitCode> {
    trace(flags, Name::Gable, false)
}

pub fn sample(mut flags: Flags) -> anyhow::Result<ExitCode> {
    flags.sampling.sample = true;
    run(&flags)
}

/// Traces a program that is patched as it starts, by the service in `setting`.
pub fn run_patched(
    flags: &Flags,
    program: &Program,
    patching: Vec<(&'static str, String)>,
) -> anyhow::Result<ExitCode> {
    let mut settings = flags.settings(Name::Gable, true)?;
    settings.hooks.more.extend(patching);
    record(flags, program, &settings, false)
}

fn trace(flags: &Flags, name: Name, quiet: bool) -> anyhow::Result<ExitCode> {
    let program = Program::find(&flags.command);
    let settings = flags.settings(name, program.as_ref().is_ok_and(|at| has_probes(at.path())))?;
    record(flags, &program?, &settings, quiet)
}

fn record(
    flags: &Flags,
    program: &Program,
    settings: &Settings,
    quiet: bool,
) -> anyhow::Result<ExitCode> {
    let quiet = quiet || flags.quiet;
    if !flags.traces_rank(job::rank().unwrap_or(0)) {
        return Ok(trace::run_untraced(program, settings)?.exit_code());
    }
    if matches!(settings.backend, Backend::Builtin) && Rocprofv3::has_gpu() {
        output::warn_that(
            "work on this machine's AMD GPU is not traced; that needs ROCm's rocprofv3, which --rocm-root can name",
        );
    }
    let recorded = trace::record(program, settings)?;
    if !quiet && flags.is_first_traced(job::rank().unwrap_or(0)) {
        crate::instrument::tell_cost(&recorded);
    }
    let failure = recorded.outcome.failure();
    if let Some(failure) = &failure {
        let who =
            job::rank_among_peers().map_or("the program".into(), |rank| format!("rank {rank}"));
        output::warn_that(&format!("{who} {failure}"));
    }
    match save(&recorded, flags, settings) {
        // A line from each of a thousand ranks would bury the program's output.
        Ok(_) if quiet || !flags.is_first_traced(job::rank().unwrap_or(0)) => {}
        Ok(done) => eprintln!("{done}"),
        Err(error) if failure.is_some() => eprintln!("error: {error:#}"),
        Err(error) => return Err(error),
    }
    Ok(recorded.outcome.exit_code())
}

/// Writes the files, and says what came of it.
fn save(recorded: &Recorded<'_>, flags: &Flags, settings: &Settings) -> anyhow::Result<String> {
    let raw = recorded.raw_directory();
    if flags.raw || flags.totals {
        let all = if job::rank_among_peers().is_some() { recorded.directory() } else { raw };
        return Ok(format!("Recorded. To see it: gable report {}", all.display()));
    }
    let known =
        progress::shown("Waiting for processes that the program left running", None, || {
            recorded.settle()
        })?;
    // Shown first, because a disk too full to record on is too full to convert on.
    output::warn(&known);

    let (sources, left_out) = recorded.sources().map_err(|error| anyhow!(error))?;
    output::warn(&left_out);
    let prefixes = recorded.prefixes(&sources);
    let written =
        progress::shown("Writing the trace", None, || recorded.write(&sources, &prefixes));
    let mut written = written.map_err(|error| {
        anyhow!(
            "{error}\nThe recording is kept; `gable report` and `gable convert` can read {}",
            raw.display()
        )
    })?;
    written.warnings.retain(|warning| !known.contains(warning));
    output::warn(&written.warnings);
    let summarized = prefixes
        .first()
        .map(|prefix| flags.summary.print(&sources, prefix, settings.files.overwrite));
    // What could not be read is kept, for a tool that can.
    if left_out.is_empty() {
        recorded.remove_raw().with_context(|| format!("cannot remove {}", raw.display()))?;
    }
    summarized.transpose()?;

    if written.events == 0 {
        output::warn_that(
            "the trace is empty: the program did none of what was traced, such as GPU work, markers, \
             OpenMP or MPI; `gable sample` and `gable instrument` show the functions of any program",
        );
    }
    let events = counted(written.events as usize, "event", "events");
    let processes = counted(sources.len(), "process", "processes");
    let place = if let [file] = &written.files[..] { file } else { recorded.directory() };
    let readable = settings.files.formats.iter().any(|&format| format != Format::Perfetto);
    let next = if readable {
        let all = if job::rank_among_peers().is_some() { recorded.directory() } else { place };
        format!("gable report {}", all.display())
    } else {
        "open it in Perfetto".to_owned()
    };
    Ok(match job::rank_among_peers() {
        None => {
            format!("Wrote {events} of {processes} to {}. To see them: {next}", place.display())
        }
        Some(rank) => {
            format!("Rank {rank} wrote {events} to {}. To see the job: {next}", place.display())
        }
    })
}
