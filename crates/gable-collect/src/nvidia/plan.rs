//! The passes that counters take on a chip. Only CUPTI knows what fits together, so it is asked.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;

use gable_cupti::metrics::Schedule;
use gable_cupti::{Cupti, Error};
use gable_formats::whole_file;

use super::error::NvidiaError;
use super::libraries::find_cupti;
use super::packing::{Packer, Packing, PassCount};
use crate::profile::{Counters, Plan, modified};
use crate::runtime::user_cache;

/// Counts of cycles in which tensor cores worked, the most exact first: Hopper's leaves out FP64 and
/// ordinary FP16. A launch without any has zero for every counter of [`Plan::matrix_passes`].
const TENSOR_ACTIVITY: [&str; 3] = [
    "sm__pipe_tensor_type_hmma_hgmma_qgmma_imma_igmma_bmma_bgmma_cycles_active.avg.\
     pct_of_peak_sustained_elapsed",
    "sm__pipe_tensor_cycles_active_v2.avg.pct_of_peak_sustained_elapsed",
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
];

pub(super) fn is_tensor_activity(counter: &str) -> bool {
    TENSOR_ACTIVITY.contains(&counter)
}

/// Whether a pass adds code to the kernels.
pub(super) fn is_instrumented(pass: &[String]) -> bool {
    pass.iter().any(|counter| counter.contains("_sass_"))
}

/// A chip of each architecture, to plan for when there is no GPU to ask.
const CHIPS: [(&str, &CStr); 11] = [
    ("sm_75", c"TU104"),
    ("sm_80", c"GA100"),
    ("sm_86", c"GA102"),
    ("sm_87", c"GA10B"),
    ("sm_89", c"AD102"),
    ("sm_90", c"GH100"),
    ("sm_100", c"GB100"),
    ("sm_103", c"GB110"),
    ("sm_110", c"GB10B"),
    ("sm_120", c"GB202"),
    ("sm_121", c"GB20B"),
];

/// The plan for an architecture such as `sm_90`. It needs CUPTI, but no GPU and no driver.
pub fn plan_for_architecture(arch: &str, counters: &Counters) -> Result<Plan, NvidiaError> {
    let cannot = |reason: String| NvidiaError::CannotPlan { arch: arch.into(), reason };
    let Some((_, chip)) = CHIPS.iter().find(|(known, _)| *known == arch) else {
        return Err(cannot(format!("choose one of {}", CHIPS.map(|(arch, _)| arch).join(", "))));
    };
    let fix = "run `pip install 'nvidia-cuda-cupti==13.0.*'`, which needs no GPU, or set \
        GABLE_CUPTI to such a libcupti.so";
    let cupti = find_cupti(u32::MAX, None).map_err(|error| match error {
        NvidiaError::NoCupti { reason, .. } => {
            cannot(format!("only CUPTI knows which counters fit a pass, and {reason}; {fix}"))
        }
        other => other,
    })?;
    for_chip(&cupti, chip, counters).map_err(|error| {
        let path = cupti.path().display();
        cannot(format!("{path} is too old for this chip, or wants a driver ({error}); {fix}"))
    })
}

/// Planning takes seconds, so plans are kept in the user's cache, if there is one.
pub(super) fn cached(cupti: &Cupti, chip: &CStr, counters: &Counters) -> Result<Plan, Error> {
    let planners = [cupti.path(), Path::new("/proc/self/exe")].map(modified);
    let key = (cupti.path(), planners, chip, &counters.groups);
    let key = BuildHasherDefault::<DefaultHasher>::new().hash_one(key);
    let path = user_cache().map(|cache| cache.join(format!("plans/{key:016x}.json")));
    let text = path.as_ref().and_then(|path| fs::read(path).ok()).unwrap_or_default();
    if let Ok((passes, matrix_passes, unavailable)) = serde_json::from_slice(&text) {
        return Ok(Plan { passes, matrix_passes, unavailable });
    }
    let plan = for_chip(cupti, chip, counters)?;
    if let Some(path) = path
        && let Ok(text) =
            serde_json::to_vec(&(&plan.passes, &plan.matrix_passes, &plan.unavailable))
    {
        // Without it, the next run plans again.
        let _ = whole_file::write(&path, &text);
    }
    Ok(plan)
}

fn for_chip(cupti: &Cupti, chip: &CStr, counters: &Counters) -> Result<Plan, Error> {
    plan(counters, &|counters| {
        Schedule::new(cupti, chip, counters)?.map(|schedule| schedule.passes()).transpose()
    })
}

fn plan(counters: &Counters, ask: PassCount<'_>) -> Result<Plan, Error> {
    let all = BTreeSet::from_iter(counters.groups.iter().flatten().map(String::as_str));
    let mut possible = Vec::from_iter(all);
    let mut packer = Packer::new(ask);
    let unavailable = packer.impossible(&possible)?;
    possible.retain(|counter| !unavailable.contains(counter));

    let (mut tensor, mut first): (Vec<_>, Vec<_>) =
        possible.iter().partition(|counter| needs_tensor_activity(counter));
    let lacking = packer.impossible(&TENSOR_ACTIVITY)?;
    let activity = TENSOR_ACTIVITY.into_iter().find(|counter| !lacking.contains(counter));
    match activity.filter(|_| !first.is_empty() && !tensor.is_empty()) {
        None => (first, tensor) = (possible, Vec::new()),
        Some(activity) if !first.contains(&activity) => first.push(activity),
        Some(_) => {}
    }

    let mut passes = packer.pack(&first)?;
    packer.gather(&mut passes, &groups_among(counters, &first))?;
    for pass in &mut passes {
        tensor = packer.fill(pass, &tensor)?;
    }
    Ok(Plan {
        passes: owned(passes),
        matrix_passes: owned(packer.pack(&tensor)?),
        unavailable: unavailable.into_iter().map(String::from).collect(),
    })
}

/// What each metric has of `chosen`, without what is as exact in any pass.
fn groups_among<'a>(counters: &'a Counters, chosen: &[&str]) -> Vec<BTreeSet<&'a str>> {
    let varies = |name: &&str| !name.contains("_sass_") && chosen.contains(name);
    let groups = counters.groups.iter();
    let groups = groups.map(|group| group.iter().map(String::as_str).filter(varies).collect());
    groups.filter(|group: &BTreeSet<_>| group.len() > 1).collect()
}

fn needs_tensor_activity(counter: &str) -> bool {
    counter.starts_with("sm__ops_path_tensor_")
        && counter.ends_with(".sum")
        && !counter.contains("fp64")
}

fn owned(packing: Packing<'_>) -> Vec<Vec<String>> {
    let sorted = |pass| BTreeSet::from_iter(pass).into_iter().map(String::from).collect();
    packing.into_iter().map(sorted).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A chip with three slots in each unit. A counter's name is its unit and its slots.
    fn passes(counters: &[&str]) -> Result<Option<usize>, Error> {
        let mut slots = [0_usize; 3];
        for counter in counters {
            let &[unit @ b'a'..=b'c', need, ..] = counter.as_bytes() else { return Ok(None) };
            slots[usize::from(unit - b'a')] += usize::from(need - b'0');
        }
        Ok(slots.iter().map(|used| used.div_ceil(3)).max())
    }

    fn planned(groups: &[&str]) -> Vec<String> {
        let groups = groups.iter().map(|group| group.split(' ').map(String::from).collect());
        let plan =
            plan(&Counters { groups: groups.collect(), ..Counters::default() }, &passes).unwrap();
        plan.passes.iter().map(|pass| pass.join(" ")).collect()
    }

    #[test]
    fn an_order_that_wastes_a_pass_is_improved() {
        assert_eq!(planned(&["a1x", "a1y", "a1z", "a2x", "a2y", "a2z"]).len(), 3);
    }

    #[test]
    fn a_ratio_shares_a_pass_unless_that_costs_one() {
        assert_eq!(planned(&["a1z b1z", "a1w", "a1x", "a1y"]), ["a1w a1x a1y", "a1z b1z"]);
        assert_eq!(planned(&["a1x a1y a1z", "a2x", "a2y", "a2z"]).len(), 3);
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(128))]

        #[test]
        fn no_counter_is_lost_no_pass_overflows_and_ratios_cost_nothing(
            groups in prop::collection::vec(prop::collection::btree_set("[a-d][1-4][a-e]", 1..4), 0..15)
        ) {
            let counters = Counters { groups, ..Counters::default() };
            let all = counters.all();
            let found = plan(&counters, &passes).unwrap();
            for pass in &found.passes {
                prop_assert_eq!(passes(&pass.iter().map(String::as_str).collect::<Vec<_>>()), Ok(Some(1)));
            }
            let alone = Counters { groups: all.iter().map(|name| [name.clone()].into()).collect(), ..Counters::default() };
            prop_assert!(found.passes.len() <= plan(&alone, &passes).unwrap().passes.len());
            let impossible = |name: &&String| name.starts_with('d') || name.contains('4');
            prop_assert!(found.unavailable.iter().eq(all.iter().filter(impossible)));
            let mut placed = [found.passes.concat(), found.unavailable].concat();
            placed.sort();
            prop_assert_eq!(placed, all);
        }
    }
}
