//! Says which launches of a profile lack what, and why.

use std::collections::BTreeMap;

use gable_model::{Warning, WarningCode, short_name};

use serde::{Deserialize, Serialize};

use super::run::{Launch, Run};
use super::selection::Choice;

/// Why a chosen launch lacks something, or has it only roughly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Gap {
    Missing,
    Reshaped,
    PairedInOtherShape,
    Uncounted,
    UncountedInGraph,
    OutOfStep,
    TooFew { needed: usize },
    Unlike,
    Sampled,
    Unsettled,
    Waits,
    Indirect,
    BeyondTop,
    Untimed,
    OtherGpu,
}

impl Gap {
    fn code(self) -> WarningCode {
        match self {
            Self::Missing | Self::Reshaped | Self::PairedInOtherShape => {
                WarningCode::UnpairedLaunches
            }
            Self::Unlike => WarningCode::RoughEstimates,
            Self::Sampled => WarningCode::SampledCounters,
            Self::Untimed => WarningCode::UntimedLaunches,
            _ => WarningCode::UncountedLaunches,
        }
    }

    /// To follow "these launches".
    fn text(self) -> String {
        let unsteady = "fix the program's seeds, autotuning and timed loops, or use \
            --iteration-multiplexing in place of --rerun";
        match self {
            Self::Missing => format!(
                "lack counters, because a rerun launched their kernel another number of times; \
                 {unsteady}"
            ),
            Self::Reshaped => format!(
                "lack counters, because a rerun launched their kernel in another shape; {unsteady}"
            ),
            Self::Uncounted => "could not be counted in every pass".into(),
            Self::PairedInOtherShape => {
                "had another shape in a rerun, and have its counters because of --join-type kernel"
                    .into()
            }
            Self::UncountedInGraph => {
                "have times but lack counters, because a HIP graph launched them \
                and this rocprofv3 did not count them; turn graphs off to count them"
                    .into()
            }
            Self::OutOfStep => {
                "lack counters, because their kernel did not meet every pass in its \
                turns; choose fewer blocks with -b, or add --rerun, which counts every launch"
                    .into()
            }
            Self::TooFew { needed } => format!(
                "lack counters, because their kernel has too few launches: multiplexing needs \
                 {needed} that are alike; choose fewer blocks with -b, or add --rerun, which counts \
                 every launch"
            ),
            Self::Unlike => "have rough estimates, because launches of their kernel differ more \
                than twofold in time; --rerun counts each"
                .into(),
            Self::Sampled => "have sampled counters, which give verdicts but no FLOPs; --rerun counts \
                every launch outside graphs"
                .into(),
            Self::Unsettled => "lack counters, because they were too few or too short to sample, \
                and to count them in this run was not safe or not quick; --rerun counts every launch"
                .into(),
            Self::Waits => "have times but no counters, because they wait for other work or run \
                beside a kernel that does, and a counted kernel must run alone"
                .into(),
            Self::Indirect => "have times but no counters, because a CUDA graph or another kernel \
                launched them, which CUPTI cannot count, and samples did not settle them; let the \
                program run longer, or turn graphs off"
                .into(),
            Self::BeyondTop => "have times but no counters, as --top asked".into(),
            Self::Untimed => "have no times, because their process ended without waiting for them \
                or another profiler, such as torch.profiler, took their records"
                .into(),
            Self::OtherGpu => {
                "ran on another kind of GPU and are left out; choose it with --device".into()
            }
        }
    }
}

pub(super) fn warnings(timed: &Run, choices: &[Choice], gaps: &[Option<Gap>]) -> Vec<Warning> {
    let mut found: BTreeMap<Gap, (u64, u64, &Launch)> = BTreeMap::new();
    let mut total = 0;
    let mut total_ns = 0;
    for ((launch, &choice), &gap) in timed.launches.iter().zip(choices).zip(gaps) {
        let is_kept = choice != Choice::Skip;
        let duration_ns = launch.total_ns().unwrap_or(0);
        let launches = launch.unrecorded.saturating_add(1);
        if is_kept || gap.is_some() {
            total += launches;
            total_ns += duration_ns;
        }
        let untimed = (is_kept && launch.span_ns.is_none()).then_some(Gap::Untimed);
        for gap in launch.sampled.as_ref().map(|_| Gap::Sampled).or(gap).into_iter().chain(untimed)
        {
            let (count, ns, _) = found.entry(gap).or_insert((0, 0, launch));
            *count += launches;
            *ns += duration_ns;
        }
    }
    let gaps = found.into_iter().map(|(gap, (count, ns, first))| {
        let which = match gap {
            Gap::Sampled | Gap::Unsettled if total_ns > 0 => {
                format!("{:.1}% of kernel time", 100.0 * ns as f64 / total_ns as f64)
            }
            _ => format!("first: {:?}", short_name(&first.name)),
        };
        let message = format!("{count} of {total} launches ({which}) {}", gap.text());
        Warning::of(gap.code(), message).about(format!("{gap:?}"))
    });
    gaps.collect()
}
