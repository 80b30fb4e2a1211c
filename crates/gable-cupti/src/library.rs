//! A shared library whose functions return a status code.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{NonNull, null};

use crate::{Error, Result};

const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *const c_char;
    /// `Dl_info` is four pointers, the first of which is the file's name.
    fn dladdr(address: *const c_void, info: *mut [*const c_char; 4]) -> c_int;
}

/// Calls a function of `$owner.library`, given each argument with its C type, and has
/// `$owner.check` judge the status. It is unsafe: the types must be the function's.
macro_rules! call {
    ($owner:expr, $function:ident($($argument:expr => $type:ty),*)) => {{
        let name = const {
            match std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($function), "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => unreachable!(),
            }
        };
        $owner.library.symbol(name).and_then(|address| {
            let function = std::mem::transmute::<
                std::ptr::NonNull<std::ffi::c_void>,
                unsafe extern "C" fn($($type),*) -> u32,
            >(address);
            $owner.check(name, function($($argument),*))
        })
    }};
}
pub(crate) use call;

/// A loaded library. It is never unloaded.
#[derive(Debug)]
pub struct Library(NonNull<c_void>);

// SAFETY: the loader's functions are thread-safe, and the handle is never closed.
unsafe impl Send for Library {}
// SAFETY: as for `Send`.
unsafe impl Sync for Library {}

impl Library {
    /// Loads the file at `path`, or searches for a bare name.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with(path, RTLD_LAZY).ok_or_else(|| {
            // SAFETY: `dlerror` returns null or a string, which is copied at once.
            let cause = unsafe { text(dlerror()) }.unwrap_or(c"cannot be loaded");
            Error::other(cause.to_string_lossy())
        })
    }

    pub(crate) fn already_loaded(name: &str) -> Option<Self> {
        Self::open_with(Path::new(name), RTLD_LAZY | RTLD_NOLOAD)
    }

    fn open_with(path: &Path, flags: c_int) -> Option<Self> {
        let path = CString::new(path.as_os_str().as_bytes()).ok()?;
        // SAFETY: the path is a C string. Running the library's constructors is the purpose.
        NonNull::new(unsafe { dlopen(path.as_ptr(), flags) }).map(Self)
    }

    /// The address of one of its functions.
    pub fn symbol(&self, name: &CStr) -> Result<NonNull<c_void>> {
        // SAFETY: the handle is open and the name is a C string.
        NonNull::new(unsafe { dlsym(self.0.as_ptr(), name.as_ptr()) })
            .ok_or_else(|| Error::other(format!("the library has no {}", name.to_string_lossy())))
    }

    /// The file that defines `symbol`.
    pub(crate) fn path_of(&self, symbol: &CStr) -> Result<PathBuf> {
        let mut info = [null(); 4];
        // SAFETY: `info` has the layout of `Dl_info`, and the name lives as long as the library.
        let name = unsafe {
            dladdr(self.symbol(symbol)?.as_ptr(), &mut info);
            text(info[0]).unwrap_or_default()
        };
        let path = Path::new(OsStr::from_bytes(name.to_bytes()));
        Ok(std::path::absolute(path).unwrap_or_else(|_| path.to_owned()))
    }

    /// Turns the status of `function` into a result. `namer` is the library's function that takes
    /// a status and stores a pointer to its name.
    pub fn check(&self, function: &CStr, code: u32, namer: &CStr) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let mut name = null();
        // SAFETY: CUPTI's and the driver's namers both have this signature and static names.
        let name = unsafe {
            let namer: unsafe extern "C" fn(u32, *mut *const c_char) -> u32 =
                std::mem::transmute(self.symbol(namer)?);
            namer(code, &mut name);
            text(name).unwrap_or(c"an unknown error").to_string_lossy()
        };
        let message = format!("{} failed with {name} ({code})", function.to_string_lossy());
        Err(Error { code, message })
    }
}

/// # Safety
/// `pointer` must be null, or a C string that lives for `'a`.
pub(crate) unsafe fn text<'a>(pointer: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })
}
