//! The CUDA driver: its devices, and the little that gable does with contexts and streams.

use std::ffi::{CStr, c_char};
use std::path::Path;

use crate::Result;
use crate::layout::{self, Handle};
use crate::library::{Library, call};

/// A context that the driver made and has not destroyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context(usize);

impl Context {
    pub(crate) fn from_handle(handle: Handle) -> Option<Self> {
        (!handle.is_null()).then_some(Self(handle as usize))
    }

    pub(crate) fn handle(self) -> Handle {
        self.0 as Handle
    }
}

/// A kernel that the program launched: a `CUfunction` or a `CUkernel`.
#[derive(Clone, Copy, Debug)]
pub struct Function(pub(crate) Handle);

impl Function {
    /// What tells it from other loaded kernels.
    pub fn address(self) -> usize {
        self.0 as usize
    }
}

/// A graph that the program has just instantiated.
#[derive(Clone, Copy, Debug)]
pub struct Graph(pub(crate) Handle);

/// A stream that the program passed to the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream(usize);

impl Stream {
    const PER_THREAD: Self = Self(2);

    /// Whether it is the default stream of the calling thread alone.
    pub fn is_per_thread(self) -> bool {
        self == Self::PER_THREAD
    }

    /// Functions that end in `_ptsz` take null for the thread's own default stream.
    pub(crate) fn from_handle(handle: Handle, per_thread_default: bool) -> Self {
        if handle.is_null() && per_thread_default {
            Self::PER_THREAD
        } else {
            Self(handle as usize)
        }
    }
}

/// The loaded driver library. A device is named by its ordinal in this process.
#[derive(Debug)]
pub struct Driver {
    library: Library,
}

impl Driver {
    /// Loads `libcuda.so.1`.
    pub fn open() -> Result<Self> {
        Library::open(Path::new("libcuda.so.1")).map(|library| Self { library })
    }

    /// Whether this process has initialized the driver. A forked child has not.
    pub fn is_started() -> bool {
        Library::already_loaded("libcuda.so.1").is_some_and(|library| {
            let driver = Self { library };
            // SAFETY: the signature is the driver's, and the pointer is to a local.
            unsafe { call!(driver, cuDeviceGetCount(&mut 0 => *mut u32)) }.is_ok()
        })
    }

    fn check(&self, function: &CStr, code: u32) -> Result<()> {
        self.library.check(function, code, c"cuGetErrorName")
    }

    /// Initializes the driver, and counts its devices.
    pub fn count_devices(&self) -> Result<u32> {
        let mut count = 0;
        // SAFETY: the signatures are the driver's, and the pointer is to a local.
        unsafe {
            call!(self, cuInit(0 => u32))?;
            call!(self, cuDeviceGetCount(&mut count => *mut u32))?;
        }
        Ok(count)
    }

    /// The newest CUDA that the driver runs, as 1000 × major + 10 × minor.
    pub fn cuda_version(&self) -> Result<u32> {
        let mut version = 0;
        // SAFETY: the signature is the driver's, and the pointer is to a local.
        unsafe { call!(self, cuDriverGetVersion(&mut version => *mut u32)) }.map(|()| version)
    }

    /// The product name.
    pub fn name(&self, device: u32) -> Result<String> {
        let mut name = [0_u8; 256];
        let start = name.as_mut_ptr().cast();
        // SAFETY: the signature is the driver's, and the length leaves the final zero.
        unsafe { call!(self, cuDeviceGetName(start => *mut c_char, 255 => u32, device => u32)) }?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    /// What identifies the device in every process, whatever `CUDA_VISIBLE_DEVICES` says.
    pub fn uuid(&self, device: u32) -> Result<[u8; 16]> {
        let mut uuid = [0; 16];
        // SAFETY: the signature is the driver's, and the pointer is to a local.
        unsafe { call!(self, cuDeviceGetUuid_v2(&mut uuid => *mut [u8; 16], device => u32)) }
            .map(|()| uuid)
    }

    /// One of the `CU_DEVICE_ATTRIBUTE_…` values of [`layout`].
    pub fn attribute(&self, device: u32, attribute: u32) -> Result<i32> {
        let mut value = 0;
        // SAFETY: the signature is the driver's, and the pointer is to a local.
        unsafe {
            call!(self, cuDeviceGetAttribute(&mut value => *mut i32, attribute => u32, device => u32))
        }
        .map(|()| value)
    }

    /// Bytes of stack and spilled registers in each thread of a kernel. Activity records have a
    /// field for this, but it can be 0 for a kernel that has some.
    pub fn local_bytes(&self, Function(handle): Function, device: u32) -> Result<u32> {
        let mut bytes = 0;
        let attribute = layout::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES;
        // SAFETY: the signatures are the driver's, and each refuses the other's kind of handle.
        unsafe {
            call!(self, cuFuncGetAttribute(&mut bytes => *mut u32, attribute => u32, handle => Handle))
                .or_else(|_| call!(self, cuKernelGetAttribute(
                    &mut bytes => *mut u32, attribute => u32, handle => Handle, device => u32)))
        }
        .map(|()| bytes)
    }

    /// How many nodes a graph has. A child graph is one.
    pub fn count_nodes(&self, Graph(handle): Graph) -> Result<usize> {
        let mut count = 0;
        let nodes = std::ptr::null_mut();
        // SAFETY: the signature is the driver's, and without a list it gives only the count.
        unsafe {
            call!(self, cuGraphGetNodes(handle => Handle, nodes => *mut Handle, &mut count => *mut usize))
        }
        .map(|()| count)
    }

    /// The device of the calling thread's context.
    pub fn current_device(&self) -> Result<u32> {
        let mut device = 0;
        // SAFETY: the signature is the driver's, and the pointer is to a local.
        unsafe { call!(self, cuCtxGetDevice(&mut device => *mut u32)) }.map(|()| device)
    }

    /// Runs `work` with the device's primary context current, and then releases that context.
    pub fn with_primary_context<T>(
        &self,
        device: u32,
        work: impl FnOnce(Context) -> Result<T>,
    ) -> Result<T> {
        let mut handle = Handle::default();
        // SAFETY: the signature is the driver's, and the pointer is to a local.
        unsafe {
            call!(self, cuDevicePrimaryCtxRetain(&mut handle => *mut Handle, device => u32))
        }?;
        let context = Context(handle as usize);
        let result = self.within(context, || work(context));
        // SAFETY: the signature is the driver's, and this undoes the call above.
        unsafe { call!(self, cuDevicePrimaryCtxRelease_v2(device => u32)) }.and(result)
    }

    /// Runs `work` with `context` current on this thread.
    pub fn within<T>(&self, context: Context, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // SAFETY: the signature is the driver's, which checks the handle.
        unsafe { call!(self, cuCtxPushCurrent_v2(context.handle() => Handle)) }?;
        let result = work();
        let mut popped = Handle::default();
        // SAFETY: the signature is the driver's, and the pointer is to a local.
        unsafe { call!(self, cuCtxPopCurrent_v2(&mut popped => *mut Handle)) }.and(result)
    }

    /// Waits for the work of the calling thread's context.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the signature is the driver's.
        unsafe { call!(self, cuCtxSynchronize()) }
    }

    /// Whether work sent to `stream` goes into a graph instead of running.
    pub fn is_capturing(&self, stream: Stream) -> bool {
        let mut status = layout::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the signature is the driver's, and the program has just used the stream.
        let asked = unsafe {
            call!(self, cuStreamIsCapturing(stream.0 as Handle => Handle, &mut status => *mut u32))
        };
        asked.is_ok() && status != layout::CU_STREAM_CAPTURE_STATUS_NONE
    }
}
