//! What a profile is asked for, in terms that suit any device.
//!
//! A backend honours each part of a [`Request`] or refuses it by name: see [`Request::allow_only`].

use std::collections::BTreeSet;

use gable_formats::workload::JoinType;
use gable_model::no_such;

use super::selection::Selection;

/// How to profile a program.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Which launches.
    pub selection: Selection,
    /// What must be equal for launches in two runs to be the same.
    pub join: JoinType,
    /// Count in one run, in which the launches of each kernel take the passes in turn. Without
    /// it, the program runs again for each pass.
    pub multiplexing: Option<Multiplexing>,
    /// In one run, count for as long as that takes. Otherwise a GPU that can be sampled is counted
    /// only where that is quick, and certain to be safe.
    pub is_thorough: bool,
    /// In one run on an NVIDIA GPU, a process records only windows after this many launches.
    pub full_launches: Option<u64>,
    /// The program may be an MPI rank, so it cannot run again. Its waiting in MPI is recorded.
    pub is_rank: bool,
    /// On AMD, count even a program whose kernels may wait for each other, and then hang.
    pub may_serialize: bool,
    /// On AMD, record PyTorch's operators and Kokkos's regions too, as other devices always do.
    pub follows_frameworks: bool,
    /// Go on from the passes that the directory holds, after checking that they are of this request.
    pub resume: bool,
    /// Also leave each pass in a file of its own, `pmc_perf_N.csv`.
    pub keep_passes: bool,
    /// What to find out about the kernels' instructions.
    pub pc_sampling: PcSampling,
    /// Leave the text of source files out of the profile.
    pub omits_source: bool,
    /// The panels, tables and metrics that the counters are for, to be recorded; empty for all.
    pub blocks: Vec<String>,
}

/// Whether a GPU's program counters are sampled, which tells the lines that its kernels stall at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PcSampling {
    /// On NVIDIA, as far as that is quick.
    #[default]
    Usual,
    /// However long it takes, and on AMD too.
    Asked(AmdSampling),
    /// They are not.
    Never,
}

/// How an AMD GPU samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AmdSampling {
    /// The default is the best that the GPU has.
    pub method: Option<SamplingMethod>,
    /// In cycles if the method is stochastic, and otherwise in microseconds.
    pub interval: Option<u64>,
}

/// The ways in which an AMD GPU samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SamplingMethod {
    /// By the hardware, with reasons for stalls. From the MI300 on.
    Stochastic,
    /// By the host, without. From the MI200 on.
    HostTrap,
}

/// Which launches take the passes in turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Multiplexing {
    /// Those of one kernel.
    Kernel,
    /// Those of one kernel with the same grid, workgroup and LDS size.
    #[default]
    LaunchShape,
}

/// A part of a [`Request`] that is not the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// [`gable_model::LaunchFilter::kernels`]
    Kernels,
    /// [`gable_model::LaunchFilter::dispatches`]
    Dispatches,
    /// [`gable_model::LaunchFilter::iterations`]
    Iterations,
    /// [`Selection::marker`]
    Marker,
    /// [`Selection::gpu`]
    Gpu,
    /// [`Selection::top`]
    Top,
    /// [`JoinType::Kernel`]
    JoinByKernel,
    /// [`Request::multiplexing`]
    Multiplexing,
    /// [`Request::resume`]
    Resume,
    /// [`Request::keep_passes`]
    KeepPasses,
    /// [`PcSampling::Asked`]
    PcSampling,
}

impl Feature {
    /// How users ask for it.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Kernels => "--kernel",
            Self::Dispatches => "--dispatch",
            Self::Iterations => "--kernel-iteration-range",
            Self::Marker => "--range",
            Self::Gpu => "--device",
            Self::Top => "--top",
            Self::JoinByKernel => "--join-type kernel",
            Self::Multiplexing => "--iteration-multiplexing",
            Self::Resume => "--resume",
            Self::KeepPasses => "-V",
            Self::PcSampling => "--pc-sampling",
        }
    }
}

/// A backend cannot honour a part of the request.
#[derive(Debug, thiserror::Error)]
#[error("{} is not available on {device}; leave it out", feature.flag())]
pub struct Unsupported {
    /// The part.
    pub feature: Feature,
    /// The kind of device, to follow "on".
    pub device: &'static str,
}

impl Request {
    /// The parts that are not the default.
    pub fn features(&self) -> Vec<Feature> {
        let Self {
            selection,
            join,
            multiplexing,
            resume,
            keep_passes,
            is_thorough: _,
            full_launches: _,
            is_rank: _,
            may_serialize: _,
            follows_frameworks: _,
            pc_sampling,
            omits_source: _,
            blocks: _,
        } = self;
        let Selection { filter, marker, top } = selection;
        let asked = [
            (Feature::Kernels, !filter.kernels.is_empty()),
            (Feature::Dispatches, !filter.dispatches.is_empty()),
            (Feature::Iterations, !filter.iterations.is_empty()),
            (Feature::Marker, marker.is_some()),
            (Feature::Gpu, !filter.gpus.is_empty()),
            (Feature::Top, top.is_some()),
            (Feature::JoinByKernel, *join == JoinType::Kernel),
            (Feature::Multiplexing, multiplexing.is_some()),
            (Feature::Resume, *resume),
            (Feature::KeepPasses, *keep_passes),
            (Feature::PcSampling, matches!(pc_sampling, PcSampling::Asked(_))),
        ];
        asked.into_iter().filter_map(|(feature, is_asked)| is_asked.then_some(feature)).collect()
    }

    /// Whether launches of one kernel in different shapes are of different kinds.
    pub(crate) fn tells_shapes_apart(&self) -> bool {
        match self.multiplexing {
            Some(policy) => policy == Multiplexing::LaunchShape,
            None => self.join == JoinType::Grid,
        }
    }

    /// Refuses the first part that is not among those that `device` honours.
    pub fn allow_only(
        &self,
        honoured: &[Feature],
        device: &'static str,
    ) -> Result<(), Unsupported> {
        let refused = self.features().into_iter().find(|feature| !honoured.contains(feature));
        refused.map_or(Ok(()), |feature| Err(Unsupported { feature, device }))
    }
}

/// The counters to collect.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counters {
    /// Those of each metric, the metrics of the verdict first. Groups overlap. A ratio is more
    /// exact if its counters share a pass, but that is never worth a further pass.
    pub groups: Vec<BTreeSet<String>>,
    /// Those of each quantity that a verdict rests on, the most telling first. They may name
    /// counters that are in no group, and so not wanted.
    pub telling: Vec<BTreeSet<String>>,
    /// If the user has named each counter, so that one which is unknown is an error: those to suggest.
    pub suggestions: Option<Vec<String>>,
}

impl Counters {
    /// Refuses a plan that lacks a counter which the user has named.
    pub fn check(&self, plan: &Plan) -> Result<(), String> {
        match self.suggestions.as_ref().zip(plan.unavailable.first()) {
            Some((known, name)) => Err(no_such("counter", name, known.iter().map(String::as_str))),
            None => Ok(()),
        }
    }

    /// Each counter once, in order of name.
    pub fn all(&self) -> Vec<String> {
        BTreeSet::from_iter(self.groups.iter().flatten()).into_iter().cloned().collect()
    }
}

/// The runs that a profile would take, besides the one for times.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// The counters of each.
    pub passes: Vec<Vec<String>>,
    /// Further passes that run only if those above show that a kernel uses the matrix units.
    pub matrix_passes: Vec<Vec<String>>,
    /// Counters that were asked for and that the chip cannot give.
    pub unavailable: Vec<String>,
}
