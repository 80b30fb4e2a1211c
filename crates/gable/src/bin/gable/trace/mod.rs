//! `gable trace` and `gable sample`: run a program and write its timeline.

mod domains;
mod flags;
mod sampling;
mod summary;

use std::ffi::OsStr;
use std::process::ExitCode;

use gable::convert::Format;
use gable::document::{counted, duration};
use gable::page::Page;
use gable::trace::{Contents, Running, Saved, Settings, Traced};
use gable::{files, job};

use crate::errors::usage_error;
use crate::output;
pub use flags::{FileFormat, Flags, output_of};

pub fn run(flags: &Flags, settings: &Settings) -> anyhow::Result<ExitCode> {
    record(flags, settings, !flags.no_inject)
}

fn record(flags: &Flags, settings: &Settings, injects: bool) -> anyhow::Result<ExitCode> {
    if let Some(path) = &flags.html {
        if job::rank_among_peers().is_some() {
            return Err(usage_error(
                "no rank can write the page of a whole job; run `gable report DIR --html FILE` afterwards",
            ));
        }
        files::check_free(path, flags.overwrite)?;
    }
    let progress = output::progress();
    let traced = match flags.pid {
        Some(pid) => {
            let running = Running { pid, duration: flags.duration, injects };
            gable::trace::attach(running, settings, &progress)?
        }
        None => gable::trace(&gable::program(&flags.command)?, settings, &progress)?,
    };
    conclude(flags, settings, &traced)
}

pub fn sample(flags: &Flags) -> anyhow::Result<ExitCode> {
    let mut settings = flags.settings()?;
    settings.sampling.get_or_insert_default();
    record(flags, &settings, false)
}

/// For the Python package: prepares a recording in `directory`, and prints how to join it.
pub fn standby(directory: &OsStr, python: &OsStr) -> anyhow::Result<ExitCode> {
    let standby = gable::trace::standby(directory.as_ref(), &gable::program([python])?)?;
    let (name, value) = &standby.variable;
    let answer = serde_json::json!({
        "runtime": standby.runtime.path().to_string_lossy(),
        "environment": {*name: value.to_string_lossy()},
        "has_cuda": standby.has_cuda,
    });
    serde_json::to_writer(std::io::stdout(), &answer)?;
    Ok(ExitCode::SUCCESS)
}

fn conclude(flags: &Flags, settings: &Settings, traced: &Traced) -> anyhow::Result<ExitCode> {
    if let Some(Saved { contents: Contents::Files { summary: Some(summary), .. }, .. }) =
        &traced.saved
    {
        match flags.summary.print(summary, settings.files.overwrite) {
            Err(error) if traced.outcome.failure().is_some() => eprintln!("error: {error:#}"),
            printed => printed?,
        }
    }
    if !flags.quiet {
        tell(traced, settings);
    }
    if let Some(path) = &flags.html {
        let page = traced.open().and_then(|recording| Page::default().render(&recording));
        match page.and_then(|page| files::write(path, page.as_bytes(), flags.overwrite)) {
            Err(error) if traced.outcome.failure().is_some() => eprintln!("error: {error:#}"),
            written => written?,
        }
    }
    Ok(traced.outcome.exit_code())
}

/// Says what the probes have cost, and what was saved.
pub fn tell(traced: &Traced, settings: &Settings) {
    // A line from each of a thousand ranks would bury the program's output.
    let speaks = settings.is_first_traced();
    if let Some(cost) = traced.probe_cost.as_ref().filter(|_| speaks) {
        let calls = counted(cost.calls as usize, "call or loop", "calls and loops");
        let own = duration(cost.ns);
        let whole = duration(traced.outcome.elapsed.as_nanos() as f64);
        eprintln!(
            "Probes timed about {calls}, and took about {own} of CPU time in a run of {whole}."
        );
    }
    if let Some(saved) = &traced.saved
        && (speaks || matches!(saved.contents, Contents::Timemory { .. }))
    {
        tell_saved(saved, settings);
    }
}

/// Says what was saved, and how to see it.
pub fn tell_saved(saved: &Saved, settings: &Settings) {
    let path = saved.path.display();
    let report =
        format!("gable report {}", saved.job_directory.as_ref().unwrap_or(&saved.path).display());
    match saved.contents {
        Contents::Raw => eprintln!("Recorded. To see it: {report}"),
        Contents::Timemory { files } => {
            eprintln!("Wrote {} to {path}", counted(files, "file", "files"))
        }
        Contents::Files { events, processes, .. } => {
            let events = counted(events as usize, "event", "events");
            let processes = counted(processes, "process", "processes");
            let is_readable = settings
                .files
                .formats
                .iter()
                .any(|format| ![Format::Perfetto, Format::Otf2].contains(format));
            let next = match settings.files.formats.contains(&Format::Perfetto) {
                _ if is_readable => &report,
                true => "open it in Perfetto",
                false => "open it in Vampir",
            };
            match job::rank_among_peers() {
                None => eprintln!("Wrote {events} of {processes} to {path}. To see them: {next}"),
                Some(rank) => {
                    eprintln!("Rank {rank} wrote {events} to {path}. To see the job: {next}")
                }
            }
        }
    }
}
