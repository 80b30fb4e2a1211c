//! The places in a program where OpenMP's constructs are.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::os::unix::ffi::OsStringExt;
use std::sync::{Mutex, PoisonError};

use gable_wire::records::regions::Subject;

use super::{enter, loader};

/// Where a region or a barrier is in the program.
pub(super) struct Site {
    /// As in [`Enter`](gable_wire::records::regions::Enter).
    name: Vec<u8>,
    address: u64,
    /// The function that starts its team, if the runtime wraps that.
    start_team: Option<usize>,
}

/// By the address of their code.
type Sites = BTreeMap<usize, &'static Site>;

static SITES: Mutex<Sites> = Mutex::new(Sites::new());

thread_local! {
    /// The region that the thread entered last.
    static REGION: Cell<Option<&'static Site>> = const { Cell::new(None) };
    static KNOWN: RefCell<Sites> = const { RefCell::new(Sites::new()) };
}

impl Site {
    /// `source` gives what the compiler says of it, if anything.
    pub fn at<'a>(
        code: usize,
        wrapped: Option<&CStr>,
        source: impl FnOnce() -> &'a [u8],
    ) -> &'static Self {
        if let Ok(Some(site)) = KNOWN.try_with(|known| known.borrow().get(&code).copied()) {
            return site;
        }
        let found = Self::find(code, wrapped, source());
        let mut sites = SITES.lock().unwrap_or_else(PoisonError::into_inner);
        let site = *sites.entry(code).or_insert_with(|| Box::leak(Box::new(found)));
        let _ = KNOWN.try_with(|known| known.borrow_mut().insert(code, site));
        site
    }

    fn find(code: usize, wrapped: Option<&CStr>, source: &[u8]) -> Self {
        let object = loader::objects().into_iter().find(|object| object.holds(code));
        let address = code.wrapping_sub(object.as_ref().map_or(0, |object| object.bias)) as u64;
        let file = object.and_then(|object| match object.path.into_bytes() {
            path if path.is_empty() => std::env::current_exe().ok(),
            path => std::path::absolute(std::ffi::OsString::from_vec(path)).ok(),
        });
        let file = file.unwrap_or_default().into_os_string().into_vec();
        let name = [&file, &b"\0"[..], source].concat();
        Self { name, address, start_team: wrapped.and_then(|name| loader::bound_for(name, code)) }
    }

    /// The site, and the `function` that starts its team. The program cannot go on without that.
    pub fn starter(site: Option<&'static Self>, function: &str) -> (&'static Self, usize) {
        site.and_then(|site| Some((site, site.start_team?))).unwrap_or_else(|| {
            eprintln!("error: no library defines {function}");
            std::process::abort()
        })
    }

    /// That of a barrier which returns to this address. Code that was moved to be counted has no
    /// lines, so its barriers go by their region.
    pub fn before(return_address: usize) -> Option<&'static Self> {
        #[cfg(target_arch = "x86_64")]
        if crate::patching::is_moved(return_address) {
            return REGION.get();
        }
        Some(Self::at(return_address.checked_sub(1)?, None, || &[]))
    }

    pub fn enter(&'static self) {
        REGION.set(Some(self));
        self.enter_as(Subject::OpenMp);
    }

    pub fn enter_as(&self, subject: Subject) {
        enter(subject, &self.name, self.address);
    }
}
