//! The variables that say what is sampled.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use gable::sampling::{
    Clock, GpuSensor, MAX_FREQUENCY, MIN_FREQUENCY, OVERFLOW_EVENTS, Overflow, Sensors, Settings,
};

use super::categories::{Categories, Part, listed};
use super::variables::{PREFIX, Variables, is_off, warn_once};
use crate::values::parse_ranges;

const DEFAULT_FREQUENCY: f64 = 300.0;
const DEFAULT_DELAY: Duration = Duration::from_millis(500);
const DEFAULT_EVENT: &str = "PERF_COUNT_HW_CACHE_REFERENCES";
/// Events that count time, which is what the CPU's timer does.
const CLOCK_EVENTS: [&str; 2] = ["PERF_COUNT_SW_CPU_CLOCK", "PERF_COUNT_SW_TASK_CLOCK"];

pub(super) fn read(
    variables: &mut Variables,
    categories: &Categories,
) -> anyhow::Result<Option<Settings>> {
    let mut settings = read_stacks(variables)?;
    settings.stacks &= categories.allow(Part::Stacks);
    if !settings.stacks {
        settings.delay = Duration::ZERO;
        settings.duration = None;
    }
    let is_on = variables.on("USE_PROCESS_SAMPLING", true)?;
    let interval = frequency(variables, "PROCESS_SAMPLING_FREQ")?;
    let interval = interval.map(|hertz| Duration::from_secs_f64(1.0 / hertz));
    settings.usage = categories.allow(Part::Usage);
    settings.sensors = read_sensors(variables, categories)?;
    let has_readings = is_on && (settings.usage || settings.sensors != Sensors::default());
    settings.usage_interval = interval.or(settings.usage_interval).filter(|_| has_readings);
    Ok((settings.stacks || has_readings).then_some(settings))
}

/// 0 stands for the default.
fn frequency(variables: &mut Variables, name: &str) -> anyhow::Result<Option<f64>> {
    let is_valid = |hertz: &f64| *hertz <= 0.0 || (MIN_FREQUENCY..=MAX_FREQUENCY).contains(hertz);
    let expected = format!("a frequency from {MIN_FREQUENCY} to {MAX_FREQUENCY}");
    let hertz = variables.parsed(name, &expected, |text| text.parse().ok().filter(is_valid))?;
    Ok(hertz.filter(|&hertz| hertz > 0.0))
}

fn numbers(
    variables: &mut Variables,
    name: &str,
) -> anyhow::Result<Option<Vec<RangeInclusive<u64>>>> {
    let parse = |text: &str| match &*text.to_lowercase() {
        "all" | "on" => Some(vec![0..=u64::MAX]),
        "none" | "off" => Some(Vec::new()),
        _ => {
            let words = text.split([' ', ';', ',']).filter(|word| !word.is_empty());
            let spaced = || parse_ranges(&words.collect::<Vec<_>>().join(",")).ok();
            parse_ranges(text).ok().or_else(spaced).map(|ranges| ranges.0)
        }
    };
    variables.parsed(name, "all, none, or numbers and ranges such as 0,2-5", parse)
}

fn read_stacks(variables: &mut Variables) -> anyhow::Result<Settings> {
    let common = frequency(variables, "SAMPLING_FREQ")?.unwrap_or(DEFAULT_FREQUENCY);
    let (overflow, overflow_hertz) = read_overflow(variables, common)?;
    // With an event to sample, the timers are left to be warned of.
    let mut timer = |name| match overflow {
        Some(_) => {
            variables.accept(name, is_off);
            Ok(false)
        }
        None => variables.on(name, false),
    };
    let (clock, own) = match (timer("SAMPLING_CPUTIME")?, timer("SAMPLING_REALTIME")?) {
        (_, true) => (Clock::Wall, "REALTIME"),
        (false, _) if overflow.is_some() || overflow_hertz.is_some() => (Clock::Cpu, "OVERFLOW"),
        _ => (Clock::Cpu, "CPUTIME"),
    };
    let delay = variables.seconds("SAMPLING_DELAY")?.unwrap_or(DEFAULT_DELAY);
    let threads = numbers(variables, "SAMPLING_TIDS")?;
    let threads = numbers(variables, &format!("SAMPLING_{own}_TIDS"))?.or(threads);
    let own_hertz = frequency(variables, &format!("SAMPLING_{own}_FREQ"))?;
    Ok(Settings {
        stacks: variables.on("USE_SAMPLING", false)? && threads != Some(Vec::new()),
        frequency: own_hertz.or(overflow_hertz).unwrap_or(common),
        delay: variables.seconds(&format!("SAMPLING_{own}_DELAY"))?.unwrap_or(delay),
        duration: variables.seconds("SAMPLING_DURATION")?.filter(|length| !length.is_zero()),
        threads: threads.unwrap_or_default(),
        clock,
        overflow,
        ..Settings::default()
    })
}

/// The event to sample at or, if that is a clock, its frequency.
fn read_overflow(
    variables: &mut Variables,
    common: f64,
) -> anyhow::Result<(Option<Overflow>, Option<f64>)> {
    const PERIOD: &str = "SAMPLING_OVERFLOW_FREQ";
    let name = variables.text("SAMPLING_OVERFLOW_EVENT").unwrap_or(DEFAULT_EVENT.into());
    let name = name.trim().to_uppercase();
    let name = name.trim_start_matches("PERF::");
    if !variables.on("SAMPLING_OVERFLOW", false)? {
        variables.accept(PERIOD, |_| true);
        return Ok((None, None));
    } else if CLOCK_EVENTS.contains(&name) {
        return Ok((None, frequency(variables, PERIOD)?.or(Some(common))));
    }
    let parse = |text: &str| text.parse().ok().filter(|period: &f64| *period < 1e18);
    let period = variables.parsed(PERIOD, "the number of events between two samples", parse)?;
    let period = period.filter(|&period| period > 0.0).unwrap_or(common).ceil() as u64;
    let overflow = match OVERFLOW_EVENTS.into_iter().find(|event| event.0 == name) {
        Some(event) => Overflow::new(event, period)
            .map_err(|error| format!("this machine does not let you count {name} ({error})")),
        None => {
            let known = OVERFLOW_EVENTS.map(|event| event.0).join(", ");
            Err(format!("gable has no event {name}, only {known}"))
        }
    };
    let explain = |reason: &String| {
        warn_once(&format!("{PREFIX}SAMPLING_OVERFLOW: time is sampled instead, because {reason}"));
    };
    Ok((overflow.inspect_err(explain).ok(), None))
}

fn read_sensors(variables: &mut Variables, categories: &Categories) -> anyhow::Result<Sensors> {
    use GpuSensor::{Busy, Memory, Power, Temperature};
    let holds = |ranges: &[RangeInclusive<u64>], at| ranges.iter().any(|range| range.contains(&at));
    let mut sensors = Sensors::default();
    let cpus = numbers(variables, "SAMPLING_CPUS")?.unwrap_or_default();
    if variables.on("CPU_FREQ_ENABLED", true)?
        && categories.allow(Part::CpuFrequency)
        && !cpus.is_empty()
        && !sensors.add_cpus(|cpu| holds(&cpus, cpu))
    {
        warn_once(&format!(
            "{PREFIX}SAMPLING_CPUS: this machine shows no frequency for those CPUs"
        ));
    }

    let given = numbers(variables, "SAMPLING_GPUS")?;
    let all = vec![0..=u64::MAX];
    let gpus = given.as_ref().unwrap_or(&all);
    let is_on = variables.on("USE_AMD_SMI", true)? & variables.on("USE_ROCM_SMI", true)?;
    let mut wanted = listed(
        variables,
        "AMD_SMI_METRICS",
        "all",
        &[
            (Busy, "all busy usage utilization"),
            (Temperature, "all temp temperature"),
            (Power, "all power"),
            (Memory, "all mem_usage memory"),
        ],
    );
    wanted.dedup();
    wanted.retain(|&sensor| is_on && !gpus.is_empty() && categories.allow(Part::Gpu(sensor)));
    // All of no GPUs is nothing, and that is no surprise.
    let is_expected = *gpus != all || (given.is_some() && Path::new("/dev/nvidiactl").exists());
    if !wanted.is_empty() && !sensors.add_gpus(|gpu| holds(gpus, gpu), &wanted) && is_expected {
        warn_once(&format!(
            "{PREFIX}SAMPLING_GPUS: gable reads the sensors of AMD GPUs, and those are not here"
        ));
    }
    Ok(sensors)
}
