//! The launches of one program, and the counters that its passes have given them so far.

use std::collections::{HashMap, HashSet};

use gable_formats::manifest::{Manifest, Pass};
use gable_model::{Warning, WarningKind};

use super::gaps::Gap;
use super::join::{self, Partner};
use super::plan::is_tensor_activity;
use super::run::{Launch, Run, Values};
use super::{Gpu, NvidiaError, estimate};
use crate::launch::Outcome;
use crate::profile::{Choice, Plan, Selection, TimedLaunch};

/// What has been collected so far. Its lists of launches are all in the order of `timed`.
pub(super) struct Profile {
    pub manifest: Manifest,
    /// How the latest run ended.
    pub outcome: Outcome,
    pub timed: Run,
    pub choices: Vec<Choice>,
    /// The devices of the kind that did most of the chosen work. A workload has one kind.
    pub gpus: Vec<Gpu>,
    pub passes: Vec<Counted>,
    /// The first reason found why a launch lacks something, or has it only roughly.
    pub gaps: Vec<Option<Gap>>,
    /// The most launches that a rerun made beyond those of the run for times.
    pub surplus: usize,
}

/// One pass.
pub(super) struct Counted {
    pub counters: Vec<String>,
    pub values: Vec<Option<Values>>,
}

/// A choice for each launch of `run`.
pub(super) fn choose(
    selection: &Selection,
    gpus: &[Gpu],
    run: &Run,
) -> Result<Vec<Choice>, NvidiaError> {
    let launches = run.launches.iter().map(|launch| TimedLaunch {
        process: launch.process,
        kernel: &launch.name,
        gpu: ordinal(gpus, launch).unwrap_or(u32::MAX),
        duration_ns: launch.duration_ns().unwrap_or(0),
        in_marker: launch.in_range,
    });
    Ok(selection.choose(&launches.collect::<Vec<_>>())?)
}

pub(super) fn ordinal(gpus: &[Gpu], launch: &Launch) -> Option<u32> {
    gpus.iter().find(|gpu| gpu.uuid == launch.gpu).map(|gpu| gpu.ordinal)
}

impl Profile {
    /// `describe` gives the manifest, once the device is known.
    pub(super) fn new(
        (timed, outcome): (Run, Outcome),
        mut choices: Vec<Choice>,
        gpus: &[Gpu],
        describe: impl FnOnce(&Gpu) -> Manifest,
    ) -> Result<Self, NvidiaError> {
        let gpus = busiest_kind(gpus, &timed, &choices).ok_or(NvidiaError::HiddenDevice)?;
        let gaps = timed.launches.iter().zip(&mut choices).map(|(launch, choice)| match *choice {
            Choice::Skip => None,
            _ if ordinal(&gpus, launch).is_none() => {
                *choice = Choice::Skip;
                Some(Gap::OtherGpu)
            }
            Choice::Count if launch.thread.is_none() => {
                *choice = Choice::Time;
                Some(Gap::Indirect)
            }
            Choice::Time => Some(Gap::BeyondTop),
            Choice::Count => None,
        });
        let gaps = gaps.collect();
        let mut manifest = describe(&gpus[0]);
        manifest.passes.push(Pass { counters: Vec::new(), seconds: outcome.elapsed.as_secs_f64() });
        let failures = timed.failures.clone();
        let mut profile =
            Self { manifest, outcome, timed, choices, gpus, passes: Vec::new(), gaps, surplus: 0 };
        failures.into_iter().for_each(|failure| profile.warn(failure));
        Ok(profile)
    }

    /// Says what is missing.
    pub(super) fn warn(&mut self, message: String) {
        let warning = Warning::new(WarningKind::MissingData, message);
        if !self.manifest.warnings.contains(&warning) {
            self.manifest.warnings.push(warning);
        }
    }

    /// Whether each launch is to be counted in an ordinary pass.
    pub(super) fn wanted(&self) -> Vec<bool> {
        self.choices.iter().map(|&choice| choice == Choice::Count).collect()
    }

    /// For each launch, whether it is known to use tensor cores or known not to.
    pub(super) fn tensor_use(&self) -> Vec<Option<bool>> {
        let column = self.passes.iter().find_map(|pass| {
            Some((pass, pass.counters.iter().position(|name| is_tensor_activity(name))?))
        });
        let used = |position: usize| {
            let (pass, index) = column?;
            let activity = *pass.values[position].as_ref()?.get(index)?;
            activity.is_finite().then_some(activity > 0.0)
        };
        (0..self.choices.len()).map(used).collect()
    }

    /// Adds a pass in which no launch has values yet.
    pub(super) fn begin_pass(&mut self, counters: &[String]) {
        let values = vec![None; self.choices.len()];
        self.passes.push(Counted { counters: counters.to_vec(), values });
    }

    /// Adds a pass of tensor operations, which are zero wherever tensor cores were idle.
    pub(super) fn begin_matrix_pass(&mut self, counters: &[String]) {
        let zeros = Values::from(vec![0.0; counters.len()]);
        let values = self.tensor_use().into_iter();
        let values = values.map(|used| (used == Some(false)).then(|| zeros.clone())).collect();
        self.passes.push(Counted { counters: counters.to_vec(), values });
    }

    /// Gives the `wanted` launches their values of the latest pass.
    pub(super) fn add_rerun(&mut self, wanted: &[bool], rerun: &Run, seconds: f64) {
        let Some(pass) = self.passes.last_mut() else { return };
        let partners = join::pair(&self.timed, rerun).into_iter().enumerate();
        for (position, partner) in partners.filter(|&(position, _)| wanted[position]) {
            let gap = match partner {
                Partner::At(at) => {
                    let sample = rerun.launches[at].sample.as_ref();
                    pass.values[position] = sample.map(|sample| sample.values.clone());
                    sample.is_none().then_some(Gap::Uncounted)
                }
                Partner::Missing => Some(Gap::Missing),
                Partner::Reshaped => Some(Gap::Reshaped),
            };
            self.gaps[position] = self.gaps[position].or(gap);
        }
        self.manifest.passes.push(Pass { counters: pass.counters.clone(), seconds });
        self.surplus = self.surplus.max(join::surplus(&self.timed, rerun));
        rerun.failures.iter().for_each(|failure| self.warn(failure.clone()));
    }

    /// Spreads the counters that the timed run itself took over the launches of their kinds.
    pub(super) fn add_estimates(&mut self, plan: &Plan) {
        let wanted = self.wanted();
        let kinds = estimate::kinds(&self.timed.launches, |position| wanted[position]);
        let all = Vec::from_iter(plan.passes.iter().chain(&plan.matrix_passes));
        for (pass, counters) in all.iter().enumerate() {
            if pass < plan.passes.len() {
                self.begin_pass(counters);
            } else {
                self.begin_matrix_pass(counters);
            }
            for kind in &kinds {
                let estimates = estimate::values(&self.timed.launches, kind, pass);
                for (&position, values) in kind.iter().zip(estimates) {
                    self.passes[pass].values[position].get_or_insert(values);
                }
            }
        }
        let tensor_use = self.tensor_use();
        for kind in &kinds {
            let needs_all = kind.iter().any(|&position| tensor_use[position] == Some(true));
            // One launch is timed, and one more may pass before tensor activity is known.
            let needed = if needs_all { all.len() + 2 } else { plan.passes.len() + 1 };
            let unlike = estimate::are_unlike(&self.timed.launches, kind);
            for &position in kind {
                self.gaps[position] = if self.passes.iter().all(|it| it.values[position].is_some())
                {
                    unlike.then_some(Gap::Unlike)
                } else if kind.len() < needed {
                    Some(Gap::TooFew { needed })
                } else {
                    Some(Gap::Uncounted)
                };
            }
        }
        self.label_as_estimates(&kinds);
    }

    fn label_as_estimates(&mut self, kinds: &[Vec<usize>]) {
        let launches = kinds.iter().flatten().map(|&position| &self.timed.launches[position]);
        let total = launches.clone().count();
        let counted = launches.filter(|it| it.sample.is_some()).count();
        if counted > 0 {
            self.manifest.passes[0].counters =
                self.passes.iter().flat_map(|pass| pass.counters.clone()).collect();
            let message = format!(
                "counters are estimates: in one run, {counted} of {total} launches were counted \
                 for one pass each instead of being timed, and what a launch lacks comes from \
                 others of its kernel"
            );
            self.manifest.warnings.push(Warning::new(WarningKind::Repaired, message));
        }
    }
}

/// The devices like the one that spent the most time in chosen launches; `None` if none ran any.
fn busiest_kind(gpus: &[Gpu], timed: &Run, choices: &[Choice]) -> Option<Vec<Gpu>> {
    let mut busy_ns = HashMap::<_, u64>::new();
    let mut used = HashSet::new();
    for (launch, &choice) in timed.launches.iter().zip(choices) {
        used.insert(launch.gpu);
        if choice == Choice::Count {
            *busy_ns.entry(launch.gpu).or_default() += launch.duration_ns().unwrap_or(0);
        }
    }
    let counted = gpus.iter().filter(|gpu| busy_ns.contains_key(&gpu.uuid));
    let busiest = counted.max_by_key(|gpu| busy_ns[&gpu.uuid])?;
    let is_peer = |gpu: &&Gpu| {
        gpu.uuid != busiest.uuid && gpu.device == busiest.device && used.contains(&gpu.uuid)
    };
    Some([busiest].into_iter().chain(gpus.iter().filter(is_peer)).cloned().collect())
}
