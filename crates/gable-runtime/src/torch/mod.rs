//! PyTorch's operators and ranges, through the callbacks that it offers to profilers.
//!
//! A forked child records none: it is a data loader's worker, which stack samples describe.

mod abi;
mod callers;
mod compiled;
mod garbage;
mod inputs;
mod operators;
mod python;
mod sizes;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::time::Duration;

use gable_wire::records::operators::OPERATORS_SETTING;
use gable_wire::records::timeline::PERIODIC_SETTING;

use crate::host::{guard, spawn};
use crate::loader::{self, Function};
use crate::pause::is_collecting;
use crate::recorder::{notice, recording};
use abi::Library;
use operators::TORCH;
pub(crate) use operators::{after_launch, before_launch, is_observed, switch_operators};

/// How soon the operators follow a launcher that suspends and resumes the recording.
const PERIOD_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The wrapper for `dlopen` of a file, if that is PyTorch's extension module.
pub(crate) fn opener(path: &[u8]) -> Option<usize> {
    let is_wanted = is_extension(path) && recording()?.setting(OPERATORS_SETTING).is_some();
    is_wanted.then_some(open as *const () as usize)
}

fn is_extension(path: &[u8]) -> bool {
    let (directory, name) = path.split_at(path.iter().rposition(|&byte| byte == b'/').unwrap_or(0));
    directory.ends_with(b"/torch") && name.starts_with(b"/_C.cpython-")
}

/// Python holds its GIL during this call.
unsafe extern "C" fn open(path: *const c_char, flags: c_int) -> *mut c_void {
    static REAL: Function = Function::named("dlopen\0");
    let Some(real) = REAL.next_address() else { return std::ptr::null_mut() };
    type Open = unsafe extern "C" fn(*const c_char, c_int) -> *mut c_void;
    // SAFETY: that is the type of `dlopen`, and the arguments are the program's.
    let handle = unsafe { std::mem::transmute::<usize, Open>(real)(path, flags) };
    if !handle.is_null() && TORCH.get().is_none() {
        // SAFETY: `opener` has read the same string.
        guard((), || start(handle, unsafe { CStr::from_ptr(path) }));
    }
    handle
}

/// Follows a PyTorch whose extension module, at `path`, was loaded before the runtime.
pub(crate) fn adopt(path: &CStr) {
    if let Some(handle) = loader::handle(path).filter(|_| !path.is_empty() && TORCH.get().is_none())
    {
        start(handle, path);
    }
}

/// Like [`adopt`], from a thread that Python does not know. It gives whether PyTorch is loaded.
pub(crate) fn adopt_from_outside() -> bool {
    let mut objects = loader::objects().into_iter();
    let extension = objects.find(|object| is_extension(object.path.to_bytes()));
    extension.inspect(|it| python::on_thread_with_gil(&|| adopt(&it.path))).is_some()
}

fn start(handle: *mut c_void, path: &CStr) {
    let library = match Library::of(handle, path) {
        Ok(library) => library,
        Err(why) => return notice(&format!("its operators are not recorded, because {why}")),
    };
    let torch = operators::observe(library);
    torch.callers.as_ref().inspect(|callers| garbage::watch(&callers.python));
    if recording().is_some_and(|recording| recording.setting(PERIODIC_SETTING).is_some()) {
        // Without the thread, operators only cost more while nothing is recorded.
        let _ = spawn(|| {
            loop {
                switch_operators(is_collecting());
                std::thread::sleep(PERIOD_POLL_INTERVAL);
            }
        });
    }
}
