//! What one of rocprofv3's counter files holds, and the GPUs that it describes.

use std::path::PathBuf;

use super::index::Pass;
use crate::delimited::same_name;

/// Fields of `sysinfo.csv`, and what rocprofv3 calls them.
const AGENT_FIELDS: [(&str, &str); 11] = [
    ("gpu_arch", "Name"),
    ("gpu_chip_id", "Device_Id"),
    ("cu_per_gpu", "Cu_Count"),
    ("simd_per_cu", "Simd_Per_Cu"),
    ("se_per_gpu", "Num_Shader_Banks"),
    ("sa_per_se", "Simd_Arrays_Per_Engine"),
    ("wave_size", "Wave_Front_Size"),
    ("max_waves_per_cu", "Max_Waves_Per_Cu"),
    ("workgroup_max_size", "Workgroup_Max_Size"),
    ("max_sclk", "Max_Engine_Clk_Fcompute"),
    ("num_xcd", "Num_Xcc"),
];

/// A GPU, by the number that dispatches use, and described as `sysinfo.csv` would.
pub(super) struct Agent {
    pub id: Option<u64>,
    pub fields: Vec<(String, String)>,
}

impl Agent {
    pub fn new(id: Option<u64>, properties: &[(String, String)]) -> Self {
        let field = |(field, property): (&str, &str)| {
            let (_, value) = properties.iter().find(|(name, _)| same_name(name, property))?;
            Some((field.to_owned(), value.clone()))
        };
        Self { id, fields: AGENT_FIELDS.into_iter().filter_map(field).collect() }
    }
}

/// One counter file, read.
pub(super) struct Output {
    pub passes: Vec<Pass>,
    pub agents: Vec<Agent>,
    /// Where the agents are described, or should be.
    pub agents_path: PathBuf,
}
