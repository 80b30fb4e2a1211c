//! Times and traffic from one run, in which the [heavy copy](crate::duplication) runs in bursts.
//!
//! Counts are exact, since both copies count. The heavy copy tells nothing of time and the light copy
//! nothing of traffic, so each is scaled up by the work that the counts show.

use std::collections::BTreeMap;
use std::io;

use foldhash::HashMap;
use gable_model::timeline::{StringId, Strings};
use gable_wire::records::counting::{
    ACCESSES_KEPT, ACCESSES_SEEN, FIRST_MEETINGS, MODEL_SLOTS, SAMPLE_BYTES,
};

use crate::enclosure::Moment;
use crate::machine::Machine;
use crate::meanings::{Effect, Meanings};
use crate::pass::RecordedPass;
use crate::work::{Count, Work};

/// The counter of the lines that L2 fetches.
const BEYOND_L2: usize = 2;
/// A kernel's time is known if the light copy did this share of its instructions.
const LEAST_LIGHT_SHARE: f64 = 0.25;
/// The heavy copy adds a nanosecond to an instruction at most, which below this share of a kernel's
/// instructions or of its time is too little to correct.
const NOTABLE_SHARE: f64 = 0.01;
/// Traffic is known if the model has met the loops that move this share of a kernel's bytes, and
/// this many bytes in all, which is a few hundred sampled lines, or so many sampled accesses.
const LEAST_MET_SHARE: f64 = 0.8;
const FEWEST_MODELLED_BYTES: u64 = 1 << 20;
const FEWEST_ACCESSES: f64 = 100.0;
/// What an instruction of a probe tends to add.
const PROBE_NS: f64 = 0.1;
/// A loop streams through memory if this share of the lines that it brings into L1 come from there.
const STREAMING_SHARE: f64 = 0.1;
/// From this many bytes in a nanosecond, a verdict may turn on which level they come from.
const BUSY_RATE: f64 = 2.0;

type Lines = [f64; MODEL_SLOTS as usize];

/// The loads and stores of one loop and what follows it, and the lines that the model found there.
#[derive(Default)]
struct Stretch {
    bytes: u64,
    modelled_bytes: u64,
    lines: Lines,
}

impl Stretch {
    /// The model cannot know whether a line that it meets for the first time was in the cache. If the
    /// kernel's data `may_fit` there and the loop seldom goes to memory, it most likely was, so such
    /// lines are not scaled up.
    fn scaled_lines(&self, scale: f64, levels: usize, may_fit: bool) -> Lines {
        let mut lines = self.lines.map(|found| scale * found);
        let memory = 2 * (levels - 1);
        if may_fit && self.lines[memory] < STREAMING_SHARE * self.lines[0] {
            for way in 0..2 {
                lines[memory + way] -= (scale - 1.0) * self.lines[FIRST_MEETINGS + way];
            }
        }
        lines
    }
}

/// What one function did in one kernel.
#[derive(Default)]
pub struct FunctionShare {
    pub work: Work,
    pub calls: u64,
    modelled_instructions: u64,
}

impl FunctionShare {
    /// The share of its instructions that the light copy did.
    pub fn light_share(&self) -> f64 {
        1.0 - self.modelled_instructions as f64 / self.work[Count::Instructions].max(1) as f64
    }
}

/// How one kernel's work fell into the bursts.
#[derive(Default)]
pub struct Shares {
    pub functions: HashMap<StringId, FunctionShare>,
    /// How many levels the model has.
    levels: usize,
    /// The size of its last.
    cache_bytes: usize,
    instructions: u64,
    modelled_instructions: u64,
    /// The instructions of the light copy's probes.
    probes: u64,
    /// By file, function and [`Slot::stretch`](crate::slots::Slot::stretch).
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

/// The shares of each kernel or, in a run without invocations, of each function. With them comes the
/// time of each thread's last harvest.
pub fn shares(
    run: &RecordedPass,
    machine: &Machine,
    meanings: &mut Meanings,
    names: &mut Strings,
) -> io::Result<(HashMap<StringId, Shares>, HashMap<u32, u64>)> {
    let levels = machine.caches.len();
    let cache_bytes = machine.share_of_last_cache();
    let attribution = &run.attribution;
    // A slot counts in many harvests, so its gains are summed before they are explained.
    let mut gains = HashMap::<_, HashMap<u32, u64>>::default();
    let mut last_harvests_ns = HashMap::<_, u64>::default();
    run.for_each_harvest(|Moment { thread, ns }, harvest| {
        let last_ns = last_harvests_ns.entry(thread).or_default();
        *last_ns = ns.max(*last_ns);
        let kernel = attribution.at(thread, ns).map(|at| attribution.invocations[at].span.kernel);
        if kernel.is_some() || attribution.invocations.is_empty() {
            let sums = gains.entry(kernel).or_default();
            harvest.iter().for_each(|&(slot, gain)| *sums.entry(slot).or_default() += gain);
        }
    })?;
    let mut all = HashMap::<_, Shares>::default();
    for (kernel, sums) in BTreeMap::from_iter(gains) {
        for (number, gain) in BTreeMap::from_iter(sums) {
            let Some(decoded) = meanings.of(number, names) else { continue };
            let slot = run.slots.slots[number as usize];
            let shares = all.entry(kernel.unwrap_or(decoded.function)).or_insert_with(|| Shares {
                levels,
                cache_bytes,
                ..Shares::default()
            });
            let function = shares.functions.entry(decoded.function).or_default();
            let stretch =
                shares.stretches.entry((slot.file, slot.function, slot.stretch)).or_default();
            let heavy = if slot.is_modelled { gain } else { 0 };
            let light = gain - heavy;
            shares.probes += light * u64::from(slot.cost);
            match &decoded.effect {
                Effect::Work(work) => {
                    shares.instructions += gain * work[Count::Instructions];
                    shares.modelled_instructions += heavy * work[Count::Instructions];
                    function.work.add(work, gain);
                    function.modelled_instructions += heavy * work[Count::Instructions];
                    stretch.bytes += gain * bytes(work);
                    stretch.modelled_bytes += heavy * bytes(work);
                }
                Effect::Line(counter) => stretch.lines[usize::from(*counter)] += gain as f64,
                Effect::Call => function.calls += gain,
                Effect::CallOfPart => {}
            }
        }
    }
    Ok((all, last_harvests_ns))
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

    /// The share of `ns`, the time that threads took for some of its `work`, that probes may have taken.
    pub fn probes_share(&self, work: &Work, ns: f64) -> f64 {
        let for_each =
            self.probes as f64 / (self.instructions - self.modelled_instructions).max(1) as f64;
        (for_each * work[Count::Instructions] as f64 * PROBE_NS / ns.max(1.0)).min(1.0)
    }

    /// Whether much came from beyond L2 in `ns`, its time, and the model saw too little of that to
    /// tell a first touch from a miss of its last cache.
    pub fn confuses_far_levels(&self, ns: u64) -> bool {
        let bytes = |lines: f64| lines * SAMPLE_BYTES as f64;
        let seen = self.stretches.values().map(|stretch| stretch.lines[BEYOND_L2]).sum();
        let all = self.estimate().map_or(0.0, |(lines, _)| lines[BEYOND_L2]);
        self.levels > 2
            && bytes(all) >= BUSY_RATE * ns as f64
            && bytes(seen) < 2.0 * self.cache_bytes as f64
    }

    /// The lines that the model would have found in `work`, which is some of the kernel's.
    pub fn lines(&self) -> Option<impl Fn(&Work) -> [u64; MODEL_SLOTS as usize] + use<>> {
        let (lines, met) = self.estimate()?;
        let per_byte = lines.map(|lines| lines / met.max(1) as f64);
        Some(move |work: &Work| per_byte.map(|lines| (lines * bytes(work) as f64).round() as u64))
    }

    /// The lines of the loops that the model has met, and the bytes of their loads and stores. Each
    /// is scaled by itself, because the bursts meet more of those that the heavy copy slows least.
    fn estimate(&self) -> Option<(Lines, u64)> {
        let mut lines = Lines::default();
        let mut met = 0_u64;
        let mut modelled = 0_u64;
        // As many again were met while the model warmed.
        let new_lines: f64 = self.stretches.values().map(|at| at.lines[FIRST_MEETINGS]).sum();
        let may_fit = 2.0 * new_lines * (SAMPLE_BYTES as f64) < self.cache_bytes as f64;
        for stretch in self.stretches.values() {
            let [kept, seen] = [ACCESSES_KEPT, ACCESSES_SEEN].map(|counter| stretch.lines[counter]);
            let kept_bytes =
                stretch.modelled_bytes as f64 * if seen > 0.0 { kept / seen } else { 1.0 };
            if kept_bytes > 0.0 {
                let scale = stretch.bytes as f64 / kept_bytes;
                let scaled = stretch.scaled_lines(scale, self.levels, may_fit);
                lines.iter_mut().zip(scaled).for_each(|(sum, found)| *sum += found);
                met += stretch.bytes;
                modelled += kept_bytes as u64;
            }
        }
        let all: u64 = self.stretches.values().map(|stretch| stretch.bytes).sum();
        let accesses: f64 = self.stretches.values().map(|at| at.lines[ACCESSES_KEPT]).sum();
        let is_met = met as f64 >= LEAST_MET_SHARE * all as f64
            && (modelled >= FEWEST_MODELLED_BYTES.min(all / 50) || accesses >= FEWEST_ACCESSES);
        // No traffic could limit a kernel that hardly loads or stores.
        let is_known = is_met || all as f64 <= NOTABLE_SHARE * self.instructions as f64;
        is_known.then_some((lines, met))
    }
}

/// A kernel's time in each copy.
#[derive(Clone, Copy, Default)]
struct CopyTimes {
    light_ns: u64,
    heavy_ns: u64,
}

/// Gives each invocation the time that it would have taken in the light copy alone.
pub fn correct_times(
    run: &mut RecordedPass,
    shares: &HashMap<StringId, Shares>,
) -> HashMap<StringId, Pace> {
    let light_ns = run.attribution.times_outside(&run.bursts);
    let mut totals = HashMap::<_, CopyTimes>::default();
    for (invocation, light_ns) in run.attribution.invocations.iter().zip(&light_ns) {
        let total = totals.entry(invocation.span.kernel).or_default();
        total.heavy_ns += invocation.own_ns - light_ns;
        total.light_ns += light_ns;
    }
    let paces = totals.iter().map(|(kernel, &CopyTimes { light_ns, heavy_ns })| {
        let pace = shares.get(kernel).map(|shares| shares.pace(Some(light_ns + heavy_ns)));
        let pace = match pace.unwrap_or(Pace::AsMeasured) {
            Pace::Scaled(_) if light_ns == 0 => Pace::Unknown,
            // The heavy copy is never the faster.
            Pace::Scaled(scale) => Pace::Scaled(scale.min(1.0 + heavy_ns as f64 / light_ns as f64)),
            pace => pace,
        };
        (*kernel, pace)
    });
    let paces: HashMap<_, _> = paces.collect();
    for (invocation, light_ns) in run.attribution.invocations.iter_mut().zip(light_ns) {
        let total = totals[&invocation.span.kernel];
        if let Pace::Scaled(scale) = paces[&invocation.span.kernel]
            && total.heavy_ns > 0
        {
            let kept = (scale - 1.0) * total.light_ns as f64 / total.heavy_ns as f64;
            invocation.own_ns = light_ns + (kept * (invocation.own_ns - light_ns) as f64) as u64;
        }
    }
    paces
}
