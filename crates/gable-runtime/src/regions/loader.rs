//! Asking the dynamic loader what is loaded, and where the functions are that the runtime hides.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::host::{c_text, guard};

type Handle = *mut c_void;

const RTLD_DEFAULT: Handle = std::ptr::null_mut();
const RTLD_NEXT: Handle = usize::MAX as Handle;
const RTLD_LAZY_NOLOAD: c_int = 0x1 | 0x4;
const PT_LOAD: u32 = 1;
const PF_X: u32 = 1;
const PF_R: u32 = 4;

/// `Elf64_Phdr`.
#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    _offset: u64,
    address: usize,
    _physical_address: u64,
    _file_size: u64,
    size: usize,
    _alignment: u64,
}

/// The start of `struct dl_phdr_info`.
#[repr(C)]
struct Description {
    bias: usize,
    name: *const c_char,
    segments: *const Segment,
    segment_count: u16,
}

type Visitor = extern "C" fn(&Description, usize, &mut Vec<Object>) -> c_int;

unsafe extern "C" {
    fn dlsym(handle: Handle, name: *const c_char) -> *mut c_void;
    fn dlopen(path: *const c_char, flags: c_int) -> Handle;
    fn dlclose(handle: Handle) -> c_int;
    safe fn dlerror() -> *const c_char;
    #[expect(improper_ctypes, reason = "the loader only passes the list on")]
    safe fn dl_iterate_phdr(visit: Visitor, objects: &mut Vec<Object>) -> c_int;
    fn memmem(text: usize, size: usize, sought: *const u8, length: usize) -> *const c_void;
}

/// How many objects had been loaded when the runtime was.
static AT_STARTUP: AtomicUsize = AtomicUsize::new(usize::MAX);

/// The program or one of its libraries.
pub(super) struct Object {
    /// Empty for the program.
    pub path: CString,
    /// What was added to the addresses in its file.
    pub bias: usize,
    segments: Vec<(Range<usize>, u32)>,
}

impl Object {
    pub fn holds(&self, address: usize) -> bool {
        self.segments.iter().any(|(addresses, _)| addresses.contains(&address))
    }

    /// Whether `text` is among its constants. Call it only while nothing can be unloaded.
    pub fn mentions(&self, text: &str) -> bool {
        // Some linkers put the constants with the code.
        let has_own = self.segments.iter().any(|segment| segment.1 == PF_R);
        let flags = if has_own { PF_R } else { PF_R | PF_X };
        self.segments.iter().filter(|segment| segment.1 == flags).any(|(at, _)| {
            // SAFETY: the segment is mapped and readable.
            !unsafe { memmem(at.start, at.len(), text.as_ptr(), text.len()) }.is_null()
        })
    }

    /// A function of this library or of those that it needs. The library then stays loaded.
    fn function(&self, name: &CStr) -> Option<usize> {
        // SAFETY: the path is a string, and these flags load nothing.
        let handle = unsafe { dlopen(self.path.as_ptr(), RTLD_LAZY_NOLOAD) };
        if handle.is_null() {
            dlerror();
            return None;
        }
        let found = symbol(handle, name);
        if found.is_none() {
            // SAFETY: this gives back the reference taken above.
            unsafe { dlclose(handle) };
        }
        found
    }
}

/// In the order in which they were loaded.
pub(super) fn objects() -> Vec<Object> {
    extern "C" fn add(object: &Description, _: usize, objects: &mut Vec<Object>) -> c_int {
        // SAFETY: the loader describes an object that stays loaded during this call.
        let (path, segments) = unsafe {
            let count = object.segment_count.into();
            (c_text(object.name), std::slice::from_raw_parts(object.segments, count))
        };
        let segments = segments.iter().filter(|segment| segment.kind == PT_LOAD).map(|segment| {
            let start = object.bias.wrapping_add(segment.address);
            (start..start + segment.size, segment.flags)
        });
        let path = CString::new(path).unwrap_or_default();
        objects.push(Object { path, bias: object.bias, segments: segments.collect() });
        0
    }
    let mut objects = Vec::new();
    dl_iterate_phdr(add, &mut objects);
    objects
}

pub(super) fn note_startup() {
    AT_STARTUP.store(objects().len(), Relaxed);
}

/// The runtime itself.
pub(super) fn own_object() -> Option<Object> {
    objects().into_iter().find(|object| object.holds(&raw const AT_STARTUP as usize))
}

/// False for a copy that is loaded under another name beside the preloaded one.
pub(super) fn is_first_copy() -> bool {
    let first = symbol(RTLD_DEFAULT, c"kokkosp_init_library");
    first.zip(own_object()).is_none_or(|(first, own)| own.holds(first))
}

fn symbol(handle: Handle, name: &CStr) -> Option<usize> {
    // SAFETY: the handle is open or special, and the name is a string.
    let address = unsafe { dlsym(handle, name.as_ptr()) } as usize;
    if address == 0 {
        // The program is not to find our error.
        dlerror();
    }
    (address != 0).then_some(address)
}

/// The definition that comes after the runtime's among the global symbols.
pub(super) fn next(name: &CStr) -> Option<usize> {
    symbol(RTLD_NEXT, name)
}

/// The definition that the code at `caller` would have been bound to without the runtime.
///
/// Python's packages each bring a libgomp of their own, unseen by the others. A global one counts
/// only if it was there when the caller was loaded.
pub(super) fn bound_for(name: &CStr, caller: usize) -> Option<usize> {
    let objects = objects();
    let place = |address| objects.iter().position(|object| object.holds(address));
    let global = next(name);
    let seen = place(caller).unwrap_or(usize::MAX).max(AT_STARTUP.load(Relaxed));
    let earlier = global.filter(|&global| place(global).is_some_and(|place| place < seen));
    let local = || objects[place(caller)?].function(name).filter(|&found| !is_own(found));
    earlier.or_else(local).or(global).or_else(|| anywhere(name))
}

fn is_own(address: usize) -> bool {
    own_object().is_some_and(|own| own.holds(address))
}

fn anywhere(name: &CStr) -> Option<usize> {
    let libraries = objects().into_iter().filter(|object| !object.path.is_empty());
    libraries.filter_map(|library| library.function(name)).find(|&found| !is_own(found))
}

/// A function of which a process has one, looked up at its first use.
pub(super) struct Function {
    /// With a zero byte at its end.
    name: &'static str,
    address: AtomicUsize,
}

impl Function {
    pub const fn named(name: &'static str) -> Self {
        Self { name, address: AtomicUsize::new(0) }
    }

    #[inline]
    pub fn address(&self) -> Option<usize> {
        if self.address.load(Relaxed) == 0 {
            let name = CStr::from_bytes_with_nul(self.name.as_bytes()).ok()?;
            self.address.store(guard(None, || next(name).or_else(|| anywhere(name)))?, Relaxed);
        }
        Some(self.address.load(Relaxed))
    }
}
