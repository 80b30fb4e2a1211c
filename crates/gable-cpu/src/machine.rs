//! The processor that gable runs on, as far as this process may use it.

use std::collections::BTreeSet;

use gable_model::{Device, Vendor};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::error::CpuError;

/// The name of its catalogue.
pub const ARCH: &str = "x86_64";

const PAGE_BYTES: usize = 4096;

/// One data cache.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Cache {
    pub bytes: usize,
    pub ways: usize,
}

/// The widest arithmetic that the processor and the system allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
pub(crate) enum Vectors {
    Sse2,
    Avx,
    AvxFma,
    Avx512,
}

impl Vectors {
    pub fn bytes(self) -> usize {
        match self {
            Self::Sse2 => 16,
            Self::Avx | Self::AvxFma => 32,
            Self::Avx512 => 64,
        }
    }

    pub fn has_fma(self) -> bool {
        matches!(self, Self::AvxFma | Self::Avx512)
    }
}

/// The CPU.
#[derive(Clone, Debug, Hash)]
pub struct Machine {
    pub(crate) model: String,
    pub(crate) is_intel: bool,
    pub(crate) vectors: Vectors,
    /// From L1 outwards: two or three.
    pub(crate) caches: Vec<Cache>,
    /// The numbers of the processors that this process may run on.
    pub(crate) processors: Vec<usize>,
    /// How many threads can run at once. A container's quota may allow fewer than there are processors.
    pub(crate) threads: usize,
    /// How many of the last cache those processors have among them.
    pub(crate) last_caches: usize,
    /// In a job: all that its ranks on this machine may use, and how many they are.
    pub(crate) shared: Option<(Box<Machine>, usize)>,
}

/// Runs `work` on a thread that is not bound. A container's or a batch system's limits still hold.
pub(crate) fn unbound<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let unbind = || {
        let mut all = CpuSet::new();
        (0..CpuSet::MAX_CPU).for_each(|processor| all.set(processor));
        let _ = sched_setaffinity(None, &all);
        work()
    };
    std::thread::scope(|scope| scope.spawn(unbind).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl Machine {
    /// Asks the processor.
    pub fn find() -> Result<Self, CpuError> {
        let (model, is_intel, vectors, caches) = identify()?;
        let allowed = sched_getaffinity(None).map_err(std::io::Error::from)?;
        let processors: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect();
        let threads = std::thread::available_parallelism()?.get();
        // The system lists the cache of instructions too.
        let sharers = processors.iter().filter_map(|cpu| {
            let cache = format!("/sys/devices/system/cpu/cpu{cpu}/cache/index{}", caches.len());
            std::fs::read(format!("{cache}/shared_cpu_list")).ok()
        });
        let last_caches = sharers.collect::<BTreeSet<_>>().len().clamp(1, threads);
        Ok(Self {
            model,
            is_intel,
            vectors,
            caches,
            processors,
            threads,
            last_caches,
            shared: None,
        })
    }

    /// The same for one of `ranks` that share the machine, each perhaps bound to a part of it.
    pub fn shared_by(self, ranks: u32) -> Result<Self, CpuError> {
        Ok(Self { shared: Some((Box::new(unbound(Self::find)?), ranks as usize)), ..self })
    }

    /// What the roofs are of.
    pub(crate) fn whole(&self) -> &Self {
        self.shared.as_ref().map_or(self, |(whole, _)| whole)
    }

    /// How many ranks can be at once in a kernel that takes so many threads in each.
    pub(crate) fn ranks_at_once(&self, threads: f64) -> f64 {
        let ranks = self.shared.as_ref().map_or(1, |(_, ranks)| *ranks);
        (ranks as f64).min(self.whole().threads as f64 / threads).max(1.0)
    }

    /// What a workload records of it.
    pub fn device(&self) -> Device {
        let sizes = self
            .caches
            .iter()
            .zip(1..)
            .map(|(cache, level)| (format!("l{level}_bytes"), cache.bytes));
        let facts = [
            ("processors", self.whole().threads),
            ("vector_bits", 8 * self.vectors.bytes()),
            ("has_fma", self.vectors.has_fma().into()),
        ];
        let specs = facts.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(sizes);
        Device {
            vendor: Vendor::Cpu,
            arch: ARCH.to_owned(),
            model: self.model.clone(),
            specs: specs.map(|(name, value)| (name, value as f64)).collect(),
        }
    }

    /// The bytes that this process has of it. Each rank has a model of its own.
    pub(crate) fn share_of_last_cache(&self) -> usize {
        let sharers =
            self.ranks_at_once(1.0) * self.last_caches as f64 / self.whole().last_caches as f64;
        self.caches[self.caches.len() - 1].bytes / sharers.ceil() as usize
    }

    /// The value of [`gable_wire::records::counting::CACHES_SETTING`].
    pub(crate) fn modelled_caches(&self) -> String {
        let shapes = self.caches.iter().zip(1..).map(|(&Cache { bytes, ways }, level)| {
            let bytes = if level == self.caches.len() { self.share_of_last_cache() } else { bytes };
            format!(" {} {ways}", (bytes / PAGE_BYTES / ways).max(1))
        });
        format!("{}{}", self.last_caches, shapes.collect::<String>())
    }
}

#[cfg(target_arch = "x86_64")]
fn identify() -> Result<(String, bool, Vectors, Vec<Cache>), CpuError> {
    use raw_cpuid::{CacheType, CpuId};

    let cpu = CpuId::new();
    let caches = cpu.get_cache_parameters().into_iter().flatten();
    let caches =
        caches.filter(|cache| cache.cache_type() != CacheType::Instruction && cache.level() <= 3);
    let caches = caches.map(|cache| {
        let ways = cache.associativity();
        let line = cache.coherency_line_size();
        Cache { bytes: ways * cache.physical_line_partitions() * line * cache.sets(), ways }
    });
    let caches: Vec<_> = caches.collect();
    if !(2..=3).contains(&caches.len()) || !is_x86_feature_detected!("xsave") {
        return Err(CpuError::Undescribed);
    }
    let vectors = match () {
        () if is_x86_feature_detected!("avx512f") => Vectors::Avx512,
        () if is_x86_feature_detected!("fma") => Vectors::AvxFma,
        () if is_x86_feature_detected!("avx") => Vectors::Avx,
        () => Vectors::Sse2,
    };
    let model = cpu.get_processor_brand_string().map(|brand| brand.as_str().trim().to_owned());
    let is_intel = cpu.get_vendor_info().is_some_and(|vendor| vendor.as_str() == "GenuineIntel");
    Ok((model.unwrap_or_else(|| "CPU".to_owned()), is_intel, vectors, caches))
}

#[cfg(not(target_arch = "x86_64"))]
fn identify() -> Result<(String, bool, Vectors, Vec<Cache>), CpuError> {
    Err(CpuError::OtherProcessor)
}
