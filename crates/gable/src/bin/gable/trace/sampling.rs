//! The flags that say how call stacks are sampled.

use std::time::Duration;

use clap::{Args, ValueEnum};
use gable::sampling::{self, MAX_FREQUENCY, MIN_FREQUENCY, Settings};

/// Any of these turns sampling on.
#[derive(Args, Clone, Default, PartialEq)]
pub struct SamplingFlags {
    /// Sample call stacks, memory use and CPU load, as `gable sample` always does
    #[arg(long)]
    sample: bool,

    /// Samples of each thread in a second [default: 1000]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = parse_frequency)]
    freq: Option<f64>,

    /// Which time to sample [default: cpu]
    #[arg(long, ignore_case = true)]
    clock: Option<Clock>,

    /// How running threads are sampled [default: auto]
    #[arg(long, value_name = "METHOD", ignore_case = true)]
    sample_method: Option<Method>,

    /// Cut stacks beyond this many frames, counted from the innermost [default: 512]
    #[arg(long, value_name = "FRAMES", value_parser = clap::value_parser!(u16).range(1..))]
    max_depth: Option<u16>,

    /// Begin sampling this long after the launch
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    sample_delay: Option<Duration>,

    /// Sample for no longer than this
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    sample_duration: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Clock {
    /// The time that each thread runs
    Cpu,
    /// All of each thread's time, which shows where it waits
    Wall,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Method {
    /// Perf events, or the timer where they are forbidden
    Auto,
    /// A timer, at which each is stopped for a moment
    Timer,
}

fn parse_frequency(text: &str) -> Result<f64, String> {
    let allowed = |hertz: &f64| (MIN_FREQUENCY..=MAX_FREQUENCY).contains(hertz);
    let hertz = text.trim().parse().ok().filter(allowed);
    hertz.ok_or_else(|| format!("give a number from {MIN_FREQUENCY} to {MAX_FREQUENCY}"))
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse().ok().and_then(|at| Duration::try_from_secs_f64(at).ok());
    seconds.ok_or("give a number of seconds, such as 0.5")
}

impl SamplingFlags {
    fn is_on(&self) -> bool {
        *self != Self::default()
    }

    pub fn settings(&self) -> Option<Settings> {
        let usual = Settings::default();
        self.is_on().then(|| Settings {
            frequency: self.freq.unwrap_or(usual.frequency),
            clock: match self.clock {
                None | Some(Clock::Cpu) => sampling::Clock::Cpu,
                Some(Clock::Wall) => sampling::Clock::Wall,
            },
            method: match self.sample_method {
                None | Some(Method::Auto) => sampling::Method::Automatic,
                Some(Method::Timer) => sampling::Method::Timer,
            },
            max_depth: self.max_depth.map_or(usual.max_depth, usize::from),
            delay: self.sample_delay.unwrap_or(usual.delay),
            duration: self.sample_duration,
            ..usual
        })
    }
}
