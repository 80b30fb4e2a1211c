//! The processor that a workload ran on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Who made a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    /// An AMD GPU.
    Amd,
    /// An NVIDIA GPU.
    Nvidia,
    /// A CPU, whoever made it.
    Cpu,
}

/// A device and its specifications.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// Who made it.
    pub vendor: Vendor,
    /// The name that selects its catalogue, such as `gfx942` or `sm_90`.
    pub arch: String,
    /// The product name, such as `MI300X`.
    pub model: String,
    /// What formulas read as `$name`. A specification that is not known is absent, never zero.
    pub specs: BTreeMap<String, f64>,
}

/// Peaks measured on a device, in GB/s or G(FL)OP/s, by name. Formulas read `$ceiling.NAME`.
/// One that was not measured is absent.
pub type Ceilings = BTreeMap<String, f64>;
