//! The shared quantities whose change can explain a change in time.

use super::{Pair, percent_change};
use crate::Value;
use crate::analysis::{Doubt, Measurement, Quantities};

/// Work first, then how it is launched, then how well it runs. Rates are left out: they follow
/// from the time, and do not explain it.
const OF_A_KERNEL: [(&str, &str); 25] = [
    ("flops", "FLOPs"),
    ("vector_flops_fp64", "FP64 vector FLOPs"),
    ("instructions", "Instructions"),
    ("dram_bytes", "DRAM traffic"),
    ("l3_bytes", "L3 traffic"),
    ("l2_bytes", "L2 traffic"),
    ("l1_bytes", "L1 traffic"),
    ("lds_bytes", "Shared memory traffic"),
    ("spill_bytes", "Spill traffic"),
    ("threads", "Threads"),
    ("vectorised", "Vectorised FLOPs"),
    ("imbalance", "Imbalance"),
    ("work_items", "Work-items"),
    ("items_per_workgroup", "Workgroup size"),
    ("registers_per_item", "Registers"),
    ("lds_allocation", "Shared memory per workgroup"),
    ("scratch_allocation", "Scratch per work-item"),
    ("occupancy", "Occupancy"),
    ("active_lanes", "Active lanes"),
    ("coalescing", "Coalescing"),
    ("lds_conflict_share", "Bank conflicts"),
    ("memory_wait", "Waiting for data"),
    ("l1_hit_rate", "L1 hit rate"),
    ("l2_hit_rate", "L2 hit rate"),
    ("matrix_busy", "Matrix units busy"),
];

const OF_A_DEVICE: [(&str, &str); 5] = [
    ("dram_bytes_peak", "DRAM bandwidth"),
    ("l2_bytes_peak", "L2 bandwidth"),
    ("vector_flops_fp32_peak", "FP32 vector rate"),
    ("vector_flops_fp64_peak", "FP64 vector rate"),
    ("matrix_flops_fp16_peak", "FP16 matrix rate"),
];

/// A quantity that both runs know.
#[derive(Clone, Copy, Debug)]
pub struct Shift<'a> {
    /// What people call it.
    pub label: &'static str,
    /// In the base run.
    pub base: &'a Measurement,
    /// In the new run.
    pub new: &'a Measurement,
}

impl Shift<'_> {
    /// Whether it is a share, whose change is counted in points.
    pub fn is_share(&self) -> bool {
        self.base.info.unit == Doubt::PERCENT
    }

    /// The change in points for a share, and otherwise in percent.
    pub fn change(&self) -> Value {
        if self.is_share() {
            Ok(self.new.value.clone()? - self.base.value.clone()?)
        } else {
            percent_change(&self.base.value, &self.new.value)
        }
    }

    /// Whether it moved by more than `threshold`, or up from zero.
    pub fn exceeds(&self, threshold: f64) -> bool {
        self.change().map_or(true, |change| change.abs() > threshold)
    }
}

impl<'a> Pair<'a> {
    /// The quantities of a call that both runs know.
    pub fn shifts(&self) -> Vec<Shift<'a>> {
        let results = self.base.results.as_ref().zip(self.new.results.as_ref());
        results.map_or_else(Vec::new, |(base, new)| {
            shifts(&OF_A_KERNEL, &base.quantities, &new.quantities)
        })
    }
}

/// The data-sheet peaks that both devices have.
pub fn roof_shifts<'a>(base: &'a Quantities, new: &'a Quantities) -> Vec<Shift<'a>> {
    shifts(&OF_A_DEVICE, base, new)
}

fn shifts<'a>(
    names: &[(&str, &'static str)],
    base: &'a Quantities,
    new: &'a Quantities,
) -> Vec<Shift<'a>> {
    let shift = |&(name, label): &(&str, &'static str)| {
        let known = |run: &'a Quantities| run.measurement(name).filter(|one| one.value.is_ok());
        Some(Shift { label, base: known(base)?, new: known(new)? })
    };
    names.iter().filter_map(shift).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_a_shared_quantity() {
        let catalogue = crate::Catalogue::built_in("x86_64").unwrap();
        for (name, _) in OF_A_KERNEL.iter().chain(&OF_A_DEVICE) {
            assert!(catalogue.shared_quantities().any(|(shared, _)| shared == *name), "{name}");
        }
    }
}
