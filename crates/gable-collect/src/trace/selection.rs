//! Which of the recorded events go into the files, and under what names.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use gable_formats::trace::KernelNames;
use gable_model::timeline::{
    Activity, Api, EventVisitor, Identity, Kernel, MemoryLevel, Process, Source,
};
use gable_model::{LaunchFilter, ScanError};
use gable_wire::records::regions::Subject;

use crate::session::Hooks;

impl Hooks {
    /// Those that record these domains.
    pub fn for_domains(domains: &BTreeSet<Domain>) -> Self {
        let subjects = domains.iter().flat_map(|domain| match domain {
            Domain::Kokkos => Subject::KOKKOS,
            Domain::OpenMp => Subject::TEAMS,
            Domain::Mpi => &[Subject::Mpi],
            Domain::Threads => Subject::THREADS,
            _ => &[],
        });
        let load_in_kokkos = domains.contains(&Domain::Kokkos);
        let operators = domains.contains(&Domain::Torch);
        Self { subjects: subjects.copied().collect(), load_in_kokkos, operators, ..Self::default() }
    }
}

/// A sort of event that can be traced or left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs)]
pub enum Domain {
    Kernel,
    MemoryCopy,
    MemoryAllocation,
    ScratchMemory,
    Marker,
    Graph,
    /// The HIP or CUDA runtime.
    Runtime,
    HipCompiler,
    /// HSA's core, or the CUDA driver.
    Driver,
    HsaAmd,
    HsaImage,
    HsaFinalizer,
    Rccl,
    RocDecode,
    RocJpeg,
    Kokkos,
    OpenMp,
    Mpi,
    Threads,
    /// PyTorch's operators and ranges.
    Torch,
}

impl Domain {
    /// The libraries of the CPU side.
    pub const HOST: [Self; 5] = [Self::Kokkos, Self::OpenMp, Self::Mpi, Self::Threads, Self::Torch];

    /// rocprofv3's flag for it, without the dashes in front.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Kernel => "kernel-trace",
            Self::MemoryCopy => "memory-copy-trace",
            Self::MemoryAllocation => "memory-allocation-trace",
            Self::ScratchMemory => "scratch-memory-trace",
            Self::Marker => "marker-trace",
            Self::Graph => "hip-graph-trace",
            Self::Runtime => "hip-runtime-trace",
            Self::HipCompiler => "hip-compiler-trace",
            Self::Driver => "hsa-core-trace",
            Self::HsaAmd => "hsa-amd-trace",
            Self::HsaImage => "hsa-image-trace",
            Self::HsaFinalizer => "hsa-finalizer-trace",
            Self::Rccl => "rccl-trace",
            Self::RocDecode => "rocdecode-trace",
            Self::RocJpeg => "rocjpeg-trace",
            Self::Kokkos => "kokkos-trace",
            Self::OpenMp => "ompt-trace",
            Self::Mpi => "mpi-trace",
            Self::Threads => "pthread-trace",
            Self::Torch => "torch-trace",
        }
    }

    /// Whether gable's own runtime records it. The others exist only under ROCm.
    pub fn is_builtin(self) -> bool {
        use Domain::{Driver, Graph, Kernel, Marker, MemoryAllocation, MemoryCopy, Runtime};
        matches!(self, Kernel | MemoryCopy | MemoryAllocation | Marker | Graph | Runtime | Driver)
            || Self::HOST.contains(&self)
    }

    /// `None` for what no flag turns off.
    fn of(activity: &Activity) -> Option<Self> {
        Some(match activity {
            Activity::Kernel(_) => Self::Kernel,
            Activity::Transfer(_) => Self::MemoryCopy,
            Activity::Allocation(memory) if memory.level == MemoryLevel::Scratch => {
                Self::ScratchMemory
            }
            Activity::Allocation(_) => Self::MemoryAllocation,
            Activity::GraphLaunch(_) => Self::Graph,
            Activity::Region(region) if region.kind.is_marker() => Self::Marker,
            Activity::Call(call) => match call.api {
                Api::HipRuntime | Api::CudaRuntime => Self::Runtime,
                Api::HsaCore | Api::CudaDriver => Self::Driver,
                Api::MarkerControl => Self::Marker,
                // ROCm records its other libraries only when asked to.
                _ => return None,
            },
            _ => return None,
        })
    }
}

/// Which events are wanted.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Their sorts.
    pub domains: BTreeSet<Domain>,
    /// Those of the sorts that were asked for by name, and so must not be dropped quietly.
    pub required: BTreeSet<Domain>,
    /// Whether to keep even the CUDA calls that only read a variable.
    pub every_call: bool,
    /// Which kernels, by their names and iterations.
    pub kernels: LaunchFilter,
    /// How kernels are named, if not as in the source.
    pub names: Option<KernelNames>,
}

impl Selection {
    /// A process with only the wanted events. One without an id, as in an empty recording, takes
    /// that of the program.
    pub fn narrow(&self, source: Box<dyn Source>, program_pid: u32) -> Box<dyn Source + '_> {
        let mut identity = source.identity().clone();
        if identity.pid == 0 {
            identity.pid = program_pid;
        }
        Box::new(Selected { source, identity, selection: self })
    }

    pub(super) fn needs_gpu(&self) -> bool {
        self.domains
            .iter()
            .any(|domain| *domain != Domain::Marker && !Domain::HOST.contains(domain))
    }
}

/// A process as its files are to show it. Kernels take their names in the result of a scan, which
/// is where writers look them up.
struct Selected<'a> {
    source: Box<dyn Source>,
    identity: Identity,
    selection: &'a Selection,
}

impl Selected<'_> {
    /// The dispatches in the wanted iterations. Events come in no order, so this takes a scan.
    fn dispatches_in_range(&self) -> Result<HashSet<u64>, ScanError> {
        let mut by_name = BTreeMap::<_, Vec<u64>>::new();
        self.source.scan(&mut |process, event| {
            if let Activity::Kernel(kernel) = &event.activity {
                by_name
                    .entry(process.symbol(kernel.symbol).name)
                    .or_default()
                    .push(kernel.dispatch);
            }
            Ok(())
        })?;
        by_name.values_mut().for_each(|dispatches| dispatches.sort_unstable());
        let numbered = by_name.into_values().flat_map(|dispatches| dispatches.into_iter().zip(1..));
        Ok(numbered
            .filter(|&(_, iteration)| self.selection.kernels.iterations.contains(iteration))
            .map(|(dispatch, _)| dispatch)
            .collect())
    }
}

impl Source for Selected<'_> {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn scan(&self, visit: EventVisitor<'_>) -> Result<Process, ScanError> {
        let selection = self.selection;
        let in_range = (!selection.kernels.iterations.is_empty())
            .then(|| self.dispatches_in_range())
            .transpose()?;
        let mut allowed = BTreeMap::new();
        let mut allows = |process: &Process, kernel: &Kernel| {
            let name = process.symbol(kernel.symbol).name;
            *allowed.entry(name).or_insert_with(|| selection.kernels.names(&process.strings[name]))
                && in_range.as_ref().is_none_or(|dispatches| dispatches.contains(&kernel.dispatch))
        };
        let mut process = self.source.scan(&mut |process, event| match &event.activity {
            other
                if Domain::of(other).is_some_and(|domain| !selection.domains.contains(&domain)) =>
            {
                Ok(())
            }
            Activity::Kernel(kernel) if !allows(process, kernel) => Ok(()),
            _ => visit(process, event),
        })?;
        process.identity.pid = self.identity.pid;
        selection.names.inspect(|names| names.rename_symbols(&mut process));
        Ok(process)
    }
}
