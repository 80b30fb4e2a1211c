//! Measures a GPU through its vendor's driver. No toolkit is needed on NVIDIA, and only HIP's own
//! libraries on AMD.

mod amd;
mod api;
mod benchmark;
mod error;
mod hiprtc;
mod job;
mod known;
mod nvidia;
#[cfg(test)]
mod tests;

pub use error::GpuError;
use gable_model::{Device, Vendor};
pub use job::run_job;
pub use known::{KNOWN_KERNEL, KnownKernel};

use super::{Cache, Ceiling, Key, Measured, Step};
use api::{Api, DeviceContext, Module};
use benchmark::{Benchmark, Shape};

/// Far more than any cache holds, and a millisecond's traffic on the fastest memory.
const BUFFER_BYTES: u64 = 4 << 30;
/// With less, caches would serve a noticeable part of the DRAM benchmarks.
const LEAST_BUFFER_IN_L2S: u64 = 16;

/// The ceilings of `device`, which is number `ordinal` to CUDA or HIP in this process.
///
/// The executable must pass its arguments to [`run_job`] before anything else.
pub fn of_gpu(
    device: &Device,
    ordinal: u32,
    cache: &Cache,
    progress: &dyn Fn(Step<'_>),
) -> Result<Measured, GpuError> {
    let is_hip = device.vendor == Vendor::Amd;
    let l2_bytes = spec(device, "gpu_l2")? as u64 * 1024;
    let list = if is_hip { amd::benchmarks } else { nvidia::benchmarks };
    let benchmarks = list(&device.arch, l2_bytes);
    let api = Api::open(is_hip, ordinal)?;
    let conditions = (format!("{device:?}"), api.version()?, &benchmarks, amd::KERNELS);
    cache.get_or_measure(&Key::new(&api.identity()?, conditions), progress, || {
        let code = is_hip.then(|| job::compile_in_child(&device.arch)).transpose()?;
        let mut context = api.context()?;
        // Half is left, for a display or whatever else shares the device.
        let buffer_bytes = BUFFER_BYTES.min(context.free_bytes()? / 2).max(l2_bytes);
        context.allocate(buffer_bytes)?;
        let module = code.map(|code| context.load(&code)).transpose()?;
        let compute_units = spec(device, "cu_per_gpu")? as u32;
        Ok(Bench { context, module, compute_units, l2_bytes, buffer_bytes }
            .run(&benchmarks, progress))
    })
}

fn spec(device: &Device, name: &str) -> Result<f64, GpuError> {
    let unknown = || GpuError(format!("the {name} of {} is not known", device.model));
    device.specs.get(name).copied().ok_or_else(unknown)
}

/// A device that is ready for benchmarks.
struct Bench<'a> {
    context: DeviceContext<'a>,
    /// All of AMD's kernels. NVIDIA's load one by one, so a driver can refuse one and run the rest.
    module: Option<Module>,
    compute_units: u32,
    l2_bytes: u64,
    buffer_bytes: u64,
}

impl Bench<'_> {
    fn run(mut self, benchmarks: &[Benchmark], progress: &dyn Fn(Step<'_>)) -> Measured {
        let groups = Vec::from_iter(benchmarks.chunk_by(|a, b| a.ceiling == b.ceiling));
        let mut measured = Measured::default();
        for (done, variants) in groups.iter().enumerate() {
            let name = variants[0].ceiling;
            progress(Step::Measuring { name, number: done + 1, of: groups.len() });
            let mut ceilings = Vec::new();
            let mut cause = String::new();
            for benchmark in *variants {
                match self.sample(benchmark) {
                    Ok(ceiling) => ceilings.push(ceiling),
                    Err(error) => cause = error.0,
                }
            }
            match ceilings.into_iter().max_by(|a, b| a.best.total_cmp(&b.best)) {
                Some(ceiling) => measured.ceilings.push(ceiling),
                None => measured.failures.push((name.to_owned(), cause)),
            }
        }
        measured
    }

    fn sample(&mut self, benchmark: &Benchmark) -> Result<Ceiling, GpuError> {
        let needed = (LEAST_BUFFER_IN_L2S * self.l2_bytes).min(BUFFER_BYTES);
        if matches!(benchmark.shape, Shape::Stream { .. }) && self.buffer_bytes < needed {
            return Err(GpuError(format!("it needs {} MiB of free memory", (2 * needed) >> 20)));
        }
        let module = match self.module {
            Some(module) => module,
            None => self.context.load(benchmark.source.as_bytes())?,
        };
        let rates =
            benchmark.sample(&mut self.context, module, self.compute_units, self.buffer_bytes)?;
        Ceiling::of_samples(benchmark.ceiling, rates)
            .ok_or_else(|| GpuError("the device's clock did not advance".into()))
    }
}
