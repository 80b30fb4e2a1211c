//! `ENABLE_CATEGORIES` and `DISABLE_CATEGORIES`. What they leave out is not recorded.

use gable::sampling::GpuSensor;
use gable::trace::{Domain, Subject};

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
const PARTS: [(Part, &str); 17] = [
    (Part::Regions(&[Subject::Program]), "host"),
    (Part::Regions(Subject::KOKKOS), "kokkos"),
    (Part::Regions(&[Subject::OpenMp]), "ompt"),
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

    pub fn allow(&self, part: Part) -> bool {
        self.0.contains(&part)
    }

    pub fn allow_regions(&self, subject: Subject) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Regions(held) if held.contains(&subject)))
    }
}
