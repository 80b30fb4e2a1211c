//! A CPU's roofs rise with the threads that a kernel has, so a plot shows those of the kernel with
//! the most.

use super::{DATA_TYPES, Peak, Roof};
use crate::analysis::Analysis;

fn highest(analysis: &Analysis, quantity: &str) -> Option<f64> {
    let values = analysis.selected().filter_map(|(_, one)| one.quantities.get(quantity).ok());
    values.reduce(f64::max).filter(|value| *value > 0.0)
}

pub(super) fn roof(analysis: &Analysis, quantity: &str) -> Option<Roof> {
    highest(analysis, quantity).map(|value| Roof { value, is_measured: true })
}

pub(super) fn peaks(analysis: &Analysis) -> Vec<Peak> {
    let peaks = DATA_TYPES.iter().flat_map(|data_type| {
        ["Vector", "Scalar"].into_iter().filter_map(move |width| {
            let quantity = format!("{width}_{}_roof", data_type.name).to_lowercase();
            let label = format!("Peak {width}-{}", data_type.name);
            Some(Peak { data_type, label, roof: roof(analysis, &quantity)? })
        })
    });
    peaks.collect()
}

/// Such as `roofs of 4 threads`.
pub(super) fn part_in_use(analysis: &Analysis) -> String {
    match highest(analysis, "threads").map(f64::round) {
        Some(threads @ 2.0..) => format!("roofs of {threads} threads"),
        _ => "roofs of one thread".to_owned(),
    }
}
