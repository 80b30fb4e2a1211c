//! The passes of one program, joined as they arrive and written as a workload.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::path::Path;

use gable_formats::counter_table::{self, Row};
use gable_formats::manifest::{self, Manifest, Pass};
use gable_model::{Warning, WarningKind, demangled};

use super::run::{Launch, Run};
use super::{Gpu, Machine, NvidiaError, join};
use crate::launch::{Outcome, Program};

/// What has been collected so far.
pub struct Profile {
    manifest: Manifest,
    /// How the latest run ended.
    outcome: Outcome,
    timed: Run,
    /// The devices of the kind that did most of the work. A workload has one kind.
    gpus: Vec<Gpu>,
    /// Each counter, with a value for each of `timed.launches()`.
    columns: Vec<(String, Vec<f64>)>,
    /// Positions of the launches that some pass did not repeat,
    unpaired: BTreeSet<usize>,
    /// and of those that it repeated but did not count.
    uncounted: BTreeSet<usize>,
}

fn span_ns(launch: &Launch) -> Option<(u64, u64)> {
    let times = launch.times.as_ref()?;
    (times.start_ns != 0 && times.end_ns >= times.start_ns)
        .then_some((times.start_ns, times.end_ns))
}

impl Profile {
    pub(super) fn new(
        program: &Program,
        machine: &Machine,
        timed: Run,
        outcome: Outcome,
    ) -> Result<Self, NvidiaError> {
        let gpus = busiest_kind(&machine.gpus, &timed).ok_or(NvidiaError::HiddenDevice)?;
        let (major, minor) = machine.cuda_version;
        let manifest = Manifest {
            places: Default::default(),
            format_version: manifest::FORMAT_VERSION,
            gable_version: env!("CARGO_PKG_VERSION").into(),
            device: gpus[0].device.clone(),
            command: program.words().iter().map(|word| word.to_string_lossy().into()).collect(),
            details: vec![("driver_cuda_version".into(), format!("{major}.{minor}"))],
            blocks: Vec::new(),
            passes: vec![Pass { counters: Vec::new(), seconds: outcome.elapsed.as_secs_f64() }],
            warnings: Vec::new(),
        };
        let failures = timed.failures.clone();
        let [unpaired, uncounted] = Default::default();
        let mut profile =
            Self { manifest, outcome, timed, gpus, columns: Vec::new(), unpaired, uncounted };
        failures.into_iter().for_each(|failure| profile.warn(WarningKind::MissingData, failure));
        if let Some(end) = early_end(outcome) {
            let message = format!("the program {end}, so only the times of that run were recorded");
            profile.warn(WarningKind::MissingData, message);
        }
        Ok(profile)
    }

    /// A device that the kernels ran on.
    pub fn gpu(&self) -> &Gpu {
        &self.gpus[0]
    }

    /// How the latest run of the program ended.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// How many runs have been kept.
    pub fn passes(&self) -> usize {
        self.manifest.passes.len()
    }

    pub(super) fn timed(&self) -> &Run {
        &self.timed
    }

    pub(super) fn can_go_on(&self) -> bool {
        early_end(self.outcome).is_none()
    }

    pub(super) fn warn(&mut self, kind: WarningKind, message: String) {
        let warning = Warning::new(kind, message);
        if !self.manifest.warnings.contains(&warning) {
            self.manifest.warnings.push(warning);
        }
    }

    pub(super) fn add_pass(&mut self, counters: &[String], run: &Run, outcome: Outcome) {
        self.outcome = outcome;
        if let Some(end) = early_end(outcome) {
            let number = self.passes() + 1;
            let message =
                format!("the program {end} in pass {number}; the passes before it are kept");
            return self.warn(WarningKind::MissingData, message);
        }
        let pairs = join::pair(&self.timed.processes, &run.processes);
        for (position, pair) in pairs.iter().enumerate() {
            match pair {
                None => self.unpaired.insert(position),
                Some(launch) => launch.values.is_empty() && self.uncounted.insert(position),
            };
        }
        for (index, counter) in counters.iter().enumerate() {
            let values = pairs.iter().map(|pair| pair.and_then(|launch| launch.values.get(index)));
            self.columns.push((counter.clone(), values.map(|v| *v.unwrap_or(&f64::NAN)).collect()));
        }
        run.failures
            .iter()
            .for_each(|failure| self.warn(WarningKind::MissingData, failure.clone()));
        let seconds = outcome.elapsed.as_secs_f64();
        self.manifest.passes.push(Pass { counters: counters.to_vec(), seconds });
    }

    fn column(&self, counter: &str) -> &[f64] {
        self.columns.iter().find(|(name, _)| name == counter).map_or(&[], |(_, values)| values)
    }

    /// Whether `counter` is above zero for some launch.
    pub(super) fn counted_any(&self, counter: &str) -> bool {
        self.column(counter).iter().any(|&value| value > 0.0)
    }

    /// Adds counters that must be zero wherever `proof` is, which is zero or unknown throughout.
    pub(super) fn add_zeros(&mut self, counters: &[String], proof: &str) {
        let zeros = self.column(proof).to_vec();
        self.columns.extend(counters.iter().map(|counter| (counter.clone(), zeros.clone())));
    }

    /// Says which launches lack what, and why.
    pub(super) fn warn_of_gaps(&mut self) {
        let launches: Vec<_> = self.timed.launches().collect();
        let all = || launches.iter().copied().chain(&self.timed.indirect);
        let is_kept = |launch: &&Launch| self.ordinal(launch).is_some();
        let at = |positions: &BTreeSet<usize>| {
            positions.iter().map(|&position| launches[position]).filter(is_kept).collect()
        };
        let gaps: [(_, Vec<&Launch>, _); 5] = [
            (
                WarningKind::PassesDisagree,
                at(&self.unpaired),
                "lack counters, because a rerun launched them another number of times or in \
                 another shape; fix the program's seeds, autotuning and timed loops",
            ),
            (WarningKind::MissingData, at(&self.uncounted), "could not be counted in every pass"),
            (
                WarningKind::MissingData,
                self.timed.indirect.iter().filter(is_kept).collect(),
                "have times but no counters, because a CUDA graph or another kernel launched them; \
                 turn graphs off to count them",
            ),
            (
                WarningKind::LostTimestamps,
                all().filter(is_kept).filter(|launch| span_ns(launch).is_none()).collect(),
                "have no times, because their process ended without waiting for them or another \
                 profiler, such as torch.profiler, took their records",
            ),
            (
                WarningKind::MissingData,
                all().filter(|launch| !is_kept(launch)).collect(),
                "ran on another kind of GPU and are left out; choose it with CUDA_VISIBLE_DEVICES",
            ),
        ];
        let total = all().count();
        let warnings = gaps.iter().filter_map(|(kind, launches, what)| {
            let (count, example) = (launches.len(), short_name(launches.first()?));
            Some(Warning::new(
                *kind,
                format!("{count} of {total} launches (first: {example}) {what}"),
            ))
        });
        let warnings: Vec<_> = warnings.collect();
        self.manifest.warnings.extend(warnings);
    }

    fn ordinal(&self, launch: &Launch) -> Option<u32> {
        self.gpus.iter().find(|gpu| gpu.uuid == launch.signature.gpu).map(|gpu| gpu.ordinal)
    }

    /// Whether a file of this name in the workload's directory would be read as part of it.
    pub fn owns(file_name: &str) -> bool {
        [manifest::FILE_NAME, counter_table::FILE_NAME, "roofline.csv"].contains(&file_name)
    }

    /// Writes the workload. `blocks` are those that the counters were chosen for.
    pub fn write(&self, directory: &Path, blocks: &[String]) -> io::Result<()> {
        // A launch with no time stays behind the one that its thread made before it.
        let mut start_ns = 0;
        let launches = self.timed.launches().chain(&self.timed.indirect).enumerate();
        let mut launches: Vec<_> = (launches.map(|(position, launch)| {
            start_ns = span_ns(launch).map_or(start_ns, |(start, _)| start);
            (start_ns, position, launch)
        }))
        .collect();
        launches.sort_unstable_by_key(|&(start_ns, position, _)| (start_ns, position));

        let mut names = HashMap::new();
        for (.., Launch { signature, .. }) in &launches {
            names.entry(&signature.kernel).or_insert_with(|| demangled(&signature.kernel));
        }
        let rows = launches.iter().filter_map(|&(_, position, launch)| {
            self.row(position, launch, &names[&launch.signature.kernel])
        });
        let counters: Vec<_> = self.columns.iter().map(|(name, _)| name.as_str()).collect();
        counter_table::write(
            File::create(directory.join(counter_table::FILE_NAME))?,
            &counters,
            rows,
        )?;
        let manifest = Manifest { blocks: blocks.to_vec(), ..self.manifest.clone() };
        manifest.write(directory).map_err(io::Error::other)
    }

    fn row<'a>(&self, position: usize, launch: &Launch, kernel: &'a str) -> Option<Row<'a>> {
        let Launch { signature, times, .. } = launch;
        let volume =
            |sides: [u32; 3]| sides.map(u64::from).into_iter().fold(1, u64::saturating_mul);
        let dynamic_shared_bytes = u64::from(signature.dynamic_shared_bytes);
        let values =
            self.columns.iter().map(|(_, values)| *values.get(position).unwrap_or(&f64::NAN));
        Some(Row {
            kernel,
            gpu: self.ordinal(launch)?,
            grid_size: volume(signature.grid).saturating_mul(volume(signature.block)),
            workgroup_size: volume(signature.block),
            lds_bytes: times
                .as_ref()
                .map(|t| u64::from(t.static_shared_bytes) + dynamic_shared_bytes),
            scratch_bytes: launch.local_bytes.map(u64::from),
            registers: times.as_ref().map(|times| times.registers_per_thread.into()),
            span_ns: span_ns(launch),
            values: values.collect(),
        })
    }
}

/// Why a run does not count as a whole one, to follow "the program".
fn early_end(outcome: Outcome) -> Option<String> {
    if outcome.interrupted { Some("was interrupted".into()) } else { outcome.failure() }
}

/// The devices like the one that spent the most time in kernels; `None` if none ran any.
fn busiest_kind(gpus: &[Gpu], timed: &Run) -> Option<Vec<Gpu>> {
    let mut busy_ns: HashMap<_, u64> = HashMap::new();
    for launch in timed.launches().chain(&timed.indirect) {
        let duration = span_ns(launch).map_or(0, |(start, end)| end - start);
        *busy_ns.entry(launch.signature.gpu).or_default() += duration;
    }
    let used = gpus.iter().filter(|gpu| busy_ns.contains_key(&gpu.uuid));
    let busiest = used.clone().max_by_key(|gpu| busy_ns[&gpu.uuid])?;
    Some(used.filter(|gpu| gpu.device == busiest.device).cloned().collect())
}

/// A kernel's name without its arguments, quoted.
fn short_name(launch: &Launch) -> String {
    let name = demangled(&launch.signature.kernel);
    let name = name.replace("(anonymous namespace)::", "");
    format!("{:?}", name.trim_start_matches("void ").split(['(', '<']).next().unwrap_or_default())
}
