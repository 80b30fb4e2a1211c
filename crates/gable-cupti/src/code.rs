//! The machine code that a process has loaded, and values that CUPTI gives for its instructions.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::layout::{self, CubinCrc, ModuleData, ResourceData};
use crate::library::call;
use crate::{Cupti, Result};

const LINE_TABLE: &[u8] = b".debug_line\0";

/// Samples or counts.
#[derive(Debug, Default)]
pub struct Values {
    /// What they are of: reasons for stalling, or counters.
    pub names: Vec<String>,
    /// By the checksum of a module and the symbol of a function: an offset, a place in
    /// [`Self::names`], and a value above 0.
    pub functions: BTreeMap<(u32, Vec<u8>), Vec<[u64; 3]>>,
    /// The samples in code that is not the program's, such as that by which CUPTI times a kernel.
    pub unplaced: u64,
}

impl Values {
    pub(crate) fn add(
        &mut self,
        (module, function, offset): (u32, Option<&CStr>, u64),
        name: &str,
        value: u64,
    ) {
        let Some(function) = function.filter(|_| value > 0) else { return };
        let place = self.names.iter().position(|it| it == name).unwrap_or_else(|| {
            self.names.push(name.to_owned());
            self.names.len() - 1
        });
        let values = self.functions.entry((module, function.to_bytes().to_vec())).or_default();
        values.push([offset, place as u64, value]);
    }
}

/// A cubin that the driver holds until it unloads the module.
#[derive(Default)]
struct Module {
    id: u32,
    address: usize,
    size: usize,
    checksum: Option<u32>,
    has_lines: Option<bool>,
}

impl Module {
    fn bytes(&self) -> &[u8] {
        let start = std::ptr::with_exposed_provenance(self.address);
        // SAFETY: a module is in the list only while it is loaded, and unloading waits for the list.
        unsafe { std::slice::from_raw_parts(start, self.size) }
    }
}

static MODULES: Mutex<Vec<Module>> = Mutex::new(Vec::new());
static UNLOADED: AtomicU32 = AtomicU32::new(0);

fn modules() -> MutexGuard<'static, Vec<Module>> {
    MODULES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How many modules have been unloaded. Another may have taken the addresses of each.
pub fn unloaded_modules() -> u32 {
    UNLOADED.load(Relaxed)
}

/// Whether the kernel with this symbol has a line table or, without a symbol, whether any has.
pub fn has_lines(symbol: Option<&[u8]>) -> bool {
    // Each kernel has a section that is named after it.
    let names = |module: &Module, text: &[u8]| {
        let names = section_names(module.bytes()).unwrap_or_default();
        names.windows(text.len().max(1)).any(|part| part == text)
    };
    modules().iter_mut().rev().any(|module| {
        module.has_lines = module.has_lines.or_else(|| Some(names(module, LINE_TABLE)));
        module.has_lines == Some(true) && symbol.is_none_or(|symbol| names(module, symbol))
    })
}

fn section_names(elf: &[u8]) -> Option<&[u8]> {
    let word = |at: usize| Some(usize::from_le_bytes(*elf.get(at..)?.first_chunk()?));
    let number = u16::from_le_bytes(*elf.get(0x3e..)?.first_chunk()?);
    let header = word(0x28)?.checked_add(64 * usize::from(number))?;
    elf.get(word(header.checked_add(0x18)?)?..)?.get(..word(header.checked_add(0x20)?)?)
}

impl Cupti {
    /// Keeps a list of the modules that are loaded from now on. It copies nothing.
    pub fn follow_modules(&self) -> Result<()> {
        [
            layout::CUPTI_CBID_RESOURCE_MODULE_LOADED,
            layout::CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
        ]
        .into_iter()
        .try_for_each(|id| self.switch_callback(layout::CUPTI_CB_DOMAIN_RESOURCE, id, true))
    }

    /// Gives `read` the cubin that has this checksum, if it is still loaded.
    pub fn with_module<T>(&self, checksum: u32, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let mut modules = modules();
        let found = modules.iter_mut().rev().find_map(|module| {
            module.checksum = module.checksum.or_else(|| self.checksum(module.bytes()));
            (module.checksum == Some(checksum)).then_some(module)
        });
        Some(read(found?.bytes()))
    }

    fn checksum(&self, cubin: &[u8]) -> Option<u32> {
        let mut asked = CubinCrc {
            size: size_of::<CubinCrc>(),
            cubinSize: cubin.len(),
            cubin: cubin.as_ptr().cast(),
            cubinCrc: 0,
        };
        // SAFETY: the signature is CUPTI's, and the bytes are read during the call.
        unsafe { call!(self, cuptiGetCubinCrc(&mut asked => *mut CubinCrc)) }.ok()?;
        Some(asked.cubinCrc as u32)
    }
}

/// # Safety
/// `data` must be that of a callback about a module.
pub(crate) unsafe fn note(id: u32, data: *const c_void) -> Option<()> {
    // SAFETY: the caller's promise.
    let module = unsafe {
        data.cast::<ResourceData>().as_ref()?.resourceDescriptor.cast::<ModuleData>().as_ref()?
    };
    if id == layout::CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING {
        UNLOADED.fetch_add(1, Relaxed);
        modules().retain(|it| it.id != module.moduleId);
    } else if !module.pCubin.is_null() {
        let address = module.pCubin.expose_provenance();
        modules().push(Module {
            id: module.moduleId,
            address,
            size: module.cubinSize,
            ..Module::default()
        });
    }
    Some(())
}
