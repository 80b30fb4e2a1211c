//! What the variables ask for.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use gable_collect::sampling::{self, Clock, MAX_FREQUENCY, MIN_FREQUENCY};
use gable_collect::trace::{Backend, Domain, Hooks, Period, Regions, Selection, Settings};
use gable_formats::trace::WriteOptions;
use gable_formats::trace::timemory::{Component, Layout, MEMORY_UNITS, TIME_UNITS, Unit};
use gable_wire::records::regions::Subject;

use super::files::Output;
use super::variables::{PREFIX, Variables, parse_seconds, parse_switch};
use super::warn;

const DEFAULT_FREQUENCY: f64 = 300.0;
const DEFAULT_SAMPLING_DELAY: Duration = Duration::from_millis(500);
const FOREVER: Duration = Duration::from_secs(1 << 32);

/// They change nothing here: nothing is dropped from a trace, and gable's messages are few.
const MOOT: [&str; 7] = [
    "PERFETTO_BUFFER_SIZE_KB",
    "PERFETTO_FILL_POLICY",
    "DEFAULT_MIN_INSTRUCTIONS",
    "CI",
    "MONOCHROME",
    "VERBOSE",
    "LOG_LEVEL",
];
/// What gable does not have, so that turning it off is honoured.
const ABSENT: [&str; 16] = [
    "DEBUG",
    "TRACE_THREAD_LOCKS",
    "TRACE_THREAD_RW_LOCKS",
    "TRACE_THREAD_SPIN_LOCKS",
    "SAMPLING_OVERFLOW",
    "SAMPLING_CPUS",
    "SAMPLING_GPUS",
    "CPU_FREQ_ENABLED",
    "TIMELINE_PROFILE",
    "COLLAPSE_PROCESSES",
    "PERFETTO_COMBINE_TRACES",
    "USE_AMD_SMI",
    "USE_ROCM_SMI",
    "USE_RCCLP",
    "USE_CAUSAL",
    "USE_ROCM",
];

pub(super) struct Plan {
    pub hooks: Hooks,
    pub output: Output,
    sampling: Option<sampling::Settings>,
    periods: Vec<Period>,
}

impl Plan {
    /// Takes the variables that can be honoured. With no launcher, only Kokkos is followed.
    pub fn read(variables: &mut Variables, has_launcher: bool) -> anyhow::Result<Self> {
        let is_off = |value: &str| value == "none" || parse_switch(value) == Some(false);
        MOOT.iter().for_each(|name| variables.accept(name, |_| true));
        ABSENT.iter().for_each(|name| variables.accept(name, is_off));
        variables.accept("PERFETTO_BACKEND", |backend| backend == "inprocess");

        let mut plan = Self {
            hooks: read_kokkos(variables)?,
            output: read_output(variables)?,
            sampling: None,
            periods: Vec::new(),
        };
        plan.hooks.resources.extend(plan.output.components.iter().filter_map(|at| at.resource()));
        let wrapped = [
            ("USE_OMPT", false, Subject::OpenMp),
            ("USE_MPIP", true, Subject::Mpi),
            ("TRACE_THREAD_JOIN", true, Subject::Join),
            ("TRACE_THREAD_BARRIERS", true, Subject::Barrier),
        ];
        if !has_launcher {
            let needing = wrapped.map(|at| at.0).into_iter();
            let needing = needing.chain(["USE_SAMPLING", "USE_PROCESS_SAMPLING"]);
            needing.for_each(|name| variables.accept(name, is_off));
            return Ok(plan);
        }
        plan.hooks.subjects.push(Subject::Create);
        for (name, default, subject) in wrapped {
            plan.hooks.subjects.extend(variables.on(name, default)?.then_some(subject));
        }
        plan.periods = read_periods(variables)?;
        plan.sampling = read_sampling(variables)?;
        let stacks = plan.sampling.as_ref().filter(|sampling| sampling.stacks);
        if let Some(sampling) = stacks.filter(|_| !plan.output.components.is_empty()) {
            let is_wall = sampling.clock == Clock::Wall;
            let time = if is_wall { Component::SAMPLED_WALL } else { Component::SAMPLED_CPU };
            plan.output.components.extend([time, Component::SAMPLED_SHARE]);
        }
        Ok(plan)
    }

    pub fn trace_settings(&self) -> Settings {
        use Domain::{Graph, Kernel, Marker, MemoryCopy, Runtime};
        let domains = BTreeSet::from([Kernel, MemoryCopy, Marker, Graph, Runtime]);
        Settings {
            backend: Backend::Builtin,
            directory: self.output.directory.clone(),
            prefix: "%pid%".into(),
            exclusive: false,
            files: WriteOptions::default(),
            selection: Selection { domains, ..Selection::default() },
            regions: Regions::All,
            periods: self.periods.clone(),
            rename_kernels: false,
            preload: Vec::new(),
            sampling: self.sampling.clone(),
            hooks: self.hooks.clone(),
        }
    }
}

fn read_kokkos(variables: &mut Variables) -> anyhow::Result<Hooks> {
    let mut subjects = [&[Subject::Program], Subject::KOKKOS].concat();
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
    let (trace, profile) = (variables.switch("TRACE")?, variables.switch("PROFILE")?);
    let perfetto = trace.unwrap_or(profile != Some(true));
    let components = read_components(variables);
    let to_files = variables.on("FILE_OUTPUT", true)?;
    let path = variables.text("OUTPUT_PATH");
    let mut directory = PathBuf::from(path.as_deref().unwrap_or("rocprofsys-%tag%-output"));
    let now = jiff::ZonedDateTime::now();
    let stamp = |format: &str| jiff::fmt::strtime::format(format, &now).ok();
    let time = variables.parsed("TIME_FORMAT", "a format such as %F_%H.%M", stamp)?;
    if variables.on("TIME_OUTPUT", true)? {
        directory.extend(time.or_else(|| stamp("%F_%H.%M")));
    }
    Ok(Output {
        directory,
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
    let names = variables.list("TIMEMORY_COMPONENTS").unwrap_or_else(|| vec!["wall_clock".into()]);
    let is_known = |name: &&String| Component::ALL.iter().any(|known| known.name == *name);
    let unknown: Vec<_> = names.iter().filter(|name| !is_known(name)).cloned().collect();
    if !unknown.is_empty() && gable_wire::job::rank().unwrap_or(0) == 0 {
        let known: Vec<_> = Component::ALL.iter().map(|component| component.name).collect();
        let (unknown, known) = (unknown.join(", "), known.join(", "));
        warn(&format!("{PREFIX}TIMEMORY_COMPONENTS: gable lacks {unknown}; it has {known}"));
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
        collapse_threads: variables.on("COLLAPSE_THREADS", false)?,
        inlines: variables.on("SAMPLING_INCLUDE_INLINES", false)?,
        max_depth: variables.count("MAX_DEPTH")?.unwrap_or(usize::MAX).min(default.max_depth),
        max_width: variables.count("MAX_WIDTH")?.unwrap_or(default.max_width),
        precision: variables.count::<u8>("TIMING_PRECISION")?.map_or(default.precision, Into::into),
    })
}

/// 0 stands for the default.
fn frequency(variables: &mut Variables, name: &str) -> anyhow::Result<Option<f64>> {
    let is_valid = |hertz: &f64| *hertz <= 0.0 || (MIN_FREQUENCY..=MAX_FREQUENCY).contains(hertz);
    let expected = format!("a frequency from {MIN_FREQUENCY} to {MAX_FREQUENCY}");
    let hertz = variables.parsed(name, &expected, |text| text.parse().ok().filter(is_valid))?;
    Ok(hertz.filter(|&hertz| hertz > 0.0))
}

fn read_sampling(variables: &mut Variables) -> anyhow::Result<Option<sampling::Settings>> {
    let timers =
        [variables.on("SAMPLING_CPUTIME", false)?, variables.on("SAMPLING_REALTIME", false)?];
    let (clock, own) = if timers[1] { (Clock::Wall, "REALTIME") } else { (Clock::Cpu, "CPUTIME") };
    let common = frequency(variables, "SAMPLING_FREQ")?.unwrap_or(DEFAULT_FREQUENCY);
    let delay = variables.seconds("SAMPLING_DELAY")?.unwrap_or(DEFAULT_SAMPLING_DELAY);
    let usage_frequency = frequency(variables, "PROCESS_SAMPLING_FREQ")?;
    let default = sampling::Settings::default();
    let usage_interval = usage_frequency.map(|hertz| Duration::from_secs_f64(1.0 / hertz));
    let has_usage = variables.on("USE_PROCESS_SAMPLING", true)?;
    let mut settings = sampling::Settings {
        stacks: variables.on("USE_SAMPLING", false)?,
        frequency: frequency(variables, &format!("SAMPLING_{own}_FREQ"))?.unwrap_or(common),
        delay: variables.seconds(&format!("SAMPLING_{own}_DELAY"))?.unwrap_or(delay),
        duration: variables.seconds("SAMPLING_DURATION")?.filter(|length| !length.is_zero()),
        usage_interval: usage_interval.or(default.usage_interval).filter(|_| has_usage),
        clock,
        ..default
    };
    if !settings.stacks {
        (settings.delay, settings.duration) = (Duration::ZERO, None);
    }
    Ok((settings.stacks || has_usage).then_some(settings))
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
        let (delay, length) = (parse_seconds(parts.next()?)?, parse_seconds(parts.next()?)?);
        let repeat = parts.next().map_or(Some(1), |repeat| repeat.parse().ok())?;
        parts.next().is_none().then(|| period(delay, length, repeat))
    };
    let parse_all = |text: &str| -> Option<Vec<_>> {
        text.split([' ', ',', ';']).filter(|word| !word.is_empty()).map(parse).collect()
    };
    let more = variables.parsed("TRACE_PERIODS", "words DELAY:DURATION[:REPEAT]", parse_all)?;
    Ok(first.into_iter().chain(more.unwrap_or_default()).collect())
}
