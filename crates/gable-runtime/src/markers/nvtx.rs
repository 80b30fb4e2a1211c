//! NVTX. Its headers load the library that `NVTX_INJECTION64_PATH` names and let it fill in a table
//! of functions. Serving them here, not through CUPTI, needs no GPU and loses nothing in a crash.
//!
//! Every pointer that these functions take is null or as `nvToolsExt.h` describes it.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::{CString, c_char, c_int, c_uint};
use std::ptr::null;
use std::sync::{Mutex, PoisonError};

use crate::host::{c_text, guard};

const CALLBACKS_TABLE: u32 = 1;
const CORE_MODULE: c_int = 1;
const DOMAIN_MODULE: c_int = 5;
const ASCII_MESSAGE: i32 = 1;
const WIDE_MESSAGE: i32 = 2;
const REGISTERED_MESSAGE: i32 = 3;

/// `NvtxExportTableCallbacks`.
#[repr(C)]
struct Callbacks {
    size: usize,
    module_table: extern "C" fn(c_int, &mut *const *mut *const (), &mut c_uint) -> c_int,
}

/// `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    version_category_colour_and_payload: [u64; 4],
    message_type: i32,
    message: *const (),
}

/// A handle of a domain or of a registered string. It is its text; null is the default domain.
type Handle = *const c_char;

/// One of the three ways to pass a message.
trait Message: Copy {
    /// # Safety
    /// The pointer is null, or valid while the result is used.
    unsafe fn text<'a>(self) -> Cow<'a, [u8]>;
}

type Narrow = *const c_char;
type Wide = *const u32;
type Attributed = *const Attributes;

impl Message for Narrow {
    unsafe fn text<'a>(self) -> Cow<'a, [u8]> {
        // SAFETY: the caller's promise.
        unsafe { c_text(self) }.into()
    }
}

impl Message for Wide {
    unsafe fn text<'a>(self) -> Cow<'a, [u8]> {
        if self.is_null() {
            return Cow::default();
        }
        // SAFETY: the caller's promise; reading stops at the terminator.
        let units = (0..).map(|index| unsafe { *self.add(index) }).take_while(|&unit| unit != 0);
        let characters =
            units.map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER));
        characters.collect::<String>().into_bytes().into()
    }
}

impl Message for Attributed {
    unsafe fn text<'a>(self) -> Cow<'a, [u8]> {
        // SAFETY: the caller's promise, and the type says what the message points to.
        unsafe {
            match self.as_ref().map(|attributes| (attributes.message_type, attributes.message)) {
                Some((ASCII_MESSAGE | REGISTERED_MESSAGE, message)) => (message as Narrow).text(),
                Some((WIDE_MESSAGE, message)) => (message as Wide).text(),
                _ => Cow::default(),
            }
        }
    }
}

/// Runs `record` on the message, which follows its domain's name and a colon.
///
/// # Safety
/// Both pointers are null or valid.
unsafe fn with_name<T: Default>(
    domain: Handle,
    message: impl Message,
    record: impl FnOnce(&[u8]) -> T,
) -> T {
    guard(T::default(), || {
        // SAFETY: the caller's promise.
        let (prefix, text) = unsafe { (c_text(domain), message.text()) };
        if domain.is_null() { record(&text) } else { record(&[prefix, b":", &text].concat()) }
    })
}

unsafe extern "C" fn mark<M: Message>(message: M) {
    // SAFETY: NVTX's contract.
    unsafe { with_name(null(), message, super::mark) }
}

unsafe extern "C" fn start<M: Message>(message: M) -> u64 {
    // SAFETY: NVTX's contract.
    unsafe { with_name(null(), message, super::start) }
}

extern "C" fn stop(id: u64) {
    guard((), || super::stop(id));
}

unsafe extern "C" fn push<M: Message>(message: M) -> c_int {
    // SAFETY: NVTX's contract.
    unsafe { with_name(null(), message, super::push) }
}

extern "C" fn pop() -> c_int {
    guard(-1, super::pop)
}

unsafe extern "C" fn name_thread<M: Message>(tid: u32, name: M) {
    // SAFETY: NVTX's contract.
    unsafe { with_name(null(), name, |name| super::name_thread(tid, name)) }
}

thread_local! {
    /// The pushed ranges of named domains. Each domain nests on its own, so they may overlap the
    /// default domain's, and are recorded as started and stopped.
    static DOMAIN_RANGES: RefCell<Vec<(Handle, u64)>> = const { RefCell::new(Vec::new()) };
}

fn depth_in(domain: Handle, ranges: &[(Handle, u64)]) -> c_int {
    ranges.iter().filter(|range| range.0 == domain).count() as c_int
}

unsafe extern "C" fn domain_mark(domain: Handle, message: Attributed) {
    // SAFETY: NVTX's contract.
    unsafe { with_name(domain, message, super::mark) }
}

unsafe extern "C" fn domain_start(domain: Handle, message: Attributed) -> u64 {
    // SAFETY: NVTX's contract.
    unsafe { with_name(domain, message, super::start) }
}

extern "C" fn domain_stop(_: Handle, id: u64) {
    stop(id);
}

unsafe extern "C" fn domain_push(domain: Handle, message: Attributed) -> c_int {
    let push_in_domain = |name: &[u8]| {
        let depth = DOMAIN_RANGES.try_with(|ranges| {
            let mut ranges = ranges.borrow_mut();
            ranges.push((domain, super::start(name)));
            depth_in(domain, &ranges) - 1
        });
        depth.unwrap_or(-1)
    };
    // SAFETY: NVTX's contract.
    unsafe {
        if domain.is_null() { push(message) } else { with_name(domain, message, push_in_domain) }
    }
}

extern "C" fn domain_pop(domain: Handle) -> c_int {
    if domain.is_null() {
        return pop();
    }
    guard(-1, || {
        let depth = DOMAIN_RANGES.try_with(|ranges| {
            let mut ranges = ranges.borrow_mut();
            let top = ranges.iter().rposition(|range| range.0 == domain)?;
            super::stop(ranges.remove(top).1);
            Some(depth_in(domain, &ranges))
        });
        depth.ok().flatten().unwrap_or(-1)
    })
}

/// Equal texts share a handle, which is never freed: NVTX identifies a domain by its name.
unsafe extern "C" fn create_domain<M: Message>(name: M) -> Handle {
    static TEXTS: Mutex<BTreeSet<CString>> = Mutex::new(BTreeSet::new());
    let keep = |text: &[u8]| {
        let text = CString::new(text).unwrap_or_default();
        let mut texts = TEXTS.lock().unwrap_or_else(PoisonError::into_inner);
        texts.insert(text.clone());
        texts.get(&text).map_or(null(), |kept| kept.as_ptr())
    };
    // SAFETY: NVTX's contract.
    unsafe { with_name(null(), name, keep) }
}

unsafe extern "C" fn register_string<M: Message>(_: Handle, text: M) -> Handle {
    // SAFETY: NVTX's contract.
    unsafe { create_domain(text) }
}

#[unsafe(no_mangle)]
extern "C" fn InitializeInjectionNvtx2(
    export_table: extern "C" fn(u32) -> Option<&'static Callbacks>,
) -> c_int {
    // By `NvtxCallbackIdCore` and `NvtxCallbackIdCore2`. NVTX makes the others do nothing.
    let core = [
        (1, mark::<Attributed> as *const ()),
        (2, mark::<Narrow> as _),
        (3, mark::<Wide> as _),
        (4, start::<Attributed> as _),
        (5, start::<Narrow> as _),
        (6, start::<Wide> as _),
        (7, stop as _),
        (8, push::<Attributed> as _),
        (9, push::<Narrow> as _),
        (10, push::<Wide> as _),
        (11, pop as _),
        (14, name_thread::<Narrow> as _),
        (15, name_thread::<Wide> as _),
    ];
    let domains = [
        (1, domain_mark as *const ()),
        (2, domain_start as _),
        (3, domain_stop as _),
        (4, domain_push as _),
        (5, domain_pop as _),
        (10, register_string::<Narrow> as _),
        (11, register_string::<Wide> as _),
        (12, create_domain::<Narrow> as _),
        (13, create_domain::<Wide> as _),
    ];
    let Some(callbacks) = export_table(CALLBACKS_TABLE) else { return 0 };
    install(callbacks, CORE_MODULE, &core);
    install(callbacks, DOMAIN_MODULE, &domains);
    1
}

fn install(callbacks: &Callbacks, module: c_int, functions: &[(c_uint, *const ())]) {
    let mut table = null();
    let mut size = 0;
    if (callbacks.module_table)(module, &mut table, &mut size) == 0 {
        return;
    }
    for &(id, function) in functions.iter().filter(|entry| entry.0 < size) {
        // SAFETY: the table has `size` entries, each null or the place of a function pointer.
        if let Some(slot) = unsafe { table.add(id as usize).read().as_mut() } {
            *slot = function;
        }
    }
}
