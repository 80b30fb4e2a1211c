//! The NVIDIA GPUs of this machine, and whether their counters can be read.

use std::collections::BTreeMap;

use gable_cupti::driver::Driver;
use gable_cupti::metrics::Schedule;
use gable_cupti::range::RangeProfiler;
use gable_cupti::{Cupti, Error, layout};
use gable_model::{Device, Vendor};

use super::error::NvidiaError;

/// Each specification that formulas may read, the driver's attribute for it, and a divisor.
const SPECIFICATIONS: [(&str, u32, f64); 12] = [
    ("cu_per_gpu", layout::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 1.0),
    ("wave_size", layout::CU_DEVICE_ATTRIBUTE_WARP_SIZE, 1.0),
    ("max_waves_per_cu", layout::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 32.0),
    ("max_workgroups_per_cu", layout::CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, 1.0),
    ("registers_per_cu", layout::CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 1.0),
    ("lds_per_cu", layout::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 1.0),
    (RESERVED_LDS, layout::CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, 1.0),
    ("max_sclk", layout::CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1000.0),
    ("max_mclk", layout::CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 1000.0),
    ("memory_bus_bits", layout::CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 1.0),
    ("gpu_l2", layout::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 1024.0),
    ("fp32_to_fp64_ratio", layout::CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 1.0),
];

/// The one specification that can really be zero; for the others, zero means not known.
const RESERVED_LDS: &str = "reserved_lds_per_workgroup";

/// The driver and what it offers.
pub struct Machine {
    driver: Driver,
    /// The newest CUDA that the driver runs, as major and minor.
    pub cuda_version: (u32, u32),
    /// At least one.
    pub gpus: Vec<Gpu>,
}

/// One device.
#[derive(Clone, Debug)]
pub struct Gpu {
    /// Its number in this process.
    pub ordinal: u32,
    /// Its identity in every process.
    pub uuid: [u8; 16],
    /// What it is.
    pub device: Device,
}

impl Machine {
    /// Loads the driver and describes its devices.
    pub fn find() -> Result<Self, NvidiaError> {
        let driver = Driver::open().map_err(|error| NvidiaError::NoDriver(error.message))?;
        let count = driver.count_devices().map_err(|error| NvidiaError::NoDevice(error.message))?;
        if count == 0 {
            return Err(NvidiaError::NoDevice("the driver lists none".into()));
        }
        let gpus =
            (0..count).map(|ordinal| describe(&driver, ordinal)).collect::<Result<_, _>>()?;
        let version = driver.cuda_version()?;
        Ok(Self { driver, cuda_version: (version / 1000, version % 1000 / 10), gpus })
    }

    /// Under a newer driver, CUPTI still takes times, but counts no kernel and reports no error.
    pub(super) fn check_can_count(&self, cupti: &Cupti) -> Result<(), NvidiaError> {
        let own = cupti.cuda_major();
        let driver = self.cuda_version.0;
        if own < driver {
            let reason =
                format!("that of CUDA {own} counts nothing under a driver of CUDA {driver}");
            return Err(NvidiaError::NoCupti { reason, driver_major: driver });
        }
        Ok(())
    }

    /// Starts a counter on `gpu`, which is the only sure test of the right to do so.
    pub fn try_counters(&self, cupti: &Cupti, gpu: &Gpu) -> Result<(), NvidiaError> {
        self.check_can_count(cupti)?;
        let chip = cupti.chip_name(gpu.ordinal)?;
        let schedule = Schedule::of_passes(cupti, &chip, &[&["sm__cycles_elapsed.avg"]])?;
        Ok(self.driver.with_primary_context(gpu.ordinal, |context| {
            let mut profiler = RangeProfiler::new(schedule, context, 1)?;
            profiler.start(0)?;
            profiler.stop(0).map(drop)
        })?)
    }
}

fn describe(driver: &Driver, ordinal: u32) -> Result<Gpu, Error> {
    let major = driver.attribute(ordinal, layout::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = driver.attribute(ordinal, layout::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let mut specs = BTreeMap::new();
    for (name, attribute, divisor) in SPECIFICATIONS {
        if let Ok(value) = driver.attribute(ordinal, attribute)
            && (value > 0 || name == RESERVED_LDS)
        {
            specs.insert(name.to_owned(), f64::from(value) / divisor);
        }
    }
    let arch = format!("sm_{major}{minor}");
    let model = driver.name(ordinal)?;
    let device = Device { vendor: Vendor::Nvidia, arch, model, specs };
    Ok(Gpu { ordinal, uuid: driver.uuid(ordinal)?, device })
}
