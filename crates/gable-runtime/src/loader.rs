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
pub(crate) const PT_LOAD: u32 = 1;
pub(crate) const PF_X: u32 = 1;
pub(crate) const PF_W: u32 = 2;
pub(crate) const PF_R: u32 = 4;
const AT_BASE: u64 = 7;
const AT_SYSINFO_EHDR: u64 = 33;

/// `Elf64_Phdr`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    pub kind: u32,
    pub flags: u32,
    pub offset: usize,
    pub address: usize,
    pub physical_address: u64,
    pub file_size: u64,
    pub size: usize,
    pub alignment: u64,
}

impl Segment {
    pub fn addresses(&self, bias: usize) -> Range<usize> {
        let start = bias.wrapping_add(self.address);
        start..start + self.size
    }
}

/// `struct dl_phdr_info`.
#[repr(C)]
pub(crate) struct Description {
    pub bias: usize,
    pub name: *const c_char,
    pub segments: *const Segment,
    pub segment_count: u16,
    pub loads_and_unloads: [u64; 2],
    pub tls: [usize; 2],
}

type Visitor = extern "C" fn(&Description, usize, &mut Vec<Object>) -> c_int;

unsafe extern "C" {
    fn dlsym(handle: Handle, name: *const c_char) -> *mut c_void;
    fn dlopen(path: *const c_char, flags: c_int) -> Handle;
    fn dlclose(handle: Handle) -> c_int;
    safe fn dlerror() -> *const c_char;
    #[expect(improper_ctypes, reason = "the loader only passes the list on")]
    safe fn dl_iterate_phdr(visit: Visitor, objects: &mut Vec<Object>) -> c_int;
    safe fn getauxval(kind: u64) -> usize;
    fn memmem(text: usize, size: usize, sought: *const u8, length: usize) -> *const c_void;
}

/// How many objects had been loaded when the runtime was.
static AT_STARTUP: AtomicUsize = AtomicUsize::new(usize::MAX);

/// The program or one of its libraries.
#[derive(Clone)]
pub(crate) struct Object {
    /// Empty for the program.
    pub path: CString,
    /// What was added to the addresses in its file.
    pub bias: usize,
    pub headers: Vec<Segment>,
}

impl Object {
    pub fn holds(&self, address: usize) -> bool {
        self.loaded().any(|(addresses, _)| addresses.contains(&address))
    }

    /// The addresses and the flags of each segment in memory.
    fn loaded(&self) -> impl Iterator<Item = (Range<usize>, u32)> {
        let loaded = self.headers.iter().filter(|segment| segment.kind == PT_LOAD);
        loaded.map(|segment| (segment.addresses(self.bias), segment.flags))
    }

    /// Those of the segment that holds an address.
    pub fn flags_at(&self, address: usize) -> u32 {
        self.loaded().find(|(addresses, _)| addresses.contains(&address)).map_or(0, |it| it.1)
    }

    /// From its first byte in memory to its last.
    pub fn span(&self) -> Range<usize> {
        let addresses = self.loaded().map(|segment| segment.0);
        addresses.reduce(|all, next| all.start..next.end).unwrap_or_default()
    }

    /// The addresses of its segment of this kind.
    pub fn segment(&self, kind: u32) -> Option<Range<usize>> {
        Some(self.headers.iter().find(|segment| segment.kind == kind)?.addresses(self.bias))
    }

    /// Whether it is the runtime, the loader or the kernel's library.
    pub fn is_part_of_recording(&self) -> bool {
        let own = &raw const AT_STARTUP as usize;
        [own, getauxval(AT_BASE), getauxval(AT_SYSINFO_EHDR)].into_iter().any(|at| self.holds(at))
    }

    /// Whether `text` is among its constants. Call it only while nothing can be unloaded.
    pub fn mentions(&self, text: &str) -> bool {
        // Some linkers put the constants with the code.
        let has_own = self.loaded().any(|segment| segment.1 == PF_R);
        let flags = if has_own { PF_R } else { PF_R | PF_X };
        self.loaded().filter(|segment| segment.1 == flags).any(|(at, _)| {
            // SAFETY: the segment is mapped and readable.
            !unsafe { memmem(at.start, at.len(), text.as_ptr(), text.len()) }.is_null()
        })
    }

    /// A function of this library or of those that it needs. The library then stays loaded.
    pub fn function(&self, name: &CStr) -> Option<usize> {
        let handle = self.hold()?;
        let found = symbol(handle, name);
        if found.is_none() {
            // SAFETY: this gives back the reference taken above.
            unsafe { dlclose(handle) };
        }
        found
    }

    /// Does `work` if the object is still loaded, and keeps it so meanwhile.
    pub fn while_loaded<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let handle = self.hold()?;
        let result = work();
        // SAFETY: this gives back the reference taken above.
        unsafe { dlclose(handle) };
        Some(result)
    }

    fn hold(&self) -> Option<Handle> {
        handle(&self.path)
    }
}

/// That of a library which is loaded. It then stays so.
pub(crate) fn handle(path: &CStr) -> Option<Handle> {
    // SAFETY: the path is a string, and these flags load nothing.
    let handle = unsafe { dlopen(path.as_ptr(), RTLD_LAZY_NOLOAD) };
    if handle.is_null() {
        dlerror();
    }
    (!handle.is_null()).then_some(handle)
}

/// In the order in which they were loaded.
pub(crate) fn objects() -> Vec<Object> {
    extern "C" fn add(object: &Description, _: usize, objects: &mut Vec<Object>) -> c_int {
        // SAFETY: the loader describes an object that stays loaded during this call.
        let (path, segments) = unsafe {
            let count = object.segment_count.into();
            (c_text(object.name), std::slice::from_raw_parts(object.segments, count))
        };
        let path = CString::new(path).unwrap_or_default();
        objects.push(Object { path, bias: object.bias, headers: segments.to_vec() });
        0
    }
    let mut objects = Vec::new();
    dl_iterate_phdr(add, &mut objects);
    objects
}

pub(crate) fn note_startup() {
    AT_STARTUP.store(objects().len(), Relaxed);
}

/// The runtime itself.
pub(crate) fn own_object() -> Option<Object> {
    objects().into_iter().find(|object| object.holds(&raw const AT_STARTUP as usize))
}

/// Whether the runtime was there from the start, ahead of the C library.
pub(crate) fn is_preloaded() -> bool {
    symbol(RTLD_DEFAULT, c"_dl_find_object").is_some_and(is_own)
}

/// False for a copy that is loaded under another name beside the preloaded one.
pub(crate) fn is_first_copy() -> bool {
    let first = symbol(RTLD_DEFAULT, c"kokkosp_init_library");
    first.zip(own_object()).is_none_or(|(first, own)| own.holds(first))
}

/// A function among the symbols of an open library and of those that it needs.
///
/// # Safety
/// `F` is the type of a pointer to it.
pub(crate) unsafe fn function<F: Copy>(handle: Handle, name: &CStr) -> Option<F> {
    // SAFETY: the caller's promise.
    symbol(handle, name).map(|address| unsafe { std::mem::transmute_copy(&address) })
}

pub(crate) fn symbol(handle: Handle, name: &CStr) -> Option<usize> {
    // SAFETY: the handle is open or special, and the name is a string.
    let address = unsafe { dlsym(handle, name.as_ptr()) } as usize;
    if address == 0 {
        // The program is not to find our error.
        dlerror();
    }
    (address != 0).then_some(address)
}

/// The file whose definition of a function the program gets.
pub(crate) fn definer(name: &CStr) -> Option<Object> {
    let address = symbol(RTLD_DEFAULT, name)?;
    objects().into_iter().find(|object| object.holds(address))
}

/// The definition that comes after the runtime's among the global symbols.
pub(crate) fn next(name: &CStr) -> Option<usize> {
    symbol(RTLD_NEXT, name)
}

/// The definition that the code at `caller` would have been bound to without the runtime.
///
/// Python's packages each bring a libgomp of their own, unseen by the others. A global one counts
/// only if it was there when the caller was loaded.
pub(crate) fn bound_for(name: &CStr, caller: usize) -> Option<usize> {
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

/// A variable of some library. If the program has a copy of it, that is the one in use.
pub(crate) fn variable(name: &CStr) -> Option<usize> {
    symbol(RTLD_DEFAULT, name).or_else(|| anywhere(name))
}

/// A function of which a process has one, looked up at its first use.
pub(crate) struct Function {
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
        self.found_by(|name| next(name).or_else(|| anywhere(name)))
    }

    /// Like [`Self::address`], for a function that a wider search would itself call.
    pub fn next_address(&self) -> Option<usize> {
        self.found_by(next)
    }

    /// Settles on a library's own default version. Before glibc 2.36 the next one is the oldest.
    pub fn choose_default_version(&self) {
        self.found_by(anywhere);
    }

    #[inline]
    fn found_by(&self, search: fn(&CStr) -> Option<usize>) -> Option<usize> {
        if self.address.load(Relaxed) == 0 {
            let name = CStr::from_bytes_with_nul(self.name.as_bytes()).ok()?;
            self.address.store(guard(None, || search(name))?, Relaxed);
        }
        Some(self.address.load(Relaxed))
    }
}
