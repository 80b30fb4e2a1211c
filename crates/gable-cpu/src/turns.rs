//! Times and traffic from one run, in which the [twins](crate::twins) take turns.
//!
//! Counts are exact, since both copies count. The heavy copy's turns tell nothing of time and the
//! light copy's nothing of traffic, so each is scaled up by the work that the counts show.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use gable_model::timeline::{StringId, Strings};
use gable_wire::now_ns;
use gable_wire::records::counting::{
    ACCESSES_KEPT, ACCESSES_SEEN, MODEL_SLOTS, SAMPLE_BYTES, WARMING,
};

use crate::intervals::Intervals;
use crate::meanings::{Effect, Meanings};
use crate::run::Run;
use crate::work::{Count, Work};

/// The model's turn is the first part of each round, which is of a length that few programs' steps
/// have. For half of its turn it only fills its caches.
const ROUND: Duration = Duration::from_micros(53_300);
const MODELS_PART: Duration = Duration::from_millis(10);
/// Short turns meet every kernel of a brief program, and long ones fill large caches. So they double
/// while a run has had so many rounds, up to so many times their first length.
const FEWEST_ROUNDS: u32 = 10;
const MOST_GROWTH: u32 = 16;
/// What a kernel that streams brings into a cache while the shortest turn warms it. A larger cache
/// would keep lines from the turn before, which the program has long since pushed out.
const WARMED_BYTES: usize = 30 << 20;
/// The counter of the lines that L2 fetches.
const BEYOND_L2: usize = 2;
const COUNTING: u8 = WARMING + 1;
/// A kernel's time is known if the light copy did this share of its instructions.
const LEAST_LIGHT_SHARE: f64 = 0.25;
/// The heavy copy adds a nanosecond to an instruction at most, which below this share of a kernel's
/// instructions or of its time is too little to correct.
const NOTABLE_SHARE: f64 = 0.01;
/// Traffic is known if the model has met the loops that move this share of a kernel's bytes, and
/// this many bytes in all, which is a few hundred sampled lines.
const LEAST_MET_SHARE: f64 = 0.8;
const FEWEST_MODELLED_BYTES: u64 = 1 << 20;
/// The most that an instruction of a probe tends to add, and the share of a time that then matters.
const PROBE_NS: f64 = 0.5;
const MUCH_SLOWER: f64 = 0.2;
/// From this many bytes in a nanosecond, a verdict may turn on which level they come from.
const BUSY_RATE: f64 = 2.0;

type Lines = [f64; MODEL_SLOTS as usize];

/// The byte that probes test. The turns go by the date, so that all ranks are slowed at once.
pub struct Switch {
    file: File,
    least_growth: u32,
    value: u8,
    on_since_ns: u64,
    turns: Intervals,
}

impl Switch {
    /// `cache_bytes` is the size of the model's last cache.
    pub fn create(path: &Path, cache_bytes: usize) -> io::Result<Self> {
        let file = File::create(path)?;
        file.write_all_at(&[0], 0)?;
        let least_growth = cache_bytes.div_ceil(WARMED_BYTES).next_power_of_two() as u32;
        Ok(Self { file, least_growth, value: 0, on_since_ns: 0, turns: Intervals::default() })
    }

    /// Sets it as it should be in a program that has worked for so long, and gives the time until that changes.
    pub fn update(&mut self, elapsed: Duration) -> Duration {
        let rounds = elapsed.div_duration_f64(FEWEST_ROUNDS * ROUND) as u32;
        let growth = self.least_growth.max(1 << rounds.clamp(1, MOST_GROWTH).ilog2());
        let date = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let into_round =
            Duration::from_nanos((date.as_nanos() % (growth * ROUND).as_nanos()) as u64);
        let (value, until) = match growth * MODELS_PART {
            turn if into_round < turn / 2 => (WARMING, turn / 2),
            turn if into_round < turn => (COUNTING, turn),
            _ => (0, growth * ROUND),
        };
        self.set(value);
        until - into_round
    }

    fn set(&mut self, value: u8) {
        if value != self.value && self.file.write_all_at(&[value], 0).is_ok() {
            match (std::mem::replace(&mut self.value, value), value) {
                (0, _) => self.on_since_ns = now_ns(),
                (_, 0) => self.turns.push(self.on_since_ns..now_ns()),
                _ => {}
            }
        }
    }

    /// The model's turns.
    pub fn finish(mut self) -> Intervals {
        self.set(0);
        self.turns
    }
}

/// The loads and stores of one loop and what follows it, and the lines that the model found there.
#[derive(Default)]
struct Stretch {
    bytes: u64,
    modelled_bytes: u64,
    lines: Lines,
}

/// How one kernel's work fell into the turns.
#[derive(Default)]
pub struct Shares {
    instructions: u64,
    modelled_instructions: u64,
    /// The instructions of the light copy's probes.
    probes: u64,
    /// By file, function and [`Slot::stretch`](crate::plan::Slot::stretch).
    stretches: HashMap<(u32, u64, u32), Stretch>,
}

/// What a kernel's time in the light copy says of all of it.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// The heavy copy has hardly slowed it.
    AsMeasured,
    /// It is this many times as long.
    Scaled(f64),
    /// Too little of it ran in the light copy.
    Unknown,
}

fn bytes(work: &Work) -> u64 {
    work[Count::LoadBytes] + work[Count::StoreBytes]
}

/// The shares of each kernel or, in a run without dispatches, of each function.
pub fn shares(run: &Run, names: &mut Strings) -> io::Result<HashMap<StringId, Shares>> {
    let mut meanings = Meanings::new(Arc::clone(&run.slots));
    let timeline = &run.timeline;
    let mut all = HashMap::<_, Shares>::default();
    run.for_each_harvest(|harvest, ns| {
        let kernel = timeline.at(harvest.thread, ns).map(|at| timeline.dispatches[at].span.kernel);
        if kernel.is_none() && !timeline.dispatches.is_empty() {
            return;
        }
        for (number, gain) in harvest.iter() {
            let Some(decoded) = meanings.of(number, names) else { continue };
            let slot = run.slots.slots[number as usize];
            let shares = all.entry(kernel.unwrap_or(decoded.function)).or_default();
            let stretch =
                shares.stretches.entry((slot.file, slot.function, slot.stretch)).or_default();
            let [light, heavy] = if slot.is_modelled { [0, gain] } else { [gain, 0] };
            shares.probes += light * u64::from(slot.cost);
            match &decoded.effect {
                Effect::Work(work) => {
                    shares.instructions += gain * work[Count::Instructions];
                    shares.modelled_instructions += heavy * work[Count::Instructions];
                    stretch.bytes += gain * bytes(work);
                    stretch.modelled_bytes += heavy * bytes(work);
                }
                Effect::Line(counter) => stretch.lines[usize::from(*counter)] += gain as f64,
                Effect::Call | Effect::CallOfPart => {}
            }
        }
    })?;
    Ok(all)
}

impl Shares {
    /// `measured_ns` is its time in both copies, if its calls were timed.
    pub fn pace(&self, measured_ns: Option<u64>) -> Pace {
        let all = self.instructions as f64;
        let heavy = self.modelled_instructions as f64;
        if heavy <= NOTABLE_SHARE * all.max(measured_ns.unwrap_or(0) as f64) {
            Pace::AsMeasured
        } else if all - heavy >= LEAST_LIGHT_SHARE * all {
            Pace::Scaled(all / (all - heavy))
        } else {
            Pace::Unknown
        }
    }

    /// Whether the light copy's probes may be a fifth of `ns`, its time.
    pub fn is_slowed_by_probes(&self, ns: u64) -> bool {
        self.probes as f64 * PROBE_NS >= MUCH_SLOWER * ns as f64
    }

    /// Whether much came from beyond L2 in `ns`, its time, and the model saw too little of that to
    /// tell a first touch from a miss of its last cache.
    pub fn confuses_far_levels(&self, ns: u64, cache_bytes: usize) -> bool {
        let bytes = |lines: f64| lines * SAMPLE_BYTES as f64;
        let seen = self.stretches.values().map(|stretch| stretch.lines[BEYOND_L2]).sum();
        let all = self.estimate().map_or(0.0, |(lines, _)| lines[BEYOND_L2]);
        bytes(all) >= BUSY_RATE * ns as f64 && bytes(seen) < 2.0 * cache_bytes as f64
    }

    /// The lines that the model would have found in `work`, which is some of the kernel's.
    pub fn lines(&self) -> Option<impl Fn(&Work) -> [u64; MODEL_SLOTS as usize] + use<>> {
        let (lines, met) = self.estimate()?;
        let per_byte = lines.map(|lines| lines / met.max(1) as f64);
        Some(move |work: &Work| per_byte.map(|lines| (lines * bytes(work) as f64).round() as u64))
    }

    /// The lines of the loops that the model has met, and the bytes of their loads and stores. Each
    /// is scaled by itself, because the turns meet more of those that the heavy copy slows least.
    fn estimate(&self) -> Option<(Lines, u64)> {
        let mut lines = Lines::default();
        let mut met = 0;
        let mut modelled = 0;
        for stretch in self.stretches.values() {
            let [kept, seen] = [ACCESSES_KEPT, ACCESSES_SEEN].map(|counter| stretch.lines[counter]);
            let kept_bytes =
                stretch.modelled_bytes as f64 * if seen > 0.0 { kept / seen } else { 1.0 };
            if kept_bytes > 0.0 {
                let scale = stretch.bytes as f64 / kept_bytes;
                lines.iter_mut().zip(stretch.lines).for_each(|(sum, found)| *sum += scale * found);
                met = met + stretch.bytes;
                modelled = modelled + kept_bytes as u64;
            }
        }
        let all: u64 = self.stretches.values().map(|stretch| stretch.bytes).sum();
        let is_met = met as f64 >= LEAST_MET_SHARE * all as f64
            && modelled >= FEWEST_MODELLED_BYTES.min(all / 50);
        // No traffic could limit a kernel that hardly loads or stores.
        let is_known = is_met || all as f64 <= NOTABLE_SHARE * self.instructions as f64;
        is_known.then_some((lines, met))
    }
}
