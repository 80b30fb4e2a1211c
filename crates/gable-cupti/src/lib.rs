//! NVIDIA's driver and profiling library (CUPTI 12.6 and later), loaded at run time.
//!
//! The runtime records through these wrappers; the launcher describes devices, plans passes and
//! samples counters.
#![allow(unsafe_code)]

pub mod activity;
pub mod callback;
pub mod calls;
pub mod code;
pub mod driver;
mod error;
mod gate;
pub mod instruction_counters;
pub mod layout;
mod library;
pub mod metrics;
pub mod nvml;
pub mod pc_sampler;
pub mod range;
pub mod sampler;
pub mod timeline;

use std::ffi::{CStr, c_char};

use std::path::{Path, PathBuf};
use std::ptr::null;
use std::sync::OnceLock;

pub use error::{Error, Result};
use layout::{Call, Parameters};
pub use library::Library;
use library::call;

/// Names the CUPTI library that the runtime loads when its program has not loaded one.
pub const LIBRARY_VARIABLE: &str = "GABLE_CUPTI";

/// File names of the major versions that gable knows, newest first.
pub const FILE_NAMES: [&str; 2] = ["libcupti.so.13", "libcupti.so.12"];

/// What `cuptiGetVersion` gives for CUDA 12.6, the first release with the range profiler.
const OLDEST_VERSION: u32 = 24;

/// A loaded CUPTI library. It is never unloaded.
#[derive(Debug)]
pub struct Cupti {
    library: Library,
    version: u32,
    path: PathBuf,
}

/// Whether the process has a library of this name.
pub fn is_loaded(name: &str) -> bool {
    Library::already_loaded(name).is_some()
}

impl Cupti {
    /// Loads the library at `path`, and refuses one older than 12.6.
    pub fn open(path: &Path) -> Result<Self> {
        Self::from_library(Library::open(path)?)
    }

    /// The CUPTI of this process: the copy that the program loaded, as PyTorch does, or else the
    /// one that [`LIBRARY_VARIABLE`] names. Two active copies would fight over the driver.
    pub fn of_process() -> Result<&'static Self> {
        Self::of_process_or(None)
    }

    /// The same with another file in place of that one, unless it has been decided already.
    pub fn of_process_or(other: Option<&Path>) -> Result<&'static Self> {
        static CUPTI: OnceLock<Result<Cupti>> = OnceLock::new();
        let load = || {
            let loaded = FILE_NAMES.into_iter().filter_map(Library::already_loaded);
            loaded
                .flat_map(Self::from_library)
                .next()
                .map_or_else(|| other.map_or_else(Self::named, Self::open), Ok)
        };
        CUPTI.get_or_init(load).as_ref().map_err(Clone::clone)
    }

    /// Loads the library that [`LIBRARY_VARIABLE`] names.
    pub fn named() -> Result<Self> {
        let path = std::env::var_os(LIBRARY_VARIABLE);
        Self::open(Path::new(&path.ok_or_else(|| Error::other("CUPTI was not found"))?))
    }

    fn from_library(library: Library) -> Result<Self> {
        let path = library.path_of(c"cuptiGetVersion")?;
        let mut cupti = Self { library, version: 0, path };
        let mut version = 0;
        // SAFETY: the signature is CUPTI's, and the pointer is to a local.
        unsafe { call!(cupti, cuptiGetVersion(&mut version => *mut u32)) }?;
        if version < OLDEST_VERSION {
            return Err(Error::other(format!("{} is older than CUDA 12.6", cupti.path.display())));
        }
        cupti.version = version;
        Ok(cupti)
    }

    /// `CUPTI_API_VERSION`: 24 for CUDA 12.6, and from CUDA 13 on numbers such as 130001.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// The major version of the CUDA release that it belongs to.
    pub fn cuda_major(&self) -> u32 {
        (self.version / 10_000).max(12)
    }

    /// Whether its counts of instructions are of a process's first kernel alone. NVIDIA's own sample
    /// shows that with CUDA 13.0.
    pub fn counts_one_kernel(&self) -> bool {
        self.version / 100 == 1300
    }

    /// The file that was loaded.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Calls one of the functions that take a single structure, and returns it filled in.
    ///
    /// # Safety
    /// The pointers in `fields` must be valid as CUPTI documents them.
    unsafe fn request<T: Call>(&self, fields: T) -> Result<T> {
        let mut parameters = Parameters::new(fields);
        let address = self.library.symbol(T::FUNCTION)?;
        // SAFETY: `Call` pairs the function with its structure; the caller vouches for the rest.
        let code = unsafe {
            let function: unsafe extern "C" fn(*mut Parameters<T>) -> u32 =
                std::mem::transmute(address);
            function(&mut parameters)
        };
        self.check(T::FUNCTION, code).map(|()| parameters.fields)
    }

    fn check(&self, function: &CStr, code: u32) -> Result<()> {
        self.library.check(function, code, c"cuptiGetResultString")
    }

    /// CUPTI opens these two by bare name, which fails unless its directory is on the search
    /// path. Loading them first makes the names known. Where they lie elsewhere, its search works.
    fn load_counter_libraries(&self) {
        for name in ["libnvperf_host.so", "libnvperf_target.so"] {
            let _ = Library::open(&self.path.with_file_name(name));
        }
    }

    /// The name of a callback, such as `cuLaunchKernel_ptsz`; `None` past the last id.
    pub fn callback_name(&self, domain: u32, id: u32) -> Option<&'static CStr> {
        let mut name = null();
        // SAFETY: the signature is CUPTI's, and the name it returns is static.
        unsafe {
            call!(self, cuptiGetCallbackName(domain => u32, id => u32, &mut name => *mut *const c_char))
                .ok()?;
            library::text(name)
        }
    }
}
