//! The AMD GPUs of this machine, from the topology that the kernel's driver (KFD) publishes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use gable_formats::workload::describe_amd_gpu;
use gable_model::Device;
use gable_model::timeline::Agent;
use rustix::fs::Access;

use super::error::AmdError;
use super::hardware::Hardware;
use super::tool::Tool;
use crate::rocprofv3::Rocprofv3;

/// Where ROCm's own libraries look for another topology, in their order.
const TOPOLOGY_VARIABLES: [&str; 3] =
    ["ROCPROFILER_KFD_TOPOLOGY", "AMD_KFD_TOPOLOGY", "HSA_MODEL_TOPOLOGY"];
const TOPOLOGY: &str = "/sys/class/kfd/kfd/topology/nodes";

/// A node's properties, which rocprofv3 lists under the same names.
type Properties = BTreeMap<String, u64>;

/// The GPUs, and the tool that reads their counters.
pub struct Machine {
    /// By number. Empty where there is no topology, as under WSL: rocprofv3 then describes them.
    pub gpus: Vec<Gpu>,
    /// ROCm's own, if it is installed.
    pub tool: Option<Rocprofv3>,
}

/// One device, or one partition of it.
#[derive(Clone, Debug)]
pub struct Gpu {
    /// Its place among the GPUs that this user may open.
    pub ordinal: u32,
    /// Its place among those and the CPUs, by which rocprofv3 knows it.
    pub(super) agent: u32,
    /// What it is.
    pub device: Device,
    /// All that is known of it, as the fields of `sysinfo.csv`.
    pub(super) fields: Vec<(String, String)>,
}

impl Machine {
    /// `None` if there is no AMD GPU, and the user has not put a rocprofv3 on the `PATH`.
    pub fn find() -> Option<Self> {
        let chosen = TOPOLOGY_VARIABLES.iter().filter_map(env::var_os).map(PathBuf::from);
        let gpus =
            read_topology(&chosen.into_iter().find(|it| it.is_dir()).unwrap_or(TOPOLOGY.into()));
        let tool = if gpus.is_empty() {
            Some(Rocprofv3::for_this_machine()?)
        } else {
            Rocprofv3::find(None)
        };
        Some(Self { gpus, tool })
    }

    /// The file of a rocprofv3 that can count.
    pub fn check_tool(&self) -> Result<&Path, AmdError> {
        let tool = self.tool.as_ref().ok_or(AmdError::NoTool)?;
        Tool::new(tool).map(|_| tool.path())
    }

    /// The GPU that is `named`, or else the first that a HIP program sees and gable can count on.
    pub fn likely_gpu(&self, named: Option<u32>) -> Option<&Gpu> {
        let rank = |gpu: &&Gpu| {
            let seen_as = hip_ordinal(gpu.ordinal);
            (seen_as.is_none(), Hardware::of(&gpu.device.arch).is_err(), seen_as)
        };
        named.map_or_else(|| self.gpus.iter().min_by_key(rank), |it| self.gpus.get(it as usize))
    }
}

/// Whether this user may run kernels.
pub fn check_access() -> Result<(), AmdError> {
    let access = rustix::fs::access("/dev/kfd", Access::READ_OK | Access::WRITE_OK);
    access.map_err(|error| AmdError::NoAccess(error.into()))
}

/// HIP's number for a GPU, unless it is hidden. ROCm's runtime picks from all GPUs, and HIP from
/// those.
pub fn hip_ordinal(ordinal: u32) -> Option<u32> {
    let list = |name| env::var(name).ok().filter(|list| !list.is_empty());
    let lists = [
        list("ROCR_VISIBLE_DEVICES"),
        list("HIP_VISIBLE_DEVICES").or(list("CUDA_VISIBLE_DEVICES")),
    ];
    lists.into_iter().flatten().try_fold(ordinal, |ordinal, list| place_in(&list, ordinal))
}

/// A list of UUIDs is taken to begin with the GPU in question. A negative number ends the list.
fn place_in(list: &str, ordinal: u32) -> Option<u32> {
    let mut entries = list.split(',').map(str::trim).take_while(|entry| !entry.starts_with('-'));
    let is_it = |entry: &str| entry.parse().ok().is_none_or(|it: u32| it == ordinal);
    entries.position(is_it).map(|position| position as u32)
}

/// Nodes are numbered from 0 without gaps. Those outside a container's reach cannot be read, and
/// ROCm does not count them.
fn read_topology(nodes: &Path) -> Vec<Gpu> {
    let nodes = (0_u32..).map(|node| nodes.join(node.to_string())).take_while(|node| node.exists());
    let nodes = nodes.map(|node| (read_properties(&node), node));
    let mut gpus = Vec::new();
    for (agent, (mut properties, node)) in (0..).zip(nodes.filter(|(found, _)| !found.is_empty())) {
        let memory = read_properties(&node.join("mem_banks/0"));
        properties.extend(memory.into_iter().map(|(name, value)| (format!("bank_{name}"), value)));
        gpus.extend(Gpu::new(gpus.len() as u32, agent, &properties));
    }
    gpus
}

fn read_properties(directory: &Path) -> Properties {
    let text = fs::read_to_string(directory.join("properties")).unwrap_or_default();
    let property = |line: &str| {
        let mut words = line.split_whitespace();
        Some((words.next()?.to_owned(), words.next()?.parse().ok()?))
    };
    text.lines().filter_map(property).collect()
}

impl Gpu {
    /// As rocprofv3 describes it.
    pub(super) fn from_agent(id: u32, agent: &Agent) -> Option<Self> {
        Self::new(agent.index_in_kind, id, &agent.properties)
    }

    /// `None` for a CPU.
    fn new(ordinal: u32, agent: u32, properties: &Properties) -> Option<Self> {
        let get = |name: &str| properties.get(name).copied().filter(|&value| value > 0);
        let version = get("gfx_target_version")?;
        let simds = get("simd_count")?;
        let arch = format!("gfx{}{}{:x}", version / 10000, version / 100 % 100, version % 100);
        let per_cu = get("simd_per_cu");
        let arrays_per_engine = get("simd_arrays_per_engine");
        let numbers = [
            ("gpu_chip_id", get("device_id")),
            ("cu_per_gpu", per_cu.map(|per_cu| simds / per_cu)),
            ("simd_per_cu", per_cu),
            ("se_per_gpu", get("array_count").zip(arrays_per_engine).map(|(all, each)| all / each)),
            ("sa_per_se", arrays_per_engine),
            ("wave_size", get("wave_front_size")),
            (
                "max_waves_per_cu",
                get("max_waves_per_simd").zip(per_cu).and_then(|(a, b)| a.checked_mul(b)),
            ),
            ("num_xcd", get("num_xcc")),
            // RDNA has one of these caches in each shader array.
            ("num_gl1c", get("array_count").filter(|_| version >= 100_000)),
            ("max_sclk", get("max_engine_clk_fcompute")),
            ("max_mclk", get("bank_mem_clk_max")),
            ("gpu_memory", get("bank_size_in_bytes").map(|bytes| bytes / 1024)),
        ];
        let numbers =
            numbers.into_iter().filter_map(|(name, value)| Some((name, value?.to_string())));
        let partitions = ["compute_partition", "memory_partition"].into_iter().filter_map(|name| {
            let minor = get("drm_render_minor")?;
            let mode =
                fs::read_to_string(format!("/sys/class/drm/renderD{minor}/device/current_{name}"));
            Some((name, mode.ok()?.trim().to_owned()))
        });
        let fields = [("gpu_arch", arch)].into_iter().chain(numbers).chain(partitions);
        let fields = fields.map(|(name, value)| (name.to_owned(), value)).collect();
        let (device, fields) = describe_amd_gpu(fields)?;
        Some(Self { ordinal, agent, device, fields })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const CPU: &str = "cpu_cores_count 64\nsimd_count 0\ngfx_target_version 0\n";
    const ONE_DIE_OF_MI300X: &str = "simd_count 152\nsimd_per_cu 4\narray_count 4\n\
        simd_arrays_per_engine 1\nmax_waves_per_simd 8\nwave_front_size 64\nnum_xcc 1\n\
        gfx_target_version 90402\ndevice_id 29857\nmax_engine_clk_fcompute 2100\n";

    fn gpus(nodes: &[&str]) -> Vec<Gpu> {
        let root = tempfile::tempdir().unwrap();
        for (number, properties) in nodes.iter().enumerate() {
            fs::create_dir(root.path().join(number.to_string())).unwrap();
            fs::write(root.path().join(format!("{number}/properties")), properties).unwrap();
        }
        read_topology(root.path())
    }

    #[test]
    fn a_partition_is_a_gpu_of_its_own_size_and_hidden_nodes_take_no_number() {
        let mi210 = "simd_count 416\nsimd_per_cu 4\ngfx_target_version 90010\ndevice_id 29711";
        let found = gpus(&[CPU, "", ONE_DIE_OF_MI300X, mi210]);
        let numbers = found.iter().map(|gpu| (gpu.ordinal, gpu.agent, &*gpu.device.model));
        assert_eq!(Vec::from_iter(numbers), [(0, 1, "MI300X"), (1, 2, "MI210")]);
        let specs = ["cu_per_gpu", "se_per_gpu", "num_xcd", "total_l2_chan", "max_waves_per_cu"];
        assert_eq!(specs.map(|name| found[0].device.specs[name]), [38.0, 4.0, 1.0, 16.0, 32.0]);
        assert_eq!(found[1].device.arch, "gfx90a");
    }

    #[test]
    fn a_gpu_has_its_place_among_the_visible_ones() {
        let places = ["3, 2", "0,1", "-1", "0,-1,2", "GPU-5f2a"].map(|list| place_in(list, 2));
        assert_eq!(places, [Some(1), None, None, None, Some(0)]);
    }

    proptest! {
        #![proptest_config(gable_testkit::seeded(64))]

        #[test]
        fn a_damaged_node_leaves_the_others_whole(at in 0..ONE_DIE_OF_MI300X.len(), text in "[0-9 \n-]{0,20}") {
            let damaged = format!("{}{text}{}", &ONE_DIE_OF_MI300X[..at], &ONE_DIE_OF_MI300X[at..]);
            let found = gpus(&[&damaged, ONE_DIE_OF_MI300X]);
            prop_assert_eq!(found.last().map(|gpu| gpu.device.specs["cu_per_gpu"]), Some(38.0));
        }
    }
}
