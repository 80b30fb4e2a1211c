//! `ENABLE_CATEGORIES` and `DISABLE_CATEGORIES`. What they leave out is not recorded.

use std::collections::BTreeSet;

use gable::sampling::GpuSensor;
use gable::trace::{Domain, Subject};

use super::presets::GPU_WORK;
use super::variables::{PREFIX, Variables, warn_once};

/// Something that categories switch.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Regions(&'static [Subject]),
    Domain(Domain),
    Stacks,
    Usage,
    CpuFrequency,
    Gpu(GpuSensor),
}

/// Each part, and the categories that hold it in one release or another.
const PARTS: [(Part, &str); 19] = [
    (Part::Regions(&[Subject::Program]), "host"),
    (Part::Regions(Subject::KOKKOS), "kokkos"),
    (Part::Regions(&[Subject::OpenMp, Subject::Task, Subject::Target]), "ompt"),
    (Part::Regions(&[Subject::User]), "user python"),
    (Part::Regions(Subject::LOCKS), "pthread"),
    (Part::Regions(&[Subject::Mpi]), "mpi"),
    (Part::Regions(Subject::THREADS), "pthread"),
    (Part::Domain(Domain::Marker), "user rocm_marker_api rocm_roctx"),
    (Part::Domain(Domain::Runtime), "rocm rocm_hip_api rocm_hip"),
    (Part::Domain(Domain::Graph), "rocm rocm_hip_api rocm_hip"),
    (Part::Domain(Domain::Kernel), "rocm rocm_kernel_dispatch device_hip"),
    (Part::Domain(Domain::MemoryCopy), "rocm rocm_memory_copy device_hip"),
    (Part::Stacks, "sampling timer_sampling overflow_sampling"),
    (Part::Usage, "process_sampling"),
    (Part::CpuFrequency, "cpu_frequency"),
    (Part::Gpu(GpuSensor::Busy), "amd_smi rocm_smi device_busy"),
    (Part::Gpu(GpuSensor::Temperature), "amd_smi rocm_smi device_temp"),
    (Part::Gpu(GpuSensor::Power), "amd_smi rocm_smi device_power"),
    (Part::Gpu(GpuSensor::Memory), "amd_smi rocm_smi device_memory_usage"),
];

/// The words of `ROCM_DOMAINS`, with the short ones of `--rocm`.
const DOMAINS: [(Domain, &str); 15] = [
    (Domain::Runtime, "hip_runtime_api hip_api hip hip_runtime"),
    (Domain::Graph, "hip_runtime_api hip_api hip hip_runtime"),
    (Domain::HipCompiler, "hip_compiler_api hip_api hip_compiler"),
    (Domain::Driver, "hsa_core_api hsa_api hsa"),
    (Domain::HsaAmd, "hsa_amd_ext_api hsa_api hsa"),
    (Domain::HsaImage, "hsa_image_ext_api hsa_api hsa"),
    (Domain::HsaFinalizer, "hsa_finalize_ext_api hsa_api hsa"),
    (Domain::Kernel, "kernel_dispatch kernel kernels"),
    (Domain::MemoryCopy, "memory_copy memory mem"),
    (Domain::MemoryAllocation, "memory_allocation"),
    (Domain::ScratchMemory, "scratch_memory scratch"),
    (Domain::Marker, "marker_api marker roctx"),
    (Domain::Rccl, "rccl_api rccl"),
    (Domain::RocDecode, "rocdecode_api"),
    (Domain::RocJpeg, "rocjpeg_api"),
];

/// The things of a table whose words a variable lists. Other words are warned of.
pub(super) fn listed<T: Copy>(
    variables: &mut Variables,
    name: &str,
    usual: &str,
    table: &[(T, &str)],
) -> Vec<T> {
    let words =
        variables.list(name).unwrap_or_else(|| usual.split(',').map(String::from).collect());
    let named = |word: &String| {
        let found = table.iter().filter(|entry| entry.1.split(' ').any(|known| known == word));
        let found = Vec::from_iter(found.map(|entry| entry.0));
        if found.is_empty() && word != "none" {
            warn_once(&format!("{PREFIX}{name}: gable has no {word}"));
        }
        found
    };
    words.iter().flat_map(named).collect()
}

/// The parts that are to be recorded.
pub(super) struct Categories(Vec<Part>);

impl Categories {
    pub fn read(variables: &mut Variables) -> Self {
        let holds = |categories: &str, name: &String| categories.split(' ').any(|at| at == name);
        let [enabled, disabled] = ["ENABLE_CATEGORIES", "DISABLE_CATEGORIES"].map(|variable| {
            let names = variables.list(variable)?;
            let mut unknown = names.clone();
            unknown.retain(|name| !PARTS.iter().any(|part| holds(part.1, name)));
            if !unknown.is_empty() {
                let unknown = unknown.join(", ");
                warn_once(&format!("{PREFIX}{variable}: gable has no category {unknown}"));
            }
            Some(names)
        });
        let is_in = |list: &Option<Vec<String>>, categories| {
            list.as_ref().map(|names| names.iter().any(|name| holds(categories, name)))
        };
        let kept = PARTS.into_iter().filter(|(_, categories)| {
            is_in(&enabled, categories) != Some(false) && is_in(&disabled, categories) != Some(true)
        });
        Self(kept.map(|(part, _)| part).collect())
    }

    /// What is followed of the GPU and of markers.
    pub fn domains(&self, variables: &mut Variables) -> anyhow::Result<BTreeSet<Domain>> {
        let mut domains =
            BTreeSet::from_iter(listed(variables, "ROCM_DOMAINS", GPU_WORK, &DOMAINS));
        domains.extend(variables.on("USE_RCCLP", false)?.then_some(Domain::Rccl));
        // One that has no category of its own goes with the kernels.
        domains.retain(|&domain| {
            let has_own = PARTS.iter().any(|part| part.0 == Part::Domain(domain));
            self.allow(Part::Domain(if has_own { domain } else { Domain::Kernel }))
        });
        Ok(domains)
    }

    pub fn allow(&self, part: Part) -> bool {
        self.0.contains(&part)
    }

    pub fn allow_regions(&self, subject: Subject) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Regions(held) if held.contains(&subject)))
    }
}
