//! What a trace needs beyond kernels: the other activity records, graphs, and one clock.

use std::ffi::CStr;
use std::sync::OnceLock;

use crate::activity::Record;
use crate::callback::DriverCall;
use crate::driver::Graph;
use crate::layout::{self, Handle};
use crate::library::{call, text};
use crate::{Cupti, Result};

/// The kinds of record that describe the machine. They come once, so they are always on.
pub const SETUP_KINDS: [u32; 2] =
    [layout::CUPTI_ACTIVITY_KIND_DEVICE, layout::CUPTI_ACTIVITY_KIND_CONTEXT];

/// The kinds of record of the program's calls.
pub const CALL_KINDS: [u32; 2] =
    [layout::CUPTI_ACTIVITY_KIND_RUNTIME, layout::CUPTI_ACTIVITY_KIND_DRIVER];

/// The kinds of record of what a GPU does.
pub const WORK_KINDS: [u32; 5] = [
    layout::CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    layout::CUPTI_ACTIVITY_KIND_MEMCPY,
    layout::CUPTI_ACTIVITY_KIND_MEMCPY2,
    layout::CUPTI_ACTIVITY_KIND_MEMSET,
    layout::CUPTI_ACTIVITY_KIND_MEMORY2,
];

/// The recording's setting, with any value, that keeps even the [`TRIVIAL_CALLS`].
pub const EVERY_CALL_SETTING: &str = "every-call";

/// Functions that only read a variable. PyTorch and the runtime make twenty such calls for a kernel.
pub const TRIVIAL_CALLS: [&str; 8] = [
    "cudaGetDevice",
    "cudaGetLastError",
    "cudaPeekAtLastError",
    "cuCtxGetCurrent",
    "cuCtxGetDevice",
    "cuCtxGetDevice_v2",
    "cuDevicePrimaryCtxGetState",
    "cuKernelGetName",
];

/// The driver functions that [`Cupti::graph_of`] understands.
pub const GRAPH_FUNCTIONS: [&str; 4] = [
    GRAPH_LAUNCH,
    "cuGraphInstantiate",
    "cuGraphInstantiateWithFlags",
    "cuGraphInstantiateWithParams",
];

/// The one of [`GRAPH_FUNCTIONS`] that does not instantiate.
pub const GRAPH_LAUNCH: &str = "cuGraphLaunch";

/// A record of one of the [`SETUP_KINDS`], [`CALL_KINDS`] or [`WORK_KINDS`].
#[expect(missing_docs)]
pub enum Activity<'a> {
    Kernel(&'a layout::Kernel, &'a CStr),
    Copy(&'a layout::Memcpy),
    PeerCopy(&'a layout::PeerMemcpy),
    Fill(&'a layout::Memset),
    Memory(&'a layout::Memory),
    Call(&'a layout::Api),
    Device(&'a layout::Device, &'a CStr),
    Context(&'a layout::ContextRecord),
}

impl<'a> Record<'a> {
    /// The record by its kind, if a trace uses that kind.
    pub fn activity(self) -> Option<Activity<'a>> {
        // SAFETY: each kind is cast to the beginning that all its versions share, and CUPTI keeps
        // the names of devices.
        Some(unsafe {
            match self.kind() {
                layout::CUPTI_ACTIVITY_KIND_MEMCPY => Activity::Copy(self.cast()),
                layout::CUPTI_ACTIVITY_KIND_MEMCPY2 => Activity::PeerCopy(self.cast()),
                layout::CUPTI_ACTIVITY_KIND_MEMSET => Activity::Fill(self.cast()),
                layout::CUPTI_ACTIVITY_KIND_MEMORY2 => Activity::Memory(self.cast()),
                layout::CUPTI_ACTIVITY_KIND_CONTEXT => Activity::Context(self.cast()),
                layout::CUPTI_ACTIVITY_KIND_RUNTIME | layout::CUPTI_ACTIVITY_KIND_DRIVER => {
                    Activity::Call(self.cast())
                }
                layout::CUPTI_ACTIVITY_KIND_DEVICE => {
                    let device = self.cast::<layout::Device>();
                    Activity::Device(device, text(device.name).unwrap_or_default())
                }
                _ => return self.kernel().map(|(kernel, name)| Activity::Kernel(kernel, name)),
            }
        })
    }
}

/// Drops the `_v7000` by which CUPTI tells when the runtime gained a function.
fn without_version(name: &str) -> &str {
    let versioned = name.rsplit_once("_v").filter(|(_, version)| version.parse::<u32>().is_ok());
    versioned.map_or(name, |(stem, _)| stem)
}

impl Cupti {
    /// Has records carry the kernel's thread ids, and times from `now_ns`. Call it before any
    /// activity is recorded.
    pub fn use_system_ids_and_clock(&self, now_ns: extern "C" fn() -> u64) -> Result<()> {
        // SAFETY: the signatures are CUPTI's, and the callback lives as long as the process.
        unsafe {
            call!(self, cuptiSetThreadIdType(layout::CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM => u32))?;
            call!(self, cuptiActivityRegisterTimestampCallback(now_ns => extern "C" fn() -> u64))
        }
    }

    /// Turns a kind of record on or off.
    pub fn switch_activity(&self, kind: u32, on: bool) -> Result<()> {
        // SAFETY: the signatures are CUPTI's.
        unsafe {
            if on {
                call!(self, cuptiActivityEnable(kind => u32))
            } else {
                call!(self, cuptiActivityDisable(kind => u32))
            }
        }
    }

    /// Turns the records of the `chosen` functions on or off, until their kind is next turned on.
    pub fn switch_calls(&self, chosen: impl Fn(&str) -> bool, on: bool) -> Result<()> {
        static FUNCTIONS: OnceLock<[Vec<(u32, &str)>; 2]> = OnceLock::new();
        let list = |domain| {
            let name_of = |id| self.callback_name(domain, id)?.to_str().ok();
            (1..).map_while(|id| Some((id, without_version(name_of(id)?)))).collect()
        };
        let domains = [layout::CUPTI_CB_DOMAIN_RUNTIME_API, layout::CUPTI_CB_DOMAIN_DRIVER_API];
        let [runtime, driver] = FUNCTIONS.get_or_init(|| domains.map(list));
        let on = u8::from(on);
        let mut outcome = Ok(());
        // SAFETY: the signatures are CUPTI's.
        unsafe {
            for &(id, _) in runtime.iter().filter(|(_, name)| chosen(name)) {
                outcome =
                    outcome.and(call!(self, cuptiActivityEnableRuntimeApi(id => u32, on => u8)));
            }
            for &(id, _) in driver.iter().filter(|(_, name)| chosen(name)) {
                outcome =
                    outcome.and(call!(self, cuptiActivityEnableDriverApi(id => u32, on => u8)));
            }
        }
        outcome
    }

    /// The name of the function that an API record is of.
    pub fn function_name(&self, call: &layout::Api) -> &'static str {
        let driver = call.kind == layout::CUPTI_ACTIVITY_KIND_DRIVER;
        let domain = if driver {
            layout::CUPTI_CB_DOMAIN_DRIVER_API
        } else {
            layout::CUPTI_CB_DOMAIN_RUNTIME_API
        };
        self.function_name_of(domain, call.cbid).unwrap_or("<unknown>")
    }

    pub(crate) fn function_name_of(&self, domain: u32, id: u32) -> Option<&'static str> {
        let name = self.callback_name(domain, id)?.to_str().ok()?;
        Some(if domain == layout::CUPTI_CB_DOMAIN_DRIVER_API {
            name
        } else {
            without_version(name)
        })
    }

    /// The id of the executable graph that a call has launched or made, if it is one of the
    /// [`GRAPH_FUNCTIONS`] and has succeeded.
    pub fn graph_of(&self, call: DriverCall<'_>) -> Option<u32> {
        let Executable(handle) = call.executable().filter(|_| call.succeeded())?;
        let mut id = 0;
        // SAFETY: the signature is CUPTI's. The call succeeded, so the handle is good.
        unsafe { call!(self, cuptiGetGraphExecId(handle => Handle, &mut id => *mut u32)) }.ok()?;
        Some(id)
    }
}

/// A graph that can be launched.
#[derive(Clone, Copy)]
pub struct Executable(Handle);

impl Executable {
    /// What tells it from the others that there are now.
    pub fn address(self) -> usize {
        self.0 as usize
    }
}

impl DriverCall<'_> {
    /// What a call of one of the [`GRAPH_FUNCTIONS`] launches, or has made.
    pub fn executable(self) -> Option<Executable> {
        // SAFETY: a launch takes the executable first, and the others have filled in its place.
        Some(Executable(unsafe {
            match self.function() {
                GRAPH_LAUNCH => {
                    self.data.functionParams.cast::<layout::GraphLaunch>().as_ref()?.hGraph
                }
                _ => *self.instantiation()?.phGraphExec.as_ref()?,
            }
        }))
    }

    /// The graph that such a call has made an executable of.
    pub fn instantiated(self) -> Option<Graph> {
        self.instantiation().map(|arguments| Graph(arguments.hGraph))
    }

    fn instantiation(&self) -> Option<&layout::GraphInstantiate> {
        let is_one = self.function() != GRAPH_LAUNCH && GRAPH_FUNCTIONS.contains(&self.function());
        let arguments = (is_one && self.succeeded()).then_some(self.data.functionParams)?;
        // SAFETY: these functions all begin with the same two arguments.
        unsafe { arguments.cast::<layout::GraphInstantiate>().as_ref() }
    }
}
