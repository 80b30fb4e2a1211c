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
use gable_wire::records::counting::MODEL_SLOTS;

use crate::intervals::Intervals;
use crate::meanings::{Effect, Meanings};
use crate::run::Run;
use crate::work::{Count, Work};

/// The model has the first part of each round. That is long enough to fill its caches, and the
/// round is of a length that few programs' steps have.
const ROUND: Duration = Duration::from_micros(53_300);
const MODELS_PART: Duration = Duration::from_millis(10);
/// A kernel's time is known if the light copy did this share of its instructions.
const LEAST_LIGHT_SHARE: f64 = 0.25;
/// The heavy copy adds a nanosecond to an instruction at most, which below this share of a kernel's
/// instructions or of its time is too little to correct.
const NOTABLE_SHARE: f64 = 0.01;
/// Traffic is known if the model has met the loops that move this share of a kernel's bytes, and
/// this many bytes in all, which is a few hundred sampled lines.
const LEAST_MET_SHARE: f64 = 0.8;
const FEWEST_MODELLED_BYTES: u64 = 1 << 20;
/// Probes matter if they are this share of the instructions, and would be of the time at this cost.
const MANY_PROBES: f64 = 0.2;
const PROBE_NS: f64 = 0.5;

type Lines = [f64; MODEL_SLOTS as usize];

/// The byte that probes test. The turns go by the date, so that all ranks are slowed at once.
pub struct Switch {
    file: File,
    on_since_ns: Option<u64>,
    turns: Intervals,
}

impl Switch {
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = File::create(path)?;
        file.write_all_at(&[0], 0)?;
        Ok(Self { file, on_since_ns: None, turns: Intervals::default() })
    }

    /// Sets it as it should be now, and gives the time until that changes.
    pub fn update(&mut self) -> Duration {
        let date = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let into_round = Duration::from_nanos((date.as_nanos() % ROUND.as_nanos()) as u64);
        let is_on = into_round < MODELS_PART;
        self.set(is_on);
        (if is_on { MODELS_PART } else { ROUND }) - into_round
    }

    fn set(&mut self, is_on: bool) {
        if is_on != self.on_since_ns.is_some() && self.file.write_all_at(&[is_on.into()], 0).is_ok()
        {
            let since_ns = std::mem::replace(&mut self.on_since_ns, is_on.then(now_ns));
            since_ns.into_iter().for_each(|start| self.turns.push(start..now_ns()));
        }
    }

    /// The model's turns.
    pub fn finish(mut self) -> Intervals {
        self.set(false);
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
    let (mut meanings, timeline) = (Meanings::new(Arc::clone(&run.slots)), &run.timeline);
    let mut all = HashMap::<_, Shares>::default();
    run.for_each_harvest(|harvest, ns| {
        let kernel = timeline.at(harvest.thread, ns).map(|at| timeline.dispatches[at].span.kernel);
        if kernel.is_none() && !timeline.dispatches.is_empty() {
            return;
        }
        for (number, gain) in harvest.iter() {
            let Some(decoded) = meanings.of(number, names) else { continue };
            let (slot, shares) = (
                run.slots.slots[number as usize],
                all.entry(kernel.unwrap_or(decoded.function)).or_default(),
            );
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
        let (all, heavy) = (self.instructions as f64, self.modelled_instructions as f64);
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
        let light = (self.instructions - self.modelled_instructions) as f64;
        self.probes as f64 >= MANY_PROBES * light
            && self.probes as f64 * PROBE_NS >= MANY_PROBES * ns as f64
    }

    /// The lines that the model would have found in `work`, which is some of the kernel's. Each loop
    /// is scaled by itself, because the turns meet more of those that the heavy copy slows least.
    pub fn lines(&self) -> Option<impl Fn(&Work) -> [u64; MODEL_SLOTS as usize] + use<>> {
        let (mut lines, mut met, mut modelled) = (Lines::default(), 0, 0);
        for stretch in self.stretches.values().filter(|stretch| stretch.modelled_bytes > 0) {
            let scale = stretch.bytes as f64 / stretch.modelled_bytes as f64;
            lines.iter_mut().zip(stretch.lines).for_each(|(sum, found)| *sum += scale * found);
            (met, modelled) = (met + stretch.bytes, modelled + stretch.modelled_bytes);
        }
        let all: u64 = self.stretches.values().map(|stretch| stretch.bytes).sum();
        let is_known = met as f64 >= LEAST_MET_SHARE * all as f64
            && modelled >= FEWEST_MODELLED_BYTES.min(all / 50);
        let per_byte = lines.map(|lines| lines / met.max(1) as f64);
        is_known.then_some(move |work: &Work| {
            per_byte.map(|lines| (lines * bytes(work) as f64).round() as u64)
        })
    }
}
