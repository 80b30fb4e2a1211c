//! The launches of one program, and what its passes have given them so far.

use std::collections::{BTreeMap, BTreeSet};

use gable_formats::manifest::{Manifest, Pass};
use gable_model::{Warning, WarningCode, WarningKind};
use serde::{Deserialize, Serialize};

use super::backend::{Capabilities, CounterBackend, NumberedGpu};
use super::error::ProfileError;
use super::gaps::{self, Gap};
use super::identity::Identity;
use super::job::Job;
use super::pairing::{self, Partner};
use super::run::{Run, Values};
use super::selection::{Choice, Selection, TimedLaunch};
use crate::launch::Outcome;

/// How many missing counters a warning names.
const NAMED_COUNTERS: usize = 6;

/// What the passes have found, besides their values. Its lists are in the order of the timed run.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// The counters of every pass of the plan, the matrix passes last.
    pub plan: Vec<Vec<String>>,
    /// The places in `plan` of the passes that have their file.
    pub done: BTreeSet<usize>,
    /// The runs that ended well, that for times first.
    pub runs: Vec<Pass>,
    /// The first reason found why a launch lacks something, or has it only roughly.
    pub gaps: Vec<Option<Gap>>,
    /// For each launch, whether it is known to use the matrix units or known not to.
    pub matrix_use: Vec<Option<bool>>,
    /// The most launches that a rerun made beyond those of the run for times.
    pub surplus: usize,
    /// Counters of which no value came.
    pub missing: BTreeSet<String>,
    pub warnings: Vec<Warning>,
}

/// A profile under way.
pub(super) struct Ledger {
    pub capabilities: Capabilities,
    pub timed: Run,
    /// For each of its launches.
    pub choices: Vec<Choice>,
    /// The GPU that did most of the chosen work. A profile holds one kind.
    pub gpu: NumberedGpu,
    /// How the latest run ended.
    pub outcome: Outcome,
    pub progress: Progress,
    manifest: Manifest,
}

/// A choice for each launch of a run that ended in this way.
pub(super) fn choose(
    selection: &Selection,
    run: &Run,
    outcome: Outcome,
) -> Result<Vec<Choice>, ProfileError> {
    let launches = run.launches.iter().map(|launch| TimedLaunch {
        process: launch.process,
        kernel: &launch.name,
        gpu: launch.gpu.unwrap_or(u32::MAX),
        duration_ns: launch.total_ns().unwrap_or(0),
        in_marker: launch.in_range,
    });
    // A filter may match nothing because the program ended before it came to those launches.
    selection.choose(&Vec::from_iter(launches)).map_err(|error| match outcome.early_end() {
        Some(_) => ProfileError::FailedEarly(outcome),
        None => error.into(),
    })
}

impl Ledger {
    pub fn new(
        backend: &dyn CounterBackend,
        job: &Job<'_>,
        mut timed: Run,
        outcome: Outcome,
        mut choices: Vec<Choice>,
    ) -> Result<Self, ProfileError> {
        let gpus = backend.gpus();
        let gpu = busiest(&gpus, &timed, &choices).ok_or(ProfileError::HiddenDevice)?.clone();
        let peers = gpus.iter().filter(|peer| peer.device == gpu.device);
        let peers = BTreeSet::from_iter(peers.map(|peer| Some(peer.number)));
        let gaps = timed.launches.iter().zip(&mut choices).map(|(launch, choice)| match *choice {
            Choice::Skip => None,
            _ if !peers.contains(&launch.gpu) => {
                *choice = Choice::Skip;
                Some(Gap::OtherGpu)
            }
            Choice::Count if launch.thread.is_none() => {
                *choice = Choice::Time;
                Some(Gap::Indirect)
            }
            Choice::Count if launch.waits => {
                *choice = Choice::Time;
                Some(Gap::Waits)
            }
            Choice::Time => Some(Gap::BeyondTop),
            Choice::Count => None,
        });
        let progress = Progress {
            gaps: gaps.collect(),
            matrix_use: vec![None; choices.len()],
            runs: vec![Pass { counters: Vec::new(), seconds: outcome.elapsed.as_secs_f64() }],
            ..Progress::default()
        };
        let is_only_run = job.request.multiplexing.is_some();
        for ((launch, &choice), gap) in timed.launches.iter_mut().zip(&choices).zip(&progress.gaps)
        {
            // Samples stand in only where counts are wanted, and may not come.
            let is_uncountable = matches!(gap, Some(Gap::Indirect | Gap::Waits));
            launch.sampled.take_if(|_| !(is_uncountable || is_only_run && choice == Choice::Count));
        }
        let manifest =
            Identity::new(job.program, job.request).manifest(&gpu.device, backend.details());
        let capabilities = backend.capabilities();
        let troubles = troubles(&timed);
        let mut ledger = Self { capabilities, timed, choices, gpu, outcome, progress, manifest };
        ledger.add_warnings(troubles);
        Ok(ledger)
    }

    /// Says what is missing.
    pub fn warn(&mut self, message: String) {
        self.add_warnings([Warning::new(WarningKind::MissingData, message)]);
    }

    pub fn add_warnings(&mut self, warnings: impl IntoIterator<Item = Warning>) {
        for warning in warnings {
            if !self.progress.warnings.contains(&warning) {
                self.progress.warnings.push(warning);
            }
        }
    }

    /// Whether each launch is to be counted in an ordinary pass.
    pub fn wanted(&self) -> Vec<bool> {
        self.choices.iter().map(|&choice| choice == Choice::Count).collect()
    }

    /// The values that a rerun gives the `wanted` launches. It notes which lack them, and why.
    pub fn values_from(&mut self, rerun: &Run, wanted: &[bool]) -> Vec<Option<Values>> {
        let mut values = vec![None; wanted.len()];
        let partners = pairing::pair(&self.timed, rerun).into_iter().enumerate();
        for (position, partner) in partners.filter(|&(position, _)| wanted[position]) {
            let launch = &mut self.timed.launches[position];
            let (other, mut gap) = match partner {
                Partner::At(at) => (Some(&rerun.launches[at]), None),
                Partner::InOtherShape(at) if self.capabilities.pairs_other_shapes => {
                    (Some(&rerun.launches[at]), Some(Gap::PairedInOtherShape))
                }
                Partner::InOtherShape(_) | Partner::Reshaped => (None, Some(Gap::Reshaped)),
                Partner::Missing => (None, Some(Gap::Missing)),
            };
            if let Some(other) = other {
                // Older releases of ROCm give registers only with counters.
                launch.resources.learn(other.resources);
                values[position] = other.counts.as_ref().map(|counts| counts.values.clone());
                if values[position].is_none() {
                    gap = Some(match launch.in_graph {
                        _ if other.waits => Gap::Waits,
                        true => Gap::UncountedInGraph,
                        false => Gap::Uncounted,
                    });
                }
            }
            self.progress.gaps[position] = self.progress.gaps[position].or(gap);
        }
        self.progress.surplus = self.progress.surplus.max(pairing::surplus(&self.timed, rerun));
        self.add_warnings(troubles(rerun));
        values
    }

    /// Gives zeros to the launches that left the matrix units idle.
    pub fn fill_idle(&self, columns: usize, values: &mut [Option<Values>]) {
        let zeros = Values::from(vec![0.0; columns]);
        for (values, uses_matrix) in values.iter_mut().zip(&self.progress.matrix_use) {
            if *uses_matrix == Some(false) {
                *values = Some(zeros.clone());
            }
        }
    }

    /// Notes which launches use the matrix units, if a pass has the counter that tells.
    pub fn note_matrix_use(
        &mut self,
        activity: Option<&String>,
        columns: &[String],
        values: &[Option<Values>],
    ) {
        let Some(column) = columns.iter().position(|name| Some(name) == activity) else { return };
        let used = |values: &Option<Values>| {
            let activity = *values.as_ref()?.get(column)?;
            activity.is_finite().then_some(activity > 0.0)
        };
        self.progress.matrix_use = values.iter().map(used).collect();
    }

    /// The manifest as the profile stands. `status` says why it is not complete.
    pub fn manifest(&self, status: Option<&str>) -> Manifest {
        let Progress { runs, gaps, surplus, missing, warnings, .. } = &self.progress;
        let lack = |message| Warning::new(WarningKind::MissingData, message);
        let mut warnings = warnings.clone();
        warnings.extend(status.map(|text| lack(text.to_owned())));
        if !missing.is_empty() {
            let Capabilities { tool, toolkit, .. } = self.capabilities;
            let named = Vec::from_iter(missing.iter().take(NAMED_COUNTERS).map(String::as_str));
            let others = if missing.len() > named.len() { " and others" } else { "" };
            let named = named.join(", ");
            warnings.push(lack(format!(
                "{tool} gave no values for {named}{others}; a newer {toolkit} may have them"
            )));
        }
        warnings.extend(gaps::warnings(&self.timed, &self.choices, gaps));
        let mut launches = self.timed.launches.iter().zip(gaps);
        let went_without = launches.any(|(launch, gap)| {
            launch.sampled.is_none() && matches!(gap, Some(Gap::Unsettled | Gap::Indirect))
        });
        let unsampled = self.timed.unsampled.as_ref().filter(|_| went_without);
        warnings
            .extend(unsampled.map(|cause| lack(format!("counters could not be sampled: {cause}"))));
        warnings.extend((*surplus > 0).then(|| {
            let message = format!("a rerun made more launches than the run for times, which the workload leaves out: {surplus}");
            Warning::of(WarningCode::UnpairedLaunches, message).about("Surplus")
        }));
        Manifest { passes: runs.clone(), warnings, has_timeline: true, ..self.manifest.clone() }
    }
}

fn troubles(run: &Run) -> Vec<Warning> {
    let refusals = run.refusals.iter().map(|text| Warning::new(WarningKind::MissingData, text));
    refusals.chain(run.warnings.iter().cloned()).collect()
}

/// The GPU that spent the most time in chosen launches; `None` if none ran any.
fn busiest<'a>(
    gpus: &'a [NumberedGpu],
    timed: &Run,
    choices: &[Choice],
) -> Option<&'a NumberedGpu> {
    let mut busy_ns = BTreeMap::<_, u128>::new();
    for (launch, &choice) in timed.launches.iter().zip(choices) {
        if choice == Choice::Count {
            *busy_ns.entry(launch.gpu).or_default() += u128::from(launch.total_ns().unwrap_or(0));
        }
    }
    let busy = gpus.iter().filter_map(|gpu| Some((gpu, busy_ns.get(&Some(gpu.number))?)));
    busy.max_by_key(|(_, busy_ns)| **busy_ns).map(|(gpu, _)| gpu)
}
