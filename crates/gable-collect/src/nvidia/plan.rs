//! Packs counters into passes. Only CUPTI knows what fits together, so it is asked.

use std::ffi::CStr;

use gable_cupti::metrics::Schedule;
use gable_cupti::{Cupti, Error};

/// Hopper's count of cycles in which tensor cores worked on any type but FP64.
pub(super) const TENSOR_ACTIVITY: &str = "sm__pipe_tensor_type_hmma_hgmma_qgmma_imma_igmma_bmma_\
    bgmma_cycles_active.avg.pct_of_peak_sustained_elapsed";

/// The counters of each run.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Plan {
    pub passes: Vec<Vec<String>>,
    /// Tensor operations take as many passes as all the rest, and are zero without
    /// [`TENSOR_ACTIVITY`]. So these run only if the other passes saw some.
    pub tensor_passes: Vec<Vec<String>>,
    /// Counters that the chip lacks, or cannot give in one pass.
    pub unavailable: Vec<String>,
}

/// How many passes some counters take together; `None` if the chip lacks one.
type Passes<'a> = &'a dyn Fn(&[&str]) -> Result<Option<usize>, Error>;

impl Plan {
    pub(super) fn for_chip(cupti: &Cupti, chip: &CStr, counters: &[String]) -> Result<Self, Error> {
        Self::new(counters, &|counters| {
            Schedule::new(cupti, chip, counters)?.map(|schedule| schedule.passes()).transpose()
        })
    }

    fn new(counters: &[String], passes: Passes<'_>) -> Result<Self, Error> {
        let can_skip = passes(&[TENSOR_ACTIVITY])? == Some(1);
        let (mut first, mut tensor, mut unavailable) = (Vec::new(), Vec::new(), Vec::new());
        for counter in counters {
            if passes(&[counter])? != Some(1) {
                unavailable.push(counter.clone());
            } else if can_skip && needs_tensor_activity(counter) {
                tensor.push(counter.as_str());
            } else {
                first.push(counter.as_str());
            }
        }
        if !tensor.is_empty() && !first.contains(&TENSOR_ACTIVITY) {
            first.push(TENSOR_ACTIVITY);
        }
        Ok(Self {
            passes: pack(&first, passes)?,
            tensor_passes: pack(&tensor, passes)?,
            unavailable,
        })
    }
}

fn needs_tensor_activity(counter: &str) -> bool {
    counter.starts_with("sm__ops_path_tensor_")
        && counter.ends_with(".sum")
        && !counter.contains("fp64")
}

/// Tries a few orders, until one takes no more passes than CUPTI's own schedule of them all.
fn pack(counters: &[&str], passes: Passes<'_>) -> Result<Vec<Vec<String>>, Error> {
    const ORDERS: usize = 6;
    let mut best = first_fit(counters, passes)?;
    let fewest = if best.len() > 1 { passes(counters)?.unwrap_or(0) } else { 1 };
    let mut order = counters.to_vec();
    for _ in 1..ORDERS {
        if best.len() <= fewest {
            break;
        }
        order.rotate_right(counters.len().div_ceil(ORDERS));
        best = std::cmp::min_by_key(best, first_fit(&order, passes)?, Vec::len);
    }
    Ok(best)
}

/// Puts each counter into the first pass that still has room for it.
fn first_fit(counters: &[&str], passes: Passes<'_>) -> Result<Vec<Vec<String>>, Error> {
    let mut groups: Vec<Vec<&str>> = Vec::new();
    'counters: for &counter in counters {
        for group in &mut groups {
            group.push(counter);
            if passes(group)? == Some(1) {
                continue 'counters;
            }
            group.pop();
        }
        groups.push(vec![counter]);
    }
    Ok(groups.into_iter().map(|group| group.into_iter().map(String::from).collect()).collect())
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

    proptest! {
        #![proptest_config(gable_testkit::seeded(64))]

        #[test]
        fn no_counter_is_lost_and_no_pass_overflows(
            counters in prop::collection::btree_set("[a-d][1-4][a-z]", 0..30)
        ) {
            let counters = Vec::from_iter(counters);
            let plan = Plan::new(&counters, &passes).unwrap();
            for pass in &plan.passes {
                prop_assert_eq!(passes(&pass.iter().map(String::as_str).collect::<Vec<_>>()), Ok(Some(1)));
            }
            let impossible = |name: &&String| name.starts_with('d') || name.contains('4');
            prop_assert!(plan.unavailable.iter().eq(counters.iter().filter(impossible)));
            let mut placed = [plan.passes.concat(), plan.unavailable].concat();
            placed.sort();
            prop_assert_eq!(placed, counters);
        }
    }
}
