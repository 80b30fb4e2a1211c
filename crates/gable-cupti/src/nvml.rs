//! A GPU's power, clocks and temperature, from the management library that comes with the driver.

use std::ffi::{CStr, CString, c_char};
use std::path::Path;

use crate::layout::Handle;
use crate::library::{Library, call};
use crate::{Error, Result};

const SM_CLOCK: u32 = 1;
const MEMORY_CLOCK: u32 = 2;
const DIE_TEMPERATURE: u32 = 0;
/// The driver's power cap, and the power supply's brake.
const POWER_REASONS: u64 = 0x4 | 0x80;
/// The driver's and the hardware's own limits of temperature.
const HEAT_REASONS: u64 = 0x20 | 0x40;

/// The sensors of one GPU.
#[derive(Debug)]
pub struct Monitor {
    library: Library,
    device: Handle,
}

impl Monitor {
    /// Finds the GPU with this UUID.
    pub fn open(uuid: [u8; 16]) -> Result<Self> {
        let library = Library::open(Path::new("libnvidia-ml.so.1"))?;
        let mut monitor = Self { library, device: Handle::default() };
        let hex = format!("{:032x}", u128::from_be_bytes(uuid));
        let parts = [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]);
        let name = CString::new(format!("GPU-{}", parts.join("-"))).unwrap_or_default();
        let mut device = Handle::default();
        // SAFETY: the signatures are NVML's, and the pointers are to locals.
        unsafe {
            call!(monitor, nvmlInit_v2())?;
            call!(monitor, nvmlDeviceGetHandleByUUID(
                name.as_ptr() => *const c_char, &mut device => *mut Handle))?;
        }
        monitor.device = device;
        Ok(monitor)
    }

    fn check(&self, function: &CStr, code: u32) -> Result<()> {
        let message = || format!("{} failed with {code}", function.to_string_lossy());
        if code == 0 { Ok(()) } else { Err(Error { code, message: message() }) }
    }

    /// The name, the unit and the value of each sensor that answers.
    pub fn read(&self) -> Vec<(&'static str, &'static str, f64)> {
        let throttled = |reasons| self.throttling().map(|found| u32::from(found & reasons != 0));
        let sensors = [
            ("power", "W", 1e-3, self.milliwatts()),
            ("SM clock", "MHz", 1.0, self.megahertz(SM_CLOCK)),
            ("memory clock", "MHz", 1.0, self.megahertz(MEMORY_CLOCK)),
            ("temperature", "°C", 1.0, self.celsius()),
            ("throttled for power", "%", 100.0, throttled(POWER_REASONS)),
            ("throttled for heat", "%", 100.0, throttled(HEAT_REASONS)),
        ];
        let answered = sensors.into_iter().filter_map(|(name, unit, scale, value)| {
            Some((name, unit, scale * f64::from(value.ok()?)))
        });
        answered.collect()
    }

    fn milliwatts(&self) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the signature is NVML's, and the pointer is to a local.
        unsafe {
            call!(self, nvmlDeviceGetPowerUsage(self.device => Handle, &mut value => *mut u32))
        }
        .map(|()| value)
    }

    fn megahertz(&self, clock: u32) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the signature is NVML's, and the pointer is to a local.
        unsafe {
            call!(self, nvmlDeviceGetClockInfo(
                self.device => Handle, clock => u32, &mut value => *mut u32))
        }
        .map(|()| value)
    }

    fn celsius(&self) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the signature is NVML's, and the pointer is to a local.
        unsafe {
            call!(self, nvmlDeviceGetTemperature(
                self.device => Handle, DIE_TEMPERATURE => u32, &mut value => *mut u32))
        }
        .map(|()| value)
    }

    fn throttling(&self) -> Result<u64> {
        let mut reasons = 0;
        // SAFETY: the signature is NVML's, and the pointer is to a local.
        unsafe {
            call!(self, nvmlDeviceGetCurrentClocksThrottleReasons(
                self.device => Handle, &mut reasons => *mut u64))
        }
        .map(|()| reasons)
    }
}
