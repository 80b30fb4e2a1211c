//! The machine code that a process has loaded, and values that CUPTI gives for its instructions.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::layout::{self, CubinCrc, ModuleData, ResourceData};
use crate::library::call;
use crate::{Cupti, Result};

const LINE_TABLE: &[u8] = b".debug_line";
/// A cubin begins with its symbols and lines. Reading all of a large one would slow its loading.
const CHECKED_BYTES: usize = 1 << 20;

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
    checksum: OnceCell<u32>,
    has_lines: Option<bool>,
}

impl Module {
    fn bytes(&self) -> &[u8] {
        let start = std::ptr::with_exposed_provenance(self.address);
        // SAFETY: a module is in the list only while it is loaded, and unloading waits for the list.
        unsafe { std::slice::from_raw_parts(start, self.size) }
    }

    fn checksum(&self) -> u32 {
        *self.checksum.get_or_init(|| checksum(self.bytes()))
    }

    /// Each kernel has a section whose name ends with its symbol.
    fn has_section(&self, ending: &[u8]) -> bool {
        let names = section_names(self.bytes()).unwrap_or_default();
        names.split(|&byte| byte == 0).any(|name| name.ends_with(ending))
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
    modules().iter_mut().rev().any(|module| {
        module.has_lines = module.has_lines.or_else(|| Some(module.has_section(LINE_TABLE)));
        module.has_lines == Some(true) && symbol.is_none_or(|symbol| module.has_section(symbol))
    })
}

/// Gives `read` the cubin that has this [`checksum`], if it is still loaded.
pub fn with_module<T>(checksum: u32, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
    modules().iter().find(|module| module.checksum() == checksum).map(|it| read(it.bytes()))
}

/// CUPTI's own is of the size and about 32 of the bytes, and Triton's kernels often share those.
fn checksum(cubin: &[u8]) -> u32 {
    let start = &cubin[..cubin.len().min(CHECKED_BYTES)];
    BuildHasherDefault::<DefaultHasher>::new().hash_one((cubin.len(), start)) as u32
}

/// The checksum of the one among these that holds a function, if that can be told.
fn holder(modules: &[&Module], symbol: &[u8]) -> Option<u32> {
    let only = |is_candidate: &dyn Fn(&Module) -> bool| {
        let mut checksums = modules.iter().filter(|it| is_candidate(it)).map(|it| it.checksum());
        checksums.next().filter(|&first| checksums.all(|other| other == first))
    };
    only(&|_| true).or_else(|| only(&|module| module.has_section(symbol)))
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

    /// Has PC samples name the modules that are loaded from now on by their [`checksum`].
    pub fn lend_checksum(&self) -> Result<()> {
        type Callback = unsafe extern "C" fn(*const u8, usize, *mut u64);
        unsafe extern "C" fn give(cubin: *const u8, size: usize, result: *mut u64) {
            if !cubin.is_null() {
                // SAFETY: CUPTI gives a module's bytes, and room for the result.
                unsafe { *result = checksum(std::slice::from_raw_parts(cubin, size)).into() };
            }
        }
        // SAFETY: the signatures are CUPTI's.
        unsafe { call!(self, cuptiRegisterComputeCrcCallback(give => Callback)) }
    }

    /// Puts [`checksum`] in place of CUPTI's own. A function whose module is in doubt gets none.
    pub(crate) fn identify_modules(&self, values: &mut Values) {
        let modules = modules();
        let mut by_theirs = BTreeMap::<_, Vec<_>>::new();
        for module in modules.iter() {
            by_theirs.entry(self.cuptis_checksum(module.bytes())).or_default().push(module);
        }
        for ((theirs, symbol), own) in std::mem::take(&mut values.functions) {
            let ours = by_theirs.get(&Some(theirs)).and_then(|alike| holder(alike, &symbol));
            values.functions.insert((ours.unwrap_or(theirs), symbol), own);
        }
    }

    fn cuptis_checksum(&self, cubin: &[u8]) -> Option<u32> {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn module(bytes: &[u8]) -> Module {
        let address = bytes.as_ptr().expose_provenance();
        Module { address, size: bytes.len(), ..Module::default() }
    }

    fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
        let mut copy = bytes.to_vec();
        for (at, _) in bytes.windows(old.len()).enumerate().filter(|(_, it)| *it == old) {
            copy[at..at + old.len()].copy_from_slice(new);
        }
        copy
    }

    #[test]
    fn modules_that_cupti_takes_for_one_are_told_apart_by_their_kernels_or_not_at_all() {
        let path = "crates/gable-collect/src/nvidia/code/h100/faults.cubin";
        let first = std::fs::read(gable_testkit::project_root().join(path)).unwrap();
        let second = replaced(&first, b"banks_fault", b"banks_other");
        assert_ne!(checksum(&first), checksum(&second));
        let [one, again, other] = [&first, &first, &second].map(|bytes| module(bytes));

        assert_eq!(holder(&[&one, &again], b"a device function"), Some(checksum(&first)));
        assert_eq!(holder(&[&one, &other], b"banks_fault"), Some(checksum(&first)));
        assert_eq!(holder(&[&one, &other], b"banks_other"), Some(checksum(&second)));
        assert_eq!(holder(&[&one, &other], b"grid_fault"), None);
    }
}
