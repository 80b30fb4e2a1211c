//! Compiles HIP source with ROCm's run-time compiler.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::transmute;
use std::ptr::{NonNull, null, null_mut};

use gable_cupti::Library;

use super::GpuError;
use super::api::rocm_library;

type Program = *mut c_void;
type Text = *const c_char;
type Symbol = NonNull<c_void>;
type Create = unsafe extern "C" fn(*mut Program, Text, Text, u32, *const Text, *const Text) -> u32;
type Compile = unsafe extern "C" fn(Program, u32, *const Text) -> u32;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> u32;
type GetBytes = unsafe extern "C" fn(Program, *mut u8) -> u32;

/// The code object of `source`. hipRTC crashes on an `arch` that it does not know, so only a
/// process that has nothing to lose may call this.
pub(super) fn compile(source: &str, arch: &str) -> Result<Vec<u8>, GpuError> {
    let library = rocm_library("libhiprtc")?;
    let [source, target] = [source.to_owned(), format!("--offload-arch={arch}")]
        .map(|text| CString::new(text).unwrap_or_default());
    let options = [target.as_ptr(), c"-O3".as_ptr(), c"-std=c++17".as_ptr()];
    let mut program = null_mut();
    // SAFETY: the signatures are hipRTC's, and every string outlives the calls.
    unsafe {
        let create = transmute::<Symbol, Create>(symbol(&library, c"hiprtcCreateProgram")?);
        let compile = transmute::<Symbol, Compile>(symbol(&library, c"hiprtcCompileProgram")?);
        check(create(&mut program, source.as_ptr(), c"kernels.hip".as_ptr(), 0, null(), null()))?;
        if compile(program, options.len() as u32, options.as_ptr()) != 0 {
            let log = fetch(&library, program, c"hiprtcGetProgramLogSize", c"hiprtcGetProgramLog")?;
            let log = String::from_utf8_lossy(&log);
            let cause =
                log.lines().find(|line| line.contains("error")).unwrap_or("no reason given");
            return Err(GpuError(cause.trim_end_matches('\0').to_owned()));
        }
        fetch(&library, program, c"hiprtcGetCodeSize", c"hiprtcGetCode")
    }
}

/// # Safety
/// `program` must be hipRTC's, and the two functions a pair that gives a size and those bytes.
unsafe fn fetch(
    library: &Library,
    program: Program,
    size_function: &CStr,
    bytes_function: &CStr,
) -> Result<Vec<u8>, GpuError> {
    let mut size = 0;
    // SAFETY: the caller's promise. The spare byte is for a zero after the log.
    unsafe {
        check(transmute::<Symbol, GetSize>(symbol(library, size_function)?)(program, &mut size))?;
        let mut bytes = vec![0; size + 1];
        let get = transmute::<Symbol, GetBytes>(symbol(library, bytes_function)?);
        check(get(program, bytes.as_mut_ptr()))?;
        bytes.truncate(size);
        Ok(bytes)
    }
}

fn symbol(library: &Library, name: &CStr) -> Result<Symbol, GpuError> {
    library.symbol(name).map_err(|error| GpuError(error.message))
}

fn check(status: u32) -> Result<(), GpuError> {
    if status == 0 { Ok(()) } else { Err(GpuError(format!("hipRTC gave status {status}"))) }
}
