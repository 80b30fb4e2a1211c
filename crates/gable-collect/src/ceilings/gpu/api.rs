//! Loads and times kernels. CUDA's driver and HIP have the same functions under other names.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::{Path, PathBuf};
use std::ptr::{from_mut, null, null_mut};

use gable_cupti::Library;

use super::GpuError;

type Handle = *mut c_void;

/// Calls the function with the name for this vendor, given each argument with its C type, and
/// checks its status. It is unsafe: the types must be the function's.
macro_rules! call {
    ($api:expr, $cuda:literal | $hip:literal, $($argument:expr => $type:ty),*) => {{
        let name = if $api.is_hip { $hip } else { $cuda };
        $api.symbol(name).and_then(|address| {
            let function =
                std::mem::transmute::<Handle, unsafe extern "C" fn($($type),*) -> u32>(address);
            $api.check(name, function($($argument),*))
        })
    }};
}

/// One of ROCm's libraries, from the loader's path or else from the installation.
pub(super) fn rocm_library(stem: &str) -> Result<Library, GpuError> {
    let root = std::env::var_os("ROCM_PATH").map_or("/opt/rocm".into(), PathBuf::from);
    let names = ["", ".7", ".6", ".5"].map(|version| format!("{stem}.so{version}"));
    let directories = [PathBuf::new(), root.join("lib")];
    let mut files = directories.iter().flat_map(|it| names.iter().map(move |name| it.join(name)));
    files.find_map(|file| Library::open(&file).ok()).ok_or_else(|| {
        GpuError(format!("{stem}.so cannot be loaded; install ROCm's HIP, or set ROCM_PATH"))
    })
}

/// A vendor's library, and one of its devices.
pub(super) struct Api {
    library: Library,
    is_hip: bool,
    ordinal: u32,
}

/// The device while this thread has the use of it.
pub(super) struct DeviceContext<'a> {
    api: &'a Api,
    buffer: u64,
    modules: Vec<Handle>,
    images: Vec<Vec<u8>>,
    events: Vec<Handle>,
}

/// Code that a [`DeviceContext`] has loaded.
#[derive(Clone, Copy)]
pub(super) struct Module(Handle);

/// How a kernel is run. Every kernel takes the buffer, `extent` and `repeats`.
pub(super) struct LaunchArguments<'a> {
    pub kernel: &'a str,
    pub blocks: u32,
    pub threads: u32,
    pub extent: u64,
    pub repeats: u32,
}

impl Api {
    pub fn open(is_hip: bool, ordinal: u32) -> Result<Self, GpuError> {
        let library = if is_hip {
            rocm_library("libamdhip64")?
        } else {
            Library::open(Path::new("libcuda.so.1")).map_err(|error| GpuError(error.message))?
        };
        let api = Self { library, is_hip, ordinal };
        // SAFETY: the signature is the vendors'.
        unsafe { call!(api, c"cuInit" | c"hipInit", 0 => u32) }?;
        Ok(api)
    }

    fn symbol(&self, name: &CStr) -> Result<Handle, GpuError> {
        self.library.symbol(name).map(|it| it.as_ptr()).map_err(|error| GpuError(error.message))
    }

    fn check(&self, function: &CStr, code: u32) -> Result<(), GpuError> {
        let namer = if self.is_hip { c"hipDrvGetErrorName" } else { c"cuGetErrorName" };
        self.library.check(function, code, namer).map_err(|error| GpuError(error.message))
    }

    /// What tells the device from others, whatever its ordinal. Partitions of one card differ in
    /// their UUID on NVIDIA, and in their PCI function on AMD.
    pub fn identity(&self) -> Result<String, GpuError> {
        let mut uuid = [0_u8; 16];
        let mut address = [0_u8; 64];
        // SAFETY: the signatures are the vendors', and the length leaves the final zero.
        unsafe {
            call!(self, c"cuDeviceGetUuid_v2" | c"hipDeviceGetUuid",
                &mut uuid => *mut [u8; 16], self.ordinal => u32)?;
            call!(self, c"cuDeviceGetPCIBusId" | c"hipDeviceGetPCIBusId",
                address.as_mut_ptr() => *mut u8, 63 => u32, self.ordinal => u32)?;
        }
        let address = CStr::from_bytes_until_nul(&address).unwrap_or_default().to_string_lossy();
        Ok(format!("{address} {:032x}", u128::from_be_bytes(uuid)))
    }

    pub fn version(&self) -> Result<u32, GpuError> {
        let mut version = 0;
        // SAFETY: the signature is the vendors', and the pointer is to a local.
        unsafe {
            call!(self, c"cuDriverGetVersion" | c"hipRuntimeGetVersion", &mut version => *mut u32)
        }?;
        Ok(version)
    }

    pub fn context(&self) -> Result<DeviceContext<'_>, GpuError> {
        let mut context = null_mut();
        // SAFETY: the signatures are the vendors', and the pointer is to a local.
        unsafe {
            if self.is_hip {
                call!(self, c"" | c"hipSetDevice", self.ordinal => u32)?;
            } else {
                call!(self, c"cuDevicePrimaryCtxRetain" | c"",
                    &mut context => *mut Handle, self.ordinal => u32)?;
                call!(self, c"cuCtxPushCurrent_v2" | c"", context => Handle)?;
            }
        }
        Ok(DeviceContext {
            api: self,
            buffer: 0,
            modules: Vec::new(),
            images: Vec::new(),
            events: Vec::new(),
        })
    }
}

impl DeviceContext<'_> {
    pub fn free_bytes(&self) -> Result<u64, GpuError> {
        let mut free = 0;
        let mut total = 0;
        // SAFETY: the signature is the vendors', and the pointers are to locals.
        unsafe {
            call!(self.api, c"cuMemGetInfo_v2" | c"hipMemGetInfo",
                &mut free => *mut usize, &mut total => *mut usize)
        }?;
        Ok(free as u64)
    }

    /// Makes the context's one buffer.
    pub fn allocate(&mut self, bytes: u64) -> Result<(), GpuError> {
        // SAFETY: the signature is the vendors', and the pointer is to a field.
        unsafe {
            call!(self.api, c"cuMemAlloc_v2" | c"hipMalloc",
                &mut self.buffer => *mut u64, bytes as usize => usize)
        }
    }

    /// Loads PTX text or an AMD code object, which must be gable's own.
    pub fn load(&mut self, image: &[u8]) -> Result<Module, GpuError> {
        let image = [image, &[0]].concat();
        let mut module = null_mut();
        // SAFETY: the signature is the vendors'. Text ends with a zero, and ELF tells its size.
        unsafe {
            call!(self.api, c"cuModuleLoadData" | c"hipModuleLoadData",
                &mut module => *mut Handle, image.as_ptr() => *const u8)
        }?;
        self.modules.push(module);
        // HIP may read the image as late as the first launch.
        self.images.push(image);
        Ok(Module(module))
    }

    /// Runs a kernel `count` times and gives each run's nanoseconds. All are queued before the
    /// first is awaited, so that the host's delays are not in them.
    pub fn time(
        &mut self,
        Module(module): Module,
        launch: &LaunchArguments<'_>,
        count: usize,
    ) -> Result<Vec<f64>, GpuError> {
        let api = self.api;
        let name = CString::new(launch.kernel).unwrap_or_default();
        let mut buffer = self.buffer;
        let mut extent = launch.extent;
        let mut repeats = launch.repeats;
        let arguments: [Handle; 3] = [
            from_mut(&mut buffer).cast(),
            from_mut(&mut extent).cast(),
            from_mut(&mut repeats).cast(),
        ];
        let mut kernel = null_mut();
        let stream = null_mut();
        // SAFETY: the signatures are the vendors', the handles are this context's, and the
        // arguments are those that every kernel of ours declares.
        unsafe {
            call!(api, c"cuModuleGetFunction" | c"hipModuleGetFunction",
                &mut kernel => *mut Handle, module => Handle, name.as_ptr() => *const c_char)?;
            while self.events.len() <= count {
                let mut event = null_mut();
                call!(api, c"cuEventCreate" | c"hipEventCreateWithFlags",
                    &mut event => *mut Handle, 0 => u32)?;
                self.events.push(event);
            }
            for (done, &event) in self.events[..=count].iter().enumerate() {
                if done > 0 {
                    call!(api, c"cuLaunchKernel" | c"hipModuleLaunchKernel", kernel => Handle,
                        launch.blocks => u32, 1 => u32, 1 => u32,
                        launch.threads => u32, 1 => u32, 1 => u32, 0 => u32, stream => Handle,
                        arguments.as_ptr() => *const Handle, null() => *const Handle)?;
                }
                call!(api, c"cuEventRecord" | c"hipEventRecord", event => Handle, stream => Handle)?;
            }
            call!(api, c"cuEventSynchronize" | c"hipEventSynchronize", self.events[count] => Handle)?;
        }
        self.events[..=count].windows(2).map(|pair| self.elapsed_ns(pair[0], pair[1])).collect()
    }

    fn elapsed_ns(&self, start: Handle, end: Handle) -> Result<f64, GpuError> {
        let mut milliseconds = 0.0;
        // SAFETY: the signature is the vendors', and the events are this context's.
        unsafe {
            call!(self.api, c"cuEventElapsedTime" | c"hipEventElapsedTime",
                &mut milliseconds => *mut f32, start => Handle, end => Handle)
        }?;
        Ok(f64::from(milliseconds) * 1e6)
    }
}

/// The profiled program needs the memory back and, in exclusive mode, the device.
impl Drop for DeviceContext<'_> {
    fn drop(&mut self) {
        let api = self.api;
        // SAFETY: the signatures are the vendors', and each call undoes one of this context's.
        unsafe {
            for &event in &self.events {
                let _ = call!(api, c"cuEventDestroy_v2" | c"hipEventDestroy", event => Handle);
            }
            for &module in &self.modules {
                let _ = call!(api, c"cuModuleUnload" | c"hipModuleUnload", module => Handle);
            }
            if self.buffer != 0 {
                let _ = call!(api, c"cuMemFree_v2" | c"hipFree", self.buffer => u64);
            }
            if !api.is_hip {
                let _ = call!(api, c"cuCtxPopCurrent_v2" | c"", &mut null_mut() => *mut Handle);
                let _ = call!(api, c"cuDevicePrimaryCtxRelease_v2" | c"", api.ordinal => u32);
            }
        }
    }
}
