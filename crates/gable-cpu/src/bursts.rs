//! Times and traffic from one run, in which the [heavy copy](crate::duplication) runs in bursts.
//!
//! Counts are exact, since both copies count. The heavy copy tells nothing of time and the light copy
//! nothing of traffic, so each is scaled up by the work that the counts show.

use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use gable_model::timeline::{StringId, Strings};
use gable_wire::records::counting::{ACCESSES_KEPT, ACCESSES_SEEN, MODEL_SLOTS, SAMPLE_BYTES};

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
/// this many bytes in all, which is a few hundred sampled lines.
const LEAST_MET_SHARE: f64 = 0.8;
const FEWEST_MODELLED_BYTES: u64 = 1 << 20;
/// The most that an instruction of a probe tends to add, and the share of a time that then matters.
const PROBE_NS: f64 = 0.5;
const MUCH_SLOWER: f64 = 0.2;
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

/// How one kernel's work fell into the bursts.
#[derive(Default)]
pub struct Shares {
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

/// The shares of each kernel or, in a run without invocations, of each function.
pub fn shares(run: &RecordedPass, names: &mut Strings) -> io::Result<HashMap<StringId, Shares>> {
    let mut meanings = Meanings::new(Arc::clone(&run.slots));
    let attribution = &run.attribution;
    let mut all = HashMap::<_, Shares>::default();
    run.for_each_harvest(|harvest, ns| {
        let kernel =
            attribution.at(harvest.thread, ns).map(|at| attribution.invocations[at].span.kernel);
        if kernel.is_none() && !attribution.invocations.is_empty() {
            return;
        }
        for (number, gain) in harvest.iter() {
            let Some(decoded) = meanings.of(number, names) else { continue };
            let slot = run.slots.slots[number as usize];
            let shares = all.entry(kernel.unwrap_or(decoded.function)).or_default();
            let stretch =
                shares.stretches.entry((slot.file, slot.function, slot.stretch)).or_default();
            let heavy = if slot.is_modelled { gain } else { 0 };
            let light = gain - heavy;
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
    /// is scaled by itself, because the bursts meet more of those that the heavy copy slows least.
    fn estimate(&self) -> Option<(Lines, u64)> {
        let mut lines = Lines::default();
        let mut met = 0_u64;
        let mut modelled = 0_u64;
        for stretch in self.stretches.values() {
            let [kept, seen] = [ACCESSES_KEPT, ACCESSES_SEEN].map(|counter| stretch.lines[counter]);
            let kept_bytes =
                stretch.modelled_bytes as f64 * if seen > 0.0 { kept / seen } else { 1.0 };
            if kept_bytes > 0.0 {
                let scale = stretch.bytes as f64 / kept_bytes;
                lines.iter_mut().zip(stretch.lines).for_each(|(sum, found)| *sum += scale * found);
                met += stretch.bytes;
                modelled += kept_bytes as u64;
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
