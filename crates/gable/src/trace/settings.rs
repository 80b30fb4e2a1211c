//! What to trace, and what to save.

use std::collections::BTreeSet;
use std::path::PathBuf;

use gable_collect::sampling;
use gable_collect::trace::{self, Backend, Domain, Hooks, Period, Regions, Rocprofv3, Selection};
use gable_formats::trace::{Format, KernelNames, WriteOptions};
use gable_model::{LaunchFilter, Ranges};
use gable_wire::job;
use gable_wire::probes::{OFF_SETTING, TOTALS_SETTING};

use super::timemory;
use crate::error::{Result, invalid};

/// How to trace a program. The default is what `gable trace` does with no flags.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Where to write, which may hold keys such as `%rank%`. Without one it is `traces/PROGRAM`.
    pub directory: Option<PathBuf>,
    /// What each process's files begin with. Without one it is its id or, in a job, its rank.
    pub prefix: Option<PathBuf>,
    /// Whether the directory may hold other files.
    pub shares_directory: bool,
    /// What to save.
    pub output: Output,
    /// The formats of [`Output::Files`], and whether any output replaces an earlier one.
    pub files: WriteOptions,
    /// Whether to give a [`Summary`](super::Summary) of those files.
    pub summary: bool,
    /// Who records. Without one it is ROCm's tool on AMD GPUs, and gable's runtime elsewhere.
    pub backend: Option<Backend>,
    /// Whether ROCm's tool records alone, unless there are samples or probes. Otherwise gable's
    /// runtime also joins it in a job, and for a required domain of the CPU's side.
    pub rocm_alone: bool,
    /// Which sorts of event.
    pub domains: Domains,
    /// Which regions of the CPU's side, if not those of the domains.
    pub hooks: Option<Hooks>,
    /// Whether the probes of an instrumented program record.
    pub probes: bool,
    /// Which kernels, by their names and iterations.
    pub kernels: LaunchFilter,
    /// How kernels are named, if not as in the source.
    pub kernel_names: Option<KernelNames>,
    /// Whether kernels are named after the range that encloses their launch.
    pub rename_kernels: bool,
    /// Whether processes begin paused.
    pub regions: Regions,
    /// When to record; always, if there are none.
    pub periods: Vec<Period>,
    /// Whether to record only while another gable is [attached](super::attach). That one samples.
    pub paused: bool,
    /// Whether [attaching](super::attach) samples the counters of NVIDIA GPUs too, as tracks.
    pub gpu_counters: bool,
    /// The ranks to trace; all, if it is empty. The others only run.
    pub ranks: Ranges,
    /// More libraries to preload.
    pub preload: Vec<PathBuf>,
    /// How to sample call stacks, if at all.
    pub sampling: Option<sampling::Settings>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            directory: None,
            prefix: None,
            shares_directory: false,
            output: Output::Files,
            files: WriteOptions { formats: vec![Format::Rocpd], ..WriteOptions::default() },
            summary: false,
            backend: None,
            rocm_alone: false,
            domains: Domains::default(),
            hooks: None,
            probes: true,
            kernels: LaunchFilter::default(),
            kernel_names: None,
            rename_kernels: false,
            regions: Regions::All,
            periods: Vec::new(),
            paused: false,
            gpu_counters: false,
            ranks: Ranges::default(),
            preload: Vec::new(),
            sampling: None,
        }
    }
}

/// What a trace saves.
#[derive(Clone, Debug)]
pub enum Output {
    /// Files for each process, in the formats of [`Settings::files`].
    Files,
    /// The recording as the runtime left it, which is the quickest.
    Raw,
    /// The same with only the totals of instrumented functions and loops.
    Totals,
    /// Call-tree profiles and timelines under timemory's names, in a directory that it names.
    Timemory(Box<timemory::Output>),
}

/// Which sorts of event are traced. The default is all that are of use.
#[derive(Clone, Debug, Default)]
pub struct Domains {
    /// These, in place of the usual ones. Those that the backend lacks are dropped.
    pub only: Option<BTreeSet<Domain>>,
    /// None of these.
    pub without: BTreeSet<Domain>,
    /// Those that it is an error for the backend to lack.
    pub required: BTreeSet<Domain>,
    /// Whether to keep even the CUDA calls that only read a variable.
    pub every_call: bool,
}

impl Domains {
    /// Every domain: the runtime's layer, then ROCm's lower layers, then the CPU's libraries.
    pub const EVERY: [Domain; 20] = [
        Domain::Kernel,
        Domain::MemoryCopy,
        Domain::MemoryAllocation,
        Domain::ScratchMemory,
        Domain::Marker,
        Domain::Graph,
        Domain::Runtime,
        Domain::Rccl,
        Domain::RocDecode,
        Domain::RocJpeg,
        Domain::HipCompiler,
        Domain::Driver,
        Domain::HsaAmd,
        Domain::HsaImage,
        Domain::HsaFinalizer,
        Domain::Kokkos,
        Domain::OpenMp,
        Domain::Mpi,
        Domain::Threads,
        Domain::Torch,
    ];
    /// All but the libraries of the CPU's side.
    pub const SYSTEM: &[Domain] = Self::EVERY.split_at(15).0;
    /// The same without ROCm's lower layers.
    pub const RUNTIME: &[Domain] = Self::EVERY.split_at(10).0;
    /// HSA, or the CUDA driver.
    pub const DRIVER: &[Domain] = Self::SYSTEM.split_at(11).1;

    fn resolve(&self, on_rocm: bool, with_host: bool) -> Result<BTreeSet<Domain>> {
        let is_available = |domain: &Domain| on_rocm || domain.is_builtin();
        if let Some(domain) = self.required.iter().find(|domain| !is_available(domain)) {
            let flag = domain.flag();
            return Err(invalid(format!("--{flag} needs an AMD GPU and ROCm's own rocprofv3")));
        }
        let usual = || {
            // ROCm's lower layers would swamp the rest, but programs call the CUDA driver themselves.
            let of_gpu = if on_rocm { Self::RUNTIME } else { Self::SYSTEM };
            of_gpu.iter().chain(Domain::HOST.iter().filter(|_| with_host)).copied().collect()
        };
        let mut domains = self.only.clone().unwrap_or_else(usual);
        domains.retain(|domain| is_available(domain) && !self.without.contains(domain));
        Ok(domains)
    }
}

impl Settings {
    /// Whether this process is traced, and no lower rank is. That one speaks for the job.
    pub fn is_first_traced(&self) -> bool {
        let rank = u64::from(job::rank().unwrap_or(0));
        self.ranks.allows(rank) && !(0..rank).any(|lower| self.ranks.allows(lower))
    }

    /// What the collector takes, with every choice made for this machine.
    pub(super) fn resolve(&self, has_probes: bool) -> Result<trace::Settings> {
        let in_job = job::rank_among_peers().is_some();
        let found = || Rocprofv3::for_this_machine().map_or(Backend::Builtin, Backend::Rocprofv3);
        let backend = self.backend.clone().unwrap_or_else(found);
        let on_rocm = matches!(backend, Backend::Rocprofv3(_));
        if on_rocm && self.paused {
            return Err(invalid(
                "--paused cannot pause ROCm's rocprofv3; add --backend builtin to record only the CPU's side",
            ));
        }
        // Beside ROCm's tool, gable's runtime is loaded only where the CPU's side is wanted.
        let is_required = !self.domains.required.is_disjoint(&Domain::HOST.into());
        let with_host = !on_rocm
            || self.sampling.is_some()
            || has_probes
            || (!self.rocm_alone && (in_job || is_required));
        let domains = self.domains.resolve(on_rocm, with_host)?;
        let of_domains = || if with_host { Hooks::for_domains(&domains) } else { Hooks::default() };
        let mut hooks = self.hooks.clone().unwrap_or_else(of_domains);
        if matches!(self.output, Output::Totals) {
            hooks.more.push((TOTALS_SETTING, String::new()));
        }
        if !self.probes {
            hooks.more.push((OFF_SETTING, String::new()));
        }
        let mut settings = trace::Settings {
            backend,
            directory: self.directory.clone().unwrap_or("traces/%tag%".into()),
            prefix: self
                .prefix
                .clone()
                .unwrap_or(if in_job { "rank%rank%" } else { "%pid%" }.into()),
            exclusive: !self.shares_directory,
            files: self.files.clone(),
            selection: Selection {
                domains,
                required: self.domains.required.clone(),
                every_call: self.domains.every_call,
                kernels: self.kernels.clone(),
                names: self.kernel_names,
            },
            regions: self.regions,
            periods: self.periods.clone(),
            paused: self.paused,
            gpu_counters: self.gpu_counters,
            rename_kernels: self.rename_kernels,
            hooks,
            preload: self.preload.clone(),
            sampling: self.sampling.clone().filter(|_| !self.paused),
        };
        if let Output::Timemory(output) = &self.output {
            // It names its own files, and steps aside from those of earlier runs.
            settings.directory = output.directory.clone();
            settings.prefix = "%pid%".into();
            settings.exclusive = false;
            settings.files = WriteOptions::default();
        }
        Ok(settings)
    }
}
