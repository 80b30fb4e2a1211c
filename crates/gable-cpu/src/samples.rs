//! What the sampled stacks tell: the hot functions, and each kernel's lines and uncounted code.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use gable_binary::Binary;
use gable_model::code::SourceLine;
use gable_model::libraries::{self, is_runtime};
use gable_model::timeline::{ContextId, Frame, Process, StringId, Strings};
use object::{Object, ObjectSymbol};

use crate::places;

pub const PERIOD_NS: u64 = 1_000_000;
/// A function is hot with this share of the samples, and two at least.
const HOT_SHARE: f64 = 0.01;
const MAX_HOT_FUNCTIONS: usize = 30;
/// The calls of a function are timed only if other hot functions take less of them than this.
const MAX_SHARE_BENEATH: f64 = 0.02;

/// What the program was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    /// Recording, which is neither the program's work nor a gap in the counts.
    InRuntime,
    InSystem,
    /// In the OpenMP library, or in MPI.
    Waiting,
}

/// One call stack.
pub struct Site {
    pub state: State,
    /// From the innermost, without those that were inlined. Never empty.
    pub functions: Vec<StringId>,
    pub file: Option<PathBuf>,
    /// Whether it is in a copy with probes.
    pub is_copy: bool,
    pub place: StringId,
    /// Its line, and the calls that this was inlined at.
    pub chain: Vec<SourceLine>,
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub site: usize,
    pub thread: u32,
    pub ns: u64,
}

#[derive(Default)]
pub struct Samples {
    pub sites: Vec<Site>,
    pub all: Vec<Sample>,
}

impl Site {
    /// The code in `add_ons`, a directory, has probes.
    pub fn new(
        process: &Process,
        stack: ContextId,
        add_ons: Option<&Path>,
        names: &mut Strings,
    ) -> Self {
        let text = |id| &process.strings[id];
        let frames = process.contexts.outwards(stack).map(|at| process.contexts.frame(at));
        // Only compiled code has probes. A stack never ends in Python, but in its interpreter.
        let is_compiled = |&(depth, frame): &(usize, &Frame)| depth == 0 || !frame.is_python();
        let frames: Vec<_> = frames.enumerate().filter(is_compiled).map(|it| it.1).collect();
        // Their time is their caller's.
        let passing =
            frames.iter().take_while(|frame| matches!(text(frame.function), "[kernel]" | "[PLT]"));
        let own = &frames[passing.count().min(frames.len() - 1)..];
        let file = own[0].module.map(|module| PathBuf::from(text(module)));
        let modules = own.iter().filter_map(|frame| Some(Path::new(text(frame.module?))));
        let caller = modules.clone().find(|module| !libraries::is_libc(module));
        let state = match file.as_deref() {
            Some(file) if libraries::is_openmp(file) => State::Waiting,
            _ if modules.clone().any(libraries::is_mpi) => State::Waiting,
            Some(file) if is_runtime(file) => State::InRuntime,
            // It reads and applies the add-ons while the program is sampled.
            Some(file)
                if add_ons.is_some()
                    && libraries::is_libc(file)
                    && caller.is_some_and(is_runtime) =>
            {
                State::InRuntime
            }
            _ if text(frames[0].function) == "[kernel]" => State::InSystem,
            _ => State::Running,
        };
        let in_file = own.iter().take_while(|frame| frame.module == own[0].module);
        let inlined = own.iter().take_while(|frame| frame.inlined).count();
        let innermost = in_file.take(inlined + 1).map(|frame| places::Frame {
            function: text(frame.function),
            line: frame.file.map(text).zip(frame.line),
        });
        let chain = places::chain(innermost.clone());
        let place = places::describe(innermost);
        let is_copy = add_ons.is_some() && file.as_deref().and_then(Path::parent) == add_ons;
        let place = if is_copy { text(own[0].function).to_owned() } else { place };
        let called =
            own.iter().filter(|frame| !frame.inlined).chain(own.last().filter(|last| last.inlined));
        let functions = called.map(|frame| names.intern(text(frame.function))).collect();
        Self { state, functions, file, is_copy, place: names.intern(&place), chain }
    }

    /// The function that a sample here counts towards: the innermost that `is_timed`, or else the
    /// innermost of all.
    pub fn owner(&self, is_timed: impl Fn(&StringId) -> bool) -> StringId {
        self.functions.iter().copied().find(is_timed).unwrap_or(self.functions[0])
    }
}

impl Samples {
    fn working(&self) -> impl Iterator<Item = &Site> {
        let sites = self.all.iter().map(|sample| &self.sites[sample.site]);
        sites.filter(|site| matches!(site.state, State::Running | State::InSystem))
    }

    /// The functions that most samples fell in, the hottest first.
    pub fn hot_functions(&self) -> Vec<StringId> {
        let mut counts = HashMap::<_, usize>::default();
        self.working().for_each(|site| *counts.entry(site.functions[0]).or_default() += 1);
        let least = (counts.values().sum::<usize>() as f64 * HOT_SHARE).max(2.0);
        let mut hot: Vec<_> =
            counts.into_iter().filter(|(_, count)| *count as f64 >= least).collect();
        hot.sort_by_key(|&(function, count)| (Reverse(count), function));
        hot.into_iter().take(MAX_HOT_FUNCTIONS).map(|(function, _)| function).collect()
    }

    /// Those of `hot` whose calls can be timed as a whole, with their files.
    pub fn timeable(&self, hot: &[StringId]) -> Vec<(StringId, PathBuf)> {
        let mut allocators = HashMap::default();
        let timeable = hot.iter().filter_map(|&function| {
            let under = self.working().filter(|site| site.functions.contains(&function));
            let (own, beneath): (Vec<_>, Vec<_>) = under.partition(|site| {
                site.functions.iter().find(|at| hot.contains(at)) == Some(&function)
            });
            let file = own.iter().find(|site| site.functions[0] == function)?.file.as_ref()?;
            let is_whole = beneath.len() as f64 <= MAX_SHARE_BENEATH * own.len() as f64;
            (is_whole && *allocators.entry(file).or_insert_with(|| allocates(file)) == Some(false))
                .then(|| (function, file.clone()))
        });
        timeable.collect()
    }
}

/// The recorder allocates, so it must not be called from inside the allocator.
fn allocates(file: &Path) -> Option<bool> {
    let binary = Binary::open(file).ok()?;
    Some(
        binary
            .elf()
            .dynamic_symbols()
            .any(|symbol| symbol.is_definition() && symbol.name() == Ok("malloc")),
    )
}

/// Samples, and the unbroken stretches that they make up. It is only at the ends of those that
/// sampling errs, so their number stands for the variance of that of the samples.
#[derive(Default)]
pub struct Stints {
    pub samples: u64,
    pub count: u64,
    /// By thread.
    latest_ns: HashMap<u32, u64>,
}

impl Stints {
    pub fn add(&mut self, sample: &Sample) {
        let latest_ns = self.latest_ns.insert(sample.thread, sample.ns);
        self.samples += 1;
        self.count +=
            u64::from(latest_ns.is_none_or(|ns| 2 * sample.ns.abs_diff(ns) > 3 * PERIOD_NS));
    }
}

/// The samples of one kernel.
#[derive(Default)]
pub struct Evidence {
    /// Those in the system included.
    all: Stints,
    /// How many times its period a sample stands for, where some were left out.
    pub weight: Option<f64>,
    /// Those in which the program ran in the kernel's first invocation, where that is known.
    pub running_in_first: u64,
    by_site: HashMap<usize, u64>,
    /// Which threads had a call of their own open in which period.
    callers: HashSet<(u64, u32)>,
}

impl Evidence {
    pub fn add(&mut self, sample: &Sample, is_caller: bool) {
        self.all.add(sample);
        *self.by_site.entry(sample.site).or_default() += 1;
        if is_caller {
            self.callers.insert((sample.ns / PERIOD_NS, sample.thread));
        }
    }

    pub fn samples(&self) -> u64 {
        self.all.samples
    }

    /// The standard uncertainty of their number, as a share of it.
    pub fn error(&self) -> f64 {
        (self.all.count as f64).sqrt() / self.all.samples.max(1) as f64
    }

    /// The time that so many of its samples stand for.
    pub fn ns(&self, samples: u64) -> u64 {
        ((samples * PERIOD_NS) as f64 * self.weight.unwrap_or(1.0)) as u64
    }

    /// How many samples fell at the sites that `is_wanted`, and the line that most of those were at.
    pub fn at(&self, sites: &[Site], is_wanted: impl Fn(&Site) -> bool) -> (u64, Option<StringId>) {
        let mut by_place = HashMap::<_, u64>::default();
        for (&site, count) in self.by_site.iter().filter(|(site, _)| is_wanted(&sites[**site])) {
            *by_place.entry(sites[site].place).or_default() += count;
        }
        (
            by_place.values().sum(),
            by_place.iter().max_by_key(|&(place, count)| (count, place)).map(|at| *at.0),
        )
    }

    /// The sites that its samples fell at, and how many at each.
    pub fn by_site(&self) -> impl Iterator<Item = (usize, u64)> {
        self.by_site.iter().map(|(&site, &count)| (site, count))
    }

    /// How many calls were under way at once, as a call sees it.
    pub fn calls_at_once(&self) -> f64 {
        let mut by_period = HashMap::<_, f64>::default();
        self.callers.iter().for_each(|(period, _)| *by_period.entry(period).or_default() += 1.0);
        (by_period.values().map(|calls| calls * calls).sum::<f64>() / self.callers.len() as f64)
            .max(1.0)
    }
}
