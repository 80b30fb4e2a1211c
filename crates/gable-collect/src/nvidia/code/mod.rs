//! Joins the samples and counts of a run to the machine code and the lines of its kernels.

mod disassembly;
mod function;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use gable_binary::cubin::{Cubin, FileStamp};
use gable_formats::code::keep_sources;
use gable_formats::trace::raw::LaunchNotes;
use gable_model::code::{Bias, Function, SampledCode};
use gable_model::{Warning, WarningKind, short_name};
use gable_wire::records::{CodeValues, PcPeriod};
use rayon::prelude::*;

use crate::profile::run::Launch;
pub use disassembly::disassemble;
use function::Measured;

/// A recording has the disassembly of this many kernels with lines, for a reader who has no toolkit.
const DISASSEMBLED: usize = 16;
/// Longer ones would delay the first screen.
const MOST_DISASSEMBLED_INSTRUCTIONS: usize = 4096;
/// A kernel with less of the time is not worth a warning that it has no samples.
const NOTABLE_SHARE: f64 = 0.05;
const NAMED: usize = 3;
/// What the buffer of a run of their own holds.
const MOST_SAMPLES: u64 = 30_000_000;

/// The values of a module, by symbol.
type Functions = BTreeMap<String, Vec<CodeValues>>;

/// What the runs of a profile have found out about instructions.
#[derive(Default)]
pub(super) struct Findings {
    /// By checksum: the file of a module, and the values of each of its functions.
    modules: BTreeMap<u32, (Option<Vec<u8>>, Functions)>,
    /// Why turns of the sampler gave nothing.
    losses: BTreeSet<String>,
}

/// One kernel of one module.
struct Found {
    symbol: String,
    function: Function,
    stamps: Vec<(String, FileStamp)>,
}

impl Findings {
    pub fn add(&mut self, notes: &mut LaunchNotes) {
        self.losses.extend(notes.unsampled.drain(..));
        for (function, values) in notes.code.drain(..) {
            let (_, functions) = self.modules.entry(values.module).or_default();
            functions.entry(function.to_string()).or_default().push(values);
        }
    }

    /// Takes over those of another run, with the modules that its `recording` holds. They are large,
    /// and are not kept there.
    pub fn take(&mut self, other: Self, recording: &Path) {
        self.losses.extend(other.losses);
        for (checksum, (_, functions)) in other.modules {
            let (file, own) = self.modules.entry(checksum).or_default();
            *file =
                file.take().or_else(|| fs::read(CodeValues::module_path(recording, checksum)).ok());
            functions
                .into_iter()
                .for_each(|(name, values)| own.entry(name).or_default().extend(values));
        }
        let files = recording.read_dir().into_iter().flatten().flatten();
        let modules = files
            .filter(|it| it.file_name().to_string_lossy().contains(CodeValues::MODULE_EXTENSION));
        modules.for_each(|module| drop(fs::remove_file(module.path())));
    }

    /// Whether some module that has samples has a line table.
    pub fn has_lines(&self) -> bool {
        let cubins =
            self.modules.values().filter_map(|(file, _)| Cubin::parse(file.as_ref()?).ok());
        cubins.into_iter().any(|cubin| cubin.stamps().next().is_some())
    }

    /// The code of the kernels among the `launches`, of a run that began at `start`.
    pub fn code(
        &self,
        launches: &[Launch],
        start: SystemTime,
        keeps_source: bool,
    ) -> (SampledCode, Vec<Warning>) {
        let mut names = BTreeMap::<&str, BTreeSet<&str>>::new();
        launches.iter().for_each(|it| _ = names.entry(&it.symbol).or_default().insert(&it.name));
        let typical_ns = typical_ns(launches);
        let read = self
            .modules
            .par_iter()
            .flat_map(|(_, (file, functions))| read(file.as_deref(), functions, &typical_ns));
        let mut found = Vec::from_iter(read.collect::<Vec<_>>());
        // Samples do not tell the launches of one function apart, as Kokkos's labels do.
        found.retain(|it| names.get(&*it.symbol).is_some_and(|names| names.len() == 1));
        found.sort_by_cached_key(|it| std::cmp::Reverse(samples(&it.function)));
        let worth = |it: &&mut Found| {
            !it.function.sources.is_empty()
                && it.function.instructions.len() <= MOST_DISASSEMBLED_INSTRUCTIONS
        };
        let chosen = Vec::from_iter(found.iter_mut().filter(worth).take(DISASSEMBLED));
        chosen.into_par_iter().for_each(|it| drop(disassemble(&mut it.function)));

        let mut code = SampledCode::default();
        let mut stamps = BTreeMap::<_, Vec<_>>::new();
        for Found { symbol, function, stamps: own } in found {
            let definition = function.instructions.first().and_then(|it| function.line_of(it));
            for (path, stamp) in own {
                let line = definition.filter(|line| line.file == path).map(|line| line.line);
                stamps.entry(path).or_default().push((stamp, line.map(|it| (it, symbol.clone()))));
            }
            let name = names[&*symbol].first().copied().unwrap_or_default();
            code.kernels.entry(name.to_owned()).or_default().push(function);
        }
        keep_sources(&mut code, keeps_source, |path, modified, bytes| {
            stamps.get(path).into_iter().flatten().any(|(stamp, definition)| {
                let source = Source { path, modified, bytes };
                !source.is_as_compiled(*stamp, definition.as_ref(), start)
            })
        });
        let warnings = Vec::from_iter(self.why_unsampled(&code, launches));
        (code, warnings)
    }

    /// Names the costly kernels that have no samples, where a turn was lost or others have lines.
    fn why_unsampled(&self, code: &SampledCode, launches: &[Launch]) -> Option<Warning> {
        let mut times = BTreeMap::<&str, f64>::new();
        launches.iter().for_each(|it| {
            *times.entry(&it.name).or_default() += it.total_ns().unwrap_or(0) as f64
        });
        let least_ns = NOTABLE_SHARE * times.values().sum::<f64>();
        times.retain(|name, ns| *ns >= least_ns && !code.kernels.contains_key(*name));
        let why = match self.losses.first() {
            Some(loss) => loss,
            None if code.paths().next().is_some() => {
                "one run samples only kernels that repeat, for as long as that is quick; \
                 --pc-sampling lifts that limit, and --rerun samples all"
            }
            None => return None,
        };
        let named =
            Vec::from_iter(times.keys().take(NAMED).map(|name| short_name(name))).join(", ");
        let more = if times.len() > NAMED { " and others" } else { "" };
        let message = format!("there are no PC samples, and so no lines, of {named}{more}: {why}");
        (!times.is_empty()).then(|| Warning::new(WarningKind::MissingData, message))
    }
}

/// That at which the samples of all `launches` fit the buffer, or else the usual one.
pub(super) fn shortest_period(launches: &[Launch]) -> PcPeriod {
    let ns = launches.iter().filter_map(Launch::total_ns).sum();
    PcPeriod::fitting(ns, MOST_SAMPLES).min(PcPeriod::USUAL)
}

/// By symbol: the duration of a launch such that half of the time is in launches no longer than that.
fn typical_ns(launches: &[Launch]) -> BTreeMap<&str, u64> {
    let mut times = BTreeMap::<&str, Vec<(u64, u64)>>::new();
    for launch in launches {
        let timed = launch.span_ns.map(|(start, end)| end.saturating_sub(start));
        times.entry(&launch.symbol).or_default().extend(timed.zip(launch.total_ns()));
    }
    let median = |mut times: Vec<(u64, u64)>| {
        times.sort_unstable();
        let mut rest_ns = times.iter().map(|it| it.1).fold(0, u64::saturating_add) / 2;
        times.into_iter().find_map(|(ns, total_ns)| {
            rest_ns = rest_ns.saturating_sub(total_ns);
            (rest_ns == 0).then_some(ns)
        })
    };
    times.into_iter().filter_map(|(symbol, times)| Some((symbol, median(times)?))).collect()
}

fn samples(function: &Function) -> u64 {
    function.instructions.iter().flat_map(|it| &it.stalls).map(|stall| stall.1).sum()
}

/// The kernels of one module. If it cannot be read, they have only offsets.
fn read(
    file: Option<&[u8]>,
    functions: &Functions,
    typical_ns: &BTreeMap<&str, u64>,
) -> Vec<Found> {
    let cubin = file.ok_or_else(|| "its module was not saved".to_owned()).and_then(|bytes| {
        Cubin::parse(bytes).map_err(|cause| format!("its module is damaged: {cause}"))
    });
    let mut kernels = BTreeMap::<&str, (_, Vec<_>)>::new();
    for (name, values) in functions {
        let (kernel, start) = cubin.as_ref().ok().and_then(|it| it.kernel_of(name)).unzip();
        let symbol = kernel.as_ref().map_or(&**name, |kernel| kernel.symbol);
        let (_, records) = kernels.entry(symbol).or_insert_with(|| (kernel, Vec::new()));
        records.extend(values.iter().map(|values| (values, start.unwrap_or(0))));
    }
    let found = kernels.into_iter().map(|(symbol, (kernel, records))| {
        let suits = |period: PcPeriod| typical_ns.get(symbol).is_none_or(|&ns| period.suits(ns));
        // Biased samples would only spoil better ones.
        let flaws = |values: &CodeValues| {
            values.period.map(|period| ((!suits(period)).then_some(period), values.lacks_start))
        };
        let least = records.iter().filter_map(|(values, _)| flaws(values)).min();
        let mut measured = Measured::default();
        for (values, start) in records {
            if flaws(values).is_none_or(|flaws| Some(flaws) == least) {
                measured.add(values, start);
            }
        }
        let mut function = match (&cubin, kernel) {
            (Ok(cubin), Some(kernel)) => measured.with_code(cubin, &kernel),
            (Ok(_), None) => measured.without_code("its module does not hold it".into()),
            (Err(why), _) => measured.without_code(why.clone()),
        };
        function.bias = match least {
            Some((Some(_), _)) => Some(Bias::ShortLaunches),
            Some((None, true)) => Some(Bias::LostStart),
            _ => None,
        };
        let stamps =
            cubin.iter().flat_map(Cubin::stamps).map(|(path, stamp)| (path.to_owned(), stamp));
        Found { symbol: symbol.to_owned(), function, stamps: stamps.collect() }
    });
    found.collect()
}

struct Source<'a> {
    path: &'a str,
    modified: SystemTime,
    bytes: &'a [u8],
}

impl Source<'_> {
    /// `definition` is the line at which a kernel begins in it, with that kernel's name.
    fn is_as_compiled(
        &self,
        stamp: FileStamp,
        definition: Option<&(u32, String)>,
        start: SystemTime,
    ) -> bool {
        let compiled = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(stamp.modified));
        let later = compiled.and_then(|compiled| self.modified.duration_since(compiled).ok());
        let is_same =
            later.is_some_and(|it| it.as_secs() == 0) && stamp.size == self.bytes.len() as u64;
        // Triton's cache outlives an edit of the file that leaves the kernel as and where it was.
        let is_cached = self.path.ends_with(".py")
            && definition.is_none_or(|(line, name)| {
                let text = String::from_utf8_lossy(self.bytes);
                let first = text.lines().nth((*line as usize).saturating_sub(1));
                first.is_some_and(|text| text.contains(&format!("def {name}(")))
            });
        // NVRTC compiles text, of which it knows no file.
        is_same || (is_cached || stamp.modified == 0) && self.modified <= start
    }
}

#[cfg(test)]
mod tests;
