//! What the variables ask for.

use std::time::Duration;

use gable::Program;
use gable::sampling::Clock;
use gable::trace::timemory::{Component, Layout, MEMORY_UNITS, Output, TIME_UNITS, Unit};
use gable::trace::{self, Backend, Domains, Hooks, Period, Rocprofv3, Settings, Subject};

use super::categories::Categories;
use super::config_file::{Entries, setting_of};
use super::variables::{PREFIX, Variables, is_off, parse_seconds, warn_once};
use crate::errors::usage_error;
use crate::values::parse_ranges;

const FOREVER: Duration = Duration::from_secs(1 << 32);

/// They change nothing here: nothing is dropped from a trace, and gable's messages are few.
const MOOT: [&str; 9] = [
    "PRESET_DIR",
    "USE_ROCTX",
    "PERFETTO_BUFFER_SIZE_KB",
    "PERFETTO_FILL_POLICY",
    "DEFAULT_MIN_INSTRUCTIONS",
    "CI",
    "MONOCHROME",
    "VERBOSE",
    "LOG_LEVEL",
];
/// What gable does not have, so that turning it off is honoured.
const ABSENT: [&str; 3] = ["DEBUG", "USE_CAUSAL", "USE_ROCPROFILER"];
/// What else a library with no launcher does not have.
const OF_LAUNCHER: [&str; 8] = [
    "USE_SAMPLING",
    "USE_PROCESS_SAMPLING",
    "SAMPLING_OVERFLOW",
    "SAMPLING_CPUS",
    "SAMPLING_GPUS",
    "USE_AMD_SMI",
    "USE_ROCM_SMI",
    "USE_ROCM",
];

/// The libraries that only a launcher can follow, each with its variable and its default.
const WRAPPED: [(&str, bool, &[Subject]); 7] = [
    ("USE_OMPT", false, &[Subject::OpenMp, Subject::Task, Subject::Target]),
    ("USE_MPIP", true, &[Subject::Mpi]),
    ("TRACE_THREAD_JOIN", true, &[Subject::Join]),
    ("TRACE_THREAD_BARRIERS", true, &[Subject::Barrier]),
    ("TRACE_THREAD_LOCKS", false, &[Subject::Mutex]),
    ("TRACE_THREAD_RW_LOCKS", false, &[Subject::ReadWriteLock]),
    ("TRACE_THREAD_SPIN_LOCKS", false, &[Subject::SpinLock]),
];

/// The settings for launching a program, which may have variables stored in it, and whether this
/// rank says what it has written. `flags` beat the program's variables.
pub(super) fn for_launch(
    program: &Program,
    flags: Entries,
    overwrite: bool,
) -> anyhow::Result<(Settings, bool)> {
    let own = program.environment().iter();
    let own = own.filter_map(|(key, value)| Some((setting_of(key)?, value.clone())));
    let mut variables = Variables::load(own.chain(flags).collect())?;
    let rank = match variables.text("RANK_FILTER_ID") {
        Some(name) => {
            let rank = std::env::var(&name).ok().and_then(|text| text.trim().parse().ok());
            let refusal = || usage_error(format!("{PREFIX}RANK_FILTER_ID: {name} holds no rank"));
            Some(rank.ok_or_else(refusal)?)
        }
        None => gable::job::rank().map(u64::from),
    };
    let mut passes = |name| {
        let ranks =
            variables.parsed(name, "ranks such as 0-3,8", |text| parse_ranges(text).ok())?;
        anyhow::Ok(ranks.zip(rank).is_none_or(|(ranks, rank)| ranks.contains(rank)))
    };
    let is_recorded = passes("RANK_FILTER_OUTPUT")?;
    let speaks = passes("RANK_FILTER_LOGS")?;
    let mut settings = read(variables, true)?;
    settings.files.overwrite = overwrite;
    if !is_recorded {
        // No rank has this number.
        settings.ranks.0 = vec![u64::MAX..=u64::MAX];
    }
    Ok((settings, speaks))
}

/// Takes the variables that can be honoured, and warns of the rest. With no launcher, only Kokkos is
/// followed.
pub(super) fn read(mut variables: Variables, has_launcher: bool) -> anyhow::Result<Settings> {
    MOOT.iter().for_each(|name| variables.accept(name, |_| true));
    ABSENT.iter().for_each(|name| variables.accept(name, is_off));
    variables.accept("PERFETTO_BACKEND", |backend| backend == "inprocess");

    let categories = Categories::read(&mut variables);
    let domains = categories.domains(&mut variables)?;
    let mut hooks = read_kokkos(&mut variables)?;
    let mut output = read_output(&mut variables)?;
    hooks.resources.extend(output.components.iter().filter_map(|at| at.resource()));
    let mut settings = Settings { backend: Some(Backend::Builtin), ..Settings::default() };
    if has_launcher {
        hooks.subjects.push(Subject::Create);
        for (name, default, subjects) in WRAPPED {
            hooks.subjects.extend(if variables.on(name, default)? { subjects } else { &[] });
        }
        if variables.on("USE_ROCM", true)? && !domains.is_empty() {
            settings.backend = Some(find_backend());
        }
        if let Some(names) = variables.text("SELECTED_REGIONS") {
            if let Some(Backend::Rocprofv3(_)) = settings.backend {
                return Err(usage_error(format!(
                    "{PREFIX}SELECTED_REGIONS cannot steer ROCm's tool; use roctxProfilerPause and roctxProfilerResume"
                )));
            }
            hooks.more.push((trace::SELECTED_RANGES, names));
        }
        settings.periods = read_periods(&mut variables)?;
        settings.sampling = super::sampling::read(&mut variables, &categories)?;
        add_sampled_profiles(&mut output, &settings);
    } else {
        let needing = WRAPPED.map(|at| at.0).into_iter().chain(OF_LAUNCHER);
        needing.for_each(|name| variables.accept(name, is_off));
    }
    variables.warn_of_unused("");
    hooks.subjects.retain(|&subject| categories.allow_regions(subject));
    output.has_root = hooks.subjects.contains(&Subject::Program);
    Ok(Settings {
        output: trace::Output::Timemory(Box::new(output)),
        domains: Domains { only: Some(domains), ..Domains::default() },
        hooks: Some(hooks),
        probes: categories.allow_regions(Subject::Program),
        ..settings
    })
}

fn find_backend() -> Backend {
    let tool = Rocprofv3::for_this_machine();
    if tool.is_none() && Rocprofv3::has_gpu() {
        warn_once(
            "work on this machine's AMD GPU is not traced; that needs ROCm's rocprofv3, on the PATH or \
             under ROCM_PATH",
        );
    }
    tool.map_or(Backend::Builtin, Backend::Rocprofv3)
}

fn add_sampled_profiles(output: &mut Output, settings: &Settings) {
    let stacks = settings.sampling.as_ref().filter(|sampling| sampling.stacks);
    if let Some(sampling) = stacks.filter(|_| !output.components.is_empty()) {
        output.components.extend(match (sampling.overflow, sampling.clock) {
            (Some(_), _) => None,
            (None, Clock::Wall) => Some(Component::SAMPLED_WALL),
            (None, Clock::Cpu) => Some(Component::SAMPLED_CPU),
        });
        output.components.push(Component::SAMPLED_SHARE);
    }
}

/// Gives an error the fix that suits these settings.
pub(super) fn with_own_advice(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(trace::RecordError::BrokenTool { tool, reason }) => anyhow::anyhow!(
            "{} does not work: {reason}; to run without it, set ROCPROFSYS_USE_ROCM=OFF",
            tool.display()
        ),
        _ => error,
    }
}

fn read_kokkos(variables: &mut Variables) -> anyhow::Result<Hooks> {
    let mut subjects = [&[Subject::Program, Subject::User], Subject::KOKKOS].concat();
    if !variables.on("KOKKOSP_DEEP_COPY", false)? {
        subjects.retain(|&subject| subject != Subject::KokkosCopy);
    }
    Ok(Hooks {
        subjects,
        load_in_kokkos: variables.on("USE_KOKKOSP", false)?,
        kokkos_prefix: Some(variables.text("KOKKOSP_PREFIX").unwrap_or_default()),
        kokkos_length: variables.count("KOKKOSP_NAME_LENGTH_MAX")?.unwrap_or(0),
        ..Hooks::default()
    })
}

fn read_output(variables: &mut Variables) -> anyhow::Result<Output> {
    let trace = variables.switch("TRACE")?;
    let profile = variables.switch("PROFILE")?;
    let perfetto = trace.unwrap_or(profile != Some(true));
    let events = super::counters::read(variables)?;
    // Counts are shown only in profiles.
    let profile = profile.or((!events.is_empty()).then_some(true));
    let components = [read_components(variables), events].concat();
    let to_files = variables.on("FILE_OUTPUT", true)?;
    let mut directory = variables.output_path();
    let undated = directory.clone();
    let collapse_processes = variables.on("COLLAPSE_PROCESSES", false)?;
    let now = jiff::ZonedDateTime::now();
    let stamp = |format: &str| jiff::fmt::strtime::format(format, &now).ok();
    let time = variables.parsed("TIME_FORMAT", "a format such as %F_%H.%M", stamp)?;
    if variables.on("TIME_OUTPUT", true)? {
        directory.extend(time.or_else(|| stamp("%F_%H.%M")));
    }
    Ok(Output {
        directory,
        undated,
        collapse_processes,
        combine_traces: variables.on("PERFETTO_COMBINE_TRACES", collapse_processes)?,
        has_root: true,
        prefix: variables.text("OUTPUT_PREFIX").unwrap_or_default(),
        use_pid: variables.on("USE_PID", true)?,
        perfetto: Some(variables.text("PERFETTO_FILE").unwrap_or("perfetto-trace.proto".into()))
            .filter(|_| perfetto),
        rocpd: variables.on("USE_ROCPD", false)?,
        components: if profile.unwrap_or(!perfetto) { components } else { Vec::new() },
        layout: read_layout(variables)?,
        print: variables.on("COUT_OUTPUT", false)?,
        text: variables.on("TEXT_OUTPUT", true)? && to_files,
        json_list: variables.on("JSON_OUTPUT", true)? && to_files,
        json_tree: variables.on("TREE_OUTPUT", true)? && to_files,
    })
}

fn read_components(variables: &mut Variables) -> Vec<Component> {
    let mut names =
        variables.list("TIMEMORY_COMPONENTS").unwrap_or_else(|| vec!["wall_clock".into()]);
    // `PAPI_EVENTS` is enough.
    names.retain(|name| !["papi_array", "papi_vector"].contains(&&**name));
    let is_known = |name: &&String| Component::ALL.iter().any(|known| known.name == *name);
    let unknown: Vec<_> = names.iter().filter(|name| !is_known(name)).cloned().collect();
    if !unknown.is_empty() {
        let known: Vec<_> = Component::ALL.iter().map(|component| component.name).collect();
        let unknown = unknown.join(", ");
        let known = known.join(", ");
        warn_once(&format!("{PREFIX}TIMEMORY_COMPONENTS: gable lacks {unknown}; it has {known}"));
    }
    let named = |component: &&Component| names.iter().any(|name| name == component.name);
    Component::ALL.iter().filter(named).copied().collect()
}

fn read_layout(variables: &mut Variables) -> anyhow::Result<Layout> {
    let default = Layout::default();
    let mut unit = |name, units: &[Unit]| {
        let names: Vec<_> = units.iter().map(|unit| unit.0).collect();
        let find =
            |text: &str| units.iter().find(|unit| unit.0.eq_ignore_ascii_case(text)).copied();
        let found = variables.parsed(name, &format!("one of {}", names.join(", ")), find)?;
        anyhow::Ok(found.unwrap_or(units[0]))
    };
    Ok(Layout {
        time_unit: unit("TIMING_UNITS", TIME_UNITS)?,
        memory_unit: unit("MEMORY_UNITS", MEMORY_UNITS)?,
        flat: variables.on("FLAT_PROFILE", false)?,
        timeline: variables.on("TIMELINE_PROFILE", false)?,
        collapse_threads: variables.on("COLLAPSE_THREADS", false)?,
        inlines: variables.on("SAMPLING_INCLUDE_INLINES", false)?,
        max_depth: variables.count("MAX_DEPTH")?.unwrap_or(usize::MAX).min(default.max_depth),
        max_width: variables.count("MAX_WIDTH")?.unwrap_or(default.max_width),
        precision: variables.count::<u8>("TIMING_PRECISION")?.map_or(default.precision, Into::into),
    })
}

fn read_periods(variables: &mut Variables) -> anyhow::Result<Vec<Period>> {
    let period = |delay, length: Duration, repeat| Period {
        delay,
        length: if length.is_zero() { FOREVER } else { length },
        repeat,
    };
    let delay = variables.seconds("TRACE_DELAY")?.unwrap_or_default();
    let length = variables.seconds("TRACE_DURATION")?.unwrap_or_default();
    let first = (!delay.is_zero() || !length.is_zero()).then(|| period(delay, length, 1));
    let parse = |word: &str| {
        let mut parts = word.split(':');
        let delay = parse_seconds(parts.next()?)?;
        let length = parse_seconds(parts.next()?)?;
        let repeat = parts.next().map_or(Some(1), |repeat| repeat.parse().ok())?;
        parts.next().is_none().then(|| period(delay, length, repeat))
    };
    let parse_all = |text: &str| -> Option<Vec<_>> {
        text.split([' ', ',', ';']).filter(|word| !word.is_empty()).map(parse).collect()
    };
    let more = variables.parsed("TRACE_PERIODS", "words DELAY:DURATION[:REPEAT]", parse_all)?;
    Ok(first.into_iter().chain(more.unwrap_or_default()).collect())
}
