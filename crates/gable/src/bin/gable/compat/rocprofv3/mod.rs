//! `gable trace` under the name `rocprofv3`. Where ROCm's own tool is, that does the counting.

pub mod avail;
pub mod flags;
mod input;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use gable::trace::{Domain, Rocprofv3, Settings};

use crate::errors::usage_error;
use crate::{output, trace};
use flags::{Tool, is_of_rocm, refuse_flags_of_rocm, split};
use input::Job;

/// On AMD these are left to ROCm's tool too.
const OF_COUNTING: [&str; 8] = [
    "--pmc",
    "-L",
    "--list-avail",
    "--list-metrics",
    "-p",
    "--pid",
    "--attach",
    "--attach-duration-msec",
];

pub fn run(words: Vec<OsString>) -> anyhow::Result<ExitCode> {
    let given = split(&words);
    let value_of = |names: &[&str]| {
        let found = given.iter().rfind(|(flag, _)| names.contains(&&**flag));
        found.and_then(|(_, values)| values.first()).map(Path::new)
    };
    let file_jobs = value_of(&["-i", "--input"]).map(input::read).transpose();
    let mut jobs =
        file_jobs.map_err(|error| usage_error(format!("{error:#}")))?.unwrap_or_default();
    let all = Vec::from_iter(jobs.iter().flat_map(|job| split(&job.words)).chain(given.clone()));
    let rocm = match value_of(&["--rocm-root"]) {
        Some(root) => Rocprofv3::find(Some(root)),
        None => Rocprofv3::for_this_machine(),
    };
    let needs_rocm = all.iter().any(|(flag, values)| {
        // Its words choose among OpenMP's events.
        let has_words = flag == "--ompt-trace" && !values.is_empty();
        is_of_rocm(flag) || OF_COUNTING.contains(&&**flag) || has_words
    });
    if let Some(rocm) = rocm.filter(|_| needs_rocm) {
        // ROCm's tool would run the program, and only warn.
        if !all.iter().any(|(flag, _)| ["-E", "--extra-counters"].contains(&&**flag)) {
            let counters =
                all.iter().filter(|(flag, _)| ["--pmc", "--pmc-groups"].contains(&&**flag));
            let counters = counters.flat_map(|(_, names)| names).filter_map(|names| names.to_str());
            gable::profile::check_amd_counters(
                &rocm,
                counters.flat_map(|names| names.split([',', ' '])),
            )?;
        }
        return Err(rocm.exec_beside("rocprofv3", &words[1..]).into());
    }
    jobs.iter()
        .map(|job| &job.words)
        .chain([&words])
        .try_for_each(|words| refuse_flags_of_rocm(words))?;

    let passes = given.iter().filter(|(flag, _)| flag == "--pmc");
    let passes = Vec::from_iter(passes.map(|(flag, names)| Job {
        words: [flag.into()].into_iter().chain(names.iter().cloned()).collect(),
        directory: "pass_",
    }));
    let is_listed = !jobs.is_empty();
    if passes.len() > 1
        || !passes.is_empty() && jobs.iter().any(|job| job.words.contains(&"--pmc".into()))
    {
        jobs.splice(..0, passes);
    } else if !is_listed {
        return run_one(Tool::try_parse_from(words)?, None);
    }
    // A flag beats a job's key, but each pass has only its own counters.
    let parse = |job: &Job| {
        let mut tool =
            Tool::try_parse_from(words[..1].iter().chain(&job.words).chain(&words[1..]))?;
        let own = split(&job.words).into_iter().filter(|(flag, _)| flag == "--pmc");
        let own = Vec::from_iter(own.flat_map(|(_, names)| names));
        if !own.is_empty() {
            tool.pmc =
                own.join(",".as_ref()).to_string_lossy().split(',').map(String::from).collect();
        }
        anyhow::Ok(tool)
    };
    let tools = jobs.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    if tools.len() > 1 {
        eprintln!("There are {} jobs, and the program will run for each.", tools.len());
    }
    let mut worst = ExitCode::SUCCESS;
    for ((tool, job), number) in tools.into_iter().zip(&jobs).zip(1..) {
        let has_directory = jobs.len() > 1 || !tool.pmc.is_empty();
        let code = run_one(tool, has_directory.then(|| format!("{}{number}", job.directory)))?;
        worst = if code == ExitCode::SUCCESS { worst } else { code };
    }
    Ok(worst)
}

fn run_one(tool: Tool, subdirectory: Option<String>) -> anyhow::Result<ExitCode> {
    let Tool { mut flags, log_level, pmc, list_avail, attach_duration_msec, .. } = tool;
    if list_avail {
        avail::list(None, true, true)?;
        if flags.command.is_empty() {
            return Ok(ExitCode::SUCCESS);
        }
    }
    flags.quiet |=
        log_level.is_some_and(|level| ["fatal", "error"].contains(&&*level.to_lowercase()));
    flags.duration = flags.duration.or(attach_duration_msec.map(Duration::from_millis));
    let usual = |variable, default: &str| {
        PathBuf::from(std::env::var_os(variable).unwrap_or(default.into()))
    };
    let mut settings = flags.settings()?;
    settings
        .directory
        .get_or_insert_with(|| usual("ROCPROF_OUTPUT_PATH", "."))
        .extend(subdirectory);
    settings.prefix.get_or_insert_with(|| usual("ROCPROF_OUTPUT_FILE_NAME", "%hostname%/%pid%"));
    settings.shares_directory = true;
    settings.files.counts_every_level = true;
    if !settings.domains.required.contains(&Domain::Torch) {
        settings.domains.without.insert(Domain::Torch);
    }
    settings.rocm_alone = true;
    if pmc.is_empty() { trace::run(&flags, &settings) } else { count(&flags, pmc, &settings) }
}

fn count(
    flags: &trace::Flags,
    counters: Vec<String>,
    settings: &Settings,
) -> anyhow::Result<ExitCode> {
    if flags.pid.is_some() {
        return Err(usage_error(
            "--pmc cannot count in a running process here; `gable profile --pid` samples its counters",
        ));
    } else if flags.html.is_some() {
        return Err(usage_error(
            "--html cannot go with --pmc; `gable report DIR --html FILE` writes the page afterwards",
        ));
    } else if settings.summary {
        return Err(usage_error(
            "--summary cannot go with --pmc here; --stats writes the same figures",
        ));
    }
    let program = gable::program(&flags.command)?;
    let (outcome, written) =
        gable::trace::count(&program, counters, settings, &output::progress())?;
    output::warn(&written.warnings);
    let code = outcome.exit_code();
    let Some(directory) = written.files.first().and_then(|file| file.parent()) else {
        return Ok(code);
    };
    if written.counter_events == 0 {
        // The jobs after this one still run.
        eprintln!("error: no kernel was counted, so {} has only the trace", directory.display());
        return Ok(if code == ExitCode::SUCCESS { ExitCode::FAILURE } else { code });
    } else if !flags.quiet {
        eprintln!("Wrote the counters to {}", directory.display());
    }
    Ok(code)
}
