//! What to sample, and how.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use gable_binary::Module;

use super::perf::Overflow;
use super::sensors::Sensors;

/// The highest [`Settings::frequency`].
pub const MAX_FREQUENCY: f64 = 10_000.0;
/// The lowest [`Settings::frequency`].
pub const MIN_FREQUENCY: f64 = 0.25;

/// Where a running thread was sampled.
pub struct Hit {
    /// The file.
    pub module: Arc<Module>,
    /// As that numbers its addresses.
    pub address: u64,
    /// The file of the function that has called this one, if that is known.
    pub caller: Option<Arc<Module>>,
}

/// How to sample.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Samples of each thread for each second of its [`Clock`].
    pub frequency: f64,
    /// Which time counts.
    pub clock: Clock,
    /// Whether the first thread of each Python is sampled while it waits too, whatever the clock.
    pub python_waits: bool,
    /// How running threads are sampled.
    pub method: Method,
    /// The most of the time that the timer may spend looking at threads. Its rate falls to keep it.
    pub timer_share: f64,
    /// How many frames are kept, from the innermost. Inlined frames do not count.
    pub max_depth: usize,
    /// How long after the launch sampling begins.
    pub delay: Duration,
    /// How long it then goes on; to the end, if none.
    pub duration: Option<Duration>,
    /// Whether call stacks are sampled.
    pub stacks: bool,
    /// Whether memory use and CPU load are read.
    pub usage: bool,
    /// How often they are; never, if none.
    pub usage_interval: Option<Duration>,
    /// The sensors that are read as often.
    pub sensors: Sensors,
    /// The threads of each process to sample, numbered from 0 as they start; all, if empty.
    pub threads: Vec<RangeInclusive<u64>>,
    /// The event at which running threads are sampled, if not at their clock's ticks.
    pub overflow: Option<Overflow>,
    /// Is told of each sample while the program runs.
    pub hits: Option<Sender<Hit>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            frequency: 1000.0,
            clock: Clock::Cpu,
            python_waits: false,
            method: Method::Automatic,
            timer_share: 1.0,
            max_depth: 512,
            delay: Duration::ZERO,
            duration: None,
            stacks: true,
            usage: true,
            usage_interval: Some(Duration::from_millis(50)),
            sensors: Sensors::default(),
            threads: Vec::new(),
            overflow: None,
            hits: None,
        }
    }
}

impl Settings {
    pub(super) fn period_ns(&self) -> u32 {
        (1e9 / self.frequency.clamp(MIN_FREQUENCY, MAX_FREQUENCY)) as u32
    }
}

/// Which time is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The time that each thread runs.
    Cpu,
    /// All the time of each thread, running or waiting.
    Wall,
}

/// How running threads are sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// By perf events, or by the timer where they are forbidden.
    Automatic,
    /// By a timer, at which each is stopped for a moment.
    Timer,
}

/// The process that is sampled with its descendants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Root {
    /// The launcher's next child.
    Child,
    /// One that is running.
    Process(u32),
}

impl Root {
    /// Whether it is the process `pid`, which has this parent.
    pub(super) fn is(self, pid: u32, parent_pid: u32) -> bool {
        match self {
            Self::Child => parent_pid == std::process::id(),
            Self::Process(root) => pid == root,
        }
    }
}
